"""Loads the history that the graphs start with. It is all read at once, so that drawing never waits for the disk."""

import sqlite3
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from math import nan
from typing import Any

from gputui.history.archive import Archive, Period, recorded_periods, subtract_periods
from gputui.history.database import SCALES, SERIES, TIERS, Tier
from gputui.monitor.history import SeriesKey
from gputui.monitor.time_series import Backfill, mean

SPANS_READ = (400, 400, 400, 750, 1500)  # for each tier: enough spans for the graph ranges that use it
BY_PEAK = ("temperature",)  # a mean would hide the minute in which a card overheated
UNWRITTEN_MS = 10_000  # a running recorder may not have stored this much recent time yet
COLUMNS = ", ".join(
    f"CASE WHEN {name}_unknown_ms < recorded_ms THEN "
    + (f"{name}_peak" if name in BY_PEAK else f"{name}_sum * 1000.0 / (recorded_ms - {name}_unknown_ms)")
    + f" * {SCALES.get(name, 1)} END"
    for name in SERIES
)
MIN_RECORDED_MS = 500  # sums are whole numbers, so a shorter span's mean is mostly rounding


class _Spans:
    """One card's recorded graph values at one time resolution."""

    def __init__(self, tier: Tier, from_ms: int, rows: Mapping[int, list[float | None]]) -> None:
        self.step_ms, self.from_ms, self.starts_ms = tier.step_ms, from_ms, array("q", sorted(rows))
        self._values = array("f", [nan if n is None else n for start_ms in self.starts_ms for n in rows[start_ms]])

    def values_between(self, start_ms: float, end_ms: float) -> dict[str, float] | None:
        """Return the known values of that time, or None if this resolution does not go back that far."""
        first, last = bisect_right(self.starts_ms, start_ms - self.step_ms), bisect_left(self.starts_ms, end_ms)
        if not last:
            return None
        values = self._values[first * len(SERIES) : last * len(SERIES)]
        known = {name: [n for n in values[at :: len(SERIES)] if n == n] for at, name in enumerate(SERIES)}
        return {name: max(own) if name in BY_PEAK else mean(own) for name, own in known.items() if own}


def _read(file: sqlite3.Connection, host: str, tier: Tier, period: Period) -> list[Any]:
    query = f"SELECT id, start_ms, {COLUMNS} FROM {tier.table('readings')} CROSS JOIN cards USING (card)"
    query += f" WHERE start_ms BETWEEN ? AND ? AND host = ? AND recorded_ms >= {MIN_RECORDED_MS}"
    return file.execute(query, [*period, host]).fetchall()


def _earlier(
    tiers: list[_Spans], gaps: list[Period], known: Period, end_s: float, span_s: float
) -> Mapping[str, float] | None:
    """Return a card's values for the `span_s` seconds up to `end_s`, at the finest resolution that goes back that far.

    The result is empty for a gap in the history or in the card's readings, and None before the history begins.
    """
    start_ms, end_ms = min(known.end_ms, round(1000 * (end_s - span_s))), round(1000 * end_s)
    if end_ms <= known.start_ms:
        return None
    if (after := bisect_right(gaps, Period(start_ms))) and end_ms <= gaps[after - 1].end_ms:
        return {}
    found = (tier.values_between(start_ms, end_ms) for tier in tiers if tier.from_ms <= start_ms)
    return next((values for values in found if values is not None), {})


def load_before(archive: Archive, host: str, until_ms: int) -> dict[SeriesKey, Backfill]:
    """Return, for each of the host's cards, a function that gives its graph values for times before `until_ms`."""
    recorded = [
        period
        for own in archive.read_each(partial(recorded_periods, host=host, period=Period(0, until_ms)))
        for period in own
    ]
    if not recorded:
        return {}
    first_ms, last_ms = min(recorded).start_ms, max(period.end_ms for period in recorded)
    known = Period(first_ms, last_ms - TIERS[0].step_ms if until_ms - last_ms < UNWRITTEN_MS else until_ms)
    gaps, tiers_by_id = subtract_periods(Period(first_ms), recorded), defaultdict[str, list[_Spans]](list)
    for tier, count in zip(TIERS, SPANS_READ, strict=True):
        from_ms = until_ms - until_ms % tier.step_ms - count * tier.step_ms
        rows_by_id = defaultdict[str, dict[int, list[float | None]]](dict)
        for rows in reversed(archive.read_each(partial(_read, host=host, tier=tier, period=Period(from_ms, until_ms)))):
            for id, start_ms, *values in rows:
                rows_by_id[id][start_ms] = values
        for id, own in rows_by_id.items():
            tiers_by_id[id].append(_Spans(tier, from_ms, own))
    return {(id, None): partial(_earlier, tiers, gaps, known) for id, tiers in tiers_by_id.items()}
