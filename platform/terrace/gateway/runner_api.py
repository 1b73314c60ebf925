"""The runner protocol: see docs/contributing/runner-protocol.md. Each handler authenticates before it reads a body."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from django.conf import settings
from django.db import OperationalError
from pydantic import Field
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from terrace.blobs.models import Blob
from terrace.core.content import blocks_from, mapped
from terrace.core.db.connection import in_thread
from terrace.core.errors import Conflict, Forbidden
from terrace.core.http.api import count
from terrace.core.http.messages import parse_json
from terrace.core.schema import Schema
from terrace.gateway.bodies import read_body, spooled
from terrace.gateway.changes import wait_for_change
from terrace.runs.artifacts import logs
from terrace.runs.artifacts.diagnostics import DiagnosticsReport, record_diagnostics
from terrace.runs.artifacts.plan_index import prepare_index
from terrace.runs.artifacts.plans import PlanReport
from terrace.runs.artifacts.progress import ProgressReport, record_progress
from terrace.runs.artifacts.provenance import VariablesReport
from terrace.runs.artifacts.steps import StepsReport, record_steps
from terrace.runs.jobs import claims, reports
from terrace.runs.jobs.countdown import note_failed_upload
from terrace.runs.jobs.identity_tokens import grant_for
from terrace.runs.jobs.remote_state import OutputsRequest, read_remote_state
from terrace.runs.models import Runner
from terrace_protocol.calls import VERSION

Report = TypeVar("Report", bound=Schema)
# Its first reader indexes such a plan in no time.
SMALL_PLAN_BYTES = 64 * 1024


class Claim(Schema):
    nonce: str = Field(min_length=32, max_length=200)


def bearer(request: Request) -> str:
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    # A runner that got its work over plain HTTP, before an upgrade, must still be able to hand in its state.
    if token.startswith(claims.TLS_TOKEN_PREFIX):
        require_tls(request)
    return token


def require_tls(request: Request) -> None:
    if settings.RUNNER_TLS_DIR and request.scope["scheme"] != "https":
        raise Forbidden(f"Runners are served only over TLS, at {settings.RUNNER_URL}.")


async def caller(request: Request) -> Runner:
    return await in_thread(claims.authenticate, request.path_params["runner"], bearer(request))


async def working_caller(request: Request) -> Runner:
    if (runner := await caller(request)).ended_at:
        raise Conflict("This runner's part is over.")
    return runner


async def take_report(
    request: Request,
    what: str,
    form: type[Report],
    record: Callable[[Runner, Report], None],
    limit: str = "MAX_STATE_BYTES",
) -> None:
    runner = await caller(request)
    data = await read_body(request, what, limit)
    await in_thread(lambda: record(runner, form.parse(parse_json(data))))


def download(blob: Blob) -> Response:
    headers = {"Content-Length": str(blob.size), "X-Sha256": blob.sha256}
    return StreamingResponse(blob.stream(), media_type="application/octet-stream", headers=headers)


async def claim(request: Request) -> Response:
    runner = await in_thread(claims.identify, request.path_params["runner"], bearer(request))
    if request.query_params.get("protocol") != str(VERSION):
        raise Conflict("The runner's image is of another release. Build it from the current runner image.")
    require_tls(request)
    nonce = Claim.parse(parse_json(await read_body(request))).nonce
    return JSONResponse(await in_thread(claims.claim, runner, nonce))


async def wait(request: Request) -> Response:
    def hear() -> Runner:
        reports.note_alive(runner := claims.authenticate(request.path_params["runner"], bearer(request)))
        return runner

    runner, known = await in_thread(hear), request.query_params.get("known", "")
    directive = await wait_for_change(runner.run_id, partial(reports.directive, runner), known)
    return JSONResponse({"directive": directive})


async def append_log(request: Request) -> Response:
    runner = await caller(request)
    offset = count(request.query_params.get("offset", ""), "offset")
    await in_thread(logs.append_log, runner, offset, await read_body(request))
    return JSONResponse({})


async def get_state(request: Request) -> Response:
    return download(await in_thread(reports.planned_state, await caller(request)))


async def put_state(request: Request) -> Response:
    runner = await caller(request)
    await in_thread(reports.check_applier, runner)
    try:
        async with spooled(request, "The state's", "MAX_STATE_BYTES") as file:
            await in_thread(reports.store_state, runner, file)
    except (OSError, OperationalError):
        await in_thread(note_failed_upload, runner)
        raise
    return JSONResponse({})


async def get_bundle(request: Request) -> Response:
    return download(await in_thread(reports.bundle, await caller(request)))


async def put_bundle(request: Request) -> Response:
    runner = await caller(request)
    await in_thread(reports.check_planning, runner)
    async with spooled(request, "The plan bundle's", "MAX_BUNDLE_BYTES") as file:
        await in_thread(reports.store_bundle, runner, file)
    return JSONResponse({})


async def put_json_plan(request: Request) -> Response:
    runner = await caller(request)
    # Masks can be longer than what they replace, so the runner alone holds it to the limit for policies.
    async with spooled(request, "The JSON plan's", "MAX_STATE_BYTES") as file:
        await in_thread(reports.store_json_plan, runner, file)
    return JSONResponse({})


async def get_plan(request: Request) -> Response:
    return download(await in_thread(reports.reviewed, await caller(request), "changes"))


async def get_json_plan(request: Request) -> Response:
    return download(await in_thread(reports.reviewed, await caller(request), "plan_json"))


async def get_code(request: Request) -> Response:
    return download(await in_thread(claims.code_for, await caller(request)))


def small_report(
    form: type[Report], record: Callable[[Runner, Report], None]
) -> Callable[[Request], Awaitable[Response]]:
    async def post(request: Request) -> Response:
        await take_report(request, "The request's", form, record, "MAX_REQUEST_BYTES")
        return JSONResponse({})

    return post


async def post_variables(request: Request) -> Response:
    await take_report(request, "The variables'", VariablesReport, reports.record_variables)
    return JSONResponse({})


async def post_plan(request: Request) -> Response:
    runner = await caller(request)
    async with spooled(request, "The plan's", "MAX_STATE_BYTES") as file:
        is_large = file.seek(0, os.SEEK_END) > SMALL_PLAN_BYTES
        file.seek(0)
        await in_thread(lambda: reports.record_plan(runner, PlanReport.read(mapped(blocks_from(file)))))
    indexing = BackgroundTask(in_thread, prepare_index, runner.run_id) if is_large else None
    return JSONResponse({"directive": await in_thread(reports.directive, runner)}, background=indexing)


async def begin_apply(request: Request) -> Response:
    return JSONResponse({"credentials": await in_thread(reports.begin_apply, await caller(request))})


async def identity(request: Request) -> Response:
    return JSONResponse(await in_thread(grant_for, await caller(request)))


async def read_outputs(request: Request) -> Response:
    runner = await caller(request)
    asked = OutputsRequest.parse(parse_json(await read_body(request)))
    return JSONResponse(await in_thread(read_remote_state, runner, asked))


async def finish(request: Request) -> Response:
    await take_report(request, "The state's", reports.Finish, reports.finish)
    return JSONResponse({})


routes = [
    Route(f"/runner/v1/{{runner:uuid}}/{name}", handler, methods=[method])
    for method, name, handler in [
        ("POST", "claim", claim),
        ("GET", "directive", wait),
        ("POST", "identity", identity),
        ("POST", "outputs", read_outputs),
        ("POST", "log", append_log),
        ("GET", "state", get_state),
        ("PUT", "state", put_state),
        ("GET", "bundle", get_bundle),
        ("PUT", "bundle", put_bundle),
        ("PUT", "json-plan", put_json_plan),
        ("GET", "code", get_code),
        ("POST", "code", small_report(reports.CodeReport, reports.record_code)),
        ("POST", "source", small_report(reports.SourceReport, reports.record_source)),
        ("POST", "steps", small_report(StepsReport, record_steps)),
        ("POST", "diagnostics", small_report(DiagnosticsReport, record_diagnostics)),
        ("POST", "progress", small_report(ProgressReport, record_progress)),
        ("POST", "variables", post_variables),
        ("POST", "plan", post_plan),
        ("GET", "plan", get_plan),
        ("GET", "json-plan", get_json_plan),
        ("POST", "apply", begin_apply),
        ("POST", "finish", finish),
    ]
]
