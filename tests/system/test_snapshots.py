"""The database's files are copied, and put back after a later apply."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager, nullcontext

import pytest

from tests.support.api import UNATTENDED
from tests.support.local import LocalTerrace
from tests.support.modules import running
from tests.support.services import Postgres
from tests.support.tiers import further


@pytest.mark.parametrize("database", [further("sqlite"), "postgres"])
def test_a_database_that_is_put_back_applies_nothing_a_second_time(tmp_path, database):
    server, copy, made = LocalTerrace(tmp_path), tmp_path / "copy", tmp_path / "made"
    copy.mkdir()

    @contextmanager
    def files_at_rest():
        server.stop()
        with postgres.stopped() if postgres else nullcontext() as folder:
            yield [folder] if folder else list(server.data.glob("terrace.sqlite3*"))
        server.start()

    with ExitStack() as stack:
        if postgres := database == "postgres" and stack.enter_context(Postgres().running()):
            server.env["TERRACE_DATABASE_URL"] = postgres.new_database()
        stack.enter_context(server)
        code = running(f"echo once >> {made}")
        workspace = server.api.tenant(approval=UNATTENDED).workspace(inline=code, suspend=True)
        with files_at_rest() as files:
            subprocess.run(["cp", "-a", *files, copy], check=True)
        workspace.patch(suspend=False)
        workspace.run.reaches("applied")

        with files_at_rest() as files:
            for file in files:
                shutil.rmtree(file) if file.is_dir() else file.unlink()
            subprocess.run(["cp", "-a", *copy.iterdir(), files[0].parent], check=True)

        workspace.patch(suspend=False)
        assert workspace.run.settles()["status"] in ("canceled", "needs_approval")
        assert "restored from a backup" in workspace.queue().reaches("needs_approval")["statusMessage"]
        assert made.read_text() == "once\n"
