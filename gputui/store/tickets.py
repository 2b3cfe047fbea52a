"""What each waiter tells the others: which cards it waits for, and since when. No command and no environment."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.store import notes, shared
from gputui.store.notes import Found
from gputui.system import SYSTEM

TICKETS, TURNS = "queue", "turns"
SILENT_AFTER_S = 5  # a waiter that is suspended must not hold up the others
KEPT_TURNS = 50
NO_USABLE_CARD = "a usable card"
MOST_TICKETS, MOST_RANGES = 200, 5  # so that a note stays within the size that is read


class Ticket(NamedTuple):
    """For all of one waiter's jobs that need the same. Only the first of them is next."""

    since_s: float
    cards: tuple[str, ...]  # which later jobs must leave alone; none while other programs keep it from starting
    waits_for: str
    need: str = ""
    job_count: int = 1
    jobs: tuple[tuple[int, ...], ...] = ()  # the first few ranges of their numbers


class Tickets(NamedTuple):
    user: str
    pid: int
    tickets: tuple[Ticket, ...]


class Turn(NamedTuple):
    """The start of a job."""

    at_s: float
    since_s: float  # of the job that started


class Turns(NamedTuple):
    """A user's latest start, and each earlier one whose job was older than all that started after it."""

    turns: tuple[Turn, ...]


def waiting() -> list[Found[Tickets]]:
    found = notes.read(shared.places(TICKETS), Tickets, "tickets", only_held=True)
    return [one for one in found if abs(time.time() - one.changed_s) < SILENT_AFTER_S]


def turns() -> dict[int, tuple[Turn, ...]]:
    """By user."""
    found = notes.read(shared.places(TURNS), Turns, "turns", only_held=False)
    return {one.uid: one.value.turns for one in sorted(found, key=lambda one: one.changed_s)}


def note_turn(since_s: float) -> None:
    earlier = [turn for turn in turns().get(SYSTEM.user_id() or 0, ()) if turn.since_s < since_s][-KEPT_TURNS:]
    for folder in shared.writable(TURNS, private=False):
        with suppress(OSError):
            descriptor = notes.write(folder / notes.new_name(), "turns", Turns((*earlier, Turn(time.time(), since_s))))
            notes.tidy(shared.places(TURNS), after_s=0)
            os.close(descriptor)
            return


class WaiterNote:
    def __init__(self) -> None:
        self.name = notes.new_name()
        self._path: Path | None = None
        self._shown: tuple[Ticket, ...] = ()
        self._descriptors: list[int] = []

    def show(self, tickets: tuple[Ticket, ...]) -> None:
        """It must be called every second or so, even with no change."""
        tickets = tickets[:MOST_TICKETS]
        if self._path and tickets == self._shown:
            with suppress(OSError):
                os.utime(self._path)
                return
        if not self._descriptors:
            notes.tidy(shared.places(TICKETS))
        note = Tickets(SYSTEM.user_label(), os.getpid(), tickets)
        for folder in shared.writable(TICKETS, private=False):
            with suppress(OSError):
                self._descriptors.append(notes.write(folder / self.name, "tickets", note))
                self._path, self._shown = folder / self.name, tickets
                break
        while self._descriptors[2:]:  # the one before stays locked, for whoever has just opened it
            os.close(self._descriptors.pop(0))

    def close(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()
        while self._descriptors:
            os.close(self._descriptors.pop())
        self._path = None
