"""Transactions on a versioned SQLite file."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from gputui.base.errors import UnknownError

# Errors are told apart by type and text, because Python 3.10 does not give SQLite's error codes.
DAMAGE_TYPES = (sqlite3.DatabaseError, sqlite3.DataError, sqlite3.IntegrityError)
DAMAGE_TEXTS = ("no such ", "has no column", "values were supplied", "unsupported file format", "malformed")
Mode = Literal["ro", "rw", "rwc"]
Lock = Literal["DEFERRED", "IMMEDIATE", "EXCLUSIVE"]


class DatabaseFormat(NamedTuple):
    name: str  # what the file is, for messages
    application_id: int
    version: int
    schema: Sequence[str]
    busy_timeout_s: float
    write_lock: Lock = (
        "IMMEDIATE"  # with EXCLUSIVE, a writer waits for readers when it begins instead of when it commits
    )


class DamagedError(UnknownError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. gputui has not changed the file; move it away to start a new one")
        self.cause = cause


class EmptyError(UnknownError):
    """The file exists, but nothing has been written to it."""


class BusyError(UnknownError):
    """Another process has kept the file locked for longer than the format's timeout."""


def query_number(database: sqlite3.Connection, query: str, *values: object) -> int | None:
    """Return the first value of the query's first row, or None if there are no rows."""
    row = database.execute(query, values).fetchone()
    number: int | None = row[0] if row else None
    return number


def _translate_error(path: Path, error: sqlite3.Error, *, writes: bool) -> UnknownError:
    if type(error) in DAMAGE_TYPES or any(text in str(error) for text in DAMAGE_TEXTS):
        return DamagedError(f"{path} is damaged ({error})")
    if "database is locked" in str(error):
        return BusyError(f"cannot use {path}: {error}; if a gputui command is suspended, resume or end it")
    if "readonly database" in str(error) and not writes:
        return UnknownError(f"{path} has an interrupted write; gputui will roll it back the next time it writes there")
    return UnknownError(f"cannot use {path}: {error}")


def _check_format(database: sqlite3.Connection, path: Path, format: DatabaseFormat, *, may_create: bool) -> None:
    version = query_number(database, "PRAGMA user_version")
    if not version and not query_number(database, "SELECT count(*) FROM sqlite_master"):
        if not may_create:
            raise EmptyError(f"{path} has nothing in it yet")
        for statement in format.schema:
            database.execute(statement)
        database.execute(f"PRAGMA application_id = {format.application_id}")
        database.execute(f"PRAGMA user_version = {format.version}")
    elif query_number(database, "PRAGMA application_id") != format.application_id:
        raise DamagedError(f"{path} is not a gputui {format.name}")
    elif version != format.version:
        raise UnknownError(
            f"{path} has format version {version}, but this gputui reads only version {format.version}; upgrade gputui"
        )


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


@contextmanager
def connection(
    path: Path, format: DatabaseFormat, mode: Mode, lock: Lock, pragmas: Sequence[str] = ()
) -> Iterator[sqlite3.Connection]:
    """Open the file and begin a transaction, which is rolled back unless the caller commits it. Raises UnknownError.

    If the file is replaced before its lock has been taken, the new file is opened instead.
    """
    address, writes = f"{path.absolute().as_uri()}?mode={mode}", lock != "DEFERRED"
    try:
        while True:
            inode = _inode(path)
            opened = sqlite3.connect(address, timeout=format.busy_timeout_s, isolation_level=None, uri=True)
            with closing(opened) as database:
                try:
                    if writes and not query_number(database, "PRAGMA page_count"):
                        database.execute("PRAGMA auto_vacuum = FULL")  # so that deleting rows frees disk space
                    for pragma in pragmas:
                        database.execute(f"PRAGMA {pragma}")
                    database.execute(f"BEGIN {lock}")
                    query_number(database, "PRAGMA user_version")  # a reader takes its lock at its first query
                except sqlite3.Error:
                    if inode in (None, _inode(path)):
                        raise
                if inode in (None, _inode(path)):
                    yield database
                    return
    except sqlite3.Error as error:
        raise _translate_error(path, error, writes=writes) from None


@contextmanager
def transaction(
    path: Path, format: DatabaseFormat, mode: Mode, *, writes: bool = False, pragmas: Sequence[str] = ()
) -> Iterator[sqlite3.Connection]:
    """Open the file for one transaction.

    Raises UnknownError. WAL mode is not used, because it does not work on NFS and its readers need write access to the
    folder. A reader that opens with the mode `rw` rolls back an interrupted write.
    """
    with connection(path, format, mode, format.write_lock if writes else "DEFERRED", pragmas) as database:
        _check_format(database, path, format, may_create=writes)
        yield database
        database.execute("COMMIT")
