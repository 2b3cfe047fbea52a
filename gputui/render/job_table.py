"""The table of detached jobs."""

import shlex
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from gputui.base import clock, units
from gputui.base.errors import TIMED_OUT
from gputui.base.text import count, printable
from gputui.launch.job_list import Standing, Stranger
from gputui.launch.jobs import Job
from gputui.render import words
from gputui.render.lines import DASH, Line, Span, aligned, joined

KINDS = {"running": "accent", "waiting": "accent", "done": "good", "failed": "critical"}
KINDS |= {"stopped": "warning", "vanished": "warning"}


def kind_of(job: Job) -> str:
    return job.outcome or ("running" if job.state == "starting" else job.state)


def job_state(job: Job) -> Span:
    if (kind := kind_of(job)) == "failed":
        return "timed out" if job.status == TIMED_OUT and job.request.time_limit_s else f"exit {job.status}", "critical"
    return (job.state, "accent bold") if job.is_alive else (kind, KINDS[kind])


def ran_s(job: Job) -> float | None:
    """In its latest attempt."""
    if not job.running_since or job.state in ("waiting", "vanished"):
        return None
    return max(0, (clock.epoch_s(job.ended) if job.ended else time.time()) - clock.epoch_s(job.running_since))


def _cause(job: Job) -> Span:
    """That of most of the cards that it used."""
    cards = job.summary.devices if job.summary else ()
    if not (used := [card.explanation for card in cards if card.explanation.cause != "idle"]):
        return "idle" if cards else DASH, "muted"
    usual = max(used, key=lambda one: sum(other.cause == one.cause for other in used))
    return words.cause(usual.cause, is_measured=usual.confidence == "measured")


def _cards(ids: Sequence[str]) -> str:
    return ",".join(id.removeprefix("0000:") for id in ids) or DASH


def _cells(job: Job, standing: Standing | None) -> dict[str, Span]:
    state, style = job_state(job)
    has_not_run = standing or (job.need and not job.attempts)  # version 1.0.0 recorded neither
    return {
        ">JOB": (str(job.id), "bold"),
        "STATE": (f"{state} #{standing.place}" if standing and standing.place else state, style),
        "STARTED": (DASH if has_not_run else clock.readable(job.running_since or job.started)[5:16], "muted"),
        ">TIME": (DASH if (seconds := ran_s(job)) is None else units.duration(seconds), "muted"),
        "GPUS": (f"needs {standing.waits_for}" if standing else _cards(job.devices), "muted"),
        ">TRIES": (str(job.attempts or DASH), "warning" if job.attempts > 1 else "muted"),
        "LIMIT": _cause(job),
        "COMMAND": (printable(shlex.join(job.request.command)), ""),
    }


def job_table(jobs: Sequence[Job], standings: Mapping[int, Standing]) -> list[Line]:
    is_needed = {">TRIES": any(job.attempts > 1 for job in jobs), "LIMIT": any(job.summary for job in jobs)}
    rows = [_cells(job, standings.get(job.id)) for job in jobs]
    titles = [title for title in rows[0] if is_needed.get(title, True)]
    return aligned(titles, [[row[title] for title in titles] for row in rows])


def totals(jobs: Sequence[Job]) -> Line:
    counts = Counter(map(kind_of, jobs))
    parts = joined(([(f"{counts[kind]:,} {kind}", style)] for kind, style in KINDS.items() if counts[kind]), (", ", ""))
    card_s = sum((ran_s(job) or 0) * len(job.devices) for job in jobs)
    return [(f"{count(len(jobs), 'job')}: ", "bold"), *parts, (f"; {units.duration(card_s)} on the cards", "muted")]


def numbers(ranges: Sequence[Sequence[int]]) -> str:
    """As `jobs` takes them."""
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in ranges)


def stranger_table(strangers: Sequence[Stranger]) -> list[Line]:
    rows = [
        [
            (one.user or DASH, "bold"),
            (f"{one.job_count:,} {one.state}", "accent"),
            (numbers(one.ids) or "in the foreground", ""),
            (f"needs {one.waits_for}" if one.waits_for else _cards(one.devices), "muted"),
        ]
        for one in strangers
    ]
    return aligned(["USER", "STATE", "JOBS", "GPUS"], rows)
