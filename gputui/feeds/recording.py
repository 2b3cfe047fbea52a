"""Reads a file written by `watch --json`. It is never read whole: positions are byte offsets, found by bisection."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple, Protocol

from gputui.base import clock
from gputui.base.errors import GputuiError
from gputui.feeds.stream import MAX_LINE_BYTES, parse_line
from gputui.model.snapshot import Snapshot

MAX_BAD_LINES = 100  # in a row; a single bad line is normal after a power failure
GZIP_START = b"\x1f\x8b"
BLOCK_BYTES = 2**16
MAX_CLOCK_CHANGES = 100  # a search for a time gives up after the clock has been set back this often
_HAS_EVENTS = re.compile(rb'"events": ?\[\{')
_STATES = re.compile(rb'"state": ?"([a-z-]+)"')


class Frame(NamedTuple):
    start: int
    end: int
    snapshot: Snapshot

    @property
    def time_s(self) -> float:
        return clock.epoch_s(self.snapshot.time)


def always() -> bool:
    return True


class Playable(Protocol):
    """A seekable series of recorded snapshots. Each `Frame` has a snapshot and its start and end positions."""

    first: Frame
    last: Frame
    damaged: set[int]

    def at_or_after(self, offset: int) -> Frame | None: ...
    def before(self, offset: int) -> Frame | None: ...
    def at_time(self, time_s: float) -> Frame: ...
    def moved(self, frame: Frame, seconds: float) -> Frame: ...
    def at_position(self, offset: int) -> Frame: ...
    def next_event(self, after: Frame, before: float = inf, is_wanted: Callable[[], bool] = always) -> Frame | None: ...
    def close(self) -> None: ...


class Recording:
    def __init__(self, path: Path) -> None:
        try:
            if path.exists() and not path.is_file():
                raise GputuiError(f"{path} is not a regular file; save the recording to a file first")
            self._file = path.open("rb")
            start, self._size = self._file.read(2), path.stat().st_size
        except OSError as error:
            raise GputuiError(f"cannot read {path}: {error.strerror}") from None
        if start == GZIP_START:
            raise GputuiError(f"{path} is compressed with gzip and cannot be replayed; unpack it with gunzip")
        if start in (BOM_UTF16_LE, BOM_UTF16_BE):
            raise GputuiError(f"{path} is UTF-16, which PowerShell's > operator writes; convert it to UTF-8")
        self._first_line_error = "it is empty"
        self.damaged: set[int] = set()  # the offsets of the unreadable lines found so far
        first = self.at_or_after(0)
        if first is None:
            raise GputuiError(
                f"{path} is not a recording: {self._first_line_error}. `gputui watch --json > FILE` makes one"
            )
        self.first = first
        self.last = self.before(self._size) or first

    def _lines(self, start: int) -> Iterator[tuple[int, bytes]]:
        self._file.seek(start)
        while line := self._file.readline(MAX_LINE_BYTES):
            yield start, line
            start += len(line)

    def _frame(self, start: int, line: bytes) -> Frame | None:
        try:
            return Frame(start, start + len(line), parse_line(line))
        except ValueError as error:
            if start == 0:
                self._first_line_error = f"on line 1, {error}"
            if line.strip() and len(self.damaged) < MAX_BAD_LINES:
                self.damaged.add(start)
        if (restart := line.rfind(b'{"schema"')) > 0:  # a new run was appended to a line that was cut off
            with suppress(ValueError):
                return Frame(start, start + len(line), parse_line(line[restart:]))
        return None

    def snapshots(self) -> Iterator[Snapshot]:
        return (frame.snapshot for start, line in self._lines(0) if (frame := self._frame(start, line)))

    def at_or_after(self, offset: int) -> Frame | None:
        for _, (start, line) in zip(range(MAX_BAD_LINES), self._lines(offset), strict=False):
            if frame := self._frame(start, line):
                return frame
        return None

    def before(self, offset: int) -> Frame | None:
        for _ in range(MAX_BAD_LINES):
            if offset <= 0:
                break
            offset = self._line_start(offset - 1)
            if frame := self._frame(*next(self._lines(offset), (0, b""))):
                return frame
        return None

    def _line_start(self, offset: int) -> int:
        while offset > 0:
            block_start = max(0, offset - BLOCK_BYTES)
            self._file.seek(block_start)
            if (newline := self._file.read(offset - block_start).rfind(b"\n")) >= 0:
                return block_start + newline + 1
            offset = block_start
        return 0

    def at_position(self, offset: int) -> Frame:
        return self.at_or_after(self._line_start(max(0, min(offset, self.last.start)))) or self.last

    def _furthest(self, frame: Frame, limit_s: float, direction: int) -> Frame:
        """Return the furthest snapshot in `direction` that lies neither past `limit_s` nor past a change of the clock.

        A clock can be set back, so the file as a whole is not sorted. The search therefore takes growing steps from
        `frame`, and bisects only the last of them.
        """
        step, is_growing = frame.end - frame.start, True
        while True:
            neighbour = self.at_or_after(frame.end) if direction > 0 else self.before(frame.start)
            if neighbour is None:
                return frame
            is_far = step > max(frame.end - frame.start, neighbour.end - neighbour.start)
            other = self.at_position(frame.start + direction * step) if is_far else neighbour
            has_moved = direction * (other.start - frame.start) > 0
            if has_moved and direction * frame.time_s <= direction * other.time_s <= direction * limit_s:
                frame, step = other, 2 * step if is_growing else step // 2
            elif is_far:
                step, is_growing = step // 2, False
            else:
                return frame

    def moved(self, frame: Frame, seconds: float) -> Frame:
        """Return the snapshot that was current `seconds` after `frame`, stopping where the clock was set back."""
        target_s = frame.time_s + seconds
        found = self._furthest(frame, target_s, 1 if seconds >= 0 else -1)
        return self.before(found.start) or found if found.time_s > target_s else found

    def at_time(self, time_s: float) -> Frame:
        """Return the latest recorded snapshot at or before `time_s`, or the first snapshot if all are later."""
        found, start = [], self.first
        for _ in range(MAX_CLOCK_CHANGES):
            found.append(nearest := self._furthest(start, time_s, 1))
            if (following := self.at_or_after(self._furthest(nearest, inf, 1).end)) is None:
                break
            start = following
        return max((one for one in found if one.time_s <= time_s), key=lambda one: one.time_s, default=self.first)

    def next_event(self, after: Frame, before: float = inf, is_wanted: Callable[[], bool] = always) -> Frame | None:
        """Return the next recorded snapshot that has an alert or a change in a card's state, or None.

        Lines are searched as bytes, because decoding a day of them would take minutes.
        """
        states = [device.state.encode() for device in after.snapshot.devices]
        for start, line in self._lines(after.end):
            if start >= before or not is_wanted():
                break
            if (_HAS_EVENTS.search(line) or _STATES.findall(line) != states) and (frame := self._frame(start, line)):
                return frame
        return None

    def close(self) -> None:
        self._file.close()
