import gc
import os
import secrets
import sys
import threading
from importlib import import_module
from pathlib import Path

from terrace_protocol.calls import VERSION
from terrace_protocol.work import Work
from terrace_runner.client.control import Control
from terrace_runner.client.server import Server
from terrace_runner.disk import mounts
from terrace_runner.disk.folders import Folders
from terrace_runner.disk.stable_folder import MountedFolders, MovedFolders, YieldingControl
from terrace_runner.engine.shipped import ShippedEngine
from terrace_runner.errors import Failed, Interrupted


def setting(name: str) -> str:
    if not os.environ.get(name):
        raise Failed(f"{name} is not set.")
    return os.environ[name]


def main() -> None:
    folder, runner_id = Path(setting("TERRACE_WORK_DIR")), setting("TERRACE_RUNNER_ID")
    stable = Path(name) if (name := os.environ.get("TERRACE_STABLE_DIR")) else None
    is_mounted = stable is not None and mounts.make_private(stable.parent)
    control = YieldingControl(stable) if stable and not is_mounted else Control()

    def check_alive() -> None:
        if control.terminated:
            raise Interrupted("The runner was told to end while the server did not answer.")

    server = Server(setting("TERRACE_SERVER"), runner_id, os.environ.get("TERRACE_SERVER_CA", ""))
    server.check_alive = check_alive
    shipped = ShippedEngine(setting("TERRACE_ENGINE"))
    server.token = Path(setting("TERRACE_TOKEN_FILE")).read_text().strip()
    # Most of the runner loads while the server answers. Modules live as long as the process, so no collection need
    # look at them.
    gc.disable()
    threading.Thread(target=import_module, args=["terrace_runner.run"]).start()
    claim = server.call("POST", f"claim?protocol={VERSION}", {"nonce": secrets.token_urlsafe(32)})
    work = Work.from_json(claim)
    # Kept in memory only, out of the engine's reach.
    server.token = work.token
    control.follow(server)
    if stable is None:
        folders = Folders(folder)
    elif is_mounted:
        folders = MountedFolders(stable, folder)
    else:
        folders = MovedFolders(stable, folder, runner_id, control, work.phase_seconds, lambda text: run.log.write(text))
    from terrace_runner.run import Run

    gc.freeze()
    gc.enable()
    run: Run = Run(work, server, control, folders, shipped)
    run.execute()


if __name__ == "__main__":
    try:
        main()
    except (Failed, OSError) as error:
        sys.exit(str(error))
