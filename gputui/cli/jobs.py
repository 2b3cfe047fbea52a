"""`jobs`."""

import time
from argparse import Namespace
from collections.abc import Sequence
from itertools import chain, islice

from gputui.base.errors import FAULT_FOUND, WELL, GputuiError
from gputui.base.text import count, ranges
from gputui.cli import output
from gputui.launch import job_list, jobs, submitting
from gputui.launch.job_list import Selection, Standing, Stranger
from gputui.launch.jobs import Job
from gputui.model.snapshot import SCHEMA
from gputui.render import job_table
from gputui.system import SYSTEM

FOLLOW_S = 0.2
PIECE_BYTES = 2**16
FACTS = (
    "id", "state", "status", "outcome", "started", "ended", "devices", "folder", "summary", "running_since", "attempts",
)  # fmt: skip
MOST_LISTED_OF_OTHERS = 20_000  # shared out among their tickets


def main(arguments: Namespace) -> int:
    action, text = arguments.action, " ".join(arguments.jobs)
    if not text and action in ("log", "stop", "retry"):
        raise GputuiError(f"say which job, as in `gputui jobs {action} 1`")
    if text.isascii() and text.isdecimal() and len(text) < 12:
        every, complaints = [jobs.load(int(text))], list[str]()
    else:
        every, complaints = jobs.all_jobs()
    for complaint in complaints:
        output.say(complaint)
    selection = job_list.select(text or "all", every)
    if action == "list":
        return _list(selection.jobs, arguments, has_complained=bool(complaints))
    if action == "log":
        return _log(selection.jobs, follows=arguments.follow)
    if action == "wait":
        may_have_missed_some = complaints and not selection.has_only_numbers
        return _wait(selection.jobs, arguments) or (FAULT_FOUND if may_have_missed_some else WELL)
    return _stop(selection) if action == "stop" else _retry(selection)


def _named(ids: Sequence[int]) -> str:
    return f"jobs {job_table.numbers(ranges(ids))} are" if ids[1:] else f"job {ids[0]} is"


def _stop(selection: Selection) -> int:
    from gputui.launch import stopping

    stopped = stopping.stop(selection.jobs, is_group=not selection.numbered)
    output.say(f"{_named(stopped)} stopped" if stopped else "none of those jobs is running or waiting")
    return WELL


def _retry(selection: Selection) -> int:
    """A job that succeeded runs again only if its number is given."""
    chosen = [job for job in selection.jobs if job.has_failed or job.is_queued or job.id in selection.numbered]
    again = set(submitting.retry(chosen))
    going = [job for job in selection.jobs if job.id in again or job.is_queued]
    if waiting := [job.id for job in going if job.request.wants_free_cards]:
        output.say(f"{_named(waiting)} in the queue")
    if at_once := [job.id for job in going if not job.request.wants_free_cards]:
        output.say(f"{_named(at_once)} starting again, without waiting for free cards, as at first")
    if not going:
        output.say("none of those jobs has failed; to repeat one that succeeded, give its own number")
    output.warn_of_logout()
    return WELL


def _wait(chosen: Sequence[Job], arguments: Namespace) -> int:
    ended, has_told = [], False
    for id in (job.id for job in chosen):
        while (job := jobs.load(id)).is_alive:
            submitting.resume()
            if job.is_queued and not has_told and (words := job_list.hindrance(job)):
                has_told = True
                output.say(f"job {id} {words}")
            time.sleep(FOLLOW_S)
        ended.append(job)
    if arguments.json:
        _print_json(ended, {}, ())
    elif ended:
        output.say("".join(text for text, _ in job_table.totals(ended)))
    return FAULT_FOUND if any(job.has_failed for job in ended) else WELL


def _log(chosen: Sequence[Job], *, follows: bool) -> int:
    if len(chosen) != 1:
        raise GputuiError(f"that is {count(len(chosen), 'job')}, and `jobs log` shows one")
    (job,) = chosen
    while follows and not job.log.exists() and jobs.load(job.id).is_alive:
        time.sleep(FOLLOW_S)
    if not job.log.is_file():
        if job.need and not jobs.load(job.id).attempts:
            output.say(f"job {job.id} has not run")
            return WELL
        raise GputuiError(f"{job.log} is gone")
    with job.log.open("rb") as log:
        while True:
            more_to_come = follows and jobs.load(job.id).is_alive
            while piece := log.read(PIECE_BYTES):
                output.stream(piece)
            if not more_to_come:
                return WELL
            time.sleep(FOLLOW_S)


def _print_json(found: Sequence[Job], standings: dict[int, Standing], strangers: Sequence[Stranger]) -> None:
    user, runner = SYSTEM.user_name(), submitting.runner()
    entries = [
        {name: getattr(job, name) for name in FACTS}
        | {"command": job.request.command, "pid": job.keeper.pid if job.keeper else None, "log": str(job.log)}
        | {"user": user, **(standings[job.id]._asdict() if job.id in standings else dict.fromkeys(Standing._fields))}
        for job in found
    ]
    unknown = dict.fromkeys((*FACTS, "command", "pid", "log", *Standing._fields))
    for one in strangers:
        ids = chain.from_iterable(range(low, high + 1) for low, high in one.ids) if one.ids else [None]
        told = {"user": one.user, "state": one.state, "devices": one.devices, "waits_for": one.waits_for}
        entries += [
            unknown | told | {"id": id}
            for id in islice(ids, max(1, min(one.job_count, MOST_LISTED_OF_OTHERS // len(strangers))))
        ]
    output.print_json({"schema": SCHEMA, "jobs": entries, "runner_pid": runner and runner.pid})


def _list(found: Sequence[Job], arguments: Namespace, *, has_complained: bool) -> int:
    every = jobs.all_jobs()[0] if arguments.jobs else found
    standings, strangers = job_list.standings(every), job_list.strangers(every) if arguments.all_users else []
    if arguments.json:
        _print_json(found, standings, strangers)
    elif found or strangers:
        own = [*job_table.job_table(found, standings), job_table.totals(found)] if found else []
        others = [*([[]] if own else []), *job_table.stranger_table(strangers)] if strangers else []
        output.print_table(own + others, output.settings_from(arguments))
    elif not has_complained:
        output.say("there are no such jobs" if every else "there are no jobs; `gputui run --detach` starts one")
    if any(standing.waits_for == job_list.NO_RUNNER for standing in standings.values()):
        output.say("the queue's runner was killed, or the machine restarted. `gputui jobs retry waiting` goes on")
    if cut := [job.id for job in found if job.state == "vanished" and job.need]:
        numbers = job_table.numbers(ranges(cut))
        output.say(f"{_named(cut)} cut off, and may be unfinished. `gputui jobs retry {numbers}` starts afresh")
    return WELL
