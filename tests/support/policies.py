"""Policies that several tiers use."""


def rego(*lines, package="main"):
    return {f"{package}.rego": "\n".join([f"package {package}", *lines, ""])}


def denying(action):
    return rego(
        'deny contains sprintf("%s may not be ' + action + 'd", [change.address]) if {',
        "    some change in input.resource_changes",
        f'    "{action}" in change.change.actions',
        "}",
    )


NO_DELETIONS, NO_CREATIONS = denying("delete"), denying("create")
LOOPING = rego(
    "many := numbers.range(1, 3000)",
    'deny contains "never" if { some a in many; some b in many; some c in many; a + b + c == 0 }',
)
HUNGRY = rego('deny contains "never" if count(numbers.range(1, 2000000000)) == 0')
CALLING_OUT = rego('deny contains "never" if http.send({"method": "GET", "url": "http://127.0.0.1:9/"})')
