"""`record`, and the commands that read the history."""

import csv
import getpass
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import (
    AMD,
    GPUTUI,
    HOLDING,
    NVIDIA,
    ROOT,
    as_json,
    as_user,
    card,
    eventually,
    gputui,
    recording,
    rig_of,
    running,
    set_nvml,
    snapshot,
    write,
)
from support.hosts import stand_in

from gputui.base import clock
from gputui.base.records import replace
from gputui.history import files
from gputui.history.slices import time_ms
from gputui.system import SYSTEM

PAIR = rig_of("rtx4090", "rtx4090")


def codes(**options):
    done = gputui("events", "--json", status=None, **options)
    return [event["code"] for event in json.loads(done.stdout)["events"]] if done.stdout else []


def holders():
    done = gputui("usage", "--json", status=None)
    return [row["user"] for row in json.loads(done.stdout)["rows"] if row["gpu_hours"]] if done.stdout else []


@PAIR
def test_recording_is_off_by_default_and_stores_readings_users_and_events(tmp_path):
    for words in (["events"], ["usage"], ["list", "--at", "1h"], ["record", "--status"]):
        assert "gputui record --detach" in gputui(*words, status=3).stderr
    gputui("run", "-g", 0, "--detach", "--", *HOLDING)
    gputui("record", "--detach", "--interval", 0.2, "--on-alert", f"touch {tmp_path}/alert")
    assert "already" in gputui("record", status=2).stderr and "already" in gputui("record", "--detach").stderr
    assert eventually(holders) == [getpass.getuser()]
    set_nvml(AMD, "all", "error 15")
    eventually(lambda: "lost" in codes() and (tmp_path / "alert").exists())
    assert as_json("record", "--status")["histories"][0]["pid"]
    gputui("record", "--stop")
    assert "cut-off" not in codes() and "nothing is recording" in gputui("record", "--stop").stderr
    lost = next(event for event in as_json("events")["events"] if event["code"] == "lost")
    held, gone = as_json("list", "--at", lost["time"], "--commands")["devices"][:2]
    assert gone["state"] == "lost" and [process["command"] for process in held["processes"]] == [None]
    assert [row["id"] for row in csv.DictReader(gputui("usage", "--by", "gpu", "--csv").stdout.splitlines())] == [
        NVIDIA,
        AMD,
    ]
    assert files.own_file().stat().st_mode & 0o077 == 0
    assert "it begins at" in gputui("list", "--at", "3d", status=2).stderr
    assert gputui("usage", "--until", "1h").stdout == "Nothing was recorded in that period.\n"
    assert "no event was recorded until 2020-01-02 03:00" in gputui("events", "--until", "2020-01-02 3am").stderr
    assert "is not before" in gputui("usage", "--since", "1h", "--until", "2h", status=2).stderr


@PAIR
def test_every_user_can_read_the_system_history_and_a_killed_recorder_is_reported():
    other = as_user(65534)
    assert "needs root" in gputui("record", "--system", under=other, status=2).stderr
    with running("record", "--system", "--interval", 0.2, umask=0o077):
        eventually(lambda: gputui("list", "--at", "now", under=other, status=None).returncode == 0)
        gputui("record", "--status", under=other)
    eventually(lambda: codes() == ["cut-off"])
    assert codes(under=other) == ["cut-off"] and not files.own_file().exists()


@PAIR
def test_a_full_disk_is_reported_and_the_recorder_goes_on(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "rig", tmp_path], check=True)
    os.environ["XDG_STATE_HOME"] = str(tmp_path)
    with running("record", "--interval", 0.2) as recorder:
        assert "Recording to" in recorder.stdout.readline()
        with pytest.raises(OSError, match="No space"):
            (tmp_path / "filler").write_bytes(bytes(2**20))
        assert "disk is full" in recorder.stderr.readline()
        assert "disk is full" in as_json("record", "--status")["histories"][0]["troubles"][-1]
        (tmp_path / "filler").unlink()
        assert "has resumed" in recorder.stderr.readline()
    assert (
        as_json("usage", "--until", as_json("record", "--status", status=3)["histories"][0]["last"])["covered_percent"]
        == 100
    )


@PAIR
def test_a_recording_of_the_first_release_is_imported_once():
    (stored,) = (ROOT / "tests/stored/v1").rglob("*.jsonl")
    gputui("record", "--import", stored)
    before = as_json("usage", "--by", "gpu")["rows"]
    assert "was already in the history" in gputui("record", "--import", stored).stderr
    assert before and as_json("usage", "--by", "gpu")["rows"] == before
    first = json.loads(stored.read_text().splitlines()[0])
    assert [d["name"] for d in as_json("list", "--at", first["time"])["devices"]] == [
        d["name"] for d in first["devices"]
    ]
    assert "not a recording" in gputui("record", "--import", __file__, status=2).stderr


@PAIR
def test_ctrl_z_during_an_import_leaves_the_history_unlocked():
    (stored,) = (ROOT / "tests/stored/v1").rglob("*.jsonl")
    script = (
        "import os, signal; from gputui.history import pruning; from gputui.cli.main import main\n"
        "os.setpgid(0, 0); signal.signal(signal.SIGTSTP, signal.SIG_DFL)\n"
        "pruning.is_full = lambda *_: os.kill(0, signal.SIGTSTP)  # this is called in each transaction\n"
        "main()"
    )
    with subprocess.Popen([sys.executable, "-c", script, "record", "--import", stored]) as importer:
        try:
            assert os.WIFSTOPPED(os.waitpid(importer.pid, os.WUNTRACED)[1])
            with closing(sqlite3.connect(files.own_file(), timeout=0)) as database:
                database.execute("BEGIN EXCLUSIVE")
        finally:
            importer.kill()


@PAIR
def test_the_test_alert_flag_runs_the_alert_command_and_reports_its_failure(tmp_path):
    gputui("record", "--test-alert", "--on-alert", f"sh -c 'echo $GPUTUI_EVENT_CODE > {tmp_path}/code'")
    assert (tmp_path / "code").read_text() == "test\n" and not files.existing()
    assert "status 1" in gputui("record", "--test-alert", "--on-alert", "false", status=1).stderr
    assert "no alert command" in gputui("record", "--test-alert", status=2).stderr


@PAIR
def test_usage_and_events_combine_the_histories_of_many_hosts(tmp_path):
    with running("record", "--interval", 0.2):
        eventually(lambda: gputui("usage", status=None).stdout.count("\n") > 1)
    real = f'exec {GPUTUI} "$@"'
    flag = stand_in(tmp_path, a=real, b=real, new=f"XDG_STATE_HOME={tmp_path} {real}")
    done = gputui("usage", "--by", "host", "--csv", "--since", "1h", *flag, status=3)
    assert [row["host"] for row in csv.DictReader(done.stdout.splitlines())] == ["a", "b"]
    assert "new: there is no history yet" in done.stderr
    assert [line.split()[3] for line in gputui("events", "--host", "a,b").stdout.splitlines()] == ["a:", "b:"]


@PAIR
def test_flags_for_a_running_recorder_are_refused_unless_it_follows_them_and_the_advice_works():
    def follow(done):
        gputui(*re.search("`gputui (.*?)`", done.stderr)[1].split())
        assert not files.recorder(files.SYSTEM_FILE)

    start = ["record", "--system", "--detach", "--on-alert"]
    follow(gputui(*start, "true"))
    gputui(*start, "true", "--interval", 0.2)
    assert "already" in gputui(*start, "true", "--interval", 0.2).stderr
    assert "does nothing" in gputui("record", "--status", "--on-alert", "true", status=2).stderr
    refusal = gputui(*start, "false", "--commands", status=2)
    assert "--commands and --on-alert" in refusal.stderr
    follow(refusal)


@PAIR
def test_the_recorder_goes_on_while_another_process_keeps_its_read_lock():
    def last():
        histories = json.loads(gputui("record", "--system", "--status", "--json", status=None).stdout)["histories"]
        return histories and histories[0]["last"]

    with running("record", "--system", "--interval", 0.2):
        eventually(last)
        with closing(sqlite3.connect(files.SYSTEM_FILE, timeout=60, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            (seen_ms,) = reader.execute("SELECT max(end_ms) FROM covered").fetchone()
            eventually(lambda: (stamp := last()) and time_ms(stamp) > seen_ms)
        assert as_json("usage", under=as_user(65534))["rows"]


@PAIR
def test_partial_results_have_status_3_and_a_bare_last_day_is_included(tmp_path):
    start_s = clock.epoch_s("2026-01-31T12:00:00")
    snapshots = (
        replace(snapshot(card()), host=SYSTEM.host_name(), time=clock.timestamp(start_s + n)) for n in range(9)
    )
    gputui("record", "--import", recording(tmp_path / "file", snapshots))
    day = "2026-01-31"
    assert as_json("usage", "--since", day, "--until", day)["rows"]
    write(files.SYSTEM_FILE, "no database" * 100)
    for hosts in ([], stand_in(tmp_path, a=f'exec {GPUTUI} "$@"')):
        for words in (["usage", "--csv"], ["usage"], ["events"]):
            assert "is damaged" in gputui(*words, *hosts, status=3).stderr
        assert as_json("usage", *hosts, status=3)["left_out"] and as_json("events", *hosts, status=3)["left_out"]
