"""Records the progress of running jobs, and ends those that reach their stall limit. The scheduler runs this code."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from math import inf

from gputui.base.errors import GputuiError
from gputui.jobs import logs, orphans, state
from gputui.jobs.state import Job, Progress
from gputui.jobs.store import Store
from gputui.model.device import Device
from gputui.monitor.stall_watch import StallWatch
from gputui.store.config import Settings
from gputui.system import SYSTEM

MIN_INTERVAL_S = 0.4
MAX_DRIFT_S = 2  # the recorded time is corrected if it is further off than this, as after the clock was set


class JobWatcher:
    def __init__(self, store: Store, on_stall: Callable[[Job], None]) -> None:
        self._store, self._on_stall = store, on_stall
        self._watches: dict[tuple[int, int], StallWatch] = {}  # by job number and the PID above the job's processes
        self._checked_at = -inf

    def check(
        self, jobs: Sequence[Job], cards: Sequence[Device], settings: Settings, supervised: Collection[int]
    ) -> None:
        """Update the records of these running jobs. Those in `supervised` are known to have a live supervisor."""
        if not SYSTEM.has_device_files or time.monotonic() - self._checked_at < MIN_INTERVAL_S:
            return
        self._checked_at, earlier, self._watches = time.monotonic(), self._watches, {}
        for job in jobs:
            root = (
                job.supervisor if job.id in supervised or not orphans.is_orphan(job) else next(iter(job.programs), None)
            )
            is_ending = job.stop_requested or job.latest.progress.reached_stall_limit
            if root and not (job.has_old_supervisor or job.paused or is_ending):
                threshold_s = min(settings.alert_stalled_s, job.submission.request.stall_limit_s or inf)
                watch = earlier.get((job.id, root.pid)) or StallWatch(root.pid, job.latest.devices, threshold_s)
                self._watches[job.id, root.pid] = watch
                watch.add(cards)
                with suppress(GputuiError):  # the next check tries again
                    self._record(job, watch)

    def _record(self, job: Job, watch: StallWatch) -> None:
        before, limit_s = job.latest.progress, job.submission.request.stall_limit_s
        since_s = watch.quiet_since_s if watch.quiet_s >= 2 * watch.period_s or watch.stall else None
        if since_s and before.quiet_since_s and abs(since_s - before.quiet_since_s) < MAX_DRIFT_S:
            since_s = before.quiet_since_s
        strays = [card for card in watch.other_cards if card.id not in before.other_devices]
        progress = Progress(
            since_s,
            watch.stall and ((job.is_stalled and before.stall) or watch.stall),
            reached_stall_limit=bool(watch.stall and limit_s and watch.quiet_s >= limit_s),
            other_devices=(*before.other_devices, *(card.id for card in strays)),
        )
        if progress == before:
            return
        change = partial(state.set_progress, supervisor=job.supervisor, progress=progress)
        if not (changed := self._store.write_or_defer(lambda tables: tables.apply(job.id, change))):
            return
        for card in strays:
            logs.append(self._store.log(job.id), f"warning: the job uses GPU {card.title}, which it was not given")
        if changed.is_stalled and not job.is_stalled:
            self._on_stall(changed)
