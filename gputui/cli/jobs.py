"""The `jobs` command, with the actions that change jobs."""

from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from gputui.base.errors import SUCCESS, GputuiError
from gputui.base.text import ranges
from gputui.cli import job_listing, job_logs, output
from gputui.cli.job_listing import named
from gputui.jobs import selection
from gputui.jobs.catalog import Catalog
from gputui.jobs.selection import JobSelection
from gputui.render import job_table
from gputui.store import config

if TYPE_CHECKING:
    from gputui.jobs.steering import Outcome

ACTIONS_BY_FLAG = {"tail": ("log", "show"), "force": ("retry", "remove"), "brief": ("list",)}


def main(arguments: Namespace) -> int:
    action, text = arguments.action, " ".join(arguments.jobs)
    if not text and action not in ("list", "wait"):
        raise GputuiError(f"say which job, as in `gputui jobs {action} 1`")
    if arguments.all_users and action != "list":
        raise GputuiError(f"--all-users only lists jobs. `jobs {action}` acts on your own, so leave that flag out")
    for flag, actions in ACTIONS_BY_FLAG.items():
        if getattr(arguments, flag) and action not in actions:
            raise GputuiError(f"--{flag} is for `jobs {'` and `jobs '.join(actions)}`")
    catalog = Catalog(only_this_machine=arguments.brief)
    try:
        chosen = selection.select(catalog, text) if text else None
        if chosen is None:
            return (job_listing.wait if action == "wait" else job_listing.list_jobs)(catalog, None, arguments)
        return ACTIONS[action](catalog, chosen, arguments)
    finally:
        for error in catalog.errors.values():
            output.print_message(error)


def _report(outcome: "Outcome", chosen: JobSelection, done: str, needed: str) -> int:
    """Print which jobs an action such as `stop` changed. Raise if the user named one job and nothing changed."""
    for remark in outcome.remarks:
        output.print_message(remark)
    if outcome.ids:
        output.print_message(f"{named(outcome.ids)} {done}")
    outcome.raise_if_refused()
    if not outcome.ids and len(chosen.ids) == 1 and chosen.numbered:
        raise GputuiError(f"job {chosen.ids[0]} is not {needed}")
    if not outcome.ids:
        output.print_message(f"none of those jobs is {needed}")
    return SUCCESS


def _skip(ids: list[int], why: str, chosen: JobSelection, outcome: "Outcome") -> None:
    """Print why these jobs are skipped, or record the reason as an error if the user named one of them by number."""
    if chosen.numbered.intersection(ids):
        outcome.refusals.append(f"{named(ids)} {why}")
    else:
        output.print_message(f"{named(ids)} {why}")


def _stop(catalog: Catalog, chosen: JobSelection, _: Namespace) -> int:
    from gputui.cli.pause import activity_display
    from gputui.jobs import stopping

    with activity_display("interrupted. The jobs may still be ending; run the command again to make sure") as display:
        outcome = stopping.stop(catalog, catalog.load(chosen.ids), display.show)
    return _report(outcome, chosen, "stopped", "running or waiting")


def _first(catalog: Catalog, chosen: JobSelection, _: Namespace) -> int:
    from gputui.jobs import steering

    return _report(steering.put_first(catalog, catalog.load(chosen.ids)), chosen, "first in your queue", "waiting")


def _pause_or_resume(catalog: Catalog, chosen: JobSelection, arguments: Namespace) -> int:
    from gputui.cli.pause import pause_control

    is_pause = arguments.action == "pause"
    with pause_control(arguments) as control:
        outcome = (control.pause_jobs if is_pause else control.resume_jobs)(catalog, catalog.load(chosen.ids))
    if outcome.ids or outcome.refusals or not control.handled_ids:
        _report(outcome, chosen, *(("paused", "running or waiting") if is_pause else ("resumed", "paused")))
    return control.status


def _remove(catalog: Catalog, chosen: JobSelection, arguments: Namespace) -> int:
    from gputui.jobs import steering

    outcome = steering.remove(catalog, jobs := catalog.load(chosen.ids), force=arguments.force)
    if active := [job.id for job in jobs if job.is_active and job.id not in outcome.ids]:
        _skip(active, "running, paused or waiting, and only a job that has ended can be removed", chosen, outcome)
    return _report(outcome, chosen, "removed, along with the logs", "finished")


def _retry(catalog: Catalog, chosen: JobSelection, arguments: Namespace) -> int:
    """Queue failed jobs again. A job that succeeded runs again only if the user gave its number."""
    from gputui.jobs import steering, submit

    submit.require_surviving_logout(config.load_or_default(output.print_message))
    jobs = [job for job in catalog.load(chosen.ids) if job.has_failed or job.is_queued or job.id in chosen.numbered]
    outcome = steering.retry(catalog, jobs, force=arguments.force)
    queued = set(outcome.ids)
    for remark in outcome.remarks:
        output.print_message(remark)
    at_once = [job.id for job in jobs if job.id in queued and not job.submission.request.wants_free_cards]
    if waiting := sorted(queued.difference(at_once)):
        output.print_message(f"{named(waiting)} in the queue")
    if at_once:
        output.print_message(
            f"{named(at_once)} starting again; like the first attempt, this does not wait for free cards"
        )
    if left_behind := steering.failed_dependents(catalog, outcome.ids):
        numbers = job_table.numbers(ranges(left_behind))
        output.print_message(
            f"{named(left_behind)} set to run --after the retried jobs, but not queued; "
            f"run `gputui jobs retry {numbers}`"
        )
    if running := [job.id for job in jobs if job.id not in queued and job.is_active and not outcome.refusals]:
        _skip(running, "still running or paused, and must be stopped first", chosen, outcome)
    outcome.raise_if_refused()
    if not queued and (waiting := [job.id for job in jobs if job.is_queued]):
        output.print_message(f"{named(waiting)} in the queue already")
    elif not queued:
        output.print_message(
            "none of those jobs has failed, so nothing is retried; to repeat one that succeeded, give its own number"
        )
    return SUCCESS


ACTIONS: dict[str, Callable[[Catalog, JobSelection, Namespace], int]] = {
    "list": job_listing.list_jobs,
    "show": job_listing.show,
    "wait": job_listing.wait,
    "log": job_logs.log,
    "stop": _stop,
    "retry": _retry,
    "first": _first,
    "pause": _pause_or_resume,
    "resume": _pause_or_resume,
    "remove": _remove,
}
