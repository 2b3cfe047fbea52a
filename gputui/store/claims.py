"""Notes that tell every user who holds a card. Each ends with the last process that has it open."""

import os
from contextlib import suppress
from typing import NamedTuple

from gputui.model.device import Claim
from gputui.store import notes, shared

FOLDER = "claims"
HOLDER_VARIABLE = "GPUTUI_CLAIMED_BY"  # the PID in the claims of the job that a process is part of


class Note(NamedTuple):
    card: str
    claim: Claim


def by_card() -> dict[str, list[Claim]]:
    found: dict[str, list[Claim]] = {}
    for note in notes.read(shared.places(FOLDER), Note, "note", only_held=True):
        if note.value.claim.kind != "reservation" and (note.value.claim.memory_bytes or 0) >= 0:
            found.setdefault(note.value.card, []).append(note.value.claim)
    return found


def is_own(claim: Claim) -> bool:
    return claim.kind == "job" and str(claim.pid) == os.environ.get(HOLDER_VARIABLE)


def post(card_id: str, claim: Claim) -> int | None:
    """The descriptor that keeps the note alive; None if no note can be written."""
    notes.tidy(shared.places(FOLDER), after_s=0)
    for folder in shared.writable(FOLDER, private=False):
        with suppress(OSError):
            return notes.write(folder / notes.new_name(), "note", Note(card_id, claim))
    return None
