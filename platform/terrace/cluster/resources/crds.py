"""The CustomResourceDefinitions, derived from the specs."""

import time
from typing import Any

from pydantic import BaseModel

from terrace.cluster.client import (
    CLUSTER_POLICY_SETS,
    CRDS,
    GROUP,
    POLICY_SETS,
    TENANTS,
    TERRAFORMS,
    VARIABLE_SETS,
    VERSION,
    ClusterError,
    Kind,
    Object,
)
from terrace.cluster.resources.tenant_manifest import TenantManifestSpec
from terrace.core.names import Rule
from terrace.policies.specs import ClusterPolicySetSpec, PolicySetSpec
from terrace.policies.status import PolicySetStatus
from terrace.tenants.status import TenantStatus
from terrace.variables.specs import VariableSetSpec
from terrace.variables.status import SetStatus
from terrace.workspaces.specs import WorkspaceSpec
from terrace.workspaces.status import WorkspaceStatus

PART_OF = "app.kubernetes.io/part-of"
# Defaults stay out: the API server would write them into a projection, which would then never equal its source.
NOT_STRUCTURAL = {"title", "default", "$defs", "$ref", "anyOf", "propertyNames"}
ANYTHING = "x-kubernetes-preserve-unknown-fields"


def definitions() -> list[Object]:
    ready = '.status.conditions[?(@.type=="Ready")].status'
    run = {"Status": ".status.runStatus", "Secret": ".status.outputSecretName"}
    return [
        _definition(TENANTS, [], TenantManifestSpec, TenantStatus, {"Home": ".spec.runNamespaces[0]", "Ready": ready}),
        _definition(VARIABLE_SETS, ["varset"], VariableSetSpec, SetStatus, {"Ready": ready}),
        _definition(POLICY_SETS, [], PolicySetSpec, PolicySetStatus, {"Ready": ready}),
        _definition(CLUSTER_POLICY_SETS, [], ClusterPolicySetSpec, PolicySetStatus, {"Ready": ready}),
        _definition(TERRAFORMS, ["tf"], WorkspaceSpec, WorkspaceStatus, run),
    ]


def definition_name(kind: Kind) -> str:
    return f"{kind.plural}.{GROUP}"


def structural(model: type[BaseModel]) -> Object:
    """The model's JSON schema as Kubernetes wants it: no references, and no union with null."""
    root = model.model_json_schema()

    def convert(node: Object) -> Object:
        base: Object = {}
        if "$ref" in node:
            base = convert(root["$defs"][node["$ref"].rpartition("/")[2]])
        elif "anyOf" in node:
            options = [convert(option) for option in node["anyOf"] if option.get("type") != "null"]
            base = options[0] if len(options) == 1 else _union(options)
        own: dict[str, Any] = {key: value for key, value in node.items() if key not in NOT_STRUCTURAL}
        values = own.pop("additionalProperties", False) or next(iter(own.pop("patternProperties", {}).values()), False)
        if values is True:
            own[ANYTHING] = True
        elif values:
            own["additionalProperties"] = convert(values)
        if "const" in own:
            own["enum"] = [own.pop("const")]
        if "description" in own:
            own["description"] = " ".join(own["description"].split())
        if "properties" in own:
            own["properties"] = {name: convert(child) for name, child in own["properties"].items()}
        if "items" in own:
            own["items"] = convert(own["items"])
        return base | own

    return convert(root)


def _union(options: list[Object]) -> Object:
    is_int_or_string = {option.get("type") for option in options} == {"integer", "string"}
    return {"x-kubernetes-int-or-string" if is_int_or_string else ANYTHING: True}


def _with_rules_in_words(node: Object) -> Object:
    """Not inside lists, where the API server would estimate the rules' cost as too high."""
    if words := Rule.in_words.get((node.get("pattern", ""), node.get("maxLength", 0))):
        return {**node, "x-kubernetes-validations": [{"rule": f"self.matches(r'{node['pattern']}')", "message": words}]}
    if "properties" in node:
        return {**node, "properties": {name: _with_rules_in_words(child) for name, child in node["properties"].items()}}
    return node


def install_definitions() -> None:
    """For `terrace up`. It leaves the chart's definitions to the chart, and refuses another operator's."""
    for wanted in definitions():
        name = wanted["metadata"]["name"]
        live = CRDS.get("", name)
        labels = live["metadata"].get("labels", {}) if live else {}
        if live is None:
            CRDS.create_once(wanted)
        elif labels.get(PART_OF) != "terrace":
            raise ClusterError(409, f"The CRD {name} belongs to another operator. Replacing it would drop its fields.")
        elif labels.get("app.kubernetes.io/managed-by") != "Helm":
            CRDS.replace({**live, "spec": wanted["spec"]})
        _wait_until_served(name)


def _wait_until_served(name: str) -> None:
    for _ in range(100):
        conditions = (CRDS.get("", name) or {}).get("status", {}).get("conditions") or []
        if any((item["type"], item["status"]) == ("Established", "True") for item in conditions):
            return
        time.sleep(0.1)
    raise ClusterError(0, f"The cluster did not establish the CRD {name}.")


def _definition(
    kind: Kind, short_names: list[str], spec: type[BaseModel], status: type[BaseModel], columns: dict[str, str]
) -> Object:
    properties = {"spec": _with_rules_in_words(structural(spec)), "status": structural(status)}
    # A refused manifest has only part of a status.
    properties["status"].pop("required", None)
    properties["status"]["description"] = "What Terrace made of the spec."
    schema = {"type": "object", "description": properties["spec"]["description"], "properties": properties}
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            *({"name": name, "type": "string", "jsonPath": path} for name, path in columns.items()),
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower(), "shortNames": short_names}
    scope = "Cluster" if kind in (TENANTS, CLUSTER_POLICY_SETS) else "Namespaced"
    body = {"group": GROUP, "scope": scope, "names": names, "versions": [version]}
    return CRDS.manifest("", definition_name(kind), {PART_OF: "terrace"}, spec=body)
