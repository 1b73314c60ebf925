"""The server's repos.yaml, for the workflows that an atlantis.yaml only names."""

import re
from contextlib import suppress
from typing import Any

from terrace_cli.importing.atlantis.settings import Setting, report_without_counterpart
from terrace_cli.importing.outcomes import ImportResult
from terrace_cli.importing.reading.fields import Field

ADDRESS = re.compile(r"(?:\w+://)?(?:[^/@]*@)?(?P<host>[^/:]*)(?::\d+(?=/))?[:/]/?(?P<path>.*?)(?:\.git)?/?")
OF_ATLANTIS_ITSELF = ("allowed_overrides", "allowed_workflows", "allow_custom_workflows")


class Server:
    def __init__(self, files: list[tuple[Any, ImportResult]], url: str) -> None:
        self.is_given = bool(files)
        self.workflows: dict[str, Any] = {}
        # These hold for each project that does not say otherwise.
        self.workflow, self.has_plan_requirements, self.has_preparation = "default", False, False
        address = ADDRESS.fullmatch(url)
        repository = f"{address['host']}/{address['path']}" if address else url
        for body, outcome in files:
            root = Setting(body, "", outcome.findings)
            self.workflows |= {name: item.raw for name, item in root["workflows"].pairs()}
            root["workflows"].take()
            for entry in root["repos"]:
                if _is_for(entry["id"].text(), repository):
                    self._read(entry)
                else:
                    entry.note("dropped", f"is not for {repository}")
            root.finish_file()

    def _read(self, entry: Field) -> None:
        """A later entry wins."""
        self.workflow = entry["workflow"].text(self.workflow)
        if entry["plan_requirements"].is_given:
            self.has_plan_requirements = bool(entry["plan_requirements"].take())
        self.has_preparation |= bool(entry["pre_workflow_hooks"].take())
        entry["post_workflow_hooks"].drop("Use a postapply hook, or a notification channel", "todo")
        entry["branch"].drop("Each workspace follows one branch, which --ref names", default="/.*/")
        entry["autodiscover"].drop("terrace discover finds the root modules that no project names", "todo")
        for key in OF_ATLANTIS_ITSELF:
            entry[key].drop("Whoever may write a workspace's manifest chooses its settings")
        report_without_counterpart(entry)


def _is_for(pattern: str, repository: str) -> bool:
    if len(pattern) > 1 and pattern[0] == pattern[-1] == "/":
        with suppress(re.error):
            return re.search(pattern[1:-1], repository) is not None
    return pattern == repository
