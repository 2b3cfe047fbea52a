"""The columns of the table of cards, and which of them fit."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from gputui.model.readings import SPECS
from gputui.render import card_cells as cells
from gputui.render import card_text
from gputui.render.card_cells import Cell, RowData
from gputui.render.fitting import order_columns
from gputui.render.lines import Line, line_width, optional, width_of

GAP = 2
SHORT_BAR, SPARK = 6, 10
MIN_NAME_WIDTH, USUAL_NAME_WIDTH, MAX_NAME_WIDTH = 8, 12, 30
MAX_LABEL_WIDTH, MAX_USER_WIDTH = 16, 32
USUAL_NOTES_WIDTH, MAX_NOTES_WIDTH, CAUSE_WIDTH = 18, 34, 15
RESERVED_WIDTH, RESERVED_UNTIL_WIDTH = len("reserved…"), len("reserved until Fri 17:30…")
# A column in USUAL_ACTIVITIES is shown if half of the cards report it. Other activity columns are shown on request.
ACTIVITIES = {"work": attrgetter("activity.compute_percent")}
ACTIVITIES |= {name: attrgetter(name) for name, spec in SPECS.items() if spec.column and "." in name}
USUAL_ACTIVITIES = ("work", "activity.tensor_percent", "activity.memory_percent", "activity.pcie_rx_bytes_per_s")
BARS = ("load bar", "memory bar", "power bar")


class Column(NamedTuple):
    key: str
    title: str
    width: int
    cell: Cell
    gap: int = GAP


def _plain_column(name: str, title: str) -> Column:
    def cell(data: RowData, width: int) -> Line:
        return cells.right(card_text.reading(data.device, name, bare=True), width)

    width = max(len(title), 5 if name in ACTIVITIES else 0)  # with room for the ~ that marks an estimate
    return Column(name, title.rjust(width), width, cell)


# The columns from left to right. A width of 0 is computed from the rows.
COLUMNS = [
    Column("index", "#", 0, cells.index, 0),
    Column("name", "NAME", MIN_NAME_WIDTH, cells.name, 1),
    Column("label", "LABEL", 0, lambda data, _: [(data.device.label or "", "accent")]),
    Column("address", "ADDRESS", 0, lambda data, _: [(data.device.id, "muted")]),
    Column("state", "STATE", 0, cells.state),
    Column("user", "USER", 0, cells.user, 1),
    Column("temperature", " TEMP", 6, cells.temperature, 1),
    Column("hotspot_c", "HOTSPOT", 7, cells.sensor("hotspot"), 0),
    Column("memory_temperature_c", " VRAM", 5, cells.sensor("memory"), 1),
    Column("load", "LOAD", 4, cells.load, 1),
    Column("load bar", "", SHORT_BAR, cells.load_bar, 1),
    Column("work", "WORK", 4, cells.work, 1),
    Column("history", "", SPARK, cells.load_graph, 1),
    Column("memory", "   MEMORY", 9, cells.memory, 1),
    Column("memory bar", "", SHORT_BAR, cells.memory_bar, 1),
    Column("power", "    POWER", 9, cells.power, 1),
    Column("power bar", "", SHORT_BAR, cells.power_bar, 1),
    *(_plain_column(name, spec.column) for name, spec in SPECS.items() if spec.column and name in ACTIVITIES),
    *(_plain_column(name, spec.column) for name, spec in SPECS.items() if spec.column and name not in ACTIVITIES),
    Column("fan", " FAN", 4, cells.fan, 1),
    Column("link", "LINK", 9, cells.link),
    Column("opencl", "CL", 2, cells.opencl, 1),
    Column("notes", "NOTES", 8, cells.notes),
]
# PRIORITY lists the steps in which columns get room, and columns that are not listed come last. A step with `+` widens
# a column that is already shown. A step in NOTES_STEPS gives NOTES room for one kind of note, if any card has one,
# up to the width given here.
NOTES_STEPS = {
    "trouble": USUAL_NOTES_WIDTH,
    "reserved": RESERVED_WIDTH,
    "use": RESERVED_UNTIL_WIDTH,
    "cause": USUAL_NOTES_WIDTH,
    "all notes": MAX_NOTES_WIDTH,
}
PRIORITY = [
    *("index", "name", "temperature", "state", "load", "memory", "user", "label"),
    *("trouble", "user+", "reserved", "load bar", "user++", "name+", "power", "use", "cause"),
    *("memory bar", "load bar+", "hotspot_c", "memory_temperature_c", "work", "memory bar+", "name++"),
    *("fan", "all notes", "notes", "core_clock_mhz", "link", "opencl", "load bar++", "power bar", "memory bar++"),
    *("activity.tensor_percent", "activity.memory_percent", "power bar+", "address", "memory_clock_mhz"),
    *("activity.pcie_rx_bytes_per_s", "history"),
]
PRIORITY += [column.key for column in COLUMNS if column.key not in PRIORITY]
# These steps need little room, but must not take it while a more important step has too little.
YIELDS_TO = {
    "user+": ("trouble",),
    "user++": ("trouble",),
    "cause": ("trouble", "user+"),
    "opencl": ("trouble", "user+", "use", "cause"),
}
BAR_WIDTHS = {"load bar+": 12, "load bar++": 20, "memory bar+": 10, "memory bar++": 16, "power bar+": 10}

FIXED = PRIORITY[:2]
NAMES = {
    column.key: SPECS[column.key].title.lower().replace("pcie", "PCIe") if column.key in SPECS else column.key
    for column in COLUMNS
}
NAMES |= {"history": "load graph", "opencl": "OpenCL"}


def _notes_widths(rows: Sequence[RowData]) -> dict[str, int]:
    """Return the width that NOTES wants at each of NOTES_STEPS. Each step also has room for the earlier kinds."""
    widths = dict.fromkeys(NOTES_STEPS, 0)
    for data in rows:
        (trouble, use, minor), width = cells.remarks(data), -2
        # Every card that works gets room for any cause, so that the columns do not shift whenever the cause changes.
        cause = optional(cells.cause(data) or cells.has_worked_lately(data), " " * CAUSE_WIDTH)
        reserved = use[: card_text.has_unnamed_reservation(data.device)]
        kinds = trouble, reserved, use[len(reserved) :], cause, minor
        for (step, limit), notes in zip(NOTES_STEPS.items(), kinds, strict=True):
            width += sum(2 + width_of(text) for text, _ in notes)
            if notes or step == "all notes" or (reserved and step == "use"):
                widths[step] = max(widths[step], min(limit, width))
    return widths


def _user_widths(rows: Sequence[RowData]) -> dict[str, int]:
    """Return the width that USER wants for the name alone, for the name with a claim, and for all that it can say."""
    shortest = with_claim = longest = 0
    for data in rows:
        variants, claim = cells.user_variants(data), card_text.claim_label(data.device)
        name_width = line_width(variants[-1])
        shortest = max(shortest, name_width)
        with_claim = max(with_claim, name_width + 1 + len(claim) if claim else 0)
        longest = max(longest, line_width(cells.longest_fitting(variants, MAX_USER_WIDTH)))
    return {"user": shortest and max(4, shortest), "user+": with_claim, "user++": longest}


def layout(rows: Sequence[RowData], width: int | None, choices: Mapping[str, bool]) -> list[Column]:
    """Return the columns that fit in `width`, each with its width.

    `choices` maps a column's key to True if the user turned the column on, or False if off. With no width, return every
    column that is not turned off, with ample room for the notes.
    """
    devices = [data.device for data in rows]
    name_width = min(
        MAX_NAME_WIDTH, max((width_of(card_text.short_name(d.name, MAX_NAME_WIDTH)) for d in devices), default=0)
    )
    widths = {
        "index": len(str(max((device.index for device in devices), default=0))),
        "label": min(MAX_LABEL_WIDTH, max((max(5, width_of(d.label)) for d in devices if d.label), default=0)),
        "address": max((width_of(device.id) for device in devices), default=0),
        **_user_widths(rows),
        "state": max([6, *(line_width(cells.state(data)) for data in rows)]),
        "name+": min(USUAL_NAME_WIDTH, name_width),
        "name++": name_width,
    }
    widths["address"] = widths["address"] and max(7, widths["address"])
    if "fan" not in choices and all(device.fan_percent is device.fan_rpm is None for device in devices):
        widths["fan"] = 0  # server cards have no fans
    for name in ("hotspot_c", "memory_temperature_c"):
        if name not in choices and all(getattr(device, name) is None for device in devices):
            widths[name] = 0
    for name, read in ACTIVITIES.items():
        reporting_count = choices.get(name, name in USUAL_ACTIVITIES) and sum(
            read(device) is not None for device in devices
        )
        if not reporting_count or (
            name not in choices and 2 * reporting_count < sum(device.is_card for device in devices)
        ):
            widths[name] = 0
    return _fit_columns(tuple((widths | _notes_widths(rows)).items()), width, tuple(choices.items()))


@lru_cache(maxsize=8)  # the layout seldom changes from one reading to the next
def _fit_columns(
    own_widths: tuple[tuple[str, int], ...], width: int | None, chosen_by_user: tuple[tuple[str, bool], ...]
) -> list[Column]:
    widths = {column.key: column.width for column in COLUMNS} | BAR_WIDTHS | dict(own_widths)
    gaps, choices = {column.key: column.gap for column in COLUMNS}, dict(chosen_by_user)
    room, chosen = 10_000 if width is None else width, dict[str, int]()
    lacking = set[str]()  # the steps that did not get all the room that they wanted
    for step in order_columns(PRIORITY, choices, len(FIXED)):
        key = "notes" if step in NOTES_STEPS else step.rstrip("+")
        is_outranked = lacking.intersection(YIELDS_TO.get(step, ())) and not choices.get(key)
        if choices.get(key) is False or not widths[step] or is_outranked:
            continue
        # A cause needs its whole width, since part of its name says nothing.
        if key not in chosen and "+" not in step and widths[step if step == "cause" else key] + gaps[key] <= room:
            chosen[key] = widths[key]
            room -= widths[key] + gaps[key]
        if key in chosen:
            extra = max(0, min(room, widths[step] - chosen[key]))
            chosen[key], room = chosen[key] + extra, room - extra
        if chosen.get(key, 0) < widths[step]:
            lacking.add(step)
    if "notes" in chosen:
        chosen["notes"] += min(room, 200)
    elif bars := [key for key in BARS if key in chosen]:
        chosen[bars[0]] += min(room, SPARK)
    return [column._replace(width=chosen[column.key]) for column in COLUMNS if column.key in chosen]
