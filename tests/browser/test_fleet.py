import pytest
from playwright.sync_api import expect


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/", "/inbox/"])
def test_a_list_says_when_it_has_lost_the_server(signed_in, terrace, path):
    page = signed_in(terrace)
    page.clock.install()
    page.goto(terrace.url + path)
    notice = page.get_by_text("Terrace is not answering")
    # htmx logs each failed request, which would fail the test.
    page.evaluate("console.error = () => {}")

    page.route(terrace.url + path, lambda route: None)
    page.clock.fast_forward(10_000)
    expect(notice).to_be_visible()

    page.unroute_all(behavior="ignoreErrors")
    page.clock.fast_forward(10_000)
    expect(notice).to_be_hidden()


@pytest.mark.slow
def test_a_module_is_upgraded_in_the_ticked_workspaces(signed_in, terrace):
    tenant, module = terrace.api.tenant(), {"source": "acme/vpc/aws", "version": "1.0.0"}
    for name in ("one", "two", "unticked"):
        tenant.workspace(name, module=module, labels={"env": "prod"}, autoPlan=False)
    tenant.workspace("other", module=module, labels={"env": "dev"}, autoPlan=False)
    page = signed_in(terrace)
    page.clock.install()
    page.goto(f"{terrace.url}/{tenant.path}?group=env")
    page.get_by_role("link", name="prod", exact=True).click()

    page.get_by_label("Select this page").check()
    page.get_by_label("Select unticked").uncheck()
    old = page.locator("#selection").element_handle()
    page.clock.fast_forward(10_000)
    page.wait_for_function("(form) => !form.isConnected", arg=old)
    expect(page.get_by_role("button", name="Act on all 3 that match")).to_be_visible()
    page.get_by_role("button", name="Act on 2 selected").click()
    page.get_by_label("Set a module's version").check()
    page.get_by_label("Module's address").fill(module["source"])
    page.get_by_label("New version").fill("next")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator(".notice.bad")).to_contain_text("must be a version or a constraint")
    page.get_by_label("New version").fill("2.0.0")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_text("module.version: 1.0.0 → 2.0.0")).to_have_count(2)
    page.get_by_role("button", name="Set acme/vpc/aws to 2.0.0 in 2 workspaces").dblclick()

    expect(page.get_by_text("2 done, 0 skipped")).to_be_visible()
    versions = {row["name"]: row["spec"]["module"]["version"] for row in tenant.read("workspaces/")["results"]}
    assert versions == {"one": "2.0.0", "two": "2.0.0", "unticked": "1.0.0", "other": "1.0.0"}
