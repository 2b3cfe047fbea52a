"""The records of paused process trees. All users can read them, so they hold no command and no environment.

A record is written before its processes are touched, and deleted after they run again. So wherever gputui is killed,
the processes are either running or have a record from which `gputui resume` can bring them back.
"""

import os
import time
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from gputui.base.errors import UnknownError
from gputui.process.identity import ProcessId
from gputui.store import shared, shared_files
from gputui.store.shared_files import SharedFile
from gputui.system import SYSTEM

FOLDER = "pauses"
MAX_MEMBERS = 1000  # this keeps a record under shared_files.MAX_FILE_BYTES
MIN_MOVE_DEADLINE_S, SLOWEST_BYTES_PER_S = 30, 0.2 * 2**30  # an H200 moved 1.5 GiB/s into RAM, and 4 GiB/s back
RESUMING = "resuming"  # the `reason` of the claim that a resume holds while it works
MAX_CLOCK_ERROR_S = 100 * 365 * 86400


class Step(Enum):
    PAUSING = "pausing"  # The pause is under way, or was interrupted.
    PAUSED = "paused"  # The pause is complete.
    RESTORING = "restoring"  # The memory is going back to the card, or that was interrupted.


class CardUse(NamedTuple):
    card: str
    pid: int
    memory_bytes: int | None


class Holding(NamedTuple):
    """The cards that `gputui run` had claimed for the processes."""

    cards: tuple[str, ...] = ()
    is_exclusive: bool = False
    share_bytes: int | None = None  # from `--memory`


class Pause(NamedTuple):
    name: str  # of the record's file
    since_s: float
    monotonic_s: float
    namespace: str  # the PID namespace in which the PIDs are valid
    members: tuple[ProcessId, ...]  # parents come before their children
    step: Step = Step.PAUSING
    uses: tuple[CardUse, ...] = ()  # what the members had on the cards
    checkpointed: ProcessId | None = None  # the member that the driver has been asked to take off its cards
    obstacle: str | None = None  # why the cards stay held
    supervisor: ProcessId | None = None  # the gputui process that holds the claims and keeps the time limit
    job: str | None = None  # the job's value of GPUTUI_JOB
    holding: Holding = Holding()
    neighbors: tuple[int, ...] = ()  # the PIDs in the claims that shared the cards with the processes
    ram_bytes: int | None = None
    restore_error: str | None = None
    driver_thread: int | None = None  # the thread of `checkpointed` that carries out the driver's calls
    holder: ProcessId | None = None  # the gputui process that is asked to hold its other threads still
    is_forced: bool = False  # the memory may move even if nobody can hold those threads

    @property
    def cards(self) -> tuple[str, ...]:
        return tuple(sorted({*self.holding.cards, *(use.card for use in self.uses)}))

    @property
    def has_given_up_cards(self) -> bool:
        return self.step is Step.PAUSED and not self.obstacle

    @property
    def checkpointed_pid(self) -> int | None:
        return self.checkpointed.pid if self.checkpointed and self.checkpointed.is_alive() else None

    @property
    def moved_bytes(self) -> int:
        return sum(use.memory_bytes or 0 for use in self.uses) if self.checkpointed else 0

    def living_pids(self) -> list[int]:
        return [member.pid for member in self.members if member.is_alive()]


def move_deadline_s(size_bytes: int) -> int:
    return MIN_MOVE_DEADLINE_S + round(size_bytes / SLOWEST_BYTES_PER_S)


def may_be_restoring(file: SharedFile[Pause]) -> bool:
    """Return whether the driver may be moving the memory back now. It goes on even if the resume has been killed."""
    pause, age_s = file.value, time.time() - file.changed_s
    return pause.step is Step.RESTORING and bool(pause.checkpointed) and age_s < move_deadline_s(pause.moved_bytes)


def namespace() -> str:
    with suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return ""


def is_writers(pid: int, writer_uid: int) -> bool:
    """Return whether the user who wrote a record may pause this process. Anyone can write any PID in a record."""
    with suppress(OSError):
        return writer_uid in (0, os.stat(f"/proc/{pid}").st_uid)
    return False


def _is_current(file: SharedFile[Pause]) -> bool:
    """Return whether the record's processes are still paused. They may have ended, or been continued with SIGCONT."""
    pause = file.value
    if not 0 < pause.since_s < time.time() + MAX_CLOCK_ERROR_S:
        return False
    return any(
        (member == pause.checkpointed or SYSTEM.is_paused(member.pid))
        and member.is_alive()
        and is_writers(member.pid, file.uid)
        for member in pause.members[:MAX_MEMBERS]
    )


def _files() -> list[SharedFile[Pause]]:
    return shared_files.read(shared.places(FOLDER), Pause, "pause", only_locked=False) if SYSTEM.can_pause else []


def of_all_users() -> list[SharedFile[Pause]]:
    return list(filter(_is_current, _files()))


def own() -> list[Pause]:
    return [file.value for file in _files() if file.uid == SYSTEM.user_id() and _is_current(file)]


def latest(pause: Pause) -> Pause | None:
    """Return the record as it is stored now, or None if its processes are no longer paused."""
    return next((one for one in own() if one.name == pause.name), None)


def save(pause: Pause) -> Pause:
    for folder in shared.writable_folders(FOLDER, private=False):
        with suppress(OSError):
            os.close(shared_files.write(folder / pause.name, "pause", pause))
            for other in set(shared.places(FOLDER)) - {folder}:
                with suppress(OSError):
                    (other / pause.name).unlink()
            return pause
    raise UnknownError("the pause cannot be recorded, since neither /run/lock nor /var/tmp can be written")


def remove(pause: Pause) -> None:
    for folder in shared.places(FOLDER):
        with suppress(OSError):
            (folder / pause.name).unlink()


def remove_outdated() -> None:
    """Delete this user's records whose processes are no longer paused. Hold the machine's pause lock for this."""
    for file in _files():
        is_visible = file.value.namespace == namespace() or not any(m.is_from_this_boot for m in file.value.members)
        if file.uid == SYSTEM.user_id() and is_visible and not _is_current(file):
            with suppress(OSError):
                file.path.unlink()
