"""A large provider comes repacked once it is in the cache. That must change neither the lock file nor its checks."""

import hashlib
import io
import re
import zipfile

import pytest

from terrace.mirror.repacked import LEAST_BYTES
from tests.support.api import UNATTENDED
from tests.support.hosts import OTHER_PLATFORM, provider_package, zipped
from tests.support.tiers import further
from tests.system.test_registries import LOCK, TERRAFORM, TOFU, pet

UNPACKED = "the runner has unpacked it"
# Terraform 1.3 has no `terraform_data`.
SHOW_LOCK = f"""resource "random_pet" "show" {{
  provisioner "local-exec" {{ command = "echo lock $(sha256sum {LOCK})" }}
}}
"""
FOREIGN_H1 = f"h1:{'A' * 43}="


@pytest.fixture(scope="session")
def package():
    program = zipfile.ZipFile(io.BytesIO(provider_package("random"))).read("terraform-provider-random")
    padding = bytes(LEAST_BYTES - len(program))
    return zipped({"terraform-provider-random": program, "docs/": "", "docs/padding": padding})


@pytest.fixture(scope="session")
def first_runs(connected, host, package):
    """By engine. Each took the zip file, and left it in the cache."""
    host.add_provider("large/random", "1.0.0", package, {OTHER_PLATFORM: b"other"})
    tenant, runs = connected.api.tenant(approval=UNATTENDED), {}

    def first_run(spec):
        if (engine := str(spec)) not in runs:
            runs[engine] = tenant.workspace(f"first-{len(runs)}", inline=pet("large/random") + SHOW_LOCK, **spec).run
            runs[engine].reaches("applied")
        return runs[engine]

    return first_run


def lock_in(run):
    return re.search(r"lock ([0-9a-f]{64})", run.log())[1]


def pinning(*hashes):
    listed = ", ".join(f'"{one}"' for one in hashes)
    return f'provider "registry.opentofu.org/large/random" {{\n version = "1.0.0"\n hashes = [{listed}]\n}}\n'


@pytest.mark.parametrize(
    "spec",
    [TOFU, further(TERRAFORM), further({"terraformVersion": "1.3.9"}), further({"tofuVersion": "1.9"})],
    ids=["tofu", "terraform", "terraform-1.3", "tofu-1.9"],
)
def test_it_is_locked_as_from_its_zip_file(tenant, first_runs, spec):
    first = first_runs(TOFU if "tofuVersion" in spec else TERRAFORM)

    run = tenant.workspace(inline=pet("large/random") + SHOW_LOCK, **spec).run

    run.reaches("applied")
    assert (UNPACKED in first.log(), UNPACKED in run.log()) == (False, True)
    assert ("Incomplete lock file" in run.log(), run.read("diagnostics/")["results"]) == (False, [])
    assert spec not in (TOFU, TERRAFORM) or lock_in(run) == lock_in(first)


def test_a_fresh_runner_and_a_lock_file_from_another_platform(tenant, first_runs, package, repository):
    first_runs(TOFU)
    lock = pinning(FOREIGN_H1, f"zh:{hashlib.sha256(package).hexdigest()}")
    repository.commit({"main.tf": pet("large/random"), LOCK: lock})
    variables = [{"key": "KEY", "credential": True, "phase": "apply", "value": "only-for-the-apply"}]

    run = tenant.workspace(git={"url": repository.url}, variables=variables).run

    run.reaches("applied")
    assert run.log().count(UNPACKED) == 2


def test_the_engine_refuses_it_if_the_lock_file_pins_another(tenant, first_runs, repository):
    first_runs(TOFU)
    repository.commit({"main.tf": pet("large/random"), LOCK: pinning(FOREIGN_H1, f"zh:{'0' * 64}")})

    run = tenant.workspace(git={"url": repository.url}).run

    assert "checksums previously recorded" in run.reaches("failed")["message"]


def test_a_newer_version_wins_over_the_one_in_the_cache(connected, tenant, host, package):
    host.add_provider("grown/random", "1.0.0", package)
    host.add_provider("grown/random", "2.0.0", provider_package("random"))
    tenant.workspace("old", inline=pet("grown/random", "1.0.0")).run.reaches("applied")

    run = tenant.workspace("new", inline=pet("grown/random")).run

    run.reaches("applied")
    assert "Installed grown/random v2.0.0 (signed" in run.log()


@pytest.mark.slow
def test_a_rotten_copy_is_made_again(connected, tenant, first_runs):
    first_runs(TOFU)
    tenant.workspace("before", inline=pet("large/random")).run.reaches("applied")
    (copy,) = connected.data.glob("mirror/packages/repacked/*.zst")
    copy.write_bytes(copy.read_bytes()[:1000])

    run = tenant.workspace("after", inline=pet("large/random")).run

    run.reaches("applied")
    assert UNPACKED in run.log()


def test_an_engine_that_is_told_to_be_stricter_sees_the_signature(tenant, first_runs):
    first_runs(TOFU)
    variables = [{"key": "OPENTOFU_ENFORCE_GPG_VALIDATION", "value": "true", "environmentVariable": True}]

    run = tenant.workspace(inline=pet("large/random"), variables=variables).run

    run.reaches("applied")
    assert (UNPACKED in run.log(), "(signed, key ID" in run.log()) == (False, True)
