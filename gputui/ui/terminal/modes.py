"""Setting up the terminal before Textual starts, and exiting on a hang-up or a termination signal."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gputui.feeds.feed import Feed
from gputui.process import threads
from gputui.render.painter import Painter
from gputui.system import SYSTEM

ALTERNATE_SCREEN = "\x1b[?1049h"
ENTER_SCREEN, LEAVE_SCREEN = f"{ALTERNATE_SCREEN}\x1b[?25l", "\x1b[0m\x1b[?1049l\x1b[?25h"
ERASE_IN_COLOUR = ("xterm", "tmux", "linux")  # others, such as GNU screen, erase to their default background
EXIT_TIMEOUT_S = 1
HANG_UP_STATUS = 129  # the status of a process killed by SIGHUP


class Terminal:
    """A context manager that switches the terminal to the alternate screen, and restores it afterwards."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._feeds = feeds
        self.painter = Painter(erases_in_colour=os.environ.get("TERM", "").startswith(ERASE_IN_COLOUR))
        self.is_taken = False  # true from `__enter__` until Textual takes over the terminal
        self.original_modes: Any = None
        self.ask_to_exit: Callable[[], object] = lambda: None

    def __enter__(self) -> "Terminal":
        self.original_modes = SYSTEM.take_terminal() if SYSTEM.is_terminal(sys.stdin) else None
        if self.original_modes is not None:
            threads.start("watching for a hang-up", self._await_hang_up)
            self.write(ENTER_SCREEN)
            self.is_taken = True
            for name in ("COLUMNS", "LINES"):  # Textual would prefer these to the real size, and they go stale
                os.environ.pop(name, None)
            for number in SYSTEM.termination_signals:
                signal.signal(number, lambda number, _: self._exit_on_signal(128 + number))
        return self

    def __exit__(self, *_: object) -> None:
        self.ask_to_exit = lambda: None
        if self.is_taken:
            self._restore()

    def _restore(self) -> None:
        SYSTEM.restore_terminal(self.original_modes)
        self.write(LEAVE_SCREEN)

    def size(self) -> tuple[int, int]:
        with suppress(OSError):
            columns, lines = os.get_terminal_size(1)
            return columns or 80, lines or 24
        return 80, 24

    def write(self, text: str) -> None:
        with suppress(OSError):
            sys.stdout.write(text)
            sys.stdout.flush()

    def _await_hang_up(self) -> None:
        """Exit the process when the terminal hangs up. Otherwise Textual would spin at the end of its input."""
        if SYSTEM.wait_for_hang_up():
            self._close_feeds()
            os._exit(HANG_UP_STATUS)

    def _exit_on_signal(self, status: int) -> None:
        """Ask the app to exit, and force the exit after EXIT_TIMEOUT_S.

        A stalled SSH connection can block the app forever, and a stress test that the dashboard started would then keep
        running.
        """
        self._close_feeds()
        forced_exit = threading.Timer(EXIT_TIMEOUT_S, os._exit, [status])
        forced_exit.daemon = True
        forced_exit.start()
        if self.is_taken:
            self._restore()
            os._exit(status)
        self.ask_to_exit()

    def _close_feeds(self) -> None:
        for feed in self._feeds:
            feed.close()
