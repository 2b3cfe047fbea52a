"""Building blocks for a report, which is one self-contained HTML page. All text is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from gputui.base import units

WIDTH, HEIGHT, LEFT, BELOW = 404, 130, 60, 20
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin: 0; font-size: 1.15rem } p { margin: .4rem 0 } .quiet, th { color: #5b6575 }
section { border: 1px solid #d5dae3; border-radius: 8px; padding: 1rem 1.2rem; margin: 1.2rem 0; break-inside: avoid }
table { border-collapse: collapse; margin: .6rem 0 } th { font-weight: 500; text-align: left }
th, td { padding: .15rem 1.4rem .15rem 0; vertical-align: top } td:first-child { white-space: nowrap }
.pair { display: flex; flex-wrap: wrap; gap: 0 1rem; margin: .8rem 0 }
.pair > * { flex: 1 1 22rem; margin: 0; align-self: start }
.badge { color: #fff; border-radius: 4px; padding: .1em .5em; text-transform: uppercase; font-size: .85em }
.badge.pass, .badge.accept { background: #18794e } .badge.fail, .badge.reject { background: #c62a2f }
.badge.inconclusive, .badge.running, .badge.unsure, .badge.warn { background: #8f6400 }
.badge.note { background: #5b6575 }
td.reject { color: #c62a2f; font-weight: 700 } td.warn { color: #8f6400; font-weight: 700 }
.wide { overflow-x: auto } .wide td { white-space: nowrap }
.dense { font-size: 11.5px } .dense td, .dense th { padding-right: .7rem } ul { margin: .4rem 0; padding-left: 1.2rem }
svg { width: 100% } svg text { font-size: 11px; fill: #5b6575 } figcaption { font-weight: 600 }
"""


class Cell(NamedTuple):
    text: str
    kind: str  # the CSS class


class Trace(NamedTuple):
    values: Sequence[float | None]
    step_s: float
    colour: str


def page(title: str, verdict: str | None, host: str, facts: str, body: str, limits: str) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}, {escape(host)}</title><style>{STYLE}</style>"
        f"<h1>{escape(title)} {badge(verdict)}</h1>{paragraph(facts, 'quiet')}"
        f"{body}{paragraph(limits, 'quiet')}</html>\n"
    )


def paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def badge(verdict: str | None) -> str:
    return f'<span class="badge {verdict or "running"}">{verdict or "running"}</span>'


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        styled = (cell if isinstance(cell, Cell) else Cell(str(cell), "") for cell in cells)
        return "<tr>" + "".join(f'<{tag} class="{kind}">{escape(text)}</{tag}>' for text, kind in styled) + "</tr>"

    return f"<table>{row(header, 'th') if header else ''}{''.join(row(cells, 'td') for cells in rows)}</table>"


def graph(title: str, unit: str, traces: Sequence[Trace], limit: float | None = None) -> str:
    curves = {
        trace: known
        for trace in (trace._replace(values=tuple(trace.values)) for trace in traces)
        if len(known := [(at * trace.step_s, value) for at, value in enumerate(trace.values) if value is not None]) > 1
    }
    if not curves:
        return paragraph(f"{title} was not recorded.", "quiet")
    peak = max(value for known in curves.values() for _, value in known)
    top, span_s = 1.12 * max(limit or 1, peak), max(known[-1][0] for known in curves.values())

    def y(value: float) -> str:
        return f"{HEIGHT * (1 - value / top):.1f}"

    shapes = ""
    for trace, known in curves.items():
        points = [(f"{LEFT + WIDTH * at_s / span_s:.1f}", y(value)) for at_s, value in known]
        line = " ".join(map(",".join, points))
        if len(curves) == 1:
            area = f"{points[0][0]},{HEIGHT} {line} {points[-1][0]},{HEIGHT}"
            shapes += f'<polygon points="{area}" fill="{trace.colour}" opacity=".12"/>'
        shapes += f'<polyline points="{line}" fill="none" stroke="{trace.colour}" stroke-width="1.8"/>'
    mark = limit or peak
    return (
        f'<figure><figcaption>{title}</figcaption><svg viewBox="0 0 {LEFT + WIDTH + 2} {HEIGHT + BELOW}" role="img">'
        f'{shapes}<path d="M{LEFT} 0V{HEIGHT}h{WIDTH}" fill="none" stroke="#aab2bf"/>'
        f'<path d="M{LEFT} {y(mark)}h{WIDTH}" stroke="#aab2bf" stroke-dasharray="4 4"/>'
        f'<text x="{LEFT + 6}" y="{y(mark)}" dy="-3">{"limit" if limit else "peak"}</text>'
        f'<g text-anchor="end"><text x="{LEFT - 5}" y="{y(mark)}" dy="4">{mark:.0f} {unit}</text>'
        f'<text x="{LEFT - 5}" y="{HEIGHT}">0</text>'
        f'<text x="{LEFT + WIDTH}" y="{HEIGHT + 15}">{units.duration(span_s)}</text></g></svg></figure>'
    )
