"""How a name from HCP Terraform is spelled in Terrace. The stock CLI and `terrace import hcp` must agree on it."""


def local_name(name: str) -> str:
    """HCP allows capitals and underscores. The result can still start or end with a hyphen."""
    return name.lower().replace("_", "-")
