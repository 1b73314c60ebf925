import re

import pytest
import yaml
from django.template.loader import render_to_string
from django.test import RequestFactory

from terrace.cluster.resources.addresses import Address
from terrace.cluster.resources.intake import accept
from terrace.tenants.specs import TenantSpec
from terrace.ui.common.yaml_text import as_yaml
from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.forms.shapes import shape_of
from terrace.ui.workspaces.workspace_settings import sections
from terrace.workspaces.models import Workspace
from terrace.workspaces.specs import WorkspaceSpec
from tests.support.forms import form_in, refusals, submit, text_of
from tests.support.full_spec import FULL_SPEC

pytestmark = pytest.mark.exhaustive

APP = "/tenants/acme/workspaces/app/"
HTMX = {"headers": {"HX-Request": "true"}}


def stored(name="app"):
    return Workspace.objects.get(name=name).document


def filled(shape):
    """Every field at every depth, unlike its default. A secret is left out, since no form shows one."""
    match shape.kind:
        case "object":
            return {key: filled(each) for key, each in shape.fields.items() if key not in ("sensitive", "credential")}
        case "rows":
            return [filled(shape.item)]
        case "variables":
            return [{"key": "a", "value": "<x>", "hcl": True}]
        case "picks":
            return [{"name": "b"}, {"name": "a", "namespace": "far"}] if shape.key == "dependsOn" else ["b", "a"]
        case "choice":
            return next(choice for choice in shape.choices if choice not in (shape.default, ""))
    return {"map": {"a.b/c": "<x>"}, "lines": ["a", "b"], "flag": not shape.default, "number": 7, "text": 'a"<b>'}[
        shape.kind
    ]


@pytest.mark.parametrize("schema", [WorkspaceSpec, TenantSpec])
def test_every_field_at_every_depth_has_a_control(schema):
    document = filled(shape_of(schema))
    shown = SchemaForm(RequestFactory().get("/"), schema, document)
    html = "".join(
        render_to_string("parts/form_control.html", {"control": each, "editable": True}) for each in shown.controls
    )

    typed = RequestFactory().post("/", form_in(f'<form><input name="seen">{html}'))

    assert SchemaForm(typed, schema, {}).read({}) == document


def test_a_spec_with_every_field_can_be_typed_into_another_workspace(cast):
    assert set(shape_of(WorkspaceSpec).fields) - set(FULL_SPEC) == {"inline", "module", "upload", "terraformVersion"}
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "shared"})
    original, browser, copy = (
        cast.workspace(inline=None, **FULL_SPEC),
        cast.admin.browser(),
        "/tenants/acme/workspaces/copy/",
    )
    cast.workspace("copy")

    for tab in (f"settings/?section={section}" for section in sections()):
        seen = form_in(browser.get(copy + tab).text)["seen"]
        answer = browser.post(copy + tab, form_in(browser.get(APP + tab).text) | {"seen": seen, "name": "copy"})
        assert answer.status_code == 302, refusals(answer)
    for variable in original.spec.variables:
        browser.post(f"{copy}variables/edit/", form_in(browser.get(f"{APP}variables/edit/?slot={variable.slot}").text))

    assert stored("copy") == FULL_SPEC


def test_saving_untouched_keeps_what_a_browser_cannot_type(cast):
    spec = {
        "inline": "\n# a\r\n# b\r",
        "autoPlan": True,
        "retryLimit": 0,
        "tasks": [],
        "files": [{"path": " odd ", "content": ""}],
        "outputTargets": [{"name": "none", "keys": []}],
        "runner": {"resources": {"limits": {"cpu": 2}}, "tolerations": [{}]},
    }
    cast.workspace(**spec)

    for section in sections():
        assert submit(cast.editor.browser(), f"{APP}settings/?section={section}", {}).status_code == 302

    assert (stored(), Workspace.objects.get().generation) == (spec, 1)


def test_rows_are_added_moved_and_removed_and_a_refusal_finds_its_row(cast):
    cast.workspace(tasks=[{"for": ["preinit"]}, {"for": ["preplan"]}, {"for": ["preapply"]}])
    browser, path = cast.editor.browser(), f"{APP}settings/?section=tasks"
    blank = form_in("<form>" + browser.get("/forms/part/?of=WorkspaceSpec&at=tasks").text, "tasks")
    (new,) = blank["tasks"]
    rows = blank | {"tasks": ["2", new, "0"]}

    refused = submit(browser, path, rows | {f"tasks[{new}].for": "postplan\nlater"})

    assert refused.status_code == 400
    assert refusals(refused)[f"tasks[{new}].for"].startswith("line 2: must be one of")
    assert form_in(refused.text)[f"tasks[{new}].for"] == ["postplan\r\nlater"]
    submit(browser, path, rows | {f"tasks[{new}].for": "postplan"})
    assert stored()["tasks"] == [{"for": ["preapply"]}, {"for": ["postplan"]}, {"for": ["preinit"]}]


@pytest.mark.parametrize(
    ("section", "typed", "field", "cause"),
    [
        ("general", {"retryLimit": "many"}, "retryLimit", "whole number"),
        ("general", {"workspace": "a\x00"}, "workspace", "NUL"),
        ("delivery", {"outputNamespace": "billing"}, "outputNamespace", "not granted"),
        ("deletion", {"destroy": "on"}, "name", "type the workspace's name"),
        ("pod", {"runnerLabels": ["a", "b"], **{f"runnerLabels[{n}].key": "k" for n in "ab"}}, "runnerLabels", "twice"),
    ],
)
def test_a_refusal_names_its_input(cast, section, typed, field, cause):
    before = cast.workspace().document

    answer = submit(cast.editor.browser(), f"{APP}settings/?section={section}", typed, **HTMX)

    assert cause in refusals(answer)[field]
    assert stored() == before


def test_a_concurrent_edit_of_the_same_fields_is_noticed(cast):
    cast.workspace()
    browser, path = cast.editor.browser(), f"{APP}settings/"
    form = form_in(browser.get(path).text)

    cast.admin("PATCH", APP[1:], {"spec": {"allOutputs": True}})
    assert browser.post(path, form | {"retryLimit": "1"}).status_code == 302
    late = browser.post(path, form | {"retryLimit": "2"})

    assert (late.status_code, form_in(late.text)["retryLimit"]) == (409, ["2"])
    assert (stored()["retryLimit"], stored()["allOutputs"]) == (1, True)


def test_settings_are_read_only_to_a_viewer_and_under_a_manifest(cast):
    cast.workspace()
    path = f"{APP}settings/"
    assert ">Save<" in cast.editor.browser().get(path).text
    assert ">Save<" not in cast.viewer.browser().get(path).text
    assert submit(cast.viewer.browser(), path, {"retryLimit": "1"}).status_code == 403

    Workspace.objects.update(manifest_uid="uid")

    assert ">Save<" not in cast.admin.browser().get(path).text
    assert submit(cast.admin.browser(), path, {"retryLimit": "1"}).status_code == 409


def test_a_sensitive_variable_is_kept_and_never_sent_back(cast):
    cast.workspace(variables=[{"key": "token", "value": "first-secret", "sensitive": True}, {"key": "other"}])
    browser, path = cast.editor.browser(), f"{APP}variables/edit/?slot=var:token"
    opened = browser.get(path)

    refused = submit(browser, path, {"key": "other", "value": "second-secret"})
    assert "already" in refusals(refused)["key"]
    assert "-secret" not in opened.text + refused.text
    assert "given again" in refusals(submit(browser, path, {"key": "renamed"}))["value"]
    assert "is sensitive" in refusals(submit(browser, path, {"sensitive": []}))["value"]
    submit(browser, path, {"description": "For the registry"})
    assert Workspace.objects.get().secrets == {"var:token": "first-secret"}

    form = form_in(browser.get(path).text)
    cast.admin("PUT", f"{APP[1:]}variables/token/", {"value": "rotated", "sensitive": True})
    assert browser.post(path, form | {"value": "late"}).status_code == 409
    submit(browser, path, {"confirm": submit(browser, path, {"remove": "yes"}).context["confirm"]})
    assert stored()["variables"] == [{"key": "other"}]


def test_a_set_takes_a_reference_after_showing_whom_it_affects(cast):
    cast.workspace()
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "all", "spec": {"allWorkspaces": True}})
    browser, path = cast.editor.browser(), "/tenants/acme/variable-sets/all/variable/"
    typed = {"key": "token", "valueFromFile": "/vault/token"}

    review = submit(browser, path, typed)
    assert "1 workspace : app" in text_of(review)
    submit(browser, path, typed | {"confirm": review.context["confirm"]})

    assert cast.tenant.variable_sets.get().document["variables"] == [typed]


def test_a_manifest_holds_no_secret_and_is_accepted(cast):
    secret = {"key": "token", "value": "never-shown", "sensitive": True}
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "shared", "spec": {"variables": [secret]}})
    cast.workspace(inline=None, **FULL_SPEC | {"variables": [secret]})
    browser = cast.viewer.browser()
    assert "create the Secret app-workspace in terrace-acme with this key: token" in text_of(
        browser.get(f"{APP}settings/manifest/")
    )
    paths = ("/tenants/acme/settings/", "/tenants/acme/variable-sets/shared/", f"{APP}settings/")
    texts = [browser.get(f"{path}manifest/?download").text for path in paths]
    assert "never-shown" not in "".join(texts)
    cast.root("DELETE", "tenants/acme/")

    for manifest in map(yaml.safe_load, texts):
        metadata = manifest["metadata"]
        assert metadata.keys() <= {"name", "namespace"}
        metadata |= {"uid": manifest["kind"], "generation": 1}
        accept(Address.parse(f"{manifest['kind']}/{metadata.get('namespace', '')}/{metadata['name']}"), manifest)

    reference = {"secretKeyRef": {"name": "app-workspace", "key": "token"}}
    assert stored() == FULL_SPEC | {"variables": [{"key": "token", "sensitive": True, "valueFrom": reference}]}


def test_a_manifest_quotes_what_kubectl_would_not_take_for_text():
    assert as_yaml(["y", "1e3", "0o17", "off", "text"]) == '- "y"\n- "1e3"\n- "0o17"\n- \'off\'\n- text\n'


def offers_in(page):
    lists = re.findall('<datalist id="offers-(.*?)">(.*?)</datalist>', page.text)
    return {offer: re.findall('value="(.*?)"', options) for offer, options in lists}


def test_pickers_offer_what_the_tenant_has_and_no_workspace_that_closes_a_cycle(cast):
    cast.root("PATCH", "tenants/acme/", {"spec": {"runNamespaces": ["terrace-acme", "far"]}})
    cast.root("POST", "tenants/", {"name": "hidden", "spec": {"outputNamespaces": ["theirs"]}})
    for tenant in ("acme", "hidden"):
        cast.root("POST", f"tenants/{tenant}/variable-sets/", {"name": f"of-{tenant}"})
    for name, upstreams in {"app": [], "net": [], "far:dns": [], "below": [{"name": "app"}]}.items():
        cast.workspace(name, dependsOn=upstreams)
    browser = cast.editor.browser()

    assert offers_in(browser.get(f"{APP}edit/")) == {
        "namespaces": ["terrace-acme", "far", "shop"],
        "sets": ["of-acme"],
        "shared-outputs": [],
        "workspaces": ["far:dns", "net"],
    }
    assert offers_in(browser.get("/tenants/acme/workspaces/far:dns/settings/?section=dependencies")) == {
        "workspaces": ["terrace-acme:app", "terrace-acme:below", "terrace-acme:net"]
    }
    assert offers_in(browser.get("/new/workspace/?tenant=hidden"))["sets"] == ["of-acme"]
    assert offers_in(cast.admin.browser().get("/tenants/acme/settings/")) == {}
    assert "theirs" in offers_in(cast.root.browser().get("/tenants/acme/settings/"))["known-namespaces"]


@pytest.mark.parametrize("path", ["/new/workspace/", f"{APP}settings/?section=values"])
def test_the_form_says_where_tfvars_paths_start(cast, path):
    cast.workspace()
    assert "Variable files, by their path from the repository's root" in text_of(cast.editor.browser().get(path))
