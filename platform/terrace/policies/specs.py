import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from terrace.core.schema import Schema

Enforcement = Literal["advisory", "review", "overridable", "mandatory"]
# A plan that these deny cannot be applied on an approval alone.
BINDING = ("overridable", "mandatory")
Glob = Annotated[str, Field(min_length=1, max_length=320)]

HCP_FILE = "policies.hcl"
DATA_SUFFIXES = (".json", ".yaml", ".yml")
MOST_FILES = 1000
LONGEST_PATH = 200
# No part starts with a dot, so none can be `..`.
PATH = re.compile(r"\w[-\w. ]*(/\w[-\w. ]*)*", re.ASCII)


class PolicySetSpec(Schema):
    """Rego policies that judge the plans of one tenant's workspaces."""

    description: str = Field("", max_length=1000)
    """A note for people."""
    workspaces: list[Glob] = Field(["*"], min_length=1, max_length=200)
    """Globs that select workspaces by name, or by `<namespace>:<name>`. Default: all."""
    files: dict[str, str] = Field(max_length=MOST_FILES)
    """The text of each file, by its relative path: `.rego` policies, `.json` or `.yaml` data, and a `policies.hcl`."""
    enforcement: Enforcement = "mandatory"
    """What a denial does. `advisory` only shows it. `review` makes the plan wait for an approval, even in an unattended
    tenant. `overridable` makes it wait until an admin at the set's own level overrides it. `mandatory` fails the
    run."""
    input: Literal["plan", "hcp"] = "plan"
    """`plan` gives policies the engine's JSON plan, as Conftest does. `hcp` gives them `{plan, run}`, as HCP Terraform
    does, and takes the queries from `policies.hcl`."""
    rego_version: Literal["v1", "v0"] = "v1"
    """The version of Rego in which the policies are written."""
    allow_replaced_apply: bool = False
    """A hook that replaces the `apply` step, or that gets credentials which only the apply has, could apply something
    other than the judged plan. Unless this is true, such a run needs an override under a `mandatory` or
    `overridable` set."""
    ignore_builtin_errors: bool = False
    """An error in a built-in function, such as `startswith` on null, makes Rego skip the rule, which could hide a
    denial. Terrace reports it as an error, and Conftest does not. Set this for a library that counts on the skip."""

    @field_validator("files")
    @classmethod
    def check_paths(cls, files: dict[str, str]) -> dict[str, str]:
        folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path[:LONGEST_PATH])}
        for path in files:
            if len(path) > LONGEST_PATH or not PATH.fullmatch(path):
                raise ValueError(
                    f"{path[:LONGEST_PATH]!r} must be a relative path of at most {LONGEST_PATH} ASCII letters, digits, "
                    "spaces and '_-.', and each of its parts must start with a letter, a digit or '_'"
                )
            if path != HCP_FILE and not path.endswith((".rego", *DATA_SUFFIXES)):
                raise ValueError(f"{path} must end in .rego, .json, .yaml or .yml, or be {HCP_FILE}")
            if path in folders:
                raise ValueError(f"{path} cannot be both a file and a folder")
        if not any(path.endswith(".rego") for path in files):
            raise ValueError("must hold at least one .rego file")
        return {path: text.removeprefix("\ufeff") for path, text in files.items()}

    @model_validator(mode="after")
    def check_queries(self) -> Self:
        if self.input == "hcp" and HCP_FILE not in self.files:
            raise ValueError(f"input: hcp needs a {HCP_FILE} among the files")
        return self


class ClusterPolicySetSpec(PolicySetSpec):
    """Rego policies that judge the plans of every tenant, or of some. No tenant can change or override them."""

    tenants: list[Glob] = Field(["*"], min_length=1, max_length=200)
    """Globs that select tenants by name. Only a `ClusterPolicySet` has them. Default: all."""
