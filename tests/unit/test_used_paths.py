import pytest

from terrace.workspaces.remotes import Address, Remote
from terrace_runner.source.path_check import matches_trigger_path
from terrace_runner.source.used_paths import UsedPaths

FILES = {
    "envs/prod/main.tf": """
# As in ../../docs/setup.md
module "a" { source = "../../modules/a" }
module "gone" { source = "..\\\\..\\\\modules\\\\gone/" }
module "theirs" { source = "../../vendor/submodule/network" }
module "far" {
  source      = "git::https://git.test/x.git//y"
  source_path = ["${path.root}/../../functions/mail"]
}
locals {
  zones  = "${path.module}/../../zones"
  policy = file("${path.module}/../../policies/read only.json")
  all    = [for name in fileset("../..", "teams/*.yaml") : yamldecode(file("../../${name}"))]
  size   = file(var.large ? "${local.zones}/../sizes/large" : "${local.zones}/../sizes/small")
  detour = file("${path.cwd}/sub/../../../detour.txt")
  host   = file("/etc/../etc/hostname")
  mail   = <<-TEXT
    ${file("\\u002e\\u002e/signature.txt")}
  TEXT
}
provider "kubernetes" { config_path = "../../clusters/prod" }
""",
    "envs/prod/prod.auto.tfvars": 'template = "../../templates/mail.txt"',
    "envs/prod/app/kustomization.yaml": "resources:\n- ../../../manifests/base",
    "envs/prod-eu/main.tf": 'module "c" { source = "../../modules/c" }',
    "modules/a/main.tf.json": '{"module": {"b": {"source": "../b"}}}',
    "modules/b/main.tf": 'module "a" { source = "./../a" }',
    "modules/b/examples/basic/main.tf": 'module "c" { source = "../../../c" }',
    "common/versions.tf": 'module "d" { source = "../../modules/d" }',
}
USED = [
    *("envs/prod/new.tf", "modules/a/x.tf", "modules/b/files/x", "modules/gone/main.tf", "vendor/submodule"),
    *(
        "policies/read only.json",
        "zones/eu.yaml",
        "teams/a.yaml",
        "templates/mail.txt",
        "common/versions.tf",
        "modules/d/main.tf",
    ),
    *(
        "values/prod.tfvars",
        "logo.png",
        "shared/x.tf",
        "detour.txt",
        "functions/mail/main.py",
        "sizes/small",
        "clusters/prod",
    ),
    *("envs/signature.txt", "manifests/base/a.yaml", "modules/.gitattributes", "certificates/ca.pem", "keys/a.pub"),
    *(".terraform-version", "envs/.opentofu-version", ".tfswitchrc", "envs/.tool-versions", ".config/mise.toml"),
]
UNUSED = [
    *("README.md", "docs/setup.md", "envs/prod-eu/main.tf", "modules/c/main.tf", "modules/ab/main.tf"),
    *("values/test.tfvars", "policies/other.json", "common/other.tf", "vendor/other", "sizes/medium"),
    *("envs/prod-eu/.terraform-version", "docs/.gitattributes", ".config/other.toml"),
]
ORDINARY = """
variable "name" {
  description = "As in ../README.md, or ${path.module}"
  validation {
    condition     = !strcontains(var.name, "..")
    error_message = "No ../ please..."
  }
}
locals {
  name    = "${var.name}-${basename(dirname(abspath(path.module)))}-${basename(path.cwd)}"
  files   = "${path.module}/files"
  values  = yamldecode(file("${path.module}/${terraform.workspace}.yaml"))
  key     = trimspace(replace(file(pathexpand("~/.ssh/id.pub")), "/\\\\..*/", ""))
  hash    = sha1(join("", [for name in fileset(local.files, "**") : filesha1("${local.files}/${name}")]))
  script  = templatefile("${path.module}/boot.tftpl", { name = local.name, zones = [for z in var.zones : "${z}/a"] })
  message = <<-TEXT
    %{~ for zone in var.zones ~}
    ${zone}: $${HOME} "${file("motd")}"
    %{~ endfor ~}
  TEXT
}
module "vpc" {
  source = "terraform-aws-modules/vpc/aws"
  name   = format("%s/%s", local.name, var.zones[0])
}
data "archive_file" "code" {
  for_each    = toset(["a", "b"])
  source_dir  = "${path.module}/src/${each.key}"
  output_path = "${path.module}/build/${var.name}.zip"
}
resource "aws_lambda_function" "code" {
  filename         = data.archive_file.code["a"].output_path
  source_code_hash = filebase64sha256(data.archive_file.code["a"].output_path)
}
resource "aws_s3_object" "site" {
  for_each = fileset(local.files, "*.html")
  source   = "${local.files}/${each.value}"
  key      = "${var.name}/${each.value}"
}
resource "aws_iam_role" "code" { path = "/${var.name}/" }
resource "helm_release" "app" {
  repository = "https://charts.test"
  chart      = var.name
}
resource "local_file" "inventory" { filename = "${path.module}/${var.name}.ini" }
provider "kubernetes" {
  exec { command = "aws" }
}
"""


def write(root, files, spell=str.encode):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(spell(text))


@pytest.mark.parametrize("spell", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_what_a_root_module_uses(tmp_path, spell):
    write(tmp_path, FILES, spell)
    write(tmp_path, {"values/prod.tfvars": 'logo = "../../logo.png"'}, lambda text: text.encode("utf-16"))
    (tmp_path / "envs/prod/versions.tf").symlink_to("../../common/versions.tf")
    (tmp_path / "envs/prod/shared").symlink_to("../../shared")
    (tmp_path / "envs/prod/loop").symlink_to("loop")
    (tmp_path / "envs/prod/out.tf").symlink_to(tmp_path.parent / "outside.tf")

    used = UsedPaths(tmp_path, tmp_path / "envs/prod", 'provider "a" { ca = file("../../certificates/ca.pem") }')
    used.add_file("values/prod.tfvars")
    used.add_value('["../../keys/a.pub"]')

    assert [path for path in USED + UNUSED if used.holds(path)] == USED


@pytest.mark.parametrize(
    "code",
    [
        'module "a" { source = var.where }',
        'module "a" {',
        'locals { x = file("../${var.x}") }',
        'locals { x = file("${local.somewhere}/../x") }',
        'locals { x = "cat $(pwd)/../x" }',
        "locals { x = file(var.path) }",
        'locals { x = file("${path.module}/config/${var.name}.yaml") }',
        'locals { x = file("${dirname(path.cwd)}/x") }',
        "locals { x = dirname(abspath(path.root)) }",
        'locals { x = replace(path.cwd, "/app", "/shared") }',
        'locals { x = join("/", [path.module, "..", "..", "x"]) }',
        'locals { x = fileset(path.module, "{..,a}/*") }',
        "locals { x = [for name in var.names : filemd5(name)] }",
        'locals { x = [for f in fileset(".", "*") : [for f in var.names : file(f)]] }',
        'locals { x = templatefile("reads.tftpl", {}) }',
        'locals {\n here = path.module\n x = "${local.here}/${var.rest}"\n}',
        "locals {\n a = local.b\n b = local.a\n x = file(local.a)\n}",
        'data "archive_file" "x" { source_dir = var.folder }',
        'data "local_file" "x" { filename = data.terraform_remote_state.a.outputs.path }',
        'resource "helm_release" "x" { chart = var.chart }',
        'resource "aws_s3_object" "x" {\n for_each = var.files\n source = each.value\n}',
        'resource "terraform_data" "x" {\n provisioner "local-exec" { command = "make" }\n}',
        'data "external" "x" { program = ["sh", "find.sh"] }',
        'check "x" {\n data "external" "x" { program = ["sh", "find.sh"] }\n}',
        'module "runs" { source = "./runs" }',
    ],
)
def test_in_doubt_everything_counts(tmp_path, code):
    runs = '{"resource": {"terraform_data": {"x": {"provisioner": [{"local-exec": {"command": "make"}}]}}}}'
    write(tmp_path, {"app/main.tf": code, "app/reads.tftpl": "${file(name)}", "app/runs/main.tf.json": runs})

    assert UsedPaths(tmp_path, tmp_path / "app").holds("README.md")


def test_an_ordinary_module_uses_only_its_folder(tmp_path):
    write(tmp_path, {"app/main.tf": ORDINARY, "app/boot.tftpl": "cd $HOME/..; echo ${name}"})

    used = UsedPaths(tmp_path, tmp_path / "app")

    assert list(map(used.holds, ["app/files/a", "README.md", "other/main.tf"])) == [True, False, False]


@pytest.mark.parametrize(
    ("glob", "matched", "others"),
    [
        ("config/**/*.yaml", ["config/a.yaml", "config/a/b/.c.yaml"], ["config/a.yml", "x/config/a.yaml", "config"]),
        ("*.md", ["README.md"], ["docs/a.md", "README.MD"]),
        ("./docs/", ["docs/a/b"], ["docs.md"]),
        ("**/v[12]/?", ["v1/a", "a/b/v2/c/d", "vendor"], ["v3/a", "v1/ab"]),
        ("vendor/rules/*.rego", ["vendor"], ["vendor/other"]),
    ],
)
def test_trigger_paths_are_globs_from_the_root(tmp_path, glob, matched, others):
    (tmp_path / "vendor").mkdir()

    assert [path for path in matched + others if matches_trigger_path(glob, path, tmp_path)] == matched


def test_a_path_that_is_a_link_counts_with_its_target(tmp_path):
    write(tmp_path, {"v2/main.tf": "", "v1/main.tf": ""})
    (tmp_path / "current").symlink_to("stable")
    (tmp_path / "stable").symlink_to("v2")

    used = UsedPaths(tmp_path, tmp_path / "current")

    assert list(map(used.holds, ["current", "stable", "v2/main.tf", "v1/main.tf"])) == [True, True, True, False]


def test_the_spellings_of_a_repository_match():
    spellings = ["https://GitHub.com/Team/Infra", "git@github.com:team/infra.git", "https://github.com/team/infra.git/"]
    spellings += ["ssh://git@ssh.github.com:443/team/infra.git", "https://team@github.com/team/infra"]

    assert {Address.parse(url).repository for url in spellings} == {"github.com/team/infra"}


@pytest.mark.parametrize(
    ("source", "remote"),
    [
        ("git::https://git.test/a/b.git//x/y?depth=1&ref=v1%2Bx", Remote("https://git.test/a/b.git", "v1+x")),
        ("git::ssh://git@git.test:2222/a/b.git", Remote("ssh://git@git.test:2222/a/b.git", "")),
        ("git@git.test:a/b.git//x?ref=main", Remote("git@git.test:a/b.git", "main")),
        ("github.com/a/b//x?ref=main", Remote("https://github.com/a/b.git", "main")),
        ("git::file:///srv/b.git//x", Remote("file:///srv/b.git", "")),
        ("git::https://git.test/a/b.git?ref=0123abc", Remote("https://git.test/a/b.git", "0123abc")),
        ("git::https://me@git.test/a/b.git?ref=origin/x", Remote("https://me@git.test/a/b.git", "refs/heads/x")),
        (f"git::https://git.test/a/b.git?ref={'a' * 40}", None),
        ("git::https://git.test:port/a/b.git", None),
        ("git::https://git.test/a/b.git?ref=--help", None),
        ("terraform-aws-modules/vpc/aws", None),
        ("https://files.test/module.zip", None),
    ],
)
def test_which_modules_can_move(source, remote):
    assert Remote.of({"module": {"source": source}}) == remote
