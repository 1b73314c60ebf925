"""Git over HTTPS and SSH, and a module registry, behind credentials, a private CA and a proxy."""

import json
import shutil

import asyncssh
import pytest

from tests.support.api import UNATTENDED
from tests.support.hosts import Proxy, zipped
from tests.support.local import LocalTerrace
from tests.support.modules import GREETING
from tests.support.tiers import further, unavailable


@pytest.fixture
def ssh(ssh_host):
    return ssh_host if shutil.which("ssh") else unavailable("SSH", "install OpenSSH's client")


@pytest.fixture
def lfs():
    if not shutil.which("git-lfs"):
        unavailable("Git LFS", "install git-lfs")


def saying(word):
    return f'output "word" {{ value = "{word}" }}'


def saying_from_lfs(host, name, word):
    repository = host.repository(name, {"main.tf": saying('${file("${path.module}/word.bin")}')})
    repository.commit(repository.in_lfs("word.bin", word))
    return repository


def everything_readable(terrace, workspace):
    tenant = workspace.tenant.path
    paths = [workspace.path, f"{workspace.path}runs/", f"{tenant}credentials/", f"{tenant}audit/"]
    paths += [f"runs/{run['id']}/{part}/" for run in workspace.runs() for part in ("log", "plan", "variables")]
    stored = terrace.database_files.decode("latin-1")
    return "".join(terrace.api.http.get(path).text for path in paths) + terrace.logs + stored


@pytest.mark.usefixtures("lfs")
@pytest.mark.parametrize("protocol", ["https", further("named-user"), "ssh"])
def test_relative_modules_a_submodule_and_a_private_nested_module_with_lfs(connected, tenant, host, protocol, request):
    ssh = request.getfixturevalue("ssh" if protocol == "ssh" else "ssh_host")
    bases = {"named-user": f"https://acme@{host.host}/git", "ssh": f"ssh://git@127.0.0.1:{ssh.port}"}
    base = bases.get(protocol, f"{host.url}/git")
    saying_from_lfs(host, f"private-nested-{protocol}", "nested")
    sub = saying_from_lfs(host, f"private-sub-{protocol}", "pinned")
    code = f"""
    module "near" {{ source = "../modules/near" }}
    module "sub" {{ source = "../sub" }}
    module "nested" {{ source = "git::{base}/private-nested-{protocol}.git" }}
    output "words" {{ value = [module.near.word, module.sub.word, module.nested.word, file("top.bin")] }}
    """
    top = host.repository(f"private-top-{protocol}", {"live/main.tf": code, "modules/near/main.tf": saying("near")})
    top.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", f"../private-sub-{protocol}.git", "sub")
    commit = top.commit(top.in_lfs("live/top.bin", "top") | {".lfsconfig": "[lfs]\nfetchexclude = *\n"})
    sub.commit({"main.tf": saying("moved on")})
    secret = {"token": host.token} if protocol != "ssh" else {"sshKey": ssh.key, "knownHosts": ssh.known_hosts()}
    tenant.credential("git", host=host.host if protocol != "ssh" else "127.0.0.1", **secret)

    workspace = tenant.workspace(git={"url": f"{base}/private-top-{protocol}.git", "path": "live"})

    assert workspace.run.reaches("applied")["trigger"]["commit"] == commit
    assert workspace.outputs() == {"words": ["near", "pinned", "nested", "top"]}
    seen = everything_readable(connected, workspace)
    assert "marker-to" not in seen
    assert ssh.key.splitlines()[2] not in seen


@pytest.mark.usefixtures("lfs")
@pytest.mark.parametrize("kind", ["git", "module"])
def test_a_pointer_without_its_content_is_never_applied(tenant, host, kind):
    repository = saying_from_lfs(host, f"lost-{kind}", "lost")
    repository.commit({".lfsconfig": "[lfs]\nskipdownloaderrors = true\n"})
    shutil.rmtree(repository.path / ".git/lfs")
    source = {"git": {"url": repository.url}, "module": {"source": f"git::{repository.url}"}}

    workspace = tenant.workspace(**{kind: source[kind]})

    message = workspace.run.reaches("failed")["message"]
    assert "Git LFS did not deliver" in message
    assert "word.bin" in message + workspace.run.log()
    assert workspace.state_versions() == []


def test_a_token_goes_only_to_its_host_and_a_failed_clone_hides_it(connected, tenant, host):
    url = host.repository("private-scoped", {"main.tf": GREETING}).url
    credential = tenant.credential("git", host=f"localhost:{host.server_port}", token=host.token)
    host.logins.clear()
    workspace = tenant.workspace(git={"url": url})
    assert "no token for that host" in workspace.run.reaches("failed")["message"]
    assert host.logins == {""}

    credential.patch(host=host.host, token="marker-wrong")
    assert len(workspace.runs()) == 1
    assert "refused the tenant's token" in workspace.queue().reaches("failed")["message"]

    credential.patch(token=host.token)
    workspace.queue().reaches("applied")
    assert "marker-" not in everything_readable(connected, workspace)
    assert "no token" in connected.api.tenant().workspace(git={"url": url}).run.reaches("failed")["message"]


@pytest.mark.parametrize("known", ["nothing", "another key"])
def test_host_keys_are_checked(tenant, host, ssh, known):
    stranger = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    known_hosts = "" if known == "nothing" else f"[127.0.0.1]:{ssh.port} {stranger}"
    tenant.credential("git", host="127.0.0.1", sshKey=ssh.key, knownHosts=known_hosts)

    run = tenant.workspace(git={"url": f"ssh://git@127.0.0.1:{ssh.port}/any.git"}).run

    assert "Give the host's key" in run.reaches("failed")["message"]


def test_the_operator_can_give_a_host_key_for_everyone(tenant, host, ssh):
    host.repository("private-known", {"main.tf": GREETING})
    tenant.credential("git", host="localhost", sshKey=ssh.key.replace("\n", "\r\n"))

    run = tenant.workspace(git={"url": f"ssh://git@localhost:{ssh.port}/private-known.git"}).run

    assert run.reaches("applied")["trigger"]["commit"]


def test_a_private_registry_with_a_version_constraint(connected, tenant, host):
    versions = {version: {"main.tf": saying(version)} for version in ("1.0.0", "1.2.0", "2.0.0")}
    host.add_module("team/word/any", versions)
    workspace = tenant.workspace(module={"source": f"{host.host}/team/word/any", "version": "~> 1.0"})
    assert "401" in workspace.run.reaches("failed")["message"]

    tenant.credential("registry", host=host.host, registryToken=host.token)

    workspace.queue().reaches("applied")
    assert workspace.outputs() == {"word": "1.2.0"}
    assert "marker-to" not in everything_readable(connected, workspace)


def test_a_module_from_an_archive_and_a_file_from_an_address(tenant, host):
    host.files["/archive.zip"] = zipped({"module/main.tf": GREETING})
    host.files["/names.json"] = json.dumps({"name": "downloaded"}).encode()
    file = {"path": "names.json", "url": f"{host.url}/names.json"}
    workspace = tenant.workspace(
        module={"source": f"{host.url}/archive.zip//module"}, files=[file], tfvarsPaths=["names.json"]
    )
    workspace.run.reaches("applied")
    assert workspace.outputs() == {"greeting": "hello downloaded"}

    workspace.patch(files=[{**file, "sha256": "0" * 64}])
    assert "names.json does not have the sha256" in workspace.run.reaches("failed")["message"]
    workspace.patch(files=[{**file, "url": f"{host.url}/gone"}])
    assert "404" in workspace.run.reaches("failed")["message"]


def test_an_unknown_ca_is_not_trusted(terrace, host):
    url = host.repository("untrusted", {"main.tf": GREETING}).url

    assert "certificate" in terrace.api.tenant().workspace(git={"url": url}).run.reaches("failed")["message"]


@pytest.mark.slow
def test_everything_goes_through_the_proxy(tmp_path, host):
    host.add_module("team/far/any", {"1.0.0": {"main.tf": GREETING}})
    code = 'module "far" { source = "registry.corp.test/team/far/any" }\noutput "said" { value = module.far.greeting }'
    host.repository("private-proxied", {"main.tf": code})
    host.files["/proxied.txt"] = b"text"
    with Proxy(host) as proxy:
        address = f"http://127.0.0.1:{proxy.server_port}"
        env = {"https_proxy": address, "HTTPS_PROXY": address, "TERRACE_CA_FILE": str(host.ca_file)}
        with LocalTerrace(tmp_path, env=env) as terrace:
            tenant = terrace.api.tenant(approval=UNATTENDED)
            tenant.credential("git", host="git.corp.test", token=host.token)
            tenant.credential("registry", host="registry.corp.test", registryToken=host.token)
            files = [{"path": "placed.txt", "url": "https://files.corp.test/proxied.txt"}]
            workspace = tenant.workspace(git={"url": "https://git.corp.test/git/private-proxied.git"}, files=files)

            workspace.run.reaches("applied")

    assert proxy.tunnels == {f"{name}.corp.test:443" for name in ("git", "registry", "files")}
