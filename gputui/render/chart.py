"""Draws a graph in a box with a scale and a time axis."""

import re
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import floor, isnan, nan
from typing import NamedTuple

from gputui.monitor.time_series import Window, mean
from gputui.render.lines import Line, Span, box_edge, line_width
from gputui.render.plot import GAP, plot

TICKS_S: tuple[int, ...] = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
TICKS_S += tuple(days * 86400 for days in (2, 7, 15, 30, 60, 120, 180))
MIN_CELLS_PER_TICK = 9
SCALE_WIDTH = 5
MIN_WIDTH_FOR_SECOND_SCALE = 56


class Curve(NamedTuple):
    window: Window
    low: float
    high: float
    style: str
    label: Callable[[float], str]  # formats a value for the scale, in at most SCALE_WIDTH cells


class Chart(NamedTuple):
    curves: Sequence[Curve]  # the first is a filled area, and the others are lines in front of it
    range_s: float
    title: Sequence[Span]
    corner: Sequence[Span]
    limit: float | None = None  # on the first curve's scale
    counts_up: bool = False  # the time axis counts up from 0, instead of ending at "now"
    border: str = "faint"


def points(window: Window, range_s: float, columns: int) -> list[float]:
    """Resample the window's values to `columns` columns, which cover the last `range_s` seconds.

    Each column stands for a fixed span of time. So only the end of a graph changes until a column is complete, which
    saves most of the output and keeps peaks from flickering.
    """
    values, steps = window.values, range_s / window.step_s / columns
    if not values:
        return [nan] * columns
    first_step, last = window.end - len(values), floor((window.end - 1) / steps)
    starts = [column * steps - first_step for column in range(last + 1 - columns, last + 2)]
    if steps > 1:
        edges = [max(0, -floor(-start)) for start in starts]
        return [mean(values[start:end]) for start, end in pairwise(edges)]
    after = [
        later if later == later else value for value, later in pairwise([*values, nan])
    ]  # do not interpolate to NaN
    count = len(values)
    return [
        values[at := int(place)] + (after[at] - values[at]) * (place - at) if 0 <= place < count else nan
        for place in starts[:-1]
    ]


def _levels_of(packed: Curve, range_s: float, width: int, height: int) -> tuple[int, ...]:
    """Return each column's height in eighths of a row, or GAP. The curve's values are packed as float bytes."""
    window = packed.window._replace(values=array("f", packed.window.values).tolist())
    values, low, high, top = points(window, range_s, width), packed.low, packed.high, 8 * height - 1
    scale = top / max(high - low, 1e-9)
    return tuple(
        [int((v - low) * scale + 0.5) if low < v < high else top if v >= high else 0 if v == v else GAP for v in values]
    )


def _ends_in_a_reading(packed: Curve) -> bool:
    """Return whether the curve's last value is known. A first reading may fall between two columns and draw nothing."""
    return not all(map(isnan, array("f", packed.window.values)[-1:]))


def _row_of(share: float, height: int) -> int:
    return height - 1 - min(height - 1, max(0, round(share * (8 * height - 1)) // 8))


def _with_background(line: Line, text: str) -> Line:
    """Return the line with `text` showing through wherever the line is blank."""
    ruled: Line = []
    for own, style in line:
        for run in re.findall(" +|[^ ]+", own):
            ruled.append((text[: len(run)], "muted") if run[0] == " " else (run, style))
            text = text[len(run) :]
    return ruled


def _time_label(seconds: float) -> str:
    unit, length_s = next(
        (unit, length_s)
        for unit, length_s in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
        if not seconds % length_s
    )
    return f"{seconds // length_s:.0f}{unit}"


def _has_readable_labels(tick_s: int, range_s: float) -> bool:
    """Return whether this tick interval avoids awkward labels such as 270s and 210m."""
    return not any(re.fullmatch(r"\d{3,}[smh]", _time_label(at_s)) for at_s in range(0, int(range_s) + 1, tick_s))


@lru_cache(maxsize=32)
def _time_axis(range_s: float, width: int, border: str, *, counts_up: bool) -> Line:
    spaced = (tick_s for tick_s in TICKS_S if tick_s / range_s * width >= MIN_CELLS_PER_TICK)
    tick_s = next((tick_s for tick_s in spaced if _has_readable_labels(tick_s, range_s)), TICKS_S[-1])
    labels = {}
    for at_s in range(0, int(range_s) + 1, tick_s):
        text = (_time_label(at_s) if counts_up else f"-{_time_label(at_s)}") if at_s else "0" if counts_up else "now"
        middle = at_s / range_s * width if counts_up else width - at_s / range_s * width
        labels[max(0, min(width - len(text), round(middle - len(text) / 2)))] = text
    axis: Line = []
    for start, text in sorted(labels.items()):
        if (room := start - line_width(axis)) >= (2 if axis else 0):
            axis += ("─" * room, border), (text, "muted")
    return [*axis, ("─" * (width - line_width(axis)), border)]


def draw(chart: Chart, width: int, height: int) -> list[Line]:
    """Return the chart's lines, which fill exactly this size, including the box."""
    # Packed as bytes, the values make a fast cache key in which NaN equals NaN.
    curves = tuple(Curve(Window(array("f", c.window.values).tobytes(), *c.window[1:]), *c[1:]) for c in chart.curves)
    top = box_edge("╭╮", list(chart.title), list(chart.corner), width, chart.border)
    return [top, *_below_the_title(chart._replace(curves=curves, title=(), corner=()), width, height)]


@lru_cache(maxsize=32)  # a graph moves less often than the readings in its title change
def _below_the_title(chart: Chart, width: int, height: int) -> list[Line]:
    """Return the chart's lines without the top edge. The second curve gets its own scale if there is room."""
    first, border = chart.curves[0], chart.border
    second = chart.curves[1] if len(chart.curves) > 1 and width >= MIN_WIDTH_FOR_SECOND_SCALE else None
    right_width = SCALE_WIDTH + 1 if second else 1
    columns, rows = width - SCALE_WIDTH - 3 - right_width, height - 2
    curves = tuple((_levels_of(curve, chart.range_s, columns, rows), curve.style) for curve in chart.curves)
    body = list(plot(curves, columns, rows))
    if chart.limit:
        row = _row_of((chart.limit - first.low) / (first.high - first.low), rows)
        body[row] = _with_background(body[row], f"╌ limit {first.label(chart.limit)} ".ljust(columns, "╌"))
    elif all(set(own) == {GAP} for own, _ in curves) and not any(map(_ends_in_a_reading, chart.curves)):
        body[(rows - 1) // 2] = [("no readings"[:columns].center(columns), "muted")]
    marks = 4 if rows >= 12 else 2 if rows >= 5 else 1
    shares = {_row_of(mark / marks, rows): mark / marks for mark in range(marks + 1)}

    def label(curve: Curve, row: int) -> str:
        return curve.label(curve.low + shares[row] * (curve.high - curve.low))[:SCALE_WIDTH] if row in shares else ""

    lines = []
    for row, line in enumerate(body):
        left = [("│", border), (f"{label(first, row):>{SCALE_WIDTH}} ", first.style if second else "muted")]
        right = (f" {label(second, row):<{SCALE_WIDTH}}", second.style) if second else (" ", border)
        lines.append([*left, *line, right, ("│", border)])
    axis = _time_axis(chart.range_s, columns, border, counts_up=chart.counts_up)
    return [*lines, [("╰" + "─" * (SCALE_WIDTH + 1), border), *axis, ("─" * right_width + "╯", border)]]
