"""A card's fixed hardware properties, and the wear of its memory."""

from typing import Annotated, Any, Literal

from gputui.base.figures import counter_increases
from gputui.base.records import Record
from gputui.model.codec import OrElse
from gputui.model.specs import Gauge, Spec, reading

Recovery = Annotated[Literal["none", "reset", "reboot", "drain"], OrElse("reset")]
WEAR_COUNTERS = {
    "remapped_corrected": "rows remapped after corrected errors",
    "remapped_uncorrected": "rows remapped after uncorrected errors",
    "retired_pages": "retired pages of memory",
}


class Make(Record):
    """A card's fixed hardware properties, as its driver reports them. Only a `thorough` monitor reads them."""

    cores: int | None = None  # FP32 lanes, without dual issue
    bus_bits: int | None = None
    top_core_clock_mhz: int | None = None
    top_memory_clock_mhz: int | None = None
    serial: str | None = None
    subsystem_id: str | None = None  # the board's maker and model, as in 1458:2334
    is_slice: bool = False  # whether this is a virtual GPU, which has only a share of a physical card
    ecc_enabled: bool | None = None  # None if the card has no ECC; changing the setting takes a reset


def _count(title: str, metric: str, help: str, kind: str | None = None) -> Any:
    return reading(Spec(title, "", (0, 2**48), Gauge(metric, help, label=("type", kind) if kind else None)))


def _lifetime(kind: str) -> Any:
    return _count(f"Lifetime {kind} errors", "ecc_lifetime_errors_total", "Memory errors in the card's life.", kind)


def _remapped(kind: str) -> Any:
    return _count(f"Rows remapped ({kind})", "remapped_rows", "Memory rows that were replaced by spare rows.", kind)


class MemoryHealth(Record):
    """Memory error counters that the card keeps across reboots. Older cards retire pages; newer ones remap rows."""

    lifetime_corrected: int | None = _lifetime("corrected")
    lifetime_uncorrected: int | None = _lifetime("uncorrected")
    remapped_corrected: int | None = _remapped("corrected")
    remapped_uncorrected: int | None = _remapped("uncorrected")
    retired_pages: int | None = _count("Retired pages", "retired_pages", "Pages of memory that are no longer used.")
    remap_pending: bool | None = reading(
        Spec("Remap pending", gauge=Gauge("remap_pending", "1 while a remap or a retirement waits for a reset."))
    )
    remap_failed: bool | None = reading(
        Spec("Remap failed", gauge=Gauge("remap_failed", "1 if a remap or a retirement has failed."))
    )
    recovery: Recovery | None = reading(Spec("Recovery action"))

    def growth_since(self, earlier: "MemoryHealth") -> dict[str, int]:
        return counter_increases(earlier, self, WEAR_COUNTERS)
