"""Steering the selected jobs, or else the job under the cursor."""

from collections.abc import Callable, Sequence
from functools import partial

from gputui.base.errors import GputuiError
from gputui.base.text import count, printable, ranges
from gputui.controls.jobs import Report
from gputui.jobs import differences
from gputui.jobs.state import Job
from gputui.render import job_table
from gputui.render.lines import clipped, clipped_at_word
from gputui.ui.base_app import BaseApp
from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption
from gputui.ui.state import LogView

Act = Callable[[Sequence[Job], Report], None]


def _targets(app: BaseApp, applies: Callable[[Job], object], refusal: str) -> list[Job]:
    if not (jobs := [job for job in app.state.job_targets if applies(job)]):
        raise GputuiError(refusal if app.work.jobs else "There is no job here.")
    return jobs


def _describe(jobs: list[Job]) -> str:
    command = clipped_at_word(printable(jobs[0].command.difference or differences.text_of(jobs[0].command)), 40)
    ids = clipped(job_table.numbers(ranges(job.id for job in jobs)), 60)
    return f"{count(len(jobs), 'job')} ({ids})" if jobs[1:] else f"job {jobs[0].id} ({command})"


async def _apply(app: BaseApp, jobs: list[Job], act: Act, outcome: str) -> None:
    """Call `act` on the jobs. Unless it has messages of its own, report that they are now `outcome`."""
    messages: list[str] = []

    def report(text: str) -> None:
        messages.append(text)
        app.report_from_thread(text)

    try:
        await app.background.in_thread(partial(act, jobs, report), blocks_exit=True)
    finally:
        await app.watcher.wait_for_fresh_state()
    if not messages:
        app.show_message(f"{count(len(jobs), 'job')} are {outcome}." if jobs[1:] else f"Job {jobs[0].id} is {outcome}.")
    app.view = app.view._replace(selected_jobs=frozenset())


def _confirm(app: BaseApp, verb: str, question: str, jobs: list[Job], act: Act, outcome: str) -> None:
    answer = QuestionOption(("y", "enter"), verb, partial(_apply, app, jobs, act, outcome))
    app.push_screen(Question(verb.capitalize(), [Paragraph(question)], [answer]))


async def put_first(app: BaseApp) -> None:
    act = app.controls().jobs.put_first
    jobs = _targets(app, lambda job: job.is_queued, "Only a waiting job can move to the front.")
    await _apply(app, jobs, act, "first in your queue")


async def toggle_pause(app: BaseApp) -> None:
    """Resume the jobs if all are paused, or else pause them. For a job that waits to resume, that calls it off."""
    controls, jobs = app.controls().jobs, _targets(app, lambda job: job.is_active, "That job has ended.")
    if all(job.paused and not job.resumer for job in jobs):
        await _apply(app, jobs, controls.resume, "resumed")
    elif all(job.is_queued or job.paused for job in jobs):
        await _apply(app, jobs, controls.pause, "paused, and will not start until you press P again")
    else:
        effect = "Nothing is lost, but its card may go to the next job, and it can resume only on that same card."
        _confirm(app, "pause", f"Pause {_describe(jobs)}? {effect}", jobs, controls.pause, "paused")


async def stop(app: BaseApp) -> None:
    act, jobs = app.controls().jobs.stop, _targets(app, lambda job: job.is_active, "That job is not running.")
    question = f"Stop {_describe(jobs)} and every process that {'they' if jobs[1:] else 'it'} started?"
    if all(job.is_queued for job in jobs):
        question = f"Take {_describe(jobs)} out of the queue?"
    _confirm(app, "stop", question, jobs, act, "stopped")


async def retry(app: BaseApp) -> None:
    """Ask for confirmation, then rerun the selected jobs. For a waiting job, this restarts a dead job scheduler."""
    act = app.controls().jobs.retry
    jobs = _targets(app, lambda job: job.is_queued or not job.is_active, "That job has not ended.")
    if all(job.submission.request.wants_free_cards for job in jobs):
        _confirm(app, "retry", f"Put {_describe(jobs)} in the queue?", jobs, act, "in the queue")
    else:
        question = f"Run {_describe(jobs)} again? A job that did not use the queue starts at once, even on busy cards."
        _confirm(app, "retry", question, jobs, act, "going to run again")


async def remove(app: BaseApp) -> None:
    controls = app.controls().jobs
    jobs = _targets(app, lambda job: not job.is_active, "Only a job that has ended can be removed. K stops a job.")
    listed, cursor = app.work.jobs, app.state.job_cursor
    neighbor = next((job.id for job in (*listed[cursor:], *listed[cursor::-1]) if job not in jobs), None)

    async def confirmed() -> None:
        if app.page_name == "job":
            app.show_page("jobs")
        app.view = app.view._replace(job=neighbor, log=LogView())
        await _apply(app, jobs, controls.remove, "removed")

    question = f"Remove {_describe(jobs)} and delete {'their logs' if jobs[1:] else 'its log'}? This cannot be undone."
    app.push_screen(Question("Remove", [Paragraph(question)], [QuestionOption(("y",), "remove", confirmed)]))
