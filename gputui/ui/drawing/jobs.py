"""Drawing the table of jobs, and the facts about one job."""

from collections.abc import Sequence
from functools import lru_cache
from math import inf

from gputui.base import units
from gputui.base.text import count, printable
from gputui.jobs import differences
from gputui.jobs.state import Command, Job
from gputui.render import job_details, job_table
from gputui.render.job_table import Indices
from gputui.render.lines import (
    Line,
    Span,
    clipped,
    clipped_at_word,
    heading,
    highlighted,
    line_width,
    padded_cell,
    visible_slice,
    whole_words,
    width_of,
    wrapped,
)
from gputui.render.process_text import PROGRAMS_FOLDER
from gputui.ui.drawing.drawn import Drawn, row_area, scroll_position
from gputui.ui.state import DashboardState

NO_JOBS = "No jobs yet. Press x to queue a command or a batch file."
MAX_NAME_WIDTH, MAX_CARDS_WIDTH, MAX_COMMAND_LENGTH = 16, 12, 2000
MIN_WIDTHS = {"GPU": 84, ">TIME": 96, ">TRIES": 110}  # a narrower table leaves these columns out
COMMAND_SHARE = 0.55  # of the width that the command and the latest news divide between them
MAX_OTHER_USER_ROWS = 4
MIN_QUIET_S = 120


def _indices(state: DashboardState) -> Indices:
    return {device.id: device.index for device in state.fleet.local_devices if device.is_card}


def news(state: DashboardState, job: Job) -> Span:
    """Return what is wrong with the job, or what it waits for, or else the latest line of its output."""
    listing = state.work.job_list
    if (position := listing.positions.get(job.id)) and (job.resumer or not job.pause):
        return f"needs {printable(position.waits_for)}", "warning" if position.needs_attention else "muted"
    remark = job_table.remark(job, _indices(state), listing.machine)
    line = listing.last_lines.get(job.id, "")
    if not remark and job.kind == "running" and (quiet_s := job_table.quiet_s(job)) >= MIN_QUIET_S:
        return f"no progress for {units.coarse_duration(quiet_s)}: {line}".removesuffix(": "), "warning"
    return remark or (line, "muted" if job.ended else "")


@lru_cache(maxsize=2)
def _short_commands(commands: tuple[Command, ...], room: int) -> list[str]:
    """Return the commands, with only the part that differs if they belong to a batch or are too long."""
    texts = [PROGRAMS_FOLDER.sub("", differences.text_of(one)[:MAX_COMMAND_LENGTH]) for one in commands]
    similar: dict[tuple[str, ...], list[int]] = {}
    for at, text in enumerate(texts):
        if width_of(text) > room and not commands[at].difference:
            similar.setdefault(tuple(text.split()[:2]), []).append(at)
    shortened = list(commands)
    for places in similar.values():
        for at, command in zip(places, differences.with_differences([commands[at] for at in places]), strict=True):
            shortened[at] = command
    return [
        printable((one.difference or text)[:MAX_COMMAND_LENGTH]) for one, text in zip(shortened, texts, strict=True)
    ]


def _cells(state: DashboardState, job: Job) -> dict[str, Span]:
    listing, (label, style) = state.work.job_list, job_table.job_state(job)
    position, seconds = listing.positions.get(job.id), job_table.total_run_s(job)
    cards = "" if job.is_queued else job_table.attempt_cards(job, job.latest, _indices(state), listing.machine)
    duration = units.duration if listing.query.is_full else units.coarse_duration  # the first screen is drawn seldom
    style = {"running": "good bold", "waiting": "accent", "done": "muted", "stopped": "muted"}.get(label, style)
    return {
        ">JOB": (str(job.id), "bold"),
        "NAME": (
            clipped(printable(job.submission.name or ""), MAX_NAME_WIDTH),
            "" if job.submission.name else "muted",
        ),
        "STATE": (f"{label} #{position.place}" if position and position.place else label, style),
        "GPU": (clipped(printable(cards), MAX_CARDS_WIDTH), "muted"),
        ">TIME": ("" if seconds is None else duration(seconds), "muted"),
        ">TRIES": (str(len(job.attempts) or ""), "warning" if job.attempts[1:] else "muted"),
    }


def _rows(state: DashboardState, jobs: Sequence[Job], width: int) -> list[Line]:
    """Return the header and a line for each job."""
    rows = [_cells(state, job) for job in jobs]
    is_needed = {"NAME": any(job.submission.name for job in jobs), ">TRIES": any(job.attempts[1:] for job in jobs)}
    widths = {
        title: max(len(title.lstrip(">")), *(width_of(row[title][0]) for row in rows))
        for title in rows[0]
        if is_needed.get(title, True) and width >= MIN_WIDTHS.get(title, 0)
    }
    room = max(0, width - sum(widths.values()) - 2 * len(widths) - 2)
    latest = [news(state, job) for job in jobs]
    most = max(round(room * COMMAND_SHARE), room - max(len("LATEST"), *(width_of(text) for text, _ in latest)))
    commands = _short_commands(tuple(job.command for job in jobs), most)
    widths["COMMAND"] = min(most, max(len("COMMAND"), *map(width_of, commands)))
    lines = [
        [*((padded_cell(title, title.lstrip(">"), own), "muted") for title, own in widths.items()), ("LATEST", "muted")]
    ]
    for job, row, command, (text, style) in zip(jobs, rows, commands, latest, strict=True):
        row["COMMAND"] = clipped_at_word(command, widths["COMMAND"]), "muted" if job.kind in ("done", "stopped") else ""
        line = [(padded_cell(title, row[title][0], own), row[title][1]) for title, own in widths.items()]
        lines.append([*line, (job_table.shorten_remark(text, width - line_width(line)), style)])
    return lines


def other_users(state: DashboardState) -> list[Line]:
    """Return a line for each group of other users' jobs. Their commands are private, and unknown here."""
    others, lines = state.work.job_list.others, list[Line]()
    for one in sorted(others, key=lambda one: (one.state != "waiting", one.place or inf))[:MAX_OTHER_USER_ROWS]:
        what = (
            f"{'jobs' if one.job_count > 1 else 'job'} {job_table.numbers(one.ids)}" if one.ids else "a foreground run"
        )
        where = f" on GPU {job_table.cards(one.devices, _indices(state))}" if one.devices else ""
        needs = f", next at #{one.place}" * bool(one.place) + f", needs {one.waits_for}" * bool(one.waits_for)
        text = f": {one.job_count:,} {one.state}{where} ({what}){needs}"
        lines.append([("  ", ""), (printable(one.user or "another user"), "load bold"), (printable(text), "muted")])
    if more := others[MAX_OTHER_USER_ROWS:]:
        lines[-1] = [(f"  and {count(len(more) + 1, 'more group')} of other users' jobs", "muted")]
    return lines


def _title(state: DashboardState, width: int) -> str:
    listing, view = state.work.job_list, state.view
    counts = {kind: listing.counts.get(kind) for kind in ("running", "stalled", *job_table.KIND_STYLES)}
    facts = [count(sum(listing.counts.values()), "job"), view.job_filter and f"filter: {view.job_filter}"]
    facts += [f"{len(view.selected_jobs)} selected" if view.selected_jobs else ""]
    facts += [", ".join(f"{number:,} {kind}" for kind, number in counts.items() if number)]
    return clipped_at_word(" · ".join(filter(None, facts)), width - 2)


def table(state: DashboardState, width: int, height: int, *, has_focus: bool) -> Drawn:
    listing, cursor = state.work.job_list, state.job_cursor
    others = [whole_words(line, width) for line in other_users(state)][: max(0, height - 2)]
    if not (jobs := listing.jobs):
        text = "No job matches the filter; Esc clears it." if listing.query.filter else NO_JOBS
        empty = wrapped(listing.errors[0], width, "warning") if listing.errors else [[(text, "muted")]]
        return Drawn([*empty, *others], _title(state, width) if listing.counts else "Jobs")
    shown = visible_slice(len(jobs), cursor, max(1, height - 1 - len(others)))
    top, *rows = _rows(state, jobs[shown], width - 2)
    lines = [[("  ", ""), *top]]
    for at, row in enumerate(rows, shown.start):
        marks = "▸" if at == cursor else " ", "●" if jobs[at].id in state.view.selected_jobs else " "
        line = [("".join(marks), "accent"), *row]
        lines.append(highlighted(line, width) if at == cursor and has_focus else line)
    footer = scroll_position(shown, len(jobs))
    if not listing.query.filter and len(jobs) < sum(listing.counts.values()):
        footer += " listed; / finds the others"
    areas = [row_area(line, f"move_to({at})") for line, at in enumerate(range(shown.start, shown.start + len(rows)), 1)]
    return Drawn([*lines, *others], _title(state, width), listing.trouble or footer, lambda: areas)


def summary(state: DashboardState, width: int, height: int) -> Drawn:
    """Draw the overview's panel: the output of a job that was just launched, or else the first active jobs."""
    if job := state.launched_job:
        command = clipped_at_word(printable(differences.text_of(job.command)), width // 2)
        lines = [[(line.text, "")] for line in state.work.log.lines[-height:] if state.work.log.job == job.id]
        return Drawn(lines, f"Job {job.id} · {command} · {job_table.job_state(job)[0]}", "J shows all · Esc dismisses")
    if not (jobs := state.active_jobs[: max(1, height - 1)]):
        return Drawn()
    areas = [row_area(line, f"show_job({job.id})") for line, job in enumerate(jobs, 1)]
    return Drawn([[("  ", ""), *line] for line in _rows(state, jobs, width - 2)], "Jobs", "J shows all", lambda: areas)


def details(state: DashboardState, width: int) -> Drawn:
    """Draw everything about the job under the cursor, starting with where it is or where it stalled."""
    if not (job := state.current_job):
        return Drawn()
    listing, lines = state.work.job_list, list[Line]()
    log = state.work.log.source if state.work.log.job == job.id else ""
    position = listing.positions.get(job.id)
    title, *facts = job_details.details(job, position, _indices(state), listing.machine, log, (), with_stall=False)
    where = job_details.latest_stall(job)[1:]
    if not job.is_stalled and job.kind == "running" and (stacks := state.work.job_stacks.get(job.id)):
        where = [heading("Where it is now"), *job_details.stack_lines(stacks)]
    for line in (title, *where, *([[]] if where else []), *facts):
        is_wrapped = line_width(line) > width and 0 < len(line) <= 2
        lines += wrapped(line[-1][0][:MAX_COMMAND_LENGTH], width, line[-1][1], *line[:-1]) if is_wrapped else [line]
    return Drawn(lines, f"Job {job.id}", "Tab moves between this and the log")
