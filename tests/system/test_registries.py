"""What a run sees of a registry through the mirror, and its lock file on a node of another architecture."""

import hashlib
import io
import shutil
import subprocess
import zipfile

import pytest

from terrace_cli import programs
from terrace_runner.engine.architecture import PLATFORM
from tests.support.hosts import OTHER_PLATFORM, provider_package, zipped
from tests.support.local import LocalTerrace
from tests.support.modules import GREETING, running
from tests.support.tiers import further
from tests.support.waiting import eventually

LOCK = ".terraform.lock.hcl"
TOFU, TERRAFORM = {"tofuVersion": "1.11"}, {"terraformVersion": "1.15"}
ENCRYPTED_PLAN = """
terraform {
  encryption {
    key_provider "pbkdf2" "main" { passphrase = "a passphrase of some length" }
    method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }
    plan { method = method.aes_gcm.main }
  }
}
"""


def pet(address, version=">= 1.0.0"):
    required = f'random = {{ source = "{address}", version = "{version}" }}'
    return f'terraform {{\n required_providers {{ {required} }}\n}}\nresource "random_pet" "name" {{}}\n'


@pytest.fixture(scope="module")
def builds():
    """Two packages with different hashes, both of which run here."""
    own = provider_package("random")
    program = zipfile.ZipFile(io.BytesIO(own)).read("terraform-provider-random")
    return own, zipped({"terraform-provider-random": program, "docs/": "", "docs/README": "another build"})


def publish(server, host, address, here, there):
    """To the engine, a node of the other architecture is one that gets the other package of the signed checksums."""
    host.add_provider(address, "1.0.0", here, {OTHER_PLATFORM: there})
    for cached in server.data.glob(f"mirror/packages/providers/*/{address}"):
        shutil.rmtree(cached)


def test_a_run_locks_and_reports_what_the_bare_engine_does(tenant, host, builds, tmp_path):
    host.add_provider("same/random", "1.0.0", builds[1], {OTHER_PLATFORM: b"other", "darwin_arm64": b"third"})
    host.files["/providers/same/random/versions"]["warnings"] = ["This provider has moved."]
    (tmp_path / "main.tf").write_text(pet("same/random"))
    services = f'services = {{ "providers.v1" = "{host.url}/providers/" }}'
    (tmp_path / ".terraformrc").write_text(f'host "registry.opentofu.org" {{\n{services}\n}}\n')
    env = {"HOME": str(tmp_path), "SSL_CERT_FILE": str(host.ca_file)}
    argv = [programs.obtain(programs.ENGINE), "init", "-no-color"]
    bare = subprocess.check_output(argv, cwd=tmp_path, env=env, text=True)
    host.failures["/providers/same/random/versions"] = [(502, {})]
    host.failures[host.release_of("same/random", "1.0.0")["download_url"]] = [(503, {"Retry_After": 1})]

    run = tenant.workspace(inline=pet("same/random") + running(f"sha256sum {LOCK}")).run

    run.reaches("applied")
    assert hashlib.sha256((tmp_path / LOCK).read_bytes()).hexdigest() in run.log()
    (installed,) = (line for line in bare.splitlines() if "(signed, key ID" in line)
    assert (installed in run.log(), "Incomplete lock file" in run.log()) == (True, False)
    assert "This provider has moved." in run.log()


@pytest.mark.parametrize(
    ("name", "spec", "code"),
    [
        ("tofu", TOFU, ""),
        further("terraform", TERRAFORM, ""),
        further("encrypted", TOFU, ENCRYPTED_PLAN),
        further("old-terraform", {"terraformVersion": "1.3.9"}, ""),
        further("old-tofu", {"tofuVersion": "1.9"}, ""),
    ],
    ids=["tofu", "terraform", "encrypted", "terraform-1.3", "tofu-1.9"],
)
def test_later_runners_on_another_architecture(connected, host, builds, name, spec, code):
    publish(connected, host, address := f"arch-{name}/random", *builds)
    workspace = connected.api.tenant().workspace(
        inline=pet(address) + code, runner={"holdSeconds": 0}, deletionPolicy="destroy", **spec
    )
    run = workspace.run
    run.reaches("needs_approval")
    eventually(lambda: not connected.runners_of(run))
    publish(connected, host, address, *reversed(builds))

    run.apply()

    assert "Incomplete lock file" not in run.log()
    if name == "tofu":
        workspace.api.call("POST", f"{workspace.path}drift/check/")
        eventually(lambda: workspace.condition("Drifted"), lambda condition: condition["status"] == "False")
        workspace.delete()
        deletion = eventually(lambda: workspace.run, lambda latest: latest.id != run.id)
        assert deletion.reaches("needs_approval")["summary"]["destroy"] == 1


def test_a_second_runner_refuses_a_package_that_the_plan_did_not_lock(connected, host, builds):
    publish(connected, host, "replaced/random", builds[0], b"other")
    run = connected.api.tenant().workspace(inline=pet("replaced/random"), runner={"holdSeconds": 0}).run
    run.reaches("needs_approval")
    eventually(lambda: not connected.runners_of(run))
    publish(connected, host, "replaced/random", builds[1], b"other")

    run.approve()

    assert "checksums previously recorded" in run.reaches("failed")["message"]


def test_a_lock_file_from_another_platform(tenant, host, builds, repository):
    host.add_provider("laptop/random", "1.0.0", builds[0])
    hashes = f'["h1:{"A" * 43}=", "zh:{hashlib.sha256(builds[0]).hexdigest()}"]'
    lock = f'provider "registry.opentofu.org/laptop/random" {{\n version = "1.0.0"\n hashes = {hashes}\n}}\n'
    repository.commit({"main.tf": pet("laptop/random"), LOCK: lock})

    tenant.workspace(git={"url": repository.url}).run.reaches("applied")


@pytest.mark.slow
def test_a_source_without_signatures_is_locked_for_another_architecture_too(tmp_path, builds):
    folder = tmp_path / "offline/registry.opentofu.org/offline/random"
    folder.mkdir(parents=True)

    def place(*packages):
        for platform, package in zip((PLATFORM, OTHER_PLATFORM), packages, strict=True):
            (folder / f"terraform-provider-random_1.0.0_{platform}.zip").write_bytes(package)

    place(*builds)
    (tmp_path / "server").mkdir()
    with LocalTerrace(tmp_path / "server", env={"TERRACE_PROVIDER_SOURCES": str(tmp_path / "offline")}) as server:
        run = server.api.tenant().workspace(inline=pet("offline/random"), runner={"holdSeconds": 0}).run
        run.reaches("needs_approval")
        eventually(lambda: not server.runners_of(run))
        place(*reversed(builds))
        shutil.rmtree(server.data / "mirror/packages")

        run.apply()


def test_a_provider_without_a_key_from_opentofus_registry(tenant, host, builds):
    host.add_provider("keyless/random", "1.0.0", builds[0])
    host.release_of("keyless/random", "1.0.0")["signing_keys"] = {"gpg_public_keys": []}
    workspace = tenant.workspace(inline=pet("keyless/random"))
    workspace.run.reaches("applied")
    assert "Signature validation was skipped" in workspace.run.log()

    workspace.set("OPENTOFU_ENFORCE_GPG_VALIDATION", "true", environmentVariable=True)

    assert "not signed with a valid signing key" in workspace.run.reaches("failed")["message"]


def test_tampered_checksums_fail_the_run(tenant, host):
    host.add_provider("forged/random", "1.0.0", zipped({"terraform-provider-random": "forged"}))
    host.add_release("tofu", "1.79.0", b"forged")
    for sums in ("/packages/forged/random/1.0.0/SHA256SUMS", "/tofu/v1.79.0/tofu_1.79.0_SHA256SUMS"):
        host.files[sums] += b"0" * 64 + b"  more.zip\n"

    workspaces = [
        tenant.workspace("provider", inline=pet("forged/random")),
        tenant.workspace("engine", inline=GREETING, tofuVersion="1.79.0"),
    ]

    for workspace in workspaces:
        assert "its checksums do not match their signature" in workspace.run.reaches("failed")["message"]


def test_a_lasting_error_reaches_the_log_as_what_it_is(tenant, host):
    host.failures["/providers/down/random/versions"] = [(502, {})] * 100

    run = tenant.workspace(inline=pet("down/random")).run

    assert "answered 502" in run.reaches("failed")["message"]
    assert ("answered 502" in run.log(), "was not found" in " ".join(run.log().split())) == (True, False)


@pytest.mark.parametrize("spec", [TOFU, further(TERRAFORM)], ids=["tofu", "terraform"])
def test_a_version_newer_than_the_cached_list_is_found(tenant, host, builds, spec):
    host.add_provider(address := f"new-{next(iter(spec)).lower()}/random", "1.0.0", builds[0])
    workspace = tenant.workspace(inline=pet(address, "2.0.0"), **spec)
    assert "no available releases match" in workspace.run.reaches("failed")["message"]

    host.add_provider(address, "2.0.0", builds[0])

    workspace.queue().reaches("applied")
