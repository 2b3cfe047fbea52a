"""Reads this user's jobs for the dashboard, and repeats as little of that work as possible."""

import time
from math import inf

from gputui.base.errors import GputuiError
from gputui.controls.jobs import JobList, JobQuery, count_by_kind, in_display_order, matches
from gputui.jobs import files, log_window, queue_status
from gputui.jobs.catalog import Catalog
from gputui.jobs.queue_status import NO_SCHEDULER, SUSPENDED_SCHEDULER
from gputui.jobs.state import Job
from gputui.jobs.store import Store
from gputui.jobs.tables import Tables, Totals
from gputui.store import machine
from gputui.system import SYSTEM

MAX_PER_KIND, FEW_PER_KIND = 200, 8  # of waiting, failed and ended jobs, and of those that match the filter
# A job's end changes the database. A killed supervisor or a new place in the queue does not, and is found this often.
FULL_PERIOD_S, BRIEF_PERIOD_S = 2, 15
BRIEF_OUTPUT_PERIOD_S = 5  # between reads of the jobs' latest output for the first screen


class JobReader:
    """Call `read` from one thread at a time."""

    def __init__(self, *, only_this_machine: bool = False) -> None:
        self._only_this_machine = only_this_machine
        self._listing, self._read_at, self._output_read_at = JobList(), -inf, -inf
        self._version: object = None
        self._totals: Totals | None = None
        self._ids: list[int] = []
        self._known: dict[int, tuple[str, Job]] = {}
        self._final_lines: dict[tuple[int, int], str] = {}  # by the number and revision of a job that does not run

    def read(self, query: JobQuery, version: object, *, has_database: bool) -> JobList:
        """Return the jobs that `query` wants. `version` changes whenever the files that hold them do."""
        is_due = time.monotonic() - self._read_at > (FULL_PERIOD_S if query.is_full else BRIEF_PERIOD_S)
        shown = (job.id for job in self._listing.jobs)
        is_listed = query.also in (None, self._listing.query.also) or query.also in shown
        is_changed = version != self._version or query[:2] != self._listing.query[:2] or not is_listed
        if is_due or is_changed:
            self._read_at = time.monotonic()
            try:
                if has_database or query.is_full:
                    self._listing = self._load(query, is_changed=is_changed, has_new_totals=version != self._version)
                else:
                    self._listing = JobList(others=queue_status.other_users(Store(files.database(machine.name()))))
                self._version = version
            except GputuiError as error:
                self._listing = JobList(errors=[str(error)], trouble="the jobs cannot be read", query=query)
        is_renewed = query.is_full or is_due or is_changed
        if is_renewed or time.monotonic() - self._output_read_at > BRIEF_OUTPUT_PERIOD_S:
            self._output_read_at, lines = time.monotonic(), self._last_lines()
            if is_renewed or lines != self._listing.last_lines:  # a new list makes the dashboard draw
                self._listing = self._listing._replace(last_lines=lines, query=query)
        return self._listing

    def _load(self, query: JobQuery, *, is_changed: bool, has_new_totals: bool) -> JobList:
        catalog, limit = (
            Catalog(only_this_machine=self._only_this_machine),
            MAX_PER_KIND if query.is_full else FEW_PER_KIND,
        )
        words = query.filter.casefold().split()

        def ids(tables: Tables) -> list[int]:
            found = [*tables.ids_of_kind("running"), *tables.ids_of_kind("waiting", limit)]
            found += tables.ids_failed_last(limit) + (tables.ids_ended_last(limit) if query.is_full else [])
            return found + (tables.ids_matching(words, limit) if words else [])

        if is_changed or not self._totals:
            self._ids = [*dict.fromkeys([*catalog.collect(ids), *filter(None, [query.also])])]
        if has_new_totals or not self._totals:
            self._totals = catalog.totals()
        loaded = {job.id: job for job in reversed(catalog.collect(lambda t: t.get_changed(self._ids, self._known)))}
        self._known = {id: self._known[id] for id in loaded}
        jobs = in_display_order(job for job in loaded.values() if matches(job, query))
        positions = queue_status.positions(catalog, jobs)
        is_halted = any(one.waits_for in (NO_SCHEDULER, SUSPENDED_SCHEDULER) for one in positions.values())
        others = queue_status.other_users(catalog.own)  # for a moment, this can include a job that is starting
        trouble = "some jobs cannot be read" if catalog.errors else ""
        return JobList(
            jobs,
            positions,
            count_by_kind(self._totals.counts, loaded.values()),
            others=[
                one for one in others if not (one.ids and one.user == SYSTEM.user_label() and one.ids[0][0] in loaded)
            ],
            machine=catalog.own.machine,
            errors=list(catalog.errors.values()),
            trouble="the scheduler is not running; r on a waiting job starts it" if is_halted else trouble,
            query=query,
        )

    def _last_lines(self) -> dict[int, str]:
        store, lines, final = Store(files.database(self._listing.machine)), {}, {}
        for job in (job for job in self._listing.jobs if job.attempts):
            if (line := self._final_lines.get(key := (job.id, job.revision))) is None:
                line = log_window.last_line(store.log(job.id))
            lines[job.id] = line
            if job.kind != "running":
                final[key] = line
        self._final_lines = final
        return lines
