"""Produces the snapshots of this machine."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from math import inf
from queue import Empty
from typing import TYPE_CHECKING

from gputui.base import clock
from gputui.base.errors import UnknownError
from gputui.base.records import replace
from gputui.base.text import printable
from gputui.model import judgement
from gputui.model.activity import Depth
from gputui.model.device import Device
from gputui.model.readings import Process
from gputui.model.snapshot import Snapshot
from gputui.monitor import join, paused
from gputui.monitor.fault_watcher import FaultWatcher
from gputui.monitor.sampler.messages import Identified, Listed, Read, Recalled
from gputui.monitor.samplers import start_process
from gputui.monitor.sampling import Sampling
from gputui.monitor.stored import Stored
from gputui.process.child import Child
from gputui.process.inbox import Inbox
from gputui.runtimes.variables import hiding_variables
from gputui.store import log
from gputui.store.config import Settings
from gputui.system import SYSTEM

if TYPE_CHECKING:
    from gputui.monitor.discovery import AmdLibrary, OpenCLDiscovery
    from gputui.sources.opencl.icd import Driver

ROUND_TIMEOUT_S = 0.25  # how long a snapshot waits for the slowest card
DEADLINE_CHECK_S = 0.05
RATE_INTERVAL_S = 0.2
LOGGED_LINES = 40
STREAM_TIMEOUT_S = 2.5  # a stream starts without a card whose driver is slower than this
IDENTITY_TIMEOUT_S = 1  # how long to wait for a UUID that is known only after the card is read


class Monitor:
    """Reads this machine's cards in child processes, and builds snapshots from the readings.

    Use it from one thread. Other threads may call only `poke`, `want_opencl` and `close`.
    """

    def __init__(
        self, settings: Settings, *, depth: Depth = "none", thorough: bool = False, forced: Collection[str] = ()
    ) -> None:
        """Start the child process that reads the cards.

        With `thorough`, every value is read each time, and reading never pauses to let an idle card sleep. The cards
        whose ids are in `forced` are read even if they are hard-masked.
        """
        self.settings, self._forced = settings, set(forced)
        self._inbox: Inbox[tuple[Child, object] | None] = Inbox()
        start = partial(start_process, lambda *message: self._inbox.put(message))
        self._sampling = Sampling(settings, start, time.monotonic, thorough=thorough, depth=depth)
        self._stored, self._faults = Stored(), FaultWatcher(uses_journal=thorough)
        self._faults.read_log()  # while the sampler starts
        self._opencl: OpenCLDiscovery | None = None
        self._opencl_wanted: Callable[[Driver], bool] | None = None
        self._joined: tuple[object, dict[str, join.OpenCLInfo], list[Device]] = (None, {}, [])
        self._amd: AmdLibrary | None = None
        self._amd_is_due = self.wants_amd_details = self.wants_earlier_samples = False
        self.wants_opencl_facts = False  # these extra device properties need pyopencl, which is slow to import
        self.earlier_samples: list[Recalled] = []  # filled if `wants_earlier_samples` is set; the caller empties it
        self._closed = False
        self._read_pauses()

    def _read_pauses(self) -> list[paused.PausedTree]:
        trees = paused.read()
        self._sampling.processes.other_pids = paused.pids_to_show(trees)
        return trees

    def paused_without_card(self) -> list[Process]:
        return paused.off_card(self._read_pauses(), None, self._sampling.processes.details)

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def finish(self) -> None:
        """Close the monitor, and wait briefly for any new fault to be stored."""
        self.close()
        self._faults.finish()

    def close(self) -> None:
        self._closed = True
        self._sampling.close()
        if self._amd:
            self._amd.close()
        self.poke()

    def poke(self) -> None:
        """Wake the monitor's thread, so that it notices a change to the stored masks, labels or card locks."""
        self._inbox.put(None)

    def want_opencl(self, wanted: Callable[["Driver"], bool] = lambda _: True) -> None:
        self._opencl_wanted = wanted
        self.poke()

    def adopt_opencl(self, discovery: "OpenCLDiscovery") -> None:
        """Use the results of a query of all OpenCL drivers that is already under way."""
        from gputui.monitor.discovery import AmdLibrary

        discovery.on_answer = self.poke
        self._opencl, self._amd, self._amd_is_due = discovery, self._amd or AmdLibrary(), True

    @property
    def sampler_pids(self) -> set[int]:
        return {sampler.process.pid for sampler in self._sampling.samplers()}

    def wait_for_identities(self) -> Snapshot:
        """Return a snapshot with enough detail to identify each card.

        This waits for a reading only from cards whose UUID is not otherwise known, so a card that hangs usually causes
        no delay.
        """
        while not self._sampling.is_identified() and not self._closed:
            self._receive(DEADLINE_CHECK_S, reads=False)
        self._require_cards()
        if unnamed := [row.id for row in self._sampling.rows.values() if row.identity.uuid is None]:
            return self.wait_for_readings(IDENTITY_TIMEOUT_S, only=unnamed)
        return self.snapshot()

    def wait_for_readings(self, timeout_s: float = inf, only: Collection[str] | None = None) -> Snapshot:
        """Wait until each card has been read once or has timed out, and return a snapshot.

        `only` limits the wait to the cards with these ids. If OpenCL was requested, wait for that too. Raise
        UnknownError if the cards cannot be listed.
        """
        ends_at = time.monotonic() + timeout_s
        self.poke()
        while self._is_waiting(only) and not self._closed and (time.monotonic() < ends_at or not self._is_listed()):
            self._receive(DEADLINE_CHECK_S)
        self._require_cards()
        return self.snapshot()

    def _is_listed(self) -> bool:
        return self._sampling.has_listed or self._sampling.failure is not None

    def _require_cards(self) -> None:
        """Raise UnknownError if listing the cards failed, so that the machine does not appear to have none."""
        rows = self._sampling.rows.values()
        if (failure := self._sampling.failure) and not (rows and all(row.is_identified for row in rows)):
            raise UnknownError(f"the cards could not be listed: {failure}")

    def with_rates(self, snapshot: Snapshot) -> Snapshot:
        """Return `snapshot`, or a second one taken shortly afterwards if the machine has an Intel card.

        An Intel card's load and power are computed from the difference between two readings.
        """
        if any(d.driver in ("i915", "xe") and d.state == "ok" and d.core_clock_mhz is not None for d in snapshot.cards):
            time.sleep(RATE_INTERVAL_S)
            return self.read_again()
        return snapshot

    def full_snapshot(self) -> Snapshot:
        """Wait for readings, and return a snapshot with Intel cards' load and power and, if enabled, OpenCL devices."""
        if self.settings.opencl and self._opencl is None:
            self.want_opencl()
        snapshot = self.with_rates(first := self.wait_for_readings())
        return self.read_again() if snapshot is first and self.settings.opencl else snapshot

    def _is_waiting(self, only: Collection[str] | None) -> bool:
        if self._sampling.failure and not self._sampling.has_listed:
            return False
        return (
            self._sampling.awaits_first_readings(only)
            or self._opencl_wanted is not None
            or self._amd_is_due
            or (self._opencl is not None and not self._opencl.finished)
            or (self._amd is not None and self._amd.is_waiting(self.settings.probe_s))
        )

    def read_again(self) -> Snapshot:
        """Read every card again, and return a snapshot. A slow card is waited for only briefly."""
        self._receive(0, reads=False)
        self._apply_masks()
        if not self._closed:
            self._sampling.ask(new_round=True)
        if self._amd and self.wants_amd_details:
            self._amd.ask(self.snapshot().devices)
        ends_at = time.monotonic() + min(ROUND_TIMEOUT_S, self.settings.interval_s / 2)
        while self._sampling.awaits_answers() and (left_s := ends_at - time.monotonic()) > 0:
            self._receive(left_s)
        return self.snapshot(reuses_masks=True)

    def read_fresh(self) -> Snapshot:
        """Return a snapshot in which each card was either read after this call began, or is marked as stale."""
        self._receive(0, reads=False)
        rows = self._sampling.rows.values()
        may_be_old, began_at = any(row.asked_at for row in rows), time.monotonic()  # an earlier request is still open
        self._read_and_wait()
        if may_be_old or any(row.read_at and row.read_at < began_at for row in rows):
            self._sampling.become_thorough()  # otherwise an idle card may not be read, so that it can sleep
            self._read_and_wait()
        return self.snapshot()

    def _read_and_wait(self) -> None:
        self.read_again()
        while self._sampling.awaits_answers() and not self._closed:
            self._receive(DEADLINE_CHECK_S)

    def snapshots(self, *, eager: bool = False) -> Iterator[Snapshot]:
        """Yield a snapshot every interval until the monitor is closed.

        With `eager`, also yield one between intervals after a change such as a card's first reading.
        """
        interval_s = self.settings.interval_s
        due_at = time.monotonic() + interval_s
        while not self._closed:
            if (left_s := due_at - time.monotonic()) <= 0:
                due_at += interval_s * (1 + -left_s // interval_s)  # skip any missed ticks
                yield self.read_again()
            elif self._receive(left_s) and eager and not self._closed:
                yield self.snapshot()

    def stream(self, first_timeout_s: float = STREAM_TIMEOUT_S) -> Iterator[Snapshot]:
        """Wait for the first readings, and return them followed by `snapshots`. OpenCL loads later, if enabled."""
        first = self.wait_for_readings(first_timeout_s)
        if self.settings.opencl:
            self.want_opencl()
        return chain([first], self.snapshots())

    def _receive(self, timeout_s: float, *, reads: bool = True) -> bool:
        """Wait up to `timeout_s` for a message, and handle all that have arrived.

        Return whether something changed that should be shown before the next regular snapshot. If `reads` is false,
        request no readings.
        """
        has_update = False
        with suppress(Empty):
            item = self._inbox.get(timeout_s)
            while not self._closed:
                has_update |= item is None or self._is_urgent(item[1])
                if item:
                    self._take(*item)
                item = self._inbox.get(timeout_s=0)
        if self._closed:
            return False
        if has_update:
            self._apply_masks()
        if not reads:
            self._sampling.keep_alive()
            return has_update
        self._sampling.ask(new_round=False)
        for row in self._sampling.rows.values() if self.wants_earlier_samples else ():
            row.request_earlier_samples()
        if self._opencl_wanted and self._sampling.has_listed and self._sampling.is_identified():
            self._start_discovery(self._opencl_wanted)
        if self._amd and self._amd_is_due and not self._sampling.awaits_first_readings():
            self._amd_is_due = False
            self._amd.ask(self.snapshot().devices)  # only the first readings show whether a card is asleep
        return has_update

    def _is_urgent(self, message: object) -> bool:
        if isinstance(message, Read):
            return message.id in self._sampling.rows and self._sampling.rows[message.id].read_at is None
        return isinstance(message, Identified | Listed | Recalled)

    def _take(self, sampler: Child, message: object) -> None:
        if message is None and sampler.output and sampler.pid in self.sampler_pids:
            log.write("\n".join([f"a sampler ended ({sampler.exit_reason})", *list(sampler.output)[-LOGGED_LINES:]]))
        if isinstance(message, Recalled):
            self.earlier_samples.append(message)
        self._sampling.receive(sampler, message)

    def _apply_masks(self) -> None:
        identities = join.without_shared_uuids([row.identity for row in self._sampling.rows.values()])
        self._sampling.keep_away_from(self._stored.hard_masked(identities) - self._forced)

    def _start_discovery(self, wanted: Callable[["Driver"], bool]) -> None:
        from gputui.monitor.discovery import OpenCLDiscovery
        from gputui.sources.opencl import icd

        devices, drivers = self.snapshot().devices, icd.installed(os.environ)
        self._opencl_wanted = None
        self._opencl = OpenCLDiscovery(list(filter(wanted, drivers)), self.poke, wants_facts=self.wants_opencl_facts)
        self._opencl.start(devices, os.environ, self.settings.probe_s)
        if all(map(wanted, drivers)):
            self.adopt_opencl(self._opencl)

    def snapshot(self, *, reuses_masks: bool = False) -> Snapshot:
        """Build a snapshot from the readings received so far.

        `reuses_masks` uses the mask files as `_apply_masks` has just read them, instead of reading them again.
        """
        cards = join.without_shared_uuids(self._sampling.devices())
        infos, extra = self._join_opencl(cards)
        devices = [
            self._complete(device, index, infos.get(device.id, join.OpenCLInfo()))
            for index, device in enumerate(join.in_order(cards + extra))
        ]
        devices = join.with_unclaimed_nodes(devices)
        if trees := self._read_pauses():
            devices = [paused.add_to(device, trees, self._sampling.processes.details) for device in devices]
        self._faults.take(devices)
        devices, notices = self._stored.judge(
            devices, self._faults.unsaved, paused.claims_by_card(trees), reuses_masks=reuses_masks
        )
        if hidden := hiding_variables(devices, os.environ):
            devices = [judgement.withheld_by(device, hidden.get(device.id)) for device in devices]
        if failure := self._sampling.failure:
            notices.append(failure)
        if self._opencl:
            notices += self._opencl.notices
        load = self._sampling.host_load
        return Snapshot(
            host=SYSTEM.host_name(),
            time=clock.timestamp(),
            devices=tuple(devices),
            notices=tuple(map(printable, notices)),
            cpu_percent=load.cpu_percent,
            memory_used_bytes=load.memory_used_bytes,
            memory_total_bytes=load.memory_total_bytes,
            unreachable=None if self._sampling.has_listed else failure,
        )

    def _join_opencl(self, cards: list[Device]) -> tuple[dict[str, join.OpenCLInfo], list[Device]]:
        surveys = self._opencl.surveys if self._opencl else []
        inputs = ([id(survey) for survey in surveys], [(card.id, card.uuid) for card in cards])
        if surveys and inputs != self._joined[0]:
            self._joined = (inputs, *join.opencl_rows(cards, surveys))
        return self._joined[1:]

    def _complete(self, device: Device, index: int, info: join.OpenCLInfo) -> Device:
        if device.kind == "cpu":
            load = self._sampling.host_load
            device = replace(
                device,
                utilization_percent=load.cpu_percent,
                memory_used_bytes=load.memory_used_bytes,
                memory_total_bytes=load.memory_total_bytes,
                age_s=0.0,
            )
        elif self._amd:
            device = self._amd.fill(device)
        if device.memory_total_bytes is None and device.is_card and info.entries and not device.fault:
            device = replace(device, memory_total_bytes=info.entries[0].global_memory_bytes)
        return replace(device, index=index, name=device.name or info.name or device.catalog_name, opencl=info.entries)


def take_snapshot(settings: Settings, *, opencl_facts: bool = False) -> Snapshot:
    with Monitor(settings, depth="single") as monitor:
        monitor.wants_opencl_facts = opencl_facts
        return monitor.full_snapshot()
