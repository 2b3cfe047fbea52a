"""Reads and searches a part of a job's log, in a time that does not depend on the log's size."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gputui.base.text import terminal_line

LINES_PER_SIDE, BYTES_PER_SIDE = 200, 2**18
# If lines are long, as those of progress bars are, more is read so as to fill a screen. A longer line is split.
MIN_LINE_COUNT, MAX_BYTES_PER_SIDE = 60, 2**22
MAX_LINE_BYTES = 2**12  # the rest of a line is not shown
REMARK_PREFIX = "gputui: "
SEARCH_CHUNK_BYTES = 2**20


class LogLine(NamedTuple):
    offset: int
    text: str


class LogWindow(NamedTuple):
    """The lines around one place in a log, or else its last lines."""

    lines: Sequence[LogLine] = ()
    size_bytes: int = 0
    is_at_end: bool = True  # `lines` includes the log's last line
    source: str = ""
    job: int | None = None


def _split(data: bytes, offset: int) -> list[tuple[int, bytes]]:
    lines = []
    for line in data.removesuffix(b"\n").split(b"\n") if data else ():
        lines.append((offset, line))
        offset += len(line) + 1
    return lines


def _text(line: bytes) -> str:
    return terminal_line(line.rstrip(b"\r").rpartition(b"\r")[2][:MAX_LINE_BYTES].decode(errors="replace"))


def read(log: BinaryIO, around: int | None) -> LogWindow:
    """Return the lines on each side of the line that starts at the offset `around`, or else the last lines."""
    window = _read(log, around, LINES_PER_SIDE, BYTES_PER_SIDE)
    is_too_short = len(window.lines) < MIN_LINE_COUNT * (2 if around else 1) and window.size_bytes > BYTES_PER_SIDE
    return _read(log, around, LINES_PER_SIDE, MAX_BYTES_PER_SIDE) if is_too_short else window


def _read(log: BinaryIO, around: int | None, line_count: int, budget: int) -> LogWindow:
    size = log.seek(0, os.SEEK_END)
    middle = size if around is None else min(around, size)
    start = log.seek(max(0, middle - budget))
    before = _split(log.read(middle - start), start)
    before = before[1:] if start and before[1:] else before  # the first may be the end of a line
    after = _split(data := log.read(min(budget, size - middle)), middle)
    is_whole = middle + len(data) == size
    after = after if is_whole or not after[1:] else after[:-1]
    lines = [LogLine(offset, _text(line)) for offset, line in (*before[-line_count:], *after[:line_count])]
    return LogWindow(lines, size, is_whole and len(after) <= line_count)


def last_line(path: Path) -> str:
    """Return the program's last line that is not blank, or "" if there is none near the end."""
    with suppress(OSError), path.open("rb") as log:
        texts = (line.text.strip() for line in reversed(_read(log, None, 10, MAX_LINE_BYTES).lines))
        return next((text for text in texts if text and not text.startswith(REMARK_PREFIX)), "")
    return ""


def _start_of_line(log: BinaryIO, offset: int) -> int:
    start = log.seek(max(0, offset - BYTES_PER_SIDE))
    at = log.read(offset - start).rfind(b"\n")
    return start + at + 1 if at >= 0 or not start else offset


def find(log: BinaryIO, text: str, line: int | None, step: int, is_wanted: Callable[[], bool]) -> int | None:
    """Return the offset of the nearest line with the text, in any case, before (-1) or after (1) the offset `line`.

    A `line` of None stands for the end. Return None if there is no such line, or once `is_wanted` returns False.
    """
    wanted, size = text.encode().lower(), log.seek(0, os.SEEK_END)
    at = size if line is None else min(line, size)
    if step > 0:
        at = log.seek(at) + len(log.readline(MAX_BYTES_PER_SIDE))
    while (at < size if step > 0 else at > 0) and is_wanted():
        start = log.seek(at if step > 0 else max(0, at - SEARCH_CHUNK_BYTES))
        end = at + SEARCH_CHUNK_BYTES if step > 0 else at
        chunk = log.read(end - start + len(wanted) - 1).lower()  # with an overlap, for a match across two chunks
        if (found := chunk.find(wanted) if step > 0 else chunk.rfind(wanted)) >= 0:
            return _start_of_line(log, start + found)
        at = end if step > 0 else start
    return None
