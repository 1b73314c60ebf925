"""Private modules on a laptop: published by the command and by `tar`, and installed by the real engines."""

import os
import subprocess

import pytest

from tests.support.api import Api
from tests.support.command import alone_in, command, write_files
from tests.support.registry import FILES, packed
from tests.support.stock_cli import Laptop
from tests.support.tiers import further

ROOT = """
module "network" {
  source  = "OWNER/Network/aws"
  version = ">= 1.0"
  cidr    = "ten"
}
module "inner" {
  source  = "OWNER/tarred/aws//modules/inner"
  version = "2.0.0-rc.1"
  cidr    = "six"
}
output "ids" { value = "${module.network.id} ${module.inner.id}" }
"""


def token_of(tenant, role):
    tenant.api.call("POST", f"{tenant.path}service-accounts/", {"name": role, "role": role})
    return tenant.api.call("POST", f"{tenant.path}service-accounts/{role}/tokens/", {"name": "ci"})["token"]


@pytest.mark.parametrize("engine", ["tofu", further("terraform-1.15"), further("terraform-1.5")])
def test_ci_publishes_and_another_tenant_installs_once_it_is_shared(secure, tmp_path, monkeypatch, engine):
    owner, reader, code = secure.api.tenant(), secure.api.tenant(), alone_in(tmp_path, monkeypatch)
    monkeypatch.setenv("TERRACE_URL", secure.url)
    monkeypatch.setenv("TERRACE_TOKEN", editor := token_of(owner, "editor"))
    # More than an ordinary request may hold.
    large = os.urandom(5 * 1024 * 1024)
    write_files(code, FILES | {"large": large, "run.sh": "", ".terraformignore": "key.pem", "key.pem": "secret"})
    (code / "run.sh").chmod(0o755)
    published = command("module", "publish", f"{owner.name}/network/aws", "v1.10.0")
    assert published.out == f"{secure.host}/{owner.name}/network/aws 1.10.0 is published.\n"
    (code / "large").unlink()
    command("module", "publish", f"{owner.name}/network/aws", "1.9.0", code)
    assert "never changes" in command("module", "publish", f"{owner.name}/network/aws", "1.10.0", expect=1).err
    (code / "modules/inner").mkdir(parents=True)
    (code / "modules/inner/main.tf").symlink_to("../../main.tf")
    tarred = subprocess.check_output(["tar", "czf", "-", "-C", tmp_path, "code"])
    assert Api(secure.url, editor).http.put(f"{owner.path}modules/tarred/aws/2.0.0-rc.1/", content=tarred).is_success

    laptop = Laptop(engine, tmp_path / "laptop", secure.host, secure.ca_file)
    laptop.use(token_of(reader, "viewer"))
    laptop.write("main.tf", ROOT.replace("OWNER", f"{secure.host}/{owner.name}"))
    assert "Module not found" in laptop("init", expect=1)
    for name in ("network", "tarred"):
        secure.api.call("PATCH", f"{owner.path}modules/{name}/aws/", {"sharedWith": reader.name})
    laptop("init")

    assert '"net-ten net-six"' in laptop("plan")
    installed = laptop.folder / ".terraform/modules/network"
    assert (installed / "large").read_bytes() == large
    assert (os.access(installed / "run.sh", os.X_OK), (installed / "key.pem").exists()) == (True, False)


def test_a_module_that_needs_code_outside_its_folder_is_refused(secure, tmp_path, monkeypatch):
    tenant, code = secure.api.tenant(), alone_in(tmp_path, monkeypatch)
    monkeypatch.setenv("TERRACE_URL", secure.url)
    monkeypatch.setenv("TERRACE_TOKEN", viewer := token_of(tenant, "viewer"))
    write_files(code, {"main.tf": 'module "shared" { source = "../shared" }'})

    assert "publish it on its own" in command("module", "publish", f"{tenant.name}/a/aws", "1.0.0", expect=1).err
    assert "TENANT/NAME/SYSTEM" in command("module", "publish", "a/aws", "1.0.0", expect=1).err
    refused = Api(secure.url, viewer).http.put(f"{tenant.path}modules/a/aws/1.0.0/", content=packed(FILES))
    assert (refused.status_code, tenant.read("modules/")["results"]) == (403, [])
