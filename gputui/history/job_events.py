"""Passes the alerts about a user's jobs through that user's own history.

These alerts quote logs, so they never go into the system's history, which everyone may read.
"""

import time
from contextlib import suppress

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.history import files
from gputui.model.snapshot import JOB_EVENT_CODES, Event, Snapshot
from gputui.store import storage


def add(event: Event, limit_bytes: int) -> None:
    from gputui.history import database, pruning, writing

    files.prepare(path := files.own_file())
    with database.transaction(path, writes=True) as file:
        writing.add_events(file, [event], files.own_names(path))
        pruning.prune_events(file, limit_bytes)


class JobEventFollower:
    """Adds each new alert about the user's jobs to a stream of snapshots."""

    def __init__(self) -> None:
        self._path, self._after_ms = files.own_file(), round(1000 * time.time())
        self._changed_ns = storage.changed_ns(self._path)

    def annotate(self, snapshot: Snapshot) -> Snapshot:
        if (changed_ns := storage.changed_ns(self._path)) == self._changed_ns:
            return snapshot
        from gputui.history.archive import Archive, Period
        from gputui.history.slices import time_ms

        with suppress(GputuiError):  # the next snapshot tries again
            found = Archive([self._path]).events(Period(self._after_ms + 1, round(1000 * time.time()) + 1000))
            events = [event for event in found if event.code in JOB_EVENT_CODES and event.host == snapshot.host]
            self._changed_ns, self._after_ms = changed_ns, time_ms(events[-1].time) if events else self._after_ms
            return replace(snapshot, events=(*snapshot.events, *events))
        return snapshot
