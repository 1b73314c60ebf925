import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from django.db import InterfaceError, OperationalError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount
from starlette.types import Message, Receive, Scope, Send

from terrace.core.db.lock_waits import gave_up_waiting
from terrace.core.errors import Busy, Refusal
from terrace.executors.base import ExecutorError
from terrace.gateway import changes, live, mirror_api, modules_api, runner_api
from terrace.gateway.bodies import read_body
from terrace.gateway.large_uploads import large_upload

logger = logging.getLogger(__name__)


def in_front_of(django: Callable[..., Awaitable[None]]) -> Starlette:
    async def capped_django(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if "\x00" in scope["path"]:
            raise Refusal("The address holds a NUL character.")
        request = Request(scope, receive)
        if upload := await large_upload(request):
            await django(scope, upload, send)
            return
        pending: list[Message] = [{"type": "http.request", "body": await read_body(request)}]

        async def replay() -> Message:
            return pending.pop() if pending else await receive()

        await django(scope, replay, send)

    return Starlette(
        routes=[*runner_api.routes, *mirror_api.routes, *modules_api.routes, *live.routes, Mount("", capped_django)],
        exception_handlers={
            Refusal: refused,
            HTTPException: unrouted,
            ClientDisconnect: abandoned,
            ExecutorError: unavailable,
            OperationalError: unavailable,
            InterfaceError: unavailable,
        },
        lifespan=listening,
    )


@asynccontextmanager
async def listening(_: Starlette) -> AsyncIterator[None]:
    listener = asyncio.create_task(changes.listen())
    yield
    listener.cancel()


async def refused(_: Request, error: Exception) -> Response:
    assert isinstance(error, Refusal)
    return JSONResponse(error.as_json(), error.status, error.headers)


async def unrouted(_: Request, error: Exception) -> Response:
    """Among others, an address with a line break, which no route of Starlette's matches."""
    assert isinstance(error, HTTPException)
    return JSONResponse(Refusal(f"No such route: {error.detail}.").as_json(), error.status_code, error.headers)


async def abandoned(_: Request, error: Exception) -> Response:
    return Response(status_code=400)


async def unavailable(request: Request, error: Exception) -> Response:
    logger.warning("%s must be tried again: %s", request.url.path, error)
    if gave_up_waiting(error):
        return await refused(request, Busy())
    return JSONResponse(Refusal("A service that Terrace needs does not answer. Try again.").as_json(), 503)
