"""The answer to a claim: what the server gives a runner to do."""

import re
from dataclasses import dataclass, fields
from typing import Any, Self

from terrace_protocol.tasks import entries_for

# How each refusal that follows from `fresh_apply` begins.
FRESH_APPLY = "The apply gets credentials that the plan does not"
# What the root module around a `module` source calls it. It is part of every address in the state.
WRAPPED_CALL = "operator"


@dataclass(frozen=True)
class Work:
    token: str
    phase: str
    # A pull request's `git` also has a `base`, the commit to merge its `ref` with.
    source: dict[str, Any]
    # {name, version, basis}. With the basis `default` or `kept`, the repository has a say.
    engine: dict[str, str]
    workspace: str
    # What takes its place under a `cloud` block or `remote` backend that names this Terrace.
    cloud_workspace: str
    # The names under which code means this Terrace, each as `host_name` spells it.
    own_hosts: list[str]
    backend: str
    backend_config: list[dict[str, Any]]
    providers_config: str
    files: list[dict[str, Any]]
    ssh_key: dict[str, Any] | None
    variables: list[dict[str, Any]]
    tfvars_paths: list[str]
    variables_from: list[dict[str, Any]]
    variable_files: list[dict[str, Any]]
    credentials: dict[str, str]
    # The spec's field. The tokens come from a call of their own.
    identity: dict[str, Any]
    # One of a GitHub App has a `problem` instead of its token if GitHub gave none.
    host_credentials: list[dict[str, Any]]
    known_hosts: str
    mirror: dict[str, Any]
    redact: list[str]
    # The variables that the runner had marked sensitive for the last complete apply.
    marked_variables: list[str]
    has_state: bool
    plan_only: bool
    destroy: bool
    refresh_only: bool
    targets: list[str]
    replace: list[str]
    plan_sha256: str
    # The apply gets something that the plan does not, so only a second runner may apply, once it has checked the plan.
    fresh_apply: bool
    # For that check, what the first runner reported: {scripts, providers, backend, isPartial, options, hasJsonPlan}.
    reviewed: dict[str, Any]
    allow_local_sources: bool
    private_ca: str
    proxies: dict[str, str]
    hold_seconds: int
    phase_seconds: int
    max_log_bytes: int
    max_bundle_bytes: int
    max_state_bytes: int
    max_policy_plan_bytes: int
    tasks: list[dict[str, Any]]
    env: list[dict[str, Any]]
    env_from: list[dict[str, Any]]
    code_from: dict[str, Any]
    # Instead of a plan: compare the source with a `commit`, or with its merge into another `base`. Has `triggerPaths`.
    compare: dict[str, Any]
    deleting: bool
    in_pod: bool
    generation: int
    ignores_backend: bool
    listed_outputs: dict[str, str] | None

    @classmethod
    def from_json(cls, claim: dict[str, Any]) -> Self:
        return cls(**{field.name: claim[json_name(field.name)] for field in fields(cls)})

    def as_json(self) -> dict[str, Any]:
        return {json_name(name): value for name, value in vars(self).items()}

    @property
    def is_check(self) -> bool:
        """For drift."""
        return self.plan_only and bool(self.code_from)

    @property
    def distrusts_bundle(self) -> bool:
        return self.fresh_apply and self.phase == "apply"

    def is_own_host(self, host: str) -> bool:
        return host_name(host) in self.own_hosts

    def task_name(self, task: str) -> str:
        return f"{task}-delete" if self.deleting else task

    def entries(self, task: str) -> list[dict[str, Any]]:
        return entries_for(self.tasks, [task], deleting=self.deleting)

    def scripts(self, *tasks: str) -> list[dict[str, Any]]:
        return [entry for task in tasks for entry in self.entries(task) if entry["script"]]


def host_name(host: str) -> str:
    """As the engines compare them."""
    return host.lower().removesuffix(":443")


def title_of(key: str, phase: str | None) -> str:
    """Tells the credentials of two phases apart."""
    return f"{key} ({phase})" if phase else key


def credential_name(source: str, key: str, phase: str | None) -> str:
    """Its key in `credentials`."""
    return f"{source} {title_of(key, phase)}"


def for_phase(variables: list[dict[str, Any]], phase: str) -> list[dict[str, Any]]:
    return [entry for entry in variables if entry.get("phase", phase) == phase]


def json_name(field: str) -> str:
    return re.sub("_(.)", lambda letter: letter[1].upper(), field)
