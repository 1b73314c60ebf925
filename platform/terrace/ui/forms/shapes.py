"""Reduces a spec's JSON Schema to the few kinds of control that a form is made of."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

from terrace.core.schema import Schema

Kind = Literal["object", "rows", "variables", "map", "picks", "lines", "flag", "choice", "number", "text"]
# The kinds that post the ids of their rows.
LISTS = ("rows", "variables", "map")
Offer = Literal[
    "sets",
    "workspaces",
    "namespaces",
    "known-namespaces",
    "shared-outputs",
    "sharing-tenants",
    "producers",
    "shared-keys",
]
# Fields that name things which exist, by their key or as `<model>.<key>`.
PICKERS: dict[str, Offer] = {
    "variableSets": "sets",
    "dependsOn": "workspaces",
    "outputNamespace": "namespaces",
    "defaultOutputNamespace": "namespaces",
    "outputNamespaces": "known-namespaces",
    "OutputTarget.namespace": "namespaces",
    "UpstreamOutput.tenant": "sharing-tenants",
    "UpstreamOutput.name": "producers",
    "UpstreamOutput.key": "shared-keys",
}
# Where the field's own name reads badly.
LABELS = {
    "gitSSHKey": "Git SSH key",
    "downwardAPI": "Downward API",
    "hcl": "HCL",
    "dependsOn": "Workspaces that must apply first",
    "shareOutputs": "Outputs for other tenants",
    "inline": "Inline text",
    "sha256": "SHA-256",
    "sshKey": "SSH key",
    "githubApp": "GitHub App",
    "appId": "App ID",
    "tfvarsPaths": "tfvars files",
    "tofuVersion": "OpenTofu version",
    "url": "URL",
    "ref": "Branch, tag or commit",
    "workspace": "terraform.workspace",
    "env": "Environment",
    "envFrom": "Environment from",
    "dependencyRef": "Output of a workspace",
    "secretKeyRef": "Key of a Secret",
    "configMapKeyRef": "Key of a ConfigMap",
    "secretRef": "Secret",
    "configMapRef": "ConfigMap",
    "configMap": "ConfigMap",
    "csi": "CSI",
    "aws": "AWS",
    "gcp": "Google Cloud",
    "roleArn": "Role ARN",
    "planRoleArn": "Plan role ARN",
    "groups": "Sign-on groups",
    "fieldRef": "Field of the pod",
    "resourceFieldRef": "Resource of the container",
}


@dataclass(frozen=True)
class Shape:
    kind: Kind
    key: str
    help: str
    default: Any = None
    required: bool = False
    # Leaving it out is not the same as giving it empty.
    nullable: bool = False
    choices: tuple[Any, ...] = ()
    fields: dict[str, "Shape"] = field(default_factory=dict)
    # Of each row, or of each value in a map.
    item: "Shape | None" = None
    offer: Offer | None = None

    @property
    def offers(self) -> set[Offer]:
        """Its own, and those of every field inside it."""
        inner = [*self.fields.values(), *filter(None, [self.item])]
        return {offer for shape in inner for offer in shape.offers} | ({self.offer} if self.offer else set())

    @property
    def label(self) -> str:
        return LABELS.get(self.key) or re.sub("([A-Z])", r" \1", self.key).capitalize()


VARIABLE_ROW = Shape(
    "object",
    "",
    "",
    required=True,
    fields={key: Shape("text", key, "") for key in ("key", "value", "kind", "origin", "from")}
    | {"sensitive": Shape("flag", "sensitive", "", default=False)},
    offer="shared-outputs",
)


@cache
def shape_of(schema: type[Schema]) -> Shape:
    document = schema.model_json_schema()
    return _shape("", document, document.get("$defs", {}), required=True)


def _with_picker(shape: Shape, model: str) -> Shape:
    if offer := PICKERS.get(shape.key) or PICKERS.get(f"{model}.{shape.key}"):
        return replace(shape, kind="text" if shape.kind == "text" else "picks", item=None, offer=offer)
    return shape


def _shape(key: str, node: dict[str, Any], definitions: dict[str, Any], *, required: bool = False) -> Shape:
    options = node.get("anyOf", [node])
    given = [option for option in options if option.get("type") != "null"]
    # Every union has text among its forms.
    inner: dict[str, Any] = given[0] if len(given) == 1 else {"type": "string"}
    if "$ref" in inner:
        inner = definitions[inner["$ref"].rpartition("/")[2]]
    common = (key, " ".join(node.get("description", "").split()), node.get("default"), required, given != options)
    match inner:
        case {"properties": properties}:
            needed = inner.get("required", [])
            fields = {
                name: _with_picker(_shape(name, properties[name], definitions, required=name in needed), inner["title"])
                for name in sorted(properties, key=lambda name: name not in needed)
            }
            return Shape("object", *common, fields=fields)
        case {"type": "object"}:
            return Shape("map", *common, item=Shape("text", "value", ""))
        case {"items": {"$ref": "#/$defs/Variable"}}:
            return Shape("variables", *common, item=VARIABLE_ROW)
        case {"type": "array"}:
            item = _shape("", inner["items"], definitions, required=True)
            return Shape("rows" if item.kind == "object" else "lines", *common, choices=item.choices, item=item)
        case {"enum": choices}:
            return Shape("choice", *common, choices=tuple(choices))
        case {"type": "boolean"}:
            return Shape("flag", *common) if given == options else Shape("choice", *common, choices=(True, False))
    return Shape("number" if inner.get("type") == "integer" else "text", *common)
