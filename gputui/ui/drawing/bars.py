"""Drawing the title bar and the key bar of every page."""

from functools import lru_cache

from gputui.base import clock, units
from gputui.base.text import count
from gputui.render import card_text
from gputui.render.lines import Line, joined, line_width, optional, spread
from gputui.ui import keys
from gputui.ui.drawing.drawn import ClickArea, Drawn
from gputui.ui.state import DashboardState

TOO_SMALL = Drawn([[("too small; q quits", "warning")]])
ALWAYS = (("?", "help", "page('help')"), ("q", "quit", "app.quit"))
PALETTE = ("ctrl+p", "find", "app.command_palette")
MIN_WIDTH_FOR_PALETTE = 110


def title_bar(state: DashboardState, page: str, width: int) -> Drawn:
    fleet, left = state.fleet, [(" gputui ", "accent bold")]
    if not (snapshots := [snapshot for snapshot in fleet.snapshots if snapshot]):
        return Drawn([left])
    cards, first = [card for snapshot in snapshots for card in snapshot.cards], snapshots[0]
    with_errors = sum(
        any(problem.severity == "error" for problem in card.problems) for card in cards if not card.hard_masked
    )
    free = sum(map(card_text.is_free, cards))
    # The table omits this machine if it has no cards.
    hosts = len(fleet.snapshots) - (0 if fleet.local_devices and first.cards else 1)
    down = sum(bool(snapshot.unreachable) for snapshot in snapshots)
    unseen = fleet.event_count - state.view.seen_events
    parts: list[Line] = [
        optional(fleet.caption, f" {fleet.caption} ", "accent bold reverse"),
        [(first.host if len(fleet.snapshots) == 1 else count(hosts, "host"), "bold")],
        [(count(len(cards), "GPU"), "")],
        optional(free and len(cards) > 1, f"{free} free", "good"),
        optional(
            state.view.filter and page not in ("overview", "jobs", "job"), f"filter: {state.view.filter}", "accent"
        ),
        optional(with_errors, f"{with_errors} in trouble", "critical bold"),
        optional(down, f"{down} not answering", "critical bold"),
        optional(unseen, f"{count(unseen, 'new event')} (e)", "warning"),
        optional("here" in state.modes and "act" not in state.modes, "read-only", "muted"),
    ]
    left += (" ", ""), *joined(parts)
    watts = [card.power_w for card in cards if card.power_w is not None and card.state == "ok"]
    right: list[Line] = [[(f"{sum(watts):,.0f}", ""), (" W", "muted")]] if len(watts) > 1 else []
    if first.memory_total_bytes and first.memory_used_bytes is not None and len(fleet.snapshots) == 1:
        used = f"{first.memory_used_bytes / units.GIB:.0f}/{first.memory_total_bytes / units.GIB:.0f}G"
        right.append([("CPU ", "muted"), (card_text.number(first.cpu_percent, "%").rjust(3), "")])
        right.append([("RAM ", "muted"), (used, "")])
    right.append([(clock.time_of_day(first.time), "muted")])
    while right and line_width(left) + line_width(joined(right, ("   ", ""))) >= width - 1:
        right.pop()
    return Drawn([spread(left, joined(right, ("   ", "")), width - 1)])


def _hint(actions: dict[str, str], label: str) -> list[tuple[str, str, str]]:
    """Return a key hint as pieces of (text, style, action on a click)."""
    pieces = [(keys.display_name(key), "accent bold", action) for key, action in actions.items()]
    return [(" ", "", pieces[0][2]), *pieces, (f" {label} ", "muted", pieces[-1][2])]


@lru_cache(maxsize=16)
def key_bar(modes: frozenset[str], page: str, width: int) -> Drawn:
    def length(pieces: list[tuple[str, str, str]]) -> int:
        return sum(len(text) for text, _, _ in pieces)

    always = (PALETTE, *ALWAYS) if width >= MIN_WIDTH_FOR_PALETTE else ALWAYS
    right = [piece for key, label, action in always for piece in _hint({key: action}, label)]
    left: list[tuple[str, str, str]] = []
    for key in keys.in_bar(modes, page):
        hint = _hint(key.actions if "{}" in key.action else {key.keys[0]: key.action}, key.label)
        left += hint if length(left + hint + right) <= width else []
    line, click_areas = list[tuple[str, str]](), []
    for text, style, action in [*left, (" " * (width - length(left + right)), "", ""), *right]:
        click_areas += (
            [ClickArea(range(1), range(line_width(line), line_width(line) + len(text)), action)] if action else []
        )
        line.append((text, f"{style} on surface"))
    return Drawn([line], click_areas=lambda: click_areas)
