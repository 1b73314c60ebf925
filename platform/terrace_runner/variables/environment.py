"""The environment of the programs that the runner starts."""

import os
import re
import ssl
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from terrace_masking.redactor import Redactor
from terrace_protocol.tasks import TASKS
from terrace_protocol.work import FRESH_APPLY, Work, for_phase
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed
from terrace_runner.identity.sign_in import SignIn
from terrace_runner.variables import candidates, references
from terrace_runner.variables.candidates import HANDED_ON, ONE_RUN, Candidate

CA_VARIABLES = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE")
NOT_INHERITED = ("TF_", "TOFU_", "TERRACE_", "PYTHON")
LONGEST_ENTRY = 128 * 1024
# The server refuses these in a spec. Only the runner sees what a Secret or a script gives.
RESERVED = re.compile("TF_(WORKSPACE|DATA_DIR|ENCRYPTION)|TERRACE_.*|TFO_(TASK|MAIN_MODULE|GENERATION|GENERATION_PATH)")
STEERS = re.compile(r"""(^|[\s"'])--?(state|backend|var)""")
ASSIGNMENT = re.compile("([A-Za-z_][-A-Za-z0-9_.]*)=(.*)")


class Environment:
    def __init__(self, work: Work, folders: Folders, redactor: Redactor) -> None:
        self._work, self._folders, self._redactor = work, folders, redactor
        self._redacted: set[str] = set()
        self._sign_in = SignIn()
        self._of_pod = self._protected(list(_of_pod(work)))
        self._given = self._of_variables(for_phase(work.variables, "plan"), work.credentials)
        # What only the apply gets, once it has begun.
        self.apply_only: list[Candidate] = []
        self._dropped: set[str] = set()
        self._inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        self._own = _use_proxies(work) | _trust(work, folders)
        self.add({"HOME": str(folders.home), "TF_CLI_CONFIG_FILE": str(folders.cli_config), "GIT_TERMINAL_PROMPT": "0"})

    def add(self, defaults: dict[str, str]) -> None:
        self._own |= defaults

    def renew(self, credentials: dict[str, str]) -> None:
        """For the apply. A credential can be rotated, and a file rewritten, while the plan waits."""
        entries = for_phase(self._work.variables, "apply")
        self._given = self._of_variables(entries, credentials)
        self.apply_only = self._of_variables([entry for entry in entries if "phase" in entry], credentials)

    def sign_in(self, sign_in: SignIn) -> None:
        """Refuses at once what any later step would. What the runner's host has set is dropped instead."""
        self._sign_in, rivals = sign_in, sign_in.rivals
        self._inherited = {name: value for name, value in self._inherited.items() if name not in rivals}
        for task in TASKS:
            for entry in (None, *self._work.scripts(task)):
                sign_in.check(self.variables(task, entry))

    def variables(self, task: str, entry: dict[str, Any] | None = None) -> list[Candidate]:
        """Weakest first. `entry` is the one whose script is to run."""
        entries = [item for item in self._work.entries(task) if item is entry or not item["script"]]
        source = f"task:{self._work.task_name(task)}"
        of_tasks = [found for item in entries for variable in item["env"] for found in _resolved(variable, source)]
        found = [*self._given, *self._of_pod, *self._protected(of_tasks), *self.handed_on()]
        return sorted(found, key=lambda candidate: candidate.level)

    def of(self, task: str) -> dict[str, str]:
        """For a built-in step."""
        return self._inherited | self._chosen(self.variables(task))

    def of_script(self, task: str, entry: dict[str, Any]) -> dict[str, str]:
        """Another image keeps its own PATH and the like."""
        folders = self._folders
        self._folders.handed_on.touch()
        own = {
            "TFO_TASK": self._work.task_name(task),
            "TFO_GENERATION": str(self._work.generation),
            "TFO_GENERATION_PATH": str(folders.generation),
            "TFO_MAIN_MODULE": str(folders.main),
            "TERRACE_DESTROY": "true" if self._work.destroy else "false",
            "TERRACE_DRIFT_CHECK": "true" if self._work.is_check else "false",
            "TERRACE_ENV": str(folders.handed_on),
            **({"TERRACE_PLAN_JSON": str(folders.plan_json)} if folders.plan_json.exists() else {}),
        }
        chosen = self._chosen(self.variables(task, entry)) | own
        if entry["image"]:
            return chosen
        chosen = self._inherited | chosen
        return chosen | {"PATH": f"{folders.programs}:{chosen.get('PATH', os.defpath)}"}

    def handed_on(self) -> list[Candidate]:
        """What earlier scripts wrote to TERRACE_ENV."""
        file, found = self._folders.handed_on, []
        text = references.as_text(references.read(file), HANDED_ON) if file.exists() else ""
        for number, line in enumerate(text.split("\n"), 1):
            if assignment := ASSIGNMENT.fullmatch(line):
                found.append(_checked(Candidate(assignment[1], assignment[2], ONE_RUN, HANDED_ON)))
            elif line.strip() and not line.startswith("#"):
                raise Failed(f"Line {number} of {HANDED_ON} is not KEY=value.")
        self._sign_in.check(found)
        return found

    def drop_handed_on(self) -> None:
        """The plan's scripts, or its code, could have set PATH or a provider's endpoint."""
        self._dropped = {item.key for item in self.handed_on() if not item.key.startswith("TF_VAR_")}
        self._folders.handed_on.unlink(missing_ok=True)

    def check_handed_on_again(self) -> None:
        """Without one, such as a region, the apply could reach something else than the plan did."""
        if missing := sorted(self._dropped - {item.key for item in [*self.handed_on(), *self.apply_only]}):
            raise Failed(
                f"The plan was not applied. {FRESH_APPLY}, so it does not take over what the plan wrote to "
                f"{HANDED_ON}. Write it again in a preapply script: {', '.join(missing)}."
            )

    def _chosen(self, variables: list[Candidate]) -> dict[str, str]:
        self._sign_in.check(variables)
        given = {variable.key: variable.value for variable in variables}
        # Some tools take an empty AWS_PROFILE for a name. One that the pod sets must still be overridden.
        for key in self._sign_in.rivals.keys() - {item.key for item in self._of_pod}:
            given.pop(key, None)
        for key in self._leading_to_bundle(given) if self._work.distrusts_bundle else ():
            given.pop(key, None)
        for key, value in given.items():
            if "\x00" in value or len(f"{key}={value}".encode(errors="replace")) >= LONGEST_ENTRY:
                raise Failed(
                    f"The environment variable {key} holds a NUL character, or is over Linux's limit of 128 KiB."
                )
        fixed = {
            "TF_IN_AUTOMATION": "1",
            "TF_INPUT": "0",
            "CHECKPOINT_DISABLE": "1",
            # The runner reads the messages of git.
            "LANGUAGE": "en",
            "GIT_ALLOW_PROTOCOL": "https:http:ssh:git" + (":file" if self._work.allow_local_sources else ""),
        }
        return self._own | given | self._sign_in.variables | fixed

    def _leading_to_bundle(self, given: dict[str, str]) -> list[str]:
        """The variables that could make the engine start a provider that the plan has left."""
        is_apart = self._folders.is_apart(given.get("TF_CLI_CONFIG_FILE", ""))
        return ["TF_PLUGIN_CACHE_DIR", "TF_REATTACH_PROVIDERS", *([] if is_apart else ["TF_CLI_CONFIG_FILE"])]

    def _of_variables(self, entries: list[dict[str, Any]], credentials: dict[str, str]) -> list[Candidate]:
        work = replace(self._work, variables=entries, credentials=credentials)
        return self._protected(list(candidates.given(work, environment=True)))

    def _protected(self, variables: list[Candidate]) -> list[Candidate]:
        if secrets := {item.value for item in variables if item.sensitive} - self._redacted:
            self._redactor.add_given(secrets)
            self._redacted |= secrets
        return variables


def _of_pod(work: Work) -> Iterator[Candidate]:
    """The kubelet has set these too, but tells neither where each came from nor which are secret."""
    for entry in work.env_from:
        for key, file in references.files_of(entry).items():
            value = references.as_text(references.read(file), f"The key {key} of {entry['source']}")
            source = f"envFrom:{entry['source']}"
            yield _checked(Candidate(entry["prefix"] + key, value, ONE_RUN, source, sensitive=entry["sensitive"]))
    for variable in work.env:
        if work.in_pod and "$" in variable.get("value", ""):
            # Kubernetes has expanded each $(NAME).
            variable = variable | {"value": os.environ.get(variable["key"], variable["value"])}
        yield from _resolved(variable, "env")


def _resolved(variable: dict[str, Any], source: str) -> Iterator[Candidate]:
    if (value := references.value_of(variable)) is not None:
        yield _checked(Candidate(variable["key"], value, ONE_RUN, source, sensitive=variable["sensitive"]))


def _checked(variable: Candidate) -> Candidate:
    if RESERVED.fullmatch(variable.key):
        raise Failed(f"{variable.source} sets {variable.key}, which is Terrace's own and cannot be overridden.")
    if variable.key.startswith("TF_CLI_ARGS") and STEERS.search(variable.value):
        raise Failed(f"{variable.key}, from {variable.source}, cannot hold -state, -backend-config or -var options.")
    return variable


def _use_proxies(work: Work) -> dict[str, str]:
    """For the runner's own downloads too. What the pod sets itself stays."""
    names = {spell(f"{kind}_proxy"): url for kind, url in work.proxies.items() for spell in (str.lower, str.upper)}
    return {name: os.environ.setdefault(name, url) for name, url in names.items()}


def _trust(work: Work, folders: Folders) -> dict[str, str]:
    """The operator's CA beside the public ones, under each name that common tools look for."""
    if not work.private_ca:
        return {}
    public = ssl.get_default_verify_paths().cafile
    bundle = folders.root / "ca-bundle.pem"
    bundle.write_bytes((Path(public).read_bytes() if public else b"") + f"\n{work.private_ca}\n".encode())
    return dict.fromkeys(CA_VARIABLES, str(bundle))
