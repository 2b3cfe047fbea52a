"""The filter dialogs, which filter the tables as the user types."""

import re
from collections.abc import Awaitable

from gputui.base.text import printable
from gputui.ui.dialogs.prompt import Prompt
from gputui.ui.dialogs.question import Paragraph, QuestionOption
from gputui.ui.state import LogView


class Filter(Prompt):
    def __init__(self, text: str) -> None:
        super().__init__("Filter", "/ ", [QuestionOption(("enter",), "keep", self.on_input_changed)], text)

    def on_input_changed(self) -> None:
        self.app.view = self.app.view._replace(filter=printable(self.text).strip())

    def cancel(self) -> None:
        self.app.view = self.app.view._replace(filter="")


class JobFilter(Prompt):
    def __init__(self, text: str) -> None:
        hint = Paragraph("A job's number, or words from its name, state, command or reason.", "muted")
        super().__init__("Filter the jobs", "/ ", [QuestionOption(("enter",), "keep", self._keep)], text, [hint])

    def _apply(self, text: str) -> None:
        if (text := printable(text).strip()) != (view := self.app.view).job_filter:
            # The job under the cursor is listed whatever the filter is. A number moves the cursor to that job.
            number = re.fullmatch(r"#?([0-9]{1,9})", text)
            job = int(number[1]) if number else None if text else view.job
            self.app.view = view._replace(job_filter=text, job=job, selected_jobs=frozenset(), log=LogView())
            self.app.watcher.catch_up()

    def on_input_changed(self) -> None:
        self._apply(self.text)

    def _keep(self) -> Awaitable[None]:
        self._apply(self.text)
        return self.app.watcher.wait_for_fresh_state()

    def cancel(self) -> None:
        self._apply("")
