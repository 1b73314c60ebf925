"""Sends generated secrets through generated expressions, and looks for the results wherever a viewer can."""

import json
import random
import string

import pytest

from tests.support.forges import GitHub, push
from tests.support.receivers import SIGNING_SECRET, Receiver
from tests.support.tiers import SEED, further
from tests.support.viewer import strings_in, viewer_of
from tests.support.waiting import eventually
from tests.system.test_git_triggers import connect

STRINGS = ["var.text", "var.upstream", "var.login.password", "jsondecode(var.document).token", "var.login.names[1]"]
NUMBERS = ["var.login.port", "var.number * 3", "var.number + 1"]
STEPS = [
    *(f"{name}(X)" for name in ("urlencode", "base64encode", "upper", "lower", "strrev", "sha256", "md5", "title")),
    "substr(X, 1, -1)",
    '"before-${X}-after"',
    'join(":", ["user", X])',
    'join("-", chunklist(split("", X), 5)[*][0], [X])',
    'replace(X, "/[0-9]/", "_")',
    "jsonencode({ inner = X })",
    "yamlencode([X, X])",
    'textencodebase64(X, "UTF-16LE")',
    "jsondecode(jsonencode([X]))[0]",
]
SHAPES = ["X", "[X]", "{ value = X }", '{ outer = { list = [X] }, other = "-" }', "toset([X])"]
HEADER = """
variable "text" {}
variable "upstream" {}
variable "document" {}
variable "number" { type = number }
variable "login" { type = object({ password = string, port = number, names = list(string) }) }
"""
UPSTREAM = 'variable "pw" {}\noutput "value" { value = strrev(var.pw) }'
COUNT = 14


def text(dice):
    awkward = ['"', "\\", "${", "%{", " ", "é", "<", "&", "#", "'", "/"]
    return (
        "".join(
            dice.choice(awkward) if at % 6 == 5 else dice.choice(string.ascii_letters)
            for at in range(dice.randint(14, 40))
        )
        + "z9"
    )


def variables(dice):
    login = {"password": text(dice), "port": dice.randint(10**8, 10**9), "names": [text(dice), text(dice)]}
    values = {
        "text": text(dice),
        "document": json.dumps({"token": text(dice)}),
        "number": str(dice.randint(10**8, 10**9)),
        "login": json.dumps(login, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{"),
    }
    given = [{"key": key, "value": value, "sensitive": True, "hcl": key == "login"} for key, value in values.items()]
    return [*given, {"key": "upstream", "dependencyRef": {"name": "upstream", "key": "value"}}]


def module(dice):
    code = HEADER
    for number in range(COUNT):
        expression = NUMBERS[number] if number < len(NUMBERS) else STRINGS[number % len(STRINGS)]
        for step in dice.choices(STEPS, k=0 if number < len(NUMBERS) else dice.randint(1, 3)):
            expression = step.replace("X", expression)
        code += f"""
locals {{ v{number} = {dice.choice(SHAPES).replace("X", expression)} }}
resource "terraform_data" "direct{number}" {{ input = local.v{number} }}
resource "terraform_data" "copy{number}" {{
  triggers_replace = terraform_data.direct{number}.output
  provisioner "local-exec" {{
    command     = "printenv VALUE"
    environment = {{ VALUE = jsonencode(self.triggers_replace) }}
  }}
}}
output "direct{number}" {{ value = local.v{number} }}
output "copy{number}" {{ value = terraform_data.direct{number}.output }}
"""
    return code


def values_of(workspace):
    """What the expressions came to. Fixed keys and fillers are short, and no secrets."""
    outputs = workspace.outputs()
    assert len(outputs) == 2 * COUNT
    return {value for value in strings_in(list(outputs.values())) if len(value) > 7}


@pytest.mark.parametrize(
    ("seed", "engine"),
    [
        (1, {}),
        (2, {"terraformVersion": "1.15"}),
        *(further(seed, {"terraformVersion": "1.15"} if seed % 2 else {}) for seed in range(3, 9)),
    ],
)
def test_no_result_of_a_secret_is_shown(connected, tenant, host, seed, engine):
    dice = random.Random(seed * SEED)
    forge = GitHub(host, {"main.tf": module(dice)})
    send, source = connect(tenant, forge), {"url": forge.repository.url, "pullRequests": True}
    with Receiver() as receiver, viewer_of(tenant) as viewer:
        channel = {"kind": "webhook", "url": receiver.url, "signingSecret": SIGNING_SECRET}
        connected.api.call("POST", f"{tenant.path}notification-channels/", {"name": "hook", "spec": channel})
        upstream = tenant.workspace(
            "upstream", inline=UPSTREAM, variables=[{"key": "pw", "value": text(dice), "sensitive": True}]
        )
        workspace = tenant.workspace(git=source, variables=variables(dice), **engine)
        workspace.run.reaches("applied")
        results = values_of(workspace)

        workspace.patch(variables=variables(dice))
        assert workspace.run.reaches("applied")["summary"]["change"]
        results |= values_of(workspace)

        send(forge.pull_event(push(forge.repository, {"main.tf": module(dice)}, "change")))
        eventually(lambda: forge.said, lambda said: "to change" in str(said), seconds=120)
        workspace.queue(destroy=True).reaches("applied")
        eventually(lambda: receiver.requests, lambda requests: len(requests) >= 4)

        spellings = {form for value in results for form in (value, json.dumps(value)[1:-1])}
        spellings |= {line.strip() for value in results for line in value.splitlines() if len(line.strip()) > 12}
        assert len(results) >= COUNT
        assert viewer.leaks(workspace, *spellings) + viewer.leaks(upstream, *spellings) == []
        sent = "\n".join([*forge.said, *(request.body.decode() for request in receiver.requests)])
        assert [value for value in spellings if value in sent] == []
