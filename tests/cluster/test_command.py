"""`terrace up --kubeconfig`."""

from urllib.parse import urlsplit

import pytest

from tests.support.local import LocalTerrace
from tests.support.modules import GREETING
from tests.support.tiers import setting

pytestmark = [pytest.mark.alone, pytest.mark.without_chart]


@pytest.mark.slow
def test_terrace_up_runs_jobs_in_the_named_cluster(kubectl, tmp_path):
    url = setting("`terrace up --kubeconfig`", "TERRACE_TEST_RUNNER_URL")
    options = ["--kubeconfig", kubectl.kubeconfig, "--runner-url", url, "--runner-image", kubectl.runner_image]
    try:
        with LocalTerrace(tmp_path, *options, port=urlsplit(url).port, env={"KUBECONFIG": "/no/such/file"}) as terrace:
            shop = kubectl.namespace()
            tenant = terrace.api.tenant(outputNamespaces=[shop])
            tenant.workspace(inline=GREETING, allOutputs=True, outputNamespace=shop).run.apply()

            kubectl.holds(shop, "app-outputs", {"greeting": "hello world"})
            kubectl("wait", "tf/app", "-n", tenant.namespace, "--for=condition=Ready")
            assert len(kubectl.find("jobs", tenant.namespace)) == 1
        assert "Traceback" not in terrace.logs
    finally:
        kubectl("delete", "crd", "-l", "app.kubernetes.io/part-of=terrace,app.kubernetes.io/managed-by!=Helm")
