"""Plays a step by the bare engine or by Terrace, and gives both results in one form."""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from decimal import Decimal

from tests.support.api import AT_WORK
from tests.support.waiting import eventually


@dataclass
class Result:
    # "plan", which includes init, or "apply".
    fails: str | None = None
    actions: dict = field(default_factory=dict)
    output_actions: dict = field(default_factory=dict)
    providers: set = field(default_factory=set)
    changes_state: bool = False
    instances: dict = field(default_factory=dict)
    # Only after a step that succeeds: Terrace keeps the earlier outputs until then.
    outputs: dict | None = None


class BareEngine:
    """Someone who checks out each commit afresh, keeps only the state, and runs `init` and `apply`."""

    def __init__(self, program, case, repository, folder, env):
        self.program, self.repository, self.checkout = program, repository, folder / "checkout"
        self.module, self.plan_file = self.checkout / case.path, folder / "plan"
        self.env = {"PATH": os.environ["PATH"], "TF_WORKSPACE": case.workspace, "TF_INPUT": "0", **env, **case.env}
        self.log, self.instances = "", {}
        repository.git("clone", "--quiet", ".", self.checkout)

    def play(self, step):
        for command in (["fetch", "-q"], ["reset", "-q", "--hard", "origin/main"], ["clean", "-qffdx", "-e*.tfstate"]):
            self.repository.git("-C", self.checkout, *command)
        self.log = ""
        variables = [f"-var={key}={value}" for key, value in step.variables.items()]
        options = [f"-replace={item}" for item in step.replace] + [f"-target={item}" for item in step.targets]
        options += ["-destroy"] if step.destroy else []
        if not (
            self.succeeds("init", *variables) and self.succeeds("plan", f"-out={self.plan_file}", *options, *variables)
        ):
            return Result("plan", instances=self.instances)
        plan = self.read("show", "-json", *variables, self.plan_file)
        result = Result(actions=_actions(plan), output_actions=_output_actions(plan), providers=_providers(self.log))
        # As with a remote backend, no backup of the state turns up among the module's files.
        result.fails = None if self.succeeds("apply", "-backup=-", *variables, self.plan_file) else "apply"
        state = self.read("state", "pull", *variables)
        result.instances = _instances(state)
        result.changes_state = bool(result.actions or result.output_actions or result.instances != self.instances)
        self.instances = result.instances
        result.outputs = None if result.fails else _outputs(state.get("outputs", {}))
        return result

    def succeeds(self, command, *arguments):
        ended = self._run(command, "-no-color", *arguments)
        self.log += ended.stdout + ended.stderr
        return ended.returncode == 0

    def read(self, *arguments):
        ended = self._run(*arguments)
        assert ended.returncode == 0, ended.stderr
        return _exact(ended.stdout or "{}")

    def _run(self, *arguments):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
        return subprocess.run([self.program, *arguments], cwd=self.module, env=self.env, timeout=150, **options)


class ThroughTerrace:
    """A workspace whose every plan waits for approval, and is applied by a second runner."""

    def __init__(self, server, case, repository, version, *, fresh):
        self.server, self.run, self.fresh = server, None, fresh
        variables = [{"key": key, "value": value, "environmentVariable": True} for key, value in case.env.items()]
        variables += [{"key": "WRITER", "value": "only-for-the-apply", "credential": True, "phase": "apply"}] * fresh
        self.workspace = server.api.tenant().workspace(
            git={"url": repository.url, "path": case.path},
            workspace=case.workspace,
            variables=variables,
            runner={"holdSeconds": 0},
            autoPlan=False,
            **version,
        )

    def begin(self, step):
        variables = [{"key": key, "value": value} for key, value in step.variables.items()]
        self.run = self.workspace.queue(
            variables=variables, replace=step.replace, targets=step.targets, destroy=step.destroy
        )

    def finish(self):
        result, run = Result("plan"), self._settled()
        if run["status"] != "failed":
            plan = self.run.read("plan/")
            result = Result(
                actions={
                    _address(item["address"]): (item["action"], item.get("previousAddress"), item.get("importId"))
                    for item in plan["resources"]
                },
                output_actions={item["name"]: item["action"] for item in plan["outputs"]},
                providers=_providers(self.run.log()),
            )
        if run["status"] == "needs_approval":
            result.changes_state = True
            eventually(lambda: not self.server.runners_of(self.run))
            self.run.do("approve", planDigest=run["planDigest"])
            run = self._settled()
            assert "Restored the plan bundle in a second runner." in self.run.log()
            assert ("The saved plan is the one that was reviewed." in self.run.log()) == self.fresh, self.run.log()
            result.fails = "apply" if run["status"] == "failed" else None
        assert run["status"] in ("applied", "no_changes", "failed"), self.run.log()
        result.instances = _instances(self.workspace.state())
        if not result.fails:
            outputs = self.server.api.http.get(f"{self.workspace.path}outputs/?reveal=true").raise_for_status()
            result.outputs = _outputs(_exact(outputs.text))
        return result

    def _settled(self):
        return eventually(self.run.read, lambda run: run["status"] not in AT_WORK, seconds=150)


def _actions(plan):
    """Each address's action, its earlier address and its import id. The runner's own reading is not used."""
    found = {}
    for item in plan.get("resource_changes", []):
        actions, moved = item["change"]["actions"], item.get("previous_address")
        imported = item["change"].get("importing", {}).get("id")
        action = "replace" if sorted(actions) == ["create", "delete"] else "+".join(actions)
        if action == "no-op":
            action = "import" if imported else "move" if moved else None
        if action and item["mode"] != "ephemeral":
            found[item["address"] + " (deposed)" * ("deposed" in item)] = (action, moved, imported)
    return found


def _address(address):
    """A deposed object's key is random."""
    return re.sub(r" \(deposed object \w+\)$", " (deposed)", address)


def _output_actions(plan):
    actions = {name: "+".join(change["actions"]) for name, change in plan.get("output_changes", {}).items()}
    return {name: action for name, action in actions.items() if action != "no-op"}


def _providers(log):
    return set(re.findall(r"^- Installed (\S+ v\S+)", log, re.MULTILINE))


def _instances(state):
    """What the state says of each instance, apart from its attributes, which can be random."""
    return {
        (item.get("module"), item["type"], item["name"], each.get("index_key"), "deposed" in each): (
            item.get("provider") or each["provider"],
            *map(each.get, ("status", "dependencies", "create_before_destroy")),
        )
        for item in state.get("resources", [])
        for each in item["instances"]
        if item["mode"] == "managed"
    }


def _outputs(outputs):
    return {name: (item["value"], item["type"], item.get("sensitive", False)) for name, item in outputs.items()}


def _exact(text):
    return json.loads(text, parse_float=Decimal)
