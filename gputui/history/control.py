"""Starts and stops the background process that records the history, and reports its status."""

import sqlite3
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gputui.base import clock, units
from gputui.base.errors import GputuiError, UnknownError
from gputui.base.text import as_flags, join_and
from gputui.history import database, files, options, unclean_exit
from gputui.process import daemon
from gputui.process.identity import ProcessId
from gputui.store import paths, storage

TIMEOUT_S = 20
BEHIND_S = 60


@dataclass(frozen=True)
class Status:
    path: str
    pid: int | None
    size_bytes: int
    first: str | None
    last: str | None
    troubles: list[str]


def _check_flags(path: Path, running: ProcessId, given: options.Options) -> None:
    if unmet := options.unmet_flags(path, running, given):
        raise GputuiError(
            f"PID {running.pid} is recording to {path} already, and cannot take {join_and(unmet)} while it runs; "
            f"stop it with {files.command(path, '--stop')}, and then repeat this command"
        )


def start(path: Path, given: options.Options | None = None) -> str:
    """Start a recorder unless one is running, and return a message. Raise GputuiError if a flag would be lost."""
    given = given or options.Options()
    if running := files.recorder(path):
        _check_flags(path, running, given)
        return f"PID {running.pid} is recording to {path} already, with the settings that it was started with"
    is_shared = path == files.SYSTEM_FILE
    flags = as_flags(system=is_shared, commands=given.commands, interval=given.interval_s, on_alert=given.on_alert)
    with tempfile.TemporaryFile("a+b") as stderr:
        process = daemon.start("the recorder", "gputui.cli.main", ["record", *flags], stderr=stderr)
        daemon.wait_until(lambda: files.recorder(path) or process.poll() is not None, TIMEOUT_S)
        running = files.recorder(path)
        stderr.seek(0)
        lines = [line.removeprefix("gputui: ") for line in stderr.read(2**16).decode(errors="replace").splitlines()]
    if not running:
        raise UnknownError(f"the recorder has not started: {lines[-1] if lines else f'no answer in {TIMEOUT_S} s'}")
    _check_flags(path, running, given)  # another command may have started its recorder first
    return "\n".join([*lines, f"PID {running.pid} is recording to {path}; {files.command(path, '--stop')} stops it"])


def stop(path: Path) -> str:
    if not (running := files.recorder(path)):
        if files.recorder(files.SYSTEM_FILE):
            raise GputuiError(f"nothing is recording to {path}; add --system to stop the system-wide recorder")
        return f"nothing is recording to {path}"
    if not daemon.stop(running, TIMEOUT_S):
        raise UnknownError(f"the recorder, PID {running.pid}, has not ended in {TIMEOUT_S} s")
    loss = ", but its disk is full, so the latest readings are lost" if storage.is_disk_full(path.parent) else ""
    return f"stopped the recorder; {path} is kept{loss}"


def status(path: Path) -> Status:
    running, extent_ms = files.recorder(path), (None, None)
    try:
        with database.transaction(path) as file:
            extent_ms = file.execute("SELECT min(start_ms), max(end_ms) FROM covered").fetchone()
            troubles = [f"{clock.readable(event.time)}  {event.message}" for event in unclean_exit.cut_off_events(file)]
            if (flaw := file.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DataError(" ".join(flaw.split()))
    except UnknownError as error:
        troubles = [str(error)]
    size_bytes, changed_s = 0, time.time()
    with suppress(OSError):  # a file that is out of reach is among the troubles already
        file_status = path.stat()
        size_bytes, changed_s = file_status.st_size, file_status.st_mtime
    if storage.is_disk_full(path.parent):
        troubles.append("the disk is full, so readings are not being saved")
    elif running and (silent_s := time.time() - changed_s) > BEHIND_S:
        hint = f"if the recording interval is shorter than that, look for errors in {paths.log_file().name}"
        troubles.append(f"nothing has been written for {units.duration(silent_s)}; {hint}")
    elif running and not options.load(path, running):
        troubles.append(
            "the recorder seems to be of an older release, which shares no faults; stop it and start it again"
        )
    troubles += [f"a damaged history file was renamed to {aside}" for aside in files.set_aside(path)]
    first, last = (at_ms and clock.timestamp(at_ms / 1000) for at_ms in extent_ms)
    return Status(str(path), running.pid if running else None, size_bytes, first, last, troubles)
