from typing import Any

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.http.api import Envelope, body, page, requested_edit, route
from terrace.core.names import ObjectName
from terrace.core.schema import Reply, Schema
from terrace.editing.api.tenants import find_tenant
from terrace.tenants.credentials import CredentialSpec, delete_credential, save_credential
from terrace.tenants.models import Credential
from terrace.tenants.ownership import ListedStatus


class NewCredential(Schema):
    name: ObjectName
    spec: CredentialSpec
    status: dict[str, Any] | None = None
    """Ignored."""


class CredentialStatus(ListedStatus):
    kind: str
    """Which secret it holds: `token`, `sshKey`, `registryToken`, `githubApp`, or only a `reportToken`."""
    reports: bool
    """Whether it can report on pull requests, with a `reportToken` or as a `githubApp`."""


class CredentialResource(Reply):
    name: str
    spec: CredentialSpec
    status: CredentialStatus


def present(credential: Credential) -> CredentialResource:
    spec = CredentialSpec.stored(credential.document)
    status = CredentialStatus(kind=credential.kind, reports=credential.reports, managed_by=credential.managed_by)
    return CredentialResource(name=credential.name, spec=spec, status=status)


class Credentials(APIView):
    @route("listCredentials", lists=CredentialResource)
    def get(self, request: Request, tenant: str) -> Response:
        return page(request, find_tenant(request, tenant).credentials.defer("secret"), "name", present)

    @route("createCredential", takes=NewCredential, gives=CredentialResource, status=201)
    def post(self, request: Request, tenant: str) -> Response:
        found, new = find_tenant(request, tenant), NewCredential.parse(body(request))
        credential = save_credential(found, new.name, new.spec, new=True, acting_user=user_of(request))
        return Response(present(credential).as_json(), status=201)


class OneCredential(APIView):
    @route("getCredential", gives=CredentialResource)
    def get(self, request: Request, tenant: str, name: str) -> Response:
        return Response(present(find_tenant(request, tenant).find_credential(name)).as_json())

    @route("replaceCredential", takes=NewCredential, gives=CredentialResource)
    def put(self, request: Request, tenant: str, name: str) -> Response:
        found = find_tenant(request, tenant).find_credential(name)
        spec = CredentialSpec.parse(requested_edit(request, name)(found.document), "spec")
        credential = save_credential(found.tenant, name, spec, new=False, acting_user=user_of(request))
        return Response(present(credential).as_json())

    @route("patchCredential", takes=Envelope, gives=CredentialResource)
    def patch(self, request: Request, tenant: str, name: str) -> Response:
        return self.put(request, tenant, name)

    @route("deleteCredential", status=204)
    def delete(self, request: Request, tenant: str, name: str) -> Response:
        delete_credential(find_tenant(request, tenant).find_credential(name), acting_user=user_of(request))
        return Response(status=204)


routes = [
    path("tenants/<str:tenant>/credentials/", Credentials.as_view()),
    path("tenants/<str:tenant>/credentials/<str:name>/", OneCredential.as_view()),
]
