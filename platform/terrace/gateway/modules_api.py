"""Private modules, for runners: those of the run's tenant, and those that are shared with it."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from terrace.core.db.connection import in_thread
from terrace.core.errors import NotFound
from terrace.gateway.runner_api import download, working_caller
from terrace.registry.public import Module, usable_module, versions_document

MODULE = "/runner/v1/{runner:uuid}/modules/{tenant}/{name}/{system}"


async def asked_module(request: Request) -> Module:
    runner, address = await working_caller(request), (request.path_params[it] for it in ("tenant", "name", "system"))
    return await in_thread(lambda: usable_module(runner.run.workspace.tenant, *address))


async def versions(request: Request) -> Response:
    return JSONResponse(versions_document(await asked_module(request)))


async def archive(request: Request) -> Response:
    version = (await asked_module(request)).find_version(request.path_params["version"])
    if (blob := await in_thread(lambda: version.blob)) is None:
        raise NotFound("This version of the module was deleted.")
    return download(blob)


routes = [Route(f"{MODULE}/versions", versions), Route(f"{MODULE}/{{version}}.tar.gz", archive)]
