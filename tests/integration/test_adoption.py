"""State and output Secrets that another operator left. tests/cluster/test_adoption.py has them from real engines."""

import gzip
from base64 import b64decode, b64encode
from unittest.mock import patch

import pytest

from terrace.audit.models import Event
from terrace.cluster.adoption.search import look_for_state
from terrace.cluster.delivery.outputs import deliver
from terrace.cluster.resources import intake
from terrace.cluster.resources.addresses import Address
from terrace.cluster.resync import groups, watching
from terrace.cluster.tasks import check_adopted_state
from terrace.state.models import current_state
from terrace.workspaces.models import Workspace
from tests.support.api_server import ApiServer
from tests.support.modules import state_file

pytestmark = pytest.mark.exhaustive

HOME, APP, SECRET = "terrace-acme", "tenants/acme/workspaces/app/", "tfstate-default-app"
STATE = state_file(serial=4, resources=2, outputs={"url": {"value": "db", "type": "string"}})
BACKEND = 'backend "kubernetes" {\n secret_suffix = "%s"\n namespace = "%s"\n}'
KUPTAN = {"terraformRunName": "app", "owner": "run.terraform-operator.io"}
WRAPPED = {"module": {"source": "a/b/c"}, "outputs": [{"key": "url", "moduleOutputName": "address"}]}


class Scene(ApiServer):
    def __init__(self, cast, fleet):
        super().__init__()
        self.cast, self.fleet = cast, fleet

    def state(self, packed=None, name=SECRET, namespace=HOME, parts=1):
        packed = packed or gzip.compress(STATE)
        for n in range(parts):
            data = {"tfstate": b64encode(packed[n * len(packed) // parts : (n + 1) * len(packed) // parts]).decode()}
            self.put(
                "secrets", f"{name}-part-{n}" if n else name, namespace, {"labels": {"tfstate": "true"}}, data=data
            )

    def create(self, name="app", **spec):
        self.cast.editor("POST", "tenants/acme/workspaces/", {"name": name, "spec": {"inline": "# code", **spec}})
        return self.look(name)

    def declare(self, spec, **status):
        live = {"metadata": {"uid": "the-resource", "generation": 1}, "spec": spec, "status": status}
        intake.accept(Address.parse(f"Terraform/{HOME}/app"), live)
        return self.look()

    def look(self, name="app"):
        look_for_state(Workspace.objects.get(name=name))
        return Workspace.objects.get(name=name)

    def resync_adoptions(self):
        with patch.object(watching, "send", lambda _, row, expires: check_adopted_state(row)):
            for group in groups.groups_of(self.cast.tenant, set()):
                if isinstance(group, groups.AdoptedStates):
                    watching.keep_in_line(group)

    def deliver(self, name="app"):
        deliver(Workspace.objects.get(name=name))
        return self.condition("OutputsDelivered", name)["reason"]

    def condition(self, kind="StateAdopted", name="app"):
        conditions = self.cast.viewer("GET", f"tenants/acme/workspaces/{name}/")["status"]["conditions"]
        return next((item for item in conditions if item["type"] == kind), None)

    def waits(self, cause, name="app"):
        run, shown = self.fleet.runs(name)[-1], self.condition(name=name)
        assert (run.status, shown["status"], shown["message"]) == (
            "waiting_for_dependency",
            "False",
            run.status_message,
        )
        assert cause in run.status_message
        assert current_state(run.workspace) is None

    def output(self, name="app-outputs", namespace=HOME):
        found = self.objects[namespace, "secrets", name]
        return {key: b64decode(value).decode() for key, value in found["data"].items()}, found["metadata"]


@pytest.fixture
def scene(cast, fleet, settings, tmp_path):
    scene = Scene(cast, fleet)
    with scene.running(tmp_path) as settings.KUBECONFIG:
        settings.IN_CLUSTER_MODE = True
        yield scene


def test_an_ordinary_workspace_costs_one_read_and_never_shows_a_wait(scene, cast, fleet):
    cast.editor("POST", "tenants/acme/workspaces/", {"name": "app", "spec": {"inline": "# code"}})
    fleet.queue("app", planOnly=True)
    assert fleet.statuses("app") == ["queued", "queued"]

    scene.look()

    assert (fleet.statuses("app"), scene.condition()) == (["planning", "planning"], None)
    fleet.edit("app", inline="# other")
    scene.resync_adoptions()
    assert (fleet.statuses("app")[-1], scene.requests) == ("planning", [("GET", "secrets", SECRET)])


def test_a_split_state_is_adopted_and_its_first_changes_wait_for_a_person(scene, cast, fleet):
    scene.state(parts=12)
    scene.put("secrets", f"{SECRET}-part-12", data={"tfstate": "c3RhbGU="})

    workspace = scene.create()

    assert (bytes(current_state(workspace).blob.mapped()), scene.condition()["status"]) == (STATE, "True")
    assert cast.viewer("GET", f"{APP}state-versions/")["results"][0]["origin"] == "adoption"
    assert Event.objects.get(action="state.adopt").details == {
        "secret": f"{HOME}/{SECRET}",
        "serial": 4,
        "resources": 2,
    }
    assert {method for method, *_ in scene.requests} == {"GET"}
    runner = fleet.start("app").plan()
    assert (runner.work["hasState"], runner.run.status) == (True, "needs_approval")
    assert f"adopted from the Secret {HOME}/{SECRET}" in runner.run.status_message


def test_every_obstacle_holds_the_runs_until_it_goes(scene, cast, fleet, settings):
    packed, galleybytes = gzip.compress(STATE), "terraforms.tf.galleybytes.com"
    obstacles = [
        ("Lease lock-tfstate-default-app is held", ("leases", f"lock-{SECRET}"), {"spec": {"holderIdentity": "x"}}),
        ("kuptan's Job", ("jobs", "app-x7k2pq"), {"metadata": {"labels": KUPTAN}}),
        ("kuptan's pod", ("pods", "app-x7k2pq-a"), {"metadata": {"labels": KUPTAN}}),
        ("GalleyBytes' pod", ("pods", "app-1"), {"metadata": {"labels": {f"{galleybytes}/resourceName": "app"}}}),
        ("tofu-controller's pod", ("pods", "app-tf-runner"), {}),
        ("nothing under the key tfstate", ("secrets", SECRET), {}),
        *(
            (cause, ("secrets", SECRET), {"data": {"tfstate": b64encode(data).decode()}})
            for cause, data in [
                ("part-1 is missing", packed[:-4]),
                ("corrupt", STATE),
                ("corrupt", packed[:-8] + bytes(8)),
                ("not valid JSON", gzip.compress(STATE[:-1])),
                ("encrypted", gzip.compress(b'{"encrypted_data": "x"}')),
                ("TERRACE_MAX_STATE_BYTES", gzip.compress(bytes(3_000_000))),
            ]
        ),
    ]
    settings.MAX_STATE_BYTES, scene.failing = 2_500_000, {"secrets": 500}
    scene.create()
    fleet.queue("app", planOnly=True)
    scene.waits("cannot tell")
    for plural in ("leases", "pods", "jobs"):
        scene.state()
        scene.failing = {plural: 403}
        scene.look()
        scene.waits("the server is unwell")
    scene.failing = {}
    for cause, (plural, name), body in obstacles:
        scene.put(plural, name, **body)
        scene.look()
        scene.waits(cause)
        del scene.objects[HOME, plural, name]
        scene.state()
    scene.after_read = lambda name: name.startswith("lock-") and scene.state(gzip.compress(state_file(serial=5)))
    scene.look()
    scene.waits("changed while it was read")
    assert "cannot be adopted yet" in cast.viewer.browser().get(f"/{APP}").text

    scene.after_read = lambda name: None
    scene.put("leases", f"lock-{SECRET}", spec={})
    scene.put("jobs", "done", HOME, {"labels": KUPTAN}, status={"conditions": [{"type": "Failed", "status": "True"}]})
    scene.put("pods", "done", HOME, {"labels": KUPTAN}, status={"phase": "Succeeded"})
    scene.put("pods", "another", HOME, {"labels": {"terraformRunName": "apple"}})

    assert current_state(scene.look()).serial == 5
    assert fleet.statuses("app") == ["planning", "planning"]


def test_an_admin_uploads_a_state_instead(scene, cast, fleet):
    scene.state(b"broken", "tfstate-default-old")
    scene.create(backend=BACKEND % ("old", HOME))
    scene.waits("corrupt")

    cast.admin("POST", f"{APP}state-versions/", STATE)

    work = fleet.start("app").work
    assert (work["hasState"], work["ignoresBackend"], scene.condition()["reason"]) == (True, True, "Uploaded")


def test_the_backend_is_ignored_until_it_names_another_secret(scene, fleet):
    scene.state(name="tfstate-prod-old", namespace="far")
    scene.create(
        workspace="prod", backend=BACKEND % ("x", "far"), backendConfig=[{"key": "secret_suffix", "value": "old"}]
    )
    assert fleet.start("app").work["ignoresBackend"]

    fleet.edit("app", backendConfig=[])

    runner = fleet.start("app").plan(backend="kubernetes")
    assert (runner.work["ignoresBackend"], runner.run.status) == (False, "failed")


def test_another_backend_in_the_code_stops_the_run(scene, fleet):
    scene.state()
    scene.create()

    run = fleet.start("app").plan(backend="s3").run

    assert (run.status, 'backend "local" {}' in run.status_message) == ("failed", True)


def test_backends_that_stay_in_use(scene, cast, fleet):
    for namespace in ("shop", "terrace-other"):
        scene.state(namespace=namespace)
        scene.create(namespace, backend=BACKEND % ("app", namespace))
        assert "not one of the tenant's runNamespaces" in scene.condition(name=namespace)["message"]
    scene.create("odd", backend=BACKEND % ("a/../b\\u0000", HOME))
    assert scene.requests == []
    scene.create(backend=BACKEND % ("new", HOME))
    assert not fleet.start("app").work["ignoresBackend"]

    # Its engine makes the Secret, which is then no stranger's to adopt.
    scene.state(name="tfstate-default-new")
    fleet.edit("app", inline="# other")
    assert (fleet.statuses("app")[-1], Workspace.objects.exclude(adopted_secret=None).count()) == ("planning", 0)
    scene.create("new")
    scene.waits("the backend of the workspace app", "new")


def test_the_state_of_a_backend_in_another_workspaces_code_is_not_adopted(scene, fleet):
    scene.create("first")
    fleet.start("first").plan(hasChanges=False, backend="kubernetes", externalState=STATE.decode())
    scene.state()

    scene.create()

    scene.waits("The workspace first keeps that state")


def test_two_workspaces_never_adopt_one_secret(scene, cast, fleet):
    scene.state()
    scene.create()
    scene.create("twin", backend=BACKEND % ("app", HOME))
    scene.waits("The workspace app has adopted it", "twin")

    cast.editor("DELETE", APP)
    scene.look("twin")
    scene.waits("was deleted", "twin")
    scene.state(gzip.compress(state_file(serial=9)))
    cast.editor("POST", "tenants/acme/workspaces/", {"name": "app", "spec": {"inline": "# code"}})
    assert fleet.start("app").run.planned_state.serial == 4


def test_a_state_that_turns_up_replaces_the_plan_that_lacked_it(scene, fleet):
    scene.declare({"inline": "# code"}, currentRunId="x7k2pq")
    assert (fleet.start("app").plan().run.status, scene.condition()["reason"]) == ("needs_approval", "NotFound")

    scene.state(b"broken")
    scene.look()
    scene.waits("corrupt")
    scene.state()
    scene.look()

    assert (fleet.statuses("app"), fleet.start("app").work["hasState"]) == (["superseded", "planning"], True)


def test_an_edit_can_point_a_workspace_at_its_state(scene, fleet):
    scene.state(name="tfstate-prod-app")
    scene.create()
    fleet.start("app")

    fleet.edit("app", workspace="prod")

    assert fleet.statuses("app") == ["superseded", "queued"]
    assert scene.look().adopted_secret == f"{HOME}/tfstate-prod-app"


def test_a_deletion_does_not_take_a_waiting_state_for_an_empty_one(scene, cast, fleet):
    scene.state(b"broken")
    scene.create(deletionPolicy="destroy")

    cast.editor("DELETE", APP, expect=202)

    scene.waits("corrupt")
    scene.state()
    scene.look()
    assert fleet.start("app").plan("delete").run.status == "needs_approval"


def test_a_secret_that_changes_after_its_adoption_is_reported(scene, cast, fleet):
    def swept():
        scene.resync_adoptions()
        return scene.condition()["reason"], bool(Workspace.objects.get().review_reason)

    packed = gzip.compress(STATE)
    scene.state(packed)
    scene.create()
    fleet.start("app").plan(hasChanges=False)
    scene.state(packed)
    assert swept() == ("Adopted", False)

    scene.state(gzip.compress(state_file(serial=5)))
    assert swept() == ("SecretChanged", True)

    scene.objects.clear()
    assert swept() == ("Adopted", True)
    scene.requests.clear()
    swept()
    assert scene.requests == []


def test_an_adopted_state_is_planned_with_kuptans_outputs_until_its_first_apply(scene, cast, fleet):
    scene.state()
    scene.create(inline=None, **WRAPPED)

    runner = fleet.start("app").plan(action=None, hasChanges=False)

    assert (runner.work["listedOutputs"], runner.run.status) == ({"url": "address"}, "no_changes")
    assert list(cast.viewer("GET", f"{APP}outputs/")) == ["address"]
    assert bytes(current_state(runner.run.workspace).blob.mapped()) == STATE
    for needs_more in ({"allOutputs": True}, {"outputTargets": [{"name": "copy", "keys": ["other"]}]}):
        fleet.edit("app", **needs_more)
        fleet.queue("app")
        assert fleet.start("app").work["listedOutputs"] is None
        fleet.edit("app", **dict.fromkeys(needs_more))
    fleet.queue("app")
    fleet.start("app").plan().begin().upload(state_file(serial=5, resources=2)).finish()
    fleet.queue("app")
    assert fleet.start("app").work["listedOutputs"] is None


def test_a_resources_own_secret_is_taken_over_with_its_quotes(scene, cast):
    scene.state()
    before = scene.put("secrets", "app-outputs", HOME, {"ownerReferences": [{"uid": "the-resource"}]}, data={})
    spec = {**WRAPPED, "outputTargets": [{"name": "copy"}]}
    scene.declare(spec)

    assert scene.deliver() == "Delivered"

    data, metadata = scene.output()
    assert (data, metadata["uid"], metadata["ownerReferences"]) == ({"url": '"db"'}, before["metadata"]["uid"], [])
    assert scene.output("copy")[0] == {"url": "db"}
    del scene.objects[HOME, "secrets", "app-outputs"]
    scene.deliver()
    assert scene.output()[0] == {"url": '"db"'}
    live = {"metadata": {"uid": "the-resource", "generation": 2}, "spec": {**spec, "outputFormat": "plain"}}
    intake.accept(Address.parse(f"Terraform/{HOME}/app"), live)
    scene.deliver()
    assert scene.output()[0] == {"url": "db"}


def test_an_admin_takes_over_the_secret_that_the_conflict_was_about(scene, cast):
    def foreign(namespace):
        scene.objects.pop((namespace, "secrets", "app-outputs"), None)
        scene.put("secrets", "app-outputs", namespace, {"ownerReferences": [{"uid": "other"}]}, data={"old": "eA=="})

    scene.state()
    scene.create(allOutputs=True, outputTargets=[{"name": "app-outputs", "namespace": "shop"}])
    assert "nothing to take over" in cast.admin("POST", f"{APP}outputs/take-over/", expect=409)["detail"]
    foreign(HOME)
    foreign("shop")
    assert scene.deliver() == "Conflict"
    pages = [person.browser().get(f"/{APP}outputs/").text for person in (cast.editor, cast.admin, cast.root)]
    assert [page.count("outputs/take-over/") for page in pages] == [0, 1, 2]

    cast.admin("POST", f"{APP}outputs/take-over/", expect=202)
    foreign(HOME)
    scene.deliver()
    assert scene.output()[0] == {"old": "x"}

    cast.admin.browser().post(f"/{APP}outputs/take-over/", {"namespace": HOME, "name": "app-outputs"})
    cast.admin("POST", f"{APP}outputs/take-over/", {"namespace": "shop"}, expect=403)
    assert (scene.deliver(), scene.output()[0], scene.output()[1]["ownerReferences"]) == ("Conflict", {"url": "db"}, [])
    cast.root("POST", f"{APP}outputs/take-over/", {"namespace": "shop"}, expect=202)
    assert scene.deliver() == "Delivered"
    assert [event.actor for event in Event.objects.filter(action="outputs.take_over").order_by("id")] == [
        "admin",
        "admin",
        "root",
    ]


def test_what_nobody_can_take_over(scene, cast):
    own = {"ownerReferences": [{"uid": "the-resource"}]}
    conflicting_secrets = {
        "token": ("its type", {"metadata": own, "type": "kubernetes.io/service-account-token"}),
        "tfstate-default-other": ("a state", {"metadata": own}),
        "labelled": ("a state", {"metadata": {"labels": {"tfstate": "true"}}}),
        "frozen": ("immutable", {"immutable": True}),
        "pull": ("Terrace keeps it", {"metadata": {"labels": {"app.kubernetes.io/managed-by": "terrace"}}}),
    }
    for name, (_, body) in conflicting_secrets.items():
        scene.put("secrets", name, **body)
    scene.state(name="tfstate-default-first")
    scene.create("first")
    scene.deliver("first")
    scene.put("secrets", "first-outputs", data={})
    scene.state()
    scene.declare(
        {**WRAPPED, "outputName": "first-outputs", "outputTargets": [{"name": name} for name in conflicting_secrets]}
    )
    before = dict(scene.objects)

    scene.deliver()

    for name, (cause, _) in (conflicting_secrets | {"first-outputs": conflicting_secrets["pull"]}).items():
        assert cause in cast.root("POST", f"{APP}outputs/take-over/", {"name": name}, expect=409)["detail"]
    assert scene.objects == before


def test_a_plan_only_run_leaves_adoption_open_and_its_empty_secret_alone(scene, fleet):
    scene.declare({"inline": "# code", "autoPlan": False}, currentRunId="x7k2pq")
    fleet.queue("app", planOnly=True)
    fleet.start("app").plan(backend="kubernetes")
    scene.state(gzip.compress(state_file()))
    run = fleet.queue("app")
    fleet.start("app")
    assert (scene.look().adoption, "holds an empty state" in scene.condition()["message"]) == ("NotFound", True)
    scene.cast.editor("POST", f"runs/{run['id']}/cancel/")

    scene.state()

    assert current_state(scene.look()).serial == 4


@pytest.mark.parametrize("moment", ["planning", "approved"])
def test_no_plan_outlives_the_finding_of_a_state(scene, cast, fleet, moment):
    scene.declare({"inline": "# code"}, currentRunId="x7k2pq")
    runner = fleet.start("app")
    if moment == "approved":
        runner.plan().finish("stopped")
        cast.approver("POST", f"{runner.path}approve/", runner.approval)

    scene.state()
    scene.look()
    if moment == "planning":
        runner.plan(hasChanges=False)
    scene.look()

    assert (fleet.statuses("app"), fleet.start("app").work["hasState"]) == (["superseded", "planning"], True)
