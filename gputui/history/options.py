"""Remembers how a recorder was started, so that flags that it does not follow can be refused."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from gputui.base.errors import GputuiError
from gputui.process.identity import ProcessId
from gputui.store import storage


class Options(NamedTuple):
    """The flags of `record`. None and False mean that a flag was not given."""

    interval_s: float | None = None
    commands: bool = False
    on_alert: str | tuple[str, ...] | None = None


class StoredOptions(NamedTuple):
    process: ProcessId
    interval_s: float | None
    commands: bool
    alert_digest: str  # the command itself may contain secrets


def _file(history: Path) -> Path:
    return history.with_suffix(".options")


def _digest(command: str | tuple[str, ...] | None) -> str:
    return sha256(repr(command or None).encode()).hexdigest()


def save(history: Path, used: Options) -> None:
    """Store the values with which this process records, whether they came from flags or from the config."""
    stored = StoredOptions(ProcessId.this_process(), used.interval_s, used.commands, _digest(used.on_alert))
    storage.save(_file(history), "options", stored, flush=False)


def load(history: Path, recorder: ProcessId) -> StoredOptions | None:
    """Return the values that the recorder uses, or None if they are unknown, as for a recorder of version 1.1.0."""
    with suppress(GputuiError):
        if (stored := storage.load(_file(history), StoredOptions, "options")) and stored.process == recorder:
            return stored
    return None


def unmet_flags(history: Path, recorder: ProcessId, given: Options) -> list[str]:
    """Return the given flags that the recorder is not known to follow."""
    used = load(history, recorder)
    is_unmet = {
        "--interval": given.interval_s is not None and not (used and used.interval_s == given.interval_s),
        "--commands": given.commands and not (used and used.commands),
        "--on-alert": given.on_alert is not None and not (used and used.alert_digest == _digest(given.on_alert)),
    }
    return [flag for flag in is_unmet if is_unmet[flag]]
