"""Folders of records named 1.json, 2.json and so on, which can still be saved while their disk is full."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from gputui.base.errors import GputuiError
from gputui.store import fallback, storage

T = TypeVar("T")


def numbers_in(folder: Path) -> list[int]:
    """Return the numbers of the folder's records, lowest first."""
    names = [*storage.names_in(folder), *fallback.names_in(folder)]
    stems = (name.removesuffix(".json") for name in names if name.endswith(".json"))
    return sorted({int(stem) for stem in stems if stem.isdecimal()})


def load(path: Path, kind: type[T], key: str, is_final: Callable[[T], object] = lambda _: False) -> T | None:
    """Read a record from its file, or from its fallback copy in /run/lock or /var/tmp.

    If `is_final` says that the record will not change again, a fallback copy is moved back, to survive a reboot.
    """
    value = storage.load(source := fallback.newest(path), kind, key)
    if source != path and value is not None and is_final(value):
        with suppress(GputuiError):
            save(path, key, value)
    return value


def save(path: Path, key: str, value: Any) -> None:
    """Write a record. If that fails, write a fallback copy and raise the error."""
    fallback.save_or_fall_back(path, key, value)


def remove(path: Path) -> None:
    fallback.remove(path)
    storage.delete(path)
