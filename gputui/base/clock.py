"""Wall-clock timestamps in the ISO 8601 form that snapshots and stored files use, and a clock for timeouts."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

MAX_UNPAUSED_GAP_S = 1
SAME_DAY_S = 22 * 3600  # within this span, a time of day occurs only once, even if daylight saving time begins


def timestamp(epoch_s: float | None = None) -> str:
    when = datetime.now() if epoch_s is None else datetime.fromtimestamp(epoch_s)
    return when.astimezone().isoformat(timespec="milliseconds")


def epoch_s(stamp: str) -> float:
    return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()  # Python 3.10 does not read Z


def _local(stamp: str, layout: str) -> str:
    """Format an ISO timestamp in the local time zone, which is the zone in which a typed time is read.

    The UTC offset is added if that local time occurs twice because daylight saving time ends.
    """
    with suppress(ValueError, OverflowError, OSError):
        when = datetime.fromtimestamp(epoch_s(stamp))
        is_repeated = when.replace(fold=0).timestamp() != when.replace(fold=1).timestamp()
        return when.astimezone().strftime(f"{layout}%z") if is_repeated else when.strftime(layout)
    return stamp[:19].replace("T", " ")


def _is_recent(stamp: str, within_s: float, now_s: float | None) -> bool:
    with suppress(ValueError, OverflowError, OSError):
        return 0 <= (time.time() if now_s is None else now_s) - epoch_s(stamp) < within_s
    return False


def readable(stamp: str) -> str:
    """Format an ISO timestamp as `2026-03-01 04:12:09`."""
    return _local(stamp, "%Y-%m-%d %H:%M:%S")


def readable_epoch(epoch_s: float) -> str:
    return readable(timestamp(epoch_s))


def to_the_minute(stamp: str) -> str:
    return _local(stamp, "%Y-%m-%d %H:%M")


def without_year(stamp: str, now_s: float | None = None) -> str:
    """Format a past time as `03-01 04:12`. The year is kept if that text, typed in, would mean another year."""
    return _local(stamp, "%m-%d %H:%M") if _is_recent(stamp, 363 * 86400, now_s) else to_the_minute(stamp)


def without_date(stamp: str, now_s: float | None = None) -> str:
    """Format a past time as `04:12:09`. The date is kept if that text, typed in, could mean another day."""
    return _local(stamp, "%H:%M:%S") if _is_recent(stamp, SAME_DAY_S, now_s) else readable(stamp)


def upcoming(stamp: str) -> str:
    """Format a future time as `04:12` or `Fri 04:12`. The date is kept if those could mean another day."""
    for layout, within_s in (("%H:%M", SAME_DAY_S), ("%a %H:%M", 6 * 86400)):
        if _is_recent(stamp, within_s, time.time() + within_s):
            return _local(stamp, layout)
    return to_the_minute(stamp)


def time_of_day(stamp: str) -> str:
    """Format an ISO timestamp as `04:12`, for a clock."""
    return _local(stamp, "%H:%M")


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
