"""The spec of a Tenant resource: the API's spec, and three lists of what the API manages at routes of their own."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from terrace.core.errors import Invalid
from terrace.core.names import ObjectName, SecretKey
from terrace.core.schema import Schema
from terrace.editing.listed_members import MemberEntry
from terrace.notifications import specs as channels
from terrace.notifications.actions import MOST_CHANNELS
from terrace.tenants import credentials
from terrace.tenants.specs import TenantSpec


class SecretKeyRef(Schema):
    name: ObjectName
    key: SecretKey


class FromSecret(Schema):
    secret_key_ref: SecretKeyRef
    """The `name` of a Secret in the tenant's home namespace, and the `key` that holds the value."""


class NamedEntry(Schema):
    name: ObjectName
    """Its name in the web UI and the API."""


class GitHubAppEntry(Schema):
    app_id: int | credentials.AppId = Field(description=credentials.GitHubApp.model_fields["app_id"].description)
    private_key: FromSecret = Field(description=credentials.GitHubApp.model_fields["private_key"].description)


def _entry_for(spec: type[Schema], secrets: Collection[str], **nested: type[Schema]) -> type[NamedEntry]:
    """A name and the spec's fields, with a reference in place of each secret."""
    fields: dict[str, Any] = {
        name: (nested.get(name, FromSecret) | None, Field(None, description=info.description))
        if info.alias in secrets or name in nested
        else (info.annotation, info)
        for name, info in spec.model_fields.items()
    }
    # It has no source, and pydantic's search for one would slow the start of every process.
    options = {"use_attribute_docstrings": False}
    return create_model(f"{spec.__name__}Entry", __base__=NamedEntry, __cls_kwargs__=options, **fields)


if TYPE_CHECKING:
    CredentialEntry = NamedEntry
    ChannelEntry = NamedEntry
else:
    CredentialEntry = _entry_for(credentials.CredentialSpec, credentials.SECRETS, github_app=GitHubAppEntry)
    ChannelEntry = _entry_for(channels.ChannelSpec, channels.SECRETS)


class TenantEntries(Schema):
    members: list[MemberEntry] = Field([], max_length=500)
    """Gives roles to people. Someone who has not signed in yet gets the role at their first sign-in."""
    credentials: list[CredentialEntry] = Field([], max_length=100)
    """Credentials for git hosts and registries. Each has a reference in place of each secret."""
    notification_channels: list[ChannelEntry] = Field([], max_length=MOST_CHANNELS)
    """Where Terrace sends notifications about the tenant's runs."""


class TenantManifestSpec(TenantEntries, TenantSpec):
    __doc__ = TenantSpec.__doc__


def split(spec: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The API's spec, and the lists that are not empty. Raises Invalid for a fault that no Secret could mend."""
    lists = {info.alias for info in TenantEntries.model_fields.values()}
    entries = TenantEntries.parse({field: spec[field] for field in spec if field in lists}, "spec")
    if causes := _repeats(entries) | _misplaced_secrets(entries):
        raise Invalid(causes)
    rest = {field: value for field, value in spec.items() if field not in lists}
    return rest, {field: items for field, items in entries.as_given().items() if items}


def _repeats(entries: TenantEntries) -> dict[str, str]:
    keys = {
        "members": [entry.key for entry in entries.members],
        "credentials": [entry.name for entry in entries.credentials],
        "notificationChannels": [entry.name for entry in entries.notification_channels],
    }
    return {
        f"spec.{field}[{index}]": "is listed twice"
        for field, listed in keys.items()
        for index, key in enumerate(listed)
        if key in listed[:index]
    }


def _misplaced_secrets(entries: TenantEntries) -> dict[str, str]:
    causes = {
        f"spec.credentials[{index}]": f"needs {credentials.ONE_KIND}"
        for index, entry in enumerate(entries.credentials)
        if not credentials.kind_of(entry.as_given())
    }
    for index, entry in enumerate(entries.notification_channels):
        causes |= channels.misplaced_fields(entry.as_given(), f"spec.notificationChannels[{index}]")
    return causes
