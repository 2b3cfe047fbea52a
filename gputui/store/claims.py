"""Claims: lock files that show every user which job or test is using a card.

A claim ends when the last process that has the file open exits.
"""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.base.records import replace
from gputui.model.device import Claim
from gputui.store import shared, shared_files, storage
from gputui.store.shared_files import SharedFile
from gputui.system import SYSTEM

FOLDER = "claims"
HOLDER_VARIABLE = "GPUTUI_CLAIMED_BY"  # set in a job's environment to the PID in the job's lock files
JOB_VARIABLE = "GPUTUI_JOB"  # set in a job's environment to a value that starts with the job's number
SEARCH_INTERVAL_S = 10  # between searches for the process that has a lock file open; each reads all of /proc
_holders: dict[Path, tuple[float, int | None]] = {}  # the time and the result of the latest search


class ClaimFile(NamedTuple):
    card: str
    claim: Claim


def _locked_files() -> list[SharedFile[ClaimFile]]:
    return shared_files.read(shared.places(FOLDER), ClaimFile, "note", only_locked=True)


def _with_holder(file: SharedFile[ClaimFile]) -> Claim:
    """Return the lock file's contents. If its creator has exited, add the PID of a process that has the file open."""
    claim = file.value.claim
    if not claim.pid or SYSTEM.has_process(claim.holder_pid or claim.pid):
        return claim
    searched_at, pid = _holders.get(file.path, (None, None))
    is_current = SYSTEM.has_process(pid) if pid else searched_at and time.monotonic() - searched_at < SEARCH_INTERVAL_S
    if not is_current:
        pid = next(iter(SYSTEM.processes_with_file(file.path)), None)
        _holders[file.path] = time.monotonic(), pid
    return replace(claim, holder_pid=pid)


def by_card() -> dict[str, list[Claim]]:
    found: dict[str, list[Claim]] = {}
    for file in _locked_files():
        if file.value.claim.kind != "reservation" and (file.value.claim.memory_bytes or 0) >= 0:
            found.setdefault(file.value.card, []).append(_with_holder(file))
    return found


def is_own(claim: Claim) -> bool:
    return claim.kind == "job" and str(claim.pid) == os.environ.get(HOLDER_VARIABLE)


def publish(card_id: str, claim: Claim) -> int | None:
    """Create the lock file that marks the card as held. Return its descriptor, or None if writing fails.

    The card stays held for as long as the descriptor is open.
    """
    shared_files.remove_stale(shared.places(FOLDER), after_s=0)
    for folder in shared.writable_folders(FOLDER, private=False):
        with suppress(OSError):
            return shared_files.write(folder / shared_files.new_name(), "note", ClaimFile(card_id, claim))
    return None


def _path_of(descriptor: int) -> Path:
    return Path(os.readlink(f"/proc/self/fd/{descriptor}"))


def set_hidden(descriptor: int, is_hidden: bool) -> None:
    """Withdraw a claim while its program is paused, or bring it back. Readers skip names that start with a dot."""
    with suppress(OSError):
        path = _path_of(descriptor)
        path.rename(path.with_name("." * is_hidden + path.name.lstrip(".")))


def delete(descriptor: int) -> None:
    with suppress(OSError):
        _path_of(descriptor).unlink()


def release(descriptors: Collection[int]) -> None:
    """Close this process's copies of the lock file descriptors that mark a program's cards as held.

    If the program has left a process running, that process keeps the cards held. Its PID is then written into each
    lock file, because other users are not allowed to look the PID up in /proc.
    """
    for descriptor in descriptors:
        os.close(descriptor)
    for file in _locked_files() if descriptors else ():
        if file.uid == SYSTEM.user_id() and file.value.claim.pid == os.getpid():
            for pid in SYSTEM.processes_with_file(file.path)[:1]:
                text = storage.as_text("note", file.value._replace(claim=replace(file.value.claim, holder_pid=pid)))
                with suppress(OSError):
                    shared_files.overwrite(file.path, text)
    if descriptors:
        shared_files.remove_stale(shared.places(FOLDER), after_s=0)  # changing the folder wakes waiting jobs
