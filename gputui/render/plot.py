"""Draws the inside of a graph: one curve as a filled area, and any others as lines in front of it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice

from gputui.render.lines import Line
from gputui.render.meters import EIGHTHS
from gputui.render.palette import shade

GAP = -1
Levels = tuple[int, ...]  # each column's height in eighths of a row, counted from 0, or GAP
Stroke = tuple[str, str]  # a character of a line, and its style


def _strokes(levels: Levels) -> Iterator[tuple[int, int, str]]:
    """Yield the row, counted from the bottom, the column and the character of each cell of a line."""
    previous = GAP
    for column, level in enumerate(levels):
        row = GAP if level == GAP else level // 8
        if row != GAP and previous in (GAP, row):
            yield row, column, "─"
        elif row != GAP:
            yield previous, column, "╯" if row > previous else "╮"
            yield from ((between, column, "│") for between in range(min(row, previous) + 1, max(row, previous)))
            yield row, column, "╭" if row > previous else "╰"
        previous = row


def _with_strokes(area: str, fill: str, strokes: dict[int, Stroke]) -> Line:
    chars, styles = list(area), [fill] * len(area)
    for column, (char, style) in strokes.items():
        chars[column], styles[column] = char, f"{style} bold on {fill}" if area[column] >= EIGHTHS[4] else style
    cells = iter(chars)
    return [("".join(islice(cells, len(list(run)))), style) for style, run in groupby(styles)]


@lru_cache(maxsize=32)  # most graphs stay the same from one reading to the next
def plot(curves: Sequence[tuple[Levels, str]], width: int, height: int) -> list[Line]:
    """Return the rows of a graph, from the top. Each curve is its levels and its style."""
    (levels, style), strokes = curves[0], list[dict[int, Stroke]]({} for _ in range(height))
    for own_levels, own_style in curves[1:]:
        for row, column, char in _strokes(own_levels):
            strokes[row][column] = char, own_style
    packed, lines = "".join([chr(level + 1) for level in levels]), []
    for row in reversed(range(height)):
        area = packed.translate(" " * 8 * row + EIGHTHS + EIGHTHS[8] * 8 * (height - row))
        fill = shade(style, (row + 1) / height, is_fill=True)
        lines.append(_with_strokes(area, fill, strokes[row]) if strokes[row] else [(area, fill)])
    return lines
