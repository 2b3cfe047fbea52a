"""Shows the result of `gputui check` on one screen: one card in full, or a row for each of several cards."""

from collections.abc import Sequence
from itertools import pairwise

from gputui.base.text import count, join_and, sentence
from gputui.check import wording
from gputui.check.findings import SEVERITIES, CardResult, CheckResult, Figure, Finding, format_amount, worst_verdict
from gputui.render import card_text, hosts, meters
from gputui.render.lines import DASH, Line, Span, aligned, fitted, joined, line_width, optional, side_by_side, wrapped
from gputui.stress.record import CardRun

VERDICTS = {
    "accept": ("✓ ACCEPT", "good bold"),
    "warn": ("! WARN", "warning bold"),
    "reject": ("✗ REJECT", "critical bold"),
    "inconclusive": ("? INCONCLUSIVE", "warning bold"),
}
STYLES = {"reject": "critical bold", "warn": "warning bold", "note": "muted", None: ""}
COLUMNS = {  # titles by the name of the measurement; a narrow screen drops columns from the end
    "FP32": "FP32",
    "bandwidth": "BANDWIDTH",
    "temperature": "TEMP",
    "power": "POWER",
    "link": "LINK",
    "cores": "CORES",
    "memory": "MEMORY",
    "ECC errors": "ECC",
    "PCIe in": "PCIE IN",
    "clock": "CLOCK",
}
SHOWN_AS_PERCENT = ("FP32", "bandwidth")
NAME_WIDTH, SPARK_WIDTH, SCREEN_LINES = 14, 12, 23


def lines(result: CheckResult, width: int, height: int | None = SCREEN_LINES) -> list[Line]:
    """Return the lines that show a check's result, shortened to `height` lines unless that is None.

    To fit, drop blank lines, then the table of GPU-to-GPU copy rates, then the least severe findings.
    """
    title: Line = [VERDICTS[result.verdict], (f"  {wording.describe_scope(result)}", "muted")]
    untested = wrapped("; ".join(wording.untested(result)) + ".", width, "muted", ("Not tested  ", "muted"))
    findings = _findings(result, width)
    findings += [wrapped(sentence(remark), width, "", ("NOTE   ", "muted")) for remark in result.left_out]
    figures = _card_table(result.devices, width) if result.devices[1:] else _card_details(result.devices[0], width)
    every = [line for finding in findings for line in finding]
    for copies in (_matrix(result, width), _copy_summary(result)):
        parts = [part for part in ([title], figures, every, copies, untested) if part]
        for whole in ([line for part in parts for line in ([], *part)][1:], [line for part in parts for line in part]):
            if height is None or len(whole) <= height:
                return whole
    assert height
    untested = untested[:1] and [fitted([*untested[0], (" " * width if untested[1:] else "", "")], width)]
    room, shown = height - len(figures) - len(copies) - len(untested) - 2, list[Line]()
    kept = 0
    while kept < len(findings) and (not kept or len(shown) + len(findings[kept]) <= room):
        shown, kept = shown + findings[kept], kept + 1
    more = f"and {count(len(findings) - kept, 'more finding')}; " if findings[kept:] else ""
    return [title, *figures, *shown, *copies, *untested, [(f"{more}--report and --json show everything", "muted")]]


def lines_for_hosts(results: Sequence[CheckResult], width: int, *, has_all: bool) -> list[Line]:
    """Return the results of several hosts as one table. `has_all` is False if some hosts did not answer."""
    cards = [card for result in results for card in result.devices]
    verdict = "inconclusive" if worst_verdict(cards) != "reject" and not has_all else worst_verdict(cards)
    scope = f"  {results[0].level} check of {count(len(cards), 'card')} on {count(len(results), 'host')}"
    lead = hosts.column([result.host for result in results for _ in result.devices])
    lines = [[VERDICTS[verdict], (scope + ("" if has_all else "; other hosts did not answer"), "muted")], []]
    lines += [*hosts.prepend_column(lead, _card_table(cards, width - line_width(lead[0]))), []]
    hosts_by_finding: dict[tuple[Finding, str], list[str]] = {}
    untested: dict[str, list[str]] = {}
    for result in results:
        for finding, own in wording.findings(result):
            hosts_by_finding.setdefault((finding, wording.describe_cards(own)), []).append(result.host)
        for what in wording.untested(result):
            untested.setdefault(what, []).append(result.host)
    for (finding, whose), names in sorted(
        hosts_by_finding.items(), key=lambda item: SEVERITIES.index(item[0][0].severity)
    ):
        lines += _finding(finding, f"{whose} on {join_and(names)}, ", width)
    for result in results:
        for remark in result.left_out:
            lines += wrapped(f"{result.host}: {remark}.", width, "", ("NOTE   ", "muted"))
    gaps = (what if len(on) == len(results) else f"{what} on {hosts.list_names(on)}" for what, on in untested.items())
    if lines[-1]:
        lines.append([])
    return lines + wrapped("; ".join(gaps) + ".", width, "muted", ("Not tested  ", "muted"))


def _finding(finding: Finding, whose: str, width: int, cards: Sequence[CardResult] = ()) -> list[Line]:
    lead = (f"{wording.label(finding, cards).upper():<7}", STYLES[finding.severity])
    return wrapped(f"{whose}{finding.code}: {finding.summary}", width, "", lead)


def _findings(result: CheckResult, width: int) -> list[list[Line]]:
    return [
        _finding(finding, f"{wording.describe_cards(cards)}, " if result.devices[1:] else "", width, cards)
        for finding, cards in wording.findings(result)
    ]


def _measured(figure: Figure) -> Span:
    return format_amount(figure.measured, figure.unit), STYLES[figure.severity]


def _card_details(card: CardResult, width: int) -> list[Line]:
    board = " ".join(filter(None, [card.board_maker, card.subsystem_id]))
    facts = {"": card.pci_id, "board ": board, "VBIOS ": card.vbios, "serial ": card.serial}
    facts["driver "] = card.driver_version or card.driver
    about = ", ".join(f"{title}{fact}" for title, fact in facts.items() if fact)
    head: list[Line] = [[(f"{wording.number(card)} {card.name or ''}", "bold"), (f"  {card.id}", "muted")]]
    head += wrapped(about, width, "muted") if about else []
    figures = [figure for figure in card.figures if figure.name != "model"]
    halves = [_figure_table(half) for half in (figures[: (len(figures) + 1) // 2], figures[(len(figures) + 1) // 2 :])]
    widths = [max(map(line_width, half), default=0) + gap for half, gap in zip(halves, (3, 0), strict=True)]
    if sum(widths) <= width and len(figures) > 6:
        table = side_by_side(
            [[fitted(line, w) for line in half] for half, w in zip(halves, widths, strict=True)], widths
        )
    else:
        table = _figure_table(figures)
    sparks = _sparklines(card.stress[0], width) if len(card.stress) == 1 else []
    return [*head, *([[], *table] if table else []), *([sparks] if sparks else [])]


def _figure_table(figures: Sequence[Figure]) -> list[Line]:
    rows = [
        [(figure.name, ""), (wording.expected(figure, ceiling="≤"), "muted"), _measured(figure)] for figure in figures
    ]
    return aligned(["", "EXPECTED", "MEASURED"], rows) if rows else []


def _sparklines(record: CardRun, width: int) -> Line:
    traces = {"heat": record.temperatures_c, "power": record.powers_w, "clock": record.core_clocks_mhz}
    traces["fan"] = record.fans_percent
    parts, cells = [], max(4, min(2 * SPARK_WIDTH, width // len(traces) - 8))
    for name, trace in traces.items():
        if known := [value for value in trace if value]:
            starts = [len(trace) * at // cells for at in range(cells + 1)]
            values = [max(value or 0 for value in trace[a : max(b, a + 1)]) for a, b in pairwise(starts)]
            parts.append([(f"{name} ", "muted"), *meters.spark(values, cells, max(known), "accent")])
    return joined(parts, ("  ", ""))


def _cell(figure: Figure | None) -> Span:
    if figure is None:
        return DASH, "faint"
    if (
        figure.name in SHOWN_AS_PERCENT
        and figure.expected
        and isinstance(figure.expected, int | float)
        and isinstance(figure.measured, int | float)
    ):
        return f"{figure.measured / figure.expected:.0%}", STYLES[figure.severity]
    return _measured(figure)


def _card_table(cards: Sequence[CardResult], width: int) -> list[Line]:
    names = [name for name in COLUMNS if any(card.figure(name) for card in cards)]
    while True:
        rows = [
            [
                (DASH if card.index is None else str(card.index), "bold"),
                (card_text.short_name(card.name or card.id, NAME_WIDTH), ""),
                VERDICTS[card.verdict],
                *(_cell(card.figure(name)) for name in names),
            ]
            for card in cards
        ]
        table = aligned([">#", "NAME", "VERDICT", *(COLUMNS[name] for name in names)], rows)
        if not names or max(map(line_width, table)) <= width:
            break
        names.pop()
    has_shares = any((figure := card.figure(name)) and figure.expected for card in cards for name in SHOWN_AS_PERCENT)
    key = optional(has_shares, "100% is the speed of a healthy card of the model.", "muted")
    return [*(fitted(line, width) if line_width(line) > width else line for line in table), *([key] if key else [])]


def _matrix(result: CheckResult, width: int) -> list[Line]:
    cards, matrix = wording.copy_matrix(result)
    rows = [
        [
            (f"from {wording.number(card)}", "muted"),
            *((wording.copy_cell(c), STYLES["reject"] if c and c.outcome in ("corrupt", "hung") else "") for c in row),
        ]
        for card, row in zip(cards, matrix, strict=True)
    ]
    table = aligned(["Copies, GB/s", *(f"to {wording.number(card)}" for card in cards)], rows)
    return table if cards and max(map(line_width, table)) <= width else _copy_summary(result)


def _copy_summary(result: CheckResult) -> list[Line]:
    rates = [copy.bytes_per_s / 1e9 for copy in result.peer_copies if copy.bytes_per_s]
    if rates:
        text = f"{len(rates)} of {len(result.peer_copies)} were correct, at {min(rates):.1f} to {max(rates):.1f} GB/s"
    elif result.peer_copies and all(copy.outcome == "unreachable" for copy in result.peer_copies):
        text = "none of the cards can copy directly to another"
    else:
        return []
    return [[("Copies  ", "muted"), (sentence(text), "")]]
