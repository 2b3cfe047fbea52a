"""A dialog with several one-line text fields."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

from gputui.base.errors import GputuiError
from gputui.ui.dialogs.prompt import MAX_TEXT_LENGTH
from gputui.ui.dialogs.question import Paragraph, Question, QuestionOption

T = TypeVar("T")


class Field(NamedTuple):
    label: str
    hint: str  # shown while the field is empty; it says what an empty field means


class Form(Question):
    """Enter calls `submit`. If that raises an error, the form stays open with everything that the user has typed."""

    AUTO_FOCUS = "Input"
    CLOSING_KEYS = ("escape",)
    BINDINGS: ClassVar[list[BindingType]] = [("up,shift+tab", "app.focus_previous"), ("down", "app.focus_next")]

    def __init__(
        self,
        title: str,
        intro: str,
        fields: Sequence[Field],
        verb: str,
        submit: Callable[["Form"], Awaitable[None]],
    ) -> None:
        answers = [
            QuestionOption(("enter",), verb, self._submit_once, closes=False),
            QuestionOption(("tab",), "next field", self._next_field, closes=False),
        ]
        super().__init__(title, [Paragraph(intro, "muted")], answers)
        self._submit, self._is_submitting = submit, False
        self._inputs = {
            label: Input(placeholder=hint, select_on_focus=False, compact=True, max_length=MAX_TEXT_LENGTH)
            for label, hint in fields
        }

    def fields(self) -> ComposeResult:
        width = max(map(len, self._inputs)) + 2
        for label, field in self._inputs.items():
            field.cursor_blink = False
            with Horizontal():
                yield Label(label.ljust(width), markup=False)
                yield field

    def _next_field(self) -> None:
        self.focus_next()

    async def _submit_once(self) -> None:
        if not self._is_submitting:
            self._is_submitting = True
            try:
                await self._submit(self)
            finally:
                self._is_submitting = False

    def on_input_changed(self) -> None:
        self.show_error("")

    def text(self, field: Field) -> str:
        return self._inputs[field.label].value.strip()

    def parsed(self, field: Field, parse: Callable[[str], T]) -> T | None:
        """Return the field's value, or None if it is empty. An error names the field, and moves the cursor there."""
        try:
            return parse(text) if (text := self.text(field)) else None
        except GputuiError as error:
            self._inputs[field.label].focus()
            raise GputuiError(f"{field.label}: {error}") from None
