"""Applies new readings from each host to the dashboard's state, and marks a silent host's readings as stale."""

import asyncio
import time
from math import inf

from gputui.base import clock
from gputui.base.records import replace
from gputui.base.text import printable
from gputui.feeds.feed import Update
from gputui.model.snapshot import stale_snapshot
from gputui.ui.base_app import BaseApp
from gputui.ui.update_queue import UpdateQueue

BATCH_DELAY_S = 0.25  # updates from several hosts within this time are drawn together
MIN_AGEING_DELAY_S = 1
MAX_CUT_OFF_AGE_S = 3 * 86400


def _notices(update: Update) -> list[str]:
    """Return the warnings for an update: an error in reading the history, and a recent crash that ended a recording."""
    cut_offs = (event for event in reversed(update.past_events) if (event.code, event.severity) == ("cut-off", "error"))
    cut_off = next(cut_offs, None) if update.feed.is_live else None
    notices = [update.history_error] if update.history_error else []
    if cut_off and time.time() - clock.epoch_s(cut_off.time) < MAX_CUT_OFF_AGE_S:
        notices.append(f"at {clock.to_the_minute(cut_off.time)} {cut_off.message}; press e for details")
    return notices


class FleetUpdater:
    def __init__(self, app: BaseApp, updates: UpdateQueue) -> None:
        self._app, self._updates = app, updates
        self._received = list(app.fleet.snapshots)  # as received, before being marked stale
        self._is_collect_scheduled = False
        self._ageing_timer: asyncio.TimerHandle | None = None
        self._ageing_due_at, self._resumed_at = 0.0, -inf

    def start(self) -> None:
        self._updates.wake = self._wake
        self._collect()

    def _wake(self) -> None:
        """Schedule `_collect` in the UI thread, unless it is already scheduled. The feeds' threads call this."""
        if not self._is_collect_scheduled:
            self._is_collect_scheduled, background = True, self._app.background
            background.call_soon(
                self._collect
                if len(self._received) == 1
                else lambda: background.call_later(BATCH_DELAY_S, self._collect)
            )

    def _collect(self) -> None:
        """Apply all queued readings to the dashboard's state, and ring the bell for alerts if that is configured."""
        app, fleet, self._is_collect_scheduled = self._app, self._app.fleet, False
        self._schedule_ageing()
        for host, update in self._updates.take_all():
            fleet, self._received[host] = fleet.with_update(host, update), update.snapshot
            is_alarming = any(event.severity != "note" for event in update.snapshot.events)
            if is_alarming and app.settings.alert_bell and update.feed.is_live and update.feed.is_real:
                app.bell()
            if notices := _notices(update):
                app.work = app.work._replace(notices=(*app.work.notices, *notices))
        app.fleet = fleet
        app.watcher.catch_up_if_due()

    def _schedule_ageing(self) -> None:
        """Set the timer for the time when the oldest readings will go stale.

        Every update resets the timer, so the timer never fires while all hosts send their readings on time.
        """
        if self._ageing_timer:
            self._ageing_timer.cancel()
        due_s = min(self._updates.received_at) + self._app.settings.stale_after_s - time.monotonic()
        delay_s = max(due_s, MIN_AGEING_DELAY_S)
        self._ageing_due_at = time.monotonic() + delay_s
        self._ageing_timer = self._app.background.call_later(delay_s, self._mark_stale)

    def _mark_stale(self) -> None:
        """Mark the readings of each host that has stopped sending as stale, so that they do not look current."""
        app, fleet = self._app, self._app.fleet
        was_suspended = time.monotonic() - self._ageing_due_at > clock.MAX_UNPAUSED_GAP_S
        if was_suspended:  # the silence was gputui's own, so each host gets the usual time to send new readings
            self._resumed_at = time.monotonic()
        is_resuming = time.monotonic() - self._resumed_at < app.settings.stale_after_s
        self._schedule_ageing()
        for host, (feed, snapshot) in enumerate(zip(app.feeds, self._received, strict=True)):
            silent_s = time.monotonic() - self._updates.received_at[host]
            if snapshot and feed.is_live and silent_s > app.settings.stale_after_s and not snapshot.is_connecting:
                cause = f"the readings have stopped: {feed.failure}" if feed.failure else "the readings have stopped"
                is_excused = is_resuming and not (snapshot.unreachable or feed.failure)
                cause = snapshot.unreachable or printable("waiting for new readings" if is_excused else cause)
                stale = stale_snapshot(snapshot, silent_s, cause)
                fleet = fleet.with_snapshot(host, replace(stale, is_connecting=is_excused))
        if fleet is not app.fleet or fleet.failure != app.feeds[0].failure:
            app.fleet = fleet._replace(failure=app.feeds[0].failure)
