"""Keeping the app up to date with files that other processes write: stress runs, jobs and the theme."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from gputui.controls.base import Controls
from gputui.controls.jobs import JobControls, JobQuery, read_log
from gputui.jobs.log_window import LogWindow
from gputui.model.device import Device
from gputui.process import threads
from gputui.render.palette import Palette
from gputui.store.storage import ChangeWatch
from gputui.ui.base_app import BaseApp
from gputui.ui.state import BackgroundWork

if TYPE_CHECKING:
    from concurrent.futures import Future


BUSY_PERIOD_S, IDLE_PERIOD_S = 0.5, 1.9


class ReadRequest(NamedTuple):
    """A description of what the dashboard is showing, which decides the files to read."""

    palette: Palette
    cards_to_record: Sequence[Device]
    is_testing: bool
    query: JobQuery  # `also` is the job whose log is shown
    log_top: int | None


class StateWatcher:
    """Polls the files of stress tests, jobs and the theme in a thread, and applies changes in the UI thread."""

    def __init__(self, app: BaseApp, controls: Controls | None) -> None:
        self._app, self._controls = app, controls
        self._reader, self._files = threads.SerialExecutor("watching files"), ChangeWatch()
        self._timer: asyncio.TimerHandle | None = None
        self._read_at = -inf
        self._has_recorded_cards = self._is_behind = False

    def catch_up_if_due(self) -> None:
        """Read the files if IDLE_PERIOD_S has passed, or if the first cards have just appeared."""
        has_new_cards = self._app.fleet.local_devices and not self._has_recorded_cards
        if has_new_cards or time.monotonic() - self._read_at > IDLE_PERIOD_S:
            self.catch_up()

    def catch_up(self) -> None:
        """Start reading the files now. If a read is in progress, read again when it ends."""
        app, devices = self._app, self._app.fleet.local_devices
        self._read_at, self._is_behind = time.monotonic(), not self._reader.is_idle
        if self._is_behind:
            return
        cards = () if self._has_recorded_cards or not any(device.is_card for device in devices) else devices
        self._has_recorded_cards |= bool(cards)
        is_testing = any(not run.verdict for run in app.work.runs)
        request = ReadRequest(app.palette, cards, is_testing, self._query(), app.view.log.top)
        self._reader.add(partial(self._read, request)).add_done_callback(self._after_reading)

    async def wait_for_fresh_state(self) -> None:
        """Wait until the state shows the files as they are now."""
        await asyncio.wrap_future(self._reader.add(lambda: None))  # a read that is under way may be too old
        self.catch_up()
        await asyncio.wrap_future(self._reader.add(lambda: None))

    def _query(self) -> JobQuery:
        app = self._app
        if app.page_name in ("jobs", "job"):
            return JobQuery(True, app.view.job_filter, app.view.job)
        return JobQuery(also=app.work.launched if app.page_name == "overview" else None)

    def _after_reading(self, reading: "Future[bool]") -> None:
        if reading.exception() or reading.result() or self._is_behind:
            self._app.background.call_soon(partial(self._schedule_next_read, reading))

    def _schedule_next_read(self, reading: "Future[bool]") -> None:
        if self._is_behind:
            self.catch_up()
        if reading.result() and self._timer is None:
            self._timer = self._app.background.call_later(BUSY_PERIOD_S, self._tick)

    def _tick(self) -> None:
        self._timer = None
        self.catch_up()

    def _update_work(self, changed: Callable[[BackgroundWork], BackgroundWork]) -> None:
        app = self._app
        app.background.call_soon(lambda: setattr(app, "work", changed(app.work)))

    def _read(self, request: ReadRequest) -> bool:
        """Read the files that `request` needs, and return whether a stress run or a shown job is still active."""
        app, controls, theme_file = self._app, self._controls, request.palette.theme.path
        if self._files.has_changed(theme_file, request.palette.theme.changed_ns):
            app.background.call_soon(partial(setattr, app, "palette", request.palette.with_theme(str(theme_file))))
        if controls is None:
            return False
        if request.cards_to_record and (missing_card_notices := controls.missing_card_notices(request.cards_to_record)):
            self._update_work(lambda work: work._replace(notices=(*work.notices, *missing_card_notices)))
        is_testing = (controls.have_runs_changed() or request.is_testing) and self._read_runs(controls)
        return self._read_jobs(controls.jobs, request) or is_testing

    def _read_runs(self, controls: Controls) -> bool:
        """Read the recent stress runs into the state, and return whether any is still running."""
        from gputui.stress import runs

        recent = controls.runs()
        tests, notices = (
            [run for run in recent if run.purpose == "stress"],
            [s for _, s in runs.describe_cut_off_runs(recent)],
        )

        def changed(work: BackgroundWork) -> BackgroundWork:
            shown = {run.id: run for run in work.runs}
            shown |= {run.id: run for run in tests[::-1] if run.id in shown or not run.verdict}
            return work._replace(runs=list(shown.values()), past_runs=tests, cut_off_notices=notices)

        self._update_work(changed)
        return any(not run.verdict for run in recent)

    def _read_jobs(self, controls: JobControls, request: ReadRequest) -> bool:
        """Read the jobs and one job's log into the state, and return whether a job that is shown is still active."""
        listing, query = controls.listing(request.query), request.query
        first = listing.jobs[0] if listing.jobs and query.is_full else None
        job = next((job for job in listing.jobs if job.id == query.also), first)
        window = read_log(controls, job, request.log_top) if job else LogWindow()

        def changed(work: BackgroundWork) -> BackgroundWork:
            is_current = (self._query(), self._app.view.log.top) == (query, request.log_top)
            return work._replace(job_list=listing, log=window if is_current else work.log)

        if listing is not self._app.work.job_list or window != self._app.work.log:
            self._update_work(changed)
        if listing.jobs:  # importing the page now keeps its first opening quick
            import_module("gputui.ui.screens.jobs")
        return any(job.is_active for job in (listing.jobs if query.is_full else filter(None, [job])))
