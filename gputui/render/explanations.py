"""Shows what limits the work on each card, for `gputui why`."""

from collections.abc import Mapping, Sequence

from gputui.base.text import printable
from gputui.render import card_text, hosts
from gputui.render.lines import Line, aligned, joined, line_width, wrapped
from gputui.why import report
from gputui.why.explanation import Explanation
from gputui.why.frames import describe_place

INDENT, NAME_WIDTH = 8, 20
MAX_PLACES, MIN_PLACE_PERCENT = 4, 10


def _lead(title: str = "") -> tuple[str, str]:
    return f"  {title}".ljust(INDENT), "muted"


def _figures(one: Explanation, width: int) -> list[Line]:
    """Return the lines of readings that support an explanation, wrapped so that no reading is split across lines."""
    lines: list[Line] = []
    for figure in report.figures(one.evidence):
        if lines and line_width(longer := joined([lines[-1], [(figure, "")]])) <= width:
            lines[-1] = longer
        else:
            lines.append([_lead("" if lines else "Seen"), (figure, "")])
    return lines


def _where(one: Explanation, width: int) -> list[Line]:
    """Return the lines of the user's code that took the most time, and the notes on the card's processes."""
    has_several = len({where.pid for where in one.where}) > 1
    shown = [where for at, where in enumerate(one.where[:MAX_PLACES]) if not at or where.percent >= MIN_PLACE_PERCENT]
    lines: list[Line] = []
    for where in shown:
        text = f"{where.percent:.0f}% in {describe_place(where.file, where.line, where.call)}"
        lines += wrapped(
            text + (f" (PID {where.pid})" if has_several else ""), width, "bold", _lead("" if lines else "Line")
        )
    for text, command in one.notes:
        lines += wrapped(text, width, "", _lead("Note"))
        lines += [[_lead(), (printable(command), "accent")]] if command else []  # unwrapped, so that it can be copied
    return lines


def explanation_lines(explanations: Sequence[Explanation], width: int) -> list[Line]:
    """Return each card's bottleneck, readings and advice. An idle card takes one line, unless it is the only card."""
    lines: list[Line] = []
    was_brief = True
    for one in explanations:
        is_brief = one.cause == "idle" and len(explanations) > 1 and not one.notes
        lines += [[]] if lines and not (is_brief and was_brief) else []
        cause = report.describe_cause(one), f"{card_text.cause_style(one.cause)} bold"
        lines.append([(f"GPU {one.index} {card_text.short_name(one.name, 30)}", "bold"), (": ", "muted"), cause])
        if not (was_brief := is_brief):
            lines += wrapped(one.summary, width, "", ("  ", ""))
            lines += _figures(one, width) + _where(one, width) + wrapped(one.advice, width, "", _lead("Try"))
    return lines


def lines_for_hosts(explanations_of: Mapping[str, Sequence[Explanation]], width: int) -> list[Line]:
    """Return a table with a row for each card of each host, and a summary under each card that is not idle."""
    every = [one for explanations in explanations_of.values() for one in explanations]
    rows = [
        [
            (str(one.index), "bold"),
            (card_text.short_name(one.name, NAME_WIDTH), ""),
            (report.describe_cause(one), f"{card_text.cause_style(one.cause)} bold"),
        ]
        for one in every
    ]
    lead = hosts.column([host for host, explanations in explanations_of.items() for _ in explanations])
    header, *table = hosts.prepend_column(lead, aligned([">#", "NAME", "CAUSE"], rows))
    lines, indent = [header], (" " * line_width(lead[0]), "")
    for one, row in zip(every, table, strict=True):
        places = (f" Line: {describe_place(where.file, where.line, where.call)}." for where in one.where[:1])
        lines += [row, *(wrapped(one.summary + "".join(places), width, "muted", indent) if one.cause != "idle" else ())]
    return lines
