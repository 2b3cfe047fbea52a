"""amdgpu's binary `gpu_metrics` table. Offsets follow the kernel's kgd_pp_interface.h."""

from typing import NamedTuple

from gputui.sources.pci import Values


class Field(NamedTuple):
    offset: int
    size_bytes: int = 2
    scale: int = 1


def _discrete(temperatures: int, busy: int, power: int) -> dict[str, Field]:
    return {
        "temperature_c": Field(temperatures),
        "hotspot_c": Field(temperatures + 2),
        "memory_temperature_c": Field(temperatures + 4),
        "utilization_percent": Field(busy),
        "power_w": Field(power),
        "core_clock_mhz": Field(54),
        "memory_clock_mhz": Field(58),
        "fan_rpm": Field(72),
    }


_MI300 = {
    "hotspot_c": Field(4),
    "memory_temperature_c": Field(6),
    "power_w": Field(10),
    "utilization_percent": Field(12),
}
# The scale of an APU's busy field differs between chips, so it is left to gpu_busy_percent.
_APU = {"temperature_c": Field(4, scale=100), "power_w": Field(40, scale=1000)}
LAYOUTS = {
    (1, 0): _discrete(16, 28, 34),
    (1, 1): _discrete(4, 16, 22),
    (1, 2): _discrete(4, 16, 22),
    (1, 3): _discrete(4, 16, 22) | {"throttle": Field(112, 8)},
    (1, 4): _MI300,
    (1, 5): _MI300,
    (2, 1): _APU,
    **{(2, revision): _APU | {"throttle": Field(120, 8)} for revision in (2, 3, 4)},
    (3, 0): {"temperature_c": Field(4, scale=100), "power_w": Field(112, 4, 1000)},
}
HOTSPOT_BIT = 1 << 36
THROTTLE_BITS = {"power": 0xFF, "current": 0xFF << 16, "thermal": 0xFFFF << 32, "other": 0x3 << 56}
NEAR_LIMIT_C = 10


def parse(table: bytes) -> Values:
    """Only the fields that are there: an unknown version has none, and all ones means unsupported."""
    values: Values = {}
    for name, (offset, size_bytes, scale) in LAYOUTS.get((table[2], table[3]), {}).items() if table[3:] else ():
        raw = table[offset : offset + size_bytes]
        if len(raw) == size_bytes and raw != b"\xff" * size_bytes:
            number = int.from_bytes(raw, "little")
            if number or not name.endswith("_c"):  # a sensor that the chip lacks is left at 0
                values[name] = number if scale == 1 else number / scale
    return values


def throttle_reasons(bits: int, hotspot_c: float | None, hotspot_limit_c: float | None) -> list[str]:
    if hotspot_c is None or hotspot_c < (hotspot_limit_c or 100) - NEAR_LIMIT_C:
        bits &= ~HOTSPOT_BIT  # RDNA 3 sets it even when cold
    return [reason for reason, mask in THROTTLE_BITS.items() if bits & mask]
