"""Every page, full of markup, in light and dark: nothing serious for axe-core, and the markup stays text."""

import json
import os
import re
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.support.api import UNATTENDED
from tests.support.modules import GREETING
from tests.support.policies import rego
from tests.support.receivers import Receiver
from tests.support.registry import packed
from tests.support.routes import known_routes, spelled_out
from tests.support.tiers import further
from tests.support.waiting import eventually
from tests.support.workload import CLOUDS, vault_at

MARKUP = """"'></textarea></pre><img src=x onerror=alert(1)><b class=injected>"""
NO_PAGES = re.compile(r"^(api|accounts|forms|policy-previews|\.well-known)/|(login|export|download|log|R/changes?)/$")
CODE = f"""
variable "text" {{}}
variable "password" {{ sensitive = true }}
resource "terraform_data" "each" {{
  for_each = toset(["plain", {json.dumps(MARKUP)}])
  input    = {{ (each.key) = var.text }}
  provisioner "local-exec" {{
    command     = "echo \\"$TEXT\\""
    environment = {{ TEXT = var.text }}
  }}
}}
output "text" {{ value = var.text }}
output "password" {{
  value     = var.password
  sensitive = true
}}
"""
SCREENSHOTS = os.environ.get("TERRACE_TEST_SCREENSHOTS")


def fill(api, label):
    """Returns what to put in the addresses."""
    tenant = api.tenant(
        displayName=MARKUP,
        approval=UNATTENDED,
        runNamespaces=[f"every-page-{label}", f"every-page-{label}-too"],
        groups=[{"name": MARKUP, "role": "viewer"}],
    )
    variables = [
        {"key": "text", "value": MARKUP, "description": MARKUP},
        {"key": "password", "value": "a long password", "sensitive": True},
    ]
    tenant.variable_set("app", description=MARKUP, variables=variables, allWorkspaces=True)
    tenant.credential("app", host="git.test", token="a token", username=MARKUP)
    with Receiver() as receiver:
        channels = f"{tenant.path}notification-channels/"
        api.call(
            "POST", channels, {"name": "app", "spec": {"kind": "slack", "url": receiver.url, "workspaces": MARKUP}}
        )
        api.call("POST", f"{channels}app/test/")
        eventually(lambda: api.get(f"{channels}app/deliveries/")["results"][0]["reason"])
    api.call("POST", f"{tenant.path}members/", {"username": "admin", "role": "admin"})
    api.call("POST", f"{tenant.path}service-accounts/", {"name": "app", "role": "editor"})
    for path in (f"{tenant.path}service-accounts/app/tokens/", "users/admin/tokens/"):
        api.call("POST", path, {"name": f"{label} {MARKUP}"})
    said = json.dumps(f"terraform_data.each[{json.dumps(MARKUP)}] {MARKUP}")
    policies = {"files": rego(f"warn contains {said}", f"# {MARKUP}"), "description": MARKUP}
    api.call("POST", f"{tenant.path}policy-sets/", {"name": "app", "spec": policies | {"workspaces": ["app", MARKUP]}})
    # It selects no tenant, since other tests share the server. Each form of this test would make it.
    shared = api.http.post("policy-sets/", json={"name": "app", "spec": policies | {"tenants": [MARKUP]}})
    assert shared.status_code in (201, 409)
    tasks = [{"for": ["postplan"], "script": {"inline": f"true\n# {MARKUP}"}}]
    workspace = tenant.workspace(
        inline=CODE, variables=variables, tasks=tasks, allOutputs=True, description=MARKUP, labels={"a": MARKUP}
    )
    identity = {**CLOUDS, "vault": vault_at("https://vault.example.com") | {"planRole": None}}
    tenant.workspace("dependant", inline="# none", dependsOn=[{"name": "app"}], autoPlan=False, identity=identity)
    workspace.run.reaches("applied")
    tenant.patch(approval={"required": 2, "rules": [{"workspaces": MARKUP, "required": 1}]})
    run = workspace.queue(message=MARKUP, replace=[f"terraform_data.each[{json.dumps(MARKUP)}]"])
    run.do("approve", planDigest=run.reaches("needs_approval")["planDigest"], comment=MARKUP)
    tenant.workspace("waiting", inline=GREETING, runner={"holdSeconds": 0}).run.reaches("needs_approval")
    module = packed({"main.tf": f'variable "a" {{ description = {json.dumps(MARKUP)} }}', "README.md": MARKUP})
    assert api.http.put(f"{tenant.path}modules/app/aws/1.0.0/", content=module).is_success
    names = {"state": workspace.state_versions()[0]["id"], "system": "aws", "version": "1.0.0"}
    change = {"action": "setLabel", "key": "a", "value": f"{MARKUP}!"}
    names["bulk"] = api.call("POST", "bulk-actions/", {"change": change, "filter": {"tenant": tenant.name}})["id"]
    return {"tenant": tenant.name, "name": "app", "id": run.id, **names}, run


def faults_of(page, name, colors):
    page.evaluate("document.querySelectorAll('main details').forEach((part) => part.open = true)")
    page.wait_for_function("() => !document.querySelector('.htmx-request')")
    faults = ["markup"] * page.locator("img[src=x], .injected").count()
    page.emulate_media(color_scheme=colors)
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    faults += [(item["id"], item["nodes"][0]["html"]) for item in found if item["impact"] in ("serious", "critical")]
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append(f"wider than {width}")
        if SCREENSHOTS:
            file = f"{re.sub(r'[^A-Za-z]+', '-', name)}{colors}-{width}.png"
            page.screenshot(path=Path(SCREENSHOTS, file), full_page=True)
    return faults


@pytest.mark.parametrize(("colors", "step"), [("light", 4), further("light", 1), further("dark", 1)])
def test_every_page(signed_in, terrace, colors, step):
    """CI looks at every fourth."""
    names, run = fill(terrace.api, f"{colors}-{step}")
    page, faults = signed_in(terrace), {}
    routes = [route for route, uses in known_routes().items() if "GET" in uses and not NO_PAGES.search(route)]

    for route in routes[::step]:
        listing, is_row, verb = spelled_out(route).partition("<object_id>")
        listing = listing.replace("state/<id>", "state/<state>").replace("bulk-actions/<id>", "bulk-actions/<bulk>")
        address = "/" + re.sub(r"<(\w+)>", lambda name: names[name[1]], listing)
        if is_row:
            rows = re.findall(rf'href="{address}([^/"]+)/change/', page.request.get(terrace.url + address).text())
            answers = ((row, page.request.get(f"{terrace.url}{address}{row}{verb}")) for row in rows)
            address += next((row for row, answer in answers if answer.ok), "none") + verb
        assert page.goto(terrace.url + address).ok, route
        faults[route] = faults_of(page, route, colors)
    page.goto(f"{terrace.url}/tenants/{names['tenant']}/workspaces/dependant/settings/?section=identity")
    faults["identity"] = faults_of(page, "identity", colors)
    page.context.clear_cookies()
    page.goto(terrace.url)
    faults["sign-in"] = faults_of(page, "sign-in", colors)

    run.do("reject")
    assert len(faults) > 60 / step
    assert {route: found for route, found in faults.items() if found} == {}
