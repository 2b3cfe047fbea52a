"""The interface that gputui needs from an operating system, with defaults that each system's subclass overrides."""

import os
import signal
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

from gputui.system.process_stats import ProcessStats
from gputui.system.programs import ProgramRunner

if TYPE_CHECKING:
    import socket
    import subprocess  # slow to import, and every command imports this module first

    from gputui.system.context import Context

T = TypeVar("T")


class ThreadHold(Protocol):
    """Holds all threads of a process still but one. Its methods must all be called from the same thread."""

    def begin(self) -> None:
        """Hold the threads, or raise OSError if the kernel refuses."""

    def renew(self) -> None:
        """Continue the free thread if it is stopped, and give each held thread a pending SIGSTOP, the main one last.

        So the process stops, and does not run on, if the hold ends or its holder dies. A SIGCONT cancels that.
        """

    def end(self) -> bool:
        """Release the threads. Return False if some are stuck in the kernel, so that this must be tried again."""


class Peer(NamedTuple):
    """The process at the other end of a local socket."""

    pid: int
    uid: int


class Detachment(NamedTuple):
    """How to start a background process so that it survives its user's logout."""

    wrapper: tuple[str, ...] = ()  # a command prefix that preserves the PID, descriptors and environment
    obstacle: str | None = None  # if logout will kill the process anyway, a message with the reason and the fix

    @property
    def warning(self) -> str | None:
        return self.obstacle and f"warning: {self.obstacle}"


class System(ProgramRunner):
    has_device_files = False  # Linux's /sys, /proc, /dev and udev, and the namespaces that can hide them
    has_mask_variables = True  # whether environment variables can hide a GPU
    has_inherited_locks = False  # whether children inherit file locks, and folders can be locked
    can_pause = False  # whether `gputui pause` works
    has_true_colour = False  # whether every terminal on this system supports 24-bit colour
    opencl_loader = "libOpenCL.so.1"
    shared_folders: tuple[str, ...] = ()  # folders for files that all users share; the first writable one is used
    safe_open_flags = 0  # flags for os.open that keep it from blocking if the file is really a FIFO

    # The machine and the user

    def host_name(self) -> str:
        raise NotImplementedError

    def boot_id(self) -> str:
        return ""

    def hardware_id(self) -> str:
        """Return a text that no other machine has and that survives a restart, or "" if there is none."""
        return ""

    def has_restarted_since(self, time_s: float) -> bool:
        import psutil

        return psutil.boot_time() > time_s

    def user_id(self) -> int | None:
        return None

    def user_name(self) -> str | None:
        return os.environ.get("USER") or os.environ.get("USERNAME")

    def user_label(self) -> str:
        """Return the user's name for display, or the uid if the user has no name, as can happen in a container."""
        return self.user_name() or str(self.user_id())

    def user_name_of(self, uid: int) -> str:
        return str(uid)

    def user_id_of(self, name: str) -> int | None:
        return None

    def group_ids(self) -> list[int]:
        return []

    def group(self, gid: int) -> tuple[str, list[str]]:
        """Return the group's name and the names of its members."""
        return str(gid), []

    def tight_limit(self) -> str | None:
        """Describe a resource limit on this process that is known to crash OpenCL drivers, or return None."""
        return None

    def context(self) -> "Context":
        from gputui.system.context import Context

        return Context()

    def enter_context(self, context: "Context") -> None:
        """Apply the given nice value, CPU affinity and resource limits to this process, as far as permitted."""

    # Files

    def lock(self, descriptor: int, *, wait: bool) -> bool:
        """Take an exclusive file lock, and return False if it is held elsewhere. Closing the descriptor unlocks it."""
        raise NotImplementedError

    def lock_shared(self, descriptor: int) -> bool:
        """Take a shared file lock without waiting, and return False if an exclusive lock is held elsewhere."""
        return True

    def unlock(self, descriptor: int) -> None:
        """Release a file lock, for every process that has a copy of the descriptor."""
        raise NotImplementedError

    def make_world_readable(self, descriptor: int) -> None:
        pass

    def is_locked(self, descriptor: int) -> bool:
        return False

    def processes_with_file(self, path: os.PathLike[str]) -> list[int]:
        """Return the PIDs of the other processes that have the file open for writing."""
        return []

    def lock_holder(self, path: str) -> int | None:
        """Return the PID of the process that locked the file, if that process is still alive."""
        return None

    def sync_folder(self, folder: os.PathLike[str]) -> None:
        pass

    def give_to_folder_owner(self, path: os.PathLike[str]) -> None:
        """If running as root, chown the file to its folder's owner, so that sudo leaves no root-owned files behind."""

    def retry_on_sharing_violation(self, action: Callable[[], T]) -> T:
        """Call `action`, which opens, renames or deletes a file. On Windows, retry while the file is in use."""
        return action()

    def write_what_fits(self, pipe: int, data: bytes) -> int:
        """Write to the pipe without blocking, and return the bytes written. A full pipe may raise BlockingIOError."""
        raise NotImplementedError

    def has_lost_reader(self, descriptor: int) -> bool:
        """Return whether the other end of a pipe or socket is known to be closed, without writing to it."""
        return False

    def is_reader_gone(self, error: OSError) -> bool:
        """Return whether the error from a write means that the pipe's reader has closed it."""
        return isinstance(error, BrokenPipeError)

    # This process and its children

    def name_process(self, name: str) -> None:
        pass

    def return_free_memory(self) -> None:
        pass

    def die_with_parent(self) -> None:
        pass

    def adopt_orphans(self) -> None:
        pass

    def reap_orphans(self, own_pids: Collection[int]) -> dict[int, int]:
        """Reap the orphaned processes that this one adopted and that have ended. Return their exit statuses by PID."""
        return {}

    def leave_session(self) -> int | None:
        """Move this process to a new Unix session, unless it leads its own. Return the id of the old session."""
        return None

    def keep_exit_statuses(self) -> None:
        pass

    def reset_signals(self) -> None:
        """Restore the default handling of any signals that this process inherited as ignored or blocked."""

    def fork(
        self, work: Callable[[], object], child_stdin: int, child_stdout: int, kept: Sequence[int] = ()
    ) -> int | None:
        """Run `work` in a forked child in a new session, and return the child's PID, or None if forking is unsafe.

        The child closes every descriptor except its standard streams and those in `kept`.
        """
        return None

    def hand_over_to_child(self, work: Callable[[], object]) -> int:
        """Run `work` in a forked child, close all descriptors here, and return the child's PID.

        Only systems on which `fork` works have this, and the seven methods below.
        """
        raise NotImplementedError

    def make_expendable(self, max_memory_bytes: int) -> None:
        """Limit this process's memory, and keep it from writing a core file if it crashes."""
        raise NotImplementedError

    def killed_after(self, seconds: int) -> AbstractContextManager[None]:
        """Return a context manager that kills this process if its block takes too long, even in native code."""
        raise NotImplementedError

    def read_at(self, descriptor: int, size: int, offset: int) -> bytes:
        raise NotImplementedError

    def thread_descriptor(self, thread: int) -> int:
        """Return the address of another process's thread descriptor, just below which that thread's stack begins."""
        raise NotImplementedError

    def listen_locally(self, name: str) -> "socket.socket":
        raise NotImplementedError

    def connect_locally(self, name: str) -> "socket.socket":
        raise NotImplementedError

    def peer_of(self, connection: "socket.socket") -> Peer:
        raise NotImplementedError

    def user_folder(self, kind: Literal["config", "state"]) -> str:
        """Return gputui's folder of that kind in the user's home. It starts with `~` if the user has no home."""
        import platformdirs

        find = platformdirs.user_config_dir if kind == "config" else platformdirs.user_state_dir
        try:
            return find("gputui", appauthor=False)
        except (RuntimeError, KeyError):
            return "~"

    def start_session(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """Start a child with Popen in a new session, so that neither Ctrl-C nor closing the terminal ends it."""
        import subprocess

        return subprocess.Popen(command, start_new_session=True, **options)

    def handle_exit_requests(self) -> None:
        """Make another process's `request_exit` arrive in this process as SIGTERM. Only Windows needs this."""

    def request_exit(self, pid: int) -> None:
        """Ask a process to exit, and resume it if it is suspended. Raises ProcessLookupError or PermissionError."""
        os.kill(pid, signal.SIGTERM)
        self.resume(pid)

    def detachment(self) -> Detachment:
        """Return the command prefix that keeps a child process alive after logout. Most systems need no prefix."""
        return Detachment()

    def kill_session(self, pid: int) -> None:
        """Kill a process that leads its own session, together with the processes that it has started."""
        raise NotImplementedError

    # Other processes

    def started_after_boot_s(self, pid: int) -> float | None:
        """Return how many seconds after boot the process started, or None if it has ended."""
        import psutil

        created_s = self.created_s(pid)
        return None if created_s is None else round(created_s - psutil.boot_time(), 2)

    def created_s(self, pid: int) -> float | None:
        """Return the process's start as Unix time, or None if it has ended or the system does not record that time."""
        import psutil

        try:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
        except psutil.Error:
            return None

    def has_process(self, pid: int) -> bool:
        """Return whether the process exists, even if this user is not allowed to inspect it."""
        return self.created_s(pid) is not None

    def process_stats(self) -> ProcessStats:
        return ProcessStats()

    def process_title(self, pid: int) -> str | None:
        """Return the process's short name without ever blocking, or None if the process is gone."""
        import psutil

        try:
            return psutil.Process(pid).name()
        except psutil.AccessDenied:
            return ""
        except psutil.Error:
            return None

    def suspend(self, pid: int) -> None:
        raise NotImplementedError

    def wake_waiting_parent(self, pid: int) -> None:
        """Make a process that is in `wait_for_programs` call its `on_wake` now, or end its `wait_to_be_woken`."""

    def wait_to_be_woken(self, timeout_s: float) -> None:
        raise NotImplementedError

    def thread_hold(self, pid: int, free_thread: int) -> ThreadHold:
        raise NotImplementedError

    def is_paused(self, pid: int) -> bool:
        import psutil

        try:
            return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        except psutil.Error:
            return False

    def session_of(self, pid: int) -> int | None:
        return None

    def resume(self, pid: int) -> None:
        """Resume the process if it is suspended, so that it can act on a signal."""

    # The terminal

    def is_terminal(self, stream: IO[Any]) -> bool:
        return stream.isatty()

    def take_terminal(self) -> Any:
        """Turn off echo, line editing and signal keys, so that typed keys are buffered unchanged.

        Return the previous modes for `restore_terminal`, or None if nothing was changed.
        """
        return None

    def restore_terminal(self, modes: Any) -> None:
        pass

    def suspend_process_group(self) -> None:
        """Suspend this process group, as Ctrl-Z does. Return when the shell resumes it, or at once without a shell."""

    def deferring_ctrl_z(self) -> AbstractContextManager[None]:
        """Return a context manager that delays Ctrl-Z until its block ends, in a process that has only one thread."""
        return nullcontext()

    def wait_for_hang_up(self) -> bool:
        return False
