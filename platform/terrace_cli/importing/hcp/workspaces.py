"""Copies one workspace. Each step looks at what is there first, so that a later import goes on where this stopped."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from terrace.tenants.approval import ApprovalPolicy
from terrace_cli.api.client import Document
from terrace_cli.importing.hcp.destination import (
    DIGEST,
    ID,
    STATE,
    STATE_PENDING,
    Destination,
    digest_of,
    is_outdated,
    is_pending,
    with_entered_values,
)
from terrace_cli.importing.hcp.hcp_api import HcpRefused
from terrace_cli.importing.hcp.organization import HcpWorkspace, Organization, Row
from terrace_cli.importing.hcp.report import Item, Stopped
from terrace_cli.importing.hcp.sets import note_awaited
from terrace_cli.importing.hcp.settings import folder_of
from terrace_cli.importing.hcp.variables import placeholder

# The reasons of the locks in HCP and in Terrace. A later import knows its own by them.
LOCK_REASON, COPYING = "Moved to Terrace", "Copying the state from HCP"
PENDING = placeholder(STATE_PENDING, "Run `terrace import hcp --apply` again. It removes this once the state is here.")


class WorkspaceCopy:
    def __init__(self, source: HcpWorkspace, organization: Organization, destination: Destination, item: Item) -> None:
        self._source, self._organization, self._api = source, organization, organization.api
        self._destination, self._item, self._path = destination, item, f"workspaces/{item.name}/"
        # The spec in Terrace. Empty until the workspace exists.
        self._current: Document = destination.workspaces.get(item.name, {})
        policy = ApprovalPolicy.stored(destination.spec.get("approval", {}))
        self._required = policy.rule_for(destination.namespace, item.name).required

    def copy(self, spec: Document, *, lock: bool, auto_apply: bool) -> None:
        if lock:
            self._lock_source()
        # Again, since a run may have ended before the lock.
        state = self._organization.current_state(self._source)
        if state and self._current.get("labels", {}).get(STATE, "").partition(" ")[0] == state.id:
            state = None
        with ExitStack() as downloads:
            file = downloads.enter_context(self._download(state)) if state and self._destination.writes else None
            is_new, was_pending = not self._current, is_pending(self._current)
            if is_new:
                self._create(spec)
            else:
                self._update(spec)
            if state:
                self._copy_state(state, file, is_new=is_new)
        if is_new or was_pending:
            self._release()
        elif state:
            self._plan_again()
        note_awaited(self._current, self._item)
        self._restore_auto_apply(is_asked=auto_apply and lock and not (is_new or state))
        self._copy_code(is_new=is_new)

    def _lock_source(self) -> None:
        path = f"workspaces/{self._source.id}"
        if not self._source["locked"]:
            try:
                if self._destination.writes:
                    self._api.post(f"{path}/actions/lock", {"reason": LOCK_REASON})
                self._item.done.append("lock in HCP")
                return
            except HcpRefused as refusal:
                if refusal.status != 409:
                    raise
        # Any other lock may belong to an apply that is still changing the state.
        now = Row(self._api.get(path)["data"])
        if "locked-reason" in now.raw["attributes"]:
            is_ours = now["locked-reason"] == LOCK_REASON
        else:
            is_ours = now.related_id("locked-by") == self._api.get("account/details")["data"]["id"]
        if not (now["locked"] and is_ours):
            raise Stopped("A run or a person holds its lock in HCP. Import again once that lock is gone.")

    @contextmanager
    def _download(self, state: Row) -> Iterator[IO[bytes]]:
        if not (link := state["hosted-state-download-url"]):
            raise Stopped("HCP offers no download of its state. The token may lack the right to read it.")
        with self._api.download(link, "the state") as file:
            yield file

    def _create(self, spec: Document) -> None:
        labels = spec.get("labels", {}) | {ID: f"{self._source.id} {self._item.name}", DIGEST: digest_of(spec)}
        self._current = spec | {"labels": labels, "suspend": True, "variables": [*spec.get("variables", []), PENDING]}
        # Every plan waits at first. Without auto-apply it always does, even if the tenant relaxes its rule.
        if self._required == 0 or (self._required == 1 and not self._source["auto-apply"]):
            self._current["approval"] = {"required": 1}
        self._destination.write("POST", "workspaces/", {"name": self._item.name, "spec": self._current})
        self._item.done.append("create")

    def _update(self, spec: Document) -> None:
        current = self._refresh()
        if not is_outdated(current, current["labels"].get(DIGEST, ""), spec, self._item):
            return
        marks = {key: value for key, value in current["labels"].items() if key in (ID, STATE)}
        self._current = spec | {field: current[field] for field in ("suspend", "approval") if field in current}
        self._current["labels"] = spec.get("labels", {}) | marks | {DIGEST: digest_of(spec)}
        self._current["variables"] = with_entered_values(spec, current) + [PENDING] * is_pending(current)
        self._destination.write("PUT", self._path, {"spec": self._current})
        self._item.done.append("update")

    def _copy_state(self, state: Row, file: IO[bytes] | None, *, is_new: bool) -> None:
        if file:
            # So that no apply ends between the look at Terrace's state and the upload.
            if (self._destination.get(f"{self._path}lock/")["lock"] or {}).get("reason") != COPYING:
                self._destination.write("POST", f"{self._path}lock/", {"reason": COPYING})
            try:
                self._check_not_newer(state)
                version = self._destination.send("POST", f"{self._path}state-versions/", file, "application/json")
            finally:
                self._destination.write("POST", f"{self._path}unlock/", {})
            self._patch({"labels": {STATE: f"{state.id} {version['number']}"}})
        elif not is_new:
            self._check_not_newer(state)
        self._item.done.append(f"copy the state (serial {state['serial']})")

    def _check_not_newer(self, state: Row) -> None:
        """A serial cannot tell which is newer once both sides have written."""
        versions = self._destination.rows(f"{self._path}state-versions/")
        here = next((version for version in versions if not version["setAside"]), None)
        copied = self._current["labels"].get(STATE, "").partition(" ")[2]
        # With the same serial, Terrace takes only the same file: an import that stopped before it set the label.
        if here and str(here["number"]) != copied and here["serial"] != state["serial"]:
            raise Stopped(
                f"Terrace has a state of its own (serial {here['serial']}), so HCP's (serial {state['serial']}) is "
                "not copied. If HCP's is the right one, send it with `terrace state push --force`."
            )

    def _release(self) -> None:
        variables = [row for row in self._refresh().get("variables", []) if row["key"] != STATE_PENDING]
        self._patch({"suspend": None, "variables": variables or None})
        self._item.done.append("resume")

    def _plan_again(self) -> None:
        if self._current.get("upload"):
            self._item.note("todo", "", "HCP has applied since the last import. Send its current code with a plan.")
        elif self._current.get("autoPlan", True) and not self._current.get("suspend"):
            self._destination.write("POST", f"{self._path}runs/", {})

    def _restore_auto_apply(self, *, is_asked: bool) -> None:
        if not self._source["auto-apply"] or self._source.is_local:
            return
        if self._required:
            self._item.note("todo", "auto-apply", "The tenant's approval rules make its plans wait. Add a rule for it.")
        elif self._current.get("approval") == {"required": 1}:
            if is_asked and self._is_ready():
                self._patch({"approval": None})
                self._item.done.append("restore auto-apply")
            else:
                advice = "Once it is Ready and you have seen its plan, import again with --lock and --auto-apply."
                self._item.note("todo", "auto-apply", f"Its plans wait for a person for now. {advice}")

    def _is_ready(self) -> bool:
        conditions = self._destination.get(self._path)["status"]["conditions"]
        return any((item["type"], item["status"]) == ("Ready", "True") for item in conditions)

    def _copy_code(self, *, is_new: bool) -> None:
        """Without a repository, the code that HCP last got is all there is to make a first plan from."""
        if not self._current.get("upload") or self._source.is_local:
            return
        if not is_new and (self._current.get("suspend") or any(self._destination.rows(f"{self._path}runs/"))):
            return
        if not (code := self._source.related_id("current-configuration-version")):
            self._item.note("todo", "upload", "HCP has no code for it. Send some with `terrace apply`.")
            return
        if self._destination.writes:
            try:
                with self._api.download(f"configuration-versions/{code}/download", "its code") as file:
                    path, folder = f"{self._path}uploads/", folder_of(self._source)
                    upload = self._destination.send("POST", path, file, "application/gzip", {"path": folder})
            except HcpRefused as refusal:
                self._item.note("todo", "upload", f"{refusal} Send the code with `terrace apply`.")
                return
            self._destination.write("POST", f"{self._path}runs/", {"upload": upload["id"]})
        self._item.done.append("copy the code")

    def _refresh(self) -> Document:
        if self._destination.writes:
            self._current = self._destination.get(self._path)["spec"]
        return self._current

    def _patch(self, spec: Document) -> None:
        self._destination.write("PATCH", self._path, {"spec": spec})
        self._refresh()
