"""Atlantis's files, and the settings in them that Terrace has no field for."""

import posixpath
from dataclasses import replace
from typing import Any

from terrace_cli.importing.outcomes import Level
from terrace_cli.importing.reading.documents import Bare, plain
from terrace_cli.importing.reading.fields import Field

NO_LOCKS = "Terrace locks no folder for a pull request. It applies after the merge, one run at a time"
POLICIES = "Put the Conftest policies in a policy set (docs/guides/policies.md)"
PARALLEL = "Workspaces run side by side, up to the tenant's maxConcurrentRuns"
# At the top of the file, or in a project.
WITHOUT_COUNTERPART = {
    "automerge": "Terrace applies after the merge. Use your git host's auto-merge",
    "delete_source_branch_on_merge": "Your git host has a setting for this",
    "parallel_plan": PARALLEL,
    "parallel_apply": PARALLEL,
    "abort_on_execution_order_fail": "A failed run always holds the workspaces that depend on it",
    "abort_on_excecution_order_fail": "A failed run always holds the workspaces that depend on it",
    "allowed_regexp_prefixes": "The comment `terrace plan` takes one workspace's name, or none for all",
    "emoji_reaction": "Terrace has no such setting",
    "silence_pr_comments": "Terrace keeps one comment on a pull request, and updates it",
    "repo_locking": NO_LOCKS,
    "repo_locks": NO_LOCKS,
    "import_requirements": "Use an import block, which is planned and approved like any change",
}
OF_POLICIES = ("policies", "policy_check", "custom_policy_check")


class Setting(Field):
    def text(self, default: str = "") -> str:
        """Atlantis takes an unquoted `1.10` as it is written."""
        return str(self.take().text) if isinstance(self.raw, Bare) else super().text(default)

    def finish_file(self) -> None:
        """No one workspace can be suspended for a part of the whole file that is not understood."""
        report_without_counterpart(self)
        self.report_the_rest()
        self.findings[:] = [replace(item, level="error") if item.level == "blocker" else item for item in self.findings]

    def _level_of_unknown(self) -> Level:
        """A misspelt key may be the one that leads to the state. At the top, people keep their anchors."""
        return "blocker" if self.path else "dropped"


def is_repository_file(file: str, body: Any) -> bool:
    if not isinstance(body, dict) or {"apiVersion", "kind"} & body.keys() or is_server_file(body):
        return False
    has_its_name = "atlantis" in posixpath.basename(file).lower()
    return has_its_name or bool({"projects", "autodiscover"} & body.keys()) or plain(body) == {"version": 3}


def is_server_file(body: Any) -> bool:
    """The server's repos.yaml."""
    keys = body.keys() if isinstance(body, dict) else set()
    return bool({"repos", "workflows"} & keys) and not {"apiVersion", "kind", "version", "projects"} & keys


def report_without_counterpart(holder: Field) -> None:
    for key, advice in WITHOUT_COUNTERPART.items():
        holder[key].drop(advice)
    for key in OF_POLICIES:
        holder[key].drop(POLICIES, "todo")
    holder["apply_requirements"].drop(
        "Terrace applies after the merge. Require reviews and up-to-date branches in your git host's branch rules",
        "todo",
    )
