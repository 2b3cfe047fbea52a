"""Drawing stress tests and checks: progress, graphs and verdicts."""

from collections.abc import Sequence
from math import ceil, nan

from gputui.base import clock, units
from gputui.monitor.time_series import Window
from gputui.render.chart import Chart, Curve
from gputui.render.lines import Line, heading, wrapped
from gputui.render.stress_results import figures, summary
from gputui.stress.record import CardRun, Run
from gputui.ui.drawing import curves, graphs
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.drawing.graphs import Tile
from gputui.ui.state import DashboardState

MAX_PAST_RUNS = 3
GRAPH_HEIGHT = 9


def progress(state: DashboardState, width: int) -> Drawn:
    running = next((run for run in state.work.runs if not run.verdict), None)
    facts = [units.duration(running.duration_s), *(["detached"] if running.detached else [])] if running else []
    cards = [card for run in state.work.runs for card in run.devices]
    latest = {card.tested_id: card for card in cards}  # a card's new test hides an earlier test, unless that failed
    shown = (card for card in cards if card.verdict == "fail" or card is latest[card.tested_id])
    lines = [line for card in shown for line in summary(card, width)]
    title, key = ("Check", "A") if running in state.work.check_runs else ("Stress test", "S")
    return Drawn(lines, " · ".join([title, *facts]), f"{'s stops' if running else 'Esc dismisses'} · {key} shows all")


def _tiles(run: Run, card: CardRun) -> list[Tile]:
    """Return the temperature graph and the power graph of one card's test."""
    steps = max(
        2, len(card.powers_w), len(card.temperatures_c), 0 if card.verdict else ceil(run.duration_s / card.trace_step_s)
    )

    def window(trace: Sequence[float | None]) -> Window:
        known = [nan if value is None else value for value in trace]
        return Window(known + [nan] * (steps - len(known)), card.trace_step_s, steps)

    def tile(curve: Curve, trace: Sequence[float | None], limit: float | None) -> Tile:
        title = [(f"{card.number} ", "muted"), (curve.style, curve.style)]
        now = [(curve.label(trace[-1]), f"{curve.style} bold")] if trace and trace[-1] is not None else []
        now = [("ended at ", "muted"), *now] if now and card.verdict else now
        return Tile(lambda _: Chart([curve], steps * card.trace_step_s, title, now, limit, counts_up=True))

    temperature = curves.temperature_curve(window(card.temperatures_c), card.temperature_limit_c)
    power = curves.power_curve(window(card.powers_w), card.power_limit_w)
    return [tile(temperature, card.temperatures_c, card.temperature_limit_c), tile(power, card.powers_w, None)]


def overview_rows(state: DashboardState, width: int, height: int) -> tuple[list[Sequence[Tile]], int]:
    """Return the rows of test graphs for the overview, and their greatest useful height.

    If the graphs of all tested cards do not fit, only one card's are returned, preferably the card under the cursor.
    """
    tiles = {card.tested_id: _tiles(run, card) for run in state.work.runs for card in run.devices}
    current_tiles = tiles.get(state.current.key[1] or "" if state.current else "") or next(iter(tiles.values()), [])
    all_tiles = [tile for pair in tiles.values() for tile in pair]
    rows = graphs.arrange_in_rows(all_tiles, width, height) or graphs.arrange_in_rows(current_tiles, width, height)
    return rows, graphs.MAX_GRAPH_HEIGHT * len(rows)


def results(state: DashboardState, width: int) -> Drawn:
    shown = {run.id: run for run in (*state.work.past_runs[:MAX_PAST_RUNS], *state.work.runs)}
    lines: list[Line] = []
    for _, run in sorted(shown.items(), reverse=True):
        lines.append([*heading(f"Run {run.id}"), (f"  {clock.readable(run.started)}", "muted")])
        for card in run.devices:
            rows = graphs.arrange_in_rows(_tiles(run, card), width, GRAPH_HEIGHT)
            lines += [*summary(card, width), *figures(card, width), *graphs.grid(rows, width, GRAPH_HEIGHT).lines, []]
    return Drawn(
        lines or [[("No stress tests yet. Go back to the cards, and press s to start one.", "muted")]], "Stress tests"
    )


def check(state: DashboardState, width: int) -> Drawn:
    from gputui.render import check_result

    if result := state.work.check:
        lines = check_result.lines(result, width, None)
        run = Run(0, result.host, result.time, 0)
        tested = [(run, record) for card in result.devices for record in card.stress]
    else:
        step = state.work.check_progress
        tested = [(run, card) for run in state.work.check_runs for card in run.devices]
        lines = wrapped(f"{step}…" if step else "The check could not finish. Press r to try again.", width, "accent")
        lines += [line for _, card in tested for line in summary(card, width)]
    for run, card in tested:
        lines += [
            [],
            *graphs.grid(graphs.arrange_in_rows(_tiles(run, card), width, GRAPH_HEIGHT), width, GRAPH_HEIGHT).lines,
        ]
    return Drawn(lines, "Check", "s stops the stress test" if tested and not result else "")
