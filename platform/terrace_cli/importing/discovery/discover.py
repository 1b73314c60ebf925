"""From a checkout to outcomes."""

from terrace_cli.importing.discovery import states
from terrace_cli.importing.discovery.candidates import Candidate, finish_all, general_advice, listed
from terrace_cli.importing.discovery.checkout import Checkout, is_within
from terrace_cli.importing.discovery.engines import carry_engine
from terrace_cli.importing.discovery.environments import Environment, Environments
from terrace_cli.importing.discovery.modules import Layout, Module
from terrace_cli.importing.discovery.names import unique_names
from terrace_cli.importing.outcomes import Finding, ImportResult


def discover(checkout: Checkout) -> list[ImportResult]:
    """All of the checkout is read, since a folder elsewhere may call a module, or use a name or a state."""
    layout = Layout(checkout)
    environments = Environments(checkout, layout)
    found = [(root, environment) for root in layout.roots for environment in environments.of(root)]
    names = unique_names(
        [(f"{root.folder or checkout.name}-{item.name}", f"{root.folder}\n{item.key}") for root, item in found]
    )
    candidates = [_candidate(name, *pair) for name, pair in zip(names, found, strict=True)]
    finish_all(candidates)
    outcomes = [item.outcome for item in candidates if is_within(item.module.folder, checkout.start)]
    general = ImportResult("The checkout", findings=_left_out(checkout, layout, environments))
    if outcomes:
        general_advice(checkout, general)
    else:
        general.findings.append(Finding("error", "", f"has no root module in {checkout.start or 'any folder'}"))
    return [*outcomes, general]


def _candidate(name: str, root: Module, environment: Environment) -> Candidate:
    candidate = Candidate(name, root, ImportResult(root.folder or ".", name))
    carry_engine(candidate.draft, candidate.origin, root)
    for path in environment.variable_files:
        candidate.add_variable_file(candidate.at(path), path)
    if len(environment.variable_files) > 1:
        candidate.origin.remark("todo", "Several variable files seem to be for it. Check tfvarsPaths: a later one wins")
    for path in environment.backend_files:
        if root.code.backends:
            candidate.add_backend_file(candidate.at(path), path)
        else:
            candidate.at(path).remark("blocker", "is for a backend that the code does not declare. Set backend")
    _choose_workspace(candidate, environment)
    return candidate


def _choose_workspace(candidate: Candidate, environment: Environment) -> None:
    """Only on evidence, since a run creates a workspace that the backend lacks."""
    root, origin, name = candidate.module, candidate.origin, environment.name
    if name in states.local_workspaces(root):
        candidate.draft.set("workspace", origin, name)
    elif not root.uses_workspaces or environment.key == ("default",):
        return
    elif name and not environment.has_own_backend_file and root.code.backend != "http":
        candidate.draft.set("workspace", origin, name)
        origin.remark("todo", f"The code reads terraform.workspace. Check that `workspace list` has {name}")
    else:
        origin.remark("todo", "The code reads terraform.workspace. Set workspace, unless you run it in default")


def _left_out(checkout: Checkout, layout: Layout, environments: Environments) -> list[Finding]:
    findings = [
        Finding("dropped", folder or ".", reason)
        for folder, reason in sorted(layout.left_out.items())
        if is_within(folder, checkout.start)
    ]
    if called := [folder or "." for folder in layout.called if is_within(folder, checkout.start)]:
        findings.append(Finding("dropped", "", f"Other code calls {listed(called)}, which need no workspace"))
    message = "is ignored by git, so no run sees it. If it is for an environment, commit it or set its values"
    findings += [Finding("todo", path, message) for path in environments.ignored]
    message = "belongs to no one root module. Add it to tfvarsPaths or backendConfig where you use it"
    return findings + [Finding("todo", path, message) for path in environments.unused]
