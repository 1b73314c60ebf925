"""Walks every URL of the pages, the admin and the API, as anonymous, an outsider and each role."""

import gzip
import json
import re

import pytest
from django.apps import apps
from django.db import transaction
from django.test import Client
from django.urls import get_resolver

from terrace.audit.models import Event
from terrace.config.asgi import application
from terrace.policies.models import Preview
from tests.support.modules import state_file
from tests.support.policies import NO_DELETIONS
from tests.support.registry import NETWORK
from tests.support.routes import known_routes, spelled_out

ROLES = ["viewer", "editor", "approver", "admin", "root"]
METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
# These have tests of their own: the first in tests/cluster, and the second only ever answers 404.
ELSEWHERE = {"metrics", "^api/"}
STOCK_CLI = ("api/v2/", "api/oauth/", "^app/", "accounts/cli-login/")
SECRET = {"key": "password", "value": "marker-value", "sensitive": True}
MAY_SHOW_SECRETS = {("POST", "W/"), ("POST", "W/outputs/")}
QUERIES = {
    "export/": "format=csv",
    "import-variables/": "format=env",
    "R/change/": "at=0",
    "part/": "of=WorkspaceSpec&at=tasks",
}
BODIES = {
    "": {},
    "account": {"name": "new", "role": "viewer"},
    "bulk": {"change": {"action": "plan"}, "workspaces": ["acme/app"]},
    "channel": {"name": "new", "spec": {"kind": "slack", "url": "https://hooks.test/marker-url"}},
    "archive": gzip.compress(b""),
    "code": {"spec": {"inline": "# code"}},
    "comment": {"text": "Words"},
    "confirmed": {"name": "app"},
    "credential": {"name": "new", "spec": {"host": "new.test", "token": "t"}},
    "file": b"A=1",
    "host": {"spec": {"host": "git.test"}},
    "member": {"username": "viewer", "role": "editor"},
    "module": NETWORK,
    "named": {"name": "new"},
    "new-set": {"tenant": "acme", "name": "new"},
    "new-workspace": {"tenant": "acme", "name": "new", "source": "inline", "inline": "# code"},
    "policies": {"name": "new", "spec": {"files": NO_DELETIONS}},
    "rego": {"spec": {"files": NO_DELETIONS}},
    "role": {"role": "editor"},
    "sharing": {"sharedWith": "team-*"},
    "slack": {"spec": {"kind": "slack"}},
    "spec": {"spec": {}},
    "state": state_file(serial=9),
    "tenant": {"spec": {"outputNamespaces": ["shop"], "runNamespaces": ["terrace-acme", "far"]}},
    "user": {"username": "new"},
    "value": {"value": "x"},
    "workspace": {"name": "new", "spec": {"inline": "# code"}},
}


def served(patterns, prefix=""):
    for entry in patterns:
        path = prefix + re.sub(r"<\w+:", "<", str(entry.pattern)).replace("<workspace>", "<name>")
        yield from served(entry.url_patterns, path) if hasattr(entry, "url_patterns") else [path]


def test_every_route_is_known():
    # test_hcp_api.py walks those of the stock CLI.
    routes = {route for route in served(get_resolver().url_patterns) if not route.startswith(STOCK_CLI)}
    assert routes - ELSEWHERE == set(map(spelled_out, known_routes()))
    # What Django does not serve is a runner's, or the wait of a run's page. tests/system/test_gateway.py has those.
    assert [route.path for route in application.routes if not route.path.startswith("/runner/v1/")] == [
        "/runs/{run:uuid}/wait",
        "",
    ]


class World:
    """Something at every address, with a secret wherever one can be."""

    def __init__(self, cast, runner_for):
        self.cast, self.client = cast, Client()
        cast.root("PUT", "tenants/acme/", BODIES["tenant"])
        cast.editor("POST", "tenants/acme/variable-sets/", {"name": "app", "spec": {"variables": [SECRET]}})
        cast.admin(
            "POST", "tenants/acme/credentials/", {"name": "app", "spec": {"host": "git.test", "token": "marker-t"}}
        )
        cast.admin("POST", "tenants/acme/git-webhook/")
        cast.admin("POST", "tenants/acme/service-accounts/", {"name": "app", "role": "viewer"})
        self.account_token = cast.admin("POST", "tenants/acme/service-accounts/app/tokens/", {"name": "ci"})["id"]
        cast.admin("POST", "tenants/acme/notification-channels/", BODIES["channel"] | {"name": "app"})
        self.delivery = cast.admin("POST", "tenants/acme/notification-channels/app/test/")["id"]
        # They select no workspace, so that the plan can be approved.
        idle = {"files": NO_DELETIONS, "workspaces": ["none"]}
        cast.root("POST", "policy-sets/", {"name": "app", "spec": idle | {"tenants": ["acme"]}})
        cast.admin("POST", "tenants/acme/policy-sets/", {"name": "app", "spec": idle})
        cast.admin("PATCH", "tenants/acme/policy-sets/app/?dryRun=true")
        cast.editor("PUT", "tenants/acme/modules/app/aws/1.0.0/", NETWORK)
        workspace = cast.workspace(variables=[SECRET])
        first = runner_for(workspace).plan()
        cast.approver("POST", f"{first.path}approve/", first.approval)
        first.begin().upload(
            state_file(resources=1, outputs={"out": {"value": "marker-out", "sensitive": True}})
        ).finish()
        cast.editor("POST", "tenants/acme/workspaces/app/runs/", {})
        self.waiting, self.state = runner_for(workspace).plan(), workspace.state_versions.get().id
        decision = {"plan_digest": self.waiting.approval["planDigest"], "comment": "Why"}
        self.bodies = {**BODIES, "approval": self.waiting.approval, "decision": decision}
        self.bodies["approvals"] = {"runs": [{"id": str(self.waiting.run_id), **self.waiting.approval}]}
        self.bodies["override"] = {**self.waiting.approval, "reason": "Why"}
        self.bulk = cast.viewer("POST", "bulk-actions/", BODIES["bulk"])["id"]
        self.cookies = {name: getattr(cast, name).browser().cookies for name in ["outsider", *ROLES]}

    def address(self, route):
        ids = {"service-accounts": self.account_token, "tokens": self.cast.viewer.token.id, "state": self.state}
        ids |= {"bulk-actions": self.bulk, "deliveries": self.delivery, "previews": Preview.objects.get().pk}
        row = next((ids[word] for word in ids if word in route), self.waiting.run_id)
        names = {"tenant": "acme", "name": "app", "username": "viewer", "key": "password", "id": row}
        names |= {"system": "aws", "version": "1.0.0"}
        if "<object_id>" in route:
            names["object_id"] = apps.get_model(*route.split("/")[1:3]).objects.earliest("pk").pk
        path = re.sub(r"<(\w+)>", lambda name: str(names[name[1]]), spelled_out(route))
        return f"/{path}?" + "".join(query for end, query in QUERIES.items() if route.endswith(end))

    def ask(self, person, method, route, body):
        """Returns the answer, and whether anything was written. Then it undoes that."""
        client, data = self.client, self.bodies[body]
        client.cookies.clear()
        with transaction.atomic():
            before = Event.objects.count()
            if route.startswith("api/"):
                headers = {"Authorization": f"Bearer {getattr(self.cast, person).secret}"} if person else {}
                data = data if isinstance(data, bytes) else json.dumps(data)
                answer = client.generic(method, self.address(route), data, "application/json", headers=headers)
            else:
                client.cookies.load({name: item.value for name, item in self.cookies.get(person, {}).items()})
                answer = (
                    client.post(self.address(route), data)
                    if method == "POST"
                    else client.generic(method, self.address(route))
                )
            wrote = Event.objects.count() > before
            transaction.set_rollback(True)
        return answer, wrote


def wanted(person, who, route):
    """`allowed`, or the status of the refusal."""
    if who == "anyone" or (person and who == "user"):
        return "allowed"
    if who == "addressed":
        return 403
    if person is None or who == "signed":
        return 401
    if who in ("self", "self+root", "owner"):
        if person == "root" and who != "owner":
            return "allowed"
        return 404 if person != "viewer" else 403 if who == "self+root" else "allowed"
    if person == "outsider":
        return 403 if who == "root" and not re.search(r"\b[TSWR]\b|policy-sets/<", route) else 404
    return "allowed" if ROLES.index(person) >= ROLES.index(who) else 403


def verdict(answer, route):
    if (
        answer.status_code == 302
        and answer.url.startswith("/accounts/login/")
        and not route.endswith(("login/", "out/"))
    ):
        return 401
    # A page with a form shows the refusal in it, so that nothing typed is lost.
    if not route.startswith("api/") and answer.status_code == 200 and not answer.streaming:
        for status, words in (
            (403, "You need the \\w+ role in acme to (?!change this)"),
            (404, "There is no tenant acme"),
        ):
            if answer.request["REQUEST_METHOD"] == "POST" and re.search(words, answer.text):
                return status
    return answer.status_code if answer.status_code in (401, 403, 404, 405) or answer.status_code >= 500 else "allowed"


@pytest.mark.exhaustive
@pytest.mark.parametrize("part", ["api/", "admin/", "pages"])
def test_each_person_gets_what_their_role_allows(cast, runner_for, part):
    world, wrong = World(cast, runner_for), []
    routes = {
        route: uses
        for route, uses in known_routes().items()
        if (route.startswith(part) if part != "pages" else not route.startswith(("api/", "admin/")))
    }
    for route, uses in routes.items():
        for method in METHODS:
            if method not in uses:
                answer, wrote = world.ask("root", method, route, "")
                if wrote or not (answer.status_code in (403, 405) or part == "admin/"):
                    wrong.append((method, route, "is not known, but answers", answer.status_code))
                continue
            for person in [None, "outsider", *ROLES]:
                answer, wrote = world.ask(person, method, route, uses[method][1])
                got, expected = verdict(answer, route), wanted(person, uses[method][0], route)
                # No issuer is set here. test_sign_on.py has one.
                if got != (404 if "sign-on" in route else expected) or (wrote and expected != "allowed"):
                    wrong.append((method, route, person, f"wanted {expected}, got {got}, wrote {wrote}"))
                may_show = expected == "allowed" and (method, route) in MAY_SHOW_SECRETS
                if not (answer.streaming or may_show) and b"marker-" in answer.content:
                    wrong.append((method, route, person, "shows a secret"))

    assert len(routes) > 30
    assert not wrong, "\n".join(map(str, wrong))
