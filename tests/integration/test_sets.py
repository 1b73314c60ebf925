"""Variable sets, credentials and imported files."""

import pytest

from terrace.variables.models import VariableSet
from terrace.workspaces.inputs import inputs_of
from terrace.workspaces.models import Workspace
from tests.support.modules import GREETING

SETS = "tenants/acme/variable-sets/"
APP = "tenants/acme/workspaces/app/"
TFVARS = '# Größen\nname = "café"\nsizes = [1e6, 2] # why\nnote = <<-EOT\n  two\n  lines\n  EOT\n'
ENV = '# Größen\nexport NAME=café # why\nKEY=\'a "b" ${HOME}\'\n\nPEM="two\nlines"\nEMPTY=\n'
JSON = '{\n  "name": "café ${x}",\n  "sizes": [0.10000000000000000000001, {"k": "${y}"}],\n  "on": true\n}\n'


def variable_set(cast, name, value="one", **spec):
    variable = {"key": "name", "value": value, "sensitive": True}
    cast.admin("POST", SETS, {"name": name, "spec": {"variables": [variable], **spec}})
    return f"{SETS}{name}/"


def run_counts():
    return {workspace.name: workspace.runs.count() for workspace in Workspace.objects.all()}


def test_a_change_is_previewed_and_then_plans_only_its_workspaces(cast):
    path = variable_set(cast, "shared")
    cast.workspace("attached", variableSets=["shared"])
    cast.workspace("apart")
    change = {"spec": {"variables": [{"key": "name", "value": "two", "sensitive": True}]}}

    assert cast.editor("PATCH", f"{path}?dryRun=true", change)["status"]["affectedWorkspaces"] == ["attached"]
    assert run_counts() == {"attached": 1, "apart": 1}
    cast.editor("PATCH", path, change)
    assert run_counts() == {"attached": 2, "apart": 1}

    assert cast.editor("PATCH", path, {"spec": {"description": "Words"}})["status"]["affectedWorkspaces"] == []
    assert cast.editor("PATCH", path, {"spec": {"allWorkspaces": True}})["status"]["affectedWorkspaces"] == ["apart"]
    assert cast.viewer("GET", path)["spec"]["variables"] == [{"key": "name", "sensitive": True}]
    assert "two" not in str(cast.viewer("GET", "tenants/acme/audit/"))


def test_a_sensitive_change_in_a_set_voids_the_waiting_plan(cast, runner_for):
    path = variable_set(cast, "shared")
    waiting = runner_for(cast.workspace(variableSets=["shared"])).plan()

    cast.editor("PUT", f"{path}variables/name/", {"value": "two", "sensitive": True})

    cast.approver("POST", f"{waiting.path}approve/", waiting.approval, expect=409)
    assert run_counts() == {"app": 2}


def test_rotating_a_credential_voids_nothing(cast, runner_for):
    waiting = runner_for(cast.workspace(variables=[{"key": "KEY", "value": "old", "credential": True}])).plan()

    stored = cast.editor("PUT", f"{APP}variables/KEY/", {"value": "new", "credential": True})

    assert stored == {"key": "KEY", "credential": True, "sensitive": True, "environmentVariable": True}
    assert cast.approver("POST", f"{waiting.path}approve/", waiting.approval)["status"] == "applying"
    assert "is an input" in cast.editor("PUT", f"{APP}variables/TF_VAR_x/", {"credential": True}, expect=400)["detail"]


def test_only_an_admin_changes_or_sheds_an_enforced_set(cast):
    path = variable_set(cast, "rules", enforced=True)
    cast.workspace(variableSets=["rules"])

    cast.editor("PATCH", path, {"spec": {"enforced": False}}, expect=403)
    cast.editor("DELETE", f"{path}variables/name/", expect=403)
    cast.editor("DELETE", path, expect=403)
    cast.editor("PATCH", APP, {"spec": {"variableSets": []}}, expect=403)
    weak = {"value": "x", "environmentVariable": True}
    assert "give name instead" in cast.admin("PUT", f"{path}variables/TF_VAR_name/", weak, expect=400)["detail"]
    assert "app" in cast.admin("DELETE", path, expect=409)["detail"]
    cast.editor("DELETE", APP)
    cast.editor("POST", "tenants/acme/workspaces/", {"name": "app", "spec": {"inline": GREETING}}, expect=403)
    cast.admin("POST", "tenants/acme/workspaces/", {"name": "app", "spec": {"inline": GREETING}})


def test_another_tenants_set_is_out_of_reach(cast):
    spec = {"allWorkspaces": True, "variables": [{"key": "name", "value": "theirs"}]}
    cast.outsider("POST", "tenants/other/variable-sets/", {"name": "theirs", "spec": spec})

    assert inputs_of(cast.workspace())["variables"] == []
    assert "no variable set" in cast.editor("PATCH", APP, {"spec": {"variableSets": ["theirs"]}}, expect=400)["detail"]


FAULTY_ROWS = {
    "value: cannot be read, at line 1": [{"key": "a", "value": '["marker", b', "hcl": True}],
    "must be a constant": [{"key": "a", "value": "[marker]", "hcl": True, "sensitive": True}],
    "it is empty": [{"key": "a", "value": "", "hcl": True}],
    "[1].key: a is in the set twice": [{"key": "a", "value": "marker"}, {"key": "a", "value": "2"}],
    "value: is required, since a is sensitive": [{"key": "a", "sensitive": True}],
    "value: is required, since KEY is sensitive": [{"key": "KEY", "credential": True}],
}


@pytest.mark.parametrize(("cause", "rows"), FAULTY_ROWS.items())
def test_a_set_refuses_rows_that_a_workspace_may_hold(cast, cause, rows):
    path, spec = variable_set(cast, "shared"), {"variables": rows}

    created = cast.editor("POST", SETS, {"name": "new", "spec": spec}, expect=400)["detail"]

    assert cause in created
    assert "marker" not in created
    assert cast.editor("PATCH", path, {"spec": spec}, expect=400)["detail"] == created
    cast.workspace(variables=rows)


def test_a_set_takes_rows_that_only_look_faulty(cast):
    rows = [
        {"key": "name", "sensitive": True},
        {"key": "name", "value": "the other kind", "environmentVariable": True},
        {"key": "declared", "hcl": True},
        {"key": "empty", "value": "", "sensitive": True},
        {"key": "file", "valueFromFile": "/vault/list", "sensitive": True, "hcl": True},
    ]

    cast.editor("PATCH", variable_set(cast, "shared"), {"spec": {"variables": rows}})


def test_a_set_with_stored_faults_opens_runs_and_takes_other_changes(cast, runner_for):
    path = variable_set(cast, "shared")
    rows = [{"key": "a", "value": "1"}, {"key": "a", "value": "2"}, {"key": "b", "sensitive": True}]
    rows.append({"key": "c", "value": "[", "hcl": True})
    VariableSet.objects.update(document={"variables": rows}, secrets={})

    assert cast.editor.browser().get(f"/{path}").status_code == 200
    assert runner_for(cast.workspace(variableSets=["shared"])).work["variables"]
    cast.editor("PATCH", path, {"spec": {"variables": [*rows, {"key": "d", "value": "new"}]}})
    cast.editor("PUT", f"{path}variables/c/", {"value": "[[", "hcl": True}, expect=400)


@pytest.mark.parametrize(
    ("file_format", "text", "status", "cause"),
    [
        ("tfvars", "a = [" + "1," * 1_000_000 + "]", 413, "MAX_SPEC_BYTES"),
        # The limit is met before the fault that follows it.
        ("tfvars", "\na = [" + "1," * 200_000 + "?]", 400, "line 2: the value is over the limit of 262,144 bytes"),
        ("env", "".join(f"A{n}=1\n" for n in range(2001)) + "?", 400, "MAX_VARIABLES"),
    ],
    ids=["file", "value", "count"],
)
def test_an_import_stops_at_the_first_limit(cast, file_format, text, status, cause):
    path = f"{variable_set(cast, 'shared')}import-variables/?format={file_format}"

    assert cause in cast.editor("POST", path, text.encode(), expect=status)["detail"]


def test_a_credential_is_write_only_and_stays_with_its_host(cast):
    path = "tenants/acme/credentials/"
    cast.admin("POST", path, {"name": "git", "spec": {"host": "git.test", "token": "hidden\n"}})

    assert cast.viewer("GET", f"{path}git/") == {
        "name": "git",
        "spec": {"host": "git.test"},
        "status": {"managedBy": "api", "kind": "token", "reports": False},
    }
    assert "another host" in cast.admin("PATCH", f"{path}git/", {"spec": {"host": "else.test"}}, expect=400)["detail"]
    cast.admin("POST", path, {"name": "twin", "spec": {"host": "git.test", "token": "x"}}, expect=409)
    refusal = cast.admin(
        "POST", path, {"name": "ssh", "spec": {"host": "git.test", "sshKey": "ssh-rsa AAAA"}}, expect=400
    )
    assert "must be a private key" in refusal["detail"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(
    ("file_format", "text", "values"),
    [
        ("tfvars", TFVARS, {"name": "café", "sizes": "[1e6, 2]", "note": "two\nlines\n"}),
        ("env", ENV, {"NAME": "café", "KEY": 'a "b" ${HOME}', "PEM": "two\nlines", "EMPTY": ""}),
        ("json", JSON, {"name": "café ${x}", "sizes": '[0.10000000000000000000001, {"k" = "$${y}"}]', "on": "true"}),
    ],
    ids=["tfvars", "env", "json"],
)
def test_a_file_gives_the_same_values_however_it_was_saved(cast, file_format, text, values, encoding, ending):
    cast.workspace()

    cast.editor("POST", f"{APP}import-variables/?format={file_format}", text.replace("\n", ending).encode(encoding))

    stored = cast.viewer("GET", APP)["spec"]["variables"]
    assert {item["key"]: item["value"] for item in stored} == values
    assert {item["key"] for item in stored if item.get("hcl")} == values.keys() & {"sizes", "on"}


@pytest.mark.parametrize(
    ("file_format", "data", "cause"),
    [
        ("tfvars", b'a = 1\nb = "marker\nc = 2\n', "line 2: this is not valid HCL"),
        ("tfvars", b'a = 1\nb = "marker\nc = 2"\n', "line 2: this is not valid HCL"),
        ("tfvars", b"a = 1\nb = <<EOT\nmarker\n", "line 2: this is not valid HCL"),
        ("tfvars", b"a = 1\nb = [\n  1,\n  2 3,\n]\n", "line 4: this is not valid HCL"),
        ("tfvars", b'a = 1\nb = "C:\\Users\\marker"\n', "line 2: this is not valid HCL"),
        ("tfvars", b"a = 1\n\nb: 2\n", "line 3: this is not valid HCL"),
        ("tfvars", b"a = 1\nb = marker\n", "line 2: the value of b must be a constant"),
        ("tfvars", b'a = 1\nvariable "b" {}\n', "line 2: a variables file holds only"),
        ("tfvars", b"a = 1\n\na = 2\n", "line 3: a is already set on line 1"),
        ("tfvars", b"a = 1 b = 2\n", "line 1: each setting needs a line of its own"),
        ("tfvars", 'a = 1\nb = "café"\n'.encode("cp1252"), "line 2: this is not UTF-8"),
        ("tfvars", b"# only a comment\n", "holds no variables"),
        ("json", b'{\n"a": 1,\n}', "this is not valid JSON"),
        ("json", b'{"a": 1,\n"a": 2}', "line 2: a is already set"),
        ("json", b"[1]", "one object"),
        ("env", b"A=1\n\n\nmarker here\n", "line 4: this is not NAME=value"),
        ("env", b'A=1\nB="marker\n', "line 2: this is not NAME=value"),
        ("env", b"A=1\nTF_WORKSPACE=x\n", "line 2: the environment variable TF_WORKSPACE is reserved"),
        ("env", b'A=1\nB="C:\\temp\\marker"\n', "line 2: between double quotes, a backslash is ambiguous"),
        ("yaml", b"a: 1", "must be one of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gives_its_line_and_changes_nothing(cast, file_format, data, cause):
    path = variable_set(cast, "shared")
    before = cast.viewer("GET", path)

    detail = cast.editor("POST", f"{path}import-variables/?format={file_format}", data, expect=400)["detail"]

    assert cause in detail
    assert "marker" not in detail
    assert cast.viewer("GET", path) == before


@pytest.mark.parametrize("secret", [{"value": "old", "sensitive": True}, {"valueFromFile": "/vault/token"}])
def test_an_import_is_previewed_and_keeps_a_secret_secret(cast, secret):
    cast.workspace(variables=[{"key": "name", **secret}, {"key": "same", "value": "x"}])
    path, file = f"{APP}import-variables/?format=tfvars", b'name = "new"\nsame = "x"\nfresh = 1'

    shown = cast.editor("POST", f"{path}&dryRun=true", file)["variables"]

    assert [(item["effect"], item["value"]) for item in shown] == [("replace", None), ("unchanged", "x"), ("add", "1")]
    assert run_counts() == {"app": 1}
    cast.editor("POST", path, file)
    assert cast.viewer("GET", APP)["spec"]["variables"][0] == {"key": "name", "sensitive": True}
    assert Workspace.objects.get().variables[0].value == "new"
