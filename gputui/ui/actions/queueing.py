"""Queues a command, or each line of a batch file, for whichever cards become free."""

from functools import partial

from gputui.base import units
from gputui.base.errors import GputuiError
from gputui.base.text import count
from gputui.jobs import selection
from gputui.launch.request import Request
from gputui.ui.base_app import BaseApp
from gputui.ui.dialogs.form import Field, Form
from gputui.ui.dialogs.question import Paragraph
from gputui.ui.state import LogView

INTRO = "Each job waits for free cards, runs in the folder where you started gputui, and goes on after you quit."
COMMAND = Field("Command", "a line for bash; or leave it empty and give a file")
BATCH = Field("Batch file", "a file with one command on each line")
NAME = Field("Name", "none")
CARD_COUNT = Field("Cards per job", "1")
RETRIES = Field("Retries", "0")
TIME_LIMIT = Field("Time limit", "none; for example 8h")
STALL_LIMIT = Field("Stall limit", "none; 30m stops a job after that long without progress")


def _parse_limit_s(text: str) -> float:
    if text.replace(".", "", 1).isdecimal():  # on the command line this means seconds, which few would expect here
        raise GputuiError(f"add a unit, as in {text}m or {text}h")
    return units.parse_time_s(text)


async def _submit(app: BaseApp, form: Form) -> None:
    controls = app.controls().jobs
    if bool(line := form.text(COMMAND)) == bool(path := form.text(BATCH)):
        raise GputuiError(
            "Give either a command or a batch file, not both." if line else "Give a command or a batch file."
        )
    form.parsed(NAME, selection.check_name)
    request = Request(
        (),
        count=form.parsed(CARD_COUNT, units.parse_count) or 1,
        wait=True,
        retries=form.parsed(RETRIES, units.parse_retries) or 0,
        time_limit_s=form.parsed(TIME_LIMIT, _parse_limit_s),
        stall_limit_s=form.parsed(STALL_LIMIT, _parse_limit_s),
    )
    commands = await app.background.in_thread(lambda: [controls.command(line)] if line else controls.batch(path))
    if app.screen is not form:  # the user has closed it meanwhile
        return
    await app.background.finish_disk_work()  # a mask from an earlier key must be saved first
    form.body.update([Paragraph(f"Queueing {count(len(commands), 'job')}…", "accent")])
    try:
        submit = partial(controls.submit, request, commands, form.text(NAME) or None)
        ids = await app.background.in_thread(submit, blocks_exit=True)
    finally:
        form.body.update([Paragraph(INTRO, "muted")])
    app.view = app.view._replace(job=ids[0], job_filter="", log=LogView())
    if form.close():
        app.show_page("jobs")
    app.show_message(f"Queued jobs {ids[0]}-{ids[-1]}." if ids[1:] else f"Queued job {ids[0]}.")


async def ask(app: BaseApp) -> None:
    app.controls()
    fields = COMMAND, BATCH, NAME, CARD_COUNT, RETRIES, TIME_LIMIT, STALL_LIMIT
    app.push_screen(Form("Queue jobs", INTRO, fields, "queue", partial(_submit, app)))
