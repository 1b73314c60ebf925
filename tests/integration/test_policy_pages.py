"""The pages of policy sets, their admin, and what a run's page says of its verdict."""

import re

import pytest

from terrace.audit.models import Event
from terrace.notifications.models import Delivery
from terrace.notifications.payloads import in_words
from terrace.policies.models import PolicySet, Preview
from terrace.runs.policy.previews import judge_preview
from tests.integration.test_policy_gate import DENIAL, OWN, PLATFORM, judged, override, save, work
from tests.support.forms import form_in, refusals, submit, text_of
from tests.support.policies import NO_CREATIONS, NO_DELETIONS, rego

NEW, GUARD = "/tenants/acme/new/policy-set/", f"/{OWN}guard/"
FAULTY = rego('deny contains "x" if to_number(input.resource_changes[0].address)')


def files(texts):
    typed = {"files": [f"n{n}" for n in range(len(texts))]}
    for n, (path, text) in enumerate(texts.items()):
        typed |= {f"files[n{n}].key": path, f"files[n{n}].value": text}
    return typed


def confirm(answer, **changes):
    """Presses the button below a preview."""
    previewed = re.search('name="previewed" value="(.+?)"', answer.text)[1]
    typed = form_in(answer.text) | changes | {"previewed": previewed}
    return answer.client.post(answer.request["PATH_INFO"], typed)


def verdict_on(person, runner):
    html = person.browser().get(f"/{runner.path}").text
    notice = re.search('id="policy-verdict">(.*?)</div>', html, re.DOTALL)[1]
    return " ".join(re.sub("<[^>]*>", "", notice).split())


def offer_for(person, runner):
    """Returns a function that sends the override's form as it is now."""
    browser = person.browser()
    shown = form_in(browser.get(f"/{runner.path}").text, "offer")
    del shown["csrfmiddlewaretoken"]
    return lambda **typed: text_of(browser.post(f"/{runner.path}override/", shown | typed, follow=True))


@pytest.mark.parametrize(("who", "page"), [("admin", NEW), ("root", "/admin/policies/policyset/add/")])
def test_only_what_was_previewed_is_saved(cast, fleet, who, page):
    denied, _ = judged(fleet, "creates"), judged(fleet, "deletes", "delete")
    fleet.add("unplanned", autoPlan=False)
    browser = getattr(cast, who).browser()

    started = submit(browser, page, {"tenant": "acme", "name": "guard", **files(NO_CREATIONS)})
    assert "Judged 0 of 2 plans" in text_of(started)
    judge_preview(Preview.objects.get().pk)
    finished = browser.get(re.search('id="preview" hx-get="(.+?)"', started.text)[1])
    assert "would deny 1 of 2 workspaces" in text_of(finished)
    assert f"Denied creates {DENIAL}" in text_of(finished)
    assert "1 selected workspace has no plan" in text_of(finished)
    assert f'href="/{denied.path}"' in finished.text
    assert "hx-get" not in finished.text

    changed = confirm(started, enforcement="review")
    assert "has changed since its preview" in text_of(changed)
    assert not PolicySet.objects.exists()
    assert confirm(changed).status_code == 302
    assert cast.viewer("GET", f"{OWN}guard/")["spec"]["enforcement"] == "review"
    assert Event.objects.get(action="policy_set.create").actor == who


def test_a_preview_for_one_tenant_saves_nothing_for_the_platform(cast):
    typed = {"tenant": "acme", "name": "guard", **files(NO_CREATIONS)}
    again = confirm(submit(cast.root.browser(), "/admin/policies/policyset/add/", typed), tenant="")
    assert not PolicySet.objects.exists()
    confirm(again)
    assert PolicySet.objects.get().tenant is None


def test_an_edit_keeps_what_was_typed_and_what_was_not_touched(cast):
    windows = {"data.json": '{\r\n"a": 1}'}
    save(cast, OWN, files=NO_CREATIONS | windows | {"old.json": "{}"})
    browser = cast.admin.browser()
    stale = form_in(browser.get(GUARD).text)
    edit = {"files": ["0", "1"], "files[1].key": "lib/renamed.rego"}

    refused = submit(browser, GUARD, edit | {"files[1].value": "package main\n\ndeny contains x if nothing(x)"})
    assert refusals(refused) == {"files[1].value": "lib/renamed.rego, line 3: undefined function nothing"}
    assert "nothing(x)" in form_in(refused.text)["files[1].value"][0]
    assert refusals(submit(browser, GUARD, {"files[0].key": "main.rego"})) == {"files": "has the key main.rego twice"}

    confirm(submit(browser, GUARD, edit))
    assert PolicySet.objects.get().document["files"] == windows | {"lib/renamed.rego": NO_CREATIONS["main.rego"]}
    assert "Someone changed these fields" in text_of(browser.post(GUARD, stale))


def test_a_member_reads_the_sets_that_apply_and_learns_of_no_other_tenant(cast):
    save(cast, name="shared", tenants=["ac*", "secret-project"], description="From above")
    save(cast, name="elsewhere", tenants=["other"])
    save(cast, OWN)
    save(cast, OWN, name="idle", workspaces=["prod-*"])
    cast.workspace(autoPlan=False)
    browser = cast.viewer.browser()
    listing, shared, workspace = map(browser.get, (f"/{OWN}", f"/{PLATFORM}shared/", "/tenants/acme/workspaces/app/"))

    assert [found.name for found in listing.context["sets"]] == ["shared", "guard", "idle"]
    assert "From above" in text_of(listing)
    assert "may not be created" in text_of(shared)
    assert "Preview" not in text_of(shared)
    assert not any(re.search(r"secret-project|ac\*|elsewhere", page.text) for page in (listing, shared, workspace))
    assert re.findall('href="([^"]*policy-sets/[^"]+)"', workspace.text) == [f"/{PLATFORM}shared/", GUARD]
    assert browser.get(f"/{PLATFORM}elsewhere/").status_code == 404
    assert "secret-project" in cast.root.browser().get(f"/{PLATFORM}").text


def test_a_manifests_set_is_read_only_and_shows_its_problem(cast):
    save(cast, OWN)
    browser = cast.root.browser()
    typed = form_in(browser.get(GUARD).text)
    PolicySet.objects.update(manifest_uid="uid", manifest_problem={"reason": "Invalid", "message": "a.rego, line 2"})
    in_admin = f"/admin/policies/policyset/{PolicySet.objects.get().pk}/"

    for page in (GUARD, f"{in_admin}change/"):
        text = text_of(browser.get(page))
        assert "A manifest owns this" in text
        assert "a.rego, line 2" in text
        assert not re.search("Preview|Delete", text)
    for path in (GUARD, f"{GUARD}delete/", f"{in_admin}change/", f"{in_admin}delete/"):
        browser.post(path, typed | {"name": "guard", "description": "Mine"})
    assert (PolicySet.objects.get().generation, Preview.objects.count()) == (1, 0)


@pytest.mark.parametrize(
    ("policy", "enforcement", "words"),
    [
        (NO_DELETIONS, "mandatory", "The policies passed. Judged by guard."),
        (rego('warn contains "Careful"'), "mandatory", "The policies have warnings. 1 warning."),
        (NO_CREATIONS, "advisory", "The policies have warnings. 1 denial. Advisory results stop nothing."),
        (NO_CREATIONS, "review", "A policy denies the plan. 1 denial. Such a plan is applied only with an approval."),
        (NO_CREATIONS, "overridable", "The plan needs an override. 1 denial."),
        (NO_CREATIONS, "mandatory", "A policy denies the plan. 1 denial. Nobody can override this."),
        (FAULTY, "mandatory", "A policy could not judge the plan. 1 error."),
    ],
)
def test_the_page_gives_the_verdict(cast, fleet, policy, enforcement, words):
    save(cast, files=policy, enforcement=enforcement)
    fleet.add("app")
    runner = fleet.start("app").plan()
    assert verdict_on(cast.viewer, runner) == "The policies are judging the plan."
    work(cast)
    assert verdict_on(cast.viewer, runner).startswith(words)


def test_a_run_that_applies_nothing_has_a_verdict_but_no_override(cast, fleet):
    save(cast, files=rego('deny contains "always"'), enforcement="overridable")
    fleet.add("same")
    unchanged = fleet.start("same").plan("", hasChanges=False)
    fleet.add("app", autoPlan=False)
    fleet.queue("app", planOnly=True)
    plan_only = fleet.start("app").plan()
    assert "judging" in verdict_on(cast.root, unchanged)
    work(cast)
    assert "changes nothing, so it was not stopped" in verdict_on(cast.root, unchanged)
    assert "applied only with an override" in verdict_on(cast.root, plan_only)
    assert 'name="offer"' not in cast.root.browser().get(f"/{plan_only.path}").text


def test_a_row_shows_the_messages_that_name_it(cast, waiting):
    said = ('deny contains "Not terraform_data.x."', 'warn contains "Nor terraform_data.x2"')
    save(cast, files=rego(*said), enforcement="review")
    work(cast)
    for path in ("", "changes/", "?have=plan"):
        html = cast.viewer.browser().get(f"/{waiting.path}{path}", headers={"HX-Request": "true"}).text
        marks = re.search('id="marks-0" data-live>(.*)', html)[1]
        assert re.sub("<[^>]*>", "", marks) == "Denied Not terraform_data.x."


def test_each_level_is_overridden_by_its_own_admins_and_everyone_is_told(cast, runner_for):
    channel = {"name": "team", "spec": {"kind": "slack", "url": "https://hooks.test/x"}}
    cast.admin("POST", "tenants/acme/notification-channels/", channel)
    shared = save(cast, name="shared", enforcement="overridable")
    save(cast, OWN, enforcement="overridable")
    runner = runner_for(cast.workspace()).plan()
    work(cast)

    page = cast.approver.browser().get(f"/{runner.path}")
    assert 'name="offer"' not in page.text
    assert "An admin of acme (admin) or a platform administrator can override guard" in text_of(page)
    assert "Only a platform administrator can override shared" in text_of(page)
    assert "disabled>Approve after the override" in page.text
    assert "Needs your override" in text_of(cast.admin.browser().get("/inbox/"))

    send = offer_for(cast.admin, runner)
    assert "give a reason" in send(reason=" ")
    assert "not this run's plan" in send(reason="Mine", plan_digest="sha256:other")
    assert "The plan needs an override" in send(reason="Mine")
    assert "root overrode shared: Urgent" in offer_for(cast.root, runner)(reason="Urgent")
    work(cast)
    assert 'id="approve"' in cast.approver.browser().get(f"/{runner.path}").text
    told = [in_words(each.event, each.payload).headline for each in Delivery.objects.order_by("created_at")]
    assert told == ["acme/app: run 1 needs an override of a policy", "acme/app: run 1 needs approval"]

    evidence = text_of(cast.viewer.browser().get(f"/{runner.path}evidence/"))
    assert all(part in evidence for part in (shared["status"]["sha256"], DENIAL, "Overridden by root", "Urgent"))
    audit = cast.viewer.browser().get("/tenants/acme/audit/")
    assert "root overrode the denial of run 1 of app by the policy set shared." in text_of(audit)
    assert "Terrace judged run 1 of app by the policy set guard, which denied it." in text_of(audit)
    assert [audit.text.count(f'href="{page}"') for page in (f"/{PLATFORM}shared/", GUARD)] == [2, 3]

    cast.root("PATCH", "tenants/acme/members/admin/", {"role": "approver"})
    assert "The override of guard no longer counts" in text_of(cast.viewer.browser().get(f"/{runner.path}"))
    assert verdict_on(cast.viewer, runner) == "The plan needs an override. 2 denials. See the results"
    cast.root("PATCH", "tenants/acme/members/editor/", {"role": "admin"})
    assert "Needs your override" in text_of(cast.editor.browser().get("/inbox/"))


def test_an_override_that_applies_a_destructive_plan_needs_the_name(cast, fleet):
    save(cast, OWN, files=NO_DELETIONS, enforcement="overridable")
    runner = judged(fleet, action="delete")
    assert "This starts the apply at once" in text_of(cast.admin.browser().get(f"/{runner.path}"))
    send = offer_for(cast.admin, runner)
    assert "type the workspace's name" in send(reason="Agreed")
    assert "Nothing was overridden" in send(reason="Agreed", offer="")
    assert runner.run.status == "needs_approval"
    send(reason="Agreed", confirm="app")
    assert runner.run.status == "applying"


@pytest.mark.parametrize("change", ["edited set", "new set", "deleted set"])
def test_an_override_does_only_what_its_page_showed(cast, fleet, change):
    save(cast, OWN, enforcement="overridable")
    if change == "deleted set":
        save(cast, enforcement="overridable")
    runner = judged(fleet)
    send, unseen = offer_for(cast.admin, runner), rego('deny contains "Unseen"')
    if change == "edited set":
        cast.root("PATCH", f"{OWN}guard/", {"spec": {"files": unseen}})
    elif change == "new set":
        save(cast, OWN, name="more", files=unseen, enforcement="overridable")
    else:
        # With the platform's set gone, the same override would start the apply.
        cast.root("DELETE", f"{PLATFORM}guard/")
    work(cast)

    assert "Nothing was overridden" in send(reason="Agreed")
    assert not runner.run.verdicts.exclude(overridden_by=None).exists()
    assert override(cast.admin, runner)["status"] == "applying"
