"""What the stock CLI's remote plan costs beside a local one."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import in_turns, row, spread, timed, verdict
from benchmarks.runs import CODE, SETTLE_SECONDS
from benchmarks.stage import Stage
from tests.support.stock_cli import Laptop, behind_tls, member


def remote_plan(stage: Stage) -> Iterator[object]:
    tenant = stage.tenant()
    with tempfile.TemporaryDirectory() as folder, behind_tls(stage.release.port, ca := Path(folder, "ca.pem")) as host:
        remote, local = (Laptop("tofu", Path(folder, name), host, ca) for name in ("remote", "local"))
        remote.use(member(tenant, "editor")[1])
        # Without a hostname, the block names whichever Terrace its code is sent to.
        remote.write(
            "cloud.tf", f'terraform {{\ncloud {{\norganization = "{tenant.name}"\nworkspaces {{ name = "app" }}\n}}\n}}'
        )
        remote.env["TF_CLOUD_HOSTNAME"] = host
        for laptop in (remote, local):
            laptop.write("main.tf", CODE)
            laptop("init")

        def plan(laptop: Laptop) -> float:
            return timed(lambda: laptop("plan", "-var=word=a", "-detailed-exitcode", expect=2))

        sides = in_turns(lambda: plan(remote), lambda: plan(local), times=9, pause=SETTLE_SECONDS / 2)
    added = median(sides[0]) - median(sides[1])
    title = "`tofu plan` of 10 resources, through the `cloud` block; against a local plan"
    yield row(title, *(spread(side, "s") for side in sides), f"{added:+.2f} s", verdict("at most +3 s", added <= 3))
