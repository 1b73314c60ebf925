"""Writes a custom resource's status, with an Event for each condition that changes."""

import logging
import uuid

from django.utils import timezone

from terrace.cluster.client import EVENTS, RESOURCE_KINDS, TERRAFORMS, ClusterError, Object
from terrace.cluster.labels import MANAGED
from terrace.core.conditions import condition, timestamp

UNEVENTFUL = {"Pending", "NoOutputs", "NoRun", "NotChecked"}
logger = logging.getLogger(__name__)


def write_status(live: Object, status: Object) -> Object:
    """`status` must describe the generation in `live`: the write fails if the resource has changed since."""
    generation = live["metadata"]["generation"]
    before = {item["type"]: item for item in live.get("status", {}).get("conditions", [])}
    conditions = []
    for item in status["conditions"]:
        old = before.get(item["type"], {})
        since = old.get("lastTransitionTime") if old.get("status") == item["status"] else None
        conditions.append(
            {**item, "lastTransitionTime": since or timestamp(timezone.now()), "observedGeneration": generation}
        )
    wanted = {**status, "conditions": conditions, "observedGeneration": generation}
    if live.get("status") == wanted:
        return live
    live = RESOURCE_KINDS[live["kind"]].replace({**live, "status": wanted}, "status")
    for item in conditions:
        old, is_bad = before.get(item["type"], {}), _is_bad(item)
        is_news = old.get("reason") != item["reason"] or (is_bad and old.get("message") != item["message"])
        if is_news and item["reason"] not in UNEVENTFUL:
            emit(live, item["reason"], item["message"], warning=is_bad)
    return live


def _is_bad(item: Object) -> bool:
    return item["reason"] in ("Drifted", "CheckFailed") if item["type"] == "Drifted" else item["status"] == "False"


def write_refusal(live: Object, reason: str, message: str) -> Object:
    """For a resource that has no row. The rest of its status stays: it tells whether it has run elsewhere."""
    status = {**live.get("status", {}), "conditions": [condition("Ready", False, reason, message).as_json()]}
    if live["kind"] == TERRAFORMS.name:
        status |= {"runStatus": "Failed", "message": message}
    return write_status(live, status)


def emit(about: Object, reason: str, message: str, *, warning: bool, once: bool = False) -> None:
    """An Event is a courtesy, so a failure to write one is only logged."""
    metadata, now = about["metadata"], timestamp(timezone.now())
    name = f"terrace-{reason.lower()}-{metadata['uid'] if once else uuid.uuid4()}"
    subject = {field: metadata[field] for field in ("name", "namespace", "uid") if field in metadata}
    event = EVENTS.manifest(
        metadata.get("namespace", "default"),
        name,
        MANAGED,
        involvedObject={"apiVersion": about["apiVersion"], "kind": about["kind"], **subject},
        type="Warning" if warning else "Normal",
        reason=reason,
        message=message[:1000],
        source={"component": "terrace"},
        firstTimestamp=now,
        lastTimestamp=now,
        count=1,
    )
    try:
        EVENTS.create_once(event)
    except ClusterError as error:
        logger.warning("The event %s about %s is lost: %s", reason, metadata["name"], error)
