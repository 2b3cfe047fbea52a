"""Finds, checks, stops and continues the processes of a tree that is being paused."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from gputui.base.errors import FAULT_FOUND, GputuiError
from gputui.base.text import printable
from gputui.launch.run import PROCESS_NAME as RUN_PROCESS_NAME
from gputui.process import daemon, tree
from gputui.process.identity import ProcessId
from gputui.process.pauses import MAX_MEMBERS
from gputui.sources import process_activity
from gputui.system import SYSTEM
from gputui.why.progress import DAEMON_CLIENTS

KTHREADD_PID = 2  # the parent of the kernel's own threads
STOP_TIMEOUT_S = 5
RECHECK_S = 0.03  # tmux continues the program of a pane as soon as it stops
HELPER_NAMES = ("gputui-sampler", "gputui-stacks")  # a stopped sampler would make its cards seem to hang


class Target(NamedTuple):
    """The processes that are paused and resumed together."""

    title: str  # such as "PID 4121" or "job 3"
    find: Callable[[], Iterable[psutil.Process]]
    supervisor: ProcessId | None = None
    job: str | None = None  # the job's value of GPUTUI_JOB
    has_exclusive_claims: bool = True


class RefusedError(GputuiError):
    def __init__(self, target: Target, cause: str) -> None:
        super().__init__(f"{target.title} was not paused: {cause}", FAULT_FOUND)
        self.cause = cause


def require_own(pid: int) -> psutil.Process:
    try:
        process, uid = psutil.Process(pid), os.stat(f"/proc/{pid}").st_uid
        is_thread = process_activity.thread_group(pid) != pid
    except (psutil.Error, OSError, OverflowError):
        raise GputuiError(f"there is no process {pid}; `gputui ps` lists the processes on the cards") from None
    if not ProcessId.of(pid).is_alive():
        raise GputuiError(f"PID {pid} has ended")
    if KTHREADD_PID in process_activity.lineage(pid) and SYSTEM.process_title(KTHREADD_PID) == "kthreadd":
        raise GputuiError(f"PID {pid} is a thread of the kernel")
    if is_thread:
        raise GputuiError(f"{pid} is a thread of PID {process_activity.thread_group(pid)}; give that PID instead")
    if uid != SYSTEM.user_id():
        owner = SYSTEM.user_name_of(uid)
        hint = f"; run the command with `sudo -u {owner}`" if SYSTEM.user_id() == 0 else ""
        raise GputuiError(f"PID {pid} belongs to {owner}, and you can pause and resume only your own processes{hint}")
    return process


def lineage(process: psutil.Process) -> list[psutil.Process]:
    """Return the process and its ancestors, up to and including the first of gputui's daemons."""
    found = []
    for one in (process, *tree.ancestors(process.pid)):
        found.append(one)
        if tree.is_daemon(one):
            break
    return found


def target_of(process: psutil.Process) -> Target:
    """Return the process with its descendants, or else everything that its foreground `gputui run` has started."""
    own_lineage = set(process_activity.lineage(os.getpid()))
    above = (one for one in reversed(lineage(process)) if one.pid not in own_lineage)
    if run := next((one for one in above if SYSTEM.process_title(one.pid) == RUN_PROCESS_NAME), None):
        return Target(f"PID {process.pid}", lambda: tree.descendants([run.pid]), ProcessId.of(run.pid))
    return Target(f"PID {process.pid}", lambda: {process, *tree.descendants([process.pid])})


def title_of(member: ProcessId) -> str:
    return f"PID {member.pid} ({printable(SYSTEM.process_title(member.pid) or 'ended')})"


def living(target: Target) -> list[ProcessId]:
    """Return the target's processes, oldest first."""
    found = (ProcessId.of(one.pid) for one in target.find() if SYSTEM.process_title(one.pid) not in HELPER_NAMES)
    return sorted(filter(ProcessId.is_alive, found), key=lambda one: (one.started_after_boot_s, one.pid))


def find(target: Target) -> list[ProcessId]:
    """Return the target's processes, oldest first. Raise RefusedError if any of them cannot be paused."""
    members = living(target)
    if len(members) > MAX_MEMBERS:
        raise RefusedError(target, f"it has over {MAX_MEMBERS:,} processes")
    if {member.pid for member in members} & set(process_activity.lineage(os.getpid())):
        raise RefusedError(target, "this command runs inside it, and would be paused too")
    for member in members:
        if SYSTEM.process_title(member.pid) in DAEMON_CLIENTS:
            raise RefusedError(target, f"{title_of(member)} runs a container, whose processes are not its own")
        try:
            os.kill(member.pid, 0)
        except PermissionError:
            raise RefusedError(target, f"{title_of(member)} belongs to another user") from None
        except ProcessLookupError:
            pass
    return members


def needs_sparing(member: ProcessId, tree_members: Collection[ProcessId]) -> bool:
    """Return whether stopping the process could make its terminal's shell harm the user's work.

    A shell takes a stopped child for one that has ended, and runs its next command. And a background program, which
    would outlive a logout, gets SIGHUP then if any of its processes is stopped.
    """
    if not (own := process_activity.job_control(member.pid)):
        return False
    parent = process_activity.job_control(own.parent_pid)
    is_shells_child = all(one.pid != own.parent_pid for one in tree_members) and not (
        parent and parent.group == own.group
    )
    return is_shells_child or not (own.is_in_foreground or own.ignores_hang_up)


def stop(members: Collection[ProcessId]) -> list[ProcessId]:
    """Send SIGSTOP to the processes, and return those that did not stop and stay stopped."""

    def running() -> list[ProcessId]:
        return [member for member in members if member.is_alive() and not SYSTEM.is_paused(member.pid)]

    for member in (signalled := running()):
        with suppress(OSError):
            SYSTEM.suspend(member.pid)
    daemon.wait_until(lambda: not running(), STOP_TIMEOUT_S, poll_s=0.002)
    if any(process_activity.job_control(member.pid) for member in signalled):
        time.sleep(RECHECK_S)
    return running()


def resume(members: Sequence[ProcessId]) -> None:
    """Continue the processes, children first, so that no parent finds a child stopped."""
    for member in reversed(members):
        if member.is_alive():
            SYSTEM.resume(member.pid)
