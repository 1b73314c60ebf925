"""An apply script in a task's own container, for which the container's loop runs here, with little on its PATH."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from terrace.cluster.jobs.manifest import TASK_LOOP
from terrace_runner.hooks.shell import Shell
from tests.support.waiting import eventually

ENGINE = f"""#!{sys.executable}
import pathlib, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
pathlib.Path("ready").touch()
signal.sigwait([signal.SIGINT])
print("saved")
sys.exit(1)
"""


@pytest.fixture(params=["sh", "busybox sh", "bash --posix"])
def container(request, tmp_path):
    name, *options = request.param.split()
    program = shutil.which(name) or pytest.skip(f"needs {name}")
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "terraform").write_text(ENGINE)
    (programs / "terraform").chmod(0o700)
    for tool in ("mkfifo", "cat"):
        (programs / tool).symlink_to(shutil.which(tool))
    argv = [program, *options, "-c", TASK_LOOP, "sh", tmp_path / "requests"]
    with subprocess.Popen(argv, env={"PATH": str(programs)}, start_new_session=True) as loop:
        yield tmp_path / "requests"
        os.killpg(loop.pid, signal.SIGKILL)


def test_a_stop_reaches_the_engine_of_the_image_and_then_the_rest(container, tmp_path):
    text = "command -v tofu >log; terraform -chdir=. apply tfplan | cat >>log; echo the-rest >>log"
    with closing(Shell(tmp_path, changes_things=True)) as shell:
        shell.start(["/bin/sh", "-c", text], tmp_path, {}, container)
        eventually((tmp_path / "ready").exists)

        shell.send_signal(signal.SIGINT)

        assert shell.wait(90) == 128 + signal.SIGTERM
        assert (shell.shims.exit_codes, (tmp_path / "log").read_text()) == ((1,), "saved\n")


@pytest.mark.parametrize("engine", ["tofu", "./tofu"], ids=["shimmed", "stray"])
def test_a_kill_reaches_an_engine_in_another_group_after_the_runner_has_cleaned_up(container, tmp_path, engine):
    scratch, pid_file = tmp_path / "scratch", tmp_path / "pid"
    scratch.mkdir()
    for folder in (tmp_path, tmp_path / "bin"):
        (folder / "tofu").symlink_to(sys.executable)
    code = (
        "import os, pathlib, time; os.setpgid(0, 0); pathlib.Path('pid').write_text(str(os.getpid())); time.sleep(120)"
    )
    with closing(Shell(scratch, changes_things=True)) as shell:
        shell.start(["/bin/sh", "-c", f'{engine} -c "{code}"; echo the-rest'], tmp_path, {}, container)
        process = psutil.Process(int(eventually(lambda: pid_file.exists() and pid_file.read_text())))
        shutil.rmtree(scratch)

        shell.kill()

        eventually(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
