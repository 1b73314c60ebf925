"""Where each of a run's values came from. The runner works it out, and it is frozen with the run."""

from typing import Any, Literal

from pydantic import Field, RootModel

from terrace.core.schema import Schema
from terrace.runs.models import SUCCEEDED, Run
from terrace.variables.specs import TF_VAR_LEVEL
from terrace_masking.redactor import Redactor
from terrace_protocol.work import title_of


class Origin(Schema):
    value: str | None = None
    """Null when sensitive. Cut off after 2,000 characters."""
    source: str
    """`default`, `environment`, `auto:FILE`, `set:NAME`, `tfvars:PATH`, `secret:NAME`, `configMap:NAME`, `workspace`,
    `variableFile:NAME` or `run`. For an environment variable also `envFrom:KIND:NAME`, `env`, `task:NAME` or
    `TERRACE_ENV`. In a deletion or a drift check, `planned:RUN`. Empty when there is no value."""
    level: int = Field(ge=0, le=11)
    """Its place in the order of precedence."""
    hcl: bool = False
    sensitive: bool = False


class Resolved(Origin):
    overridden: list[Origin] = []
    """Strongest first."""
    unused: bool = False
    """The code does not declare it, so it was not passed."""
    missing: bool = False
    """The code needs it, and nothing gives it."""
    change: Literal["added", "changed", "removed"] | None = None
    """Since the last run that was applied or found no changes."""


class VariablesByKey(RootModel[dict[str, Resolved]]):
    """An environment variable's key begins with `env:`. That of a credential with a phase ends in it, as in
    `env:KEY (apply)`."""


class VariablesReport(Schema):
    variables: dict[str, Resolved]
    digests: dict[str, str]
    """Of each value that is used, for the next run to compare. They are never shown."""
    sensitive_keys: list[str] = []


def freeze(run: Run, report: VariablesReport) -> None:
    variables = {key: item.model_copy(update={"change": None}) for key, item in report.variables.items()}
    _forget_undeclared(run, variables)
    _name_phases(run, variables)
    hidden = _hide_shell_values(run, variables)
    settled = run.workspace.runs.filter(status__in=SUCCEEDED, destroy=False)
    last = settled.order_by("-number").values_list("provenance", flat=True).first()
    if last:
        before, now = last["digests"], report.digests
        for key in (key for key in before | now if before.get(key) != now.get(key)):
            entry = variables.setdefault(key, Resolved(source="", level=0))
            entry.change = "added" if key not in before else "changed" if key in now else "removed"
    shown = {key: variables[key].model_dump(by_alias=True) for key in sorted(variables)}
    run.provenance = {"variables": shown, "digests": report.digests, "hidden": hidden}


def _name_phases(run: Run, variables: dict[str, Resolved]) -> None:
    """The plan's runner knows nothing of what only the apply gets."""
    for entry in (entry for entry in run.inputs["variables"] if "phase" in entry):
        plain, name = f"env:{entry['key']}", f"env:{title_of(entry['key'], entry['phase'])}"
        if entry["phase"] == "plan":
            if plain in variables and variables[plain].source == entry["source"]:
                variables[name] = variables.pop(plain)
        elif not run.plan_only:
            weaker = variables.get(name)
            losers = (
                [Origin(source=weaker.source, level=weaker.level, sensitive=True), *weaker.overridden] if weaker else []
            )
            variables[name] = Resolved(source=entry["source"], level=entry["level"], sensitive=True, overridden=losers)


def _is_from_shell(origin: Origin) -> bool:
    return (origin.source, origin.level) == ("run", TF_VAR_LEVEL)


def _hide_shell_values(run: Run, variables: dict[str, Resolved]) -> list[str]:
    """People keep secrets in TF_VAR_*, and the command sends those unasked. Returns the keys hidden only for that."""
    inherited, hidden = _hidden_keys(run.code_from) if run.code_from else [], []
    for key, item in variables.items():
        for origin in (item, *item.overridden):
            if _is_from_shell(origin) or (key in inherited and origin.source.startswith("planned:")):
                if origin is item and not origin.sensitive:
                    hidden.append(key)
                origin.value, origin.sensitive = None, True
    return hidden


def _hidden_keys(run: Run) -> list[str]:
    return list((run.provenance or {}).get("hidden", []))


def _forget_undeclared(run: Run, variables: dict[str, Resolved]) -> None:
    """A command that has not seen the code sends every TF_VAR_*, even those of other projects."""
    undeclared = {
        key for key, item in variables.items() if item.unused and any(map(_is_from_shell, [item, *item.overridden]))
    }
    if not undeclared:
        return
    run.inputs["variables"] = [
        entry
        for entry in run.inputs["variables"]
        if entry.get("passedAs") != "TF_VAR" or entry["key"] not in undeclared
    ]
    run.variable_keys = [key for key in run.variable_keys if key not in undeclared]
    run.save(update_fields=["inputs", "variable_keys"])
    for key in undeclared:
        if _is_from_shell(variables[key]) and not variables[key].overridden:
            del variables[key]


def masked_variables(variables: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    def masked(origin: dict[str, Any]) -> dict[str, Any]:
        return origin | {"value": None, "sensitive": True} if redactor.finds(origin["value"] or "") else origin

    return {
        key: masked(entry) | {"overridden": list(map(masked, entry["overridden"]))} for key, entry in variables.items()
    }


def planned_origins(run: Run) -> dict[str, Any]:
    """The rank of each of its values, and whether a later runner must treat it as a secret."""
    hidden = _hidden_keys(run)
    return {
        key: {"level": origin["level"], "sensitive": origin["sensitive"] and key not in hidden}
        for key, origin in variables_of(run).items()
    }


def variables_of(run: Run) -> dict[str, Any]:
    """Empty until the runner has read the code."""
    return dict(run.provenance["variables"]) if run.provenance else {}
