"""The base class of all pages, with the title bar, the key bar and the keys that work everywhere."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.geometry import Size
from textual.reactive import var
from textual.widget import Widget

from gputui.ui import keys
from gputui.ui.drawing.sizes import BAR_ROWS, MIN_BOXED_WIDTH, MIN_HEIGHT, MIN_WIDTH
from gputui.ui.screens.card_actions import CardActions
from gputui.ui.screens.view_actions import ViewActions
from gputui.ui.state import DashboardState, LogView
from gputui.ui.widgets.bars import KeyBar, TitleBar
from gputui.ui.widgets.panel import Panel

# Actions for a replay or for several hosts are otherwise unbound, so that their keys can have another meaning. Other
# unavailable actions stay bound, and tell the user why they cannot run.
REQUIRED_MODES = {key.action.partition("(")[0]: key.mode for key in keys.KEYS if key.mode in ("replay", "hosts")}
REQUIRED_PAGES = {key.action.partition("(")[0]: key.pages for key in keys.KEYS if key.pages}


class Page(CardActions, ViewActions, inherit_bindings=False):
    NAME: ClassVar[str]
    BINDINGS: ClassVar[list[BindingType]] = [*keys.bindings("page")]
    BLANK = True

    state: var[DashboardState | None] = var(None, init=False)

    def __init__(self) -> None:
        super().__init__(name=self.NAME)
        self._heights: dict[Widget, int] = {}
        self._all_panels: list[Panel] = []
        self._arranged_size: Size | None = None
        self._background_read: asyncio.Task[None] | None = None

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield from self.panels()
        yield KeyBar()

    def panels(self) -> ComposeResult:
        """Yield the widgets between the title bar and the key bar."""
        raise NotImplementedError

    def heights(self, state: DashboardState, width: int, height: int) -> dict[Widget, int]:
        """Return the height of each panel whose height depends on the state. A height of 0 hides the panel."""
        return {}

    def on_mount(self) -> None:
        self._all_panels = list(self.query(Panel))
        self.watch(self.app, "state", self._show_state)

    def on_screen_resume(self) -> None:
        self._show_state(self.app.state)
        self.app.watcher.catch_up()

    def on_resize(self, event: events.Resize) -> None:
        self._arrange(self.app.state, event.size)

    def _show_state(self, state: DashboardState) -> None:
        if self.is_current:
            self._arrange(state, self.app.size)
            self.state = state
            for panel in self._all_panels:  # a Textual watcher for each panel would cost a tenth of a frame
                panel.redraw()

    def _arrange(self, state: DashboardState, size: Size) -> None:
        """Set the panels' heights, and the style classes for narrow and tiny terminals."""
        if size != self._arranged_size:
            self._arranged_size = size
            self.set_class(size.width < MIN_BOXED_WIDTH, "-narrow")
            self.set_class(size.width < MIN_WIDTH or size.height < MIN_HEIGHT, "-tiny")
        with self.app.background.reporting_errors():
            heights = self.heights(state, size.width, max(0, size.height - BAR_ROWS))
            for panel, height in heights.items():
                if height != self._heights.get(panel):
                    panel.display, panel.styles.height = height > 0, max(1, height)
            self._heights = heights

    def read_in_background(self, read: Callable[[], Awaitable[None]]) -> None:
        """Start `read`, unless the page is hidden or its last read has not finished.

        Only one read runs at a time, because reading a process that is stuck in a driver can block.
        """
        if self.is_current and (self._background_read is None or self._background_read.done()):
            self._background_read = self.app.background.spawn(read())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in REQUIRED_PAGES and self.NAME not in REQUIRED_PAGES[action]:
            return False
        return action not in REQUIRED_MODES or REQUIRED_MODES[action] in self.app.state.modes

    def action_page(self, name: str) -> None:
        """Open the named page, or return to the overview if that page is already open."""
        with self.app.background.reporting_errors():
            if any(key.mode == "here" for key in keys.KEYS if key.action == f"page({name!r})"):
                self.app.controls(to_act=False)
            self.app.show_page("overview" if name == self.NAME else name)

    def action_show_job(self, id: int) -> None:
        self.app.view = self.app.view._replace(job=id, job_filter="", log=LogView())
        self.app.show_page("jobs")

    def action_open(self) -> None:
        self.action_page("details")

    def action_back(self) -> None:
        self.app.pop_screen()
