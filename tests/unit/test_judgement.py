"""A card's health and availability, and what each of them refuses."""

import os
from typing import get_args

import pytest
from support import card, snapshot, write

from gputui.base.errors import GputuiError
from gputui.base.units import GIB
from gputui.launch import claiming, picking
from gputui.launch.request import Request
from gputui.masking import masks, plan
from gputui.masking.plan import Choice
from gputui.model import judgement
from gputui.model.device import Claim, Verdict
from gputui.model.mask import Mask
from gputui.model.problem import MEANINGS, Code
from gputui.model.readings import Errors, Link, Process
from gputui.model.snapshot import stale_snapshot
from gputui.monitor.stored import Stored
from gputui.render import card_text
from gputui.store import paths

IDLE = {"utilization_percent": 0, "memory_used_bytes": 0, "memory_total_bytes": 24 * GIB, "processes_readable": True}
FAILED = Verdict("fail", "wrong-results", "2 + 2 gave 5", "2027-01-15T08:00:00+00:00", "compute")
WORKING = {"processes": (Process(7, "python"),)}
HOT = {"temperature_c": 95, "temperature_limit_c": 92}


@pytest.mark.parametrize(
    ("facts", "health", "codes"),
    [
        ({}, "ok", []),
        (HOT, "bad", ["too-hot"]),
        ({"hotspot_c": 110, "hotspot_limit_c": 110}, "bad", ["too-hot"]),
        ({"errors": Errors(last_xid=79)}, "bad", ["xid"]),
        ({"errors": Errors(last_xid=109)}, "bad", ["xid"]),
        ({"errors": Errors(last_xid=69)}, "ok", ["program-xid"]),
        ({"errors": Errors(ecc_uncorrected=1), "link": Link(4, 1, 4, 16)}, "bad", ["memory-failing", "link-narrow"]),
        ({"last_stress": FAILED}, "bad", ["stress-failed"]),
        ({"last_stress": FAILED, "state": "asleep"}, "bad", ["stress-failed"]),
        ({"throttle": ("thermal",)}, "warning", ["thermal-throttle"]),
        ({"throttle": ("power",)}, "ok", []),
        ({"age_s": None}, "unknown", []),
        ({"state": "stale"} | HOT, "unknown", []),
    ],
)
def test_health(facts, health, codes):
    judged = card(**IDLE | facts)
    assert (judged.health, [problem.code for problem in judged.problems]) == (health, codes)
    assert (card_text.state(judged) == card_text.OK_SPAN) == (health == "ok")


@pytest.mark.parametrize(
    ("facts", "availability"),
    [
        ({}, "free"),
        (WORKING, "busy"),
        ({"utilization_percent": 100, "memory_used_bytes": 22 * GIB}, "busy"),
        ({"memory_used_bytes": 2 * GIB}, "busy"),
        ({"display": True, "utilization_percent": 30, "memory_used_bytes": GIB}, "free"),
        (
            {"processes": (Process(7, "Xorg", memory_bytes=2 * GIB, kind="graphics"),), "memory_used_bytes": 2 * GIB},
            "free",
        ),
        ({"utilization_percent": None, "memory_used_bytes": None, "processes_readable": False}, "unknown"),
        ({"masked": None}, "unknown"),
        ({"mask": Mask("soft")}, "masked"),
        ({"hidden_by": "CUDA_VISIBLE_DEVICES"}, "withheld"),
        ({"state": "lost"}, "unusable"),
        ({"compute_mode": "prohibited"}, "unusable"),
    ],
)
def test_availability(facts, availability):
    assert card(**IDLE | facts).availability == availability


def test_a_held_card_names_its_job_and_user():
    held = judgement.judge_device(card(**IDLE), claims=[Claim("job", "nobody", 7, 3)])
    assert (card_text.state(held)[0], card_text.use(held)[0][0], card_text.claim_label(held)) == (
        "ok",
        "nobody",
        "job 3",
    )
    claims = [Claim("job", user, 7, job, GIB) for user, job in (("nobody", 4), ("root", 1), ("nobody", 3))]
    shared = judgement.judge_device(card(**IDLE), claims=claims)
    assert (card_text.claim_label(shared), card_text.notes(shared)) == ("jobs 3,4", [("job 1 of root", "accent")])


def test_the_note_about_a_busy_cards_reservation_starts_with_the_word_that_matters():
    claims = [Claim("job", "root", 7, 1), Claim("reservation", "nobody", until="2027-01-15T08:00:00+00:00")]
    ((text, _),) = card_text.notes(judgement.judge_device(card(**IDLE), claims=claims))
    assert text.startswith("reserved for nobody until ")


def test_a_card_with_stale_readings_is_not_reported_as_healthy():
    cool, hot = stale_snapshot(snapshot(card(0, **IDLE), card(1, **IDLE | HOT)), 30, "the feed died").devices
    assert (cool.state, cool.health, cool.availability, cool.age_s) == ("stale", "unknown", "unusable", 30)
    assert hot.health == "bad"


def picked(*each, locked=(), **flags):
    cards = [card(index, **IDLE | facts) for index, facts in enumerate(each)]

    def try_lock(device):
        return None if device.index in locked else os.open(os.devnull, os.O_RDONLY)

    choice, locks = picking.pick(Choice(cards, cards), Request(("true",), **flags), None, try_lock)
    claiming.release(locks)
    return [device.index for device in choice.cards]


@pytest.mark.parametrize(
    "first", [WORKING, HOT, {"last_stress": FAILED}, {"utilization_percent": 100}, {"throttle": ("thermal",)}]
)
def test_the_healthy_and_free_card_is_picked(first):
    assert picked(first, {}, count=1) == [1]


@pytest.mark.parametrize("flags", [{"count": 1}, {"each": True}, {"fastest": True}, {"min_free_bytes": GIB}])
def test_a_failed_card_is_never_picked_nor_waited_for(flags):
    with pytest.raises(GputuiError, match="bad health") as refusal:
        picked({"last_stress": FAILED}, **flags)
    assert not isinstance(refusal.value, picking.AllBusyError)


def test_a_busy_card_is_picked_only_for_each_fastest_or_memory():
    assert picked(WORKING, each=True) == picked(WORKING, fastest=True) == picked(WORKING, min_free_bytes=GIB) == [0]
    with pytest.raises(picking.AllBusyError, match="python"):
        picked(WORKING, count=1)


def test_a_card_that_another_picker_has_locked_is_skipped():
    assert picked({}, {}, {}, locked=[0], count=2) == [1, 2]


def test_a_bad_card_may_be_named_with_a_warning():
    choice = plan.choose(snapshot(card(**IDLE | HOT)), "0", {}).without_faulty()
    assert len(choice.cards) == 1 and "bad health" in choice.warnings()[0]


def test_a_group_leaves_out_a_bad_card_and_says_so():
    machine = snapshot(card(0, **IDLE | HOT), card(1, **IDLE))
    for selector in (None, "all", "nvidia"):
        choice = plan.choose(machine, selector, {}).without_faulty()
        assert [one.index for one in choice.cards] == [1] and "bad health" in choice.remarks[0]
    assert len(plan.choose(machine, "0,1", {}).without_faulty().cards) == 2


def test_a_program_is_not_left_without_a_gpu_on_a_machine_that_has_some():
    with pytest.raises(GputuiError, match="no card can be used"):
        plan.choose(snapshot(card(**IDLE | HOT)), None, {}).without_faulty()
    with pytest.raises(GputuiError, match="-g cpu"):
        plan.choose(snapshot(card(**IDLE, mask=Mask("soft"))), None, {}).require_a_card()


@pytest.mark.parametrize(
    ("facts", "availability"),
    [({}, "free"), ({"utilization_percent": 40}, "busy"), ({"memory_bytes": 8 * GIB}, "busy")],
)
def test_an_mps_server_holds_a_card_only_while_it_has_clients(facts, availability):
    server = Process(7, "nvidia-cuda-mps-server", **{"memory_bytes": 30 * 2**20} | facts)
    assert card(**IDLE, processes=(server,)).availability == availability


@pytest.mark.parametrize("name", ["verdicts.json", "faults.json"])
def test_unreadable_fault_records_make_the_health_unknown(name):
    write(paths.state_dir() / name, "{")
    devices, notices = Stored().judge([card(**IDLE)])
    assert devices[0].health == "unknown" and name in notices[0]
    with pytest.raises(GputuiError, match="may have failed before"):
        picking.pick(Choice(devices, devices), Request(("true",), count=1))


def test_every_problem_has_a_meaning():
    assert set(get_args(get_args(Code)[0])) == set(MEANINGS)


def test_a_mask_names_what_runs_on_a_card_once():
    def warning_for(*claims):
        return masks.running_programs_warning([judgement.judge_device(card(processes=(Process(41),)), claims=claims)])

    assert warning_for().endswith(": PID 41") and warning_for(Claim("reservation", "ada")).endswith(": PID 41")
    assert warning_for(Claim("job", job=7)).endswith(": job 7") and warning_for(Claim("stress")) is None
