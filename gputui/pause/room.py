"""Decides whether paused processes can go back to their cards, and claims the cards for that."""

import os
from collections.abc import Collection, Mapping, Sequence

from gputui.base import units
from gputui.base.text import join_and, join_truncated
from gputui.launch import claiming, picking
from gputui.launch.choosing import TakenCards
from gputui.launch.picking import KEPT_FOR_EARLIER_JOB, AllBusyError, Obstacle, QueueState
from gputui.masking.plan import Choice
from gputui.model.availability import compute_processes, describe_holder, describe_reservation
from gputui.model.device import Claim, Device
from gputui.model.snapshot import Snapshot
from gputui.pause import freeing
from gputui.process import pauses
from gputui.process.pauses import RESUMING, Pause
from gputui.store import claims
from gputui.system import SYSTEM


def missing_bytes(pause: Pause, card: Device) -> int:
    """Return how much memory a restore would put on the card."""
    pid = pause.checkpointed_pid
    had_bytes = sum(use.memory_bytes or 0 for use in pause.uses if (use.card, use.pid) == (card.id, pid))
    return max(0, had_bytes - sum(one.memory_bytes or 0 for one in card.processes if one.pid == pid))


def _rivals(pause: Pause, card: Device) -> list[Claim]:
    """Return the claims that were made after the pause. Their jobs may not have allocated their memory yet."""
    known = {*pause.neighbors, pause.supervisor and pause.supervisor.pid}
    found = [c for c in card.claims if c.kind != "reservation" and c.pid not in known and c.reason != RESUMING]
    if share_bytes := pause.holding.share_bytes:
        others = [claim for claim in card.claims if claim.reason != RESUMING and not _is_own(pause, claim)]
        if picking.declared_bytes(others) + max(share_bytes, missing_bytes(pause, card)) > picking.usable_bytes(card):
            return others
        return [claim for claim in found if not claim.memory_bytes]
    return found


def _is_own(pause: Pause, claim: Claim) -> bool:
    return pause.supervisor is not None and claim.pid == pause.supervisor.pid


def _describe_holders(held: Sequence[Claim]) -> str:
    return f"is held by {join_and(dict.fromkeys(map(describe_holder, held)))}"


def _occupants(card: Device) -> str:
    largest = sorted(card.processes, key=lambda one: -(one.memory_bytes or 0))
    named = [f"{one.title} with {units.size(one.memory_bytes)}" if one.memory_bytes else one.title for one in largest]
    return f"it is in use by {join_truncated(named)}" if named else "it is in use by a process that you cannot see"


def _memory_obstacle(pause: Pause, card: Device, arriving_bytes: int) -> Obstacle | None:
    if not (needed_bytes := missing_bytes(pause, card)):
        return None
    if card.health == "bad":
        return Obstacle(f"is in bad health: {card.problems[0].detail}", False)
    if card.state == "asleep" and not card.hard_masked:  # a card sleeps only while it is empty
        return None
    if card.state != "ok" or card.fault or card.memory_free_bytes is None:
        return Obstacle("does not report its free memory" + (f": {card.problem}" if card.problem else ""), False)
    if card.compute_mode == "prohibited" or (card.compute_mode not in (None, "default") and compute_processes(card)):
        return Obstacle(f"takes no further process, since its compute mode is {card.compute_mode}", True)
    # The card's total and its processes are read one after the other, so either may miss a new allocation.
    unlisted_bytes = picking.usable_bytes(card) - sum(one.memory_bytes or 0 for one in card.processes)
    free_bytes = max(0, min(card.memory_free_bytes, unlisted_bytes) - arriving_bytes)
    needed_bytes += freeing.margin_bytes(card, is_shared=card.availability == "busy" or bool(compute_processes(card)))
    if free_bytes < needed_bytes:
        who = "another process is being restored to it" if arriving_bytes else _occupants(card)
        return Obstacle(f"has {units.size(free_bytes)} free of the {units.size(needed_bytes)} needed: {who}", True)
    return None


def obstacle(pause: Pause, card: Device, arriving_bytes: int = 0, *, only_to_save: bool = False) -> Obstacle | None:
    """Return why the processes cannot go back to the card now. `arriving_bytes` are on their way to the card.

    Processes that return `only_to_save` their work, for a few seconds, may join a job that has its memory already.
    """
    if card.reservation and card.reservation.user != SYSTEM.user_name():
        return Obstacle(f"is {describe_reservation(card.reservation)}", False)
    if (rivals := _rivals(pause, card)) and not (only_to_save and compute_processes(card)):
        return Obstacle(_describe_holders(rivals), True, is_from_queue=True)
    return _memory_obstacle(pause, card, arriving_bytes)


def _arriving_bytes(pause: Pause, card: Device) -> int:
    """Return the memory of restores that the driver may still be carrying out for a resume that was killed."""
    others = (file.value for file in pauses.of_all_users() if pauses.may_be_restoring(file))
    return sum(missing_bytes(other, card) for other in others if other.name != pause.name)


def _refusal(cards: Sequence[Device], obstacles: Mapping[str, Obstacle]) -> AllBusyError:
    """Return the error for these obstacles. It keeps the cards from later jobs, unless that would leave them idle."""
    message = "; ".join(f"GPU {card.index} {obstacles[card.id].text}" for card in cards if card.id in obstacles)
    keeps = all(one.is_from_queue or (one.is_temporary and len(cards) == 1) for one in obstacles.values())
    waits_for = f"room on GPU {join_and(str(card.index) for card in cards)}"
    if any(card.reservation and card.id in obstacles for card in cards):
        waits_for += ", behind a reservation"
    return AllBusyError(message, waits_for, [card.id for card in cards] if keeps else ())


def require(
    pause: Pause, snapshot: Snapshot, kept: Collection[str] = (), *, only_to_save: bool = False, is_final: bool = False
) -> list[Device]:
    """Return the cards that the processes need, or raise AllBusyError unless all of them have room.

    The final check, under the machine's pause lock, also counts the restores that may still be under way.
    """
    cards = [card for card in snapshot.cards if card.id in pause.cards]
    if missing := set(pause.cards) - {card.id for card in cards}:
        raise AllBusyError(f"the card at {min(missing)} is missing", "a missing card")
    obstacles = {}
    for card in cards:
        found = obstacle(pause, card, _arriving_bytes(pause, card) if is_final else 0, only_to_save=only_to_save)
        if found := found or (KEPT_FOR_EARLIER_JOB if card.id in kept else None):
            obstacles[card.id] = found
    if obstacles:
        raise _refusal(cards, obstacles)
    return cards


class Claimer:
    """Claims the cards of paused processes when the queue gives them their turn."""

    def __init__(self, pause: Pause, *, only_to_save: bool) -> None:
        self._pause, self._only_to_save = pause, only_to_save

    def take(self, snapshot: Snapshot, queue: QueueState, job: int | None) -> TakenCards:
        pause, locks = self._pause, list[int]()
        cards = require(pause, snapshot, () if self._only_to_save else queue.kept, only_to_save=self._only_to_save)
        for card in cards:
            is_exclusive = pause.holding.is_exclusive and card.id in pause.holding.cards
            if (lock := claiming.try_lock(card, shared=not is_exclusive)) is not None:
                locks.append(lock)
            elif self._only_to_save and compute_processes(card):
                continue
            # The lock may be with the job itself, or with a neighbor that the processes can share the card with.
            elif not any(_is_own(pause, c) or (c.pid in pause.neighbors and not is_exclusive) for c in card.claims):
                claiming.release(locks)
                held = _describe_holders(card.claims) if card.claims else None
                raise _refusal(cards, {card.id: Obstacle(held or claiming.describe_lock_holder(card), True, True)})
        claim = Claim("job", SYSTEM.user_label(), os.getpid(), job, reason=RESUMING)
        files = [file for card in cards if (file := claims.publish(card.id, claim)) is not None]
        return TakenCards(Choice(cards, snapshot.devices), locks, files)
