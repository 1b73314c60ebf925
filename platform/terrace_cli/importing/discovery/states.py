"""Where a workspace's existing state is, and whether another workspace would use the same one."""

import posixpath
import re
from collections.abc import Hashable

from terrace_cli.importing.discovery.checkout import Checkout
from terrace_cli.importing.discovery.modules import Module
from terrace_cli.importing.drafting import backends
from terrace_cli.importing.drafting.draft import Draft
from terrace_cli.importing.drafting.secrets import USER_INFO, holds_secret, reference
from terrace_cli.importing.reading.fields import Field
from terrace_hcl.outline import Block
from terrace_hcl.text import Unreadable, quoted
from terrace_hcl.tfvars import Assignment, read_tfvars

Settings = dict[str, Assignment]
# For each backend, the arguments that it needs to find a state, and the others that can lead to a different one.
PLACES = {
    "s3": (("bucket", "key"), ("endpoint", "endpoints")),
    "gcs": (("bucket",), ("prefix",)),
    "azurerm": (("storage_account_name", "container_name", "key"), ()),
    "http": (("address",), ()),
    "pg": ((), ("conn_str", "schema_name", "table_name")),
    "consul": (("path",), ("address", "datacenter")),
    "kubernetes": (("secret_suffix",), ("namespace", "host", "config_context")),
    "oss": (("bucket",), ("prefix", "key")),
    "cos": (("bucket",), ("prefix", "key")),
    "oci": (("bucket", "namespace"), ("key",)),
}
DEFAULTS = {"schema_name": "terraform_remote_state", "table_name": "states", "workspace_key_prefix": "env:"}
OF_ONE_STATE = {"key", "prefix", "path", "address", "schema_name", "secret_suffix"}
SCALAR = re.compile(r"true|false|-?[0-9.]+")
IN_HCP = (
    "keeps its state in HCP Terraform or a service like it, which must not run the plans. Set that workspace's "
    "execution mode to local and give Terrace a token; or copy the state and remove the block "
    "(docs/reference/sources.md)"
)


def read_settings(checkout: Checkout, path: str) -> Settings:
    """Of a variable file or a backend file. Raises Unreadable."""
    return {item.key: item for item in read_tfvars(checkout.read(path), is_json=path.endswith(".json"))}


def names_a_state(checkout: Checkout, path: str) -> bool:
    try:
        return not OF_ONE_STATE.isdisjoint(read_settings(checkout, path))
    except Unreadable:
        return False


def is_partial(module: Module) -> bool:
    kind, settings = module.code.backend, module.code.backend_settings
    return bool(_missing(kind, settings)) or (kind == "pg" and "conn_str" not in settings)


def local_workspaces(module: Module) -> list[str]:
    """Those with a state file, which git usually ignores."""
    if module.code.backend != "local":
        return []
    default, other = (
        module.checkout.root / _local_path(module, module.code.backend_settings, name) for name in ("default", "any")
    )
    names = sorted(file.parent.name for file in other.parent.parent.glob("*/terraform.tfstate"))
    return ["default", *names] if names and default.is_file() else names


def carry_settings(draft: Draft, origin: Field, module: Module, given: Settings) -> None:
    """Those that `-backend-config` gave."""
    given = {key: item for key, item in given.items() if not (item.hcl and item.value == "null")}
    nested = [item for item in given.values() if item.hcl and not SCALAR.fullmatch(item.value)]
    for item in given.values():
        if item in nested:
            continue
        if holds_secret(item.key, item.value):
            source = reference(draft, origin, item.key, item.value, f"the backend's {item.key}")
            draft.add("backendConfig", origin, {"key": item.key, "valueFrom": source})
        else:
            draft.add("backendConfig", origin, {"key": item.key, "value": item.value})
    if not nested:
        return
    # backendConfig takes only strings, so the rest needs a whole block.
    block = {key: item for key, item in module.code.backend_settings.items() if key not in given}
    block |= {item.key: item for item in nested}
    body = "".join(f"{key} = {item.value if item.hcl else quoted(item.value)}\n" for key, item in block.items())
    names = ", ".join(item.key for item in nested)
    if any(holds_secret("", item.value) for item in block.values() if item.hcl):
        origin.remark("blocker", f"The backend's {names} is left out, since it may hold a secret. Add it to backend")
    else:
        whole = backends.without_secrets(draft, origin, [Block("backend", 0, [module.code.backend], body)])
        draft.set("backend", origin, backends.render(whole))
        origin.remark("differs", f"The result's backend replaces the code's, since backendConfig cannot hold {names}")


def report_place(origin: Field, module: Module, given: Settings, workspace: str, name: str) -> None:
    kind, settings = module.code.backend, module.code.backend_settings | given
    if kind == "local":
        _report_local(origin, module, _local_path(module, settings, workspace), name)
    elif kind in ("cloud", "remote"):
        origin.remark("blocker", IN_HCP)
    elif missing := _missing(kind, settings):
        origin.remark("blocker", f"Its {kind} backend lacks {', '.join(missing)}. Add what init gets to backendConfig")
    elif kind == "kubernetes":
        origin.remark(
            "todo",
            "Terrace may adopt the state of its kubernetes backend and then keep it itself, so stop other applies "
            "first (docs/guides/moving/adoption.md)",
        )
    elif kind == "pg" and "conn_str" not in settings:
        origin.remark("todo", "Its pg backend has no conn_str. Give the workspace the credential PG_CONN_STR")


def identity(module: Module, given: Settings, workspace: str, values: Settings) -> Hashable:
    """Equal for two workspaces unless something shows that their states differ. None if Terrace keeps the state."""
    kind, settings = module.code.backend, module.code.backend_settings | given
    if not module.files:
        return module.folder, workspace, tuple(sorted((key, item.value) for key, item in given.items()))
    if kind in ("local", "cloud", "remote"):
        return None
    needed, others = PLACES.get(kind, ((), tuple(sorted(settings))))
    keys = [*needed, *others, *(["workspace_key_prefix"] if workspace != "default" else [])]
    place = [
        USER_INFO.sub("", settings[key].value).strip("/") if key in settings else DEFAULTS.get(key) for key in keys
    ]
    # OpenTofu lets a backend use variables. Any other name in it has a meaning only within the folder.
    computed = " ".join(settings[key].value for key in keys if key in settings and settings[key].hcl)
    used = [values[name].value if name in values else None for name in re.findall(r"\bvar\.([-\w]+)", computed)]
    is_open = re.search(r"\b(var|local|path)\.", computed) or _missing(kind, settings)
    return kind, workspace, *place, *used, module.folder if is_open else None


def _missing(kind: str, settings: Settings) -> list[str]:
    return [key for key in PLACES.get(kind, ((), ()))[0] if key not in settings or not settings[key].value]


def _local_path(module: Module, settings: Settings, workspace: str) -> str:
    def setting(key: str, default: str) -> str:
        return settings[key].value if key in settings and "\0" not in settings[key].value else default

    if workspace == "default":
        return posixpath.normpath(module.path(setting("path", "terraform.tfstate")))
    return posixpath.normpath(
        module.path(f"{setting('workspace_dir', 'terraform.tfstate.d')}/{workspace}/terraform.tfstate")
    )


def _report_local(origin: Field, module: Module, path: str, name: str) -> None:
    if (module.checkout.root / path).is_file() or module.checkout.real(path) is None:
        origin.remark(
            "blocker",
            f"Its state is the file {path}, which Terrace cannot share. Stop applying from there, and upload it: "
            f"terrace state push -w {name} {path}",
        )
    else:
        origin.remark(
            "todo",
            "has no remote backend, and no state file was found. Terrace starts with an empty state: if this was "
            f"ever applied, {backends.UPLOAD}",
        )
