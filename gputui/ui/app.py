"""The Textual app, which connects the sources of readings, the keyboard and the pages to the state in `BaseApp`."""

import gc
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.screen import Screen

from gputui.base.errors import GputuiError
from gputui.render import theme
from gputui.render.palette import Palette
from gputui.store import preferences as stored
from gputui.store.preferences import Preferences
from gputui.system import SYSTEM
from gputui.ui import keys, screens, themes
from gputui.ui.background import Background
from gputui.ui.base_app import BaseApp
from gputui.ui.fleet_updater import FleetUpdater
from gputui.ui.keyboard import Keyboard, KeyOrPaste
from gputui.ui.screens.overview import Overview
from gputui.ui.screens.page import Page
from gputui.ui.setup import Setup
from gputui.ui.state import BackgroundWork, DashboardState
from gputui.ui.state_watcher import StateWatcher
from gputui.ui.terminal.modes import Terminal
from gputui.ui.update_queue import UpdateQueue

PLAYBACK_MODES = frozenset({"replay", "history", "past"})
# A periodic full repaint clears text that the kernel or `wall` wrote over the screen. At this period, repaints are half
# of an idle dashboard's output.
REPAINT_S = 120


class Dashboard(BaseApp, inherit_bindings=False):
    CSS_PATH = "dashboard.tcss"
    SCREENS: ClassVar = screens.BY_NAME
    BINDINGS: ClassVar[list[BindingType]] = [Binding(*binding, priority=True) for binding in keys.bindings("app")]
    ALLOW_SELECT = False
    NOTIFICATION_TIMEOUT = 6

    def __init__(self, setup: Setup, updates: UpdateQueue, terminal: Terminal | None = None) -> None:
        super().__init__(setup, terminal)
        self._updates = updates
        self.animation_level = "none"
        self._saves_preferences = setup.saves_preferences
        self._glyph_filters = [themes.PlainGlyphs(setup.palette)] if setup.palette.has_few_glyphs else []
        self.register_theme(themes.textual_theme(setup.palette))
        self.set_reactive(Dashboard.theme, themes.NAME)
        self.stylesheet.set_variables(self.get_css_variables())
        self.set_reactive(Dashboard.palette, setup.palette)
        self.set_reactive(Dashboard.preferences, setup.preferences)
        self.set_reactive(Dashboard.work, BackgroundWork(notices=setup.notices))

    def on_load(self) -> None:
        self._updates.divert(None)
        self.set_reactive(Dashboard.fleet, self.setup.fleet)
        self.set_reactive(Dashboard.state, self._current_state())
        self.background = Background(self.report_error, self.show_message)
        self.keyboard = Keyboard(self, self.background.wait_for_key_tasks)
        self.watcher = StateWatcher(self, self.setup.controls)

    def get_default_screen(self) -> Screen[None]:
        return Overview()

    def on_mount(self) -> None:
        if self.terminal:
            self.terminal.ask_to_exit = partial(self.background.call_soon, self.exit)
        self._updates.report_error = lambda text: self.background.call_soon(partial(self.show_message, text, "warning"))
        FleetUpdater(self, self._updates).start()
        self.set_interval(REPAINT_S, self.repaint)

    def on_ready(self) -> None:
        self.run_worker(self.keyboard.run(self._deliver), "the keyboard")
        gc.freeze()
        gc.enable()
        self.setup.after_first_frame()

    def on_unmount(self) -> None:
        self.background.has_ended = True
        if self.playback_feed:
            self.playback_feed.close()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._glyph_filters]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        from gputui.ui import commands

        return commands.page_commands(screen) if isinstance(screen, Page) else ()

    async def on_event(self, event: events.Event) -> None:
        """Queue keys and pastes, so that each waits for the previous one's effect. Handle other events at once."""
        if isinstance(event, KeyOrPaste) and not event.is_forwarded:
            self.keyboard.add(event)
        else:
            await super().on_event(event)

    async def _deliver(self, event: KeyOrPaste) -> None:
        """Dismiss any message that is showing, then pass a queued key or paste to Textual."""
        if self._is_message_shown:
            self._is_message_shown = False
            self.clear_notifications()
        if not (isinstance(event, events.Paste) and "\n" in event.text):
            await super().on_event(event)
        elif self.screen.is_modal:  # joined, several commands would become one wrong command
            self.report_error("This field takes one line. To queue several commands, save them in a batch file.")

    def _current_state(self) -> DashboardState:
        if self.playback_fleet:
            return DashboardState(
                self.playback_fleet, self.view, self.preferences, BackgroundWork(usage=self.work.usage), PLAYBACK_MODES
            )
        return DashboardState(self.fleet, self.view, self.preferences, self.work, self.setup.modes)

    def watch_fleet(self) -> None:
        self.state = self._current_state()

    watch_playback_fleet = watch_view = watch_work = watch_fleet

    def watch_preferences(self, before: Preferences, after: Preferences) -> None:
        self.state = self._current_state()
        if self._saves_preferences:
            self.background.spawn_for_key(self._save_preferences(before, after))

    async def _save_preferences(self, before: Preferences, after: Preferences) -> None:
        try:
            await self.background.in_disk_thread(partial(stored.save_change, before, after))
        except GputuiError as error:
            self._saves_preferences = False
            self.show_message(f"Your view settings will not be saved: {error}", "warning")

    def watch_palette(self, palette: Palette) -> None:
        self.register_theme(themes.textual_theme(palette))
        self.mutate_reactive(Dashboard.theme)

    def action_repaint(self) -> None:
        self.repaint()

    def action_command_palette(self) -> None:
        if isinstance(self.screen, Page):
            self.background.spawn_for_key(self._open_palette())

    async def _open_palette(self) -> None:
        self.theme_names = list(await self.background.in_thread(theme.available))
        super().action_command_palette()

    def action_suspend_process(self) -> None:
        """Suspend gputui as a shell job, if there is a shell that can resume it.

        Textual's own action stops only this process, and does so even without job control, where nothing resumes it.
        """
        if self.setup.has_job_control:
            with self.suspend():
                SYSTEM.suspend_process_group()
