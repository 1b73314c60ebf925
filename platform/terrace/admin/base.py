from contextlib import nullcontext
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.utils import quote, unquote
from django.contrib.admin.views.main import ChangeList
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from terrace.accounts.authentication import user_of
from terrace.accounts.models import User
from terrace.admin.forms import AdminForm
from terrace.core.errors import Forbidden, Invalid, NotFound, Refusal

Row = TypeVar("Row", bound=Model)


def link(row: Model) -> str:
    address = reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[quote(row.pk)])
    return format_html('<a href="{}">{}</a>', address, row)


def list_link(model: type[Model], text: str, **query: object) -> str:
    address = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
    return format_html('<a href="{}?{}">{}</a>', address, urlencode(query), text)


class ActionAdmin(admin.ModelAdmin[Row]):
    """Django's list, with pages that never save a model: a form's `perform` and `remove` call actions."""

    shows: ClassVar[type[Model]]
    noun: str
    plural: str
    purpose: str
    add_form: type[AdminForm] | None = None
    edit_form: type[AdminForm] | None = None
    removal_verb = "Delete"
    saves_in_transaction = True
    # Relations that links filter the list by, though they have too many values to offer.
    further_lookups: tuple[str, ...] = ()
    # Further parts of an object's page.
    details_template = ""

    actions = None
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    list_per_page = 50
    change_list_template = "admin/terrace/list.html"

    def title(self, row: Row) -> str:
        return str(row)

    def facts(self, row: Row) -> dict[str, object]:
        """Nothing of an object is shown unless it is named, so a new secret column stays hidden."""
        return {}

    def details(self, row: Row, user: User) -> dict[str, object]:
        return {}

    def why_read_only(self, row: Row) -> Forbidden | None:
        return None

    def removal_effect(self, row: Row) -> str:
        """Empty if it cannot be removed."""
        return ""

    def removal_address(self, row: Row) -> str:
        return "../delete/" if self.removal_effect(row) else ""

    def confirm_new(self, request: HttpRequest, row: Row) -> None:
        """May ask a question, which undoes the creation until it is answered."""

    def remove(self, row: Row, user: User) -> None:
        raise NotImplementedError

    @property
    def address(self) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")

    def get_urls(self) -> list[URLPattern]:
        routes: list[tuple[str, Any, str]] = [
            ("", self.changelist_view, "changelist"),
            ("<object_id>/change/", self.object_page, "change"),
        ]
        if self.add_form:
            routes.append(("add/", self.object_page, "add"))
        if type(self).remove is not ActionAdmin.remove:
            routes.append(("<object_id>/delete/", self.removal_page, "delete"))
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        return [path(route, self.admin_site.admin_view(view), name=f"{prefix}_{name}") for route, view, name in routes]

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Django allows any column, so `?password__startswith=` would spell out a hash."""
        names = (*self.list_filter, *self.further_lookups)
        return any(lookup in (f"{name}__exact", f"{name}__id__exact") for name in names)

    def get_changelist_instance(self, request: HttpRequest) -> ChangeList:
        try:
            return super().get_changelist_instance(request)
        except IncorrectLookupParameters:
            raise Invalid({"": "This list has no such page, or no such value of a filter."}) from None

    def object_page(self, request: HttpRequest, object_id: str | None = None) -> HttpResponse:
        row, user = None if object_id is None else self._find(request, object_id), user_of(request)
        read_only = self.why_read_only(row) if row else None
        form_class = self.add_form if row is None else None if read_only else self.edit_form
        form = form_class(request, row) if form_class else None
        if request.method == "POST":
            if form is None:
                raise read_only or Forbidden(f"This {self.noun} is read-only.")
            with transaction.atomic() if self.saves_in_transaction else nullcontext():
                if (saved := form.submit()) and row is None:
                    self.confirm_new(request, saved)
            if saved:
                messages.success(request, f"Saved the {self.noun} {self.title(saved)}.")
                return redirect(self.address)
        context: dict[str, object] = {"title": f"New {self.noun}", "form": form, "row": row, "read_only": read_only}
        if row:
            context |= {"title": self.title(row), "facts": self.facts(row), "removal": self.removal_address(row)}
            context |= self.details(row, user)
        return self._render(request, "object", context)

    def removal_page(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row, errors = self._find(request, object_id), []
        title, effect = self.title(row), self.removal_effect(row)
        if not effect:
            raise self.why_read_only(row) or Forbidden(f"You cannot {self.removal_verb.lower()} this {self.noun}.")
        if request.method == "POST":
            try:
                self.remove(row, user_of(request))
                messages.success(request, f"{self.removal_verb}d the {self.noun} {title}.")
                return redirect(self.address)
            except Refusal as refusal:
                errors = [refusal.detail]
        return self._render(request, "remove", {"title": title, "effect": effect, "errors": errors})

    def _find(self, request: HttpRequest, object_id: str) -> Row:
        if row := self.get_object(request, unquote(object_id)):
            return row
        raise NotFound(f"There is no such {self.noun}.")

    def _render(self, request: HttpRequest, name: str, context: dict[str, object]) -> HttpResponse:
        context |= {"section": self, **self.admin_site.each_context(request)}
        return render(request, f"admin/terrace/{name}.html", context)
