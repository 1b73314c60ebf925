"""Asks a git host where a ref points. Git gets nothing of the worker's environment, and only a guarded address."""

import os
import re
import signal
import ssl
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from django.conf import settings

from terrace.core.errors import Refusal
from terrace.core.http import outbound
from terrace.core.schema import storable
from terrace.tenants.host_access import for_runner, token_for
from terrace.tenants.models import Tenant
from terrace.workspaces.remotes import PORTS, Address
from terrace_hcl.git_sources import names_of

LONGEST_SECONDS = 20
# At most 512 MiB of memory and 1 MiB of output. Git holds a host's whole list of refs.
LIMITED = 'ulimit -d 524288 2>/dev/null; ulimit -f 2048; exec git "$@"'
HOST, USER = re.compile(r"[a-z0-9_][-a-z0-9_.]*|[0-9a-f:.]+"), re.compile(r"([\w.][-\w.]*)?")
LINE = re.compile(r"^([0-9a-f]{40}|[0-9a-f]{64})\t(.+)$", re.MULTILINE)
HELPER = """!f() { test "$1" != get || printf 'username=%s\\npassword=%s\\n' "$LOGIN_NAME" "$LOGIN_TOKEN"; }; f"""
SSH = (
    "ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none -o StrictHostKeyChecking=yes "
    "-o CheckHostIP=no -o UpdateHostKeys=no -o GlobalKnownHostsFile=/dev/null -o UserKnownHostsFile=known_hosts"
)
ADVICE = {
    "Host key verification failed": "Give the host's key in the credential's knownHosts.",
    "could not read Username": "The tenant has no token for that host.",
    "Authentication failed": "The host refused the tenant's token.",
    "Permission denied (publickey": "The host accepted no SSH key of the tenant.",
    "returned error: 30": "Polling follows no redirect: use the address that the repository has now.",
}


class Unreadable(Refusal):
    pass


def ls_remote(tenant: Tenant, url: str, ref: str) -> dict[str, str]:
    """The commit of each full name that the ref can stand for. Raises a Refusal that members may read."""
    address = Address.parse(url)
    try:
        return _look_up(tenant, address, names_of(ref))
    except Unreadable as error:
        # GitLab answers an address without the suffix by a redirect to the one with it.
        if "returned error: 30" not in error.detail or address.path.endswith(".git"):
            raise
        return _look_up(tenant, replace(address, path=f"{address.path.rstrip('/')}.git"), names_of(ref))


def _look_up(tenant: Tenant, address: Address, names: list[str]) -> dict[str, str]:
    # These two options let the host leave out the refs of its pull requests.
    usual = [name for name in names if name.startswith(("refs/heads/", "refs/tags/"))]
    found = _ask(tenant, address, usual, "--heads", "--tags") if usual else {}
    others = [name for name in names if name not in usual and (not usual or name.count("/") > 1)]
    return found or (_ask(tenant, address, others) if others else {})


def _ask(tenant: Tenant, address: Address, names: list[str], *options: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory(prefix="terrace-poll-") as temporary:
        folder = Path(temporary)
        url, environment = _access(tenant, address, folder)
        arguments = ["ls-remote", *options, "--", url, *names, *(f"{name}^{{}}" for name in names)]
        listed = _run(arguments, folder, {**environment, "GIT_ALLOW_PROTOCOL": address.scheme})
    found = {name: commit for commit, name in LINE.findall(listed)}
    # An annotated tag is listed twice, the second time with its commit.
    return {name: found.get(f"{name}^{{}}", found[name]) for name in names if name in found}


def _access(tenant: Tenant, address: Address, folder: Path) -> tuple[str, dict[str, str]]:
    """The address is put together again from its checked parts, so that git cannot read it another way."""
    if address.scheme == "file":
        if not settings.ALLOW_LOCAL_SOURCES:
            raise outbound.Blocked("A file:// address works only with `terrace up`.")
        return f"file://{quote(address.path)}", {}
    if not HOST.fullmatch(address.host) or (address.scheme == "ssh" and not USER.fullmatch(address.user)):
        raise outbound.Blocked("The address has a host or user name that cannot be polled.")
    port = address.port or PORTS[address.scheme]
    if address.scheme == "git":
        return f"git://{_bracketed(outbound.resolve(address.host, port))}:{port}{quote(address.path)}", {}
    return (_over_ssh if address.scheme == "ssh" else _over_http)(tenant, address, port, folder)


def _over_http(tenant: Tenant, address: Address, port: int, folder: Path) -> tuple[str, dict[str, str]]:
    host = _bracketed(address.host) + (f":{address.port}" if address.port else "")
    config, environment = {"http.followRedirects": "false"}, {}
    if proxy := outbound.proxy_for(address.scheme, address.host, port):
        config["http.proxy"] = proxy
    elif (pinned := outbound.resolve(address.host, port)) != address.host and ":" not in address.host:
        config["http.curloptResolve"] = f"{address.host}:{port}:{_bracketed(pinned)}"
    if address.scheme == "https" and (login := token_for(tenant, host, address.project)):
        config[f"credential.https://{host}.helper"] = HELPER
        environment = {"LOGIN_NAME": " ".join(login[0].splitlines()), "LOGIN_TOKEN": login[1]}
    if settings.PRIVATE_CA:
        public = ssl.get_default_verify_paths().cafile
        (folder / "ca.pem").write_bytes(
            (Path(public).read_bytes() if public else b"") + f"\n{settings.PRIVATE_CA}\n".encode()
        )
        config["http.sslCAInfo"] = str(folder / "ca.pem")
    for index, (key, value) in enumerate(config.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return f"{address.scheme}://{host}{quote(address.path)}", {**environment, "GIT_CONFIG_COUNT": str(len(config))}


def _over_ssh(tenant: Tenant, address: Address, port: int, folder: Path) -> tuple[str, dict[str, str]]:
    credentials = for_runner(tenant)
    keys = [item["sshKey"] for item in credentials if item["sshKey"] and item["host"].split(":")[0] == address.host]
    if not keys:
        raise outbound.Blocked(
            f"The tenant has no SSH key for {address.host}, and only a pod can read a gitSSHKey. "
            "Add a credential, or set up the git webhook."
        )
    alias = address.host if port == PORTS["ssh"] else f"[{address.host}]:{port}"
    command = f"{SSH} -o HostName={outbound.resolve(address.host, port)} -o 'HostKeyAlias={alias}'"
    for index, key in enumerate(keys):
        (folder / f"key-{index}").touch(0o600)
        (folder / f"key-{index}").write_text(key)
        command += f" -i key-{index}"
    known = "\n".join([settings.KNOWN_HOSTS, *(item["knownHosts"] for item in credentials), ""])
    (folder / "known_hosts").write_text(known.replace("\r\n", "\n"), encoding="utf-8")
    login = (f"{address.user}@" if address.user else "") + _bracketed(address.host)
    url = f"ssh://{login}:{port}{quote(address.path)}" if address.path.startswith("/") else f"{login}:{address.path}"
    return url, {"GIT_SSH_COMMAND": command, "GIT_SSH_VARIANT": "ssh"}


def _run(arguments: list[str], folder: Path, environment: dict[str, str]) -> str:
    alone = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(folder),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        "GIT_TERMINAL_PROMPT": "0",
    }
    with (folder / "listed").open("w+b") as listed, (folder / "complaints").open("w+b") as complaints:
        git = subprocess.Popen(
            ["/bin/sh", "-c", LIMITED, "sh", *arguments],
            cwd=folder,
            env=alone | environment,
            stdin=subprocess.DEVNULL,
            stdout=listed,
            stderr=complaints,
            start_new_session=True,
        )
        try:
            git.wait(LONGEST_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(git.pid, signal.SIGKILL)
            git.wait()
            raise outbound.NoAnswer(f"The host did not answer in {LONGEST_SECONDS} s.") from None
    if git.returncode:
        raise Unreadable(_complaint((folder / "complaints").read_text("utf-8", "replace"), environment))
    return (folder / "listed").read_text("utf-8", "replace")


def _complaint(text: str, environment: dict[str, str]) -> str:
    if token := environment.get("LOGIN_TOKEN"):
        text = text.replace(token, "(sensitive value)")
    # Not what the host itself says, nor a proxy's password.
    lines = (line.strip("@ ") for line in text.splitlines() if not line.startswith(("remote:", "Warning:")))
    first = re.sub(r"://\S*@", "://", next(filter(None, lines), "git failed.")).removeprefix("fatal: ")
    advice = next((remedy for sign, remedy in ADVICE.items() if sign in text), "")
    return f"{storable(first)[:500].rstrip('.')}. {advice}".strip()


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
