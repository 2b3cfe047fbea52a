"""A dialog that lists actions, and runs the chosen one on the page below."""

from collections.abc import Sequence

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.screen import Screen
from textual.widgets import OptionList

from gputui.ui import keys
from gputui.ui.dialogs.question import Question, QuestionOption
from gputui.ui.keys import Key

DIALOG_ROWS = 3  # the border and the buttons


class Menu(Question):
    AUTO_FOCUS = "OptionList"
    CLOSING_KEYS = ("escape", "full_stop")

    def __init__(self, title: str, page: Screen[None], entries: Sequence[Key]) -> None:
        super().__init__(title, answers=[QuestionOption(("enter",), "choose", self._run_highlighted, closes=False)])
        self._page, self._entries = page, entries
        names = (keys.display_name(key.keys[0]) if key.keys else "" for key in entries)
        options = (
            Content.assemble((f"{name:>5}  ", "$accent"), key.help) for name, key in zip(names, entries, strict=True)
        )
        self._list = OptionList(*options, compact=True)

    def fields(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._list.highlighted = 0
        self._list.styles.height = max(1, min(len(self._entries), self.app.size.height - DIALOG_ROWS))

    def _run_highlighted(self) -> None:
        if self.close():
            action = self._entries[self._list.highlighted or 0].action
            self.app.background.spawn_for_key(self.app.run_action(action, self._page))

    def on_option_list_option_selected(self) -> None:
        self._run_highlighted()

    def on_key(self, event: events.Key) -> None:
        """Move with j and k. The entries' own keys do nothing here, since people type an entry's name to find it."""
        if event.key in ("j", "k"):
            (self._list.action_cursor_down if event.key == "j" else self._list.action_cursor_up)()
