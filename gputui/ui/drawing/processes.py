"""Drawing the table of processes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from gputui.base import clock, units
from gputui.base.text import count
from gputui.model.readings import Process
from gputui.render import card_text
from gputui.render.fitting import order_columns
from gputui.render.lines import (
    DASH,
    Line,
    Span,
    clipped,
    clipped_at_word,
    highlighted,
    line_width,
    visible_slice,
    width_of,
    wrapped,
)
from gputui.render.process_text import command, command_within, idle_time, paused_time, size
from gputui.ui.drawing.drawn import Drawn, header, header_areas, row_area, scroll_position
from gputui.ui.rows import PROCESS_SORTS, ProcessRow
from gputui.ui.state import DashboardState

MIN_COMMAND_WIDTH, MAX_CELL_WIDTH = 20, 24
MAX_COMMAND_LINES = 6


class ProcessColumn(NamedTuple):
    title: str
    width: int  # the minimum, which leaves a number room to grow without shifting the columns
    cell: Callable[[ProcessRow], Span]
    is_numeric: bool = True


def age(row: ProcessRow) -> str:
    with suppress(ValueError, OverflowError):  # another host may send anything
        return units.coarse_duration(
            max(0, clock.epoch_s(row.snapshot.time) - clock.epoch_s(row.process.started or ""))
        )
    return DASH


def origin(process: Process) -> str:
    return f"{process.origin.kind} {process.origin.id}" if process.origin else DASH


COLUMNS = {
    "gpu": ProcessColumn("GPU", 3, lambda row: (str(row.device.index), card_text.index_style(row.device))),
    "pid": ProcessColumn("PID", 5, lambda row: (str(row.process.pid), "")),
    "user": ProcessColumn("USER", 4, lambda row: (clipped(row.process.user or DASH, 12), ""), is_numeric=False),
    "type": ProcessColumn("TYPE", 4, lambda row: (row.process.kind, "muted"), is_numeric=False),
    "load": ProcessColumn("LOAD", 4, lambda row: (card_text.number(row.process.utilization_percent, "%"), "load")),
    "memory": ProcessColumn("MEMORY", 8, lambda row: (size(row.process.memory_bytes), "memory")),
    "cpu": ProcessColumn("CPU", 4, lambda row: (card_text.number(row.process.cpu_percent, "%"), "")),
    "ram": ProcessColumn("RAM", 8, lambda row: (size(row.process.host_memory_bytes), "")),
    "age": ProcessColumn("AGE", 3, lambda row: (age(row), "muted")),
    "idle": ProcessColumn("IDLE", 4, lambda row: (idle_time(row.process), "memory bold")),
    "origin": ProcessColumn("FROM", 4, lambda row: (origin(row.process), "muted"), is_numeric=False),
}
FIXED = ["gpu", "pid"]
PRIORITY = [*FIXED, "memory", "user", "load", "cpu", "ram", "age", "idle", "origin", "type"]
ROOM_FOR_COMMAND = {"origin": 24, "type": 70}  # show these columns only if they leave the command this much room
TOTALLED = ("user", "load", "memory", "cpu", "ram")
NAMES = {key: key for key in COLUMNS} | {"cpu": "CPU", "ram": "RAM", "origin": "container, job or unit"}


def _cells(row: ProcessRow, *, names_host: bool) -> dict[str, Span]:
    cells = {key: column.cell(row) for key, column in COLUMNS.items()}
    if row.members:
        return {key: (text, f"{style} bold") if key in TOTALLED else ("", "") for key, (text, style) in cells.items()}
    if names_host:
        cells["gpu"] = f"{clipped(row.snapshot.host, 16)}:{row.device.index}", cells["gpu"][1]
    return cells


def _widths(state: DashboardState, cells: Sequence[dict[str, Span]], width: int) -> dict[str, int]:
    """Return the width of each column that fits, choosing columns by the user's choices and then by priority."""
    choices, room, widths = state.preferences.process_columns, width - 1, {}
    for key in order_columns(PRIORITY, choices, len(FIXED)):
        column_width = min(MAX_CELL_WIDTH, max([COLUMNS[key].width, *(width_of(row[key][0]) for row in cells)]))
        is_blank = key == "origin" and all(row[key][0] in (DASH, "") for row in cells) and not choices.get(key)
        command_room = (
            0
            if key in FIXED
            else MIN_COMMAND_WIDTH
            if choices.get(key)
            else ROOM_FOR_COMMAND.get(key, MIN_COMMAND_WIDTH)
        )
        if not is_blank and (key in FIXED or room - column_width - 2 >= command_room):
            widths[key], room = column_width, room - column_width - 2
    return {key: widths[key] for key in COLUMNS if key in widths}


def shown_columns(state: DashboardState, width: int) -> set[str]:
    return set(_widths(state, [_cells(row, names_host=False) for row in state.processes[:50]], width))


def _padded(text: str, key: str, width: int) -> str:
    room = " " * (width - width_of(text := clipped(text, width)))
    return f" {room}{text} " if COLUMNS[key].is_numeric else f" {text}{room} "


def _pause_label(row: ProcessRow) -> Line:
    with suppress(ValueError, OverflowError):  # another host may send anything
        if row.process.paused_since:
            return [(f" {paused_time(row.process, clock.epoch_s(row.snapshot.time))}", "warning")]
    return []


def _last_cells(row: ProcessRow, room: int) -> Line:
    """Return the text of the COMMAND column: the command, or the number of processes and GPUs in a user's total row."""
    if not row.members:
        label = _pause_label(row)
        room -= line_width(label)
        text = clipped_at_word(command_within(row.process, room), room - 1)
        return [*label, (f" {text}", "muted" if row.process.outside else "")]
    pids, cards = {(m.host, m.process.pid) for m in row.members}, {(m.host, m.device.id) for m in row.members}
    return [(f" {count(len(pids), 'process')} on {count(len(cards), 'GPU')}", "accent")]


def _table(state: DashboardState, rows: Sequence[ProcessRow], width: int) -> tuple[list[Line], list[tuple[str, str]]]:
    """Return the table's lines, and the key and padded title of each column."""
    cells = [_cells(row, names_host=len(state.fleet.snapshots) > 1) for row in rows]
    widths = _widths(state, cells, width)
    titles = [(key, _padded(COLUMNS[key].title, key, cell_width)) for key, cell_width in widths.items()]
    titles = [("mark", " "), *titles, ("command", " COMMAND")]
    top = header(titles, PROCESS_SORTS, state.preferences.process_order)
    lines = [
        [(" ", ""), *((_padded(row_cells[k][0], k, cell_width), row_cells[k][1]) for k, cell_width in widths.items())]
        for row_cells in cells
    ]
    room = width - 1 - sum(cell_width + 2 for cell_width in widths.values())
    return [top, *([*line, *_last_cells(row, room)] for row, line in zip(rows, lines, strict=True))], titles


def table_lines(state: DashboardState, rows: Sequence[ProcessRow], width: int) -> list[Line]:
    return _table(state, rows, width)[0]


def _empty_message(state: DashboardState) -> str:
    if state.view.filter:
        return "No process matches the filter."
    if any(row.snapshot.unreachable or (row.device and row.device.state == "stale") for row in state.cards):
        return "No processes found, but some cards are not answering."
    if any(row.device and row.device.hard_masked for row in state.cards):
        return "No processes found, but hard-masked cards are not checked."
    return "No processes are using these cards."


def draw(
    state: DashboardState, width: int, height: int, *, has_focus: bool, reserves_command_lines: bool = False
) -> Drawn:
    """Draw the process table. If the cursor's command is cut off, show it in full below the table as room allows.

    `reserves_command_lines` keeps some lines free for the full command.
    """
    rows, cursor = state.processes, state.process_cursor
    title = "Processes by user" if state.preferences.groups_by_user else "Processes"
    if not rows:
        return Drawn([[(_empty_message(state), "muted")]], title)
    room = max(
        1, height - 1 - (min(MAX_COMMAND_LINES, height // 5) + 1 if reserves_command_lines and height > 9 else 0)
    )
    shown = visible_slice(len(rows), cursor, room)
    lines, titles = _table(state, rows[shown], width)
    positions = range(shown.start, shown.start + len(lines) - 1)
    if has_focus:
        cursor_line = lines[at := 1 + cursor - shown.start]
        lines[at] = highlighted([("▸", "accent"), *cursor_line[1:]], width)
        full_command = command(rows[cursor].process)
        if not rows[cursor].members and line_width(cursor_line[:-1]) + width_of(full_command) >= width:
            lines += [[], *wrapped(full_command, width, "", ("$ ", "accent"))][: height - len(lines)]
    return Drawn(
        lines,
        title,
        scroll_position(shown, len(rows)),
        lambda: [
            *header_areas(titles, PROCESS_SORTS),
            *(row_area(line, f"move_to({at})") for line, at in enumerate(positions, 1)),
        ],
    )
