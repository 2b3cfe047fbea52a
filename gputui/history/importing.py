"""Imports a recording of `watch --json` into a history file."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from gputui.history import database, files, pruning, writing
from gputui.history.slices import REMEMBERED_INTERVALS, Slice, Slicer, time_ms
from gputui.model.snapshot import Snapshot
from gputui.system import SYSTEM

SLICES_PER_TRANSACTION = 100  # kept small, because a recorder and readers wait for each transaction


class Imported(NamedTuple):
    found_s: float
    new_s: float
    was_full: bool


def _slices(snapshots: Iterable[Snapshot]) -> Iterator[Slice]:
    """Sum each host's snapshots into intervals of a few seconds, and yield those intervals.

    A recording does not state its sampling rate, so the rate is estimated from the first snapshots.
    """
    first = list(islice(rest := iter(snapshots), REMEMBERED_INTERVALS))
    slicers: dict[str, Slicer] = {}
    for snapshot in chain(first, rest):
        if snapshot.host not in slicers:
            times_ms = [time_ms(other.time) for other in first if other.host == snapshot.host]
            slicers[snapshot.host] = Slicer(later - earlier for earlier, later in pairwise(times_ms))
        yield from slicers[snapshot.host].add(snapshot)
    for slicer in slicers.values():
        yield from slicer.close()


def import_snapshots(
    path: Path, snapshots: Iterable[Snapshot], limit_bytes: int, private_fields: frozenset[str]
) -> Imported:
    """Add the snapshots to the history. Ctrl-Z waits for each transaction to end, or it would block the recorder."""
    files.prepare(path)
    slices, found_ms, new_ms, was_full = _slices(snapshots), 0, 0, False
    while batch := list(islice(slices, SLICES_PER_TRANSACTION)):
        found_ms += sum(piece.end_ms - piece.start_ms for piece in batch)
        with SYSTEM.deferring_ctrl_z(), database.transaction(path, writes=True) as file:
            new_ms += writing.add(file, batch, private_fields, files.own_names(path))
            if pruning.is_full(file, limit_bytes):
                was_full |= pruning.prune(file, limit_bytes)
    with SYSTEM.deferring_ctrl_z(), database.transaction(path, writes=True) as file:
        was_full |= pruning.prune(file, limit_bytes)
    return Imported(found_ms / 1000, new_ms / 1000, was_full)
