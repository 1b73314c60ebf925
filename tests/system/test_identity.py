"""Runs sign in with their identity: to a real Vault, and through the real AWS provider to moto."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from benchmarks import aws
from terrace_cli import programs
from terrace_runner.identity import clouds
from tests.support.api import UNATTENDED, signed_in_client
from tests.support.hosts import provider_folder
from tests.support.modules import GREETING
from tests.support.tasks import script
from tests.support.vault import VAULT
from tests.support.vault_sign_on import VaultProvider
from tests.support.waiting import eventually, free_port
from tests.support.workload import (
    AZURE_TENANT,
    CLIENT,
    CLOUDS,
    PLAN_CLIENT,
    POOL,
    ROLE,
    SUBSCRIPTION,
    claims_of,
    snippets,
    vault_at,
)

WITH_VAULT = """
terraform {
  required_providers {
    vault = { source = "registry.terraform.io/hashicorp/vault" }
  }
}
data "vault_generic_secret" "given" { path = "kv/given" }
resource "vault_generic_secret" "copy" {
  path      = "kv/copy"
  data_json = data.vault_generic_secret.given.data_json
}
resource "terraform_data" "long" {
  depends_on = [vault_generic_secret.copy]
  provisioner "local-exec" {
    command = <<-END
      until [ -e OUT/gate ]; do cp "$TERRACE_IDENTITY_REGISTRY_FILE" OUT/draft; mv OUT/draft OUT/token; sleep 0.2; done
      echo "late: $(cat "$TERRACE_IDENTITY_REGISTRY_FILE")"
    END
  }
}
"""
NOTE = """
mkdir OUT/$TFO_TASK; env -0 >OUT/$TFO_TASK/env
cp "$(dirname "$AWS_WEB_IDENTITY_TOKEN_FILE")"/* OUT/$TFO_TASK
echo "tokens: $VAULT_TOKEN $(cat "$AWS_WEB_IDENTITY_TOKEN_FILE")"
grep -rlF -e "$VAULT_TOKEN" -f "$AWS_WEB_IDENTITY_TOKEN_FILE" "$TFO_GENERATION_PATH" || echo none-in-the-bundle
PROGRAM write kv/$TFO_TASK word=written >/dev/null 2>&1 && echo "$TFO_TASK can write" || echo "$TFO_TASK cannot write"
"""
WITH_AWS = """
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
  backend "s3" {
    bucket         = "states"
    key            = "app"
    use_path_style = true
  }
}
provider "aws" { s3_use_path_style = true }
data "aws_caller_identity" "planning" {}
resource "aws_iam_group" "made" { name = "made" }
data "aws_caller_identity" "applying" { depends_on = [aws_iam_group.made] }
output "planned_as" { value = data.aws_caller_identity.planning.arn }
output "applied_as" { value = data.aws_caller_identity.applying.arn }
"""
# Google's own loader reads the file, and this answers its calls in Google's place.
WITH_GOOGLE_AUTH = """
import json, sys, types, urllib.parse
from google.auth import identity_pool

def request(url, body, **_):
    print(json.dumps([url, dict(urllib.parse.parse_qsl(body.decode()))]))
    answer = {"access_token": "a", "expires_in": 60, "accessToken": "b", "expireTime": "2100-01-01T00:00:00Z"}
    return types.SimpleNamespace(status=200, data=json.dumps(answer).encode(), headers={})

identity_pool.Credentials.from_file(sys.argv[1], scopes=["scope"]).refresh(request)
"""


def environment(**values):
    return [{"key": key, "value": value, "environmentVariable": True} for key, value in values.items()]


def page_of(terrace, workspace):
    with signed_in_client(terrace.url, terrace.password) as browser:
        return browser.get(f"/{workspace.path}settings/?section=identity").text


def noted(folder):
    return dict(entry.split("=", 1) for entry in (folder / "env").read_text().split("\0") if entry)


@pytest.fixture
def vault(tmp_path):
    with VaultProvider().running(tmp_path) as server:
        server.write("sys/mounts/kv", type="kv")
        server.write("kv/given", word="from-vault")
        for name, rights in {"reader": ["read"], "writer": ["read", "create", "update"]}.items():
            server.write(f"sys/policies/acl/{name}", policy=json.dumps({"path": {"kv/*": {"capabilities": rights}}}))
        yield server


def test_vault_lets_the_plan_read_and_only_the_apply_write(fragile, vault, tmp_path):
    program, address, tenant = programs.obtain(VAULT), f"http://{vault.address}", fragile.api.tenant()
    workspace = tenant.workspace(
        inline=WITH_VAULT.replace("OUT", str(tmp_path)),
        identity={**CLOUDS, "vault": vault_at(address)},
        variables=environment(TF_CLI_ARGS_init=f"-plugin-dir={provider_folder('vault', '5.9.0')}"),
        tasks=[script(["postplan", "preapply"], NOTE.replace("OUT", str(tmp_path)).replace("PROGRAM", str(program)))],
        autoPlan=False,
    )
    shell = {"PATH": f"{program.parent}:{os.defpath}", "VAULT_ADDR": address, "VAULT_TOKEN": "root"}
    subprocess.run(["sh", "-ec", "\n".join(snippets(page_of(fragile, workspace), "vault"))], env=shell, check=True)
    # So that a renewal is soon due.
    vault.write("auth/ci/terrace/role/writer", role_type="jwt", token_ttl=24)

    def lookup(env):
        return vault.api.post("auth/token/lookup", json={"token": env["VAULT_TOKEN"]})

    run, file = workspace.queue().approve(), tmp_path / "token"
    others = [
        tenant.workspace(name, inline=GREETING, identity={"vault": vault_at(address) | {"planRole": role}}).run
        for name, role in [("other", "reader"), ("another", "writer")]
    ]
    for other in others:
        assert re.search("login to Vault with the role .* does not match", other.reaches("failed")["message"])
    eventually(lambda: file.exists() or run.read()["finishedAt"])
    assert run.read()["status"] == "applying", run.log()
    plan, apply = noted(tmp_path / "postplan"), noted(tmp_path / "preapply")
    eventually(lambda: lookup(plan).status_code == 403)
    as_writer = {"role": "writer", "jwt": (tmp_path / "postplan" / "vault.jwt").read_text()}
    assert 'claim \\"sub\\" does not match' in vault.api.post("auth/ci/terrace/login", json=as_writer).text

    with fragile.relay.cut():
        refused = fragile.relay.refused
        eventually(lambda: fragile.relay.refused > refused + 5)
        during_outage = file.read_text()
    eventually(lambda: file.read_text() != during_outage)
    assert claims_of(file.read_text())["sub"] == f"tenant:{tenant.name}:workspace:app:phase:apply"
    eventually(lambda: lookup(apply).json()["data"].get("last_renewal_time"))
    (tmp_path / "gate").touch()

    run.reaches("applied")
    assert vault.read("kv/copy") == {"word": "from-vault"}
    assert lookup(apply).status_code == 403
    log = run.log()
    for task, ability in (("postplan", "cannot"), ("preapply", "can")):
        assert f"tokens: (sensitive value) (sensitive value)\nnone-in-the-bundle\n{task} {ability} write\n" in log
    assert "late: (sensitive value)\n" in log
    shown = json.dumps([run.read(part) for part in ("", "plan/", "variables/")])
    assert not re.search(r"eyJ\w{20}|hvs\.\w{10}", log + shown + fragile.logs)
    check_clouds(tmp_path / "postplan", "plan", "reader", PLAN_CLIENT)
    check_clouds(tmp_path / "preapply", "apply", "writer", CLIENT)
    paths = [{name: path for name, path in env.items() if "/identity/" in path} for env in (plan, apply)]
    assert paths[0] == paths[1]


def check_clouds(folder, phase, role, client):
    env = noted(folder)

    def content(path):
        return (folder / Path(path).name).read_text()

    google = json.loads(content(env["GOOGLE_APPLICATION_CREDENTIALS"]))
    audiences = {
        env["AWS_WEB_IDENTITY_TOKEN_FILE"]: "aws.workload.identity",
        env["ARM_OIDC_TOKEN_FILE_PATH"]: "api://AzureADTokenExchange",
        env["TERRACE_IDENTITY_REGISTRY_FILE"]: "https://registry.example.com",
        google["credential_source"]["file"]: google["audience"],
    }
    for path, audience in audiences.items():
        assert {"aud": audience, "phase": phase}.items() <= claims_of(content(path)).items()
    assert f"/{role}@" in google["service_account_impersonation_url"]
    assert env["AWS_ROLE_ARN"] == ROLE + role
    assert content(env["ARM_CLIENT_ID_FILE_PATH"]) == env["ARM_CLIENT_ID"] == client
    assert (env["ARM_USE_OIDC"], env["ARM_TENANT_ID"], env["ARM_SUBSCRIPTION_ID"]) == (
        "true",
        AZURE_TENANT,
        SUBSCRIPTION,
    )


def test_other_credentials_beside_an_identity_are_refused(terrace):
    tenant = terrace.api.tenant(approval=UNATTENDED, maxConcurrentRuns=10)
    tenant.variable_set("keys", variables=[{"key": "AWS_ACCESS_KEY_ID", "value": "a stored key", "credential": True}])
    identity = {**CLOUDS, "vault": vault_at(f"http://127.0.0.1:{free_port()}")}
    in_apply = {"for": ["apply"], "env": [{"name": "ARM_CLIENT_SECRET", "value": "x"}]}
    cases = {
        "AWS_ACCESS_KEY_ID, from set:keys, conflicts with identity.aws": {"variableSets": ["keys"]},
        "VAULT_TOKEN, from workspace, conflicts with identity.vault": {"variables": environment(VAULT_TOKEN="x")},
        "GOOGLE_CREDENTIALS, from env, conflicts": {"env": [{"name": "GOOGLE_CREDENTIALS", "value": "x"}]},
        "ARM_CLIENT_SECRET, from task:apply, conflicts": {"tasks": [in_apply]},
        "AWS_ROLE_ARN, from TERRACE_ENV, conflicts": {
            "identity": CLOUDS,
            "tasks": [script("preinit", "echo AWS_ROLE_ARN=other >>$TERRACE_ENV")],
        },
        "JWT, from TERRACE_ENV, holds a token": {
            "identity": CLOUDS,
            "tasks": [script("preinit", 'echo "JWT=$(cat $TERRACE_IDENTITY_REGISTRY_FILE)" >>$TERRACE_ENV')],
        },
    }
    runs = {
        message: tenant.workspace(f"w{number}", **{"inline": GREETING, "identity": identity, **spec}).run
        for number, (message, spec) in enumerate(cases.items())
    }
    overridden = tenant.workspace(
        inline=GREETING,
        identity=CLOUDS,
        variableSets=["keys"],
        variables=environment(AWS_ACCESS_KEY_ID="", ARM_TENANT_ID=AZURE_TENANT),
        tasks=[script("preplan", 'echo "the key is ${AWS_ACCESS_KEY_ID-unset}"')],
        autoPlan=False,
    ).queue(planOnly=True)

    for message, run in runs.items():
        assert message in run.reaches("failed")["message"]
        assert "==> plan" not in run.log()
    overridden.reaches("planned")
    assert "the key is unset" in overridden.log()


@pytest.mark.slow
def test_the_aws_provider_and_the_s3_backend_assume_each_phases_role(terrace):
    endpoint = f"http://127.0.0.1:{(port := free_port())}"
    variables = environment(
        AWS_ENDPOINT_URL=endpoint,
        **{f"AWS_ENDPOINT_URL_{service}": endpoint for service in ("STS", "IAM", "S3")},
        AWS_EC2_METADATA_DISABLED="true",
        AWS_REGION="us-east-1",
        TF_CLI_ARGS_init=f"-plugin-dir={programs.installed(aws.PROVIDER, 'plugins')}",
    )
    with aws.moto(port):
        httpx.put(f"{endpoint}/states", trust_env=False).raise_for_status()
        tenant = terrace.api.tenant(approval=UNATTENDED)
        workspace = tenant.workspace(inline=WITH_AWS, identity={"aws": CLOUDS["aws"]}, variables=variables)

        workspace.run.reaches("applied")

    assumed, run = "arn:aws:sts::111122223333:assumed-role", workspace.run
    assert workspace.outputs() == {
        "planned_as": f"{assumed}/reader/terrace-plan-{run.id}",
        "applied_as": f"{assumed}/writer/terrace-apply-{run.id}",
    }


@pytest.mark.slow
def test_googles_library_takes_the_credentials_file(tmp_path):
    setup = clouds.setups({"gcp": CLOUDS["gcp"]}, {"phase": "plan"}, tmp_path)["gcp"]
    file = Path(setup.variables["GOOGLE_APPLICATION_CREDENTIALS"])
    file.write_text(setup.files[file.name])
    clouds.token_file(tmp_path, "gcp").write_text("the.identity.token")
    python = [sys.executable, "-m", "uv", "tool", "run", "--from", "google-auth[requests]==2.40.3", "python"]

    calls = subprocess.check_output([*python, "-c", WITH_GOOGLE_AUTH, file], text=True)

    (exchange, form), (impersonation, _) = map(json.loads, calls.splitlines())
    assert exchange == "https://sts.googleapis.com/v1/token"
    assert form["subject_token"] == "the.identity.token"
    assert form["subject_token_type"] == "urn:ietf:params:oauth:token-type:jwt"
    assert form["audience"] == f"//iam.googleapis.com/{POOL}/providers/runs"
    account = "projects/-/serviceAccounts/reader@shop.iam.gserviceaccount.com"
    assert impersonation == f"https://iamcredentials.googleapis.com/v1/{account}:generateAccessToken"
