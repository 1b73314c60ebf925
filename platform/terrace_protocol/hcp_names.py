"""How a name from HCP Terraform is spelled in Terrace. The stock CLI and `terrace import hcp` must agree on it."""


def is_called(asked: str, name: str, spelled: str) -> bool:
    """`spelled` is the spec's `workspace`. `a_b` is not the workspace that someone made as `a-b`."""
    return local_name(asked) == name and asked.lower() in (name, spelled.lower())


def local_name(name: str) -> str:
    """HCP allows capitals and underscores. The result can still start or end with a hyphen."""
    return name.lower().replace("_", "-")


def label_of(tag: str) -> tuple[str, str]:
    key, _, value = tag.partition(":")
    return key, value


def tags_of(labels: dict[str, str]) -> list[str]:
    return [f"{key}:{value}" if value else key for key, value in sorted(labels.items())]
