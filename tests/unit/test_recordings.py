"""Recordings, whole and damaged."""

import pytest
from support import card, recording, snapshot, write

from gputui.base.errors import GputuiError
from gputui.feeds.recording import Recording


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
def test_a_damaged_line_does_not_affect_the_other_lines(damage, left, tmp_path):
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
def test_a_file_that_is_not_a_recording_is_refused(content, cause, tmp_path):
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


@pytest.mark.parametrize("back_s", [3600, 250])
def test_moving_and_seeking_work_on_both_sides_of_a_clock_that_was_set_back(tmp_path, back_s):
    def second_of(frame):
        return frame.time_s - 1_800_000_000

    seconds = [*range(100), *range(100 - back_s, 200 - back_s)]
    file = Recording(recording(tmp_path / "file", (snapshot(card(), at_s=at) for at in seconds)))
    assert [second_of(file.moved(file.first, by)) for by in (0.5, 1, 60, 1000)] == [0, 1, 60, 99]
    assert [second_of(file.moved(file.last, -by)) for by in (0.5, 60, 1000)] == [198 - back_s, 139 - back_s, 99]
    assert [second_of(file.at_time(1_800_000_000 + at)) for at in seconds[::9]] == seconds[::9]
    assert [file.at_position(offset) for offset in (-1, 5, 10**9)] == [file.first, file.first, file.last]
