"""The readings of a card. An unknown value is None, never 0.

`Readings` defines them all. The range checks, the table's columns, the details page, the CSV and the metrics are
derived from its fields. Add a new reading after the others, because the fields' order is the order of the CSV's
columns.
"""

from typing import Annotated, Any, Literal, NamedTuple

from gputui.base.figures import counter_increases
from gputui.base.records import Record, field, replace
from gputui.model.activity import Activity, Fabric
from gputui.model.codec import PRIVATE, OrElse
from gputui.model.hardware import Make, MemoryHealth
from gputui.model.problem import MEANINGS, Code, Problem, State
from gputui.model.specs import Gauge, Spec, graphed, reading, specs_of

ComputeMode = Literal["default", "exclusive thread", "prohibited", "exclusive process"]
Withholder = Annotated[Literal["container", "cgroup"], OrElse("container")]
PartitionKind = Annotated[Literal["mig", "tile", "compute", "virtual-function"], OrElse("compute")]
LANE_BYTES_PER_S = {1: 0.25e9, 2: 0.5e9, 3: 0.985e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}  # by PCIe generation
ERROR_COUNTERS = {
    "ecc_corrected": "corrected memory errors",
    "ecc_uncorrected": "uncorrected memory errors",
    "pcie_replays": "PCIe replays",
    "pcie_correctable": "correctable PCIe errors",
    "pcie_uncorrectable": "uncorrectable PCIe errors",
}


class Link(Record):
    """A PCIe link's current generation and width, and the maximum that both of its ends allow."""

    generation: int | None = None
    width: int | None = None
    max_generation: int | None = None
    max_width: int | None = None

    @property
    def narrow(self) -> bool:
        """Return whether fewer lanes are in use than both ends allow.

        `model/link.py` decides whether that is a fault.
        """
        return bool(self.width and self.max_width and self.width < self.max_width)

    @property
    def bytes_per_s(self) -> float | None:
        """Return the link's bandwidth in each direction.

        This uses the maximum generation, because an idle link drops to a lower one.
        """
        lane = LANE_BYTES_PER_S.get(self.max_generation or self.generation or 0)
        return lane * self.width if lane and self.width else None


class Errors(Record):
    """A card's error counts since the driver was loaded, and its last Xid."""

    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None
    pcie_replays: int | None = None
    pcie_correctable: int | None = None
    pcie_uncorrectable: int | None = None
    last_xid: int | None = None
    xid_count: int | None = None  # since gputui started; distinguishes a repeated Xid from an old one

    def growth_since(self, earlier: "Errors") -> dict[str, int]:
        return counter_increases(earlier, self, ERROR_COUNTERS)

    def xid_since(self, earlier: "Errors") -> int | None:
        repeated = (self.xid_count or 0) > (earlier.xid_count or 0)
        return self.last_xid if repeated or self.last_xid != earlier.last_xid else None


class Origin(Record):
    """The container, pod, job or unit that a process is part of."""

    kind: Annotated[Literal["docker", "podman", "kubernetes", "slurm", "systemd", "other"], OrElse("other")]
    id: str


class Process(Record):
    """A process that has a GPU open or has memory on it."""

    pid: int
    name: str | None = None
    user: str | None = None
    memory_bytes: int | None = None
    utilization_percent: float | None = None
    kind: Annotated[Literal["compute", "graphics"], OrElse("compute")] = "compute"
    outside: bool = False  # the driver lists the PID but /proc does not, as happens in a container
    cpu_percent: float | None = None  # of one core
    host_memory_bytes: int | None = None
    started: str | None = None
    idle_s: float | None = None  # how long the process has been seen to put no load on this card
    origin: Origin | None = None
    parent_pid: int | None = None
    helpers_cpu_percent: float | None = None  # the CPU use of its descendants, such as data loader workers
    paused_since: str | None = None  # when `gputui pause` paused it
    restore_failed: bool = False  # it is paused, and the driver could not put its memory back
    core: int | None = field(default=None, metadata=PRIVATE)  # the CPU core on which it last ran
    command: str | None = field(default=None, metadata=PRIVATE)
    started_s: float | None = field(default=None, metadata=PRIVATE)  # the start time, to detect a reused PID

    @property
    def title(self) -> str:
        """Return text such as "PID 4121 (alice, python)"."""
        facts = ", ".join(filter(None, [self.user, self.name]))
        return f"PID {self.pid} ({facts})" if facts else f"PID {self.pid}"


def is_gputui_child(process_name: str | None) -> bool:
    """Return whether this is the name of one of gputui's own child processes.

    Such a process is better shown by its name than by its command, which is a line of Python.
    """
    return (process_name or "").startswith("gputui-")


class Partition(Record):
    """A part of a card that programs see as a device of its own."""

    uuid: str  # the vendor's UUID if that is unique, or else one derived from the card's
    name: str
    kind: PartitionKind
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    utilization_percent: float | None = None
    pci_address: str | None = None  # only a virtual function has one
    render_node: str | None = field(default=None, metadata=PRIVATE)
    gpu_instance: int | None = field(default=None, metadata=PRIVATE)  # a MIG GPU instance can hold several partitions


class Sample(NamedTuple):
    """A timestamped value from the driver's own sample buffer."""

    epoch_s: float
    value: float


def _temperature(sensor: str) -> Any:
    gauge = Gauge("temperature_celsius", "Temperature.", label=("sensor", sensor))
    return reading(Spec(f"{sensor.capitalize()} temperature", "°C", (-60, 200), gauge))  # a lost Radeon reads 511


def _temperature_limit(sensor: str, limit_of: str) -> Any:
    gauge = Gauge("temperature_limit_celsius", "The card's temperature limit.", label=("sensor", sensor))
    return reading(Spec("Limit", "°C", (30, 150), gauge, limit_of=limit_of))


def _clock(name: str, max_mhz: int, column: str) -> Any:
    gauge = Gauge("clock_hertz", "Clock speed.", 1e6, ("clock", name))
    return reading(Spec(f"{name.capitalize()} clock", " MHz", (0, max_mhz), gauge, column))


def _memory(title: str, min_bytes: int, gauge: Gauge) -> Any:
    return reading(Spec(title, "B", (min_bytes, 2**50), gauge))


def _power(title: str, min_w: int, gauge: Gauge, limit_of: str | None = None) -> Any:
    return reading(Spec(title, " W", (min_w, 5000), gauge, limit_of=limit_of))


class Readings(Record, kw_only=True):
    """Everything that is read from one card at one time."""

    name: str | None = None
    uuid: str | None = None
    state: State = "ok"
    problems: tuple[Problem, ...] = ()
    accessible: bool = True  # whether this user may open its device nodes
    withheld_by: Withholder | None = None  # the container or cgroup that blocks access to the device nodes
    display: bool = False
    memory_shared: bool = False  # whether the card shares the host's memory; the host's use counts as reserved

    temperature_c: float | None = graphed(_temperature("edge"), "temperature")
    hotspot_c: float | None = _temperature("hotspot")
    memory_temperature_c: float | None = _temperature("memory")
    temperature_limit_c: float | None = _temperature_limit("edge", "temperature_c")
    hotspot_limit_c: float | None = _temperature_limit("hotspot", "hotspot_c")
    memory_temperature_limit_c: float | None = _temperature_limit("memory", "memory_temperature_c")
    utilization_percent: float | None = graphed(
        reading(Spec("Load", "%", (0, 100), Gauge("utilization_ratio", "Load, from 0 to 1.", 0.01))), "load"
    )
    memory_used_bytes: int | None = graphed(
        _memory("Memory in use", 0, Gauge("memory_used_bytes", "Memory in use.")), "memory", "load"
    )
    memory_total_bytes: int | None = _memory("Memory", 1, Gauge("memory_size_bytes", "Total memory."))
    memory_reserved_bytes: int | None = _memory(
        "Reserved memory", 0, Gauge("memory_reserved_bytes", "Memory that the driver or the host has taken.")
    )
    power_w: float | None = graphed(_power("Power", 0, Gauge("power_watts", "Power drawn.")), "power")
    power_limit_w: float | None = _power("Limit", 1, Gauge("power_limit_watts", "The power limit."), "power_w")
    power_default_limit_w: float | None = _power(
        "Default power limit", 1, Gauge("power_default_limit_watts", "The factory default power limit.")
    )
    core_clock_mhz: int | None = graphed(_clock("core", 20_000, " MHz"), "clock")
    memory_clock_mhz: int | None = _clock("memory", 50_000, "MEM MHz")
    fan_percent: float | None = reading(
        Spec("Fan", "%", (0, 200), Gauge("fan_speed_ratio", "Fan speed, from 0 to 1.", 0.01))
    )
    fan_rpm: int | None = reading(
        Spec("Fan speed", " rpm", (0, 40_000), Gauge("fan_speed_rpm", "Fan speed in revolutions per minute."))
    )
    driver_version: str | None = reading(Spec("Driver version"))
    vbios: str | None = reading(Spec("VBIOS"))
    energy_j: float | None = reading(
        Spec("Energy", "J", (0, 1e13), Gauge("energy_joules_total", "Energy used since the driver was loaded."))
    )
    activity: Activity = Activity()
    memory_health: MemoryHealth = MemoryHealth()

    throttle: tuple[str, ...] = ()
    errors: Errors = Errors()
    link: Link = Link()
    fabric: Fabric | None = None
    processes: tuple[Process, ...] = ()
    partitions: tuple[Partition, ...] = ()

    processes_readable: bool = field(default=False, metadata=PRIVATE)
    nodes: tuple[str, ...] = field(default=(), metadata=PRIVATE)
    shutdowns_c: dict[str, float] = field(default_factory=dict, metadata=PRIVATE)  # by sensor
    is_split: bool = field(default=False, metadata=PRIVATE)  # whether MIG is enabled
    nvml_index: int | None = field(default=None, metadata=PRIVATE)
    compute_mode: ComputeMode | None = field(default=None, metadata=PRIVATE)
    persistence_mode: bool | None = field(default=None, metadata=PRIVATE)
    performance_level: str | None = field(default=None, metadata=PRIVATE)  # as amdgpu names it
    has_set_clocks: bool = field(default=False, metadata=PRIVATE)  # someone has locked or capped the clocks
    make: Make = field(default=Make(), metadata=PRIVATE)
    bridge_links: dict[str, Link] = field(default_factory=dict, metadata=PRIVATE)
    details: dict[str, str] = field(default_factory=dict, metadata=PRIVATE)  # free text, for display only


SPECS = specs_of(Readings)
NO_ACCESS_CODES: tuple[Code, ...] = ("no-access", "withheld", "not-in-nvml")
_NO_READINGS = Readings()
_DEFAULTS = vars(_NO_READINGS)


def faulty_readings(code: Code, detail: str) -> Readings:
    """Return empty readings with one problem, made from `code` and `detail`, for a card that cannot be read."""
    state = MEANINGS[code].state or "ok"
    return Readings(state=state, problems=(Problem.of(code, detail),), accessible=code not in NO_ACCESS_CODES)


def merge_readings(*parts: Readings) -> Readings:
    """Combine partial readings into one. Where several set the same field, the later value wins."""
    values: dict[str, Any] = {}
    for part in parts:
        for name, value in [pair for pair in vars(part).items() if pair[1] is not _DEFAULTS[pair[0]]]:
            if name in values and isinstance(value, Errors | Link):
                value = _overlay(values[name], value)
            values[name] = values[name] | value if name in values and isinstance(value, dict) else value
    return replace(_NO_READINGS, **values)


def _overlay(under: Errors | Link, over: Errors | Link) -> Errors | Link:
    return replace(under, **{name: value for name, value in vars(over).items() if value is not None})
