"""Stress tests: progress, graphs and verdicts."""

from math import nan

from gputui import units
from gputui.stress.record import CardRun, rate_text
from gputui.view import meters, tiles, words
from gputui.view.board import Board
from gputui.view.lines import Line, box, heading, joined, wrapped
from gputui.view.pages.scrolling import scrolled

NAME_WIDTH = 14


def _cards(board: Board) -> list[CardRun]:
    return [card for run in board.runs for card in run.devices]


def _name(card: CardRun) -> str:
    return f"{card.index:>2} {words.short_name(card.name, NAME_WIDTH):<{NAME_WIDTH}}  "


def verdict(card: CardRun, width: int) -> list[Line]:
    word, style = words.VERDICT_SPANS[card.verdict or "inconclusive"]
    story = f"{card.reason}: {card.explanation}" if card.reason else card.explanation or ""
    first, *rest = wrapped(story, width, "", (f"{_name(card)}{word}  ", ""))
    return [[(_name(card), "bold"), (f"{word}  ", style), *first[1:]], *rest]


def _progress(card: CardRun, width: int) -> Line:
    errors = (f"{card.errors:,} errors", "critical bold" if card.errors else "muted")
    bar = meters.bar(card.progress_percent / 100, max(6, min(30, width - 72)), "accent")
    return [(_name(card), "bold"), *bar, (f" {card.progress_percent:3.0f}%  ", ""), errors, (f"  {card.activity}", "")]


def summary(card: CardRun, width: int) -> list[Line]:
    return verdict(card, width) if card.verdict else [_progress(card, width)]


def figures(card: CardRun, width: int) -> list[Line]:
    lines = []
    for name, test in card.tests.items():
        facts = [rate_text(*rate) for rate in test.rates.items()] + [test.remark] * bool(test.remark)
        if name == "memory" and card.memory_tested_bytes:
            free = f" of {units.size(card.memory_free_bytes)} free" if card.memory_free_bytes else ""
            facts.append(units.size(card.memory_tested_bytes) + free)
        if name == "power" and card.peak_power_w:
            facts.append(
                f"peak {card.peak_power_w:.0f} W" + f" of {card.power_limit_w or 0:.0f}" * bool(card.power_limit_w)
            )
        if name == "pcie" and card.link_under_load:
            facts.append(words.link_in_full(card.link_under_load))
        if test.status != "not-run":
            lead = (f"   {name:<8} {test.status:<8} ", "critical" if test.status == "failed" else "muted")
            lines += wrapped(", ".join(filter(None, facts)), width, "", lead)
    flipped = ", ".join(f"bit {bit}: {errors:,}" for bit, errors in enumerate(card.bit_errors) if errors)
    for remark in [f"errors by {flipped}"] * bool(flipped) + card.remarks:
        lines += wrapped(remark, width, "warning", ("   ! ", "warning"))
    return lines


def panel(board: Board, width: int, most_height: int) -> list[Line]:
    going = [run for run in board.runs if not run.verdict]
    state = [(f"{units.duration(going[0].duration_s)}{', detached' * going[0].detached}", "muted")] if going else []
    hint = [("s stops" if going else "Esc dismisses", "muted")], [("S shows all", "muted")]
    lines = [line for card in _cards(board) for line in summary(card, width - 4)]
    return box(heading("Stress test"), lines[: most_height - 2], width, corner=state, foot=joined(hint))


def _tile(card: CardRun, name: str, trace: list[float | None], top: float | None) -> tiles.Tile:
    def draw(width: int, height: int) -> list[Line]:
        metric, room = tiles.METRICS[name], width - 4
        # The whole run, squeezed or stretched to the share of the width that it has earned.
        columns = room if card.verdict else max(1, round(room * card.progress_percent / 100))
        picked = [trace[at * len(trace) // columns] for at in range(columns)] if trace else []
        values = [nan if value is None else value for value in picked] + [nan] * (room - len(picked))
        title = [(f"{card.index} ", "muted"), (name.capitalize(), f"{metric.role} bold")]
        now = [(metric.amount(trace[-1]), "bold")] if trace and trace[-1] is not None else None
        foot = [(f"limit {metric.amount(top)}", "muted")] if top else None
        return box(title, tiles.plot(metric, values, top, room, height - 2), width, height, corner=now, foot=foot)

    return draw


def _tiles(card: CardRun) -> list[tiles.Tile]:
    return [
        _tile(card, "temperature", card.temperatures_c, card.temperature_limit_c),
        _tile(card, "power", card.powers_w, card.power_limit_w),
    ]


def graphs(board: Board, width: int, height: int) -> list[Line]:
    """Those of all cards, else of the one under the cursor."""
    cards, row = _cards(board), board.current()
    current = next((card for card in cards if row and row.key == (0, card.id)), cards[0])
    every = [tile for card in cards for tile in _tiles(card)]
    return tiles.grid(every, width, height) or tiles.grid(_tiles(current), width, height)


def draw(board: Board, width: int, height: int) -> list[Line]:
    lines: list[Line] = []
    for card in _cards(board):
        lines += [*summary(card, width - 4), *figures(card, width - 4), *tiles.grid(_tiles(card), width - 4, 8), []]
    return scrolled(board, heading("Stress test"), lines or [[("None yet. s starts one.", "muted")]], width, height)
