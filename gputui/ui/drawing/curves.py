"""The curves and scales of each of a card's graphs."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

from gputui.base import units
from gputui.model.device import Device
from gputui.model.series import ACTIVITY_GRAPHS, ACTIVITY_SERIES, GRAPHS
from gputui.monitor.time_series import Window
from gputui.render import card_text
from gputui.render.chart import Curve
from gputui.render.lines import DASH

STYLES = ("good", "accent", "memory", "load")
LOAD_WORK_GAP_PERCENT = 25  # the load graph also shows work once load exceeds work by this much


class NamedCurve(NamedTuple):
    """A curve, with its name and its current reading as text for the legend."""

    curve: Curve
    name: str
    now: str


def available_graphs(card: Device) -> list[str]:
    """Return the names of the card's graphs, leaving out those for activity counters that the card does not report."""

    def is_known(name: str) -> bool:
        return any(getattr(card.activity, ACTIVITY_SERIES[series]) is not None for series in ACTIVITY_GRAPHS[name])

    return [name for name in GRAPHS if name not in ACTIVITY_GRAPHS or is_known(name)]


def _highest(window: Window) -> float:
    """Return the highest value in the window, ignoring gaps (NaN), or 0 if there is none."""
    return max((value for value in window.values if value == value), default=0)


def rounded_peak(window: Window, step: float) -> float:
    """Return the highest value rounded up to a multiple of `step`, so that a graph's scale seldom changes."""
    return step * max(1, ceil(_highest(window) / step))


def percent(value: float, /) -> str:
    return f"{value:.0f}%"


def short_size(size_bytes: float) -> str:
    size_gib = size_bytes / units.GIB
    return f"{size_gib:.{0 if size_gib >= 9.95 or round(size_gib, 1) % 1 == 0 else 1}f}G" if size_bytes else "0"


def temperature_curve(window: Window, limit_c: float | None) -> Curve:
    high_c = 20 * ceil(max((limit_c or 90) + 1, rounded_peak(window, 1)) / 20)
    return Curve(window, card_text.MIN_TEMPERATURE_C, high_c, "temperature", "{:.0f}°C".format)


def power_curve(window: Window, limit_w: float | None) -> Curve:
    highest_w = rounded_peak(window, 1)
    high_w = limit_w if limit_w and highest_w < 1.05 * limit_w else rounded_peak(window, 50)
    return Curve(window, 0, high_w, "power", "{:.0f}W".format)


def _activity_curves(graph: str, card: Device, window: Callable[[str], Window]) -> list[NamedCurve]:
    now = {name: getattr(card.activity, ACTIVITY_SERIES[name]) for name in ACTIVITY_GRAPHS[graph]}
    windows = {name: window(name) for name in now}
    always_shown = {name: now[name] is not None and not name.startswith("peers") for name in now}
    shown = [name for name in now if always_shown[name] or _highest(windows[name])] or [*now][:1]
    high, label = 100.0, percent
    if graph == "traffic":
        highest = max(map(_highest, windows.values()))
        high, label = (
            next((4e7 * 2**step for step in range(20) if 4e7 * 2**step >= highest), highest),
            card_text.short_rate,
        )
    curves = {name: Curve(windows[name], 0, high, style, label) for name, style in zip(now, STYLES, strict=False)}
    marks = {name: units.ESTIMATE if ACTIVITY_SERIES[name] in card.activity.estimated else "" for name in shown}
    return [NamedCurve(curves[n], n, DASH if (value := now[n]) is None else marks[n] + label(value)) for n in shown]


def _load_curves(card: Device, window: Callable[[str], Window]) -> list[NamedCurve]:
    loads, used, works = window("load"), window("memory"), window("work")
    memory = Curve(used, 0, card.memory_total_bytes or rounded_peak(used, units.GIB), "memory", short_size)
    found = [
        NamedCurve(Curve(loads, 0, 100, "load", percent), "load", card_text.number(card.utilization_percent, "%")),
        NamedCurve(memory, "memory", card_text.memory(card)),
    ]
    if any(
        load - work >= LOAD_WORK_GAP_PERCENT for load, work in zip(loads.values[::-1], works.values[::-1], strict=False)
    ):
        work_now = card_text.number(card.activity.compute_percent, "%")
        found.append(NamedCurve(Curve(works, 0, 100, STYLES[0], percent), "work", work_now))
    return found


def curves_for_graph(name: str, card: Device, window: Callable[[str], Window]) -> list[NamedCurve]:
    match name:
        case "temperature":
            reading_c, limit_c = card.main_temperature
            return [NamedCurve(temperature_curve(window(name), limit_c), name, card_text.number(reading_c, "°C"))]
        case "power":
            return [NamedCurve(power_curve(window(name), card.power_limit_w), name, card_text.power(card))]
        case "clock":
            curve = Curve(clocks := window(name), 0, rounded_peak(clocks, 1000), "accent", "{:.0f}".format)
            return [NamedCurve(curve, name, card_text.number(card.core_clock_mhz, " MHz"))]
    return _activity_curves(name, card, window) if name in ACTIVITY_GRAPHS else _load_curves(card, window)
