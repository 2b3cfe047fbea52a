"""Tells how old a host's readings are, and whether a silence is the host's doing or this machine's own."""

import threading
import time
from collections.abc import Callable
from math import inf

from gputui.base import clock
from gputui.model.snapshot import Snapshot

MIN_PAUSE_S = 1.5  # a longer gap between two looks at the clock means that gputui or this machine was suspended
MAX_GRACE_S = 45  # after a long sleep, the network may need this long to come back
CLOCK_DRIFT = 0.001  # how fast two clocks may move apart


class LinkTiming:
    """The timing of one host's stream. Call `check` about once a second. Any thread may call any method.

    It uses the time of day, because the monotonic clock stands still while a laptop sleeps.
    """

    def __init__(self, now_s: Callable[[], float] = time.time) -> None:
        self._now_s, self._lock = now_s, threading.Lock()
        self._checked_s = self._read_s = now_s()
        self._awake_s = 0.0  # the time that has passed, without this process's pauses
        self._silent_from_s = 0.0
        self._excused_until_s = -inf
        self._best_delay_s = self._host_time_s = inf

    def check(self) -> float:
        """Notice whether this process has been suspended, and return the time for which it has been awake."""
        with self._lock:
            earlier_s, self._checked_s = self._checked_s, self._now_s()
            if (gap_s := self._checked_s - earlier_s) > MIN_PAUSE_S:
                self._excused_until_s = max(self._excused_until_s, self._awake_s + min(MAX_GRACE_S, 2 * gap_s))
                self._silent_from_s = max(self._silent_from_s, self._awake_s)
            else:
                self._awake_s += max(0, gap_s)
            return self._awake_s

    @property
    def is_resuming(self) -> bool:
        """Return whether this process was suspended a moment ago, and has had no fresh readings since."""
        return self.check() < self._excused_until_s

    @property
    def silent_s(self) -> float:
        """Return for how long new readings have been awaited."""
        return self.check() - self._silent_from_s

    @property
    def age_s(self) -> float:
        """Return the time since the host took the latest snapshot that has arrived."""
        return max(0, self._now_s() - self._read_s)

    def await_readings(self, after_s: float = 0) -> None:
        """Count silence anew, starting `after_s` from now. With infinity, no silence is counted."""
        self._silent_from_s = self.check() + after_s

    def forget_host_clock(self) -> None:
        self._best_delay_s = self._host_time_s = inf

    def delay_s(self, snapshot: Snapshot) -> float:
        """Return how old a snapshot is as it arrives.

        A host that does not pace its stream gives only its own time. Then the quickest snapshot so far is taken to have
        had no delay, and the others are compared with it.
        """
        if snapshot.receiver_time_s is not None:
            return max(0, self._now_s() - snapshot.receiver_time_s)
        earlier_s, self._host_time_s = self._host_time_s, clock.epoch_s(snapshot.time)
        delay_s, passed_s = self._now_s() - self._host_time_s, self._host_time_s - earlier_s
        is_set_back = passed_s <= 0
        self._best_delay_s = delay_s if is_set_back else min(delay_s, self._best_delay_s + CLOCK_DRIFT * passed_s)
        return delay_s - self._best_delay_s

    def record_arrival(self, delay_s: float, *, is_fresh: bool) -> None:
        self._read_s = self._now_s() - delay_s
        if is_fresh:
            self.check()
            self._excused_until_s = -inf
