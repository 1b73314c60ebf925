"""Shows the saved plan again, and compares it with what people and policies saw."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from terrace_hcl.lock_files import NAME
from terrace_hcl.text import load_exact
from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.cli import Engine
from terrace_runner.engine.front import Front
from terrace_runner.engine.lock_file import LockFile
from terrace_runner.engine.mirror import provider_mirror
from terrace_runner.engine.state import providers_in
from terrace_runner.engine.unpacked import Unpacked
from terrace_runner.errors import Failed
from terrace_runner.fresh.comparison import difference_in_json, difference_in_rows, options_fit
from terrace_runner.plan.document import Plan, prior_resources, resources_in, without_new_marks
from terrace_runner.plan.saved_plan import is_partial, options_of
from terrace_runner.plan.triggers import Triggers
from terrace_runner.reporting.log import Log

NOT_REVIEWED = "The saved plan is not the one that was reviewed"


class PlanCheck:
    def __init__(self, work: Work, folders: Folders, server: Server, engine: Engine, log: Log) -> None:
        self._work, self._folders, self._server, self._engine, self._log = work, folders, server, engine, log
        self._judged: Plan | None = load_exact(self._fetch("json-plan")) if work.reviewed["hasJsonPlan"] else None

    def show(self) -> bytes:
        """In an empty folder, so that the engine reads nothing else of the bundle. It leaves the providers for init."""
        root, folder = self._folders.main.resolve(), self._folders.root / "check"
        folder.mkdir()
        if required := self._providers(LockFile.of(root)):
            shutil.copyfile(root / NAME, folder / NAME)
            (folder / "main.tf.json").write_text(json.dumps({"terraform": {"required_providers": required}}))
            unpacked = Unpacked(self._work, self._folders, self._server, self._engine, folder)
            front = Front(self._server, self._folders, self._log, unpacked, fresh=False)
            with front, provider_mirror(self._work, self._folders, front) as environment:
                self._engine.install_providers(folder, environment)
            (folder / "main.tf.json").unlink()
        printed = self._engine.show_plan(folder)
        if (providers := folder / ".terraform" / "providers").exists():
            (root / ".terraform").mkdir(exist_ok=True)
            providers.rename(root / ".terraform" / "providers")
        return printed

    def compare(self, plan: Plan) -> None:
        plan_file, reviewed = self._folders.plan_file, self._work.reviewed
        does_less = is_partial(plan_file, {}, "", destroy=self._work.destroy) > reviewed["isPartial"]
        if does_less or not options_fit(reviewed["options"], options_of(plan_file, {})):
            raise Failed(f"{NOT_REVIEWED}: it was made with other options.")
        shown = load_exact(self._fetch("plan"))
        # A plan that changes only what the state records is reported without the updates that only add a mark.
        if (place := self._difference(shown, plan)) and self._difference(shown, without_new_marks(plan)):
            raise Failed(f"{NOT_REVIEWED}: it differs in {place}.")
        self._log.write("The saved plan is the one that was reviewed.\n")

    def _difference(self, shown: dict[str, Any], plan: Plan) -> str:
        triggers = Triggers(plan, self._engine, self._folders.main.resolve())
        if place := difference_in_rows(shown, plan, triggers.of):
            return place
        field = "" if self._judged is None else difference_in_json(self._judged, plan)
        return field and f"the {field} that policies judge"

    def _providers(self, lock: LockFile) -> dict[str, dict[str, str]]:
        """Showing a plan starts its providers, so only those that policies saw are installed."""
        versions = self._work.reviewed["providers"]
        if {source: version or "" for source, version in lock.versions.items()} != versions:
            raise Failed(f"{NOT_REVIEWED}: it has other providers.")
        # Older engines give only the short name of a provider that no resource uses.
        has_full_names = self._engine.program.since(terraform=(1, 2), tofu=(1, 0))
        named = None if self._judged is None else set(self._named_in(self._judged))
        return {
            f"p{number}": {"source": source, "version": version}
            for number, (source, version) in enumerate(versions.items())
            if named is None or named & {source, *([] if has_full_names else [source.rpartition("/")[2]])}
        }

    def _named_in(self, judged: Plan) -> Iterator[str]:
        """Where a policy looks for them, and in the state, which no plan can write if Terrace keeps it."""
        for config in (judged.get("configuration", {}).get("provider_config") or {}).values():
            yield config.get("full_name") or config["name"].rpartition("/")[2]
        resources = [*resources_in(judged)]
        if self._work.reviewed["backend"] != "local":
            resources += [*judged.get("resource_drift", []), *prior_resources(judged)]
        elif self._work.has_state:
            yield from providers_in(self._fetch("state"))
        yield from (resource["provider_name"] for resource in resources)

    def _fetch(self, path: str) -> bytes:
        with tempfile.TemporaryFile(dir=self._folders.root) as file:
            self._server.download(path, file)
            return file.read()
