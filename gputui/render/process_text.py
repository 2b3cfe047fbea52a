"""The text for a process's figures, and the table of `gputui ps`."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from gputui.base import clock, units
from gputui.base.text import printable
from gputui.model.readings import Process, is_gputui_child
from gputui.render import card_text
from gputui.render.lines import DASH, Line, Span, aligned, line_width, width_of

if TYPE_CHECKING:
    from gputui.monitor.process_list import ProcessOnCard

PROGRAMS_FOLDER = re.compile(r"^/\S*/")
UNLISTED = "*"


def size(size_bytes: float | None) -> str:
    return DASH if size_bytes is None else units.size(size_bytes)


def idle_time(process: Process) -> str:
    return units.coarse_duration(process.idle_s) if process.idle_s and process.idle_s >= card_text.MIN_IDLE_S else ""


def paused_time(process: Process, now_s: float) -> str:
    """Return text such as "paused 5m" for a process that `gputui pause` has paused, or else an empty string."""
    with suppress(ValueError, OverflowError):  # another host may send anything
        if process.restore_failed:
            return "restore failed"
        if process.paused_since:
            return f"paused {units.coarse_duration(max(0, now_s - clock.epoch_s(process.paused_since)))}"
    return ""


def _idle_cell(process: "ProcessOnCard") -> Span:
    if not process.paused:
        return idle_time(process) or DASH, "memory bold"
    ram = f", {size(process.host_memory_bytes)} of RAM" if process.paused_since and process.host_memory_bytes else ""
    return (paused_time(process, time.time()) or "paused") + ram, "warning"


def _is_hidden_holder(process: "ProcessOnCard") -> bool:
    return not (process.listed_by_driver or process.paused_since)


def command(process: Process) -> str:
    if process.outside:
        return "outside this container"
    return (not is_gputui_child(process.name) and process.command) or process.name or DASH


def command_within(process: Process, room: int) -> str:
    """Return the command, without its program's folder if that is needed to fit."""
    text = command(process)
    return text if width_of(text) < room else PROGRAMS_FOLDER.sub("", text)


def _cells(process: "ProcessOnCard") -> list[Span]:
    return [
        (DASH if process.gpu_index is None else str(process.gpu_index), "bold"),
        (str(process.pid), ""),
        (printable(process.user or DASH), ""),
        (str(process.job or DASH), "accent" if process.job else "muted"),
        (UNLISTED, "warning") if _is_hidden_holder(process) else (size(process.memory_bytes), "memory"),
        (card_text.number(process.utilization_percent, "%"), "load"),
        _idle_cell(process),
        ("", ""),
    ]


def table(processes: Sequence["ProcessOnCard"], width: int | None) -> list[Line]:
    header, *rows = aligned(
        [">GPU", ">PID", "USER", ">JOB", ">MEMORY", ">LOAD", ">IDLE", "COMMAND"], [*map(_cells, processes)]
    )
    lines = [header]
    for process, row in zip(processes, rows, strict=True):
        text = command_within(process, width - line_width(row)) if width else command(process)
        lines.append([*row, (printable(text), "muted" if process.outside else "")])
    if any(map(_is_hidden_holder, processes)):
        lines.append([(f"{UNLISTED} has the card open, and may hold memory that the driver lists for nobody", "muted")])
    return lines
