import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.stock_cli import ENGINES, Laptop


@pytest.mark.parametrize(
    "engine", [pytest.param(name, marks=() if name == "tofu" else pytest.mark.slow) for name in ENGINES]
)
def test_login_through_the_browser(secure, chromium, tmp_path, engine):
    laptop = Laptop(engine, tmp_path, secure.host, secure.ca_file)
    # The engine must find no browser of its own to start.
    with (
        laptop.started("login", secure.host, PATH="") as command,
        chromium.new_context(ignore_https_errors=True) as browser,
    ):
        command.type("yes\n")
        command.prints("/accounts/cli-login/?")
        page = browser.new_page()
        page.goto(re.search(r"https://\S+/accounts/cli-login/\S+", command.printed)[0])
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(secure.password)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("asks for a token that acts as admin")).to_be_visible()
        page.get_by_role("button", name="Give it a token").click()
        assert "Success!" in command.ends()
    laptop.connect("cloud", secure.api.tenant().name)
    laptop("init")
    laptop("logout", secure.host)
    assert json.loads(laptop.credentials.read_text())["credentials"] == {}
