"""Parses and validates snapshots in JSON from a file or another host, neither of which is trusted."""

import json
from typing import Any

from gputui.base import clock
from gputui.base.records import replace
from gputui.model import codec, judgement
from gputui.model.snapshot import SCHEMA, Snapshot

MAX_LINE_BYTES = 4 * 2**20
MAX_DEVICES = 1024


class OtherSchemaError(ValueError):
    pass


def check_schema(data: dict[str, Any]) -> None:
    if data["schema"] != SCHEMA:
        raise OtherSchemaError(f"it has schema {str(data['schema'])[:20]!r}, and this gputui reads schema {SCHEMA}")


def _migrated(snapshot: Snapshot, data: dict[str, Any]) -> Snapshot:
    """Add the health and availability that snapshots of release 1.0.0 lack."""
    if all("health" in device for device in data["devices"]):
        return snapshot
    devices = tuple(map(judgement.judge_without_store, snapshot.devices))
    notice = "these readings are from gputui 1.0.0, which gives no driver versions, activity, held cards or past faults"
    return replace(snapshot, devices=devices, notices=(*snapshot.notices, notice))


def parse_line(line: bytes) -> Snapshot:
    """Return the snapshot in one line of JSON, or raise ValueError with the reason why it is invalid."""
    try:
        data = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON in UTF-8") from None
    return snapshot_from(data)


def snapshot_from(data: Any) -> Snapshot:
    """Return the snapshot in decoded JSON, or raise ValueError with the reason why it is invalid."""
    if not isinstance(data, dict) or not {"schema", "devices"} <= data.keys():
        raise ValueError("it is JSON, but not a snapshot")
    check_schema(data)
    if isinstance(data["devices"], list) and len(data["devices"]) > MAX_DEVICES:
        raise ValueError(f"it has more than {MAX_DEVICES} devices")
    snapshot = codec.decode(Snapshot, data | dict.fromkeys(("unreachable", "is_connecting", "is_late")), lenient=True)
    if len({device.id for device in snapshot.devices}) < len(snapshot.devices):
        raise ValueError("two of its devices have the same id")
    try:
        clock.timestamp(clock.epoch_s(snapshot.time))
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{snapshot.time[:40]!r} is not a time") from None
    return _migrated(snapshot, data)
