"""Tests of the rules that decide whether a program makes progress, and of the pacing of alerts about jobs."""

import pytest
from support import card, snapshot
from support.programs import NCCL_REPORT

from gputui.jobs.announcer import Throttle
from gputui.model.activity import Activity
from gputui.model.inspection import Counters, Frame, Stacks, ThreadStack, Waits
from gputui.model.readings import Process
from gputui.sources import nccl
from gputui.why import frames, progress, stuck
from gputui.why.observation import Observation
from gputui.why.progress import Sign
from gputui.why.recent import RecentCauses
from gputui.why.signals import Signals
from gputui.why.stall import CardWork, Look, ProcessLook, StallTimer

LIBRARY = "/opt/venv/lib/python3.12/site-packages"
SPINNING = {"utilization_percent": 100, "power_w": 124, "power_limit_w": 700, "activity": Activity(memory_percent=0)}


def own(line):
    return Frame("/home/alice/train.py", line, "main")


def look(*stack, ports=(), **facts):
    waits = Waits({1: "do_poll"}, frozenset(ports))
    return Look([ProcessLook(1, "python", [Stacks(1, (ThreadStack(1, stack),))], waits)], [1], **facts)


@pytest.mark.parametrize(
    ("beneath", "call", "task"),
    [
        (
            [(f"{LIBRARY}/torch/serialization.py", "save"), (f"{LIBRARY}/torch/serialization.py", "_save")],
            "torch.save",
            "saving",
        ),
        ([(f"{LIBRARY}/torch/cuda/__init__.py", "synchronize")], "torch.cuda.synchronize", None),
        ([(f"{LIBRARY}/torch/utils/data/dataloader.py", "__next__")], "torch.utils.data.dataloader", "loading"),
        ([("/usr/lib/python3.12/threading.py", "join")], "threading.join", "waiting-for-workers"),
        ([], None, None),
    ],
)
def test_the_place_is_the_innermost_line_of_the_users_own_code(beneath, call, task):
    stack = [Frame("/opt/venv/bin/torchrun", 8, "<module>"), own(3), Frame(f"{LIBRARY}/a.py", 1, "fit"), own(68)]
    assert frames.place_of([*stack, *(Frame(file, 1, function) for file, function in beneath)]) == (own(68), call, task)


@pytest.mark.parametrize(
    ("now", "spinning", "sign"),
    [
        ({}, (), Sign.NONE),
        ({"io_bytes": 9, "main_io_bytes": 9}, (), Sign.STRONG),
        ({"io_bytes": 9}, (), Sign.WEAK),
        ({"io_bytes": 10**7}, (), Sign.STRONG),
        ({"cpu_s": 5, "main_cpu_s": 5}, (), Sign.STRONG),
        ({"cpu_s": 5, "main_cpu_s": 5}, (1,), Sign.NONE),
        ({"cpu_s": 0.02, "main_cpu_s": 0.02}, (), Sign.NONE),
        ({"is_suspended": True}, (), Sign.STRONG),
        ({"io_bytes": None}, (), Sign.STRONG),
        ({"name": "tee", "io_bytes": 9, "main_io_bytes": 9}, (), Sign.WEAK),
        ({"name": "docker"}, (), Sign.STRONG),
    ],
)
def test_the_counters_that_show_progress(now, spinning, sign):
    before, logger = Counters("python", thread_count=9), Counters("wandb-core", cpu_s=99, io_bytes=10**9)
    assert progress.sign_between({1: before}, {1: before._replace(**now), 2: logger}, 5, spinning) is sign


@pytest.mark.parametrize(
    ("facts", "processes", "has_worked"),
    [
        (SPINNING, [Process(1)], False),
        (SPINNING | {"utilization_percent": 99}, [Process(1)], False),
        (SPINNING | {"utilization_percent": 98}, [Process(1)], True),
        (SPINNING | {"power_w": 600}, [Process(1)], True),
        ({"utilization_percent": 0}, [Process(1)], False),
        ({"utilization_percent": None}, [Process(1)], True),
        ({"utilization_percent": None}, [], True),
        ({"state": "lost"}, [], False),
        ({"utilization_percent": 90}, [Process(1, utilization_percent=0), Process(2, utilization_percent=90)], False),
        ({"utilization_percent": 90}, [Process(1), Process(2)], True),
        ({"utilization_percent": 90}, [Process(2)], True),  # the job may work through a container's daemon
    ],
)
def test_what_counts_as_work_on_a_card(facts, processes, has_worked):
    work, reading = CardWork(), card(processes=tuple(processes), **facts)
    work.add([reading], {1} & {process.pid for process in processes}, [reading.id])
    assert work.has_worked is has_worked


def stalls(sign, look_at):
    """Return the second at which a timer of 600 s reports a stall, given a constant sign and a look for each time."""
    timer = StallTimer(600, 0)
    for now_s in range(5, 3000, 5):
        timer.add_sign(sign, now_s)
        if timer.needs_look(now_s, 10):
            timer.add_look(look_at(now_s), now_s, confirms=timer.needs_confirmation(now_s))
        if timer.stall:
            return now_s
    return None


def test_only_a_program_that_stays_on_its_line_stalls():
    join, poll = Frame("/usr/lib/python3.12/threading.py", 1, "join"), "/usr/lib/python3.12/queue.py"
    assert stalls(Sign.NONE, lambda _: look(own(5))) == stalls(Sign.WEAK, lambda _: look(own(5))) == 600
    assert stalls(Sign.NONE, lambda now_s: look(own(5), Frame(poll, now_s, "get"))) == 600
    assert stalls(Sign.NONE, lambda _: look(own(5), ports=[28028], is_spinning=True)) == 600
    assert stalls(Sign.NONE, lambda now_s: look(own(now_s // 400))) is None
    assert stalls(Sign.WEAK, lambda _: look(own(5), join)) is None
    assert stalls(Sign.NONE, lambda _: look(own(5), ports=[8000])) is None
    assert stalls(Sign.NONE, lambda _: look(own(5), is_spinning=True, may_have_returned=True)) is None


def test_the_dashboard_gives_no_advice_on_batches_for_a_card_that_may_be_stuck():
    recent, spinning = RecentCauses(), card(processes=(Process(1, cpu_percent=100),), **SPINNING)
    for _ in range(5):
        recent.add(snapshot(spinning))
    assert "stuck" in recent.explanations([spinning])[0].advice


@pytest.mark.parametrize(
    ("received", "sent", "suspicion"),
    [(1.9e6, 2.3e6, "motionless"), (17.9e6, 20.5e6, "motionless"), (248e6, 44e6, None)],
    ids=["a quiet link", "another monitor's queries", "kernel launches"],
)
def test_only_the_programs_own_traffic_clears_a_card_of_being_stuck(received, sent, suspicion):
    """The rates of PCIe traffic were read on an H200."""
    spinning = {"load_percent": 99.6, "memory_time_percent": 0, "power_w": 136, "power_limit_w": 700}
    signals = Signals(**spinning, power_default_limit_w=700, pcie_rx_bytes_per_s=received, pcie_tx_bytes_per_s=sent)
    counters = {1: Counters("python", io_bytes=0)}
    process = Observation(1, look(own(5)).processes[0].samples, counters, counters, 20, Waits({}), has_returned=False)
    assert stuck.suspect(signals, stuck.JobEvidence([process], spinning={1})) == suspicion


def test_nccls_report_gives_each_ranks_count_and_pid():
    assert list(nccl.parse(NCCL_REPORT.format(70, 71))) == [("AllReduce", 0, 70, 6, 6), ("AllReduce", 1, 71, 5, 6)]
    assert list(nccl.parse("Job summary\n  Rank 0 managed by process 70 ")) == []


def test_a_job_that_fails_every_ten_seconds_for_two_hours_sends_four_alerts_and_none_is_lost():
    throttle, sent = Throttle(), {}
    for now_s in range(7200):
        if now_s % 10 == 0:
            throttle.add(now_s, now_s)
        sent |= {now_s: ids} if (ids := throttle.take(now_s, 5)) else {}
    assert list(sent) == [5, 65, 665, 4265]
    assert [id for ids in (*sent.values(), throttle.take(float("inf"), 5)) for id in ids] == list(range(0, 7200, 10))
