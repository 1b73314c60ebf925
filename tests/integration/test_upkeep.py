"""Key rotation and restores."""

import io
import uuid

import psycopg
import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from terrace.blobs import keys
from terrace.core.crypto.sealing import CannotDecrypt
from terrace.identity.keys import key_ring
from terrace.inventory.models import Inventory
from terrace.policies.models import Preview
from terrace.runs.artifacts import logs
from terrace.runs.models import InstallationIdentity, Run
from terrace.runs.scheduling import dispatcher
from terrace.state.models import current_state
from terrace.workspaces.models import FanOut, Workspace
from tests.support.modules import state_file
from tests.support.registry import NETWORK

NEW = "the-new-key-of-the-tests-which-guards-nothing"
APP = "tenants/acme/workspaces/app/"
STATE = state_file(resources=1, outputs={"word": {"value": "hello", "type": "string"}})


@pytest.fixture
def stored(cast, applying, settings):
    """A value in every sealed column, and a new first key."""
    keys.check_keys()
    logs.append_log(applying.row, 0, b"a line")
    applying.upload(STATE).finish()
    cast.editor("PUT", f"{APP}variables/name/", {"value": "secret", "sensitive": True})
    cast.admin("POST", "tenants/acme/variable-sets/", {"name": "shared"})
    credential = {"host": "git.test", "token": "secret", "reportToken": "another"}
    cast.admin("POST", "tenants/acme/credentials/", {"name": "git", "spec": credential})
    channel = {"name": "chat", "spec": {"kind": "slack", "url": "https://hooks.test/secret"}}
    cast.admin("POST", "tenants/acme/notification-channels/", channel)
    cast.admin("POST", "tenants/acme/git-webhook/")
    cast.workspace("dependant", dependsOn=[{"name": "app"}], autoPlan=False).dependencies.update(seen_digest="digest")
    cast.admin("PATCH", APP, {"spec": {"shareOutputs": [{"tenants": ["other"]}]}})
    Run.objects.update(provenance={"variables": {}, "digests": {}}, diagnostics={}, leftovers={})
    Workspace.objects.update(exposed_secrets=["secret"], exposed_at=timezone.now())
    applying.run.operations.create(action="create", status="done", resource={"address": "terraform_data.x", "id": "1"})
    cast.editor("POST", f"{applying.path}comments/", {"text": "Done"})
    cast.viewer("GET", f"{applying.path}progress/")
    applying.run.verdicts.create(set_id=uuid.uuid4(), is_platform=True, results=[])
    applying.run.workspace.consumed_objects.create(tenant_id=cast.tenant.id, digests={})
    Inventory.objects.update(in_backend=[], hidden=[])
    FanOut.objects.create(tenant=cast.tenant, kind=FanOut.Kind.SET_EDIT, secrets=["secret"])
    Preview.objects.create(document={}, queries=[], runs=[])
    cast.editor("PUT", "tenants/acme/modules/network/aws/1.0.0/", NETWORK)
    key_ring()
    settings.ENCRYPTION_KEYS = [NEW, *settings.ENCRYPTION_KEYS]
    assert [column for column in keys.sealed_columns() if not list(column.outdated())] == []
    return applying


def test_a_rotation_can_stop_anywhere_and_go_on(cast, stored, settings, monkeypatch):
    monkeypatch.setattr(keys, "ROWS_PER_QUERY", 2)
    both, total = settings.ENCRYPTION_KEYS, sum(len(list(column.outdated())) for column in keys.sealed_columns())

    for _ in range(total - 1):
        next(keys.rotate())
        assert current_state(stored.run.workspace).blob.read() == STATE
    settings.ENCRYPTION_KEYS = [NEW]
    with pytest.raises(CannotDecrypt, match="until `rotate_key` has finished"):
        keys.check_keys()
    settings.ENCRYPTION_KEYS = both
    call_command("rotate_key", stdout=(printed := io.StringIO()))

    assert "Encrypted 1 values" in printed.getvalue()
    settings.ENCRYPTION_KEYS = [NEW]
    keys.check_keys()
    workspace = stored.run.workspace
    assert (current_state(workspace).blob.read(), workspace.variables[0].value) == (STATE, "secret")
    assert logs.read_log(stored.run_id, 0, 99) == b"a line"
    assert cast.viewer("GET", f"{APP}outputs/")["word"]["value"] == "hello"
    assert cast.viewer("GET", f"{stored.path}plan/")["resources"]


def test_a_rotation_waits_for_processes_with_another_key(stored, postgres):
    with (
        psycopg.connect(postgres.url("test_terrace"), application_name="terrace 01234567"),
        pytest.raises(CommandError, match="still encrypts with another key"),
    ):
        call_command("rotate_key")


def test_after_a_restore_nothing_applies_until_a_person_says_so(cast, runner_for):
    cast.admin("PATCH", "tenants/acme/", {"spec": {"approval": {"required": 0}}})
    workspace = cast.workspace()
    approved = runner_for(workspace).plan().finish("stopped")
    InstallationIdentity.objects.update(place="another database")

    assert dispatcher.dispatch(cast.tenant.id) == []
    assert approved.run.status == "canceled"

    cast.editor("POST", f"{APP}runs/")
    first = runner_for(workspace).plan()
    cast.approver("POST", f"{first.path}approve/", first.approval)
    first.begin().upload(STATE).finish()
    cast.editor("POST", f"{APP}runs/")
    assert runner_for(workspace).plan().run.status == "applying"


def test_an_operator_can_declare_a_restore(waiting):
    call_command("after_restore", stdout=(printed := io.StringIO()))

    assert "Canceled 1 run" in printed.getvalue()
    assert (waiting.run.status, "restored" in waiting.run.workspace.review_reason) == ("canceled", True)
