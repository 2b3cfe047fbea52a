"""Tests of what the history stores and returns, with made-up snapshots."""

import json
import sqlite3
from math import isnan

import pytest
from support import card, eventually, snapshot

from gputui.base import clock
from gputui.base.errors import UnknownError
from gputui.base.records import replace
from gputui.base.units import GIB, MIB
from gputui.feeds.history_playback import HistoryPlayback
from gputui.history import curves, database, files, importing, pruning, usage
from gputui.history.archive import Archive, Period
from gputui.history.recorder import Recorder
from gputui.model import codec
from gputui.model.readings import Process
from gputui.model.snapshot import Event
from gputui.monitor.time_series import TimeSeries
from gputui.process.identity import ProcessId
from gputui.store.config import Settings

START_S, HOUR = 1_700_000_123, 3600  # the start is not aligned to any time step
TWO_USERS = (Process(1, "a", "first", 3 * GIB, command="a --token 1"), Process(2, "b", "second", GIB))


def at(second, *cards, **facts):
    return replace(snapshot(*cards, **facts), time=clock.timestamp(START_S + second))


def working(seconds, **facts):
    usual = {"utilization_percent": 50, "power_w": 400, "temperature_c": 60, "processes": TWO_USERS}
    return [at(second, card(0, **usual | facts), card(1, utilization_percent=0, power_w=20)) for second in seconds]


def archive_of(path, snapshots, limit_bytes=100 * MIB):
    importing.import_snapshots(path, snapshots, limit_bytes, frozenset())
    return Archive([path])


def usage_of(archive, since=0, until=HOUR, by="user"):
    return usage.summarize(archive, START_S + since, START_S + until, by)


def figures(one):
    return {row.user: (row.gpu_hours, row.busy_gpu_hours, row.energy_kwh) for row in one.rows}


def near(expected):
    return {user: pytest.approx(amounts, rel=0.005) for user, amounts in expected.items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.sqlite"


@pytest.mark.parametrize("interval", [2, 7, 60, 600])
def test_users_share_a_card_by_memory_and_an_unused_card_is_nobodys(path, interval):
    archive = archive_of(path, working(range(0, HOUR + interval, interval)))
    assert figures(usage_of(archive)) == near(
        {"first": (0.75, 0.375, 0.3), "second": (0.25, 0.125, 0.1), None: (0, 0, 0.02)}
    )
    assert figures(usage_of(archive, 1000, 1360))["first"] == pytest.approx((0.075, 0.0375, 0.03), rel=0.005)
    assert [(row.index, round(row.energy_kwh, 3)) for row in usage_of(archive, by="gpu").rows] == [(0, 0.4), (1, 0.02)]


def test_time_that_was_not_recorded_or_not_read_is_not_counted(path):
    archive = archive_of(
        path, working([*range(0, 901, 5), *range(2700, 3151, 5)]) + working(range(3155, 3601, 5), state="stale")
    )
    assert usage_of(archive).covered_percent == 50
    assert figures(usage_of(archive))["second"][0] == pytest.approx(0.25 * 1350 / HOUR, rel=0.005)
    assert not usage_of(archive, 1000, 2000).rows


def test_energy_comes_from_the_counter_unless_it_was_reset_and_unknown_stays_unknown(path):
    counters = [5000, 5000, 7000, 3, 1003]
    archive = archive_of(path, [at(5 * n, card(0, power_w=100, energy_j=j), card(1)) for n, j in enumerate(counters)])
    first, second = usage_of(archive, by="gpu").rows
    assert first.energy_kwh * 3.6e6 == pytest.approx(2000 + 500 + 1000, abs=1)
    assert (second.energy_kwh, second.busy_gpu_hours) == (None, None)


def test_importing_twice_changes_nothing_and_two_files_never_count_twice(path, tmp_path):
    def dump():
        return list(sqlite3.connect(path).iterdump())

    lost = Event(clock.timestamp(START_S + 300), "rig", None, "lost", "error", "gone")
    first = [replace(one, events=(lost,) * (one.time == lost.time)) for one in working(range(0, 601, 2))]
    before = archive_of(path, first) and dump()
    assert importing.import_snapshots(path, first, 100 * MIB, frozenset()) == (600, 0, False) and dump() == before
    again = replace(lost, time=clock.timestamp(START_S + 301))
    archive_of(
        other := tmp_path / "own.sqlite",
        [replace(one, events=(again,) * (one.time == again.time)) for one in working(range(201, 902, 2))],
    )
    both = Archive([path, other])
    assert sum(row.gpu_hours for row in usage_of(both).rows) == pytest.approx(901 / HOUR, rel=0.002)
    assert both.events(Period()) == [lost]


def test_old_history_is_coarser_but_keeps_totals_peaks_events_and_the_frame_before_a_gap(path, monkeypatch):
    tiers = (*(tier._replace(kept_ms=20 * tier.step_ms) for tier in database.TIERS[:2]), *database.TIERS[2:])
    monkeypatch.setattr(pruning, "TIERS", tiers)
    night = working([*range(0, 1001, 5), *range(1500, 2 * HOUR + 1, 5)])
    hot = Event(night[100].time, "rig", None, "too-hot", "error", "hot")
    night[100] = replace(working([500], temperature_c=97)[0], events=(hot,))
    archive = archive_of(path, night)
    assert HistoryPlayback(archive, START_S + 3000).start_frame.snapshot.time < clock.timestamp(START_S + 2990)
    assert figures(usage_of(archive, 0, 2 * HOUR))["first"][0] == pytest.approx(0.75 * 6700 / HOUR, rel=0.002)
    assert figures(usage_of(archive, 2000, 2360))["first"][0] == pytest.approx(0.075, rel=0.002)
    start_frame = HistoryPlayback(archive, START_S + 500).start_frame.snapshot
    assert (start_frame.events, start_frame.devices[0].temperature_c, start_frame.devices[0].processes[0].command) == (
        (hot,),
        97,
        None,
    )
    assert (gap := HistoryPlayback(archive, START_S + 1200)).is_in_a_gap and gap.start_frame.time_s == START_S + 1000
    earlier = curves.load_before(archive, "rig", 1000 * (START_S + 2 * HOUR))[card(0).id, None]
    assert earlier(START_S + 600, 300) == pytest.approx({"load": 50, "power": 400, "temperature": 97}, rel=0.01)


def test_graphs_are_backfilled_from_the_history_and_keep_its_gaps(path):
    archive, now_s = archive_of(path, working([*range(101), *range(160, 301)])), START_S + 303
    (time_series := TimeSeries(["load"], 1, now_s)).add([50], now_s, 1, fills_gap=False)
    time_series.backfill(curves.load_before(archive, "rig", 1000 * now_s)[card(0).id, None])
    known = [not isnan(load) for load in time_series.window("load", 300).values]
    assert len(known) == 303 and all(known[:100] + known[160:]) and not any(known[105:155])
    assert round(time_series.window("load", 365 * 86400).values[-1]) == 50


def test_a_file_stays_within_its_limit_and_keeps_the_totals(path):
    archive = archive_of(path, working(range(0, 5 * HOUR + 1, 5)), MIB)
    assert MIB / 2 < path.stat().st_size <= MIB
    assert figures(usage_of(archive, 0, 5 * HOUR))["second"][0] == pytest.approx(1.25, rel=0.002)


def test_a_damaged_file_is_named_and_set_aside_and_a_newer_one_is_left_alone(path, tmp_path):
    archive_of(intact := tmp_path / "sound.sqlite", working(range(20)))
    path.write_bytes(damaged := intact.read_bytes()[:5000] + b"\xff" * 9000)
    with pytest.raises(UnknownError, match="is damaged"):
        usage_of(Archive([path]))
    assert usage_of(both := Archive([path, intact])).rows and "is damaged" in both.read_errors.pop()
    Recorder(path, Settings(), frozenset(), (reported := []).append).close()
    assert "is kept as" in reported[0].message and Archive([path]).events(Period()) == reported
    assert [aside.read_bytes() for aside in tmp_path.glob("*.damaged-*")] == [damaged]
    sqlite3.connect(intact, isolation_level=None).execute("PRAGMA user_version = 2")
    with pytest.raises(UnknownError, match="format version 2"):
        Recorder(intact, Settings(), frozenset(), reported.append)


def test_after_a_power_cut_events_report_what_each_card_was_doing(path):
    archive, before_the_cut = archive_of(path, working(range(30))), ProcessId(1, 5, "another boot")
    with database.transaction(path, writes=True) as file:
        file.execute("INSERT INTO running VALUES ('rig', ?)", [json.dumps(codec.encode(before_the_cut))])
    reported = archive.events(Period())
    assert [event.time for event in reported] == [clock.timestamp(START_S + 29)] * 3 and "has restarted" in reported[
        0
    ].message
    assert reported[1].message.endswith("had 50% load, 60°C, 400 W, a of first, b of second")
    Recorder(path, Settings(), frozenset(), lambda _: None).close()
    assert archive.events(Period()) == reported


def test_importing_a_host_does_not_change_another_hosts_history(path, monkeypatch):
    tiers = (database.TIERS[0]._replace(kept_ms=100_000), *database.TIERS[1:])
    monkeypatch.setattr(pruning, "TIERS", tiers)
    archive_of(path, working([*range(0, 61, 5), 900]))
    archive = archive_of(path, [replace(one, host="other") for one in working(range(300, 601, 5))])
    assert HistoryPlayback(archive, START_S + 20).start_frame.time_s == START_S + 20
    assert HistoryPlayback(archive, START_S + 590).host == "other"
    own = usage.summarize(archive, START_S, START_S + HOUR, "host", "rig")
    assert [(row.host, round(row.gpu_hours * HOUR)) for row in own.rows] == [("rig", 60)]


def test_a_recorder_reports_a_clock_that_was_set_back_and_a_file_that_was_removed(path):
    archive_of(path, working(range(0, 101, 5)))
    recorder = Recorder(path, Settings(), frozenset(), (reported := []).append)
    for one in working(range(10, 31, 5)):
        recorder.add(one)
    eventually(lambda: reported)
    recorder.close()
    assert ["set back" in event.message for event in reported] == [True]
    recorder = Recorder(path, Settings(), frozenset(), reported.append)
    for file in list(path.parent.iterdir()):
        file.unlink()
    recorder.close()
    assert "has been removed" in reported[-1].message and files.recorder(path)
