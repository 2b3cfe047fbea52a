"""Drawing the lines below the cards that say what needs attention: stalled jobs, idle holders and the queue."""

from gputui.base import units
from gputui.base.text import count
from gputui.controls.jobs import NO_JOBS
from gputui.model import availability
from gputui.model.snapshot import QueueSummary
from gputui.render.lines import Line, joined, line_width, optional, spread, whole_words
from gputui.ui.state import DashboardState

MAX_LINES_PER_KIND = 2
MIN_IDLE_S, MIN_HELD_BYTES = 600, 256 * units.MIB
Call = tuple[Line, str]  # a line, and the action that a click on it runs


def _limited(calls: list[Call], noun: str) -> list[Call]:
    if len(calls) <= MAX_LINES_PER_KIND:
        return calls
    line, action = calls[MAX_LINES_PER_KIND - 1]
    more = f"and {count(len(calls) - MAX_LINES_PER_KIND + 1, f'more {noun}')}"
    return [*calls[: MAX_LINES_PER_KIND - 1], ([("  ", ""), (more, line[0][1])], action)]


def stalled_jobs(state: DashboardState, width: int) -> list[Call]:
    calls = []
    for job in (job for job in state.work.job_list.jobs if job.is_stalled):
        from gputui.render.job_table import job_state, shorten_remark  # slow to import, and seldom needed

        summary = job.latest.progress.stall.summary if job.latest.progress.stall else ""
        line = [("! ", "critical bold"), (f"job {job.id} {job_state(job)[0]}", "critical bold")]
        summary = shorten_remark(summary, width - line_width(line) - 2)
        calls.append((whole_words([*line, *optional(summary, f": {summary}")], width), f"screen.show_job({job.id})"))
    return _limited(calls, "stalled job")


def _idle_holders(state: DashboardState) -> list[Call]:
    found = [
        (process, card, at, snapshot)
        for at, (_, snapshot, card) in enumerate(state.cards)
        if card and card.processes and card.state == "ok"
        for process in availability.compute_processes(card)
        if (process.idle_s or 0) >= MIN_IDLE_S and (process.memory_bytes or 0) >= MIN_HELD_BYTES
        if not process.paused_since
    ]
    calls = []
    for process, card, at, snapshot in sorted(found, key=lambda one: -(one[0].memory_bytes or 0)):
        where = f"GPU {card.index}" + (f" of {snapshot.host}" if len(state.fleet.snapshots) > 1 else "")
        idle = f"{where} idle {units.coarse_duration(process.idle_s or 0)}"
        holder = f": {process.user or 'someone'} holds {units.size(process.memory_bytes or 0)} with PID {process.pid}"
        line = [
            ("○ ", "memory bold"),
            (idle, "memory bold"),
            (holder, ""),
            *optional(process.name, f" ({process.name})"),
        ]
        calls.append((line, f"move_to({at})"))
    return _limited(calls, "idle holder")


def queue_line(queue: QueueSummary) -> Line:
    """Return the numbers of active and failed jobs, or an empty line if there are none."""
    styles = {"stalled": "critical bold", "failed": "critical"}
    parts = [
        [(f"{queue.counts[kind]:,} {kind}", styles.get(kind, "bold"))]
        for kind in ("running", "waiting", "stalled", "paused", "failed")
        if queue.counts.get(kind)
    ]
    parts.append(optional(queue.others_waiting, f"others: {queue.others_waiting:,} waiting", "muted"))
    parts.append(optional(queue.trouble, queue.trouble, "warning"))
    return joined(parts)


def _queue(state: DashboardState, width: int) -> list[Call]:
    if (listing := state.work.job_list) is NO_JOBS or not (line := queue_line(listing.summary)):
        return []
    hint = [("J", "accent bold"), (" opens the jobs", "muted")]
    local, *others = state.fleet.snapshots
    title = f"  Queue on {local.host}: " if local and others else "  Queue "  # it is below another host's cards
    return [(spread([(title, "muted"), *line], hint, width), "screen.page('jobs')")]


def lines(state: DashboardState, width: int) -> list[Call]:
    calls = (*_queue(state, width), *stalled_jobs(state, width), *_idle_holders(state))
    return [(whole_words(line, width), action) for line, action in calls]
