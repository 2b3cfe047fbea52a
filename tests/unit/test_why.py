"""Tests of how `gputui why` derives causes from signals.

h200_signals.csv has the means of PyTorch workloads on an H200, taken straight from NVML. h200_answers.jsonl is what
benchmarks/causes.py wrote on an H200. The causes in both are model-labelled.
"""

import csv
import json
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import card, snapshot

from gputui.model.activity import Activity
from gputui.model.readings import Link, Origin, Process
from gputui.render import columns, table
from gputui.why import report, wording
from gputui.why.explanation import explain, explain_all
from gputui.why.gathering import busy_main_pids, signals_of
from gputui.why.judgement import CAUSES, Reason, Remark, judge, straggler
from gputui.why.recent import RecentCauses
from gputui.why.signals import Signals, Tally
from gputui.why.summary import JobTally, Summary

with Path(__file__).with_name("h200_signals.csv").open() as file:
    WORKLOADS = {row["workload"]: row for row in csv.DictReader(file)}
ANSWERS = [json.loads(line) for line in Path(__file__).with_name("h200_answers.jsonl").read_text().splitlines()]
PRODUCTS, SPINNING, ON_THE_HOST = "products in BF16", "one thread spinning", "most of the time on the host"
MISSED_WITHOUT_COUNTERS = {"copies between products": "compute-bound"}  # load, power and memory all look like work
MISSED_ANSWERS = {("jax.not_compiled", "off"): "host-bound"}  # its launches keep the card busy for only 7 % of the time


def running(name, index=0, *, counters=True, process=None, **facts):
    known = {key: float(text) if text else None for key, text in list(WORKLOADS[name].items())[2:]}
    traffic = {
        f"pcie_{way}_bytes_per_s": (known[f"pcie {word} MiB/s"] or 0) * 2**20
        for way, word in (("rx", "in"), ("tx", "out"))
    }
    activity = Activity(memory_percent=known["memory time"], estimated=("memory_percent",), **traffic)
    if counters:
        shares = {f"{key}_percent": known[key] for key in ("compute", "tensor", "memory")}
        activity = Activity(kernel_percent=known["kernels"], arithmetic_percent=known["fp32"], **shares, **traffic)
    usual = {
        "utilization_percent": known["load"],
        "power_w": known["watts"],
        "power_limit_w": 700,
        "power_default_limit_w": 700,
        "core_clock_mhz": 1980,
        "link": Link(5, 16, 5, 16),
        "processes": (Process(**{"pid": 100 + index, "cpu_percent": known["cpu"]} | (process or {})),),
        "processes_readable": True,
        "activity": activity,
    }
    return card(index, **usual | facts)


def explained(*cards):
    return explain_all(cards, {one.id: Tally([signals_of(one, busy_main_pids(cards))] * 5) for one in cards})


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_recorded_workload_gets_its_known_cause(name):
    (measured,), (likely,) = explained(running(name)), explained(running(name, counters=False))
    assert (measured.cause, measured.confidence) == (WORKLOADS[name]["cause"], "measured")
    assert (likely.cause, likely.confidence) == (MISSED_WITHOUT_COUNTERS.get(name, measured.cause), "likely")


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: f"{answer['workload']}-{answer['counters']}")
def test_signals_from_a_real_card_get_their_known_cause(answer):
    expected = MISSED_ANSWERS.get((answer["workload"], answer["counters"]), answer["cause"])
    assert judge(Signals(**answer["signals"])).cause == expected


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"throttle": ("power",)}, "compute-bound"),
        ({"throttle": ("power",), "power_limit_w": 400, "power_w": 398}, "throttled"),
        ({"power_limit_w": 600, "power_w": 400}, "compute-bound"),
        ({"throttle": ("thermal",)}, "throttled"),
        ({"throttle": ("power-brake",)}, "throttled"),
        ({"processes": (Process(1, utilization_percent=50), Process(2, utilization_percent=45))}, "shared"),
        ({"processes": (Process(1, utilization_percent=95), Process(2, utilization_percent=3))}, "compute-bound"),
        ({"processes": (Process(1, cpu_percent=100), Process(2, cpu_percent=100))}, "shared"),
        ({"processes": (Process(1, cpu_percent=100), Process(2, cpu_percent=0))}, "compute-bound"),
        ({"utilization_percent": None, "activity": Activity()}, "unknown"),
        ({"activity": Activity()}, "unknown"),
        ({"activity": Activity(kernel_percent=99, compute_percent=12, peer_rx_bytes_per_s=2e11)}, "transfer-bound"),
        ({"utilization_percent": 9, "activity": Activity(encoder_percent=99)}, "compute-bound"),
        ({"utilization_percent": 4, "activity": Activity(), "processes": (Process(1, kind="graphics"),)}, "idle"),
    ],
)
def test_throttling_sharing_and_activity_change_the_cause_of_a_busy_card(facts, cause):
    assert explained(running(PRODUCTS, **facts))[0].cause == cause


@pytest.mark.parametrize(
    ("process", "cause"),
    [
        ({"cpu_percent": 6, "helpers_cpu_percent": 390}, "host-bound"),
        ({"cpu_percent": 6, "helpers_cpu_percent": 10}, "waiting"),
        ({"cpu_percent": None, "outside": True}, "unknown"),
    ],
)
def test_the_cause_of_a_card_that_is_often_idle_lies_with_its_process(process, cause):
    assert explained(running(ON_THE_HOST, process=process))[0].cause == cause


SERVER = {"processes": 1, "cpu_percent": 100, "link_bytes_per_s": 63e9, "power_limit_w": 700, "load_percent": 99}


def counted(kernels, compute, **more):
    return {"load_percent": kernels, "kernel_percent": kernels, "compute_percent": compute, **more}


@pytest.mark.parametrize(
    ("signals", "reason", "is_measured"),
    [
        (counted(95, 45, memory_percent=60, peer_bytes_per_s=6e9), "memory", True),
        (counted(99, 12, pcie_rx_bytes_per_s=25e9, pcie_tx_bytes_per_s=25e9), "peers", True),
        (counted(55, 50, pcie_rx_bytes_per_s=2e9), "process", True),
        (counted(40, 36, pcie_rx_bytes_per_s=4e9, helpers_cpu_percent=1500), "helpers", True),
        (counted(3, 2, pcie_rx_bytes_per_s=3e7), "process", True),
        (counted(15, 8, cpu_percent=None), "launches", False),
        (counted(99, 95, memory_percent=38, arithmetic_percent=3), "memory", True),
        (counted(99, 95, memory_percent=3, arithmetic_percent=2), "stalls", False),
        (counted(75, 5, video_percent=100), "video", True),
        (counted(40, 30, instances=2), "split", False),
        ({"power_w": 123, "power_limit_w": 250, "power_default_limit_w": 700}, "narrow-kernels", False),
        ({"power_w": 33, "power_limit_w": 70, "memory_time_percent": 0}, "narrow-kernels", False),
        ({"power_w": 330, "pcie_rx_bytes_per_s": 55e9, "memory_time_percent": 20}, "link", False),
    ],
)
def test_misleading_signals_get_the_right_reason(signals, reason, is_measured):
    assert judge(Signals(**SERVER | signals))[:2] == (reason, is_measured)


def test_an_unused_context_of_a_busy_process_is_an_idle_holder():
    found = explained(
        running(PRODUCTS, process={"pid": 7}), running("memory held", 1, process={"pid": 7, "cpu_percent": 100})
    )
    assert [(one.cause, one.remarks) for one in found] == [("compute-bound", ()), ("idle-holder", ())]


def test_a_load_with_little_real_work_gets_a_low_bar_even_in_a_narrow_table():
    def row(name):
        subject = columns.RowData(one := running(name), limit=judge(signals_of(one, {})))
        return "".join(text for text, _ in table.row(subject, columns.layout([subject], 64, {})))

    assert "100% ▃▃▃▃▃▃" in row(SPINNING) and "▇▇▇▇▇▇" in row(PRODUCTS) and "▃" not in row(PRODUCTS)


def test_remarks():
    assert explained(running("products in FP32"))[0].remarks == ("tensor-unused",)
    assert explained(running(PRODUCTS))[0].remarks == explained(running("pinned copies in"))[0].remarks == ()
    assert explained(running("pageable copies in", link=Link(4, 4, 4, 16)))[0].remarks == ("narrow-link",)
    far, near = (
        explained(running(PRODUCTS, numa_node=1, near_cores="8-15,24", process={"core": n}))[0] for n in (3, 24)
    )
    assert (far.remarks, near.remarks) == (("wrong-numa-node",), ()) and "numactl -N 1" in far.advice


@pytest.mark.parametrize("counters", [True, False])
@pytest.mark.parametrize(
    ("others", "last", "facts"),
    [
        (SPINNING, ON_THE_HOST, {}),
        (PRODUCTS, PRODUCTS, {"throttle": ("thermal",)}),
        ("asleep for half the time", PRODUCTS, {}),
    ],
)
def test_a_straggler_is_named_only_among_the_cards_of_one_job(others, last, facts, counters):
    def stragglers(*processes):
        cards = [running(others, at, counters=counters, process=processes[at]) for at in range(2)]
        cards.append(running(last, 2, counters=counters, process=processes[2], **facts))
        return [one.index for one in explained(*cards) if "straggler" in one.remarks]

    for job in ({"pid": 7}, {"parent_pid": 9, "command": "train"}, {"origin": Origin("slurm", "4")}):
        assert stragglers(job, job, job) == [2]
    assert stragglers(*({"parent_pid": 9, "command": f"train {at}"} for at in range(3))) == []


def test_an_even_job_has_no_straggler():
    assert not any(one.remarks for one in explained(*(running(PRODUCTS, at, process={"pid": 7}) for at in range(4))))


@given(st.builds(Signals, **dict.fromkeys(Signals._fields, st.none() | st.floats(0, 100) | st.floats(0, 1e11))))
def test_any_signals_get_a_sentence(signals):
    one = explain(card(), judge(signals), signals)
    assert one.summary.endswith(".") and "{" not in one.summary + one.advice
    assert one.cause == "unknown" or (signals.load_percent, signals.kernel_percent) != (None, None)


def test_every_reason_has_a_cause_and_a_template():
    assert set(get_args(Reason)) == set(CAUSES) == set(wording.TEMPLATES) and set(get_args(Remark)) == set(
        wording.REMARKS
    )


def test_the_steady_cause_ignores_a_short_pause_and_follows_a_lasting_change():
    recent, seen = RecentCauses(), []
    for name in [PRODUCTS] * 12 + [ON_THE_HOST] * 2 + [PRODUCTS] * 12 + ["decoding"] * 15:
        recent.add(snapshot(one := running(name)))
        seen.append((steady := recent.steady(one.id)) and steady.cause)
    assert list(dict.fromkeys(seen)) == [None, "compute-bound", "memory-bound"]
    recent.add(snapshot(card(utilization_percent=0)))
    assert recent.steady(one.id) is None


@pytest.mark.parametrize("has_counter", [True, False])
def test_a_summary_names_the_longest_cause_and_sums_the_energy(has_counter):
    joules, tally = 5000, JobTally(card(energy_j=5000 if has_counter else None), 0)
    for second, name in enumerate([None] * 30 + [ON_THE_HOST] * 6 + [PRODUCTS] * 12, 1):
        one = (
            running(name, process={"memory_bytes": second * 2**30}) if name else card(utilization_percent=0, power_w=80)
        )
        joules += one.power_w
        tally.add(card(**vars(one) | {"energy_j": joules if has_counter else None}), second, {}, {100})
    summary = tally.summary()
    assert (summary.explanation.cause, summary.cause_percent) == ("compute-bound", 25)
    assert (summary.peak_memory_bytes, summary.energy_j) == (48 * 2**30, joules - 5000)
    assert ("energy ~" in "\n".join(report.summary_lines(Summary(48, (summary,))))) != has_counter


def test_an_unrelated_process_does_not_count_in_a_jobs_summary():
    tally = JobTally(card(), 0)
    for second in range(1, 9):
        tally.add(running(PRODUCTS, memory_used_bytes=2**34), second, {}, {55})
    assert (tally.summary().explanation.cause, tally.summary().peak_memory_bytes) == ("idle", 0)


def test_the_time_of_kernels_is_shown_where_copies_make_up_the_load():
    assert report.figures({"load_percent": 64, "kernel_percent": 34}) == ["load 64%", "kernels 34%"]
    assert report.figures({"load_percent": 64, "kernel_percent": 62}) == ["load 64%"]


AT_WORK = SERVER | counted(99, 95, memory_percent=10, tensor_percent=80)


@pytest.mark.parametrize(
    ("signal", "reason"),
    [
        ("thermal_throttled_percent", "heat"),
        ("brake_throttled_percent", "brake"),
        ("power_throttled_percent", "lowered-limit"),
    ],
)
def test_throttling_is_the_cause_from_a_fifth_of_the_time(signal, reason):
    lowered = AT_WORK | {"power_limit_w": 500, "power_default_limit_w": 700}
    assert [judge(Signals(**lowered | {signal: percent})).reason for percent in (19, 20)] == ["compute", reason]


def test_throttling_is_not_the_cause_on_a_card_that_is_mostly_idle():
    assert judge(Signals(**SERVER | counted(30, 28, thermal_throttled_percent=100))).cause == "host-bound"


@pytest.mark.parametrize(("cpu_percent", "cause"), [(0, "idle-holder"), (100, "host-bound")])
def test_a_process_that_works_on_the_cpu_is_not_an_idle_holder(cpu_percent, cause):
    assert judge(Signals(**SERVER | counted(0, 0, cpu_percent=cpu_percent))).cause == cause


def test_the_numa_node_of_an_idle_process_gets_no_remark():
    assert judge(Signals(**SERVER | counted(0, 0, cpu_percent=0, far_cores_percent=100))).remarks == ()


@pytest.mark.parametrize(("others_percent", "expected"), [(60, "busiest"), (80, None)])
def test_a_straggler_has_much_more_work_than_the_other_cards(others_percent, expected):
    other = Signals(**AT_WORK | counted(others_percent + 2, others_percent))
    assert straggler({"busiest": Signals(**AT_WORK), "other": other}) == expected


def test_no_straggler_is_named_while_the_cause_on_one_card_is_unknown():
    assert straggler({"busiest": Signals(**AT_WORK), "unread": Signals()}) is None
