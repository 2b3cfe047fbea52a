"""Writes the history from a thread of its own, so that a slow or full disk delays no reading and no alert."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gputui.base import clock
from gputui.base.errors import GputuiError, UnknownError
from gputui.base.records import replace
from gputui.history import database, files, options, pruning, unclean_exit, writing
from gputui.history.slices import Slice, Slicer
from gputui.model import codec
from gputui.model.snapshot import JOB_EVENT_CODES, Event, Snapshot
from gputui.process import threads
from gputui.process.identity import ProcessId
from gputui.process.inbox import Inbox
from gputui.store import storage
from gputui.store.config import Settings
from gputui.store.sqlite import DamagedError
from gputui.system import SYSTEM

MAX_UNWRITTEN_SLICES = 120  # ten minutes of readings
PRUNE_INTERVAL_S, CLOSE_TIMEOUT_S = 3600, 15


@contextmanager
def recorder_lock(path: Path) -> Iterator[None]:
    """Hold the history file's recorder lock, or raise GputuiError if another process is recording to it."""
    with storage.writing(path):
        descriptor = os.open(lock := path.with_name(f".{path.name}.lock"), os.O_RDWR | os.O_CREAT, 0o600)
        SYSTEM.give_to_folder_owner(lock)
    try:
        # Check the PID file too, because a running recorder's lock file may have been deleted.
        if (other := files.recorder(path)) or not SYSTEM.lock(descriptor, wait=False):
            raise GputuiError(f"{f'PID {other.pid}' if other else 'another gputui'} is recording to {path} already")
        yield
    finally:
        os.close(descriptor)


class Recorder:
    """Writes snapshots to a history file. Use it only while holding `recorder_lock`."""

    def __init__(
        self, path: Path, settings: Settings, private_fields: frozenset[str], on_event: Callable[[Event], None]
    ) -> None:
        """Start recording, or raise GputuiError if the file cannot be written.

        `on_event` receives events about problems with the file, and about an unclean exit of the previous recorder.
        """
        self._path, self._limit_bytes, self._private_fields, self._on_event = (
            path,
            settings.history_limit_bytes,
            private_fields,
            on_event,
        )
        self._options = options.Options(settings.interval_s, "command" in private_fields, settings.alert_command)
        self._own_names: tuple[str, ...] = ()
        self._slicer = Slicer([round(1000 * settings.interval_s)] * 5)
        self._unwritten, self._due = deque[Slice](maxlen=MAX_UNWRITTEN_SLICES), Inbox[bool]()
        self._write_error: str | None = None
        self._pruned_at, self._is_behind = -float(PRUNE_INTERVAL_S), False
        self._replacing_if_damaged(self._begin)
        self.failure: str | None = None
        self._thread = threads.start("writing history", self._serve, lambda text: setattr(self, "failure", text))

    def _event(self, message: str, *, is_over: bool = False) -> Event:
        return Event(clock.timestamp(), SYSTEM.host_name(), None, "history", "note" if is_over else "error", message)

    def _prepare(self) -> None:
        files.prepare(self._path)
        self._own_names = tuple(dict.fromkeys([*self._own_names, *files.own_names(self._path)]))

    def _begin(self, *events: Event) -> None:
        self._prepare()
        with database.transaction(self._path, writes=True) as file:
            writing.add_events(file, new_events := [*unclean_exit.cut_off_events(file), *events], self._own_names)
            file.execute("DELETE FROM running")
            values = [self._own_names[0], codec.to_line(ProcessId.this_process())]
            file.execute("INSERT INTO running VALUES (?, ?)", values)
        for event in new_events:
            self._on_event(replace(event, host=SYSTEM.host_name()) if event.host in self._own_names else event)
        self._write_pid_file()

    def _write_pid_file(self) -> None:
        options.save(self._path, self._options)
        storage.save(files.pid_file(self._path), "recorder", ProcessId.this_process(), flush=False)

    def _replacing_if_damaged(self, work: Callable[[], None]) -> None:
        """Run `work`. If the file turns out to be damaged, rename it and start a new one."""
        try:
            work()
        except DamagedError as error:
            aside = self._path.with_name(f"{self._path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")
            with storage.writing(self._path):
                storage.rename(self._path, aside)
                with suppress(FileNotFoundError):
                    storage.rename(Path(f"{self._path}-journal"), Path(f"{aside}-journal"))
            self._begin(self._event(f"{error.cause}. It is kept as {aside.name}, and a new file was started"))

    def add(self, snapshot: Snapshot) -> None:
        if any(event.code in JOB_EVENT_CODES for event in snapshot.events):  # they are in their owner's history already
            snapshot = replace(snapshot, events=tuple(e for e in snapshot.events if e.code not in JOB_EVENT_CODES))
        if slices := self._slicer.add(snapshot):
            self._unwritten += slices
            if self._due.empty():
                self._due.put(True)

    def _serve(self) -> None:
        keep_going = True
        while keep_going:
            keep_going = self._due.get()
            try:
                self._replacing_if_damaged(lambda: self._write(is_last=not keep_going))  # noqa: B023  # it is called at once
            except GputuiError as error:
                if self._write_error is None:
                    self._on_event(self._event(f"nothing is being recorded: {error}"))
                self._write_error = self._write_error or str(error)

    def _write(self, *, is_last: bool) -> None:
        if not self._path.exists():
            self._begin(self._event(f"{self._path} has been removed, so a new file was started"))
        elif not files.pid_file(self._path).exists():
            self._write_pid_file()
        if SYSTEM.host_name() not in self._own_names:
            self._prepare()
        slices, write_error = list(self._unwritten), self._write_error
        new_events = (
            [self._event(f"recording has resumed after this error: {write_error}", is_over=True)] if write_error else []
        )
        with database.transaction(self._path, writes=True) as file:
            is_behind = not writing.add(file, slices, self._private_fields, self._own_names) and any(
                s.end_ms > s.start_ms for s in slices
            )
            if is_behind and not self._is_behind:
                new_events.append(
                    self._event(
                        "skipping readings, since the history already covers this time; was the clock set back?"
                    )
                )
            writing.add_events(file, new_events, self._own_names)
            if time.monotonic() - self._pruned_at > PRUNE_INTERVAL_S or pruning.is_full(file, self._limit_bytes):
                pruning.prune(file, self._limit_bytes)
                self._pruned_at = time.monotonic()
            if is_last:
                file.execute("DELETE FROM running")
        while self._unwritten and any(self._unwritten[0] is piece for piece in slices):
            self._unwritten.popleft()
        self._write_error, self._is_behind = None, is_behind
        for event in new_events:
            self._on_event(event)

    def close(self) -> None:
        """Write the remaining readings and stop. Raise UnknownError if they could not be written."""
        self._unwritten += self._slicer.close()
        self._due.put(False)
        self._thread.join(CLOSE_TIMEOUT_S)
        if cause := self.failure or self._write_error or ("the disk is too slow" if self._thread.is_alive() else None):
            raise UnknownError(f"the last readings were not recorded: {cause}")
