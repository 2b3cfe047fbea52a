"""A place in the queue: that of a command in the foreground, or of all the jobs that a user's runner has."""

import time
from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple, Self

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.base.text import ranges
from gputui.launch import order
from gputui.launch.choosing import Chooser, Taken
from gputui.launch.order import Waiting
from gputui.launch.picking import AllBusyError, Queue
from gputui.masking.plan import SETTLING_S
from gputui.model.availability import availability_of, may_be_settling
from gputui.model.device import Claim, Device
from gputui.model.snapshot import Snapshot
from gputui.store import claims, tickets
from gputui.store.tickets import Ticket
from gputui.system import SYSTEM

LOOK_S, LONGEST_PAUSE_S = 0.1, 1.0
AGE_STEP_S = 0.005  # ages are rounded


class Want(NamedTuple):
    """The first of some jobs that all need the same."""

    chooser: Chooser
    since_s: float | None  # None: it will not wait
    need: str = ""
    jobs: Sequence[int] = ()


class Waiter:
    def __init__(self) -> None:
        self._note, self._uid = tickets.WaiterNote(), SYSTEM.user_id() or 0
        self._left_at: dict[str, float] = {}  # when a job was last seen to have left each card
        self._held: dict[str, frozenset[Claim]] = {}
        self._seen: object = None
        self.refusals: dict[str, GputuiError] = {}  # by need, from the last round

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._note.close()

    def _others(self) -> list[Waiting]:
        notes = (note for note in tickets.waiting() if note.path.name != self._note.name)
        return [Waiting(note.uid, ticket) for note in notes for ticket in note.value.tickets[: tickets.MOST_TICKETS]]

    def _just_left(self) -> set[str]:
        """With those that are held, which a job may leave before the next look."""
        return {*self._held, *(id for id, left_at in self._left_at.items() if time.monotonic() - left_at < SETTLING_S)}

    def _look_around(self) -> object:
        earlier, self._held = self._held, {id: frozenset(own) for id, own in claims.by_card().items()}
        self._left_at |= {id: time.monotonic() for id, own in earlier.items() if own - self._held.get(id, frozenset())}
        return self._held, set(self._others())

    def _is_unread(self, card: Device) -> bool:
        """Since a job left it. That job may have ended for a fault of the card, which the next must not meet."""
        has_left_since_look = self._held.get(card.id, frozenset()) - set(card.claims)
        read_at = time.monotonic() - (card.age_s or 0)
        return bool(has_left_since_look) or (
            card.state == "ok" and read_at < self._left_at.get(card.id, -inf) - AGE_STEP_S
        )

    def _without_old_load(self, card: Device) -> Device:
        """A driver's load is that of the last second, so a card would stand idle that long after each job."""
        if card.id not in self._just_left() or not may_be_settling(card):
            return card
        return replace(card, availability=availability_of(replace(card, utilization_percent=0), card.claims))

    def take(self, read: Callable[[], Snapshot], wants: Sequence[Want]) -> tuple[Want, Taken] | None:
        """For the oldest that can have its cards. If none can, the other waiters are told what they all wait for."""
        self._seen, snapshot = self._look_around(), read()
        snapshot = replace(snapshot, devices=tuple(map(self._without_old_load, snapshot.devices)))
        ahead, turns, own = self._others(), tickets.turns(), list[Ticket]()
        unread, self.refusals = {card.id for card in snapshot.cards if self._is_unread(card)}, {}
        holders = ((card.id, claim.pid) for card in snapshot.cards for claim in card.claims if claim.pid)
        abandoned = {id for id, pid in holders if not SYSTEM.has_process(pid)}
        for want in sorted(wants, key=lambda want: want.since_s or inf):
            kept = order.kept_from(self._uid, want.since_s, ahead, turns).union(unread, *(one.cards for one in own))
            try:
                taken = want.chooser.take(
                    snapshot, Queue(kept, abandoned, self._just_left()), next(iter(want.jobs), None)
                )
            except GputuiError as error:
                self.refusals[want.need] = error
                own += [_ticket(want, want.since_s, error)] if want.since_s else []
                continue
            if taken.locks:
                tickets.note_turn(want.since_s or time.time())
            return want, taken
        if own or not wants:
            self._note.show(tuple(own))
        return None

    def pause(self, longest_s: float, has_news: Callable[[], bool] = lambda: False) -> None:
        """Until a claim or a ticket changes. Other programs and the cards' health show only in a new reading."""
        ends_at = time.monotonic() + min(longest_s, LONGEST_PAUSE_S)
        is_settling = self._just_left() - self._held.keys()
        while True:
            time.sleep(LOOK_S)
            if is_settling or time.monotonic() > ends_at or has_news() or self._look_around() != self._seen:
                return


def _ticket(want: Want, since_s: float, error: GputuiError) -> Ticket:
    cards, words = (
        (error.obtainable, error.waits_for) if isinstance(error, AllBusyError) else ((), tickets.NO_USABLE_CARD)
    )
    jobs = tuple(ranges(want.jobs)[: tickets.MOST_RANGES])
    return Ticket(since_s, cards, words, want.need, len(want.jobs) or 1, jobs)
