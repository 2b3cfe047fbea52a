"""Opens the menu of actions for the card, process or job under the cursor."""

from typing import Literal

from textual.screen import Screen

from gputui.model.problem import REMEMBERED
from gputui.ui import keys
from gputui.ui.actions import targets
from gputui.ui.base_app import BaseApp

Subject = Literal["card", "process", "job", None]


def _card_menu(app: BaseApp) -> tuple[str, dict[str, object]]:
    if not (rows := [row for row in targets.rows(app) if row.device]) or any(row.host for row in rows):
        return "Actions", {"open": rows, "visit_host": True}
    cards = targets.cards(app)
    return targets.names(cards), {
        "open": app.page_name != "details",
        "page('why')": True,
        "launch": True,
        "queue": True,
        "reserve": True,
        "release": any(card.reservation for card in cards),
        **dict.fromkeys(("pause_process", "signal"), any(card.all_processes for card in cards)),
        "clear_faults": any(card.has(*REMEMBERED) for card in cards),
        **dict.fromkeys(("mask_menu", "mask", "stress", "check", "check_with_options", "label", "copy_settings"), True),
    }


def _job_menu(app: BaseApp) -> tuple[str, dict[str, object]]:
    jobs = app.state.job_targets
    title = f"{len(jobs)} jobs" if jobs[1:] else f"Job {jobs[0].id}" if jobs else "Jobs"
    return title, {
        "open": jobs and app.page_name == "jobs",
        "put_first": any(job.is_queued for job in jobs),
        **dict.fromkeys(("pause_jobs", "signal"), any(job.is_active for job in jobs)),
        **dict.fromkeys(("retry", "remove"), any(not job.is_active for job in jobs)),
        "queue": True,
        "filter": jobs,
    }


async def show(app: BaseApp, page: Screen[None], subject: Subject) -> None:
    from gputui.ui.dialogs.menu import Menu

    app.controls(to_act=False)
    title, applies = "Actions", dict[str, object]()  # by action, whether it makes sense for the row
    if subject in ("card", "job"):
        title, applies = (_card_menu if subject == "card" else _job_menu)(app)
    elif subject == "process" and (row := targets.process(app)):
        title = f"PID {row.process.pid}" if not row.members else title
        applies = {"open": app.page_name != "process", "pause_process": True, "signal": True, "page('why')": True}
    if subject in ("card", None):
        applies |= dict.fromkeys(("queue", "page('jobs')", "record", "stop_recording"), True)
    offered = {key.action: key for key in keys.offered(app.state.modes, app.page_name)}
    app.push_screen(Menu(title, page, [offered[action] for action in applies if applies[action] and action in offered]))
