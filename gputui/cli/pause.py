"""The `pause` and `resume` commands, and the display of their progress."""

import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import TYPE_CHECKING

from gputui.cli import output
from gputui.pause.progress import Activity

if TYPE_CHECKING:
    from rich.progress import Progress

    from gputui.controls.pausing import PauseControl

QUIET_S = 0.5  # anything quicker needs no progress
LOG_EVERY_S = 5
INTERRUPTED = "interrupted. `gputui ps` shows what is paused; run the command again to finish, or resume to go on"


class ActivityDisplay:
    """Shows a progress bar in a terminal. Elsewhere it prints a line now and then."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._began_at, self._logged_at, self._logged = time.monotonic(), -inf, Activity("")

    def show(self, activity: Activity) -> None:
        if (now := time.monotonic()) - self._began_at < QUIET_S:
            return
        if sys.stderr.isatty():
            self._draw(activity)
        elif activity != self._logged and now - self._logged_at > LOG_EVERY_S:
            self._logged, self._logged_at = activity, now
            output.print_message(activity.text + ("" if activity.fraction is None else f": {activity.fraction:.0%}"))

    def _draw(self, activity: Activity) -> None:
        if not self._bar:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
            from rich.table import Column

            columns = TextColumn("{task.description}", markup=False, table_column=Column()), BarColumn(20)
            self._bar = Progress(
                *columns, TaskProgressColumn(), console=Console(stderr=True), transient=True, auto_refresh=False
            )
            self._bar.start()
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._bar.add_task(
            activity.text,
            total=None if activity.fraction is None else 100,
            completed=round(100 * (activity.fraction or 0)),
        )

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar, self._began_at = None, time.monotonic()

    def report(self, message: str) -> None:
        self.clear()
        output.print_message(message)


@contextmanager
def activity_display(if_interrupted: str) -> Iterator[ActivityDisplay]:
    display = ActivityDisplay()
    if suspend := getattr(signal, "SIGTSTP", None):  # Ctrl-Z would keep the machine's pause lock from other users
        signal.signal(suspend, lambda *_: None)
    try:
        yield display
    except KeyboardInterrupt:
        display.report(if_interrupted)
        raise
    finally:
        display.clear()


@contextmanager
def pause_control(arguments: Namespace) -> Iterator["PauseControl"]:
    from gputui.controls.pausing import PauseControl

    settings = output.settings_from(arguments, opencl=False)
    with activity_display(INTERRUPTED) as display, PauseControl(settings, display.report, display.show) as control:
        yield control


def main(arguments: Namespace) -> int:
    with pause_control(arguments) as control:
        control.pause_processes(arguments.pids, is_forced=arguments.force)
    return control.status


def resume(arguments: Namespace) -> int:
    with pause_control(arguments) as control:
        control.resume_processes(arguments.pids, waits=arguments.wait, is_forced=arguments.force)
    return control.status
