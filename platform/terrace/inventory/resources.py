"""A state's managed resources, as sheets. It reads no attribute."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from terrace.inventory.masking import Mask, one_line
from terrace.inventory.terms import terms_of
from terrace.state.document import StateDocument
from terrace_hcl.lock_files import provider_named_in

PER_SHEET = 100
# Of one workspace, so that no state keeps the worker busy for long.
MOST_RESOURCES = 50_000
MOST_TERMS = 250_000


class Resource(NamedTuple):
    address: str
    type: str
    provider: str


class Draft(NamedTuple):
    text: str
    terms: list[bytes]


def resources_of(state: StateDocument, mask: Mask) -> list[Resource]:
    """With one more than can be listed, if there are more."""

    def every() -> Iterator[Resource]:
        for resource in (item for item in state.resources if item.mode == "managed"):
            kind, provider = one_line(resource.type), one_line(provider_named_in(resource.provider))
            current = {instance.index_key for instance in resource.instances if not instance.deposed}
            for instance in resource.instances:
                if not (instance.deposed and instance.index_key in current):
                    yield Resource(mask.address(resource.address_of(instance)), kind, provider)

    return list(islice(every(), MOST_RESOURCES + 1))


def drafts_of(resources: list[Resource]) -> tuple[list[Draft], bool]:
    """Also returns whether some resources are left out."""
    drafts, room = list[Draft](), MOST_TERMS
    for start in range(0, min(len(resources), MOST_RESOURCES), PER_SHEET):
        batch = resources[start : start + PER_SHEET]
        terms = terms_of(resource.address for resource in batch)
        if (room := room - len(terms)) < 0:
            return drafts, True
        drafts.append(Draft("\n".join(map("\t".join, batch)), terms))
    return drafts, len(resources) > MOST_RESOURCES
