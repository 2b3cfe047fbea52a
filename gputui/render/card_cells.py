"""The cells of the table of cards. Each function takes a card's data and the width of the column."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from gputui.model.device import Device
from gputui.render import card_text, meters
from gputui.render.lines import DASH, Line, Span, clipped_at_word, joined, line_width, optional
from gputui.render.palette import shade

if TYPE_CHECKING:
    from gputui.monitor.time_series import TimeSeries
    from gputui.why.judgement import Judgement

UNDERUSE_REASONS = ("narrow-kernels", "launches", "link", "copies", "peers")
UNREMARKABLE_CAUSES = ("idle", "idle-holder", "unknown")  # the USER column already shows the first two
TROUBLE_STYLES = ("critical", "warning")
WORKED_WITHIN_S = 60  # a card counts as working for this long after its last load


class RowData(NamedTuple):
    """Everything that one card's row shows."""

    device: Device
    series: "TimeSeries | None" = None
    test: Literal["testing", "failed", None] = None  # the card's status in a running stress test
    finding: str | None = None  # the doctor's worst finding about the card
    limit: "Judgement | None" = None  # what limits the card's work
    is_stalled: bool = False  # a job on the card makes no progress


Cell = Callable[[RowData, int], Line]


def right(text: str, width: int, style: str = "") -> Line:
    return [(text.rjust(width), "muted" if text == DASH else style)]


def index(data: RowData, width: int) -> Line:
    return right(str(data.device.index), width, card_text.index_style(data.device))


def name(data: RowData, width: int) -> Line:
    device = data.device
    style = "muted" if device.mask or not device.is_card else "critical" if device.health == "bad" else ""
    return [(card_text.short_name(device.name, width), style)]


def state(data: RowData, _: int = 0) -> Line:
    return [card_text.state(data.device, has_failed_test=data.test == "failed")]


def user_variants(data: RowData) -> list[Line]:
    """Return the ways to say who has the card, longest first.

    The longer ones add the user's job, test or reservation, and their idle time.
    """
    line, claim = card_text.use(data.device), card_text.claim_label(data.device)
    if data.test and not claim:  # the test is newer than the snapshot
        return [[("testing", "accent bold")]]
    if not (claim or line[1:]):
        return [line]
    with_claim = [*line[:1], *optional(line and claim, f" {claim}", "accent")]
    return [[*with_claim, *line[1:]], with_claim, line[:1]]


def longest_fitting(variants: list[Line], width: int) -> Line:
    """Return the first of the variants that fits whole, or else the last."""
    return next((one for one in variants[:-1] if line_width(one) <= width), variants[-1])


def user(data: RowData, width: int) -> Line:
    return longest_fitting(user_variants(data), width)


def temperature(data: RowData, width: int) -> Line:
    """Return the card's main temperature, or that of the sensor that is too hot."""
    reading_c = max(card_text.overheated(data.device).values(), default=data.device.main_temperature[0])
    style, plain = card_text.heat_style(data.device), "muted" if data.device.state == "stale" else ""
    return [*right(card_text.number(reading_c, "°C"), width - 1, style or plain), ("!" if style else " ", style)]


def sensor(sensor_name: str) -> Cell:
    def cell(data: RowData, width: int) -> Line:
        style = "critical bold" if sensor_name in card_text.overheated(data.device) else "muted"
        return right(card_text.number(data.device.temperatures[sensor_name][0], "°C"), width, style)

    return cell


def temperature_bar(data: RowData, width: int) -> Line:
    reading_c, limit_c = data.device.main_temperature
    above_c = None if reading_c is None else reading_c - card_text.MIN_TEMPERATURE_C
    share = card_text.share(above_c, (limit_c or card_text.USUAL_LIMIT_C) - card_text.MIN_TEMPERATURE_C)
    bar, heat = meters.bar(share, width, "temperature"), card_text.heat_style(data.device)
    return [(text, heat if heat and style != "faint" else style) for text, style in bar]


def is_underused(data: RowData) -> bool:
    """Return whether the card's utilization overstates its real work, as with small kernels or a slow PCIe link."""
    return data.limit is not None and data.limit.reason in UNDERUSE_REASONS


def load(data: RowData, width: int) -> Line:
    return right(
        card_text.number(data.device.utilization_percent, "%"), width, "muted" if is_underused(data) else "bold"
    )


def load_bar(data: RowData, width: int) -> Line:
    """Return the utilization bar: solid up to the share of active compute units, and low and dim for the rest."""
    work_percent = data.device.activity.compute_percent
    solid_share = float(not is_underused(data)) if work_percent is None else work_percent / 100
    return meters.bar(card_text.share(data.device.utilization_percent, 100), width, "load", solid_share)


def work(data: RowData, width: int) -> Line:
    return right(card_text.number(data.device.activity.compute_percent, "%"), width)


def has_worked_lately(data: RowData) -> bool:
    return data.series is not None and data.series.has_worked(WORKED_WITHIN_S)


def load_graph(data: RowData, width: int) -> Line:
    if not (data.series and has_worked_lately(data)):
        return []
    return meters.spark(data.series.window("load", 0).values, width, 100, shade("load", 0.5))


def memory(data: RowData, width: int) -> Line:
    return right(card_text.memory(data.device), width)


def memory_bar(data: RowData, width: int) -> Line:
    return meters.bar(card_text.share(data.device.memory_used_bytes, data.device.memory_total_bytes), width, "memory")


def power(data: RowData, width: int) -> Line:
    return right(card_text.power(data.device), width)


def power_bar(data: RowData, width: int) -> Line:
    return meters.bar(card_text.share(data.device.power_w, data.device.power_limit_w), width, "power")


def fan(data: RowData, width: int) -> Line:
    percent, rpm = data.device.fan_percent, data.device.fan_rpm
    return right(card_text.number(rpm) if percent is None else f"{percent:.0f}%", width)


def link(data: RowData, _: int) -> Line:
    text = card_text.link_now(data.device.link)
    return [(f"{text}!", "warning") if data.device.has("link-narrow", "link-slow") else (text, "muted")]


def opencl(data: RowData, width: int) -> Line:
    return right("✓" if data.device.opencl else DASH, width, "good")


def cause(data: RowData) -> Line:
    if data.limit is None or data.test or data.is_stalled or data.limit.cause in UNREMARKABLE_CAUSES:
        return []
    return [card_text.cause(data.limit.cause, is_measured=data.limit.is_measured)]


def remarks(data: RowData) -> tuple[list[Span], list[Span], list[Span]]:
    """Return the card's notes about trouble, those about who has it or hid it, and the minor ones."""
    found = optional(data.finding and data.device.health != "bad", data.finding or "", "critical")
    found += optional(data.is_stalled, "stalled", "critical") + card_text.notes(data.device)
    trouble, minor = [one for one in found if one[1] in TROUBLE_STYLES], [one for one in found if one[1] == "muted"]
    return trouble, [one for one in found if one not in trouble and one not in minor], minor


def notes(data: RowData, width: int) -> Line:
    """Return as many whole notes as fit, the most important first. Only the first may be cut off, after a word."""
    trouble, use, minor = remarks(data)
    line: Line = []
    for text, style in (*trouble, *use, *cause(data), *minor):
        if line_width(longer := joined([line, [(text, style)]], (", ", "muted"))) > width:
            shortened = clipped_at_word(text, width)
            ends_at_word = text[len(shortened) - 1 :][:1] in " ,:;"
            is_readable = style in TROUBLE_STYLES or (ends_at_word and shortened != "until…")
            return line or optional(is_readable, shortened, style)
        line = longer
    return line
