from urllib.parse import urlsplit

import pytest

from tests.support.api import UNATTENDED
from tests.support.forges import GitHub
from tests.support.hosts import SshHost, WebHost
from tests.support.modules import GREETING
from tests.support.tiers import setting
from tests.support.waiting import eventually


@pytest.mark.alone
@pytest.mark.slow
def test_a_push_leads_to_a_delivered_secret(api, kubectl, tmp_path):
    """The key is only in the pod, so the webhook is what tells of the push."""
    this_machine, home = urlsplit(setting("git and mirror", "TERRACE_TEST_RUNNER_URL")), kubectl.namespace()
    tenant = api.tenant(approval=UNATTENDED, runNamespaces=[home])
    with WebHost(tmp_path, tls=False) as host, SshHost(tmp_path).running(this_machine.port) as ssh:
        forge = GitHub(host, {"app/main.tf": GREETING})
        forge.ssh_url = f"ssh://git@{this_machine.netloc}/{forge.name}.git"
        forge.secret = api.call("POST", f"{tenant.path}git-webhook/")["secret"]
        data = {"id_rsa": ssh.key, "known_hosts": ssh.known_hosts(this_machine.hostname)}
        kubectl.create("Secret", "git", home, stringData=data)
        key = {"valueFrom": {"secret": {"secretName": "git"}}}
        app = tenant.workspace(git={"url": forge.ssh_url, "path": "app"}, gitSSHKey=key, allOutputs=True)
        app.run.reaches("applied")

        def send(event):
            return api.http.post(f"{api.url}/hooks/git/{tenant.name}/", headers=event[0], content=event[1])

        def jobs():
            return [job["metadata"]["name"] for job in kubectl.find("jobs", home)]

        first, elsewhere = jobs(), forge.repository.commit({"README.md": "Words"})
        send(forge.push_event(forge.repository.head, elsewhere)).raise_for_status()
        # The path check's Job comes and goes, and the run's stays.
        made = "--field-selector=reason=SuccessfulCreate"
        eventually(lambda: kubectl.find("events", home, "", made), lambda events: len(events) > len(first))
        eventually(jobs, lambda names: names == first)

        commit = forge.repository.commit({"app/main.tf": GREETING.replace("hello", "welcome")})
        headers, body = pushed = forge.push_event(elsewhere, commit)
        assert send((headers, body + b" ")).status_code == 401
        send(pushed).raise_for_status()

        kubectl.holds(home, "app-outputs", {"greeting": "welcome world"})
        assert "delivered before" in send(pushed).text
    assert [run["trigger"]["kind"] for run in app.runs()] == ["push", "change"]
