"""Sign-on at a provider on another site, then tokens and the admin, under the content policy."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.api import Api
from tests.support.identity import IdentityProvider
from tests.support.local import LocalTerrace


def assert_accessible(page):
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        found = Axe().run(page).response["violations"]
        assert [
            (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
        ] == []


@pytest.mark.slow
def test_an_administrator_by_group_signs_on_sets_up_a_tenant_and_makes_a_token(chromium, tmp_path):
    with IdentityProvider() as provider, chromium.new_context() as context:
        provider.person["groups"] = ["platform"]
        chosen = {**provider.settings, "OIDC_ADMIN_GROUP": "platform", "OIDC_LABEL": "Corp", "PASSWORD_LOGIN": "false"}
        page, errors = context.new_page(), []
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))

        with LocalTerrace(tmp_path, env={f"TERRACE_{name}": value for name, value in chosen.items()}) as terrace:
            page.goto(f"{terrace.url}/admin/tenants/tenant/add/")
            expect(page.get_by_label("Password")).to_have_count(0)
            page.get_by_role("link", name="Continue with Corp").click()
            page.get_by_role("button", name="Allow").click()

            page.get_by_label("Name", exact=True).fill("shop")
            page.get_by_role("button", name="Add to Sign-on groups").click()
            group = page.get_by_role("group", name="Sign-on groups")
            group.get_by_label("Name").fill("sre")
            page.get_by_role("button", name="Save").click()
            expect(page.get_by_role("alert")).to_contain_text("is required")
            assert_accessible(page)
            group.get_by_label("Role").select_option("approver")
            page.get_by_role("button", name="Save").click()
            expect(page.get_by_role("alert")).to_have_text("Saved the tenant shop.")
            assert_accessible(page)

            page.goto(f"{terrace.url}/account/tokens/")
            page.get_by_label("Name").fill("laptop")
            page.get_by_role("button", name="Create token").click()
            api = Api(terrace.url, page.locator("#new-token").inner_text())
            assert api.get("tenants/shop/")["spec"]["groups"] == [{"name": "sre", "role": "approver"}]
            page.reload()
            expect(page.get_by_role("button", name="Revoke")).to_have_count(1)
            expect(page.locator("#new-token")).to_have_count(0)

    assert errors == []
    assert "Traceback" not in terrace.logs
