"""What each release stored opens whole."""

import pytest

from tests.released.data_sets import FOLDER, answers_of, load
from tests.support.api import Tenant, Workspace
from tests.support.local import LocalTerrace
from tests.support.waiting import eventually

NEWER = """from django.db.migrations.recorder import MigrationRecorder
MigrationRecorder.Migration.objects.create(app="runs", name="9999_stricter")"""
# The row that version 1 stores at the sign-on below.
SIGNED_ON = """INSERT INTO accounts_user
(username, identity, password, first_name, last_name, email, date_joined, sign_in_epoch,
is_superuser, is_staff, is_active)
VALUES ('ann', '45f829182aa3e8a255bb2903ff1028be5b62a8eab234721c2d05ef72fb299af2', '!', '', '', '', '2026-01-01', 0,
false, false, true);"""
SIGN_ON = """from django.conf import settings
from django.db import connection
from terrace.editing.users import sign_on
settings.OIDC_ISSUER = "https://id.example.com/realms/main/"
print(sign_on({"sub": "subject-é", "preferred_username": "renamed"}).username)
print([name for name in connection.introspection.table_names() if name.startswith(("account_", "socialaccount_"))])"""
READY = {
    "current": "Completed",
    "destroyed": "Destroyed",
    "behind": "NotApplied",
    "overridden": "Overridden",
    "failed": "Failed",
    "waiting": "WaitingForApproval",
}


def lost(before, after, path=""):
    """The places at which an answer no longer has what it had. `Ready` has become stricter, and is checked apart."""
    if isinstance(before, dict) and isinstance(after, dict):
        if before.get("type") == "Ready":
            return []
        return [it for key in before for it in lost(before[key], after.get(key), f"{path} {key}")]
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [it for one, other in zip(before, after, strict=True) for it in lost(one, other, path)]
    return [] if before == after else [(path, before, after)]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_version_1(tmp_path, postgres, database):
    url = postgres.new_database() if database == "postgres" else ""
    env = {"TERRACE_KEEP_BUNDLE_DAYS": "0"} | ({"TERRACE_DATABASE_URL": url} if url else {})
    server = LocalTerrace(tmp_path, env=env)
    before = load(FOLDER / "version-1" / database, server, url, SIGNED_ON)
    token = (server.data / "admin-token").read_text()

    with server:
        shop, busy = Tenant(server.api, "shop"), Tenant(server.api, "busy")
        assert lost(before, answers_of(server)) == []
        assert (server.data / "admin-token").read_text() == token
        assert {name: Workspace(shop, name).condition("Ready")["reason"] for name in READY} == READY
        for kind in ("resources", "engines"):
            eventually(
                lambda kind=kind: {row["workspace"] for row in server.api.get(f"inventory/{kind}/")["results"]},
                lambda listed: {"current", "behind"} <= listed and "destroyed" not in listed,
            )
        Workspace(shop, "waiting").run.apply()
        Workspace(shop, "current").queue().reaches("no_changes")
        Workspace(busy, "applying").run.reaches("interrupted")
        # The repository is gone, so the path check fails, and a plan must settle the push.
        eventually(Workspace(busy, "pushed").runs, lambda runs: [run["number"] for run in runs] == [2, 1])
        assert server.manage("shell", "-v0", "-c", SIGN_ON).split() == ["ann", "[]"]
        server.manage("shell", "-c", NEWER)
    assert "Traceback" not in server.logs

    assert "restore the backup" in server.refusal() + server.logs
