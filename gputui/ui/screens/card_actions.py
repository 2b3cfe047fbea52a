"""The keys that act on cards, processes, hosts and replays. Each action's module is imported on first use."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING

from textual.screen import Screen

from gputui.ui.base_app import BaseApp

if TYPE_CHECKING:
    from gputui.feeds.replay import ReplayFeed
    from gputui.ui.actions.menu import Subject

SEEK_S, SEEK_FRACTION = 60, 0.1


class CardActions(Screen[None]):
    if TYPE_CHECKING:
        app: BaseApp

    @property
    def subject(self) -> "Subject":
        """Return the kind of row that the cursor is on, or None if the page has no cursor."""
        return None

    def _open_text_dialog(self, opening: Awaitable[None]) -> None:
        """Run an action that opens a prompt.

        If the action fails, show the error in a dialog that ignores typed text.
        """
        from gputui.ui.dialogs.refusal import show_refusal_as_dialog

        self.app.background.spawn_for_key(show_refusal_as_dialog(self.app, opening))

    def action_mask(self) -> None:
        from gputui.ui.actions import masks

        self.app.background.spawn_for_key(masks.toggle(self.app))

    def action_mask_menu(self) -> None:
        from gputui.ui.actions import masks

        self._open_text_dialog(masks.menu(self.app))

    def action_label(self) -> None:
        from gputui.ui.actions import masks

        self._open_text_dialog(masks.label(self.app))

    def action_launch(self) -> None:
        from gputui.ui.actions import launch

        self._open_text_dialog(launch.ask(self.app))

    def action_copy_settings(self) -> None:
        from gputui.ui.actions import launch

        self.app.background.spawn_for_key(launch.copy(self.app))

    def action_stress(self) -> None:
        from gputui.ui.actions import stress

        self.app.background.spawn_for_key(stress.toggle(self.app))

    def action_check(self) -> None:
        from gputui.ui.actions import check

        self.app.background.spawn_for_key(check.show_or_start(self.app))

    def action_check_with_options(self) -> None:
        from gputui.ui.actions import check

        self._open_text_dialog(check.ask_for_options(self.app))

    def action_reserve(self) -> None:
        from gputui.ui.actions import reservations

        self._open_text_dialog(reservations.ask(self.app))

    def action_release(self) -> None:
        from gputui.ui.actions import reservations

        self.app.background.spawn_for_key(reservations.release(self.app))

    def action_clear_faults(self) -> None:
        from gputui.ui.actions import faults

        self.app.background.spawn_for_key(faults.ask_to_clear(self.app))

    def action_queue(self) -> None:
        from gputui.ui.actions import queueing

        self._open_text_dialog(queueing.ask(self.app))

    def action_signal(self) -> None:
        from gputui.ui.actions import processes

        self.app.background.spawn_for_key(processes.ask_for_signal(self.app, is_chosen=self.subject == "process"))

    def action_pause_process(self) -> None:
        from gputui.ui.actions import processes

        self.app.background.spawn_for_key(processes.ask_to_pause(self.app, is_chosen=self.subject == "process"))

    def action_menu(self) -> None:
        from gputui.ui.actions import menu

        self.app.background.spawn_for_key(menu.show(self.app, self, self.subject))

    def action_diagnose(self) -> None:
        from gputui.ui.actions import doctor

        self.app.background.spawn_for_key(doctor.diagnose(self.app))

    def action_retry(self) -> None:
        """Probe the OpenCL drivers again. Some pages override this to retry their own work."""
        with self.app.background.reporting_errors():
            self.app.controls(to_act=False).ask_opencl()
            self.app.work = self.app.work._replace(numbers=None)
            self.app.show_message("Checking the OpenCL drivers again.")

    def action_visit_host(self) -> None:
        from gputui.ui.actions import hosts

        self.app.background.spawn_for_key(hosts.visit(self.app))

    def action_go_to_time(self) -> None:
        from gputui.ui.actions import history

        self._open_text_dialog(history.ask_for_time(self.app))

    def action_record(self) -> None:
        from gputui.ui.actions import history

        self.app.background.spawn_for_key(history.record(self.app))

    def action_stop_recording(self) -> None:
        from gputui.ui.actions import history

        self.app.background.spawn_for_key(history.stop_recording(self.app))

    @property
    def _replay(self) -> "ReplayFeed":
        from gputui.feeds.replay import ReplayFeed

        feed = self.app.playback_feed or self.app.feeds[0]
        assert isinstance(feed, ReplayFeed)
        return feed

    def action_pause(self) -> None:
        self._replay.toggle_pause()

    def action_step(self, direction: int) -> None:
        self._replay.step(direction)

    def action_speed(self, direction: int) -> None:
        self._replay.change_speed(direction)

    def action_seek(self, direction: int) -> None:
        self._replay.seek(direction * SEEK_S)

    def action_seek_tenth(self, direction: int) -> None:
        self._replay.seek_share(direction * SEEK_FRACTION)

    def action_next_event(self) -> None:
        self._replay.next_event()
