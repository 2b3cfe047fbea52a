"""Reads NVIDIA cards through NVML."""

import os
import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pynvml as nvml

from gputui.base.records import replace
from gputui.base.text import valid_name
from gputui.model.activity import Depth
from gputui.model.hardware import Make
from gputui.model.placeholders import real_uuid
from gputui.model.problem import Code, Problem
from gputui.model.readings import ComputeMode, Errors, Link, Readings, Sample, merge_readings
from gputui.sources import access, host_memory, pci_state, sysfs
from gputui.sources.drivers import base, nvml_hardware, nvml_library, nvml_links
from gputui.sources.drivers.base import UnreadableError
from gputui.sources.drivers.nvml_card import LOST_CODES, UNSUPPORTED_CODES, NvmlCard
from gputui.sources.drivers.nvml_library import INDEX_ID_PREFIX, mig_instances, samples, watts
from gputui.sources.drivers.nvml_processes import NvmlClients
from gputui.sources.drivers.nvml_xids import XidListener
from gputui.sources.nvml_start import CONTROL_NODE, PROC_GPUS
from gputui.sources.pci import Card

if TYPE_CHECKING:
    from gputui.sources.drivers.nvml_activity import ActivityMeter

FAILURES: dict[int, Code] = {
    nvml.NVML_ERROR_GPU_IS_LOST: "lost",
    nvml.NVML_ERROR_RESET_REQUIRED: "needs-reset",
    nvml.NVML_ERROR_UNKNOWN: "driver-error",
    nvml.NVML_ERROR_NOT_FOUND: "not-in-nvml",
    nvml.NVML_ERROR_NO_PERMISSION: "no-access",
}
THROTTLE_BITS = {"power": 0x4, "slowdown": 0x8, "thermal": 0x20 | 0x40, "power-brake": 0x80}  # idle is no fault
SET_CLOCKS_BIT = 0x2
COMPUTE_MODES: dict[int, ComputeMode] = {0: "default", 1: "exclusive thread", 2: "prohibited", 3: "exclusive process"}
MEMORY_TEMPERATURE_FIELD, MEAN_POWER_FIELD, SLOWDOWN_DISTANCE_FIELD = 82, 185, 194


class Reader(base.Reader):
    starts_slowly = True

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self._xids = XidListener()
        self._own_node: str | None = None
        self._has_temperature_v = True

    def identify(self) -> Readings:
        # Reading the `information` file wakes the card. A machine's only card, as in a laptop, is always /dev/nvidia0,
        # so it can stay asleep. With several cards, only that file gives the node.
        is_only_card_and_asleep = pci_state.is_asleep(self.card.path) and sysfs.entries(PROC_GPUS) == [self.card.id]
        facts = (
            {"Device Minor": "0"}
            if is_only_card_and_asleep
            else sysfs.read_pairs(f"{PROC_GPUS}/{self.card.id}/information", ":")
        )
        if facts.get("Device Minor", "").isdecimal():
            self._own_node = f"/dev/nvidia{facts['Device Minor']}"
            self.nodes = (self._own_node, *self.nodes)
        uuid, name = facts.get("GPU UUID", ""), valid_name(facts.get("Model"))
        return Readings(
            name=None if name == "Unknown" else name,
            # The UUID is all question marks until the card has first been started.
            uuid=real_uuid(uuid) if re.fullmatch("GPU-[0-9a-f-]{36}", uuid) else None,
            nodes=self.nodes,
        )

    def compute_nodes(self) -> list[str]:
        return [self._own_node] if self._own_node else []

    def access(self) -> Readings:
        # In a container, /proc/driver/nvidia lists only the cards that the container was given.
        if (
            self._own_node is None
            and (given := sysfs.entries(PROC_GPUS))
            and self.card.path
            and self.card.id not in given
        ):
            return Readings(accessible=False, withheld_by="container")
        known = super().access()
        # On a host, NVIDIA's nodes are made by the first program that needs them, so they may not exist yet.
        is_not_created_yet = known.withheld_by == "container" and not (
            access.in_container() or os.path.exists(CONTROL_NODE)
        )
        return Readings() if is_not_created_yet else known

    def _require_access(self, *, is_unlisted: bool = False) -> None:
        """Raise UnreadableError if a container, a cgroup or file permissions keep this process from the card.

        `is_unlisted` means that NVML did not find the card.
        """
        known = self.access()
        withholder = known.withheld_by
        if os.path.exists(CONTROL_NODE):
            withholder = withholder or access.find_withholder([CONTROL_NODE])
        is_missing_from_proc = (
            self.card.path and self._own_node is None and not os.path.isdir(f"{PROC_GPUS}/{self.card.id}")
        )
        if is_missing_from_proc and (is_unlisted or (access.in_container() and not os.path.exists(CONTROL_NODE))):
            withholder = withholder or "container"
        if withholder:
            raise UnreadableError(
                "withheld", f"this {withholder} was not given the card", Readings(withheld_by=withholder)
            )
        if not known.accessible:
            raise UnreadableError("no-access", "you may not open its device node")

    def open(self) -> None:
        try:
            nvml_library.start()
        except UnreadableError:
            self._require_access()
            raise
        try:
            if self.card.pci_id:
                handle = nvml.nvmlDeviceGetHandleByPciBusId(self.card.id)
            else:
                handle = nvml.nvmlDeviceGetHandleByIndex(int(self.card.id.removeprefix(INDEX_ID_PREFIX)))
        except nvml.NVMLError as error:
            raise self._failure(error) from None
        self._nvml = NvmlCard(handle, self._failure)
        self._ask, self._clients = self._nvml.ask, NvmlClients(self._nvml)
        self._fixed: Readings | None = None
        self._meter: ActivityMeter | None = None

    def _failure(self, error: Any) -> UnreadableError:
        """Turn an NVML error into an UnreadableError, or raise one if this process has no access to the card.

        A card counts as lost only if NVML says so. "Not found" says nothing about the card's health.
        """
        self._xids.collect()  # the Xid that explains a lost card arrives together with the error
        if error.value not in LOST_CODES:
            self._require_access(is_unlisted=error.value == nvml.NVML_ERROR_NOT_FOUND)
        if error.value == nvml.NVML_ERROR_OPERATING_SYSTEM:
            return UnreadableError(
                "withheld", "the operating system blocks access to it", Readings(withheld_by="cgroup")
            )
        code = FAILURES.get(error.value, "unreadable")
        return UnreadableError(code, f"NVML says {str(error).lower()}", Readings(errors=self._xids.errors))

    def _fixed_facts(self) -> Readings:
        nodes, driver_version = self.nodes, None
        if self._own_node is None and os.path.exists(node := f"/dev/nvidia{self._ask('MinorNumber')}"):
            nodes = (node, *nodes)
        with suppress(nvml.NVMLError, UnicodeDecodeError):
            driver_version = nvml.nvmlSystemGetDriverVersion()
        return Readings(
            name=valid_name(self._ask("Name")),
            uuid=real_uuid(valid_name(self._ask("UUID"))),
            nodes=nodes,
            nvml_index=self._ask("Index"),
            vbios=valid_name(self._ask("VbiosVersion")),
            driver_version=driver_version,
            power_default_limit_w=watts(self._ask("PowerManagementDefaultLimit")),
            temperature_limit_c=self._ask("TemperatureThreshold", nvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN),
            memory_temperature_limit_c=self._ask("TemperatureThreshold", nvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX),
        )

    def _temperature_c(self) -> Any:
        """Return the GPU's temperature. Try the newer NVML call first, because NVIDIA is removing the older one."""
        reading_c = self._ask("TemperatureV", nvml.NVML_TEMPERATURE_GPU) if self._has_temperature_v else None
        if reading_c is None:
            reading_c = self._ask("Temperature", nvml.NVML_TEMPERATURE_GPU)
            self._has_temperature_v = reading_c is None
        return reading_c

    def _limit_from_margin_c(self, now_c: int | None) -> Any:
        """Return the temperature at which the card slows down, computed from NVML's thermal margin.

        The margin belongs to whichever sensor is nearest its limit, so it must be read every time.
        """
        if now_c is None or (margin_c := self._ask("MarginTemperature")) is None:
            return None
        slowdown = self._nvml.fields([SLOWDOWN_DISTANCE_FIELD]).get(SLOWDOWN_DISTANCE_FIELD)
        return now_c + margin_c - (slowdown.siVal if slowdown is not None else 0)

    def _ecc_errors(self, kind: int) -> Any:
        return self._ask("TotalEccErrors", kind, nvml.NVML_VOLATILE_ECC)

    def read_make(self) -> Make:
        return nvml_hardware.make(self._nvml)

    def read_slow(self) -> Readings:
        self._nvml.unsupported.clear()
        self._nvml.has_corrupt_inforom = False
        if self._fixed is None:
            self._xids.listen(self._nvml.handle)
            # Every command needs the NVLinks to judge the card's health. Later updates come from `read_activity`.
            self._fixed = replace(self._fixed_facts(), fabric=nvml_links.fabric(self._nvml))
        self._clients.needs_full_read = True
        mig = self._ask("MigMode")
        self._is_split = bool(mig and mig[0])
        # GB10 and Jetson have no memory of their own, and report the memory query as not supported.
        self.shares_memory = (
            self._ask("MemoryInfo") is None and "MemoryInfo" in self._nvml.unsupported and not self._is_split
        )
        persistence = self._ask("PersistenceMode")
        return replace(
            self._fixed,
            power_limit_w=watts(self._ask("EnforcedPowerLimit")),
            display=bool(self._ask("DisplayActive")),
            is_split=self._is_split,
            partitions=mig_instances(self._nvml.handle) if self._is_split else (),
            compute_mode=COMPUTE_MODES.get(self._ask("ComputeMode")),
            persistence_mode=None if persistence is None else bool(persistence),
            memory_health=nvml_hardware.memory_health(self._nvml),
            errors=Errors(
                ecc_corrected=self._ecc_errors(nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
                ecc_uncorrected=self._ecc_errors(nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
                pcie_replays=self._ask("PcieReplayCounter"),
            ),
        )

    def read_link(self) -> Link:
        return Link(
            generation=self._ask("CurrPcieLinkGeneration") or None,
            width=self._ask("CurrPcieLinkWidth") or None,
            max_generation=self._ask("MaxPcieLinkGeneration") or None,
            max_width=self._ask("MaxPcieLinkWidth") or None,
        )

    def read(self) -> Readings:
        self._xids.collect()
        self._nvml.failures = []
        temperature_c = self._temperature_c()
        failures = self._nvml.failures
        failed = [error for error in failures if temperature_c is None and error.value not in UNSUPPORTED_CODES]
        gpm_load = self._meter.gpm_load if self._meter and temperature_c else None
        load = self._ask("UtilizationRates") if gpm_load is None else None
        self._memory_percent = load and load.memory
        fields = self._nvml.fields([MEMORY_TEMPERATURE_FIELD, MEAN_POWER_FIELD]) if temperature_c or load else {}
        power_w = watts(fields[MEAN_POWER_FIELD].uiVal if MEAN_POWER_FIELD in fields else self._ask("PowerUsage"))
        unknown = [error for error in failures if error.value == nvml.NVML_ERROR_UNKNOWN]
        if (temperature_c, load, power_w) == (None, None, None) and len(unknown) >= 3:
            raise self._failure(unknown[0])  # more calls on a dead card have crashed the library
        # Version 1 of this call counts the driver's reserved memory as used, which nvidia-smi does not.
        read_version_2 = partial(nvml.nvmlDeviceGetMemoryInfo, self._nvml.handle, nvml.nvmlMemory_v2)
        memory = self._nvml.attempt("MemoryInfo_v2", read_version_2) or self._ask("MemoryInfo")
        reasons = self._ask("CurrentClocksEventReasons")
        if reasons is None:
            reasons = self._ask("CurrentClocksThrottleReasons") or 0
        has_threshold = self._fixed and self._fixed.temperature_limit_c
        problems = [
            Problem.of("sensor-fault", f"its temperature cannot be read ({str(e).lower()})") for e in failed[:1]
        ]
        if self._nvml.has_corrupt_inforom:
            problems.append(Problem.of("inforom-corrupt", "its InfoROM is corrupt, so its memory errors are unknown"))
        readings = Readings(
            problems=tuple(problems),
            temperature_c=temperature_c,
            temperature_limit_c=None if has_threshold else self._limit_from_margin_c(temperature_c),
            memory_temperature_c=getattr(fields.get(MEMORY_TEMPERATURE_FIELD), "uiVal", None) or None,
            utilization_percent=load.gpu if load else gpm_load,
            memory_used_bytes=memory and memory.used,
            memory_total_bytes=memory and memory.total,
            memory_reserved_bytes=getattr(memory, "reserved", None),
            power_w=power_w,
            core_clock_mhz=self._ask("ClockInfo", nvml.NVML_CLOCK_GRAPHICS),
            memory_clock_mhz=self._ask("ClockInfo", nvml.NVML_CLOCK_MEM),
            fan_percent=self._ask("FanSpeed"),
            throttle=tuple(reason for reason, bits in THROTTLE_BITS.items() if reasons & bits),
            has_set_clocks=bool(reasons & SET_CLOCKS_BIT),
            errors=self._xids.errors,
            processes=self._clients.read(memory and memory.used),
            processes_readable=self._clients.are_listed and not self._is_split,
        )
        if not self.shares_memory:
            return readings
        held_bytes = host_memory.process_memory_bytes(readings.processes) if readings.processes_readable else None
        return merge_readings(readings, host_memory.shared_readings(held_bytes))

    def read_activity(self, known: Readings, depth: Depth, *, uses_counters: bool) -> Readings:
        if self._meter is None:
            from gputui.sources.drivers.nvml_activity import ActivityMeter  # late: `gputui run` never needs it

            self._meter = ActivityMeter(self._nvml)
        had_gpm_load = self._meter.gpm_load is not None
        found = self._meter.read(known, self._memory_percent, depth, uses_counters=uses_counters)
        if had_gpm_load and found.utilization_percent is None and (load := self._ask("UtilizationRates")):
            # `read` skipped the load query and reused the previous GPM load, which must not count twice.
            return replace(found, utilization_percent=load.gpu)
        return found

    def earlier_samples(self) -> tuple[tuple[Sample, ...], tuple[Sample, ...]]:
        loads = self._ask("Samples", nvml.NVML_GPU_UTILIZATION_SAMPLES, 0)
        powers = self._ask("Samples", nvml.NVML_TOTAL_POWER_SAMPLES, 0)
        return samples(loads, "utilization_percent", 1), samples(powers, "power_w", 0.001)
