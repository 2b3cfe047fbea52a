"""Reads the system's history file and the user's own file as one history."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from gputui.base import clock
from gputui.base.errors import UnknownError
from gputui.base.records import replace
from gputui.history import database, files, frames, host_names, unclean_exit
from gputui.history.slices import time_ms
from gputui.history.unclean_exit import FOREVER_MS
from gputui.model import codec
from gputui.model.snapshot import JOB_EVENT_CODES, Event, Snapshot
from gputui.store import storage
from gputui.store.sqlite import EmptyError
from gputui.system import SYSTEM

T = TypeVar("T")
MAX_SHOWN_EVENTS = 300  # in the dashboard
UNSHARED = ("history", *JOB_EVENT_CODES)  # the codes of events that only one of the files has


class NoHistoryError(UnknownError):
    def __init__(self) -> None:
        super().__init__(files.describe_missing(files.own_file()))


class Period(NamedTuple):
    start_ms: int = 0
    end_ms: int = FOREVER_MS

    def overlap_ms(self, other: "Period") -> int:
        return max(0, min(self.end_ms, other.end_ms) - max(self.start_ms, other.start_ms))

    def has(self, at_ms: int) -> bool:
        return self.start_ms <= at_ms <= self.end_ms


def recorded_periods(file: sqlite3.Connection, host: str, period: Period) -> list[Period]:
    """Return the parts of `period` that the file has recorded for the host, in order."""
    query = "SELECT max(start_ms, ?2), min(end_ms, ?3) FROM covered WHERE host = ?1 AND end_ms >= ?2 AND start_ms <= ?3"
    return [Period(*row) for row in file.execute(f"{query} ORDER BY start_ms", [host, *period])]


def subtract_periods(period: Period, taken: Iterable[Period]) -> list[Period]:
    left, start_ms = [], period.start_ms
    for other in sorted(taken):
        left.append(Period(start_ms, min(other.start_ms, period.end_ms)))
        start_ms = max(start_ms, other.end_ms)
    return [item for item in (*left, Period(start_ms, period.end_ms)) if item.start_ms < item.end_ms]


class Archive:
    """The history files, read together. Any thread may use it, because no file stays open.

    An unreadable file is skipped, and its error is kept in `read_errors`. UnknownError is raised if none can be read.
    """

    def __init__(self, paths: Sequence[Path] | None = None) -> None:
        self._paths = files.existing() if paths is None else paths
        self._own_names = {path: files.own_names(path) for path in self._paths}
        self.read_errors: set[str] = set()

    def read_each(self, read: Callable[[sqlite3.Connection], T]) -> list[T]:
        """Call `read` on each readable file, and return the results."""
        results, errors = [], []
        for path in self._paths:
            try:
                with database.transaction(path) as file:
                    host_names.show_as(file, self._own_names[path], SYSTEM.host_name())
                    results.append(read(file))
            except EmptyError:
                continue
            except UnknownError as error:
                errors.append(str(error))
        self.read_errors.update(errors)
        if not results:
            raise self.nothing_found()
        return results

    def nothing_found(self) -> UnknownError:
        """Return the error for a query without any data. An unreadable history is not reported as a missing one."""
        return UnknownError("; ".join(sorted(self.read_errors))) if self.read_errors else NoHistoryError()

    def left_out(self, since_s: float | None) -> tuple[str, ...]:
        """Return the reasons why the results so far are known to be partial, for a period that starts at `since_s`.

        Without `since_s`, the period starts with the readable files, so a file that was set aside is not part of it.
        """
        lost = [
            f"{aside} was damaged, and has the records until {clock.readable_epoch(changed_ns / 1e9)}"
            for path in self._paths
            for aside in files.set_aside(path)
            if since_s is not None and (changed_ns := storage.changed_ns(aside) or 0) // 10**9 > since_s
        ]
        return (*sorted(self.read_errors), *lost)

    def extents(self) -> dict[str, Period]:
        """Return, for each host, the period from its first record to its last."""
        query = "SELECT host, min(start_ms), max(end_ms) FROM covered GROUP BY host"
        found: dict[str, Period] = {}
        for rows in self.read_each(lambda file: file.execute(query).fetchall()):
            for host, start_ms, end_ms in rows:
                known = found.get(host, Period(start_ms, end_ms))
                found[host] = Period(min(known.start_ms, start_ms), max(known.end_ms, end_ms))
        if not found:
            raise self.nothing_found()
        return found

    def host_at(self, at_ms: int) -> str:
        """Return the host to show for a time: this machine, unless only an imported host's history covers that time."""
        extents, own = self.extents(), SYSTEM.host_name()
        candidates = [host for host in extents if self.is_recorded(host, at_ms)] or list(extents)
        return max(candidates, key=lambda host: (extents[host].start_ms <= at_ms, host == own, extents[host].end_ms))

    def is_recorded(self, host: str, at_ms: int) -> bool:
        return any(self.read_each(lambda file: recorded_periods(file, host, Period(at_ms, at_ms))))

    def frame(self, host: str, at_ms: int, *, is_later: bool = False) -> Snapshot | None:
        """Return the last snapshot at or before `at_ms`, or with `is_later` the first at or after it, or None.

        The snapshot includes the events that were recorded at its time.
        """
        found = filter(None, self.read_each(lambda file: frames.nearest(file, host, at_ms, is_later=is_later)))
        if snapshot := min(found, key=lambda item: abs(time_ms(item.time) - at_ms), default=None):
            events = self.events(Period(time_ms(snapshot.time), time_ms(snapshot.time)))
            return replace(snapshot, events=tuple(event for event in events if event.host == host))
        return None

    def events(self, period: Period, *, latest: int = -1) -> list[Event]:
        """Return the period's events, oldest first, or only the `latest` few.

        If two history files cover the same time, they have the same events, so only the first file's are returned.
        """
        taken: dict[str, list[Period]] = {}

        def read(file: sqlite3.Connection) -> list[Event]:
            query = "SELECT * FROM events WHERE time_ms BETWEEN ? AND ? ORDER BY time_ms DESC LIMIT ?"
            own = [_event(*row) for row in file.execute(query, [*period, latest])]
            own += [event for event in unclean_exit.cut_off_events(file) if period.has(time_ms(event.time))]
            own = [
                e for e in own if e.code in UNSHARED or not any(t.has(time_ms(e.time)) for t in taken.get(e.host, ()))
            ]
            for (host,) in file.execute("SELECT DISTINCT host FROM covered").fetchall():
                taken[host] = [*taken.get(host, ()), *recorded_periods(file, host, period)]
            return own

        found = [event for events in self.read_each(read) for event in events]
        return sorted(found, key=lambda event: (time_ms(event.time), event.device or ""))[
            -latest if latest > 0 else 0 :
        ]


def _event(at_ms: int, host: str, device: str, code: str, severity: str, message: str) -> Event:
    facts = {"host": host, "device": device or None, "code": code, "severity": severity, "message": message}
    try:
        return codec.decode(Event, facts | {"time": clock.timestamp(at_ms / 1000)}, lenient=True)
    except (ValueError, TypeError, OverflowError, OSError) as error:
        raise sqlite3.DataError(f"an event in it cannot be read: {error}") from None
