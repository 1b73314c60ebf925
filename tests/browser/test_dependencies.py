import pytest
from playwright.sync_api import expect

from tests.support.modules import GREETING
from tests.support.pages import press, status


@pytest.mark.slow
def test_follow_the_graph_edit_a_dependant_and_delete_it(signed_in, terrace):
    tenant = terrace.api.tenant(approval={"required": 0})
    link = [{"key": "name", "dependencyRef": {"name": "net", "key": "greeting"}}]
    net = tenant.workspace("net", inline=GREETING)
    app = tenant.workspace(inline=GREETING, variables=link, deletionPolicy="destroy")
    tenant.workspace("last", inline=GREETING, dependsOn=[{"name": name} for name in ("net", "absent")])
    app.run.reaches("applied")
    page = signed_in(terrace, f"/{net.path}")

    graph = page.get_by_role("group", name="Dependency graph")
    expect(graph.locator("[href$='/last/']")).to_contain_text("Waiting for a dependency")
    expect(graph.locator(".arrow")).to_have_count(2)
    graph.locator("[href$='/app/']").click()
    page.get_by_role("link", name="Edit").click()
    page.locator("[name=outputName]").fill("renamed")
    press(page, "Save")
    expect(page.locator("aside")).to_contain_text("renamed")
    assert app.read()["spec"]["variables"] == link

    for decision in ("keep", "destroy"):
        page.get_by_role("link", name="Settings").click()
        page.get_by_role("link", name="Destroy and delete").click()
        page.get_by_text("Delete the workspace", exact=True).click()
        page.get_by_label("Destroy the resources.").check()
        page.get_by_label("Type the name to confirm").fill("app")
        page.get_by_role("button", name="Delete", exact=True).click()
        expect(status(page)).to_have_text("Needs approval")
        if decision == "keep":
            page.goto(f"{terrace.url}/{app.path}")
            press(page, "Keep the workspace")
    page.get_by_label("Type app to approve").fill("app")
    press(page, "Approve and destroy 1")

    expect(status(page)).to_have_text("Applied")
    terrace.api.call("GET", app.path, expect=404)


@pytest.mark.slow
def test_share_an_output_and_pick_it_in_another_tenant(signed_in, terrace):
    producer, consumer = terrace.api.tenant(), terrace.api.tenant(approval={"required": 0})
    net = producer.workspace("net", inline=GREETING, allOutputs=True)
    app = consumer.workspace(inline=GREETING, allOutputs=True, autoPlan=False)
    net.run.apply()
    page = signed_in(terrace, f"/{net.path}outputs/")
    page.get_by_role("link", name="Share outputs with other tenants").click()
    press(page, "Add to Outputs for other tenants")
    page.get_by_label("Tenants required").fill(consumer.name)
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()

    page.goto(f"{terrace.url}/{app.path}edit/")
    press(page, "Add variable")
    row, output = page.locator("#variables .variable"), f"{producer.name}/net/greeting"
    row.get_by_label("Key").fill("name")
    expect(row.get_by_role("button", name=output)).to_be_hidden()
    row.get_by_label("Kind").select_option("output")
    row.get_by_role("button", name=output).click()
    expect(row.get_by_label("Value")).to_have_value(output)
    press(page, "Save")
    expect(page.get_by_role("group", name="Dependency graph")).to_contain_text("Shared with you")

    net.set("name", "again")
    page.goto(f"{terrace.url}/{net.run.path}")
    expect(page.locator("#downstream")).to_contain_text(f"{consumer.name}/app")
