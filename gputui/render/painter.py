"""Turns styled lines into terminal escape codes.

Only the changed character cells are sent, whereas Textual rewrites a changed row from its start.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, count, groupby
from operator import ne

from gputui.render.lines import UNEVEN, Line, width_of
from gputui.render.palette import CellStyle, Palette
from gputui.render.theme import Colour

RESET = "\x1b[0m"
PLAIN = CellStyle(None, None)
UNKNOWN = "\0"
BRIDGED_CELLS = 3  # rewriting this many unchanged cells takes fewer bytes than moving the cursor over them
ERASURE_BYTES = 5  # the length of an erase code; moving the cursor past the erased cells takes as many again
LONG_BLANK = re.compile(f" {{{2 * ERASURE_BYTES + 1},}}")


def _code(colour: Colour, base: int) -> str:
    if colour is None:
        return str(base + 9)
    if isinstance(colour, tuple):
        return f"{base + 8};2;{colour[0]};{colour[1]};{colour[2]}"
    return f"{base + 8};5;{colour}" if colour > 15 else str(base + colour if colour < 8 else base + 52 + colour)


@lru_cache(maxsize=256)
def style_change_code(old: CellStyle, new: CellStyle) -> str:
    codes = [("1" if new.bold else "22")] if old.bold != new.bold else []
    codes += [("7" if new.reverse else "27")] if old.reverse != new.reverse else []
    codes += [_code(new.foreground, 30)] if old.foreground != new.foreground else []
    codes += [_code(new.background, 40)] if old.background != new.background else []
    return f"\x1b[{';'.join(codes)}m" if codes else ""


def _same_when_blank(one: CellStyle, other: CellStyle) -> bool:
    return one.background == other.background and not (one.reverse or other.reverse)


def _cells(text: str) -> list[str]:
    """Split text into terminal cells. A wide character is followed by an empty cell, and an accent joins its letter."""
    if text.isascii() or not UNEVEN.search(text):
        return list(text)
    cells: list[str] = []
    for char in text:
        if width := width_of(char):
            cells += [char, ""][:width]
        elif cells:
            cells[-1] += char
    return cells


class Painter:
    """Tracks what the terminal shows, and produces the escape codes that update it.

    It also tracks the current colours, since setting them takes most of the bytes of a small change.
    """

    def __init__(self, *, erases_in_colour: bool = False) -> None:
        self._erases_in_colour = erases_in_colour
        self._rows: dict[int, tuple[list[str], list[CellStyle]]] = {}
        self._uneven_rows: set[int] = set()
        self._style = PLAIN
        self._cursor: tuple[int, int] | None = None
        self._codes: list[str] = []

    def invalidate(self) -> None:
        """Discard what is known of the screen, because something else may have written to the terminal."""
        self._rows, self._uneven_rows, self._style, self._codes = {}, set(), PLAIN, [RESET]

    def take(self) -> str:
        """Return the escape codes that `put` has collected since the last call, and clear the buffer."""
        codes, self._codes, self._cursor = "".join(self._codes), [], None
        return codes

    def put_line(self, row: int, column: int, line: Line, palette: Palette) -> None:
        line = [(palette.text(text), style) for text, style in line] if palette.has_few_glyphs else line
        self.put(row, column, [(text, palette.cell_style(style)) for text, style in line])

    def put(self, row: int, column: int, spans: Sequence[tuple[str, CellStyle]]) -> None:
        styles: list[CellStyle] = []
        whole = "".join([text for text, _ in spans])
        if is_uneven := UNEVEN.search(whole):
            chars: list[str] = []
            for text, cell_style in spans:
                chars += (cells := _cells(text))
                styles += [cell_style] * len(cells)
        else:
            chars = list(whole)
            for text, cell_style in spans:
                styles += [cell_style] * len(text)
        row_chars, row_styles = self._rows.setdefault(row, ([], []))
        place = slice(column, column + len(chars))
        row_styles += [PLAIN] * (place.stop - len(row_chars))
        row_chars += UNKNOWN * (place.stop - len(row_chars))
        old_chars, old_styles = row_chars[place], row_styles[place]
        if chars == old_chars and styles == old_styles:
            return
        row_chars[place], row_styles[place] = chars, styles
        if is_uneven or row in self._uneven_rows:  # terminals disagree about some widths, so rewrite the whole row
            (self._uneven_rows.add if UNEVEN.search("".join(row_chars)) else self._uneven_rows.discard)(row)
            self._write(row, 0, len(row_chars))
            return
        changed = list(compress(count(column), map(ne, chars, old_chars)))
        if styles != old_styles:
            restyled = (
                column + at
                for at in compress(count(), map(ne, styles, old_styles))
                if chars[at] == old_chars[at]
                and not (chars[at] == " " and _same_when_blank(styles[at], old_styles[at]))
            )
            changed = sorted([*changed, *restyled])
        for start, end in self._runs(row, changed):
            self._write(row, start, end)

    def _runs(self, row: int, changed: list[int]) -> Iterator[tuple[int, int]]:
        """Yield the ranges of cells to write, joining changed cells that are only a few apart."""
        chars, styles = self._rows[row]
        start = end = -1
        for at in changed:
            is_near = start >= 0 and at - end <= BRIDGED_CELLS
            if at != end and not (
                is_near and all(chars[on] == " " or styles[on] == styles[at] for on in range(end, at))
            ):
                if start >= 0:
                    yield start, end
                start = at
            end = at + 1
        if start >= 0:
            yield start, end

    def _write(self, row: int, start: int, end: int) -> None:
        chars, styles = self._rows[row]
        self._codes.append(_move(self._cursor, row, start))
        is_sure = end < len(chars) and row not in self._uneven_rows  # terminals differ on the cursor at the edge
        own = styles[start]
        if end - start <= ERASURE_BYTES and styles[start:end].count(own) == end - start:  # as most changes in a graph
            text = "".join(chars[start:end])
            if own != self._style and not (text.isspace() and _same_when_blank(own, self._style)):
                text, self._style = style_change_code(self._style, own) + text, own
            self._codes.append(text)
            self._cursor = (row, end) if is_sure else None
            return
        unsent = ""  # text in the current style, collected so that neighbouring blanks are erased together
        for cell_style, run in groupby(styles[start:end]):
            text = "".join(chars[start : (start := start + len(list(run)))])
            if cell_style != self._style and not (text.isspace() and _same_when_blank(cell_style, self._style)):
                self._codes += self._with_erasures(unsent), style_change_code(self._style, cell_style)
                self._style, unsent = cell_style, ""
            unsent += text
        if self._can_erase() and (blanks := len(unsent) - len(unsent.rstrip(" "))) > ERASURE_BYTES:
            self._codes += self._with_erasures(unsent[:-blanks]), f"\x1b[{blanks}X"  # this does not move the cursor
            end, is_sure = end - blanks, row not in self._uneven_rows
        else:
            self._codes.append(self._with_erasures(unsent))
        self._cursor = (row, end) if is_sure else None

    def _can_erase(self) -> bool:
        return self._erases_in_colour and not self._style.reverse

    def _with_erasures(self, text: str) -> str:
        if len(text) <= 2 * ERASURE_BYTES or not self._can_erase():
            return text
        return LONG_BLANK.sub(lambda blank: f"\x1b[{len(blank[0])}X\x1b[{len(blank[0])}C", text)


def _move(cursor: tuple[int, int] | None, row: int, column: int) -> str:
    if cursor and row == cursor[0] and 0 < column - cursor[1] < 100:  # the usual case, and always the shortest code
        return f"\x1b[{column - cursor[1]}C"
    absolute = f"\x1b[{row + 1};{column + 1}H" if column else f"\x1b[{row + 1}H"
    if cursor is None or row < cursor[0]:
        return absolute
    down, right = row - cursor[0], column - cursor[1]
    across = f"\x1b[{right}C" if right > 0 else "\b" * -right
    return min(absolute, ("" if down == 0 else "\x1b[B" if down == 1 else f"\x1b[{down}B") + across, key=len)


def to_ansi(line: Line, palette: Palette) -> str:
    """Return the line with ANSI colour codes for a command's output, keeping the terminal's own background."""
    codes, cell_style = list[str](), PLAIN
    for text, style in line:
        wanted = palette.cell_style(style)._replace(background=None) if palette.colours else PLAIN
        codes += style_change_code(cell_style, wanted), palette.text(text)
        cell_style = wanted
    return "".join(codes).rstrip() + ("" if cell_style == PLAIN else RESET)
