"""The values that a workspace takes from the outputs of others, and whether they have changed."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from django.db.models import BigIntegerField, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from terrace.core import exact_json
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import Conflict
from terrace.outputs.content import as_text, output_named
from terrace.outputs.models import OutputSet
from terrace.outputs.sensitivity import marked_for_set_edits
from terrace.outputs.sharing import shared_outputs
from terrace.runs.models import Run
from terrace.workspaces.graph import cycle_in_words, is_foreign, leading_back
from terrace.workspaces.models import Dependency, Share, Workspace
from terrace.workspaces.references import Document
from terrace_hcl.text import load_exact
from terrace_hcl.tfvars import from_json_value

# One wording for every cause, since each would tell something about another tenant.
NOT_SHARED = "does not exist or is not shared with this tenant"


@dataclass(frozen=True)
class UpstreamOutputs:
    """An upstream's outputs at one moment."""

    outputs: dict[str, dict[str, Any]]
    revision: int
    # None for a workspace of another tenant, of which nothing is known but what it shares.
    workspace: Workspace | None = None
    destroyed: bool = False

    @classmethod
    def of(cls, tenant_id: UUID, name: str) -> Self | None:
        """Another tenant's workspace always has an answer, so that the end of a share counts as a change."""
        if is_foreign(name):
            revision, outputs = shared_outputs(tenant_id, name)
            return cls(outputs, revision)
        found = OutputSet.objects.filter(workspace__tenant=tenant_id, workspace__name=name, workspace__deleted_at=None)
        stored = found.select_related("workspace").defer("workspace__secrets").first()
        if stored is None:
            return None
        outputs = marked_for_set_edits(stored.workspace, stored.outputs)
        return cls(outputs, stored.revision, stored.workspace, stored.destroyed)

    def output(self, key: str) -> dict[str, Any] | None:
        return self.outputs.get(output_named(self.workspace.spec, key) if self.workspace else key)

    def awaited_by(self, link: Dependency) -> str:
        """A shared output that the link has yet to get for the first time. One that it loses later fails the run."""
        lacking = (key for key in link.keys if key not in self.outputs)
        return "" if self.workspace or link.seen_digest is not None else next(lacking, "")

    def digest(self, link: Dependency) -> str:
        counted = {key: self.output(key) for key in link.keys} or self.outputs
        return hashlib.sha256(exact_json.dumps([self.destroyed, counted]).encode()).hexdigest()

    def differs_for(self, link: Dependency) -> bool:
        """A link that no run has used yet has nothing to differ from."""
        return link.seen_digest not in (None, self.digest(link))

    def mark_seen(self, link: Dependency, *, by_a_run: bool = False) -> None:
        link.seen_revision, link.seen_generation = self.revision, self.workspace.generation if self.workspace else 0
        if by_a_run or not self.awaited_by(link):
            link.seen_digest = self.digest(link)
        # An update, because the plan of a reader may have dropped the link meanwhile.
        seen = {field: getattr(link, field) for field in ("seen_revision", "seen_generation", "seen_digest")}
        Dependency.objects.filter(pk=link.pk).update(**seen)


def unseen_links() -> QuerySet[Dependency]:
    """Those whose upstream has moved since. Only reading finds them, so an upstream never locks its dependants."""
    upstream = OutputSet.objects.filter(
        workspace__tenant=OuterRef("workspace__tenant"),
        workspace__name=OuterRef("upstream"),
        workspace__deleted_at=None,
    )
    links = Dependency.objects.filter(workspace__deleted_at=None).alias(
        revision=Subquery(upstream.values("revision")), generation=Subquery(upstream.values("workspace__generation"))
    )
    share = Share.objects.filter(consumer=OuterRef("workspace__tenant__name")).at(OuterRef("upstream"))
    links = links.alias(share_revision=Coalesce(Subquery(share.values("pk")), 0, output_field=BigIntegerField()))
    has_other_share = Q(upstream__contains="/") & ~Q(seen_revision=F("share_revision"))
    return links.filter(Q(revision__gt=F("seen_revision")) | Q(generation__gt=F("seen_generation")) | has_other_share)


def awaited_share(workspace: Workspace) -> str:
    """What its runs wait for from other tenants, in words. Their runs and statuses play no part."""
    for link in workspace.dependencies.filter(upstream__contains="/", seen_digest__isnull=True).order_by("upstream"):
        if (offer := UpstreamOutputs.of(workspace.tenant_id, link.upstream)) and (key := offer.awaited_by(link)):
            return f"Waiting for the output {key} of {link.upstream}, which {NOT_SHARED}."
    return ""


@precompiled
def _unseen_by(workspace_id: UUID) -> QuerySet[Dependency]:
    return unseen_links().filter(workspace=workspace_id)


def changed_upstream(workspace: Workspace) -> str:
    """One whose outputs have changed, though the workspace has not been told yet."""
    for link in _unseen_by(workspace.id):
        if (outputs_now := UpstreamOutputs.of(workspace.tenant_id, link.upstream)) and outputs_now.differs_for(link):
            return link.upstream
    return ""


def take_values(run: Run, fallback: Run | None) -> None:
    """Put the upstreams' outputs into the run's inputs. Call under the tenant's lock."""
    workspace = run.workspace
    upstreams = {name: UpstreamOutputs.of(workspace.tenant_id, name) for name in run.inputs.get("dependsOn", [])}
    if upstreams and not run.plan_only:
        for link in workspace.dependencies.all():
            if outputs_now := upstreams.get(link.upstream):
                outputs_now.mark_seen(link, by_a_run=True)
        if not run.destroy and (upstream := leading_back(workspace, filter(is_foreign, upstreams))):
            raise Conflict(f"A dependencyRef {cycle_in_words(upstream)}. Remove it, or end the share.")
    earlier = [entry for entry in fallback.inputs["variables"] if "dependency" in entry] if fallback else []
    for entry in (entry for entry in run.inputs["variables"] if "dependency" in entry):
        name, key = entry["dependency"]["workspace"], entry["dependency"]["key"]
        if (outputs_now := upstreams[name]) and (output := outputs_now.output(key)):
            entry |= _as_value(entry, output)
        elif same := next((item for item in earlier if _is_same_link(item, entry)), None):
            entry |= same
        else:
            cause = NOT_SHARED if is_foreign(name) else "is missing or null"
            raise Conflict(f"The variable {entry['key']} needs the output {key} of {name}, which {cause}.")


def _as_value(entry: Document, output: dict[str, Any]) -> Document:
    value, sensitive = output["value"], entry["sensitive"] or output["sensitive"]
    # A retry starts from this entry, and its output may have another type by then.
    asked = entry.setdefault("hclAsked", entry["hcl"])
    if entry["environmentVariable"] or isinstance(value, str):
        return {"value": as_text(value), "hcl": asked, "sensitive": sensitive}
    typed = from_json_value(entry["key"], load_exact(exact_json.dumps(value)))
    return {"value": typed.value, "hcl": typed.hcl, "sensitive": sensitive}


def _is_same_link(one: Document, other: Document) -> bool:
    return all(one[field] == other[field] for field in ("key", "environmentVariable", "dependency"))
