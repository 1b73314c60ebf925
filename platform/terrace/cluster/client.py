"""A small client that speaks in plain dictionaries, over the official one's credentials and transport."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from urllib3.exceptions import HTTPError

from terrace.cluster.namespaces.checked import check_again
from terrace.core.once import once
from terrace.executors.base import ExecutorError

Object = dict[str, Any]
GROUP = "run.terraform-operator.io"
VERSION = "v1alpha1"
TIMEOUT_SECONDS = (5, 15)
WATCH_SECONDS = 240
# In one process. Each holds a connection and a thread.
MOST_WATCHES = 100
# A new RoleBinding takes a moment to count.
NEW_BINDING_PAUSES = (0.02, 0.1, 0.3)
ONLY_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"


class ClusterError(ExecutorError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Like `suppress`, for these answers of the Kubernetes API."""
    try:
        yield
    except ClusterError as error:
        if error.status not in statuses:
            raise


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str

    def manifest(self, namespace: str, name: str, labels: dict[str, str], **body: Any) -> Object:
        metadata = {"name": name, "labels": labels, **({"namespace": namespace} if namespace else {})}
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **body}

    def address(self, namespace: str, name: str) -> str:
        """As the argument of a task."""
        return f"{self.name}/{namespace}/{name}"

    def get(self, namespace: str, name: str) -> Object | None:
        with ignoring(404):
            return _call("GET", self._path(namespace, name))
        return None

    def find(self, namespace: str, *, only_metadata: bool = False, **query: str) -> list[Object]:
        accept = ONLY_METADATA.format("List") if only_metadata else "application/json"
        return _call("GET", self._path(namespace), query=query, accept=accept)["items"] or []

    def survey(self, namespace: str, **query: str) -> tuple[list[Object], str]:
        """The metadata of each object, and the version from which a watch can go on."""
        found = _call("GET", self._path(namespace), query=query, accept=ONLY_METADATA.format("List"))
        return [item["metadata"] for item in found["items"] or []], found["metadata"]["resourceVersion"]

    def create(self, manifest: Object) -> Object:
        return _call("POST", self._path(manifest.get("metadata", {}).get("namespace", "")), manifest)

    def create_once(self, manifest: Object) -> Object | None:
        """None if it exists already."""
        with ignoring(409):
            return self.create(manifest)
        return None

    def replace(self, changed: Object, subresource: str = "") -> Object:
        """`changed` carries the uid and resourceVersion that were read, so a concurrent change makes this fail."""
        metadata = changed["metadata"]
        return _call("PUT", self._path(metadata.get("namespace", ""), metadata["name"], subresource), changed)

    def patch(self, namespace: str, name: str, change: Object) -> Object:
        """A merge patch. Terrace becomes the manager of only the fields in it."""
        return _call("PATCH", self._path(namespace, name), change, {"fieldManager": "terrace"})

    def delete(self, namespace: str, name: str, uid: str | None = None, *, grace_seconds: int | None = None) -> None:
        options = {
            "propagationPolicy": "Background",
            "preconditions": {"uid": uid},
            "gracePeriodSeconds": grace_seconds,
        }
        with ignoring(404):
            _call("DELETE", self._path(namespace, name), options)

    def watch(self, namespace: str = "", seconds: int = WATCH_SECONDS, **query: str) -> Iterator[tuple[str, Object]]:
        """An event's type and metadata for each change. Without a `resourceVersion`, every object comes first."""
        query |= {"watch": "true", "timeoutSeconds": str(seconds)}
        response = _send("GET", self._path(namespace), None, query, ONLY_METADATA.format(""), (5, seconds + 30))
        try:
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ClusterError(event["object"].get("code", 0), event["object"].get("message", ""))
                yield event["type"], event["object"]["metadata"]
        except (HTTPError, OSError, ValueError) as error:
            raise ClusterError(0, f"the watch broke: {error}") from None
        finally:
            response.close()

    def _path(self, namespace: str, *rest: str) -> str:
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", self.plural, *rest]))


NAMESPACES = Kind("v1", "Namespace", "namespaces")
SERVICE_ACCOUNTS = Kind("v1", "ServiceAccount", "serviceaccounts")
SECRETS = Kind("v1", "Secret", "secrets")
CONFIG_MAPS = Kind("v1", "ConfigMap", "configmaps")
QUOTAS = Kind("v1", "ResourceQuota", "resourcequotas")
PODS = Kind("v1", "Pod", "pods")
EVENTS = Kind("v1", "Event", "events")
JOBS = Kind("batch/v1", "Job", "jobs")
DEPLOYMENTS = Kind("apps/v1", "Deployment", "deployments")
STATEFUL_SETS = Kind("apps/v1", "StatefulSet", "statefulsets")
DAEMON_SETS = Kind("apps/v1", "DaemonSet", "daemonsets")
LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases")
TOKEN_REVIEWS = Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews")
ROLE_BINDINGS = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
CRDS = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
TENANTS = Kind(f"{GROUP}/{VERSION}", "Tenant", "tenants")
VARIABLE_SETS = Kind(f"{GROUP}/{VERSION}", "VariableSet", "variablesets")
POLICY_SETS = Kind(f"{GROUP}/{VERSION}", "PolicySet", "policysets")
CLUSTER_POLICY_SETS = Kind(f"{GROUP}/{VERSION}", "ClusterPolicySet", "clusterpolicysets")
TERRAFORMS = Kind(f"{GROUP}/{VERSION}", "Terraform", "terraforms")
RESOURCE_KINDS = {kind.name: kind for kind in (TENANTS, VARIABLE_SETS, POLICY_SETS, CLUSTER_POLICY_SETS, TERRAFORMS)}


@once
def connect() -> Any:
    """The named kubeconfig, or the pod's own account. Never an ambient kubeconfig."""
    # Imported late: it costs about a second and 60 MB, which `terrace up` without a cluster never needs.
    from kubernetes import client, config

    configuration = client.Configuration()
    try:
        if settings.KUBECONFIG:
            config.load_kube_config(settings.KUBECONFIG, client_configuration=configuration, persist_config=False)
        else:
            config.load_incluster_config(configuration)
    except Exception as error:  # a malformed kubeconfig raises all sorts
        source = f"The kubeconfig {settings.KUBECONFIG}" if settings.KUBECONFIG else "The pod's service account"
        raise ClusterError(0, f"{source} cannot be used: {' '.join(str(error).split())}") from None
    if not settings.KUBECONFIG:
        # The proxy is for the world outside.
        configuration.proxy = None
    configuration.retries = 1
    configuration.connection_pool_maxsize = 16 + MOST_WATCHES
    return client.ApiClient(configuration)


def _call(
    method: str,
    path: str,
    body: Object | None = None,
    query: dict[str, str] | None = None,
    accept: str = "application/json",
) -> Object:
    pauses = iter(NEW_BINDING_PAUSES)
    while True:
        try:
            return dict(json.loads(_read(_send(method, path, body, query or {}, accept, TIMEOUT_SECONDS))))
        except ClusterError as error:
            if error.status == 403 or (error.status == 404 and method == "POST"):
                # A binding or a namespace may have gone.
                check_again()
            if error.status != 403 or " cannot " not in str(error) or not (pause := next(pauses, 0)):
                raise
            time.sleep(pause)


def _send(
    method: str, path: str, body: Object | None, query: dict[str, str], accept: str, timeout: tuple[int, int]
) -> Any:
    api = connect()
    from kubernetes.client import ApiException

    headers = {
        "Accept": accept,
        "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
    }
    request = api.param_serialize(
        method, path, query_params=list(query.items()), header_params=headers, body=body, auth_settings=["BearerToken"]
    )
    try:
        response = api.call_api(*request, _request_timeout=timeout).response
    except (HTTPError, OSError, ApiException) as error:
        cause = getattr(error, "reason", None) or error
        raise ClusterError(0, f"The Kubernetes API at {api.configuration.host} does not answer: {cause}") from None
    if response.status >= 400:
        text = _read(response)
        try:
            message = json.loads(text)["message"]
        except (ValueError, KeyError, TypeError):
            message = f"The Kubernetes API answered {response.status}: {text[:200].decode(errors='replace').strip()}"
        raise ClusterError(response.status, message)
    return response


def _read(response: Any) -> bytes:
    try:
        return bytes(response.data)
    except (HTTPError, OSError) as error:
        raise ClusterError(0, f"The answer of the Kubernetes API broke off: {error}") from None
