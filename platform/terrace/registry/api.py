from datetime import datetime
from typing import Annotated
from urllib.parse import urlsplit

from django.conf import settings
from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.urls import path
from pydantic import BeforeValidator, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.content import blocks_from
from terrace.core.http.api import body, page, route
from terrace.core.names import Rule
from terrace.core.schema import Reply, Schema
from terrace.registry import actions
from terrace.registry.contents import Contents
from terrace.registry.models import Module, ModuleVersion
from terrace.tenants.models import Role, Tenant
from terrace.uploads.api import ARCHIVE

TenantGlob = Annotated[str, Rule(r"[-a-z0-9*?!\[\]]+", 100, "characters of a tenant's name or a glob, such as team-*")]


def _listed(globs: object) -> object:
    return [] if globs in (None, "") else [globs] if isinstance(globs, str) else globs


class Sharing(Schema):
    shared_with: Annotated[list[TenantGlob], Field(max_length=200), BeforeValidator(_listed)]
    """Globs of the other tenants that may use the module. One may be given as a string. `[]` ends the sharing."""


class ModuleInfo(Reply):
    tenant: str
    name: str
    system: str
    source: str
    """What a `module` block gives as its `source`."""
    latest: str
    """The newest release, or the newest pre-release if there is none."""
    versions: list[str]
    """Newest first."""
    shared_with: list[str] | None
    """Null unless you are in the module's own tenant."""


class ModuleVersionInfo(Contents):
    source: str
    version: str
    sha256: str
    """Of the files' names, modes and content."""
    size: int
    """Of the archive that is served."""
    published_at: datetime
    published_by: str | None
    """Null unless you are in the module's own tenant."""


def source_of(module: Module) -> str:
    return f"{urlsplit(settings.PUBLIC_URL).netloc}/{module}"


def present(module: Module, *, is_own: bool) -> ModuleInfo:
    return ModuleInfo(
        tenant=module.tenant.name,
        name=module.name,
        system=module.system,
        source=source_of(module),
        latest=module.latest.version,
        versions=[each.version for each in module.newest_first],
        shared_with=module.shared_with if is_own else None,
    )


def present_version(version: ModuleVersion, *, is_own: bool) -> ModuleVersionInfo:
    return ModuleVersionInfo(
        **version.contents,
        source=source_of(version.module),
        version=version.version,
        sha256=version.sha256,
        size=version.size,
        published_at=version.published_at,
        published_by=version.published_by if is_own else None,
    )


def _page(request: Request, modules: QuerySet[Module]) -> Response:
    own = set(Tenant.objects.visible_to(user_of(request)).values_list("pk", flat=True))
    address = Concat("tenant__name", Value("/"), "name", Value("/"), "system", output_field=TextField())
    rows = modules.annotate(address=address)
    return page(request, rows, "address", lambda module: present(module, is_own=module.tenant_id in own))


def _is_own(request: Request, module: Module) -> bool:
    return module.tenant.allows(user_of(request), Role.VIEWER)


class AllModules(APIView):
    @route("listAllModules", lists=ModuleInfo)
    def get(self, request: Request) -> Response:
        """Those that your tenants own or have shared with them."""
        return _page(request, Module.objects.visible_to(user_of(request)))


class Modules(APIView):
    @route("listModules", lists=ModuleInfo)
    def get(self, request: Request, tenant: str) -> Response:
        """Those that the tenant owns."""
        return _page(request, Module.objects.filter(tenant=Tenant.objects.find(user_of(request), tenant)).published())


class OneModule(APIView):
    @route("getModule", gives=ModuleInfo)
    def get(self, request: Request, **address: str) -> Response:
        module = Module.objects.find(user_of(request), **address)
        return Response(present(module, is_own=_is_own(request, module)).as_json())

    @route("shareModule", takes=Sharing, gives=ModuleInfo)
    def patch(self, request: Request, **address: str) -> Response:
        module = Module.objects.find(user_of(request), **address)
        module = actions.share(module, Sharing.parse(body(request)).shared_with, acting_user=user_of(request))
        return Response(present(module, is_own=True).as_json())

    @route("deleteModule", status=204)
    def delete(self, request: Request, **address: str) -> Response:
        """Deletes every version, and ends the sharing."""
        actions.delete_module(Module.objects.find(user_of(request), **address), acting_user=user_of(request))
        return Response(status=204)


class OneVersion(APIView):
    @route("getModuleVersion", gives=ModuleVersionInfo)
    def get(self, request: Request, version: str, **address: str) -> Response:
        module = Module.objects.find(user_of(request), **address)
        return Response(present_version(module.find_version(version), is_own=_is_own(request, module)).as_json())

    @route("publishModuleVersion", takes=ARCHIVE, gives=ModuleVersionInfo, status=201)
    def put(self, request: Request, tenant: str, name: str, system: str, version: str) -> Response:
        """The body is a gzipped tar file. The same files again answer 200, and other files 409."""
        user, blocks = user_of(request), blocks_from(request._request)
        row, is_new = actions.publish(
            Tenant.objects.find(user, tenant), name, system, version, blocks, acting_user=user
        )
        return Response(present_version(row, is_own=True).as_json(), status=201 if is_new else 200)

    @route("deleteModuleVersion", status=204)
    def delete(self, request: Request, version: str, **address: str) -> Response:
        """Its number can later be published only with the same files."""
        module = Module.objects.find(user_of(request), **address)
        actions.delete_version(module, version, acting_user=user_of(request))
        return Response(status=204)


routes = [
    path("modules/", AllModules.as_view()),
    path("tenants/<str:tenant>/modules/", Modules.as_view()),
    path("tenants/<str:tenant>/modules/<str:name>/<str:system>/", OneModule.as_view()),
    path("tenants/<str:tenant>/modules/<str:name>/<str:system>/<str:version>/", OneVersion.as_view()),
]
