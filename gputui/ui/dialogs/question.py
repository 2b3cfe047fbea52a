"""A dialog with some text, and a button and a key for each answer."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.widgets import Button

from gputui.render.lines import Line, with_ellipsis, wrapped
from gputui.ui import keys
from gputui.ui.base_app import BaseApp
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.state import DashboardState
from gputui.ui.widgets.panel import Panel

MAX_PARAGRAPH_LINES = 8  # longer paragraphs are cut off


class Paragraph(NamedTuple):
    text: str
    style: str = ""
    lead: str = ""  # a prefix for the first line; later lines are indented by its width


class QuestionOption(NamedTuple):
    keys: tuple[str, ...]  # the button shows the first key
    label: str
    act: Callable[[], Awaitable[object] | None]  # if this raises, the dialog stays open for a correction
    closes: bool = True


class Paragraphs(Panel):
    def __init__(self, paragraphs: Sequence[Paragraph] = ()) -> None:
        super().__init__()
        self._paragraphs = paragraphs

    def update(self, paragraphs: Sequence[Paragraph]) -> None:
        if paragraphs != self._paragraphs:
            self._paragraphs = paragraphs
            self.redraw()
            self.refresh(layout=True)

    def _lines(self, width: int) -> list[Line]:
        lines: list[Line] = []
        for text, style, lead in self._paragraphs:
            part = wrapped(text, width, style, (lead, "muted"))
            lines += part[:MAX_PARAGRAPH_LINES]
            if part[MAX_PARAGRAPH_LINES:]:
                lines[-1] = with_ellipsis(lines[-1], width)
        return lines

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        return Drawn(self._lines(width))


class Question(ModalScreen[None], inherit_bindings=False):
    """A dialog that offers answers. Without answers it is a notice, which any key closes."""

    AUTO_FOCUS = ""
    CLOSING_KEYS: tuple[str, ...] = ("escape", "n")
    ANY_KEY_CLOSES_A_NOTICE = True

    if TYPE_CHECKING:
        app: BaseApp

    def __init__(self, title: str, body: Sequence[Paragraph] = (), answers: Sequence[QuestionOption] = ()) -> None:
        super().__init__()
        self._title, self._is_notice = title, not answers and self.ANY_KEY_CLOSES_A_NOTICE
        self._answers = [*answers, QuestionOption(self.CLOSING_KEYS, "close", self.cancel)]
        self.body, self._error = Paragraphs(body), Paragraphs()

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title = Content(self._title)
            yield self.body
            with Vertical(id="controls"):
                yield self._error
                yield from self.fields()
                with Horizontal():
                    for at, answer in enumerate(self._answers):
                        label = Content.assemble(
                            (keys.display_name(answer.keys[0]), "bold $accent"), f" {answer.label}"
                        )
                        button = Button(label, action=f"screen.answer({at})", compact=True)
                        button.can_focus = False  # every button has a key, and Tab may be such a key
                        yield button

    def fields(self) -> ComposeResult:
        """Yield the input widgets that go above the buttons."""
        yield from ()

    def cancel(self) -> None:
        """Undo the dialog's effects when the user closes it without answering. Subclasses may override this."""

    def close(self) -> bool:
        """Close the dialog, and return whether it was still open.

        Call this only after the input has been accepted. Otherwise, whatever the user types to correct the input would
        be taken as dashboard shortcuts.
        """
        if is_open := self.app.screen is self:
            self.dismiss()
        return is_open

    def show_error(self, text: str) -> None:
        self._error.update([Paragraph(text, "critical")] if text else [])

    def on_key(self, event: events.Key) -> None:
        if (at := next((at for at, answer in enumerate(self._answers) if event.key in answer.keys), None)) is not None:
            event.stop()
            self.action_answer(at)
        elif self._is_notice:
            event.stop()
            self.dismiss()
            self.app.keyboard.requeue(event)
        elif event.is_printable and "y" in self._answers[0].keys:  # a later y in stray text must not confirm
            event.stop()
            self.dismiss()

    def action_answer(self, at: int) -> None:
        answer = self._answers[at]
        with self.app.background.reporting_errors():
            if self.app.screen is not self:  # a second click, after the dialog has closed
                return
            work = answer.act()
            if answer.closes:
                self.dismiss()
            if work:
                self.app.background.spawn_for_key(work)
