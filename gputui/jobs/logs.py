"""Reads and writes a job's log, which has the program's output and gputui's own messages."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from gputui.base.text import terminal_line
from gputui.jobs import files
from gputui.jobs.log_window import REMARK_PREFIX
from gputui.process import daemon
from gputui.system import SYSTEM

CHUNK_BYTES, MAX_ERROR_BYTES = 2**16, 2**19


def open_to_append(path: Path) -> BinaryIO:
    if not path.parent.is_dir():
        files.make_private(path.parent)
    log = SYSTEM.retry_on_sharing_violation(lambda: path.open("ab", buffering=0))  # `is_in_use` may have it open
    SYSTEM.give_to_folder_owner(path)
    return log


def start_relay(log: int) -> tuple["subprocess.Popen[bytes]", int] | None:
    """Start `cat` to copy a pipe to the log. Return the process and the pipe's write end, or None without `cat`.

    If a job wrote to the log directly, a `> /dev/stderr` would reopen and empty the file, and a full disk would crash
    the job. The copying process outlives gputui's, ignores a shutdown's SIGTERM, and ends when all writers close the
    pipe.
    """
    if not (SYSTEM.has_posix_shell and shutil.which("cat", path=os.defpath)):
        return None
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        command = ["/bin/sh", "-c", "trap '' HUP INT QUIT TERM; until cat; do sleep 1; done", daemon.MARKER]
        streams = {"stdin": pipe, "stdout": log, "stderr": subprocess.DEVNULL}
        return SYSTEM.start_session(command, env={"PATH": os.defpath}, cwd="/", **streams), writing


def remark(text: str) -> bytes:
    return f"{REMARK_PREFIX}{text}\n".encode(errors="replace")


def append(path: Path, text: str) -> None:
    """Append a message from gputui to the log. Errors are ignored, since the message may be about a failing disk."""
    with suppress(Exception), open_to_append(path) as log:
        log.write(remark(text))


def flush(path: Path) -> None:
    with suppress(OSError), path.open("r+b") as log:
        os.fsync(log.fileno())


def is_in_use(path: Path) -> bool:
    """Return whether the file is locked.

    Every process of a job inherits a lock on the job's log, even in a container.
    """
    with suppress(OSError), path.open("rb") as log:
        return SYSTEM.is_locked(log.fileno())
    return False


def output_of_attempt(path: Path, start: int) -> list[str]:
    """Return enough of an attempt's last lines to find its error, whose message may be very long."""
    return last_lines(path, start, MAX_ERROR_BYTES)


def start_of_tail(log: BinaryIO, line_count: int) -> int:
    """Return the offset of the last `line_count` lines, without reading the rest of the log."""
    end = size = log.seek(0, os.SEEK_END)
    while end and line_count:
        start = log.seek(max(0, end - CHUNK_BYTES))
        piece = log.read(end - start - (end == size))  # the last line may or may not have its line feed yet
        at = len(piece)
        while line_count and (at := piece.rfind(b"\n", 0, at)) >= 0:
            line_count -= 1
        end = start if line_count else start + at + 1
    return end


def last_lines(path: Path, start: int = 0, max_bytes: int = CHUNK_BYTES) -> list[str]:
    """Return the end of the log as a terminal would show it, where a progress bar overwrites itself.

    Nothing before the offset `start` is read.
    """
    with suppress(OSError), path.open("rb") as log:
        log.seek(max(start, path.stat().st_size - max_bytes))
        text = log.read(max_bytes).decode(errors="replace").rstrip()
        return [terminal_line(line) for line in text.split("\n") if text]
    return []
