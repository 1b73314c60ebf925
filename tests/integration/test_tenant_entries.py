"""The members, credentials and channels that a Tenant lists. tests/cluster has one with a real API server."""

import json
from base64 import b64encode

import pytest
import yaml

from terrace.audit.models import Event
from terrace.cluster.labels import TENANT_LABEL
from terrace.cluster.resources import intake
from terrace.cluster.resources.addresses import Address
from terrace.cluster.resources.agreement import reconcile_resource
from terrace.core.errors import Conflict
from terrace.editing.users import sign_on
from terrace.notifications.actions import pause_gone_channel
from terrace.runs.models import Run
from terrace.runs.scheduling.admission import check_runner_possible
from terrace.tenants.host_access import reporters_of, token_for
from terrace.tenants.models import Member, Tenant
from tests.support.api_server import ApiServer
from tests.support.forges import app_key
from tests.support.receivers import SIGNING_SECRET

HOME, PATH, HOST = "terrace-shop", "tenants/shop/", "git.example.com"
URL = "https://hooks.example.com/marker-path"


def ref(key, name="team"):
    return {"secretKeyRef": {"name": name, "key": key}}


GIT = {"name": "git", "host": HOST, "token": ref("token")}
SLACK = {"name": "chat", "kind": "slack", "url": ref("url")}
HOOK = {"name": "hook", "kind": "webhook", "url": ref("url"), "signingSecret": ref("signing")}
LEAD = {"username": "admin", "role": "admin"}
ANN = {"email": "Ann@example.com", "role": "approver"}
EVERYTHING = {"members": [LEAD], "credentials": [GIT], "notificationChannels": [SLACK]}


class Shop(ApiServer):
    generation = 0

    def secret(self, name="team", namespace=HOME, labels=None, **values):
        values = {"token": "marker-1\n", "url": URL, "signing": SIGNING_SECRET} | values
        data = {key: b64encode(value.encode("latin-1")).decode() for key, value in values.items()}
        self.put("secrets", name, namespace, {"labels": labels or {}}, data=data)

    def apply(self, **spec):
        self.generation += 1
        self.put("tenants", "shop", "", {"generation": self.generation}, apiVersion="v1alpha1", spec=spec)
        return self.resync()

    def resync(self):
        """The message of each condition that is False."""
        reconcile_resource(Address.parse("Tenant//shop"))
        conditions = self.objects.get(("", "tenants", "shop"), {}).get("status", {}).get("conditions", [])
        return {item["type"]: item["message"] for item in conditions if item["status"] == "False"}

    @property
    def tenant(self):
        return Tenant.objects.get(name="shop")

    @property
    def roles(self):
        return dict(self.tenant.members.values_list("user__username", "role"))

    @property
    def token(self):
        return (token_for(self.tenant, HOST) or (None, None))[1]

    @property
    def channels(self):
        return {channel.name: channel.secrets.get("url") for channel in self.tenant.channels.all()}


@pytest.fixture
def shop(cast, settings, tmp_path):
    settings.OIDC_ISSUER = "https://id.example.com"
    api = Shop()
    with api.running(tmp_path) as settings.KUBECONFIG:
        yield api


def signs_on(subject, name, email=None, **claims):
    verified = {"email": email, "email_verified": True} if email else {}
    return sign_on({"sub": subject, "preferred_username": name, **verified, **claims})


def audited(cast, since=0):
    return list(reversed(cast.root("GET", f"{PATH}audit/")["results"]))[since:]


def test_what_is_missing_is_reported_and_picked_up_when_it_comes(shop, cast):
    late = {"username": "late", "role": "viewer"}
    problems = shop.apply(members=[LEAD, late], credentials=[GIT], notificationChannels=[SLACK, HOOK])

    assert problems.keys() == {"MembersReady", "CredentialsReady", "NotificationChannelsReady"}
    assert problems["CredentialsReady"] == f"git: The Secret {HOME}/team does not exist."
    assert "no local user late" in problems["MembersReady"]
    assert b"team does not exist" in cast.admin.browser().get(f"/{PATH}credentials/").content

    shop.secret()
    cast.root("POST", "users/", {"username": "late"})

    assert shop.resync() == {}
    assert (shop.roles, shop.token) == ({"admin": "admin", "late": "viewer"}, "marker-1")
    assert shop.tenant.channels.get(name="hook").secrets == {"url": URL, "signingSecret": SIGNING_SECRET}


def test_a_report_token_and_an_apps_key_come_from_secrets_and_leave_with_their_fields(shop, cast):
    shop.secret(report="marker-report", key=app_key())
    github = {"name": "app", "host": "github.com", "githubApp": {"appId": 12, "privateKey": ref("key")}}

    assert shop.apply(credentials=[GIT | {"reportToken": ref("report")}, github]) == {}

    app, token = (reporter.secret for reporter in reporters_of(shop.tenant))
    assert (app.id, app.key, token, shop.token) == ("12", app_key(), "marker-report", "marker-1")
    assert ("team/key" in str(audited(cast)), "PRIVATE" in str([audited(cast), shop.tenant.entries])) == (True, False)
    assert "separate" in shop.apply(credentials=[GIT | {"reportToken": ref("token")}])["CredentialsReady"]
    assert (shop.apply(credentials=[GIT]), reporters_of(shop.tenant), shop.token) == ({}, [], "marker-1")


def test_a_rotation_is_picked_up_and_audited_but_no_secret_shows(shop, cast):
    shop.secret()
    shop.apply(**EVERYTHING)
    seen = len(audited(cast))
    shop.secret(unrelated="x")
    shop.resync()
    assert audited(cast, seen) == []

    shop.secret(token="marker-2", url=f"{URL}-2")
    shop.resync()

    assert (shop.token, shop.channels) == ("marker-2", {"chat": f"{URL}-2"})
    assert [(event["action"], [each["field"] for each in event["changes"]]) for event in audited(cast, seen)] == [
        ("credential.update", ["token"]),
        ("channel.update", ["url"]),
    ]
    written = [item for (_, plural, _), item in shop.objects.items() if plural != "secrets"]
    answers = [cast.root("GET", f"{PATH}{part}") for part in ("", "audit/", "credentials/", "notification-channels/")]
    assert "marker" not in json.dumps([written, answers, list(Tenant.objects.values())], default=str)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda shop: shop.objects.pop((HOME, "secrets", "team")), "does not exist"),
        (lambda shop: shop.put("secrets", "team", HOME), "has no key token"),
        (lambda shop: shop.secret(token="marker\nmarker", url="marker"), "must be one line"),
        (lambda shop: shop.secret(token="marker\xff", url="marker\0"), "does not hold text"),
        (lambda shop: shop.secret(token="marker-2", labels={TENANT_LABEL: "any"}), "is written by Terrace"),
        (lambda shop: shop.failing.update(secrets=503), "could not be read"),
    ],
)
def test_a_spoilt_secret_keeps_the_last_value_and_delays_no_revocation(shop, spoil, cause):
    shop.secret()
    shop.apply(**EVERYTHING)
    spoil(shop)

    problems = shop.resync()

    assert cause in problems["CredentialsReady"]
    assert "marker" not in str(problems)
    assert (shop.token, shop.channels) == ("marker-1", {"chat": URL})

    shop.apply(credentials=[GIT | {"host": "other.example.com"}])

    assert (shop.roles, shop.tenant.credentials.count(), shop.channels) == ({}, 0, {})


def test_only_the_home_namespace_is_read(shop):
    for namespace in ("terrace-other", "granted", "second"):
        shop.secret(namespace=namespace)

    problems = shop.apply(runNamespaces=[HOME, "second"], outputNamespaces=["granted"], credentials=[GIT])

    assert "does not exist" in problems["CredentialsReady"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"credentials": [GIT | {"token": "marker"}]}, "credentials[0].token: must be an object"),
        ({"credentials": [GIT | {"token": ref("k", "../marker")}]}, "secretKeyRef.name: must be"),
        ({"credentials": [GIT | {"sshKey": ref("k")}]}, "credentials[0]: needs exactly one"),
        ({"credentials": [GIT, GIT]}, "credentials[1]: is listed twice"),
        ({"notificationChannels": [SLACK | {"url": URL}]}, "[0].url: must be an object"),
        ({"notificationChannels": [SLACK | {"kind": "webhook"}]}, "[0].signingSecret: is required"),
        ({"members": [ANN, ANN | {"email": "ann@example.com"}]}, "members[1]: is listed twice"),
        ({"members": [ANN | LEAD]}, "members[0]: needs exactly one"),
        ({"runNamespaces": ["terrace-other"]}, "must stay"),
    ],
)
def test_an_invalid_manifest_changes_nothing_and_rotation_goes_on(shop, spec, cause):
    shop.secret()
    shop.apply(**EVERYTHING)
    shop.secret(token="marker-2")

    refusal = shop.apply(**spec)["Ready"]

    assert cause in refusal
    assert "marker" not in refusal
    assert (shop.roles, shop.token, shop.channels) == ({"admin": "admin"}, "marker-2", {"chat": URL})


def test_nobody_takes_a_role_by_choosing_a_name(shop):
    signs_on("1", "early")
    listed = [{"username": name, "role": "admin"} for name in ("early", "late")]
    shop.apply(
        members=[*listed, ANN, {"email": "kim@example.com", "role": "admin"}, {"subject": "9", "role": "editor"}]
    )

    signs_on("2", "late")
    signs_on("3", "ann@example.com", "ann@example.com", email_verified=False)
    signs_on("4", "9", "ann@example.com", email_verified=None)
    signs_on("5", "kim", "\N{KELVIN SIGN}im@example.com")
    shop.resync()
    assert shop.roles == {}

    signs_on("6", "late", "ANN@example.com")
    signs_on("9", "nine")

    assert shop.roles == {"late-2": "approver", "nine": "editor"}


def test_a_role_follows_the_verified_address(shop):
    signs_on("1", "first", "ann@example.com")
    shop.apply(members=[ANN, {"subject": "1", "role": "viewer"}])
    signs_on("1", "first")
    assert shop.roles == {"first": "approver"}

    signs_on("2", "second", "ann@example.com")
    assert shop.roles == {"first": "viewer", "second": "approver"}

    signs_on("2", "second", "other@example.com")
    assert shop.roles == {"first": "viewer"}


def test_what_the_manifest_owns_is_read_only_everywhere(shop, cast):
    shop.secret()
    shop.apply(**EVERYTHING)
    changes = {"members/admin/": {"role": "viewer"}, "credentials/git/": {"spec": {}}}

    for path, change in (changes | {"notification-channels/chat/": {"spec": {"paused": True}}}).items():
        found = cast.admin("GET", PATH + path)
        assert found.get("status", found)["managedBy"] == "manifest"
        for method in ("PATCH", "DELETE"):
            assert "manifest owns" in cast.root(method, PATH + path, change, expect=409)["detail"]
    cast.admin("POST", f"{PATH}members/", {"username": "admin", "role": "viewer"}, expect=409)
    cast.admin("POST", f"{PATH}notification-channels/chat/test/")

    browser, member = cast.root.browser(), shop.tenant.members.get()
    for path in ("members/", "credentials/", "notifications/channels/chat/"):
        text = browser.get(f"/{PATH}{path}").content.decode()
        assert "manifest owns" in text
        assert not any(control in text for control in (">Change<", ">Remove<", ">Pause<"))
    assert {
        browser.get(f"/{PATH}{path}").status_code
        for path in ("credentials/git/edit/", "notifications/channels/chat/edit/")
    } == {409}
    assert b"manifest owns" in browser.get(f"/admin/tenants/member/{member.pk}/change/").content
    assert browser.post(f"/admin/tenants/member/{member.pk}/delete/").status_code == 403


def test_a_manifest_takes_over_what_it_repeats_and_leaves_the_rest(shop, cast):
    shop.secret()
    shop.apply()
    for name in ("admin", "editor"):
        cast.root("POST", f"{PATH}members/", {"username": name, "role": "viewer"})
    for name, host in (("git", HOST), ("own", "own.example.com")):
        cast.root("POST", f"{PATH}credentials/", {"name": name, "spec": {"host": host, "token": "marker-1"}})
    for name in ("chat", "own"):
        cast.root("POST", f"{PATH}notification-channels/", {"name": name, "spec": {"kind": "slack", "url": URL}})

    assert shop.apply(**EVERYTHING) == {}
    assert (shop.roles, shop.token) == ({"admin": "admin", "editor": "viewer"}, "marker-1")
    taken = Event.objects.filter(changes__field="managedBy", actor="(kubernetes)").values_list("action", flat=True)
    assert sorted(taken) == ["channel.update", "credential.update", "member.update"]

    seen = len(audited(cast))
    assert shop.apply() == {}

    assert (shop.roles, shop.token, shop.channels) == ({"editor": "viewer"}, None, {"own": URL})
    assert shop.tenant.credentials.get().name == "own"
    actions = [event["action"] for event in audited(cast, seen)]
    assert actions == ["tenant.update", "member.remove", "credential.delete", "channel.delete"]


def test_a_secret_that_was_entered_by_hand_is_neither_overwritten_nor_deleted(shop, cast):
    shop.secret(url=f"{URL}-2")
    shop.apply()
    cast.root("POST", f"{PATH}credentials/", {"name": "git", "spec": {"host": HOST, "token": "typed"}})
    cast.root("POST", f"{PATH}notification-channels/", {"name": "chat", "spec": {"kind": "slack", "url": URL}})

    problems = shop.apply(**EVERYTHING)
    shop.apply()

    assert all("Delete it there" in problems[name] for name in ("CredentialsReady", "NotificationChannelsReady"))
    assert (shop.token, shop.channels) == ("typed", {"chat": URL})

    shop.apply(**EVERYTHING)
    for path in ("credentials/git/", "notification-channels/chat/"):
        cast.root("DELETE", PATH + path)

    assert shop.resync() == {}
    assert (shop.token, shop.channels) == ("marker-1", {"chat": f"{URL}-2"})


def volume(**source):
    return {"runner": {"volumes": [{"name": "v", **source}]}}


@pytest.mark.parametrize(
    "reading",
    [
        lambda name: {"variables": [{"key": "k", "valueFrom": ref("url", name)}]},
        lambda name: {"variablesFrom": [{"secretRef": {"name": name}}]},
        lambda name: {"envFrom": [{"secretRef": {"name": name}}]},
        lambda name: {"tasks": [{"for": ["preplan"], "env": [{"name": "K", "valueFrom": ref("url", name)}]}]},
        lambda name: volume(secret={"secretName": name}),
        lambda name: volume(projected={"sources": [{"secret": {"name": name}}]}),
    ],
)
def test_no_run_reads_the_secret_of_a_channel(shop, cast, settings, reading):
    shop.apply(notificationChannels=[SLACK], credentials=[GIT | {"token": ref("token", "open")}])
    for name in ("open", "team"):
        cast.root("POST", f"{PATH}workspaces/", {"name": name, "spec": {"inline": "# empty", **reading(name)}})
    settings.IN_CLUSTER_MODE = True

    check_runner_possible(Run.objects.get(workspace__name="open"))
    with pytest.raises(Conflict, match="channel uses the Secret team"):
        check_runner_possible(Run.objects.get(workspace__name="team"))


def test_two_credentials_can_swap_hosts_and_a_channel_can_change_kind(shop):
    shop.secret(second="marker-2")
    other = {"name": "other", "host": "other.example.com", "token": ref("second")}
    shop.apply(credentials=[GIT, other], notificationChannels=[SLACK])

    swapped = [GIT | {"host": other["host"]}, other | {"host": HOST}]
    assert shop.apply(credentials=swapped, notificationChannels=[HOOK | {"name": "chat"}]) == {}

    assert (shop.token, shop.tenant.channels.get().spec.kind) == ("marker-2", "webhook")


def test_a_channel_whose_receiver_is_gone_stays_paused_until_its_secret_changes(shop):
    shop.secret()
    shop.apply(notificationChannels=[SLACK])
    pause_gone_channel(shop.tenant.channels.get())

    shop.resync()
    assert shop.tenant.channels.get().spec.paused

    shop.secret(url=f"{URL}-2")
    shop.resync()
    assert not shop.tenant.channels.get().spec.paused


@pytest.mark.parametrize("how", ["missing", "held"])
def test_without_its_manifest_a_tenant_keeps_everything_and_people_can_revoke(shop, cast, how):
    shop.secret()
    spec = EVERYTHING | {"members": [LEAD, ANN]}
    shop.apply(**spec)
    shop.objects.pop(("", "tenants", "shop"))
    shop.resync()
    if how == "held":
        intake.note_problem(shop.tenant, {"reason": "DeletionHeld", "message": "Its state holds resources."})
    assert (shop.roles, shop.token, shop.channels) == ({"admin": "admin"}, "marker-1", {"chat": URL})

    cast.admin("PATCH", f"{PATH}credentials/git/", {"spec": {"token": "typed"}})
    cast.admin("DELETE", f"{PATH}members/admin/")
    signs_on("1", "ann", "ann@example.com")
    assert (shop.roles, shop.token) == ({}, "typed")

    assert "Delete it there" in shop.apply(**spec)["CredentialsReady"]
    assert (shop.roles, shop.token) == ({"admin": "admin", "ann": "approver"}, "typed")


def test_the_api_of_a_tenant_knows_nothing_of_the_lists(cast):
    before = list(Member.objects.values())

    cast.root("PUT", "tenants/acme/", cast.root("GET", "tenants/acme/"))
    cast.root("PATCH", "tenants/acme/", {"spec": {"credentials": [GIT]}}, expect=400)

    assert list(Member.objects.values()) == before


def test_view_as_manifest_has_the_lists_but_only_admins_learn_the_recipients(shop, cast, settings):
    settings.SMTP_HOST = "mail.example.com"
    mail = {"name": "mail", "kind": "email", "recipients": ["marker@example.com"]}
    spec = {"members": [LEAD, {"username": "viewer", "role": "viewer"}], "credentials": [GIT]}
    shop.apply(**spec, notificationChannels=[mail])

    whole, partial = (
        each.browser().get(f"/{PATH}settings/manifest/?download").text for each in (cast.admin, cast.viewer)
    )

    assert yaml.safe_load(whole)["spec"] == shop.tenant.document | spec | {"notificationChannels": [mail]}
    assert partial.startswith("# Only the tenant's admins see notificationChannels")
    assert "marker" not in partial + json.dumps([cast.viewer("GET", PATH), cast.viewer("GET", f"{PATH}audit/")])
