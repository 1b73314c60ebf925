import re
import secrets

import pytest
from playwright.sync_api import expect

from tests.support.modules import GREETING
from tests.support.pages import add_variable, follow, press, status

PASSWORD = "a password for one test only"


@pytest.mark.slow
def test_an_admin_sets_up_a_tenant_and_an_editor_makes_a_workspace(signed_in, terrace):
    tenant = f"t{secrets.token_hex(4)}"
    editor = f"editor-{tenant}"
    terrace.api.call("POST", "users/", {"username": editor, "password": PASSWORD})
    page = signed_in(terrace, "/tenants/")
    follow(page, "New tenant")
    page.get_by_label("Name", exact=True).fill(tenant)
    press(page, "Create tenant")

    follow(page, "Members")
    page.get_by_label("Username").fill("nobody")
    press(page, "Add member")
    expect(page.get_by_label("Username")).to_have_accessible_error_message(re.compile("there is no user nobody"))
    page.get_by_label("Username").fill(editor)
    page.locator(".inline-form select").select_option("editor")
    press(page, "Add member")
    expect(page.get_by_label(f"Role of {editor}", exact=True)).to_have_value("editor")

    follow(page, "Approval rules")
    press(page, "Add to Rules")
    rule = page.get_by_role("group", name="Rules")
    rule.get_by_label("Workspaces").fill("prod-*")
    rule.get_by_label("Required", exact=True).fill("2")
    press(page, "Save")
    expect(page.locator("#rules")).to_contain_text("A plan needs 2 approvals")

    page.get_by_label("Tenant", exact=True).get_by_role("link", name="Variable sets").click()
    follow(page, "New set")
    page.get_by_label("Name", exact=True).fill("shared")
    add_variable(page, "name", "from-the-set")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Saved")

    press(page, "Sign out")
    page.get_by_label("Username").fill(editor)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in", exact=True).click()
    follow(page, "New workspace")
    page.get_by_label("Name", exact=True).fill("prod-app")
    page.get_by_role("radio", name="Inline").check()
    page.locator("[name=inline]").fill(GREETING)
    add_variable(page, "name", "never-on-a-page", "Sensitive")
    page.get_by_label("Variable sets").fill("shard")
    press(page, "Review what will happen")
    expect(page.get_by_label("Variable sets")).to_have_accessible_error_message(re.compile("no variable set shard"))
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("shared")
    press(page, "Review what will happen")
    expect(page.locator("#review")).to_contain_text("the tenant's rule for prod-*")
    expect(page.locator(".refusal")).to_have_count(0)
    press(page, "Create and plan")
    expect(status(page)).to_have_text("Needs approval")

    home = f"tenants/{tenant}/workspaces/prod-app/"
    page.goto(f"{terrace.url}/{home}variables/")
    expect(page.locator(".merged s")).to_have_text(["from-the-set", "world"])
    assert "never-on-a-page" not in page.content()

    follow(page, "Settings")
    follow(page, "Tasks")
    for task in ("preinit", "preplan", "postplan"):
        press(page, "Add to Tasks")
        expect(page.locator(".part").last.get_by_label("For")).to_be_focused()
        expect(page.locator(".part").last.get_by_label("For")).to_be_empty()
        page.keyboard.type(task)
    page.get_by_role("button", name="Remove from Tasks").first.click()
    press(page, "Move up")
    page.get_by_role("button", name="Add Script").first.click()
    page.get_by_label("Inline text").fill("true")
    press(page, "Save")
    expect(page.get_by_role("alert").first).to_contain_text("The change queued this run")
    tasks = terrace.api.get(home)["spec"]["tasks"]
    assert tasks == [{"for": ["postplan"], "script": {"inline": "true"}}, {"for": ["preplan"]}]

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{terrace.url}/{home}settings/manifest/")
    press(page, "Copy the manifest")
    expect(page.get_by_text("Copied")).to_be_visible()
    assert "kind: Terraform\n" in page.evaluate("navigator.clipboard.readText()")
