"""The mirror's sources, how it bears their failures, and its cache."""

import hashlib
import json
import os
import subprocess
import time
import zipfile
from email.utils import formatdate

import pytest

from terrace.core.errors import Forbidden
from terrace.mirror import engines, providers, upstream
from terrace.mirror.upstream import Corrupt, Unavailable
from terrace_cli import programs
from terrace_runner.engine.architecture import PLATFORM
from tests.support.hosts import OTHER_PLATFORM, WebHost, zipped
from tests.support.waiting import free_port

pytestmark = pytest.mark.exhaustive

ADDRESS = "registry.terraform.io/team/thing"
VERSIONS = "/providers/team/thing/versions"
PACKAGE = zipped({"terraform-provider-thing": "program"})


@pytest.fixture
def thing(settings, tmp_path):
    settings.MIRROR_DIR = tmp_path / "cache"
    return providers.Provider(*ADDRESS.split("/"))


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(upstream, "sleep", (taken := []).append)
    return taken


@pytest.fixture
def registry(thing, settings, tmp_path):
    with WebHost(tmp_path, tls=False) as host:
        host.package = host.add_provider("team/thing", "1.0.0", PACKAGE)
        settings.PROVIDER_SOURCES = [f"registry.terraform.io=http://user:password@{host.host}"]
        yield host


def fetched(provider, version="1.0.0"):
    with providers.package(provider, version, PLATFORM).file as file:
        return file.read()


def test_a_folder_in_either_layout(thing, settings, tmp_path):
    folder = tmp_path / "offline" / ADDRESS
    (folder / "2.0.0" / PLATFORM).mkdir(parents=True)
    (folder / "2.0.0" / PLATFORM / "terraform-provider-thing").write_text("unpacked")
    for version in ("1.0.0", "3.0.0"):
        (folder / f"terraform-provider-thing_{version}_{PLATFORM}.zip").write_bytes(PACKAGE)
    (folder / "3.0.0.json").write_text(json.dumps({"archives": {PLATFORM: {"hashes": ["h1:other"]}}}))
    settings.PROVIDER_SOURCES = [str(tmp_path / "offline")]

    assert providers.versions(thing)["versions"] == ["1.0.0", "2.0.0", "3.0.0"]
    assert fetched(thing) == PACKAGE
    assert b"terraform-provider-thing" in fetched(thing, "2.0.0")
    with pytest.raises(Corrupt):
        fetched(thing, "3.0.0")


def test_an_upstream_mirror_and_the_cache_when_it_is_gone(thing, settings, tmp_path, monkeypatch):
    archive = {"url": "thing.zip", "hashes": [f"zh:{hashlib.sha256(PACKAGE).hexdigest()}"]}
    with WebHost(tmp_path, tls=False) as host:
        host.files[f"/m/{ADDRESS}/index.json"] = {"versions": {"1.0.0": {}, "2.0.0": {}}}
        host.files[f"/m/{ADDRESS}/1.0.0.json"] = {"archives": {PLATFORM: archive}}
        host.files[f"/m/{ADDRESS}/thing.zip"] = PACKAGE
        settings.PROVIDER_SOURCES = [f"http://user:password@{host.host}/m/"]
        assert (providers.versions(thing)["versions"], fetched(thing)) == (["1.0.0", "2.0.0"], PACKAGE)
    monkeypatch.setattr(providers, "LIST_SECONDS", -1)

    assert (providers.versions(thing)["versions"], fetched(thing)) == (["1.0.0", "2.0.0"], PACKAGE)
    with pytest.raises(Unavailable, match=f"Tried: http://{host.host}/m/") as refusal:
        fetched(thing, "2.0.0")
    assert "password" not in refusal.value.detail


def test_a_host_that_a_tenant_chose_is_never_called():
    with pytest.raises(Forbidden):
        providers.Provider(f"127.0.0.1:{free_port()}", "team", "thing")


def test_engines_from_a_folder_and_room_for_the_newest(thing, settings, tmp_path):
    for version in ("1.5.6", "1.5.7", "1.50.0"):
        (folder := tmp_path / "releases" / version).mkdir(parents=True)
        name, archive = f"terraform_{version}_{PLATFORM}.zip", zipped({"terraform": version * 100})
        (folder / name).write_bytes(archive)
        (folder / f"terraform_{version}_SHA256SUMS").write_text(f"{hashlib.sha256(archive).hexdigest()}  {name}\n")
    settings.ENGINE_SOURCES, settings.MAX_MIRROR_BYTES = {"terraform": [f"{tmp_path}/releases#key=none"]}, 1200

    assert engines.resolve("terraform", "1.5", PLATFORM) == "1.5.7"
    for age, version in enumerate(("1.5.6", "1.5.7", "1.50.0")):
        with engines.program("terraform", version, PLATFORM).file as file:
            assert file.read() == version.encode() * 100
            os.utime(file.fileno(), (age, age))

    assert sorted(path.name for path in settings.MIRROR_DIR.rglob(f"*_{PLATFORM}")) == [
        f"1.5.7_{PLATFORM}",
        f"1.50.0_{PLATFORM}",
    ]


def test_a_passing_error_is_retried_when_the_source_asks(thing, registry, pauses):
    in_ten_minutes = formatdate(time.time() + 600, usegmt=True)
    registry.failures[VERSIONS] = [(502, {}), (429, {"Retry_After": 7})]
    registry.failures[registry.package] = [(503, {"Retry_After": in_ten_minutes}), (200, {"Content_Length": 99})]

    assert providers.versions(thing)["versions"] == ["1.0.0"]
    with pytest.raises(Unavailable, match=r"answered 503, and asks to be left alone for \d{3} seconds"):
        fetched(thing)
    assert (fetched(thing), pauses) == (PACKAGE, [0.5, 7, 0.5])


@pytest.mark.parametrize(("status", "attempts"), [(502, 4), (403, 1), (404, 1)])
def test_a_lasting_error_is_named_after_a_few_attempts(thing, registry, status, attempts):
    registry.failures[VERSIONS] = [(status, {})] * 10

    with pytest.raises(Unavailable, match=f"versions answered {status}"):
        providers.versions(thing)

    assert registry.requests[VERSIONS] == attempts


def test_a_list_is_cached_until_a_fresh_one_is_wanted_and_says_when_it_is_old(thing, registry):
    registry.files[VERSIONS]["warnings"] = ["It has moved."]
    providers.versions(thing)
    registry.add_provider("team/thing", "2.0.0", PACKAGE)
    assert providers.versions(thing) == {"versions": ["1.0.0"], "warnings": ["It has moved."], "outages": []}

    registry.failures[VERSIONS] = [(502, {})] * 4
    (outage,) = providers.versions(thing, fresh=True)["outages"]

    assert ("answered 502" in outage, "password" in outage) == (True, False)
    assert providers.versions(thing, fresh=True)["versions"] == ["1.0.0", "2.0.0"]


def test_a_relative_link_starts_from_the_address_that_answered(thing, registry, tmp_path):
    with WebHost(tmp_path, tls=False) as moved:
        moved.files["/v2/discovery"] = {"providers.v1": "providers/"}
        moved.redirects[f"/v2/providers/team/thing/1.0.0/download/{PLATFORM.replace('_', '/')}"] = "/files/release"
        moved.files["/files/release"] = release = registry.release_of("team/thing", "1.0.0")
        for link in ("download_url", "shasums_url", "shasums_signature_url"):
            moved.files[f"/files/{link}"], release[link] = registry.files[release[link]], link
        registry.redirects["/.well-known/terraform.json"] = f"{moved.url}/v2/discovery"

        assert (fetched(thing), moved.logins) == (PACKAGE, {""})


def test_a_password_follows_links_on_its_own_host(thing, registry):
    registry.files["/moved"] = registry.files["/.well-known/terraform.json"]
    registry.redirects["/.well-known/terraform.json"] = f"{registry.url}/moved"

    assert (fetched(thing), registry.logins) == (PACKAGE, {"Basic dXNlcjpwYXNzd29yZA=="})


def test_a_zip_with_folders_and_accents_has_the_hashes_that_the_engine_gives_it(thing, registry, settings, tmp_path):
    package = zipped({"docs/": "", "docs/naïve": "text", "docs/caf??": "text", "terraform-provider-thing": "program"})
    # Some zip programs write UTF-8 without the flag that says so.
    package = package.replace(b"caf??", "café".encode())
    registry.add_provider("team/thing", "2.0.0", package)
    (tmp_path / "main.tf").write_text(f'terraform {{\n required_providers {{ thing = {{ source = "{ADDRESS}" }} }}\n}}')
    services = f'services = {{ "providers.v1" = "{registry.url}/providers/" }}'
    (tmp_path / ".terraformrc").write_text(f'host "{thing.host}" {{\n{services}\n}}\n')
    for command in (["providers", "mirror", "offline"], ["init"]):
        argv = [programs.obtain(programs.ENGINE), *command]
        subprocess.run(argv, cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True)
    settings.PROVIDER_SOURCES = [str(tmp_path / "offline")]

    assert fetched(thing, "2.0.0") == package
    described = providers.description(thing, "2.0.0", PLATFORM)
    assert described["contentHash"] in (tmp_path / ".terraform.lock.hcl").read_text()


def test_a_folder_gives_the_hashes_of_its_other_platforms(thing, settings, tmp_path):
    folder, settings.PROVIDER_SOURCES = tmp_path / "offline" / ADDRESS, [str(tmp_path / "offline")]
    for platform in (PLATFORM, OTHER_PLATFORM):
        (folder / "2.0.0" / platform / "docs").mkdir(parents=True)
        (folder / "2.0.0" / platform / "docs/README").write_text(platform)
        (folder / f"terraform-provider-thing_1.0.0_{platform}.zip").write_bytes(zipped({"program": platform}))

    packed, unpacked = (providers.description(thing, version, OTHER_PLATFORM) for version in ("1.0.0", "2.0.0"))

    assert providers.description(thing, "1.0.0", PLATFORM)["hashes"] == [f"zh:{packed['sha256']}"]
    assert providers.description(thing, "2.0.0", PLATFORM)["hashes"] == [unpacked["contentHash"]]
    with providers.package(thing, "2.0.0", PLATFORM).file as file:
        assert zipfile.ZipFile(file).namelist() == ["docs/README"]
