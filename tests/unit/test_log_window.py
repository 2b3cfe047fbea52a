"""Reading and searching parts of a log."""

import random
from io import BytesIO

import pytest

from gputui.jobs import log_window


class CountingLog(BytesIO):
    read_bytes = 0

    def read(self, size=-1):
        self.read_bytes += len(data := super().read(size))
        return data


def texts(window):
    return [line.text for line in window.lines]


def test_lines_look_as_in_a_terminal():
    log = BytesIO(b"\x1b[31mred\x1b[0m\r\n10%\r90%\r\n\ta\xff\x07\nno end")
    first, bar, odd, last = texts(log_window.read(log, None))
    assert (first, bar, last) == ("red", "90%", "no end") and odd.startswith("        a") and odd.isprintable()
    assert log_window.read(BytesIO(), None).lines == []


@pytest.mark.parametrize("around", [None, 0, 8 * 500_000])
def test_a_window_reads_little_of_a_long_log(around):
    log = CountingLog(b"".join(b"%07d\n" % number for number in range(10**6)))
    window = log_window.read(log, around)
    assert log.read_bytes <= 2 * log_window.BYTES_PER_SIDE and window.is_at_end == (around is None)
    assert all(int(text) * 8 == offset for offset, text in window.lines)
    assert (8 * 999_999 if around is None else around) in dict(window.lines)


def test_a_progress_bar_without_any_line_feed_shows_its_latest_state(tmp_path):
    (path := tmp_path / "log").write_bytes(b"".join(b"\rstep %d" % step for step in range(200_000)))
    assert log_window.last_line(path) == "step 199999" and log_window.last_line(tmp_path / "missing") == ""


@pytest.mark.parametrize("seed", range(5))
def test_a_search_visits_every_matching_line_once_in_each_direction(monkeypatch, seed):
    monkeypatch.setattr(log_window, "SEARCH_CHUNK_BYTES", 16)
    lines = random.Random(seed).choices([b"loss NaN\n", b"nan nan\n", b"fine\n", b"\n", b"na\n", b"n\n"], k=60)
    expected = [len(b"".join(lines[:at])) for at, line in enumerate(lines) if b"nan" in line.lower()]
    log = BytesIO(b"".join(lines))

    def visit(at, step):
        return [] if (at := log_window.find(log, "NAN", at, step, lambda: True)) is None else [at, *visit(at, step)]

    assert visit(None, -1) == expected[::-1] and visit(expected[0], 1) == expected[1:]
    assert log_window.find(log, "nan", None, -1, lambda: False) is None
