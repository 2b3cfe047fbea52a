"""Drawing the part of a job's log that the user has scrolled to."""

import re
from collections.abc import Sequence
from functools import lru_cache

from rich.cells import chop_cells

from gputui.base import units
from gputui.jobs.differences import text_of
from gputui.jobs.log_window import REMARK_PREFIX, LogLine
from gputui.render.lines import Line, width_of, wrapped
from gputui.ui.drawing import jobs
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.state import DashboardState

MAX_ROWS_PER_LINE, MAX_HEADING_ROWS = 12, 3


@lru_cache(maxsize=256)
def _rows(text: str, width: int) -> list[str]:
    if width_of(text) <= width:
        return [text]
    rows = chop_cells(text[: MAX_ROWS_PER_LINE * width + 1], max(2, width))
    return (
        [*rows[: MAX_ROWS_PER_LINE - 1], f"{rows[MAX_ROWS_PER_LINE - 1][:-1]}…"] if rows[MAX_ROWS_PER_LINE:] else rows
    )


def lines_of(state: DashboardState) -> Sequence[LogLine]:
    return state.work.log.lines if state.current_job and state.work.log.job == state.current_job.id else ()


def start_of_lines(lines: Sequence[LogLine], end: int, width: int, height: int) -> int:
    """Return the lowest index from which the lines before the index `end` fit in `height` rows."""
    start = end
    while start and (height := height - len(_rows(lines[start - 1].text, width))) >= 0:
        start -= 1
    return start


def start_of_page(lines: Sequence[LogLine], end: int, width: int, height: int) -> int:
    """Return the index of the first line of the page that ends just before the line at index `end`."""
    return min(start_of_lines(lines, end, width, height), max(0, end - 1))


def visible(state: DashboardState, width: int, height: int) -> range:
    """Return the indices in `lines_of` of the lines that are shown."""
    lines, top = lines_of(state), state.view.log.top
    last_page = start_of_page(lines, len(lines), width, height)
    start = last_page if top is None else sum(line.offset < top for line in lines)
    # The end of the log fills the panel, unless too few of the lines before it have been read.
    is_filled = state.work.log.is_at_end and (last_page or not lines or not lines[0].offset)
    start = end = min(last_page, start) if is_filled else start
    while end < len(lines) and ((height := height - len(_rows(lines[end].text, width))) >= 0 or end == start):
        end += 1
    return range(start, end)


def heading(state: DashboardState, width: int, height: int) -> list[Line]:
    """Return the lines above the log on the jobs page: the whole command, and all of what the table had to cut off."""
    if not (job := state.current_job):
        return []
    lines = wrapped(text_of(job.command)[: jobs.MAX_COMMAND_LENGTH], width, "muted", ("$ ", "accent"))[
        :MAX_HEADING_ROWS
    ]
    text, style = jobs.news(state, job)
    if not text.endswith(state.work.job_list.last_lines.get(job.id) or "\n") and text:
        lines += wrapped(text, width, style, ("» ", style))[:MAX_HEADING_ROWS]
    return lines[: max(0, height - 1)]


def _marked(row: str, search: str, style: str, *, is_match: bool) -> Line:
    parts = re.split(f"({re.escape(search)})", row, flags=re.IGNORECASE) if search else [row]
    mark = "accent bold reverse" if is_match else "accent bold"
    return [(part, mark if at % 2 else style) for at, part in enumerate(parts)]


def draw(state: DashboardState, width: int, height: int, above: Sequence[Line], *, has_focus: bool) -> Drawn:
    if not (job := state.current_job):
        return Drawn(title="Log")
    view, window, lines, body = state.view.log, state.work.log, lines_of(state), list(above)
    # A match that is further into its line than this may be below the rows that are shown.
    reach = width * max(2, min(MAX_ROWS_PER_LINE - 1, (height - len(above)) // 2))
    for line in (lines[at] for at in visible(state, width, height - len(above))):
        style, is_match = "muted" if line.text.startswith(REMARK_PREFIX) else "", line.offset == view.match
        at = line.text.lower().find(view.search.lower()) if is_match else 0
        text = f"…{line.text[at - width // 2 :]}" if at > reach else line.text
        body += [_marked(row, view.search, style, is_match=is_match) for row in _rows(text, width)]
    if not lines and window.job == job.id and job.attempts:
        body.append([("It has printed nothing so far." if job.is_active else "It printed nothing.", "muted")])
    place = "following" if job.kind == "running" else "at the end"
    if view.top is not None:
        place = f"{view.top / max(1, window.size_bytes):.0%} of {units.size(window.size_bytes)} · "
        place += "End follows" if has_focus else "Esc follows"
    hint = (
        ("n earlier · N later" if view.search else "↑↓ scroll · / searches")
        if has_focus
        else "Tab to scroll and search"
    )
    title = f"{'▸ ' * has_focus}Log of job {job.id}" + (f" · search: {view.search}" if view.search else "")
    return Drawn(body[:height], title, f"{place} · {hint}" if lines else "")
