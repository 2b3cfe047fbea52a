"""The tables with a cursor."""

from typing import ClassVar

from textual.binding import BindingType

from gputui.ui import keys
from gputui.ui.arrangements import CARDS, PROCESSES
from gputui.ui.drawing import cards, processes
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.drawing.row_cache import RowCache
from gputui.ui.state import DashboardState
from gputui.ui.widgets.panel import Panel

WHEEL_ROWS = 3


class Table(Panel, can_focus=True):
    """A table with a row cursor.

    Textual's DataTable is not used, because it redraws completely when one cell changes, at several times the cost.
    """

    BINDINGS: ClassVar[list[BindingType]] = [*keys.bindings("list")]
    DEFAULT_CLASSES = "boxed"
    _was_focused = False

    def cursor(self, state: DashboardState) -> tuple[int, int]:
        """Return the cursor's position and the number of rows."""
        raise NotImplementedError

    def set_cursor(self, state: DashboardState, position: int) -> None:
        raise NotImplementedError

    @property
    def is_active(self) -> bool:
        """Return whether keys go to this table. Unlike focus, this stays true while the terminal window is inactive."""
        return self.screen.focused is self or (self.screen.focused is None and self._was_focused)

    def on_focus(self) -> None:
        for table in self.screen.query(Table):
            table._was_focused = table is self
            table.redraw()

    def action_move_to(self, position: int) -> None:
        if length := self.cursor(self.app.state)[1]:
            self.set_cursor(self.app.state, max(0, min(length - 1, position)))

    def action_move(self, step: int) -> None:
        self.action_move_to(self.cursor(self.app.state)[0] + step)

    def action_move_by_page(self, step: int) -> None:
        self.action_move(step * max(1, self.size.height - 1))

    def action_move_to_end(self, step: int) -> None:
        self.action_move(step * self.cursor(self.app.state)[1])

    def _scroll_by_wheel(self, step: int) -> None:
        self.focus(scroll_visible=False)
        self.action_move(step * (WHEEL_ROWS if self.cursor(self.app.state)[1] >= self.size.height else 1))

    def on_mouse_scroll_up(self) -> None:
        self._scroll_by_wheel(-1)

    def on_mouse_scroll_down(self) -> None:
        self._scroll_by_wheel(1)

    async def run_clicked(self, action: str, *, is_double: bool) -> None:
        await self.run_action(action)
        if is_double and action.startswith("move_to"):
            await self.screen.run_action("open")


class CardTable(Table):
    def __init__(self) -> None:
        super().__init__()
        self._row_cache = RowCache()

    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        return cards.draw(state, width, height, self._row_cache, has_focus=self.is_active)

    def cursor(self, state: DashboardState) -> tuple[int, int]:
        return state.card_cursor, len(state.cards)

    def set_cursor(self, state: DashboardState, position: int) -> None:
        self.app.view = state.view._replace(card=state.cards[position].key)

    def action_sort_by(self, column: str) -> None:
        CARDS.sort_by(self.app, column)


class ProcessTable(Table):
    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        return processes.draw(
            state, width, height, has_focus=self.is_active, reserves_command_lines=self.screen.name == "processes"
        )

    def cursor(self, state: DashboardState) -> tuple[int, int]:
        return state.process_cursor, len(state.processes)

    def set_cursor(self, state: DashboardState, position: int) -> None:
        self.app.view = state.view._replace(process=state.processes[position].key)

    def action_sort_by(self, column: str) -> None:
        PROCESSES.sort_by(self.app, column)

    def open(self) -> None:
        if (row := self.app.state.current_process) and not row.members:
            self.app.view = self.app.view._replace(process=row.key)
            self.app.work = self.app.work._replace(family=(), stacks=None)
            self.app.push_screen("process")
