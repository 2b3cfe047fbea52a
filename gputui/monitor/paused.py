"""Adds paused processes to the cards. The driver does not list those whose memory has moved into RAM."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputui.base import clock
from gputui.base.records import replace
from gputui.model.device import Claim, Device
from gputui.model.readings import Process
from gputui.process import pauses
from gputui.system import SYSTEM


class PausedTree(NamedTuple):
    since: str
    pids: frozenset[int]
    main_pids: dict[str | None, list[int]]  # the processes to show, by card id; None if the tree has no card
    claim: Claim | None  # keeps the queue off the cards while the tree's memory may be arriving there
    restore_failed: bool


def read() -> list[PausedTree]:
    trees = []
    for file in pauses.of_all_users():
        pause, main_pids = file.value, dict[str | None, list[int]]()
        living = [pid for pid in pause.living_pids() if pauses.is_writers(pid, file.uid)]
        for card in pause.cards or [None]:
            main_pids[card] = [use.pid for use in pause.uses if use.card == card and use.pid in living] or living[:1]
        claim = None
        if pauses.may_be_restoring(file):
            claim = Claim("job", SYSTEM.user_name_of(file.uid), pause.checkpointed_pid, reason=pauses.RESUMING)
        trees.append(
            PausedTree(clock.timestamp(pause.since_s), frozenset(living), main_pids, claim, bool(pause.restore_error))
        )
    return trees


def claims_by_card(trees: Sequence[PausedTree]) -> dict[str, Claim]:
    return {card: tree.claim for tree in trees for card in tree.main_pids if card and tree.claim}


def pids_to_show(trees: Sequence[PausedTree]) -> set[int]:
    return {pid for tree in trees for pids in tree.main_pids.values() for pid in pids}


def off_card(trees: Sequence[PausedTree], card_id: str | None, describe: Callable[[int], Process]) -> list[Process]:
    """Return the paused processes that belong to this card, or to no card, as if they had no memory on it."""
    return [
        replace(describe(pid), memory_bytes=0, paused_since=tree.since, restore_failed=tree.restore_failed)
        for tree in trees
        for pid in tree.main_pids.get(card_id, ())
    ]


def add_to(card: Device, trees: Sequence[PausedTree], describe: Callable[[int], Process]) -> Device:
    since = {pid: tree.since for tree in trees for pid in tree.pids}
    listed = tuple(replace(one, paused_since=since[one.pid]) if one.pid in since else one for one in card.processes)
    away = (one for one in off_card(trees, card.id, describe) if all(one.pid != other.pid for other in listed))
    return replace(card, processes=listed, paused_processes=tuple(away))
