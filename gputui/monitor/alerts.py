"""Turns a stream of snapshots into alerts.

A condition must last for a while before it is reported, and be absent for a while before it is cleared.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import inf
from typing import NamedTuple, TypeVar

from gputui.base import clock, units
from gputui.base.records import replace
from gputui.model import health, link, xids
from gputui.model.availability import compute_processes, pause_command
from gputui.model.device import Device
from gputui.model.hardware import WEAR_COUNTERS, MemoryHealth
from gputui.model.problem import Severity
from gputui.model.readings import ERROR_COUNTERS, Errors
from gputui.model.snapshot import Event, Snapshot
from gputui.store.config import Settings

COUNTER_QUIET_S = 60  # a counter that keeps growing is reported at most this often
SEVERITIES: dict[str, Severity] = dict.fromkeys(
    ("lost", "stale", "too-hot", "host", "remap-failed", "reset-advised"), "error"
)
# Problem codes that become alerts with the same code and text.
ALERTING_PROBLEMS = ("thermal-throttle", "fan-stopped", "remap-pending", "remap-failed", "reset-advised")
IMMEDIATE_CODES = ("lost", "stale", "host")  # reported without delay, because a timeout has already passed
CONDITION_CODES = (*IMMEDIATE_CODES, *ALERTING_PROBLEMS, "too-hot", "link-narrow", "idle-holder")  # these can clear

Counters = TypeVar("Counters", Errors, MemoryHealth)


class AlertKey(NamedTuple):
    device: str | None
    code: str


class AlertChange(NamedTuple):
    device: str | None
    code: str
    severity: Severity
    message: str
    ends: tuple[str, ...] = ()


class _Condition:
    """When an alert's condition was first and last seen, and whether the alert has been reported."""

    def __init__(self, now_s: float) -> None:
        self.first_s = self.last_s = now_s
        self.is_reported = False


def _baseline(earlier: Counters, now: Counters, names: Iterable[str]) -> Counters:
    """Return the counters `now`, with each unreadable one filled in from `earlier`.

    The result is the baseline for the next comparison, so errors that occur while a counter is unreadable are still
    reported.
    """
    return replace(now, **{name: getattr(earlier, name) for name in names if getattr(now, name) is None})


def _idle_holder(card: Device, min_idle_s: float) -> dict[str, str]:
    """Return an `idle-holder` condition if a process has held memory on the card for this long without working."""
    idle = [one for one in compute_processes(card) if (one.idle_s or 0) >= min_idle_s and one.memory_bytes != 0]
    idle = [one for one in idle if not one.paused_since]
    if not (process := max(idle, key=lambda one: one.memory_bytes or 0, default=None)):
        return {}
    held = units.size(process.memory_bytes) if process.memory_bytes else "memory"
    idle_time = units.coarse_duration(process.idle_s or 0)
    hint = f"; its owner can free that with `{command}`" if (command := pause_command(card, process)) else ""
    return {"idle-holder": f"{process.title} has held {held} for {idle_time} without working{hint}"}


class Alerts:
    """Tracks the alert conditions of one host across its snapshots."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._conditions: dict[AlertKey, _Condition] = {}
        self._errors: dict[str, Errors] = {}
        self._memory_healths: dict[str, MemoryHealth] = {}
        self._failed_at: dict[str, str] = {}
        self._errors_reported_s: dict[str, float] = {}
        self._has_worked: set[str] = set()
        self._widest: dict[str, int] = {}
        self._hot_sensors: dict[str, set[str]] = {}

    def annotate(self, snapshot: Snapshot, now_s: float | None = None) -> Snapshot:
        """Return the snapshot with its `events` set to the alerts that have just begun or cleared.

        `now_s` must come from a monotonic clock, because the time of day can be set back.
        """
        names = {device.id: f"GPU {device.index} {device.name}: " for device in snapshot.devices}
        now_s = time.monotonic() if now_s is None else now_s
        events = [
            Event(snapshot.time, snapshot.host, id, code, severity, f"{names.get(id or '', '')}{message}", ends)
            for id, code, severity, message, ends in self._changes(snapshot, now_s)
            if code not in self._settings.alerts_ignored
        ]
        return replace(snapshot, events=tuple(events)) if events or snapshot.events else snapshot

    def _changes(self, snapshot: Snapshot, now_s: float) -> Iterator[AlertChange]:
        cards = {} if snapshot.unreachable else {card.id: card for card in snapshot.cards}
        current = {AlertKey(None, "host"): snapshot.unreachable} if snapshot.unreachable else {}
        for card in cards.values():
            current |= {AlertKey(card.id, code): message for code, message in self._current_conditions(card).items()}
            yield from self._counter_alerts(card, now_s)
            yield from self._wear_alerts(card)
            yield from self._stress_alerts(card, snapshot.time)
        for key, message in current.items():
            condition = self._conditions.setdefault(key, _Condition(now_s))
            condition.last_s = now_s
            has_lasted = key.code in IMMEDIATE_CODES or now_s - condition.first_s >= self._settings.alert_hold_s
            if has_lasted and not condition.is_reported and key.code not in self._settings.alerts_ignored:
                condition.is_reported = True
                yield AlertChange(*key, SEVERITIES.get(key.code, "warning"), message)
        for key in [key for key in self._conditions if key not in current]:
            condition = self._conditions[key]
            if key.device and not self._can_confirm_recovery(cards.get(key.device), key.code):
                condition.last_s = now_s
            elif not condition.is_reported or now_s - condition.last_s >= self._settings.alert_clear_s:
                del self._conditions[key]
                yield from self._recovery_alerts(key) if condition.is_reported else ()

    def _recovery_alerts(self, key: AlertKey) -> Iterator[AlertChange]:
        if key.code == "too-hot":
            self._hot_sensors.pop(key.device or "", None)
        if key.code not in IMMEDIATE_CODES:
            yield AlertChange(key.device, "cleared", "note", f"the {key.code} alert has cleared", (key.code,))
        elif not any(AlertKey(key.device, other) in self._conditions for other in IMMEDIATE_CODES):
            yield AlertChange(key.device, "back", "note", "answering again", IMMEDIATE_CODES)

    def _can_confirm_recovery(self, card: Device | None, code: str) -> bool:
        """Return whether the card has the readings needed to tell that the alert `code` has really ended."""
        if card is None or card.hard_masked or (card.fault and card.fault.code != "sensor-fault"):
            return False
        if code in IMMEDIATE_CODES:
            return card.state in ("ok", "asleep")
        needed_readings: dict[str, list[object]] = {
            "too-hot": [card.temperatures[sensor][0] for sensor in self._hot_sensors.get(card.id, ())],
            "thermal-throttle": [card.core_clock_mhz, card.main_temperature[0]],
            "fan-stopped": [health.fan_speed(card), card.main_temperature[0], card.utilization_percent],
            "link-narrow": [card.link.width],
            "idle-holder": [card.processes_readable or None],
            "remap-pending": [card.memory_health.remap_pending],
            "remap-failed": [card.memory_health.remap_failed],
            "reset-advised": [card.memory_health.recovery],
        }
        return card.state == "ok" and None not in needed_readings[code]

    def _current_conditions(self, card: Device) -> dict[str, str]:
        """Return a message for each alert condition that the card has now, by alert code."""
        if card.has("quarantined", "quarantine-undone"):
            return {}
        if card.state in ("lost", "stale") or (card.state == "no-driver" and card.id in self._has_worked):
            return {"stale" if card.state == "stale" else "lost": card.problem or card.state}
        if card.state != "ok":
            return {}
        self._has_worked.add(card.id)
        found: dict[str, str] = {p.code: p.detail for p in card.problems if p.code in ALERTING_PROBLEMS}
        for sensor, problem in health.overheated_sensors(card, self._settings.alert_temperature_c).items():
            self._hot_sensors.setdefault(card.id, set()).add(sensor)
            found["too-hot"] = problem.detail
        return found | self._link_narrowing(card) | _idle_holder(card, self._settings.alert_idle_s)

    def _link_narrowing(self, card: Device) -> dict[str, str]:
        """Return a `link-narrow` condition if the card's PCIe link is narrower than it has been before.

        A riser that was always x1 raises no alert, and neither does a Radeon that narrows its link while idle.
        """
        if not (width := card.link.width):
            return {}
        widest = self._widest[card.id] = max(width, self._widest.get(card.id, 0))
        if width == widest or not link.is_width_meaningful(card.vendor, is_loaded=link.is_busy(card)):
            return {}
        return {"link-narrow": f"its link has narrowed from x{widest} to x{width}"}

    def _wear_alerts(self, card: Device) -> Iterator[AlertChange]:
        if (now := card.memory_health) != (earlier := self._memory_healths.setdefault(card.id, now)):
            self._memory_healths[card.id] = _baseline(earlier, now, WEAR_COUNTERS)
            for name, number in now.growth_since(earlier).items():
                yield AlertChange(card.id, "errors", "warning", f"{number:,} more {WEAR_COUNTERS[name]}")

    def _stress_alerts(self, card: Device, now: str) -> Iterator[AlertChange]:
        """Yield an alert for a newly failed stress test. A failure from before the first snapshot is ignored."""
        known = self._failed_at.setdefault(card.id, now)
        verdict = card.last_stress
        with suppress(ValueError):  # a failure with an unreadable time is not known to be new
            if verdict and verdict.verdict == "fail" and clock.epoch_s(verdict.time) > clock.epoch_s(known):
                self._failed_at[card.id] = verdict.time
                yield AlertChange(card.id, "stress-failed", "error", f"it failed a stress test: {verdict.explanation}")

    def _counter_alerts(self, card: Device, now_s: float) -> Iterator[AlertChange]:
        earlier = self._errors.setdefault(card.id, card.errors)
        if earlier == card.errors:
            return
        if xid := card.errors.xid_since(earlier):
            yield AlertChange(
                card.id, "xid", "error" if xids.is_fault(xid) else "warning", xids.describe_with_remedy(xid)
            )
        growth = card.errors.growth_since(earlier)
        is_uncorrectable = "ecc_uncorrected" in growth or "pcie_uncorrectable" in growth
        quiet_s = self._settings.alert_clear_s if is_uncorrectable else COUNTER_QUIET_S
        baseline = self._errors[card.id] = _baseline(earlier, card.errors, ERROR_COUNTERS)
        if growth and now_s - self._errors_reported_s.get(card.id, -inf) < quiet_s:
            self._errors[card.id] = replace(baseline, **{name: getattr(earlier, name) for name in growth})
        elif growth:
            self._errors_reported_s[card.id] = now_s
            message = ", ".join(f"{number:,} more {ERROR_COUNTERS[name]}" for name, number in growth.items())
            yield AlertChange(card.id, "errors", "error" if is_uncorrectable else "warning", message)
