"""Frees a history file from a reader that holds its lock for too long, such as a command that was suspended.

Without WAL, SQLite writes only while nobody reads, and a lock cannot be taken from its holder. But a lock belongs to a
file and not to its name. So the writer gives the name to a copy, and the reader finishes with the old file.
"""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from gputui.base.errors import UnknownError, cause_of
from gputui.store import sqlite
from gputui.system import SYSTEM


def replace_with_copy(path: Path, format: sqlite.DatabaseFormat) -> None:
    """Replace the file with an identical one that nobody has locked, or raise UnknownError.

    The write transaction keeps other writers out meanwhile. It changes nothing, so it does not wait for readers.
    """
    path = path.resolve()
    copy = path.with_name(f".{path.name}.copy")
    with (
        sqlite.connection(path, format, "rw", "IMMEDIATE"),
        sqlite.connection(path, format, "ro", "DEFERRED") as source,
    ):
        try:
            copy.unlink(missing_ok=True)
            if shutil.disk_usage(path.parent).free < (status := path.stat()).st_size:
                raise UnknownError(f"a reader has {path} locked, and the disk has no room for a copy")
            copy.touch(0o600)
            with closing(sqlite3.connect(copy)) as target:
                target.execute("PRAGMA journal_mode = OFF")
                source.backup(target)
            with suppress(OSError, AttributeError):  # only root may give a file away, and Windows has no chown
                shutil.chown(copy, status.st_uid, status.st_gid)
            shutil.copymode(path, copy)
            os.replace(copy, path)
            SYSTEM.sync_folder(path.parent)
        except OSError as error:
            raise UnknownError(f"a reader has {path} locked, and it cannot be replaced: {cause_of(error)}") from None
        finally:
            with suppress(OSError):
                copy.unlink()
