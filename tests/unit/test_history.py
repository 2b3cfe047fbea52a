"""Tests of what the history stores and returns, with made-up snapshots."""

import json
import sqlite3
import time
from math import isnan

import pytest
from support import card, eventually, snapshot, write

from gputui.base import clock
from gputui.base.errors import UnknownError
from gputui.base.records import replace
from gputui.base.units import GIB, MIB
from gputui.feeds.history_playback import HistoryPlayback
from gputui.history import curves, database, files, importing, options, pruning, usage
from gputui.history.archive import Archive, Period
from gputui.history.recorder import Recorder
from gputui.model import codec
from gputui.model.readings import Process
from gputui.model.snapshot import Event
from gputui.monitor.time_series import TimeSeries
from gputui.process.identity import ProcessId
from gputui.render.history import usage_lines
from gputui.store.config import Settings
from gputui.system import SYSTEM, linux_hardware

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


def test_memory_that_no_listed_process_holds_counts_as_an_unknown_users_time(path):
    hidden = working(range(0, HOUR + 60, 60), processes=(), memory_used_bytes=8 * GIB, memory_total_bytes=24 * GIB)
    assert figures(usage_of(archive_of(path, hidden))) == near({"(unknown)": (1, 0.5, 0.4), None: (0, 0, 0.02)})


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


@pytest.mark.parametrize("outage", [[card(0, state="stale", utilization_percent=50)], [card(0, state="lost")], []])
def test_a_graph_has_a_gap_where_a_card_gave_no_readings_although_the_recorder_ran(path, outage):
    silent = [at(second, *outage, card(1, utilization_percent=0)) for second in range(100, 160)]
    archive = archive_of(path, [*working(range(100)), *silent, *working(range(160, 301))])
    earlier = curves.load_before(archive, "rig", 1000 * (START_S + 303))[card(0).id, None]
    loads = [earlier(START_S + second, 1).get("load") for second in (50, 115, 130, 145, 200)]
    assert loads == [50, None, None, None, 50]


@pytest.mark.parametrize("outage", [{"power_w": None}, {"state": "stale"}])
def test_usage_says_how_long_a_card_had_no_power_reading(path, outage):
    used = usage_of(archive_of(path, [*working(range(101)), *working(range(101, 281), **outage)]))
    assert used.unmeasured_gpu_hours == pytest.approx(0.05)
    assert usage_of(Archive([path]), 0, 90).unmeasured_gpu_hours == 0
    assert "no power reading for 0.05 GPU-hours" in str(usage_lines(used, 100))


def test_a_file_stays_within_its_limit_and_keeps_the_totals(path):
    archive = archive_of(path, working(range(0, 5 * HOUR + 1, 5)), MIB)
    assert MIB / 2 < path.stat().st_size <= MIB
    assert figures(usage_of(archive, 0, 5 * HOUR))["second"][0] == pytest.approx(1.25, rel=0.002)


def test_a_damaged_file_is_named_and_set_aside_and_a_newer_one_is_left_alone(path, tmp_path):
    archive_of(intact := tmp_path / "sound.sqlite", working(range(20)))
    path.write_bytes(damaged := intact.read_bytes()[:5000] + b"\xff" * 9000)
    with pytest.raises(UnknownError, match="is damaged"):
        usage_of(Archive([path]))
    assert usage_of(both := Archive([path, intact])).rows and "is damaged" in usage_of(both).left_out[0]
    Recorder(path, Settings(), frozenset(), (reported := []).append).close()
    assert "is kept as" in reported[0].message and Archive([path]).events(Period()) == reported
    assert [aside.read_bytes() for aside in tmp_path.glob("*.damaged-*")] == [damaged]
    assert "was damaged" in Archive([path]).left_out(START_S)[0]
    assert Archive([path]).left_out(time.time() + 60) == Archive([path]).left_out(None) == ()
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
    for file in list(path.parent.glob("history.*")):
        file.unlink()
    recorder.close()
    assert "has been removed" in reported[-1].message and files.recorder(path)


def test_an_empty_file_leaves_nothing_out_and_a_missing_disk_does(path, tmp_path):
    archive_of(path, working(range(20)))
    (link := tmp_path / "link").symlink_to("unmounted/history.sqlite")
    assert not usage_of(Archive([write(tmp_path / "empty", ""), path])).left_out
    assert usage_of(Archive([link, path])).left_out


def test_a_stuck_reader_does_not_block_a_writer_and_still_gets_its_answer(path, monkeypatch):
    monkeypatch.setattr(database, "WRITE_TIMEOUT_S", 0)
    archive, query = archive_of(path, working(range(0, 61, 5))), "SELECT max(end_ms) - min(start_ms) FROM covered"
    path.chmod(0o640)
    with database.transaction(path) as stuck:
        archive_of(path, working(range(60, 121, 5)))
        assert stuck.execute(query).fetchone() == (60_000,)
    assert archive.read_each(lambda file: file.execute(query).fetchone()) == [(120_000,)]
    assert archive.read_each(lambda file: file.execute("PRAGMA auto_vacuum").fetchone()) == [(1,)]
    assert path.stat().st_mode & 0o777 == 0o640 and not list(path.parent.glob(".*"))


def test_a_file_is_not_taken_from_another_writer(path, monkeypatch):
    monkeypatch.setattr(database, "WRITE_TIMEOUT_S", 0)
    archive_of(path, working(range(10)))
    with database.transaction(path, writes=True), pytest.raises(UnknownError, match="locked"):
        archive_of(path, working(range(10, 20)))


def test_a_writer_that_opened_the_file_before_it_was_replaced_writes_to_the_new_one(path, tmp_path, monkeypatch):
    def connect_and_replace(*arguments, **keywords):
        opened = connect(*arguments, **keywords)
        if other.exists():
            other.replace(path)
        return opened

    archive, connect = archive_of(path, working(range(10))), sqlite3.connect
    archive_of(other := tmp_path / "other", working(range(20)))
    monkeypatch.setattr(sqlite3, "connect", connect_and_replace)
    archive_of(path, working(range(19, 30)))
    assert usage_of(archive, 0, 29).covered_percent == 100


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_renamed_machine_has_one_history_under_its_new_name(tmp_path, monkeypatch, is_shared):
    def rename(host):
        monkeypatch.setattr(SYSTEM, "host_name", lambda: host)

    def record(host, seconds):
        for one in working(seconds):
            event = Event(one.time, host, None, "xid", "error", "Xid")
            recorder.add(replace(one, host=host, events=(event,) * (one.time == at(seconds[0]).time)))

    monkeypatch.setattr(files, "SYSTEM_FILE", tmp_path / "system" / "history.sqlite")
    rename("first")
    path = files.SYSTEM_FILE if is_shared else files.own_file()
    archive_of(path, [replace(one, host="other") for one in working(range(0, 31, 5))])
    recorder = Recorder(path, Settings(), frozenset(), print)
    record("first", range(0, 61, 5))
    rename("it's second")
    record("it's second", range(65, 121, 5))
    recorder.close()
    rename("third")
    if is_shared:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    rows = usage_of(archive := Archive(), by="host").rows
    assert [(row.host, round(row.gpu_hours * HOUR)) for row in rows] == [("other", 30), ("third", 120)]
    assert [event.host for event in archive.events(Period())] == ["third"] * 2
    assert HistoryPlayback(archive, START_S + 10).start_frame.snapshot.host == "third"
    assert curves.load_before(archive, "third", 1000 * (START_S + 120))[card(0).id, None](START_S + 30, 10)
    assert files.recorder(files.existing()[0])


def test_the_history_of_a_host_name_that_is_not_known_as_this_machines_is_named():
    write(files.own_file().with_name("history-box.sqlite"), "")
    with pytest.raises(UnknownError, match=rf"history-box\.sqlite.*rename that file to {files.own_file().name}"):
        Archive().extents()


def test_only_the_factory_addresses_of_built_in_network_cards_identify_a_machine(tmp_path):
    cards = {
        "eno1": ("3c:ec:ef:00:00:01", 0, "pci0/0"),
        "bmc": ("b0:3a:f2:b6:05:9f", 0, "pci0/usb1/1"),
        "virtio": ("52:54:00:12:34:56", 0, "pci0/2"),
        "changed": ("3c:ec:ef:00:00:02", 3, "pci0/3"),
    }
    for name, (address, origin, device) in cards.items():
        write(tmp_path / "net" / name / "address", address)
        write(tmp_path / "net" / name / "addr_assign_type", str(origin))
        (tmp_path / device).mkdir(parents=True)
        (tmp_path / "net" / name / "device").symlink_to(tmp_path / device)
    assert linux_hardware.factory_addresses(str(tmp_path / "net")) == "3c:ec:ef:00:00:01"


@pytest.mark.parametrize(
    ("given", "unmet"),
    [
        (options.Options(), []),
        (options.Options(2, False, "notify"), []),
        (options.Options(1), ["--interval"]),
        (options.Options(None, True, "other"), ["--commands", "--on-alert"]),
        (options.Options(on_alert=""), ["--on-alert"]),
    ],
)
def test_only_the_flags_that_a_running_recorder_follows_are_met(path, given, unmet):
    options.save(path, options.Options(2, False, "notify"))
    assert options.unmet_flags(path, ProcessId.this_process(), given) == unmet
    assert bool(options.unmet_flags(path, ProcessId(1, 5, "another boot"), given)) == (given != options.Options())
