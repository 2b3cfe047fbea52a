"""The history file's schema, and transactions on it.

Time is in milliseconds since the epoch. A tier is a set of tables with one time resolution: it divides time into
buckets, called spans, of one length. Every reading is added to all tiers at once, so nothing is ever compacted, and a
finer tier is only pruned sooner. All values are integers, which SQLite stores in few bytes.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from gputui.base import units
from gputui.process import sent_code
from gputui.store import sqlite

VERSION = 1
APPLICATION_ID = 0x47505554  # "GPUT"
READ_TIMEOUT_S, WRITE_TIMEOUT_S = 10, 3  # new readers must outlast a writer that waits for a stuck one
DAY_MS = 86_400_000
SERIES = ("load", "memory", "temperature", "power", "clock", "work", "tensor", "DRAM")  # as the graphs name them
SCALES = {"memory": units.MIB}  # the unit in which a series is stored, if that differs from the reading's unit
NOBODY = ""  # the user of a card with no process


class Tier(NamedTuple):
    step_ms: int
    kept_ms: int | None  # counts recorded time only, so a machine that was off for a month keeps its last night

    def table(self, name: str) -> str:
        return f"{name}_{self.step_ms // 1000}"


TIERS = (
    Tier(5_000, DAY_MS // 2),
    Tier(60_000, 7 * DAY_MS),
    Tier(900_000, 60 * DAY_MS),
    Tier(3_600_000, None),
    Tier(21_600_000, None),  # so that a year's graph or total takes few rows
)
# For each series: its sum over seconds, the milliseconds for which it was unknown, and its peak.
FIGURES = [f"{name}_{part}" for name in SERIES for part in ("sum", "unknown_ms", "peak")]
SHARED_TABLES = (
    "cards (card INTEGER PRIMARY KEY, host, id, number, name, UNIQUE (host, id))",
    "covered (host, start_ms, end_ms, PRIMARY KEY (host, start_ms)) WITHOUT ROWID",
    "events (time_ms, host, device, code, severity, message, PRIMARY KEY (time_ms, host, device, code, message))"
    " WITHOUT ROWID",
    "bases (base INTEGER PRIMARY KEY, host, time_ms, snapshot)",  # the zlib dictionaries of the stored snapshots
    "running (host PRIMARY KEY, process)",  # a recorder deletes its row when it exits cleanly
)
TIER_TABLES = {
    "readings": f"(start_ms, card, recorded_ms, {', '.join(FIGURES)}, PRIMARY KEY (start_ms, card)) WITHOUT ROWID",
    "uses": "(start_ms, card, user, held_ms, busy_ms, energy_j, PRIMARY KEY (start_ms, card, user)) WITHOUT ROWID",
    "frames": "(start_ms, host, base, snapshot, UNIQUE (start_ms, host))",
}


def _schema() -> list[str]:
    own = (f"{tier.table(name)} {columns}" for tier in TIERS for name, columns in TIER_TABLES.items())
    return [f"CREATE TABLE {table}" for table in (*SHARED_TABLES, *own)]


FORMAT = sqlite.DatabaseFormat("history", APPLICATION_ID, VERSION, _schema(), READ_TIMEOUT_S, "EXCLUSIVE")


@contextmanager
def transaction(path: Path, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
    """Open the history for one transaction. No reader can hold up a writer for longer than WRITE_TIMEOUT_S."""
    with ExitStack() as stack:
        if not writes:
            mode: sqlite.Mode = "ro" if sent_code.IS_ACTIVE else "rw"  # sent code may not even roll back a write
            file = stack.enter_context(sqlite.transaction(path, FORMAT, mode, pragmas=["temp_store = MEMORY"]))
        else:
            format = FORMAT._replace(busy_timeout_s=WRITE_TIMEOUT_S)
            try:
                file = stack.enter_context(sqlite.transaction(path, format, "rwc", writes=True))
            except sqlite.BusyError:
                from gputui.history import unblocking

                unblocking.replace_with_copy(path, format)
                file = stack.enter_context(sqlite.transaction(path, format, "rwc", writes=True))
        yield file
