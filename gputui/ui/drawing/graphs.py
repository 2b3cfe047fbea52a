"""Drawing the graphs of cards, and arranging several graphs in a grid."""

from collections.abc import Callable, Sequence
from math import ceil, isnan
from typing import NamedTuple

from gputui.model.device import Device
from gputui.model.series import GRAPHS
from gputui.monitor.time_series import KEPT_VALUES, TimeSeries, Window
from gputui.render import card_text, chart
from gputui.render.chart import Chart
from gputui.render.lines import Line, joined, line_width, optional, side_by_side, split_evenly
from gputui.ui.drawing.curves import NamedCurve, available_graphs, curves_for_graph
from gputui.ui.drawing.drawn import ClickArea, Drawn
from gputui.ui.state import DashboardState

MIN_GRAPH_WIDTH, MIN_GRAPH_HEIGHT, MAX_GRAPH_HEIGHT = 26, 5, 24
BEST_ASPECT_RATIO = 5  # width divided by height, in cells
RANGES_S = (60, 120, 300, 900, 3600, 4 * 3600, 12 * 3600, *(days * 86400 for days in (1, 3, 7, 30, 90, 365)))
GROWING_RANGES_S = RANGES_S[:3]
FILLING_RANGES_S = (1, 2, 4, 6, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240)
# The main, secondary and idle graphs scroll once per this many readings, since scrolling causes most of the dashboard's
# CPU use and output.
PACE, SIDE_PACE, IDLE_PACE = 2, 4, 8
# This many values are drawn without delay at the start and after a gap, so that a graph is not empty while its title
# shows a reading.
FIRST_VALUES = 4
MIN_VALUES_PER_DEFERRED = 4  # a graph of a few seconds would be visibly behind its own title
Builder = Callable[[int], Chart]  # builds a chart for a given width


def time_range_s(state: DashboardState, all_series: Sequence[TimeSeries]) -> int:
    """Return the time span of the graphs. Until the user zooms, the span grows as readings accumulate."""
    if state.preferences.range_s in RANGES_S:
        return state.preferences.range_s
    known_s = max((time_series.known_s for time_series in all_series), default=0)
    return next((range_s for range_s in GROWING_RANGES_S if range_s >= known_s), GROWING_RANGES_S[-1])


def filled_range_s(state: DashboardState, window: Window, range_s: int) -> int:
    """Return a shorter time span if the values would fill only part of the graph, unless the user has zoomed."""
    first = next((at for at, value in enumerate(window.values) if value == value), None)
    if first is None or state.preferences.range_s in RANGES_S:
        return range_s
    known_s = (len(window.values) - first - 1) * window.step_s
    return range_s if known_s >= range_s else max(one for one in FILLING_RANGES_S if one <= max(1, known_s))


def _deferrable_count(values: Sequence[float], limit: int) -> int:
    """Return how many of the newest values, up to `limit`, can stay undrawn until the graph next scrolls."""
    recent = range(max(0, len(values) - limit - FIRST_VALUES), len(values))
    starts = (at for at in recent if not isnan(values[at]) and (at == 0 or isnan(values[at - 1])))
    return min(
        limit, max(0, len(values) - max(starts, default=0) - FIRST_VALUES), len(values) // MIN_VALUES_PER_DEFERRED
    )


def _throttle(window: Window, time_series: TimeSeries, pace: int) -> Window:
    """Return a graph's values without the newest ones, so that the graph scrolls only once per `pace` readings.

    An idle card's graph scrolls only once per IDLE_PACE readings. The pace changes only when the graph scrolls, so the
    graph never moves backwards.
    """
    steps = max(1, round(IDLE_PACE * time_series.step_s / window.step_s))
    if time_series.has_worked((steps + window.end % steps) * window.step_s):
        steps = max(1, round(pace * time_series.step_s / window.step_s))
    cut = _deferrable_count(window.values, window.end % steps)
    return Window(window.values[: len(window.values) - cut][steps - KEPT_VALUES :], window.step_s, window.end - cut)


def legend(curves: Sequence[NamedCurve], room: int) -> Line:
    """Return each curve's name and current reading, or only the readings if the names do not fit."""
    named = [[(f"{name} ", curve.style), (now, f"{curve.style} bold")] for curve, name, now in curves]
    line = joined(named, ("  ", ""))
    return line if line_width(line) <= room else joined([one[1:] for one in named], (" ", ""))


def card_graph(
    state: DashboardState,
    name: str,
    card: Device,
    time_series: TimeSeries,
    range_s: int,
    *,
    named: bool,
    marked: bool = False,
    pace: int = PACE,
) -> Builder:
    """Return a function that takes a width and builds the card's graph called `name`.

    `named` puts the card's index and name in the title, and `marked` highlights the border.
    """

    def window(series: str) -> Window:
        return _throttle(time_series.window(series, range_s), time_series, pace)

    def build(width: int) -> Chart:
        curves, room = curves_for_graph(name, card, window), width - 6
        if card.state == "ok" and not card.hard_masked:
            now = legend(curves, room - (16 if named else 0))
        else:
            now = [*optional(not named, f"{name} ", curves[0].curve.style), card_text.state(card)]
        title = [(f"{card.index} ", card_text.index_style(card))] if named else now
        if named and (left := room - line_width(title + now) - 3) >= 4:
            title.append((card_text.short_name(card.name, left), "bold"))
        limit = card.main_temperature[1] if name == "temperature" else None
        border = "accent" if marked else "faint"
        shown_s = filled_range_s(state, curves[0].curve.window, range_s)
        return Chart([curve for curve, _, _ in curves], shown_s, title, now if named else [], limit, border=border)

    return build


def columns_for(count: int, width: int, height: int) -> int | None:
    """Return how many graphs to put in each row, or None if they do not fit.

    The best layout has full rows and graphs close to BEST_ASPECT_RATIO.
    """
    costs = {}
    for across in range(1, min(count, width // MIN_GRAPH_WIDTH) + 1):
        down = ceil(count / across)
        if height // down >= MIN_GRAPH_HEIGHT:
            shape = width / across / min(MAX_GRAPH_HEIGHT, height / down) / BEST_ASPECT_RATIO
            costs[across] = max(shape, 1 / shape) + 0.8 * (across * down - count)
    return min(costs, key=lambda across: costs[across], default=None)


class Tile(NamedTuple):
    """One graph in a grid."""

    build: Builder
    action: str = ""  # runs on a click
    weight: int = 1  # the tile's relative share of its row's width


def arrange_in_rows(tiles: Sequence[Tile], width: int, height: int) -> list[Sequence[Tile]]:
    """Split the graphs in `tiles` into rows that fit the given size. Return no rows if they cannot fit."""
    across = columns_for(len(tiles), width, height)
    return [tiles[at : at + across] for at in range(0, len(tiles), across)] if across else []


def grid(rows: Sequence[Sequence[Tile]], width: int, height: int) -> Drawn:
    lines, click_areas = list[Line](), []
    for row, row_height in zip(rows, split_evenly(height, len(rows)), strict=True):
        if row_height < MIN_GRAPH_HEIGHT or width < MIN_GRAPH_WIDTH * len(row):
            return Drawn()
        parts = iter(split_evenly(width, sum(tile.weight for tile in row)))
        widths = [sum(next(parts) for _ in range(tile.weight)) for tile in row]
        for at, tile in enumerate(row):
            columns = range(sum(widths[:at]), sum(widths[: at + 1]))
            click_areas += (
                [ClickArea(range(len(lines), len(lines) + row_height), columns, tile.action)] if tile.action else []
            )
        blocks = [
            chart.draw(tile.build(tile_width), tile_width, row_height)
            for tile, tile_width in zip(row, widths, strict=True)
        ]
        lines += side_by_side(blocks, widths)
    return Drawn(lines, click_areas=lambda: click_areas)


def _graph_order(first: str, card: Device) -> list[str]:
    """Return the names of the card's graphs, starting with `first`.

    The user chose `first`, so it is included even if the card lacks its readings.
    """
    at, offered = GRAPHS.index(first) if first in GRAPHS else 0, available_graphs(card)
    return [GRAPHS[at], *(name for name in (*GRAPHS[at + 1 :], *GRAPHS[:at]) if name in offered)]


def single_card_rows(
    state: DashboardState, card: Device, time_series: TimeSeries, width: int, height: int, *, named: bool
) -> list[Sequence[Tile]]:
    """Return one card's graphs in rows: the user's chosen graph largest, with as many others as fit."""
    range_s = time_range_s(state, [time_series])
    chosen, *others = _graph_order(state.preferences.graph, card)
    first = Tile(card_graph(state, chosen, card, time_series, range_s, named=named))
    rest = [Tile(card_graph(state, name, card, time_series, range_s, named=False, pace=SIDE_PACE)) for name in others]
    if not time_series.has_worked(range_s) and named:
        return [[first, *rest[:1]] if width >= 3 * MIN_GRAPH_WIDTH else [first]]
    if height >= 14:
        return [[first], rest[: max(1, width // 38)]]
    return [[first._replace(weight=2), *rest[: min(2, max(0, width // MIN_GRAPH_WIDTH - 2))]]]


def overview_rows(state: DashboardState, width: int, height: int) -> tuple[list[Sequence[Tile]], int]:
    """Return the rows of graphs for the overview, and their greatest useful height.

    The graphs show the cards of the cursor's host that were busy within the time range. If none was, or their graphs do
    not fit, the card under the cursor is shown.
    """
    if (current := state.current) is None or height < MIN_GRAPH_HEIGHT or width < MIN_GRAPH_WIDTH:
        return [], 0
    history = state.fleet.histories[current.host]
    host_cards = [(at, row.device) for at, row in enumerate(state.cards) if row.host == current.host and row.device]
    all_series = {card.id: history.time_series(card.id) for _, card in host_cards}
    range_s = time_range_s(state, list(all_series.values()))

    def is_working(card: Device) -> bool:
        may_work_unseen = card.utilization_percent is None and card.availability in ("busy", "held")
        return (card.is_card or len(host_cards) == 1) and (all_series[card.id].has_worked(range_s) or may_work_unseen)

    working = [(at, card) for at, card in host_cards if is_working(card)]
    names = _graph_order(state.preferences.graph, working[0][1]) if working[1:] else []

    def tile(at: int, card: Device, name: str) -> Tile:
        time_series, action = all_series[card.id], f"move_to_card({at})"
        if name != names[0]:
            return Tile(card_graph(state, name, card, time_series, range_s, named=False, pace=SIDE_PACE), action)
        return Tile(
            card_graph(state, name, card, time_series, range_s, named=True, marked=card is current.device), action, 2
        )

    if 1 < len(working) <= min(4, height // 8) and width >= 4 * MIN_GRAPH_WIDTH:
        return [[tile(at, card, name) for name in names[:3]] for at, card in working], MAX_GRAPH_HEIGHT * len(working)
    if len(working) > 1 and (
        rows := arrange_in_rows([tile(at, card, names[0]) for at, card in working], width, height)
    ):
        return rows, MAX_GRAPH_HEIGHT * len(rows)
    if (card := working[0][1] if len(working) == 1 else current.device) is None or not all_series[card.id].known_s:
        return [], 0
    rows = single_card_rows(state, card, all_series[card.id], width, height, named=True)
    return rows, MAX_GRAPH_HEIGHT * len(rows) if working else 12
