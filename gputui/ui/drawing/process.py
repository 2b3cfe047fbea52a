"""Drawing one process: its command, cards, stack, process tree and graphs."""

from collections.abc import Sequence

from gputui.base import clock, units
from gputui.model.inspection import Stacks
from gputui.monitor.time_series import TimeSeries
from gputui.render import card_text, process_text
from gputui.render.chart import Chart, Curve
from gputui.render.frames import frame_span
from gputui.render.lines import Line, aligned, heading, joined, line_width, optional, wrapped
from gputui.ui.drawing import curves, graphs, processes
from gputui.ui.drawing.curves import NamedCurve
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.drawing.graphs import Tile
from gputui.ui.rows import ProcessKey, ProcessRow, process_rows
from gputui.ui.state import DashboardState

MAX_FRAMES = 60


def draw(state: DashboardState, width: int) -> Drawn:
    if not (rows := process_rows(state.fleet.snapshots, state.view.process)):
        return Drawn([[("The process is no longer seen on any card.", "muted")]], "Process")
    process, family = rows[0].process, state.work.family
    full_command = next((one.command for one in family if one.pid == process.pid), "") or process_text.command(process)
    facts = [
        optional(process.user, process.user or "", "bold"),
        optional(process.started, f"started {clock.readable(process.started or '')}, {processes.age(rows[0])} ago"),
        optional(process.paused_since, f"paused since {clock.readable(process.paused_since or '')}", "warning"),
        optional(process.origin, processes.origin(process), "accent"),
    ]
    lines = [joined(facts), *wrapped(full_command, width, "", ("$ ", "accent")), [], *_card_table(rows), []]
    lines += _stack(state.work.stacks, width)
    if family:
        lines.append(heading("Tree"))
    for pid, depth, command in family:
        is_own = pid == process.pid
        branch = ("  " * (depth - 1) + "└ " if depth else "", "faint")
        lines.append(
            [branch, (f"{pid} ", "accent bold" if is_own else "muted"), (command[:width], "bold" if is_own else "")]
        )
    return Drawn(lines, f"Process {process.pid} · {process.name or 'unknown'}")


def _stack(stacks: Stacks | None, width: int) -> list[Line]:
    """Return where the process's main thread is now."""
    if stacks is None or stacks.error == "not-python":
        return []
    lines = [[*heading("Stack"), ("  most recent call last", "muted")]]
    if not stacks.main:
        denied = f"You may not read it. `gputui why --pid {stacks.pid}` gives the sudo command that can."
        return [
            heading("Stack"),
            *wrapped(denied if stacks.error == "denied" else "It cannot be read now.", width, "muted"),
            [],
        ]
    for text, style in map(frame_span, stacks.main[-MAX_FRAMES:]):
        lines += wrapped(text, width, style, ("  ", ""))
    return [*lines, []]


def _card_table(rows: Sequence[ProcessRow]) -> list[Line]:
    cells = [
        [
            (str(row.device.index), card_text.index_style(row.device)),
            (card_text.short_name(row.device.name, 30), ""),
            *(processes.COLUMNS[key].cell(row) for key in ("load", "memory", "idle", "type")),
        ]
        for row in rows
    ]
    return aligned([">GPU", "NAME", ">LOAD", ">MEMORY", ">IDLE", "TYPE"], cells)


def _tile(
    state: DashboardState, time_series: TimeSeries, title: Line, load: tuple[str, str, str], size: tuple[str, str, str]
) -> Tile:
    """Return a graph of a process's load and memory use.

    `load` and `size` each hold the name of a series, its label in the legend, and its current reading as text.
    """
    range_s = graphs.time_range_s(state, [time_series])
    loads, sizes = time_series.window(load[0], range_s), time_series.window(size[0], range_s)
    both = [
        NamedCurve(Curve(loads, 0, curves.rounded_peak(loads, 100), "load", curves.percent), *load[1:]),
        NamedCurve(
            Curve(sizes, 0, curves.rounded_peak(sizes, units.GIB) + units.GIB, "memory", curves.short_size), *size[1:]
        ),
    ]
    drawn, range_s = [one.curve for one in both], graphs.filled_range_s(state, sizes, range_s)
    return Tile(lambda width: Chart(drawn, range_s, title, graphs.legend(both, width - 10 - line_width(title))))


def graph_rows(state: DashboardState, key: ProcessKey | None, width: int, height: int) -> list[Sequence[Tile]]:
    """Return as many of a process's graphs as fit: one for each card that it uses, and one for CPU and RAM."""
    if not (rows := process_rows(state.fleet.snapshots, key)):
        return []
    history, first, tiles = state.fleet.histories[rows[0].host], rows[0].process, []
    for _, _, card, process, _ in rows:
        load = "load", "load", card_text.number(process.utilization_percent, "%")
        size = "memory", "memory", process_text.size(process.memory_bytes)
        tiles.append(
            _tile(
                state,
                history.time_series(card.id, process.pid),
                [(f"{first.pid} on GPU {card.index}", "bold")],
                load,
                size,
            )
        )
    cpu, ram = (
        ("cpu", "CPU", card_text.number(first.cpu_percent, "%")),
        ("ram", "RAM", process_text.size(first.host_memory_bytes)),
    )
    host = _tile(state, history.time_series(rows[0].device.id, first.pid), [("on the host", "bold")], cpu, ram)
    choices = ([*tiles, host], [tiles[0], host], tiles[:1])
    return next(filter(None, (graphs.arrange_in_rows(some, width, height) for some in choices)), [])
