"""Wall-clock timestamps in the ISO 8601 form that snapshots and stored files use, and a clock for timeouts."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

MAX_UNPAUSED_GAP_S = 1


def timestamp(epoch_s: float | None = None) -> str:
    when = datetime.now() if epoch_s is None else datetime.fromtimestamp(epoch_s)
    return when.astimezone().isoformat(timespec="milliseconds")


def epoch_s(stamp: str) -> float:
    return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()  # Python 3.10 does not read Z


def readable(stamp: str) -> str:
    """Format an ISO timestamp as `2026-03-01 04:12:09`, in the time zone in which it was written.

    The UTC offset is added if that local time occurs twice because daylight saving time ends.
    """
    text = stamp[:19].replace("T", " ")
    with suppress(ValueError, OverflowError, OSError):
        if (local := datetime.fromisoformat(text)).timestamp() < local.replace(fold=1).timestamp():
            return f"{text}{datetime.fromisoformat(stamp):%z}"
    return text


def to_the_minute(stamp: str) -> str:
    return stamp[:16].replace("T", " ")


class PauseAwareClock:
    """A monotonic clock that skips long gaps between calls, for loops that read it several times a second.

    A long gap means that this process or the whole machine was suspended. That time must not count toward the timeout
    of a child process.
    """

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic, self._read_at, self._paused_s = monotonic, monotonic(), 0.0

    def __call__(self) -> float:
        earlier, self._read_at = self._read_at, self._monotonic()
        self._paused_s += max(0, self._read_at - earlier - MAX_UNPAUSED_GAP_S)
        return self._read_at - self._paused_s
