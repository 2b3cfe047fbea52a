"""Short descriptions of a card's readings and state, for table cells."""

import re
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter

from gputui.base import clock, units
from gputui.base.text import count, join_and
from gputui.model import availability, health
from gputui.model.availability import describe_holder, describe_reservation_term
from gputui.model.device import Claim, Device
from gputui.model.problem import Problem
from gputui.model.readings import SPECS, Link
from gputui.model.selector import GROUPS
from gputui.render.lines import DASH, Span, clipped, clipped_at_word, optional, width_of

HOT_MARGIN_C = 5
MIN_TEMPERATURE_C = 20  # where the scales of meters and graphs start
USUAL_LIMIT_C = 95
FILLERS = ("Graphics", "Series", "GPU", "Processor", "Family", "OEM", "/")
MAX_STATE_WIDTH, MAX_USER_WIDTH = 12, 10
MIN_IDLE_S = 60  # shorter pauses are usual between the steps of a job
FABRIC_NAMES = {"nvlink": "NVLink", "xgmi": "XGMI", "other": "fabric"}
OK_SPAN = ("ok", "good")
MASK_LABELS = {"soft": "masked", "hard": "hard-masked", "quarantine": "quarantined"}
SEVERITY_STYLES = {"error": "critical", "warning": "warning", "note": "muted"}
VERDICT_SPANS = {"pass": ("✓ PASS", "good bold"), "fail": ("✗ FAIL", "critical bold")}
VERDICT_SPANS["inconclusive"] = ("? INCONCLUSIVE", "warning bold")


@lru_cache(maxsize=512)
def short_name(name: str | None, width: int) -> str:
    """Shorten a card's name to `width`. Words are dropped from the front, then the end; the model number stays."""
    words = re.sub(r"\((?:R|TM)\)", "", name or "GPU", flags=re.IGNORECASE).split() or ["GPU"]
    numbered = [at for at, word in enumerate(words) if re.search(r"\d", word) and not re.fullmatch(r"\d+G[Bi]*", word)]
    last = max((at for at, word in enumerate(words) if word not in FILLERS), default=0)
    model = next((at for at in numbered if re.search(r"\d{3}", words[at])), numbered[0] if numbered else last)
    while len(words) > 1 and (width_of(" ".join(words)) > width or words[-1] == "/"):
        if model and (words[-1] not in FILLERS or model == len(words) - 1):
            words, model = words[1:], model - 1
        else:
            words.pop()
    text = " ".join(words)
    if width_of(text) > width and (number := re.search(r"[A-Za-z]?\d+[A-Za-z\d]*", text)):
        text = text[number.start() :]  # as in A100-SXM4-80GB
    return clipped(text, width)


def number(value: float | None, unit: str = "") -> str:
    return DASH if value is None else f"{value:.0f}{unit}"


def reading(device: Device, name: str, *, bare: bool = False) -> str:
    """Format the device's reading called `name`, a key of SPECS.

    `bare` omits the unit, for use under a column title.
    """
    value, unit = attrgetter(name)(device), SPECS[name].unit
    if value is None or isinstance(value, str):
        return value or DASH
    mark = units.ESTIMATE if name.removeprefix("activity.") in device.activity.estimated else ""
    if unit == "B/s":
        return mark + (short_rate(value) if bare else units.rate(value, "B"))
    if unit in ("B", "J"):
        return units.size(value) if unit == "B" else units.energy(value)
    return mark + number(value, "" if bare and unit != "%" else unit)


def short_rate(bytes_per_s: float, /) -> str:
    """Format a byte rate in at most four characters, such as 12G."""
    if bytes_per_s < 999.5e6:
        return f"{bytes_per_s / 1e6:.0f}M" if bytes_per_s >= 0.5e6 else "0"
    return f"{bytes_per_s / 1e9:.{1 if bytes_per_s < 9.95e9 else 0}f}G"


def fabric(device: Device) -> list[Span]:
    """Describe a card's NVLink or XGMI links. A card without a bridge has all links down, which is not a fault."""
    if not (own := device.fabric):
        return []
    name, up, down = FABRIC_NAMES[own.kind], own.links_up, own.links_down or 0
    if up == 0 and not device.has("fabric-down"):
        return [(f"{name} not connected", "muted")]
    down_style = "warning bold" if device.has("fabric-down") else "muted"
    error_style = "warning" if device.has("fabric-errors") else "muted"
    spans = [(name if up is None else f"{name} {up} up", ""), *optional(down, f", {down} down", down_style)]
    return spans + optional(own.errors, f", {count(own.errors or 0, 'error')}", error_style)


def index_style(device: Device) -> str:
    return f"{'muted' if device.vendor == 'other' else device.vendor} bold"


def heat_style(device: Device) -> str:
    """Return the style of a card's temperature. Busy cards are warm, so only heat near the limit gets a colour."""
    reading_c, limit_c = device.main_temperature
    if device.has("too-hot"):
        return "critical bold"
    return "warning bold" if reading_c and (limit_c or USUAL_LIMIT_C) - reading_c <= HOT_MARGIN_C else ""


def memory(device: Device) -> str:
    if device.memory_total_bytes is None:
        return DASH
    used, total_gib = device.memory_used_bytes, device.memory_total_bytes / units.GIB
    used_text = DASH if used is None else f"{used / units.GIB:.{0 if used >= 99.9 * units.GIB else 1}f}"
    return f"{used_text}/{total_gib:.{0 if total_gib >= 0.95 else 1}f}G"


def power(device: Device) -> str:
    if device.power_limit_w is None or device.power_w is None:
        return number(device.power_w, "W")
    return f"{device.power_w:.0f}/{device.power_limit_w:.0f}W"


def link_now(link: Link) -> str:
    return f"Gen{number(link.generation)} x{link.width}" if link.width else DASH


def link_with_maximum(link: Link) -> str:
    maximum = Link(link.max_generation, link.max_width)
    return f"{link_now(link)} of {link_now(maximum)}" if link.max_width else link_now(link)


def share(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else part / whole


def state(device: Device, *, has_failed_test: bool = False) -> Span:
    """Return the card's health as one short label, or why its health is not known, for the STATE column."""
    if device.kind == "accelerator" and not device.is_card and not device.mask:
        return "not a GPU", "muted"
    if device.state == "stale":
        return f"stale {units.duration(device.age_s or 0)}", "warning bold"
    if device.mask and device.mask.strength == "quarantine" and device.quarantine and device.state != "lost":
        return "quarantined" if device.has("quarantined") else "masked", "memory bold"
    if device.state in ("lost", "no-driver"):
        return device.state, "critical bold"
    if has_failed_test:
        return "failed", "critical bold"
    if device.mask and device.hard_masked:
        return MASK_LABELS[device.mask.strength], "memory bold"
    if device.withheld_by:
        return "withheld", "muted"
    if device.health == "bad":
        return device.problems[0].meaning.label if device.problems else "bad", "critical bold"
    if device.state != "ok":
        return device.state, "muted"
    if problem := device.fault or device.has("masks-unknown", "past-unknown", "compute-mode", "no-instances"):
        return clipped_at_word(problem.meaning.label, MAX_STATE_WIDTH), "warning bold"
    if not device.accessible:
        return "no access", "warning bold"
    if not device.is_card:
        return device.kind, "muted"
    if device.health == "unknown":
        return "starting" if device.driver and device.age_s is None else "unknown", "muted"
    return OK_SPAN if device.health == "ok" else ("warning", "warning bold")


def is_free(device: Device) -> bool:
    return GROUPS["free"](device)


def is_set_aside(device: Device) -> bool:
    """Return whether a soft mask or a variable keeps programs off a card that gputui still reads."""
    return not device.hard_masked if device.mask else bool(device.hidden_by and not device.withheld_by)


def use(device: Device) -> list[Span]:
    """Return who is using the card, for the USER column. A card that has stopped answering shows its last user."""
    is_stale = device.state == "stale"
    if is_set_aside(device):
        users = availability.users_of(device)[:1]
        label = "masked" if device.mask else "withheld", "memory bold"
        return [label, *((f" {clipped(user, MAX_USER_WIDTH)}", "load bold") for user in users)]
    if not device.is_card or not (is_stale or device.availability in ("free", "busy", "held", "reserved", "masked")):
        return []
    if not (users := availability.users_of(device)):
        is_taken = device.availability in ("busy", "held", "reserved")
        return [("unseen", "load")] if is_taken else optional(is_free(device), "free", "good bold")
    names = clipped(users[0], MAX_USER_WIDTH) + (f" +{len(users) - 1}" if users[1:] else "")
    if is_stale:
        return [(names, "muted")]
    if (idle_s := availability.idle_s(device) or 0) >= MIN_IDLE_S:
        return [(names, "muted"), (f" idle {units.coarse_duration(idle_s)}", "memory bold")]
    return [(names, "load bold")]


def claim_label(device: Device) -> str:
    """Return what holds the card for the first of its users, such as "job 7", "testing" or "reserved", if anything."""
    if not device.claims:
        return ""
    own = [claim for claim in device.claims if claim.user == device.claims[0].user]
    if ids := sorted({claim.job for claim in own if claim.kind == "job" and claim.job}):
        return f"{len(ids)} jobs" if ids[2:] else f"job{'s' * (len(ids) > 1)} {','.join(map(str, ids))}"
    kinds = {claim.kind for claim in own}
    return "testing" if "stress" in kinds else "held" if "job" in kinds else "reserved"


def overheated(device: Device) -> dict[str, float]:
    """Return the reading of each sensor that makes the card too hot, by the sensor's name."""
    sensors = health.overheated_sensors(device) if device.has("too-hot") else ()
    return {sensor: device.temperatures[sensor][0] or 0 for sensor in sensors}


def driver_versions(cards: Sequence[Device]) -> list[str]:
    versions = (f"{card.driver} {card.driver_version}" for card in cards if card.driver and card.driver_version)
    return [text.replace("nvidia", "NVIDIA", 1) for text in dict.fromkeys(versions)]


def _note(device: Device, problem: Problem) -> str:
    match problem.code:
        case "stress-failed" if device.last_stress and device.last_stress.reason:
            return device.last_stress.reason
        case "xid" | "program-xid" if device.errors.last_xid:
            return f"Xid {device.errors.last_xid}"
        case "xid" | "other":
            return problem.detail
        case "too-hot" if sensors := [f"{name} {c:.0f}°C" for name, c in overheated(device).items() if name != "edge"]:
            return ", ".join(sensors)
        case "link-narrow":
            return f"x{device.link.width} link"
        case "power-limit":
            return "lowered limit"
    return problem.meaning.label


def holders(claims: Sequence[Claim]) -> list[str]:
    """Describe the jobs and tests that hold a card, but no reservation. Several jobs of one user are named together."""
    jobs: dict[str | None, list[int]] = {}
    for claim in claims:
        if claim.kind == "job" and claim.job:
            jobs.setdefault(claim.user, []).append(claim.job)

    def named(claim: Claim) -> str:
        if not claim.job or len(ids := jobs.get(claim.user, [])) < 2:
            return describe_holder(claim)
        return f"jobs {join_and([str(id) for id in sorted(ids)])}" + (f" of {claim.user}" if claim.user else "")

    return list(dict.fromkeys(named(claim) for claim in claims if claim.kind != "reservation"))


def has_unnamed_reservation(device: Device) -> bool:
    """Return whether the card has a reservation that USER does not show, because USER shows a job or a test."""
    return device.reservation is not None and device.availability != "reserved"


def _reservation_note(device: Device, claim: Claim) -> str:
    """Describe a reservation, without the words that USER already shows."""
    term = describe_reservation_term(claim, clock.upcoming)
    if not has_unnamed_reservation(device):
        return term
    return f"reserved {term}" if claim.user == device.claims[0].user else f"reserved for {claim.user} {term}"


def notes(device: Device) -> list[Span]:
    """Return the entries of the card's NOTES column, worst first, without any that STATE or USER shows."""
    found = [(_note(device, problem), SEVERITY_STYLES[problem.severity]) for problem in device.problems]
    if device.reservation:
        found.append((_reservation_note(device, device.reservation), "accent"))
    named = [(one.user, one.kind) for one in device.claims[:1]]
    others = [one for one in device.claims if (one.user, one.kind) not in named or one.holder_pid]
    found += [(text, "accent") for text in holders(others)]
    found += optional("power" in device.throttle, "power cap", "muted")
    if device.mask and device.mask.reason:
        found.append((device.mask.reason, "memory"))
    found += optional(device.hidden_by, f"hidden by {device.hidden_by}", "memory")
    found += optional(device.withheld_by, f"not given to this {device.withheld_by}", "muted")
    found += optional(device.memory_shared, "shared memory", "muted")
    found += optional(device.display, "display", "muted")
    state_text = state(device)[0] if found else ""
    return [note for note in dict.fromkeys(found) if note[0] != state_text]


def cause_style(cause: str) -> str:
    """Return the style for a bottleneck, such as "memory-bound". Those that leave much of the card unused stand out."""
    if cause in ("compute-bound", "memory-bound"):
        return "good"
    if cause == "stuck":
        return "critical"
    return "muted" if cause in ("idle", "unknown") else "warning" if cause == "throttled" else "accent"


def cause(name: str, *, is_measured: bool) -> Span:
    """Return a bottleneck's name and style. The name starts with `~` unless the bottleneck was measured."""
    return (name if is_measured or name == "unknown" else units.ESTIMATE + name), cause_style(name)
