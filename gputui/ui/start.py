"""Starts the dashboard. The first readings are drawn while Textual is still being imported."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from gputui.config import Settings
from gputui.monitor.feeds import Feed, LocalFeed, Update
from gputui.ui.terminal import Terminal
from gputui.view.board import Board
from gputui.view.frame import frame
from gputui.view.lines import Line
from gputui.view.palette import Palette

KEPT_UPDATES_A_HOST = 20  # a stalled terminal must not make memory grow
STARTING_SWITCH_S = 0.0005  # at Python's usual 5 ms, the import would hold up each step of the first reading


class Mailbox:
    """Carries updates from the feeds' threads to the app. Until there is one, they go to `early`."""

    def __init__(self, feeds: Sequence[Feed], early: Callable[[int, Update], None] | None = None) -> None:
        self.updates: deque[tuple[int, Update]] = deque(maxlen=KEPT_UPDATES_A_HOST * len(feeds))
        self.wake: Callable[[], object] = lambda: None
        self._early, self._lock = early, threading.Lock()
        for host, feed in enumerate(feeds):
            feed.start(partial(self._deliver, host))

    def _deliver(self, host: int, update: Update) -> None:
        with self._lock:
            if self._early and host == 0:
                self._early(host, update)
                return
        self.updates.append((host, update))
        self.wake()

    def end_early_delivery(self) -> None:
        with self._lock:
            self._early = None


def board_for(feeds: Sequence[Feed], settings: Settings) -> Board:
    board = Board(len(feeds), getattr(feeds[0], "interval_s", settings.interval_s))
    live = isinstance(feeds[0], LocalFeed)
    modes = {"live": live, "act": live and not settings.readonly, "hosts": len(feeds) > 1}
    board.modes = {mode for mode, on in (modes | {"replay": hasattr(feeds[0], "seek")}).items() if on}
    return board


def run(feeds: Sequence[Feed], settings: Settings, palette: Palette) -> int:
    board, shown = board_for(feeds, settings), list[Line]()

    def draw_early(host: int, update: Update) -> None:
        board.take(host, update)
        board.snapshots = (update.snapshot, *board.snapshots[1:])
        lines = frame(board, *terminal.size())
        terminal.write(terminal.painter.repaint(shown, lines, palette))
        shown[:] = lines

    usual_switch_s = sys.getswitchinterval()
    sys.setswitchinterval(STARTING_SWITCH_S)
    with Terminal(feeds) as terminal:
        mailbox = Mailbox(feeds, draw_early if terminal.is_taken else None)
        try:
            from gputui.ui.app import Dashboard

            app = Dashboard(board, mailbox, feeds, settings, palette, terminal)
        finally:
            mailbox.end_early_delivery()
        sys.setswitchinterval(usual_switch_s)
        app.run(mouse=False)
    return app.return_code or 0
