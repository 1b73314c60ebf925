from typing import Self

from terrace.core.schema import Reply
from terrace.inventory.models import Component


class InventoryResource(Reply):
    tenant: str
    workspace: str
    address: str
    """A `for_each` key that holds a secret is `[sensitive]`."""
    type: str
    provider: str


class InventoryComponent(Reply):
    tenant: str
    workspace: str
    source: str
    """An address without credentials. An engine's is `tofu` or `terraform`."""
    version: str
    """The one that was installed. For a module from git, its ref or else its commit. Empty if there is none, or if
    no run has used the provider yet."""
    partial: bool
    """Only a run that failed, or that had targets, has applied this version."""

    @classmethod
    def of(cls, component: Component) -> Self:
        names = dict(zip(("tenant", "workspace"), component.names, strict=True))
        return cls(**{field: names.get(field) or getattr(component, field) for field in cls.model_fields})


class InventoryModule(InventoryComponent):
    call: str
    """The module's calls from the root, joined by dots. Empty for the workspace's own source."""
    commit: str
    """Empty unless it came from git."""
