"""One cast for every test: a member of each role in `acme`, an outsider who runs `other`, and `root`."""

import hashlib
import io
import json
import secrets

import pytest
from django.test import Client

from terrace.accounts.actions import create_token
from terrace.accounts.models import User
from terrace.accounts.schemas import NewToken
from terrace.editing.tenants import create_tenant
from terrace.editing.workspaces import create_workspace
from terrace.runs.artifacts.plans import PlanReport
from terrace.runs.jobs import claims, reports
from terrace.runs.models import Run
from terrace.runs.scheduling import dispatcher
from terrace.state_ops import adoption
from terrace.tenants.models import Member, Role
from terrace.tenants.specs import TenantSpec
from terrace.workspaces.models import Adoption
from terrace.workspaces.specs import WorkspaceSpec
from tests.support.api import UNATTENDED
from tests.support.modules import GREETING, state_file


class Person:
    def __init__(self, username, tenant=None, role=None, **fields):
        self.user = User.objects.create(username=username, **fields)
        if tenant:
            Member.objects.create(tenant=tenant, user=self.user, role=role)
        self.token, self.secret = create_token(self.user, NewToken(name="test"), acting_user=self.user)

    def send(self, method, path, body=None):
        data = body if isinstance(body, bytes) else "" if body is None else json.dumps(body)
        headers = {"Authorization": f"Bearer {self.secret}"}
        return Client().generic(method, f"/api/v1/{path}", data, "application/json", headers=headers)

    def __call__(self, method, path, body=None, expect=None):
        response = self.send(method, path, body)
        assert response.status_code == expect if expect else response.status_code < 300, response.content
        return response.json() if response.content else None

    def browser(self):
        client = Client()
        client.force_login(self.user)
        return client


class Cast:
    def __init__(self):
        self.root = Person("root", is_superuser=True)
        spec = TenantSpec.parse({"outputNamespaces": ["shop"]})
        self.tenant = create_tenant("acme", spec, acting_user=self.root.user)
        for role in Role:
            setattr(self, role.value, Person(role.value, self.tenant, role))
        other = create_tenant("other", TenantSpec(), acting_user=self.root.user)
        self.outsider = Person("outsider", other, Role.ADMIN)

    def workspace(self, name="app", **spec):
        spec = WorkspaceSpec.parse({"inline": GREETING, **spec})
        author = self.admin if spec.share_outputs else self.editor
        workspace = create_workspace(self.tenant, name, spec, acting_user=author.user)
        if workspace.awaits_adoption:
            # A test that only sets IN_CLUSTER_MODE has no worker to look for an earlier state.
            adoption.note(workspace, Adoption.NOTHING)
            workspace.refresh_from_db()
        return workspace


class ScriptedRunner:
    """Takes a runner's side of the protocol step by step, so that a test can act between any two."""

    def __init__(self, workspace):
        dispatcher.dispatch(workspace.tenant_id)
        run = workspace.runs.filter(runners__ended_at=None, runners__isnull=False).latest("number")
        self.row, self.run_id, self.path = run.runners.get(ended_at=None), run.id, f"runs/{run.id}/"
        self.state_sha256 = ""
        self.work = claims.claim(self.row, secrets.token_hex(32))

    @property
    def run(self):
        return Run.objects.get(pk=self.run_id)

    def plan(self, action="create", address="terraform_data.x", previous=None, resources=None, outputs=(), **fields):
        if "commit" in fields and not self.work["codeFrom"]:
            reports.record_source(self.row, reports.SourceReport(commit=fields["commit"]))
        reports.store_bundle(self.row, io.BytesIO(b"bundle"))
        change = {"address": address, "type": "terraform_data", "action": action, "attributes": []}
        change["previousAddress"] = previous
        listed = {"address": address, "type": "terraform_data", "change": {"actions": [action or "no-op"]}}
        reports.store_json_plan(self.row, io.BytesIO(json.dumps({"resource_changes": [listed]}).encode()))
        report = {"hasChanges": True, "planSha256": secrets.token_hex(32), "commit": "", "engineVersion": "1.11.5"}
        report |= {**fields, "plan": {"resources": resources or ([change] if action else []), "outputs": outputs}}
        reports.record_plan(self.row, PlanReport.read(json.dumps(report).encode()))
        self.approval = {"planDigest": self.run.plan_digest}
        return self

    def begin(self):
        self.credentials = reports.begin_apply(self.row)
        return self

    def upload(self, state):
        reports.store_state(self.row, io.BytesIO(state))
        self.state_sha256 = hashlib.sha256(state).hexdigest()
        return self

    def finish(self, outcome="applied", **fields):
        reports.finish(self.row, reports.Finish.parse({"outcome": outcome, "stateSha256": self.state_sha256, **fields}))
        return self


class Fleet:
    """An unattended tenant whose runs a test settles one by one."""

    def __init__(self, cast):
        self.cast, self.serial = cast, 0
        cast.root(
            "PATCH", "tenants/acme/", {"spec": {"approval": UNATTENDED, "runNamespaces": ["terrace-acme", "far"]}}
        )

    def add(self, name, *after, **spec):
        """Takes the output `id` of each workspace in `after`."""
        links = [{"key": other, "dependencyRef": {"name": other, "key": "id"}} for other in after]
        return self.cast.workspace(name, **{"variables": links, **spec})

    def edit(self, name, **spec):
        return self.cast.editor("PATCH", f"tenants/acme/workspaces/{name}/", {"spec": spec})

    def queue(self, name, **options):
        return self.cast.editor("POST", f"tenants/acme/workspaces/{name}/runs/", options)

    def runs(self, name):
        """Oldest first, once the scheduler has done what it can."""
        dispatcher.dispatch(self.cast.tenant.id)
        return list(Run.objects.filter(workspace__name=name).order_by("number"))

    def statuses(self, name):
        return [run.status for run in self.runs(name)]

    def start(self, name):
        assert self.statuses(name)[-1] == "planning", self.runs(name)[-1].status_message
        return ScriptedRunner(self.cast.tenant.workspaces.get(name=name))

    def apply(self, name, resources=1, **outputs):
        self.serial += 1
        values = {key: value if isinstance(value, dict) else {"value": value} for key, value in outputs.items()}
        state = state_file(self.serial, resources=resources, outputs=values)
        return self.start(name).plan().begin().upload(state).finish()


@pytest.fixture(autouse=True)
def data_folder(settings, tmp_path_factory):
    """Each test has a database of its own, and would take another's serial for a sign of a restore."""
    settings.DATA_DIR = tmp_path_factory.mktemp("data")


@pytest.fixture
def fleet(cast):
    return Fleet(cast)


@pytest.fixture
def cast(db):
    return Cast()


@pytest.fixture
def runner_for():
    return ScriptedRunner


@pytest.fixture
def waiting(cast):
    """The runner of a plan that waits for approval."""
    return ScriptedRunner(cast.workspace()).plan()


@pytest.fixture
def applying(cast, waiting):
    cast.approver("POST", f"{waiting.path}approve/", waiting.approval)
    return waiting.begin()
