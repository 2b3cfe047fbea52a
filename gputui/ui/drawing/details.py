"""Drawing everything that is known about one card, with the most important facts first."""

from gputui.base import clock
from gputui.base.text import count, sentence
from gputui.masking.masks import describe
from gputui.model.availability import describe_reservation
from gputui.model.device import Device
from gputui.model.hardware import MemoryHealth
from gputui.model.readings import ERROR_COUNTERS, SPECS
from gputui.model.specs import specs_of
from gputui.model.xids import xid_text
from gputui.render import card_text, numbers
from gputui.render.lines import DASH, Line, heading, joined, optional, wrapped
from gputui.ui import rows
from gputui.ui.drawing import processes
from gputui.ui.drawing.drawn import Drawn, row_area
from gputui.ui.drawing.facts import Facts, sections
from gputui.ui.state import DashboardState

MAX_PROCESSES = 8
ACTIVITY = [name for name in SPECS if name.startswith("activity.")]
HEALTH_STYLES = {"ok": "good bold", "warning": "warning bold", "bad": "critical bold", "unknown": "muted"}


def draw(state: DashboardState, width: int) -> Drawn:
    row = state.current
    if row is None or (device := row.device) is None:
        return Drawn([[("There is no card under the cursor.", "muted")]], "Details")
    lines = [*_status_lines(device, width), []]
    if process_rows := rows.processes([row], "", state.preferences.process_order):
        lines += [*processes.table_lines(state, process_rows[:MAX_PROCESSES], width), []]
        if len(process_rows) > MAX_PROCESSES:
            lines.insert(-1, [(f"  and {len(process_rows) - MAX_PROCESSES:,} more; p lists all", "muted")])
    titled = {
        "Readings": _readings(device),
        "Errors": _errors(device),
        "Activity": _activity(device),
        "Card": _identity(device),
    }
    titled |= {"Driver": _driver(device)}
    titled["Partitions"] = {f"{device.index}.{at} {part.name}": part.uuid for at, part in enumerate(device.partitions)}
    if row.host == 0 and (api_indices := (state.work.numbers or {}).get(device.id)):
        known: Facts = {api: index for api, index in numbers.facts(api_indices).items() if index != DASH}
        titled["Number in each API" + (" (~ derived)" if api_indices.derived else "")] = known
    lines += sections(titled, width)
    click_areas = []
    for entry in device.opencl:
        click_areas.append(row_area(len(lines), "unfold"))
        summary = {name.replace("_", " "): getattr(entry, name) for name in ("name", "compute_units", "max_clock_mhz")}
        facts, title = summary | entry.facts, f"OpenCL: {entry.platform}"
        if state.view.is_unfolded:
            lines += sections({f"▾ {title}": facts}, width)
        else:
            lines.append([*heading(f"▸ {title}"), (f"  {count(len(facts), 'fact')}; f unfolds them", "muted")])
    return Drawn(lines, f"GPU {device.index} · {device.name}", click_areas=lambda: click_areas)


def _status_lines(device: Device, width: int) -> list[Line]:
    """Return the card's health, availability and problems, for the top of the page."""
    holders = ", ".join(card_text.holders(device.claims))
    # Like the table, this never calls a faulty card free.
    is_idle_but_faulty = device.availability == "free" and device.health == "bad"
    use = [] if card_text.is_free(device) else card_text.use(device)
    if device.claims:  # they are named already, so keep only the mask or the idle time
        use = use[:1] if card_text.is_set_aside(device) else [(text.strip(), style) for text, style in use[1:]]
    summary = [
        [("Health ", "muted"), (device.health, HEALTH_STYLES[device.health])],
        optional(device.state != "ok", device.state, "bold"),
        [(f"held by {holders}" if holders else "unused" if is_idle_but_faulty else device.availability, "bold")],
        use,
        optional(device.label, f"labelled {device.label}", "accent"),
    ]
    remarks = [(sentence(problem.detail), card_text.SEVERITY_STYLES[problem.severity]) for problem in device.problems]
    remarks += [(sentence(describe_reservation(device.reservation)), "accent")] if device.reservation else []
    remarks += [(sentence(describe(device.mask)), "memory")] if device.mask else []
    remarks += optional(device.hidden_by, f"Hidden by {device.hidden_by}.", "memory")
    if (verdict := device.last_stress) and not device.has("stress-failed"):
        remarks.append(
            (f"Last stress test: {verdict.verdict}, {clock.readable(verdict.time)}: {verdict.explanation}", "")
        )
    return [joined(summary), *(line for text, style in remarks for line in wrapped(text, width, style))]


def _identity(device: Device) -> Facts:
    return {
        "Address": device.pci_address,
        "UUID": device.uuid,
        "Vendor and device": device.pci_id,
        "Link": card_text.link_with_maximum(device.link),
        **({"To other cards": "".join(text for text, _ in card_text.fabric(device))} if device.fabric else {}),
        "NUMA node": device.numa_node,
        "Drives a display": "yes" if device.display else "no",
    }


def _readings(device: Device) -> Facts:
    names = (name for name, spec in SPECS.items() if spec.unit and not spec.limit_of and name not in ACTIVITY)
    texts = {name: card_text.reading(device, name) for name in names}
    for name, spec in SPECS.items():
        if spec.limit_of and getattr(device, name):
            texts[spec.limit_of] += f", limit {card_text.reading(device, name)}"
    facts: Facts = {SPECS[name].title: text for name, text in texts.items()}
    is_known = device.state == "ok" and device.core_clock_mhz is not None
    return facts | {"Throttling": ", ".join(device.throttle) or ("none" if is_known else DASH)}


def _activity(device: Device) -> Facts:
    """Return the known activity readings. Most cards report only a few, so unknown readings are left out."""
    texts = {SPECS[name].title: card_text.reading(device, name) for name in ACTIVITY}
    return {title: text for title, text in texts.items() if text != DASH}


def _driver(device: Device) -> Facts:
    facts: Facts = {
        spec.title: getattr(device, name) for name, spec in SPECS.items() if not spec.unit and "." not in name
    }
    facts |= {
        "Compute mode": device.compute_mode,
        "Persistence mode": None if device.persistence_mode is None else "on" if device.persistence_mode else "off",
        "Performance level": device.performance_level,
    }
    known = {title: value for title, value in facts.items() if value is not None}
    return {"Kernel driver": device.driver, "Device nodes": " ".join(device.nodes), **known, **device.details}


def _errors(device: Device) -> Facts:
    counters: Facts = {
        text[0].upper() + text[1:]: getattr(device.errors, name) for name, text in ERROR_COUNTERS.items()
    }
    for name, spec in specs_of(MemoryHealth).items():
        if (value := getattr(device.memory_health, name)) is not None:
            counters[spec.title] = ("yes" if value else "no") if isinstance(value, bool) else value
    return counters | ({"Last Xid": xid_text(device.errors.last_xid)} if device.errors.last_xid else {})
