"""Finds and creates the history files, and finds their recorders. This module is kept quick to import."""

import os
from pathlib import Path

from gputui.process import daemon
from gputui.process.identity import ProcessId
from gputui.store import machine, storage
from gputui.system import SYSTEM

SYSTEM_FILE = Path("/var/lib/gputui/history.sqlite")


def own_file() -> Path:
    """Return the path of the user's history file for this machine.

    Each machine has its own file, because machines may share a home folder, and SQLite is not safe over NFS with two
    writers.
    """
    return machine.history_file(machine.name())


def existing() -> list[Path]:
    """Return the history files that exist. The system's file is first, and takes priority where the two overlap."""
    return [path for path in (SYSTEM_FILE, own_file()) if os.path.lexists(path)]


def prepare(path: Path) -> None:
    """Create the history file if it is missing. Everyone may read the system's file, but a user's file is private."""
    is_shared = path == SYSTEM_FILE
    with storage.writing(path):
        if is_shared:
            path.parent.chmod(0o755)
        if not path.exists():
            path.touch(0o600)
            path.chmod(0o644 if is_shared else 0o600)
            SYSTEM.give_to_folder_owner(path)
    machine.register(_machine_record(path))


def _machine_record(path: Path) -> Path | None:
    return path.with_name("machine.json") if path == SYSTEM_FILE else None


def own_names(path: Path) -> tuple[str, ...]:
    """Return the host names that stand for this machine in a history file, oldest first."""
    return machine.host_names(_machine_record(path))


def command(path: Path, flag: str) -> str:
    """Return the `record` command that applies `flag` to this history, as a message quotes it."""
    return f"`gputui record --system {flag}` as root" if path == SYSTEM_FILE else f"`gputui record {flag}`"


def describe_missing(path: Path) -> str:
    """Return the message for a history that does not exist. It names any history that another host name has."""
    message = f"there is no history yet; {command(path, '--detach')} starts one"
    if others := sorted(other.name for other in path.parent.glob(machine.history_file("*").name) if other != path):
        advice = f"If one is this machine's, from before a change of its name, rename that file to {path.name}"
        return f"{message}. {path.parent} has histories of other host names: {', '.join(others[:5])}. {advice}"
    return message


def set_aside(path: Path) -> list[Path]:
    """Return the damaged files that were renamed to make room for this history, oldest first."""
    return sorted(path.parent.glob(f"{path.name}.damaged-*[0-9]"))


def pid_file(path: Path) -> Path:
    return path.with_suffix(".recorder")


def recorder(path: Path) -> ProcessId | None:
    """Return the process that is recording to `path`, or None."""
    return daemon.find(pid_file(path), "recorder")
