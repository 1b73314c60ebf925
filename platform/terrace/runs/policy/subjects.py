"""What a set makes of a run, and what its policies are told about it."""

import logging
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError

from terrace.blobs.models import Blob
from terrace.policies.evaluation import WHOLE_SET, Subject, evaluate, failure
from terrace.policies.queries import Query
from terrace.policies.results import Result
from terrace.policies.specs import BINDING, PolicySetSpec
from terrace.runs.artifacts.plans import PlanFacts, PlanOptions
from terrace.runs.artifacts.provenance import variables_of
from terrace.runs.models import Run
from terrace.runs.phases import needs_fresh_runner
from terrace_protocol.hcp_names import tags_of
from terrace_protocol.tasks import TASKS_OF_SECOND_RUNNER, scripts_for

REPLACED_APPLY = "A script replaces the apply step, so the run could apply something other than the judged plan."
PRIVILEGED_HOOK = "A hook gets the apply's own credentials, so it could apply something other than the judged plan."

logger = logging.getLogger(__name__)


class JudgedRun:
    """Reads the plan once for all sets."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def results(self, spec: PolicySetSpec, queries: list[dict[str, Any]]) -> list[Result]:
        try:
            if self._subject is None:
                return [failure(spec, self._lack_of_plan())]
            results = evaluate(spec, [Query.model_validate(query) for query in queries], self._subject)
        except (OSError, DatabaseError):
            raise
        except Exception:
            # Trying again would fail the same way, and hold up the tenant's later plans.
            logger.exception("Run %s could not be judged.", self.run.id)
            return [failure(spec, "Terrace failed to judge the plan. The worker's log has the cause.")]
        if spec.enforcement in BINDING and not spec.allow_replaced_apply and (hook := self._hook_that_can_apply()):
            results.append(Result(policy=WHOLE_SET, enforcement="overridable", result="deny", messages=[hook]))
        return results

    @cached_property
    def _subject(self) -> Subject | None:
        blob = Blob.objects.filter(pk__in=[self.run.plan_json_id]).first()
        return Subject(blob.read(), _context(self.run), _hcp_run(self.run)) if blob else None

    def _lack_of_plan(self) -> str:
        size, limit = PlanFacts.of(self.run).json_bytes, settings.MAX_POLICY_PLAN_BYTES
        if size > limit:
            return f"The JSON plan has {size:,} bytes, over the limit of {limit:,} (TERRACE_MAX_POLICY_PLAN_BYTES)."
        return "Terrace does not have this run's JSON plan. Plan again."

    def _hook_that_can_apply(self) -> str:
        """Where the plan has the same credentials as the apply, its own code can do whatever another hook could."""
        run, tasks = self.run, self.run.pod.get("tasks", [])
        if not PlanFacts.of(run).has_changes:
            return ""
        if scripts_for(tasks, ["apply"], deleting=run.deleting):
            return REPLACED_APPLY
        has_hook = scripts_for(tasks, TASKS_OF_SECOND_RUNNER, deleting=run.deleting)
        return PRIVILEGED_HOOK if has_hook and needs_fresh_runner(run) else ""


def _options(run: Run) -> PlanOptions:
    """An encrypted plan does not tell those that the run was queued with."""
    planned = PlanFacts.of(run).options
    queued = {"destroy": run.destroy, "refresh_only": run.refresh_only, "targets": run.targets, "replace": run.replace}
    return planned.model_copy(update={name: getattr(planned, name) or value for name, value in queued.items()})


def _context(run: Run) -> dict[str, Any]:
    workspace = run.workspace
    return {
        "tenant": workspace.tenant.name,
        "workspace": {"name": workspace.name, "labels": workspace.spec.labels, "spec": workspace.document},
        "run": {
            "id": str(run.id),
            **_options(run).model_dump(by_alias=True),
            "planOnly": run.plan_only,
            "trigger": run.trigger,
            "actor": run.actor,
            "commit": run.commit,
        },
    }


def _hcp_run(run: Run) -> dict[str, Any]:
    """In HCP Terraform's words. The tenant is the organization, and the namespace the project."""
    workspace, spec, options = run.workspace, run.workspace.spec, _options(run)
    return {
        "id": str(run.id),
        "created_at": run.created_at.isoformat(),
        "created_by": run.actor,
        "message": run.message,
        "commit_sha": run.commit,
        "is_destroy": options.destroy,
        "refresh": True,
        "refresh_only": options.refresh_only,
        "replace_addrs": options.replace or None,
        "target_addrs": options.targets or None,
        "speculative": run.plan_only,
        "variables": {
            key.removeprefix("env:"): {
                "category": "env" if key.startswith("env:") else "terraform",
                "sensitive": entry["sensitive"],
            }
            for key, entry in variables_of(run).items()
            if entry["source"] not in ("", "default")
        },
        "organization": {"name": workspace.tenant.name},
        "project": {"id": workspace.namespace, "name": workspace.namespace},
        "workspace": {
            "id": str(workspace.id),
            "name": workspace.name,
            "created_at": workspace.created_at.isoformat(),
            "execution_mode": "remote",
            "auto_apply": not workspace.approval_rule.required,
            "tags": tags_of(spec.labels),
            "working_directory": spec.git.path if spec.git else "",
            "vcs_repo": {"identifier": spec.git.url, "branch": spec.git.ref} if spec.git else None,
        },
    }
