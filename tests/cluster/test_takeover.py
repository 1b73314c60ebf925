"""Manifests that were written for kuptan/terraform-operator."""

import ssl
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

import pytest
import trustme

from terrace_cli import programs
from tests.support.helm import NAMESPACE
from tests.support.hosts import SshHost, WebHost, releases_at
from tests.support.modules import GREETING, Repository
from tests.support.tiers import setting
from tests.support.waiting import eventually

pytestmark = pytest.mark.alone

TERRAFORM = programs.Program("Terraform", "terraform", "1.5.7", "terraform", "TERRACE_TEST_TERRAFORM")
ECHO = """
variable "literal" {}
variable "hidden" { default = "-" }
variable "filed" { default = "-" }
resource "terraform_data" "region" {
  provisioner "local-exec" { command = "echo region-$REGION" }
}
output "first" { value = var.literal }
output "words" { value = join(" ", [var.literal, var.hidden, var.filed, terraform.workspace]) }
"""


@pytest.mark.slow
def test_kuptans_manifests_run_unchanged(release, team, kubectl, tmp_path):
    here, home = urlsplit(setting("registry and git", "TERRACE_TEST_RUNNER_URL")), team.home
    text = Template(Path(__file__).with_name("kuptan.yaml").read_text()).substitute(HOST=here.netloc, NAMESPACE=home)
    from_registry, _, from_git = text.rpartition("---\n")
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(here.hostname).configure_cert(context)
    kubectl.create("ConfigMap", team.name, NAMESPACE, data={"ca.crt": ca.cert_pem.bytes().decode()})
    sources = {"terraformSources": [releases_at(f"https://{here.netloc}", "terraform")]}
    release.upgrade(privateCA={"configMap": team.name, "key": "ca.crt"}, mirror=sources)
    kubectl.create("Secret", "values", home, stringData={"hidden": "from-secret", "b.tfvars": 'filed = "last-file"'})
    kubectl.create("ConfigMap", "files", home, data={"a.tfvars": 'filed = "first-file"'})
    team.apply(team.tenant())
    team.wait(f"tenant/{team.name}")

    host = WebHost(tmp_path, here.port, tls=False)
    host.socket = context.wrap_socket(host.socket, server_side=True, do_handshake_on_connect=False)
    with host:
        host.add_release("terraform", "1.5.7", programs.obtain(TERRAFORM).read_bytes())
        host.add_module("team/echo/any", {"1.0.0": {"main.tf": ECHO}, "2.0.0": {"main.tf": "broken"}})
        team.workspace().tenant.credential("registry", host=here.netloc, registryToken=host.token)
        kubectl("apply", "-n", home, "-f", "-", stdin=from_registry)
        team.wait("tf/producer", "tf/consumer")

    kubectl.holds(home, "producer-outputs", {"renamed": "007", "words": "007 from-secret last-file staging"})
    kubectl.holds(home, "consumer-outputs", {"said": "007 - - default"})
    producer = team.workspace("producer")
    assert producer.outputs()["beside"] == "the module"
    assert all(text in producer.run.log() for text in ("Terraform 1.5.7", "region-north", "module.operator."))
    eventually(lambda: len(kubectl.find("jobs", home)) == 1)
    status = kubectl.get("tf", "producer", home)["status"]
    assert (status["runStatus"], status["currentRunId"]) == ("Completed", producer.run.id)

    Repository(tmp_path / "module.git").commit({"main.tf": GREETING})
    with SshHost(tmp_path).running(here.port) as ssh:
        kubectl.create(
            "Secret", "git", home, stringData={"id_rsa": ssh.key, "known_hosts": ssh.known_hosts(here.hostname)}
        )
        kubectl("apply", "-n", home, "-f", "-", stdin=from_git)
        kubectl.holds(home, "private-outputs", {"greeting": "hello world"})

        kubectl("apply", "-n", home, "-f", "-", stdin=from_git.replace("destroy: false", "destroy: true"))
        team.ready("tf", "private", "Completed")

    kubectl.holds(home, "private-outputs", None)
    assert team.workspace("private").resources() == []
