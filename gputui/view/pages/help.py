"""The keys that work now."""

from gputui import __version__
from gputui.view import keys
from gputui.view.board import Board
from gputui.view.lines import Line, heading, wrapped
from gputui.view.pages.scrolling import scrolled

KEY_COLUMN = 12
LEGEND = (
    "! marks a temperature within 5°C of the card's own limit, or a link that is narrower than it could be. "
    "A dash is a reading that is unknown. CL says whether an OpenCL driver offers the card."
)


def draw(board: Board, width: int, height: int) -> list[Line]:
    lines: list[Line] = []
    for title, group in keys.GROUPS.items():
        if usable := [key for key in group if key.mode is None or key.mode in board.modes]:
            lines.append(heading(title))
            for key in usable:
                names = " ".join(map(keys.name_of, key.keys))
                lines += wrapped(key.help, width - 4, "", (f"  {names:<{KEY_COLUMN}}", "bold"))
            lines.append([])
    title_line = [*heading("Help"), (f" gputui {__version__}", "muted")]
    return scrolled(board, title_line, lines + wrapped(LEGEND, width - 4, "muted"), width, height)
