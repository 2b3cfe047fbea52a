"""The page that lists the jobs, and the page for a single job. Both show the log of the job under the cursor."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widget import Widget

from gputui.base.text import printable
from gputui.controls.jobs import JobQuery, kind_shown
from gputui.jobs.state import Job
from gputui.ui import keys
from gputui.ui.actions import jobs as actions
from gputui.ui.actions.menu import Subject
from gputui.ui.dialogs.filter import JobFilter
from gputui.ui.dialogs.prompt import Prompt
from gputui.ui.dialogs.question import QuestionOption
from gputui.ui.drawing import jobs
from gputui.ui.drawing.drawn import Drawn
from gputui.ui.drawing.sizes import BORDER_COLUMNS, BORDER_ROWS
from gputui.ui.screens.page import Page
from gputui.ui.state import DashboardState, LogView
from gputui.ui.widgets.bars import KeyBar
from gputui.ui.widgets.log import LogPanel
from gputui.ui.widgets.sheet import Sheet
from gputui.ui.widgets.tables import Table

STACKS_REFRESH_S = 3
TABLE_SHARE, DETAILS_SHARE = 0.55, 0.6  # the most of the height that each may take from the log


class JobTable(Table):
    def draw(self, state: DashboardState, width: int, height: int) -> Drawn:
        return jobs.table(state, width, height, has_focus=self.is_active)

    def on_blur(self) -> None:
        self.redraw()

    def cursor(self, state: DashboardState) -> tuple[int, int]:
        return state.job_cursor, len(state.work.jobs)

    def set_cursor(self, state: DashboardState, position: int) -> None:
        if (id := state.work.jobs[position].id) != state.view.job:
            self.app.view = state.view._replace(job=id, log=LogView())
            self.app.watcher.catch_up()


class JobPage(Page):
    """The keys that both pages have."""

    BINDINGS: ClassVar[list[BindingType]] = [*keys.bindings("jobs")]

    @property
    def subject(self) -> Subject:
        return "job"

    def on_screen_resume(self) -> None:
        self.app.background.spawn_for_key(self.app.watcher.wait_for_fresh_state())

    def action_put_first(self) -> None:
        self.app.background.spawn_for_key(actions.put_first(self.app))

    def action_pause_jobs(self) -> None:
        self.app.background.spawn_for_key(actions.toggle_pause(self.app))

    def action_signal(self) -> None:
        self.app.background.spawn_for_key(actions.stop(self.app))

    def action_retry(self) -> None:
        self.app.background.spawn_for_key(actions.retry(self.app))

    def action_remove(self) -> None:
        self.app.background.spawn_for_key(actions.remove(self.app))

    def end_search(self) -> None:
        """End the search, and stay at the same place in the log."""
        self.app.view = self.app.view._replace(log=LogView(self.app.view.log.top))

    def follow_log(self) -> None:
        """End any search, and follow the log again. Otherwise a log that the user has left would stand still."""
        self.app.view = self.app.view._replace(log=LogView())
        self.app.watcher.catch_up()

    def action_search(self) -> None:
        """Ask for a text, and search the log for it from the end, where a job's errors are."""
        log = self.query_one(LogPanel)
        answer = QuestionOption(("enter",), "find the last", lambda: log.search(printable(prompt.text), None, -1))
        self.app.push_screen(prompt := Prompt("Search the log", "/ ", [answer]))

    def action_next_match(self, step: int) -> None:
        view = self.app.view.log
        self.app.background.spawn_for_key(self.query_one(LogPanel).search(view.search, view.match, step))


class Jobs(JobPage):
    NAME = "jobs"

    def panels(self) -> ComposeResult:
        self._table = JobTable()
        yield self._table
        yield LogPanel()

    def heights(self, state: DashboardState, width: int, height: int) -> dict[Widget, int]:
        rows = len(state.work.jobs) + 1 + len(jobs.other_users(state)) + 2 * bool(state.work.job_list.errors)
        return {self._table: max(2, min(round(height * TABLE_SHARE) - BORDER_ROWS, rows)) + BORDER_ROWS}

    def on_descendant_focus(self) -> None:
        self.query_one(KeyBar).show("jobs" if self.focused is self._table else "job")

    def watch_state(self, state: DashboardState) -> None:
        """Keep the cursor on one job, so that a key never acts on another that has taken over its row."""
        if state.current_job and state.current_job.id != state.view.job and state.work.job_list.query.is_full:
            self.call_later(self._pin_cursor)

    def _pin_cursor(self) -> None:
        view = self.app.view
        if self.app.work.job_list.query == JobQuery(True, view.job_filter, view.job):
            self._table.action_move_to(self.app.state.job_cursor)

    def action_open(self) -> None:
        if job := self.app.state.current_job:
            self.app.view = self.app.view._replace(job=job.id, selected_jobs=frozenset())
            self.app.push_screen("job")

    def action_back(self) -> None:
        """End the search; or else leave the log; or else clear the filter and selection; or else leave the page."""
        view = self.app.view
        if view.log.search and not self._table.is_active:
            self.end_search()
        elif view.log != LogView() or not self._table.is_active:
            self.follow_log()
            self._table.focus()
        elif view.job_filter or view.selected_jobs:
            self.app.view = view._replace(job_filter="", selected_jobs=frozenset())
            self.app.background.spawn_for_key(self.app.watcher.wait_for_fresh_state())
        else:
            super().action_back()

    def action_filter(self) -> None:
        self.app.push_screen(JobFilter(self.app.view.job_filter))

    def action_select(self) -> None:
        self._toggle({job.id for job in filter(None, [self.app.state.current_job])})

    def action_select_same_state(self) -> None:
        current = self.app.state.current_job
        self._toggle({job.id for job in self.app.work.jobs if current and kind_shown(job) == kind_shown(current)})

    def _toggle(self, ids: set[int]) -> None:
        selected = self.app.view.selected_jobs
        self.app.view = self.app.view._replace(selected_jobs=selected - ids if ids <= selected else selected | ids)


class OneJob(JobPage):
    NAME = "job"
    AUTO_FOCUS = "LogPanel"

    def on_mount(self) -> None:
        self.set_interval(STACKS_REFRESH_S, self._refresh_stacks)

    def on_screen_resume(self) -> None:
        self._refresh_stacks()

    def _refresh_stacks(self) -> None:
        job = self.app.state.current_job
        if job and job.kind == "running" and not job.is_stalled:
            self.read_in_background(partial(self._read_stacks, job))

    async def _read_stacks(self, job: Job) -> None:
        app = self.app
        stacks = await app.background.in_thread(partial(app.controls(to_act=False).jobs.stacks, job))
        app.work = app.work._replace(job_stacks={job.id: stacks} if self.is_current else {})

    def on_screen_suspend(self) -> None:
        self.app.work = self.app.work._replace(job_stacks={})

    def panels(self) -> ComposeResult:
        self._details = Sheet(jobs.details)
        yield self._details
        yield LogPanel()

    def heights(self, state: DashboardState, width: int, height: int) -> dict[Widget, int]:
        rows = len(jobs.details(state, width - BORDER_COLUMNS - 1).lines)
        return {self._details: min(round(height * DETAILS_SHARE), rows + BORDER_ROWS)}

    def watch_state(self, state: DashboardState) -> None:
        if (
            self.is_active
            and state.work.job_list.query.is_full
            and all(job.id != state.view.job for job in state.work.jobs)
        ):
            self.app.pop_screen()  # the job was removed

    def action_open(self) -> None:
        self.follow_log()
        self.app.pop_screen()

    def action_back(self) -> None:
        """End the search, or else leave the page."""
        if self.app.view.log.search:
            self.end_search()
        else:
            self.action_open()

    def action_filter(self) -> None:
        self.action_search()
