"""Parses and formats durations, sizes, rates and energy."""

import re

from gputui.base.errors import GputuiError

MIB, GIB = 2**20, 2**30
ESTIMATE = "~"  # shown before a reading or a diagnosis that is only an estimate
MAX_RETRIES = 1000
MAX_TIME_S = 30 * 86400
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SECONDS |= {"y": 365 * 86400, "secs": 1, "mins": 60, "hr": 3600, "hrs": 3600}
_SECONDS |= {
    word + s: _SECONDS[word[0]] for word in ("second", "minute", "hour", "day", "week", "year") for s in ("", "s")
}
_AMOUNT = r"([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})\s*([a-z]*)\s*"


def try_parse_time_s(text: str) -> float | None:
    """Return the seconds in a duration such as `90`, `90s`, `1h30m`, `an hour` or `1-00:00:00`, or None."""
    typed = re.sub(r"(?<=[a-z])(,| and) ", " ", text.strip().lower())
    typed = re.sub(r"^(half )?(?:an?|one) (?=[a-z]{3})", lambda found: "0.5" if found[1] else "1", typed)
    typed = re.sub(r"^(\d+)-([01]?\d|2[0-3]):([0-5]\d):([0-5]\d)$", r"\1d\2h\3m\4s", typed)
    parts = re.findall(_AMOUNT, typed) if len(typed) <= 32 and not re.sub(_AMOUNT, "", typed) else []
    if not parts or any(unit not in _SECONDS or (not unit and len(parts) > 1) for _, unit in parts):
        return None
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def parse_time_s(text: str) -> float:
    """Return the seconds in a duration. Slurm's `1:30:00` and `2-12:30` count too, since no time of day fits here."""
    if found := re.fullmatch(r"(\d{1,4}):([0-5]\d)", typed := text.strip()):
        hours, minutes = f"{found[1]}h{found[2]}m", f"{found[1]}m{found[2]}s"
        raise GputuiError(f"{typed!r} could mean hours and minutes, or minutes and seconds; write {hours} or {minutes}")
    typed = re.sub(r"^(\d+):([0-5]\d):([0-5]\d)$", r"\1h\2m\3s", typed)
    typed = re.sub(r"^\d+-\d\d?:\d\d$", r"\g<0>:00", typed)
    if (seconds := try_parse_time_s(typed)) is None:
        raise GputuiError(f"{text[:40]!r} is not a duration; write it like 90, 90s, 10m or 2h")
    if not 0 < seconds <= MAX_TIME_S:
        raise GputuiError(f"{text!r} is out of range; the time must be above 0 and at most 30 days")
    return seconds


def parse_count(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 12 or not int(text):
        raise GputuiError(f"expected a whole number above 0, not {text[:40]!r}")
    return int(text)


def parse_retries(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 12 or int(text) > MAX_RETRIES:
        raise GputuiError(f"expected a whole number from 0 to {MAX_RETRIES:,}, not {text[:40]!r}")
    return int(text)


def parse_size_bytes(text: str) -> int:
    """Return the bytes in a size.

    `20GiB` and `20G` use powers of 1024, and `20GB` uses powers of 1000. A number without a unit is rejected as
    ambiguous.
    """
    match = re.fullmatch(_AMOUNT, text.strip().lower())
    unit = re.fullmatch(r"b|([kmgt])(ib?|b)?", match[2]) if match else None
    if not match or not unit:
        raise GputuiError(f"{text[:40]!r} is not a size; write it with a unit, like 20GiB or 512MiB")
    power = "kmgt".index(unit[1]) + 1 if unit[1] else 0
    return round(float(match[1]) * (1000.0 if unit[2] == "b" else 1024.0) ** power)


def size(size_bytes: float) -> str:
    for unit, scale in (("TiB", 2**40), ("GiB", GIB)):
        if size_bytes >= scale:
            return f"{size_bytes / scale:.1f} {unit}"
    return f"{max(1, size_bytes / 1024):.0f} KiB" if 0 < size_bytes < MIB else f"{size_bytes / MIB:.0f} MiB"


def duration(seconds: float) -> str:
    whole = int(seconds)
    if whole < 60:
        return f"{whole}s"
    if whole < 3600:
        return f"{whole // 60}m{whole % 60:02}s"
    return f"{whole // 3600}h{whole // 60 % 60:02}m" if whole < 100 * 3600 else f"{whole // 86400}d"


def coarse_duration(seconds: float) -> str:
    """Format a duration in a single unit, such as `5m`, so that the text seldom changes on screen."""
    unit = next((unit for unit, min_s in (("d", 2 * 86400), ("h", 7200), ("m", 60)) if seconds >= min_s), "s")
    return f"{int(seconds // _SECONDS[unit])}{unit}"


def rate(per_second: float, unit: str) -> str:
    prefix, scale = next(((p, s) for p, s in (("T", 1e12), ("G", 1e9)) if per_second >= s), ("M", 1e6))
    return f"{per_second / scale:.{2 if per_second < 10 * scale else 1}f} {prefix}{unit}/s"


def energy(joules: float) -> str:
    watt_hours = joules / 3600
    if watt_hours >= 1000:
        return f"{watt_hours / 1000:,.1f} kWh"
    return f"{watt_hours:.{2 if watt_hours < 10 else 0}f} Wh"


def parse_cores(text: str) -> list[range]:
    """Parse a CPU list in the kernel's format, such as `0-15,32-47`."""
    return [range(int(low), int(high or low) + 1) for low, high in re.findall(r"(\d+)(?:-(\d+))?", text)]
