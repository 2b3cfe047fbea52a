"""Sums one host's snapshots into time intervals of a few seconds, called slices. It reads no clock and no file."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median_low

from gputui.base import clock
from gputui.history.database import NOBODY, SCALES, SERIES, TIERS
from gputui.model.availability import has_unexplained_memory
from gputui.model.device import Device
from gputui.model.series import READERS
from gputui.model.snapshot import Event, Snapshot

STEP_MS = TIERS[0].step_ms
# A pause of more than GAP_INTERVALS usual intervals is a gap in the recording.
# That threshold is clamped between MIN_GAP_MS and MAX_CONTINUOUS_MS.
GAP_INTERVALS, MIN_GAP_MS, MAX_CONTINUOUS_MS = 3, 10_000, 3_700_000
REMEMBERED_INTERVALS = 9
MAX_POWER_W = 5000  # an energy counter that grows faster than this has been reset
UNKNOWN_USER = "(unknown)"


def time_ms(stamp: str) -> int:
    return round(1000 * clock.epoch_s(stamp))


@dataclass
class Use:
    """The time for which one user occupied one card, with the busy time and the energy used."""

    held_ms: float = 0
    busy_ms: float | None = None
    energy_j: float | None = None

    def add(self, other: "Use", share: float = 1) -> None:
        self.held_ms += share * other.held_ms
        if other.busy_ms is not None:
            self.busy_ms = (self.busy_ms or 0) + share * other.busy_ms
        if other.energy_j is not None:
            self.energy_j = (self.energy_j or 0) + share * other.energy_j


@dataclass
class Sums:
    """One card's readings, summed over a period. Each list has one value for each name in SERIES, in that order."""

    recorded_ms: float = 0
    totals: list[float] = field(default_factory=lambda: [0.0] * len(SERIES))
    unknown_ms: list[float] = field(default_factory=lambda: [0.0] * len(SERIES))
    peaks: list[float] = field(default_factory=lambda: [0.0] * len(SERIES))
    uses: defaultdict[str, Use] = field(default_factory=lambda: defaultdict(Use))

    def add_reading(self, card: Device, span_ms: int, energy_j: float | None) -> None:
        self.recorded_ms += span_ms
        for at, name in enumerate(SERIES):
            if card.state != "ok" or (value := READERS[name](card)) is None:
                self.unknown_ms[at] += span_ms
            else:
                value /= SCALES.get(name, 1)
                self.totals[at] += value * span_ms / 1000
                self.peaks[at] = max(self.peaks[at], value)
        if card.state == "ok":
            busy_ms = None if card.utilization_percent is None else span_ms * card.utilization_percent / 100
            for user, share in user_shares(card).items():
                self.uses[user].add(Use(span_ms * (user != NOBODY), busy_ms, energy_j), share)

    def add(self, other: "Sums", share: float) -> None:
        self.recorded_ms += share * other.recorded_ms
        for at in range(len(SERIES)):
            self.totals[at] += share * other.totals[at]
            self.unknown_ms[at] += share * other.unknown_ms[at]
            self.peaks[at] = max(self.peaks[at], other.peaks[at])
        for user, use in other.uses.items():
            self.uses[user].add(use, share)


def user_shares(card: Device) -> dict[str, float]:
    """Return each user's share of the card, by memory. The shares are equal if any process's memory is unknown."""
    if not card.processes:
        return {UNKNOWN_USER if has_unexplained_memory(card) else NOBODY: 1}
    memory = Counter[str]()
    for process in card.processes:
        memory[process.user or UNKNOWN_USER] += max(0, process.memory_bytes or 0)
    if not (total := memory.total()) or any(process.memory_bytes is None for process in card.processes):
        return dict.fromkeys(memory, 1 / len(memory))
    return {user: own / total for user, own in memory.items()}


@dataclass
class Slice:
    """A few seconds of one host's readings, summed for each card."""

    start_ms: int
    end_ms: int
    snapshot: Snapshot  # the last snapshot in the slice
    cards: defaultdict[str, Sums] = field(default_factory=lambda: defaultdict(Sums))
    events: list[Event] = field(default_factory=list)


class Slicer:
    def __init__(self, intervals_ms: Iterable[int]) -> None:
        """Start with `intervals_ms` as the estimate of the usual time between snapshots."""
        self._intervals_ms = deque(intervals_ms, REMEMBERED_INTERVALS)
        self._last_ms: int | None = None
        self._counters_j: dict[str, tuple[float, int]] = {}  # by card: the energy counter, and when it last changed
        self._open: Slice | None = None

    def add(self, snapshot: Snapshot) -> list[Slice]:
        """Add a snapshot, and return the time intervals of history that are now complete.

        The snapshot's readings count for all of the time since the previous snapshot.
        """
        now_ms, last_ms = time_ms(snapshot.time), self._last_ms
        self._last_ms = now_ms
        if last_ms is None or not self._is_continuous(now_ms - last_ms):
            self._counters_j = {}
            for card in snapshot.cards:
                self._energy_j(card, now_ms, 0)
            return [*self.close(), Slice(now_ms, now_ms, snapshot, events=list(snapshot.events))]
        piece = self._open = self._open or Slice(last_ms, now_ms, snapshot)
        piece.end_ms, piece.snapshot = now_ms, snapshot
        piece.events += snapshot.events
        for card in snapshot.cards:
            piece.cards[card.id].add_reading(card, now_ms - last_ms, self._energy_j(card, now_ms, now_ms - last_ms))
        return self.close() if snapshot.events or now_ms // STEP_MS != last_ms // STEP_MS else []

    def _is_continuous(self, span_ms: int) -> bool:
        usual_ms = median_low(self._intervals_ms or [0])
        self._intervals_ms.append(span_ms)
        return 0 <= span_ms <= min(MAX_CONTINUOUS_MS, max(MIN_GAP_MS, GAP_INTERVALS * usual_ms))

    def _energy_j(self, card: Device, now_ms: int, span_ms: int) -> float | None:
        """Return the energy that the card has used since the previous reading.

        The driver's energy counter is preferred, because it includes peaks between readings. Without a counter, the
        energy is the power reading times `span_ms`.
        """
        before = self._counters_j.pop(card.id, None)
        if card.state == "ok" and card.energy_j is not None:
            self._counters_j[card.id] = before if before and before[0] == card.energy_j else (card.energy_j, now_ms)
            if before and 0 <= card.energy_j - before[0] <= MAX_POWER_W * (1 + (now_ms - before[1]) / 1000):
                return card.energy_j - before[0]
        return None if card.power_w is None else card.power_w * span_ms / 1000

    def close(self) -> list[Slice]:
        piece, self._open = self._open, None
        return [piece] if piece else []
