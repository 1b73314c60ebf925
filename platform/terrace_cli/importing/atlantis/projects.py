"""From an atlantis.yaml to outcomes."""

import json
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from terrace_cli.importing.atlantis.order import carry_order
from terrace_cli.importing.atlantis.patterns import matches, trigger_paths
from terrace_cli.importing.atlantis.server import Server
from terrace_cli.importing.atlantis.settings import Setting, report_without_counterpart
from terrace_cli.importing.atlantis.workflows import Workflow, runs_terragrunt
from terrace_cli.importing.discovery.candidates import Candidate, finish_all, general_advice
from terrace_cli.importing.discovery.checkout import Checkout
from terrace_cli.importing.discovery.engines import carry_engine, engine_of_code, set_version
from terrace_cli.importing.discovery.modules import TERRAGRUNT, Layout, Module
from terrace_cli.importing.discovery.names import unique_names
from terrace_cli.importing.drafting.shared import below
from terrace_cli.importing.outcomes import Finding, ImportResult, Unconvertible
from terrace_cli.importing.reading.documents import plain, resolve
from terrace_cli.importing.reading.fields import Field

DISTRIBUTIONS = {"": "", "terraform": "terraform", "opentofu": "tofu"}
ONE_BRANCH = re.compile(r"/\^?(?P<name>(?:[-\w/]|\\[-./])*[^\W_])\$?/")
NO_CODE = (
    "None of the projects' folders is here, so their backends, versions and env/WORKSPACE.tfvars files were not read. "
    "Import the file from within its checkout"
)
NO_SERVER = (
    "The server's repos.yaml can add a default workflow, hooks and requirements. Name it as a second file, and carry "
    "the server's environment variables over to a variable set"
)


@dataclass
class Project:
    field: Field
    folder: str
    outcome: ImportResult

    @property
    def workspace(self) -> str:
        return self.field["workspace"].text("default")


class Conversion:
    def __init__(self, body: Any, outcome: ImportResult, checkout: Checkout, server: Server) -> None:
        self._general, self._checkout, self._server = outcome, checkout, server
        self._root = Setting(body, "", outcome.findings)
        self._outcomes: list[ImportResult] = []
        self._workflows = server.workflows | {name: item.raw for name, item in self._root["workflows"].pairs()}
        self._used_workflows: set[str] = set()

    def outcomes(self) -> list[ImportResult]:
        root, checkout = self._root, self._checkout
        if root["version"].text() not in ("2", "3"):
            root["version"].note("todo", "should be 3. The file is read as if it were")
        projects = [project for item in root["projects"] for project in self._listed(item)]
        projects += self._discovered({project.folder for project in projects})
        has_code = any(Module(checkout, project.folder).files for project in projects)
        converted: dict[Candidate, Field] = {}
        for name, project in zip(unique_names(list(map(self._wanted_name, projects))), projects, strict=True):
            project.outcome.resource = name
            try:
                if any(other.name == name for other in converted):
                    raise Unconvertible(project.field.path, "repeats an earlier project. Give each its own name")
                converted[self._candidate(name, project, has_code=has_code)] = project.field
            except Unconvertible as error:
                project.outcome.fail(error.finding)
        carry_order(converted)
        for field in converted.values():
            field.report_the_rest()
        finish_all(list(converted))
        self._report_the_rest(has_code=has_code)
        return self._outcomes

    def _report_the_rest(self, *, has_code: bool) -> None:
        root = self._root
        for name, workflow in root["workflows"].pairs():
            workflow.take()
            if name not in self._used_workflows:
                workflow.remark("dropped", "is used by no project")
        root.finish_file()
        if not self._outcomes:
            root.remark("error", "has no project to convert. terrace discover finds root modules without one")
            return
        general_advice(self._checkout, self._general)
        if not has_code:
            root.remark("todo", NO_CODE)
        if not self._server.is_given:
            root.remark("todo", NO_SERVER)
        root.remark("todo", "Reports on pull requests need a credential of their own (docs/guides/pull-requests.md)")

    def _project(self, raw: Any, path: str, folder: str) -> Project:
        self._outcomes.append(outcome := ImportResult(self._general.file, path))
        field = Setting(raw, path, outcome.findings)
        field["dir"].take()
        return Project(field, folder, outcome)

    def _listed(self, item: Field) -> list[Project]:
        given = item["dir"].text()
        item.take()
        folders, cause = [below(given)], ""
        if not given or ".." in given.split("/"):
            cause = "must be a folder of the repository, without '..'"
        elif re.search(r"[*?\[]", given):
            found = (folder for folder in sorted(self._checkout.files) if matches(below(given), folder))
            folders = [folder for folder in found if Module(self._checkout, folder).files]
            cause = "" if folders else "matches no folder with code in this checkout"
        if cause:
            self._project(item.raw, item.path, "").outcome.fail(Finding("error", f"{item.path}.dir", cause))
            return []
        return [self._project(item.raw, item.path, folder) for folder in folders]

    def _discovered(self, listed: set[str]) -> list[Project]:
        """As projects with default settings, in each workspace that has a file in `env/`."""
        setting = self._root["autodiscover"]
        mode, ignored = setting["mode"].text("auto"), [item.text() for item in setting["ignore_paths"]]
        if mode not in ("auto", "enabled", "disabled"):
            setting["mode"].remark("error", "must be auto, enabled or disabled")
        if not (mode == "enabled" or (mode == "auto" and not self._root["projects"])):
            return []
        setting.remark("differs", "Today's root modules are converted. A folder that you add later needs a manifest")
        layout, projects = Layout(self._checkout), []

        def is_wanted(folder: str) -> bool:
            return folder not in listed and not any(matches(glob, folder) for glob in ignored)

        for folder, reason in sorted(layout.left_out.items()):
            if is_wanted(folder):
                setting.remark("dropped", f"{folder or '.'} {reason}")
        for root in (root for root in layout.roots if is_wanted(root.folder)):
            files = map(posixpath.splitext, self._checkout.files.get(root.path("env"), []))
            for workspace in [stem for stem, ending in files if ending == ".tfvars"] or ["default"]:
                projects.append(self._project({"workspace": workspace}, "autodiscover", root.folder))
        return projects

    def _wanted_name(self, project: Project) -> tuple[str, str]:
        name, workspace = project.field["name"].text(), project.workspace
        words = f"{project.folder or self._checkout.name}-{'' if workspace == 'default' else workspace}"
        return name or words, "\n".join([name, project.folder, workspace, project.field["branch"].text()])

    def _candidate(self, name: str, project: Project, *, has_code: bool) -> Candidate:
        field, distribution = project.field, project.field["terraform_distribution"]
        if distribution.text() not in DISTRIBUTIONS:
            raise Unconvertible(distribution.path, "must be terraform or opentofu")
        module = Module(self._checkout, project.folder, DISTRIBUTIONS[distribution.text()])
        candidate = Candidate(name, module, project.outcome)
        workflow = self._workflow_of(field)
        if module.is_terragrunt or (runs_terragrunt(workflow.raw) and not module.files):
            raise Unconvertible(field.path, f"{project.folder or '.'} {TERRAGRUNT}")
        if has_code and not module.files:
            field["dir"].remark("blocker", f"{project.folder or '.'} holds no code in this checkout")
        if field["name"].text(name) != name:
            field["name"].remark("differs", f"becomes {name}")
        if project.workspace != "default":
            candidate.draft.set("workspace", field["workspace"], project.workspace)
        _carry_version(candidate, field["terraform_version"])
        _carry_branch(candidate, field["branch"])
        self._carry_autoplan(candidate, field)
        Workflow(candidate, field["name"].text()).carry(workflow)
        if self._server.has_preparation:
            candidate.origin.remark("blocker", "The server's pre_workflow_hooks are left out. Use a preinit hook")
        report_without_counterpart(field)
        return candidate

    def _workflow_of(self, project: Field) -> Field:
        given = project["workflow"].text()
        name = given or self._server.workflow
        # Without a name in the project, only the server's own default counts.
        known = self._workflows if given else self._server.workflows
        # An unquoted key such as `1.10` or `on` was read as a number or a boolean.
        key = name if name in known else json.dumps(plain(resolve(name)))
        self._used_workflows |= {key} if given else set()
        if key not in known and name != "default":
            project["workflow"].remark(
                "blocker",
                f"{name} is defined on the Atlantis server, so its variables and backend are unknown. "
                "Name the server's repos.yaml as a second file",
            )
        return Setting(known.get(key), f"workflows.{name}", project.findings)

    def _carry_autoplan(self, candidate: Candidate, project: Field) -> None:
        autoplan, requirements = project["autoplan"], project["plan_requirements"]
        if not autoplan["enabled"].flag(default=True):
            candidate.draft.set("autoPlan", autoplan, False)
            autoplan["enabled"].remark("differs", "Neither pushes nor pull requests are planned. Queue runs yourself")
        elif requirements.take() if requirements.is_given else self._server.has_plan_requirements:
            message = "Terrace would plan a pull request before its review, so git.pullRequests is left off"
            requirements.remark("differs", message)
        else:
            candidate.git["pullRequests"] = True
        requirements.take()
        candidate.git["triggerPaths"] = trigger_paths(autoplan["when_modified"], candidate.module.folder)


def _carry_version(candidate: Candidate, version: Field) -> None:
    module = candidate.module
    if not (number := version.text().removeprefix("v")):
        carry_engine(candidate.draft, candidate.origin, module)
        return
    # The server may have OpenTofu for its default.
    engine = module.told_engine or engine_of_code(module) or "terraform"
    if engine == "tofu" and not module.told_engine:
        version.remark("differs", "is taken for OpenTofu's, as the code or its lock file is")
    # For Atlantis 1.5 is 1.5.0, and for Terrace the latest patch.
    set_version(candidate.draft, version, engine, f"{number}.0" if re.fullmatch(r"\d+\.\d+", number) else number)


def _carry_branch(candidate: Candidate, branch: Field) -> None:
    pattern, checkout, fits = branch.text(), candidate.checkout, False
    with suppress(re.error):
        fits = re.search(pattern[1:-1], checkout.ref.removeprefix("refs/heads/")) is not None
    if (one := ONE_BRANCH.fullmatch(pattern)) and not (fits and checkout.is_ref_given):
        candidate.git["ref"] = one["name"].replace("\\", "")
        if candidate.git["ref"] != checkout.ref:
            branch.remark("todo", f"The workspace follows {candidate.git['ref']}, but this checkout's files were read")
    elif pattern and not fits:
        branch.remark("blocker", f"does not match {checkout.ref or 'the default branch'}. Set git.ref to one branch")
    elif pattern and not one:
        branch.remark("differs", f"A workspace follows one branch, here {checkout.ref or 'the default one'}")
