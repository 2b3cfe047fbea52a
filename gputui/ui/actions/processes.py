"""Sending a signal to a process, and pausing or resuming it."""

import signal
from functools import partial

from gputui.base.errors import GputuiError
from gputui.launch import signals
from gputui.model.readings import Process
from gputui.ui.actions import targets
from gputui.ui.base_app import BaseApp
from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption

PAUSE_EFFECT = "Its GPU memory moves into RAM where the driver can do that, and nothing is lost."
SIGNALS = {"SIGTERM": ("y", "enter"), "SIGINT": ("i",), "SIGKILL": ("9",)}


def _target(app: BaseApp, verb: str, *, is_chosen: bool) -> Process | None:
    """Return the process under the cursor if `is_chosen`, or else the only process on the selected cards.

    If those cards have several, open the process page and return None.
    """
    app.controls()
    row = targets.process(app)
    if not is_chosen:
        cards = {one.key for one in targets.rows(app)}
        found = [one for one in app.state.processes if (one.host, one.device.id) in cards and not one.members]
        row = found[0] if found else None
        if found[1:]:
            app.view = app.view._replace(process=found[0].key)
            app.show_page("processes")
            app.show_message(
                f"Move the cursor to the process to {verb}, and press {'K' if verb == 'signal' else '.'} again."
            )
            return None
    if row is None or row.members:
        raise GputuiError("Move the cursor to a single process first." if row else f"There is no process to {verb}.")
    if row.host:
        raise GputuiError(targets.REMOTE_IS_READ_ONLY)
    signals.check(row.process)
    return row.process


async def ask_to_pause(app: BaseApp, *, is_chosen: bool) -> None:
    if not (process := _target(app, "pause or resume", is_chosen=is_chosen)):
        return
    verb = "resume" if process.paused_since else "pause"

    async def act() -> None:
        change = partial(app.controls().set_paused, process, app.report_from_thread, paused=verb == "pause")
        app.show_message(f"{'Pausing' if verb == 'pause' else 'Resuming'} PID {process.pid}…")
        await app.background.in_thread(change, blocks_exit=True)
        app.controls().refresh()

    body = [Paragraph(f"{verb.capitalize()} PID {process.pid} of {process.user}? {process.command or process.name}")]
    body += [] if process.paused_since else [Paragraph(PAUSE_EFFECT, "muted")]
    app.push_screen(Question(verb.capitalize(), body, [QuestionOption(("y", "enter"), verb, act)]))


async def ask_for_signal(app: BaseApp, *, is_chosen: bool) -> None:
    if not (process := _target(app, "signal", is_chosen=is_chosen)):
        return
    answers = [
        QuestionOption(keys, name, partial(_send, app, process, signal.Signals[name]))
        for name, keys in SIGNALS.items()
        if hasattr(signal, name)
    ]
    question = f"Signal PID {process.pid} of {process.user}? {process.command or process.name}"
    app.push_screen(Question("Signal", [Paragraph(question)], answers))


async def _send(app: BaseApp, process: Process, number: signal.Signals) -> None:
    await app.background.in_thread(partial(app.controls().signal, process, number))
    app.show_message(f"Sent {number.name} to {process.name} (PID {process.pid}).")
