"""Locks free cards for the next job in the queue, and watches the cards' health while jobs run."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from math import inf
from typing import NamedTuple

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.base.text import ranges
from gputui.jobs import logs, reason, state
from gputui.jobs.delays import Delays
from gputui.jobs.state import Job, Now
from gputui.jobs.store import Store
from gputui.jobs.tables import group_of, lane_of
from gputui.launch.choosing import Chooser, TakenCards
from gputui.launch.picking import AllBusyError
from gputui.launch.waiting import CardRequest, Waiter
from gputui.model.device import Device
from gputui.model.snapshot import Snapshot
from gputui.monitor.local import Monitor
from gputui.store import config, log, storage
from gputui.store.queue_entries import MAX_ENTRIES, MAX_RANGES, QueueEntry

MANY_JOBS = 500  # above this, waiting jobs are recounted only every RECOUNT_S, and not at every start
RECOUNT_S = 10
WATCH_TIMEOUT_S = 2


class JobCount(NamedTuple):
    job_count: int
    ranges: tuple[tuple[int, int], ...]
    counted_at: float


class CardAllocator:
    def __init__(self, store: Store, delays: Delays) -> None:
        self._store, self._delays, self._waiter = store, delays, Waiter()
        self._settings = config.load_or_default(log.write)
        self.cards: Sequence[Device] = ()  # as they were last read
        self._monitor: Monitor | None = None
        self._is_thorough = False  # reading every counter keeps cards awake, so wait until a job needs free cards
        self._choosers: dict[str, Chooser] = {}  # by the key of a job's requirements
        self._counts: dict[str, JobCount] = {}  # by the key from `lane_of` or `group_of`
        self._store_ns: int | None = None
        self._has_changed = True  # whether the database has changed since the last call of `take_cards`

    def __enter__(self) -> "CardAllocator":
        return self

    def __exit__(self, *_: object) -> None:
        self._waiter.__exit__()
        if self._monitor:
            self._monitor.finish()

    @property
    def sampler_pids(self) -> set[int]:
        return self._monitor.sampler_pids if self._monitor else set()

    def _read_cards(self) -> Snapshot:
        """Return new readings, or an empty snapshot if the cards are not being watched yet."""
        snapshot = self._monitor.read_again() if self._monitor else Snapshot(host="", time="", devices=())
        self.cards = snapshot.cards
        return snapshot

    def watch(self, *, thorough: bool = False) -> None:
        """Start monitoring the cards, unless a monitor is running. `thorough` upgrades it to read every counter.

        A driver reports an Xid error only to processes that are listening, so monitoring continues while jobs run.
        """
        if self._monitor and (self._is_thorough or not thorough):
            return
        earlier, self._is_thorough = self._monitor, thorough
        self._monitor = Monitor(self._settings, depth="single", thorough=thorough)
        with suppress(GputuiError):  # if the cards cannot be read, jobs wait for a usable card
            self._monitor.wait_for_readings(inf if thorough else WATCH_TIMEOUT_S)
        if earlier:
            earlier.read_again()
            earlier.finish()

    def read_cards_once_more(self) -> None:
        self._read_cards()

    def pause(self, wait_for_event: Callable[[float], object]) -> None:
        self._waiter.pause(self._settings.interval_s, wait_for_event)

    def _chooser(self, job: Job) -> Chooser:
        self.watch(thorough=True)
        assert self._monitor
        if (key := job.submission.need) not in self._choosers:
            with self._store.read() as tables:
                env = tables.environment(job.submission) or {}
            self._choosers[key] = Chooser(replace(job.submission.request, wait=True), env)
            with suppress(GputuiError):  # the same error will keep the job waiting, and is logged then
                self._choosers[key].read_cards(self._monitor, partial(logs.append, self._store.log(job.id)))
        return self._choosers[key]

    def _count_jobs(self, prefix: str, left_out: Collection[str] = ()) -> JobCount:
        """Return the count and job numbers of the waiting jobs whose `lane_of` key begins with `prefix`.

        The result is published for other users to see, and is cached. Keys in `left_out` are skipped.
        """
        counted, now = self._counts.get(prefix), time.monotonic()
        if (
            counted is None
            or now - counted.counted_at > RECOUNT_S
            or (counted.job_count <= MANY_JOBS and self._has_changed)
        ):
            with self._store.read() as tables:
                ids = [id for id, lane in tables.lanes_by_id(prefix).items() if lane not in left_out]
            self._counts[prefix] = counted = JobCount(len(ids), tuple(ranges(ids)[:MAX_RANGES]), now)
        return counted

    def take_cards(self, ready: Sequence[Job], delayed: Mapping[str, tuple[Job, str]]) -> tuple[Job, TakenCards] | None:
        """Lock free cards for one of the `ready` jobs, and return that job with its cards, or None if all must wait.

        `ready` has the first waiting job for each set of card requirements. `delayed` has the jobs that wait for
        something other than cards, each with the reason, so that the shared queue can list them too.
        """
        store_ns, requests, blocked = storage.changed_ns(self._store.path), [], []
        self._has_changed, self._store_ns = store_ns != self._store_ns, store_ns
        for job in ready:
            count, numbers, _ = self._count_jobs(group_of(lane_of(job)), delayed)
            requests.append(CardRequest(self._chooser(job), job.since_s, job.submission.need, job.id, count, numbers))
        for prefix, (job, problem) in islice(delayed.items(), MAX_ENTRIES):
            count, numbers, _ = self._count_jobs(prefix)
            blocked.append(QueueEntry(job.since_s, (), problem, prefix, count, numbers))
        by_key = {job.submission.need: job for job in ready}
        if granted := self._waiter.take(self._read_cards, requests, blocked):
            return by_key[granted[0].key], granted[1]
        for key, refusal in self._waiter.refusals.items():
            if not isinstance(refusal, AllBusyError):
                self._wait_or_give_up(by_key[key], refusal)
        return None

    def _wait_or_give_up(self, job: Job, refusal: GputuiError) -> None:
        """Fail a job that has no usable card if it is a retry after a GPU fault, or else log why it waits."""
        give_up = partial(state.give_up, now=Now(time.time()))
        if give_up(job) is job:
            self._delays.log_once(job, str(refusal))
            return
        logs.append(self._store.log(job.id), f"the job cannot be tried again: {refusal}")
        self._store.write_or_defer(lambda tables: tables.apply(job.id, give_up))

    def record_bad_cards(self, job_id: int, attempt_index: int) -> None:
        """Record a GPU fault as the reason for a failed attempt, if one of its cards is now in bad health."""
        job = self._store.get(job_id)
        if not (job and self._monitor and (attempt := next(iter(job.attempts[attempt_index:]), None))):
            return
        # A job that was given every card may not have used the one that went bad.
        request, code = job.submission.request, attempt.reason and attempt.reason.code
        is_suspect = request.wants_free_cards or request.names_cards or not attempt.devices[1:] or code == "gpu-error"
        is_recorded = code == "card-fault" and request.retries and not request.wants_free_cards  # by its supervisor
        has_failed = attempt.status and is_suspect and not is_recorded
        failed_on = set(attempt.devices).difference(attempt.bad_devices) if has_failed else set()
        cards = self._monitor.read_again().cards if failed_on else ()
        if card := next((card for card in cards if card.id in failed_on and card.health == "bad"), None):
            fault = reason.card_fault(card.title, card.problems[0].detail)
            logs.append(self._store.log(job_id), fault.message)
            blame = partial(state.blame_card, attempt_index=attempt_index, reason=fault)
            self._store.write_or_defer(lambda tables: tables.apply(job_id, blame))
