"""A card's speed, heat and links in a check.

The healthy card has the figures of a real H200. The faults are made up from them.
"""

import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from support import card

from gputui.base.errors import UnknownError
from gputui.base.units import MIB
from gputui.check import across_hosts, judgement, pairs, procedure, report
from gputui.check.evidence import CardEvidence
from gputui.check.findings import CheckResult, Finding, PeerCopy, worst_verdict
from gputui.check.peer_messages import Pair
from gputui.doctor.findings import Diagnosis
from gputui.model import codec
from gputui.model.activity import Fabric
from gputui.model.hardware import Make, MemoryHealth
from gputui.model.problem import Problem
from gputui.model.readings import Errors, Link
from gputui.render import check_result, lines
from gputui.store.config import Settings
from gputui.stress.record import CardRun, Steady
from gputui.stress.record import TestResult as Outcome

FP32, MEMORY = "fp32_flop_per_s", "memory_bytes_per_s"
H200 = {
    "name": "NVIDIA H200",
    "pci_id": "10de:2335",
    "memory_total_bytes": 143771 * MIB,
    "make": Make(16896, 6016, 1980, 3201),
    "power_limit_w": 700,
    "power_default_limit_w": 700,
    "link": Link(5, 16, 5, 16),
}


def h200(index=0, fp32=1, memory=1, steady=(), record=(), noise=0.005, **facts):
    one = card(index, **H200 | facts)
    conditions = {"core_clock_mhz": 1980, "memory_clock_mhz": 3201, "power_w": 520} | dict(steady)
    rates = {FP32: 64.1e12 * fp32, MEMORY: 4583e9 * memory}
    run = CardRun(one.id, index, platform="NVIDIA CUDA", verdict="pass", worked_s=60, compute_units=132)
    run.steady = {
        name: Steady(rate, rate * (1 - noise), rate * (1 + noise), **conditions) for name, rate in rates.items()
    }
    run.peak_temperature_c, run.peak_power_w, run.power_limit_w = 58, 696, one.power_limit_w
    run.link_under_load, run.link_test_replays = one.link, 0
    run.tests["pcie"] = Outcome("passed", rates={"pcie_in_bytes_per_s": 38e9, "pcie_out_bytes_per_s": 33e9})
    run.temperatures_c, run.powers_w, run.core_clocks_mhz = [34, 50, 58], [76, 696, 520], [345, 1500, 1980]
    return CardEvidence(one, one, records=[replace(run, **dict(record))])


def judged(*all_cards, copies=(), **settings):
    return judgement.judge(all_cards, copies, None, Settings(**settings))


def found(result):
    return [(finding.code, finding.severity) for finding in result.findings]


def test_a_healthy_card_is_accepted_and_its_rates_are_predicted():
    (result,) = judged(h200())
    assert (result.verdict, result.findings) == ("accept", [])
    assert all(0.9 < (f := result.figure(name)).expected / f.measured < 1 for name in ("FP32", "bandwidth"))


@pytest.mark.parametrize(("share", "severity"), [(0.92, None), (0.82, "warn"), (0.6, "reject")])
@pytest.mark.parametrize("measure", ["fp32", "memory"])
def test_a_rate_below_its_specification_warns_or_rejects(measure, share, severity):
    assert found(*judged(h200(**{measure: share}))) == ([("below-spec", severity)] if severity else [])


def test_an_unlisted_card_is_compared_with_the_figures_that_it_reports():
    unknown = {"name": "NVIDIA X900", "pci_id": "10de:7777"}
    assert [judged(h200(memory=share, **unknown))[0].verdict for share in (1, 0.6)] == ["accept", "reject"]


@pytest.mark.parametrize(
    ("steady", "facts", "severity", "cause"),
    [
        ({"throttle": ["thermal"]}, {}, "reject", "heat"),
        ({"throttle": ["power", "thermal"]}, {}, "reject", "heat"),
        ({}, {}, "warn", "may be locked"),
        ({"throttle": ["power"]}, {"power_limit_w": 300}, "warn", "lowered to 300 W"),
        ({"throttle": ["power"], "power_w": 200}, {"power_limit_w": 650}, "reject", "nothing"),  # far from its limit
        ({"has_pinned_clocks": True}, {}, "warn", "set by hand"),
        ({"was_disturbed": True}, {}, "warn", "another program used the card"),
        ({"was_host_busy": True}, {}, "warn", "host"),
    ],
)
def test_a_low_clock_is_explained(steady, facts, severity, cause):
    (result,) = judged(h200(fp32=0.5, steady={"core_clock_mhz": 990} | steady, **facts))
    assert found(result) == [("below-spec", severity)] and cause in result.findings[0].summary


def test_throttling_at_the_default_power_limit_is_not_a_fault():
    assert found(*judged(h200(fp32=0.6, steady={"core_clock_mhz": 1190, "throttle": ["power"]}))) == []


def test_power_throttling_far_below_the_power_limit_rejects():
    throttled = h200(fp32=0.42, steady={"core_clock_mhz": 830, "throttle": ["power"], "power_w": 200})
    assert found(*judged(throttled)) == [("below-spec", "reject")]


def test_a_rate_that_was_measured_too_briefly_is_inconclusive():
    brief = {"steady": {}, "tests": {"compute": Outcome("passed", rates={FP32: 1e12})}}
    assert judged(h200(record=brief))[0].verdict == "inconclusive"


def test_a_failed_peer_copy_is_inconclusive():
    all_cards = [h200(0), h200(1)]
    copy = PeerCopy(all_cards[0].card.id, all_cards[1].card.id, "failed", detail="cuMemcpyPeer gave error 220")
    assert {result.verdict for result in judged(*all_cards, copies=[copy])} == {"inconclusive"}


def test_a_lowered_limit_excuses_only_the_clock():
    slow = h200(fp32=0.3, steady={"core_clock_mhz": 1800, "throttle": ["power"]}, power_limit_w=600)
    assert found(*judged(slow)) == [("below-spec", "reject")]


@pytest.mark.parametrize(("severity", "verdict"), [("warning", "accept"), ("error", "warn")])
def test_loaders_that_disagree_warn_only_if_the_systems_own_misses_the_card(severity, verdict):
    diagnosis = [Diagnosis("loaders-disagree", severity, "The OpenCL loaders disagree.", "")]
    (result,) = judged(replace(h200(), diagnosis=diagnosis))
    assert (result.verdict, [finding.code for finding in result.findings]) == (verdict, ["loaders-disagree"])


def test_low_power_warns():
    assert found(*judged(h200(record={"peak_power_w": 300}))) == [("power-low", "warn")]


@pytest.mark.parametrize(("share", "severity"), [(0.95, None), (0.88, "warn"), (0.8, "reject")])
def test_a_card_slower_than_another_of_the_same_model_warns_or_rejects(share, severity):
    fast, slow = judged(h200(0), h200(1, fp32=share))
    assert found(fast) == [] and dict(found(slow)).get("slower-than-twins") == severity


def test_a_card_that_is_slower_because_it_overheats_is_still_rejected():
    hot = h200(1, fp32=0.8, steady={"core_clock_mhz": 1584, "throttle": ["thermal"]})
    finding = judged(h200(0), hot)[1].findings[0]
    assert (finding.code, finding.severity) == ("slower-than-twins", "reject") and "heat" in finding.summary


@pytest.mark.parametrize(
    "pair",
    [
        (h200(0), h200(1, fp32=0.8, steady={"core_clock_mhz": 1584, "throttle": ["power"]}, power_limit_w=400)),
        (h200(0, fp32=1.2, power_limit_w=900), h200(1, steady={"throttle": ["power"]})),
        (h200(0, memory=1.2, steady={"memory_clock_mhz": 3840}), h200(1)),
    ],
    ids=["its limit is lowered", "the other's is raised", "the other is overclocked"],
)
def test_a_speed_difference_that_is_caused_by_a_setting_only_warns(pair):
    assert [result.verdict for result in judged(*pair)] == ["accept", "warn"]


def test_noise_and_other_models_are_not_held_against_a_card():
    assert dict(found(judged(h200(0, noise=0.1), h200(1, fp32=0.8, noise=0.1))[1])).get("slower-than-twins") is None
    assert found(judged(h200(0, fp32=1.3, name="NVIDIA X900", pci_id="10de:7777"), h200(1))[1]) == []


def test_rates_from_an_unproved_kernel_are_not_compared_between_cards():
    fast, slow = h200(0), h200(1)
    for evidence, rate in ((fast, 9e14), (slow, 4e14)):
        evidence.steady["fp8_flop_per_s"] = Steady(rate, rate, rate, is_proved=False)
    assert found(judged(fast, slow)[1]) == []


def test_a_card_hotter_than_another_of_the_same_model_warns_only_at_the_same_power():
    hot = h200(1, record={"peak_temperature_c": 85})
    assert list(map(found, judged(h200(0), hot))) == [[], [("hotter-than-twins", "warn")]]
    assert found(judged(h200(0, record={"peak_power_w": 450}), hot)[1]) == []


def test_the_thresholds_are_configurable():
    pair = h200(0), h200(1, fp32=0.8, record={"peak_temperature_c": 85})
    lenient = {"check_hotter_c": 30, "check_warn_under_percent": 50}
    assert found(judged(*pair, check_reject_slower_percent=30, check_warn_slower_percent=25, **lenient)[1]) == []


@pytest.mark.parametrize("link", [Link(5, 1, 5, 16), Link(1, 16, 5, 16)])
def test_a_narrow_or_slow_link_warns(link):
    assert found(*judged(h200(link=link))) == [("link", "warn")]


def test_a_link_with_low_throughput_warns():
    slow_copies = {
        "tests": {"pcie": Outcome("passed", rates={"pcie_in_bytes_per_s": 3e9, "pcie_out_bytes_per_s": 3e9})}
    }
    assert found(*judged(h200(record=slow_copies))) == [("link", "warn")]


def test_an_uncorrected_error_rejects_unless_it_is_from_an_earlier_boot():
    assert found(*judged(h200(errors=Errors(ecc_uncorrected=2)))) == [("memory-health", "reject")]
    worn = h200(errors=Errors(ecc_uncorrected=0), memory_health=MemoryHealth(lifetime_uncorrected=9))
    assert found(*judged(worn)) == [("memory-health", "warn")]
    earlier = replace(worn.card, memory_health=MemoryHealth(lifetime_uncorrected=8))
    assert found(*judged(replace(worn, earlier=earlier))) == [("memory-health", "reject")]


def copies_among(all_cards, failing):
    ids = [evidence.card.id for evidence in all_cards]
    return [
        PeerCopy(a, b, "corrupt" if failing(at, to) else "ok", None if failing(at, to) else 370e9)
        for at, a in enumerate(ids)
        for to, b in enumerate(ids)
        if a != b
    ]


@pytest.mark.parametrize(
    ("failing", "rejected"), [(lambda a, b: 2 in (a, b), [2]), (lambda a, b: (a, b) == (0, 3), [0, 3])]
)
def test_failed_copies_are_blamed_on_the_card_that_they_have_in_common(failing, rejected):
    all_cards = [h200(index) for index in range(4)]
    results = judged(*all_cards, copies=copies_among(all_cards, failing))
    assert [result.index for result in results if result.verdict == "reject"] == rejected


def result_of(*all_cards, copies=()):
    devices = judged(*all_cards, copies=copies)
    facts = {"level": "standard", "host": "<b>", "time": "2026-12-29T10:00:00+00:00", "duration_s": 80}
    return CheckResult(verdict=worst_verdict(devices), devices=devices, peer_copies=list(copies), **facts)


@pytest.mark.parametrize("cards", [1, 2, 8])
@pytest.mark.parametrize("is_faulty", [False, True])
def test_the_result_fits_one_screen_with_its_worst_finding(cards, is_faulty):
    faults = {"record": {"peak_power_w": 100}, "link": Link(1, 1, 5, 16), "memory": 0.8} if is_faulty else {}
    all_cards = [h200(index, fp32=0.5 - index / 50 if is_faulty else 1, **faults) for index in range(cards)]
    shown = check_result.lines(result_of(*all_cards, copies=copies_among(all_cards, lambda *_: False)), 80)
    assert len(shown) <= 23 and max(map(lines.line_width, shown)) <= 80
    assert any(text.startswith("REJECT ") for line in shown for text, _ in line) == is_faulty


def test_text_from_a_driver_is_escaped_in_the_html_report():
    odd = {"name": "<script>H200", "vbios": '"><img src=x>', "make": Make(serial="<i>")}
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page := report.page(result_of(h200(0, **odd), h200(1, **odd))))
    assert not {"script", "img", "i"} & set(tags) and tags.count("polyline") == 6 and "&lt;i&gt;" in page


def test_the_page_and_the_terminal_both_mark_the_finding_that_prevents_a_verdict():
    result = result_of(h200(record={"tests": {"memory": Outcome("not-run")}}))
    assert '<span class="badge unsure">unsure</span>' in report.page(result)
    assert "UNSURE not-tested" in "".join(text for line in check_result.lines(result, 80) for text, _ in line)


def across(*hosts):
    """Compare the hosts' results after a round trip through JSON, as over SSH."""
    sent = (codec.encode(replace(result_of(*cards), host=f"rig{at}")) for at, cards in enumerate(hosts))
    results = [codec.decode(CheckResult, json.loads(json.dumps(data))) for data in sent]
    return across_hosts.compare_hosts(results, Settings())


def test_a_single_card_is_compared_with_the_same_model_on_other_hosts():
    unknown = {"name": "NVIDIA X900", "pci_id": "10de:7777", "make": Make()}  # unlisted, so it has no specification
    slow, hot = h200(fp32=0.8, **unknown), h200(record={"peak_temperature_c": 85}, **unknown)
    assert [result_of(one).verdict for one in (slow, hot)] == ["accept", "accept"]
    results = across([h200(**unknown)], [h200(**unknown)], [slow], [hot], [h200(fp32=1.05)])
    assert [result.verdict for result in results] == ["accept", "accept", "reject", "warn", "accept"]
    assert [found(results[at].devices[0])[:-1] for at in (2, 3)] == [  # the last is a note about the table
        [("slower-than-twins", "reject")],
        [("hotter-than-twins", "warn")],
    ]


def test_across_hosts_a_finding_is_not_repeated_and_a_power_cap_only_warns():
    (pair, _) = across([h200(), h200(1, fp32=0.8)], [h200()])
    assert found(pair.devices[1]).count(("slower-than-twins", "reject")) == 1
    capped = h200(fp32=0.8, power_limit_w=400, steady={"power_w": 399, "throttle": ["power"]})
    assert across([h200()], [capped])[1].verdict == "warn"


@pytest.mark.parametrize(
    ("facts", "verdict"),
    [
        (None, "reject"),
        ({"state": "no-driver", "problems": (Problem.of("driver-mismatch", "they differ"),)}, "inconclusive"),
        ({"state": "stale", "problems": (Problem.of("unreadable", "it failed"),)}, "inconclusive"),
        ({"state": "stale", "problems": (Problem.of("no-readings", "its driver is starting"),)}, "accept"),
        ({"state": "asleep"}, "accept"),
    ],
)
def test_the_state_of_a_card_after_the_load_affects_its_verdict(facts, verdict):
    before = h200(driver="nvidia")
    now = procedure.final_state(before.card, facts and card(0, **H200 | facts))
    assert judged(replace(before, card=now))[0].verdict == verdict


def test_a_fault_of_the_host_does_not_hide_that_a_card_was_lost():
    before, other = h200(driver="nvidia"), Diagnosis("loader-missing", "error", "There is no loader.", "")
    (result,) = judged(replace(before, card=procedure.final_state(before.card, None), diagnosis=[other]))
    assert ("gpu-lost", "reject") in found(result)


def test_errors_that_are_corrected_under_load_warn():
    before = h200(errors=Errors(ecc_corrected=0))
    assert found(*judged(replace(before, card=h200(errors=Errors(ecc_corrected=900)).card))) == [
        ("memory-health", "warn")
    ]


def test_the_stress_tests_remarks_are_notes():
    (result,) = judged(h200(record={"remarks": ["an Xid may have been missed"]}))
    assert (result.verdict, found(result)) == ("accept", [("remark", "note")])


def test_a_corrupt_copy_is_still_reported_after_a_later_error(monkeypatch):
    def receive_results(_, asked, *__):
        yield PeerCopy(*asked[0], "corrupt")
        raise UnknownError("it was killed")

    monkeypatch.setattr(pairs, "_receive_results", receive_results)
    copies = pairs.copy("nvidia", [Pair("a", "b"), Pair("b", "a")], (), 60, Settings())
    assert [copy.outcome for copy in copies] == ["corrupt", "failed"]


def test_a_finding_with_a_code_of_a_later_release_is_passed_on_unchanged():
    finding = {"code": "from-the-future", "severity": "warn", "summary": "Something new."}
    assert codec.encode(codec.decode(Finding, finding, lenient=True))["code"] == "from-the-future"


def test_a_card_with_ecc_turned_off_says_so():
    (result,) = judged(h200(make=replace(H200["make"], ecc_enabled=False)))
    assert found(result) == [("memory-health", "note")] and "ECC is turned off" in result.findings[0].summary


@pytest.mark.parametrize(("outcome", "verdict"), [("late", "inconclusive"), ("untested", "accept")])
def test_a_late_copy_is_inconclusive_but_an_untested_one_is_accepted(outcome, verdict):
    all_cards = [h200(0), h200(1)]
    copies = [PeerCopy(all_cards[0].card.id, all_cards[1].card.id, outcome, detail="of a reason")]
    assert [result.verdict for result in judged(*all_cards, copies=copies)] == [verdict] * 2


def test_a_test_that_did_not_run_makes_the_check_inconclusive():
    (result,) = judged(h200(record={"tests": {"memory": Outcome("not-run")}}))
    assert result.verdict == "inconclusive"


def test_a_card_in_bad_health_is_never_accepted():
    (result,) = judged(h200(temperature_c=95, temperature_limit_c=92))
    assert result.verdict in ("reject", "inconclusive")


def linked(index, up=18, errors=0):
    return h200(index, fabric=Fabric("nvlink", up, 18 - up, group="nvswitch" if up else None, errors=errors))


@pytest.mark.parametrize(
    ("facts", "verdict"),
    [({}, "accept"), ({"up": 0}, "reject"), ({"up": 16}, "reject"), ({"errors": 2000}, "warn"),
     ({"errors": 5_000_000}, "reject")],
)  # fmt: skip
def test_only_the_card_whose_nvlinks_are_faulty_is_blamed(facts, verdict):
    assert [result.verdict for result in judged(linked(0, **facts), linked(1), linked(2))] == [
        verdict,
        "accept",
        "accept",
    ]


def test_a_linked_card_warns_if_it_copies_slowly_and_rejects_if_it_is_unreachable():
    all_cards = [linked(index) for index in range(4)]
    copies, first = copies_among(all_cards, lambda *_: False), all_cards[0].card.id
    for changes, verdict in (
        ({"bytes_per_s": 20e9}, "warn"),
        ({"outcome": "unreachable", "bytes_per_s": None}, "reject"),
    ):
        degraded = [replace(copy, **changes) if first in (copy.source, copy.target) else copy for copy in copies]
        assert [result.verdict for result in judged(*all_cards, copies=degraded)] == [verdict, *["accept"] * 3]


def test_cards_with_no_link_between_them_need_not_reach_each_other():
    all_cards = [h200(0), h200(1)]
    copies = [
        replace(copy, outcome="unreachable", bytes_per_s=None) for copy in copies_among(all_cards, lambda *_: False)
    ]
    assert [result.verdict for result in judged(*all_cards, copies=copies)] == ["accept"] * 2


@pytest.mark.parametrize("difference", [{"steady": {"was_disturbed": True}}, {"record": {"platform": "rusticl"}}])
def test_a_card_is_not_compared_with_others_if_it_was_shared_or_had_another_driver(difference):
    assert "slower-than-twins" not in dict(found(judged(h200(0), h200(1, fp32=0.8, **difference))[1]))


def test_the_upper_quartile_of_a_noisy_rate_is_compared_with_the_specification():
    assert found(*judged(h200(fp32=0.8, noise=0.2))) == []


@pytest.mark.parametrize(("memory_shared", "is_warned"), [(False, True), (True, False)])
def test_low_power_does_not_warn_on_an_integrated_gpu(memory_shared, is_warned):
    (result,) = judged(h200(record={"peak_power_w": 300}, memory_shared=memory_shared))
    assert ("power-low" in dict(found(result))) == is_warned


@pytest.mark.parametrize(("new_errors", "verdict"), [(999, "warn"), (1000, "reject")])
def test_a_thousand_new_nvlink_errors_during_the_check_reject(new_errors, verdict):
    noisy = replace(linked(0, errors=2000 + new_errors), earlier=linked(0, errors=2000).card)
    assert judged(noisy, linked(1))[0].verdict == verdict


def test_links_that_go_down_during_the_check_reject_even_if_every_card_loses_them():
    all_cards = [replace(linked(index, up=16), earlier=linked(index).card) for index in range(2)]
    assert list(map(found, judged(*all_cards))) == [[("peer-link", "reject")]] * 2
