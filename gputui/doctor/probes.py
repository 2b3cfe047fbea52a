"""Runs the doctor's OpenCL experiments. Each one queries OpenCL in a child process with one thing changed."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations

from gputui.base.errors import GputuiError
from gputui.doctor import system
from gputui.model.device import Device
from gputui.process import sandbox, sent_code, threads
from gputui.runtimes import environment
from gputui.runtimes.environment import Env
from gputui.sources.opencl import icd
from gputui.sources.opencl.messages import KernelFailure
from gputui.sources.opencl.survey import Survey, owners, survey
from gputui.store.config import Settings
from gputui.system import SYSTEM

SYSTEM_LOADER, PYOPENCL_LOADER = "the system's loader", "PyOpenCL's own loader"


@dataclass
class DriverProbe:
    """The results of testing one OpenCL driver: the cards that it lists, and the cards on which it fails."""

    driver: icd.Driver
    alone: Survey  # the driver loaded by itself, with no variable that hides cards
    offered: set[str] = field(default_factory=set)  # the ids of the devices that the driver lists
    kernels: dict[str, KernelFailure | None] = field(default_factory=dict)  # by card id; None is a pass
    failing_cards: dict[str, Survey] = field(default_factory=dict)  # the cards that hang or crash the driver
    fails_by_itself: bool = False  # the driver fails even with every card hidden
    started_slowly: bool = False

    @property
    def works(self) -> bool:
        return self.alone.listed or self.started_slowly


class Probes:
    def __init__(
        self,
        devices: Sequence[Device],
        settings: Settings,
        progress: Callable[[str], None],
        list_only: Collection[str] = (),
    ) -> None:
        """Prepare the OpenCL probes. No test kernel is run on the cards whose ids are in `list_only`."""
        self.devices, self._settings, self._progress, self.list_only = devices, settings, progress, list_only
        self._env = environment.unmasked(os.environ)
        self._hard_masked = [device for device in devices if device.hard_masked]
        self.drivers: list[DriverProbe] = []
        self.loaders: dict[str, Survey] = {}
        self.conflicts: list[Survey] = []
        self.skip_reason: str | None = None  # why OpenCL was not queried
        self._cache: dict[object, Survey] = {}

    def query(
        self,
        drivers: Sequence[icd.Driver],
        *,
        env: Env | None = None,
        hidden: Sequence[Device] = (),
        loader: str | None = None,
        check_from: int | None = None,
        deadline_s: float | None = None,
    ) -> Survey:
        """List the drivers' devices in a child process that cannot see the `hidden` cards, and cache the result.

        If `check_from` is given, also run a test kernel on each device from that position in the list onwards.
        """
        env, deadline_s = self._env if env is None else env, deadline_s or self._settings.probe_s
        check_from = None if sent_code.IS_ACTIVE else check_from  # the kernel needs pyopencl
        key = (tuple(drivers), frozenset(env.items()), tuple(d.id for d in hidden), loader, check_from, deadline_s)
        if key not in self._cache:
            places: tuple[int, ...] = ()
            if check_from is not None and self.list_only:  # list first, to learn the positions of the cards to skip
                if not (
                    listing := self.query(drivers, env=env, hidden=hidden, loader=loader, deadline_s=deadline_s)
                ).listed:
                    return listing
                cards = enumerate(owners(listing.listed_devices, self.devices))
                places = tuple(place for place, card in cards if card and card.id in self.list_only)
            wrapper = sandbox.wrapper([*self._hard_masked, *hidden])
            self._cache[key] = survey(
                drivers, env, deadline_s, wrapper=wrapper, loader=loader, check_from=check_from, skipped=places
            )
        return self._cache[key]

    def listed_ids(self, found: Survey) -> set[str]:
        return {owner.id for owner in owners(found.listed_devices, self.devices) if owner}

    def offers_with(self, card: Device, driver: icd.Driver, changes: Env, without: str = "") -> bool:
        """Return whether the driver lists the card with the variables in `changes` set and `without` unset."""
        env = {name: value for name, value in self._env.items() if name != without} | dict(changes)
        return card.id in self.listed_ids(self.query([driver], env=env))

    def run(self) -> None:
        """Test each OpenCL loader and driver separately, and look for conflicting drivers if a loader fails."""
        try:
            sandbox.hard_mask_wrapper(self.devices)
        except GputuiError as error:
            self.skip_reason = str(error)
            return
        if sent_code.IS_ACTIVE and self.query((), loader=SYSTEM.opencl_loader).outcome == "broken":
            self.skip_reason = "this host has neither gputui nor an OpenCL loader installed"
            return
        drivers = icd.installed(self._env)
        self._progress(f"Asking {', '.join(driver.name for driver in drivers) or 'the OpenCL loader'} for devices")
        loaders: dict[str, str | None] = {SYSTEM_LOADER: SYSTEM.opencl_loader}
        loaders |= {} if sent_code.IS_ACTIVE else {PYOPENCL_LOADER: None}
        loaders |= {path: path for path in system.loaders()[1:]}
        tasks = {
            name: threads.run_in_background(partial(self.query, (), loader=loader)) for name, loader in loaders.items()
        }
        self.drivers = threads.run_in_parallel(partial(self._examine, driver) for driver in drivers)
        self.loaders = {name: task.result() for name, task in tasks.items()}
        if any(found.outcome in ("hung", "crashed") for found in self.loaders.values()):
            self._find_conflicts([probe.driver for probe in self.drivers if probe.alone.listed])

    def _examine(self, driver: icd.Driver) -> DriverProbe:
        probe = DriverProbe(driver, self.query([driver], check_from=0))
        if probe.alone.listed:
            self._collect_results(probe, probe.alone)
        elif probe.alone.outcome != "broken":
            self._isolate(probe)
        return probe

    def _collect_results(self, probe: DriverProbe, found: Survey, hidden: Sequence[Device] = ()) -> None:
        """Record in `probe` the cards that `found` lists, and the result of the test kernel on each card.

        A kernel that hangs or crashes ends its child process, so a new child continues from the next card.
        """
        while found.listed:
            cards = owners(found.listed_devices, self.devices)
            probe.offered |= {card.id for card in cards if card}
            probe.kernels |= {card.id: failure for at, failure in found.kernel_failures.items() if (card := cards[at])}
            if found.outcome in ("ok", "broken") or found.checking is None:  # "broken" is no fault of a card
                return
            if card := cards[found.checking]:
                probe.failing_cards[card.id] = found
            found = self.query([probe.driver], hidden=hidden, check_from=found.checking + 1)

    def _isolate(self, probe: DriverProbe) -> None:
        """Find out why a driver hangs or crashes: try it with no card, with each card alone, and with more time."""
        driver = probe.driver
        cards = [device for device in self.devices if device.is_card and device.nodes and not device.hard_masked]
        suspects = [card for card in cards if card.vendor in driver.vendors or not driver.vendors]
        starts_slowly = any(card.persistence_mode is False for card in suspects)
        if not sandbox.obstacle():
            self._progress(f"{probe.alone.error_message}. Trying the driver on one card at a time")
            hidden_sets = [cards, *([other for other in cards if other is not card] for card in suspects)]
            timeout_s = self._settings.driver_start_s if starts_slowly else None
            without_cards, *per_card = threads.run_in_parallel(
                partial(self.query, [driver], hidden=v, check_from=0, deadline_s=timeout_s) for v in hidden_sets
            )
            probe.fails_by_itself = not without_cards.listed
            for card, hidden, found in (
                zip(suspects, hidden_sets[1:], per_card, strict=True) if without_cards.listed else ()
            ):
                self._collect_results(probe, found, hidden)
                probe.failing_cards |= {} if found.listed else {card.id: found}
        if probe.alone.outcome == "hung" and not probe.fails_by_itself and not probe.failing_cards:
            self._progress(f"Giving {driver.name} more time")
            again = self.query([driver], check_from=0, deadline_s=self._settings.driver_start_s)
            probe.started_slowly = again.listed
            self._collect_results(probe, again)

    def _find_conflicts(self, drivers: list[icd.Driver]) -> None:
        self._progress("Trying the working drivers together")
        if len(drivers) > 1 and (together := self.query(drivers)).error_message:
            pairs = threads.run_in_parallel(partial(self.query, pair) for pair in combinations(drivers, 2))
            self.conflicts = [found for found in pairs if found.error_message] or [together]
