"""The real AWS provider, against moto on loopback."""

import io
import os
import signal
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.figures import Ratio, in_turns
from benchmarks.footprint import note_runner
from benchmarks.runs import ENGINE, SETTLE_SECONDS, whole_run
from benchmarks.stage import Stage
from terrace_cli import programs
from terrace_runner.engine.architecture import PLATFORM
from tests.support.hosts import WebHost
from tests.support.waiting import eventually, listens

PROVIDER = programs.Program("The AWS provider", "terraform-provider-aws", "6.46.0", "", "")
MOTO = "moto[server]==5.2.7"
CODE = """
variable "word" {}
provider "aws" {
  region                      = "us-east-1"
  access_key                  = "moto"
  secret_key                  = "moto"
  s3_use_path_style           = true
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {
    ec2       = "ADDRESS"
    s3        = "ADDRESS"
    s3control = "ADDRESS"
    sts       = "ADDRESS"
    iam       = "ADDRESS"
  }
}
resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
resource "aws_subnet" "each" {
  count      = 3
  vpc_id     = aws_vpc.main.id
  cidr_block = cidrsubnet(aws_vpc.main.cidr_block, 8, count.index)
}
resource "aws_s3_bucket" "each" {
  count  = 2
  bucket = "b${var.word}-${count.index}"
}
output "word" { value = var.word }
"""
# Only a runner may use Terrace's mirror, so this takes the same package from the mirror's own source.
FETCH = f"""
mkdir -p mirror/registry.opentofu.org/hashicorp/aws
python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' "$PACKAGE" \\
  mirror/registry.opentofu.org/hashicorp/aws/terraform-provider-aws_{PROVIDER.version}_{PLATFORM}.zip
export TF_CLI_ARGS_init=-plugin-dir=mirror
"""


def network_and_buckets(stage: Stage) -> Iterator[object]:
    tenant, code = stage.tenant(), CODE.replace("ADDRESS", stage.address(2))
    with (
        tempfile.TemporaryDirectory() as folder,
        WebHost(Path(folder), stage.outside.port + 1, tls=False) as registry,
        moto(stage.outside.port + 2),
    ):
        package = stage.address(1) + registry.add_provider("hashicorp/aws", PROVIDER.version, packed_provider())

        def bare() -> float:
            script = f"{FETCH}{ENGINE}"
            seconds = stage.bare_job(script, CODE=code, PACKAGE=package, TF_VAR_word=stage.expect())
            # Its volume holds the provider.
            stage.kubectl("delete", "jobs", "--all", "-n", stage.home)
            return seconds

        # This fills the mirror, which repacks the provider in the next run.
        whole_run(stage, tenant, code)
        sides = in_turns(lambda: whole_run(stage, tenant, code), bare, times=3, pause=SETTLE_SECONDS)
        note_runner(stage, tenant, "the AWS provider", code)
    yield Ratio("A VPC, three subnets and two buckets on the AWS provider; against a bare Job", *sides, 1)


def packed_provider() -> bytes:
    (program,) = programs.installed(PROVIDER, "plugins").rglob(f"{PLATFORM}/terraform-provider-*")
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        packed.write(program, "terraform-provider-aws")
    return archive.getvalue()


@contextmanager
def moto(port: int) -> Iterator[None]:
    argv = [sys.executable, "-m", "uv", "tool", "run", "--from", MOTO, "moto_server", "-H", "127.0.0.1", f"-p{port}"]
    # Or it would take the first label of this machine's name for a bucket.
    env, quiet = os.environ | {"S3_IGNORE_SUBDOMAIN_BUCKETNAME": "true"}, subprocess.DEVNULL
    with subprocess.Popen(argv, env=env, stdout=quiet, stderr=quiet, start_new_session=True) as server:
        try:
            eventually(lambda: listens(port), seconds=300)
            yield
        finally:
            os.killpg(server.pid, signal.SIGTERM)
