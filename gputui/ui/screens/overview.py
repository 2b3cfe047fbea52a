"""The main page: the card table, then stress tests, jobs, graphs and processes as room allows."""

from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.widget import Widget

from gputui.ui.arrangements import CARDS, PROCESSES, Arrangement
from gputui.ui.drawing import overview
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.screens.page import Page
from gputui.ui.state import BackgroundWork, DashboardState
from gputui.ui.widgets.graphs import Graphs
from gputui.ui.widgets.panel import Panel
from gputui.ui.widgets.tables import CardTable, ProcessTable

if TYPE_CHECKING:
    from gputui.ui.actions.menu import Subject


def _progress(state: DashboardState, width: int, _: int) -> Drawn:
    from gputui.ui.drawing import stress

    return stress.progress(state, width)


class JobsPanel(Panel):
    """The active jobs, or the output of the job that was just launched. It is drawn only when the jobs were read."""

    _drawn_from: tuple[BackgroundWork, int, int] | None = None

    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        from gputui.ui.drawing import jobs

        before, self._drawn_from = self._drawn_from, (state.work, width, height)
        is_unchanged = before and before[0] is state.work and before[1:] == (width, height)
        return self._drawn if is_unchanged and self._drawn.lines else jobs.summary(state, width, height)


class Overview(Page):
    NAME = "overview"
    AUTO_FOCUS = "CardTable"

    def panels(self) -> ComposeResult:
        self._cards, self._processes = CardTable(), ProcessTable()
        graphs = Graphs(lambda state, width, height: overview.graph_rows(state, width, height)[0])
        self._panels = [
            self._cards,
            Panel(_progress, classes="boxed"),
            JobsPanel(classes="boxed"),
            graphs,
            self._processes,
        ]
        yield from self._panels

    def heights(self, state: DashboardState, width: int, height: int) -> dict[Widget, int]:
        heights = overview.arrange(state, width, height)
        if not heights.processes and self.focused is not self._cards and self.app.app_focus:
            self._cards.focus()
        return dict(zip(self._panels, heights, strict=True))

    @property
    def arrangement(self) -> Arrangement:
        return PROCESSES if self._processes.is_active else CARDS

    def action_select(self) -> None:
        view, row = self.app.view, self.app.state.current
        if row and row.device and self._cards.is_active:
            self.app.view = view._replace(selected=view.selected ^ {row.key})

    def action_open(self) -> None:
        if self._processes.is_active:
            self._processes.open()
        else:
            super().action_open()

    @property
    def subject(self) -> "Subject":
        return "process" if self._processes.is_active else "card"

    def action_back(self) -> None:
        """Leave history playback; or else clear the filter and selection; or else dismiss the test and job panels."""
        view, work = self.app.view, self.app.work
        if self.app.playback_feed:
            from gputui.ui.actions import history

            history.return_to_live(self.app)
        elif view.filter or view.selected:
            self.app.view = view._replace(filter="", selected=frozenset())
        else:
            self.app.work = work._replace(runs=[run for run in work.runs if not run.verdict], launched=None)
            self._cards.focus()
