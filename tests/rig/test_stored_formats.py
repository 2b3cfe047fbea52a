"""Files that version 1 wrote. They are never edited: every later release must read them without loss."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import NVIDIA, ROOT, as_json, devices, gputui, includes, rig_of

from gputui.base import clock
from gputui.feeds.history_playback import HistoryPlayback
from gputui.feeds.recording import Recording
from gputui.history import options, usage
from gputui.history.archive import Archive, Period
from gputui.jobs import pending, schedulers
from gputui.jobs.catalog import Catalog
from gputui.model import codec
from gputui.monitor import sent_alerts
from gputui.process.identity import ProcessId
from gputui.render import theme
from gputui.store import (
    card_files,
    claims,
    config,
    fault_records,
    machine,
    paths,
    preferences,
    queue_entries,
    reservations,
    storage,
)

STORED = ROOT / "tests/stored/v1"
JOBS = ROOT / "tests/stored/jobs-v1"
RADEON = "0000:02:00.0"


@rig_of("rtx4090", "fiji")
def test_the_stored_state_folder_is_read():
    shutil.copytree(STORED / "state", paths.state_dir())
    rows = devices("--no-opencl")
    assert (rows[NVIDIA]["label"], rows[NVIDIA]["last_stress"]["verdict"]) == ("trainer", "pass")
    assert (rows[RADEON]["mask"]["strength"], rows[RADEON]["mask"]["reason"]) == ("hard", "fan died")
    assert card_files.benchmarks().entries()[0][1]["fp32_flop_per_s"] > 0
    assert [card.id for card, _ in card_files.last_seen("rig").entries()] == [NVIDIA, RADEON]
    (job,) = as_json("jobs")["jobs"]
    assert (job["command"], job["status"], gputui("jobs", "log", 1).stdout) == (["echo", "a b"], 0, "a b\n")
    assert as_json("stress", "--show")["devices"][0]["tests"]["memory"]["status"] == "passed"


@rig_of("rtx4090", "fiji")
def test_the_stored_quarantine_rule_is_read_and_can_be_undone():
    shutil.copytree(STORED / "rules.d", paths.UDEV_RULES, dirs_exist_ok=True)
    assert devices("--no-opencl")[RADEON]["mask"]["strength"] == "quarantine"
    assert "Removed" in gputui("quarantine", 1, "--undo").stdout


def test_the_stored_config_is_read(monkeypatch):
    monkeypatch.setenv("GPUTUI_CONFIG", str(STORED / "config.toml"))
    settings = config.load()
    assert (settings.interval_s, settings.host_groups, settings.probe_s) == (2, {"lab": ("rig1", "rig2")}, 15)
    assert (settings.alert_command, settings.alerts_ignored) == (("notify", "a b"), ("xid",))


def test_the_stored_dashboard_preferences_are_read(monkeypatch):
    monkeypatch.setattr(preferences, "path", lambda: ROOT / "tests/stored/dashboard-v1/dashboard.json")
    kept = preferences.load()
    assert (kept.card_order, kept.process_order) == (("temperature", True), ("cpu", False))
    assert (kept.card_columns, kept.process_columns) == ({"fan": False}, {"origin": True})
    assert (kept.groups_by_user, kept.graph, kept.range_s, kept.theme) == (True, "power", 900, "light")


def test_the_stored_theme_is_read():
    assert theme.load(str(STORED / "theme.toml")).colours["accent"] == (255, 136, 0)


def test_the_stored_recording_is_read():
    recording = Recording(STORED / "recording.jsonl")
    assert recording.last.start > 0
    assert [(card.name, card.temperature_c) for card in recording.last.snapshot.cards][:1] == [
        ("NVIDIA GeForce RTX 4090", 63)
    ]


def test_the_stored_history_is_read(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "history.sqlite")) as file:
        file.executescript((ROOT / "tests/stored/history-v1/history.sql").read_text())
    (event,) = (archive := Archive([path])).events(Period())
    start_frame = HistoryPlayback(archive, clock.epoch_s(event.time)).start_frame.snapshot
    assert [process.user for process in start_frame.devices[0].processes] == [
        "first",
        "second",
    ] and start_frame.events == (event,)
    rows = usage.summarize(archive, None, None, "user").rows
    assert [round(row.energy_kwh * 3.6e6) for row in rows] == [9000, 3000, 600]


@rig_of("rtx4090")
def test_a_stored_batch_that_has_partly_run_is_read_and_can_continue():
    shutil.copytree(ROOT / "tests/stored/queue-v1", paths.state_dir())
    done, *waiting = sorted(as_json("jobs")["jobs"], key=lambda job: job["id"])
    assert (done["status"], done["attempts"], done["summary"]["devices"][0]["explanation"]["cause"]) == (0, 1, "idle")
    assert [(job["state"], job["command"]) for job in waiting] == [
        ("waiting", ["sleep", "60"]),
        ("waiting", ["echo", "a b"]),
    ]
    submission = Catalog().get(3).submission
    (env,) = filter(None, Catalog().collect(lambda tables: [tables.environment(submission)]))
    assert (submission.request.retries, submission.request.time_limit_s, env["PATH"]) == (2, 600, "/usr/bin:/bin")
    gputui("jobs", "retry", 3)
    gputui("jobs", "stop", 2, status=None)
    gputui("jobs", "wait", 3)
    assert "\na b\n" in gputui("jobs", "log", 3).stdout
    assert gputui("run", "--detach", "--", "true").stdout == "4\n"


@rig_of("rtx4090")
def test_the_stored_job_database_is_read():
    shutil.copytree(JOBS / "state", paths.state_dir())
    with closing(sqlite3.connect(paths.state_dir() / "queue/rig.sqlite")) as file:
        file.executescript((JOBS / "rig.sql").read_text())
    listed = as_json("jobs", "show", "all")["jobs"]
    assert includes(listed, json.loads((JOBS / "expected.json").read_text()))
    with Catalog().others[0].read() as tables:
        assert tables.environment(tables.get(1).submission)["SEED"] == "7"
    assert gputui("run", "--detach", "--", "true").stdout == "8\n"  # job 7 was removed


@pytest.mark.parametrize(
    ("name", "kind", "key"),
    [
        ("claim", claims.ClaimFile, "note"),
        ("tickets", queue_entries.QueueEntries, "tickets"),
        ("turns", queue_entries.Starts, "turns"),
        ("reservation", reservations.Reservation, "reservation"),
        ("ending", reservations.Cancellation, "ending"),
        ("runner", ProcessId, "runner"),
        ("recorder", ProcessId, "recorder"),
        ("disk", int, "disk"),
    ],
)
def test_a_stored_lock_or_record_file_loses_nothing(name, kind, key):
    path = ROOT / f"tests/stored/notes-v1/{name}.json"
    assert includes(codec.encode(storage.load(path, kind, key)), json.loads(path.read_text())[key])


@pytest.mark.parametrize(
    ("name", "kind", "key"),
    [
        ("state/machines/rig", machine.Machine, "machine"),
        ("scheduler", schedulers.SchedulerInfo, "scheduler"),
        ("pending", list[pending.PendingChange], "changes"),
    ],
)
def test_the_files_beside_the_job_database_lose_nothing(name, kind, key):
    path = JOBS / f"{name}.json"
    assert includes(codec.encode(storage.load(path, kind, key)), json.loads(path.read_text())[key])


@pytest.mark.parametrize(("key", "kind"), [("options", options.StoredOptions), ("machine", machine.Machine)])
def test_the_files_beside_the_history_lose_nothing(key, kind):
    path = ROOT / f"tests/stored/recorder-v1/{key}.json"
    assert includes(codec.encode(storage.load(path, kind, key)), json.loads(path.read_text())[key])


def test_the_stored_list_of_sent_alerts_loses_nothing():
    path = ROOT / "tests/stored/alerts-v1/alerts.json"
    assert includes(codec.encode(sent_alerts.load(path)), json.loads(path.read_text())["alerts"])


@rig_of(
    {"model": "fiji", "address": "0000:40:00.0"},
    {"model": "fiji", "address": "0000:40:02.0", "function_of": "0000:40:00.0", "via": ["0000:00:03.0"]},
)
def test_a_mask_stored_on_a_virtual_function_applies_to_its_card():
    shutil.copytree(ROOT / "tests/stored/virtual-function-v1", paths.state_dir())
    assert devices("--no-opencl")["0000:40:00.0"]["mask"]["reason"] == "broken"


@rig_of("rtx4090", "rtx4090")
def test_the_stored_shared_fault_records_are_read():
    shutil.copytree(folder := ROOT / "tests/stored/shared-faults-v1", "/var/tmp/gputui/faults")
    for path in folder.iterdir():
        assert includes(
            codec.encode(storage.load(path, fault_records.FaultRecord, "record")),
            json.loads(path.read_text())["record"],
        )
    found = [[problem["code"] for problem in row["problems"]] for row in devices("--no-opencl").values()]
    assert found == [["gpu-hangs"], ["stress-failed"]]  # a later record ends the first card's failure
