"""References to things in the run's namespace, under Kubernetes' own field names. The pod resolves them."""

from typing import Self

from pydantic import Field, model_validator

from terrace.core.names import ObjectName, SecretKey
from terrace.core.schema import Schema


class OneOf(Schema):
    @model_validator(mode="after")
    def check_one(self) -> Self:
        if len(self.as_given()) != 1:
            names = ", ".join(str(field.alias) for field in type(self).model_fields.values())
            raise ValueError(f"needs exactly one of {names}")
        return self


class ObjectReference(Schema):
    name: ObjectName
    optional: bool = False


class KeySelector(ObjectReference):
    key: SecretKey


class FieldSelector(Schema):
    field_path: str = Field(min_length=1, max_length=400)
    api_version: str = "v1"


class ResourceSelector(Schema):
    resource: str = Field(pattern=r"^(limits|requests)\.[-a-z]+$")
    divisor: str | None = None
    container_name: str | None = None


class KeySource(OneOf):
    secret_key_ref: KeySelector | None = None
    config_map_key_ref: KeySelector | None = None


class EnvVarSource(KeySource):
    field_ref: FieldSelector | None = None
    resource_field_ref: ResourceSelector | None = None


class EnvFromSource(OneOf):
    secret_ref: ObjectReference | None = None
    config_map_ref: ObjectReference | None = None


class KeyToPath(Schema):
    key: SecretKey
    path: str = Field(min_length=1, max_length=400)
    mode: int | None = None


class Items(Schema):
    items: list[KeyToPath] = []
    optional: bool = False


class Projection(Items):
    name: ObjectName


class ConfigMapVolume(Projection):
    default_mode: int | None = None


class SecretVolume(Items):
    secret_name: ObjectName
    default_mode: int | None = None


class ProjectedSource(OneOf):
    secret: Projection | None = None
    config_map: Projection | None = None


class ProjectedVolume(Schema):
    sources: list[ProjectedSource]
    default_mode: int | None = None


class ClaimVolume(Schema):
    claim_name: ObjectName
    read_only: bool = False


class CsiVolume(Schema):
    driver: str
    read_only: bool = False
    fs_type: str | None = None
    volume_attributes: dict[str, str] = {}
    node_publish_secret_ref: ObjectReference | None = None


class VolumeSource(OneOf):
    secret: SecretVolume | None = None
    config_map: ConfigMapVolume | None = None
    projected: ProjectedVolume | None = None
    persistent_volume_claim: ClaimVolume | None = None
    csi: CsiVolume | None = None

    @property
    def is_secret(self) -> bool:
        return bool(self.secret or self.csi or (self.projected and any(item.secret for item in self.projected.sources)))
