"""Reserves cards for a user, and ends reservations."""

import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from gputui.base import units
from gputui.base.errors import GputuiError
from gputui.base.text import printable
from gputui.masking.masks import check_reason
from gputui.model.availability import describe_reservation
from gputui.model.device import Device
from gputui.store import reservations
from gputui.store.card_identity import CardIdentity
from gputui.store.reservations import Reservation
from gputui.store.shared_files import SharedFile
from gputui.system import SYSTEM

DEFAULT_DURATION_S = 24 * 3600


class Released(NamedTuple):
    ended: list[str]  # a message for each reservation that was ended
    refusals: list[str]


def parse_end_s(text: str) -> float:
    """Return the end of a reservation, from a time such as "fri 17:00" or a length such as "8h"."""
    from gputui.base import times

    until_s = times.parse_future_s(text)
    if not 0 < until_s - time.time() <= units.MAX_TIME_S:
        raise GputuiError(f"{text!r} is {'in the past' if until_s <= time.time() else 'more than 30 days away'}")
    return until_s


def _owner(name: str | None) -> tuple[str, int]:
    name = (SYSTEM.user_name() or "") if name is None else name.strip()
    if (uid := SYSTEM.user_id() if name == SYSTEM.user_name() else SYSTEM.user_id_of(name)) is None:
        raise GputuiError(f"this machine has no user {name[:40]!r}")
    return name, uid


def _reservations_of(
    cards: Sequence[Device], by_card: dict[str, list[SharedFile[Reservation]]]
) -> list[tuple[Device, SharedFile[Reservation]]]:
    return [(card, one) for card in cards for one in by_card.get(card.id, ())]


def _refusal(card: Device, one: SharedFile[Reservation]) -> GputuiError:
    return GputuiError(f"{card.title} is {describe_reservation(one.value.claim)}")


def _renewed(new: Reservation, old: Reservation, *, has_end: bool, has_reason: bool) -> Reservation:
    """Return the new reservation, keeping the old reservation's end time or reason if the user gave no new value."""
    if not has_end:
        new = new._replace(until_s=old.until_s if has_reason else max(new.until_s, old.until_s))
    return new if has_reason else new._replace(reason=old.reason)


def reserve(
    cards: Sequence[Device], devices: Sequence[Device], owner: str | None, until_s: float | None, reason: str | None
) -> list[str]:
    """Reserve all of the cards or none of them, and return a message for each."""
    (owner, uid), earlier = _owner(owner), reservations.by_card(devices)
    check_reason(text := printable(reason or "").strip())
    for card, one in _reservations_of(cards, earlier):
        if not reservations.may_end(one):
            raise _refusal(card, one)
        if one.value.owner_uid != uid:
            advice = f"add --for {one.value.owner} to change the reservation, or run `gputui unreserve {card.index}`"
            raise GputuiError(f"{_refusal(card, one)}; {advice}")
    maker, end_s = SYSTEM.user_label(), until_s or time.time() + DEFAULT_DURATION_S
    made = {
        card.id: Reservation(CardIdentity.of(card, devices), owner, uid, maker, end_s, text or None) for card in cards
    }
    for card, one in _reservations_of(cards, earlier):
        made[card.id] = _renewed(made[card.id], one.value, has_end=until_s is not None, has_reason=reason is not None)
    with ExitStack() as rollback:
        for reservation in made.values():
            rollback.callback(reservations.add(reservation).unlink)
        now = reservations.by_card(devices)
        for card, one in _reservations_of(cards, {id: own[:1] for id, own in now.items()}):
            if one.value.owner_uid != uid:  # another user has just reserved it
                raise _refusal(card, one)
        rollback.pop_all()
    for _, one in _reservations_of(cards, earlier):
        reservations.end(one)
    return [f"{card.title} is {describe_reservation(made[card.id].claim)}" for card in cards]


def release(cards: Sequence[Device], devices: Sequence[Device], named_ids: Collection[str]) -> Released:
    """End the reservations of the cards.

    A reservation that this user may not end is an error, unless its card is not among `named_ids`, as when a group such
    as `all` selected it, and some other reservation can be ended.
    """
    pairs, refusals = _reservations_of(cards, reservations.by_card(devices)), []
    own = [(card, one) for card, one in pairs if reservations.may_end(one)]
    for card, one in (pair for pair in pairs if pair not in own):
        refusal = f"{_refusal(card, one)}; only {one.value.owner}, root or whoever made the reservation can end it"
        if card.id in named_ids or not own:
            raise GputuiError(refusal)
        refusals.append(refusal)
    for _, one in own:
        reservations.end(one)
    return Released([f"{card.title} is no longer reserved for {one.value.owner}" for card, one in own], refusals)
