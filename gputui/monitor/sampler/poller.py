"""The thread that reads one card, inside the sampler process."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import NamedTuple

from gputui.base.errors import cause_of
from gputui.base.records import replace
from gputui.model import codec
from gputui.model.link import BUSY_PERCENT
from gputui.model.placeholders import without_placeholders
from gputui.model.problem import State
from gputui.model.readings import Link, Readings, faulty_readings, merge_readings
from gputui.monitor.sampler.messages import Ask, DriverStarted, Identified, Read, ReadAhead, Recall, Recalled, Starting
from gputui.process import threads, wire
from gputui.process.inbox import Inbox
from gputui.sources import pci, pci_state, quarantine
from gputui.sources.drivers import reader_for
from gputui.sources.drivers.base import UnreadableError
from gputui.sources.pci import Card

SLOW_PERIOD_S, SLOW_PERIOD_READS = 4.5, 5  # refresh the slow readings after this time or this many reads
MAX_READ_AHEAD_AGE_S = 0.25
SLEEP_MARGIN_S = 2
PAUSE_RETRY_S = 60  # if a card stays awake through a pause, read it normally for this long before pausing again


class Poller:
    def __init__(self, card: Card) -> None:
        self.card = card
        self._requests: Inbox[Ask | ReadAhead | Recall | None] = Inbox()
        self._answered: Inbox[None] = Inbox()
        self._reader = reader_for(card)
        self._retired = self._opened = self._is_starting = self._has_logged_activity = False
        self._ahead: tuple[Readings | None, float] = None, 0
        self._slow: Readings | None = None
        self._sent: Readings | None = None
        self._make: Readings | None = None
        self._reads, self._is_busy = 0, False
        self._sleep_delay_s: float | None = None
        self._slow_due_at = self._paused_until = self._no_pause_until = 0.0

    def start(self) -> None:
        threads.start(f"reading {self.card.id}", self._serve, _end_sampler)

    def ask(self, request: Ask | ReadAhead | Recall, timeout_s: float) -> None:
        """Queue a request, and wait up to `timeout_s` for the card's thread to answer.

        If the thread takes longer, it still sends its answer to the parent process when it is ready.
        """
        if self._is_starting:  # the driver may have begun to start before the parent was listening
            self._send(Starting(self.card.id))
        if not self._answered.empty():  # the last answer came late
            self._answered.get()
        self._requests.put(request)
        with suppress(Empty):
            self._answered.get(timeout_s)

    def retire(self) -> None:
        self._retired = True
        self._requests.put(None)

    def _serve(self) -> None:
        known = self._reader.identify()
        self._send(
            Identified(
                self.card.id,
                threading.get_ident(),
                known.name,
                known.uuid,
                known.nodes,
                self._bus_state(),
                self._reader.access().accessible,
                quarantine.is_in_force(self.card),
            )
        )
        while (request := self._requests.get()) is not None:
            if isinstance(request, ReadAhead):
                self._ahead = self._read_safely(partial(self._poll, thorough=False)), time.monotonic()
            elif isinstance(request, Recall):
                self._send_earlier_samples()
            else:
                self._serve_one(request)
            self._answered.put(None)

    def _send_earlier_samples(self) -> None:
        if self._opened and not pci_state.is_asleep(self.card.path):
            with suppress(UnreadableError):  # the next reading will report the error
                self._send(Recalled(self.card.id, *self._reader.earlier_samples()))

    def _serve_one(self, request: Ask) -> None:
        (readings, read_at), self._ahead = self._ahead, (None, 0)
        if self.card.id in request.afresh:
            self._sent = None
        if request.thorough or time.monotonic() - read_at > MAX_READ_AHEAD_AGE_S:
            if self._sent is None:  # the parent needs a first reading, so end any pause
                self._paused_until = self._no_pause_until = 0
            readings = self._read_safely(partial(self._poll, thorough=request.thorough))
        is_first_frame = request.depth == "frugal" and self._sent is None
        if readings and readings.state == "ok" and self._opened and request.depth != "none" and not is_first_frame:
            readings = self._read_safely(partial(self._with_activity, readings, request))
        if readings is None:
            self._send(Read(self.card.id, None))
        else:
            self._send(Read(self.card.id, codec.changes(self._sent or Readings(), readings), self._sent is None))
            self._sent = readings

    def _with_activity(self, known: Readings, request: Ask) -> Readings:
        try:
            more = self._reader.read_activity(known, request.depth, uses_counters=request.uses_counters)
        except UnreadableError:
            raise
        except Exception as error:  # an unexpected error here must not lose the card's other readings
            if not self._has_logged_activity:
                self._has_logged_activity = True
                _log(f"reading the activity of {self.card.id} failed", error)
            return known
        return without_placeholders(merge_readings(known, more))

    def _read_safely(self, read: Callable[[], Readings | None]) -> Readings | None:
        try:
            return read()
        except UnreadableError as unreadable:
            readings = unreadable.readings
        except Exception as error:  # an unexpected error must affect only this card, not the whole sampler
            readings = faulty_readings("unreadable", cause_of(error))
            if self._sent is None or self._sent.problems != readings.problems:
                _log(f"reading {self.card.id} failed", error)
        self._opened = False
        return self._with_counters(readings)

    def _with_counters(self, readings: Readings) -> Readings:
        """Return the readings with any missing error counts copied from the last readings sent to the parent."""
        return merge_readings(Readings(errors=self._sent.errors), readings) if self._sent else readings

    def _unbound_readings(self) -> Readings | None:
        """Return readings that explain why no GPU driver is bound to the card, or None if one is bound."""
        if self.card.passed_through:
            return faulty_readings("passthrough", f"bound to {self.card.driver} for a virtual machine")
        if quarantine.is_in_force(self.card):
            return faulty_readings("quarantined", quarantine.IN_FORCE)
        return faulty_readings("no-driver", "no kernel driver is bound to it") if self.card.driver is None else None

    def _bus_state(self) -> State:
        if unbound := self._unbound_readings():
            return unbound.state
        return "lost" if not pci_state.is_asleep(self.card.path) and pci_state.is_off_the_bus(self.card.path) else "ok"

    def _send(self, message: NamedTuple) -> None:
        if not self._retired:
            wire.send(message)

    def _poll(self, *, thorough: bool) -> Readings | None:
        """Return the card's readings, or None while reading is paused so that an idle card can fall asleep."""
        now = time.monotonic()
        if unbound := self._unbound_readings():
            return unbound
        if pci_state.is_asleep(self.card.path):  # any other read could wake it
            self._slow_due_at = self._paused_until = self._no_pause_until = 0
            return self._with_counters(
                merge_readings(Readings(state="asleep"), self._reader.access(), self._reader.read_asleep())
            )
        if now < self._paused_until and not thorough:
            return None
        self._reads += 1
        readings = self._read(slow=thorough or now >= self._slow_due_at or self._reads % SLOW_PERIOD_READS == 0)
        if thorough:
            self._make = self._make or Readings(make=self._reader.read_make())
            readings = merge_readings(readings, self._make)
        idle = not (readings.utilization_percent or readings.processes or readings.display)
        if idle and self._sleep_delay_s is not None and now > self._no_pause_until:
            self._paused_until = now + self._sleep_delay_s + SLEEP_MARGIN_S
            self._no_pause_until = self._paused_until + PAUSE_RETRY_S
        return readings

    def _read(self, *, slow: bool) -> Readings:
        if slow or not self._opened or self._slow is None:
            if pci_state.is_off_the_bus(self.card.path):
                raise UnreadableError("off-the-bus", "it no longer answers on the PCI bus")
            if not self._opened:
                self._open()
            self._slow = self._read_slow()
            self._slow_due_at = time.monotonic() + SLOW_PERIOD_S
        now, was_busy = self._reader.read(), self._is_busy
        self._is_busy = (now.utilization_percent or 0) >= BUSY_PERCENT
        if self._is_busy and not was_busy:  # reread the link, whose idle speed would look slow under load
            self._slow = self._with_links(self._slow)
        return without_placeholders(merge_readings(self._slow, now))

    def _open(self) -> None:
        is_slow = self._is_starting = self._reader.starts_slowly and self._slow is None
        if is_slow:
            self._send(Starting(self.card.id))
        try:
            self._reader.open()
        finally:
            self._is_starting = False
        self._opened = True
        if is_slow:
            self._send(DriverStarted(self.card.id))

    def _read_slow(self) -> Readings:
        self._sleep_delay_s = pci_state.sleep_delay_s(self.card.path)
        own = self._reader.read_slow()
        own = replace(own, partitions=own.partitions or self._reader.virtual_functions())
        from_bus = Readings(display=pci.drives_display(self.card), errors=pci.error_counters(self.card))
        return self._with_links(merge_readings(from_bus, self._reader.access(), own))

    def _with_links(self, known: Readings) -> Readings:
        """Return `known` with fresh readings of the card's PCIe link and of the bridges above it."""
        from_bus = pci.links(self.card)
        # Prefer the driver's link, which is right even under a hypervisor. But the driver sees only the link that ends
        # at the GPU, which is the wrong one if the card has its own PCIe switch.
        from_driver = Link() if self.card.own_ports else self._reader.read_link()
        link, slot_width = merge_readings(from_bus, Readings(link=from_driver)).link, from_bus.link.max_width
        if self._reader.shares_memory:  # an integrated GPU has no link
            link = Link()
        elif slot_width and (link.width or 0) <= slot_width < (link.max_width or 0):
            link = replace(link, max_width=slot_width)  # NVML may report the card's maximum width, ignoring the slot
        return replace(known, link=link, bridge_links=from_bus.bridge_links)


def _log(what: str, error: Exception) -> None:
    from gputui.store import log

    log.write(what, error)


def _end_sampler(message: str) -> None:
    """Print the error and exit the process, so that the parent starts a new sampler.

    A dead thread in a live sampler would look like a card that hangs.
    """
    os.write(2, f"{message}\n".encode(errors="replace"))
    os._exit(1)
