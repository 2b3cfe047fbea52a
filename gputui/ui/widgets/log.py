"""The panel that shows, scrolls and searches the log of the job under the cursor."""

from functools import partial
from typing import ClassVar

from textual.binding import BindingType

from gputui.base.errors import GputuiError
from gputui.base.figures import nearest_item
from gputui.controls.jobs import read_log
from gputui.jobs import log_window
from gputui.render.lines import Line
from gputui.ui import keys
from gputui.ui.drawing import log
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.state import DashboardState, LogView
from gputui.ui.widgets.panel import Panel
from gputui.ui.widgets.tables import WHEEL_ROWS

SLOW_SEARCH_BYTES = 2**27


class LogPanel(Panel, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [*keys.bindings("list"), *keys.bindings("log")]
    DEFAULT_CLASSES = "boxed"
    _search_count = 0

    def _heading(self, state: DashboardState, width: int, height: int) -> list[Line]:
        return log.heading(state, width, height) if self.screen.name == "jobs" else []

    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        return log.draw(
            state, width, height, self._heading(state, width, height), has_focus=self.screen.focused is self
        )

    def on_focus(self) -> None:
        self.redraw()

    on_blur = on_focus

    def _page_size(self) -> tuple[int, int]:
        width, height = self.size
        return width, height - len(self._heading(self.app.state, width, height))

    async def _show(self, view: LogView) -> None:
        """Read the lines around the view's place, and then show them."""
        app = self.app
        if job := app.state.current_job:
            window = await app.background.in_thread(partial(read_log, app.controls(to_act=False).jobs, job, view.top))
            if app.state.current_job and app.state.current_job.id == job.id:
                app.work, app.view = app.work._replace(log=window), app.view._replace(log=view)

    def _go_to_offset(self, top: int | None) -> None:
        self.app.background.spawn_for_key(self._show(self.app.view.log._replace(top=top)))

    def _go_to_line(self, index: int, step: int) -> None:
        """Put the line with this index at the top, or follow the log once a move down has reached its end."""
        if lines := log.lines_of(state := self.app.state):
            last_page = log.start_of_page(lines, len(lines), *self._page_size())
            follows = state.work.log.is_at_end and (
                (step > 0 and index >= last_page) or not (last_page or lines[0].offset)
            )
            self._go_to_offset(None if follows else nearest_item(lines, index).offset)

    def action_move(self, step: int) -> None:
        self._go_to_line(log.visible(self.app.state, *self._page_size()).start + step, step)

    def action_move_by_page(self, step: int) -> None:
        shown, lines = log.visible(self.app.state, *self._page_size()), log.lines_of(self.app.state)
        before = min(shown.start - 1, log.start_of_page(lines, shown.start, *self._page_size()))
        self._go_to_line(shown.stop if step > 0 else before, step)

    def action_move_to_end(self, step: int) -> None:
        self._go_to_offset(None if step > 0 else 0)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(WHEEL_ROWS)

    async def search(self, text: str, line: int | None, step: int) -> None:
        """Go to the nearest line with the text before (-1) or after (1) an offset, where None stands for the end."""
        app, job, view = self.app, self.app.state.current_job, self.app.view.log
        self._search_count = number = self._search_count + 1

        def is_wanted() -> bool:
            return number == self._search_count and app.view.log == view and app.page_name in ("jobs", "job")

        def find() -> int | None:
            assert job
            with app.controls(to_act=False).jobs.open_log(job) as file:
                return log_window.find(file, text, line, step, is_wanted)

        if not (text and job and log.lines_of(app.state)):
            app.view = app.view._replace(log=LogView(view.top))
            return
        if is_slow := app.work.log.size_bytes > SLOW_SEARCH_BYTES:
            app.show_message("Searching…")
        found = await app.background.in_thread(find)
        if is_slow:
            app.clear_notifications()
        if is_wanted() and found is None:
            where = "is not in the log" if line is None else f"has no {'later' if step > 0 else 'earlier'} match"
            raise GputuiError(f"{text!r} {where}.")
        if is_wanted() and app.state.current_job and app.state.current_job.id == job.id:
            await self._show(LogView(found, text, found))
            self._show_lines_before_match()

    def _show_lines_before_match(self) -> None:
        """Scroll up by as many whole lines as fit in a third of the panel."""
        view, lines, (width, height) = self.app.view, log.lines_of(self.app.state), self._page_size()
        if at := next((at for at, line in enumerate(lines) if line.offset == view.log.match), 0):
            top = lines[log.start_of_lines(lines, at, width, height // 3)].offset
            self.app.view = view._replace(log=view.log._replace(top=top))
