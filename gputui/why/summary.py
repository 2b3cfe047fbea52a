"""Summarises what a whole job did on a card."""

from collections import Counter
from collections.abc import Collection, Mapping

from gputui.base.records import Record
from gputui.model.availability import compute_processes
from gputui.model.device import Device
from gputui.why.explanation import MIN_READINGS, Explanation, explain, is_read
from gputui.why.gathering import signals_of
from gputui.why.judgement import CAUSES, Judgement, Reason, judge
from gputui.why.signals import NOTHING_RUNS, Signals, Tally

PERIOD_S = 3  # each period is diagnosed separately, since a mean over a job's phases would describe none of them


class CardSummary(Record):
    explanation: Explanation  # explains the bottleneck that lasted longest
    cause_percent: float | None  # the share of the time for which that bottleneck applied
    means: dict[str, float]  # over the whole job
    peak_memory_bytes: int | None
    energy_j: float | None  # used by the whole card
    is_energy_estimated: bool = False  # estimated from power readings, because the card has no energy counter
    was_seen: bool = True  # False if the job's processes were not seen; the values then cover all of the card's work


class Summary(Record):
    duration_s: float
    devices: tuple[CardSummary, ...]


class JobTally:
    """Accumulates one card's readings, from the last one before a job to the first one after it."""

    def __init__(self, card: Device, now_s: float) -> None:
        self._card, self._read_s, self._period_ends_s = card, now_s, now_s + PERIOD_S
        self._whole, self._period = Tally(), Tally()
        self._by_reason: dict[Reason, Tally] = {}
        self._readings = Counter[Reason]()
        self._peak_bytes: int | None = None
        self._energy_j: float | None = None
        self._is_estimated = self._was_seen = False

    def add_energy(self, card: Device, now_s: float) -> None:
        if not is_read(card):
            return
        before_j, now_j = self._card.energy_j, card.energy_j
        if before_j is not None and now_j is not None and now_j >= before_j:
            self._energy_j = (self._energy_j or 0) + now_j - before_j
        elif card.power_w is not None:
            self._energy_j, self._is_estimated = (self._energy_j or 0) + card.power_w * (now_s - self._read_s), True
        self._card, self._read_s = card, now_s

    def skip(self, card: Device, now_s: float) -> None:
        """Leave out the energy that the card has used since the previous reading."""
        self._card, self._read_s = card if is_read(card) else self._card, now_s

    def add(self, card: Device, now_s: float, main_pids: Mapping[str, int], pids: Collection[int]) -> None:
        """Add one reading of the card. `pids` are the job's processes.

        In a container the driver may report different PIDs, and then all of the card's work is attributed to the job.
        """
        if not is_read(card):
            return
        self.add_energy(card, now_s)
        own = [process for process in card.processes if process.pid in pids]
        sizes = [process.memory_bytes for process in own if process.memory_bytes is not None]
        may_be_unseen = not card.processes_readable or any(process.outside for process in card.processes)
        may_be_unseen |= card.availability == "busy" and not compute_processes(card)
        self._was_seen |= bool(own)
        is_there = bool(own) or may_be_unseen
        if (held_bytes := sum(sizes) if sizes else card.memory_used_bytes if is_there else 0) is not None:
            self._peak_bytes = max(self._peak_bytes or 0, held_bytes)
        signals = (
            signals_of(card, main_pids, pids if own else None)
            if is_there or not compute_processes(card)
            else NOTHING_RUNS
        )
        self._whole.add(signals)
        self._period.add(signals)
        if now_s >= self._period_ends_s:
            self._end_period()
            self._period_ends_s = now_s + PERIOD_S

    def _end_period(self) -> None:
        if self._period.count >= MIN_READINGS:
            reason = judge(means := self._period.means).reason
            self._by_reason.setdefault(reason, Tally()).add(means)
            self._readings[reason] += self._period.count
        self._period = Tally()

    def summary(self) -> CardSummary:
        """Summarise the job so far, with its longest-lasting bottleneck. "Idle" is chosen only if it did no work."""
        self._end_period()
        by_cause = Counter[str]()
        for reason, count in self._readings.items():
            by_cause[CAUSES[reason]] += count
        result, signals, cause_percent = Judgement("unread"), Signals(), None
        if by_cause:
            reason = max(
                self._readings,
                key=lambda candidate: (
                    candidate != "idle",
                    CAUSES[candidate] != "idle-holder",
                    by_cause[CAUSES[candidate]],
                    self._readings[candidate],
                ),
            )
            signals, cause_percent = (
                self._by_reason[reason].means,
                round(100 * by_cause[CAUSES[reason]] / by_cause.total()),
            )
            result = judge(signals)._replace(reason=reason)
        means = self._whole.means.known()
        energy_j = self._energy_j and round(self._energy_j, 1)
        explanation = explain(self._card, result, signals)
        return CardSummary(
            explanation, cause_percent, means, self._peak_bytes, energy_j, self._is_estimated, self._was_seen
        )
