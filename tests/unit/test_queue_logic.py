"""Tests of the queue's order, of sharing cards, and of parsing future times."""

import os
import time

import pytest
from support import card

from gputui.base.units import GIB
from gputui.launch import order, picking
from gputui.launch.order import Waiting
from gputui.launch.request import Request
from gputui.masking.plan import Choice
from gputui.model import judgement
from gputui.model.device import Claim
from gputui.store import queue_entries, shared
from gputui.store.queue_entries import QueueEntry, Start

ANN, BOB = 1001, 1002


def test_the_user_who_started_a_job_longest_ago_goes_first():
    sweep = [Waiting(ANN, QueueEntry(10, ("a",), ""))]
    assert order.cards_kept_for_others(BOB, 99, sweep, {}) == {"a"}
    assert order.cards_kept_for_others(BOB, 99, sweep, {ANN: [Start(50, 10)]}) == set()
    assert order.cards_kept_for_others(BOB, 99, sweep, {ANN: [Start(50, 10)], BOB: [Start(60, 5)]}) == {"a"}
    assert order.cards_kept_for_others(BOB, None, sweep, {ANN: [Start(50, 10)]}) == {"a"}


def test_a_large_job_keeps_its_place_while_its_users_later_ones_start_elsewhere():
    large = [Waiting(ANN, QueueEntry(10, ("a", "b"), ""))]
    assert order.cards_kept_for_others(BOB, 20, large, {ANN: [Start(90, 11)], BOB: [Start(80, 20)]}) == {"a", "b"}


def test_a_users_later_starts_do_not_move_their_waiting_job_forward():
    sweep = [Waiting(ANN, QueueEntry(10, ("a",), ""))]
    assert order.cards_kept_for_others(BOB, 20, sweep, {ANN: [Start(50, 10), Start(90, 11)]}) == set()


def test_queue_positions_alternate_between_users():
    sweep = [Waiting(ANN, QueueEntry(10, (), "", job_count=3))]
    assert [order.place(BOB, 99, ahead, sweep, {}) for ahead in range(5)] == [2, 4, 6, 7, 8]


@pytest.fixture
def shared_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(shared, "places", lambda name: [tmp_path / "shared" / name])


def test_a_start_is_later_than_every_other_even_if_the_clock_was_set_back(shared_folder, monkeypatch):
    queue_entries.record_start(10)
    ((before,),) = queue_entries.starts_by_user().values()
    monkeypatch.setattr(time, "time", lambda: before.at_s - 3600)
    queue_entries.record_start(10)
    ((after,),) = queue_entries.starts_by_user().values()
    assert after.at_s > before.at_s


def test_the_entries_of_a_suspended_waiter_expire(shared_folder):
    (file := queue_entries.EntryFile()).show((QueueEntry(10, ("a",), ""),))
    (entry_file,) = queue_entries.waiting()
    os.utime(entry_file.path, (0, time.time() - queue_entries.SILENT_AFTER_S - 1))
    assert queue_entries.waiting() == []
    file.close()


def held(index, *shares_gib, **facts):
    claims = [Claim("job", memory_bytes=share and share * GIB) for share in shares_gib]
    return judgement.judge_device(
        card(index, memory_total_bytes=24 * GIB, **{"memory_used_bytes": 0} | facts), (), claims
    )


def picked(*cards, queue=picking.NO_QUEUE, **flags):
    try:
        choice, _ = picking.pick(Choice(list(cards), cards), Request(("true",), **flags), None, lambda _: 0, queue)
    except picking.AllBusyError as error:
        return error.waits_for, len(error.obtainable)
    return [one.index for one in choice.cards]


def test_memory_shares_are_packed_and_avoid_whole_card_jobs_and_other_programs():
    assert picked(held(0), held(1, 8), held(2, 8, 8), memory_bytes=8 * GIB) == [2]
    assert picked(held(0, None), held(1, 20), held(2, utilization_percent=90), memory_bytes=8 * GIB) == (
        "8.0 GiB of a card",
        2,
    )
    assert picked(held(0, 2, memory_used_bytes=20 * GIB), memory_bytes=8 * GIB)[1] == 1  # it took more than it declared


def test_a_load_that_a_job_has_just_left_behind_is_not_another_programs():
    cards = held(0), held(1, utilization_percent=90)
    assert picked(*cards, count=2) == ("2 free cards, behind other programs", 0)
    assert picked(*cards, count=2, queue=picking.QueueState(just_left=[cards[1].id])) == ("2 free cards", 2)
