"""Presses every button that writes: after the sign-in has expired, twice at once, and on a page that has gone stale.

A new route that takes a POST fails `test_every_form_is_known` until it has a line in FORMS.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.urls import resolve
from django.utils.crypto import get_random_string
from playwright.sync_api import Error as BrowserError

from terrace.audit.models import Event
from tests.support.modules import state_file
from tests.support.routes import known_routes, spelled_out
from tests.support.scenes import PASSWORD, Scene
from tests.support.tiers import further

# A run's log is streamed, which the server of this test can only do all at once.
pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")

PARTS = 6
# These two write no more than a session, and have no sign-in that could expire.
NOT_WALKED = {"accounts/login/", "accounts/logout/"}
# A preview leaves no audit event to count. test_fleet.py presses its button.
NOT_WALKED |= {"new/bulk-action/"}
# Audit events that a refused form, or the page after it, may rightly leave.
NO_CHANGES = ["user.sign_in_failed", "state.compare"]
DELETION = "settings/?section=deletion"
CODE = {"^source$": "inline", "inline$": "# code"}
APP, NEW = {"^name$": "app"}, {"^name$": "new"}
# The set selects no workspace, so that it leaves other scenes' plans alone.
REGO = {r"\.value$": 'package main\ndeny contains "no"', "^workspaces$": "none"}


@dataclass
class Form:
    # With `s` for a Scene.
    page: str
    # Values, by a pattern for the control's name. A pattern that matches no control is passed over.
    typed: dict[str, str] = field(default_factory=dict)
    # A pattern for the button's text. By default, the last of those that post to the route and are not a caution.
    button: str = ""
    # It adds something each time, so a second tab may rightly do it again.
    adds: bool = False


FORMS = {
    "account/password/": Form("/account/password/", {"current": PASSWORD, "new|again": "another long password"}),
    "account/tokens/": Form("/account/tokens/", NEW, adds=True),
    "account/tokens/<id>/revoke/": Form("/account/tokens/"),
    "new/tenant/": Form("/new/tenant/", {"^name$": "{s.name}"}),
    "new/workspace/": Form("/new/workspace/?tenant={s.name}", {"^tenant$": "{s.tenant_name}", **NEW, **CODE}),
    "new/variable-set/": Form("/new/variable-set/?tenant={s.name}", {"^tenant$": "{s.tenant_name}", **NEW}),
    "bulk-actions/<id>/start/": Form("{s.bulk_preview}"),
    "bulk-actions/<id>/stop/": Form("{s.bulk_under_way}"),
    "T/members/": Form("{s.grouped}members/", {r"\.name$": "renamed"}, "Save"),
    "T/members/save/": Form("{s.members}", {"role": "editor"}, "Change"),
    "T/members/remove/": Form("{s.members}"),
    "T/approval/": Form("{s.tenant}approval/", {"required$": "2"}),
    "T/notifications/new/": Form("{s.tenant}notifications/new/?kind=slack", {**NEW, "url": "https://hooks.test/x"}),
    "T/notifications/channels/<name>/edit/": Form("{s.channel}edit/", {"workspaces": "prod-*"}),
    "T/notifications/channels/<name>/pause/": Form("{s.channel}"),
    "T/notifications/channels/<name>/resume/": Form("{s.paused_channel}"),
    "T/notifications/channels/<name>/delete/": Form("{s.channel}edit/"),
    "T/notifications/channels/<name>/test/": Form("{s.channel}", adds=True),
    "T/notifications/channels/<name>/deliveries/<id>/resend/": Form("{s.tested_channel}", adds=True),
    "T/git-webhook/": Form("{s.tenant}git-webhook/"),
    "T/git-webhook/delete/": Form("{s.webhook}"),
    "T/credentials/new/": Form("{s.tenant}credentials/new/", {**NEW, "^host": "git.test", "^token": "a token"}),
    "T/credentials/<name>/edit/": Form("{s.credential}edit/", {"^host": "other.test", "^token": "another"}),
    "T/credentials/<name>/delete/": Form("{s.credential}edit/"),
    "T/service-accounts/": Form("{s.tenant}service-accounts/", NEW),
    "T/service-accounts/<name>/": Form("{s.account}", NEW, adds=True),
    "T/service-accounts/<name>/role/": Form("{s.account}", {"role": "editor"}),
    "T/service-accounts/<name>/delete/": Form("{s.account}"),
    "T/service-accounts/<name>/<id>/revoke/": Form("{s.account}"),
    "T/settings/": Form("{s.tenant}settings/", {"display": "After"}),
    "T/delete/": Form("{s.tenant}settings/", {"^name$": "{s.name}"}),
    "S/": Form("{s.set}", {"^description": "After"}),
    "S/delete/": Form("{s.set}", APP),
    "S/import/": Form("{s.set}import/", {"^text": 'size = "2"', "format|kind": "tfvars"}),
    "S/variable/": Form("{s.set}variable/", {"^key": "more", "^value$": "2"}),
    "new/policy-set/": Form("/new/policy-set/", {"^name$": "{s.name}", **REGO}),
    "policy-sets/<name>/": Form("{s.platform_set}", {"^description": "After"}),
    "policy-sets/<name>/delete/": Form("{s.platform_set}", {"^name$": "{s.name}"}),
    "T/new/policy-set/": Form("{s.tenant}new/policy-set/", {**NEW, **REGO}),
    "T/policy-sets/<name>/": Form("{s.policy_set}", {"^description": "After"}),
    "T/policy-sets/<name>/delete/": Form("{s.policy_set}", APP),
    "M/share/": Form("{s.module}", {"shared_with": "team-*"}),
    "M/delete/": Form("{s.module}", APP),
    "M/<version>/delete/": Form("{s.module}", {"version": "2.0.0"}),
    "W/": Form("{s.applied}", adds=True),
    "W/edit/": Form("{s.workspace}edit/", {"inline$": "# other"}),
    "W/delete/": Form("{s.applied}" + DELETION, {**APP, "resources": "destroy"}),
    "W/abandon/": Form("{s.deleting}" + DELETION, APP),
    "W/keep/": Form("{s.deleting}"),
    "W/runs/": Form("{s.applied}", adds=True),
    "W/runs/new/": Form("{s.applied}runs/new/", {"message": "Why"}, adds=True),
    "W/drift/check/": Form("{s.applied}"),
    "W/drift/fix/": Form("{s.drifted}", adds=True),
    "W/variables/edit/": Form("{s.workspace}variables/edit/", {"^key": "more", "^value$": "2"}),
    "W/import/": Form("{s.workspace}import/", {"^text": 'size = "2"', "format|kind": "tfvars"}),
    "W/outputs/": Form("{s.applied}outputs/", adds=True),
    "W/outputs/take-over/": Form("{s.secret_in_the_way}outputs/"),
    "W/lock/": Form("{s.applied}state/", {"reason": "Why"}),
    "W/unlock/": Form("{s.locked}state/"),
    "W/state/upload/": Form("{s.applied}state/"),
    "W/state/<id>/restore/": Form("{s.old_version}", APP),
    "W/settings/": Form("{s.workspace}settings/", {"retry": "2"}),
    "R/comments/": Form("{s.waiting}", {"text": "Words"}, adds=True),
    "R/again/": Form("{s.waiting}", adds=True),
    "R/approve/": Form("{s.waiting}", {"comment": "Why"}),
    "R/group/": Form("{s.waiting}group/", {"comment": "Why"}),
    "R/reject/": Form("{s.waiting}", {"comment": "Why"}),
    "R/override/": Form("{s.denied}", {"reason": "Why"}),
    "R/force-stop/": Form("{s.stuck}"),
    "R/cancel/": Form("{s.waiting}"),
    "R/acknowledge/": Form("{s.interrupted}"),
}
IN_TENANT, BY_NAME = {"^tenant$": "{s.tenant_id}"}, {"^tenant$": "{s.tenant_name}"}
# For each model: its row, what makes a new one, what changes one, and whether it can be removed.
ADMIN = {
    "accounts/user": ("{s.user.pk}", {"username": "{s.name}", "^password$": PASSWORD}, {"platform": "on"}, False),
    "accounts/token": ("{s.person.token.pk}", None, None, True),
    "tenants/tenant": ("{s.tenant_id}", {"^name$": "{s.name}"}, {"display": "After"}, True),
    "tenants/runnamespace": ("{s.tenant_name}-far", {**IN_TENANT, "^name$": "{s.name}-new"}, None, True),
    "tenants/member": ("{s.member.pk}", {**IN_TENANT, "username": "{s.user.username}"}, {"role": "editor"}, True),
    "variables/variableset": ("{s.set_id}", {**BY_NAME, **NEW}, {"^description": "After"}, True),
    "policies/policyset": ("{s.policy_set_id}", {**BY_NAME, **NEW, **REGO}, {"^description": "After"}, True),
    "registry/module": ("{s.module_id}", None, None, True),
    "workspaces/workspace": ("{s.row.pk}", {**BY_NAME, **NEW, **CODE}, {"inline$": "# other"}, False),
}
for model, (row, new, change, is_removable) in ADMIN.items():
    if new:
        FORMS[f"admin/{model}/add/"] = Form(f"/admin/{model}/add/", new)
    if change:
        FORMS[f"admin/{model}/<object_id>/change/"] = Form(f"/admin/{model}/{row}/change/", change)
    if is_removable:
        FORMS[f"admin/{model}/<object_id>/delete/"] = Form(f"/admin/{model}/{row}/delete/")

BUTTONS = """() => [...document.querySelectorAll("main form[method=post] button")]
  .map((button, index) => ({
    index: (button.dataset.walk = index),
    text: button.textContent,
    isCaution: button.matches(".caution"),
    action: button.type == "submit" && new URL(
      button.getAttribute("formaction") ?? button.form.getAttribute("action") ?? "", location).pathname,
  })).filter(({ action }) => action)"""
FILL = """(button, typed) => {
  for (const part of document.querySelectorAll("main details:has(form)")) part.open = true;
  document.querySelector("#changes [type=checkbox]")?.click();
  for (const [pattern, value] of Object.entries(typed)) {
    for (const control of button.form.elements) {
      if (control.type == "hidden" || !new RegExp(pattern).test(control.name)) continue;
      if (["radio", "checkbox"].includes(control.type)) control.checked = control.value == value;
      else control.value = value;
      control.dispatchEvent(new Event("change", { bubbles: true }));
    }
  }
}"""
# Without the buttons, since a picker's offers are buttons that come and go.
TYPED = """(button) => [...button.form.elements]
  .filter((control) => control.matches("input:not([type=hidden]), select, textarea")).map(({ value }) => value)"""
# A bulk action's page would otherwise never go stale. htmx knows nothing of a copy.
STOP_REFRESHING = "() => document.querySelectorAll('#bulk').forEach((part) => part.replaceWith(part.cloneNode(true)))"
SETTLED = "() => document.readyState == 'complete' && !document.querySelector('form[aria-busy]')"


def route_of(path):
    return re.sub(r"<\w+:", "<", resolve(path).route)


class Tab:
    """A page with one of its forms in hand."""

    def __init__(self, page, address, route, form):
        self.page, self.address, self.route, self.form = page, address, spelled_out(route), form
        self.open()

    def open(self):
        assert self.page.goto(self.address).ok
        self.page.evaluate(STOP_REFRESHING)
        buttons = self.page.evaluate(BUTTONS)
        assert {route_of(button["action"]) for button in buttons} <= set(map(spelled_out, FORMS)), "an unknown form"
        ours = [each for each in buttons if route_of(each["action"]) == self.route]
        ours = [each for each in ours if re.search(self.form.button, each["text"])]
        assert ours, "the page has no such button"
        chosen = max(ours, key=lambda each: (not each["isCaution"], each["index"]))
        self.button = self.page.locator(f"[data-walk='{chosen['index']}']")

    def fill(self, typed):
        self.button.evaluate(FILL, typed)
        for upload in self.page.locator("form:has([data-walk]) [type=file][required]").all():
            upload.set_input_files({"name": "state", "mimeType": "text/plain", "buffer": state_file(9, resources=2)})

    def press(self, button=None, times=1):
        (button or self.button).evaluate("(button, times) => { while (times--) button.click(); }", times)
        self.page.wait_for_function(SETTLED)

    def press_and_agree(self, times=1):
        self.press(times=times)
        if (agree := self.page.locator(".question .danger, #review button.primary")).count():
            self.press(agree, times)


class Walker:
    def __init__(self, context, url):
        self.context, self.url, self.sent = context, url, []
        self.pages = context.new_page(), context.new_page()
        context.on("request", lambda request: request.method == "POST" and self.sent.append(request))

    def sign_in(self, scene):
        """As a real sign-in does, it also replaces the CSRF token."""
        scene.person.user.refresh_from_db()
        session = scene.person.browser().cookies["terrace_session"].value
        self.cookies = {"terrace_session": session, "terrace_csrf": get_random_string(32)}
        self.context.add_cookies(
            [{"name": name, "value": text, "url": self.url} for name, text in self.cookies.items()]
        )

    def walk(self, route, form):
        scene = Scene()
        typed = {pattern: value.format(s=scene) for pattern, value in form.typed.items()}
        address = self.url + form.page.format(s=scene)
        self.sign_in(scene)
        stale, tab = (Tab(page, address, route, form) for page in self.pages)
        start = Event.objects.order_by("id").values_list("id", flat=True).last() or 0

        def written():
            events = Event.objects.filter(id__gt=start).exclude(action__in=NO_CHANGES)
            return Counter(events.values_list("action", "target"))

        self.press_signed_out(tab, typed, scene)
        assert not written(), "it wrote while signed out"

        tab.press_and_agree(times=2)
        once = written()
        assert set(once.values()) == {1}, f"a double click wrote {once}: {tab.page.locator('main').inner_text()}"
        assert not tab.page.locator(".empty h1, main > .notice.bad[role=alert], .unsent").count(), "it seemed to fail"
        self.repeat_last_request()
        assert written() == once, "the server acted on a repeat"

        # An untouched form would put the earlier values back. One that cannot be sent untouched is filled in alike.
        if not stale.button.evaluate("(button) => button.form.checkValidity()") or route.startswith("R/"):
            stale.fill(typed)
        stale.press()
        assert form.adds or written() == once, "a stale page wrote"
        assert stale.page.locator("main").count(), "a stale page led to a bare error"

    def press_signed_out(self, tab, typed, scene):
        tab.fill(typed)
        before = tab.button.evaluate(TYPED)
        Session.objects.all().delete()
        tab.press()
        self.sign_in(scene)
        if urlsplit(tab.page.url).path == "/accounts/login/":
            assert not typed, "what was typed is lost"
            assert self.url + tab.page.locator("[name=next]").input_value() == tab.address
            tab.open()
            tab.fill(typed)
        else:
            assert "you are signed out" in tab.page.locator(".unsent").inner_text()
            assert tab.button.evaluate(TYPED) == before

    def repeat_last_request(self):
        """As a browser without the script would. Chromium does not tell the body of a form with a file."""
        request = self.sent[-1]
        if request.post_data_buffer:
            client = Client()
            client.cookies.load(self.cookies)
            path, kind = request.url.removeprefix(self.url), request.headers["content-type"]
            assert client.generic("POST", path, request.post_data_buffer, kind).status_code < 400


def test_every_form_is_known():
    writing = {route for route, uses in known_routes().items() if "POST" in uses}
    assert {route for route in writing if not route.startswith(("api/", "hooks/"))} - NOT_WALKED == set(FORMS)


@pytest.fixture(scope="module", autouse=True)
def django_beside_playwright():
    """Playwright keeps an event loop in this thread, which Django would take for async code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield


@pytest.fixture
def walker(chromium, live_server, transactional_db, settings, tmp_path):
    """The server runs in this process, so that a scene can play the runner and need no engine."""
    settings.DATA_DIR = tmp_path
    context, errors = chromium.new_context(), []
    context.on("weberror", lambda error: errors.append(error.error))
    yield Walker(context, live_server.url)
    context.close()
    assert errors == []


@pytest.mark.parametrize("part", [0, *map(further, range(1, PARTS))])
def test_every_form(walker, part):
    faults = {}
    for route, form in list(FORMS.items())[part::PARTS]:
        try:
            walker.walk(route, form)
        except (AssertionError, BrowserError) as fault:
            faults[route] = str(fault)

    assert not faults, "\n".join(f"{route}: {fault}" for route, fault in faults.items())


def test_a_comment_outlasts_a_network_failure(walker):
    walker.sign_in(scene := Scene())
    tab = Tab(walker.pages[0], walker.url + scene.waiting, "R/comments/", FORMS["R/comments/"])
    tab.fill({"text": "Words"})
    walker.context.set_offline(True)

    tab.press()

    assert "cannot be reached" in tab.page.locator(".unsent").inner_text()
    walker.context.set_offline(False)
    tab.press()
    assert [each["text"] for each in scene.api("GET", f"{scene.runner.path}comments/")["results"]] == ["Words"]


def test_a_reload_hides_revealed_outputs(walker):
    walker.sign_in(scene := Scene())
    tab = Tab(walker.pages[0], walker.url + scene.applied, "W/", FORMS["W/"])
    tab.press()
    assert "open-sesame" in tab.page.content()

    tab.page.reload()

    assert "open-sesame" not in tab.page.content()
