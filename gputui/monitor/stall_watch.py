"""Watches one running program for signs of progress: work on its cards, CPU use, I/O and a moving stack."""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from functools import partial

from gputui.model.device import Device
from gputui.model.inspection import Counters, Stacks, Stall, Waits
from gputui.monitor.profiler import family_counters, watch_for_return
from gputui.process import threads
from gputui.sources import nccl, process_activity
from gputui.sources.descendants import Descendants
from gputui.sources.stacks.client import StackClient
from gputui.why import progress
from gputui.why.progress import Sign
from gputui.why.stall import CardWork, Look, ProcessLook, StallTimer

MIN_PERIOD_S, MAX_PERIOD_S = 0.5, 5  # between readings of the processes' counters
MAX_BLIND_S = 30  # a longer gap means that the watching process was suspended, and may have missed work on the cards
MIN_WATCH_S, MAX_WATCH_S = 3, 60  # a silent loop of idle kernels that each run for longer than this seems stalled
LOOK_TIMEOUT_S = 60
MAX_PROCESSES, SAMPLES, SAMPLE_PAUSE_S = 24, 4, 0.05


def _may_have_returned(processes: Sequence[ProcessLook], seconds: float) -> bool:
    ends_at = time.monotonic() + seconds
    while all(watch_for_return(process.samples[-1]) is False for process in processes):
        if time.monotonic() > ends_at:
            return False
        time.sleep(SAMPLE_PAUSE_S / 10)
    return True


def _look(names: Mapping[int, str], on_cards: Collection[int], spinning: Collection[int], watch_s: float) -> Look:
    """Read the stacks and waits of the processes, whose names are given by PID.

    The `spinning` ones are watched for about `watch_s`, to see whether they come back from their wait for the card.
    """
    pids = sorted(names, key=lambda pid: pid not in on_cards)[:MAX_PROCESSES]
    samples: dict[int, list[Stacks]] = {pid: [] for pid in pids}
    with StackClient() as client:
        for _ in range(SAMPLES):
            for pid, own in samples.items():
                if not own or own[-1].error in (None, "unreadable"):
                    own.append(client.read(pid))
            time.sleep(SAMPLE_PAUSE_S)
    processes = [
        ProcessLook(pid, names[pid], [one for one in own if not one.error] or own, process_activity.waits(pid))
        for pid, own in samples.items()
    ]
    status = next(filter(None, map(nccl.status, on_cards)), None) if spinning else None
    waiting = [process for process in processes if process.pid in spinning]
    may_have_returned = bool(waiting) and _may_have_returned(waiting, watch_s)
    # Ranks that disagree twice in the same way are stuck, even if one of them polls or cannot be watched.
    is_deadlocked = status and status.counts and status == nccl.status(status.pid)
    return Look(processes, on_cards, bool(spinning), status, may_have_returned and not is_deadlocked)


def _look_without_stacks(names: Mapping[int, str], work: CardWork) -> Look:
    processes = [
        ProcessLook(pid, name, [Stacks(pid, error="unreadable")], Waits(process_activity.wait_channels(pid)))
        for pid, name in list(names.items())[:MAX_PROCESSES]
    ]
    return Look(processes, work.pids, bool(work.spinning))


class StallWatch:
    """Follows the descendants of a process. Call `add` about once a second. Stacks are read in another thread."""

    def __init__(self, root_pid: int, given: Collection[str], threshold_s: float) -> None:
        """Start watching. `given` has the ids of the program's cards. It is stalled after `threshold_s` of quiet."""
        self._root_pid, self._given, self._tree = root_pid, given, Descendants(root_pid)
        self.period_s = min(MAX_PERIOD_S, max(MIN_PERIOD_S, threshold_s / 10))
        self._checked_at = self._added_at = time.monotonic()
        self._timer, self._work = StallTimer(threshold_s, self._checked_at), CardWork()
        self._counters: dict[int, Counters] | None = None
        self._looking: Future[Look] | None = None
        self._look_began_at = self._checked_at
        self._is_confirming, self._watch_s = False, min(MAX_WATCH_S, max(MIN_WATCH_S, threshold_s / 10))
        self.other_cards: list[Device] = []  # the cards that the program uses now, although they were not given to it

    @property
    def quiet_s(self) -> float:
        """Return the time for which the program has been seen to make no progress."""
        return max(0, self._timer.quiet_s(self._checked_at))

    @property
    def quiet_since_s(self) -> float:
        """Return the Unix time of the last sign of progress."""
        return time.time() - self._timer.quiet_s(time.monotonic())

    @property
    def stall(self) -> Stall | None:
        return self._timer.stall

    def restart(self) -> None:
        """Count the quiet time from now, as when the program is paused."""
        self._timer.add_sign(Sign.STRONG, time.monotonic())

    def add(self, cards: Sequence[Device]) -> None:
        pids, now = self._tree.pids_on(cards), time.monotonic()
        self._work.add(cards, pids, self._given)
        if now - self._added_at > MAX_BLIND_S:
            self.restart()
        self._added_at = now
        others = (card for card in cards if self._given and card.id not in self._given)
        self.other_cards = [
            card for card in others if any(one.pid in pids and one.kind == "compute" for one in card.processes)
        ]
        # The counters are not read during a look, since the process that reads stacks may be a descendant too.
        if now - self._checked_at < self.period_s:
            return
        if self._looking and self._looking.done():
            looking, self._looking = self._looking, None
            self._check(now, looking.result())
        elif not self._looking or now - self._look_began_at > self._watch_s + LOOK_TIMEOUT_S:
            self._check(now, None)

    def _check(self, now: float, look: Look | None) -> None:
        seconds, work, before = now - self._checked_at, self._work, self._counters
        self._checked_at, self._work, self._counters = now, CardWork(), None
        if work.has_worked:
            self._timer.add_sign(Sign.STRONG, now)
            return
        self._counters = after = {
            pid: one for pid, one in family_counters(self._root_pid).items() if pid != os.getpid()
        }
        sign = Sign.STRONG if before is None else progress.sign_between(before, after, seconds, work.spinning)
        self._timer.add_sign(sign, now)
        if look and sign is not Sign.STRONG:
            self._timer.add_look(look, now, confirms=self._is_confirming)
        elif self._timer.needs_look(now, 2 * self.period_s):
            names = {pid: one.name for pid, one in after.items() if not progress.BYSTANDERS.match(one.name)}
            self._is_confirming = self._timer.needs_confirmation(now)
            if self._looking:  # reading the memory of a process that is stuck in a driver can block for ever
                self._timer.add_look(_look_without_stacks(names, work), now, confirms=self._is_confirming)
                return
            watch_s, self._look_began_at = self._watch_s if self._is_confirming else 0, now
            self._looking = threads.run_in_background(partial(_look, names, work.pids, work.spinning, watch_s))
