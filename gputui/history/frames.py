"""Stores whole snapshots, called frames, so that the dashboard can show the cards and processes at a past time.

Each frame is compressed with a recent snapshot as zlib's dictionary, since little of a snapshot changes.
"""

import json
import sqlite3
import zlib
from heapq import nlargest

from gputui.base import clock
from gputui.base.records import replace
from gputui.history.database import DAY_MS, TIERS, Tier
from gputui.model import codec
from gputui.model.snapshot import Snapshot
from gputui.store.sqlite import query_number

MAX_PROCESSES = 100  # for each card; the processes with the most memory are kept
MAX_SNAPSHOT_BYTES = 16 * 2**20
PINNED = TIERS[3]  # this tier never expires, so it keeps snapshots with events and the last one before a gap
PINNED_APART_MS = 60_000


def _as_bytes(snapshot: Snapshot, private_fields: frozenset[str]) -> bytes:
    devices = (
        replace(card, processes=tuple(nlargest(MAX_PROCESSES, card.processes, key=lambda p: p.memory_bytes or 0)))
        if len(card.processes) > MAX_PROCESSES
        else card
        for card in snapshot.devices
    )
    return codec.to_line(replace(snapshot, devices=tuple(devices), events=()), private_fields).encode()


def _tier_of(database: sqlite3.Connection, host: str, at_ms: int, *, has_events: bool) -> Tier:
    """Choose the time resolution under which to store a snapshot, which decides how long the snapshot is kept.

    This is the coarsest one whose current time bucket has no snapshot yet. A snapshot with events may get a coarser
    one, so that it is kept for longer.
    """

    def has_frame(tiers: tuple[Tier, ...], since_ms: int) -> bool:
        query = "SELECT 1 FROM {} WHERE start_ms BETWEEN ? AND ? AND host = ?"
        return any(query_number(database, query.format(tier.table("frames")), since_ms, at_ms, host) for tier in tiers)

    for place in range(len(TIERS) - 1, 0, -1):
        if not has_frame(TIERS[place:], at_ms - at_ms % TIERS[place].step_ms):
            return TIERS[place]
        if TIERS[place] is PINNED and has_events and not has_frame(TIERS[place:], at_ms - PINNED_APART_MS):
            return PINNED
    return TIERS[1] if has_events else TIERS[0]


def save(
    database: sqlite3.Connection, host: str, at_ms: int, snapshot: Snapshot, private_fields: frozenset[str]
) -> None:
    data = _as_bytes(snapshot, private_fields)
    query = "SELECT base, time_ms, snapshot FROM bases WHERE host = ? ORDER BY base DESC LIMIT 1"
    if (row := database.execute(query, [host]).fetchone()) and abs(row[1] - at_ms) < DAY_MS:
        base, dictionary = row[0], _unpacked(row[2], b"")
    else:
        values = [host, at_ms, zlib.compress(dictionary := data)]
        base = database.execute("INSERT INTO bases VALUES (NULL, ?, ?, ?)", values).lastrowid
    packer = zlib.compressobj(zdict=dictionary)
    table = _tier_of(database, host, at_ms, has_events=bool(snapshot.events)).table("frames")
    values = [at_ms, host, base, packer.compress(data) + packer.flush()]
    database.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?, ?)", values)


def pin(database: sqlite3.Connection, host: str, at_ms: int) -> None:
    """Move the stored snapshot at `at_ms` from the tables that expire to a table that is kept indefinitely."""
    for table in (tier.table("frames") for tier in TIERS if tier.kept_ms):
        where = f"FROM {table} WHERE start_ms = ? AND host = ?"
        database.execute(f"INSERT OR IGNORE INTO {PINNED.table('frames')} SELECT * {where}", [at_ms, host])
        database.execute(f"DELETE {where}", [at_ms, host])


def _unpacked(data: bytes, dictionary: bytes) -> bytes:
    try:
        return zlib.decompressobj(zdict=dictionary).decompress(data, MAX_SNAPSHOT_BYTES)
    except (zlib.error, TypeError) as error:
        raise sqlite3.DataError(f"a snapshot in it cannot be unpacked: {error}") from None


def nearest(database: sqlite3.Connection, host: str, at_ms: int, *, is_later: bool = False) -> Snapshot | None:
    """Return the last snapshot at or before `at_ms` or, with `is_later`, the first at or after it.

    The snapshot's time is given in this machine's time zone.
    """
    condition, order = (">=", "ASC") if is_later else ("<=", "DESC")
    query = "SELECT start_ms, own.snapshot, bases.snapshot FROM {} own JOIN bases USING (base)"
    query += f" WHERE start_ms {condition} ? AND own.host = ? ORDER BY start_ms {order} LIMIT 1"
    rows = [row for tier in TIERS for row in database.execute(query.format(tier.table("frames")), [at_ms, host])]
    if not rows:
        return None
    found_ms, data, base = min(rows) if is_later else max(rows)
    try:
        snapshot = codec.decode(Snapshot, json.loads(_unpacked(data, _unpacked(base, b""))), lenient=True)
    except ValueError as error:
        raise sqlite3.DataError(f"a snapshot in it cannot be read: {error}") from None
    return replace(snapshot, host=host, time=clock.timestamp(found_ms / 1000))
