"""The table of cards."""

from collections.abc import Sequence

from gputui.model import Device, Snapshot
from gputui.text import count
from gputui.view import columns
from gputui.view.board import Board, Row
from gputui.view.columns import Column, Subject
from gputui.view.lines import Line, fitted, highlighted, joined, window

MARKS = 2
SHORTEST_SENTENCE = 12


def header(layout: Sequence[Column], sort: str = "index") -> Line:
    return [
        (
            " " * column.gap + column.title.ljust(column.width),
            "accent bold" if column.key == sort != "index" else "muted",
        )
        for column in layout
    ]


def _sentence(device: Device) -> Line:
    """Stands in for readings that the card does not give."""
    if device.state == "asleep":
        return [("left to sleep, since reading would wake it", "muted")]
    if device.hard_masked and device.mask:
        return [("not read", "muted"), (f": {device.mask.reason}" if device.mask.reason else "", "memory")]
    has_readings = device.state == "ok" and (device.utilization_percent, device.power_w) != (None, None)
    if has_readings or not device.problem:
        return []
    gist, colon, rest = device.problem.partition(":")
    style = "muted" if device.state == "passthrough" else "warning"
    return [("masked, " * bool(device.mask), "memory"), (gist, style), (colon + rest, "muted")]


def row(subject: Subject, layout: Sequence[Column]) -> Line:
    line: Line = []
    sentence = _sentence(subject.device)
    for at, column in enumerate(layout):
        if sentence and column.key == "load":
            room = sum(rest.width + rest.gap for rest in layout[at:])
            if room >= SHORTEST_SENTENCE:
                return [*line, *fitted([(" " * column.gap, ""), *sentence], room)]
        line += (" " * column.gap, ""), *fitted(column.cell(subject, column.width), column.width)
    return line


def plain(devices: Sequence[Device], width: int | None) -> list[Line]:
    """For `list`."""
    subjects = [Subject(device) for device in devices]
    has_opencl = any(device.opencl for device in devices)
    left_out = ["history", "load bar", "memory bar", "power bar", "memory clock", *["opencl"] * (not has_opencl)]
    layout = columns.layout(subjects, width, left_out)
    return [header(layout), *(row(subject, layout) for subject in subjects)]


def _host_line(snapshot: Snapshot) -> Line:
    if snapshot.unreachable:
        style = "muted" if snapshot.unreachable == "connecting" else "critical"
        return [(snapshot.host, "accent bold"), ("  ", ""), (snapshot.unreachable, style)]
    watts = sum(card.power_w or 0 for card in snapshot.cards)
    facts = [count(len(snapshot.cards), "GPU"), *[f"{watts:,.0f} W"] * bool(watts)]
    parts = [[(fact, "muted")] for fact in facts] + [[(notice, "warning")] for notice in snapshot.notices[:1]]
    return [(snapshot.host, "accent bold"), ("  ", ""), *joined(parts)]


def live(board: Board, rows: list[Row], width: int, height: int) -> tuple[list[Line], slice]:
    """The header and the rows around the cursor, and which rows those are."""
    cursor, trials = board.cursor_place(rows), board.trials
    findings = board.diagnosis.findings if board.diagnosis else []
    diagnosed = {id: finding.code for finding in findings if finding.severity == "error" for id in finding.devices}
    shown = window(len(rows), cursor, height - 1)
    subjects = {
        (host, device.id): Subject(
            device,
            board.histories[host].of(device, "load"),
            None if host else trials.get(device.id),
            None if host else diagnosed.get(device.id),
        )
        for host, device in rows[shown]
        if device
    }
    layout = columns.layout(list(subjects.values()), width - MARKS)
    lines = [[(" " * MARKS, ""), *header(layout, board.sort)]]
    for at, one in enumerate(rows[shown], shown.start):
        snapshot = board.snapshots[one.host]
        assert snapshot
        marks = [(("▸" * (at == cursor) + "●" * (one.key in board.selected)).ljust(MARKS), "accent")]
        line = marks + (row(subjects[one.host, one.device.id], layout) if one.device else _host_line(snapshot))
        lines.append(highlighted(line, width) if at == cursor else line)
    return lines, shown
