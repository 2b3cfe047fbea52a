"""Starting and stopping a stress test."""

from functools import partial

from gputui.base import units
from gputui.base.errors import GputuiError
from gputui.base.text import join_and
from gputui.stress import candidates
from gputui.ui.actions import targets
from gputui.ui.base_app import BaseApp
from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption


async def toggle(app: BaseApp) -> None:
    """Stop the stress tests on the selected cards, or start one if none is running.

    On the stress page this stops every test. On the check page it stops the stress test that is part of the check.
    """
    controls, stops_all = app.controls(), app.page_name == "stress"
    rows = [] if app.page_name in ("stress", "check") else targets.rows(app)
    ids = {row.device.id for row in rows if row.device and not row.host}
    await app.background.finish_disk_work()  # an earlier key press may still be starting a test
    running = [run for run in app.work.runs if not run.verdict]
    stopping = [run for run in running if stops_all or any(c.id in ids and not c.verdict for c in run.devices)]
    if is_checking := app.page_name == "check" and app.work.check_progress:
        stopping = app.work.check_runs
    if stopping:
        for run in stopping:
            controls.stop_stress(run)
        app.show_message("Stopping the stress test.", "warning")
        return
    if is_checking or (app.work.check_progress and ids & app.work.checked_ids):
        raise GputuiError("The check is running, but has no stress test to stop right now.")
    choice = await targets.choice(app, targets.cards(app))

    async def start(*, force: bool) -> None:
        run = await app.background.in_disk_thread(partial(controls.start_stress, choice, force=force))
        others = [other for other in app.work.runs if not other.verdict and other.id != run.id]
        app.work = app.work._replace(runs=[*others, run])
        app.watcher.catch_up()

    warnings = {card.title: candidates.warnings_for(card) for card in choice.cards}
    if len(warnings) == 1 and not any(warnings.values()):
        await start(force=False)
        return
    body = [Paragraph(f"{title} {join_and(reasons)}.", "warning") for title, reasons in warnings.items() if reasons]
    duration = units.duration(controls.stress_duration_s)
    body.append(Paragraph(f"Run {targets.names(choice.cards)} at full load for {duration}?", "bold"))
    confirmed = partial(start, force=any(map(candidates.why_busy, choice.cards)))
    app.push_screen(Question("Stress test", body, [QuestionOption(("y", "enter"), "start", confirmed)]))
