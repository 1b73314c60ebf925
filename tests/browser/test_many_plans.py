"""A module is upgraded in many workspaces, of which one differs: one edit, two reviews, and evidence for each."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_every_page import faults_of
from tests.support.api import UNATTENDED
from tests.support.pages import follow, press
from tests.support.registry import packed
from tests.support.tiers import further
from tests.support.waiting import eventually

# A mistake must not reach the real localterraform.com.
OFFLINE = [{"name": "HTTPS_PROXY", "value": "http://127.0.0.1:1"}]
MODULE = """
variable "name" {}
variable "replicas" { default = 1 }
resource "terraform_data" "database" {
  input = { name = var.name, disk = var.replicas * RELEASE * 10, password = sensitive("hidden-in-release-RELEASE") }
}
resource "terraform_data" "cache" {
  input            = var.name
  triggers_replace = RELEASE
}
output "service" { value = { name = var.name, release = RELEASE } }
"""


@pytest.mark.parametrize(("count", "themes"), [(3, ""), further(30, "dark light")])
def test_an_upgrade_takes_one_edit_and_two_reviews(signed_in, terrace, count, themes):
    def look_at(name):
        assert [fault for colors in themes.split() for fault in faults_of(page, f"{name}-", colors)] == []

    tenant = terrace.api.tenant(approval=UNATTENDED)
    source, names = f"localterraform.com/{tenant.name}/service/aws", [f"shop-{n:02}" for n in range(count)]
    for release in "12":
        archive = packed({"main.tf": MODULE.replace("RELEASE", release)})
        terrace.api.http.put(f"{tenant.path}modules/service/aws/{release}.0.0/", content=archive).raise_for_status()
    *alike, odd = workspaces = [
        tenant.workspace(
            name,
            module={"source": source, "version": "1.0.0"},
            variables=[{"key": "name", "value": name}, {"key": "replicas", "value": "3" if name == names[-1] else "1"}],
            env=OFFLINE,
        )
        for name in names
    ]
    for workspace in workspaces:
        workspace.run.reaches("applied")
    tenant.patch(approval={"required": 1})

    page = signed_in(terrace, f"/?tenant={tenant.name}")
    page.locator("#act-on-all").click()
    page.locator("[name=action][value=setModule]").check()
    page.get_by_label("Module's address").fill(source)
    page.get_by_label("New version").fill("2.0.0")
    press(page, "Preview")
    page.locator("#start").click()
    for workspace in workspaces:
        eventually(workspace.runs, lambda runs: len(runs) == 2)
        workspace.run.reaches("needs_approval")
    alike[1].run.do("comments", text="This one has a customer's data.")

    page.goto(f"{terrace.url}/inbox/")
    rows = page.locator("#inbox tbody tr", has_text=tenant.name)
    expect(rows).to_have_count(2)
    expect(rows.filter(has_text=odd.name)).to_contain_text(f"Differs from {len(alike)} similar plans")
    look_at("inbox")
    rows.get_by_role("link", name=f"Review {len(alike)} plans").click()
    changes = page.locator("#shared-changes")
    for text in ("module.operator.terraform_data.cache", "10 → 20", "sensitive", "value.release"):
        expect(changes).to_contain_text(text)
    expect(page.locator("#cautions")).to_contain_text(f"a customer's data. Only in {alike[1].name}")
    assert "shop-" not in changes.inner_text()
    assert "hidden-in" not in page.content()
    page.get_by_label(alike[0].name).uncheck()
    expect(page.locator("#phrase")).to_contain_text(f"destroy in {len(alike) - 1} workspace")
    page.get_by_label(alike[0].name).check()
    page.get_by_label("Note").fill("Read once")
    page.locator("[name=confirm]").fill(f"destroy in {len(alike)} workspaces")
    look_at("group")
    press(page, f"Approve {len(alike)} plans, destroying 1 in each")

    expect(page.locator("h1")).to_have_text(f"You approved {len(alike)} of {len(alike)} plans")
    expect(page.locator("#results tbody tr", has_text="Recorded")).to_have_count(len(alike))
    assert odd.run.read()["status"] == "needs_approval"
    look_at("results")
    follow(page, "See how it differs")
    expect(page.locator("#contrast tr")).to_have_text(["input.disk Here 30 → 60 The others 10 → 20"])
    page.locator("[name=confirm]").fill("destroy in 1 workspace")
    look_at("apart")
    press(page, "Approve 1 plan")
    expect(page.locator("h1")).to_have_text("You approved 1 of 1 plan")

    digests = set()
    for workspace in workspaces:
        digest, evidence = workspace.run.reaches("applied")["planDigest"], workspace.run.read("evidence/")
        [vote], [module] = evidence["approval"]["approvals"], evidence["modules"]
        assert (evidence["workspace"], evidence["planDigest"], module["version"]) == (workspace.name, digest, "2.0.0")
        assert evidence["frozenAt"]
        assert evidence["approval"]["authors"] == ["admin"]
        assert (vote["user"], vote["comment"]) == ("admin", "" if workspace is odd else "Read once")
        digests.add(digest)
    assert len(digests) == count
