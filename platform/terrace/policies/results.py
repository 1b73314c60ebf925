from typing import Literal, get_args

from terrace.core.schema import Reply
from terrace.policies.specs import Enforcement

Outcome = Literal["pass", "warn", "deny", "error"]


class Result(Reply):
    policy: str
    """A Rego package, or a name from `policies.hcl`. Empty if the result is of the whole set."""
    enforcement: Enforcement
    result: Outcome
    """An error has the same effect as a denial."""
    messages: list[str]

    @property
    def objects(self) -> bool:
        return self.result in ("deny", "error")


def strictest(results: list[Result]) -> str:
    """The enforcement that decides what becomes of the plan. Empty if nothing objects to it."""
    return max(
        (result.enforcement for result in results if result.objects), key=get_args(Enforcement).index, default=""
    )
