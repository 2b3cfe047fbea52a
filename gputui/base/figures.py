"""Arithmetic on figures that may be unknown, or out of range."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def highest(*values: float | None) -> float | None:
    return max((value for value in values if value is not None), default=None)


def nearest_item(items: Sequence[T], place: int) -> T:
    """The first or the last, for a place beyond the ends."""
    return items[max(0, min(len(items) - 1, place))]
