"""Measures how long a child waited for a CPU or a disk, so that a driver on a busy host is not reported as hung."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gputui.system.process_stats import ThreadTimes

SAMPLE_INTERVAL_S, MAX_SAMPLES = 0.25, 1000
MAX_STARVATION_S = 60  # the most by which these waits can extend a timeout
TOO_BUSY = "the host's CPU, memory or disk is too busy"


class SchedulerStats(NamedTuple):
    at: float
    ran_s: float  # the total of all the child's threads since it started
    waited_s: float
    disk_s: float  # how long at least one thread waited for a disk or for swap


class Starvation:
    """Measures a child's waits for the host. Samples are taken only while the child's reply is late."""

    def __init__(self, read_threads: Callable[[], Mapping[int, ThreadTimes]], now: Callable[[], float]) -> None:
        self._read_threads, self._now = read_threads, now
        self._threads: dict[int, ThreadTimes] = {}  # ended threads are kept, so that the sums never decrease
        self._samples = deque([SchedulerStats(now(), 0, 0, 0)], maxlen=MAX_SAMPLES)

    def _take_sample(self, now: float) -> None:
        """Read the child's threads, and add their totals to the samples.

        Linux does not time waits for a disk by default. So the whole time since the previous sample counts as such a
        wait if a thread is in one now, or has had a major page fault. A hung driver does neither.
        """
        previous, faults = self._samples[-1], sum(times.major_faults for times in self._threads.values())
        self._threads |= (living := self._read_threads())
        threads = self._threads.values()
        has_paged = sum(times.major_faults for times in threads) > faults
        waited_for_disk = has_paged or any(times.waits_for_disk for times in living.values())
        self._samples.append(
            SchedulerStats(
                now,
                ran_s=sum(times.ran_s for times in threads),
                waited_s=sum(times.waited_s for times in threads),
                disk_s=previous.disk_s + (now - previous.at if waited_for_disk else 0),
            )
        )

    def starved_s(self, last_s: float) -> float:
        """Return how many of the last `last_s` seconds the child lost by waiting for a CPU or a disk.

        Call this repeatedly while waiting for the child, because the samples are taken during these calls.
        """
        if last_s < SAMPLE_INTERVAL_S:
            return 0
        now = self._now()
        if now - self._samples[-1].at >= SAMPLE_INTERVAL_S:
            self._take_sample(now)
        # Linux counts a wait only when it ends, so a span much shorter than `last_s` could miss the wait.
        last = self._samples[-1]
        early = [sample for sample in self._samples if sample.at <= last.at - last_s / 2]
        if not early:
            return 0
        first = min(early, key=lambda sample: abs(now - last_s - sample.at))
        span_s = last.at - first.at
        # A child that got a whole core lost nothing, even if its own threads competed, as when a hung driver spins.
        waited_s = last.waited_s - first.waited_s + last.disk_s - first.disk_s
        lost_s = min(waited_s, span_s - (last.ran_s - first.ran_s))
        return last_s * max(0, lost_s) / span_s
