"""How long runs take beside bare Jobs."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime

from benchmarks.figures import Ratio, in_turns, row, timed, verdict
from benchmarks.footprint import note_runner
from benchmarks.stage import Stage
from tests.support.api import Tenant

CODE = """
variable "word" {}
resource "terraform_data" "each" {
  count = 10
  input = var.word
}
output "word" { value = terraform_data.each[9].output }
"""
ENGINE = 'printf %s "$CODE" >main.tf\ntofu init\ntofu plan -out=tfplan\ntofu apply tfplan'
# Until Kubernetes has finished with the last pod.
SETTLE_SECONDS = 4
TENANTS, RUNS_EACH = 20, 10
# An even share would be 5.
FAIR_SHARE = 3
BACKLOG, LATECOMERS = 60, 3
# With fewer, the five that are running could pass for half of them.
LEAST_UNFINISHED = 20


def bare_run(stage: Stage) -> float:
    return stage.bare_job(ENGINE, CODE=CODE, TF_VAR_word="word")


def start(stage: Stage, tenant: Tenant, code: str = CODE, **spec: object) -> str:
    word = stage.expect()
    tenant.workspace(f"w{word}", inline=code, variables=[{"key": "word", "value": word}], allOutputs=True, **spec)
    return word


def whole_run(stage: Stage, tenant: Tenant, code: str = CODE) -> float:
    started = time.monotonic()
    return stage.arrival(start(stage, tenant, code)) - started


def single(stage: Stage) -> Iterator[object]:
    tenant = stage.tenant()
    sides = in_turns(lambda: whole_run(stage, tenant), lambda: bare_run(stage), times=15, pause=SETTLE_SECONDS)
    yield Ratio("An unattended run of 10 resources, to the value in the Secret; against a bare Job", *sides, 1.6)
    note_runner(stage, tenant, "10 resources", CODE)


def approval(stage: Stage) -> Iterator[object]:
    tenant = stage.tenant(approval={"required": 1})

    def approve() -> float:
        run = tenant.workspace(f"w{stage.expect()}", inline=CODE, variables=[{"key": "word", "value": "a"}]).run
        digest = run.reaches("needs_approval")["planDigest"]
        time.sleep(1)
        asked = time.time()
        run.do("approve", planDigest=digest)
        time.sleep(1)
        run.reaches("applied")
        (step,) = (step for step in run.read("steps/")["results"] if step["name"] == "apply")
        return datetime.fromisoformat(step["startedAt"]).timestamp() - asked

    sides = in_turns(approve, stage.bare_job, times=9, pause=SETTLE_SECONDS)
    yield Ratio("From approval to the apply, in a waiting pod; against a bare Job's first instruction", *sides, 0.5)


def chain(stage: Stage) -> Iterator[object]:
    tenant = stage.tenant()

    def five_linked() -> float:
        word, started = stage.expect(), time.monotonic()
        tenant.workspace(f"w{word}-0", inline=CODE, variables=[{"key": "word", "value": word}])
        for link in range(1, 5):
            given = {"key": "word", "dependencyRef": {"name": f"w{word}-{link - 1}", "key": "word"}}
            outputs = [{"key": "word" if link == 4 else "passed", "moduleOutputName": "word"}]
            tenant.workspace(f"w{word}-{link}", inline=CODE, variables=[given], outputs=outputs)
        return stage.arrival(word) - started

    def five_single() -> float:
        return sum(whole_run(stage, tenant) for _ in range(5))

    sides = in_turns(five_linked, five_single, times=5, pause=SETTLE_SECONDS)
    yield Ratio("A chain of five workspaces; against five single runs, one after the other", *sides, 1.1)


def backlog(stage: Stage) -> Iterator[object]:
    """In the burst no tenant is ahead. Here one is, and serving in order of arrival would fail."""
    busy, *others = (stage.tenant() for _ in range(1 + LATECOMERS))

    def overtaking() -> tuple[int, int]:
        ahead = [start(stage, busy) for _ in range(BACKLOG)]
        # The first have ended by now, and say nothing about who overtakes whom.
        joined = time.monotonic()
        last = max(stage.arrival(word) for word in [start(stage, tenant) for tenant in others])
        ends = [stage.arrival(word) for word in ahead]
        time.sleep(SETTLE_SECONDS)
        return sum(end > last for end in ends), sum(end > joined for end in ends)

    rounds = [overtaking() for _ in range(3)]
    for tenant in (busy, *others):
        tenant.discard()
        stage.api.call("GET", tenant.path, expect=404)
    title = f"One tenant's unfinished runs that were left when {LATECOMERS} other tenants had each queued and ended one"
    is_fair = all(2 * left >= unfinished >= LEAST_UNFINISHED for left, unfinished in rounds)
    figures = ", ".join(f"{left} of {unfinished}" for left, unfinished in rounds)
    yield row(title, figures, "", "", verdict("at least half", is_fair))


def burst(stage: Stage) -> Iterator[object]:
    """Each tenant has one place, so both sides run 20 pods at a time."""
    tenants = [stage.tenant(maxConcurrentRuns=1) for _ in range(TENANTS)]
    shares, usage = [], []

    def serve(tenant: Tenant) -> list[float]:
        return [stage.arrival(word) for word in [start(stage, tenant) for _ in range(RUNS_EACH)]]

    def through_terrace() -> float:
        usage[:], started = [stage.usage()], time.monotonic()
        with ThreadPoolExecutor(TENANTS) as pool:
            served = [pool.submit(serve, tenant) for tenant in tenants]
            while wait(served, timeout=15).not_done:
                usage.append(stage.usage())
        ends = [future.result() for future in served]
        everyone = sorted(end for own in ends for end in own)
        shares.append(min(sum(end <= everyone[len(everyone) // 2] for end in own) for own in ends))
        stage.note_usage("In the burst", [*usage, stage.usage()], everyone[-1] - started)
        return everyone[-1] - started

    def bare() -> float:
        with ThreadPoolExecutor(TENANTS) as pool:
            return timed(lambda: list(pool.map(bare_run, [stage] * TENANTS * RUNS_EACH)))

    rates: list[list[float]] = [[], []]
    for _ in range(2):
        for side, samples in zip((through_terrace, bare), rates, strict=True):
            samples.append(TENANTS * RUNS_EACH * 60 / side())
            # Or the kubelet would have more ended pods to look after in each round.
            for namespace in (stage.home, *(tenant.namespace for tenant in tenants)):
                stage.kubectl("delete", "jobs", "--all", "-n", namespace, "--wait=false")
            time.sleep(20)
    yield Ratio("200 runs of 20 tenants, queued at once; against 200 bare Jobs", *rates, 0.6, "a minute", is_floor=True)
    title = "The least served tenant's runs when half of all had ended"
    yield row(
        title, f"{min(shares)} of {RUNS_EACH}", "", "", verdict(f"at least {FAIR_SHARE}", min(shares) >= FAIR_SHARE)
    )
