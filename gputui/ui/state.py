"""The state that the dashboard shows. Each part is immutable, and the app replaces a part to change it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gputui.base import clock
from gputui.controls.base import CheckRequest
from gputui.controls.jobs import NO_JOBS, JobList
from gputui.feeds.feed import Update
from gputui.jobs.log_window import LogWindow
from gputui.model.device import Device
from gputui.model.snapshot import Event, Snapshot
from gputui.monitor.history import History
from gputui.store.preferences import Preferences
from gputui.ui import rows
from gputui.ui.rows import CardKey, CardRow, ProcessKey, ProcessRow
from gputui.ui.update_queue import MAX_EVENTS

if TYPE_CHECKING:
    from gputui.check.findings import CheckResult
    from gputui.doctor.findings import Report
    from gputui.history.usage import Usage
    from gputui.jobs.state import Job
    from gputui.model.inspection import Stacks
    from gputui.runtimes.numbering import Numbers
    from gputui.sources.process_tree import Relative
    from gputui.stress.record import Run
    from gputui.why.explanation import Explanation


class Fleet(NamedTuple):
    """The latest snapshot and the recent readings of each host, and their events. Host 0 is this machine."""

    snapshots: tuple[Snapshot | None, ...]
    histories: tuple[History, ...]  # too large to copy, so these are updated in place
    events: tuple[Event, ...] = ()
    event_count: int = 0  # includes events that have been dropped from `events`
    caption: str = ""
    failure: str | None = None  # why the first snapshot has not arrived

    @classmethod
    def of(cls, hosts: int, interval_s: float) -> Fleet:
        return cls((None,) * hosts, tuple(History(interval_s) for _ in range(hosts)))

    def with_update(self, host: int, update: Update) -> Fleet:
        """Return a copy with the new readings and events of host number `host`.

        The host's history is updated in place.
        """
        history = self.histories[host]
        if update.lead_in is not None:
            history.clear()
        events = self.events
        # The log shows the last event first, so reversing keeps simultaneous events in their given order.
        if update.past_events:
            unique = dict.fromkeys((*reversed(update.past_events), *events))
            events = tuple(sorted(unique, key=lambda event: clock.epoch_s(event.time)))
        fresh: list[Event] = []
        for snapshot in (*(update.lead_in or ()), update.snapshot):
            history.add(snapshot, fills_gap=update.has_skipped)
            fresh += [event for event in snapshot.events[:MAX_EVENTS] if event not in events]
        history.backfill(update.earlier or {})
        return self.with_snapshot(host, update.snapshot)._replace(
            events=(*events, *fresh)[-MAX_EVENTS:] if fresh else events,
            event_count=self.event_count + len(fresh),
            caption=update.feed.caption() or self.caption,
        )

    def with_snapshot(self, host: int, snapshot: Snapshot) -> Fleet:
        return self._replace(snapshots=(*self.snapshots[:host], snapshot, *self.snapshots[host + 1 :]))

    @property
    def local_devices(self) -> tuple[Device, ...]:
        return self.snapshots[0].devices if self.snapshots[0] else ()


class LogView(NamedTuple):
    """The user's place in the log of the job under the cursor. The places are the offsets of lines."""

    top: int | None = None  # None while the view follows the end of the log
    search: str = ""
    match: int | None = None


class View(NamedTuple):
    """The user's cursors, selections and filter.

    Each cursor holds the key of its row, so it stays on that row when rows are sorted, added or removed.
    """

    card: CardKey | None = None
    process: ProcessKey | None = None
    job: int | None = None
    selected_jobs: frozenset[int] = frozenset()
    job_filter: str = ""
    log: LogView = LogView()
    selected: frozenset[CardKey] = frozenset()
    filter: str = ""
    shows_consoles: bool = False  # whether display-only chips are listed too
    is_unfolded: bool = False  # whether the details page shows all of OpenCL's facts
    seen_events: int = 0  # the fleet's `event_count` when the user last saw the event log
    event: Event | None = None


class BackgroundWork(NamedTuple):
    """The progress and results of work started by the user's keys or by other gputui processes."""

    runs: Sequence[Run] = ()  # stress runs that are running, or have ended and are not yet dismissed
    past_runs: Sequence[Run] = ()
    cut_off_notices: Sequence[str] = ()  # warnings about stress tests that a crash interrupted
    notices: Sequence[str] = ()
    launched: int | None = None  # the ID of the job that the overview shows
    job_list: JobList = NO_JOBS
    log: LogWindow = LogWindow()
    numbers: Mapping[str, Numbers] | None = None  # each card's index in each API, by card ID
    diagnosis: Report | None = None
    doctor_progress: str | None = None
    check: CheckResult | None = None
    check_progress: str | None = None
    family: Sequence[Relative] = ()  # the process tree of the process whose page is open
    stacks: Stacks | None = None  # of the same process
    job_stacks: Mapping[int, Sequence[Stacks]] = {}  # of the running job whose page is open, by its number
    explanations: Sequence[Explanation] = ()  # from watching this machine's processes while the why page is open
    usage: Usage | str | None = None  # a string says why the usage is unavailable
    check_request: CheckRequest = CheckRequest()
    checked_ids: frozenset[str] = frozenset()  # the cards of the latest check

    @property
    def jobs(self) -> Sequence[Job]:
        return self.job_list.jobs

    @property
    def check_runs(self) -> list[Run]:
        """Return the stress runs that belong to the check in progress, leaving out tests of other cards."""
        running = (run for run in self.runs if self.check_progress and not (run.verdict or run.detached))
        return [run for run in running if all(card.id in self.checked_ids for card in run.devices)]


class DashboardState:
    """All parts of the state, and the table rows derived from them."""

    def __init__(
        self, fleet: Fleet, view: View, preferences: Preferences, work: BackgroundWork, modes: frozenset[str]
    ) -> None:
        self.fleet, self.view, self.preferences, self.work, self.modes = fleet, view, preferences, work, modes

    @cached_property
    def cards(self) -> list[CardRow]:
        view = self.view
        return rows.cards(self.fleet.snapshots, view.filter, self.preferences.card_order, view.shows_consoles)

    @cached_property
    def card_cursor(self) -> int:
        """Return the cursor's index in `cards`, or the first card's index if the cursor's row has disappeared."""
        first_card = next((at for at, row in enumerate(self.cards) if row.device), 0)
        return next((at for at, row in enumerate(self.cards) if row.key == self.view.card), first_card)

    @property
    def current(self) -> CardRow | None:
        """Return the row under the card table's cursor."""
        return self.cards[self.card_cursor] if self.cards else None

    @property
    def targets(self) -> list[CardRow]:
        """Return the rows that keys act on: the visible selected rows, or else the row under the cursor."""
        return [row for row in self.cards if row.key in self.view.selected] or self.cards[self.card_cursor :][:1]

    @cached_property
    def processes(self) -> list[ProcessRow]:
        listed = rows.processes(self.cards, self.view.filter, self.preferences.process_order)
        return rows.by_user(listed) if self.preferences.groups_by_user else listed

    @cached_property
    def process_cursor(self) -> int:
        if (wanted := self.view.process) is None:
            return 0
        return next((at for at, row in enumerate(self.processes) if row.key == wanted), 0)

    @property
    def current_process(self) -> ProcessRow | None:
        return self.processes[self.process_cursor] if self.processes else None

    @property
    def event_cursor(self) -> int:
        """Return the position of the event log's cursor, where 0 is the newest event."""
        return next((at for at, event in enumerate(reversed(self.fleet.events)) if event == self.view.event), 0)

    @cached_property
    def job_cursor(self) -> int:
        return next((at for at, job in enumerate(self.work.jobs) if job.id == self.view.job), 0)

    @property
    def current_job(self) -> Job | None:
        return self.work.jobs[self.job_cursor] if self.work.jobs else None

    @property
    def launched_job(self) -> Job | None:
        return next((job for job in self.work.jobs if job.id == self.work.launched), None)

    @cached_property
    def active_jobs(self) -> list[Job]:
        """Return the jobs for the overview: while any is running or waiting, those and the failed ones."""
        jobs = [job for job in self.work.jobs if job.kind not in ("done", "stopped")]
        return jobs if any(job.is_active for job in jobs) else []

    @property
    def job_targets(self) -> list[Job]:
        """Return the jobs that keys act on: the selected jobs, or else the job under the cursor."""
        if selected := self.view.selected_jobs:
            return [job for job in self.work.jobs if job.id in selected]
        return list(filter(None, [self.current_job]))
