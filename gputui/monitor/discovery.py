"""Queries OpenCL's drivers and pyamdgpuinfo. These calls wake sleeping cards, so they are made sparingly."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from gputui.base.errors import GputuiError, UnknownError
from gputui.base.records import replace
from gputui.model.device import Device
from gputui.model.readings import Readings
from gputui.monitor import head_start
from gputui.process import forking, sandbox, threads
from gputui.process.child import Child
from gputui.runtimes import environment
from gputui.sources.amd_library import AmdLibraryReply
from gputui.sources.opencl import icd
from gputui.sources.opencl.survey import Survey, survey

MAX_AMD_READING_AGE_S = 5


class OpenCLDiscovery:
    """Lists the devices of every OpenCL driver in parallel, with one child process for each driver."""

    def __init__(self, drivers: Sequence[icd.Driver], on_answer: Callable[[], None], *, wants_facts: bool) -> None:
        self._drivers, self.on_answer, self._wants_facts = drivers, on_answer, wants_facts
        self._answers: dict[icd.Driver, Survey] = {}
        self.error: str | None = None

    @classmethod
    def start_ahead(cls, deadline_s: float) -> "OpenCLDiscovery | None":
        """Start on all drivers before the cards are identified, unless a card may have to be hidden from them.

        Loading a driver takes longer than all the rest of `gputui list`. Call this before starting any thread.
        """
        if not head_start.has_read_ahead:
            return None
        from gputui.sources.opencl import probe

        for _ in (drivers := icd.installed(os.environ)):
            forking.keep_ready(probe.__name__, probe.main)
        discovery = cls(drivers, lambda: None, wants_facts=False)
        discovery.start((), os.environ, deadline_s)
        return discovery

    def start(self, devices: Sequence[Device], env: Mapping[str, str], deadline_s: float) -> None:
        try:
            wrapper = sandbox.hard_mask_wrapper(devices)
            for driver in self._drivers:
                ask = partial(self._ask, driver, environment.unmasked(env), deadline_s, wrapper)
                threads.start(f"asking {driver.name}", ask, self._fail)
        except GputuiError as error:
            self._fail(str(error))

    def _ask(self, driver: icd.Driver, env: Mapping[str, str], deadline_s: float, wrapper: list[str]) -> None:
        self._answers[driver] = survey([driver], env, deadline_s, wrapper=wrapper, facts=self._wants_facts)
        self.on_answer()

    def _fail(self, cause: str) -> None:
        self.error = f"gputui could not query OpenCL: {cause}"
        self.on_answer()

    @property
    def finished(self) -> bool:
        return self.error is not None or len(self._answers) == len(self._drivers)

    @property
    def surveys(self) -> list[Survey]:
        return [self._answers[driver] for driver in self._drivers if driver in self._answers]

    @property
    def notices(self) -> list[str]:
        return list(filter(None, [self.error, *(found.error_message for found in self.surveys)]))


class AmdLibrary:
    """Fills in the readings that sysfs lacks from pyamdgpuinfo, if that package is installed."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._cards: dict[str, Readings] = {}
        self._asked_at = self._answered_at = -float("inf")

    def ask(self, devices: Sequence[Device]) -> None:
        """Start a child process that queries pyamdgpuinfo, unless the previous one hung or failed.

        The library opens every card, so it is not used while any card is asleep, stale or possibly hard-masked.
        """
        wanted = any(device.driver == "amdgpu" for device in devices)
        unsafe = any(d.state in ("asleep", "stale") or d.hard_masked or d.masked is None for d in devices)
        if wanted and not unsafe and (self._child is None or self._child.status == 0) and find_spec("pyamdgpuinfo"):
            with suppress(UnknownError):  # these readings are optional
                self._child = Child("gputui.sources.amd_library", [AmdLibraryReply], self._take)
                self._asked_at = time.monotonic()

    def _take(self, _: Child, message: object) -> None:
        if isinstance(message, AmdLibraryReply):
            self._cards = message.cards
            self._answered_at = time.monotonic()

    def is_waiting(self, deadline_s: float) -> bool:
        return self._child is not None and self._child.status is None and time.monotonic() - self._asked_at < deadline_s

    def fill(self, device: Device) -> Device:
        """Return the device with its missing readings filled in from pyamdgpuinfo's latest results."""
        if device.id not in self._cards:
            return device
        known = self._cards[device.id]
        if time.monotonic() - self._answered_at > MAX_AMD_READING_AGE_S or device.state != "ok" or device.fault:
            known = Readings(name=known.name, memory_total_bytes=known.memory_total_bytes)
        gaps = {name: value for name, value in vars(known).items() if getattr(device, name) is None}
        return replace(device, details=device.details | known.details, **gaps)

    def close(self) -> None:
        if self._child:
            self._child.kill()
