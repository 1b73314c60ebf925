"""Reads the Secrets that a tenant's manifest refers to."""

from base64 import b64decode
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, reduce
from operator import getitem

from terrace.cluster import manifests
from terrace.cluster.client import SECRETS, ClusterError, Object
from terrace.cluster.namespaces.access import NamespaceMissing, Right, bind
from terrace.core.errors import Refusal
from terrace.core.schema import fingerprint
from terrace.tenants.models import Tenant


@dataclass(frozen=True, repr=False)
class Resolved:
    """An entry as the API would take it."""

    spec: Object
    # Changes with the entry, its manifest or its Secrets. It tells nothing about their values.
    version: str


def references_in(entry: Object, above: str = "") -> Iterator[tuple[str, Object]]:
    """Each `secretKeyRef`, with the path of the field that it stands in for."""
    for field, value in entry.items():
        if isinstance(value, dict) and "secretKeyRef" in value:
            yield above + field, value["secretKeyRef"]
        elif isinstance(value, dict):
            yield from references_in(value, f"{above}{field}.")


class SecretReader:
    """Reads each Secret once, and only in the home namespace, which belongs to this tenant alone."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant, self._read = tenant, cache(self._fetch)

    def resolve(self, entry: Object) -> Resolved:
        """Raises a Refusal that quotes no value."""
        spec, versions = deepcopy({field: value for field, value in entry.items() if field != "name"}), {}
        for path, reference in references_in(entry):
            *above, field = path.split(".")
            reduce(getitem, above, spec)[field], versions[path] = self._value(**reference)
        return Resolved(spec, fingerprint(self.tenant.manifest_uid, entry, versions))

    def _value(self, name: str, key: str) -> tuple[str, str]:
        secret, subject = self._read(name), f"The Secret {self.tenant.home}/{name}"
        if isinstance(secret, ClusterError):
            raise Refusal(f"{subject} could not be read: {secret}")
        if secret is None:
            raise Refusal(f"{subject} does not exist.")
        # It is the installation's pull secret, or an output, whose value an editor or another tenant chooses.
        if manifests.is_copy(secret):
            raise Refusal(f"{subject} is written by Terrace, so it cannot be used here.")
        if key not in (secret.get("data") or {}):
            raise Refusal(f"{subject} has no key {key}.")
        try:
            text = b64decode(secret["data"][key]).decode()
        except UnicodeDecodeError:
            raise Refusal(f"{subject} does not hold text under the key {key}.") from None
        return text, f"{secret['metadata']['uid']}/{secret['metadata']['resourceVersion']}"

    def _fetch(self, name: str) -> Object | ClusterError | None:
        try:
            bind(Right.OUTPUTS, self.tenant.home, self.tenant.id)
            return SECRETS.get(self.tenant.home, name)
        except NamespaceMissing:
            return None
        except ClusterError as error:
            return error
