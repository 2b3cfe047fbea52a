"""The dashboard's initial settings and state, which are prepared before Textual is imported."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from gputui.base.errors import GputuiError
from gputui.controls.base import Controls
from gputui.feeds.feed import Feed
from gputui.feeds.local import LocalFeed
from gputui.render.palette import Palette
from gputui.store import config, preferences
from gputui.store.config import Settings
from gputui.store.preferences import Preferences
from gputui.system import SYSTEM
from gputui.ui.state import BackgroundWork, DashboardState, Fleet, View


class Setup:
    def __init__(
        self, feeds: Sequence[Feed], settings: Settings, *, has_theme_flag: bool = False, is_served: bool = False
    ) -> None:
        """Load the preferences and the theme. Raise GputuiError if the configured theme is broken."""
        self.feeds, self.settings, self._has_theme_flag = feeds, settings, has_theme_flag
        self.fleet = Fleet.of(len(feeds), getattr(feeds[0], "interval_s", settings.interval_s))
        self.notices: list[str] = []
        # A page in a browser has no password, so whoever opens it may look, but must not get this user's rights.
        self.is_view_only = is_served and feeds[0].is_real
        self.saves_preferences = feeds[0].is_real and not is_served
        self.preferences = self._load_preferences()
        self.palette = self._first_palette()
        # The local controls are imported only after the first readings have been drawn.
        is_here = not self.is_view_only and (isinstance(feeds[0], LocalFeed) or self.controls is not None)
        # The modes decide which keys are offered. "here": the cards can be controlled from this process. "act": keys
        # may change them. "hosts": several hosts are shown. "history": this machine's history covers the cards.
        # "replay": the readings are played back. The app adds "past" while it shows the history.
        modes = {"here": is_here, "act": is_here and not settings.readonly, "hosts": len(feeds) > 1}
        modes["history"] = feeds[0].has_history
        self.modes = frozenset(mode for mode, is_on in (modes | {"replay": not feeds[0].is_live}).items() if is_on)
        self.has_job_control = SYSTEM.has_job_control and SYSTEM.is_terminal(sys.stdin)

    @cached_property
    def controls(self) -> Controls | None:
        return None if self.is_view_only else _controls(self.feeds[0])

    def _load_preferences(self) -> Preferences:
        try:
            return preferences.load() if self.saves_preferences else Preferences()
        except GputuiError as error:
            self.saves_preferences = False  # saving would overwrite the unreadable file
            self.notices.append(f"your view settings will not be saved: {error}")
            return Preferences()

    def _first_palette(self) -> Palette:
        """Return the palette of the theme last chosen with T, unless --theme or a changed config overrides it."""
        chosen = self.preferences
        if chosen.theme and chosen.configured_theme == self.settings.theme and not self._has_theme_flag:
            try:
                return Palette.for_terminal(self.settings, chosen.theme)
            except GputuiError as error:
                self.notices.append(f"cannot use the theme that you last chose: {error}")
        return Palette.for_terminal(self.settings)

    def configured_theme(self) -> str | None:
        """Return the configured theme, ignoring --theme, or None if the config is broken. This may read the disk."""
        with suppress(GputuiError):
            return config.load().theme if self._has_theme_flag else self.settings.theme
        return None

    @property
    def state(self) -> DashboardState:
        return DashboardState(self.fleet, View(), self.preferences, BackgroundWork(notices=self.notices), self.modes)

    def after_first_frame(self) -> None:
        """Start loading the history and probing OpenCL, which are put off until the screen has first been drawn."""
        if isinstance(feed := self.feeds[0], LocalFeed):
            feed.load_history()
            if self.settings.opencl:
                feed.monitor.want_opencl()


def _controls(feed: Feed) -> Controls | None:
    """Return the object that acts on the cards that `feed` shows, or None for a replay or a remote host."""
    if isinstance(feed, LocalFeed):
        from gputui.controls.local import LocalControls

        return LocalControls(feed.monitor)
    if feed.is_real:
        return None
    from gputui.controls.demo import DemoControls
    from gputui.feeds.demo.feed import DemoFeed

    return DemoControls(feed) if isinstance(feed, DemoFeed) else None
