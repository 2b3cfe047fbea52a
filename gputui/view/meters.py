"""Bars and graphs. NaN is a gap."""

from collections.abc import Sequence
from functools import lru_cache

from gputui.view.lines import Line
from gputui.view.palette import SHADES

EIGHTHS = " ▁▂▃▄▅▆▇█"


def bar(share: float | None, width: int, style: str) -> Line:
    if share is None:
        return [(" " * width, "")]
    halves = round(2 * width * min(1, max(0, share)))
    filled = "━" * (halves // 2) + "╸" * (halves % 2)
    return [(filled, style), ("─" * (width - len(filled)), "faint")]


def _levels(values: Sequence[float], width: int, low: float, high: float, steps: int) -> bytes:
    """From 1, so that zero is a thin line and only a gap is blank."""
    scale = steps / max(high - low, 1e-9)
    levels = [
        max(1, min(steps, int((value - low) * scale + 0.5))) if value == value else 0 for value in values[-width:]
    ]
    return bytes(levels).rjust(width, b"\0")


@lru_cache(maxsize=64)
def _glyphs_of_row(floor: int) -> list[str]:
    return [EIGHTHS[max(0, min(8, level - floor))] for level in range(256)]


def spark(values: Sequence[float], width: int, high: float, style: str) -> Line:
    """A little lower than a cell, so that the rows of a table stay apart."""
    return [(_levels(values, width, 0, high, 7).decode("latin-1").translate(_glyphs_of_row(0)), style)]


def graph(values: Sequence[float], width: int, height: int, low: float, high: float, role: str) -> list[Line]:
    height = min(height, 31)
    levels = _levels(values, width, low, high, 8 * height).decode("latin-1")
    return [
        [
            (
                levels.translate(_glyphs_of_row(8 * row)),
                f"{role}:{SHADES * (row + 1) // height - 1 if height <= SHADES else SHADES * row // height}",
            )
        ]
        for row in reversed(range(height))
    ]
