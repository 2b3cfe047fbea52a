"""All of a user's jobs: this machine's, and those of other machines that share the home folder."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from gputui.base.errors import GputuiError
from gputui.jobs import files, migrate, orphans, pause_copy
from gputui.jobs.state import Job
from gputui.jobs.store import Store
from gputui.jobs.tables import Tables, Totals
from gputui.store import machine, storage

T = TypeVar("T")


class RecentJobs(NamedTuple):
    jobs: list[Job]
    totals: Totals  # of all jobs, including those that are not in `jobs`


def no_such_job(id: object) -> GputuiError:
    return GputuiError(f"there is no job {id}; `gputui jobs` lists them")


class Catalog:
    def __init__(self, *, only_this_machine: bool = False) -> None:
        self.own = Store(files.database(machine.name()))
        migrate.run(self.own)
        names = (name for name in storage.names_in(files.queue_folder()) if name.endswith(".sqlite"))
        paths = (files.queue_folder() / name for name in names if name != self.own.path.name)
        self.others = [] if only_this_machine else [Store(path, is_local=False) for path in paths]
        self.errors: dict[str, str] = {}  # by machine, why its database cannot be read
        self.reconcile()

    def reconcile(self) -> None:
        """Record the end of this machine's jobs whose processes are gone. Other machines' jobs are left unchanged."""
        with self.own.read() as tables:
            running = tables.with_supervisors()
        for job in pause_copy.update(self.own, running):
            with suppress(GputuiError):  # on an error, the job is shown as it was last recorded
                orphans.reconcile_if_unattended(self.own, job)

    def is_local(self, job: Job) -> bool:
        return job.submission.machine == self.own.machine

    def collect(self, query: Callable[[Tables], Iterable[T]]) -> list[T]:
        """Run `query` on the job database of each machine, starting with this one, and return all the results."""
        with self.own.read() as tables:
            found = list(query(tables))
        for store in self.others:
            try:
                with store.read() as tables:
                    found += query(tables)
            except GputuiError as error:
                self.errors[store.machine] = str(error)
        return found

    def load(self, ids: Iterable[int]) -> list[Job]:
        """Return the jobs with these numbers, in numerical order, skipping any that do not exist."""
        wanted, found = set(ids), dict[int, Job]()

        def take(tables: Tables) -> tuple[()]:
            found.update((job.id, job) for job in tables.get_many(wanted - found.keys()))
            return ()

        self.collect(take)
        return [found[id] for id in sorted(found)]

    def get(self, id: int) -> Job:
        for job in self.load([id]):
            return job
        raise no_such_job(id)

    def highest_id(self) -> int:
        return max(self.collect(lambda tables: [tables.highest_id()]))

    def recent(self, max_per_kind: int) -> RecentJobs:
        """Return all running jobs, up to `max_per_kind` each of waiting and ended jobs, and the totals of all jobs."""

        def ids(tables: Tables) -> list[int]:
            waiting, ended = tables.ids_of_kind("waiting", max_per_kind), tables.ids_ended_last(max_per_kind)
            return [*tables.ids_of_kind("running"), *waiting, *ended]

        return RecentJobs(self.load(self.collect(ids)), self.totals())

    def totals(self) -> Totals:
        totals = self.collect(lambda tables: [tables.totals()])
        counts = sum((Counter(one.counts) for one in totals), Counter[str]())
        failures = sum((Counter(one.failures) for one in totals), Counter[str]())
        return Totals(counts, sum(one.card_s for one in totals), failures)
