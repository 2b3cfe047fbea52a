"""Times and durations, as people type them and as gputui prints them."""

import re
import shlex
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.base import clock, times, units
from gputui.base.errors import GputuiError

BERLIN, NEW_YORK = "CET-1CEST,M3.5.0,M10.5.0/3", "EST5EDT,M3.2.0,M11.1.0"
HAVANA = "CST5CDT,M3.2.0/0,M11.1.0/1"  # the clocks change at midnight
LORD_HOWE = "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0"  # the clocks change by half an hour
MONDAY_NOON, FRIDAY_NOON = datetime(2026, 10, 26, 12), datetime(2027, 1, 8, 12)
HOUR, DAY = 3600, 86400
# These are the changes of the clocks in those zones, a year's end, a leap day, and a date that reads both ways.
TRICKY = ["2026-03-29T01", "2026-10-25T01", "2026-03-08T06", "2026-11-01T05", "2026-04-04T15", "2026-10-03T15"]
TRICKY += ["2027-01-01T00", "2028-02-29T12", "2027-03-04T12"]
ZONES = st.sampled_from([BERLIN, NEW_YORK, HAVANA, LORD_HOWE, "UTC0"])
MOMENTS_S = st.builds(
    lambda hour, shift_s: clock.epoch_s(f"{hour}:00+00:00") + shift_s,
    st.sampled_from(TRICKY),
    st.integers(-HOUR, 2 * HOUR) | st.integers(-400 * DAY, 400 * DAY),
)
DISTANCES_S = st.integers(61, 2 * HOUR) | st.integers(20 * HOUR, 26 * HOUR) | st.integers(360 * DAY, 370 * DAY)


@contextmanager
def local_zone(name):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", name)
            time.tzset()
            yield
    finally:
        time.tzset()


@pytest.fixture(autouse=True, scope="module")
def berlin():
    with local_zone(BERLIN):
        yield


@given(ZONES, MOMENTS_S, DISTANCES_S)
def test_every_printed_time_is_read_back_as_the_same_time(zone, at_s, distance_s):
    stamp, minute_s = datetime.fromtimestamp(at_s, timezone.utc).isoformat(), at_s - at_s % 60
    with local_zone(zone):
        earlier, later = (datetime.fromtimestamp(at_s + sign * distance_s) for sign in (-1, 1))
        for now in (earlier, later):
            printed = {
                clock.timestamp(at_s): at_s,
                clock.readable(stamp): at_s,
                clock.to_the_minute(stamp): minute_s,
                clock.without_year(stamp, now.timestamp()): minute_s,
                clock.without_date(stamp, now.timestamp()): at_s,
            }
            for text, expected_s in printed.items():
                assert times.parse_past(text, now)[:2] == (expected_s, expected_s), text
                if now is earlier:
                    assert times.parse_future_s(text, now) == expected_s, text
        soon = datetime.fromtimestamp(at_s - distance_s % HOUR - 61)
        for text in (clock.time_of_day(stamp), clock.without_year(stamp, at_s)):
            assert times.parse_future_s(text, soon) == minute_s, text
        day = times.parse_past(clock.timestamp(at_s)[:10], later)
        assert day.start_s <= at_s < day.end_s


@given(
    st.integers(1, 4000) | st.integers(1, units.MAX_TIME_S), st.sampled_from([units.duration, units.coarse_duration])
)
def test_every_printed_duration_is_read_back(seconds, format):
    parsed_s = units.parse_time_s(text := format(seconds))
    assert seconds / 2 < parsed_s <= seconds
    now_s = MONDAY_NOON.timestamp()
    assert {times.parse_past(typed, MONDAY_NOON).start_s for typed in (text, f"{text} ago")} == {now_s - parsed_s}
    assert times.parse_future_s(text, MONDAY_NOON) == now_s + parsed_s


@pytest.mark.parametrize(("typed", "hours"), {"1-00:00:00": 24, "2-12:30": 60.5, "1:30:00": 1.5, "a day": 24}.items())
def test_durations_are_read_as_in_slurm_and_in_english(typed, hours):
    assert units.parse_time_s(typed) == hours * HOUR


def test_a_duration_with_one_colon_is_refused_with_its_readings():
    with pytest.raises(GputuiError, match="write 1h30m or 1m30s"):
        units.parse_time_s("1:30")


@pytest.mark.parametrize(
    ("typed", "expected"),
    {
        "03:00": "10-26T03:00+01",
        "17:00": "10-25T17:00+01",
        " Yesterday  1AM": "10-25T01:00+02",
        "fri 17:00": "10-23T17:00+02",
        "mon 17:00": "10-19T17:00+02",
        "2026-09": "09-01T00:00+02",
        "july": "07-01T00:00+02",
        "2d": "10-24T13:00+02",
        "2 hours ago": "10-26T10:00+01",
        "1 hour, 30 mins ago": "10-26T10:30+01",
        "17.30": "10-25T17:30+01",
        "2026-10-25T02:30+01:00": "10-25T02:30+01",
        "2026-10-25T00:30Z": "10-25T02:30+02",
        "last monday": "10-19T00:00+02",
        "last fri 5pm": "10-23T17:00+02",
        "an hour ago": "10-26T11:00+01",
        "last hour": "10-26T11:00+01",
        "last 2 hours": "10-26T10:00+01",
        "half an hour ago": "10-26T11:30+01",
        "1-00:00:00": "10-25T12:00+01",
        "1:30:00": "10-26T01:30+01",
        "3600": "10-26T11:00+01",
        "midnight": "10-26T00:00+01",
        "03-04 18:19": "03-04T18:19+01",
        "2026/03/04": "03-04T00:00+01",
        "20261025": "10-25T00:00+02",
        "20261024-031500": "10-24T03:15+02",
        "2026-10-24 03:15:00,123": "10-24T03:15+02",
        "9/29": "09-29T00:00+02",
        "29.9.2026 8am": "09-29T08:00+02",
        "fri 04/09": "09-04T00:00+02",
        "Sun Oct 25 02:30:00 CEST 2026": "10-25T02:30+02",
        "Sat, 24 Oct 2026 03:00:00 -0500": "10-24T10:00+02",
    }.items(),
)
def test_a_past_time_is_parsed_correctly_across_a_daylight_saving_change(typed, expected):
    stamp = clock.timestamp(times.parse_past(typed, MONDAY_NOON).start_s)
    assert stamp[5:16] + stamp[23:26] == expected


@pytest.mark.parametrize(
    ("zone", "typed", "hours"),
    [
        (BERLIN, "yesterday", 25),
        (BERLIN, "2026-03-29", 23),
        (BERLIN, "fri", 24),
        (BERLIN, "2025-12-31", 24),
        (BERLIN, "2026-09", 30 * 24),
        (BERLIN, "fri 00:00", 0),
        (BERLIN, "2d", 0),
        (HAVANA, "2026-03-08", 23),
        (HAVANA, "2026-11-01", 25),
    ],
)
def test_a_day_or_month_without_a_time_lasts_until_the_next_one_begins(zone, typed, hours):
    with local_zone(zone):
        span = times.parse_past(typed, MONDAY_NOON)
    assert span.end_s - span.start_s == hours * HOUR


def test_a_time_in_whole_seconds_includes_what_was_printed_as_that_second():
    stamp = "2026-10-26T11:00:05.300+01:00"
    assert 0 < times.parse_at_s(clock.readable(stamp)) - clock.epoch_s(stamp) < 0.7
    assert times.parse_at_s(stamp) == times.parse_past(stamp).last_s == clock.epoch_s(stamp)


def test_a_date_without_a_year_reaches_over_the_years_end():
    assert times.parse_past("12-29 18:19", FRIDAY_NOON).start_s == datetime(2026, 12, 29, 18, 19).timestamp()
    assert times.parse_future_s("01-02 09:00", datetime(2026, 12, 30)) == datetime(2027, 1, 2, 9).timestamp()


@pytest.mark.parametrize(
    ("typed", "spellings"),
    {
        "1800": "18:00 or 1800s",
        "930": "09:30 or 930s",
        "0300": "03:00 or 300s",
        "18": "18:00 or 18s",
        "2026": "20:26 or 2026-01-01 or 2026s",
        "6M": "6m or 180d",
        "03/04": "2026-03-04 or 2026-04-03",
        "03-04": "2026-03-04 or 2026-04-03",
        "3.4.2025 5pm": "2025-03-04T17:00:00 or 2025-04-03T17:00:00",
        "12.05": "12:05 or 2026-05-12",
        "fri midnight": "2026-10-23T00:00 or 2026-10-23T24:00",
        "yesterday 02:30": "2026-10-25T02:30+02:00 or 2026-10-25T02:30+01:00",
        "2026-03-29 02:30": "2026-03-29T01:30+01:00 or 2026-03-29T03:30+02:00",
    }.items(),
)
def test_an_ambiguous_time_is_refused_with_a_working_spelling_of_each_reading(typed, spellings):
    with pytest.raises(GputuiError, match=f"; write {re.escape(spellings)}$"):
        times.parse_past(typed, MONDAY_NOON)
    readings = shlex.split(spellings)[::2]
    assert len({times.parse_past(text, MONDAY_NOON).start_s for text in readings}) == len(readings)


@pytest.mark.parametrize(("typed", "spellings"), [("5", "05:00 or 5h"), ("03/04", "2027-03-04 or 2027-04-03")])
def test_the_readings_of_an_ambiguous_end_lie_in_the_future(typed, spellings):
    with pytest.raises(GputuiError, match=f"; write {spellings}$"):
        times.parse_future_s(typed, FRIDAY_NOON)


WORDS = "0 9 24 1800 9999 0000 - / . : t z pm + fri last dec 31 today midnight tonight utc ago in M 9999-12-31 24:00"


@given(st.text(max_size=30) | st.lists(st.sampled_from([*WORDS.split(), " ", " "]), max_size=7).map("".join))
def test_any_text_is_understood_or_refused(text):
    for parse in (times.parse_at_s, times.parse_future_s):
        with suppress(GputuiError):
            assert clock.timestamp(parse(text, MONDAY_NOON))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("17:00", "2027-01-08 17:00"),
        ("03:00", "2027-01-09 03:00"),
        ("5 PM", "2027-01-08 17:00"),
        ("fri 17:00", "2027-01-08 17:00"),
        ("Friday 9am", "2027-01-15 09:00"),
        ("mon", "2027-01-11 00:00"),
        ("tomorrow noon", "2027-01-09 12:00"),
        ("yesterday 3am", "2027-01-07 03:00"),
        ("2027-01-20T18:30", "2027-01-20 18:30"),
        ("2027-01-08 03:00", "2027-01-08 03:00"),
        ("20 Jan 8am", "2027-01-20 08:00"),
        ("5.30pm", "2027-01-08 17:30"),
        ("Fri, 17.30", "2027-01-08 17:30"),
        ("fri 5 p.m.", "2027-01-08 17:00"),
        ("tomorrow, 6pm", "2027-01-09 18:00"),
        ("tonight 11pm", "2027-01-08 23:00"),
        ("jan 5", "2028-01-05 00:00"),
        ("Wed Jan 20 2027", "2027-01-20 00:00"),
        ("next friday", "2027-01-15 00:00"),
        ("tonight midnight", "2027-01-09 00:00"),
        ("in 2 hours", "2027-01-08 14:00"),
        ("1-00:00:00", "2027-01-09 12:00"),
        ("feb 29", "2028-02-29 00:00"),
    ],
)
def test_common_ways_to_write_a_future_time_are_understood(typed, expected):
    assert f"{datetime.fromtimestamp(times.parse_future_s(typed, FRIDAY_NOON)):%F %R}" == expected


@pytest.mark.parametrize(
    "typed",
    [
        *("", "1h30", "soon", "17:00 XYZ", "25:00", "9" * 999),
        *("2027-01-15 9:00-17:00", "jan 15 09:00 - 17:00", "jan 15 9-17", "jan 15 17"),
        *("fri 15", "tomorrow at 9", "9am-5pm", "09:00-17:00", "tonight", "tonight 11:30"),
        *("30th", "03:00 UTC+2", "02/30", "13/13", "03/04/26", "2027-01-15 9:00-11:00", "monkey", "13am", "2h ago"),
    ],
)
def test_a_text_that_is_not_one_time_is_refused(typed):
    with pytest.raises(GputuiError, match="not a date or time"):
        times.parse_future_s(typed, FRIDAY_NOON)


def test_a_weekday_must_agree_with_its_date():
    with pytest.raises(GputuiError, match="2027-01-20 is a Wednesday"):
        times.parse_future_s("fri 20 jan", FRIDAY_NOON)
