"""The history in the dashboard, in a real pty."""

import time

from support import GPUTUI, card, eventually, gputui, recording, rig_of, snapshot
from support.terminal import Terminal

from gputui.base import clock
from gputui.history import files
from gputui.model.readings import Process
from gputui.model.snapshot import Event
from gputui.store import card_files
from gputui.system import SYSTEM

ONE = rig_of("rtx4090")


def last_hours(path):
    """Write a recording in which a job ran until an hour ago, and its card was too hot two hours ago."""
    host, now_s, snapshots = SYSTEM.host_name(), int(time.time()), []
    for ago_s in range(3 * 3600, 3599, -60):
        stamp, is_hot = clock.timestamp(now_s - ago_s), ago_s == 7200
        facts = {"utilization_percent": 90, "power_w": 400, "temperature_c": 97 if is_hot else 71}
        busy = card(processes=(Process(4242, "nightjob", "nobody", 2**26),), **facts)
        events = (Event(stamp, host, busy.id, "too-hot", "error", "it reached 97"),) * is_hot
        snapshots.append(snapshot(busy, host=host, time=stamp, events=events))
    return recording(path, snapshots)


@ONE
def test_an_event_opens_the_read_only_history_at_its_time(tmp_path):
    gputui("record", "--import", last_hours(tmp_path / "night.jsonl"))
    with Terminal(GPUTUI, "--no-opencl") as terminal:
        terminal.wait_for("40°C")
        terminal.type(" e")  # a selection must not keep Esc from returning to now
        terminal.wait_for("it reached 97")
        terminal.type("\r")
        terminal.wait_for(r"(?s)PAST.*97°C.*nightjob")
        terminal.type("m")
        terminal.wait_for("while you view the history")
        terminal.type("@3/4\r")
        terminal.wait_for("could mean 4 March")
        terminal.type("\x159d\r")
        terminal.wait_for(r"(?s)has nothing from.*When: 9d")
        terminal.type("\x1590m\r")
        terminal.wait_for(r"(?s)PAST.*71°C.*nightjob")
        terminal.type("\x1b")
        terminal.wait_for(r"ok +free +40°C")
        terminal.type("U")
        terminal.wait_for(r"nobody +2\.00 +1\.80 +0\.80")
        terminal.type("u")
        terminal.wait_for(r"4090 +0000:01:00.0 +2\.00")
    assert not card_files.masks().entries()
    with Terminal(GPUTUI, "--at", "30m") as terminal:
        terminal.wait_for(r"(?s)last before a gap.*nightjob")


@ONE
def test_without_a_history_the_usage_page_offers_a_key_that_starts_recording():
    with Terminal(GPUTUI, "--no-opencl") as terminal:
        terminal.wait_for("40°C")
        terminal.type("U")
        terminal.wait_for("Press H to start")
        terminal.type("H")
        eventually(lambda: terminal.pump(0.1) or files.recorder(files.own_file()))
        terminal.type("q")
        assert terminal.exit_status() == 0
    gputui("record", "--status")
    gputui("record", "--stop")
