"""Detached jobs, and the output of the one under the cursor."""

import shlex
import signal
from collections.abc import Sequence

from gputui import clock
from gputui.launch.jobs import Job
from gputui.text import printable
from gputui.view.board import Board
from gputui.view.lines import DASH, Line, Span, aligned, box, clipped, heading, highlighted, window

MOST_ROWS = 8


def _state(job: Job) -> Span:
    if job.state == "ended":
        if job.status == 128 + signal.SIGTERM:
            return "stopped", "warning"
        return ("done", "good") if job.status == 0 else (f"exit {job.status}", "critical")
    return job.state, "warning" if job.state == "vanished" else "accent bold"


def table(jobs: Sequence[Job]) -> list[Line]:
    rows = [
        [
            (str(job.id), "bold"),
            _state(job),
            (clock.readable(job.started)[5:16], "muted"),
            (",".join(id.removeprefix("0000:") for id in job.devices) or DASH, "muted"),
            (printable(shlex.join(job.request.command)), ""),
        ]
        for job in jobs
    ]
    return aligned([">JOB", "STATE", "STARTED", "GPUS", "COMMAND"], rows)


def panel(board: Board, width: int, most_height: int) -> list[Line]:
    """The job that was launched last, for the overview."""
    job = board.jobs[0]
    title = [*heading(f"Job {job.id} "), (clipped(printable(shlex.join(job.request.command)), width // 2), "")]
    output: list[Line] = [[(line, "")] for line in board.job_output[2 - most_height :]]
    return box(title, output, width, corner=[_state(job)], foot=[("J shows all · Esc dismisses", "muted")])


def draw(board: Board, width: int, height: int) -> list[Line]:
    if not board.jobs:
        return box(heading("Jobs"), [[("None yet. x launches one.", "muted")]], width, height)
    board.place = cursor = max(0, min(board.place, len(board.jobs) - 1))
    shown = window(len(board.jobs), cursor, max(1, min(MOST_ROWS, height // 3)))
    lines = [
        [("▸" if at == cursor else " ", "accent"), *line]
        for at, line in enumerate(table(board.jobs[shown]), shown.start - 1)
    ]
    lines[0][0] = (" ", "")
    lines[cursor - shown.start + 1] = highlighted(lines[cursor - shown.start + 1], width - 4)
    top = box(heading("Jobs"), lines, width)
    room = max(3, height - len(top))
    output: list[Line] = [[(line, "")] for line in board.job_output[2 - room :]]
    return top + box(heading("Output"), output, width, room, foot=[(printable(str(board.jobs[cursor].log)), "muted")])
