import pytest
from playwright.sync_api import expect

from tests.support.api import UNATTENDED
from tests.support.local import ROOT
from tests.support.modules import GREETING, waiting_for
from tests.support.pages import add_variable, press, status
from tests.support.tiers import further

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize("either_database", ["terrace", further("terrace_on_postgres")], indirect=True)
def test_make_a_workspace_approve_its_plan_and_read_its_outputs(signed_in, either_database):
    tenant = either_database.api.tenant(outputNamespaces=["shop"])
    page = signed_in(either_database)
    page.get_by_role("link", name="New workspace").click()
    page.locator("[name=tenant]").select_option(tenant.name)
    page.get_by_label("Name", exact=True).fill("orders")
    page.get_by_role("radio", name="Inline").check()
    page.locator("[name=inline]").fill((ROOT / "examples/database/main.tf").read_text())
    add_variable(page, "name", "orders")
    add_variable(page, "password", "never-on-a-page", "Sensitive")

    page.get_by_label("Output namespace").fill("billing")
    press(page, "Create and plan")
    expect(page.locator("#errors")).to_contain_text("the namespace billing is not granted")
    page.get_by_label("Output namespace").fill("shop")
    press(page, "Create and plan")

    expect(status(page)).to_have_text("Needs approval")
    expect(page.locator("#log")).to_contain_text("Plan: 2 to add")
    page.locator("summary", has_text="terraform_data.instance").click()
    expect(page.get_by_role("row", name="input.storage_gb")).to_contain_text("20")
    page.get_by_label("Note or reason").fill("Looks right")
    press(page, "Approve and apply")
    expect(status(page)).to_have_text("Applied")
    expect(page.locator("#log")).to_contain_text("Apply complete!")
    expect(page.locator("#run-state")).to_contain_text("Looks right")
    assert "never-on-a-page" not in page.content()

    page.get_by_role("link", name="View outputs").click()
    expect(page.locator("#outputs")).to_contain_text("orders.db.example.internal")
    assert "never-on-a-page" not in page.content()
    press(page, "Reveal sensitive values")
    expect(page.locator("#outputs")).to_contain_text("postgres://orders:never-on-a-page@")


def test_the_log_is_live_and_the_apply_can_be_canceled(signed_in, terrace, tmp_path):
    run = terrace.api.tenant().workspace(inline=waiting_for(tmp_path / "never")).run
    page = signed_in(terrace, f"/{run.path}")
    expect(status(page)).to_have_text("Needs approval")

    run.approve()

    expect(page.locator("#log")).to_contain_text("at-the-gate")
    expect(status(page)).to_have_text("Applying")
    press(page, "Cancel run")
    expect(status(page)).to_have_text("Canceled")


def test_a_page_that_missed_a_change_cannot_approve(signed_in, terrace):
    workspace = terrace.api.tenant().workspace(inline=GREETING)
    workspace.run.reaches("needs_approval")
    page = signed_in(terrace)
    page.route("**/run.js", lambda route: route.fulfill(content_type="text/javascript", body=""))
    page.goto(f"{terrace.url}/{workspace.run.path}")

    workspace.set("name", "changed")
    press(page, "Approve and apply")

    expect(page.get_by_role("alert")).to_contain_text("cannot be approved")
    workspace.run.reaches("needs_approval")
    page.get_by_role("link", name="Open the current run").click()
    page.get_by_label("Note or reason").fill("Not this week")
    press(page, "Reject")
    expect(status(page)).to_have_text("Rejected")
    assert workspace.state_versions() == []


def test_saving_the_form_untouched_changes_nothing(signed_in, terrace):
    variables = [{"key": "name", "value": "\nspaced \r\n"}, {"key": "hidden", "value": "secret", "sensitive": True}]
    workspace = terrace.api.tenant().workspace(inline=GREETING, variables=variables, runner={"holdSeconds": 1})
    workspace.run.reaches("needs_approval")
    before = workspace.read()
    page = signed_in(terrace, f"/{workspace.path}edit/")

    press(page, "Save")

    expect(status(page)).to_have_text("Needs approval")
    assert workspace.read() == before


@pytest.mark.parametrize("width", [360, further(1280)])
def test_users_text_stays_text_and_fits_the_screen(signed_in, terrace, width):
    tenant = terrace.api.tenant(displayName=MARKUP, approval=UNATTENDED)
    workspace = tenant.workspace("x" * 200, inline=GREETING, variables=[{"key": "name", "value": MARKUP * 9}])
    workspace.run.reaches("applied")
    page = signed_in(terrace)
    page.set_viewport_size({"width": width, "height": 800})

    for path in (f"?q={tenant.name}", workspace.path, f"{workspace.path}edit/", workspace.run.path):
        page.goto(f"{terrace.url}/{path}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
