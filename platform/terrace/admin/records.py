"""What the admin only reads: runs and the audit log."""

import json
from itertools import islice

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from terrace.accounts.authentication import user_of
from terrace.accounts.models import User
from terrace.admin.base import ActionAdmin, link
from terrace.admin.workspaces import badge
from terrace.audit.models import Event
from terrace.audit.schemas import AuditEvent
from terrace.audit.search import RUN_ID, matching, split_run_number
from terrace.audit.sentences import sentence_of
from terrace.core import exact_json
from terrace.outputs.actions import read_outputs
from terrace.runs.models import Run
from terrace.runs.public import read_plan
from terrace.ui.templatetags.wording import run_status

MOST_CHANGES = 200


class Runs(ActionAdmin[Run]):
    shows, noun, plural = Run, "run", "Runs"
    purpose = "Read-only: each run with its masked plan, its approvals and its workspace's outputs."
    details_template = "admin/terrace/run.html"
    list_display = ("__str__", "tenant", "state", "actor", "created_at")
    list_filter = ("workspace__tenant", "status")
    further_lookups = ("workspace",)
    search_fields = ("workspace__name", "actor", "commit", "message")
    ordering = ("-created_at",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return Run.objects.visible_to(user_of(request))

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Run], search_term: str
    ) -> tuple[QuerySet[Run], bool]:
        """Also by the label that the list shows, such as `app run 7`, and by the beginning of an id."""
        words, number = split_run_number(search_term.strip())
        found, may_repeat = super().get_search_results(request, queryset, words)
        if RUN_ID.fullmatch(words):
            found |= queryset.filter(pk__istartswith=words)
        return found if number is None else found.filter(number=number), may_repeat

    def tenant(self, run: Run) -> str:
        return str(run.workspace.tenant)

    @admin.display(description="Status", ordering="status")
    def state(self, run: Run) -> str:
        return badge(run.status, run_status(run))

    def facts(self, row: Run) -> dict[str, object]:
        return {
            "Status": self.state(row),
            "Why": row.status_message,
            "Workspace": str(row.workspace) if row.workspace.deleted_at else link(row.workspace),
            "Started by": f"{row.actor} ({row.trigger})",
            "Message": row.message,
            "Commit": row.commit,
            "Plan digest": row.plan_digest,
            "Created": row.created_at,
            "Finished": row.finished_at,
            "Log and decision": format_html('<a href="{}">Open the run page</a>', reverse("run", args=[row.pk])),
        }

    def details(self, row: Run, user: User) -> dict[str, object]:
        plan = read_plan(row) if row.changes_id else None
        outputs = read_outputs(row.workspace, reveal=False, acting_user=user)
        return {
            "plan": plan,
            "changes": list(islice(plan.changes(), MOST_CHANGES)) if plan else [],
            "approvals": row.approvals.select_related("user"),
            "outputs": [(name, each["sensitive"], exact_json.dumps(each["value"])) for name, each in outputs.items()],
        }


class Events(ActionAdmin[Event]):
    shows, noun, plural = Event, "audit event", "Audit log"
    purpose = "Read-only: who did what and when, in this admin and everywhere else."
    list_display = ("what", "action", "tenant", "at")
    search_fields = ("action", "target", "actor", "tenant")
    ordering = ("-id",)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Event], search_term: str
    ) -> tuple[QuerySet[Event], bool]:
        return matching(queryset, search_term).prefetch_related("changes"), False

    def what(self, row: Event) -> str:
        return sentence_of(row)

    def title(self, row: Event) -> str:
        return f"{row.action} {row.target}"

    def facts(self, row: Event) -> dict[str, object]:
        event = AuditEvent.of(row).as_json()
        facts = {"What": event["sentence"], "When": row.at, "Who": row.actor, "Tenant": row.tenant}
        return facts | {"Changes": _as_block(event["changes"]), "Details": _as_block(row.details)}


def _as_block(value: object) -> str:
    return format_html('<pre class="value">{}</pre>', json.dumps(value, indent=2, ensure_ascii=False)) if value else ""
