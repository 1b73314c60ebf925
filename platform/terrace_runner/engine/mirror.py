"""Fronts the server's provider mirror with HTTPS on loopback while init runs. Engines accept nothing less."""

import json
import os
import ssl
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from terrace_hcl.text import quoted
from terrace_protocol.work import Work
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.front import AS_REGISTRIES, PROVIDER, Front
from terrace_runner.engine.host_settings import own_hosts_text
from terrace_runner.errors import Failed, Interrupted


def write_cli_config(work: Work, folders: Folders, front: Front | None = None) -> None:
    tokens = [item for item in work.host_credentials if item["registryToken"] and not work.is_own_host(item["host"])]
    text = own_hosts_text(folders) + "".join(
        f"credentials {quoted(item['host'])} {{\n  token = {json.dumps(item['registryToken'])}\n}}\n" for item in tokens
    )
    if front:
        url = f"https://127.0.0.1:{front.server_port}/"
        text += "".join(_services(host, url) for host in work.mirror["hosts"] if host in AS_REGISTRIES)
        text += _installation(work.mirror["hosts"], url, folders, front.unpacked.reserve())
    folders.cli_config.write_text(text)


def _services(host: str, url: str) -> str:
    """Modules still come from the host itself."""
    services = f'"providers.v1" = "{url}{host}/"\n    "modules.v1" = "https://{host}/v1/modules/"'
    return f'host "{host}" {{\n  services = {{\n    {services}\n  }}\n}}\n'


def _installation(hosts: list[str], url: str, folders: Folders, unpacked: list[str]) -> str:
    """Any such block turns off the folders that the engine searches by itself, so it lists them again."""
    searched = [folders.main.resolve() / "terraform.d", folders.home / ".terraform.d"]
    searched += [
        Path(share, "terraform") for share in (folders.home / ".local/share", "/usr/local/share", "/usr/share")
    ]
    methods, local = [], set[str]()
    for folder in (folder / "plugins" for folder in searched):
        names = {package.parent.relative_to(folder).as_posix() for package in folder.glob("*/*/*/*")}
        if providers := set(filter(PROVIDER.fullmatch, names)):
            methods.append(f"filesystem_mirror {{\n  path = {json.dumps(str(folder), ensure_ascii=False)}\n}}")
            local |= providers
    # As in the bare engine, a provider that is in one of those folders is sought nowhere else.
    only_mirrored = [f"{host}/*/*" for host in hosts if host not in AS_REGISTRIES]
    methods.append(f"direct {{\n  exclude = {json.dumps([*only_mirrored, *sorted(local)])}\n}}")
    lists = f"include = {json.dumps([f'{host}/*/*' for host in hosts])}\n  exclude = {json.dumps(sorted(local))}"
    methods.append(f'network_mirror {{\n  url = "{url}"\n  {lists}\n}}')
    if included := sorted(set(unpacked) - local):
        path = json.dumps(str(folders.providers), ensure_ascii=False)
        methods.append(f"filesystem_mirror {{\n  path = {path}\n  include = {json.dumps(included)}\n}}")
    return "provider_installation {\n" + "\n".join(methods) + "\n}\n"


@contextmanager
def provider_mirror(work: Work, folders: Folders, front: Front) -> Iterator[dict[str, str]]:
    """Gives the environment for init. If init fails for want of a provider, the error gets the mirror's reason."""
    # Elsewhere, the engine trusts only the system's certificates.
    if not work.mirror["hosts"] or sys.platform != "linux":
        yield {}
        return
    trusted, key = folders.root / "mirror-certificate", folders.access / "mirror-key"
    trusted.mkdir(exist_ok=True)
    (trusted / "mirror.pem").write_text(work.mirror["pem"]["certificate"])
    key.write_text(work.mirror["pem"]["key"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(trusted / "mirror.pem", key)
    front.socket = context.wrap_socket(front.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=_serve, args=(front,), daemon=True).start()
    write_cli_config(work, folders, front)
    front.complete_lock()
    try:
        yield {
            "SSL_CERT_DIR": f"{trusted}:{os.environ.get('SSL_CERT_DIR', '/etc/ssl/certs')}",
            # The server fetches a whole package before it describes it.
            "TF_REGISTRY_CLIENT_TIMEOUT": "900",
        }
    except Failed as error:
        if front.problems and type(error) is not Interrupted:
            raise Failed(f"init failed: {front.problems[0]}") from None
        raise


def _serve(front: Front) -> None:
    """Until the socket is closed. shutdown() would make every run wait for a poll."""
    with suppress(OSError, ValueError):
        while front.fileno() != -1:
            front.handle_request()
