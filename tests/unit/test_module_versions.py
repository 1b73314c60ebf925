import pytest

from terrace.core.errors import Conflict, Invalid
from terrace.fleet.bulk.module_versions import wanted_address, with_version

VPC, REPOSITORY = "acme/vpc/aws", "https://git.test/acme/modules.git"


def upgraded(spec, module=VPC, version="2.0.0"):
    return with_version(spec, wanted_address(module, version), version)


@pytest.mark.parametrize(
    ("module", "source", "is_same"),
    [
        (VPC, "registry.terraform.io/Acme/VPC/aws", True),
        (f"registry.opentofu.org/{VPC}", f"{VPC}//modules/nat", True),
        (f"{VPC}//modules/nat", VPC, False),
        (VPC, f"private.test/{VPC}", False),
        (VPC, "acme/vpc-peering/aws", False),
        (VPC, f"./{VPC}", False),
        (f"terrace.test/{VPC}", f"localterraform.com/{VPC}", True),
        (REPOSITORY, "git::ssh://git@git.test/acme/modules//vpc?ref=v1", True),
        (f"git::{REPOSITORY}//vpc?ref=v0", "git@git.test:acme/modules.git//vpc", True),
        (f"{REPOSITORY}//vpc", f"git::{REPOSITORY}//db?ref=v1", False),
        (REPOSITORY, "git::https://git.test:8443/acme/modules.git", False),
        ("github.com/acme/modules//vpc", "git::https://github.com/acme/modules.git//vpc", True),
        ("github.com/acme/modules/vpc", "github.com/acme/modules//db", False),
        (REPOSITORY, "git::https://[broken/acme/modules.git", False),
    ],
)
def test_a_module_is_known_by_any_spelling_and_no_other(settings, module, source, is_same):
    settings.PUBLIC_URL = "https://terrace.test"

    assert bool(upgraded({"module": {"source": source}}, module)[1]) == is_same


def test_a_git_source_keeps_all_but_its_ref():
    source = f"git::{REPOSITORY}//vpc?depth=1&ref=%s&xref=a"
    git = {"url": REPOSITORY, "path": "vpc/"}

    assert upgraded({"module": {"source": source % "v1"}}, REPOSITORY, "v2+b") == (
        {"module": {"source": source % "v2%2Bb"}},
        [("module.source ref", "v1", "v2+b")],
    )
    assert upgraded({"git": git}, f"{REPOSITORY}//vpc", "v2") == ({"git": git | {"ref": "v2"}}, [("git.ref", "", "v2")])


def test_only_the_version_of_the_modules_own_blocks_changes():
    code = """# module "comment" { source = "acme/vpc/aws" version = "1.0.0" }
locals {
  text = <<EOT
module "heredoc" {
  source  = "acme/vpc/aws"
  version = "1.0.0"
}
EOT
}
module "é" {
  settings = { version = "1.0.0" }
  version  = /* old */ "%s" # pinned
  source   = "acme/vpc/aws"
}
module "other" {
  source  = "acme/db/aws"
  version = "1.0.0"
}
module "second" {
  source  = "acme/vpc/aws"
  version = "%s"
}"""

    spec, places = upgraded({"inline": code % ("1.0.0", "~> 1.2")})

    assert spec == {"inline": code % ("2.0.0", "2.0.0")}
    assert places == [('module "é"', "1.0.0", "2.0.0"), ('module "second"', "~> 1.2", "2.0.0")]


@pytest.mark.parametrize(
    ("module", "before", "after"),
    [
        (VPC, f' source = "{VPC}" ', f'\n  source = "{VPC}"\n  version = "2.0.0"\n'),
        (VPC, f'\r\n\tsource = "{VPC}" # why\r\n', f'\r\n\tsource = "{VPC}" # why\r\n\tversion = "2.0.0"\r\n'),
        (REPOSITORY, f' source = "git::{REPOSITORY}" ', f' source = "git::{REPOSITORY}?ref=2.0.0" '),
    ],
)
def test_a_block_without_a_version_gets_one(module, before, after):
    assert upgraded({"inline": f'module "a" {{{before}}}'}, module)[0] == {"inline": f'module "a" {{{after}}}'}


@pytest.mark.parametrize(
    ("module", "body", "words"),
    [
        (VPC, f'source = "{VPC}"\nversion = var.version', "is an expression"),
        (REPOSITORY, f'source = "git::{REPOSITORY}?ref=${{var.ref}}"', "is an expression"),
        (VPC, f'source = "{VPC}" /* one\ntwo */', "cannot add"),
        (VPC, f'source = "{VPC}', "cannot read"),
    ],
)
def test_code_that_cannot_be_changed_safely_is_refused(module, body, words):
    with pytest.raises(Conflict, match=words):
        upgraded({"inline": f'module "a" {{\n{body}\n}}'}, module)


@pytest.mark.parametrize(("module", "version"), [("./vpc", "1.0.0"), (VPC, "main"), (REPOSITORY, "~> 2.0")])
def test_the_version_must_suit_the_address(module, version):
    with pytest.raises(Invalid):
        wanted_address(module, version)
