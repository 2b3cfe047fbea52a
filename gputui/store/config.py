"""The settings. Flags override environment variables, which override the config file."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gputui.base import units
from gputui.base.errors import GputuiError
from gputui.base.records import Frozen, field, fields, replace
from gputui.base.text import describe_unknown
from gputui.store import paths
from gputui.store.tomlfile import TomlFile

MIN_INTERVAL_S = 0.01
MIN_STALE_S = 3
ALERT_CODES = (
    "lost", "stale", "too-hot", "thermal-throttle", "fan-stopped", "link-narrow", "errors", "xid", "host",
    "remap-pending", "remap-failed", "reset-advised", "stress-failed", "cut-off", "history", "idle-holder",
    "job-failed", "job-stalled", "jobs-finished",
)  # fmt: skip


def _boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false", "1", "0", "yes", "no", "on", "off"):
        raise GputuiError(f"expected true or false, not {value!r}")
    return word in ("true", "1", "yes", "on")


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise GputuiError(f"expected text in quotes, not {value!r}")
    return value.strip()


def _time(value: Any) -> float:
    return units.parse_time_s(str(value))


def _time_or_zero(value: Any) -> float:
    return 0 if str(value).strip() in ("0", "0.0", "0s") else _time(value)


def parse_interval_s(value: Any) -> float:
    if (seconds := _time(value)) < MIN_INTERVAL_S:
        raise GputuiError(f"the interval must be at least {MIN_INTERVAL_S} s, not {value!r}")
    return seconds


def _history_limit(value: Any) -> int:
    if (size_bytes := units.parse_size_bytes(str(value))) < units.MIB:
        raise GputuiError(f"the limit must be at least 1MiB, not {value!r}")
    return size_bytes


def _between(low: float, high: float) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        try:
            if not isinstance(value, bool) and low <= float(value) <= high:
                return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
        raise GputuiError(f"expected a number from {low} to {high}, not {value!r}")

    return parse


def _percent(value: Any) -> float:
    if 0 < (percent := _between(0, 100)(value)) < 1:
        raise GputuiError(f"{value!r} is less than 1 percent; for {100 * percent:g} %, write {100 * percent:g}")
    return percent


def _texts(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise GputuiError(f'expected a list such as ["a", "b"], not {value!r}')
    return tuple(map(_text, value))


def parse_command(value: Any) -> str | tuple[str, ...]:
    """Parse a command setting: a string is a shell command line, and a list is a program with its arguments."""
    return value.strip() if isinstance(value, str) else _texts(value)


def _alert_codes(value: Any) -> tuple[str, ...]:
    codes = _texts(value.split(",") if isinstance(value, str) else value)
    for code in codes:
        if code not in ALERT_CODES:
            raise GputuiError(f"{code!r}: {describe_unknown(code, list(ALERT_CODES), 'alert')}")
    return codes


def _pci_ids(value: Any) -> tuple[str, ...]:
    ids = tuple(
        text.lower().replace("0x", "") for text in _texts(value.split(",") if isinstance(value, str) else value)
    )
    for text in ids:
        if not re.fullmatch("[0-9a-f]{4}(:[0-9a-f]{4})?", text):
            raise GputuiError(f"expected a PCI vendor such as 1af4, or a model such as 1af4:1050, not {text[:40]!r}")
    return ids


def _groups(value: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, dict):
        raise GputuiError('expected a [hosts] table with lines such as lab = ["rig1", "rig2"]')
    return {name: _texts(members) for name, members in value.items()}


def _setting(default: Any, key: str, parse: Callable[[Any], Any]) -> Any:
    return field(default_factory=lambda: default, metadata={"key": key, "parse": parse})


class Settings(Frozen):
    """All settings, each declared with its default, its key in the config file and its parser."""

    interval_s: float = _setting(1.0, "interval", parse_interval_s)
    theme: str | None = _setting(None, "theme", _text)  # None: whichever suits the terminal
    ascii: bool = _setting(False, "ascii", _boolean)
    mouse: bool = _setting(True, "mouse", _boolean)
    opencl: bool = _setting(True, "opencl", _boolean)
    counters: bool = _setting(True, "counters", _boolean)  # read NVIDIA's GPM counters, which can conflict with DCGM
    readonly: bool = _setting(False, "readonly", _boolean)
    count_as_gpus: tuple[str, ...] = _setting((), "count_as_gpus", _pci_ids)  # overrides console detection
    remote_command: str = _setting("gputui", "remote_command", _text)
    host_groups: dict[str, tuple[str, ...]] = _setting({}, "hosts", _groups)
    stale_intervals: float = _setting(3, "timeouts.stale_intervals", _between(2, 1000))
    first_reading_s: float = _setting(1.5, "timeouts.first_reading", _time)
    driver_start_s: float = _setting(20, "timeouts.driver_start", _time)
    probe_s: float = _setting(10, "timeouts.probe", _time)
    worker_silence_s: float = _setting(10, "timeouts.worker_silence", _time)
    host_s: float = _setting(30, "timeouts.host", _time)  # added to the remote command's own running time
    stress_duration_s: float = _setting(60, "stress.duration", _time)
    check_duration_s: float = _setting(60, "check.duration", _time)  # how long the card is under load
    check_long_duration_s: float = _setting(1800, "check.long_duration", _time)
    check_pair_s: float = _setting(5, "check.pair_deadline", _time)
    check_replays: float = _setting(80, "check.replays", _between(0, 10**9))  # PCIe replays; `stress` uses it too
    check_reject_under_percent: float = _setting(75, "check.reject_under_percent", _percent)  # of a healthy card's rate
    check_warn_under_percent: float = _setting(90, "check.warn_under_percent", _percent)
    check_reject_slower_percent: float = _setting(15, "check.reject_slower_percent", _percent)  # vs. same-model cards
    check_warn_slower_percent: float = _setting(10, "check.warn_slower_percent", _percent)
    check_hotter_c: float = _setting(20, "check.hotter_c", _between(1, 150))  # a server's back row runs 15 °C hotter
    check_least_power_percent: float = _setting(60, "check.least_power_percent", _percent)  # of the power limit
    check_least_link_percent: float = _setting(20, "check.least_link_percent", _percent)  # of the link's bandwidth
    allow_logout_kill: bool = _setting(False, "jobs.allow_logout_kill", _boolean)
    history_limit_bytes: int = _setting(100 * units.MIB, "history.max_size", _history_limit)
    alert_hold_s: float = _setting(5, "alerts.hold", _time_or_zero)  # how long a problem lasts before an alert
    alert_clear_s: float = _setting(10, "alerts.clear", _time_or_zero)  # how long a problem is gone before it clears
    alert_stalled_s: float = _setting(600, "alerts.stalled", _time)  # how long a job makes no progress before an alert
    alert_idle_s: float = _setting(3600, "alerts.idle", _time)  # how long a process holds a card without working
    alert_temperature_c: float | None = _setting(None, "alerts.temperature_c", _between(1, 150))
    alerts_ignored: tuple[str, ...] = _setting((), "alerts.ignore", _alert_codes)
    alert_bell: bool = _setting(True, "alerts.bell", _boolean)
    alert_command: str | tuple[str, ...] = _setting((), "alerts.command", parse_command)
    alert_command_s: float = _setting(30, "alerts.command_timeout", _time)

    @property
    def stale_after_s(self) -> float:
        """Return how old a snapshot may be before its readings are no longer shown as live."""
        return max(MIN_STALE_S, self.stale_intervals * self.interval_s)


_BY_KEY = {one.metadata["key"]: (name, one.metadata["parse"]) for name, one in fields(Settings).items()}


def config_file() -> Path:
    return Path(os.environ.get("GPUTUI_CONFIG") or paths.config_dir() / "config.toml")


def load(**flags: Any) -> Settings:
    """Load the settings from the config file and the environment, and then apply `flags`.

    Each flag is named after a field of Settings, and None means that the flag was not given.
    """
    path = config_file()
    values = _from_file(TomlFile(path)) if os.environ.get("GPUTUI_CONFIG") or os.path.exists(path) else {}
    for key, (name, parse) in _BY_KEY.items():
        variable = f"GPUTUI_{key.replace('.', '_').upper()}"
        if text := os.environ.get(variable):
            try:
                values[name] = parse(text)
            except GputuiError as error:
                raise GputuiError(f"{variable}: {error}") from None
    return replace(Settings(**values), **{name: value for name, value in flags.items() if value is not None})


def load_or_default(warn: Callable[[str], None]) -> Settings:
    """Load the settings, or warn and return the defaults if they are invalid, so that a typo fails no queued job."""
    try:
        return load()
    except GputuiError as error:
        warn(f"warning: the default settings are used, since {error}")
        return Settings()


def _check_groups(file: TomlFile) -> None:
    """Report a bad entry of [hosts] with its own name and line. It is often a setting that was added at the end."""
    groups = file.values.get("hosts")
    for name, members in groups.items() if isinstance(groups, dict) else ():
        is_setting = name in _BY_KEY or name == "version"
        try:
            if name == "count_as_gpus":  # its value is a list too, so it would pass for a group
                raise GputuiError("not a group")
            _texts(members)
        except GputuiError as error:
            message = f"{name} belongs above the first [section]" if is_setting else str(error)
            raise file.error(["hosts", name], message) from None


def _from_file(file: TomlFile) -> dict[str, Any]:
    _check_groups(file)
    flat: dict[str, Any] = {}
    for key, value in file.values.items():
        is_section = isinstance(value, dict) and key not in _BY_KEY
        flat |= {f"{key}.{inner}": value[inner] for inner in value} if is_section else {key: value}
    if (version := flat.pop("version", 1)) not in (1, "1"):
        raise file.error(["version"], f"this release of gputui supports only config version 1, not {version!r}")
    values = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        if section and name in _BY_KEY and key not in _BY_KEY:
            raise file.error([section, name], f"{name} belongs above the first [section]")
        if key not in _BY_KEY:
            raise file.error(key.split("."), describe_unknown(key, list(_BY_KEY), "setting"))
        setting, parse = _BY_KEY[key]
        try:
            values[setting] = parse(value)
        except GputuiError as error:
            raise file.error(key.split("."), str(error)) from None
    return values
