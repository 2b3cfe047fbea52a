"""Small files that all users of a machine share. Any user can write them, so readers must not trust them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from gputui.base.errors import GputuiError
from gputui.base.records import Frozen
from gputui.store import storage
from gputui.system import SYSTEM

T = TypeVar("T")
MAX_FILE_BYTES, MAX_FILES_PER_USER = 2**18, 1024
STALE_AFTER_S = 60


class SharedFile(Frozen, Generic[T]):
    path: Path
    uid: int  # the file's owner, which other users cannot forge
    changed_s: float
    value: T


def _files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    counts: dict[int, int] = {}
    # Another user could have planted a link that leads anywhere.
    if not os.path.isdir(folder) or os.path.islink(folder) or os.path.islink(os.path.dirname(folder)):
        return
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            with suppress(OSError):
                if not entry.name.startswith(".") and entry.is_file(follow_symlinks=False):
                    status = entry.stat(follow_symlinks=False)
                    counts[status.st_uid] = counts.get(status.st_uid, 0) + 1
                    if counts[status.st_uid] <= MAX_FILES_PER_USER:
                        yield Path(entry), status


def _open(path: Path) -> Any:
    return open(os.open(path, os.O_RDONLY | SYSTEM.safe_open_flags), "rb")


@lru_cache(maxsize=64)  # waiting processes read the same files ten times a second
def _parse_cached(data: bytes, kind: Any, key: str) -> Any:
    return storage.parse(Path(key), data, kind, key)


def read(folders: list[Path], kind: type[T], key: str, *, only_locked: bool) -> list[SharedFile[T]]:
    """Return the valid files in the folders, with their parsed values.

    With `only_locked`, unlocked files are skipped, which leaves out the files of processes that have ended.
    """
    found = []
    for path, status in (pair for folder in folders for pair in _files(folder)):
        with suppress(OSError, GputuiError), _open(path) as file:
            if not only_locked or SYSTEM.is_locked(file.fileno()):
                value = _parse_cached(file.read(MAX_FILE_BYTES), cast(Any, kind), key)
                found.append(SharedFile(path, status.st_uid, status.st_mtime, value))
    return found


def remove_stale(folders: list[Path], *, after_s: float = STALE_AFTER_S) -> None:
    """Remove this user's files that are unlocked and at least `after_s` seconds old."""
    for path, status in (pair for folder in folders for pair in _files(folder)):
        is_own = status.st_uid == SYSTEM.user_id() and re.fullmatch(r"[0-9a-f]{16}\.json", path.name)
        if is_own and abs(time.time() - status.st_mtime) >= after_s:
            with suppress(OSError), _open(path) as file:
                if not SYSTEM.is_locked(file.fileno()):
                    path.unlink()


def new_name() -> str:
    return f"{os.urandom(8).hex()}.json"


def overwrite(path: Path, text: str) -> None:
    """Overwrite a file in place, so that it stays locked. The new text must be at least as long as the old."""
    with open(os.open(path, os.O_WRONLY | SYSTEM.safe_open_flags), "wb", buffering=0) as file:
        if os.path.samestat(os.fstat(file.fileno()), path.lstat()):  # a mismatch means that the path is now a link
            file.write(text.encode())


def write(path: Path, key: str, value: Any, *, flush: bool = False) -> int:
    """Write a locked file atomically, and return the descriptor that holds the lock.

    Raises OSError. A symbolic link at `path` is replaced instead of followed.
    """
    temporary = path.with_name(f".{new_name()}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        SYSTEM.lock(descriptor, wait=False)
        with open(descriptor, "w", closefd=False) as file:
            file.write(storage.as_text(key, value))
        SYSTEM.make_world_readable(descriptor)
        if flush:
            os.fsync(descriptor)
        temporary.rename(path)
        if flush:
            SYSTEM.sync_folder(path.parent)
    except OSError:
        os.close(descriptor)
        temporary.unlink(missing_ok=True)
        raise
    return descriptor
