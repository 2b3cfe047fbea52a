"""Has the threads of a GPU process held still while its memory is away. `process/thread_holder.py` says why."""

import subprocess

from gputui.base.errors import FAULT_FOUND, GputuiError, UnknownError
from gputui.process import daemon, pauses, thread_holder
from gputui.process.identity import ProcessId
from gputui.process.pauses import Pause
from gputui.sources import process_activity
from gputui.system import SYSTEM

SUPERVISOR_TIMEOUT_S, DAEMON_TIMEOUT_S = 3, 15
POLL_S = 0.005


class CannotHoldError(GputuiError):
    def __init__(self, pid: int) -> None:
        super().__init__(
            f"PID {pid} stays paused, since gputui may not hold its threads still, and they could crash it during the "
            "restore. Detach any debugger, or allow tracing with `sudo sysctl kernel.yama.ptrace_scope=0`, and resume "
            f"it again. `gputui resume --force {pid}` takes the risk",
            FAULT_FOUND,
        )


def _is_held(pid: int, driver_thread: int, holder: ProcessId, timeout_s: float) -> bool:
    """Wait until the holder has the threads.

    Its last steps are to continue the driver's thread, and then to send the main thread a SIGSTOP that stays pending.
    """

    def is_complete() -> bool:
        is_traced = process_activity.tracer(pid) == holder.pid
        return is_traced and not SYSTEM.is_paused(driver_thread) and process_activity.has_pending_stop(pid)

    if not holder.is_alive():
        return False
    SYSTEM.wake_waiting_parent(holder.pid)
    daemon.wait_until(lambda: is_complete() or not holder.is_alive(), timeout_s, POLL_S)
    return is_complete()


def hold(pause: Pause) -> Pause:
    """Make sure that only the driver's thread of the GPU process can run, and return the record as it is then.

    Under Ubuntu's kernel.yama.ptrace_scope=1, only an ancestor may do this, so the supervisor is asked first. If nobody
    may, raise CannotHoldError, or let all its threads run if the user has accepted the risk.
    """
    if not ((pid := pause.checkpointed_pid) and (thread := pause.driver_thread)):
        return pause
    if pause.holder and process_activity.tracer(pid) == pause.holder.pid:
        _is_held(pid, thread, pause.holder, SUPERVISOR_TIMEOUT_S)  # it may have only just begun
        return pause
    if pause.supervisor and pause.supervisor.is_alive():
        pause = pauses.save(pause._replace(holder=pause.supervisor))
        if pause.holder and _is_held(pid, thread, pause.holder, SUPERVISOR_TIMEOUT_S):
            return pause
    process = daemon.start("holding the threads", thread_holder.__name__, [pause.name], stdin=subprocess.PIPE)
    assert process.stdin
    with process.stdin:
        pause = pauses.save(pause._replace(holder=(holder := ProcessId.of(process.pid))))
    if _is_held(pid, thread, holder, DAEMON_TIMEOUT_S):
        return pause
    if not pause.is_forced:
        raise CannotHoldError(pid)
    SYSTEM.resume(pid)
    return pause


def release(pause: Pause) -> Pause:
    """Let the threads of the GPU process run, whose memory must be on its cards, and return the record."""
    if not (pid := pause.checkpointed_pid):
        return pause
    holder, pause = pause.holder or pause.supervisor, pauses.save(pause._replace(holder=None))
    if holder and holder.is_alive():
        SYSTEM.wake_waiting_parent(holder.pid)
        if not daemon.wait_until(lambda: process_activity.tracer(pid) != holder.pid, DAEMON_TIMEOUT_S, POLL_S):
            raise UnknownError(f"PID {holder.pid}, which holds its threads, does not answer; it may be suspended")
    SYSTEM.resume(pid)
    return pause
