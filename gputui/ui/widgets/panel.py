"""A widget that shows lines drawn from the state."""

from collections.abc import Callable
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING

from textual import events
from textual.content import Content
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from gputui.render.lines import Line, changed_part, fitted, wrapped
from gputui.store import log
from gputui.ui.base_app import BaseApp
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.state import DashboardState
from gputui.ui.themes import segment_of

Draw = Callable[[DashboardState, int, int], Drawn]  # takes the state, a width and a height


class Panel(Widget):
    """A widget that draws lines with Textual's Line API, and repaints only the rows that changed."""

    if TYPE_CHECKING:
        app: BaseApp

    def __init__(self, draw: Draw | None = None, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._draw, self._drawn, self._drawn_size = draw, Drawn(), Size()
        self._labels = ("", "")
        self._screen_region: Region | None = None  # None unless Textual's last render covered the whole panel
        self._is_ahead_of_textual = False
        self.auto_links = False

    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        return self._draw(state, width, height) if self._draw else Drawn()

    def on_mount(self) -> None:
        self.watch(self.app, "palette", self._recolour, init=False)

    def _recolour(self) -> None:
        self.refresh()

    def _draw_at(self, size: Size) -> None:
        self._drawn_size = size
        try:
            self._drawn = self.draw(self.app.state, *size) if size else Drawn()
        except Exception as error:  # show the error here, so that the other panels keep working
            self._drawn = Drawn(wrapped(log.explain("drawing this panel", error), size.width, "critical"))
        if (labels := (self._drawn.title, self._drawn.footer)) != self._labels:
            self._labels = labels
            self.border_title, self.border_subtitle = (Content(label) if label else None for label in labels)

    def redraw(self) -> None:
        if not self.display:
            self._drawn_size, self._screen_region = Size(), None
            return
        before = self._drawn.lines
        self._draw_at(self._drawn_size or self.size)  # `render_lines` handles a change of size
        if rows := {
            at: old or [] for at, (old, new) in enumerate(zip_longest(before, self._drawn.lines)) if old != new
        }:
            self.refresh_rows(rows)

    def refresh_rows(self, rows: dict[int, Line]) -> None:
        """Repaint rows, given what each showed before: through Textual if the panel is covered, or else directly."""
        if self._screen_region and self.visible and (painter := self.app.painter_for(self.screen)):
            (left, top, width, height), palette = self._screen_region, self.app.palette
            for row in (row for row in rows if row < height):
                column, part = changed_part(fitted(rows[row], width), fitted(self.line_at(row), width))
                painter.put_line(top + row, left + column, part, palette)
            self._is_ahead_of_textual = True
            return
        runs = [[row for _, row in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])]
        if runs:
            self.refresh(*(Region(0, run[0], self._drawn_size.width, len(run)) for run in runs))

    def render_lines(self, crop: Region) -> list[Strip]:
        is_resized = self.size != self._drawn_size  # true before the Resize event arrives, so no old size is shown
        if is_resized:
            self._draw_at(self.size)
        if is_resized or self._is_ahead_of_textual:
            self._is_ahead_of_textual = False
            self.refresh()  # Textual's cached rows are out of date
        self._screen_region = self.scrollable_content_region if crop.size == self.region.size else None
        return super().render_lines(crop)

    def line_at(self, y: int) -> Line:
        return self._drawn.lines[y] if y < len(self._drawn.lines) else []

    def render_line(self, y: int) -> Strip:
        palette, width = self.app.palette, self._drawn_size.width
        return Strip([segment_of(palette, span) for span in fitted(self.line_at(y), width) if span[0]], width)

    def action_at(self, event: events.MouseEvent) -> str | None:
        """Return the action of the click area under the mouse pointer, if any."""
        if (offset := event.get_content_offset(self)) is None:
            return None
        x, y = offset + self.scroll_offset
        return next((area.action for area in self._drawn.click_areas() if y in area.rows and x in area.columns), None)

    async def on_click(self, event: events.Click) -> None:
        if action := self.action_at(event):
            await self.run_clicked(action, is_double=event.chain == 2)

    async def run_clicked(self, action: str, *, is_double: bool) -> None:
        await self.screen.run_action(action)
