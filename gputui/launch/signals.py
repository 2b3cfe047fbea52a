"""Sends a signal to a process that uses a GPU, after checking that its PID has not been reused."""

import signal

import psutil

from gputui.base.errors import GputuiError
from gputui.model.readings import Process


def check(process: Process) -> None:
    """Raise GputuiError if the process is outside this container, and so cannot be signalled safely."""
    if process.outside or process.started_s is None:
        raise GputuiError(f"PID {process.pid} is outside this container, so gputui cannot send it a signal")


def send(process: Process, number: signal.Signals | None) -> None:
    """Send the signal. With None, only make sure that the PID still belongs to the same process."""
    check(process)
    try:
        live = psutil.Process(process.pid)
        if abs(live.create_time() - (process.started_s or 0)) > 1:
            raise psutil.NoSuchProcess(process.pid)
        if number:
            live.send_signal(number)
    except psutil.NoSuchProcess:
        raise GputuiError(f"{process.name} (PID {process.pid}) has already ended") from None
    except psutil.AccessDenied:
        raise GputuiError(f"PID {process.pid} belongs to {process.user}; you may not signal it") from None
