"""`watch --paced`, which another machine's gputui runs over SSH."""

import time
from argparse import Namespace

from gputui.base.errors import SUCCESS, GputuiError
from gputui.base.records import replace
from gputui.cli import output
from gputui.feeds import pacing
from gputui.model import codec
from gputui.model.snapshot import QueueSummary
from gputui.monitor.local import Monitor
from gputui.process import sent_code, threads
from gputui.store.config import Settings

QUEUE_PERIOD_S = 2
REQUEST_WAIT_SHARE = 0.8  # of the interval; after that, the next snapshot is the better answer


class QueueFollower:
    """Keeps `summary` up to date in a thread, so that a locked job database cannot delay the readings."""

    def __init__(self, settings: Settings) -> None:
        self.summary: QueueSummary | None = None
        self._settings = settings

    def follow(self) -> None:
        from gputui.controls.jobs import JobQuery
        from gputui.controls.local_jobs import LocalJobs

        jobs = LocalJobs(self._settings, only_this_machine=True)
        while True:
            try:
                self.summary = jobs.listing(JobQuery()).summary
            except GputuiError:
                self.summary = QueueSummary({}, trouble="the jobs cannot be read")
            time.sleep(QUEUE_PERIOD_S)


def main(arguments: Namespace) -> int:
    settings, pacer = output.settings_from(arguments), pacing.Pacer()
    output.stream(f"\n{pacing.READY}\n")
    also, queue = output.extra_fields(arguments) | {"receiver_time_s", "queue"}, QueueFollower(settings)
    with Monitor(settings, depth="full") as monitor:
        snapshots = monitor.stream()
        for count, snapshot in enumerate(pacer.asked_for(snapshots, REQUEST_WAIT_SHARE * settings.interval_s)):
            output.stream(f"{codec.to_line(replace(snapshot, queue=queue.summary), also)}\n")
            if not (count or sent_code.IS_ACTIVE):  # without an install, there is no queue
                threads.start("reading the queue", queue.follow)
    return SUCCESS
