"""Lines as escape codes. Textual rewrites a changed row from its left edge; this sends the changed cells alone."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from gputui.view.lines import UNEVEN, Line
from gputui.view.palette import Look, Palette
from gputui.view.theme import Colour

RESET = "\x1b[0m"
PLAIN = Look(None, None, False)
BRIDGED_CELLS = 4  # writing this many again is shorter than moving over them
Cell = tuple[str, str]


def _code(colour: Colour, base: int) -> str:
    if colour is None:
        return str(base + 9)
    if isinstance(colour, tuple):
        return f"{base + 8};2;{colour[0]};{colour[1]};{colour[2]}"
    return f"{base + 8};5;{colour}" if colour > 15 else str(base + colour if colour < 8 else base + 52 + colour)


def change_of_look(old: Look, new: Look) -> str:
    codes = [("1" if new.bold else "22")] if old.bold != new.bold else []
    codes += [_code(new.foreground, 30)] if old.foreground != new.foreground else []
    codes += [_code(new.background, 40)] if old.background != new.background else []
    return f"\x1b[{';'.join(codes)}m" if codes else ""


def _cells(line: Line, palette: Palette) -> list[Cell]:
    return [(char, style) for text, style in line for char in palette.text(text)]


def _changed_runs(old: Line, new: Line, palette: Palette) -> Iterator[tuple[int, list[Cell]]]:
    before, cells = _cells(old, palette), _cells(new, palette)
    if len(before) != len(cells) or UNEVEN.search("".join([text for text, _ in old + new])):
        yield 0, cells  # terminals disagree about some widths, so no column in such a row is sure
        return
    start = end = -1
    for at in [at for at, cell in enumerate(cells) if cell != before[at]]:
        if start < 0 or at - end > BRIDGED_CELLS:
            if start >= 0:
                yield start, cells[start:end]
            start = at
        end = at + 1
    if start >= 0:
        yield start, cells[start:end]


def repaint(old: Sequence[Line], new: Sequence[Line], palette: Palette) -> str:
    """What turns a screen that shows `old` into one that shows `new`."""
    codes, look = list[str](), PLAIN
    for row, line in enumerate(new, 1):
        before = old[row - 1] if row <= len(old) else []
        for column, cells in _changed_runs(before, line, palette) if line != before else ():
            codes.append(f"\x1b[{row};{column + 1}H")
            for style, run in groupby(cells, key=lambda cell: cell[1]):
                text, wanted = "".join([char for char, _ in run]), palette.look(style)
                if wanted != look and not (text.isspace() and wanted.background == look.background):
                    codes.append(change_of_look(look, wanted))
                    look = wanted
                codes.append(text)
    return "".join(codes) + RESET * (look != PLAIN)


def printed(line: Line, palette: Palette) -> str:
    """For a command's output, on the terminal's own background."""
    codes, look = list[str](), PLAIN
    for text, style in line:
        wanted = palette.look(style)._replace(background=None) if palette.colours else PLAIN
        codes += change_of_look(look, wanted), palette.text(text)
        look = wanted
    return "".join(codes).rstrip() + RESET * (look != PLAIN)
