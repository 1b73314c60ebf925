"""What the pages with a generated form share."""

import re
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from terrace.accounts.models import User
from terrace.core.errors import NotFound, Refusal
from terrace.runs.public import NewRun
from terrace.tenants.models import Tenant
from terrace.tenants.specs import TenantSpec
from terrace.ui.common.pages import form_page, page, posted, query
from terrace.ui.forms.controls import as_typed, control, row_control
from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.forms.shapes import LISTS, Shape, shape_of
from terrace.variables.specs import Variable, VariableSetSpec
from terrace.workspaces.specs import WorkspaceSpec

SCHEMAS = {schema.__name__: schema for schema in (WorkspaceSpec, TenantSpec, VariableSetSpec, Variable, NewRun)}


def answer(
    form: SchemaForm,
    save: Callable[[], HttpResponse | None],
    template: str,
    context: dict[str, Any],
    fragment: str = "parts/review.html",
) -> HttpResponse:
    """Shows the form, or saves what was posted. `save` returns None to show the form's review."""
    request, status = form.request, 200
    if request.method == "POST":
        try:
            if response := save():
                return response
        except Refusal as refusal:
            form.explain(refusal)
            status = refusal.status
    context = context | form.review | {"form": form, "errors": form.problems}
    return form_page(request, template, context, fragment, status)


def chosen_tenant(request: HttpRequest, tenants: QuerySet[Tenant]) -> Tenant | None:
    """The tenant that the form for a new workspace or set shows as selected."""
    return tenants.filter(name=posted(request, "tenant") or query(request, "tenant")).first() or tenants.first()


@page()
def blank_part(request: HttpRequest, user: User) -> HttpResponse:
    """An empty row, or an optional object, for a form to insert."""
    kind, name = query(request, "of"), query(request, "at")
    shape = _shape_at(kind, name)
    if shape.kind == "object":
        part = control(shape, name, as_typed(shape, {}, name))
        template = "parts/form_group.html"
    else:
        assert shape.item
        row = f"n{secrets.token_hex(4)}"
        blank = as_typed(replace(shape.item, kind="object"), {}, f"{name}[{row}]")
        part, template = (
            row_control(shape, name, row, blank),
            f"parts/{'variable' if shape.kind == 'variables' else 'form'}_row.html",
        )
    return render(request, template, {"control": part, "kind": kind, "editable": True, "noun": shape.label})


def _shape_at(kind: str, name: str) -> Shape:
    shape = shape_of(SCHEMAS[kind]) if kind in SCHEMAS else None
    for step in name.split("."):
        key, is_row = re.subn(r"\[\w+\]$", "", step)
        shape = shape and shape.fields.get(key)
        shape = shape and (shape.item if is_row else shape)
    if shape is None or shape.kind not in ("object", *LISTS):
        raise NotFound("The form has no such part.")
    return shape
