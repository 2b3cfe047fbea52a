"""A card's speed and power against what its own units, bus and clocks should give."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from gputui.base.text import listed
from gputui.check.evidence import Evidence
from gputui.check.findings import Figure, Finding, Remark, Severity, Unit, Untested, in_words
from gputui.check.models import Model
from gputui.model.device import Device
from gputui.store.config import Settings
from gputui.stress.record import MEASURES, Steady

FP32, MEMORY = "fp32_flop_per_s", "memory_bytes_per_s"
TITLES = {measure: name for measure, (name, _) in MEASURES.items()} | {MEMORY: "bandwidth"}
# The share of its peak that a healthy card reaches in these tests. An H200 reaches 0.96 and 0.95. The others have not
# been measured, and are set low, so that a healthy card is not blamed.
HEALTHY_FP32 = {"nvidia": 0.92, "amd": 0.85, "intel": 0.6}
HEALTHY_MEMORY = {"nvidia": 0.85, "amd": 0.75, "intel": 0.68}
HEALTHY_NVIDIA_HBM, HEALTHY_GDDR_WITH_ECC, NARROWEST_HBM_BITS = 0.9, 0.72, 1024  # GDDR carries ECC on the same wires
HEALTHY_BEFORE_TURING, FIRST_TURING_ID = 0.72, "10de:1e00"
BOOST_SHARE = 0.8  # of the driver's top clock, which a GeForce is never meant to hold
# Of its boost clock, at its default power limit. A T4 at its 70 W has about a half.
LEAST_CLOCK_SHARE, LEAST_CLOCK_SHARE_OF_SMALL, SMALL_UP_TO_W = 0.6, 0.4, 165
AT_THE_LIMIT, NEAR_THE_LIMIT = 0.9, 0.7  # the second if its driver says so too: the power that it tells lags behind
LOW_CLOCK, COMPUTE_MEMORY_CLOCK = 0.95, 0.85  # a GeForce computes at a memory clock up to a tenth under its top
OWN_PLATFORMS = ("NVIDIA", "AMD", "Intel")  # the healthy shares are those of the makers' compilers


class Cause(NamedTuple):
    words: str
    is_a_setting: bool = False


class Peak(NamedTuple):
    """What a healthy card gives; and, where that follows from a clock, the one that it should have, and had."""

    rate: float
    due_mhz: float | None = None
    held_mhz: float | None = None


def unit_of(measure: str) -> Unit:
    return "B/s" if MEASURES[measure][1] == "B" else "OP/s" if MEASURES[measure][1] == "OP" else "FLOP/s"


def is_at_its_limit(card: Device, steady: Steady) -> bool:
    limit_w = card.power_limit_w
    if not (limit_w and steady.power_w):
        return "power" in steady.throttle
    return steady.power_w >= (NEAR_THE_LIMIT if "power" in steady.throttle else AT_THE_LIMIT) * limit_w


def cause_of_slowness(card: Device, steady: Steady) -> Cause | None:
    if "thermal" in steady.throttle:
        return Cause("heat is holding it back")
    if reasons := [reason for reason in steady.throttle if reason != "power"]:
        return Cause(f"its driver reports {listed(reasons)} throttling")
    if (lowered := card.has("power-limit")) and (is_at_its_limit(card, steady) or steady.power_w is None):
        return Cause(lowered.detail, is_a_setting=True)
    return Cause("its clocks are set by hand", is_a_setting=True) if steady.has_pinned_clocks else None


def _fp32_peak(card: Device, variants: Sequence[Model], steady: Steady) -> Peak | None:
    cores = card.make.cores or min((model.cores for model in variants), default=0)
    rated_mhz = min((model.clock_mhz for model in variants), default=BOOST_SHARE * (card.make.top_core_clock_mhz or 0))
    if is_at_its_limit(card, steady) and not cause_of_slowness(card, steady):  # that is how it is meant to work
        is_small = (card.power_limit_w or 0) <= SMALL_UP_TO_W
        rated_mhz *= LEAST_CLOCK_SHARE_OF_SMALL if is_small else LEAST_CLOCK_SHARE
    due_mhz = max(rated_mhz, steady.core_clock_mhz or 0)
    if not (cores and due_mhz and card.vendor in HEALTHY_FP32):
        return None
    return Peak(HEALTHY_FP32[card.vendor] * cores * 2e6 * due_mhz, due_mhz, steady.core_clock_mhz)


def _memory_peak(card: Device, variants: Sequence[Model], steady: Steady) -> Peak | None:
    bus_bits, share = card.make.bus_bits, HEALTHY_MEMORY.get(card.vendor)
    if not share or card.memory_shared:
        return None
    is_hbm = (bus_bits or min((model.bus_bits for model in variants), default=0)) >= NARROWEST_HBM_BITS
    if card.vendor == "nvidia" and (is_hbm or card.errors.ecc_corrected is not None):
        share = HEALTHY_NVIDIA_HBM if is_hbm else HEALTHY_GDDR_WITH_ECC
    if card.vendor == "nvidia" and (card.pci_id or "~") < FIRST_TURING_ID:
        share = HEALTHY_BEFORE_TURING
    held_mhz, top_mhz = steady.memory_clock_mhz, card.make.top_memory_clock_mhz or 0
    due_mhz = held_mhz if held_mhz and held_mhz >= COMPUTE_MEMORY_CLOCK * top_mhz else top_mhz
    rated = [model.memory_bytes_per_s for model in variants]
    if card.vendor == "nvidia" and bus_bits and due_mhz:  # NVML's clock is half the data rate, for any kind of memory
        return Peak(share * min(bus_bits / 8 * 2e6 * due_mhz, max(rated, default=inf)), due_mhz, held_mhz)
    return Peak(share * min(rated)) if rated else None


def _severity(share: float, settings: Settings) -> Severity | None:
    if 100 * share < settings.check_reject_under_percent:
        return "reject"
    return "warn" if 100 * share < settings.check_warn_under_percent else None


def _rate(evidence: Evidence, measure: str, peak: Peak, settings: Settings) -> Iterator[Remark]:
    """Judged by the upper quartile, so that a noisy host is not taken for a slow card."""
    card, steady, title = evidence.card, evidence.steady[measure], TITLES[measure]
    due, due_mhz, held_mhz = peak
    clock_share = held_mhz / due_mhz if held_mhz and due_mhz else 1
    severity, cause = _severity(steady.high_rate / due, settings), cause_of_slowness(card, steady)
    words = f"Its {title if measure == MEMORY else f'{title} rate'} is {steady.rate / due:.0%} of a healthy card's"
    if held_mhz and due_mhz and clock_share < LOW_CLOCK:
        words += f". Its clock is {in_words(held_mhz, 'MHz')} of {in_words(due_mhz, 'MHz')}"
        words += f": {cause.words}" if cause else ", and nothing that it tells explains that"
    elif cause:
        words += f": {cause.words}"
    is_slow_at_its_clock = _severity(steady.high_rate / (due * clock_share), settings) == "reject"
    is_set_so = cause and cause.is_a_setting and not (held_mhz and is_slow_at_its_clock)
    assert evidence.record
    if severity and (doubt := _doubt(steady, evidence.record.platform or "")):
        words, severity = f"{words}. But {doubt}", "warn"
    severity = "warn" if severity and is_set_so else severity
    yield (figure := Figure(title, round(due), steady.rate, unit_of(measure), severity))
    if severity:
        yield figure.as_finding("below-spec", f"{words}.")


def _doubt(steady: Steady, platform: str) -> str | None:
    if steady.was_disturbed:
        return "it did not have the card to itself"
    if steady.was_host_busy:
        return "the host's CPU was full, which may be the cause"
    return None if platform.startswith(OWN_PLATFORMS) else f"it ran under {platform}, which may be the cause"


def _power(evidence: Evidence, settings: Settings) -> Iterator[Remark]:
    record = evidence.record
    if not (record and record.peak_power_w and record.power_limit_w and record.verdict == "pass"):
        return
    share = record.peak_power_w / record.power_limit_w
    is_low = 100 * share < settings.check_least_power_percent and not evidence.card.memory_shared
    yield (figure := Figure("power", record.power_limit_w, record.peak_power_w, "W", "warn" if is_low else None))
    if is_low:
        yield figure.as_finding("power-low", f"Under full load it drew only {share:.0%} of its power limit.")


def judge(evidence: Evidence, variants: Sequence[Model], settings: Settings) -> Iterator[Remark]:
    if not (record := evidence.record):
        yield from [Untested("speed, since only a share of the card was tested")] if evidence.records else []
        return
    for measure, peak_of in ((FP32, _fp32_peak), (MEMORY, _memory_peak)):
        steady = record.steady.get(measure)
        if steady and (peak := peak_of(evidence.card, variants, steady)):
            yield from _rate(evidence, measure, peak, settings)
        elif rate := steady.rate if steady else record.rates.get(measure):
            yield Figure(TITLES[measure], None, rate, unit_of(measure))
            if not steady and peak_of(evidence.card, variants, Steady(rate, rate, rate)):
                summary = f"Its {TITLES[measure]} was measured too briefly to be judged."
                yield Finding("not-tested", "warn", summary, leaves_doubt=True)
            else:
                yield Untested(f"{TITLES[measure]} against a healthy card's, for want of a specification")
    if (fp32 := record.steady.get(FP32)) and fp32.core_clock_mhz:
        yield Figure("clock", min((model.clock_mhz for model in variants), default=None), fp32.core_clock_mhz, "MHz")
    yield from _power(evidence, settings)
