"""The processes on one NVIDIA card."""

import time
from typing import Any

from gputui.model.readings import Process
from gputui.sources.drivers.nvml_card import NvmlCard

MAX_PID = 2**31
LOAD_WINDOW_S = 1.5


class NvmlClients:
    def __init__(self, card: NvmlCard) -> None:
        self._card = card
        self.needs_full_read = True  # set only by `read_slow`, because querying the processes' loads takes 2 ms
        self.are_listed = False
        self._loads: dict[int, int | None] = {}
        self._no_graphics_at_bytes: int | None = None

    def read(self, used_bytes: int | None) -> tuple[Process, ...]:
        needs_full_read, self.needs_full_read = self.needs_full_read, False
        graphics, compute = None, self._running("Compute")
        # A new graphics process takes memory. So if there was none, skip the query until the amount of memory changes
        # that the compute processes do not account for.
        other_bytes = used_bytes and used_bytes - sum(entry.usedGpuMemory or 0 for entry in compute or ())
        if needs_full_read or other_bytes is None or other_bytes != self._no_graphics_at_bytes:
            graphics = self._running("Graphics")
            self._no_graphics_at_bytes = None if graphics else other_bytes
        found = {entry.pid: entry.usedGpuMemory for entry in (*(graphics or ()), *(compute or ()))}
        computing = {entry.pid for entry in compute or ()}
        self.are_listed = compute is not None
        if found and (needs_full_read or found.keys() - self._loads.keys()):
            samples = self._card.ask("ProcessUtilization", int((time.time() - LOAD_WINDOW_S) * 1e6)) or ()
            loads = {sample.pid: sample.smUtil for sample in samples if sample.pid and sample.smUtil <= 100}
            self._loads = {pid: loads.get(pid, 0) if loads else None for pid in found}
        return tuple(
            Process(
                pid,
                memory_bytes=memory_bytes,
                utilization_percent=self._loads[pid],
                kind="compute" if pid in computing else "graphics",
            )
            for pid, memory_bytes in found.items()
        )

    def _running(self, kind: str) -> Any:
        """Return the card's "Compute" or "Graphics" processes, or None if NVML cannot list them.

        Version 2 of the call is the fallback. Drivers up to 470 have no version 3, and some 535 drivers write version 3
        entries of the wrong size, which garbles the list.
        """
        for version in ("", "_v2"):
            found = self._card.ask(f"{kind}RunningProcesses{version}")
            if found is not None and all(0 < entry.pid < MAX_PID for entry in found):
                return found
        return None
