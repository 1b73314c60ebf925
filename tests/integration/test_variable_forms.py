"""The forms that edit variables lose no value, and send no sensitive one back. None of this uses htmx."""

import re
from html import unescape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from terrace.runs.models import Run
from terrace.tenants.models import Credential
from terrace.variables.models import VariableSet
from terrace.workspaces.models import Workspace
from tests.support.forms import Form, form_in, new_rows, refusals, rows, submit, text_of
from tests.support.modules import GREETING

pytestmark = pytest.mark.exhaustive

APP = "/tenants/acme/workspaces/app/"
SHARED = "/tenants/acme/variable-sets/shared/"
SECRET = {"key": "a", "value": "old-secret", "sensitive": True}
FROM_SECRET = {"valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
FROM_FILE = {"valueFromFile": "/vault/token"}
FROM_OUTPUT = {"dependencyRef": {"name": "network", "key": "id"}}
NEW_ROW = new_rows(key="a", value="new-secret", kind="text")


class Editor:
    """One of the four pages with rows of variables."""

    def __init__(self, cast, page):
        self.cast, self.page = cast, page
        self.model = VariableSet if page.endswith("set") else Workspace

    def open(self, *variables):
        if self.model is VariableSet:
            self.cast.editor(
                "POST", "tenants/acme/variable-sets/", {"name": "shared", "spec": {"variables": variables}}
            )
        else:
            self.cast.workspace(variables=list(variables))
        if self.page.startswith("admin"):
            meta = self.model._meta
            return Form(
                self.cast.root.browser().get(f"/admin/{meta.app_label}/{meta.model_name}/{self.row.pk}/change/")
            )
        return Form(self.cast.editor.browser().get(SHARED if self.model is VariableSet else f"{APP}edit/"))

    @property
    def row(self):
        return self.model.objects.get()

    @property
    def variables(self):
        return self.row.document["variables"]


@pytest.fixture(params=["workspace", "set", "admin-workspace", "admin-set"])
def editor(cast, request):
    return Editor(cast, request.param)


@pytest.fixture
def used_set(cast):
    cast.workspace()
    spec = {"allWorkspaces": True, "variables": [SECRET]}
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "shared", "spec": spec})


def test_a_reference_follows_its_row_to_a_new_key_or_kind(editor):
    origins = [FROM_SECRET, FROM_FILE, {}, *[FROM_OUTPUT] * (editor.model is Workspace)]
    before = [{"key": f"k{n}", "description": f"Note {n}", **origin} for n, origin in enumerate(origins)]
    before += [item | {"key": f"e{item['key']}"} for item in before]
    count = len(origins)
    after = [item | {"key": f"new_{item['key']}"} for item in before[:count]]
    after += [item | {"environmentVariable": True} for item in before[count:]]

    editor.open(*before).send(**rows(key=[item["key"] for item in after], kind=["text"] * count + ["env"] * count))

    assert editor.variables == after


def test_references_follow_rows_that_swap_keys(editor):
    editor.open({"key": "a", **FROM_SECRET}, {"key": "b", **FROM_FILE}).send(**rows(key=["b", "a"]))

    assert editor.variables == [{"key": "b", **FROM_SECRET}, {"key": "a", **FROM_FILE}]


def test_a_reference_follows_its_row_through_a_refusal(editor):
    Form(editor.open({"key": "a", **FROM_FILE}).send(**rows(key="1st"))).send(**rows(key="first"))

    assert editor.variables == [{"key": "first", **FROM_FILE}]


def test_a_link_is_kept_when_its_kind_becomes_output(cast):
    editor = Editor(cast, "workspace")

    assert editor.open({"key": "a", **FROM_OUTPUT}).send(**rows(kind="output")).status_code == 302
    assert editor.variables == [{"key": "a", **FROM_OUTPUT}]


@pytest.mark.parametrize("sensitive", ["on", None])
def test_a_renamed_secret_is_asked_for_again(editor, sensitive):
    refused = editor.open(SECRET).send(**rows(key="b", sensitive=sensitive))

    assert "must be given again" in refused.text
    assert editor.row.secrets == {"var:a": "old-secret"}
    Form(refused).send(**rows(value="new-secret", sensitive="on"))
    assert editor.row.secrets == {"var:b": "new-secret"}


def test_a_sensitive_variable_without_a_value_can_be_renamed(cast):
    editor = Editor(cast, "workspace")

    editor.open({"key": "a", "sensitive": True}).send(**rows(key="b"))

    assert editor.variables == [{"key": "b", "sensitive": True}]


def test_a_sets_form_refuses_faulty_rows(cast):
    editor = Editor(cast, "set")
    form = editor.open(*({"key": key, "value": "x"} for key in "abc"))

    refused = form.send(**rows(key=["a", "a", "new"], value=['["a", b', "x", "x"], kind=["hcl", "text", "text"]))

    assert "lacks its other end" in refused.text
    assert "a is in the set twice" in refused.text
    assert [item["key"] for item in editor.variables] == ["a", "b", "c"]


def test_a_secret_changes_its_kind_only_while_it_stays_sensitive(editor):
    form = editor.open(SECRET)

    assert "keep it so, or give a new value" in form.send(**rows(kind="env", sensitive=None)).text
    form.send(**rows(kind="env"))
    assert editor.row.secrets == {"env:a": "old-secret"}


def test_a_secret_does_not_take_the_value_of_its_namesake(editor):
    form = editor.open(SECRET, SECRET | {"environmentVariable": True, "value": "other-secret"})

    assert "must be given again" in form.send(**rows(kind=["env", "text"])).text
    assert "must be given again" in form.send(**rows(kind=["env", "env"], key=["a", ""])).text


def test_overwriting_in_the_admin_does_not_bring_a_removed_reference_back_empty(cast):
    editor = Editor(cast, "admin-workspace")
    form = editor.open({"key": "a", **FROM_FILE})
    cast.editor("DELETE", f"{APP[1:]}variables/a/")

    assert "must be given again" in Form(form.send()).send().text
    assert editor.variables == []


def test_a_refused_form_hides_a_typed_secret_and_asks_for_it_until_it_comes(editor):
    form = editor.open(SECRET, {"key": "b"})

    refused = form.send(**rows(key=["a", "1st"], value=["new-secret", ""]))
    assert "-secret" not in refused.text
    for _ in range(2):
        refused = Form(refused).send(**rows(key=["a", "b"]))
        assert "must be typed again" in refused.text
    Form(refused).send(**rows(value=["new-secret", ""]))
    assert editor.row.secrets == {"var:a": "new-secret"}


@pytest.mark.parametrize(("path", "box"), [(SHARED, "variables[0].value"), (f"{SHARED}variable/?slot=var:a", "value")])
def test_confirming_a_sets_new_secret_never_keeps_the_old_one(cast, used_set, path, box):
    browser = cast.editor.browser()
    review = browser.post(path, form_in(browser.get(path).text, box) | {box: "new-secret"})
    confirmed = form_in(review.text, box) | {"confirm": review.context["confirm"]}

    refused = browser.post(path, confirmed)

    assert (refused.status_code, "must be typed again" in refused.text) == (400, True)
    assert "Type the sensitive value again" in text_of(review)
    assert "-secret" not in review.text
    assert browser.post(path, confirmed | {box: "new-secret"}).status_code == 302
    assert VariableSet.objects.get().secrets == {"var:a": "new-secret"}


def test_a_reviewed_workspace_is_not_made_without_its_secret(cast):
    typed = {"name": "app", "source": "inline", "inline": GREETING, **NEW_ROW, **rows(sensitive="on")}
    review = Form(cast.editor.browser().get("/new/workspace/")).send(review="yes", **typed)

    assert "must be typed again" in Form(review).send().text
    assert not Workspace.objects.exists()


def test_a_withheld_value_gives_way_to_a_reference_or_a_deletion(cast):
    cast.workspace(variables=[SECRET, SECRET | {"key": "b"}])
    browser = cast.editor.browser()

    for key, change in {"a": FROM_FILE, "b": {"remove": "yes"}}.items():
        path = f"{APP}variables/edit/?slot=var:{key}"
        again = form_in(submit(browser, path, {"key": "1st", "value": "new-secret"}).text) | {"key": key}
        assert "typed again" in refusals(browser.post(path, again))["value"]
        if (answer := browser.post(path, again | change)).status_code == 200:
            browser.post(path, again | {"confirm": answer.context["confirm"]})

    assert Workspace.objects.get().document["variables"] == [{"key": "a", "sensitive": True, **FROM_FILE}]


def test_a_refused_credential_does_not_keep_its_old_secret(cast):
    browser, path = cast.admin.browser(), "/tenants/acme/credentials/git/edit/"
    cast.admin(
        "POST", "tenants/acme/credentials/", {"name": "git", "spec": {"host": "git.test", "token": "old-secret"}}
    )
    again = form_in(submit(browser, path, {"token": "new-secret", "registryToken": "new-secret"}).text)

    assert "typed again" in refusals(browser.post(path, again))["token"]
    browser.post(path, again | {"token": "new-secret"})
    assert "new-secret" in str(Credential.objects.get().secret)


def test_the_person_chooses_the_format_that_no_name_tells(cast, used_set):
    browser, text = cast.editor.browser(), 'AWS_REGION="eu-west-1"'

    for given in ({"text": text}, {"file": SimpleUploadedFile("settings.txt", text.encode())}):
        assert "does not say which kind of variable" in browser.post(f"{SHARED}import/", given).text
    for chosen in ("env", "tfvars"):
        (shown,) = browser.post(f"{SHARED}import/", {"text": text, "format": chosen}).context["imported"]
        assert shown.environment_variable == (chosen == "env")


def test_an_import_asks_for_its_file_again_and_stays_sensitive(cast, used_set):
    typed = {"text": "A=new-secret", "format": "env", "sensitive": "on"}
    review = Form(cast.editor.browser().get(f"{SHARED}import/")).send(**typed)

    assert "Choose the file or paste its text again" in text_of(review)
    Form(review).send(text=typed["text"], confirm=review.context["confirm"])
    assert VariableSet.objects.get().secrets["env:A"] == "new-secret"


@pytest.mark.parametrize(
    "typed",
    [
        NEW_ROW | rows(sensitive="on"),
        NEW_ROW | rows(kind="credential"),
    ],
)
def test_the_admin_hides_a_typed_secret_when_a_field_is_missing(cast, typed):
    refused = Form(cast.root.browser().get("/admin/workspaces/workspace/add/")).send(**typed)

    assert "Nothing was saved" in refused.text
    assert "new-secret" not in refused.text


def confirm_in(review):
    return re.search('name="confirm" value="(.*?)"', review.text)[1]


@pytest.mark.parametrize("page", ["workspace", "admin-workspace"])
@pytest.mark.parametrize(("flags", "kind"), [({}, "output"), ({"environmentVariable": True}, "env-output")])
def test_a_variable_from_an_output_is_shown_so_and_retyping_it_keeps_a_dependency(cast, page, flags, kind):
    editor, plain = Editor(cast, page), {"key": "a", "sensitive": True, **flags}
    form = editor.open(plain | FROM_OUTPUT)

    assert (form.values["variables[0].kind"], form.values["variables[0].value"]) == ([kind], ["network/id"])
    assert "network/vpc_id" in refusals(form.send(**rows(value="vpc-123")))["variables[0].value"]
    form.send(**rows(value="terrace-acme:dns/zone"))

    link = {"name": "dns", "namespace": "terrace-acme", "key": "zone"}
    assert editor.variables == [plain | {"dependencyRef": link}]


@pytest.mark.parametrize(
    "beaten",
    [
        SECRET,
        {"key": "a", "value": "{ a = 1 }", "hcl": True},
        {"key": "a", "value": "old-secret", "credential": True, "sensitive": True, "environmentVariable": True},
        {"key": "a", "value": "plain"},
    ],
)
def test_an_override_is_of_the_same_kind_and_as_secret_as_what_it_beats(cast, beaten):
    cast.workspace()
    spec = {"allWorkspaces": True, "variables": [beaten]}
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "shared", "spec": spec})
    browser = cast.editor.browser()
    link = re.search('href="([^"]*)" aria-label="Override a"', browser.get(f"{APP}variables/").text)[1]

    submit(browser, unescape(link), {"value": "{ b = 2 }"})

    assert Workspace.objects.get().variables[0].as_given() == beaten | {"value": "{ b = 2 }"}
    assert ("b = 2" in cast.viewer.browser().get(f"{APP}variables/").text) != beaten.get("sensitive", False)


def test_an_override_follows_the_code_and_a_secrets_key(cast):
    cast.workspace()
    spec = {"allWorkspaces": True, "variables": [{"key": "token", **FROM_SECRET}]}
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "shared", "spec": spec})
    default = {"value": "{}", "hcl": True, "source": "default", "level": 1, "overridden": [], "missing": False}
    Run.objects.update(provenance={"variables": {"tags": default}})
    Workspace.objects.update(sensitive_keys=["password"])

    def ticked(key):
        return form_in(cast.editor.browser().get(f"{APP}variables/edit/?key={key}").text).keys() & {"hcl", "sensitive"}

    assert list(map(ticked, ["tags", "password", "token", "new"])) == [{"hcl"}, {"sensitive"}, {"sensitive"}, set()]


def test_a_secret_is_removed_only_after_a_confirmation_that_names_it(editor):
    form = editor.open(SECRET, SECRET | {"key": "b"}, {"key": "c", "value": "plain"})

    review = form.send(variables=["1", "2"])
    assert "deletes the sensitive value of a ." in text_of(review)
    assert "values of a, b" in text_of(form.send(variables=["2"], confirm=confirm_in(review)))
    assert editor.row.secrets.keys() == {"var:a", "var:b"}

    assert Form(review).send(confirm=confirm_in(review)).status_code == 302
    assert editor.row.secrets.keys() == {"var:b"}


def test_a_plain_variable_is_removed_at_once(editor):
    assert editor.open(SECRET, {"key": "b", "value": "plain"}).send(variables=["0"]).status_code == 302


def test_deleting_one_secret_asks_first_and_save_still_keeps_it(cast):
    cast.workspace(variables=[SECRET])
    browser, path = cast.editor.browser(), f"{APP}variables/edit/?slot=var:a"

    review = submit(browser, path, {"remove": "yes"})
    assert "deletes the sensitive value of a ." in text_of(review)
    browser.post(path, form_in(review.text))
    assert Workspace.objects.get().secrets == {"var:a": "old-secret"}

    browser.post(path, form_in(review.text) | {"confirm": confirm_in(review)})
    assert Workspace.objects.get().document["variables"] == []


def test_a_rows_refusal_is_beside_its_box_and_blank_rows_do_not_count(editor):
    form = editor.open({"key": "a", "value": "kept"})
    typed = {"variables": ["0", "blank", "n1"], "variables[n1].key": "1st", "variables[n1].value": '["a", b'}

    refused = form.send(**typed)

    assert "variables[n1].key" in refusals(refused)
    assert Form(refused).values["variables[n1].value"] == ['["a", b']


def test_a_secret_that_was_rotated_meanwhile_makes_the_form_stale(editor):
    form = editor.open(SECRET)
    path = SHARED if editor.model is VariableSet else APP
    editor.cast.admin("PATCH", path[1:], {"spec": {"variables": [SECRET | {"value": "rotated"}]}})

    assert "changed" in text_of(form.send(**rows(value="late")))
    assert editor.row.secrets == {"var:a": "rotated"}


def test_a_variable_awaits_its_value_until_one_is_typed(editor):
    awaiting = {"key": "a", "sensitive": True, "awaitsValue": True}
    editor.open(awaiting).send(**rows(kind="env"))
    assert editor.variables == [awaiting | {"environmentVariable": True}]

    page = editor.cast.root.browser().get(SHARED if editor.model is VariableSet else f"{APP}edit/")
    assert "Unchanged" not in page.text
    Form(page).send(**rows(value="typed"))

    assert editor.variables == [{"key": "a", "sensitive": True, "environmentVariable": True}]
    assert editor.row.secrets == {"env:a": "typed"}
