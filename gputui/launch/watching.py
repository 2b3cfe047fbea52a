"""Watches the cards while a program runs, for `--verify`, `--summary`, `--retries` and `--stall-limit`."""

import os
import threading
import time
from collections.abc import Callable, Collection

from gputui.base.errors import UnknownError
from gputui.base.records import replace
from gputui.launch.request import Request
from gputui.launch.verify import CardUse, UseVerdict
from gputui.model.device import Device
from gputui.model.inspection import Stall
from gputui.model.snapshot import Snapshot
from gputui.monitor.local import Monitor
from gputui.monitor.stall_watch import StallWatch
from gputui.process import threads, tree
from gputui.sources.descendants import Descendants
from gputui.store.config import Settings
from gputui.system import SYSTEM
from gputui.why.gathering import busy_main_pids
from gputui.why.summary import JobTally, Summary

VERIFY_INTERVAL_S, SUMMARY_INTERVAL_S, HEALTH_INTERVAL_S = 0.1, 0.5, 1.0  # between readings
LAST_READING_TIMEOUT_S = 2


class Watcher:
    def __init__(
        self,
        settings: Settings,
        request: Request,
        chosen: Collection[str],
        stall_limit_s: float | None = None,
        end_program: Callable[[], None] = lambda: None,
        is_paused: Callable[[], bool] = lambda: False,
    ) -> None:
        """Take the first readings. `end_program` is called if the program makes no progress for `stall_limit_s`."""
        SYSTEM.adopt_orphans()  # so that a process that daemonizes stays in the tree
        interval_s = (
            VERIFY_INTERVAL_S if request.verify else SUMMARY_INTERVAL_S if request.summary else HEALTH_INTERVAL_S
        )
        self._monitor = Monitor(
            replace(settings, interval_s=interval_s),
            depth="full" if request.summary else "single" if stall_limit_s else "none",
            thorough=request.verify or bool(request.retries),
        )
        self._wants_last_reading = request.summary or bool(request.retries)
        cards = self._monitor.wait_for_readings(only=None if request.verify else chosen).cards
        self._began_at = self._ended_at = time.monotonic()
        self._uses = {card.id: CardUse.before(card) for card in cards}
        self._tallies = {
            card.id: JobTally(card, self._began_at) for card in cards if request.summary and card.id in chosen
        }
        self._chosen = {card.id: card for card in cards if card.id in chosen}
        self.cards_gone_bad: list[Device] = []  # chosen cards whose health became bad while the program ran
        self._tree = Descendants(os.getpid())
        self._thread: threading.Thread | None = None
        self._has_ended = False
        self._stall_watch = StallWatch(os.getpid(), chosen, stall_limit_s) if stall_limit_s else None
        self._end_program, self._is_paused = end_program, is_paused
        self.stall: Stall | None = None  # set if the program was ended for its lack of progress

    @property
    def sampler_pids(self) -> set[int]:
        return self._monitor.sampler_pids

    def start(self) -> None:
        self._began_at = time.monotonic()
        try:
            self._thread = threads.start("watching the program", self._watch, self._mark_incomplete)
        except UnknownError as error:
            self._mark_incomplete(str(error))

    def _mark_incomplete(self, _: str = "") -> None:
        """Record that the program may have used any card without being seen."""
        for use in self._uses.values():
            use.is_incomplete = True

    def _watch(self) -> None:
        for snapshot in self._monitor.snapshots(eager=self._wants_last_reading):
            if self._has_ended:
                break
            (self._skip_sample if self._is_paused() else self._add_sample)(snapshot)
        for card in self._monitor.read_again().cards if self._wants_last_reading else ():
            if card.id in self._tallies:
                self._tallies[card.id].add_energy(card, time.monotonic())
            if card.health == "bad" and card.id in self._chosen and self._chosen[card.id].health != "bad":
                self.cards_gone_bad.append(card)

    def _skip_sample(self, snapshot: Snapshot) -> None:
        """Leave out what happens on the cards while the program is paused, since that is the work of others."""
        for card in snapshot.cards:
            if card.id in self._tallies:
                self._tallies[card.id].skip(card, time.monotonic())
        if self._stall_watch:
            self._stall_watch.restart()

    def _add_sample(self, snapshot: Snapshot) -> None:
        self._tree.pids_on(snapshot.cards)
        workers = busy_main_pids(snapshot.cards)
        for card in snapshot.cards:
            if card.id in self._uses:
                self._uses[card.id].add_sample(card, self._tree.pids)
            if card.id in self._tallies:
                self._tallies[card.id].add(card, time.monotonic(), workers, self._tree.pids)
        if self._stall_watch and not self.stall:
            self._stall_watch.add(snapshot.cards)
            if stall := self._stall_watch.stall:
                self.stall = stall
                self._end_program()

    def finish(self) -> None:
        self._has_ended, self._ended_at = True, time.monotonic()
        if self.stall and self._thread:
            self._thread.join()  # the program's other processes may still have their grace period
        elif self._wants_last_reading and self._thread:
            self._monitor.poke()
            self._thread.join(LAST_READING_TIMEOUT_S)
        samplers = self.sampler_pids
        self._monitor.finish()
        if any(SYSTEM.session_of(left.pid) not in (None, *samplers) for left in tree.descendants([os.getpid()])):
            self._mark_incomplete()  # a daemonized descendant may still use a card

    def use_verdicts(self) -> dict[str, UseVerdict]:
        return {id: use.verdict for id, use in self._uses.items()}

    def summary(self) -> Summary:
        cards = tuple(tally.summary() for tally in self._tallies.values())
        return Summary(round(self._ended_at - self._began_at, 2), cards)
