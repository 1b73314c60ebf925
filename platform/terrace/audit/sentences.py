"""Says each event in a sentence. Only people read these: scripts go by `action` and `details`."""

from collections import defaultdict

from terrace.audit.models import KUBERNETES, SYSTEM, Change, Event, Verb

NAMED = 3
ACTORS = {SYSTEM: "Terrace", KUBERNETES: "A change in Kubernetes"}
NOUNS = {
    "workspace": "workspace",
    "set": "variable set",
    "policy_set": "policy set",
    "tenant": "tenant",
    "user": "user",
    "channel": "notification channel",
    "credential": "credential",
    "service_account": "service account",
}
VERBS = {"create": "created", "update": "changed", "delete": "deleted"}
# Beside `actor`, `target` and `run`, a sentence may name those of the event's details that it has always had.
SENTENCES = {
    **{
        f"{kind}.{action}": f"{{actor}} {verb} the {noun} {{target}}"
        for kind, noun in NOUNS.items()
        for action, verb in VERBS.items()
    },
    "workspace.begin_deletion": "{actor} began to delete the workspace {target} and destroy its resources",
    "workspace.keep": "{actor} called off the deletion of the workspace {target}",
    "workspace.abandon": "{actor} deleted the workspace {target} and abandoned its resources",
    "workspace.lock": "{actor} locked the workspace {target}",
    "workspace.unlock": "{actor} unlocked the workspace {target}",
    "workspace.force_unlock": "{actor} broke the lock that {holder} held on the workspace {target}",
    "bulk.start": "{actor} began to {deed}",
    "bulk.stop": "{actor} stopped a bulk action that had yet to {deed}",
    "run.queue": "{actor} queued {run}",
    "run.approve": "{actor} approved {run}",
    "run.confirm": "{actor} said yes to {run} on the command line",
    "run.judge": "{actor} judged {run} by the policy set {set}",
    "run.override": "{actor} overrode the denial of {run} by {set_names}",
    "run.rejected": "{actor} rejected {run}",
    "run.apply": "{actor} began to apply {run}",
    "run.applied": "{actor} applied {run}",
    "run.planned": "{actor} planned {run}",
    "run.no_changes": "{actor} found no changes in {run}",
    "run.cancel": "{actor} asked {run} to stop applying",
    "run.canceled": "{actor} canceled {run}",
    "run.force_stop": "{actor} stopped {run} by force",
    "run.superseded": "{Run} was superseded",
    "run.failed": "{Run} failed",
    "run.interrupted": "{Run} was interrupted",
    "run.acknowledge": "{actor} acknowledged the interruption of {run}",
    "run.comment": "{actor} commented on {run}",
    "drift.drifted": "{actor} found drift in {target}",
    "drift.clean": "{actor} found that {target} matches its code again",
    "drift.unhealthy": "{actor} found a failing check block in {target}",
    "drift.failed": "{actor} could not check {target} for drift",
    "state.save": "{actor} saved version {version} of the state of {target}",
    "state.set_aside": "{actor} set a state of {target} aside as version {version}",
    "state.restore": "{actor} restored version {restoredFrom} of the state of {target}",
    "state.download": "{actor} downloaded version {version} of the state of {target}",
    "state.compare": "{actor} compared the values in two versions of the state of {target}",
    "state.prune": "{actor} removed the old version {version} of the state of {target}",
    "state.refuse": "{actor} sent a state for {target}, which was refused",
    "state.adopt": "{actor} adopted the state of {target} from the Secret {secret}",
    "state.source_changed": "The Secret {secret} changed after {target} had adopted its state",
    "outputs.reveal": "{actor} revealed the sensitive outputs of {target}",
    "outputs.take_over": "{actor} let {target} take over the Secret {secret}",
    "outputs.restart": "{actor} restarted the workloads that use the {object} of {target}",
    "outputs.adopt": "{actor} took over the Secret {secret} for {target}",
    "code.upload": "{actor} uploaded code to {target}",
    "code.adopt": "{actor} made an upload the code of {target}",
    "module.publish": "{actor} published version {version} of the module {target}",
    "module.update": "{actor} changed who may use the module {target}",
    "module.delete_version": "{actor} deleted version {version} of the module {target}",
    "module.delete": "{actor} deleted the module {target}",
    "member.add": "{actor} added {target} with the {role} role",
    "member.update": "{actor} gave {target} the {role} role",
    "member.remove": "{actor} removed the member {target}",
    "member.role_by_group": "The sign-on groups of {target} changed their role",
    "channel.test": "{actor} tested the notification channel {target}",
    "channel.resend": "{actor} sent a notification to {target} again",
    "git_webhook.create": "{actor} created the git webhook of {target}",
    "git_webhook.rotate": "{actor} replaced the secret of the git webhook of {target}",
    "git_webhook.delete": "{actor} deleted the git webhook of {target}",
    "token.create": "{actor} created the token {name} for {target}",
    "token.revoke": "{actor} revoked the token {name} of {target}",
    "user.sign_in": "{actor} signed in",
    "user.sign_in_failed": "Someone failed to sign in as {target}",
    "user.change_password": "{actor} changed their password",
    "user.admin_by_group": "The sign-on groups of {target} changed whether they administer the platform",
    "platform.restore": "{actor} found that its database was restored",
    "platform.rotate_identity_key": "{actor} brought forward the identity signing key {target}",
    "platform.withdraw_identity_keys": "{actor} withdrew the identity signing keys {target}",
    "platform.rotate_key": "{actor} encrypted every secret again with the key {target}",
    "demo.add": "{actor} added the demo",
    "demo.finish": "{actor} finished setting up the demo",
}
FIELD_WORDS = {"allowSelf": "self-approval"}
# The sentence itself says what changed.
WITHOUT_SUMMARY = {"member.add", "member.update", "module.update"}
# What a sentence goes on to say, by its action and a detail's value.
ENDINGS = {
    ("workspace.create", "retainedState", True): " in place of a deleted one, with any state that it left",
    ("workspace.delete", "destroyed", False): " and kept its resources",
    ("run.judge", "result", "pass"): ", which passed it",
    ("run.judge", "result", "warn"): ", which had warnings",
    ("run.judge", "result", "deny"): ", which denied it",
    ("run.judge", "result", "error"): ", which ended in an error",
}


def sentence_of(event: Event) -> str:
    """Prefetch the event's `changes`."""
    run = f"run {event.run_number} of {event.target}" if event.run_number else f"a run of {event.target}"
    names = {"actor": ACTORS.get(event.actor, event.actor), "target": event.target, "run": run}
    names |= {"Run": run[0].upper() + run[1:], "action": event.action}
    if event.action == "run.override":
        sets = [each["set"] for each in event.details.get("sets", [])]
        names["set_names"] = f"the policy set{'s' if len(sets) > 1 else ''} {', '.join(sets)}"
    pattern = SENTENCES.get(event.action, "{actor} did {action} to {target}")
    sentence = pattern.format_map(defaultdict(lambda: "(unknown)", event.details | names))
    sentence += "".join(
        text
        for (action, name, value), text in ENDINGS.items()
        if (event.action, event.details.get(name)) == (action, value)
    )
    deeds = [] if event.action.endswith(".create") or event.action in WITHOUT_SUMMARY else _deeds(event)
    more = f" and {len(deeds) - NAMED} more" if len(deeds) > NAMED else ""
    return f"{sentence}: {', '.join(deeds[:NAMED])}{more}." if deeds else f"{sentence}."


def _deeds(event: Event) -> list[str]:
    # An event without changes, as from an earlier release, may have the names of what changed.
    if not (changes := event.changes.all()):
        return [f"changed {name}" for field in ("fields", "keys", "spec") for name in event.details.get(field, [])]
    deeds: dict[tuple[str, bool | str], str] = {}
    for change in changes:
        # A variable's first change stands for all of them.
        deeds.setdefault((change.key, change.is_environment if change.key else change.field), _deed(change))
    return list(deeds.values())


def _deed(change: Change) -> str:
    if change.key:
        if change.field == "sensitive" and change.verb == Verb.CHANGED:
            return f"made {change.key} {'sensitive' if change.after else 'readable'}"
        return f"{change.verb if change.is_variable_value else Verb.CHANGED} {change.key}"
    name = FIELD_WORDS.get(change.field.rpartition(".")[2], change.field)
    if isinstance(change.after, bool):
        return f"turned {name} {'on' if change.after else 'off'}"
    return f"{change.verb} {name}"
