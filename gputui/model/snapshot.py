"""The state of all of a host's devices at one time, and the alerts that go with it."""

from typing import NamedTuple

from gputui.base.records import Record, field, replace
from gputui.model import judgement
from gputui.model.codec import PRIVATE
from gputui.model.device import Device
from gputui.model.problem import Severity

SCHEMA = 1
JOB_EVENT_CODES = ("job-failed", "job-stalled", "jobs-finished")  # these events are private to the jobs' owner


class Event(Record):
    """An alert, or the report that an alert has cleared."""

    time: str
    host: str
    device: str | None
    code: str
    severity: Severity
    message: str
    ends: tuple[str, ...] = field(default=(), metadata=PRIVATE)  # the codes of the alerts that it reports as over


class QueueSummary(NamedTuple):
    """The state of one user's queue on one host, in a few numbers."""

    counts: dict[str, int]  # of the user's jobs, by kind
    others_waiting: int = 0
    trouble: str = ""  # what keeps the whole queue from working


class Snapshot(Record, kw_only=True):
    """The state of all of a host's devices at one time."""

    schema: int = SCHEMA
    host: str
    time: str
    devices: tuple[Device, ...]
    notices: tuple[str, ...] = ()  # problems that concern no single card
    events: tuple[Event, ...] = ()  # what changed since the previous snapshot of a stream
    cpu_percent: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    unreachable: str | None = field(default=None, metadata=PRIVATE)  # why no new readings come from this host
    is_connecting: bool = field(default=False, metadata=PRIVATE)
    is_late: bool = field(default=False, metadata=PRIVATE)  # the readings are new, but were stale when they arrived
    # Only a paced stream from another host has these two.
    receiver_time_s: float | None = field(default=None, metadata=PRIVATE)  # `time`, on the receiver's clock
    queue: QueueSummary | None = field(default=None, metadata=PRIVATE)

    @property
    def is_repeat(self) -> bool:
        """Return whether this only repeats the last readings of a host that cannot be reached."""
        return bool(self.unreachable) and not self.is_late

    @property
    def cards(self) -> list[Device]:
        return [device for device in self.devices if device.is_card]


def aged_snapshot(snapshot: Snapshot, delay_s: float) -> Snapshot:
    """Return the snapshot with `delay_s` added to the age of each device's readings."""
    if not (delay_s := round(delay_s, 1)):
        return snapshot
    aged = (one if one.age_s is None else replace(one, age_s=round(one.age_s + delay_s, 1)) for one in snapshot.devices)
    return replace(snapshot, devices=tuple(aged))


def stale_snapshot(snapshot: Snapshot, silent_s: float, cause: str) -> Snapshot:
    """Return the snapshot with every device marked as stale, after `silent_s` seconds without readings."""
    devices = tuple(judgement.stale_device(device, silent_s, cause) for device in snapshot.devices)
    return replace(
        snapshot, devices=devices, events=(), cpu_percent=None, unreachable=cause, is_connecting=False, is_late=False
    )
