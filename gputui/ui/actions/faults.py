"""Clearing the recorded faults of a repaired card."""

from functools import partial

from gputui.base.errors import GputuiError
from gputui.model.problem import REMEMBERED
from gputui.ui.actions import targets
from gputui.ui.base_app import BaseApp
from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption


async def ask_to_clear(app: BaseApp) -> None:
    controls = app.controls()
    if not (cards := [card for card in targets.cards(app) if card.has(*REMEMBERED)]):
        raise GputuiError("That card has no recorded fault.")

    async def clear() -> None:
        await app.background.in_disk_thread(partial(controls.clear_faults, cards, app.fleet.local_devices))
        controls.refresh()
        app.show_message(f"Cleared the recorded faults of {targets.names(cards)}.")

    problems = ((card, problem) for card in cards for problem in card.problems if problem.code in REMEMBERED)
    body = [Paragraph(f"GPU {card.index}: {problem.detail}", "warning") for card, problem in problems]
    body.append(Paragraph("Clear these only after a repair, since jobs will then use the card again."))
    app.push_screen(Question("Clear faults", body, [QuestionOption(("y",), "clear", clear)]))
