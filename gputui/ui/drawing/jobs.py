"""Detached jobs, and their output."""

import shlex

from gputui.base.text import count, printable
from gputui.launch.job_list import NO_RUNNER
from gputui.render.job_table import job_state, job_table, totals
from gputui.render.lines import clipped, highlighted, window, wrapped
from gputui.ui.drawing.drawn import Drawn, row_spot, scroll_position
from gputui.ui.state import State

NO_JOBS = "None yet. x launches one."
LONGEST_COMMAND = 4096


def launched(state: State, width: int, height: int) -> Drawn:
    """The job that was launched last, for the overview."""
    if (job := next((job for job in state.work.jobs if job.id == state.work.launched), None)) is None:
        return Drawn()
    command = clipped(printable(shlex.join(job.request.command)), width // 2)
    lines = [[(line, "")] for line in state.work.output.lines[-height:]]
    return Drawn(lines, f"Job {job.id} · {command} · {job_state(job)[0]}", "J shows all · Esc dismisses")


def output(state: State, width: int) -> Drawn:
    """It begins with the whole command, since those of a sweep differ only where the table cuts them."""
    commands = (shlex.join(job.request.command) for job in state.work.jobs[state.job_place :][:1])
    lines = [
        line for command in commands for line in wrapped(command[:LONGEST_COMMAND], width, "muted", ("$ ", "muted"))
    ]
    return Drawn([*lines, *([(line, "")] for line in state.work.output.lines)], "Output", state.work.output.source)


def table(state: State, width: int, height: int) -> Drawn:
    jobs, unread = state.work.jobs, state.work.unread_jobs
    if not jobs:
        return Drawn(wrapped(unread[0], width, "warning") if unread else [[(NO_JOBS, "muted")]], "Jobs")
    shown = window(len(jobs), state.job_place, max(1, height - 1))
    top, *rows = job_table(jobs[shown], state.work.standings)
    places = range(shown.start, shown.start + len(rows))
    lines = []
    for at, row in zip(places, rows, strict=True):
        mark = "●" if jobs[at].id in state.view.selected_jobs else "▸" if at == state.job_place else " "
        lines.append(
            highlighted([(mark, "accent"), *row], width) if at == state.job_place else [(mark, "accent"), *row]
        )
    title = "".join(text for text, _ in totals(jobs))
    foot = scroll_position(shown, len(jobs))
    if unread:
        foot = f"{count(len(unread), 'job')} cannot be read; `gputui jobs` says why"
    if any(standing.waits_for == NO_RUNNER for standing in state.work.standings.values()):
        foot = "the runner was killed; r on a waiting job goes on"
    spots = [row_spot(line, f"move_to({at})") for line, at in enumerate(places, 1)]
    return Drawn([[(" ", ""), *top], *lines], title, foot, lambda: spots)
