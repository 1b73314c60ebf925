"""Sets git up with the tenant's credentials, for the source and for every nested module and submodule."""

import re
import shlex
from pathlib import Path
from urllib.parse import quote

from terrace_protocol.work import Work
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed
from terrace_runner.reporting.log import Log
from terrace_runner.variables import references

SSH_RULES = """Host *
  BatchMode yes
  IdentitiesOnly yes
  IdentityAgent none
  StrictHostKeyChecking yes
  GlobalKnownHostsFile /dev/null
  ConnectTimeout 30
"""
# The filter is required, so git fails where it would leave a pointer. These settings beat a repository's .lfsconfig.
WITH_LFS = """[filter "lfs"]
process = git-lfs filter-process
required = true
[lfs]
fetchinclude =
fetchexclude =
skipdownloaderrors = false
"""
# Whatever the shell that started `terrace up` says.
NO_LFS_POINTERS = {"GIT_LFS_SKIP_SMUDGE": "0", "GIT_LFS_SKIP_DOWNLOAD_ERRORS": "0"}
# A path check compares names, and needs no content.
WITHOUT_LFS = """[filter "lfs"]
process =
smudge =
clean =
required = false
"""


def grant_git_access(work: Work, folders: Folders, log: Log) -> dict[str, str]:
    """Returns the environment that git needs. The files are in `folders.access`, which goes after init."""
    folder, redactor = folders.access, log.redactor
    folder.mkdir(mode=0o700)
    logins, ssh_config, known_hosts = [], list[str](), [work.known_hosts]

    def identity(key: str) -> str:
        redactor.add_given([key])
        file = folder / f"key-{len(ssh_config)}"
        file.touch(0o600)
        file.write_text(key.strip().replace("\r\n", "\n") + "\n")
        return f"  IdentityFile {_for_ssh(file)}"

    for credential in work.host_credentials:
        host = credential["host"]
        if token := credential["token"]:
            redactor.add_given([token, quote(token, safe=""), f"{credential['username']}:{token}"])
            logins.append(f"https://{quote(credential['username'], safe='')}:{quote(token, safe='')}@{host}\n")
        elif credential["sshKey"]:
            ssh_config.append(f"Host {host.partition(':')[0]}\n{identity(credential['sshKey'])}")
        elif problem := credential.get("problem"):
            log.write(f"This run has no token for {host}. {problem}\n")
        known_hosts.append(credential["knownHosts"])
    if work.ssh_key:
        files = {
            name: references.read(file).decode(errors="replace")
            for name, file in references.files_of(work.ssh_key).items()
        }
        keys = [text for text in files.values() if re.search("BEGIN [A-Z ]*PRIVATE KEY", text)]
        if files and not keys:
            raise Failed(f"The volume of gitSSHKey holds no private key, only {', '.join(files)}.")
        for key in keys:
            ssh_config.append(f"Host *\n{identity(key)}")
        known_hosts.append(files.get("known_hosts", ""))

    (folder / "known_hosts").write_text("\n".join(known_hosts).replace("\r\n", "\n") + "\n")
    # With no key named, ssh would try those of the user that it runs as.
    rules = f"{SSH_RULES}  UserKnownHostsFile {_for_ssh(folder / 'known_hosts')}\n  IdentityFile none\n"
    (folder / "ssh_config").write_text("\n".join([*ssh_config, rules]))
    (folder / "logins").write_text("".join(logins))
    # Only `get`: git's own helper would forget a token at the first repository that refuses it.
    # A token is chosen by its host alone, whichever user the address names.
    store = f"git credential-store --file {shlex.quote(str(folder / 'logins'))} get"
    helper = f'!f() {{ test "$1" != get || grep -v ^username= | {store}; }}; f'
    config = f"[credential]\nhelper =\nhelper = {_for_git(helper)}\n"
    (folders.home / ".gitconfig").write_text(config + (WITHOUT_LFS if work.compare else _with_lfs(folders)))
    return {"GIT_SSH_COMMAND": f"ssh -F {shlex.quote(str(folder / 'ssh_config'))}", **NO_LFS_POINTERS}


def _with_lfs(folders: Folders) -> str:
    """Git LFS keeps a second copy of each file, which would otherwise lie in `.git` and so in the plan bundle."""
    storage = folders.home / ".gitconfig-lfs"
    storage.write_text(f"[lfs]\nstorage = {_for_git(str(folders.access / 'lfs'))}\n")
    # Only for checkouts: git-lfs would also look there for the objects of a file:// remote.
    checkouts = re.sub(r"[*?[\\]", r"\\\g<0>", str(folders.generation.resolve()))
    return f"{WITH_LFS}[includeIf {_for_git(f'gitdir:{checkouts}/')}]\npath = {storage.name}\n"


def _for_git(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _for_ssh(path: Path) -> str:
    return '"' + str(path).replace("%", "%%").replace('"', '\\"') + '"'
