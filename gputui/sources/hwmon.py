"""Sensors under a card's hwmon folder, which every driver but NVIDIA's offers."""

import time

from gputui.sources import sysfs
from gputui.sources.pci import Values

SENSOR_FAULT = "sensor fault"
ROLES = {
    ("temperature_c", "temperature_limit_c"): ("edge", "pkg", "temp1"),
    ("hotspot_c", "hotspot_limit_c"): ("junction", "hotspot"),
    ("memory_temperature_c", "memory_temperature_limit_c"): ("mem", "vram"),
}
_PLAUSIBLE = {
    "temperature_c": (-60, 200),  # a Radeon off the bus reads 511
    "hotspot_c": (-60, 200),
    "memory_temperature_c": (-60, 200),
    "utilization_percent": (0, 100),
    "power_w": (0, 5000),
    "core_clock_mhz": (0, 20000),
    "memory_clock_mhz": (0, 50000),
    "fan_percent": (0, 200),
    "fan_rpm": (0, 40000),
    "memory_used_bytes": (0, 2**50),
    "memory_total_bytes": (1, 2**50),
}
_PLAUSIBLE_LIMITS = {limit: (30, 150) for _, limit in ROLES} | {"power_limit_w": (1, 5000)}


def without_nonsense(values: Values) -> Values:
    """An impossible reading is a fault of the sensor, and must reach no graph or peak."""
    for name, (low, high) in (*_PLAUSIBLE.items(), *_PLAUSIBLE_LIMITS.items()):
        if (value := values.get(name)) is not None and not low <= value <= high:
            values[name] = None
            if name.endswith("_c") and name in _PLAUSIBLE:
                values["problem"] = f"{SENSOR_FAULT}: a temperature reads {value:.0f} °C"
    return values


class Rate:
    """The growth of a counter each second. The first sample has none, nor has one that steps back."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None

    def per_second(self, counter: float | None) -> float | None:
        now = time.monotonic()
        last, self._last = self._last, None if counter is None else (now, counter)
        if counter is None or last is None or counter < last[1] or now == last[0]:
            return None
        return (counter - last[1]) / (now - last[0])


class Hwmon:
    def __init__(self, card_path: str) -> None:
        folders = [f"{card_path}/hwmon/{name}" for name in sysfs.entries(f"{card_path}/hwmon", "hwmon")]
        whole = [folder for folder in folders if "_gt" not in (sysfs.read_text(f"{folder}/name") or "")]
        self.folder = whole[0] if whole else f"{card_path}/hwmon"
        self.files = set(sysfs.entries(self.folder))
        stems = sorted({name.partition("_")[0] for name in self.files if name.startswith("temp")})
        labelled = {sysfs.read_text(f"{self.folder}/{stem}_label") or stem: stem for stem in stems}
        self._sensors = {
            role: labelled[label] for role, labels in ROLES.items() for label in labels[::-1] if label in labelled
        }

    def number(self, name: str, scale: float = 1) -> float | None:
        value = sysfs.read_int(f"{self.folder}/{name}") if name in self.files else None
        return None if value is None else value / scale

    def first(self, *names: str, scale: float) -> float | None:
        return next((value for name in names if (value := self.number(name, scale)) is not None), None)

    def limits(self) -> Values:
        caps = (self.number(name, 1e6) for name in ("power1_cap", "power1_max", "power2_max", "power2_cap"))
        values: Values = {limit: self.number(f"{stem}_crit", 1000) for (_, limit), stem in self._sensors.items()}
        return values | {"power_limit_w": next(filter(None, caps), None)}

    def readings(self) -> Values:
        values: Values = {name: self.number(f"{stem}_input", 1000) for (name, _), stem in self._sensors.items()}
        fans = [rpm for fan in (1, 2, 3) if (rpm := self.number(f"fan{fan}_input")) is not None]
        duty, rpm = self.number("pwm1"), max(fans, default=None)
        # Some cards report a duty of 0 while their firmware turns the fan.
        known_duty = duty is not None and not (duty == 0 and rpm and rpm > 100)
        return values | {
            "power_w": self.first("power1_average", "power1_input", scale=1e6),
            "core_clock_mhz": self.number("freq1_input", 1e6),
            "memory_clock_mhz": self.number("freq2_input", 1e6),
            "fan_rpm": rpm,
            "fan_percent": round(100 * (duty or 0) / (self.number("pwm1_max") or 255)) if known_duty else None,
        }
