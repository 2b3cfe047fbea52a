"""Shows everything about one job, for `gputui jobs show`."""

from collections.abc import Iterator, Sequence

from gputui.base import clock, units
from gputui.base.text import printable
from gputui.jobs import differences
from gputui.jobs.queue_status import QueuePosition
from gputui.jobs.state import Attempt, Job, State
from gputui.launch.request import SWITCHES, Request
from gputui.model.inspection import Stacks
from gputui.render import job_table
from gputui.render.frames import frame_span
from gputui.render.job_table import Indices
from gputui.render.lines import DASH, Line, Span, aligned, heading
from gputui.why.report import summary_lines


def _flags(request: Request) -> Iterator[str]:
    values = {
        "-g": request.gpus,
        "--count": request.count,
        "--min-free-memory": request.min_free_bytes and units.size(request.min_free_bytes),
        "--memory": request.memory_bytes and units.size(request.memory_bytes),
        "--retries": request.retries,
        "--time-limit": request.time_limit_s and units.duration(request.time_limit_s),
        "--stall-limit": request.stall_limit_s and units.duration(request.stall_limit_s),
        "--numbering": request.numbering,
    }
    yield from (f"{flag} {value}" for flag, value in values.items() if value)
    yield from (f"--without-driver {name}" for name in request.without_drivers)
    yield from (f"--{name.replace('_', '-')}" for name in SWITCHES if getattr(request, name))


def _facts(job: Job, position: QueuePosition | None, indices: Indices, machine: str, log: str) -> list[Line]:
    submission = job.submission
    facts = {
        "Reason": job.reason and job.reason.message,
        "Warning": job_table.describe_other_cards(job, indices, machine),
        "Paused": job.pause
        and f"since {clock.readable_epoch(job.pause.since_s)}; {job_table.describe_pause(job.pause)}",
        "Needs": position and position.waits_for,
        "Position": position and position.place and f"#{position.place} in the queue",
        "Command": differences.text_of(job.command),
        "Folder": submission.folder,
        "Options": " ".join(_flags(submission.request)),
        "After": job_table.numbers(submission.after),
        "Submitted": f"{clock.readable(submission.time)} on {submission.machine}",
        "Ended": job.ended and clock.readable(job.ended),
        "Log": log,
    }
    return [[(f"{name:<11}", "muted"), (printable(str(value)), "")] for name, value in facts.items() if value]


def _result(attempt: Attempt, *, is_running: bool) -> Span:
    if is_running:
        return "running", "accent"
    if attempt.reason:
        return printable(attempt.reason.message), "critical" if attempt.status else "warning"
    return ("done", "good") if attempt.status == 0 else ("not recorded", "muted")


def _attempts(job: Job, indices: Indices, machine: str) -> list[Line]:
    rows = []
    for number, attempt in enumerate(job.attempts, 1):
        is_running = job.state is State.RUNNING and number == len(job.attempts)
        seconds = job_table.running_s(job) if is_running else attempt.duration_s
        cells: list[Span] = [
            (str(number), "bold"),
            (clock.readable(attempt.started) if attempt.started else DASH, "muted"),
            (DASH if seconds is None else units.duration(seconds), "muted"),
            (job_table.attempt_cards(job, attempt, indices, machine), ""),
            job_table.job_state(job) if is_running and job.pause else _result(attempt, is_running=is_running),
        ]
        rows.append(cells)
    return [[], *aligned([">ATTEMPT", "STARTED", ">TIME", "GPUS", "RESULT"], rows)] if rows else []


def latest_stall(job: Job) -> list[Line]:
    """Return the stacks that were saved when the job last stalled."""
    stalls = [(number, one.progress.stall) for number, one in enumerate(job.attempts, 1) if one.progress.stall]
    if not stalls:
        return []
    number, stall = stalls[-1]
    lines: list[Line] = [[], heading(f"Where attempt {number} stalled" if job.attempts[1:] else "Where it stalled")]
    lines.append([(stall.summary or "nothing is known about what its processes were doing", "")])
    return lines + stack_lines(stall.stacks)


def stack_lines(all_stacks: Sequence[Stacks]) -> list[Line]:
    """Return the stack of each thread."""
    lines: list[Line] = []
    for stacks in all_stacks:
        for thread in stacks.threads:
            which = "main thread" if thread is stacks.threads[0] else f"thread {thread.id}"
            lines.append([(f"PID {stacks.pid}, {which}, most recent call last:", "muted")])
            lines += [[(f"  {text}", style)] for text, style in map(frame_span, thread.frames)]
    return lines


def details(
    job: Job,
    position: QueuePosition | None,
    indices: Indices,
    machine: str,
    log: str,
    tail: Sequence[str],
    *,
    with_stall: bool = True,
) -> list[Line]:
    name = f" ({job.submission.name})" if job.submission.name else ""
    lines = [
        [(f"Job {job.id}{name}: ", "bold"), job_table.job_state(job)],
        *_facts(job, position, indices, machine, log),
    ]
    lines += _attempts(job, indices, machine) + (latest_stall(job) if with_stall else [])
    if job.latest.summary:
        lines += [[], *([(printable(line), "")] for line in summary_lines(job.latest.summary))]
    return lines + ([[], heading("End of the log"), *([(line, "")] for line in tail)] if tail else [])
