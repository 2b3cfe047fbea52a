"""One machine's job database: a row for each job, and a transaction for each change."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from gputui.base.errors import GputuiError, UnknownError
from gputui.jobs import files, pending
from gputui.jobs.state import Job
from gputui.jobs.tables import FORMAT, Tables
from gputui.store import sqlite, storage
from gputui.system import SYSTEM

T = TypeVar("T")
PRAGMAS = ("secure_delete = ON",)  # so that a removed job's environment does not stay in the file's free pages


class Store:
    """One machine's job database.

    No connection is kept open, so a Store is safe across a fork and sees a disk that has been remounted.
    """

    def __init__(self, path: Path, *, is_local: bool = True) -> None:
        """Remember the database's path.

        Another machine's database is opened read-only, since SQLite is unsafe with two writers over NFS.
        """
        self.path, self.is_local = path, is_local

    @property
    def machine(self) -> str:
        return self.path.stem

    @property
    def log_folder(self) -> Path:
        return files.log_folder(self.path.parent.parent)

    def log(self, job_id: int) -> Path:
        return files.log_file(self.log_folder, job_id)

    def disk_problem(self) -> str | None:
        return files.disk_problem(self.path.parent) or files.disk_problem(self.log_folder)

    def locked(self) -> AbstractContextManager[None]:
        """Return a lock to hold while adding jobs, so that no scheduler process exits without seeing them."""
        return storage.locked(self.path)

    def create(self) -> None:
        files.make_private(self.log_folder)
        files.make_private(self.path.parent)
        with storage.writing(self.path):
            if not self.path.exists():
                self.path.touch(0o600)
                SYSTEM.give_to_folder_owner(self.path)

    def _has_content(self) -> bool:
        with storage.reading(self.path):
            return self.path.stat().st_size > 0
        return False

    @contextmanager
    def read(self, *, as_copy: bool = False) -> Iterator[Tables]:
        """Open the database for reading, including any results that could not be saved to it yet.

        With `as_copy`, yield an in-memory copy that the caller may change.
        """
        unsaved = pending.files(self.path) if self.is_local else []
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            with suppress(sqlite.EmptyError):
                if self._has_content():
                    with sqlite.transaction(self.path, FORMAT, "rw" if self.is_local else "ro") as database:
                        if unsaved or as_copy:
                            database.backup(copy)
                            pending.apply(unsaved, Tables(copy, self.machine))
                        yield Tables(copy if unsaved or as_copy else database, self.machine)
                        return
            for statement in FORMAT.schema:
                copy.execute(statement)
            yield Tables(copy, self.machine)

    @contextmanager
    def write(self) -> Iterator[Tables]:
        """Change the database in one transaction. Raise UnknownError if it cannot be written."""
        try:
            with sqlite.transaction(self.path, FORMAT, "rw", writes=True, pragmas=PRAGMAS) as database:
                unsaved = pending.files(self.path)
                pending.apply(unsaved, Tables(database, self.machine))
                yield Tables(database, self.machine)
        except UnknownError as error:
            if problem := self.disk_problem():
                raise UnknownError(f"{error}; gputui needs {problem}") from None
            raise
        for path in unsaved:
            with suppress(OSError):
                path.unlink()

    def write_or_defer(self, change: Callable[[Tables], T]) -> T:
        """Apply a change, such as a job's end.

        If the database is unwritable, save the changed jobs in a fallback file.
        """
        try:
            with self.write() as tables:
                return change(tables)
        except UnknownError:
            with self.read(as_copy=True) as tables:
                result = change(tables)
            if not (self._has_content() and pending.save(self.path, tables.saved.values())):
                raise
            return result

    def has_pending_changes(self) -> bool:
        return bool(pending.files(self.path))

    def can_write(self) -> bool:
        """Return whether a real write succeeds. The disk's free space would not reveal an exceeded quota."""
        with suppress(GputuiError):
            with self.write() as tables:
                tables.touch()
            return True
        return False

    def get(self, job_id: int) -> Job | None:
        with self.read() as tables:
            return tables.get(job_id)
