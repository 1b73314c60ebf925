"""`terrace up` as a child process."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import redis

from terrace_cli.local import data_dir
from tests.support.api import Api
from tests.support.waiting import eventually, free_port

ROOT = Path(__file__).resolve().parents[2]
TERRACE = [sys.executable, "-m", "terrace_cli"]
# No test may call the real release sites or registries.
NO_INTERNET = {"TERRACE_TERRAFORM_SOURCES": "none", "TERRACE_TOFU_SOURCES": "none", "TERRACE_PROVIDER_SOURCES": "none"}
# Nor poll a made-up git host, unless it asks for polling.
NO_INTERNET["TERRACE_GIT_POLL_SECONDS"] = "0"


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


@cache
def empty_database():
    """Migrating takes half of a first start, so the servers of one test process share the result."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, data_dir.DATABASE)
        env = {"DJANGO_SETTINGS_MODULE": "terrace.config.offline_settings", "TERRACE_DATABASE_URL": f"sqlite:///{file}"}
        argv = [sys.executable, "-m", "terrace", "migrate", "--skip-checks", "--verbosity=0"]
        subprocess.run(argv, env=os.environ | env | {"PYTHONPATH": str(ROOT / "platform")}, check=True)
        return file.read_bytes()


class LocalTerrace:
    def __init__(self, folder, *options, command=TERRACE, env=None, port=None, migrated=True):
        self.migrated = migrated
        self.folder, self.data, self.port = folder, folder / "data", port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.argv = [*command, "up", "--port", str(self.port), "--data", self.data, *options]
        self.env = {**os.environ, **NO_INTERNET, **(env or {})}
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if self.migrated and "TERRACE_DATABASE_URL" not in self.env and not (self.data / "keys.json").exists():
            self.data.mkdir(exist_ok=True)
            data_dir.load_keys(self.data)
            (self.data / data_dir.DATABASE).write_bytes(empty_database())
        with (self.folder / "terminal").open("w") as terminal:
            self.process = subprocess.Popen(
                self.argv, cwd=self.folder, env=self.env, stdout=terminal, stderr=terminal, start_new_session=True
            )
        eventually(lambda: "Ctrl-C stops" in self.printed or self.process.poll() is not None, seconds=300)
        assert self.process.poll() is None, self.printed
        self.password = re.search(r"Password +(\S+)", self.printed)[1]
        self.api = Api(self.url, (self.data / "admin-token").read_text().strip())
        return self

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def stop(self):
        # The second Ctrl-C ends a runner that a failed test left waiting.
        for _ in range(2):
            if self.process and self.process.poll() is None:
                self.press_ctrl_c()
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(30)

    def refusal(self):
        """Runs the command to its failure, and returns what it said."""
        ended = subprocess.run(self.argv, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=180)
        assert ended.returncode == 1
        assert "Traceback" not in ended.stdout + ended.stderr
        return ended.stderr

    @property
    def printed(self):
        return (self.folder / "terminal").read_text()

    @property
    def logs(self):
        return "".join(log.read_text() for log in (self.data / "logs").iterdir())

    @property
    def database_files(self):
        """SQLite removes its write-ahead log whenever the last connection closes."""
        content = b""
        for file in sorted(self.data.glob("terrace.sqlite3*"), reverse=True):
            with suppress(FileNotFoundError):
                content += file.read_bytes()
        return content

    def broker(self):
        return redis.Redis(unix_socket_path=self.child("config.web").environ()["TERRACE_REDIS_URL"].partition("://")[2])

    def manage(self, *arguments):
        argv = [sys.executable, "-m", "terrace", *arguments]
        return subprocess.check_output(argv, env=self.child("config.web").environ(), text=True).strip()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def child(self, word):
        return next(child for child in psutil.Process(self.process.pid).children() if word in " ".join(child.cmdline()))

    def runners_of(self, run):
        found = []
        for process in self.descendants():
            with suppress(psutil.Error):
                if process.environ().get("TERRACE_WORK_DIR", "").endswith(run.id):
                    found.append(process)
        return found
