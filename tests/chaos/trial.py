"""Drives the runs, as patient people would, while the schedule strikes."""

import itertools
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.chaos.faults import TARGETS, schedule, strike
from tests.chaos.report import Ending, Report, expected_secret
from tests.chaos.witness import READER, WRITER, Witness, module
from tests.support.api import UNATTENDED
from tests.support.policies import rego
from tests.support.waiting import eventually

# Bounds for a run, and for its Secret after that.
RUN_SECONDS, SECRET_SECONDS = 600, 240
ROLE = {"key": "ROLE", "credential": True, "value": WRITER}
ONE_ROLE = {"variables": [ROLE]}
TWO_ROLES = {"variables": [ROLE | {"phase": "plan", "value": READER}, ROLE | {"phase": "apply"}]}
APPROVED = {"approval": {"required": 1}}
LANES = {
    "unattended": ONE_ROLE,
    "unattended-fresh": TWO_ROLES,
    "approved": ONE_ROLE | APPROVED,
    "approved-fresh": TWO_ROLES | APPROVED,
    "handed-over": ONE_ROLE | APPROVED | {"runner": {"holdSeconds": 0}},
}
POLICY = rego(
    'deny contains "Only terraform_data is allowed." if {',
    "    some change in input.resource_changes",
    '    change.type != "terraform_data"',
    "}",
)


class Trial:
    def __init__(self, release, witness_address, *, runs, seed, longest_gap, targets=TARGETS, most_faults=None):
        self.release, self.kubectl, self.address = release, release.kubectl, witness_address
        self.schedule, self.rounds, self.faults = schedule(seed, longest_gap, targets), itertools.count(), []
        self.runs, self.targets, self.most_faults, self.misses = runs, targets, most_faults, []
        self.is_over, self.reconnecting = threading.Event(), threading.Lock()

    def run(self):
        self.tenant = self.release.api.tenant(approval=UNATTENDED, maxConcurrentRuns=len(LANES))
        rules = {"name": "rules", "spec": {"files": POLICY, "enforcement": "mandatory"}}
        self.release.api.call("POST", f"{self.tenant.path}policy-sets/", rules)
        spec = {"inline": module(self.address.hostname, self.address.port), "autoPlan": False, "allOutputs": True}
        workspaces = [self.tenant.workspace(name, **spec, **options) for name, options in LANES.items()]
        with Witness(self.address.port) as self.witness, ThreadPoolExecutor(len(LANES) + 1) as pool:
            killing = pool.submit(self.kill)
            try:
                endings = [ending for lane in list(pool.map(self.drive, workspaces)) for ending in lane]
            finally:
                self.is_over.set()
            killing.result()
        self.release.connect()
        return Report(self.witness.creations, endings, self.faults, self.targets)

    def kill(self):
        for fault in itertools.islice(self.schedule, self.most_faults):
            due = len(self.witness.creations) + fault.after_creations
            while True:
                if self.is_over.is_set():
                    return
                if creation := self.witness.wait_for(due, seconds=1):
                    if strike(self.kubectl, fault, self.tenant.namespace, creation.pod):
                        break
                    due = len(self.witness.creations) + 1
            self.faults.append(fault.target)
            print(f"Struck: {fault}", flush=True)

    def drive(self, workspace):
        endings, applied_round = [], None
        # However few the runs, every target has its turn.
        while (number := next(self.rounds)) < self.runs or (
            len(self.faults) < len(self.targets) and number < self.runs + 20
        ):
            round = f"{number}-{secrets.token_hex(3)}"
            misses = len(self.misses)
            run = self.see_through(path := self.queue(workspace, round))
            saw_outage = len(self.misses) > misses
            applied_round = round if run["status"] == "applied" else applied_round
            resources = (self.ask("GET", f"{workspace.path}state/") or {}).get("resources", [])
            ids = {instance["attributes"]["id"] for resource in resources for instance in resource["instances"]}
            secret = self.settled_secret(workspace, applied_round)
            has_passed = {it["result"] for it in self.ask("GET", f"{path}policies/")["results"]} == {"pass"}
            endings.append(Ending(round, run, ids, secret, applied_round, has_passed, saw_outage))
            print(f"{round} {workspace.name}: {run['status']}. {run['statusMessage']}", flush=True)
            if run["finishedAt"] is None:
                break
        return endings

    def queue(self, workspace, round):
        """A request whose answer was lost may have worked, so it looks before it asks again."""

        def look():
            listed = self.ask("GET", f"{workspace.path}runs/?limit=1")["results"]
            if listed and listed[0]["note"] == round:
                return f"runs/{listed[0]['id']}/"
            body = {"message": round, "variables": [{"key": "round", "value": round}]}
            return self.attempt("POST", f"{workspace.path}runs/", body) and None

        return eventually(look, seconds=RUN_SECONDS)

    def see_through(self, path):
        deadline = time.monotonic() + RUN_SECONDS
        while (run := self.ask("GET", path))["finishedAt"] is None and time.monotonic() < deadline:
            if run["status"] == "needs_approval":
                self.attempt("POST", f"{path}approve/", {"planDigest": run["planDigest"]})
            time.sleep(0.5)
        if run["status"] == "interrupted":
            self.attempt("POST", f"{path}acknowledge/")
        return run

    def settled_secret(self, workspace, applied_round):
        def read():
            return self.kubectl.secret(self.tenant.namespace, f"{workspace.name}-outputs") or None

        deadline, expected = time.monotonic() + SECRET_SECONDS, expected_secret(self.witness.creations, applied_round)
        while (found := read()) != expected and time.monotonic() < deadline:
            time.sleep(1)
        return found

    def ask(self, method, path):
        answer = eventually(lambda: self.attempt(method, path), seconds=RUN_SECONDS).raise_for_status()
        return answer.json() if answer.content else None

    def attempt(self, method, path, body=None):
        """None while Terrace is down."""
        forward = self.release.forward
        try:
            if (answer := self.release.api.http.request(method, path, json=body)).status_code < 500:
                return answer
        except httpx.TransportError:
            with self.reconnecting:
                if self.release.forward is forward:
                    self.release.forward_again()
        self.misses.append(path)
        time.sleep(1)
        return None
