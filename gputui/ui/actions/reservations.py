"""Reserving cards, and ending their reservations."""

import time
from functools import partial

from gputui.base.errors import GputuiError
from gputui.base.text import printable, sentence
from gputui.controls.base import ReservationRequest
from gputui.launch import reserving
from gputui.model.availability import describe_reservation
from gputui.model.device import Device
from gputui.ui.actions import targets
from gputui.ui.base_app import BaseApp
from gputui.ui.dialogs.form import Field, Form
from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption

INTRO = "Other users' queued jobs stay off a reserved card. Programs that are running there go on."
END = Field("How long", "24h; or a length such as 8h, or an end such as fri 17:00")
REASON = Field("Reason", "none; all users can read it")
OWNER = Field("For user", "you")


def _report(app: BaseApp, messages: list[str]) -> None:
    app.controls().refresh()
    app.show_message(" ".join(sentence(f"GPU {message}") for message in messages))


async def _reserve(app: BaseApp, cards: list[Device], form: Form) -> None:
    until_s = form.parsed(END, reserving.parse_end_s) or time.time() + reserving.DEFAULT_DURATION_S
    request = ReservationRequest(until_s, form.parsed(REASON, printable), form.text(OWNER) or None)
    messages = await app.background.in_disk_thread(
        partial(app.controls().reserve, cards, app.fleet.local_devices, request)
    )
    form.close()
    _report(app, messages)


async def ask(app: BaseApp) -> None:
    app.controls()
    cards = targets.cards(app)
    if other := next((card for card in cards if not card.is_maskable), None):
        raise GputuiError(f"{other.title} cannot be reserved.")
    title = f"Reserve {targets.names(cards)}"
    app.push_screen(Form(title, INTRO, (END, REASON, OWNER), "reserve", partial(_reserve, app, cards)))


async def release(app: BaseApp) -> None:
    controls = app.controls()
    if not (cards := [card for card in targets.cards(app) if card.reservation]):
        raise GputuiError("That card is not reserved.")

    async def confirmed() -> None:
        _report(app, await app.background.in_disk_thread(partial(controls.release, cards, app.fleet.local_devices)))

    body = [
        Paragraph(f"GPU {card.index} is {describe_reservation(card.reservation)}.")
        for card in cards
        if card.reservation
    ]
    app.push_screen(Question("End the reservation", body, [QuestionOption(("y", "enter"), "release", confirmed)]))
