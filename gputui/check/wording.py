"""Text that the terminal output and the HTML page of a check share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from gputui.base import units
from gputui.check.findings import SEVERITIES, CardResult, CheckResult, Figure, Finding, PeerCopy, format_amount

T = TypeVar("T")
NEVER_TESTED = "the display, video and raster units"
UNTESTED_BY_LEVEL = {
    "quick": "anything under load",
    "standard": "faults that take longer to show",
    "long": "faults that take hours to show",
}
CEILINGS = ("power", "replays", "PCIe in", "PCIe out", "PCIe both", "memory tested")  # upper limits, not targets
COPY_MARKS = {"corrupt": "corrupt", "hung": "hung", "failed": "failed", "unreachable": "no path"}
COPY_MARKS |= {"late": "untested", "untested": "untested"}


def number(card: CardResult) -> str:
    """Return the card's index, or its PCI address if the card has vanished from the bus."""
    return card.id if card.index is None else str(card.index)


def expected(figure: Figure, ceiling: str = "up to ") -> str:
    """Return a measurement's expected value as text. An upper limit is prefixed with `ceiling`."""
    text = format_amount(figure.expected, figure.unit)
    if text and figure.name == "temperature":
        return f"others {text}"
    return ceiling + text if text and figure.name in CEILINGS else text


def _group_cards(
    cards: Sequence[CardResult], items_of: Callable[[CardResult], Iterable[T]]
) -> dict[T, list[CardResult]]:
    found: dict[T, list[CardResult]] = {}
    for card in cards:
        for item in items_of(card):
            found.setdefault(item, []).append(card)
    return found


def describe_cards(cards: Sequence[CardResult]) -> str:
    return f"GPU{'s' if cards[1:] else ''} {', '.join(map(number, cards))}"


def findings(result: CheckResult) -> list[tuple[Finding, list[CardResult]]]:
    """Return each distinct finding with the cards that have it, worst first."""
    shared = _group_cards(result.devices, lambda card: card.findings)
    return sorted(shared.items(), key=lambda pair: SEVERITIES.index(pair[0].severity))


def label(finding: Finding, cards: Iterable[CardResult]) -> str:
    """Return the finding's severity, or "unsure" if the finding is why one of its cards has no verdict."""
    is_undecided = any(card.verdict == "inconclusive" for card in cards)
    return "unsure" if finding.is_inconclusive and is_undecided else finding.severity


def untested(result: CheckResult) -> list[str]:
    own = (
        what if len(cards) == len(result.devices) else f"{what} ({describe_cards(cards)})"
        for what, cards in _group_cards(result.devices, lambda card: card.untested).items()
    )
    was_loaded = any(card.stress for card in result.devices)
    return [UNTESTED_BY_LEVEL[result.level if was_loaded else "quick"], NEVER_TESTED, *own]


def copy_matrix(result: CheckResult) -> tuple[list[CardResult], list[list[PeerCopy | None]]]:
    """Return the cards that took part in a copy, and a matrix of the copies with a row for each source card."""
    copies = {(copy.source, copy.target): copy for copy in result.peer_copies}
    tried = {end for ends, copy in copies.items() if copy.outcome in ("ok", "corrupt", "hung") for end in ends}
    cards = [card for card in result.devices if card.id in tried]
    return cards, [[copies.get((source.id, target.id)) for target in cards] for source in cards]


def copy_cell(copy: PeerCopy | None) -> str:
    """Return the copy's rate in GB/s, or a word for why it has no rate."""
    return "" if copy is None else COPY_MARKS.get(copy.outcome) or f"{(copy.bytes_per_s or 0) / 1e9:.1f}"


def describe_scope(result: CheckResult) -> str:
    return f"{result.level} check of {result.host} in {units.duration(max(1, result.duration_s))}"
