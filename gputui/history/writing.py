"""Adds summed readings to a history database. Time that is already recorded is never added again."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gputui.history import frames
from gputui.history.database import FIGURES, TIERS, Tier
from gputui.history.host_names import stored_name
from gputui.history.slices import Slice, Sums, time_ms
from gputui.model.device import Device
from gputui.model.snapshot import Event
from gputui.store.sqlite import query_number

MAX_SPANS = 3  # a `Slice` that is longer than this many of a tier's time steps is not stored in that tier
_MERGED = ", ".join(
    f"{name} = max({name}, excluded.{name})" if name.endswith("_peak") else f"{name} = {name} + excluded.{name}"
    for name in ("recorded_ms", *FIGURES)
)
ADD_READINGS = (
    f"INSERT INTO {{}} VALUES (?, ?, ?{', ?' * len(FIGURES)}) ON CONFLICT (start_ms, card) DO UPDATE SET {_MERGED}"
)
ADD_USE = "INSERT INTO {} VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (start_ms, card, user) DO UPDATE SET " + ", ".join(
    f"{name} = coalesce({name} + excluded.{name}, {name}, excluded.{name})"
    for name in ("held_ms", "busy_ms", "energy_j")
)


def add_events(database: sqlite3.Connection, events: Iterable[Event], own_names: Sequence[str]) -> None:
    rows = (
        (time_ms(e.time), stored_name(e.host, own_names), e.device or "", e.code, e.severity, e.message) for e in events
    )
    database.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)


def _mark_recorded(database: sqlite3.Connection, host: str, start_ms: int, end_ms: int) -> bool:
    """Mark a period as recorded and return True. Return False instead if any of it is already recorded."""
    query = "SELECT start_ms, end_ms FROM covered WHERE host = ? AND start_ms <= ? ORDER BY start_ms DESC LIMIT 1"
    before = database.execute(query, [host, max(start_ms, end_ms - 1)]).fetchone()
    if before and (before[1] > start_ms or before[1] == end_ms):
        return False
    if before and before[1] == start_ms:
        start_ms = before[0]
    elif before:
        frames.pin(database, host, before[1])
    database.execute("INSERT OR REPLACE INTO covered VALUES (?, ?, ?)", [host, start_ms, end_ms])
    return True


def _card_number(database: sqlite3.Connection, host: str, card: Device) -> int:
    database.execute(
        "INSERT INTO cards VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (host, id)"
        " DO UPDATE SET number = excluded.number, name = excluded.name"
        " WHERE (number, name) IS NOT (excluded.number, excluded.name)",
        [host, card.id, card.index, card.name],
    )
    return query_number(database, "SELECT card FROM cards WHERE host = ? AND id = ?", host, card.id) or 0


def _spans(piece: Slice, tier: Tier) -> Iterator[tuple[int, float]]:
    """Split the time interval `piece` into buckets of `tier.step_ms`, and yield each one's start and share of it."""
    for start_ms in range(piece.start_ms - piece.start_ms % tier.step_ms, piece.end_ms, tier.step_ms):
        if (inside_ms := min(piece.end_ms, start_ms + tier.step_ms) - max(piece.start_ms, start_ms)) > 0:
            yield start_ms, inside_ms / (piece.end_ms - piece.start_ms)


def add_sums(database: sqlite3.Connection, tier: Tier, sums: dict[tuple[int, int], Sums]) -> None:
    """Add summed readings to the tables of one time resolution, `tier`.

    Each key of `sums` is a time bucket's start and a card's row number in the `cards` table.
    """
    for key, own in sums.items():
        figures = (round(n) for three in zip(own.totals, own.unknown_ms, own.peaks, strict=True) for n in three)
        database.execute(
            ADD_READINGS.format(tier.table("readings")), [*key, round(own.recorded_ms), *map(_clamp, figures)]
        )
        for user, use in own.uses.items():
            amounts = (n if n is None else _clamp(round(n)) for n in (use.held_ms, use.busy_ms, use.energy_j))
            database.execute(ADD_USE.format(tier.table("uses")), [*key, user, *amounts])


def _clamp(number: int) -> int:
    """Limit a number's size. An imported file can hold any value, but SQLite's integers have only 64 bits."""
    return max(-(2**48), min(2**48, number))


def add(
    database: sqlite3.Connection, slices: Iterable[Slice], private_fields: frozenset[str], own_names: Sequence[str]
) -> int:
    """Store these intervals of readings in the history database, and return how many milliseconds were new.

    `private_fields` names the snapshot's private fields that are stored too. `own_names` are this machine's host names.
    """
    sums = {tier: defaultdict[tuple[int, int], Sums](Sums) for tier in TIERS}
    numbers, new_ms = dict[tuple[str, str], int](), 0
    for piece in slices:
        add_events(database, piece.events, own_names)  # even for a recorded time, as after the clock was set back
        host = stored_name(piece.snapshot.host, own_names)
        if not _mark_recorded(database, host, piece.start_ms, piece.end_ms):
            continue
        new_ms += piece.end_ms - piece.start_ms
        frames.save(database, host, piece.end_ms, piece.snapshot, private_fields)
        for card in piece.snapshot.cards:
            numbers[host, card.id] = numbers.get((host, card.id)) or _card_number(database, host, card)
        for tier in (tier for tier in TIERS if piece.end_ms - piece.start_ms <= MAX_SPANS * tier.step_ms):
            for start_ms, share in _spans(piece, tier):
                for id in (id for id in piece.cards if (host, id) in numbers):
                    sums[tier][start_ms, numbers[host, id]].add(piece.cards[id], share)
    for tier in TIERS:
        add_sums(database, tier, sums[tier])
    return new_ms
