"""The Flux object that a tofu-controller manifest takes its code from."""

from terrace_cli.importing.drafting import scripts, shared
from terrace_cli.importing.drafting.draft import Draft
from terrace_cli.importing.drafting.secrets import without_credentials
from terrace_cli.importing.outcomes import Unconvertible
from terrace_cli.importing.reading.documents import Catalog, Document
from terrace_cli.importing.reading.fields import Field

ARTIFACTS = "http://source-controller.flux-system.svc.cluster.local."
DROPPED = {
    "interval": "Terrace polls every repository at one interval, and takes webhooks",
    "timeout": "The run's time limit applies",
    "gitImplementation": "Terrace runs git",
    "accessFrom": "Each workspace names its repository itself",
    "sparseCheckout": "Terrace fetches the whole repository",
}
BLOCKERS = {
    "verify": "Terrace does not check the signatures of commits",
    "include": "Terrace does not copy other repositories in. Use submodules, module sources or a preinit hook",
    "suspend": "The source was held at an old revision, and Terrace fetches the newest. Set git.ref to keep it",
}


def carry_source(spec: Field, draft: Draft, catalog: Catalog) -> None:
    ref, path = spec["sourceRef"], shared.below(spec["path"].text())
    kind, name, namespace = ref["kind"].text(), ref["name"].text(), ref["namespace"].text(draft.namespace)
    ref["apiVersion"].drop("The source is found by its kind and name")
    if kind not in ("GitRepository", "Bucket", "OCIRepository") or not name:
        raise Unconvertible(ref.path, "needs a name, and the kind GitRepository, Bucket or OCIRepository")
    source = catalog.find(kind, name, namespace, ref.path)
    if kind != "GitRepository":
        _artifact(ref, draft, source, f"{kind.lower()}/{namespace or 'default'}/{name}", path)
        _pull_requests(spec["branchPlanner"], draft, follows_branch=False)
    elif source:
        _repository(source, spec, draft, path, is_near=(source.namespace or namespace) == draft.namespace)
    else:
        command = f"kubectl get gitrepository {name} {f'-n {namespace} ' if namespace else ''}-o yaml"
        raise Unconvertible(ref.path, f"its GitRepository is not in the input. Add what this prints: {command}")


def _repository(source: Document, spec: Field, draft: Draft, path: str, *, is_near: bool) -> None:
    repository = Field(source.body.get("spec"), f"GitRepository/{source.name}.spec", spec.findings)
    url = without_credentials(repository["url"])
    ref, is_branch = _ref(repository["ref"], source)
    git = {"url": url, "ref": ref, "path": path}
    draft.set("git", spec["sourceRef"], {key: value for key, value in git.items() if value or key == "url"})
    _pull_requests(spec["branchPlanner"], draft, follows_branch=is_branch)
    if secret := repository["secretRef"]["name"].text():
        if shared.is_ssh(url) and is_near:
            items = [{"key": "identity", "path": "id_rsa"}, {"key": "known_hosts", "path": "known_hosts"}]
            draft.set("gitSSHKey", repository, {"valueFrom": {"secret": {"secretName": secret, "items": items}}})
        repository["secretRef"].remark(
            "todo", f"Store what the Secret {secret} holds in a credential of the tenant, so that Terrace can poll"
        )
    for key, reason in DROPPED.items():
        repository[key].drop(reason)
    for key, reason in BLOCKERS.items():
        repository[key].drop(reason, "blocker")
    for key in ("provider", "serviceAccountName"):
        repository[key].drop("Terrace needs a token or an SSH key, in a credential", "todo", default="generic")
    repository["proxySecretRef"].drop("A proxy is set for all of Terrace, in the chart", "todo")
    repository["ignore"].drop("Terrace sees every file. Check that none of these is code or an .auto.tfvars", "todo")
    if not repository["recurseSubmodules"].flag():
        repository["recurseSubmodules"].note("differs", "Terrace always fetches submodules")
    repository.report_the_rest()


def _pull_requests(planner: Field, draft: Draft, *, follows_branch: bool) -> None:
    if not planner.is_given:
        return
    if not follows_branch:
        planner.note("dropped", "Terrace plans pull requests into the branch in git.ref, and this source is no branch")
        return
    draft.set("git.pullRequests", planner, True)
    planner.remark(
        "todo",
        "becomes git.pullRequests, which needs a credential with a reportToken (docs/guides/pull-requests.md)",
    )
    if not planner["enablePathScope"].flag():
        planner["enablePathScope"].note(
            "differs", "Only a pull request that touches what the workspace uses is planned"
        )


def _ref(ref: Field, source: Document) -> tuple[str, bool]:
    """Also returns whether it is a branch."""
    given = [key for key in ("commit", "name", "semver", "tag", "branch") if ref[key].text()]
    for key in given[1:]:
        ref[key].note("dropped", f"{given[0]} outranks it")
    if not given:
        ref.remark("differs", "is master, Flux's default. Terrace's would be the repository's default branch")
        return "master", True
    if given[0] == "tag":
        return f"refs/tags/{ref['tag'].text()}", False
    if given[0] != "semver":
        name = ref[given[0]].text()
        return name.removeprefix("refs/heads/"), given[0] == "branch" or name.startswith("refs/heads/")
    # `v1.2.3@sha1:...`, or before Flux 2.0 `v1.2.3/...`.
    revision = source.text("status", "artifact", "revision")
    if tag := revision.rpartition("@" if "@" in revision else "/")[0]:
        ref["semver"].note("differs", f"Terrace follows no range, so git.ref is {tag}, the tag in use")
    else:
        ref["semver"].note("blocker", "Terrace follows no range. Set git.ref to the tag in use")
    return tag and f"refs/tags/{tag}", False


def _artifact(ref: Field, draft: Draft, source: Document | None, address: str, path: str) -> None:
    url = (source and source.text("status", "url")) or f"{ARTIFACTS}/{address}/latest.tar.gz"
    draft.set("inline", ref, scripts.PLACEHOLDER)
    draft.add("tasks", ref, {"for": ["setup"], "script": {"inline": scripts.unpack_artifact(url, path)}})
    ref.remark(
        "blocker",
        f"Terrace has no such source, so a setup hook downloads Flux's artifact from {url}. Keep the "
        f"{ref['kind'].text()} with all its settings, and let runners reach source-controller. A new revision starts "
        "no run. Or move the code to git",
    )
