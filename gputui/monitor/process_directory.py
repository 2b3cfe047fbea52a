"""Adds each process's name, user and CPU use to the bare PIDs that the GPU drivers list.

The main sampler process looks these up separately from reading the cards, so that a stuck process or thousands of
processes cannot make a card seem to hang. Also, a sampler in a sandbox would see every other user as `nobody`.
"""

from collections.abc import Iterable

from gputui.base.records import replace
from gputui.model.device import Device
from gputui.model.readings import Process
from gputui.monitor.sampler.messages import Described

MAX_PIDS = 5000  # the request must fit in a pipe's buffer
TIMEOUT_S = 1.5


class ProcessDirectory:
    def __init__(self) -> None:
        self._asked: tuple[int, ...] = ()
        self._asked_at: float | None = None
        self._described: dict[int, Process] = {}
        self._ended: set[int] = set()
        self.other_pids: set[int] = set()  # processes to look up although no card lists them
        self._idle_since: dict[str, dict[int, tuple[float, float]]] = {}  # by card and PID: (first seen, last had load)

    def pids_to_describe(self, devices: Iterable[Device], now: float, *, only_if_new: bool) -> tuple[int, ...] | None:
        """Return the PIDs on these devices whose details should be looked up now, or None if no lookup is needed.

        The returned PIDs are recorded as requested.
        """
        pids = tuple(
            sorted(self.other_pids.union(one.pid for device in devices for one in device.processes))[:MAX_PIDS]
        )
        has_new = pids != self._asked and not set(pids) <= set(self._asked)
        if not has_new and (only_if_new or not self._asked):
            return None
        self._described = {pid: self._described[pid] for pid in pids if pid in self._described}
        self._asked, self._asked_at = pids, now
        return pids

    def take(self, answer: Described) -> None:
        self._described |= {process.pid: process for process in answer.changed}
        self._ended = set(answer.ended)
        # The answer may be to an earlier request, which was sent before another card had listed its processes.
        if all(pid in self._described or pid in self._ended for pid in self._asked):
            self._asked_at = None

    def details(self, pid: int) -> Process:
        return self._described.get(pid) or Process(pid)

    def is_waiting(self, now: float) -> bool:
        return self._asked_at is not None and now - self._asked_at < TIMEOUT_S

    def complete(self, card: Device, read_at: float | None) -> tuple[Process, ...]:
        """Return the card's processes with their details and idle times filled in.

        If the driver reports no load for a process, that process counts as idle only while the whole card is idle.
        """
        listed = [process for process in card.processes if process.pid not in self._ended]
        earlier, since = self._idle_since.get(card.id, {}), dict[int, tuple[float, float]]()
        completed = []
        for process in listed:
            load = card.utilization_percent if process.utilization_percent is None else process.utilization_percent
            idle_s = None
            if read_at and load is not None:
                first_at, idle_at = earlier.get(process.pid, (read_at, read_at))
                since[process.pid] = first_at, read_at if load else idle_at
                idle_s = round(read_at - since[process.pid][1]) if read_at > first_at else None
            completed.append(
                replace(
                    self._described.get(process.pid, process),
                    memory_bytes=process.memory_bytes,
                    utilization_percent=process.utilization_percent,
                    kind=process.kind,
                    idle_s=idle_s,
                )
            )
        self._idle_since[card.id] = since
        return tuple(completed)
