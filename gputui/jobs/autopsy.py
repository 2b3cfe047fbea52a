"""Collects the evidence on why a job's attempt failed, just after it has ended."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.jobs import deaths, logs, reason
from gputui.jobs.reason import Reason
from gputui.jobs.state import Job
from gputui.jobs.store import Store
from gputui.model.device import Device
from gputui.monitor.local import Monitor
from gputui.sources import oom_kills
from gputui.sources.descendants import Descendants
from gputui.store import log
from gputui.store.config import Settings

READING_TIMEOUT_S = 3


def _read_cards(ids: Collection[str], root_pid: int, settings: Settings) -> list[Device]:
    """Return the cards with these ids, without the processes that descend from `root_pid`."""
    with suppress(GputuiError), Monitor(settings) as monitor:
        cards = [card for card in monitor.wait_for_readings(READING_TIMEOUT_S, only=ids).cards if card.id in ids]
        own = Descendants(root_pid).pids_on(cards)
        return [replace(card, processes=tuple(one for one in card.processes if one.pid not in own)) for card in cards]
    return []


def examine(store: Store, job: Job, status: int, settings: Settings, since_kill_s: float | None) -> Reason | None:
    """Return why the job's current attempt ended with this status, or None for status 0.

    `since_kill_s` says how long ago the kernel killed a process for RAM, if it did so during the attempt.
    """
    if not status:
        return None
    attempt = job.latest
    try:
        evidence = deaths.Evidence(
            status,
            logs.output_of_attempt(store.log(job.id), attempt.log_offset),
            [program.pid for program in job.programs],
            () if since_kill_s is None else oom_kills.victims(attempt.monotonic_s or 0),
            since_kill_s,
            partial(_read_cards, attempt.devices, os.getpid(), settings),
        )
        return deaths.explain(evidence)
    except Exception as error:  # the job's result must be recorded in any case
        log.explain("finding out why a job failed", error)
        return reason.from_status(status)


def stall_reason(job: Job) -> Reason | None:
    """Return the reason for ending the job's current attempt at its stall limit, or None if it has not reached it."""
    progress, limit_s = job.latest.progress, job.submission.request.stall_limit_s
    if not (progress.reached_stall_limit and limit_s):
        return None
    return reason.stalled(limit_s, progress.stall.summary if progress.stall else "")
