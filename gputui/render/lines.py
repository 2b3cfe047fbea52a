"""Lines of styled text, and boxes and tables made of them."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, compress, count, zip_longest
from operator import itemgetter, ne

from gputui.base.text import printable

Span = tuple[str, str]  # the text, and a style such as "warning bold on surface"; see `Palette.cell_style`
Line = list[Span]
DASH = "–"
MIN_COLUMN_WIDTH = 56
_TEXT = itemgetter(0)
UNEVEN = re.compile("[^\x00-\u02ff\u2010-\u22ff\u2500-\u25fc\u2713-\u2717\u2800-\u28ff]")  # width may not be 1 cell


def width_of(text: str) -> int:
    """Return the width of the text in terminal cells."""
    if text.isascii() or not UNEVEN.search(text):
        return len(text)
    from rich.cells import cell_len  # rarely needed, and slow to import

    return sum(map(cell_len, text))


def line_width(line: Line) -> int:
    text = line[0][0] if len(line) == 1 else "".join(map(_TEXT, line))
    return len(text) if text.isascii() else width_of(text)


def _start_of(text: str, width: int) -> str:
    """Return as much of the text as fits in `width` cells."""
    text = text[: max(0, width)]
    while text and width_of(text) > width:
        text = text[:-1]
    return text


def clipped(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    return f"{_start_of(text, width - 1)}…" if width > 0 else ""


def _words_and_ellipsis(text: str, width: int) -> str:
    kept = _start_of(text, width - 1)
    words = kept if kept == text or text[len(kept)] == " " else kept.rpartition(" ")[0]
    return f"{words.rstrip(' ,:;·') if words.strip() else kept}…" if width > 0 else ""


def clipped_at_word(text: str, width: int) -> str:
    """Return the text cut off after its last whole word that fits. A first word that is too long is cut anywhere."""
    return text if width_of(text) <= width else _words_and_ellipsis(text, width)


def whole_words(line: Line, width: int) -> Line:
    """Return a line of prose that is at most `width` cells wide, cut off after a word."""
    return line if line_width(line) <= width else with_ellipsis(line, width)


def with_ellipsis(line: Line, width: int) -> Line:
    """Return a line of prose that ends in an ellipsis, without the words for which `width` then has no room."""
    text, kept = _words_and_ellipsis("".join([text for text, _ in line]), width), Line()
    for own, style in line:
        if len(own) >= len(text) - 1:
            return [*kept, (text, style)]
        kept.append((own, style))
        text = text[len(own) :]
    return kept


def optional(condition: object, text: str, style: str = "") -> Line:
    """Return a line with the text if `condition` is true, or else an empty line."""
    return [(text, style)] if condition else []


def fitted(line: Line, width: int) -> Line:
    """Return the line padded or clipped to exactly `width` cells."""
    if (room := width - line_width(line)) >= 0:
        return [*line, (" " * room, "")] if room else line
    kept: Line = []
    for text, style in line:
        if width_of(text) >= width:
            return fitted([*kept, (clipped(f"{text} ", width), style)], width + line_width(kept))
        kept.append((text, style))
        width -= width_of(text)
    return kept


def changed_part(old: Line, new: Line) -> tuple[int, Line]:
    """Return the first column and the spans of the part of `new` that differs from `old`, which is equally wide."""
    shared = min(len(old), len(new))
    start = next(compress(count(), map(ne, old, new)), shared)
    same_at_end = min(shared - start, next(compress(count(), map(ne, reversed(old), reversed(new))), shared))
    return line_width(new[:start]), new[start : len(new) - same_at_end]


def spread(left: Line, right: Line, width: int, filler: Span = (" ", "")) -> Line:
    """Return `left` and `right` at opposite ends of a line. `right` is left out if there is no room for both."""
    if (room := width - line_width(left) - line_width(right)) < 1:
        room, right = width - line_width(left), []
    return [*left, (filler[0] * room, filler[1]), *right] if room >= 0 else fitted(whole_words(left, width), width)


def joined(parts: Iterable[Line], separator: Span = (" · ", "faint")) -> Line:
    return [span for part in parts if part for span in (separator, *part)][1:]


def wrapped(text: str, width: int, style: str = "", lead: Span = ("", "")) -> list[Line]:
    """Wrap the text to `width`. The first line starts with `lead`, and later lines are indented to match."""
    import textwrap

    indent = width_of(lead[0])
    room = max(8, width - indent)
    parts = [part for line in text.split("\n") for part in textwrap.wrap(printable(line), room, break_on_hyphens=False)]
    if any(width_of(part) > room for part in parts):  # textwrap takes every character for one cell
        from rich.cells import chop_cells

        parts = [piece for part in parts for piece in chop_cells(part, room)]
    return [[(" " * indent, "") if at else lead, (part, style)] for at, part in enumerate(parts or [""])]


def box_edge(ends: str, left: Line, right: Line, width: int, border: str) -> Line:
    """Return the top or bottom edge of a box, with the corners in `ends` and a label on each side."""
    left, right = ([(" ", ""), *part, (" ", "")] if part else [] for part in (left, right))
    return [(f"{ends[0]}─", border), *spread(left, right, width - 4, ("─", border)), (f"─{ends[1]}", border)]


def heading(text: str) -> Line:
    return [(text, "accent bold")]


def side_by_side(blocks: Sequence[Sequence[Line]], widths: Sequence[int]) -> list[Line]:
    """Return the blocks joined side by side. Each block's lines must already have that block's width."""
    return [
        list(chain.from_iterable(part or [(" " * width, "")] for part, width in zip(parts, widths, strict=True)))
        for parts in zip_longest(*blocks)
    ]


def split_evenly(total: int, count: int) -> list[int]:
    """Split `total` into `count` whole numbers that are as equal as possible."""
    return [(total + at) // count for at in range(count)]


def column_width(width: int) -> int:
    """Return the text width of each column when `flowed` divides `width` into columns."""
    return width // max(1, width // MIN_COLUMN_WIDTH) - 2


def flowed(sections: Sequence[list[Line]], width: int) -> list[Line]:
    """Lay the sections out in columns, as a newspaper does. A section is split only if it is the only one."""
    widths = split_evenly(width, max(1, width // MIN_COLUMN_WIDTH))
    pieces = sections if len(sections) > 1 else [[line] for line in sections[0]]
    columns: list[list[Line]] = [[] for _ in widths]
    total, done = sum(map(len, pieces)), 0
    for piece in pieces:
        at = (2 * done + len(piece)) * len(widths) // (2 * total)
        columns[at] += [fitted(line, widths[at]) for line in piece]
        done += len(piece)
    return side_by_side(columns, widths)


def padded_cell(title: str, text: str, width: int) -> str:
    """Return a table cell's text, padded to `width` and followed by a gap. A `title` with `>` first right-aligns it."""
    room = " " * (width - width_of(text))
    return f"{room}{text}  " if title.startswith(">") else f"{text}{room}  "


def aligned(header: Sequence[str], rows: Sequence[Sequence[Span]]) -> list[Line]:
    """Return a table whose columns are as wide as their cells. A title that starts with `>` is right-aligned."""
    table = [[(title.lstrip(">"), "muted") for title in header], *rows]
    widths = [max(width_of(row[at][0]) for row in table) for at in range(len(header))]

    def cell(at: int, text: str, style: str) -> Span:
        return text if at == len(header) - 1 else padded_cell(header[at], text, widths[at]), style

    return [[cell(at, *span) for at, span in enumerate(row)] for row in table]


def highlighted(line: Line, width: int) -> Line:
    return [(text, f"{style} on surface") for text, style in fitted(line, width)]


def visible_slice(length: int, cursor: int, room: int) -> slice:
    """Return the `room` rows to show out of `length`, as a slice that includes `cursor`.

    The slice moves a page at a time, since scrolling by lines redraws every row.
    """
    start = min(cursor - cursor % max(1, room), max(0, length - room))
    return slice(start, start + room)
