"""Folders that all users of the machine can reach, such as /run/lock/gputui and /var/tmp/gputui."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from gputui.system import SYSTEM

OPEN_TO_ALL = 0o1777


@cache
def places(name: str) -> list[Path]:
    """Return the path of the named subfolder in each shared folder, whether or not it exists."""
    return [_path(root, name) for root in SYSTEM.shared_folders]


@cache  # every snapshot needs several, and building a Path takes longer than listing its folder
def _path(root: str, name: str) -> Path:
    return Path(root, name)


def writable_folders(name: str, *, private: bool) -> Iterator[Path]:
    """Yield the subfolder `name` of each machine-wide gputui folder, if this user can write there. Create it if needed.

    With `private`, the subfolder must belong to this user. A write may still fail because the disk is full.
    """
    for folder in places(name):
        with suppress(OSError):
            for part, mode in ((folder.parent, OPEN_TO_ALL), (folder, 0o700 if private else OPEN_TO_ALL)):
                with suppress(FileExistsError):
                    part.mkdir(0o700)
                    part.chmod(mode)
            if folder.parent.is_symlink() or folder.is_symlink():
                continue
            if folder.stat().st_uid == SYSTEM.user_id() if private else os.access(folder, os.W_OK):
                yield folder
