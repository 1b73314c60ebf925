"""The environment of the programs that the runner starts."""

import os
import ssl
from pathlib import Path

from terrace_runner.candidates import Candidate
from terrace_runner.errors import Failed
from terrace_runner.work import Folders, Work

CA_VARIABLES = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE")
NOT_INHERITED = ("TF_", "TOFU_", "TERRACE_", "PYTHON")
LONGEST_ENTRY = 128 * 1024


def use_proxies(work: Work) -> None:
    """For the runner's own downloads too. What the pod sets itself stays."""
    for kind, url in work.proxies.items():
        for spell in (str.lower, str.upper):
            os.environ.setdefault(spell(f"{kind}_proxy"), url)


def base_environment(work: Work, folders: Folders) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    own = {"HOME": str(folders.home), "TF_CLI_CONFIG_FILE": str(folders.cli_config), "GIT_TERMINAL_PROMPT": "0"}
    return inherited | _trust(work, folders) | own


def with_variables(base: dict[str, str], variables: list[Candidate], work: Work) -> dict[str, str]:
    given = {variable.key: variable.value for variable in variables}
    for key, value in given.items():
        if "\x00" in value or len(f"{key}={value}".encode(errors="replace")) >= LONGEST_ENTRY:
            raise Failed(f"The environment variable {key} holds a NUL character, or is over Linux's limit of 128 KiB.")
    fixed = {
        "TF_IN_AUTOMATION": "1",
        "TF_INPUT": "0",
        "CHECKPOINT_DISABLE": "1",
        # The runner reads the messages of git.
        "LANGUAGE": "en",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:git" + (":file" if work.allow_local_sources else ""),
    }
    return base | given | fixed


def _trust(work: Work, folders: Folders) -> dict[str, str]:
    """The operator's CA beside the public ones, under each name that common tools look for."""
    if not work.private_ca:
        return {}
    public = ssl.get_default_verify_paths().cafile
    bundle = folders.root / "ca-bundle.pem"
    bundle.write_bytes((Path(public).read_bytes() if public else b"") + f"\n{work.private_ca}\n".encode())
    return dict.fromkeys(CA_VARIABLES, str(bundle))
