"""Detailed activity readings of a card, and its NVLink or XGMI links to other cards."""

from typing import Annotated, Any, Literal

from gputui.base.records import Record
from gputui.model.codec import OrElse
from gputui.model.specs import Gauge, Spec, graphed, reading

# How much of `Activity` to read. Reading all of it takes longer than all other readings together.
#   none: nothing, which is enough for launching and testing
#   single: only the values that need no earlier reading
#   frugal: everything, but skip unused cards and read the costly values less often; the dashboard uses this
#   full: everything, at every reading
Depth = Literal["none", "single", "frugal", "full"]
MAX_BYTES_PER_S = 1e14


def _percent(title: str, part: str, column: str | None = None) -> Any:
    gauge = Gauge("activity_ratio", "How busy this part of the card is, from 0 to 1.", 0.01, ("part", part))
    return reading(Spec(title, "%", (0, 100), gauge, column))


def _traffic(title: str, bus: str, direction: str, column: str) -> Any:
    gauge = Gauge(f"{bus}_bytes_per_second", "Traffic into the card (rx) or out (tx).", 1, ("direction", direction))
    return reading(Spec(title, "B/s", (0, MAX_BYTES_PER_S), gauge, column))


def _throttled(title: str, reason: str, column: str | None = None) -> Any:
    gauge = Gauge("throttled_time_ratio", "Time throttled for this reason, from 0 to 1.", 0.01, ("reason", reason))
    return reading(Spec(title, "%", (0, 100), gauge, column))


class Activity(Record, kw_only=True):
    """How busy each part of a card has been. Every value is a mean since the previous reading."""

    compute_percent: float | None = graphed(_percent("Compute units", "compute"), "work", "activity")
    tensor_percent: float | None = graphed(_percent("Tensor cores", "tensor", "TENSOR"), "tensor", "activity")
    memory_percent: float | None = graphed(_percent("Memory traffic", "memory", "DRAM"), "DRAM", "activity")
    encoder_percent: float | None = graphed(_percent("Encoder", "encoder", " ENC"), "encoder", "video")
    decoder_percent: float | None = graphed(_percent("Decoder", "decoder", " DEC"), "decoder", "video")
    pcie_rx_bytes_per_s: float | None = graphed(_traffic("PCIe in", "pcie", "rx", "PCIe IN"), "PCIe in", "traffic")
    pcie_tx_bytes_per_s: float | None = graphed(_traffic("PCIe out", "pcie", "tx", "PCIe OUT"), "PCIe out", "traffic")
    peer_rx_bytes_per_s: float | None = graphed(_traffic("From peers", "peer", "rx", "PEER IN"), "peers in", "traffic")
    peer_tx_bytes_per_s: float | None = graphed(_traffic("To peers", "peer", "tx", "PEER OUT"), "peers out", "traffic")
    kernel_percent: float | None = _percent("Kernels running", "kernel")  # unlike load, this leaves out copies
    arithmetic_percent: float | None = _percent("Plain arithmetic", "arithmetic")  # the busiest non-tensor pipeline
    power_throttled_percent: float | None = graphed(
        _throttled("Time at power cap", "power", "CAPPED"), "capped", "throttling"
    )
    thermal_throttled_percent: float | None = graphed(
        _throttled("Time slowed by heat", "thermal", "SLOWED"), "hot", "throttling"
    )
    brake_throttled_percent: float | None = _throttled("Time power-braked", "power-brake")
    estimated: tuple[str, ...] = ()  # the names of the fields that are estimated from a short sample or a related value


class Fabric(Record):
    """A card's direct links to other cards, such as NVLink or XGMI."""

    kind: Annotated[Literal["nvlink", "xgmi", "other"], OrElse("other")]
    links_up: int | None = None
    links_down: int | None = None
    peers: tuple[str, ...] = ()  # the PCI addresses of the cards at the other ends
    group: str | None = None  # identifies the NVSwitch fabric or XGMI hive; cards in one group all reach each other
    errors: int | None = None  # since the driver was loaded
