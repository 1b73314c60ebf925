"""The engine, providers and modules that a workspace was applied with, by what its runs have recorded."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from django.db.models import Q

from terrace.inventory.masking import Mask, one_line
from terrace.inventory.models import Kind
from terrace.inventory.sources import own_source, split_source
from terrace.runs.models import Kind as RunKind
from terrace.runs.models import Run
from terrace.runs.models.run import IS_COMPLETE
from terrace.runs.public import PlanFacts, applied_runs
from terrace.workspaces.models import Workspace
from terrace_hcl.git_sources import FULL_ID
from terrace_hcl.lock_files import BUILT_IN
from terrace_protocol.work import WRAPPED_CALL

# Of each kind, for each run.
MOST = 1000
LONGEST_SOURCE = 4000


class Use(NamedTuple):
    kind: str
    source: str
    version: str = ""
    commit: str = ""
    call: str = ""
    partial: bool = False

    @property
    def words(self) -> str:
        other_name = "opentofu" if (self.kind, self.source) == (Kind.ENGINES, "tofu") else ""
        return " ".join(filter(None, (self.source, self.version, self.commit, self.call, other_name))).casefold()


def runs_in_effect(workspace: Workspace) -> list[Run]:
    """The last complete run, and then the last one since that applied only a part of its code."""
    ended = applied_runs(workspace).filter(kind=RunKind.APPLY, finished_at__isnull=False).exclude(engine_version="")
    ended = ended.filter(IS_COMPLETE | Q(applier_id__isnull=False, refresh_only=False))
    ended = ended.defer("provenance", "diagnostics", "leftovers")
    if (last := ended.first()) is None:
        return []
    complete = None if last.is_complete else ended.filter(IS_COMPLETE).first()
    return [complete, last] if complete and not complete.destroy else [last]


def uses_of(runs: list[Run], in_state: Iterable[str], mask: Mask) -> list[Use]:
    """`in_state` are the providers of the resources. One that no run has installed has no version."""
    found: dict[Use, bool] = {}
    for run in runs:
        for use in in_run(run):
            found.setdefault(_masked(use, mask), not run.is_complete)
    # The two engines have different hosts for the same provider.
    installed = {use.source.partition("/")[2] for use in found if use.kind == Kind.PROVIDERS}
    others = {name for name in in_state if name and not name.startswith(BUILT_IN)}
    for source in sorted(name for name in others if name.partition("/")[2] not in installed)[:MOST]:
        found[Use(Kind.PROVIDERS, source)] = False
    uses = (use._replace(partial=partial) for use, partial in found.items())
    return sorted(uses, key=lambda use: (use.kind, use.call, use.source, use.partial))


def in_run(run: Run) -> Iterator[Use]:
    facts, source = PlanFacts.of(run), run.inputs["source"]
    yield Use(Kind.ENGINES, run.engine, run.engine_version)
    for provider in facts.providers[:MOST]:
        yield Use(Kind.PROVIDERS, provider.source, provider.version)
    modules, is_wrapped = facts.modules[:MOST], "module" in source
    # Inline code and an upload have no address, and a run of an older release has recorded no modules.
    address, ref = own_source(source)
    if address and not (is_wrapped and any(module.name == WRAPPED_CALL for module in modules)):
        yield Use(Kind.MODULES, address, ref or run.commit[:12], run.commit)
    for module in (module for module in modules if len(module.source) <= LONGEST_SOURCE):
        address, ref = split_source(module.source)
        commit = module.version if FULL_ID.fullmatch(module.version) else ""
        version = ref or commit[:12] or module.version
        call = module.name
        if is_wrapped:
            call = "" if call == WRAPPED_CALL else call.removeprefix(f"{WRAPPED_CALL}.")
        yield Use(Kind.MODULES, address, version, commit, call)


def _masked(use: Use, mask: Mask) -> Use:
    # A module's source and ref can be made from variables. The others come from the engine and its lock file.
    clean = mask.text if use.kind == Kind.MODULES else one_line
    return use._replace(source=clean(use.source), version=clean(use.version), call=one_line(use.call))
