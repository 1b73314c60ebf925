"""schemathesis against a running Terrace: no 5xx, and no answer that breaches the schema."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.local import LocalTerrace
from tests.support.modules import GREETING
from tests.support.waiting import eventually

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
EXAMPLES = os.environ.get("TERRACE_TEST_EXAMPLES", "6")
HOOKS = "import schemathesis\nschemathesis.serializer.alias('application/gzip', 'application/octet-stream')\n"


@pytest.fixture
def filled(tmp_path, postgres):
    """Returns the server, and the names that lead past the 404s. PostgreSQL is the stricter database."""
    with LocalTerrace(tmp_path, env={"TERRACE_DATABASE_URL": postgres.new_database()}) as terrace:
        tenant = terrace.api.tenant()
        terrace.api.call("POST", "users/", {"username": "member"})
        terrace.api.call("POST", f"{tenant.path}members/", {"username": "member", "role": "viewer"})
        tenant.variable_set("shared")
        tenant.credential("shared", host="git.test", token="token")
        workspace = tenant.workspace(inline=GREETING)
        run = workspace.run
        run.apply()
        eventually(lambda: not terrace.runners_of(run))
        # So that no generated source is ever fetched or run.
        terrace.child("config.worker").suspend()
        names = {"tenant": tenant.name, "workspace": "app", "name": "shared", "username": "member", "id": run.id}
        try:
            yield terrace, names
        finally:
            terrace.child("config.worker").kill()


@pytest.mark.slow
def test_no_request_breaks_the_server_or_the_schema(filled, tmp_path):
    terrace, names = filled
    (tmp_path / "schemathesis.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{name}" = "{value}"\n' for name, value in names.items())
    )
    (tmp_path / "hooks.py").write_text(HOOKS)
    env = os.environ | {"SCHEMATHESIS_HOOKS": "hooks"}
    argv = [Path(sys.executable).with_name("schemathesis"), "run", f"{terrace.url}/api/v1/schema/", "--checks", CHECKS]
    argv += ["--header", f"Authorization: {terrace.api.http.headers['Authorization']}", "--no-color"]
    argv += [
        "--phases=fuzzing",
        f"--max-examples={EXAMPLES}",
        "--generation-deterministic",
        "--suppress-health-check=all",
    ]

    # Deletions last, and the tenant's after all others, so that the other routes find something.
    for selection in (
        ["--exclude-method", "DELETE"],
        ["--include-method", "DELETE", "--exclude-operation-id", "deleteTenant"],
        ["--include-operation-id", "deleteTenant"],
    ):
        ended = subprocess.run([*argv, *selection], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr

    assert "Traceback" not in terrace.logs
