"""The folder that holds one local installation."""

import fcntl
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from terrace_cli.errors import Problem

DATABASE = "terrace.sqlite3"


@dataclass(frozen=True)
class Keys:
    secret_key: str
    encryption_key: str
    admin_password: str


@contextmanager
def locked(path: Path) -> Iterator[Path]:
    path = path.expanduser().resolve()
    try:
        path.mkdir(parents=True, exist_ok=True)
        (path / "logs").mkdir(exist_ok=True)
        lock = (path / "lock").open("w")
    except OSError as error:
        raise Problem(f"The data folder {path} cannot be used: {error.strerror}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Problem(f"Another `terrace up` is using {path}. Stop it, or choose another --data.") from None
        yield path


def load_keys(data: Path) -> Keys:
    """Made at the first start, and never again: new keys could not read the old database."""
    file = data / "keys.json"
    if not file.exists():
        if (data / DATABASE).exists():
            raise Problem(f"{file} is missing, and the database cannot be read without it. Restore it from a backup.")
        keys = Keys(secrets.token_urlsafe(48), secrets.token_urlsafe(48), secrets.token_hex(10))
        with file.with_suffix(".new").open("w") as draft:
            json.dump(asdict(keys), draft, indent=1)
            draft.flush()
            os.fsync(draft.fileno())
        file.with_suffix(".new").rename(file)
    try:
        return Keys(**json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise Problem(f"{file} is damaged ({error}). Restore it from a backup.") from None


def authority_in(data: Path) -> Path:
    """The folder of the CA for `--https-port`, made at its first use. People trust its copy, `ca.pem`."""
    from terrace.core.crypto.certificates import new_authority

    folder = data / "ca"
    if not folder.exists():
        draft, authority = Path(tempfile.mkdtemp(dir=data)), new_authority("terrace up", datetime.now(UTC))
        (draft / "ca.crt").write_bytes(authority.certificate)
        (draft / "ca.key").write_bytes(authority.key)
        draft.rename(folder)
    shutil.copyfile(folder / "ca.crt", data / "ca.pem")
    return folder
