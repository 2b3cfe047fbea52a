"""The lock that lets only one pause or resume run on a machine at a time.

Without it, two pauses could count the same free RAM, and two resumes the same free GPU memory.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gputui.base.errors import GputuiError, UnknownError
from gputui.launch import claiming
from gputui.pause.progress import Activity, OnActivity
from gputui.process import pauses
from gputui.system import SYSTEM

POLL_S = 0.05
TIMEOUT_S = 1800  # longer than the driver's deadline for the largest cards


@contextmanager
def held(on_activity: OnActivity) -> Iterator[int]:
    """Wait for the lock, and yield its descriptor. A child that inherits the descriptor keeps the lock."""
    if not SYSTEM.can_pause:
        raise GputuiError("pausing a running program needs Linux")
    descriptor, ends_at = claiming.open_lock(claiming.ALL_CARDS), time.monotonic() + TIMEOUT_S
    try:
        while not SYSTEM.lock(descriptor, wait=False):
            pid = claiming.lock_holder(claiming.ALL_CARDS)
            other = "another pause or resume" + (f" (PID {pid})" if pid else "")
            if pid and SYSTEM.is_paused(pid):
                raise UnknownError(f"{other} was suspended halfway; continue it or end it, and try again")
            if time.monotonic() > ends_at:
                raise UnknownError(f"{other} has not finished in {TIMEOUT_S // 60} minutes")
            on_activity(Activity(f"waiting for {other}"))
            time.sleep(POLL_S)
        pauses.remove_outdated()
        yield descriptor
    finally:
        os.close(descriptor)
