"""Sets aside a backend whose place Terrace takes, and knows which backends name this Terrace."""

from pathlib import Path

from terrace_hcl.declarations import SUFFIXES, Declarations, is_override, read_declarations
from terrace_protocol.work import Work
from terrace_runner.source.files import write_new

BLOCKS = {"cloud": "`cloud` block", "remote": "`remote` backend"}
# Both sort after the override file of `spec.backend`.
ADOPTED_OVERRIDE, CLOUD_OVERRIDE = "zzz_terrace_state_override.tf", "zzz_terrace_workspace_override.tf"
LOCAL = 'backend "local" {}'


def override_backend(root: Path, name: str, settings: str) -> None:
    """The last override file wins, so `name` gets a prefix if one of the code's would follow it or hide it."""
    rivals = [file.name for file in root.iterdir() if file.name.endswith(SUFFIXES["tofu"]) and is_override(file.name)]
    last = max(rivals, default="")
    write_new(root / (f"{last}_{name}" if last > name else name), f"terraform {{\n{settings}\n}}\n".encode())


def set_aside_adopted(work: Work, root: Path, engine: str) -> bool:
    """Keeps the engine away from the `kubernetes` backend whose state Terrace has adopted.

    Returns whether the root module, which may have come from a bundle, now has Terrace's in its place.
    """
    if work.ignores_backend and read_declarations(root, engine).backend == "kubernetes":
        override_backend(root, ADOPTED_OVERRIDE, LOCAL)
    return any(root.glob(f"*{ADOPTED_OVERRIDE}"))


def set_aside_cloud(work: Work, root: Path, engine: str, hostname: str) -> bool:
    """The same for a `cloud` block or `remote` backend that names this Terrace."""
    declared = read_declarations(root, engine)
    if declared.backends and means_this_terrace(work, declared.backend, declared.backend_hosts[-1], hostname):
        override_backend(root, CLOUD_OVERRIDE, LOCAL)
    return any(root.glob(f"*{CLOUD_OVERRIDE}"))


def foreign_backends(work: Work, declared: Declarations, hostname: str) -> list[str]:
    """The types of those that may hold a state which Terrace does not have."""
    pairs = zip(declared.backends, declared.backend_hosts, strict=True)
    return [kind for kind, host in pairs if not means_this_terrace(work, kind, host, hostname)]


def means_this_terrace(work: Work, kind: str, written: str, hostname: str) -> bool:
    """`written` is the block's own hostname, and `hostname` that of the run's TF_CLOUD_HOSTNAME."""
    if kind not in BLOCKS:
        return False
    given = [item.get("value") or "?" for item in work.backend_config if item["key"] == "hostname"]
    host = (written or hostname) if kind == "cloud" else given[-1] if given else written
    # Uploaded code was sent here by a command that got the hostname from elsewhere.
    return work.is_own_host(host) if host else "upload" in work.source
