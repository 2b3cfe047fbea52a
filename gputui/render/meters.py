"""Solid bars and sparklines for a table's row."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from math import ceil

from gputui.render.lines import Line, optional
from gputui.render.palette import shade

EIGHTHS = " ▁▂▃▄▅▆▇█"
MIN_BAR_SHARE = 0.02  # from this share on, a bar has at least one cell


def bar(share: float | None, width: int, style: str, solid_share: float = 1) -> Line:
    """Return a bar that is filled to `share`, from 0 to 1. The part beyond `solid_share` is low and dim."""
    if share is None:
        return [(" " * width, "")]
    filled, solid = (max(part >= MIN_BAR_SHARE, round(width * min(1, part))) for part in (share, solid_share))
    return list(_bar(filled, solid if filled - solid > 1 else filled, width, style))


@lru_cache(maxsize=256)
def _bar(filled: int, solid: int, width: int, style: str) -> Line:
    shades = groupby(shade(style, (cell + 1) / width) for cell in range(solid))
    line = [("▇" * len(list(run)), own) for own, run in shades] + optional(
        filled > solid, "▃" * (filled - solid), shade(style, 0)
    )
    return line + optional(width > filled, "▁" * (width - filled), "faint")


def spark(values: Sequence[float], width: int, high: float, style: str) -> Line:
    """Return a sparkline of the latest values, with one in each cell. NaN leaves a gap."""
    cells = (EIGHTHS[max(1, min(7, ceil(7 * one / high)))] if one == one else " " for one in values[-width:])
    return [("".join(cells).rjust(width), style)]
