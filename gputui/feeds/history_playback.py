"""Plays back the recorded history, starting at a given time."""

import time
from collections.abc import Callable
from math import inf

from gputui.base import clock
from gputui.base.errors import GputuiError
from gputui.feeds.feed import Update
from gputui.feeds.recording import Frame, always
from gputui.feeds.replay import ReplayFeed
from gputui.history import curves
from gputui.history.archive import MAX_SHOWN_EVENTS, Archive, Period
from gputui.history.database import TIERS
from gputui.history.slices import MIN_GAP_MS, time_ms
from gputui.model.snapshot import Snapshot


def _frame(snapshot: Snapshot | None) -> Frame | None:
    return Frame(time_ms(snapshot.time), time_ms(snapshot.time) + 1, snapshot) if snapshot else None


class HistoryPlayback:
    """One host's history, presented as a recording whose positions are milliseconds since the epoch."""

    def __init__(self, archive: Archive, at_s: float) -> None:
        """Open the history at the time `at_s`. Raise GputuiError if that is in the future or before any record."""
        if at_s > time.time() + 1:
            raise GputuiError(f"{clock.readable_epoch(at_s)} is in the future")
        self.archive, self.damaged = archive, set[int]()
        self.host = archive.host_at(at_ms := round(1000 * at_s))
        first, last, start_frame = self.at_or_after(0), self.before(Period().end_ms), self.before(at_ms + 1)
        if not (first and last and start_frame):
            begins = f"; it begins at {clock.readable(first.snapshot.time)}" if first else ""
            raise GputuiError(f"the history has nothing from {clock.readable_epoch(at_s)}{begins}")
        self.first, self.last, self.start_frame = first, last, start_frame
        self.is_in_a_gap = at_ms - start_frame.start > MIN_GAP_MS and not archive.is_recorded(self.host, at_ms)

    def at_or_after(self, offset: int) -> Frame | None:
        return _frame(self.archive.frame(self.host, offset, is_later=True))

    def before(self, offset: int) -> Frame | None:
        return _frame(self.archive.frame(self.host, offset - 1))

    def at_time(self, time_s: float) -> Frame:
        return self.before(round(1000 * time_s) + 1) or self.first

    def moved(self, frame: Frame, seconds: float) -> Frame:
        return self.at_time(frame.time_s + seconds)

    def at_position(self, offset: int) -> Frame:
        return self.at_time(offset / 1000)

    def next_event(self, after: Frame, before: float = inf, is_wanted: Callable[[], bool] = always) -> Frame | None:
        events = self.archive.events(Period(after.end, int(min(before - 1, Period().end_ms))))
        event = next((event for event in events if event.host == self.host), None)
        found = self.at_or_after(time_ms(event.time)) if event else None
        return found if found and found.start < before else None

    def close(self) -> None:
        pass


class HistoryFeed(ReplayFeed):
    """A replay of the recorded history, which starts paused at the requested time."""

    has_history = True

    def __init__(self, playback: HistoryPlayback) -> None:
        super().__init__(playback)
        self._playback, self._frame, self.paused, self._has_shown = playback, playback.start_frame, True, False
        self._remark, self.interval_s = "last before a gap," if playback.is_in_a_gap else "", TIERS[0].step_ms / 1000

    def caption(self) -> str:
        return f"PAST {clock.readable(self._frame.snapshot.time)} {self._pace()}"

    def _show(self, frame: Frame, *, jumped: bool = False, has_skipped: bool = False) -> None:
        """Send a recorded snapshot to the dashboard. After a jump in time, also reload the graphs from the history."""
        is_next = self._has_shown and 0 <= frame.start - self._frame.start <= MIN_GAP_MS
        self._frame, archive, update = frame, self._playback.archive, Update(self, frame.snapshot)
        if not is_next:
            update = update._replace(lead_in=[], earlier=curves.load_before(archive, self._playback.host, frame.start))
        if not self._has_shown:
            update = update._replace(past_events=archive.events(Period(), latest=MAX_SHOWN_EVENTS))
        self._has_shown = True
        self.deliver(update)
