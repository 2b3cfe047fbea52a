"""Launches a program on the selected cards, or copies the environment variables that select those cards."""

from functools import partial
from typing import TYPE_CHECKING

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.base.text import count, printable
from gputui.controls.base import Preview
from gputui.jobs import differences
from gputui.jobs.state import Command
from gputui.launch.request import Request
from gputui.model.device import Device
from gputui.ui.actions import targets
from gputui.ui.base_app import BaseApp
from gputui.ui.dialogs.prompt import Prompt
from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption
from gputui.ui.state import LogView

if TYPE_CHECKING:
    from gputui.masking.plan import Choice

MAX_HISTORY_LINES = 3
QUEUE, ANYWHERE = "queue for these cards", "queue for any free cards"
OPTIONS: tuple[tuple[str, ...], ...] = ((), ("verify",), ("isolate",), ("verify", "isolate"), (QUEUE,), (ANYWHERE,))


def _field(name: str, text: str, style: str = "") -> Paragraph:
    return Paragraph(text, style, f"{name:<9}")


def _describe_preview(choice: "Choice", preview: Preview) -> list[Paragraph]:
    """Describe which cards the program would see, which are hidden, and which variables are set."""
    fenced, chosen = {card.id for card in preview.fenced}, {card.id for card in choice.cards}
    hidden = [
        f"{card.index} (no device nodes)" if card.id in fenced else str(card.index)
        for card in choice.devices
        if card.is_card and card.id not in chosen
    ]
    reachable = ", ".join(str(card.index) for card in preview.reachable)
    vulkan_warning = f"A Vulkan program may still use GPU {reachable}. To prevent that, press Tab to add --isolate."
    return [
        _field("Sees", ", ".join(card.title for card in choice.cards), "good"),
        *(_field("", warning, "warning") for warning in preview.warnings),
        _field("Hidden", ", ".join(hidden) or "none"),
        *([_field("", vulkan_warning, "warning")] if reachable else []),
        _field("Settings", " ".join(f"{name}={value}" for name, value in preview.variables.items()), "muted"),
    ]


class LaunchDialog(Prompt):
    def __init__(self, cards: list[Device]) -> None:
        answers = [
            QuestionOption(("enter",), "launch", self._launch, closes=False),
            QuestionOption(("tab",), "options", self._next_options, closes=False),
        ]
        super().__init__(f"Launch on {targets.names(cards)}", "$ ", answers)
        self._cards, self._options = cards, OPTIONS[0]
        self.previews: dict[bool, list[Paragraph]] = {}  # keyed by whether --isolate is on

    def show(self) -> None:
        anywhere = [_field("Sees", f"{count(len(self._cards), 'card')} that the queue chooses", "good")]
        recent = enumerate(self.history[:MAX_HISTORY_LINES])
        self.body.update(
            [
                *(anywhere if ANYWHERE in self._options else self.previews.get("isolate" in self._options, ())),
                _field("Options", ", ".join(["detached", *self._options])),
                _field("", "For a batch file, retries or limits, press Esc, J and x.", "muted"),
                *(_field("" if at else "History", text, "muted") for at, text in recent),
            ]
        )

    def _next_options(self) -> None:
        self._options = OPTIONS[(OPTIONS.index(self._options) + 1) % len(OPTIONS)]
        self.show()

    async def _launch(self) -> None:
        if not self.text.strip():
            raise GputuiError("Type a command, or press Esc.")
        gpus = ",".join(card.id for card in self._cards)
        request = Request((), gpus, verify="verify" in self._options, isolate="isolate" in self._options)
        if {QUEUE, ANYWHERE} & set(self._options):
            request = replace(request, gpus=gpus if QUEUE in self._options else None, count=len(self._cards), wait=True)
        command = await self.app.background.in_disk_thread(partial(self.app.controls().jobs.command, self.text))
        if self.close():  # Esc or a second Enter may have closed it while the disk was slow
            self.app.background.spawn(_start(self.app, request, command))


async def _start(app: BaseApp, request: Request, command: Command) -> None:
    await app.background.finish_disk_work()  # a mask from an earlier key must be saved first
    (id,) = await app.background.in_thread(partial(app.controls().jobs.submit, request, [command]), blocks_exit=True)
    app.work, app.view = app.work._replace(launched=id), app.view._replace(job=id, log=LogView())
    app.watcher.catch_up()


async def ask(app: BaseApp) -> None:
    """Open the launch dialog, then fill in its preview and command history.

    The dialog opens before any file is read, so that a command typed ahead is never interpreted as dashboard keys.
    """
    controls, cards = app.controls(), targets.cards(app)
    app.push_screen(dialog := LaunchDialog(cards))
    try:
        choice = await targets.choice(app, cards)
    except GputuiError:
        if app.screen is dialog and not dialog.text:
            dialog.dismiss()
        raise
    commands = map(differences.text_of, await app.background.in_disk_thread(controls.jobs.earlier_commands))
    dialog.history = [command for command in dict.fromkeys(commands) if printable(command) == command]

    def previews() -> dict[bool, list[Paragraph]]:
        return {
            isolate: _describe_preview(choice, controls.preview(choice, isolate=isolate)) for isolate in (False, True)
        }

    async def load_previews() -> None:  # in the background, since a preview may have to load Vulkan
        dialog.previews = await app.background.in_thread(previews)
        dialog.call_later(dialog.show)

    dialog.call_later(dialog.show)
    app.background.spawn(load_previews())


async def copy(app: BaseApp) -> None:
    """Copy to the clipboard, and show, the environment variables that limit a program to the selected cards."""
    controls = app.controls(to_act=False)
    choice = await targets.choice(app, targets.cards(app))
    line = await app.background.in_thread(partial(controls.settings_line, choice))
    app.copy_to_clipboard(line)
    caution = (
        [Paragraph("These variables cannot enforce a hard mask; use `gputui run`.", "warning")]
        if choice.fenced()
        else []
    )
    if not app.screen.is_modal:
        app.push_screen(
            Question(f"Copied the variables for {targets.names(choice.cards)}", [Paragraph(line), *caution])
        )
