"""The module registry protocol, as the engines speak it."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import path, reverse
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.errors import NotFound
from terrace.core.http.signed_urls import check_signature, sign
from terrace.registry.models import Module, ModuleVersion

PURPOSE = "module archive"
# The engines fetch an archive as soon as they have its address.
LIFETIME = timedelta(minutes=5)
MODULE = "api/registry/v1/modules/<str:tenant>/<str:name>/<str:system>/"


def versions_document(module: Module) -> dict[str, Any]:
    versions = [{"version": each.version} for each in module.newest_first]
    return {"modules": [{"source": str(module), "versions": versions}]}


def archive_address(version: ModuleVersion) -> str:
    """Without a host, so it holds under whichever name the server was asked. The engines need its ending."""
    return f"{reverse('module-archive', args=[version.pk])}?signature={sign(PURPOSE, version.pk, LIFETIME)}"


class Versions(APIView):
    schema = None

    def get(self, request: Request, tenant: str, name: str, system: str) -> Response:
        return Response(versions_document(Module.objects.find(user_of(request), tenant, name, system)))


class Download(APIView):
    schema = None

    def get(self, request: Request, tenant: str, name: str, system: str, version: str) -> Response:
        found = Module.objects.find(user_of(request), tenant, name, system).find_version(version)
        return Response(status=204, headers={"X-Terraform-Get": archive_address(found), "Cache-Control": "no-store"})


class Archive(APIView):
    """The engines send no token here."""

    schema = None
    authentication_classes = permission_classes = ()

    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        check_signature(PURPOSE, id, request.query_params.get("signature", ""))
        version = ModuleVersion.objects.select_related("blob").defer("contents").filter(pk=id).first()
        if version is None or version.blob is None:
            raise NotFound("This version of the module was deleted.")
        size = str(version.blob.size)
        headers = {"Content-Type": "application/gzip", "Content-Length": size, "Cache-Control": "no-store"}
        if request.method == "HEAD":
            return HttpResponse(headers=headers)
        return StreamingHttpResponse(version.blob.stream(), headers=headers)


routes = [
    path(f"{MODULE}versions", Versions.as_view()),
    path(f"{MODULE}<str:version>/download", Download.as_view()),
    path("api/registry/v1/archives/<uuid:id>.tar.gz", Archive.as_view(), name="module-archive"),
]
