"""The dashboard's in-memory history of a host: graph values of cards and processes, and each card's bottleneck."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import nlargest
from math import ceil, inf, nan
from operator import attrgetter
from typing import TYPE_CHECKING

from gputui.base import clock
from gputui.model.device import Device
from gputui.model.readings import Process, Sample
from gputui.model.series import ACTIVITY_SERIES, CARD_SERIES
from gputui.model.snapshot import Snapshot
from gputui.monitor.time_series import Backfill, TimeSeries, mean

if TYPE_CHECKING:
    from gputui.why.judgement import Judgement
    from gputui.why.recent import RecentCauses

MAX_FILLED_TICKS = 2  # a reading that is a little late leaves no gap
MAX_PROCESSES = 100  # the processes with the most memory get a series, and so does `History.followed_pid`
BUSY_REASONS = ("compute", "memory", "stalls", "narrow-kernels")  # bottlenecks that are impossible at a load of 0
_activities = attrgetter(*ACTIVITY_SERIES.values())
PROCESS_SERIES: dict[str, Callable[[Process], float | None]] = {
    "load": lambda process: process.utilization_percent,
    "memory": lambda process: process.memory_bytes,
    "cpu": lambda process: process.cpu_percent,
    "ram": lambda process: process.host_memory_bytes,
}
SeriesKey = tuple[str, int | None]  # a card's id, with a PID for a process on it


class History:
    """The recent readings of one host's cards and processes."""

    def __init__(self, interval_s: float) -> None:
        self.interval_s = interval_s
        self.followed_pid: int | None = None
        self._series: dict[SeriesKey, TimeSeries] = {}
        self._tick_s = -inf
        self._recent: RecentCauses | None = None

    def clear(self) -> None:
        self._series, self._recent = {}, None

    @property
    def recent(self) -> "RecentCauses":
        if self._recent is None:
            from gputui.why.recent import RecentCauses  # imported late: not needed until a card is in use

            self._recent = RecentCauses()
        return self._recent

    def bottleneck_of(self, card: Device) -> "Judgement | None":
        """Return the card's performance bottleneck, or None if the diagnosis has not settled or is out of date."""
        limit = self._recent.steady(card.id) if self._recent and card.state == "ok" else None
        return None if limit and limit.reason in BUSY_REASONS and card.utilization_percent == 0 else limit

    def add(self, snapshot: Snapshot, *, fills_gap: bool = False) -> None:
        """Append a snapshot's readings.

        With `fills_gap`, fill the time since the last snapshot instead of leaving a gap.
        """
        now_s, ticks = clock.epoch_s(snapshot.time), 1
        if self._series and (elapsed_s := now_s - self._tick_s) >= 0:
            ticks = ceil(elapsed_s / self.interval_s - 0.7)  # an extra snapshot between ticks must not add a step
        self._tick_s = now_s if ticks else self._tick_s
        if (
            ticks
            and self._series
            and (self._recent or any(c.utilization_percent or c.processes for c in snapshot.cards))
        ):
            self.recent.add(snapshot)
        kept, fills_gap = {}, fills_gap or ticks <= MAX_FILLED_TICKS + 1
        for subject, names, values in self._readings(snapshot):
            time_series = kept[subject] = self._series.get(subject) or TimeSeries(names, self.interval_s, now_s)
            known = [nan if value is None else value for value in values]
            time_series.add(known, now_s, ticks, fills_gap=fills_gap)
        self._series = kept
        for card in snapshot.cards:
            self._add_activity(kept[card.id, None], card, now_s, ticks, fills_gap=fills_gap)

    def _add_activity(
        self, time_series: TimeSeries, card: Device, now_s: float, ticks: int, *, fills_gap: bool
    ) -> None:
        """Append the card's activity readings to a separate series, which is created only once the card is used."""
        if time_series.extra is None and not card.utilization_percent and not card.processes:
            return
        values = _activities(card.activity) if card.state == "ok" else [None] * len(ACTIVITY_SERIES)
        if time_series.extra is None and any(value is not None for value in values):
            time_series.extra = TimeSeries(ACTIVITY_SERIES, self.interval_s, now_s)
        if time_series.extra:
            time_series.extra.add(
                [nan if value is None else value for value in values], now_s, ticks, fills_gap=fills_gap
            )

    def _readings(self, snapshot: Snapshot) -> Iterable[tuple[SeriesKey, Iterable[str], list[float | None]]]:
        for device in snapshot.devices:
            values = [read(device) if device.state == "ok" else None for read in CARD_SERIES.values()]
            yield (device.id, None), CARD_SERIES, values
        listed = [(device, process) for device in snapshot.devices for process in device.all_processes]
        for device, process in nlargest(MAX_PROCESSES, listed, key=self._priority):
            values = [read(process) if device.state == "ok" else None for read in PROCESS_SERIES.values()]
            yield (device.id, process.pid), PROCESS_SERIES, values

    def _priority(self, listed: tuple[Device, Process]) -> float:
        return inf if listed[1].pid == self.followed_pid else listed[1].memory_bytes or 0

    def backfill(self, earlier: Mapping[SeriesKey, Backfill]) -> None:
        """Give each time series its function from `earlier`, which supplies values from before the first snapshot."""
        for subject in earlier.keys() & self._series.keys():
            self._series[subject].backfill(earlier[subject])

    def time_series(self, id: str, pid: int | None = None) -> TimeSeries:
        """Return the time series of card `id`, or of process `pid` on that card. It is empty if nothing is recorded."""
        return self._series.get((id, pid)) or TimeSeries(CARD_SERIES | PROCESS_SERIES, self.interval_s, 0)


def from_samples(series: Mapping[str, Sequence[Sample]]) -> Backfill:
    """Return a function that gives the mean of a driver's samples over any span of time.

    A driver samples at its own pace, so a span with no sample uses the next one, if that follows within a second.
    """

    def span_mean(samples: Sequence[Sample], start_s: float, end_s: float) -> float:
        later = sorted(sample for sample in samples if sample.epoch_s > start_s)
        inside = [sample.value for sample in later if sample.epoch_s <= end_s]
        return mean(inside or [sample.value for sample in later[:1] if sample.epoch_s < end_s + 1])

    def earlier(end_s: float, span_s: float) -> Mapping[str, float] | None:
        if not any(sample.epoch_s <= end_s for samples in series.values() for sample in samples):
            return None
        return {name: span_mean(samples, end_s - span_s, end_s) for name, samples in series.items()}

    return earlier
