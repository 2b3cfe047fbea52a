"""Versioned JSON files that survive crashes, power cuts and concurrent writers.

An unreadable file is an error, and is never treated as missing.
"""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from gputui.base.errors import GputuiError, UnknownError, cause_of
from gputui.model import codec
from gputui.store import paths
from gputui.system import SYSTEM

T = TypeVar("T")
FORMAT_VERSION = 1
MAX_FILE_BYTES = 16 * 2**20
LOCK_TIMEOUT_S = 10


class reading:  # a class, because @contextmanager is slow with exceptions, and most files are missing at every snapshot
    """A context manager that suppresses the error for a missing file, and turns other OS errors into UnknownError."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, OSError):
            return False
        path, nearest = self._path, os.fspath(self._path)
        if not isinstance(error, FileNotFoundError):
            raise UnknownError(f"cannot read {path}: {cause_of(error)}") from None
        while not os.access(nearest, os.F_OK) and nearest != (above := os.path.dirname(nearest)):
            if os.path.islink(nearest):
                target = os.readlink(nearest)
                raise UnknownError(f"cannot read {path}: {nearest} is a link to {target}, which is not there") from None
            nearest = above
        return True


def load(path: Path, kind: type[T], key: str) -> T | None:
    """Return the value stored under `key`, or None if the file does not exist. A damaged file raises GputuiError."""
    with reading(path):
        return parse(path, SYSTEM.retry_on_sharing_violation(lambda: _content(path)), kind, key)
    return None


def _content(path: Path) -> bytes:
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | SYSTEM.safe_open_flags)) as file:
        return file.read(MAX_FILE_BYTES)


def parse(path: Path, data: bytes, kind: type[T], key: str) -> T:
    try:
        document = json.loads(data)
        if (version := document["version"]) == FORMAT_VERSION:
            return codec.decode(kind, document[key])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise GputuiError(f"{path} is damaged ({cause}). gputui has not changed it; fix it or move it away") from None
    raise GputuiError(
        f"{path} has format version {version!r}, but this gputui reads only version {FORMAT_VERSION}; upgrade gputui"
    )


def as_text(key: str, value: Any) -> str:
    return json.dumps({"version": FORMAT_VERSION, key: codec.encode(value)}, indent=1) + "\n"


def save(path: Path, key: str, value: Any, *, flush: bool = True) -> None:
    write_atomically(path, as_text(key, value), flush=flush)


def changed_ns(path: Path) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_mtime_ns
    return None


class ChangeWatch:
    def __init__(self) -> None:
        self._changed_ns: dict[Path, int] = {}

    def has_changed(self, path: Path, known_ns: int | None = None) -> bool:
        """Return whether the file's mtime differs both from `known_ns` and from its mtime at the previous call."""
        if (now_ns := changed_ns(path)) is None:
            return False
        before_ns, self._changed_ns[path] = self._changed_ns.get(path, known_ns), now_ns
        return now_ns not in (before_ns, known_ns)


def is_disk_full(folder: Path) -> bool:
    """Return whether the folder's disk is full.

    Commands check this to explain a stuck background process, which cannot log the cause on a full disk.
    """
    from shutil import disk_usage

    with suppress(OSError):
        return (usage := disk_usage(folder)).free == 0 < usage.total
    return False


def report_path(text: str) -> Path:
    """Return the path for a report. Raise if it cannot be written, so that the error comes before a long test."""
    path = Path(os.path.expanduser(text))
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise GputuiError(f"cannot write the report to {path}; choose a file in a folder that you can write to")
    return path


def write_report(path: Path, page: str, status: int | None = None) -> None:
    """Write a report. If that fails, raise an error that has `status` as its exit status."""
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise GputuiError(f"cannot write {path}: {cause_of(error)}", status) from None


def names_in(folder: Path) -> list[str]:
    with reading(folder):
        return sorted(os.listdir(folder))
    return []


def write_atomically(
    path: Path, text: str, *, mode: int = 0o644, mtime_from: Path | None = None, flush: bool = True
) -> None:
    """Replace the file in one step, copying the modification time of `mtime_from` if that is given.

    Without `flush` this is many times faster, but a power cut can leave the file empty.
    """
    path = path.resolve()  # write to a link's target, so that a link into a dotfiles folder stays a link
    temporary = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    with writing(path):
        try:
            with temporary.open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                if flush:
                    os.fsync(file.fileno())
            temporary.chmod(mode)
            if mtime_from:
                with suppress(OSError):
                    os.utime(temporary, ns=(0, mtime_from.stat().st_mtime_ns))
            SYSTEM.give_to_folder_owner(temporary)
            rename(temporary, path)
        finally:
            with suppress(OSError):
                temporary.unlink()
        if flush:
            SYSTEM.sync_folder(path.parent)  # otherwise a power cut could undo the rename


def delete(path: Path) -> None:
    """Delete the file if it exists. On Windows this waits for its readers, who would make the deletion fail."""
    SYSTEM.retry_on_sharing_violation(lambda: path.unlink(missing_ok=True))


def rename(path: Path, target: Path) -> None:
    """Rename the file, replacing any file at `target`. On Windows this waits for the readers of both."""
    SYSTEM.retry_on_sharing_violation(lambda: path.replace(target))


def make_folder(folder: Path) -> None:
    if folder.is_dir():
        return
    make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    SYSTEM.give_to_folder_owner(folder)
    if folder.is_relative_to("/etc"):  # root's umask must not hide a system file from its readers
        folder.chmod(0o755)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Create the file's folder, and turn any OSError in the block into a GputuiError that names the file."""
    if path.is_relative_to(paths.NO_HOME):
        raise GputuiError("this user has no home folder for gputui's files; set HOME or XDG_STATE_HOME")
    try:
        make_folder(path.parent)
        yield
    except OSError as error:
        hint = "; this needs root" if isinstance(error, PermissionError) and path.is_relative_to("/etc") else ""
        raise GputuiError(f"cannot write {path}: {cause_of(error)}{hint}") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the file's lock during the block, so that no other process writes during a read-modify-write."""
    lock_path = path.with_name(f".{path.name}.lock")
    with writing(path):
        if lock_path.exists() and not os.access(lock_path, os.R_OK | os.W_OK):
            lock_path.unlink()  # version 1.0.0 could leave a root-owned lock file after sudo
        descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        with writing(path):
            SYSTEM.give_to_folder_owner(lock_path)
            if not (SYSTEM.lock(descriptor, wait=False) or _wait_for_lock(descriptor)):
                raise GputuiError(
                    f"another gputui process has had {path} locked for {LOCK_TIMEOUT_S} s; "
                    "if that process is suspended, resume or end it"
                )
        yield
    finally:
        os.close(descriptor)


def _wait_for_lock(descriptor: int) -> bool:
    """Wait for the file lock, and return whether it was taken before the timeout.

    A blocking lock call has no timeout, so a thread makes the call on a duplicate descriptor. If the thread gets the
    lock too late, closing the duplicate releases it.
    """
    copy, taken = os.dup(descriptor), threading.Event()

    def wait() -> None:
        try:
            with suppress(OSError):
                SYSTEM.lock(copy, wait=True)
                taken.set()
        finally:
            os.close(copy)

    threading.Thread(target=wait, daemon=True).start()
    return taken.wait(LOCK_TIMEOUT_S)
