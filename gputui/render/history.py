"""Shows recorded events and the usage report."""

from typing import TYPE_CHECKING

from gputui.base import clock
from gputui.model.snapshot import Event
from gputui.render import card_text, meters
from gputui.render.lines import DASH, Line, Span, aligned, clipped, line_width, wrapped

if TYPE_CHECKING:
    from gputui.history.usage import Usage, UsageRow

NAME_WIDTH, MIN_BAR_WIDTH, MAX_BAR_WIDTH = 24, 8, 30
MIN_UNMEASURED_HOURS = 0.01  # some cards need two readings for their first power figure
SHORT_PERIOD_S = 600  # the ends of a shorter period are shown to the second


def event_lines(event: Event, width: int | None, *, has_hosts: bool, has_date: bool = True) -> list[Line]:
    when = clock.readable(event.time) if has_date else clock.without_date(event.time)
    style = "good" if event.severity == "note" else card_text.SEVERITY_STYLES[event.severity]
    text = f"{event.code}: {f'{event.host}: ' if has_hosts else ''}{event.message}"
    return wrapped(text, width or 10_000, style, (f"{when}  ", "muted"))


def _figure(amount: float | None, style: str = "") -> Span:
    if amount is None:
        return DASH, "faint"
    return f"{amount:,.{1 if amount >= 100 else 2 if amount >= 0.1 or not amount else 4}f}", style


def _names(row: "UsageRow", by: str, *, has_hosts: bool) -> list[Span]:
    if by == "user":
        return [(clipped(row.user, NAME_WIDTH), "accent") if row.user else ("(unused)", "muted")]
    host = [(clipped(row.host or DASH, NAME_WIDTH), "accent")]
    if by == "host":
        return host
    return [
        *(host if has_hosts else []),
        (f"{row.index} {card_text.short_name(row.name, NAME_WIDTH)}", "bold"),
        (row.id or "", "muted"),
    ]


def usage_lines(usage: "Usage", width: int) -> list[Line]:
    from gputui.history.usage import UsageRow, total

    if usage.since == usage.until and not usage.rows:
        return wrapped("Nothing was recorded in that period.", width, "muted")
    percent = f"{usage.covered_percent:.0f}" if 1 <= usage.covered_percent <= 99 else f"{usage.covered_percent:.4g}"
    is_short = clock.epoch_s(usage.until) - clock.epoch_s(usage.since) < SHORT_PERIOD_S
    since, until = map(clock.readable if is_short else clock.to_the_minute, (usage.since, usage.until))
    head = wrapped(f"From {since} to {until}, of which {percent} % was recorded.", width, "muted")
    if usage.left_out:
        head += wrapped("Part of the history cannot be read, so these totals may be too low.", width, "warning")
    if usage.unmeasured_gpu_hours >= MIN_UNMEASURED_HOURS:
        hours = f"{usage.unmeasured_gpu_hours:,.2f} GPU-hours"
        head += wrapped(f"Cards gave no power reading for {hours}, so the totals may be too low.", width, "muted")
    if not usage.rows:
        return head
    has_hosts = len({row.host for row in usage.rows}) > 1
    titles = {"user": ["USER"], "host": ["HOST"], "gpu": ["GPU", "ADDRESS"]}[usage.by]
    if usage.by == "gpu" and has_hosts:
        titles.insert(0, "HOST")
    named = [(_names(row, usage.by, has_hosts=has_hosts), row, "") for row in usage.rows]
    if usage.rows[1:]:
        named.append(([("total", "bold"), *[("", "")] * (len(titles) - 1)], total(usage.rows, UsageRow()), "bold"))
    rows = [
        [*names, *(_figure(n, style) for n in (row.gpu_hours, row.busy_gpu_hours, row.energy_kwh)), ("", "")]
        for names, row, style in named
    ]
    header, *table = aligned([*titles, ">GPU-HOURS", ">BUSY", ">kWh", ""], rows)
    room, max_hours = min(MAX_BAR_WIDTH, width - line_width(header)), max(row.gpu_hours for row in usage.rows)
    for line, row in zip(table, usage.rows, strict=False):
        if room >= MIN_BAR_WIDTH and max_hours > 0 and row.gpu_hours > 0:
            cells = max(1, round(room * row.gpu_hours / max_hours))
            line += meters.bar(min(1, (row.busy_gpu_hours or 0) / row.gpu_hours), cells, "load")
    return [*head, [], header, *table]
