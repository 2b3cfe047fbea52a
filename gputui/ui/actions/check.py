"""Starts an acceptance test (`gputui check`) from the dashboard, and shows its result."""

from functools import partial
from typing import cast, get_args

from gputui.base.errors import GputuiError
from gputui.base.text import join_and
from gputui.check import expectation
from gputui.check.findings import Level
from gputui.controls.base import CheckRequest
from gputui.model.device import Device
from gputui.store import storage
from gputui.stress import candidates
from gputui.ui.actions import targets
from gputui.ui.base_app import BaseApp
from gputui.ui.dialogs.form import Field, Form
from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption

LEVEL = Field("Level", "standard (two minutes); or quick (no load), or long (half an hour)")
EXPECTED = Field("Expect", "any model; or one such as H100 SXM, or RTX 3060 12GB")
REPORT = Field("Report", "none; or an HTML file to write")
LOADS = {"standard": "for up to two minutes", "long": "for half an hour"}


async def show_or_start(app: BaseApp) -> None:
    """Open or close the check page if a check is running or has covered the selected cards, or else start a check."""
    app.controls()
    if app.page_name == "check":
        app.show_page("overview")
        return
    last, shows_cards = app.work.check, app.page_name in ("overview", "details")
    ids = {card.id for card in targets.cards(app)} if shows_cards or not (last or app.work.check_progress) else set()
    if app.work.check_progress or (last and ids <= {card.id for card in last.devices}):
        app.show_page("check")
    else:
        await _ask(app, targets.cards(app), CheckRequest())


async def again(app: BaseApp) -> None:
    """Offer to repeat the latest check."""
    cards = [card for card in app.fleet.local_devices if card.id in app.work.checked_ids]
    await _ask(app, cards, app.work.check_request, always_asks=True)


def _level(text: str) -> Level:
    for level in get_args(Level):
        if level == text.lower():
            return cast(Level, level)
    raise GputuiError(f"expected quick, standard or long, not {text[:40]!r}")


async def ask_for_options(app: BaseApp) -> None:
    app.controls()
    cards = targets.cards(app)

    async def submit(form: Form) -> None:
        level, expected = form.parsed(LEVEL, _level) or "standard", form.parsed(EXPECTED, expectation.parse)
        request = CheckRequest(level, expected, form.parsed(REPORT, storage.report_path))
        _require_possible(app, cards)
        if form.close():
            await _ask(app, cards, request)

    intro = "The check tells whether a card is what it claims to be, and whether it works."
    app.push_screen(Form(f"Check {targets.names(cards)}", intro, (LEVEL, EXPECTED, REPORT), "check", submit))


def _require_possible(app: BaseApp, cards: list[Device]) -> None:
    app.controls()
    if app.work.check_progress:
        raise GputuiError("A check is already running. Press s to stop its stress test.")
    if not cards:
        raise GputuiError("The cards of that check are gone.")
    if masked := next((card for card in cards if card.mask), None):
        raise GputuiError(f"{masked.title} is masked. Press m to unmask it.")


async def _ask(app: BaseApp, cards: list[Device], request: CheckRequest, *, always_asks: bool = False) -> None:
    """Start an acceptance test of the cards.

    Ask for confirmation, unless the test adds no load, or is of one unused card and would replace no earlier result.
    """
    _require_possible(app, cards)
    start = partial(_start, app, cards, request._replace(force=any(map(candidates.why_busy, cards))))
    warnings = [
        Paragraph(f"{card.title} {join_and(reasons)}.", "warning")
        for card in cards
        if (reasons := candidates.warnings_for(card))
    ]
    if request.level in LOADS and (warnings or cards[1:] or app.work.check or always_asks):
        question = Paragraph(f"Check {targets.names(cards)}, under full load, {LOADS[request.level]}?", "bold")
        app.push_screen(Question("Check", [*warnings, question], [QuestionOption(("y", "enter"), "start", start)]))
    else:
        await start()


async def _start(app: BaseApp, cards: list[Device], request: CheckRequest) -> None:
    def show(step: str | None) -> None:
        app.work = app.work._replace(check_progress=step)

    def progress(step: str) -> None:
        app.background.call_soon(partial(show, step))

    async def run_check() -> None:
        try:
            result = await app.background.in_thread(partial(app.controls().check, cards, progress, request))
            app.work = app.work._replace(check=result)
            if app.page_name != "check":
                app.show_message(
                    f"The check has finished with the verdict {result.verdict}. Press A to see the result."
                )
            if request.report:
                await app.background.in_disk_thread(partial(app.controls().write_report, result, request.report))
                app.show_message(f"The verdict is {result.verdict}, and the report is in {request.report}.")
        finally:
            app.background.call_soon(partial(show, None))

    app.work = app.work._replace(
        check=None, check_progress="Starting", check_request=request, checked_ids=frozenset(card.id for card in cards)
    )
    app.background.spawn(run_check())
    app.background.call_soon(partial(app.show_page, "check"))  # once the question has closed
