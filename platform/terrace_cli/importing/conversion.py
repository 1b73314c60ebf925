"""From files to outcomes."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from terrace.core.kubernetes_types import Annotations, Labels
from terrace.core.names import NamespaceName, WorkspaceName
from terrace_cli.errors import Problem
from terrace_cli.importing.atlantis.projects import Conversion
from terrace_cli.importing.atlantis.server import Server
from terrace_cli.importing.atlantis.settings import is_repository_file, is_server_file
from terrace_cli.importing.discovery.checkout import Checkout
from terrace_cli.importing.drafting.draft import API_VERSION, Draft
from terrace_cli.importing.operators import galleybytes, kuptan, terraform_k8s, tofu_controller
from terrace_cli.importing.outcomes import Finding, ImportResult, Unconvertible
from terrace_cli.importing.reading import documents
from terrace_cli.importing.reading.documents import Catalog, Document
from terrace_cli.importing.reading.fields import Field
from terrace_hcl.text import Unreadable

OTHER_OWN_KINDS = ("Tenant", "VariableSet")
CONVERTERS: dict[tuple[str, str], Callable[[Field, Draft, Catalog], None]] = {
    ("tf.isaaguilar.com/v1alpha1", "Terraform"): galleybytes.convert_v1alpha1,
    ("tf.isaaguilar.com/v1alpha2", "Terraform"): galleybytes.convert,
    ("tf.galleybytes.com/v1beta1", "Terraform"): galleybytes.convert,
    ("infra.contrib.fluxcd.io/v1alpha1", "Terraform"): tofu_controller.convert,
    ("infra.contrib.fluxcd.io/v1alpha2", "Terraform"): tofu_controller.convert,
    ("app.terraform.io/v1alpha1", "Workspace"): terraform_k8s.convert,
    (API_VERSION, "Terraform"): kuptan.convert,
}
SERVERS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "finalizers")
# It holds the whole old manifest, secrets included.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# With these, a tool would take the new resource for its own, and prune it.
TRACKING = re.compile(
    r"(kustomize|helm)\.toolkit\.fluxcd\.io/name(space)?|meta\.helm\.sh/.*|argocd\.argoproj\.io/(instance|tracking-id)"
    r"|app\.kubernetes\.io/(managed-by|instance)|applyset\.kubernetes\.io/.*|run\.terraform-operator\.io/.*"
)
SIGNALS = re.compile(r"reconcile\.fluxcd\.io/.*|.*\.tf-controller/.*|kubernetes\.io/change-cause")
RULES: dict[str, TypeAdapter[Any]] = {
    "name": TypeAdapter(WorkspaceName),
    "namespace": TypeAdapter(NamespaceName),
    "labels": TypeAdapter(Labels),
    "annotations": TypeAdapter(Annotations),
}


@dataclass
class AtlantisFile:
    body: Any
    outcome: ImportResult


def convert(files: Iterable[tuple[str, bytes | OSError]], url: str = "", ref: str = "") -> list[ImportResult]:
    """`url` and `ref` are those of an atlantis.yaml's repository."""
    by_file = [list(_read(name, content)) for name, content in files]
    read = [item for items in by_file for item in items]
    found = [item for item in read if isinstance(item, Document)]
    catalog, taken = Catalog(found), dict[tuple[str, str], ImportResult]()
    for document in found:
        try:
            _convert(document, catalog, taken)
        except Unconvertible as error:
            document.outcome.fail(error.finding)
        except RecursionError:
            document.outcome.fail(Finding("error", "", "is nested too deeply"))
    for document in found:
        if not (document.is_used or document.outcome.findings or document.outcome.manifest):
            message = "is no workspace, and none of them needs it as input. It is not printed"
            document.outcome.findings.append(Finding("dropped", "", message))
    of_atlantis = [item for item in read if isinstance(item, AtlantisFile)]
    if of_atlantis and (not all(by_file) or any(isinstance(item, ImportResult) for item in read)):
        # The lost part may hold a workflow, and with it the way to a state.
        message = "has a file that is empty or cannot be read, so no project of Atlantis is converted"
        outcomes = [ImportResult("The input", findings=[Finding("error", "", message)])]
    else:
        outcomes = _convert_atlantis(of_atlantis, url, ref)
    outcomes += [item if isinstance(item, ImportResult) else item.outcome for item in read]
    if not any(outcome.manifest or "error" in (item.level for item in outcome.findings) for outcome in outcomes):
        outcomes.append(ImportResult("The input", findings=[Finding("error", "", "holds no workspace to convert")]))
    return outcomes


def _convert_atlantis(files: list[AtlantisFile], url: str, ref: str) -> list[ImportResult]:
    of_servers = [(file.body, file.outcome) for file in files if is_server_file(file.body)]
    of_repositories = [file for file in files if not is_server_file(file.body)]
    if len(of_repositories) > 1:
        raise Problem("Import one atlantis.yaml at a time, since each is for its own repository.")
    if not of_repositories:
        if files or url or ref:
            message = "has no atlantis.yaml that can be read, which --url, --ref and a repos.yaml are for"
            return [ImportResult("The input", findings=[Finding("error", "", message)])]
        return []
    (file,) = of_repositories
    # The folder of standard input is the current one.
    checkout = Checkout(Path(file.outcome.file).parent, url, ref)
    return Conversion(file.body, file.outcome, checkout, Server(of_servers, checkout.url)).outcomes()


def _read(file: str, content: bytes | OSError) -> Iterator[Document | AtlantisFile | ImportResult]:
    if isinstance(content, OSError):
        yield ImportResult(file, findings=[Finding("error", "", f"cannot be read: {content.strerror}")])
        return
    for number, body in enumerate(documents.read(content), 1):
        document = Document(body if isinstance(body, dict) else {}, ImportResult(file))
        if document.api_version and document.kind:
            name = "/".join(filter(None, [document.namespace, document.name]))
            document.outcome.resource = f"{document.kind} {name} ({document.api_version})"
            yield document
        elif is_repository_file(file, body) or is_server_file(body):
            yield AtlantisFile(body, ImportResult(file))
        else:
            cause = str(body) if isinstance(body, Unreadable) else f"object {number} needs an apiVersion and a kind"
            yield ImportResult(file, findings=[Finding("error", "", cause)])


def _convert(document: Document, catalog: Catalog, taken: dict[tuple[str, str], ImportResult]) -> None:
    outcome = document.outcome
    root = Field(document.body, "", outcome.findings)
    if (converter := CONVERTERS.get((document.api_version, document.kind))) is None:
        if known := [version for version, kind in CONVERTERS if kind == document.kind]:
            raise Unconvertible("apiVersion", f"must be one of {', '.join(known)}")
        # A misspelt kind would otherwise pass for some other object.
        if (kind := dict(CONVERTERS.keys()).get(document.api_version)) and document.kind not in OTHER_OWN_KINDS:
            raise Unconvertible("kind", f"must be {kind}")
        return
    if document.text("metadata", "labels", tofu_controller.PLANNER_LABEL) == "true":
        root.note("dropped", "is the branch planner's copy for a pull request, and shares the state of its original")
        return
    for key in ("apiVersion", "kind", "status"):
        root[key].take()
    kept = _cleaned_metadata(root["metadata"])
    if not isinstance(root["spec"].raw, dict):
        raise Unconvertible("spec", "is required, and must be an object")
    draft = Draft(document.name, document.namespace)
    converter(root["spec"], draft, catalog)
    root.report_the_rest()
    manifest = draft.manifest(kept, root)
    first = taken.setdefault((document.namespace, document.name), outcome)
    if first is outcome:
        outcome.manifest = manifest
    elif first.manifest == manifest:
        outcome.findings[:] = [Finding("dropped", "", f"repeats the one in {first.file}")]
    else:
        raise Unconvertible("metadata.name", f"is also that of {first.resource} in {first.file}")


def _cleaned_metadata(metadata: Field) -> dict[str, Any]:
    """Without what the API server and deployment tools wrote."""
    kept: dict[str, Any] = {"name": metadata["name"].text()}
    if namespace := metadata["namespace"].text():
        kept["namespace"] = namespace
    for key, name in kept.items():
        if cause := _refusal(key, name):
            raise Unconvertible(metadata[key].path, cause if name else "is required")
    for key in (*SERVERS, "deletionGracePeriodSeconds"):
        metadata[key].take()
    metadata["generateName"].drop("The name is kept instead")
    metadata["ownerReferences"].drop("With an owner, the new resource would be deleted when the owner is")
    metadata["deletionTimestamp"].drop("The old resource is being deleted, and may be destroying", "blocker")
    for group in ("labels", "annotations"):
        for key, item in metadata[group].pairs():
            if key == LAST_APPLIED:
                item.take()
            elif TRACKING.fullmatch(key):
                item.note("dropped", "The tool that set it could prune the new resource")
            elif SIGNALS.fullmatch(key):
                item.note("dropped", "It only steers the old operator")
            elif cause := _refusal(group, {key: item.text()}):
                item.note("dropped", cause)
            else:
                kept.setdefault(group, {})[key] = item.text()
    return kept


def _refusal(rule: str, value: object) -> str:
    try:
        RULES[rule].validate_python(value)
    except ValidationError as error:
        return error.errors()[0]["msg"].removeprefix("Value error, ")
    return ""
