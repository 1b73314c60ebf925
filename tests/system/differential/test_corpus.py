"""Terrace must plan and apply each edit in the corpus as the bare engine does."""

import hashlib

import pytest

from terrace_cli import programs
from terrace_runner.engine.architecture import PLATFORM
from tests.support.hosts import PROVIDERS, provider_folder, provider_package
from tests.support.modules import Repository
from tests.support.tiers import further
from tests.system.differential.cases import REGISTRIES, corpus
from tests.system.differential.sides import BareEngine, ThroughTerrace

ENGINES = {
    "tofu": programs.ENGINE,
    "terraform": programs.Program("Terraform", "terraform", "1.15", "terraform", "TERRACE_TEST_TERRAFORM"),
}
EXTERNAL = "2.3.5"


def plays():
    """Unless a case names its engines for CI, the cases take turns. So they do in having the saved plan checked."""
    for number, case in enumerate(corpus()):
        in_ci = [case.engines[number % len(case.engines)]] if case.ci is None else case.ci
        for place, engine in enumerate(case.engines):
            fresh = case.fresh and (number // 2 + place) % 2 == 0
            marks = () if engine in in_ci else further().marks
            yield pytest.param(case, engine, fresh, id=f"{case.name}-{engine}", marks=marks)


@pytest.fixture(scope="session")
def packages(host):
    """The providers that a case may use. acme/random has two versions, so that a lock file has something to decide."""
    usual = {(f"hashicorp/{name}", version): provider_package(name) for name, version in PROVIDERS.items()}
    added = {("acme/random", version): usual["hashicorp/random", PROVIDERS["random"]] for version in ("1.0.0", "2.0.0")}
    added["hashicorp/external", EXTERNAL] = provider_package("external", EXTERNAL)
    paths = {key: host.add_provider(*key, package) for key, package in added.items()}
    return {key: host.files[path] for key, path in paths.items()} | usual


@pytest.fixture(scope="session")
def bare_env(tmp_path_factory, host, packages):
    """The bare engine finds the same packages in its home folder, and asks no real registry for others."""
    home = tmp_path_factory.mktemp("home")
    for (address, version), package in packages.items():
        name = f"terraform-provider-{address.partition('/')[2]}_{version}_{PLATFORM}.zip"
        for registry in REGISTRIES.values():
            (folder := home / ".terraform.d/plugins" / registry / address).mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(package)
    services = f'services = {{ "providers.v1" = "{host.url}/none/" }}'
    (home / ".terraformrc").write_text("".join(f'host "{name}" {{\n{services}\n}}\n' for name in REGISTRIES.values()))
    return {"HOME": str(home), "CHECKPOINT_DISABLE": "1", "SSL_CERT_FILE": str(host.ca_file)}


@pytest.fixture(scope="session")
def placeholders(packages):
    return {
        "PLATFORM": PLATFORM,
        "RANDOM_SHA256": hashlib.sha256(packages["hashicorp/random", PROVIDERS["random"]]).hexdigest(),
        "RANDOM_PROGRAM": next(provider_folder("random").rglob(f"{PLATFORM}/terraform-provider-*")),
    }


@pytest.mark.parametrize(("case", "engine", "fresh"), list(plays()))
def test_terrace_does_what_the_engine_does(connected, bare_env, placeholders, tmp_path, case, engine, fresh):
    repository = Repository(tmp_path / "repository")
    repository.commit({"README.md": case.name})
    placeholders = placeholders | {"REGISTRY": REGISTRIES[engine], "REPOSITORY": repository.url}
    bare = BareEngine(programs.obtain(ENGINES[engine]), case, repository, tmp_path, bare_env)
    terrace = ThroughTerrace(connected, case, repository, {f"{engine}Version": ENGINES[engine].version}, fresh=fresh)

    for step in case.steps:
        step.commit(repository, placeholders)
        terrace.begin(step)
        expected, found = bare.play(step), terrace.finish()

        print(f"=== {step.edit}: the bare engine\n{bare.log}\n=== {step.edit}: Terrace\n{terrace.run.log()}")
        assert expected.fails == step.fails, f"The case is wrong about the engine at: {step.edit}"
        differences = [
            f"{aspect}\n  the bare engine: {value}\n  Terrace:         {getattr(found, aspect)}"
            for aspect, value in vars(expected).items()
            if value != getattr(found, aspect)
        ]
        if differences:
            pytest.fail("\n".join([f"Terrace differs at: {step.edit}", *differences]), pytrace=False)
