"""The base class of the app, which pages, widgets, dialogs and actions use without importing the app itself."""

from functools import partial
from typing import Protocol

from textual.notifications import SeverityLevel
from textual.reactive import var

from gputui.base.errors import GputuiError
from gputui.base.text import sentence
from gputui.controls.base import Controls
from gputui.feeds.feed import Feed
from gputui.render.palette import Palette
from gputui.store.preferences import Preferences
from gputui.ui.background import Background
from gputui.ui.keyboard import Keyboard
from gputui.ui.setup import Setup
from gputui.ui.state import BackgroundWork, DashboardState, Fleet, View
from gputui.ui.terminal.cells import CellFilteredApp
from gputui.ui.terminal.modes import Terminal


class StateWatcherProtocol(Protocol):
    """The interface of `StateWatcher`, which loads other processes' jobs and stress tests into the app's state."""

    def catch_up(self) -> None: ...
    def catch_up_if_due(self) -> None: ...
    async def wait_for_fresh_state(self) -> None: ...


class BaseApp(CellFilteredApp, inherit_bindings=False):
    """The dashboard's state, navigation and messages. `Dashboard` adds the pages and starts the background work."""

    fleet = var(Fleet((), ()), init=False, always_update=True)
    # Replaces `fleet` on the screen while the user plays back the history.
    playback_fleet: var[Fleet | None] = var(None, init=False, always_update=True)
    view = var(View(), init=False)
    preferences = var(Preferences(), init=False)
    work = var(BackgroundWork(), init=False, always_update=True)
    state: var[DashboardState] = var(None, init=False)  # type: ignore[arg-type]
    palette: var[Palette] = var(None, init=False)  # type: ignore[arg-type]

    # `Dashboard.on_load` creates these three, once the event loop runs.
    background: Background
    keyboard: Keyboard
    watcher: StateWatcherProtocol

    def __init__(self, setup: Setup, terminal: Terminal | None) -> None:
        super().__init__(terminal)
        self.setup, self.feeds, self.settings = setup, setup.feeds, setup.settings
        self.playback_feed: Feed | None = None
        self.theme_names: list[str] = []
        self.last_tried_theme: str | None = None
        self._is_message_shown = False

    @property
    def page_name(self) -> str:
        """Return the name of the page that is shown. Dialogs have no name, and are skipped."""
        return next((screen.name for screen in reversed(self.screen_stack) if screen.name), "overview")

    def show_page(self, name: str) -> None:
        """Close any open pages and dialogs, and show the named page."""
        while len(self.screen_stack) > 1:
            self.pop_screen()
        if name != "overview":
            self.push_screen(name)

    def controls(self, *, to_act: bool = True) -> Controls:
        """Return the object that acts on this machine's cards, or raise GputuiError to say why acting is disabled.

        Pass `to_act=False` for an operation that changes nothing, and so is allowed in read-only mode.
        """
        if self.playback_feed:
            raise GputuiError("That key is disabled while you view the history. Press Esc to return to now.")
        if self.setup.is_view_only:
            raise GputuiError("That key is disabled in a browser, since anyone can open this page.")
        if self.setup.controls is None:
            raise GputuiError("That key is disabled, since the dashboard is not showing this machine's live readings.")
        if to_act and self.settings.readonly:
            raise GputuiError("That key is disabled in read-only mode.")
        return self.setup.controls

    def show_message(self, text: str, severity: SeverityLevel = "information") -> None:
        """Show a notification in place of any earlier one. The next key dismisses it."""
        self.clear_notifications()
        self.notify(" ".join(text.split()), severity=severity, markup=False)
        self._is_message_shown = True

    def report_from_thread(self, text: str) -> None:
        """Show a message from work that runs in another thread, as a sentence."""
        self.background.call_soon(partial(self.show_message, sentence(text)))

    def report_error(self, text: str) -> None:
        """Show an error in the open dialog, or as a notification if no dialog is open."""
        if show_error := getattr(self.screen, "show_error", None):
            show_error(text)
        else:
            self.show_message(text, "error")
