"""Samples the stacks and counters of the processes on the cards, while `why` watches those cards."""

import random
import threading
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from gputui.model.inspection import Counters, NcclStatus, Stacks
from gputui.process import threads
from gputui.sources import nccl, process_activity
from gputui.sources.stacks import client
from gputui.sources.stacks.client import StackClient
from gputui.sources.stacks.motion import MotionRequest
from gputui.system import SYSTEM
from gputui.system.process_stats import ThreadTimes
from gputui.why import progress
from gputui.why.observation import Observation

MAX_PROCESSES, MAX_FAMILY = 64, 512
WANTED_SAMPLES, MIN_PERIOD_S = 200, 0.02
MAX_FAILURES = 20  # in a row; a single read often fails because the stack changed meanwhile
BUSY_THREAD_SHARE = 0.3  # of a core
NCCL_PERIOD_S, WATCH_S = 2, 0.3


def family_counters(pid: int) -> dict[int, Counters]:
    """Return the counters of the process and its descendants, by PID."""
    found = {one: process_activity.counters(one) for one in SYSTEM.process_stats().family(pid, MAX_FAMILY)}
    return {one: counters for one, counters in found.items() if counters}


def watch_for_return(stacks: Stacks) -> bool | None:
    """Watch the process briefly, and return whether it came back from its wait for the card, or None if unknown."""
    thread = progress.thread_waiting_for_card(stacks, process_activity.wait_channels(stacks.pid))
    return thread is not None and client.has_returned(MotionRequest(stacks.pid, thread, WATCH_S))


@dataclass
class _Target:
    since_s: float
    counters: dict[int, Counters]
    thread_times: dict[int, ThreadTimes]
    samples: list[Stacks] = field(default_factory=list)
    failure: Stacks | None = None
    failure_count: int = 0
    has_returned: bool | None = None


class Profiler:
    """Reads stacks in a thread of its own, so that a slow or hung read delays no reading of a card."""

    def __init__(self, duration_s: float) -> None:
        self._period_s = max(MIN_PERIOD_S, duration_s / WANTED_SAMPLES)
        self._targets: dict[int, _Target] = {}
        self._is_over, self._client = threading.Event(), StackClient()
        self._nccl: dict[int, list[NcclStatus]] = {}  # by the PID that answered, its first and latest answers
        self._nccl_candidates: list[int] = []
        self._suspects: Collection[int] = ()

    def __enter__(self) -> "Profiler":
        threads.start("reading stacks", self._sample)
        threads.start("asking NCCL", self._ask_nccl)
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._client.__exit__()

    def add(self, pids: Iterable[int]) -> None:
        for pid in pids:
            if pid not in self._targets and len(self._targets) < MAX_PROCESSES and (found := family_counters(pid)):
                self._targets[pid] = _Target(time.monotonic(), found, SYSTEM.process_stats().thread_times(pid))

    def suspect(self, pids: Collection[int]) -> None:
        """Set the processes that may be stuck. Only while there are any is NCCL asked, and are stacks polled."""
        self._suspects, self._nccl_candidates = pids, list(self._targets) if pids else []

    def _sample(self) -> None:
        # Random pauses keep the samples from falling on the same phase of a periodic program.
        while not self._is_over.wait(random.uniform(0, self._period_s)):
            for pid, target in list(self._targets.items()):
                if target.failure_count < MAX_FAILURES and not self._is_over.is_set():
                    if (stacks := self._client.read(pid)).error:
                        target.failure = stacks
                        target.failure_count += 1 if stacks.error == "unreadable" else MAX_FAILURES
                    elif stacks.main:
                        target.samples.append(stacks)
                        target.failure_count = 0
                latest = target.samples[-1] if target.samples else target.failure
                if latest and pid in self._suspects and not (target.has_returned or self._is_over.is_set()):
                    target.has_returned = watch_for_return(latest)

    def _ask_nccl(self) -> None:
        while not self._is_over.wait(NCCL_PERIOD_S if any(own[1:] for own in self._nccl.values()) else 0.3):
            for pid in self._nccl_candidates:
                if status := nccl.status(pid):
                    self._nccl[pid] = [*self._nccl.get(pid, [])[:1], status]

    def nccl_answers(self) -> list[list[NcclStatus]]:
        """Return the first and the latest answer of each process that has a status port."""
        return list(self._nccl.values())

    def observe(self, pid: int) -> Observation | None:
        """Return what has been seen of the process so far, or None if it was not watched or has ended."""
        if not ((target := self._targets.get(pid)) and (counters := family_counters(pid))):
            return None
        seconds, waits = time.monotonic() - target.since_s, process_activity.waits(pid)
        ran_s = {
            id: times.ran_s - target.thread_times.get(id, ThreadTimes(0, 0)).ran_s
            for id, times in SYSTEM.process_stats().thread_times(pid).items()
        }
        samples = list(target.samples) or [target.failure or Stacks(pid, error="unreadable")]
        ids = [pid, *(thread.id for thread in samples[-1].threads)]
        busy = next((id for id in ids if ran_s.get(id, 0) >= BUSY_THREAD_SHARE * seconds), None)
        return Observation(
            pid, samples, target.counters, counters, seconds, waits, None if busy == pid else busy, target.has_returned
        )
