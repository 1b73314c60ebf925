"""How a runner proves who it is, gets its work, and is recognised afterwards."""

import secrets
from datetime import timedelta
from typing import Any
from urllib.request import getproxies_environment
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from terrace.accounts.models import hash_token
from terrace.blobs.models import Blob
from terrace.core.crypto.certificates import new_loopback_certificate
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import Conflict, NotFound, Unauthenticated
from terrace.executors.base import executor
from terrace.mirror import repacked
from terrace.registry.public import own_hosts
from terrace.runs.artifacts.last_applied import BEGAN_TO_APPLY
from terrace.runs.artifacts.plans import PlanFacts
from terrace.runs.artifacts.provenance import planned_origins
from terrace.runs.artifacts.uploaded import upload_of
from terrace.runs.jobs.adopted_state import ignores_backend, listed_outputs
from terrace.runs.jobs.engine_choice import engine_of
from terrace.runs.jobs.identity_tokens import identity_of
from terrace.runs.jobs.supervision import UNREACHED_SECONDS, phase_seconds
from terrace.runs.models import WINDING_DOWN, Phase, Run, Runner, Status
from terrace.runs.models.job import runner_with_workspace
from terrace.runs.models.run import IS_COMPLETE
from terrace.runs.phases import credentials_for, needs_fresh_runner
from terrace.runs.transitions import save
from terrace.state.models import current_state
from terrace.tenants.host_access import for_runner, minted_for_runner
from terrace.workspaces.inputs import apply_only_credentials, closed_sets
from terrace.workspaces.remotes import project_by_host
from terrace_masking.spellings import pieces_of
from terrace_protocol.work import Work, for_phase, json_name

EARLIER_RUNS = 20
# Marks a token that was handed out over TLS, and works only there.
TLS_TOKEN_PREFIX = "tls."
# The fields of the work that were frozen when the run was queued.
FROM_INPUTS = (
    *("source", "workspace", "backend", "backend_config", "providers_config", "files", "ssh_key"),
    *("tfvars_paths", "variables_from", "variable_files", "tasks", "env", "env_from"),
)


def identify(runner_id: UUID, credential: str) -> Runner:
    runner = runner_with_workspace.first(runner_id)
    if runner is None or not credential or not executor().identifies(runner.launch, credential):
        raise Unauthenticated("The credential does not belong to that runner.")
    return runner


def authenticate(runner_id: UUID, token: str) -> Runner:
    runner = _bearers.first(runner_id, hash_token(token))
    if runner is None or _has_expired(runner):
        raise Unauthenticated("The token does not belong to that runner.")
    return runner


@precompiled
def _bearers(runner_id: UUID, token_hash: str) -> QuerySet[Runner]:
    return Runner.objects.filter(pk=runner_id, token_hash=token_hash)


def _has_expired(runner: Runner) -> bool:
    """An ended runner can still hand in a state file, to be set aside, for as long as the worker waits for it."""
    if runner.ended_at is None or (runner.stage in WINDING_DOWN and runner.seconds_left > 0 and not runner.gone):
        return False
    return timezone.now() - runner.ended_at > timedelta(seconds=UNREACHED_SECONDS)


def claim(runner: Runner, nonce: str) -> dict[str, Any]:
    work = _hand_over(runner, nonce)
    # This calls the git host, so it waits until the workspace's lock is released.
    work["hostCredentials"] += minted_for_runner(runner.run.workspace.tenant, project_by_host(work["source"]))
    return work


@transaction.atomic
def _hand_over(runner: Runner, nonce: str) -> dict[str, Any]:
    """Hand the work to the first process that asks. Only that process knows the nonce, so only it can ask again."""
    runner = Runner.lock(runner.run_id, runner.pk)
    run = runner.run
    if runner.ended_at:
        raise Conflict(f"This runner is no longer needed: the run's status is {run.status}.")
    if runner.claimed_at and runner.nonce_hash != hash_token(nonce):
        raise Conflict("Another process has claimed this work.")
    token = (TLS_TOKEN_PREFIX if settings.RUNNER_TLS_DIR else "") + secrets.token_urlsafe(32)
    runner.nonce_hash, runner.token_hash = hash_token(nonce), hash_token(token)
    engine = engine_of(run)
    if not runner.claimed_at:
        runner.claimed_at, run.engine, run.runner_status = timezone.now(), engine["name"], ""
        if runner.phase == Phase.PLAN:
            run.planned_state = current_state(run.workspace)
        save(run, "Planning." if runner.phase == Phase.PLAN else "Restoring the plan in a second runner.")
    runner.save(update_fields=["nonce_hash", "token_hash", "claimed_at"])
    front = new_loopback_certificate(timezone.now())
    work = Work(
        token=token,
        phase=runner.phase,
        **{field: run.inputs[json_name(field)] for field in FROM_INPUTS},
        cloud_workspace=_cloud_workspace(run),
        own_hosts=own_hosts(),
        compare=run.inputs.get("compare", {}),
        engine=engine,
        identity=identity_of(run),
        variables=for_phase(run.inputs["variables"], runner.phase),
        # What only the apply gets comes with the call that begins it.
        credentials=credentials_for(run, Phase.PLAN, runner.phase),
        host_credentials=for_runner(run.workspace.tenant),
        known_hosts=settings.KNOWN_HOSTS,
        mirror={
            "hosts": settings.PROVIDER_HOSTS,
            "repacked": repacked.on_offer(),
            "pem": {"certificate": front.certificate.decode(), "key": front.key.decode()},
        },
        redact=_to_redact(run),
        marked_variables=_marked_variables(run),
        has_state=run.planned_state is not None,
        ignores_backend=ignores_backend(run),
        listed_outputs=listed_outputs(run),
        plan_only=run.plan_only,
        destroy=run.destroy,
        refresh_only=run.refresh_only,
        deleting=run.deleting,
        code_from=_code_from(run),
        generation=run.inputs_revision,
        in_pod=settings.IN_CLUSTER_MODE,
        targets=run.targets,
        replace=run.replace,
        plan_sha256=run.plan_sha256,
        fresh_apply=needs_fresh_runner(run),
        reviewed=_reviewed(run) if runner.phase == Phase.APPLY else {},
        allow_local_sources=settings.ALLOW_LOCAL_SOURCES,
        private_ca=settings.PRIVATE_CA,
        # Here and not in the Job, because a proxy's address can hold a password.
        proxies={kind: url for kind, url in getproxies_environment().items() if kind in ("http", "https", "no")},
        hold_seconds=run.workspace.spec.runner.hold_seconds,
        phase_seconds=phase_seconds(run),
        max_log_bytes=max(settings.MAX_LOG_BYTES - run.log_size, 0),
        max_bundle_bytes=settings.MAX_BUNDLE_BYTES,
        max_policy_plan_bytes=min(settings.MAX_POLICY_PLAN_BYTES, settings.MAX_STATE_BYTES // 2),
        max_state_bytes=settings.MAX_STATE_BYTES,
    )
    return work.as_json()


def code_for(runner: Runner) -> Blob:
    if runner.run.code_from_id:
        return earlier_code(runner)
    upload = upload_of(runner.run)
    if runner.ended_at or runner.phase != Phase.PLAN or upload is None or upload.blob is None:
        raise NotFound("No uploaded code is kept for this runner. Send it with `terrace apply`.")
    return upload.blob


def earlier_code(runner: Runner) -> Blob:
    """The bundle that this run plans instead of its source."""
    earlier = runner.run.code_from
    if runner.ended_at or runner.phase != Phase.PLAN or earlier is None or earlier.bundle is None:
        raise NotFound("The code of the last apply is not kept for this runner.")
    return earlier.bundle


def _code_from(run: Run) -> dict[str, Any]:
    """The bundle has that run's values, but neither their rank nor which are secret."""
    if (earlier := run.code_from) is None:
        return {}
    return {"number": earlier.number, "commit": earlier.commit, "variables": planned_origins(earlier)}


def _cloud_workspace(run: Run) -> str:
    """A second runner, a drift check and a deletion go on with the name that the code was planned under."""
    if planned := PlanFacts.of(run).workspace or (run.code_from and PlanFacts.of(run.code_from).workspace):
        return planned
    is_set = run.inputs["workspace"] != "default" or run.workspace.document.get("workspace")
    return str(run.inputs["workspace"]) if is_set else run.workspace.name


def _reviewed(run: Run) -> dict[str, Any]:
    facts = PlanFacts.of(run)
    return {
        "scripts": facts.scripts,
        "providers": {item.source: item.version for item in facts.providers},
        "backend": run.backend,
        "isPartial": run.is_partial,
        "options": facts.options.model_dump(by_alias=True),
        "hasJsonPlan": bool(run.plan_json_sha256),
    }


def _marked_variables(run: Run) -> list[str]:
    applied = run.workspace.runs.filter(IS_COMPLETE, status=Status.APPLIED).order_by("-number")
    return PlanFacts.stored(applied.values_list("plan_facts", flat=True).first() or {}).marked_variables


def _withheld(run: Run) -> set[str]:
    """What an earlier run may have had, and this one's plan must not get."""
    closed = [item for each in closed_sets(run.workspace) for item in each.variables if item.sensitive]
    return {
        piece for item in [*closed, *apply_only_credentials(run.workspace)] for piece in pieces_of(item.value or "")
    }


def _to_redact(run: Run) -> list[str]:
    """Secrets that may be in the state or the plan, though no input holds them any more."""
    known = [*(run.planned_state.secrets if run.planned_state else []), *(run.reported_secrets or [])]
    if run.workspace.external_state:
        # Terrace cannot search a backend's state, so it goes by the runs that wrote it.
        writers, withheld = run.workspace.runs.filter(BEGAN_TO_APPLY), _withheld(run)
        for secrets_of_run in writers.order_by("-number").values_list("reported_secrets", flat=True)[:EARLIER_RUNS]:
            known += set(secrets_of_run or []) - withheld
    return sorted(set(known))
