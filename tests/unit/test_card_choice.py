"""Which cards a program may have, and which of them are picked for it."""

import pytest
from support import card, snapshot, write

from gputui.base.errors import GputuiError
from gputui.base.units import GIB
from gputui.launch import claiming, picking
from gputui.launch.request import Request
from gputui.masking import plan
from gputui.masking.plan import Choice
from gputui.model import judgement
from gputui.model.device import Claim
from gputui.model.mask import Mask
from gputui.model.problem import Problem
from gputui.model.readings import Process
from gputui.monitor.stored import Stored
from gputui.store import card_files

IDLE = {"utilization_percent": 0, "memory_used_bytes": 0, "memory_total_bytes": 24 * GIB, "driver": "nvidia"}
RESERVATION = Claim("reservation", "another-user", until="2027-01-15T08:00:00+00:00")


def idle(index=0, *, claims=(), recorded_faults=(), **facts):
    problems = [Problem.of(code, "some detail") for code in recorded_faults]
    return judgement.judge_device(card(index, **IDLE | facts), problems, claims)


def chosen(selector, *cards, env=None, **options):
    return [one.index for one in plan.choose(snapshot(*cards), selector, env or {}, **options).cards]


def picked(*cards, named=(), try_lock=lambda one: one.index, **flags):
    """Return the picked indices, "wait" if waiting could help, or else "refused"."""
    choice = Choice(list(cards), cards, {one.id for one in named})
    try:
        choice, _ = picking.pick(choice, Request(("true",), **flags), None, try_lock)
    except GputuiError as error:
        return "wait" if isinstance(error, picking.AllBusyError) else "refused"
    return [one.index for one in choice.cards]


def test_force_overrides_a_users_mask_but_not_the_systems():
    assert chosen("0", idle(mask=Mask("soft", "user")), force=True) == [0]
    with pytest.raises(GputuiError):
        chosen("0", idle(mask=Mask("soft", "system")), force=True)


@pytest.mark.parametrize("facts", [{"claims": [RESERVATION]}, {"mask": Mask("soft")}], ids=["reserved", "masked"])
def test_force_applies_only_to_cards_that_are_named(facts):
    cards = idle(0, **facts), idle(1)
    assert chosen("all", *cards, force=True) == [1]
    assert chosen("0,1", *cards, force=True) == [0, 1]


def test_a_card_that_the_environment_hides_is_not_chosen_even_by_force():
    cards, env = (idle(0), idle(1)), {"CUDA_VISIBLE_DEVICES": "1"}
    assert chosen("all", *cards, env=env) == [1]
    with pytest.raises(GputuiError):
        chosen("0", *cards, env=env, force=True)


@pytest.mark.parametrize("damage", ["", "{", '{"version": 1}', '{"version": 1, "cards": [7]}', '{"version": 2}'])
def test_a_damaged_mask_file_blocks_every_card_and_is_not_overwritten(damage):
    path, cards = write(card_files.masks().path, damage), [idle()]
    with pytest.raises(GputuiError, match=path.name):
        chosen("0", *Stored().judge(cards)[0])
    with pytest.raises(GputuiError, match=path.name):
        card_files.masks().put({cards[0].id: Mask("soft")}, cards)
    assert path.read_text() == f"{damage}\n"


def test_a_hard_masked_card_is_always_blocked_and_the_others_only_with_isolate():
    cards = [idle(0), idle(1, mask=Mask("hard")), idle(2, mask=Mask("soft")), idle(3)]
    choice = Choice(cards[:1], cards)
    assert [one.index for one in choice.fenced()] == [1]
    assert [one.index for one in choice.fenced(isolate=True)] == [1, 2, 3]


def test_a_job_waits_for_a_card_that_is_only_too_hot():
    hot = {"temperature_c": 95, "temperature_limit_c": 92}
    assert picked(idle(**hot), count=1) == "wait"
    assert picked(idle(**hot, recorded_faults=["xid"]), count=1) == "refused"


def test_force_picks_a_card_whose_use_is_unknown_but_not_a_busy_one():
    unknown, busy = idle(utilization_percent=None, memory_used_bytes=None), idle(processes=(Process(7),))
    assert picked(unknown, named=[unknown], count=1) == "refused"
    assert picked(unknown, named=[unknown], count=1, force=True) == [0]
    assert picked(busy, named=[busy], count=1, force=True) == "wait"


def test_a_held_card_is_not_picked_for_its_free_memory():
    assert picked(idle(claims=[Claim("job")]), min_free_bytes=GIB) == "wait"


def test_a_card_with_mig_on_and_no_instance_is_not_picked():
    assert picked(idle(0, is_split=True), idle(1), count=1) == [1]


def test_an_idle_healthy_card_is_preferred_and_then_an_idle_one():
    busy, throttled = idle(0, processes=(Process(7),)), idle(1, throttle=("thermal",))
    assert picked(busy, throttled, idle(2), min_free_bytes=GIB) == [2]
    assert picked(busy, throttled, min_free_bytes=GIB) == [1]


def test_cards_on_one_numa_node_are_picked_together():
    assert picked(*(idle(index, numa_node=index % 2) for index in range(3)), count=2) == [0, 2]


def test_a_picker_that_cannot_lock_every_card_releases_the_others(monkeypatch):
    released = []
    monkeypatch.setattr(claiming, "release", released.extend)
    assert picked(idle(0), idle(1), count=2, try_lock=lambda one: None if one.index else 70) == "wait"
    assert released == [70]


def test_a_request_for_too_many_cards_does_not_blame_the_jobs_on_them():
    cards = idle(0, claims=[Claim("job", "nobody", 7, 1)]), idle(1)
    with pytest.raises(GputuiError, match=r"^3 cards wanted, and only 2 can be used$"):
        picking.pick(Choice(list(cards), cards), Request(("true",), count=3, wait=True))
