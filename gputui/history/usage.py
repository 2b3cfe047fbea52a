"""Totals of GPU-hours, busy hours and energy, by user, card or host."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gputui.base import clock
from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.base.text import printable
from gputui.history.archive import Archive, Period, recorded_periods, subtract_periods
from gputui.history.database import NOBODY, TIERS, Tier
from gputui.history.slices import Use
from gputui.model.snapshot import SCHEMA
from gputui.store.sqlite import query_number
from gputui.system import SYSTEM

By = Literal["user", "gpu", "host"]
Piece = tuple[Tier, Period, float]  # see `_pieces`
HOUR_MS, KWH_J = 3_600_000, 3_600_000
WHOLE_SHARE = 0.999  # finer data counts as unpruned if it covers this share of a coarse bucket's recorded time
HOST_AND_PERIOD_FILTER = "card IN (SELECT card FROM cards WHERE host = ?) AND start_ms >= ? AND start_ms < ?"


@dataclass(frozen=True, kw_only=True)
class UsageRow:
    """The usage of one user, card or host.

    The fields that `--by` does not group on are None. `user` is also None for the time in which a card was unused.
    """

    user: str | None = None
    host: str | None = None
    id: str | None = None
    index: int | None = None
    name: str | None = None
    gpu_hours: float = 0
    busy_gpu_hours: float | None = None
    energy_kwh: float | None = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    schema: int = SCHEMA
    host: str
    since: str
    until: str
    by: By
    covered_percent: float
    rows: list[UsageRow]
    left_out: tuple[str, ...] = ()  # why the totals are known to be partial
    unmeasured_gpu_hours: float = 0  # the recorded time in which a card gave no power reading


def _is_complete_in(file: sqlite3.Connection, host: str, span: Period, fine: Tier, coarse: Tier) -> bool:
    fine_ms, coarse_ms = (
        query_number(
            file, f"SELECT total(recorded_ms) FROM {tier.table('readings')} WHERE {HOST_AND_PERIOD_FILTER}", host, *span
        )
        or 0
        for tier in (fine, coarse)
    )
    return fine_ms >= WHOLE_SHARE * coarse_ms


def _pieces(file: sqlite3.Connection, host: str, period: Period, tiers: Sequence[Tier]) -> Iterator[Piece]:
    """Split `period` into parts to query, and yield each as (resolution, time range, weight of its sums).

    Whole time buckets come from the coarsest resolution in `tiers`. A partial bucket at either end comes from a finer
    resolution if that still has the data, and is otherwise counted in proportion.
    """
    *finer, tier = tiers
    first_ms, last_ms = period.start_ms - period.start_ms % tier.step_ms, period.end_ms - period.end_ms % tier.step_ms
    inner = Period(first_ms if first_ms == period.start_ms else first_ms + tier.step_ms, last_ms)
    if inner.start_ms < inner.end_ms:
        yield tier, inner, 1
    for start_ms in {first_ms, last_ms}:
        span = Period(start_ms, start_ms + tier.step_ms)
        if not 0 < span.overlap_ms(period) < tier.step_ms or not (recorded := recorded_periods(file, host, span)):
            continue
        if finer and _is_complete_in(file, host, span, finer[-1], tier):
            end = Period(max(span.start_ms, period.start_ms), min(span.end_ms, period.end_ms))
            yield from _pieces(file, host, end, finer)
        elif recorded_ms := sum(part.overlap_ms(span) for part in recorded):
            yield tier, span, sum(part.overlap_ms(period) for part in recorded) / recorded_ms


def _unmeasured_ms(file: sqlite3.Connection, host: str, pieces: Iterable[Piece]) -> float:
    total_ms = 0.0
    for tier, span, share in pieces:
        query = f"SELECT total(power_unknown_ms) FROM {tier.table('readings')} WHERE {HOST_AND_PERIOD_FILTER}"
        total_ms += share * (query_number(file, query, host, *span) or 0)
    return total_ms


def _rows(file: sqlite3.Connection, host: str, pieces: Iterable[Piece]) -> Iterator[UsageRow]:
    uses = defaultdict[tuple[int, str], Use](Use)
    for tier, span, share in pieces:
        query = f"SELECT card, user, total(held_ms), sum(busy_ms), sum(energy_j) FROM {tier.table('uses')}"
        for card, user, *amounts in file.execute(
            f"{query} WHERE {HOST_AND_PERIOD_FILTER} GROUP BY card, user", [host, *span]
        ):
            if share:
                uses[card, user].add(Use(*amounts), share)
    cards = {card: facts for card, *facts in file.execute("SELECT card, id, number, name FROM cards")}
    for (card, user), use in uses.items():
        id, index, name = cards[card]
        yield UsageRow(
            user=None if user == NOBODY else printable(user),
            host=printable(host),
            id=printable(id),
            index=index,
            name=name and printable(name),
            gpu_hours=use.held_ms / HOUR_MS,
            busy_gpu_hours=use.busy_ms and use.busy_ms / HOUR_MS,
            energy_kwh=use.energy_j and use.energy_j / KWH_J,
        )


def _sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return round(sum(known), 9) if known else None


def total(rows: Sequence[UsageRow], template: UsageRow) -> UsageRow:
    """Return a copy of `template` that holds the sums of the rows."""
    return replace(
        template,
        gpu_hours=_sum(row.gpu_hours for row in rows) or 0,
        busy_gpu_hours=_sum(row.busy_gpu_hours for row in rows),
        energy_kwh=_sum(row.energy_kwh for row in rows),
    )


def grouped(rows: Iterable[UsageRow], by: By) -> list[UsageRow]:
    groups = defaultdict[UsageRow, list[UsageRow]](list)
    for row in rows:
        groups[
            UsageRow(user=row.user) if by == "user" else UsageRow(host=row.host, id=row.id if by == "gpu" else None)
        ].append(row)
    totals = [
        total(own, replace(key, index=own[0].index, name=own[0].name) if by == "gpu" else key)
        for key, own in groups.items()
    ]
    if by == "user":
        return sorted(totals, key=lambda row: (row.user is None, -row.gpu_hours, row.user))
    return sorted(totals, key=lambda row: (row.host or "", row.index or 0))


def summarize(archive: Archive, since_s: float | None, until_s: float | None, by: By, host: str | None = None) -> Usage:
    """Return the usage between two times, which default to the first record and now.

    If `host` is given, history that was imported from other hosts is left out.
    """
    if not (extents := {name: extent for name, extent in archive.extents().items() if host in (None, name)}):
        raise archive.nothing_found()
    now_ms = round(1000 * time.time())
    latest_ms = max(now_ms, *(extent.end_ms for extent in extents.values()))  # future time must not count as a gap
    end_ms = now_ms if until_s is None else min(latest_ms, round(1000 * until_s))
    start_ms = min(end_ms, *(own.start_ms for own in extents.values())) if since_s is None else round(1000 * since_s)
    if start_ms > end_ms:
        raise GputuiError("that period has not begun yet")
    period, taken = Period(start_ms, end_ms), defaultdict[str, list[Period]](list)

    def read(file: sqlite3.Connection) -> tuple[list[UsageRow], float]:
        left = {host: subtract_periods(period, taken[host]) for host in extents}
        pieces = {host: [one for part in left[host] for one in _pieces(file, host, part, TIERS)] for host in left}
        rows = [row for host, own in pieces.items() for row in _rows(file, host, own)]
        unmeasured_ms = sum(_unmeasured_ms(file, host, own) for host, own in pieces.items())
        for host, parts in left.items():
            taken[host] += [own for part in parts for own in recorded_periods(file, host, part)]
        return rows, unmeasured_ms

    found = archive.read_each(read)
    missed_ms = sum(
        gap.overlap_ms(period) for gap in subtract_periods(period, (p for own in taken.values() for p in own))
    )
    return Usage(
        host=SYSTEM.host_name(),
        since=clock.timestamp(start_ms / 1000),
        until=clock.timestamp(end_ms / 1000),
        by=by,
        covered_percent=round(100 - 100 * missed_ms / (end_ms - start_ms), 4) if end_ms > start_ms else 0,
        rows=grouped((row for rows, _ in found for row in rows), by),
        left_out=archive.left_out(since_s),
        unmeasured_gpu_hours=round(sum(unmeasured_ms for _, unmeasured_ms in found) / HOUR_MS, 9),
    )


def merge_hosts(by_host: Mapping[str, Usage], by: By) -> Usage:
    """Merge the usage reports of several hosts. `covered_percent` becomes the mean of their coverage."""
    rows = [replace(row, host=host) if row.host else row for host, own in by_host.items() for row in own.rows]
    periods_s = [(clock.epoch_s(own.since), clock.epoch_s(own.until), own.covered_percent) for own in by_host.values()]
    since_s, until_s = min(period[0] for period in periods_s), max(period[1] for period in periods_s)
    shares = [percent * (end_s - start_s) / max(0.001, until_s - since_s) for start_s, end_s, percent in periods_s]
    return Usage(
        host=SYSTEM.host_name(),
        since=clock.timestamp(since_s),
        until=clock.timestamp(until_s),
        by=by,
        covered_percent=round(sum(shares) / len(shares), 4),
        rows=grouped(rows, by),
        left_out=tuple(f"{host}: {reason}" for host, own in by_host.items() for reason in own.left_out),
        unmeasured_gpu_hours=sum(own.unmeasured_gpu_hours for own in by_host.values()),
    )
