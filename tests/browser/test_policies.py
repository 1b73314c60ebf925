"""Policies in the browser, with the real engine and the real opa."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_run_page import row, serious_findings
from tests.support.api import UNATTENDED
from tests.support.pages import press, status
from tests.support.policies import NO_CREATIONS, rego

CODE = 'resource "terraform_data" "db" {}\nresource "terraform_data" "db2" {}'
ONLY_DB = rego("deny contains data.said", package="names")["names.rego"]
DENIAL = "terraform_data.db must have a backup"


@pytest.mark.slow
def test_a_set_is_previewed_then_denies_a_plan_which_is_overridden(signed_in, terrace, tmp_path):
    tenant = terrace.api.tenant()
    workspace = tenant.workspace(inline=CODE)
    run = workspace.run
    editor = signed_in(terrace, f"/{tenant.path}new/policy-set/")
    editor.get_by_label("Name", exact=True).fill("guard")
    editor.get_by_label("Enforcement").select_option("overridable")
    (tmp_path / "lib").mkdir()
    for path, text in {"lib/names.rego": f"{ONLY_DB}oops", "data.yaml": f"said: {DENIAL}", "README.md": ""}.items():
        (tmp_path / path).write_text(text)
    with editor.expect_file_chooser() as chooser:
        press(editor, "Upload a folder")
    chooser.value.set_files(tmp_path)
    expect(editor.locator("#uploaded")).to_contain_text("Read 2 files. Left out")
    run.reaches("needs_approval")
    page = editor.context.new_page()
    page.set_viewport_size({"width": 390, "height": 664})
    page.goto(f"{terrace.url}/{run.path}")

    press(editor, "Preview")
    faulty = editor.locator("textarea[aria-invalid]")
    expect(editor.locator(".refusal")).to_contain_text("lib/names.rego, line 3")
    editor.wait_for_function("() => getSelection().toString() == 'oops'")
    faulty.fill(ONLY_DB)
    press(editor, "Preview")
    expect(editor.locator("#preview")).to_contain_text("would deny 1 of 1 workspace")
    expect(editor.locator("#preview .finding")).to_contain_text(DENIAL)
    assert serious_findings(editor, "light") == []
    press(editor, "Add a file")
    editor.keyboard.type("more.json")
    expect(editor.locator("#review")).to_have_count(0)
    editor.get_by_role("button", name="Remove the file").last.click()
    press(editor, "Preview")
    expect(editor.locator("#preview")).to_contain_text("would deny 1 of 1 workspace")
    press(editor, "Save the set")

    expect(status(page)).to_have_text("Needs an override")
    expect(page.locator("#policy-verdict")).to_be_in_viewport(ratio=1)
    expect(row(page, "terraform_data.db")).to_contain_text(DENIAL)
    expect(row(page, "terraform_data.db2")).not_to_contain_text(DENIAL)
    expect(page.get_by_role("button", name="Approve after the override")).to_be_disabled()
    assert serious_findings(page, "dark") == []
    tenant.patch(approval=UNATTENDED)
    page.reload()
    page.get_by_label("Reason for the override").fill("It holds no data")
    press(page, "Override and apply")
    expect(status(page)).to_have_text("Applied")
    expect(page.locator("#policy-verdict")).to_contain_text("admin overrode guard: It holds no data")

    terrace.api.call("POST", f"{tenant.path}policy-sets/", {"name": "strict", "spec": {"files": NO_CREATIONS}})
    page.goto(f"{terrace.url}/{workspace.queue(replace=['terraform_data.db2']).path}")
    expect(status(page)).to_have_text("Failed")
    expect(page.locator("#policy-verdict")).to_contain_text("A policy denies the plan")
    expect(row(page, "terraform_data.db2")).to_contain_text("Denied terraform_data.db2 may not be created")
    expect(page.get_by_label("Reason for the override")).to_have_count(0)
