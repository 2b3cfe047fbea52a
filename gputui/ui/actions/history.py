"""Playing back the history, reading the usage report, and starting or stopping the recorder."""

import time
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from gputui.base import clock
from gputui.base.errors import GputuiError
from gputui.base.text import sentence
from gputui.feeds.feed import Update
from gputui.feeds.replay import ReplayFeed
from gputui.history import files
from gputui.model.snapshot import Event
from gputui.system import SYSTEM
from gputui.ui.base_app import BaseApp
from gputui.ui.state import Fleet

if TYPE_CHECKING:
    from gputui.history.usage import By, Usage

NO_HISTORY = "There is no history yet. Press H to start recording, or run `gputui record --detach`."
SYSTEM_RECORDER = "The recorder is the one for all users. `sudo gputui record --system --stop` stops it."
NOT_LOCAL = "The history is available only for this machine's own cards."


async def ask_for_time(app: BaseApp) -> None:
    from gputui.base import times
    from gputui.ui.dialogs.prompt import Prompt
    from gputui.ui.dialogs.question import Paragraph, QuestionOption

    async def go() -> None:
        feed = app.feeds[0]  # in a recording, 03:00 means the last 03:00 that it has, and not today's
        now = datetime.fromtimestamp(feed.end_s) if isinstance(feed, ReplayFeed) and not feed.has_history else None
        await go_to(app, times.parse_at_s(prompt.text, now))
        prompt.close()

    if not {"history", "replay"} & app.state.modes:
        raise GputuiError(NOT_LOCAL)
    if "history" in app.state.modes and not await app.background.in_thread(files.existing):
        raise GputuiError(NO_HISTORY)
    hint = Paragraph("Such as 03:00, yesterday 3am, fri 17:00, or 2h for two hours ago.", "muted")
    app.push_screen(
        prompt := Prompt("Go to a time", "When: ", [QuestionOption(("enter",), "go", go, closes=False)], body=[hint])
    )


async def go_to_event(app: BaseApp, event: Event) -> None:
    if "replay" not in app.state.modes and ("history" not in app.state.modes or event.host != SYSTEM.host_name()):
        raise GputuiError(NOT_LOCAL)
    await go_to(app, clock.epoch_s(event.time))
    app.view = app.view._replace(card=(0, event.device) if event.device else app.view.card)
    app.show_page("overview")


async def go_to(app: BaseApp, at_s: float) -> None:
    """Play back the history or the open recording from `at_s`, in epoch seconds.

    Live monitoring and alerts continue.
    """
    from gputui.feeds.history_playback import HistoryFeed, HistoryPlayback
    from gputui.history.archive import Archive, NoHistoryError

    if isinstance(first := app.feeds[0], ReplayFeed) and not first.has_history:
        first.go_to(at_s)
        return
    try:
        feed = await app.background.in_thread(lambda: HistoryFeed(HistoryPlayback(Archive(), at_s)))
    except NoHistoryError:
        raise GputuiError(NO_HISTORY) from None

    fleet = Fleet.of(1, feed.interval_s)

    def show(update: Update) -> None:
        nonlocal fleet
        if app.playback_feed is feed:
            is_first = fleet.snapshots[0] is None
            app.playback_fleet = fleet = fleet.with_update(0, update)._replace(event_count=app.view.seen_events)
            if is_first and app.page_name in ("usage", "jobs", "job", "stress", "check", "doctor"):
                app.show_page("overview")

    if app.playback_feed:
        app.playback_feed.close()
    app.playback_feed, call_soon = feed, app.background.call_soon
    feed.start(lambda update: call_soon(partial(show, update)), lambda text: call_soon(partial(app.report_error, text)))


def return_to_live(app: BaseApp) -> None:
    if app.playback_feed:
        app.playback_feed.close()
    app.playback_feed = app.playback_fleet = None


async def read_usage(app: BaseApp, days: int, by: "By") -> "Usage | str":
    """Return the usage over the last `days` days, or a message that says why it is unavailable."""

    def read() -> "Usage | str":
        from gputui.history import usage
        from gputui.history.archive import Archive, NoHistoryError

        try:
            return usage.summarize(Archive(), time.time() - days * 86400, None, by)
        except GputuiError as error:
            return NO_HISTORY if isinstance(error, NoHistoryError) else sentence(str(error))

    return await app.background.in_thread(read) if "history" in app.state.modes else NOT_LOCAL


async def record(app: BaseApp) -> None:
    """Start the history recorder, unless the system-wide recorder is running."""

    def start() -> str:
        from gputui.history import control

        if files.recorder(files.SYSTEM_FILE):
            return "the history is already being recorded for all users"
        return " ".join(filter(None, [control.start(files.own_file()), SYSTEM.detachment().warning]))

    app.controls()
    if "history" not in app.state.modes:
        raise GputuiError(NOT_LOCAL)
    app.show_message(sentence(await app.background.in_thread(start)))


async def stop_recording(app: BaseApp) -> None:
    from gputui.history import control
    from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption

    async def stop() -> None:
        app.show_message(sentence(await app.background.in_thread(lambda: control.stop(files.own_file()))))

    app.controls()
    if not await app.background.in_thread(lambda: files.recorder(files.own_file())):
        is_shared = await app.background.in_thread(partial(files.recorder, files.SYSTEM_FILE))
        raise GputuiError(SYSTEM_RECORDER if is_shared else "Nothing is recording the history.")
    question = Paragraph("Stop recording? The history so far is kept, but the recorder's alerts end too.")
    app.push_screen(Question("Stop the recorder", [question], [QuestionOption(("y", "enter"), "stop", stop)]))
