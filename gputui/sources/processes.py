"""The name, user and command behind a PID that a driver lists."""

import sys
import threading
import time
from contextlib import suppress

from gputui.sources import sysfs
from gputui.sources.pci import Values

PATIENCE_S = 0.2
REFRESH_S = 10  # programs retitle themselves
LONGEST_COMMAND = 2048


class _Lookup(threading.Thread):
    """`cmdline` blocks while its process is stuck in a driver, and so can a user lookup: each gets a thread."""

    def __init__(self, pid: int, known: Values) -> None:
        super().__init__(daemon=True)
        self.pid, self.values, self.began_at = pid, dict(known), time.monotonic()
        self.start()

    def run(self) -> None:
        import psutil

        try:
            process = psutil.Process(self.pid)
            self.values |= {"started_s": process.create_time(), "outside": False}
            with suppress(psutil.AccessDenied):
                self.values["user"] = process.username()
            self.values["command"] = " ".join(process.cmdline())[:LONGEST_COMMAND] or None
            self.values["name"] = process.name()
        except psutil.NoSuchProcess:
            self.values["outside"] = "started_s" not in self.values
        except (psutil.Error, OSError):
            pass


class Directory:
    """Describes one card's processes, and forgets those that have left it."""

    def __init__(self) -> None:
        self._lookups: dict[int, _Lookup] = {}

    def describe(self, processes: list[Values]) -> list[Values]:
        self._lookups = {process["pid"]: self._lookup(process["pid"]) for process in processes}
        described = []
        for process in processes:
            lookup = self._lookups[process["pid"]]
            lookup.join(max(0, lookup.began_at + PATIENCE_S - time.monotonic()))
            values = dict(lookup.values)
            if sys.platform == "linux":
                values["name"] = sysfs.read_text(f"/proc/{process['pid']}/comm")
                if values["name"] is None and "started_s" in values:
                    continue  # it has ended, and the driver has yet to notice
            described.append(process | values)
        return described

    def _lookup(self, pid: int) -> _Lookup:
        known = self._lookups.get(pid)
        if known and (known.is_alive() or time.monotonic() - known.began_at < REFRESH_S):
            return known
        return _Lookup(pid, known.values if known else {})
