import io
import os
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import pytest

from terrace_masking.redactor import Redactor
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.cli import Engine
from terrace_runner.engine.host_settings import note_own_hosts, with_own_hosts
from terrace_runner.engine.shipped import ShippedEngine
from terrace_runner.errors import Failed
from terrace_runner.reporting.log import Log
from terrace_runner.source import bundle
from tests.support.local import ROOT


def test_a_bundle_keeps_modes_and_links(tmp_path):
    source, target, archive = tmp_path / "source", tmp_path / "target", io.BytesIO()
    (source / "providers").mkdir(parents=True)
    (source / "script").write_text("text")
    (source / "script").chmod(0o750)
    (source / "link").symlink_to("script")

    bundle.pack(source, archive, without=[source / "providers"], limit=100)
    bundle.unpack(io.BytesIO(archive.getvalue()), target, limit=100)

    assert sorted(path.name for path in target.iterdir()) == ["link", "script"]
    assert ((target / "link").read_text(), (target / "script").stat().st_mode & 0o777) == ("text", 0o750)
    with pytest.raises(Failed, match="TERRACE_MAX_BUNDLE_BYTES"):
        bundle.unpack(io.BytesIO(archive.getvalue()), tmp_path / "small", limit=3)


@pytest.mark.parametrize("name", ["../escaped", "{outside}/escaped", "link/escaped"])
def test_a_bundle_cannot_write_outside_its_folder(tmp_path, name):
    archive, link = io.BytesIO(), tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo(name.format(outside=tmp_path)), io.BytesIO())

    with pytest.raises(Failed):
        bundle.unpack(io.BytesIO(archive.getvalue()), tmp_path / "folder", limit=100)
    assert not (tmp_path / "escaped").exists()


def test_a_long_log_loses_its_middle():
    class Recorder(bytearray):
        def call(self, method, path, data, insist):
            self += data

    sent = Recorder()
    log = Log(sent, Redactor(), limit=20_000)
    for number in range(10_000):
        log.write(f"line {number}\n")
    log.flush(30)

    assert sent.startswith(b"line 0\n")
    assert sent.endswith(b"line 9999\n")
    assert b"bytes were dropped here" in sent
    assert len(sent) < 20_100


def test_the_runner_starts_on_the_standard_library_alone():
    load = "import terrace_runner.__main__, terrace_runner.run"
    code = f"import sys; before = set(sys.modules); {load}; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "platform", text=True).split()

    foreign = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert foreign == {"terrace_runner", "terrace_hcl", "terrace_masking", "terrace_protocol"}


@pytest.mark.parametrize("plan_only", [False, True])
def test_only_a_plan_that_can_be_applied_takes_the_backends_lock(monkeypatch, plan_only):
    monkeypatch.setattr(Engine, "_variables", lambda _: [])
    work = SimpleNamespace(
        plan_only=plan_only,
        workspace="default",
        is_check=False,
        destroy=False,
        refresh_only=False,
        targets=[],
        replace=[],
    )

    assert ("-lock=false" in Engine(work, None, None).plan_options()) == plan_only


def test_the_kept_version_of_the_engine_counts_only_until_the_program_is_replaced(tmp_path):
    program = tmp_path / "tofu"

    def install(version):
        program.write_text(f"""#!/bin/sh\necho '{{"terraform_version": "{version}"}}'""")
        program.chmod(0o700)

    install("1.11.5")
    (keep,) = (line for line in (ROOT / "Dockerfile").read_text().splitlines() if "tofu version" in line)
    subprocess.run(["sh", "-c", keep.partition("&&")[2]], cwd=tmp_path, check=True)
    program.chmod(0o600)
    assert ShippedEngine(str(program)).version == "1.11.5"

    install("1.11.6")
    os.utime(program, (1, 1))
    assert ShippedEngine(str(program)).version == "1.11.6"


@pytest.mark.parametrize(
    "own",
    [
        'credentials "a.test" { token = "theirs" }\ncredentials "Here.test" { token = "kept" }',
        '{"credentials": {"a.test": {"token": "theirs"}, "here.test": {"token": "kept"}}}',
    ],
    ids=["hcl", "json"],
)
def test_a_cli_configuration_of_ones_own_keeps_all_that_it_has(tmp_path, own):
    folders = Folders(tmp_path)
    folders.main.mkdir(parents=True)
    (folders.main / "own.tfrc").write_text(own)
    note_own_hosts(SimpleNamespace(own_hosts=["here.test"]), folders, {"modules.v1": "http://127.0.0.1:1/"})

    text = (tmp_path / with_own_hosts({"TF_CLI_CONFIG_FILE": "own.tfrc"}, folders)["TF_CLI_CONFIG_FILE"]).read_text()

    assert [word in text for word in ("theirs", "kept", "modules.v1", '"none"')] == [True, True, True, False]
