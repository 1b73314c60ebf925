"""A workflow's steps, for one project."""

import posixpath
import re
from typing import Any

from terrace_cli.importing.atlantis.arguments import Arguments
from terrace_cli.importing.atlantis.settings import POLICIES
from terrace_cli.importing.atlantis.shell import UNKNOWN, echoed
from terrace_cli.importing.discovery.candidates import Candidate
from terrace_cli.importing.drafting.secrets import holds_secret, reference
from terrace_cli.importing.reading.documents import plain
from terrace_cli.importing.reading.fields import Field

# The hook that stands where a step comes after these built-in ones.
HOOKS = {
    "plan": {"": "preinit", "init": "preplan", "plan": "postplan"},
    "apply": {"": "preapply", "init": "preapply", "apply": "postapply"},
}
OTHER_STAGES = {
    "policy_check": POLICIES,
    "import": "Use an import block, which is planned and approved like any change",
    "state_rm": "Use a removed block, which is planned and approved like any change",
}
CLEANS_UP = re.compile(r"rm -[rf]+ (\./)?\.terraform/?")
RUNS_ENGINE = re.compile(r"\b(terraform|tofu)[^\s/]*( +-chdir=\S+)? +(init|plan|apply|workspace)\b")
ENGINE_ARGUMENTS = re.compile("TF_CLI_ARGS(_(init|plan|apply))?")


def runs_terragrunt(workflow: Any) -> bool:
    return re.search(r"\bterragrunt(\s|\\n)", str(plain(workflow))) is not None


class Workflow:
    def __init__(self, candidate: Candidate, project_name: str) -> None:
        self._candidate, self._arguments = candidate, Arguments(candidate)
        self._for_scripts = {"PROJECT_NAME": project_name, "REPO_REL_DIR": candidate.module.folder or "."}
        # By stage.
        self._env: dict[str, dict[str, tuple[Field, str]]] = {"plan": {}, "apply": {}}

    def carry(self, workflow: Field) -> None:
        """An absent one is Atlantis's default."""
        for stage in HOOKS:
            self._stage(stage, workflow[stage]["steps"])
        for stage, advice in OTHER_STAGES.items():
            workflow[stage].drop(advice, "todo" if stage == "policy_check" else "dropped")
        workflow.report_the_rest()
        candidate = self._candidate
        # Atlantis adds this file by itself, after all other arguments.
        if candidate.checkout.has(path := candidate.module.path(f"env/{candidate.workspace}.tfvars")):
            self._arguments.add_variable_file(candidate.at(path), path)
        self._arguments.finish()
        self._carry_env()

    def _stage(self, stage: str, steps: Field) -> None:
        last = ""
        for step in steps:
            kinds = [step.text()] if isinstance(step.raw, str) else [key for key, _ in step.pairs()]
            for kind in kinds:
                if kind in HOOKS[stage]:
                    last = kind
                    self._built_in(stage, kind, step[kind]["extra_args"])
                elif kind == "env":
                    self._env_step(stage, step[kind])
                elif kind == "run":
                    self._run_step(step[kind], HOOKS[stage][last])
                elif kind == "multienv":
                    step.note("blocker", "is left out. Have a preinit hook append KEY=value lines to $TERRACE_ENV")
                elif kind == "show":
                    step.note("dropped", "A postplan hook finds the plan's JSON in $TERRACE_PLAN_JSON")
                else:
                    step.note("blocker", f"is left out, since it is no known step of the {stage} stage")
        if isinstance(steps.raw, list) and last != stage:
            steps.remark("blocker", f"has no built-in {stage} step, but Terrace would {stage} as usual")

    def _built_in(self, stage: str, command: str, extra: Field) -> None:
        # The engine puts the arguments from its environment first.
        for name in ("TF_CLI_ARGS", f"TF_CLI_ARGS_{command}"):
            if name in self._env[stage]:
                origin, line = self._env[stage][name]
                self._arguments.read(origin, command, line, {})
        self._arguments.read(extra, command, " ".join(item.text() for item in extra), self._known(stage))

    def _run_step(self, run: Field, hook: str) -> None:
        """The command is never printed, since it may hold a secret."""
        command = (run["command"] if isinstance(run.raw, dict) else run).text().strip()
        if CLEANS_UP.fullmatch(command):
            run.note("dropped", "is not needed: every run starts in a new folder")
        elif echoed(command, dict.fromkeys(re.findall(r"\w+", command), "")) is not None:
            run.note("dropped", "only prints a text")
        elif RUNS_ENGINE.search(command):
            run.note(
                "blocker",
                "runs the engine, which is Terrace's job, so do not copy it to a hook. "
                "Write it as a built-in step with extra_args or as the project's workspace, and import again",
            )
        else:
            run.note("blocker", f"is left out. If you still need it, add it as a {hook} hook (docs/guides/hooks.md)")

    def _env_step(self, stage: str, env: Field) -> None:
        name, value = env["name"].text(), env["value"].text()
        if env["command"]:
            env["shell"].take()
            env["shellArgs"].take()
            result = echoed(env["command"].text(), self._for_scripts | self._known(stage))
            value = UNKNOWN if result is None else result
        if value == UNKNOWN:
            hook = HOOKS[stage][""]
            env.note("blocker", f"{name} comes from a command. Have a {hook} hook append it to $TERRACE_ENV")
            self._env[stage].pop(name, None)
        else:
            self._env[stage][name] = env, value

    def _known(self, stage: str) -> dict[str, str]:
        """A secret stays unknown, or it could be printed under another name."""
        plain_ones = {name: value for name, (_, value) in self._env[stage].items() if not self._is_secret(name, value)}
        # The engine runs in the project's folder.
        return {"WORKSPACE": self._candidate.workspace, "DIR": posixpath.curdir} | plain_ones

    def _carry_env(self) -> None:
        draft, planned, applied = self._candidate.draft, self._env["plan"], self._env["apply"]
        for name, (origin, value) in planned.items():
            if not ENGINE_ARGUMENTS.fullmatch(name):
                entry = {"key": name, **self._value(origin, name, value), "environmentVariable": True}
                draft.add("variables", origin, entry)
                if name not in applied and not name.startswith("TF_VAR_"):
                    origin.remark("differs", f"{name} is set for the apply too")
        for name, (origin, value) in applied.items():
            # A role that may write must not reach the plan of a pull request.
            if not ENGINE_ARGUMENTS.fullmatch(name) and (name not in planned or planned[name][1] != value):
                draft.add(
                    "tasks", origin, {"for": ["apply"], "env": [{"name": name, **self._value(origin, name, value)}]}
                )

    def _is_secret(self, name: str, value: str) -> bool:
        declared = self._candidate.module.code.variables.get(name.removeprefix("TF_VAR_"))
        return holds_secret(name, value) or bool(
            ENGINE_ARGUMENTS.fullmatch(name) or (declared and declared.flag("sensitive"))
        )

    def _value(self, origin: Field, name: str, value: str) -> dict[str, Any]:
        if self._is_secret(name, value):
            return {"valueFrom": reference(self._candidate.draft, origin, name, value)}
        return {"value": value}
