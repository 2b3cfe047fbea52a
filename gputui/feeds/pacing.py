"""Paces a host's stream of snapshots, and gives each snapshot its age on the receiver's clock.

The receiver asks for each snapshot with a line that holds its own time. The host sends nothing unasked, so snapshots
cannot pile up on a slow link. It returns that time, plus how much later it took the snapshot. The two clocks are never
compared, and the age errs only on the old side, by the time that the request took to arrive.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import isfinite
from queue import Empty

from gputui.base.records import replace
from gputui.model.snapshot import Snapshot
from gputui.process import threads
from gputui.process.inbox import Inbox

FLAG = "--paced"
READY = "gputui:ready"  # the line with which the host says that it listens for requests
MAX_REQUEST_BYTES = 100
MAX_UNASKED_S = 600  # a host that sends nothing would never notice that the connection is dead


def request() -> str:
    return repr(time.time())


class Pacer:
    """The host's side. It reads the requests from stdin."""

    def __init__(self) -> None:
        self._offsets: Inbox[float | None] = Inbox()  # from this host's monotonic clock to the receiver's clock
        threads.start("reading requests", self._listen)

    def _listen(self) -> None:
        try:
            # An unbuffered file, since a daemon thread must not hold the lock of sys.stdin when Python exits.
            with suppress(OSError), open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as requests:
                while line := requests.readline(MAX_REQUEST_BYTES):
                    with suppress(ValueError):
                        if isfinite(asked_at_s := float(line)):
                            self._offsets.put(asked_at_s - time.monotonic())
        finally:
            self._offsets.put(None)

    def asked_for(self, snapshots: Iterable[Snapshot], wait_s: float) -> Iterator[Snapshot]:
        """Yield the snapshots that are asked for within `wait_s` of being taken, and drop the others.

        If stdin is closed, as under `docker exec` without -i, nothing can be asked for, and all are yielded.
        """
        is_paced, sent_at = True, time.monotonic()
        for snapshot in snapshots:
            taken_at = time.monotonic()
            try:
                offset_s = self._offsets.get(wait_s) if is_paced else None
            except Empty:
                if taken_at - sent_at > MAX_UNASKED_S:
                    return
                continue
            is_paced, sent_at = offset_s is not None, taken_at
            yield snapshot if offset_s is None else replace(snapshot, receiver_time_s=taken_at + offset_s)
