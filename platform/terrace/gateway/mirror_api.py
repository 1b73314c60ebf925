"""Engines and providers, for runners. These routes only read."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from terrace.core.content import blocks_from
from terrace.core.errors import Invalid
from terrace.gateway.runner_api import working_caller
from terrace.mirror import engines, providers, repacked
from terrace.mirror.store import Package

T = TypeVar("T")
NAME = "[a-z0-9][-a-z0-9_]{0,100}"
FORMS = {
    "engine": "terraform|tofu",
    "host": r"[a-z0-9][-a-z0-9.:]{0,250}",
    "namespace": NAME,
    "type": NAME,
    "version": r"[0-9]+\.[0-9][-+.0-9A-Za-z]{0,60}",
    "platform": "[a-z]{1,20}_[a-z0-9]{1,20}",
}
# Their own threads, so that a slow download holds up no log line or state upload.
_downloads = ThreadPoolExecutor(32, "mirror")


async def checked(request: Request) -> dict[str, str]:
    await working_caller(request)
    given = {name: value for name, value in request.path_params.items() if name in FORMS}
    for name, value in given.items():
        if not re.fullmatch(FORMS[name], value):
            raise Invalid({name: "is not valid"})
    return given


async def aside(function: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_downloads, function, *arguments)


def sent(package: Package) -> Response:
    def blocks() -> Iterator[bytes]:
        with package.file:
            yield from blocks_from(package.file)

    headers = {"Content-Length": str(os.fstat(package.file.fileno()).st_size), "X-Sha256": package.sha256}
    return StreamingResponse(blocks(), media_type="application/octet-stream", headers=headers)


async def engine_releases(request: Request) -> Response:
    given = await checked(request)
    fresh = "fresh" in request.query_params
    return JSONResponse({"versions": await aside(engines.releases, given["engine"], given["platform"], fresh)})


async def engine_version(request: Request) -> Response:
    given = await checked(request)
    return JSONResponse({"version": await aside(engines.resolve, given["engine"], given["version"], given["platform"])})


async def engine_program(request: Request) -> Response:
    given = await checked(request)
    return sent(await aside(engines.program, given["engine"], given["version"], given["platform"]))


async def provider_versions(request: Request) -> Response:
    provider = providers.Provider(**await checked(request))
    listed = await aside(providers.versions, provider, "fresh" in request.query_params)
    return JSONResponse({**listed, "versions": {version: {} for version in listed["versions"]}})


async def provider_description(request: Request) -> Response:
    given = await checked(request)
    version, platform = given.pop("version"), given.pop("platform")
    return JSONResponse(await aside(providers.description, providers.Provider(**given), version, platform))


async def provider_package(request: Request) -> Response:
    given = await checked(request)
    version, platform = given.pop("version"), given.pop("platform")
    return sent(await aside(providers.package, providers.Provider(**given), version, platform))


async def repacked_provider(request: Request) -> Response:
    given = await checked(request)
    version, platform = given.pop("version"), given.pop("platform")
    return sent(await aside(repacked.package, providers.Provider(**given), version, platform))


routes = [
    Route(f"/runner/v1/{{runner:uuid}}/{path}", handler)
    for path, handler in [
        ("engines/{engine}/{platform}", engine_releases),
        ("engines/{engine}/{version}/{platform}/version", engine_version),
        ("engines/{engine}/{version}/{platform}/program", engine_program),
        ("providers/{host}/{namespace}/{type}/index.json", provider_versions),
        ("providers/{host}/{namespace}/{type}/{version}/{platform}.json", provider_description),
        ("providers/{host}/{namespace}/{type}/{version}/{platform}.zip", provider_package),
        ("providers/{host}/{namespace}/{type}/{version}/{platform}.tar.zst", repacked_provider),
    ]
]
