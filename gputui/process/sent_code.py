"""Runs gputui on a host that has no install, from a zip archive that another gputui sends over SSH.

The other gputui sends this file first, and calls `receive_and_run`. So this file may import only the standard library.
The code runs from a file that has no name, so nothing of it can be left behind or swapped. A copy is kept in the user's
cache folder, only so that the archive need not be sent again.
"""

import errno
import os
import sys
from typing import IO, Any, NoReturn

NEEDS_ARCHIVE, RECEIVING = "gputui:needs-archive", "gputui:receiving"  # lines that this file prints for the sender
CHUNK_BYTES, PROGRESS_EVERY_S = 16384, 2
OWN_DESCRIPTORS = "/proc/self/fd/"
IS_ACTIVE = __name__ != "__main__" and __file__.startswith(OWN_DESCRIPTORS)  # whether this gputui is sent code
# Every child process must inherit the archive's descriptor.
DESCRIPTORS = (int(__file__.split("/")[4]),) if IS_ACTIVE else ()
PYTHON_FLAGS = ("-I", "-S")  # packages and variables on the host must not affect the sent code
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
CHANGING_EVENTS = {"os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.chmod", "os.chown", "os.utime", "os.symlink"}


def _refuse_changes(event: str, arguments: tuple[Any, ...]) -> None:
    """Make gputui's own folders look read-only. This is an audit hook, so it sees every file operation."""
    if event == "sqlite3.connect":
        is_change = "mode=ro" not in str(arguments[0])
    else:
        is_change = event in CHANGING_EVENTS or (event == "open" and arguments[2] & WRITING_FLAGS)
    # Making a folder starts with its parents. gputui's temporary folders have names such as gputui-icd-1234.
    if is_change and (
        "/gputui/" in f"{arguments[0]}/" or (event == "os.mkdir" and "/gputui-" not in str(arguments[0]))
    ):
        raise OSError(errno.EROFS, "gputui is not installed on this host, and so stores nothing here")


def prepare_process() -> None:
    """Keep this process from changing anything that gputui stores, and speed up its imports."""
    from zipimport import zipimporter

    class Importer(zipimporter):
        def get_filename(self, fullname: str) -> str:
            """Return a module's path. The base class compiles the module for that, which doubles the start-up time."""
            stem = os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2])
            return f"{stem}/__init__.py" if self.is_package(fullname) else f"{stem}.py"

    sys.path_hooks.insert(0, Importer)
    sys.path_importer_cache.clear()
    sys.addaudithook(_refuse_changes)


def _cache_file() -> str:
    folder = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(folder if os.path.isabs(folder) else os.path.expanduser("~/.cache"), "gputui", "sent-code.zip")


def _read_cache(size: int) -> bytes:
    if not os.path.isfile(path := _cache_file()):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(size + 1)
    except OSError:
        return b""


def _write_cache(archive: bytes) -> None:
    """Save the archive if possible. A copy that is cut short does no harm, since every use checks the hash."""
    from contextlib import suppress

    with suppress(OSError):
        os.makedirs(os.path.dirname(path := _cache_file()), 0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            os.remove(path)
        with open(path, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(archive)


def _download(size: int) -> bytes:
    """Ask the sender for the archive. On a slow link, keep telling the sender that it is arriving."""
    import time

    print(NEEDS_ARCHIVE, flush=True)
    archive, reported_at = b"", time.monotonic()
    while chunk := sys.stdin.buffer.read(min(CHUNK_BYTES, size - len(archive))):
        archive += chunk
        if time.monotonic() - reported_at > PROGRESS_EVERY_S:
            reported_at = time.monotonic()
            print(RECEIVING, flush=True)
    return archive


def _fail(message: str) -> NoReturn:
    print(f"gputui: {message}", file=sys.stderr)
    sys.exit(3)


def _unnamed_file(data: bytes) -> IO[bytes]:
    """Return a temporary file that holds the data. On a GPU rig, either of the two folders may well be full."""
    import tempfile

    for folder in ("/dev/shm", None):
        try:
            file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
            if file.write(data) == len(data):
                return file
        except OSError:
            continue
    _fail("neither /dev/shm nor the temporary folder of that host has room for gputui's code")


def receive_and_run(sha256: str, size: int) -> None:
    """Get the archive that has this hash, and run the gputui command in `sys.argv` from it."""
    import hashlib

    if not os.path.isdir(OWN_DESCRIPTORS):
        sys.exit(127)  # only Linux can run the sent code, so the sender asks for an install
    if hashlib.sha256(archive := _read_cache(size)).hexdigest() != sha256:
        if hashlib.sha256(archive := _download(size)).hexdigest() != sha256:
            _fail("the code that was sent to the host arrived damaged")
        _write_cache(archive)
    file = _unnamed_file(archive)
    sys.path[:] = [*filter(None, sys.path), f"{OWN_DESCRIPTORS}{file.fileno()}"]
    prepare_process()
    from importlib import import_module

    import_module("gputui.cli.main").main()
