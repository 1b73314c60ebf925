"""`depends_on` and `execution_order_group`, as `dependsOn`."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from terrace_cli.importing.discovery.candidates import Candidate, listed
from terrace_cli.importing.reading.fields import Field

STRICTER = "becomes dependsOn: a run also waits while an earlier workspace has a plan that is not applied"


def carry_order(projects: dict[Candidate, Field]) -> None:
    named, groups = defaultdict(list), defaultdict[str, dict[int, list[Candidate]]](lambda: defaultdict(list))
    for candidate, project in projects.items():
        named[project["name"].text()].append(candidate)
        # Projects for different branches never ran together.
        groups[candidate.git["ref"]][project["execution_order_group"].number()].append(candidate)
    upstreams: dict[Candidate, list[Candidate]] = {}
    for candidate, project in projects.items():
        group, peers = project["execution_order_group"], groups[candidate.git["ref"]]
        # The group before it is enough, since that one waits for the rest.
        before = max((number for number in peers if number < group.number()), default=None)
        upstreams[candidate] = [] if before is None else list(peers[before])
        if before is not None:
            group.remark("differs", STRICTER)
        for item in project["depends_on"]:
            found = named.get(item.text(), []) if item.text() else []
            upstreams[candidate] += [other for other in found if other.git["ref"] == candidate.git["ref"]] or found
            if not found:
                item.note("blocker", "names no project that was converted, so nothing waits for it")
    _break_cycles(upstreams)
    for candidate, others in upstreams.items():
        names = dict.fromkeys(other.name for other in others)
        candidate.draft.set("dependsOn", candidate.origin, [{"name": name} for name in names])
        if by_hand := [other.name for other in dict.fromkeys(others) if other.draft.get("autoPlan") is False]:
            candidate.origin.remark(
                "todo", f"Its runs wait until someone runs {listed(by_hand)}, where autoPlan is off"
            )


def _break_cycles(upstreams: dict[Candidate, list[Candidate]]) -> None:
    while True:
        try:
            TopologicalSorter(upstreams).prepare()
        except CycleError as error:
            cycle = error.args[1][1:]
            for candidate in cycle:
                upstreams[candidate] = [other for other in upstreams[candidate] if other not in cycle]
                names = listed(sorted(other.name for other in cycle))
                candidate.origin.remark("blocker", f"The order of {names} is a cycle, and is left out. Set dependsOn")
        else:
            return
