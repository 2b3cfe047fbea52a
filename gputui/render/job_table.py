"""The table of detached jobs."""

import re
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from gputui.base import clock, units
from gputui.base.text import count, join_truncated, printable
from gputui.jobs import differences, tables
from gputui.jobs import reason as reasons
from gputui.jobs.queue_status import PAUSED, OtherUsersJobs, QueuePosition
from gputui.jobs.state import Attempt, Job, RunningPause, State
from gputui.jobs.tables import Totals
from gputui.render import card_text
from gputui.render.lines import (
    DASH,
    Line,
    Span,
    aligned,
    clipped,
    clipped_at_word,
    joined,
    line_width,
    width_of,
    wrapped,
)

KIND_STYLES = {"running": "accent", "paused": "warning", "waiting": "accent", "done": "good", "failed": "critical"}
KIND_STYLES |= {"stopped": "warning", "vanished": "warning"}
FAILURE_LABELS = {
    "time-limit": "timed out",
    "dependency": "not run",
    "not-started": "not run",
    "stalled": "stalled out",
}
OBVIOUS_REASONS = ("exit", "time-limit")  # the STATE column says as much
MAX_REASON_LINES, MAX_OUTPUT_WIDTH = 3, 200
Indices = Mapping[str, int]  # the index of each of this machine's cards, by card id


def failure_label(reason_code: str | None, status: int | None) -> Span:
    return FAILURE_LABELS.get(reason_code or "", f"exit {status}"), "critical"


def job_state(job: Job) -> Span:
    if job.kind == "failed":
        return failure_label(job.reason and job.reason.code, job.status)
    if job.pause and job.pause.restore_error:
        return "restore failed", "critical bold"
    if job.pause:
        return f"paused {units.coarse_duration(max(0, time.time() - job.pause.since_s))}", "warning"
    if job.paused:
        return "paused", "warning"
    if job.is_stalled:
        return f"stalled {units.coarse_duration(quiet_s(job))}", "critical bold"
    return (job.state.value, "accent bold") if job.is_active else (job.kind, KIND_STYLES[job.kind])


def shorten_remark(text: str, width: int) -> str:
    """Return a remark within `width`. Of "PID 4121 is at train.py:68", the place matters more than the PID."""
    if width_of(text) <= width:
        return text
    short = clipped_at_word(re.sub(r"^PID \d+ is (?=at )|(?<=: )PID \d+ is (?=at )", "", text), width)
    return re.sub(r"(?<=\d), in…$", "…", short)


def quiet_s(job: Job) -> float:
    """Return the time since a running job's last sign of progress."""
    since_s = job.latest.progress.quiet_since_s
    return max(0, time.time() - since_s) if since_s else 0


def describe_pause(pause: RunningPause) -> str:
    if pause.restore_error:
        return f"its GPU state is lost: {pause.restore_error}"
    if not pause.is_complete:
        return "holds its card while it is being paused or resumed; if that was interrupted, run the command again"
    ram = f"holds {units.size(pause.ram_bytes or 0)} of RAM"
    return f"{ram}, and its card: {pause.obstacle}" if pause.obstacle else f"{ram}, and no card"


def remark(job: Job, indices: Indices, machine: str) -> Span | None:
    """Return one line on why the job failed, what its pause holds, where it stalled, or which cards it took."""
    progress = job.latest.progress
    if job.kind in ("failed", "vanished") and job.reason and job.reason.code not in OBVIOUS_REASONS:
        return printable(job.reason.message), "critical" if job.kind == "failed" else "warning"
    if job.pause:
        return describe_pause(job.pause), "critical" if job.pause.restore_error else "muted"
    if job.is_stalled and progress.stall and progress.stall.summary:
        return progress.stall.summary, "critical"
    return (stray, "warning") if not job.is_queued and (stray := describe_other_cards(job, indices, machine)) else None


def describe_other_cards(job: Job, indices: Indices, machine: str) -> str | None:
    attempt, indices = job.latest, indices if job.submission.machine == machine else {}

    def named(ids: Sequence[str]) -> str:
        addresses = {id: id.removeprefix("0000:") for id in ids}
        return join_truncated(
            [f"GPU {indices[id]} ({addresses[id]})" if id in indices else addresses[id] for id in ids]
        )

    others = attempt.progress.other_devices
    return f"used {named(others)}, but was given {named(attempt.devices)}" if others else None


def running_s(job: Job) -> float:
    """Return how long the job's current attempt has run, without its pauses, or 0 if none is running."""
    started = job.latest.started if job.state is State.RUNNING else None
    until_s = job.pause.since_s if job.pause else time.time()
    return max(0, until_s - clock.epoch_s(started) - job.latest.paused_s) if started else 0


def total_run_s(job: Job) -> float | None:
    """Return the total duration of the job's attempts, or None if it is unknown."""
    if not all(attempt.started for attempt in job.attempts):  # releases before 2.0 did not time every attempt
        return None
    times_s = [attempt.duration_s for attempt in job.attempts if attempt.duration_s is not None]
    return sum(times_s) + running_s(job) if times_s or job.state is State.RUNNING else None


def _cause(job: Job) -> Span:
    """Return the most common bottleneck, such as "memory-bound", among the cards that the job's latest attempt used."""
    cards = job.latest.summary.devices if job.latest.summary else ()
    if not (used := [card.explanation for card in cards if card.explanation.cause != "idle"]):
        return "idle" if cards else DASH, "muted"
    usual = max(used, key=lambda one: sum(other.cause == one.cause for other in used))
    return card_text.cause(usual.cause, is_measured=usual.confidence == "measured")


def cards(ids: Sequence[str], indices: Indices) -> str:
    """Return the cards' indices, as for -g. A card that this machine no longer has is named by its address."""
    numbers = [indices[id] for id in ids if id in indices]
    if len(numbers) == len(ids) > 3 and numbers == list(range(numbers[0], numbers[-1] + 1)):
        return f"{numbers[0]}-{numbers[-1]}"
    return ",".join(str(indices.get(id, id.removeprefix("0000:"))) for id in ids) or DASH


def attempt_cards(job: Job, attempt: Attempt, indices: Indices, machine: str) -> str:
    if job.submission.machine == machine:
        return cards(attempt.devices, indices)
    return f"{cards(attempt.devices, {})} on {job.submission.machine}"


def _cells(job: Job, position: QueuePosition | None, indices: Indices, machine: str) -> dict[str, Span]:
    state, style = job_state(job)
    started = None if job.is_queued or not job.attempts else job.latest.started or job.submission.time
    position = None if job.pause and position and position.waits_for == PAUSED else position
    gpus = f"needs {position.waits_for}" if position else attempt_cards(job, job.latest, indices, machine)
    return {
        ">JOB": (str(job.id), "bold"),
        "NAME": (job.submission.name or DASH, "" if job.submission.name else "muted"),
        "STATE": (f"{state} #{position.place}" if position and position.place else state, style),
        "STARTED": (clock.without_year(started) if started else DASH, "muted"),
        ">TIME": (DASH if (seconds := total_run_s(job)) is None else units.duration(seconds), "muted"),
        "GPUS": (gpus, "warning" if position and position.needs_attention and not job.paused else "muted"),
        ">TRIES": (str(len(job.attempts) or DASH), "warning" if job.attempts[1:] else "muted"),
        "LIMIT": _cause(job),
        "COMMAND": (printable(job.command.difference or differences.text_of(job.command)), ""),
        "REASON": remark(job, indices, machine) or ("", ""),
    }


def table_within(rows: Sequence[Mapping[str, Span]], is_needed: Mapping[str, bool], width: int | None) -> list[Line]:
    """Return a table of jobs, from each job's cells by title. `is_needed` says which optional columns to show.

    If the table is wider than `width`, each reason gets a line of its own below its job.
    """

    def table(*, with_reasons: bool) -> list[Line]:
        titles = [title for title in rows[0] if (with_reasons if title == "REASON" else is_needed.get(title, True))]
        return aligned(titles, [[row[title] for title in titles] for row in rows])

    lines = table(with_reasons=any(row["REASON"][0] for row in rows))
    if width is None or max(map(line_width, lines)) <= width:
        return lines
    header, *job_lines = table(with_reasons=False)
    lines, lead = [header], (" " * line_width(header[:1]), "")
    room = MAX_REASON_LINES * (width - len(lead[0])) * 3 // 4  # wrapping leaves part of each line empty
    for row, line in zip(rows, job_lines, strict=True):
        reason, style = row["REASON"]
        lines += [line, *(wrapped(clipped(reason, room), width, style, lead) if reason else ())]
    return lines


def job_table(
    jobs: Sequence[Job],
    positions: Mapping[int, QueuePosition],
    indices: Indices,
    machine: str,
    width: int | None,
    last_lines: Mapping[int, str],
) -> list[Line]:
    """Return the table. `last_lines` has the last output of jobs whose failure has no known reason."""
    is_needed = {
        "NAME": any(job.submission.name for job in jobs),
        ">TRIES": any(job.attempts[1:] for job in jobs),
        "LIMIT": any(job.latest.summary for job in jobs),
    }
    rows = [_cells(job, positions.get(job.id), indices, machine) for job in jobs]
    for job, row in zip(jobs, rows, strict=True):
        if not row["REASON"][0] and (line := last_lines.get(job.id)):
            row["REASON"] = f"last output: {clipped(printable(line), MAX_OUTPUT_WIDTH)}", "muted"
    return table_within(rows, is_needed, width)


def _totals_of(jobs: Sequence[Job]) -> Totals:
    failures = Counter[str](job.reason.code if job.reason else "" for job in jobs if job.kind == "failed")
    return Totals(Counter(job.kind for job in jobs), sum(map(tables.card_s, jobs)), failures)


def failures(jobs: Sequence[Job], stored: Totals | None = None, width: int | None = None) -> list[Line]:
    """Return the number of failed jobs for each reason, or no line if none has failed."""
    counts = (stored or _totals_of(jobs)).failures
    return wrapped(reasons.count_by_code(counts), width or sys.maxsize, "", ("Failed: ", "bold")) if counts else []


def state_counts(counts: Mapping[str, int]) -> Line:
    """Return a line such as `2 running, 5 waiting`."""
    parts = ([(f"{counts[kind]:,} {kind}", style)] for kind, style in KIND_STYLES.items() if counts.get(kind))
    return joined(parts, (", ", ""))


def totals(jobs: Sequence[Job], stored: Totals | None = None) -> Line:
    """Return a line with the number of jobs in each state and their total GPU time.

    If `stored` is given, it has the totals of all jobs, and `jobs` need only include the running ones.
    """
    counts, card_s, _ = stored or _totals_of(jobs)
    paused = Counter(job.kind for job in jobs if job.pause or (job.paused and len(jobs) == sum(counts.values())))
    counts = {**(Counter(counts) - paused), "paused": paused.total()}
    card_s += sum(running_s(job) * len(job.latest.devices) for job in jobs)
    title = f"{count(sum(counts.values()), 'job')}: "
    return [(title, "bold"), *state_counts(counts), (f"; {units.duration(card_s)} on the cards", "muted")]


def numbers(ranges: Sequence[Sequence[int]]) -> str:
    """Format ranges of job numbers as `gputui jobs` accepts them."""
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in ranges)


def other_users_table(others: Sequence[OtherUsersJobs], indices: Indices) -> list[Line]:
    rows = [
        [
            (one.user or DASH, "bold"),
            (f"{one.job_count:,} {one.state}" + (f", next at #{one.place}" if one.place else ""), "accent"),
            (numbers(one.ids) or "in the foreground", ""),
            (f"needs {one.waits_for}" if one.waits_for else cards(one.devices, indices), "muted"),
        ]
        for one in others
    ]
    return aligned(["USER", "STATE", "JOBS", "GPUS"], rows)
