"""The page with the details of one card."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widget import Widget

from gputui.controls.base import Controls
from gputui.ui import keys
from gputui.ui.actions.menu import Subject
from gputui.ui.drawing import details, graphs
from gputui.ui.drawing.graphs import Tile
from gputui.ui.screens.page import Page
from gputui.ui.state import DashboardState
from gputui.ui.widgets.graphs import Graphs
from gputui.ui.widgets.sheet import Sheet

MAX_GRAPHS_HEIGHT = 18


def _graph_rows(state: DashboardState, width: int, height: int) -> list[Sequence[Tile]]:
    if (row := state.current) is None or row.device is None:
        return []
    time_series = state.fleet.histories[row.host].time_series(row.device.id)
    return graphs.single_card_rows(state, row.device, time_series, width, height, named=False)


class Details(Page):
    NAME = "details"
    BINDINGS: ClassVar[list[BindingType]] = [*keys.bindings(NAME)]

    def panels(self) -> ComposeResult:
        yield Sheet(details.draw)
        yield Graphs(_graph_rows)

    @property
    def subject(self) -> Subject:
        return "card"

    def heights(self, state: DashboardState, width: int, height: int) -> dict[Widget, int]:
        graph_height = min(MAX_GRAPHS_HEIGHT, height // 3)
        return {
            self.query_one(Graphs): graph_height
            if graph_height >= graphs.MIN_GRAPH_HEIGHT and state.current and state.current.device
            else 0
        }

    def on_screen_resume(self) -> None:
        if controls := self.app.setup.controls:
            controls.want_details(wanted=True)
            if self.app.work.numbers is None and self.app.fleet.local_devices:
                self.app.work = self.app.work._replace(numbers={})
                self.app.background.spawn(self._load_api_indices(controls))

    def on_screen_suspend(self) -> None:
        if controls := self.app.setup.controls:
            controls.want_details(wanted=False)

    async def _load_api_indices(self, controls: Controls) -> None:
        """Load each card's index in each API, and then load it again by querying the drivers if OpenCL is enabled."""
        app = self.app
        for asks_loaders in sorted({False, app.settings.opencl}):
            ask = partial(controls.numbers, app.fleet.local_devices, asks_loaders=asks_loaders)
            numbers = {row.id: row for row in await app.background.in_thread(ask)}
            app.work = app.work._replace(numbers=numbers)

    def action_move_card(self, step: int) -> None:
        self.action_move_to_card(self.app.state.card_cursor + step)

    def action_unfold(self) -> None:
        self.app.view = self.app.view._replace(is_unfolded=not self.app.view.is_unfolded)
        if self.app.view.is_unfolded:
            self.query_one(Sheet).scroll_to_first_click_area()
