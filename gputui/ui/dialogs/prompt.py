"""A dialog with a one-line text field."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption

MAX_TEXT_LENGTH = 16384


class Prompt(Question):
    AUTO_FOCUS = "Input"
    CLOSING_KEYS = ("escape",)
    BINDINGS: ClassVar[list[BindingType]] = [("up", "recall(1)"), ("down", "recall(-1)")]

    def __init__(
        self, title: str, prompt: str, answers: Sequence[QuestionOption], text: str = "", body: Sequence[Paragraph] = ()
    ) -> None:
        super().__init__(title, body, answers)
        self._prompt, self._recalled = prompt, -1
        self.history: Sequence[str] = ()  # newest first
        self.field = Input(text, select_on_focus=False, compact=True, max_length=MAX_TEXT_LENGTH)
        self.field.cursor_blink = False

    @property
    def text(self) -> str:
        return self.field.value

    def fields(self) -> ComposeResult:
        with Horizontal():
            yield Label(self._prompt, markup=False)
            yield self.field

    def on_mount(self) -> None:
        self.field.action_end()

    def on_input_changed(self) -> None:
        self.show_error("")

    def action_recall(self, step: int) -> None:
        """Fill the field with an older (1) or newer (-1) entry of the history."""
        if self.history:
            self._recalled = max(-1, min(len(self.history) - 1, self._recalled + step))
            self.field.value = self.history[self._recalled] if self._recalled >= 0 else ""
            self.field.action_end()
