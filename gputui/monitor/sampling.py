"""Assigns cards to samplers, the child processes that call the drivers, and replaces those that hang or crash.

The caller supplies the clock and the function that starts a process, so that tests need neither.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.model.activity import Depth
from gputui.model.device import Device
from gputui.model.readings import Errors
from gputui.monitor import head_start, join
from gputui.monitor.card_state import FIRST_RETRY_S, MAX_RETRY_S, CardState
from gputui.monitor.process_directory import ProcessDirectory
from gputui.monitor.sampler.messages import (
    Ask,
    Described,
    DriverStarted,
    HostLoad,
    Identified,
    Listed,
    Read,
    Served,
    Starting,
)
from gputui.monitor.samplers import RestartingSampler, Sampler, SamplerProcess, Start
from gputui.sources import pci, quarantine
from gputui.store.config import Settings

DASHBOARD_HOST_PERIOD_S = 1.9  # changes in the host's CPU load cause much of an idle dashboard's output


class Retry(NamedTuple):
    """A new attempt to read a card that hung or crashed, in a separate process so that other cards are unaffected."""

    row: CardState
    sampler: Sampler


class Sampling:
    """Manages the sampler processes that read the cards, and keeps each card's latest readings.

    It is not thread-safe: pass each message to `receive` in the owner's thread.
    """

    def __init__(
        self,
        settings: Settings,
        start: Start,
        now: Callable[[], float],
        *,
        thorough: bool = False,
        depth: Depth = "none",
    ) -> None:
        self._settings, self._start, self._now = settings, start, now
        self._ask = partial(Ask, thorough=thorough, depth=depth, uses_counters=settings.counters)
        self.rows: dict[str, CardState] = {}
        self.host_load, self._host_due_at = HostLoad(), 0.0
        self._host_period_s = DASHBOARD_HOST_PERIOD_S if depth == "frugal" else 0
        self.has_listed = self._has_opened_all = False
        self._off_limits: set[str] = set()
        self._main = RestartingSampler(start)
        self._sandboxed: RestartingSampler | None = None  # reads the other NVIDIA cards while one is hard-masked
        self._retry: Retry | None = None
        self.processes = ProcessDirectory()
        self._began_at = now()
        self._main.ensure_running(self._began_at)

    @property
    def failure(self) -> str | None:
        """Return the reason why the cards cannot be listed or read, or None if they can."""
        if self._main.keeps_failing:
            return self._main.failure
        if not self.has_listed and self._now() - self._began_at > self._settings.driver_start_s:
            timeout = f"timed out after {self._settings.driver_start_s:g} s while looking for GPUs"
            return self._main.failure or f"{timeout}; raise timeouts.driver_start to wait longer"
        return None

    def samplers(self) -> set[Sampler]:
        others = (self._sandboxed and self._sandboxed.sampler, self._retry and self._retry.sampler)
        return {
            sampler
            for sampler in (self._main.sampler, *others, *(row.sampler for row in self.rows.values()))
            if sampler
        }

    def close(self) -> None:
        for sampler in self.samplers():
            sampler.process.kill()

    def keep_away_from(self, ids: Collection[str]) -> None:
        """Stop reading the cards with these ids, and restart the sampler processes if they may have one open.

        NVML opens every card that it can see, and releases them only when its process ends. So the remaining NVIDIA
        cards are read in a sandbox.
        """
        rows = self.rows.values()
        hidden = []
        if not self._has_opened_all and any(row.shares_nvml and row.id in ids for row in rows):
            identities = join.with_unclaimed_nodes([row.identity for row in rows])
            hidden = [card for card in identities if card.driver == "nvidia" and card.id in ids]
        was_hidden = self._sandboxed.hidden if self._sandboxed else []
        has_hidden_changed = [(card.id, card.nodes) for card in hidden] != [
            (card.id, card.nodes) for card in was_hidden
        ]
        must_restart = any(
            row.was_opened
            and ((has_hidden_changed and row.shares_nvml) or (row.id in ids and row.id not in self._off_limits))
            for row in rows
        )
        self._off_limits = set(ids)
        if must_restart:
            self.close()
            self._main.sampler = self._retry = None
            for row in rows:
                row.detach()
                row.was_opened = False
        if has_hidden_changed or must_restart:
            self._sandboxed = RestartingSampler(self._start, hidden) if hidden else None

    def _sampler_for(self, row: CardState) -> RestartingSampler:
        return self._sandboxed if self._sandboxed and row.shares_nvml else self._main

    def become_thorough(self) -> None:
        self._ask = partial(self._ask, thorough=True)

    def _readable(self) -> Iterator[CardState]:
        """Yield the cards that may be read now.

        No NVIDIA card is read until all are identified, because NVML opens them all and one may be hard-masked.
        """
        now, rows = self._now(), [row for row in self.rows.values() if row.is_present]
        is_nvml_safe = all(row.is_identified or row.is_overdue(now) for row in rows if row.shares_nvml)
        for row in rows:
            if row.is_identified and row.id not in self._off_limits and (is_nvml_safe or not row.shares_nvml):
                yield row

    def keep_alive(self) -> None:
        """Restart the main sampler process if it has exited, and kill any sampler that has stopped responding."""
        now = self._now()
        for sampler in self.samplers():
            if sampler.silent_s(now) > self._settings.driver_start_s:
                sampler.process.kill()  # its replacement starts only after it exits, so stuck samplers cannot pile up
        self._main.ensure_running(now)

    def ask(self, *, new_round: bool) -> None:
        """Request readings from the sampler processes.

        With `new_round`, request every card. Otherwise, request only the cards that were never read or whose sampler
        has exited, and the details of new processes.
        """
        self.keep_alive()
        now, main = self._now(), self._main.sampler
        asked: dict[Sampler, list[CardState]] = {main: []} if main else {}
        reassigned = set()
        for row in self._readable():
            is_due = row.asked_at is None and (new_round or row.read_at is None)
            if row.has_crashed or not (is_due or (row.asked_at and row.sampler is None)):
                continue
            row.asked_at = row.asked_at or now
            if row.sampler is None:
                row.sampler = self._sampler_for(row).ensure_running(now)
                reassigned.add(row.id)
            if row.sampler:
                row.was_opened = True
                asked.setdefault(row.sampler, []).append(row)
        pids = None
        if main:
            listing = (row.device for row in self.rows.values() if row.id not in self._off_limits)
            pids = self.processes.pids_to_describe(listing, now, only_if_new=not new_round)
        if asks_host := new_round and (now >= self._host_due_at or self.host_load.cpu_percent is None):
            self._host_due_at = now + self._host_period_s
        for sampler, rows in asked.items():
            ids, is_main = tuple(row.id for row in rows), sampler is main
            if ids or new_round or pids is not None:
                reassigned_ids = tuple(id for id in ids if id in reassigned)
                scans = new_round or (bool(reassigned_ids) and not is_main)
                describe = pids if is_main else None
                sampler.ask(
                    self._ask(ids, reassigned_ids, scan=scans, host=asks_host and is_main, describe=describe), now
                )
        if new_round:
            self._retry_one(now)

    def _retry_one(self, now: float) -> None:
        """Try again to read one card whose driver hung or crashed, if its retry delay has passed.

        Only one retry runs at a time, even if its sampler cannot be killed, so that stuck processes cannot pile up.
        """
        if self._retry:
            if now - self._retry.sampler.started_at > FIRST_RETRY_S:
                self._retry.sampler.process.kill()
            return
        for row in self.rows.values():
            if not row.is_present or row.id in self._off_limits or not (row.has_crashed or row.is_hung(now)):
                continue
            if not row.retry_at:
                row.retry_at = now + row.retry_s
            elif now > row.retry_at and not self._retry:
                row.retry_at, row.retry_s = 0, min(MAX_RETRY_S, 2 * row.retry_s)
                with suppress(GputuiError):  # the card keeps showing its fault, and is retried later
                    self._retry = Retry(row, Sampler(self._start(row.id, self._sampler_for(row).hidden), now))
                    self._retry.sampler.ask(self._ask((row.id,), (row.id,)), now)
                    row.was_opened = True

    def receive(self, process: SamplerProcess, message: object) -> None:
        """Handle one message from a sampler process. A message of None means that the process has exited."""
        if (sampler := next((sampler for sampler in self.samplers() if sampler.process is process), None)) is None:
            return
        now = self._now()
        match message:
            case None:
                self._handle_exit(sampler, now)
            case Read() | Starting() | DriverStarted() if message.id in self.rows:
                self._take_answer(sampler, self.rows[message.id], message, now)
            case HostLoad():
                self.host_load = message
            case Served():
                self._take_served(sampler, now)
            case Described():
                self.processes.take(message)
            case Listed():
                sampler.has_listed = True
                if sampler is self._main.sampler:
                    self._take_list(message, now)
            case Identified() if message.id in self.rows:
                sampler.threads[message.thread] = message.id
                self.rows[message.id].take_identity(message, sees_all=sampler is self._main.sampler)

    def _take_list(self, message: Listed, now: float) -> None:
        self.has_listed, self._has_opened_all = True, message.has_opened_all
        for identity in message.new:
            if (identity.pci_id or "").startswith(self._settings.count_as_gpus):
                identity = replace(identity, kind="gpu")
            old = self.rows.get(identity.id)
            if (
                old
                and old.is_present
                and (old.identity.pci_id, old.identity.driver) == (identity.pci_id, identity.driver)
            ):
                old.delivered_at = old.delivered_at if old.is_identified else now
            else:
                self.rows[identity.id] = CardState(identity, self._settings, now)
                self.rows[identity.id].was_opened = head_start.has_read_ahead
                if old and old.sampler:
                    self._kill_own_sampler(old)
        for row in self.rows.values():
            row.is_present, row.listing_sampler = row.id in message.present, self._main.sampler

    def _kill_own_sampler(self, row: CardState) -> None:
        if row.sampler and row.sampler is not self._sampler_for(row).sampler:
            row.sampler.process.kill()

    def _take_served(self, sampler: Sampler, now: float) -> None:
        since, ids = sampler.take_served(now)
        for row in (self.rows[id] for id in ids):
            if row.sampler is sampler and row.asked_at and row.delivered_at is None:
                row.delivered_at = max(since, row.asked_at)
        for restarting in (self._main, self._sandboxed):
            if restarting and restarting.sampler is sampler:
                restarting.record_success()

    def _take_answer(
        self, sampler: Sampler, row: CardState, message: Read | Starting | DriverStarted, now: float
    ) -> None:
        if self._retry == (row, sampler) and isinstance(message, Read):
            self._kill_own_sampler(row)
            row.sampler, self._retry = sampler, None
        if sampler is not row.sampler:
            return
        if isinstance(message, Read):
            row.take_reading(message, now)
        else:
            row.is_starting, row.delivered_at = isinstance(message, Starting), now

    def _handle_exit(self, sampler: Sampler, now: float) -> None:
        crashed_card = sampler.crashed_card()
        if self._retry and self._retry.sampler is sampler:
            self._retry = None
        is_main = sampler is self._main.sampler
        for row in self.rows.values():
            if row.sampler is sampler or (is_main and not row.is_identified):
                row.detach()
                if row.id == crashed_card:
                    row.has_crashed, row.asked_at = True, None
        for restarting in (self._main, self._sandboxed):
            if restarting and restarting.sampler is sampler:
                restarting.sampler = None
                if crashed_card is None or not self.rows[crashed_card].has_crashed:
                    restarting.record_failure(f"the GPU reader process exited ({sampler.process.exit_summary})", now)

    def _failure_for(self, row: CardState) -> str | None:
        assigned = self._sampler_for(row) if row.is_identified else self._main
        return assigned.failure if assigned.keeps_failing and row.sampler in (None, assigned.sampler) else None

    def _is_awaited(self, row: CardState, now: float) -> bool:
        is_wanted = row.is_present and not (row.is_identified and row.id in self._off_limits)
        return is_wanted and not (row.has_crashed or row.is_overdue(now) or self._failure_for(row))

    def is_identified(self) -> bool:
        """Return whether every card has either reported its name and UUID, failed or timed out."""
        if not self.has_listed:
            return self.failure is not None
        now = self._now()
        return not any(self._is_awaited(row, now) and not row.is_identified for row in self.rows.values())

    def awaits_first_readings(self, only: Collection[str] | None = None) -> bool:
        now = self._now()
        rows = (row for row in self.rows.values() if only is None or row.id in only)
        is_unread = any(row.read_at is None and self._is_awaited(row, now) for row in rows)
        return is_unread or not self.is_identified() or self.processes.is_waiting(now)

    def awaits_answers(self) -> bool:
        now = self._now()
        is_unanswered = any(row.asked_at and self._is_awaited(row, now) for row in self.rows.values())
        main = self._main.sampler
        awaits_host = self.host_load.memory_total_bytes is None and bool(main and main.pending)
        return is_unanswered or awaits_host or self.processes.is_waiting(now)

    def devices(self) -> list[Device]:
        now = self._now()
        return [self._device(row, now) for row in self.rows.values()]

    def _device(self, row: CardState, now: float) -> Device:
        if row.is_present and row.id in self._off_limits:
            if row.is_quarantined:
                return row.without_readings("quarantined", quarantine.IN_FORCE)
            return replace(
                row.without_readings("hard-masked", "gputui does not open or read it"),
                state=row.bus_state,
                errors=Errors(),
                accessible=row.has_nodes,
            )
        failure = self._failure_for(row)
        if failure and self._sampler_for(row) is self._sandboxed and row.is_identified:
            detail = f"it must be read in a sandbox, or NVML would open a hard-masked card too, but {failure}"
            return row.without_readings("beside-hard-mask", detail)
        device = row.current_device(now, failure)
        nvml_index = device.nvml_index
        if self._sandboxed and nvml_index is not None:  # NVML's index, in bus order, skips the hidden cards
            nvml_index += sum(
                pci.address_key(card.id) < pci.address_key(row.id)
                for card in self._sandboxed.hidden
                if self.rows[card.id].has_nodes
            )
        processes = self.processes.complete(device, row.read_at)
        return replace(device, age_s=row.age_s(now), processes=processes, nvml_index=nvml_index)
