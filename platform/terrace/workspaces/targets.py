"""The parts of a workspace's spec that say where its outputs go."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from terrace.core.kubernetes_types import Annotations, Labels
from terrace.core.names import SECRET_KEY, NamespaceName, ObjectName, SecretKey, TenantName
from terrace.core.schema import STORED, Schema


class OutputMapping(Schema):
    key: SecretKey | None = None
    """The key in the Secret. Default: `moduleOutputName`."""
    module_output_name: str | None = Field(None, min_length=1, max_length=255)
    """The output that fills it. Default: `key`."""

    @model_validator(mode="after")
    def check_names(self) -> Self:
        if not self.secret_key:
            raise ValueError("needs key or moduleOutputName")
        if not SECRET_KEY.holds(self.secret_key):
            raise ValueError("needs a key, because this moduleOutputName is no valid key for a Secret")
        return self

    @property
    def secret_key(self) -> str:
        return self.key or self.module_output_name or ""

    @property
    def output_name(self) -> str:
        return self.module_output_name or self.secret_key


class OutputTarget(Schema):
    kind: Literal["Secret", "ConfigMap"] = "Secret"
    """`Secret` or `ConfigMap`. A ConfigMap never gets a sensitive value."""
    namespace: NamespaceName | None = None
    """A namespace that the tenant lists. Default: that of the output Secret."""
    name: ObjectName
    """The object's name."""
    keys: list[SecretKey] | None = Field(None, max_length=1000)
    """The keys to write. Each is an `outputs[].key` or the name of an output. Default: the keys of the output
    Secret."""
    labels: Labels = {}
    """Labels for the object."""
    annotations: Annotations = {}
    """Annotations for the object."""
    restart_consumers: bool = False
    """Restart the Deployments, StatefulSets and DaemonSets that use the object whenever its data changes."""

    @field_validator("labels")
    @classmethod
    def check_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        for key in labels:
            if key == "app.kubernetes.io/managed-by" or key.startswith("run.terraform-operator.io/"):
                raise ValueError(f"{key} is Terrace's own, and cannot be overridden")
        return labels

    @property
    def address(self) -> tuple[str, str, str]:
        return self.kind, self.namespace or "", self.name


class OutputShare(Schema):
    tenants: list[TenantName] = Field(min_length=1, max_length=100)
    """The tenants whose workspaces may read the outputs. Terrace does not tell you whether they exist."""
    keys: list[Annotated[str, Field(min_length=1, max_length=255)]] | None = Field(None, min_length=1, max_length=1000)
    """The outputs, by their names in the code. One that you name is shared even if it is sensitive. Default: every
    output that is not sensitive."""

    @field_validator("keys")
    @classmethod
    def check_keys(cls, keys: list[str] | None, info: ValidationInfo) -> list[str] | None:
        """`a, b` or `*` would share nothing, and so end the share that it was meant to widen."""
        if info.context is not STORED and any(re.search(r"[\s,;*\"']", key) for key in keys or []):
            raise ValueError("must each be the name of one output, without spaces, commas, quotes or wildcards")
        return keys

    def covers(self, name: str, *, sensitive: bool) -> bool:
        """Never by `outputs[].key`, which an editor could point at another output without a run."""
        return not sensitive if self.keys is None else name in self.keys
