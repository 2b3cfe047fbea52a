"""Fallback copies of files that must not be lost while the state folder is full, read-only or not mounted.

The copies are in a shared folder that is usually in memory, so they last until the machine restarts.
"""

import binascii
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from gputui.base.errors import GputuiError, UnknownError
from gputui.store import shared, storage
from gputui.store.mask_files import fallback_folder_name
from gputui.system import SYSTEM


def _prefix(folder: Path) -> str:
    return f"{binascii.crc32(os.fsencode(folder)):08x}-"


@lru_cache(maxsize=64)  # every snapshot calls this
def _copy_paths(path: Path) -> list[str]:
    return [f"{root}/{fallback_folder_name()}/{_prefix(path.parent)}{path.name}" for root in SYSTEM.shared_folders]


def find(path: Path) -> Path | None:
    """Return the path of this user's fallback copy of the file in /run/lock or /var/tmp, or None if there is none."""
    for copy in _copy_paths(path):
        with suppress(OSError):
            if os.access(copy, os.F_OK) and os.lstat(copy).st_uid == SYSTEM.user_id():  # any user may write there
                return Path(copy)
    return None


def newest(path: Path) -> Path:
    """Return the path to read: the fallback copy if there is one, unless the real file has been written since."""
    if (copy := find(path)) is None:
        return path
    with suppress(OSError):  # a copy is given its real file's mtime, so this never compares two different clocks
        if path.stat().st_mtime_ns != copy.stat().st_mtime_ns:
            return path
    return copy


def save(path: Path, key: str, value: Any) -> None:
    """Write a fallback copy of the file under /run/lock, or else under /var/tmp. Failures are ignored."""
    for folder in shared.writable_folders(fallback_folder_name(), private=True):
        copy = folder / f"{_prefix(path.parent)}{path.name}"
        with suppress(GputuiError):
            storage.write_atomically(copy, storage.as_text(key, value), mtime_from=path)
            return
        with suppress(OSError):
            copy.unlink()  # an outdated copy here would hide the newer copy in the next folder


def record_disk(path: Path, *, is_in_use: bool) -> None:
    """Record which disk the file is on, so that `check_disk` can detect an unmounted disk.

    If `is_in_use` is false, delete the record instead.
    """
    if not is_in_use:
        remove(path.with_suffix(".disk"))
        return
    with suppress(OSError):
        save(path.with_suffix(".disk"), "disk", path.stat().st_dev)


def check_disk(path: Path) -> None:
    """Raise UnknownError if the file is missing because its disk is no longer mounted.

    Without the record from `record_disk`, such a file would look as if it had never been written.
    """
    if not os.path.lexists(path) and (record := find(path.with_suffix(".disk"))):
        nearest = next(folder for folder in path.absolute().parents if os.path.exists(folder))
        if storage.load(record, int, "disk") not in (None, nearest.stat().st_dev):
            raise UnknownError(f"{path} was on a disk that is not mounted now. Mount it, or remove {record}")


def remove(path: Path) -> None:
    if copy := find(path):
        with suppress(OSError):
            copy.unlink()


def save_or_fall_back(path: Path, key: str, value: Any) -> None:
    """Save the file and remove its fallback copy. If saving fails, write a fallback copy and raise the error."""
    try:
        storage.save(path, key, value)
    except GputuiError:
        save(path, key, value)
        raise
    remove(path)


def names_in(folder: Path) -> list[str]:
    """Return the names of the folder's files that have a fallback copy."""
    names: list[str] = []
    for root in shared.places(fallback_folder_name()):
        with suppress(OSError):
            copies = (name.removeprefix(_prefix(folder)) for name in os.listdir(root))
            names += [name for name in copies if find(folder / name)]
    return names
