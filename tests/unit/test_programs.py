import asyncio
import threading
import time

import pytest

from terrace_cli import programs
from terrace_cli.errors import Problem


def test_an_install_ends_only_when_rattlers_threads_have_left_python(monkeypatch, tmp_path):
    entered, left, deliver = [], [], asyncio.BaseEventLoop.call_soon_threadsafe

    def deliver_and_linger(loop, *arguments, **options):
        entered.append(threading.get_ident())
        handle = deliver(loop, *arguments, **options)
        time.sleep(0.2)
        left.append(threading.get_ident())
        return handle

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_soon_threadsafe", deliver_and_linger)
    monkeypatch.setenv("TERRACE_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    with pytest.raises(Problem, match="could not be installed"):
        programs.installed(programs.ENGINE, "bin/tofu", tmp_path)
    assert len(left) == len(entered) > 0
