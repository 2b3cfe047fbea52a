"""Where jobs are kept, and how they get their numbers."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from gputui.store import paths, storage
from gputui.system import SYSTEM

COUNTER_PREFIX = "last-job-"
MIN_FREE_BYTES = 2**16


def log_folder(state_dir: Path) -> Path:
    return state_dir / "jobs"


def log_file(folder: Path, job_id: int) -> Path:
    return folder / f"{job_id}.log"


def queue_folder() -> Path:
    return paths.state_dir() / "queue"


def database(machine: str) -> Path:
    return queue_folder() / f"{machine}.sqlite"


def make_private(folder: Path) -> None:
    """Create a folder that only its owner can read. Commands, their environment and their output can hold secrets."""
    with storage.writing(folder / "jobs"):
        folder.chmod(0o700)


def disk_problem(folder: Path) -> str | None:
    """Return what a job needs if the folder's disk is read-only or full, such as "room on the disk", or else None."""
    import shutil

    with suppress(OSError):
        usage = shutil.disk_usage(folder)
        if not os.access(folder, os.W_OK):
            return "a disk that is not read-only"
        if usage.free < MIN_FREE_BYTES < usage.total:
            return "room on the disk"
    return None


def _counter(number: int) -> Path:
    return queue_folder() / f"{COUNTER_PREFIX}{number}"


def _highest(folder: Path, pattern: str) -> int | None:
    matches = (re.fullmatch(pattern, name) for name in storage.names_in(folder))
    return max((int(match[1]) for match in matches if match), default=None)


def last_number() -> int | None:
    return _highest(queue_folder(), rf"{COUNTER_PREFIX}([0-9]+)")


def _numbering_lock() -> AbstractContextManager[None]:
    return storage.locked(queue_folder() / "numbers")


def take_numbers(count: int, at_least: int, highest_stored: Callable[[], int]) -> range:
    """Return new job numbers, all above `at_least` and unique among the machines that share this home folder.

    The counter is the name of an empty file. Only one of two machines can rename that file, even where file locks do
    not work across machines. If the file has been deleted, counting restarts above every stored job and log.
    """
    with _numbering_lock(), storage.writing(_counter(0)):
        while True:
            if (last := last_number()) is None:
                last = max(highest_stored(), _highest(log_folder(paths.state_dir()), r"([0-9]+)\.log") or 0)
                _counter(last).touch()
                SYSTEM.give_to_folder_owner(_counter(last))
            first = max(last, at_least) + 1
            with suppress(FileNotFoundError):  # another machine was quicker
                _counter(last).rename(_counter(first + count - 1))
                return range(first, first + count)


def release_numbers(numbers: range) -> None:
    """Release job numbers that were never shown to the user, unless later numbers have been taken since."""
    with suppress(OSError):
        _counter(numbers[-1]).rename(_counter(numbers[0] - 1))
