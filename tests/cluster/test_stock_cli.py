"""An unchanged engine against the chart, behind TLS as an Ingress would end it."""

import pytest

from tests.support.api import Workspace
from tests.support.modules import GREETING
from tests.support.stock_cli import Laptop, behind_tls, member


@pytest.mark.alone
@pytest.mark.slow
def test_the_stock_cli_applies_in_a_job(release, api, kubectl, tmp_path):
    with behind_tls(release.port, tmp_path / "ca.pem") as host:
        release.upgrade(publicUrl=f"https://{host}")
        tenant = api.tenant(runNamespaces=[kubectl.namespace()])
        laptop = Laptop("tofu", tmp_path, host, tmp_path / "ca.pem")
        laptop.use(member(tenant, "admin")[1])
        laptop.connect("cloud", tenant.name)
        laptop.write("main.tf", GREETING)
        laptop("init")
        laptop("plan", "-detailed-exitcode", expect=2)
        assert "Apply complete!" in laptop("apply", typed="yes\n")
        assert laptop("output", "-raw", "greeting") == "hello world"
        laptop("taint", laptop("state", "list").strip())
        laptop("destroy", "-auto-approve")
        assert Workspace(tenant, "app").resources() == []
    release.upgrade()
