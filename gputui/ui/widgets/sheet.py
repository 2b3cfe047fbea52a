"""A panel of text that scrolls when it is longer than its height."""

from collections.abc import Callable
from typing import ClassVar

from textual.binding import BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView

from gputui.render.lines import Line, fitted
from gputui.ui import keys
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.state import DashboardState
from gputui.ui.widgets.panel import Panel

SCROLLBAR_WIDTH = 1


class Sheet(Panel, ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [*keys.bindings("list")]
    DEFAULT_CLASSES = "boxed"

    def __init__(self, draw: Callable[[DashboardState, int], Drawn]) -> None:
        super().__init__()
        self._draw_text = draw

    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        drawn = self._draw_text(state, width - SCROLLBAR_WIDTH)
        self.virtual_size = Size(width - SCROLLBAR_WIDTH, len(drawn.lines))
        return drawn._replace(lines=[fitted(line, width - SCROLLBAR_WIDTH) for line in drawn.lines])

    def refresh_rows(self, rows: dict[int, Line]) -> None:
        top = self.scroll_offset.y
        super().refresh_rows({at - top: old for at, old in rows.items() if 0 <= at - top < self.size.height})

    def line_at(self, y: int) -> Line:
        return super().line_at(y + self.scroll_offset.y)

    def scroll_to_first_click_area(self) -> None:
        for area in self._drawn.click_areas()[:1]:
            self.call_after_refresh(self.scroll_to, y=area.rows.start, animate=False)

    def action_move(self, step: int) -> None:
        self.scroll_to(y=self.scroll_y + step, animate=False)

    def action_move_by_page(self, step: int) -> None:
        self.action_move(step * max(1, self.size.height - 1))

    def action_move_to_end(self, step: int) -> None:
        self.action_move(step * self.virtual_size.height)
