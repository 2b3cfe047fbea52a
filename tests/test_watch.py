import csv
import io
import json

import pytest
from support import NVIDIA, card, eventually, gputui, recording, rig, rig_of, running, set_nvml, snapshot, write

from gputui import config
from gputui.errors import GputuiError
from gputui.monitor.alerts import Alerts
from gputui.monitor.demo import demo_snapshot
from gputui.monitor.feeds import Feed, Update
from gputui.monitor.recording import Recording
from gputui.view.board import Board


@rig_of("rtx4090", "fiji")
def test_csv_cells_cannot_become_formulas():
    gputui("label", 0, '=cmd|"x"')
    rows = list(csv.DictReader(io.StringIO(gputui("watch", "--csv", "--count", 2, "--interval", 0.1).stdout)))
    assert len(rows) == 4
    assert (rows[0]["label"], rows[0]["temperature_c"], rows[0]["hotspot_c"]) == ('\'=cmd|"x"', "40", "")


@rig("hostile")
def test_it_ends_quietly_on_a_closed_pipe():
    with running("watch", "--interval", 0.1) as stream:
        assert len(json.loads(stream.stdout.readline())["devices"]) == 9
        stream.stdout.close()
        assert (stream.wait(30), stream.stderr.read()) == (0, "")


@rig_of("rtx4090")
def test_the_alert_command_gets_facts_in_variables_and_holds_up_nothing(tmp_path):
    gputui("label", 0, "$(touch pwned)")
    command = (
        f"sh -c 'echo \"$GPUTUI_EVENT_CODE $GPUTUI_EVENT_DEVICE $GPUTUI_EVENT_LABEL\" >> {tmp_path}/told; sleep 600'"
    )
    with running("watch", "--interval", 0.1, "--no-opencl", "--on-alert", command) as stream:
        stream.stdout.readline()
        set_nvml(NVIDIA, "all", "error 15")
        assert (
            eventually(lambda: (tmp_path / "told").exists() and (tmp_path / "told").read_text())
            == f"lost {NVIDIA} $(touch pwned)\n"
        )
        codes = [event["code"] for _ in range(20) for event in json.loads(stream.stdout.readline())["events"]]
    assert codes == ["lost"]


def test_nothing_is_kept_for_ever():
    alerts, board, feed = Alerts(config.load()), Board(1, 1), Feed()

    def kept_after(seconds):
        for second in seconds:
            board.take(0, Update(feed, alerts.annotate(demo_snapshot(second % 40, 1.8e9 + second))))
        return sum(len(values) for series in board.histories[0]._series.values() for values in series.values())

    assert kept_after(range(400)) == kept_after(range(400, 800)) == 6 * 6 * 300


def times(path):
    file, found = Recording(path), []
    frame = file.first
    while frame:
        found.append(frame.time_s - 1_800_000_000)
        frame = file.at_or_after(frame.end)
    assert file.last.time_s - 1_800_000_000 == found[-1]
    return found


@pytest.mark.parametrize(
    ("damage", "left"),
    [
        (lambda data: data[:-40], [0, 1]),
        (lambda data: data[:-40] + b"\0" * 500, [0, 1]),
        (lambda data: data[:-40] + data, [0, 1, 0, 1, 2]),
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"), [0, 1, 2]),
        (lambda data: b"nohup: ignoring input\n" + data, [0, 1, 2]),
    ],
)
def test_a_damaged_line_loses_nothing_else(damage, left, tmp_path):
    path = recording(tmp_path / "file", (snapshot(card(), at_s=at) for at in range(3)))
    assert times(write(path, damage(path.read_bytes()))) == left


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"time,host\n", "not JSON"),
        (b'{"a": 1}', "not a snapshot"),
        (b'{"schema": 2, "devices": []}', "schema"),
        (b"\xff" * 10**7, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_recording(content, cause, tmp_path):
    with pytest.raises(GputuiError, match=cause):
        Recording(write(tmp_path / "file", content))


def test_seeking_finds_the_last_frame_that_is_not_later(tmp_path):
    file = Recording(recording(tmp_path / "file", (snapshot(card(), at_s=2 * at) for at in range(50))))
    assert [file.at_time(1_800_000_000 + at).time_s - 1_800_000_000 for at in (-5, 0, 31, 98, 500)] == [
        0,
        0,
        30,
        98,
        98,
    ]
