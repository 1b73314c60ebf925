"""The inventory of real runs, read with the command."""

import csv
import io

from tests.support.command import command, logged_in
from tests.support.hosts import PROVIDERS
from tests.support.modules import Repository
from tests.support.waiting import eventually

OUTER = """
module "inner" { source = "./inner" }
locals { secret = sensitive("marker-of-${"the-code"}") }
resource "terraform_data" "holder" { input = local.secret }
resource "terraform_data" "each" { for_each = toset(["plain", nonsensitive(local.secret)]) }
"""


def test_real_runs_with_and_without_a_backend(connected, tenant, postgres, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "modules")
    commit = repository.commit({"main.tf": OUTER, "inner/main.tf": 'resource "random_pet" "name" {}'})
    repository.git("tag", "v1.2.0")
    source = f"git::{repository.url}"
    wrapped = tenant.workspace("wrapped", module={"source": f"{source}?ref=v1.2.0"})
    elsewhere = tenant.workspace(
        "elsewhere",
        inline=f'module "outer" {{ source = "{source}?ref={commit}" }}',
        backend='backend "pg" {}',
        backendConfig=[{"key": "conn_str", "value": f"{postgres.new_database()}?sslmode=disable"}],
    )
    logged_in(connected, tmp_path, monkeypatch)
    engine = wrapped.run.reaches("applied")["engineVersion"]
    elsewhere.run.reaches("applied")

    def listed(kind, *fields, words=()):
        rows = command("inventory", kind, *words, "--tenant", tenant.name, "--json").json
        return sorted((row["workspace"], *map(row.get, fields)) for row in rows)

    both = ("elsewhere", "wrapped")
    eventually(lambda: listed("engines", "source", "version") == [(name, "tofu", engine) for name in both])
    random = ("registry.opentofu.org/hashicorp/random", PROVIDERS["random"])
    assert listed("providers", "source", "version") == [(name, *random) for name in both]
    assert listed("modules", "call", "source", "version", "commit") == [
        ("elsewhere", "outer", source, commit, commit),
        ("elsewhere", "outer.inner", "./inner", "", ""),
        ("wrapped", "", source, "v1.2.0", commit),
        ("wrapped", "inner", "./inner", "", ""),
    ]
    assert listed("resources", "address", words=["data.each"]) == [
        (name, f"module.{call}.terraform_data.each[{key}]")
        for name, call in zip(both, ("outer", "operator"), strict=True)
        for key in ('"plain"', "sensitive")
    ]
    shown = command("inventory", "resources", "random_pet", "--tenant", tenant.name, "--limit", 1)
    assert shown.out.split()[2:] == [f"{tenant.name}/elsewhere", "module.outer.module.inner.random_pet.name"]
    assert "There are more" in shown.err
    exported = command("inventory", "resources", "--tenant", tenant.name, "--csv").out
    assert len(list(csv.DictReader(io.StringIO(exported)))) == 8
    assert b"marker-of-the-code" not in exported.encode() + connected.database_files
