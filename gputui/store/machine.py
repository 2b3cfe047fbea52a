"""Identifies this machine among the machines that share a home folder.

A machine's jobs and history are filed under the host name that it had first. Its record lists every host name that it
has had since, and its latest boot id. A machine that is renamed, or a container that is created again, is recognised
by that boot id. After a restart under a new name, it is recognised by its hardware, if that has a unique id.
/etc/machine-id would not do, because cloned nodes share one and most containers have none.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gputui.base.errors import GputuiError
from gputui.store import paths, storage
from gputui.system import SYSTEM

MAX_HOST_NAMES = 100


class Machine(NamedTuple):
    hosts: tuple[str, ...]
    boot: str
    hardware: str = ""


def _record_file(name: str) -> Path:
    return paths.state_dir() / "machines" / f"{name}.json"


def _load(record: Path) -> Machine | None:
    with suppress(GputuiError):  # a damaged record loses only the machine's other names
        return storage.load(record, Machine, "machine")
    return None


def history_file(name: str) -> Path:
    return paths.state_dir() / f"history-{name}.sqlite"


def is_known(name: str) -> bool:
    return _load(_record_file(name)) is not None


def _has_data(name: str) -> bool:
    return is_known(name) or os.path.exists(history_file(name))  # version 1.1.0 kept a history without a record


def name_of(host: str, boot: str = "", hardware: Callable[[], str] = str) -> str:
    """Return the name under which a machine's jobs and history are stored, given its host name, boot id or hardware."""
    name = re.sub(r"[^\w.-]", "_", host)
    with suppress(OSError):
        if not _has_data(name):
            files = sorted(_record_file(name).parent.glob("*.json"))
            records = {path.stem: record for path in files if (record := _load(path))}
            by_host = (other for other, record in records.items() if host in record.hosts)
            by_boot = (other for other, record in records.items() if boot and record.boot == boot)
            if found := next(chain(by_host, by_boot), None):
                return found
            hardware_id = hardware() if records else ""
            return next((other for other, record in records.items() if hardware_id == record.hardware != ""), name)
    return name


def name() -> str:
    """Return the name under which this machine's data is stored, and save any new host name or boot id."""
    if _has_data(own := name_of(SYSTEM.host_name(), SYSTEM.boot_id(), SYSTEM.hardware_id)):
        register(_record_file(own))
    return own


def host_names(record: Path | None = None) -> tuple[str, ...]:
    """Return every host name that this machine has had, oldest first. `record` is as for `register`."""
    known = _load(record or _record_file(name()))
    return tuple(dict.fromkeys([*(known.hosts if known else ()), SYSTEM.host_name()]))


def register(record: Path | None = None) -> None:
    """Save this machine's host name and boot id. Call this before storing data under the machine's name.

    Data that all users share has its own `record`, since no user's state folder is readable for all of them.
    """
    old = _load(record := record or _record_file(name())) or Machine((), "")
    if SYSTEM.host_name() not in old.hosts or SYSTEM.boot_id() != old.boot:
        first, *later = dict.fromkeys([*old.hosts, SYSTEM.host_name()])
        new = Machine((first, *later[1 - MAX_HOST_NAMES :]), SYSTEM.boot_id(), SYSTEM.hardware_id() or old.hardware)
        with suppress(GputuiError):
            storage.save(record, "machine", new)
