"""The title bar and the key bar of every page."""

from gputui.ui.drawing import bars
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.state import DashboardState
from gputui.ui.widgets.panel import Panel


class TitleBar(Panel):
    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        return (
            bars.TOO_SMALL if self.screen.has_class("-tiny") else bars.title_bar(state, self.screen.name or "", width)
        )


class KeyBar(Panel):
    """The key hints at the bottom of a page.

    Textual's Footer creates a widget for each key on each screen, which makes opening a page too slow.
    """

    _page: str | None = None

    def show(self, page: str) -> None:
        """Show the keys of the named page, in place of those of the page that has this bar."""
        self._page = page
        self.redraw()

    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        return bars.key_bar(state.modes, self._page or self.screen.name or "", width)
