"""Counts that stop at a limit, so that a page costs no more for many rows than for few."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet


@dataclass(frozen=True)
class Counted:
    number: int = 0
    # There may be more.
    is_cut_off: bool = False

    def __str__(self) -> str:
        return f"{self.number:,}{'+' if self.is_cut_off else ''}"

    def __bool__(self) -> bool:
        return bool(self.number)

    def __add__(self, other: "Counted") -> "Counted":
        return Counted(self.number + other.number, self.is_cut_off or other.is_cut_off)


def count_up_to(most: int, rows: QuerySet[Any, Any]) -> Counted:
    """Give it the `values` of a column in the index that finds the rows."""
    number = rows[: most + 1].count()
    return Counted(min(number, most), number > most)
