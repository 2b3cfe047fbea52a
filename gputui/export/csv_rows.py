"""Snapshots as CSV: a row for each device."""

import csv
import io
from collections.abc import Iterable
from operator import attrgetter

from gputui.base.records import fields
from gputui.model.device import Device
from gputui.model.readings import SPECS, Errors, Link
from gputui.model.snapshot import Snapshot

# Other programs rely on each column's position, so never reorder these. New readings are appended to LAST_COLUMNS.
FIRST_COLUMNS = [
    "index",
    "id",
    "uuid",
    "label",
    "name",
    "kind",
    "vendor",
    "driver",
    "state",
    "masked",
    "display",
    "age_s",
    "temperature_c",
    "hotspot_c",
    "memory_temperature_c",
    "utilization_percent",
    "memory_used_bytes",
    "memory_total_bytes",
    "power_w",
    "power_limit_w",
    "core_clock_mhz",
    "memory_clock_mhz",
    "fan_percent",
    "fan_rpm",
]
LINK, ERRORS = list(fields(Link)), list(fields(Errors))
LAST_COLUMNS = ["health", "availability", "activity.estimated", *(name for name in SPECS if name not in FIRST_COLUMNS)]
HEADER = [
    "time",
    "host",
    *FIRST_COLUMNS,
    *(f"link_{name}" for name in LINK),
    *ERRORS,
    "throttle",
    "processes",
    "events",
]
HEADER += ["problems", *(name.replace(".", "_") for name in LAST_COLUMNS)]


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        value = " ".join(value)
    # The apostrophe keeps a spreadsheet from running the text as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _row(snapshot: Snapshot, device: Device) -> list[object]:
    return [
        snapshot.time,
        snapshot.host,
        *(getattr(device, name) for name in FIRST_COLUMNS),
        *(getattr(device.link, name) for name in LINK),
        *(getattr(device.errors, name) for name in ERRORS),
        device.throttle,
        len(device.processes) if device.processes or device.processes_readable else None,
        " ".join(event.code for event in snapshot.events if event.device == device.id),
        " ".join(dict.fromkeys(problem.code for problem in device.problems)),
        *attrgetter(*LAST_COLUMNS)(device),
    ]


def as_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def rows(snapshot: Snapshot) -> str:
    return as_text(_row(snapshot, device) for device in snapshot.devices)
