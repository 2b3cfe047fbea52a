"""Renders a check's result as an HTML page, with cards of the same model side by side."""

from collections.abc import Sequence
from html import escape
from itertools import cycle

from gputui import __version__
from gputui.base import clock
from gputui.base.text import sentence
from gputui.check import wording
from gputui.check.findings import CardResult, CheckResult, Figure, format_amount
from gputui.check.specification import unit_of
from gputui.stress import html, report
from gputui.stress.html import Cell, Trace
from gputui.stress.record import MEASURES, CardRun

COLOURS = ("#1c64d1", "#d9480f", "#18794e", "#8e44ad", "#b8860b", "#0e8a9a", "#c2255c", "#5b6575")
GRAPHS = (
    ("Temperature", "°C", "temperatures_c", "temperature_limit_c"),
    ("Power", "W", "powers_w", "power_limit_w"),
    ("Core clock", "MHz", "core_clocks_mhz", None),
    ("Fan", "%", "fans_percent", None),
)
MAX_ROOMY_COLUMNS = 6
METHOD = (
    "Every result under load was compared with a known answer, and each test first had to detect a deliberate error. "
    "A healthy card's rate is worked out from the card's own units, bus and clocks, or from a table of models."
)


def page(result: CheckResult) -> str:
    facts = f"{sentence(wording.describe_scope(result))} {clock.readable(result.time)}, gputui {__version__}."
    models: dict[object, list[CardResult]] = {}
    for card in result.devices:
        models.setdefault((card.pci_id, card.name), []).append(card)
    body = _findings(result) + "".join(map(_model_section, models.values())) + _copies(result)
    body += _section("Not tested", _list([*wording.untested(result), *result.left_out]))
    method = METHOD if any(card.stress for card in result.devices) else ""
    return html.page("GPU check", result.verdict, result.host, facts, body, method)


def _section(title: str, body: str) -> str:
    return f"<section><h2>{escape(title)}</h2>{body}</section>"


def _list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(sentence(item))}</li>' for item in items)}</ul>"


def _findings(result: CheckResult) -> str:
    body = "".join(
        f"<p>{html.badge(wording.label(finding, cards))} "
        f"<b>{escape(wording.describe_cards(cards))}, {escape(finding.code)}.</b> {escape(finding.summary)}</p>"
        for finding, cards in wording.findings(result)
    )
    return _section("Findings", body or html.paragraph("None."))


def _wide_table(rows: Sequence[Sequence[object]], header: Sequence[str]) -> str:
    return f'<div class="wide{" dense" if len(header) > MAX_ROOMY_COLUMNS else ""}">{html.table(rows, header)}</div>'


def _model_section(cards: Sequence[CardResult]) -> str:
    records = [record for card in cards for record in card.stress]
    body = _identities(cards) + _figures(cards) + _graphs(records) + "".join(map(report.memory_error_table, records))
    return _section(cards[0].name or "A card that has vanished from the PCI bus", body)


def _identities(cards: Sequence[CardResult]) -> str:
    facts = [
        {
            "Verdict": Cell(card.verdict, card.verdict),
            "Address": card.id,
            "Model": card.model or "its specifications fit no model that gputui knows",
            "PCI id": card.pci_id,
            "Board": " ".join(filter(None, [card.board_maker, card.subsystem_id])),
            "VBIOS": card.vbios,
            "Serial number": card.serial,
            "UUID": card.uuid,
            "Driver": " ".join(filter(None, [card.driver, card.driver_version])),
        }
        for card in cards
    ]
    cells = [{title: fact or "not reported" for title, fact in own.items()} for own in facts]
    shared = [title for title, fact in cells[0].items() if all(own[title] == fact for own in cells)]
    own_titles = [title for title in cells[0] if title not in shared]
    rows = [[f"GPU {wording.number(c)}", *map(own.get, own_titles)] for c, own in zip(cards, cells, strict=True)]
    common = html.table([title, cells[0][title]] for title in shared)
    return common + (_wide_table(rows, ["", *own_titles]) if own_titles else "")


def _figures(cards: Sequence[CardResult]) -> str:
    names = dict.fromkeys(
        figure.name for card in sorted(cards, key=lambda c: -len(c.figures)) for figure in card.figures
    )
    rows: list[list[object]] = []
    for name in names:
        figures = [card.figure(name) for card in cards]
        known = sorted((figure for figure in figures if figure), key=lambda figure: figure.severity is None)
        rows.append([name[0].upper() + name[1:], wording.expected(known[0]), *map(_measured_cell, figures)])
    rates = [card.stress[0].rates if len(card.stress) == 1 else {} for card in cards]
    for measure in ("fp64_flop_per_s", "tensor_flop_per_s", "bf16_flop_per_s", "fp8_flop_per_s", "int8_op_per_s"):
        if any(measure in own for own in rates):
            title = MEASURES[measure][0]
            cells = (format_amount(own[measure], unit_of(measure)) if measure in own else "" for own in rates)
            rows.append([title[0].upper() + title[1:], "", *cells])
    return _wide_table(rows, ["", "Expected", *(f"GPU {wording.number(card)}" for card in cards)]) if rows else ""


def _measured_cell(figure: Figure | None) -> Cell:
    return Cell(format_amount(figure.measured, figure.unit), figure.severity or "") if figure else Cell("", "")


def _graphs(records: Sequence[CardRun]) -> str:
    if not records:
        return ""
    coloured = list(zip(records, cycle(COLOURS)))
    graphs = (
        html.graph(
            title,
            unit,
            [Trace(getattr(record, trace), record.trace_step_s, colour) for record, colour in coloured],
            max(filter(None, (getattr(record, limit) for record in records)), default=None) if limit else None,
        )
        for title, unit, trace, limit in GRAPHS
    )
    legend = " &nbsp; ".join(f'<b style="color:{colour}">— GPU {record.number}</b>' for record, colour in coloured)
    return f'<div class="pair">{"".join(graphs)}</div><p>{legend if records[1:] else ""}</p>'


def _copies(result: CheckResult) -> str:
    cards, matrix = wording.copy_matrix(result)
    if not cards:
        return ""
    rows = [
        [
            f"From GPU {wording.number(card)}",
            *(Cell(wording.copy_cell(c), "reject" if c and c.outcome in ("corrupt", "hung") else "") for c in row),
        ]
        for card, row in zip(cards, matrix, strict=True)
    ]
    return _section(
        "Copies between cards, in GB/s", _wide_table(rows, ["", *(f"to {wording.number(c)}" for c in cards)])
    )
