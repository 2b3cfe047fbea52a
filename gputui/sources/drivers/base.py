"""The generic card reader, which uses hwmon and DRM statistics. radeon and nouveau offer nothing more."""

from gputui.base.records import replace
from gputui.model.activity import Activity, Depth
from gputui.model.hardware import Make
from gputui.model.problem import Code
from gputui.model.readings import Link, Partition, Readings, Sample, faulty_readings, merge_readings
from gputui.sources import access, fdinfo, pci, sysfs
from gputui.sources.hwmon import Hwmon
from gputui.sources.pci import Card


class UnreadableError(Exception):
    """The card's sensors cannot be read for now. gputui tries to open the card again later."""

    def __init__(self, code: Code, detail: str, known: Readings | None = None) -> None:
        self.code = code
        self.readings = merge_readings(faulty_readings(code, detail), known or Readings())


class Reader:
    """Reads one card's sensors and processes, always from the same thread. Any method may block for ever."""

    lists_processes = False  # whether the driver is known to report the processes that use the card
    starts_slowly = False  # whether `open` may take seconds on a healthy card

    def __init__(self, card: Card) -> None:
        self.card = card
        self.path = card.path or ""
        self.nodes = self.own_nodes = pci.nodes(card)
        self.nodes += tuple(node for function in card.functions for node in pci.nodes(function))
        self.shares_memory = False

    def identify(self) -> Readings:
        """Return the name, UUID and device nodes without touching the card, which may be asleep or hard-masked."""
        return Readings(nodes=self.nodes)

    def virtual_functions(self) -> tuple[Partition, ...]:
        return tuple(
            Partition(
                f"{self.card.id}-vf{index}",
                f"virtual function {index}" + (", for a virtual machine" if function.passed_through else ""),
                "virtual-function",
                pci_address=function.id,
                render_node=next((node for node in pci.nodes(function) if "/renderD" in node), None),
            )
            for index, function in enumerate(self.card.functions)
        )

    def read_asleep(self) -> Readings:
        """Return the readings that the kernel can give without waking the card."""
        return Readings()

    def open(self) -> None:
        self.hwmon = Hwmon(self.path)
        self.clients = fdinfo.DrmClients(self.card.id, self.nodes)

    def read_make(self) -> Make:
        """Return the card's fixed specifications."""
        return Make(subsystem_id=pci.subsystem_id(self.card))

    def read_slow(self) -> Readings:
        """Return the readings that are costly or rarely change, such as limits and error counters."""
        self.hwmon = Hwmon(self.path)  # sensors come and go with a reset
        own = Readings(
            processes_readable=self.lists_processes and fdinfo.is_supported(self.nodes),
            driver_version=sysfs.read_text(f"{sysfs.ROOT}/module/{self.card.driver}/version"),
        )
        return merge_readings(self.hwmon.limits(), own)

    def read_link(self) -> Link:
        """Return the PCIe link as the driver sees it, if the driver has its own readings besides those of the bus."""
        return Link()

    def read(self) -> Readings:
        return replace(self.hwmon.readings(), processes=self.clients.processes(shared=self.shares_memory))

    def read_activity(self, known: Readings, depth: Depth, *, uses_counters: bool) -> Readings:
        """Return the load on parts of the card, such as the video encoder. `known` has the readings just taken."""
        if (video := self.video_percent(allow_mean=depth != "single")) is None:
            return Readings()
        both = ("encoder_percent", "decoder_percent")  # one hardware unit both encodes and decodes
        return Readings(activity=Activity(encoder_percent=video, decoder_percent=video, estimated=both))

    def video_percent(self, *, allow_mean: bool) -> float | None:
        """Return the load on the video encoder and decoder. `allow_mean` permits an average since the previous call."""
        return self.clients.video_percent if allow_mean else None

    def earlier_samples(self) -> tuple[tuple[Sample, ...], tuple[Sample, ...]]:
        """Return the driver's own history of load samples and of power samples, if it keeps one."""
        return (), ()

    def compute_nodes(self) -> list[str]:
        return [node for node in self.own_nodes if "/card" not in node]

    def access(self) -> Readings:
        nodes = self.compute_nodes()
        return Readings(
            accessible=not nodes or any(map(access.may_open, nodes)), withheld_by=access.find_withholder(nodes)
        )
