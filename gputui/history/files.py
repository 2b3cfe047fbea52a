"""Where history is kept, and who is writing it. It is cheap to import, unlike the rest."""

import os
import re
from contextlib import suppress
from pathlib import Path

from gputui.base.errors import GputuiError
from gputui.process.identity import ProcessId
from gputui.store import paths, storage
from gputui.system import SYSTEM

SYSTEM_FILE = Path("/var/lib/gputui/history.sqlite")
NO_HISTORY = "there is no history yet; `gputui record --detach` starts one"


def own_file() -> Path:
    """One for each machine, since they may share a home, and SQLite is not safe over NFS with two writers."""
    host = re.sub(r"[^\w.-]", "_", SYSTEM.host_name())
    return paths.state_dir() / f"history-{host}.sqlite"


def existing() -> list[Path]:
    """The system's is first, and counts wherever both have recorded."""
    return [path for path in (SYSTEM_FILE, own_file()) if os.path.exists(path)]


def recorder_note(path: Path) -> Path:
    return path.with_suffix(".recorder")


def is_running(process: ProcessId) -> bool:
    """Where /proc is mounted with hidepid, root's recorder can be sensed but not seen."""
    is_hidden = bool(process.boot) and process.is_from_this_boot and not os.path.exists(f"/proc/{process.pid}")
    return SYSTEM.has_process(process.pid) if is_hidden else process.is_alive()


def recorder(path: Path) -> ProcessId | None:
    with suppress(GputuiError):
        if (process := storage.load(recorder_note(path), ProcessId, "recorder")) and is_running(process):
            return process
    return None
