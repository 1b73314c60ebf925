"""`terrace up`: Redis, web, worker and controller on one machine."""

import http.client
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlsplit

from terrace.executors.processes import live_runners
from terrace_cli import programs
from terrace_cli.errors import Problem
from terrace_cli.local import data_dir
from terrace_cli.local.children import Children

START_SECONDS = 120
SOURCE_ROOT = Path(__file__).resolve().parents[2]
PYTHON = [sys.executable, "-m"]


@dataclass(frozen=True)
class Cluster:
    kubeconfig: Path
    runner_url: str
    runner_image: str

    @classmethod
    def from_options(cls, kubeconfig: Path | None, runner_url: str | None, runner_image: str | None) -> Self | None:
        if not (kubeconfig or runner_url or runner_image):
            return None
        if not (kubeconfig and runner_url and runner_image):
            raise Problem("--kubeconfig, --runner-url and --runner-image go together.")
        if not kubeconfig.is_file():
            raise Problem(f"The kubeconfig {kubeconfig} does not exist.")
        if not runner_url.startswith(("http://", "https://")) or not urlsplit(runner_url).hostname:
            raise Problem(f"--runner-url must be an http:// or https:// address, not {runner_url}.")
        return cls(kubeconfig.resolve(), runner_url, runner_image)


class Signals:
    """Counts requests to end, instead of raising in the middle of a step."""

    def __init__(self) -> None:
        self.count = 0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.count += 1


def run_up(port: int, data: Path, *, demo: bool, cluster: Cluster | None, https_port: int | None) -> None:
    if https_port and cluster:
        raise Problem("--https-port does not go with --kubeconfig.")
    os.umask(0o077)
    with (
        _listen(port, "--port") as listener,
        _listen(https_port, "--https-port") if https_port else nullcontext() as secure,
        data_dir.locked(data) as data,
        tempfile.TemporaryDirectory() as scratch,
    ):
        keys = data_dir.load_keys(data)
        if not cluster and not shutil.which("git"):
            _say("git is not installed, so only inline workspaces will run.")
        # A socket in a private folder: no port to find, and no other user can reach it.
        redis_socket = Path(scratch) / "redis.sock"
        environment = _environment(port, https_port, data, keys, redis_socket) | _executor_environment(cluster)
        _check_orphans(data, environment["TERRACE_RUNNER_URL"])
        redis = programs.obtain(programs.REDIS)
        environment |= _verifier_environment() | _policy_environment()

        signals, children = Signals(), Children(data / "logs", environment)

        def wait_until(ready: Callable[[], bool], what: str, *watched: str) -> bool:
            deadline = time.monotonic() + START_SECONDS
            while not signals.count and not ready():
                children.check(*watched)
                if time.monotonic() > deadline:
                    raise Problem(f"{what} took longer than {START_SECONDS} s. The logs are in {data / 'logs'}.")
                time.sleep(0.05)
            return not signals.count

        try:
            children.start("redis", [redis, "--port", "0", "--unixsocket", redis_socket, "--save", ""])
            children.start("setup", [*PYTHON, "terrace", "prepare_local", *(["--demo"] if demo else [])])
            if not wait_until(lambda: redis_socket.exists() and children.has_finished("setup"), "Set-up", "redis"):
                return
            web, fds = [*PYTHON, "terrace.config.web", "--fd", str(listener.fileno())], [listener.fileno()]
            if secure:
                web += ["--https-fd", str(secure.fileno()), "--ca-dir", str(data_dir.authority_in(data))]
                fds.append(secure.fileno())
            children.start("web", web, pass_fds=fds)
            children.start("worker", [*PYTHON, "terrace.config.worker"])
            children.start("controller", [*PYTHON, "terrace.config.controller"])
            if wait_until(lambda: _readiness(port) is not None, "Starting the web process"):
                if cause := _readiness(port):
                    _say(f"Terrace is not ready: {cause}.")
                if demo:
                    children.start("demo", [*PYTHON, "terrace", "finish_demo"], ends=True)
                _say(_welcome(port, https_port, data, keys, cluster))
            while not signals.count:
                children.revive(_say)
                time.sleep(0.2)
        finally:
            # Runners save their state through web, so web outlives them.
            children.stop("setup", "demo", "controller", "worker")
            # Without web, the runners of an earlier start could save nothing, so they go on.
            if "web" in children:
                _stop_runners(data, signals, children)
            children.stop("web")
            children.stop()


def _check_orphans(data: Path, url: str) -> None:
    """Runners outlive a `terrace up` that was killed, and may hold state that they can only send to its address."""
    for runner in live_runners(data):
        if (earlier := runner.server_file.read_text()) != url:
            raise Problem(
                f"A runner of an earlier start is still waiting for {earlier}. Start on that port until it ends."
            )


def _listen(port: int, option: str) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise Problem(f"Port {port} cannot be used: {cause}. Choose another with {option}.") from None
    # Accepted connections inherit it; without it every small answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _environment(
    port: int, https_port: int | None, data: Path, keys: data_dir.Keys, redis_socket: Path
) -> dict[str, str]:
    defaults = {
        "TERRACE_DATABASE_URL": f"sqlite:///{quote(str(data / data_dir.DATABASE))}",
        "TERRACE_PUBLIC_URL": f"https://127.0.0.1:{https_port}" if https_port else f"http://127.0.0.1:{port}",
        "TERRACE_RUNNER_URL": f"http://127.0.0.1:{port}",
        "TERRACE_LOG_FORMAT": "text",
        "TERRACE_OPEN_METRICS": "true",
        "TERRACE_DATABASE_WAIT_SECONDS": "1",
    }
    fixed = {
        "PYTHONPATH": str(SOURCE_ROOT),
        "DJANGO_SETTINGS_MODULE": "terrace.config.settings",
        "TERRACE_SECRET_KEY": keys.secret_key,
        "TERRACE_ENCRYPTION_KEYS": keys.encryption_key,
        "TERRACE_ADMIN_PASSWORD": keys.admin_password,
        "TERRACE_REDIS_URL": f"redis+socket://{redis_socket}",
        "TERRACE_DATA_DIR": str(data),
        "TERRACE_ALLOW_LOCAL_SOURCES": "true",
    }
    # Celery would let these point it at someone else's broker.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}
    return defaults | inherited | fixed


def _verifier_environment() -> dict[str, str]:
    """Any gpgv will do. Without one Terrace still starts, and the mirror refuses what it cannot check."""
    if shutil.which(os.environ.get(programs.GPGV.variable) or programs.GPGV.command):
        return {}
    try:
        return {programs.GPGV.variable: str(programs.obtain(programs.GPGV))}
    except Problem as problem:
        _say(f"{problem}\nUntil GnuPG is installed, the mirror cannot download signed engines and providers.")
        return {}


def _policy_environment() -> dict[str, str]:
    try:
        return {programs.OPA.variable: str(programs.obtain(programs.OPA))}
    except Problem as problem:
        _say(f"{problem}\nUntil it is installed, no policy set can be saved, and no plan passes one.")
        return {}


def _executor_environment(cluster: Cluster | None) -> dict[str, str]:
    if cluster is None:
        return {"TERRACE_EXECUTOR": "local", "TERRACE_ENGINE": str(programs.obtain(programs.ENGINE))}
    return {
        "TERRACE_EXECUTOR": "kubernetes",
        "TERRACE_KUBECONFIG": str(cluster.kubeconfig),
        "TERRACE_RUNNER_URL": cluster.runner_url,
        "TERRACE_RUNNER_IMAGE": cluster.runner_image,
    }


def _readiness(port: int) -> str | None:
    """None until web answers. Then empty, or why it is not ready."""
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=1)) as connection:
            connection.request("GET", "/readyz")
            response = connection.getresponse()
            return "" if response.status == 200 else response.read().decode().strip()
    except (OSError, http.client.HTTPException):
        return None


def _stop_runners(data: Path, signals: Signals, children: Children) -> None:
    runners, signals_before = live_runners(data), signals.count
    for runner in runners:
        runner.terminate()
    explain_at = time.monotonic() + 2
    while runners := [runner for runner in runners if runner.alive]:
        children.revive(_say)
        if signals.count > signals_before:
            for runner in runners:
                runner.kill()
        elif time.monotonic() > explain_at:
            explain_at = float("inf")
            _say(
                f"Waiting for {len(runners)} runner(s) to save their state. "
                "Ctrl-C again kills them, and the next start takes in only what they had written to disk."
            )
        time.sleep(0.05)


def _welcome(port: int, https_port: int | None, data: Path, keys: data_dir.Keys, cluster: Cluster | None) -> str:
    where = (
        f"Runs execute as Jobs in the cluster of {cluster.kubeconfig}."
        if cluster
        else "Runs execute on this machine as you, so tenants are not isolated from each other."
    )
    secure = (
        f"It also serves https://127.0.0.1:{https_port}/, under the CA in {data / 'ca.pem'}\n" if https_port else ""
    )
    return (
        f"\nTerrace is running at http://127.0.0.1:{port}/\n{secure}\n"
        f"  Username   admin\n"
        f"  Password   {keys.admin_password}\n"
        f"  API token  {data / 'admin-token'}\n"
        f"  Logs       {data / 'logs'}\n\n"
        f"{where}\nCtrl-C stops everything."
    )


def _say(text: str) -> None:
    # A closed terminal must not get in the way of stopping the children.
    try:
        print(text, flush=True)
    except OSError:
        return
