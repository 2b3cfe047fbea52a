"""The implementation of `--time-limit` and `--bind`."""

import os
import threading
import time
from collections.abc import Callable, Collection, Sequence

from gputui.base import units
from gputui.model.device import Device
from gputui.process import threads, tree
from gputui.sources import pci, sysfs
from gputui.system import SYSTEM

MIN_WAIT_S = 0.05


def near_cores(cards: Sequence[Device]) -> frozenset[int]:
    """Return the CPUs that are local to the cards' NUMA nodes and that this process may use."""
    lists = (sysfs.read_text(f"{pci.devices_folder()}/{card.id}/local_cpulist") or "" for card in cards)
    near = [cores for text in lists for cores in units.parse_cores(text)]
    return frozenset(core for core in SYSTEM.usable_cores() if any(core in cores for cores in near))


def end_descendants(excluded: Collection[int]) -> None:
    """End all descendants of this process except `excluded`. Orphans are found only if this process adopts them."""
    tree.end(lambda: tree.descendants([os.getpid()], excluded))


class TimeLimit:
    """A timer that ends this process's descendants when the limit is reached.

    Create it after signals have been blocked, so that its thread receives none.
    """

    def __init__(self, limit_s: float, excluded: Callable[[], Collection[int]], paused_s: Callable[[], float]) -> None:
        """Start the timer. `paused_s` returns the total time so far that does not count."""
        self.was_reached, self._paused_s = False, paused_s
        self._limit_s, self._excluded, self._is_over = limit_s, excluded, threading.Event()
        self._thread = threads.start("keeping the time limit", self._enforce)

    def _enforce(self) -> None:
        ends_at = time.monotonic() + self._limit_s
        while (left_s := ends_at + self._paused_s() - time.monotonic()) > 0:
            if self._is_over.wait(max(left_s, MIN_WAIT_S)):
                return
        self.was_reached = True
        end_descendants(self._excluded())

    def finish(self) -> None:
        self._is_over.set()
        self._thread.join()
