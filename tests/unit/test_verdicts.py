"""Tests of a card's stress verdict from worker messages and sensor readings, with a fake worker and clock."""

import signal
from types import SimpleNamespace

import pytest
from support import NVIDIA, Clock, card

from gputui.base.clock import PauseAwareClock
from gputui.base.errors import GputuiError
from gputui.base.units import GIB, MIB
from gputui.model.readings import Errors, Partition
from gputui.store import config
from gputui.stress import run_writer, runs
from gputui.stress.card_test import CardTest
from gputui.stress.messages import (
    DeviceFound,
    Ended,
    Hello,
    Measured,
    MemoryCovered,
    RunningTest,
    Stage,
    UnprovedKernel,
)
from gputui.stress.record import CardRun, Run, StopReason
from gputui.stress.record import TestResult as Result
from gputui.system import SYSTEM

COOL = {"temperature_c": 60, "temperature_limit_c": 90, "memory_total_bytes": 16 * GIB, "driver": "nvidia"}


class FakeLauncher:
    serving_driver, is_isolated = "a driver", True
    limit, paused, starved_share = None, False, 0

    def next_worker(self, *_):
        nothing = {"kill": lambda: None, "send": lambda _: None, "output": [], "exit_summary": ""}
        return SimpleNamespace(status=None, fatal_signal=None, starved_s=lambda s: self.starved_share * s, **nothing)

    def tight_limit(self):
        return self.limit

    def is_paused(self, _):
        return self.paused


class Bench:
    def __init__(self, name="compute", device_found=("CUDA", 16 * GIB, False), **facts):
        self.facts, self.clock, self.launcher = COOL | facts, Clock(), FakeLauncher()
        self.record = CardRun(NVIDIA, 0, tests={name: Result()})
        run = Run(1, "rig", "", 10, devices=[self.record])
        self.test = CardTest(run, self.record, card(**self.facts), self.launcher, config.load(), self.clock)
        if not self.test.is_over:
            for message in (Hello(7), DeviceFound(*device_found), Stage("ready")):
                self.test.receive(message)
            self.test.send_tick(go_at=1)
            self.test.receive(RunningTest(name))

    def seconds(self, number, *, working=True, speed=1, **changes):
        for _ in range(round(4 * number)):
            self.clock.advance(0.25)
            if working and self.test.worker:
                self.test.receive(Measured("fp32_flop_per_s", speed * 1e9, 0.25))
            if not self.test.is_over:
                self.test.observe(card(**self.facts | changes), 0)
        return self

    def dies(self, fatal):
        self.test.worker.status, self.test.worker.fatal_signal = -fatal, fatal
        self.test.receive(None)
        return self

    @property
    def outcome(self):
        if self.test.worker:
            self.test.receive(Ended(StopReason(None)))
        self.seconds(0.25).test.judge([self.test])
        return self.record.verdict, self.record.reason


def test_a_pass_says_how_long_the_card_really_worked():
    bench = Bench().seconds(6)
    bench.test.receive(Measured("fp32_flop_per_s", 1e9, 4, stalled_s=3.75))
    assert bench.outcome == ("pass", None) and "right for 6.2s" in bench.record.explanation


def test_a_worker_that_was_paused_gives_neither_a_hang_nor_a_pass():
    bench = Bench().seconds(1)
    bench.launcher.paused = True
    assert bench.seconds(30, working=False).outcome == ("inconclusive", "host")


@pytest.mark.parametrize(("speed", "expected"), [(1, ("pass", None)), (0.2, ("fail", "slow"))])
def test_a_short_pause_does_not_excuse_what_follows_it(speed, expected):
    bench = Bench().seconds(2)
    bench.launcher.paused = True
    bench.seconds(2, working=False).launcher.paused = False
    assert bench.seconds(6, speed=speed).outcome == expected
    assert not bench.record.steady["fp32_flop_per_s"].was_disturbed


def test_a_silent_worker_fails_as_hung():
    assert Bench().seconds(2).seconds(11, working=False).outcome == ("fail", "hung")


@pytest.mark.parametrize(
    ("share", "silent_s", "expected"),
    [(0.5, 19, ("pass", None)), (0.5, 21, ("fail", "hung")), (0.95, 71, ("inconclusive", "host"))],
)
def test_waiting_for_the_cpu_does_not_count_towards_a_hang(share, silent_s, expected):
    bench = Bench().seconds(2)
    bench.launcher.starved_share = share
    assert bench.seconds(silent_s, working=False).outcome == expected


def test_a_hang_is_still_reported_when_the_reset_makes_the_sensor_unreadable():
    bench = Bench().seconds(2).seconds(2, working=False).seconds(1.5, working=False, temperature_c=None)
    assert bench.seconds(8, working=False).outcome == ("fail", "hung")


def test_losing_the_sensor_under_load_stops_the_test():
    assert Bench().seconds(2).seconds(1, temperature_c=None).outcome == ("inconclusive", "sensor-lost")


def test_overheating_stops_the_test_at_the_first_reading():
    bench = Bench().seconds(2).seconds(0.25, temperature_c=90)
    assert bench.test.worker is None and bench.outcome == ("fail", "too-hot")


@pytest.mark.parametrize(("xid", "verdict"), [(68, "pass"), (109, "fail"), (63, "pass"), (48, "fail"), (79, "fail")])
def test_only_an_xid_that_is_a_card_fault_fails_the_test(xid, verdict):
    assert Bench().seconds(2).seconds(2, errors=Errors(last_xid=xid, xid_count=1)).outcome[0] == verdict


@pytest.mark.parametrize(
    ("fatal", "limit", "expected"),
    [
        (signal.SIGSEGV, None, ("fail", "crashed")),
        (signal.SIGKILL, None, ("inconclusive", "host")),
        (signal.SIGABRT, "a limit on address space", ("inconclusive", "host")),
    ],
)
def test_a_worker_that_the_host_killed_does_not_fail_the_card(fatal, limit, expected):
    bench = Bench().seconds(2)
    bench.launcher.limit = limit
    assert bench.dies(fatal).outcome == expected


def test_a_prohibited_compute_mode_is_inconclusive():
    assert Bench(compute_mode="prohibited").outcome == ("inconclusive", "compute-mode")


@pytest.mark.parametrize(
    ("facts", "device_found", "tested_bytes", "verdict"),
    [
        ({}, ("CUDA", 16 * GIB, False), 15 * GIB, "pass"),
        ({}, ("CUDA", 16 * GIB, False), GIB, "inconclusive"),
        ({"vendor": "amd", "memory_total_bytes": 512 * MIB}, ("rusticl", 512 * MIB, True), MIB, "inconclusive"),
        ({"vendor": "intel", "memory_total_bytes": None}, ("rusticl", GIB, False), 870 * MIB, "inconclusive"),
    ],
)
@pytest.mark.parametrize("name", ["memory", "patterns"])
def test_a_pass_needs_enough_of_the_memory(name, facts, device_found, tested_bytes, verdict):
    bench = Bench(name, device_found, **facts).seconds(2)
    bench.test.receive(MemoryCovered(tested_bytes))
    assert bench.outcome[0] == verdict


def test_time_in_which_the_supervisor_was_paused_is_not_counted():
    pause_aware = PauseAwareClock(real := Clock())
    began_at = pause_aware()
    real.advance(3600)
    assert pause_aware() - began_at == 1


@pytest.mark.parametrize(
    ("test", "replays", "expected"),
    [
        ("pcie", 80, ("pass", None)),
        ("pcie", 81, ("fail", "link-errors")),
        ("compute", 900, ("pass", None)),
        ("compute", 85000, ("fail", "link-errors")),
    ],
)
def test_too_many_pcie_replays_fail_the_test(test, replays, expected):
    bench = Bench(test, errors=Errors(pcie_replays=7)).seconds(2)
    assert bench.seconds(1, errors=Errors(pcie_replays=7 + replays)).outcome == expected


def test_a_long_run_does_not_add_up_rare_replays():
    bench = Bench("pcie")
    for half_minute in range(10):
        bench.seconds(30, errors=Errors(pcie_replays=30 * half_minute))
    assert bench.outcome == ("pass", None)


def test_a_pass_reports_replays_from_before_the_test():
    bench = Bench(errors=Errors(pcie_replays=85000)).seconds(2)
    assert bench.outcome == ("pass", None) and "85,000 PCIe replays" in bench.record.remarks[0]


@pytest.mark.parametrize(
    ("cause_failure", "verdict"),
    [
        (lambda bench: bench.dies(signal.SIGSEGV), "inconclusive"),
        (lambda bench: bench.seconds(11, working=False), "inconclusive"),
        (lambda bench: bench.test.receive(Ended(StopReason("wrong-results", "wrong"))), "inconclusive"),
        (lambda bench: bench.seconds(1, temperature_c=95), "fail"),  # a kernel bug cannot excuse overheating
    ],
)
def test_errors_in_an_unproved_kernel_do_not_fail_the_card(cause_failure, verdict):
    verdicts = []
    for engines in (["FP16 WMMA"], ["FP16 WMMA", None]):
        bench = Bench("tensor").seconds(2)
        for engine in engines:
            bench.test.receive(UnprovedKernel(engine))
        cause_failure(bench)
        verdicts.append(bench.outcome[0])
    assert verdicts == [verdict, "fail"]


def test_one_partitions_pass_is_not_kept_in_place_of_anothers_failure(monkeypatch):
    kept = []

    def keep_verdict(_id, _devices, verdict, _passed):
        kept.append(verdict.verdict)
        if len(kept) == 1:
            raise GputuiError("the disk is full")

    monkeypatch.setattr(run_writer.faults, "record_verdict", keep_verdict)
    monkeypatch.setattr(run_writer, "send_to_parent", lambda _: None)
    split = card(is_split=True, partitions=tuple(Partition(uuid, uuid, "mig") for uuid in "ab"))
    records = [CardRun(NVIDIA, 0, partition=uuid, verdict=verdict) for uuid, verdict in (("a", "fail"), ("b", "pass"))]
    writer = run_writer.RunWriter(Run(1, "rig", "", 10, devices=records), [split])
    writer.publish()
    assert writer._disk.finish(30)
    writer.close()
    assert kept == ["fail", "fail"]


def test_a_run_is_called_cut_off_only_once_its_supervisor_is_gone(monkeypatch):
    stopped = CardRun(card().id, 0, verdict="inconclusive", reason="interrupted", explanation="it was stopped")
    run = Run(1, SYSTEM.host_name(), "2027-01-01T00:00:00+00:00", 60, devices=[stopped])
    monkeypatch.setitem(runs.own_runs, 1, runs.OwnRun(run, is_running=True))
    assert runs.describe_cut_off_runs([runs.current(1)]) == []
    runs.own_runs[1] = runs.OwnRun(run, is_running=False)
    ((ids, description),) = runs.describe_cut_off_runs([runs.current(1)])
    assert ids == [stopped.id] and "was cut off" in description


@pytest.mark.parametrize(
    ("counter", "growth", "expected"),
    [
        ("ecc_uncorrected", 0, ("pass", None)),
        ("ecc_uncorrected", 1, ("fail", "driver-errors")),
        ("pcie_uncorrectable", 1, ("fail", "driver-errors")),
        ("ecc_corrected", 999, ("pass", None)),
        ("ecc_corrected", 1000, ("fail", "driver-errors")),
    ],
)
def test_one_new_uncorrected_error_or_a_thousand_corrected_ones_fail_a_card(counter, growth, expected):
    bench = Bench(errors=Errors(**{counter: 5})).seconds(2)
    assert bench.seconds(1, errors=Errors(**{counter: 5 + growth})).outcome == expected


@pytest.mark.parametrize(("later_count", "expected"), [(3, ("pass", None)), (5, ("fail", "driver-errors"))])
def test_a_counter_that_appears_late_counts_from_its_first_reading(later_count, expected):
    bench = Bench().seconds(2).seconds(1, errors=Errors(ecc_uncorrected=3))
    assert bench.seconds(1, errors=Errors(ecc_uncorrected=later_count)).outcome == expected
