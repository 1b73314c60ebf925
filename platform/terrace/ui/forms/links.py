"""A link to another workspace, as people write it: `name` or `<namespace>:<name>`, and to one of its outputs."""


def link_text(link: dict[str, str]) -> str:
    return f"{link['namespace']}:{link['name']}" if "namespace" in link else link["name"]


def link_from(text: str) -> dict[str, str]:
    namespace, _, name = text.strip().rpartition(":")
    return {"name": name, "namespace": namespace} if namespace else {"name": name}


def output_text(link: dict[str, str]) -> str:
    """`<workspace>/<key>`, or `<tenant>/<workspace>/<key>`. No output's name and no Secret's key has a slash."""
    return "/".join([*filter(None, [link.get("tenant")]), link_text(link), link["key"]])


def output_from(text: str) -> dict[str, str]:
    workspace, _, key = text.rpartition("/")
    tenant, _, name = workspace.rpartition("/")
    return ({"tenant": tenant.strip()} if tenant else {}) | link_from(name) | {"key": key.strip()}
