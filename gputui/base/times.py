"""Parses dates and times as people type them, and as `clock.py` prints them.

A text with two plausible readings is refused. The message names both, and says how to write each of them.
"""

import re
from calendar import monthrange
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from gputui.base import time_syntax, units
from gputui.base.errors import GputuiError
from gputui.base.time_syntax import Date, Parts

PAST, FUTURE = -1, 1
EXAMPLES = {
    PAST: "03:00, 'yesterday 3am', 2026-01-31T18:00, or 7d for a week ago",
    FUTURE: "17:00, 'fri 9am', 'tomorrow 3pm', 2027-01-31T18:00, or 8h for eight hours from now",
}
MAX_TEXT_LENGTH = 64
MAX_LEAP_GAP_YEARS = 8
LATEST_S = 32_000_000_000  # Windows cannot convert times after the year 3000


class Span(NamedTuple):
    """The time that a text names, in seconds since the epoch."""

    start_s: float
    end_s: float  # the end of a day or month that was given without a time, or else the same as `start_s`
    is_whole_second: bool = False  # the text has seconds but no fraction, as the times that gputui prints do

    @property
    def last_s(self) -> float:
        """Return the last millisecond that the text stands for. An event at 12:00:05.3 is printed as 12:00:05."""
        return self.start_s + 0.999 if self.is_whole_second else max(self.start_s, self.end_s - 0.001)


def _ambiguous(text: str, readings: dict[str, str]) -> GputuiError:
    """Return the error for a text with several readings. `readings` maps each meaning to a way of writing it."""
    spellings = (repr(spelling) if " " in spelling else spelling for spelling in readings.values())
    return GputuiError(f"{text.strip()!r} could mean {' or '.join(readings)}; write {' or '.join(spellings)}")


def _day_text(day: date) -> str:
    return f"{day.day} {time_syntax.MONTHS[day.month - 1].title()} {day.year}"


def _number_readings(typed: str, now: datetime, direction: int) -> dict[str, str]:
    """Return the readings of a number that could be a time of day, a date, a year or a duration."""
    readings, relative = {}, "ago" if direction == PAST else "from now"
    if found := re.fullmatch(r"(\d{1,4}) ?M", typed):
        months = f"{found[1]} months {relative}"
        return {f"{found[1]} minutes {relative}": f"{found[1]}m", months: f"{30 * int(found[1])}d"}
    if found := re.fullmatch(r"(\d\d?)\.(0[1-9]|1[0-2])", typed):
        with suppress(ValueError):
            day = _nearest_date(Date(None, int(found[2]), int(found[1])), None, now, direction)
            clock = f"{int(found[1]):02}:{found[2]}"
            return {f"the time {clock}": clock, _day_text(day): day.isoformat()} if int(found[1]) < 24 else {}
    if (found := re.fullmatch(r"([01]?\d|2[0-4])([0-5]\d)?", typed)) and int(typed) <= 2400 and typed != "0":
        hour, minute = (typed, "00") if len(typed) <= 2 else found.groups()
        readings[f"the time {int(hour):02}:{minute}"] = f"{int(hour):02}:{minute}"
    if re.fullmatch(r"(19[7-9]|20\d)\d", typed):
        readings[f"the year {typed}"] = f"{typed}-01-01"
    if readings and direction == FUTURE and len(typed) <= 2:
        return readings | {f"{int(typed)} hours from now": f"{int(typed)}h"}
    return readings and readings | {f"{int(typed)} seconds {relative}": f"{int(typed)}s"}


def _duration_s(typed: str, direction: int) -> float | None:
    """Return the seconds in a distance from now, such as `7d`, `an hour ago` or `in 2h`, or None for other text."""
    if typed in ("now", "0"):
        return 0
    if re.fullmatch(r"0\d+|\d\d?\.\d\d|\d{7,}" if direction == PAST else r"[\d.]+", typed):
        return None  # this is more likely a time of day or a date
    if direction == PAST:
        typed = re.sub(r"^(last|past) (?=\d+ ?[a-z]+$)", "", re.sub(r"^(last|past) hour$", "1h", typed))
        return units.try_parse_time_s(typed.removesuffix("ago").removeprefix("-"))
    return units.try_parse_time_s(typed.removesuffix("from now").removeprefix("in ").removeprefix("+"))


def _instants_s(day: date, clock: timedelta | None, now: datetime) -> tuple[float, float]:
    """Return the time at which the clocks show `clock` on that day, by the UTC offsets before and after any change."""
    when = datetime.combine(day, time(), now.tzinfo) + (clock or timedelta())
    return when.timestamp(), when.replace(fold=1).timestamp()


def _lies_ahead(day: date, clock: timedelta | None, now: datetime, direction: int) -> bool:
    """Return whether that time on that day lies in `direction` from now."""
    return any((at_s > now.timestamp()) == (direction == FUTURE) for at_s in _instants_s(day, clock, now))


def _nearest_date(typed: Date, clock: timedelta | None, now: datetime, direction: int) -> date:
    """Return the date, in the nearest year in `direction` if it has no year. Raise ValueError if it never occurs."""
    if typed.year is not None:
        return date(typed.year, typed.month, 1 if typed.day is None else typed.day)
    for years in range(MAX_LEAP_GAP_YEARS + 1):
        with suppress(ValueError):
            day = date(now.year + direction * years, typed.month, 1 if typed.day is None else typed.day)
            # Earlier today is more likely a slip than a wish for next year.
            if day == now.date() or _lies_ahead(day, clock, now, direction):
                return day
    raise ValueError("no such date")


def _day(text: str, parts: Parts, now: datetime, direction: int) -> date:
    if parts.dates:
        days = [_nearest_date(typed, parts.clock, now, direction) for typed in parts.dates]
        days = [day for day in days if day.weekday() == parts.weekday] or days
        if len(days) > 1:
            clock = "" if parts.clock is None else f"T{(datetime.min + parts.clock).time().isoformat()}"
            zone = f"{time(tzinfo=parts.zone):%z}" if clock else ""
            raise _ambiguous(text, {_day_text(day): f"{day.isoformat()}{clock}{zone}" for day in days})
        return days[0]
    if parts.day_word:
        return now.date() + timedelta(time_syntax.DAYS[parts.day_word])
    direction = parts.direction or direction
    days = [now.date() + timedelta(direction * count) for count in range(bool(parts.direction), 9)]
    return next(
        day for day in days if parts.weekday in (None, day.weekday()) and _lies_ahead(day, parts.clock, now, direction)
    )


def _moment_s(day: date, clock: timedelta, now: datetime) -> float:
    """Return the time of `clock` on that day. Raise GputuiError if daylight saving time skips or repeats it."""
    first_s, second_s = _instants_s(day, clock, now)
    if first_s == second_s:
        return first_s
    shown = (datetime.combine(day, time()) + clock).isoformat(" ", "minutes")
    precision = "minutes" if not clock % timedelta(minutes=1) else "auto"
    both = (datetime.fromtimestamp(at_s).astimezone().isoformat("T", precision) for at_s in sorted([first_s, second_s]))
    if first_s > second_s:
        raise GputuiError(f"{shown} does not exist, because the clocks go forward then; write {' or '.join(both)}")
    raise GputuiError(f"{shown} comes twice, because the clocks go back then; write {' or '.join(both)}")


def _resolve(text: str, parts: Parts, now: datetime, direction: int) -> Span:
    now = now.astimezone(parts.zone) if parts.zone else now
    if parts.day_word == "tonight":
        if parts.is_midnight:
            parts = parts._replace(clock=timedelta(1), is_midnight=False)
        elif parts.clock is None or parts.clock < timedelta(hours=12):
            raise ValueError("not in the evening")
    day = _day(text, parts, now, direction)
    if parts.weekday not in (None, day.weekday()):
        raise GputuiError(f"{text!r} names the wrong weekday: {day} is a {time_syntax.WEEKDAYS[day.weekday()].title()}")
    if parts.is_midnight and (parts.dates or parts.day_word or parts.weekday is not None):
        raise _ambiguous(text, {f"the start of {_day_text(day)}": f"{day}T00:00", "its end": f"{day}T24:00"})
    if parts.clock is not None:
        return Span(at_s := _moment_s(day, parts.clock, now), at_s, parts.has_whole_seconds)
    days = monthrange(day.year, day.month)[1] if parts.dates and parts.dates[0].day is None else 1
    # Where the clocks change at midnight, the earlier offset gives the moment at which the day begins.
    return Span(_instants_s(day, None, now)[0], _instants_s(day + timedelta(days), None, now)[0])


def _parse(text: str, now: datetime, direction: int) -> Span:
    if len(typed := text.strip()) <= MAX_TEXT_LENGTH:
        if readings := _number_readings(typed, now, direction):
            raise _ambiguous(text, readings)
        if (seconds := _duration_s(typed.lower(), direction)) is not None:
            return Span(at_s := min(LATEST_S, max(0, now.timestamp() + direction * seconds)), at_s)
        with suppress(ValueError, ArithmeticError, OSError):
            return _resolve(typed, time_syntax.split(typed), now, direction)
    raise GputuiError(f"{text[:40]!r} is not a date or time; write it like {EXAMPLES[direction]}")


def parse_past(text: str, now: datetime | None = None) -> Span:
    """Parse a time for looking back, such as `yesterday 3am` or `7d`. A missing day or year is the most recent one."""
    return _parse(text, now or datetime.now(), PAST)


def parse_at_s(text: str, now: datetime | None = None) -> float:
    """Return the past moment to show for `--at`. A time in whole seconds includes all of that second."""
    span = parse_past(text, now)
    return span.last_s if span.is_whole_second else span.start_s


def parse_future_s(text: str, now: datetime | None = None) -> float:
    """Return the Unix time of a text such as `fri 17:00` or `in 8h`. A missing day or year is the next one."""
    return _parse(text, now or datetime.now(), FUTURE).start_s
