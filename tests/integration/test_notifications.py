"""Channels, events and deliveries, with real receivers on loopback. `send_due` does what a sender's thread does."""

import json
import threading
from datetime import timedelta
from email.utils import format_datetime

import pytest
import trustme
from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone

from terrace.audit.models import Event
from terrace.notifications import actions, attempts, webhook
from terrace.notifications.models import Channel, Delivery
from terrace.notifications.tasks import THREADS, resync_notifications
from terrace.runs.api.schemas import NewRun
from terrace.runs.artifacts.plans import PlanReport
from terrace.runs.queueing import queue_run
from terrace.runs.transitions import _move
from tests.support import mailpit
from tests.support.forms import refusals, submit, text_of
from tests.support.modules import state_file
from tests.support.receivers import SIGNING_SECRET, MailServer, Receiver, authority, closed_port, private_ca, verified
from tests.support.waiting import eventually

pytestmark = pytest.mark.exhaustive

CHANNELS, PAGES = "tenants/acme/notification-channels/", "/tenants/acme/notifications/"
HOOK = f"{CHANNELS}hook/"
TEAM = ["ann@example.com", "bob@example.com"]


@pytest.fixture
def receiver(settings):
    settings.ALLOW_LOCAL_SOURCES = True
    with Receiver() as server:
        yield server


@pytest.fixture
def add(cast, receiver):
    def add_channel(name="hook", kind="webhook", tenant="acme", **spec):
        url = {"url": receiver.url}
        needs = {"webhook": url | {"signingSecret": SIGNING_SECRET}, "slack": url, "email": {"recipients": TEAM}}
        body = {"name": name, "spec": {"kind": kind, **needs[kind], **spec}}
        return cast.root("POST", CHANNELS.replace("acme", tenant), body)

    return add_channel


@pytest.fixture
def mail_server(settings):
    with MailServer() as server:
        settings.SMTP_HOST, settings.SMTP_PORT, settings.SMTP_SECURITY = "127.0.0.1", server.server_port, "none"
        settings.SMTP_FROM = "Terrace <terrace@example.com>"
        yield server


def send_due():
    while delivery := attempts.claim():
        attempts.record(delivery, attempts.transmit(delivery))


def after(**time):
    """Lets that much time pass, and then resyncs."""
    moments = {Delivery: ("due_at", "queued_at"), Channel: ("claimed_until", "quiet_until")}
    for model, fields in moments.items():
        model.objects.update(**{field: F(field) - timedelta(**time) for field in fields})
    attempts.tidy()
    send_due()


@transaction.atomic
def run_to(cast, workspace, status="failed", trigger="manual", plan_only=False):
    run = queue_run(workspace, NewRun.parse({"planOnly": plan_only}), acting_user=cast.editor.user, trigger=trigger)
    _move(run, "planning", "")
    if status == "planned":
        report = {"hasChanges": False, "planSha256": "0" * 64, "commit": "", "engineVersion": "1.11.5"}
        run.changes, run.summary = PlanReport.parse(report | {"plan": {"resources": [], "outputs": []}}).store()
    _move(run, status, "marker-cause")
    return run


def log(cast, name="hook"):
    return cast.admin("GET", f"{CHANNELS}{name}/deliveries/")["results"]


def tried(cast, name="hook"):
    """The test button."""
    delivery = cast.admin("POST", f"{CHANNELS}{name}/test/", expect=202)
    send_due()
    return cast.admin("GET", f"{CHANNELS}{name}/deliveries/{delivery['id']}/")


def test_the_signature_is_that_of_the_standards_published_example():
    secret, message = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"

    signed = webhook.signature(secret, message, 1614265330, b'{"test": 2432232314}')

    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_each_event_reaches_the_channels_that_want_it(cast, add, receiver, runner_for):
    add()
    add("bad-news", events=["failed", "interrupted"], workspaces="terrace-acme:a*")
    add("production", workspaces="prod-*")
    add("paused", paused=True)
    add("foreign", tenant="other")
    workspace = cast.workspace(variables=[{"key": "name", "value": "marker-value"}])

    first = runner_for(workspace).plan()
    cast.approver("POST", f"{first.path}approve/", first.approval)
    first.begin().upload(state_file(resources=1, outputs={"out": {"value": "marker-out"}})).finish()
    cast.editor("POST", "tenants/acme/workspaces/app/runs/", {"message": "marker-note"})
    second = runner_for(workspace).plan()
    cast.approver("POST", f"{second.path}approve/", second.approval)
    second.begin().finish("interrupted", message="marker-cause")
    run_to(cast, workspace)
    queue_run(workspace, NewRun.parse({"planOnly": True}), acting_user=cast.editor.user, trigger="drift")
    runner_for(workspace).plan("update")
    send_due()

    events = ["needs_approval", "applied", "needs_approval", "interrupted", "failed", "drifted"]
    assert [(item["event"], item["status"]) for item in log(cast)] == [(event, "delivered") for event in events[::-1]]
    assert [item["event"] for item in log(cast, "bad-news")] == ["failed", "interrupted"]
    payloads = {request.headers["webhook-id"]: verified(request) for request in receiver.requests}
    assert len(receiver.requests) == len(payloads) == 8
    assert "marker" not in json.dumps(payloads)
    applied = payloads[log(cast)[-2]["id"]]
    assert (applied["type"], applied["version"], payloads[log(cast)[0]["id"]]["type"]) == (
        "run.applied",
        1,
        "workspace.drifted",
    )
    assert applied["data"] == {
        "tenant": "acme",
        "workspace": "app",
        "url": f"http://127.0.0.1:8000/{first.path}",
        "run": {
            "id": str(first.run_id),
            "number": 1,
            "status": "applied",
            "needsOverride": False,
            "planOnly": False,
            "destroy": False,
            "trigger": {"kind": "change", "actor": "editor", "commit": ""},
            "summary": {"add": 1, "change": 0, "destroy": 0, "import": 0, "move": 0, "forget": 0, "invoke": 0},
        },
    }
    page = cast.admin("GET", f"{HOOK}deliveries/?limit=4")
    assert len(page["results"]) + len(cast.admin("GET", page["next"].partition("/api/v1/")[2])["results"]) == 6


def test_an_event_that_is_undone_tells_nobody(cast, add):
    add()
    workspace = cast.workspace(autoPlan=False)
    with transaction.atomic():
        run_to(cast, workspace)
        assert Delivery.objects.count() == 1
        transaction.set_rollback(True)

    assert log(cast) == []


def test_of_plan_only_runs_just_the_first_failed_drift_check_is_news(cast, add):
    workspace = cast.workspace(autoPlan=False)

    def told_after(status, trigger="drift"):
        run_to(cast, workspace, status, trigger, plan_only=True)
        return Delivery.objects.filter(event="failed").count()

    assert told_after("failed") == 0
    add()
    assert [told_after("failed", "manual"), told_after("planned", "manual")] == [0, 0]
    assert [told_after(status) for status in ("failed", "failed", "canceled", "failed")] == [1, 1, 1, 1]
    assert [told_after(status) for status in ("planned", "failed")] == [1, 2]
    run_to(cast, workspace, "no_changes")
    assert told_after("failed") == 3
    cast.editor("DELETE", "tenants/acme/workspaces/app/")
    workspace = cast.workspace(autoPlan=False)
    assert told_after("failed") == Delivery.objects.count() == 4


def test_a_retry_waits_longer_each_time_and_keeps_its_id(cast, add, receiver):
    add()
    run_to(cast, cast.workspace(autoPlan=False))
    receiver.will_answer(500, b"marker-body")
    receiver.will_answer(302, Location="/marker-place")

    counts = []
    for seconds in (0, 13, 13, 60, 9999):
        after(seconds=seconds)
        counts.append(len(receiver.requests))
        assert "marker" not in json.dumps(log(cast))

    (delivery,) = log(cast)
    assert (counts, delivery["status"], delivery["attempts"]) == ([1, 2, 2, 3, 3], "delivered", 3)
    assert {(each.headers["webhook-id"], each.body) for each in receiver.requests} == {
        (delivery["id"], receiver.requests[0].body)
    }


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_holds_back_the_whole_channel_but_not_a_test(cast, add, receiver, form):
    add(kind="slack")
    workspace, later = cast.workspace(autoPlan=False), timezone.now() + timedelta(hours=1)
    receiver.will_answer(429, b"rate_limited", Retry_After=3600 if form == "seconds" else format_datetime(later, True))
    run_to(cast, workspace)
    run_to(cast, workspace)

    send_due()
    after(minutes=50)
    assert len(receiver.requests) == 1
    assert log(cast)[1]["reason"] == "The receiver answered 429 Too Many Requests (rate_limited)."
    assert tried(cast)["status"] == "delivered"
    assert [item["status"] for item in log(cast)] == ["delivered", "pending", "pending"]
    after(minutes=11)
    assert {item["status"] for item in log(cast)} == {"delivered"}


def test_a_delivery_is_given_up_can_be_sent_again_and_is_pruned(cast, add, receiver, django_assert_num_queries):
    with closed_port() as port:
        add(url=f"http://127.0.0.1:{port}/marker-path")
        workspace = cast.workspace(autoPlan=False)
        run_to(cast, workspace)
        send_due()
        after(hours=23, minutes=59, seconds=30)
        run_to(cast, workspace)
        Channel.objects.update(quiet_until=timezone.now() + timedelta(hours=25))
        after(hours=24)
    unsent, refused = log(cast)
    assert (unsent["status"], unsent["reason"], unsent["attempts"]) == ("failed", "Terrace gave up.", 0)
    assert refused["reason"] == "The receiver does not answer: connection refused. Terrace gave up."

    cast.admin("PATCH", HOOK, {"spec": {"url": receiver.url}})
    cast.admin("POST", f"{HOOK}deliveries/{refused['id']}/resend/", expect=202)
    send_due()
    assert [each.headers["webhook-id"] for each in receiver.requests] == [refused["id"]]
    assert verified(receiver.requests[0]) == refused["payload"]

    with django_assert_num_queries(1):
        resync_notifications()
    after(days=29)
    assert len(log(cast)) == 2
    after(days=1)
    assert log(cast) == []


def test_a_dead_senders_claim_lapses_and_its_late_word_is_ignored(cast, add, receiver):
    add()
    run_to(cast, cast.workspace(autoPlan=False))
    lost = attempts.claim()

    assert attempts.claim() is None
    after(minutes=3)
    attempts.record(lost, attempts.AttemptResult("Too late."))
    assert [(item["status"], item["attempts"]) for item in log(cast)] == [("delivered", 2)]


def test_a_channel_can_change_or_go_during_an_attempt(cast, add, receiver):
    add()
    run = run_to(cast, cast.workspace(autoPlan=False))
    receiver.will_answer(410)
    sending = attempts.claim()
    cast.admin("PATCH", HOOK, {"spec": {"url": f"{receiver.url}/new"}})
    attempts.record(sending, attempts.transmit(sending))
    assert not cast.admin("GET", HOOK)["spec"]["paused"]

    sending = attempts.claim()
    cast.admin("DELETE", HOOK, expect=204)
    attempts.record(sending, attempts.transmit(sending))
    # As by a run's transaction that had read the channel just before.
    Delivery.objects.create(channel_id=sending.channel_id, event="failed", payload={"run": run.number})
    connection.check_constraints()
    for days in (0, 1, 30):
        after(days=days)
    assert [each.path for each in receiver.requests] == ["/marker-path", "/marker-path/new"]
    assert not Delivery.objects.exists()


def test_gone_pauses_the_channel_and_drops_what_waits(cast, add, receiver):
    add()
    workspace = cast.workspace(autoPlan=False)
    receiver.will_answer(410)
    for _ in range(2):
        run_to(cast, workspace)
    send_due()
    run_to(cast, workspace)

    assert [item["reason"] for item in log(cast)] == [
        "The channel was paused.",
        "The receiver answered 410 Gone. The channel is now paused.",
    ]
    assert Event.objects.get(action="channel.update").actor == "(terrace)"
    assert tried(cast)["status"] == "delivered"


def test_slack_gets_names_as_plain_text_and_its_refusals_are_final(cast, add, receiver):
    add(kind="slack")
    workspace = cast.workspace("example.com", autoPlan=False)
    cast.editor.user.username = "@here <!channel> <https://evil.test|a> & *b*"
    receiver.will_answer(404, b"no_service")
    receiver.will_answer(403, b"marker_body")
    receiver.will_answer(500, b"rollup_error")
    runs = [run_to(cast, workspace) for _ in range(3)]
    send_due()

    message = json.loads(receiver.requests[0].body)
    headline, details, link = (block["text"] for block in message["blocks"])
    assert headline == {"type": "plain_text", "text": "acme/example.com: run 1 failed", "emoji": False}
    assert (details["type"], message["mrkdwn"]) == ("plain_text", False)
    assert details["text"] == "Trigger: manual, by @here &lt;!channel&gt; &lt;https://evil.test|a&gt; &amp; *b*."
    assert link == {
        "type": "mrkdwn",
        "text": f"<http://127.0.0.1:8000/runs/{runs[0].id}/|Open run 1>",
        "verbatim": True,
    }
    assert [(item["status"], item["reason"].removeprefix("The receiver answered ")) for item in log(cast)] == [
        ("pending", "500 Internal Server Error (rollup_error)."),
        ("failed", "403 Forbidden."),
        ("failed", "404 Not Found (no_service)."),
    ]


def test_mail_arrives_with_only_our_headers_and_only_passing_refusals_are_retried(cast, add, mail_server):
    add(kind="email")
    workspace = cast.workspace(autoPlan=False)
    cast.editor.user.username = "zoë\r\nBcc: eve@example.com\r\n.\r\n"
    run = run_to(cast, workspace, trigger="drift", plan_only=True)
    mail_server.refusals = {"DATA": "451 marker-reply"}
    send_due()
    assert (log(cast)[0]["status"], log(cast)[0]["reason"]) == (
        "pending",
        "The mail server refused the message with 451.",
    )
    mail_server.refusals = {}
    after(minutes=1)

    ((recipients, mail),) = mail_server.mails
    assert (recipients, mail["To"], mail["Bcc"]) == (TEAM, ", ".join(TEAM), None)
    assert (mail["From"], mail["Subject"]) == (
        "Terrace <terrace@example.com>",
        "[Terrace] acme/app: the drift check failed",
    )
    assert "by zoë Bcc: eve@example.com ." in mail.get_content()
    assert f"/runs/{run.id}/" in mail.get_content()

    mail_server.refusals = {f"TO:<{TEAM[0]}>": "550 marker-reply"}
    cast.admin("POST", f"{HOOK}deliveries/{log(cast)[0]['id']}/resend/")
    send_due()
    assert log(cast)[0]["reason"] == "The mail server took it, but refused ann@example.com (550)."
    assert mail_server.mails[1][1]["Message-ID"] != mail["Message-ID"]

    mail_server.refusals[f"TO:<{TEAM[1]}>"] = "550 marker-reply"
    run_to(cast, workspace)
    send_due()
    assert (log(cast)[0]["status"], len(mail_server.mails)) == ("failed", 2)


def test_the_mail_password_goes_only_over_trusted_tls(cast, add, mail_server, settings):
    add(kind="email")
    settings.SMTP_USERNAME, settings.SMTP_PASSWORD, settings.SMTP_SECURITY = "me", "marker-password", "starttls"
    assert "lacks STARTTLS" in tried(cast)["reason"]

    mail_server.login = "me", "marker-password"
    for mail_server.security in ("starttls", "tls"):
        settings.SMTP_SECURITY, settings.PRIVATE_CA, mail_server.verbs = mail_server.security, "", []
        assert "certificate is not trusted" in tried(cast)["reason"]
        assert "AUTH" not in mail_server.verbs
        settings.PRIVATE_CA = private_ca()
        assert tried(cast)["status"] == "delivered"

    settings.SMTP_PASSWORD = "wrong"
    assert tried(cast)["reason"] == "The mail server refused Terrace's login with 535."
    settings.SMTP_HOST = ""
    assert "no mail server" in cast.admin("POST", f"{HOOK}test/", expect=409)["detail"]
    cast.admin("PATCH", HOOK, {"spec": {"paused": True}})


def test_bad_channels_are_refused_by_field(cast, add, receiver, monkeypatch):
    slack, email = {"kind": "slack", "url": receiver.url}, {"kind": "email"}
    cases = [
        ({"kind": "webhook", "url": receiver.url}, "spec.signingSecret: is required"),
        (slack | {"kind": "webhook", "signingSecret": "marker"}, "spec.signingSecret: must be whsec_"),
        (slack | {"kind": "webhook", "signingSecret": "whsec_marker=="}, "spec.signingSecret: must be whsec_"),
        (slack | {"url": "hooks.test/marker"}, "spec.url: must start with https://"),
        (slack | {"url": "https://hooks.test/marker two"}, "spec.url: must be one address"),
        (slack | {"recipients": TEAM}, "spec.recipients: is not for a channel of kind slack"),
        (slack | {"events": ["exploded"]}, "spec.events[0]: must be"),
        (slack | {"events": []}, "spec.events: must have at least 1"),
        (email | {"recipients": ["a@example.com\r\nBcc: b@example.com"]}, "spec.recipients[0]: must be"),
        (email | {"recipients": ["a@example.com, b@example.com"]}, "spec.recipients[0]: must be"),
        (email | {"recipients": ["=?utf-8?q?a=0Ab?=@example.com"]}, "spec.recipients[0]: must be"),
        (email | {"recipients": [f"a{n}@example.com" for n in range(21)]}, "at most 20"),
        (email | {"recipients": TEAM}, "no mail server. The operator can set one in TERRACE_SMTP_HOST"),
    ]
    for spec, cause in cases:
        answer = cast.admin.send("POST", CHANNELS, {"name": "bad", "spec": spec})
        assert answer.status_code in (400, 409)
        assert cause in answer.json()["detail"]
        assert "marker" not in answer.text

    add()
    assert "cannot change" in cast.admin("PATCH", HOOK, {"spec": slack}, expect=400)["detail"]
    assert "already exists" in cast.admin("POST", CHANNELS, {"name": "hook", "spec": slack}, expect=409)["detail"]
    monkeypatch.setattr(actions, "MOST_CHANNELS", 1)
    assert "at most 1 " in cast.admin("POST", CHANNELS, {"name": "more", "spec": slack}, expect=409)["detail"]


def test_secrets_are_kept_by_updates_and_show_nowhere(cast, add, receiver, settings, monkeypatch, caplog):
    seen = [add()]
    seen.append(cast.admin("PUT", HOOK, {**seen[0], "spec": seen[0]["spec"] | {"workspaces": "a*"}}))
    assert tried(cast)["status"] == "delivered"
    assert verified(receiver.requests[0])["type"] == "channel.test"

    settings.ALLOW_LOCAL_SOURCES = False
    assert tried(cast)["reason"].startswith("The receiver has a loopback, link-local or private address.")
    assert receiver.connections == 1
    monkeypatch.setitem(attempts.SENDERS, "webhook", lambda delivery: int(delivery.channel.secrets["url"]))
    assert "the worker's log" in tried(cast)["reason"]
    assert "raised ValueError" in caplog.text

    browser = cast.admin.browser()
    seen += [browser.get(PAGES + path).text for path in ("", "channels/hook/", "channels/hook/edit/")]
    seen += [cast.admin("GET", path) for path in (CHANNELS, f"{HOOK}deliveries/", "tenants/acme/audit/")]
    with connection.cursor() as cursor:
        cursor.execute("SELECT document, secrets FROM notifications_channel")
        seen += [cursor.fetchall(), caplog.text]
    assert [word for word in ("marker", SIGNING_SECRET[6:], f":{receiver.server_port}/") if word in str(seen)] == []
    audited = Event.objects.filter(action__startswith="channel.").order_by("id")
    assert [(event.action, event.details.get("fields")) for event in audited[:3]] == [
        ("channel.create", None),
        ("channel.update", ["workspaces"]),
        ("channel.test", None),
    ]


def test_an_admin_manages_a_channel_by_page(cast, receiver, mail_server):
    browser, page = cast.admin.browser(), f"{PAGES}channels/hook/"
    form = {"name": "hook", "url": receiver.url, "signingSecret": "marker", "events": ["failed"], "workspaces": "*"}

    refused = browser.post(f"{PAGES}new/", form)
    assert (list(refusals(refused)), "marker" in refused.text) == (["signingSecret"], False)
    assert browser.post(f"{PAGES}new/", form | {"signingSecret": f" {SIGNING_SECRET}\n"}).url == page
    browser.post(f"{page}pause/")
    submit(browser, f"{page}edit/", {"url": "", "signingSecret": "", "events": ["applied"], "workspaces": "prod-*"})
    spec = {"kind": "webhook", "events": ["applied"], "workspaces": "prod-*", "paused": True}
    assert cast.admin("GET", HOOK)["spec"] == spec

    receiver.will_answer(503)
    result = browser.post(f"{page}test/").url
    assert browser.post(f"{page}test/").url == result
    assert "Sending." in text_of(browser.get(result))
    assert browser.get(result, headers={"HX-Request": "true"}).status_code == 204
    send_due()
    assert "Not delivered. The receiver answered 503" in text_of(browser.get(result))
    assert "Failed The receiver answered 503" in text_of(browser.get(PAGES))
    assert browser.post(f"{page}deliveries/{log(cast)[0]['id']}/resend/").url == result
    send_due()
    assert "Delivered. The receiver answered 200" in text_of(browser.get(result))
    assert browser.get(f"{page}?sent=x").status_code == 400

    form = {"name": "mail", "recipients": "ann@example.com; bob\r\n", "events": ["failed"], "workspaces": "*"}
    assert refusals(browser.post(f"{PAGES}new/?kind=email", form))["recipients"].startswith("number 2 must be")
    browser.post(f"{PAGES}new/?kind=email", form | {"recipients": "\r\n".join(TEAM * 2)})
    browser.post(f"{page}delete/")
    assert [item["spec"]["recipients"] for item in cast.admin("GET", CHANNELS)["results"]] == [TEAM]


@pytest.mark.django_db(transaction=True)
def test_many_senders_send_each_once_and_slow_receivers_hold_up_nobody_else(cast, add, receiver):
    with Receiver() as slow:
        releases = [slow.will_hang() for _ in range(THREADS)]
        for number in range(THREADS):
            add(f"slow{number}", tenant="other", url=slow.url)
            cast.root("POST", f"tenants/other/notification-channels/slow{number}/test/")
        resync_notifications()
        eventually(lambda: len(slow.requests) >= attempts.AT_ONCE_PER_TENANT)
        add()
        add("second")
        workspace = cast.workspace(autoPlan=False)
        for _ in range(5):
            run_to(cast, workspace)

        for _ in range(THREADS):
            resync_notifications()
        eventually(lambda: Delivery.objects.filter(status="delivered").count() == 10)
        assert len(slow.requests) == attempts.AT_ONCE_PER_TENANT
        for release in releases:
            release.set()
        eventually(lambda: "notifications" not in {thread.name for thread in threading.enumerate()})

    ids = [each.headers["webhook-id"] for each in receiver.requests + slow.requests]
    assert sorted(ids) == sorted(str(pk) for pk in Delivery.objects.values_list("pk", flat=True))


@pytest.fixture
def real_mail_server(settings, tmp_path):
    server = mailpit.Mailpit(tmp_path)
    settings.SMTP_HOST, settings.SMTP_PORT, settings.SMTP_SECURITY = "127.0.0.1", server.port, "starttls"
    settings.SMTP_USERNAME, settings.SMTP_PASSWORD = mailpit.USERNAME, mailpit.PASSWORD
    settings.SMTP_FROM, settings.PRIVATE_CA = "Terrace <terrace@example.com>", private_ca()
    return server


def test_a_real_mail_server_takes_mail_after_starttls_and_a_login(cast, add, real_mail_server, settings):
    add(kind="email")
    with real_mail_server.running(authority().issue_cert("127.0.0.1")) as server:
        assert tried(cast)["status"] == "delivered"
        (mail,) = server.mails()
        assert (mail["From"]["Address"], [to["Address"] for to in mail["To"]]) == ("terrace@example.com", TEAM)
        assert (mail["Username"], len(server.logins())) == (mailpit.USERNAME, 1)

        settings.SMTP_PASSWORD = "wrong"
        assert tried(cast)["reason"] == "The mail server refused Terrace's login with 535."
        assert len(server.mails()) == 1


@pytest.mark.parametrize(
    ("certificate", "reason"),
    [
        (lambda: trustme.CA().issue_cert("127.0.0.1"), "certificate is not trusted"),
        (lambda: authority().issue_cert("mail.example.com"), "certificate"),
        (lambda: None, "lacks STARTTLS"),
    ],
    ids=["another CA", "another name", "no STARTTLS"],
)
def test_a_real_mail_server_gets_no_password_without_trusted_tls(cast, add, real_mail_server, certificate, reason):
    add(kind="email")
    with real_mail_server.running(certificate()) as server:
        assert reason in tried(cast)["reason"]
        assert (server.logins(), server.mails()) == ([], [])
