"""An identity's part of the environment, and what may not stand beside it."""

from dataclasses import dataclass, field

from terrace_protocol.identity import RIVALS, SWITCHED_OFF, conflict
from terrace_runner.errors import Failed
from terrace_runner.variables.candidates import HANDED_ON, Candidate


@dataclass
class SignIn:
    by_kind: dict[str, dict[str, str]] = field(default_factory=dict)
    # Those that no script may hand on.
    tokens: list[str] = field(default_factory=list)

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for variables in self.by_kind.values() for name, value in variables.items()}

    @property
    def rivals(self) -> dict[str, str]:
        """Each variable's name, with the kind of identity that it would compete with."""
        return {name: kind for kind, own in self.by_kind.items() for name in (*own, *RIVALS.get(kind, "").split())}

    def check(self, weakest_first: list[Candidate]) -> None:
        rivals, own = self.rivals, self.variables
        for item in {item.key: item for item in weakest_first}.values():
            if item.key in rivals and item.value not in (*SWITCHED_OFF, own.get(item.key)):
                raise Failed(conflict(item.key, item.source, rivals[item.key]))
        for item in (item for item in weakest_first if item.source == HANDED_ON):
            if any(token in item.value for token in self.tokens):
                raise Failed(
                    f"{item.key}, from {HANDED_ON}, holds a token of the plan's identity, which must not be saved "
                    "with the plan. Read the token where it is needed."
                )
