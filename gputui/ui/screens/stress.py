"""The pages with the results of stress tests and of a check."""

from textual.app import ComposeResult

from gputui.ui.actions import check
from gputui.ui.drawing import stress
from gputui.ui.screens.page import Page
from gputui.ui.widgets.sheet import Sheet


class StressResults(Page):
    NAME = "stress"

    def panels(self) -> ComposeResult:
        yield Sheet(stress.results)


class CheckResultPage(Page):
    NAME = "check"

    def panels(self) -> ComposeResult:
        yield Sheet(stress.check)

    def action_retry(self) -> None:
        self.app.background.spawn_for_key(check.again(self.app))
