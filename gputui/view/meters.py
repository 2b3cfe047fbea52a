"""Bars and graphs. NaN is a gap."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import nan

from gputui.view.lines import Line
from gputui.view.palette import SHADES

EIGHTHS = " ▁▂▃▄▅▆▇█"
TALLEST_GRAPH = 31  # a level must fit in a byte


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
    """Lower than a cell and blank at zero, so that the rows of a table stay apart."""
    levels = _levels([value or nan for value in values[-width:]], width, 0, high, 7)
    return [(levels.decode("latin-1").translate(_glyphs_of_row(0)), style)]


def graph(values: Sequence[float], width: int, height: int, scale: tuple[float, float], role: str) -> list[Line]:
    """Darker towards the floor. A faint rule marks the top of the scale, and its middle where there is room."""
    height = min(height, TALLEST_GRAPH)
    levels = _levels(values, width, *scale, 8 * height).decode("latin-1")
    lines: list[Line] = []
    for row in reversed(range(height)):
        text, style = levels.translate(_glyphs_of_row(8 * row)), f"{role}:{(SHADES * (row + 1) - 1) // height}"
        if row == height - 1 or (height > 4 and row == (height - 1) // 2):
            runs = re.findall(" +|[^ ]+", text)
            lines.append([("╌" * len(run), "faint") if run[0] == " " else (run, style) for run in runs])
        else:
            lines.append([(text, style)])
    return lines
