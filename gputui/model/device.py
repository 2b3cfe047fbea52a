"""A device: its identity, readings, stored settings, health and availability."""

from typing import Annotated, Literal

from gputui.base.records import Record, field, replace
from gputui.model.codec import PRIVATE, OrElse
from gputui.model.mask import Mask
from gputui.model.problem import Code, Health, Problem
from gputui.model.readings import Partition, Process, Readings

Kind = Annotated[Literal["gpu", "accelerator", "console", "cpu"], OrElse("accelerator")]
Vendor = Annotated[Literal["nvidia", "amd", "intel", "other"], OrElse("other")]
Outcome = Annotated[Literal["pass", "fail", "inconclusive"], OrElse("inconclusive")]
Availability = Annotated[
    Literal["free", "busy", "held", "reserved", "masked", "withheld", "unusable", "unknown"], OrElse("unknown")
]
ClaimKind = Annotated[Literal["job", "stress", "reservation"], OrElse("job")]


class Verdict(Record):
    """The outcome of a stress test."""

    verdict: Outcome
    reason: str | None
    explanation: str
    time: str
    test: str | None = None  # the name of the test that failed


class Claim(Record):
    """A record that a job, a stress test or a reservation occupies a card."""

    kind: ClaimKind
    user: str | None = None
    pid: int | None = None
    job: int | None = None
    memory_bytes: int | None = None  # None: the whole card
    until: str | None = None
    reason: str | None = None
    holder_pid: int | None = None  # a leftover process that still holds the card after `pid` has ended


class OpenCLDevice(Record):
    """A device as listed by one OpenCL platform."""

    platform: str
    name: str | None = None
    compute_units: int | None = None
    max_clock_mhz: int | None = None
    global_memory_bytes: int | None = None
    local_memory_bytes: int | None = None
    constant_memory_bytes: int | None = None
    position: int = field(default=0, metadata=PRIVATE)  # its index in the platform, with no mask set
    library: str | None = field(default=None, metadata=PRIVATE)
    facts: dict[str, str] = field(default_factory=dict, metadata=PRIVATE)


class Device(Readings, kw_only=True):
    """One physical device, shown as one row of the dashboard's table."""

    index: int = 0
    id: str
    pci_address: str | None = None
    pci_id: str | None = None
    label: str | None = None
    driver: str | None = None
    kind: Kind = "gpu"
    vendor: Vendor = "other"
    health: Health = "unknown"
    problem: str | None = None  # the description of `fault`
    availability: Availability = "unknown"
    claims: tuple[Claim, ...] = ()
    paused_processes: tuple[Process, ...] = ()  # they have left the card, and need it again to resume
    masked: bool | None = False  # None while the file of masks is unreadable
    mask: Mask | None = None
    hidden_by: str | None = None  # the inherited environment variable that hides the card
    age_s: float | None = None  # the age of the readings; None before the first
    bridges: tuple[str, ...] = ()
    board: str | None = None  # the PCIe port shared by the two GPUs of a dual-GPU board
    numa_node: int | None = None
    opencl: tuple[OpenCLDevice, ...] = ()
    last_stress: Verdict | None = None
    chosen_parts: tuple[str, ...] = field(default=(), metadata=PRIVATE)  # UUIDs, if a selector named partitions
    functions: tuple[str, ...] = field(default=(), metadata=PRIVATE)  # the addresses of its virtual functions
    near_cores: str | None = field(default=None, metadata=PRIVATE)  # its NUMA node's cores, as in "0-15,32-47"
    catalog_name: str | None = field(default=None, metadata=PRIVATE)  # used when no driver names it

    @property
    def fault(self) -> Problem | None:
        """Return the problem that prevents some or all of the device's readings, if any."""
        return next((problem for problem in self.problems if problem.meaning.state), None)

    def has(self, *codes: Code) -> Problem | None:
        """Return the device's first problem that has one of these codes, if any."""
        return next((problem for problem in self.problems if problem.code in codes), None)

    @property
    def quarantine(self) -> Problem | None:
        """Return the quarantine's status as a problem, or None if the device is not set to boot without a driver."""
        return self.has("quarantined", "quarantine-undone", "quarantine-pending", "quarantine-late", "quarantine-off")

    @property
    def all_processes(self) -> tuple[Process, ...]:
        """Return the processes on the card, and the paused ones that have left it."""
        return self.processes + self.paused_processes

    @property
    def reservation(self) -> Claim | None:
        return next((claim for claim in self.claims if claim.kind == "reservation"), None)

    @property
    def is_maskable(self) -> bool:
        return self.kind in ("gpu", "accelerator")

    @property
    def is_card(self) -> bool:
        """Return whether the device is a GPU. Some GPUs have the PCI class "accelerator", which NPUs also have."""
        return self.kind == "gpu" or (self.is_maskable and (self.vendor in ("amd", "nvidia") or self.pci_id is None))

    @property
    def parts(self) -> list[Partition]:
        """Return the partitions that the user selected, or by default all partitions except SR-IOV virtual functions.

        A virtual function shares the whole card, so it is included only when selected by name.
        """
        if self.chosen_parts:
            return [part for part in self.partitions if part.uuid in self.chosen_parts]
        return [part for part in self.partitions if part.kind != "virtual-function"]

    @property
    def instances(self) -> tuple[str, ...]:
        """Return the UUIDs of the card's MIG instances."""
        return tuple(part.uuid for part in self.partitions if part.kind == "mig")

    @property
    def nodes_of_parts(self) -> list[str]:
        """Return the card's device nodes, except the render nodes of partitions that are not in `parts`."""
        others = {part.render_node for part in self.partitions if part not in self.parts}
        return [node for node in self.nodes if node not in others]

    def as_partition(self, uuid: str | None) -> "Device":
        """Return a copy with the given partition's name and memory, and the whole card's sensors.

        Return the device unchanged if no partition has this UUID.
        """
        if (part := next((part for part in self.partitions if part.uuid == uuid), None)) is None:
            return self
        share_bytes = self.memory_total_bytes and self.memory_total_bytes // len(self.partitions)
        return replace(
            self,
            chosen_parts=(part.uuid,),
            name=f"{self.name} {part.name}",
            memory_total_bytes=part.memory_total_bytes or share_bytes,
            memory_used_bytes=part.memory_used_bytes,
            memory_reserved_bytes=None,
        )

    def is_joined_to(self, other: "Device") -> bool:
        """Return whether NVLink or XGMI connects this card to `other`."""
        own, theirs = self.fabric, other.fabric
        if not (own and theirs) or self.id == other.id or 0 in (own.links_up, theirs.links_up):
            return False
        return other.id in own.peers or (own.group is not None and own.group == theirs.group)

    @property
    def hard_masked(self) -> bool:
        return self.mask is not None and self.mask.hard

    @property
    def memory_free_bytes(self) -> int | None:
        is_reported_by_host = self.memory_shared and self.memory_reserved_bytes is not None
        if self.memory_total_bytes is None or (self.memory_used_bytes is None and not is_reported_by_host):
            return None
        return self.memory_total_bytes - (self.memory_used_bytes or 0) - (self.memory_reserved_bytes or 0)

    @property
    def temperatures(self) -> dict[str, tuple[float | None, float | None]]:
        """Return each temperature sensor's reading and limit, by the sensor's name."""
        return {
            "edge": (self.temperature_c, self.temperature_limit_c),
            "hotspot": (self.hotspot_c, self.hotspot_limit_c),
            "memory": (self.memory_temperature_c, self.memory_temperature_limit_c),
        }

    @property
    def main_temperature(self) -> tuple[float | None, float | None]:
        """Return the reading and limit of the first sensor that has a reading. An MI300 has no edge sensor."""
        return next((pair for pair in self.temperatures.values() if pair[0] is not None), (None, None))

    @property
    def title(self) -> str:
        return f"{self.index} {self.name} ({self.id})"
