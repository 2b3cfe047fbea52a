"""Splits a typed date or time into its parts. `times.py` decides which moment the parts mean."""

import re
import time
from datetime import timedelta, timezone
from typing import NamedTuple

DAYS = {"yesterday": -1, "today": 0, "tonight": 0, "tomorrow": 1}
DIRECTIONS = {"last": -1, "next": 1}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
MAX_OFFSET = timedelta(hours=14)

_START, _END = r"(?<![\w:./+-])", r"(?![\w:./+-])"
_YEAR, _NTH = r"(?P<year>\d{4})", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = rf"(?P<name>{'|'.join(name[:3] for name in MONTHS)})[a-z]*"
_HALF = r" ?(?P<half>[ap])m"
# An offset such as -11:00 after a short time could be the end of a range, so it needs seconds or a T before it.
_OFFSET = r"(?: ?(?P<offset>\+\d\d(?::?\d\d)?|-\d{4})| ?(?P<west>-\d\d(?::\d\d)?)|(?P<utc>z))?"
_SECOND = r"(?P<second>[0-5]\d(?:[.,]\d+)?)"
_CLOCKS = (
    rf"(?P<iso>t)(?P<hour>\d\d)(?::?(?P<minute>[0-5]\d)(?::?{_SECOND})?)?{_OFFSET}",
    rf"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::{_SECOND})?(?:{_HALF})?{_OFFSET}",
    rf"(?P<hour>\d\d?)\.(?P<minute>[0-5]\d)(?:{_HALF})?",
    rf"(?P<hour>\d\d?){_HALF}",
)
_DATES = (
    rf"{_YEAR}(?P<mark>[-/.])(?P<month>\d\d?)(?:(?P=mark)(?P<day>\d\d?))?",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
    rf"(?P<one>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)(?P=mark){_YEAR}",
    r"(?P<one>\d\d?)/(?P<other>\d\d?)",
    r"(?P<one>\d\d?)\.(?P<other>\d\d?)\.",
    r"(?P<one>\d\d)(?P<printed>-)(?P<other>\d\d)",
    rf"{_YEAR}[ -]{_MONTH}[ -]{_NTH}",
    rf"{_NTH}(?: of |[ -]?){_MONTH}(?:[ -]+{_YEAR})?",
    rf"{_MONTH}\.?(?: ?{_NTH})?(?: +{_YEAR})?",
)


class Date(NamedTuple):
    year: int | None
    month: int
    day: int | None  # None means the whole month


class Parts(NamedTuple):
    dates: tuple[Date, ...]  # there are two if the day and the month could be swapped
    day_word: str | None  # a key of DAYS
    weekday: int | None  # Monday is 0
    direction: int | None  # -1 after "last", and 1 after "next"
    clock: timedelta | None  # the time of day, as a clock shows it
    has_whole_seconds: bool
    is_midnight: bool  # the word "midnight" was typed
    zone: timezone | None


class _Text:
    """A text from which the recognised words are removed one by one."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"([ap])\.m\.?", r"\1m", " ".join(text.lower().split()).replace(", ", " "))
        text = re.sub(r"^(\d{8})-(\d{6})$", r"\1t\2", text)  # as in the name of a damaged history file
        self.rest = re.sub(r"(?<=\d)t(?=\d)", " t", re.sub(r"\bnoon\b", "12:00", text))

    def take(self, *patterns: str) -> dict[str, str]:
        """Remove the first match of the first pattern that has one, and return its groups and its whole `text`."""
        for pattern in patterns:
            if found := re.search(f"{_START}(?:{pattern}){_END}", self.rest, re.ASCII):
                self.rest = f"{self.rest[: found.start()]} {self.rest[found.end() :]}"
                return {name: value for name, value in found.groupdict().items() if value} | {"text": found[0]}
        return {}


def _clock(found: dict[str, str]) -> timedelta:
    hour = int(found["hour"])
    if "half" in found and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] == "p")
    seconds = float(found.get("second", "0").replace(",", "."))
    clock = timedelta(hours=hour, minutes=int(found.get("minute", 0)), seconds=seconds)
    if clock > timedelta(1) or (found.get("half") == "a" and hour > 12):
        raise ValueError("no such time of day")
    return clock


def _zone(text: _Text, clock: dict[str, str]) -> timezone | None:
    if "west" in clock and not {"iso", "second"} & clock.keys():
        raise ValueError("a range of times")
    if typed := clock.get("offset", clock.get("west", "")).replace(":", ""):
        if (offset := timedelta(hours=int(typed[1:3]), minutes=int(typed[3:] or 0))) > MAX_OFFSET:
            raise ValueError("no such offset")
        return timezone(offset if typed[0] == "+" else -offset)
    if "utc" in clock or text.take("utc|gmt|z"):
        return timezone.utc
    for name, west_s in zip(time.tzname, (time.timezone, time.altzone), strict=True):
        if name and text.take(re.escape(name.lower())):
            return timezone(timedelta(seconds=-west_s))
    return None


def _dates(found: dict[str, str], *, has_clock: bool) -> tuple[Date, ...]:
    year, day = (int(found[part]) if part in found else None for part in ("year", "day"))
    if "one" in found:
        one, other = int(found["one"]), int(found["other"])
        if "printed" in found and has_clock and one <= 12:  # gputui prints the month first, as in `03-04 18:19`
            return (Date(year, one, other),)
        orders = dict.fromkeys([Date(year, one, other), Date(year, other, one)])
        return tuple(date for date in orders if date.month <= 12) or tuple(orders)
    if "name" in found:
        return (Date(year, 1 + _index(MONTHS, re.findall(rf"{found['name']}[a-z]*", found["text"])[0]), day),)
    return (Date(year, int(found["month"]), day),) if found else ()


def _index(names: tuple[str, ...], start: str) -> int:
    return [name[: len(start)] for name in names].index(start)


def split(typed: str) -> Parts:
    """Return the parts of a date, a time of day or both. Raise ValueError unless every word is understood."""
    text = _Text(typed)
    clock, is_midnight = text.take(*_CLOCKS), bool(text.take("midnight"))
    zone = _zone(text, clock)
    weekday = text.take(rf"(?:(?P<which>last|next) )?(?P<name>(?:{'|'.join(day[:3] for day in WEEKDAYS)})[a-z]*)\.?")
    day_word = text.take("|".join(DAYS)).get("text")
    dates = _dates(text.take(*_DATES), has_clock=bool(clock))
    if set(text.rest.split()) - {"at", "on", ","} or not (clock or is_midnight or weekday or day_word or dates):
        raise ValueError("unknown words")
    if (clock and is_midnight) or sum(map(bool, (dates, day_word, weekday.get("which")))) > 1:
        raise ValueError("two times or two days")
    if clock and any(date.day is None for date in dates):
        raise ValueError("a time of day without its day")
    return Parts(
        dates=dates,
        day_word=day_word,
        weekday=_index(WEEKDAYS, weekday["name"]) if weekday else None,
        direction=DIRECTIONS.get(weekday.get("which", "")),
        clock=_clock(clock) if clock else timedelta() if is_midnight else None,
        has_whole_seconds=clock.get("second", "").isdecimal(),
        is_midnight=is_midnight,
        zone=zone,
    )
