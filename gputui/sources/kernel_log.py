"""Reads the kernel's log, and finds GPU faults in it. On many systems only root may read the log."""

import os
import re
from contextlib import suppress
from typing import Literal, NamedTuple

from gputui.base.text import printable
from gputui.model import xids
from gputui.system import SYSTEM

DEVICE = "/dev/kmsg"
RECORD_BYTES = 8192
JOURNAL_TIMEOUT_S = 3
ADDRESS = r"(?P<address>[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}(?:\.\d)?)"
# These are compiled when first needed, which saves most commands a millisecond.
XID = rf"NVRM: Xid \(PCI:{ADDRESS}\): (?P<xid>\d{{1,4}})\b"
OFF_THE_BUS = rf"NVRM: GPU (?:at )?{ADDRESS}:? .*has fallen off the bus"
# Only resets of the whole card count. The drivers reset a single engine for any program that hangs.
RESET = (
    rf"(?:amdgpu|i915|xe) {ADDRESS}: .*?(?:"
    r"(?P<failed>GPU reset\(\d+\) failed|GPU reset end with ret = -|Failed to reset chip|GT\d+: reset failed"
    r"|declared device \S+ as wedged|device wedged, needs recovery)"
    r"|GPU reset\(\d+\) succeeded|Resetting chip for|GT\d+: reset done)"
)


class LogLine(NamedTuple):
    uptime_s: float
    text: str


class LoggedFault(NamedTuple):
    address: str  # the card's PCI address
    code: Literal["xid", "gpu-reset", "reset-failed"]
    detail: str  # gputui's own description, because the log's lines name users' programs
    uptime_s: float


def _address(match: re.Match[str]) -> str:
    """Return the full PCI address. NVIDIA's Xid lines leave out the function, which is 0."""
    return match["address"] if "." in match["address"] else f"{match['address']}.0"


def parse_fault(record: LogLine) -> LoggedFault | None:
    """Return the GPU fault (an NVIDIA Xid or a reset) that this kernel log line reports, or None."""
    if not record.text.startswith(("NVRM: ", "amdgpu ", "i915 ", "xe ")):
        return None
    if match := re.match(XID, record.text) or re.match(OFF_THE_BUS, record.text):
        number, is_fatal = int(match.groupdict().get("xid") or xids.FELL_OFF_THE_BUS), " Fatal " in record.text
        if xids.is_fault(number, is_logged_as_fatal=is_fatal):
            return LoggedFault(
                _address(match), "xid", xids.describe_with_remedy(number, is_logged_as_fatal=is_fatal), record.uptime_s
            )
    elif match := re.match(RESET, record.text):
        if match["failed"]:
            return LoggedFault(
                _address(match), "reset-failed", "its driver could not reset it; restart the machine", record.uptime_s
            )
        return LoggedFault(_address(match), "gpu-reset", "it hung, and its driver had to reset it", record.uptime_s)
    return None


def _from_journal() -> list[LogLine]:
    """Read this boot's kernel messages with journalctl, which the group `adm` may do without access to /dev/kmsg."""
    import subprocess

    output, command = "", ["journalctl", "-k", "-b", "-q", "-o", "short-monotonic", "--no-pager"]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=JOURNAL_TIMEOUT_S)
        output = done.stdout.decode(errors="replace")
    return [LogLine(float(at_s), text) for at_s, text in re.findall(r"(?m)^\[ *(\d+\.\d+)\] .*?kernel: (.*)", output)]


class KernelLog:
    """A reader of the kernel's log. Each `read` returns the lines that are new since the previous one."""

    def __init__(self, *, uses_journal: bool) -> None:
        """Prepare to read /dev/kmsg, or the journal if access is denied and `uses_journal` is set.

        The journal is read at most once, because reading it starts a process.
        """
        self._descriptor: int | None = None
        self._is_closed, self._uses_journal = not SYSTEM.has_device_files, uses_journal

    def close(self) -> None:
        descriptor, self._descriptor, self._is_closed = self._descriptor, None, True
        if descriptor is not None:
            os.close(descriptor)

    def _new_bytes(self) -> bytes:
        pieces = []
        while self._descriptor is not None:
            try:
                pieces.append(os.read(self._descriptor, RECORD_BYTES))
            except BrokenPipeError:  # older lines have been overwritten, and the next read goes on after them
                continue
            except OSError:  # no more lines for now
                break
            if not pieces[-1]:
                break
        return b"".join(pieces)

    def read(self) -> list[LogLine]:
        if self._descriptor is None and not self._is_closed:
            try:
                self._descriptor = os.open(DEVICE, os.O_RDONLY | SYSTEM.safe_open_flags)
            except PermissionError:
                self._is_closed = True
                return _from_journal() if self._uses_journal else []
            except OSError:  # a container has no /dev/kmsg
                return []
        found = re.findall(r"(?m)^\d+,\d+,(\d+),[^;\n]*;(.*)", self._new_bytes().decode(errors="replace"))
        return [LogLine(int(microseconds) / 1e6, text) for microseconds, text in found]


def lines() -> list[str] | None:
    """Return the whole kernel log, or None if this user may not read it."""
    log = KernelLog(uses_journal=True)
    try:
        return [printable(record.text) for record in log.read()] or None
    finally:
        log.close()
