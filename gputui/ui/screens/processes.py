"""The page that lists all processes, and the page for a single process."""

from collections.abc import Sequence
from functools import partial

from textual.app import ComposeResult
from textual.widget import Widget

from gputui.controls.base import Controls
from gputui.ui.actions.menu import Subject
from gputui.ui.arrangements import PROCESSES, Arrangement
from gputui.ui.drawing import process, processes
from gputui.ui.drawing.graphs import MAX_GRAPH_HEIGHT, MIN_GRAPH_HEIGHT, Tile
from gputui.ui.drawing.sizes import BORDER_COLUMNS, BORDER_ROWS
from gputui.ui.rows import ProcessRow, process_rows
from gputui.ui.screens.page import Page
from gputui.ui.state import DashboardState
from gputui.ui.widgets.graphs import Graphs
from gputui.ui.widgets.sheet import Sheet
from gputui.ui.widgets.tables import ProcessTable

TREE_REFRESH_S = 3


def _cursor_process_graphs(state: DashboardState, width: int, height: int) -> list[Sequence[Tile]]:
    row = state.current_process
    return process.graph_rows(state, (row.members[0] if row.members else row).key, width, height) if row else []


def _opened_process_graphs(state: DashboardState, width: int, height: int) -> list[Sequence[Tile]]:
    return process.graph_rows(state, state.view.process, width, height)


def _opened_process_rows(state: DashboardState) -> list[ProcessRow]:
    return process_rows(state.fleet.snapshots, state.view.process)


class Processes(Page):
    NAME = "processes"

    def panels(self) -> ComposeResult:
        yield ProcessTable()
        yield Graphs(_cursor_process_graphs)

    def heights(self, state: DashboardState, width: int, height: int) -> dict[Widget, int]:
        """Give the graphs only the rows that the table does not need."""
        free_rows = height - BORDER_ROWS - len(state.processes) - 2 - processes.MAX_COMMAND_LINES
        return {
            self.query_one(Graphs): min(MAX_GRAPH_HEIGHT, free_rows)
            if free_rows >= MIN_GRAPH_HEIGHT and state.processes
            else 0
        }

    @property
    def arrangement(self) -> Arrangement:
        return PROCESSES

    def action_open(self) -> None:
        self.query_one(ProcessTable).open()

    @property
    def subject(self) -> Subject:
        return "process"


class OneProcess(Page):
    NAME = "process"

    def panels(self) -> ComposeResult:
        yield Sheet(process.draw)
        yield Graphs(_opened_process_graphs)

    def heights(self, state: DashboardState, width: int, height: int) -> dict[Widget, int]:
        free_rows = height - BORDER_ROWS - 1 - len(process.draw(state, width - BORDER_COLUMNS).lines)
        graph_height = min(MAX_GRAPH_HEIGHT, max(free_rows, height // 3))
        return {
            self.query_one(Graphs): graph_height
            if graph_height >= MIN_GRAPH_HEIGHT and _opened_process_rows(state)
            else 0
        }

    def on_mount(self) -> None:
        self.set_interval(TREE_REFRESH_S, self._refresh_tree)

    def on_screen_resume(self) -> None:
        if rows := _opened_process_rows(self.app.state):
            self.app.state.fleet.histories[rows[0].host].followed_pid = rows[0].process.pid
        self._refresh_tree()

    def _refresh_tree(self) -> None:
        controls, rows = self.app.setup.controls, _opened_process_rows(self.app.state)
        if controls and rows and rows[0].host == 0:
            self.read_in_background(partial(self._read_tree_and_stack, controls, rows[0]))

    async def _read_tree_and_stack(self, controls: Controls, row: ProcessRow) -> None:
        app = self.app
        family = await app.background.in_thread(partial(controls.family, row.process))
        app.work = app.work._replace(family=family)
        if not (
            row.process.outside or (app.work.stacks and app.work.stacks.error in ("denied", "not-python", "no-reader"))
        ):
            stacks = await app.background.in_thread(partial(controls.stacks, row.process))
            app.work = app.work._replace(stacks=stacks if app.view.process == row.key else None)

    def action_open(self) -> None:
        self.action_back()

    @property
    def subject(self) -> Subject:
        return "process"
