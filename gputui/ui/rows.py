"""Filtering and sorting the rows of the card table and the process table."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from gputui.model import availability
from gputui.model.device import Device
from gputui.model.health import WORST_FIRST
from gputui.model.readings import SPECS, Process
from gputui.model.snapshot import Snapshot
from gputui.render import card_text
from gputui.store.preferences import SortOrder

T = TypeVar("T")
CardKey = tuple[int, str | None]
ProcessKey = tuple[int, str, int] | str  # (host index, card ID, PID), or a user name for a user's total row
MIN_UUID_MATCH_LENGTH = 6  # a shorter word would be found in some UUID by chance


class CardRow(NamedTuple):
    host: int  # the host's index in `Fleet.snapshots`
    snapshot: Snapshot
    device: Device | None  # None in a host's heading row

    @property
    def key(self) -> CardKey:
        return self.host, self.device.id if self.device else None


class ProcessRow(NamedTuple):
    host: int
    snapshot: Snapshot
    device: Device
    process: Process
    members: Sequence["ProcessRow"] = ()  # set only in a user's total row, whose `process` holds the totals

    @property
    def key(self) -> ProcessKey:
        return self.process.user or "" if self.members else (self.host, self.device.id, self.process.pid)


class Sort(NamedTuple):
    value: Callable[[Any], Any]
    is_highest_first: bool = False


def _highest_first(name: str) -> Sort:
    return Sort(attrgetter(name), is_highest_first=True)


def _casefold(text: str | None) -> str | None:
    return text.casefold() if text else None


CARD_SORTS = {
    "index": Sort(lambda device: device.index),
    "name": Sort(lambda device: _casefold(device.name)),
    "state": Sort(lambda device: (WORST_FIRST.index(device.health), device.state)),
    "temperature": Sort(lambda device: device.main_temperature[0], is_highest_first=True),
    "load": _highest_first("utilization_percent"),
    "memory": _highest_first("memory_used_bytes"),
    "power": _highest_first("power_w"),
    "user": Sort(lambda device: availability.users_of(device) or None),
}
MAIN_CARD_SORTS = list(CARD_SORTS)  # < and > step through these; clicking a title sorts by any column
CARD_SORTS |= {name: _highest_first(name) for name, spec in SPECS.items() if spec.column}
CARD_SORTS |= {
    "work": _highest_first("activity.compute_percent"),
    "hotspot_c": _highest_first("hotspot_c"),
    "memory_temperature_c": _highest_first("memory_temperature_c"),
    "label": Sort(lambda device: _casefold(device.label)),
    "address": Sort(lambda device: device.id),
    "fan": Sort(
        lambda device: device.fan_rpm if device.fan_percent is None else device.fan_percent, is_highest_first=True
    ),
    "link": Sort(lambda device: device.link.width and (device.link.width, device.link.generation or 0), True),
}
PROCESS_SORTS = {
    "gpu": Sort(lambda _: 0),  # keeps the order of the cards
    "pid": Sort(lambda process: process.pid),
    "user": Sort(lambda process: _casefold(process.user)),
    "type": Sort(lambda process: process.kind),
    "load": _highest_first("utilization_percent"),
    "memory": _highest_first("memory_bytes"),
    "cpu": _highest_first("cpu_percent"),
    "ram": _highest_first("host_memory_bytes"),
    "age": Sort(lambda process: process.started),
    "idle": _highest_first("idle_s"),
    "origin": Sort(lambda process: process.origin and (process.origin.kind, process.origin.id)),
    "command": Sort(lambda process: _casefold(process.command or process.name)),
}


def _sort(items: Iterable[T], values: Iterable[Any], sort: Sort, order: SortOrder) -> list[T]:
    """Sort `items` by the corresponding `values`. Items whose value is None come last in either direction."""
    pairs = list(zip(values, items, strict=True))
    known = sorted(
        (pair for pair in pairs if pair[0] is not None), key=lambda pair: pair[0], reverse=sort.is_highest_first
    )
    return [item for _, item in known[:: -1 if order.is_reversed else 1]] + [
        item for value, item in pairs if value is None
    ]


def _search_text(facts: Iterable[object]) -> str:
    return " ".join([str(fact) for fact in facts if fact]).casefold()


def _card_text(device: Device, host: str | None) -> str:
    holders = (claim.user for claim in device.claims)
    states = device.state, device.availability, card_text.state(device)[0], card_text.claim_label(device)
    return _search_text([device.name, device.id, device.label, device.vendor, *states, host, *holders])


def _matching_processes(device: Device, host: str | None, filter_text: str) -> Sequence[Process] | None:
    """Return the card's processes that match the filter, or None if the card should be hidden.

    Each word of the filter must be found in the card or in the process, so all processes match if the card alone does.
    """
    searchable, uuid = _card_text(device, host), _search_text([device.uuid])
    missing = [word for word in filter_text.casefold().split() if word not in searchable]
    if not (missing := [word for word in missing if len(word) < MIN_UUID_MATCH_LENGTH or word not in uuid]):
        return device.all_processes

    def matches(process: Process) -> bool:
        text = _search_text(
            [
                process.name,
                process.user,
                process.pid,
                process.command,
                process.paused_since and "paused",
                process.origin and f"{process.origin.kind} {process.origin.id}",
            ]
        )
        return all(word in text for word in missing)

    return list(filter(matches, device.all_processes)) or None


def cards(
    snapshots: Sequence[Snapshot | None], filter_text: str, order: SortOrder, shows_consoles: bool
) -> list[CardRow]:
    """Return the filtered and sorted rows of the card table, with a heading for each host if there are several."""
    rows, is_grouped = [], len(snapshots) > 1
    sort = CARD_SORTS.get(order.column, CARD_SORTS["index"])
    for host, snapshot in enumerate(snapshots):
        if snapshot is None or (is_grouped and host == 0 and not snapshot.cards):
            continue
        if filter_text:
            name = snapshot.host if is_grouped else None
            devices = [
                device for device in snapshot.devices if _matching_processes(device, name, filter_text) is not None
            ]
        else:
            devices = [
                d for d in snapshot.devices if d.is_maskable or shows_consoles or (d.kind == "cpu" and not is_grouped)
            ]
        if is_grouped and (devices or filter_text.casefold() in snapshot.host.casefold()):
            rows.append(CardRow(host, snapshot, None))
        rows += [CardRow(host, snapshot, device) for device in _sort(devices, map(sort.value, devices), sort, order)]
    return rows


def processes(card_rows: Sequence[CardRow], filter_text: str, order: SortOrder) -> list[ProcessRow]:
    """Return the filtered and sorted rows for the processes on the given cards."""
    is_grouped, rows = any(row.device is None for row in card_rows), []
    for host, snapshot, device in card_rows:
        if device and device.all_processes:
            matching = (
                _matching_processes(device, snapshot.host if is_grouped else None, filter_text)
                if filter_text
                else device.all_processes
            )
            rows += [
                ProcessRow(host, snapshot, device, process)
                for process in sorted(matching or (), key=lambda process: process.pid)
            ]
    sort = PROCESS_SORTS.get(order.column, PROCESS_SORTS["gpu"])
    return _sort(rows, [sort.value(row.process) for row in rows], sort, order)


def process_rows(snapshots: Sequence[Snapshot | None], key: ProcessKey | None) -> list[ProcessRow]:
    """Return a row for each card that the process uses, starting with the card in `key`. The filter is ignored."""
    if not isinstance(key, tuple) or (snapshot := snapshots[key[0]]) is None:
        return []
    found = [ProcessRow(key[0], snapshot, d, p) for d in snapshot.devices for p in d.all_processes if p.pid == key[2]]
    return sorted(found, key=lambda row: row.key != key)


def _total(values: Iterable[Any]) -> Any:
    """Return the sum of the known values, or None if all are unknown."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def by_user(rows: Sequence[ProcessRow]) -> list[ProcessRow]:
    """Group the rows by user, with a total row above each group. Users are ordered by their first process."""
    groups: dict[str | None, list[ProcessRow]] = {}
    for row in rows:
        groups.setdefault(row.process.user, []).append(row)
    lines = []
    for user, members in groups.items():
        # Count a process on several cards once.
        unique = {(row.host, row.process.pid): row.process for row in members}.values()
        totals = Process(
            0,
            user=user,
            memory_bytes=_total(row.process.memory_bytes for row in members),
            utilization_percent=_total(row.process.utilization_percent for row in members),
            cpu_percent=_total(process.cpu_percent for process in unique),
            host_memory_bytes=_total(process.host_memory_bytes for process in unique),
        )
        lines += [members[0]._replace(process=totals, members=members), *members]
    return lines
