"""Drawing the table of hosts and cards."""

from gputui.base.text import count
from gputui.model.snapshot import Snapshot
from gputui.render import card_text, columns, table
from gputui.render.card_cells import RowData
from gputui.render.lines import (
    Line,
    fitted,
    highlighted,
    joined,
    optional,
    visible_slice,
    whole_words,
    with_ellipsis,
    wrapped,
)
from gputui.ui.drawing import attention
from gputui.ui.drawing.drawn import Drawn, header, header_areas, row_area, scroll_position
from gputui.ui.drawing.row_cache import RowCache
from gputui.ui.rows import CARD_SORTS, CardKey, CardRow
from gputui.ui.state import DashboardState

MARK_COLUMNS, METER_INDENT = 2, 4
MAX_NOTICE_LINES = 4
MIN_SHOWN_AGE_S = 2
MAX_CARDS_WITH_METERS = 4  # with few cards, each gets a second line of wide meters
SCREEN_ROWS_PER_METER_ROW = 7
NOTHING_FOUND = (
    "No GPU was found. gputui looked for display controllers and accelerators on the PCI bus, for NVIDIA's NVML, "
    "and for OpenCL drivers. Press d to diagnose."
)


def _host_line(snapshot: Snapshot) -> Line:
    if snapshot.unreachable:
        style = "muted" if snapshot.is_connecting else "critical"
        return [(snapshot.host, "accent bold"), ("  ", ""), (snapshot.unreachable, style)]
    watts = sum(card.power_w or 0 for card in snapshot.cards)
    parts = [[(count(len(snapshot.cards), "GPU"), "muted")], optional(watts, f"{watts:,.0f} W", "muted")]
    if (age_s := min((card.age_s or 0 for card in snapshot.cards), default=0)) >= MIN_SHOWN_AGE_S:
        parts.append([(f"readings {age_s:.0f} s old", "muted")])
    if snapshot.queue and (queue := attention.queue_line(snapshot.queue)):
        parts.append([("Queue ", "muted"), *queue])
    parts += [[(notice, "warning")] for notice in snapshot.notices[:1]]
    parts += [[(version, "muted")] for version in card_text.driver_versions(snapshot.cards)]
    return [(snapshot.host, "accent bold"), ("  ", ""), *joined(parts)]


def _notice(text: str, width: int, max_lines: int) -> list[Line]:
    """Wrap a warning to `width`, and cut it off with an ellipsis after `max_lines`."""
    lines = wrapped(text, width, "warning", ("! ", "warning bold"))
    if len(lines) > max_lines:
        lines[max_lines - 1] = with_ellipsis(lines[max_lines - 1], width)
    return lines[:max_lines]


def _notices(state: DashboardState, width: int) -> list[Line]:
    """Return the lines below the table: warnings, or the reason why the table is empty."""
    fleet, local = state.fleet, state.fleet.snapshots[0]
    if local is None:
        return wrapped(fleet.failure, width, "critical") if fleet.failure else [[("Looking for GPUs…", "muted")]]
    if state.view.filter and not state.cards:
        return [[("Nothing matches the filter; Esc clears it.", "muted")]]
    texts = [*local.notices, *state.work.cut_off_notices, *state.work.notices]  # current problems first
    if local.notices and "here" in state.modes:
        texts[len(local.notices) - 1] += ". Press d to diagnose"
    if local.unreachable and local.unreachable not in local.notices:
        texts.insert(0, local.unreachable)
    lines = [line for text in texts for line in _notice(text, width, 1 + 2 // len(texts))]
    is_empty = not (local.cards or local.unreachable or len(fleet.snapshots) > 1)
    return (wrapped(NOTHING_FOUND, width, "muted") + lines if is_empty else lines)[:MAX_NOTICE_LINES]


def _row_data(state: DashboardState, rows: list[CardRow]) -> dict[CardKey, RowData]:
    """Return the data to show for each card's row.

    A card's test state comes from the stress run's record, which can be newer than the snapshot.
    """
    tested = (card for run in state.work.runs if not run.verdict for card in run.devices)
    verdicts = {card.id: card.verdict for card in tested if card.verdict in (None, "fail")}
    stalled = {id for job in state.work.job_list.jobs if job.is_stalled for id in job.latest.devices}
    findings = state.work.diagnosis.findings if state.work.diagnosis else []
    diagnosed = {id: finding.code for finding in findings if finding.severity == "error" for id in finding.devices}
    return {
        (host, device.id): RowData(
            device,
            state.fleet.histories[host].time_series(device.id),
            None if host or device.id not in verdicts else "failed" if verdicts[device.id] else "testing",
            None if host else diagnosed.get(device.id),
            state.fleet.histories[host].bottleneck_of(device),
            not host and device.id in stalled,
        )
        for host, _, device in rows
        if device
    }


def _meter_row_count(state: DashboardState) -> int:
    """Return how many lines of wide meters the table would like, which is none unless the cards are few."""
    if len(state.cards) > MAX_CARDS_WITH_METERS or state.preferences.card_columns.get("load bar") is False:
        return 0
    cards = [row.device for row in state.cards if row.device and row.device.is_card]
    return 0 if any(card.partitions for card in cards) else len(cards)


def shown_columns(state: DashboardState, width: int) -> set[str]:
    rows = list(_row_data(state, state.cards).values())
    return {column.key for column in columns.layout(rows, width - MARK_COLUMNS, state.preferences.card_columns)}


def wanted_height(state: DashboardState, width: int, max_height: int) -> int:
    """Return the height that the table needs, up to `max_height`.

    The height includes the rows of all GPU partitions (such as MIG instances) if they fit, or else room for the
    partitions of any one card if that fits.
    """
    plain = len(state.cards) + bool(state.cards) + len(_notices(state, width)) + len(attention.lines(state, width))
    if 0 < (meter_count := _meter_row_count(state)) <= (max_height - plain + 2) // SCREEN_ROWS_PER_METER_ROW:
        return plain + meter_count
    parts = [len(row.device.partitions) for row in state.cards if row.device]
    return next(
        (plain + more for more in (sum(parts), max(parts, default=0)) if plain + more <= max_height),
        min(plain, max_height),
    )


def draw(
    state: DashboardState, width: int, height: int, cache: RowCache | None = None, *, has_focus: bool = True
) -> Drawn:
    rows, view, cursor = state.cards, state.view, state.card_cursor
    warnings, calls = _notices(state, width), attention.lines(state, width)
    notices = [*warnings, *(line for line, _ in calls)][: max(0, height - min(len(rows) + bool(rows), height - 1))]
    facts = ["GPUs", view.filter and f"filter: {view.filter}", view.selected and f"{len(view.selected)} selected"]
    versions = card_text.driver_versions(state.fleet.local_devices) if len(state.fleet.snapshots) == 1 else []
    title = " · ".join(str(fact) for fact in facts if fact)
    for version in versions:
        title += f" · {version}" if len(title) + len(version) + 7 <= width else ""
    if not rows:
        return Drawn(notices, title)
    room = max(1, height - 1 - len(notices))
    shown = visible_slice(len(rows), cursor, room)
    row_data = _row_data(state, rows[shown])
    free_rows = room - len(rows)
    has_meters = 0 < _meter_row_count(state) <= free_rows
    choices = dict.fromkeys((*columns.BARS, "history") if has_meters else (), False) | state.preferences.card_columns
    layout, card_lines = (cache or RowCache()).draw(row_data, width - MARK_COLUMNS, choices)
    shows_all_parts = sum(len(row.device.partitions) for row in rows if row.device) <= free_rows
    titles = [
        (c.key, " " * (c.gap + (0 if at else MARK_COLUMNS)) + c.title.ljust(c.width)) for at, c in enumerate(layout)
    ]
    lines, positions = [header(titles, CARD_SORTS, state.preferences.card_order)], list[int]()
    for at, row in enumerate(rows[shown], shown.start):
        marks = optional(at == cursor, "▸", "accent") + optional(row.key in view.selected, "●", "accent")
        line = fitted(marks, MARK_COLUMNS) + (
            card_lines[row.key] if row.device else whole_words(_host_line(row.snapshot), width - MARK_COLUMNS)
        )
        lines.append(highlighted(line, width) if at == cursor and has_focus else line)
        if has_meters and row.device and row.device.is_card:
            lines.append([(" " * METER_INDENT, ""), *table.meter_row(row_data[row.key], width - METER_INDENT)])
        if (
            row.device
            and row.device.partitions
            and (shows_all_parts or (at == cursor and len(row.device.partitions) <= free_rows))
        ):
            lines += [[(" " * MARK_COLUMNS, ""), *part] for part in table.partition_rows(row.device, layout)]
        positions += [at] * (len(lines) - 1 - len(positions))
    first_call = len(lines) + len(warnings)
    return Drawn(
        lines + notices,
        title,
        scroll_position(shown, len(rows)),
        lambda: [
            *header_areas(titles, CARD_SORTS),
            *(row_area(line, f"move_to({at})") for line, at in enumerate(positions, 1)),
            *(row_area(line, action) for line, (_, action) in enumerate(calls, first_call)),
        ],
    )
