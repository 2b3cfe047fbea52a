"""Plays back a file of recorded snapshots in the dashboard."""

import time
from collections.abc import Callable
from queue import Empty

from gputui.base import clock, units
from gputui.base.figures import nearest_item
from gputui.base.text import count
from gputui.feeds.feed import Feed, Update
from gputui.feeds.recording import Frame, Playable
from gputui.process.inbox import Inbox

SPEEDS = (0.25, 0.5, 1, 2, 5, 10, 30, 60, 300, 1800)
MIN_FRAME_S = 0.1  # faster play skips frames
MAX_GAP_S = 10  # longer gaps in the recording are shortened to this
LEAD_IN_FRAMES = 120


class ReplayFeed(Feed):
    """Plays recorded snapshots to the dashboard. Any thread may pause or seek, but only one thread reads the file."""

    is_live = False

    def __init__(self, recording: Playable) -> None:
        super().__init__()
        self._recording, self._frame = recording, recording.first
        self._commands: Inbox[Callable[[], None]] = Inbox()
        self.speed, self.paused, self._remark = 1.0, False, ""
        second = recording.at_or_after(recording.first.end)
        apart_s = second.time_s - recording.first.time_s if second else -1
        self.interval_s = max(0.01, apart_s) if apart_s >= 0 else 1.0

    @property
    def end_s(self) -> float:
        return max(self._recording.first.time_s, self._recording.last.time_s)

    def caption(self) -> str:
        first, last, frame = self._recording.first, self._recording.last, self._frame
        if first.time_s <= frame.time_s <= last.time_s:
            position = f"{units.duration(frame.time_s - first.time_s)}/{units.duration(last.time_s - first.time_s)}"
        else:  # the clock was set back
            position = f"{(frame.start - first.start) / max(1, last.start - first.start):.0%}"
        skipped = f", {count(len(damaged), 'damaged line')} skipped" if (damaged := self._recording.damaged) else ""
        return f"REPLAY {clock.readable(self._frame.snapshot.time)} {position} {self._pace()}{skipped}"

    def _pace(self) -> str:
        return " ".join(filter(None, [self._remark, "paused" if self.paused else f"x{self.speed:g}"]))

    def run(self) -> None:
        self._show(self._frame)
        while not self.closed.is_set():
            following = None if self.paused else self._recording.at_or_after(self._frame.end)
            if following is None and not self.paused:
                is_last = self._frame.start >= self._recording.last.start
                self.paused, self._remark = True, "end" if is_last else "damaged from here,"
                self._show(self._frame)
            wait_s = min(MAX_GAP_S, following.time_s - self._frame.time_s) / self.speed if following else None
            began_at = time.monotonic()
            try:
                command = self._commands.get(None if wait_s is None else max(wait_s, MIN_FRAME_S))
            except Empty:
                assert following
                ahead = self._recording.moved(self._frame, (time.monotonic() - began_at) * self.speed)
                self._advance(ahead if ahead.start > following.start else following, following)
            else:
                self._remark = ""
                command()
        self._recording.close()

    def _advance(self, target: Frame, following: Frame) -> None:
        """Move playback to `target`, first showing any skipped snapshots that have alerts or state changes."""
        while target is not following and (event := self._recording.next_event(self._frame, before=target.start)):
            self._show(event, has_skipped=True)
        self._show(target, has_skipped=target is not following)

    def _show(self, frame: Frame, *, jumped: bool = False, has_skipped: bool = False) -> None:
        lead_in: list[Frame] = [frame]
        while jumped and len(lead_in) <= LEAD_IN_FRAMES and (earlier := self._recording.before(lead_in[-1].start)):
            lead_in.append(earlier)
        self._frame = frame
        before = [earlier.snapshot for earlier in lead_in[:0:-1]] if jumped else None
        self.deliver(Update(self, frame.snapshot, before, has_skipped=has_skipped))

    def close(self) -> None:
        super().close()
        self._commands.put(lambda: None)

    def toggle_pause(self) -> None:
        self.paused = not self.paused
        self._commands.put(lambda: self._show(self._frame))

    def change_speed(self, steps: int) -> None:
        self.speed = nearest_item(SPEEDS, SPEEDS.index(self.speed) + steps)
        self._commands.put(lambda: self._show(self._frame))

    def step(self, direction: int) -> None:
        def command() -> None:
            recording, frame = self._recording, self._frame
            other = recording.at_or_after(frame.end) if direction > 0 else recording.before(frame.start)
            self._show(other or frame, jumped=direction < 0)

        self.paused = True
        self._commands.put(command)

    def seek(self, seconds: float) -> None:
        def command() -> None:
            recording, frame = self._recording, self._recording.moved(self._frame, seconds)
            if seconds > 0 and frame.start == self._frame.start:  # the next frame is more than `seconds` away
                frame = recording.at_or_after(frame.end) or frame
            self._show(frame, jumped=True)

        self._commands.put(command)

    def go_to(self, time_s: float) -> None:
        self.paused = True
        self._commands.put(lambda: self._show(self._recording.at_time(time_s), jumped=True))

    def seek_share(self, share: float) -> None:
        def command() -> None:
            recording, frame = self._recording, self._frame
            found = recording.at_position(frame.start + round(share * (recording.last.start - recording.first.start)))
            if share > 0 and found.start == frame.start:
                found = recording.at_or_after(frame.end) or frame
            self._show(found, jumped=True)

        self._commands.put(command)

    def next_event(self) -> None:
        def command() -> None:
            self._remark = "searching"
            self._show(self._frame)
            found = self._recording.next_event(self._frame, is_wanted=self._commands.empty)
            self._remark = "" if found or not self._commands.empty() else "no later event"
            self._show(found or self._frame, jumped=found is not None)

        self.paused = True
        self._commands.put(command)
