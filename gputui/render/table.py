"""The table of cards."""

from collections.abc import Sequence
from itertools import chain, takewhile

from gputui.base.records import replace
from gputui.model.activity import Activity
from gputui.model.device import Device
from gputui.render import card_cells, columns
from gputui.render.card_cells import RowData
from gputui.render.columns import Column
from gputui.render.lines import Line, fitted, split_evenly, whole_words

MIN_EXPLANATION_WIDTH = 12
IDENTITY_COLUMNS = ("index", "name", "label", "address", "state", "user")
METERS = {"load": card_cells.load_bar, "memory": card_cells.memory_bar, "power": card_cells.power_bar}
METERS["heat"] = card_cells.temperature_bar
MIN_METER_WIDTH = 24
PARTITION_COLUMNS = ("load", "load bar", "memory", "memory bar")


def header(layout: Sequence[Column]) -> Line:
    return [(" " * column.gap + column.title.ljust(column.width), "muted") for column in layout]


def _explanation(device: Device) -> Line:
    """Return the text that replaces a card's readings when it has none, or an empty line if it has readings."""
    if device.state == "asleep":
        return [("not read, since that would wake the card", "muted")]
    if device.hard_masked and device.mask:
        why = device.quarantine.meaning.label if device.quarantine and not device.has("quarantined") else "not read"
        return [(why, "muted"), (f": {device.mask.reason}" if device.mask.reason else "", "memory")]
    has_readings = device.state == "ok" and (device.utilization_percent, device.power_w) != (None, None)
    if has_readings or not device.problem:
        return []
    if (fault := device.fault) is None:  # a snapshot of another release may have a problem without a known code
        return [(device.problem, "warning")]
    if fault.code == "withheld":  # the STATE column already shows the label
        return [(fault.detail, "muted")]
    style = "muted" if fault.severity == "note" else "warning"
    return [(fault.meaning.label, style), (f": {fault.detail}", "muted")]


def _in_column(text: Line, column: Column) -> Line:
    """Return the text at the column's width, with the gap before it."""
    return [(" " * column.gap, ""), *fitted(text, column.width)]


def cell(data: RowData, column: Column) -> Line:
    return _in_column(column.cell(data, column.width), column)


def cells(data: RowData, layout: Sequence[Column]) -> dict[str, Line]:
    """Return the card's cells from left to right, by column key. One explanation replaces any missing readings."""
    found, explanation = dict[str, Line](), _explanation(data.device)
    for at, column in enumerate(layout):
        if explanation and column.key not in (*IDENTITY_COLUMNS, "temperature"):
            room = sum(rest.width + rest.gap for rest in layout[at:])
            if room >= MIN_EXPLANATION_WIDTH:
                return found | {"explanation": fitted(whole_words([(" " * column.gap, ""), *explanation], room), room)}
        found[column.key] = cell(data, column)
    return found


def row(data: RowData, layout: Sequence[Column]) -> Line:
    return list(chain.from_iterable(cells(data, layout).values()))


def meter_row(data: RowData, width: int) -> Line:
    """Return a line of wide meters for below the card's row, or an empty line if the card has no readings."""
    if _explanation(data.device) or not data.device.is_card:
        return []
    line: Line = []
    shown = list(METERS.items())[: max(2, width // MIN_METER_WIDTH)]
    for (label, meter), room in zip(shown, split_evenly(width + 2, len(shown)), strict=True):
        bar = meter(data, room - len(label) - 3)
        line += [(f"{label} ", "muted"), *bar, ("  ", "")] if bar[0][0].strip() else [(" " * room, "")]
    return line[:-1]


def partition_rows(device: Device, layout: Sequence[Column]) -> list[Line]:
    """Return a row for each of the card's partitions, with its name and readings in the card's columns."""
    lines = []
    lead = list(takewhile(lambda column: column.key in IDENTITY_COLUMNS, layout))
    for place, part in enumerate(device.partitions):
        connector = "└" if place == len(device.partitions) - 1 else "├"
        name = [(f"  {connector} ", "faint"), (f"{device.index}.{place} ", "muted"), (part.name, "")]
        line = fitted(name, sum(column.gap + column.width for column in lead))
        own = replace(device, memory_used_bytes=part.memory_used_bytes, memory_total_bytes=part.memory_total_bytes)
        data = RowData(replace(own, utilization_percent=part.utilization_percent, activity=Activity()))
        for column in layout[len(lead) :]:
            text = column.cell(data, column.width) if column.key in PARTITION_COLUMNS else []
            text = [(part.pci_address or part.uuid, "muted")] if column.key == "notes" else text
            line += _in_column(text, column)
        lines.append(line)
    return lines


def plain(devices: Sequence[Device], width: int | None) -> list[Line]:
    """Return the table without bars, graphs or activity columns, for `gputui list`."""
    rows = [RowData(device) for device in devices]
    left_out = ["history", *columns.BARS, "memory_clock_mhz", *columns.ACTIVITIES]
    if not any(device.opencl for device in devices):
        left_out.append("opencl")
    layout = columns.layout(rows, width, dict.fromkeys(left_out, False))
    return [
        header(layout),
        *(line for one in rows for line in (row(one, layout), *partition_rows(one.device, layout))),
    ]
