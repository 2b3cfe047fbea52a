"""Lists and steers this machine's jobs. The code for jobs is imported only once there are any, or on a key press."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

from gputui.base.errors import GputuiError
from gputui.controls.jobs import NO_JOBS, JobControls, JobList, JobQuery, Report
from gputui.jobs import files
from gputui.store import paths, queue_entries, shared, storage
from gputui.store.config import Settings

if TYPE_CHECKING:
    from gputui.controls.job_reader import JobReader
    from gputui.controls.pausing import PauseControl
    from gputui.jobs.catalog import Catalog
    from gputui.jobs.state import Command, Job
    from gputui.jobs.steering import Outcome
    from gputui.launch.request import Request
    from gputui.model.inspection import Stacks

RECALLED_COMMANDS, MAX_READ_PROCESSES = 200, 10


def _apply(action: Callable[[Catalog, Sequence[Job]], Outcome], jobs: Sequence[Job], report: Report) -> None:
    """Apply the action to the jobs as they are now. Raise GputuiError if it was refused, or applied to none."""
    from gputui.jobs.catalog import Catalog

    outcome = action(catalog := Catalog(), catalog.load(job.id for job in jobs))
    for remark in outcome.remarks:
        report(remark)
    outcome.raise_if_refused()
    if not outcome.ids:
        raise GputuiError(
            f"Nothing was done, since {'those jobs have' if jobs[1:] else f'job {jobs[0].id} has'} changed meanwhile."
        )


class LocalJobs(JobControls):
    def __init__(self, settings: Settings, *, only_this_machine: bool = False) -> None:
        self._settings, self._folder, self._only_this_machine = settings, files.queue_folder(), only_this_machine

    @cached_property
    def _reader(self) -> JobReader:
        from gputui.controls.job_reader import JobReader

        return JobReader(only_this_machine=self._only_this_machine)

    def listing(self, query: JobQuery) -> JobList:
        names = (name for name in storage.names_in(self._folder) if name.endswith(".sqlite"))
        databases = [(name, storage.changed_ns(self._folder / name)) for name in names]
        waiters = [name for folder in shared.places(queue_entries.ENTRIES) for name in storage.names_in(folder)]
        if not (databases or waiters or query.is_full):
            return NO_JOBS
        return self._reader.read(query, (databases, waiters), has_database=bool(databases))

    def earlier_commands(self) -> list[Command]:
        """Return the commands of the latest jobs, the newest first."""
        from gputui.jobs.catalog import Catalog

        highest = (catalog := Catalog()).highest_id()
        return [job.command for job in reversed(catalog.load(range(max(0, highest - RECALLED_COMMANDS), highest + 1)))]

    def open_log(self, job: Job) -> BinaryIO:
        return open(files.log_file(files.log_folder(paths.state_dir()), job.id), "rb")

    def stacks(self, job: Job) -> list[Stacks]:
        """Return the main thread's stack for each of the job's first few Python processes."""
        from gputui.process import tree
        from gputui.sources.stacks.client import StackClient

        pids = [program.pid for program in job.programs if program.is_alive()]
        pids += (found.process.pid for found in tree.walk(list(pids)))
        with StackClient() as client:
            found = (client.read(pid) for pid in pids[:MAX_READ_PROCESSES])
            return [stacks._replace(threads=stacks.threads[:1]) for stacks in found if stacks.main]

    def command(self, line: str) -> Command:
        from gputui.jobs import command_line, submit

        submit.require_surviving_logout(self._settings)
        return command_line.parse(line)

    def batch(self, path: str) -> list[Command]:
        from gputui.jobs import batch

        if (os.path.exists(path := os.path.expanduser(path)) and not os.path.isfile(path)) or path == "-":
            raise GputuiError(f"{path} is not a file")  # reading a pipe or the terminal would never end
        return batch.read(path)

    def submit(self, request: Request, commands: Sequence[Command], name: str | None = None) -> range:
        from gputui.jobs import submit

        return submit.submit(request, commands, submit.Options(name), self._settings, lambda _: None)

    def stop(self, jobs: Sequence[Job], report: Report) -> None:
        from gputui.jobs import stopping

        _apply(stopping.stop, jobs, report)

    def retry(self, jobs: Sequence[Job], report: Report) -> None:
        from gputui.jobs import steering, submit

        submit.require_surviving_logout(self._settings)
        _apply(steering.retry, jobs, report)

    def put_first(self, jobs: Sequence[Job], report: Report) -> None:
        from gputui.jobs import steering

        _apply(steering.put_first, jobs, report)

    def remove(self, jobs: Sequence[Job], report: Report) -> None:
        from gputui.jobs import steering

        _apply(steering.remove, jobs, report)

    def _with_pauses(
        self, action: Callable[[PauseControl, Catalog, Sequence[Job]], Outcome], jobs: Sequence[Job], report: Report
    ) -> None:
        from gputui.controls.pausing import reporting

        def act(catalog: Catalog, current: Sequence[Job]) -> Outcome:
            with reporting(self._settings, report) as control:
                outcome = action(control, catalog, current)
            return outcome._replace(ids=[*outcome.ids, *control.handled_ids])

        _apply(act, jobs, report)

    def pause(self, jobs: Sequence[Job], report: Report) -> None:
        self._with_pauses(lambda control, *rest: control.pause_jobs(*rest), jobs, report)

    def resume(self, jobs: Sequence[Job], report: Report) -> None:
        self._with_pauses(lambda control, *rest: control.resume_jobs(*rest), jobs, report)
