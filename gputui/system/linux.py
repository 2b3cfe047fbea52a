"""The Linux implementation of the operating system interface."""

import sys

assert sys.platform == "linux"

import os
import signal
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

from gputui.base.errors import GputuiError
from gputui.system import trampoline
from gputui.system.portable import Detachment, Peer, ThreadHold
from gputui.system.posix import Posix
from gputui.system.process_stats import ProcessStats
from gputui.system.programs import Program, RunningProgram, killed_on_error, shell_status

if TYPE_CHECKING:
    import socket
    import subprocess

    from gputui.system.context import Context

PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 1, 15, 36
FORWARDED_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
BLOCKED_SIGNALS = {
    signal.SIGALRM,
    signal.SIGVTALRM,
    signal.SIGPROF,
    signal.SIGIO,
}  # a user's program may send these to its whole process group, which includes gputui
SENT_BY_KERNEL = 0x80


def _prctl(option: int, argument: int | bytes) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(option, argument, 0, 0, 0)


def _proc_text(name: str) -> str | None:
    try:
        with open(f"/proc/{name}", "rb", buffering=0) as file:
            return file.read(4096).decode(errors="replace").strip()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None


class Linux(Posix):
    has_device_files = True
    can_pause = True
    never_ran_status = 128 + signal.SIGRTMAX
    shared_folders = ("/run/lock/gputui", "/var/tmp/gputui")  # on Fedora and Arch only root may write in /run/lock

    def boot_id(self) -> str:
        return _proc_text("sys/kernel/random/boot_id") or ""

    def hardware_id(self) -> str:
        from gputui.system import linux_hardware

        return linux_hardware.factory_addresses("/sys/class/net")

    def context(self) -> "Context":
        from gputui.system import linux_context

        return (
            super()
            .context()
            ._replace(
                cores=tuple(sorted(self.usable_cores())),
                sandbox=linux_context.sandbox(),
                namespaces=" ".join(map(str, linux_context.namespaces().values())),
                host=self.host_name(),
                boot=self.boot_id(),
                init_started_s=self.started_after_boot_s(1),
                other=linux_context.other_settings(),
            )
        )

    def enter_context(self, context: "Context") -> None:
        super().enter_context(context)
        if context.cores:
            with suppress(OSError):  # none of the recorded CPUs exists any more
                os.sched_setaffinity(0, context.cores)

    def processes_with_file(self, path: os.PathLike[str]) -> list[int]:
        found, target = [], os.path.realpath(path)
        for pid in sorted({int(name) for name in os.listdir("/proc") if name.isdecimal()} - {os.getpid()}):
            with suppress(OSError):
                for link in os.scandir(f"/proc/{pid}/fd"):
                    with suppress(OSError):  # the link's mode shows whether the file is open for writing
                        if os.readlink(link) == target and os.lstat(link).st_mode & 0o200:
                            found.append(pid)
                            break
        return found

    def lock_holder(self, path: str) -> int | None:
        with suppress(OSError), open("/proc/locks") as locks:
            status = os.stat(path)
            file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
            pids = [int(fields[4]) for fields in map(str.split, locks) if fields[1] == "FLOCK" and fields[5] == file]
            return next((pid for pid in pids if pid > 0 and self.has_process(pid)), None)
        return None

    def name_process(self, name: str) -> None:
        _prctl(PR_SET_NAME, name.encode())

    def return_free_memory(self) -> None:
        import ctypes

        with suppress(AttributeError):  # only glibc retains freed memory, and only glibc has malloc_trim
            ctypes.CDLL(None).malloc_trim(0)

    def die_with_parent(self) -> None:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # this works even while a hung driver holds the GIL

    def adopt_orphans(self) -> None:
        _prctl(PR_SET_CHILD_SUBREAPER, 1)

    def reap_orphans(self, own_pids: Collection[int]) -> dict[int, int]:
        statuses = {}
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_code == os.CLD_TRAPPED:  # a thread that this process holds has come to its stop
                    os.waitid(os.P_PID, ended.si_pid, os.WSTOPPED | os.WNOHANG)
                    continue
                if ended.si_pid in own_pids:
                    break
                statuses[ended.si_pid] = shell_status(os.waitstatus_to_exitcode(os.waitpid(ended.si_pid, 0)[1]))
        return statuses

    def has_lost_reader(self, descriptor: int) -> bool:
        import select

        (poller := select.poll()).register(descriptor, select.POLLERR | select.POLLHUP)
        return bool(poller.poll(0))

    def user_folder(self, kind: Literal["config", "state"]) -> str:
        """Return the folder by the XDG rules. Importing platformdirs for this would delay every command by 5 ms."""
        if os.path.isabs(given := os.environ.get(f"XDG_{kind.upper()}_HOME", "")):
            return os.path.join(given, "gputui")
        if not os.path.isabs(home := os.environ.get("HOME", "")):
            home = os.path.expanduser(f"~{self.user_name()}") if self.user_name() else "~"
        return os.path.join(home, ".config" if kind == "config" else ".local/state", "gputui")

    def fork(self, work: Callable[[], object], child_stdin: int, child_stdout: int, kept: Sequence[int] = ()) -> int:
        if pid := os.fork():
            return pid
        try:
            os.setsid()
            for source, standard in ((child_stdin, 0), (child_stdout, 1), (child_stdout, 2)):
                os.dup2(source, standard)
            for below, above in pairwise([2, *sorted(kept), os.sysconf("SC_OPEN_MAX")]):
                os.closerange(below + 1, above)
            sys.stdin = open(0, closefd=False)  # noqa: SIM115 - the inherited object may still behave as a terminal
            work()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)

    def hand_over_to_child(self, work: Callable[[], object]) -> int:
        if not (pid := os.fork()):
            work()
            os._exit(1)
        null = os.open(os.devnull, os.O_RDWR)
        for standard in (0, 1, 2):
            os.dup2(null, standard)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        return pid

    def leave_session(self) -> int | None:
        if (session := os.getsid(0)) == os.getpid():
            return None
        os.setsid()
        return session

    def make_expendable(self, max_memory_bytes: int) -> None:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (max_memory_bytes, max_memory_bytes))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGALRM})

    @contextmanager
    def killed_after(self, seconds: int) -> Iterator[None]:
        signal.alarm(seconds)
        try:
            yield
        finally:
            signal.alarm(0)

    def read_at(self, descriptor: int, size: int, offset: int) -> bytes:
        return os.pread(descriptor, size, offset)

    def thread_descriptor(self, thread: int) -> int:
        import ctypes

        # The C library keeps each thread's list of robust mutexes in its descriptor, and tells the kernel where.
        number = {"x86_64": 274, "aarch64": 100}.get(os.uname().machine)  # get_robust_list
        head, size = ctypes.c_size_t(), ctypes.c_size_t()
        if not number or ctypes.CDLL(None).syscall(number, thread, ctypes.byref(head), ctypes.byref(size)):
            raise ProcessLookupError
        return head.value

    def listen_locally(self, name: str) -> "socket.socket":
        import socket

        listener = socket.socket(socket.AF_UNIX)
        listener.bind(name)
        listener.listen()
        return listener

    def connect_locally(self, name: str) -> "socket.socket":
        import socket

        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)  # fail at once if the listener has stopped accepting
            connection.connect(name)
            return connection.dup()

    def peer_of(self, connection: "socket.socket") -> Peer:
        import socket
        import struct

        return Peer(*struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[:2])

    def detachment(self) -> Detachment:
        from gputui.system import logind

        return logind.detachment(_proc_text("self/cgroup") or "", os.geteuid())

    def started_after_boot_s(self, pid: int) -> float | None:
        fields = (_proc_text(f"{pid}/stat") or "").rpartition(")")[2].split()
        if not fields or fields[0] in "ZX":
            return None
        return round(int(fields[19]) / os.sysconf("SC_CLK_TCK"), 2)

    def wake_waiting_parent(self, pid: int) -> None:
        with suppress(OSError):
            os.kill(pid, signal.SIGCHLD)

    def wait_to_be_woken(self, timeout_s: float) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
        signal.sigtimedwait({signal.SIGCHLD}, timeout_s)

    def thread_hold(self, pid: int, free_thread: int) -> ThreadHold:
        from gputui.system.linux_threads import LinuxThreadHold

        return LinuxThreadHold(pid, free_thread)

    def is_paused(self, pid: int) -> bool:
        return (_proc_text(f"{pid}/stat") or "").rpartition(")")[2].startswith((" T", " t"))

    def created_s(self, pid: int) -> None:
        """Return None, because Linux records a process's start only as a time since boot."""

    def process_stats(self) -> ProcessStats:
        from gputui.system.linux_process_stats import LinuxProcessStats

        return LinuxProcessStats()

    def process_title(self, pid: int) -> str | None:
        return _proc_text(f"{pid}/comm")

    def hold_signals(self) -> None:
        """Block signals such as SIGINT and SIGTERM, so that they can be forwarded to the user's programs later.

        bubblewrap inherits the signal mask, so Ctrl-C does not kill the sandbox.
        """
        signal.pthread_sigmask(signal.SIG_BLOCK, {*FORWARDED_SIGNALS, *BLOCKED_SIGNALS, signal.SIGCHLD})

    def held_termination_signal(self) -> int | None:
        return next((n for n in signal.sigpending() if n in self.termination_signals and not _is_ignored(n)), None)

    def release_signals(self) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED_SIGNALS)

    def usable_cores(self) -> set[int]:
        return os.sched_getaffinity(0)

    def line_buffering_variables(self) -> dict[str, str]:
        """Return the variables with which stdbuf makes a C program's output line-buffered.

        Running the program under stdbuf itself would change the error messages of a failed start.
        """
        import subprocess

        with suppress(OSError, subprocess.SubprocessError):
            output = subprocess.check_output(["stdbuf", "-oL", "env"], env={}, stderr=subprocess.DEVNULL, timeout=5)
            pairs = (line.partition("=") for line in os.fsdecode(output).splitlines())
            found = {name: value for name, _, value in pairs}
            return found if os.path.isfile(found.get("LD_PRELOAD", "")) else {}
        return {}

    @contextmanager
    def _pinned_to(self, cores: frozenset[int]) -> Iterator[None]:
        """Pin this thread to the cores during the block. Processes started in the block inherit that affinity."""
        if not cores:
            yield
            return
        original = self.usable_cores()
        os.sched_setaffinity(0, cores)
        try:
            yield
        finally:
            os.sched_setaffinity(0, original)

    def exec_program(self, program: Program) -> int:
        with self._pinned_to(program.cores):
            return super().exec_program(program)

    def start_programs(
        self,
        programs: Sequence[Program],
        inherited: Sequence[int],
        before_running: Callable[[Sequence[int]], None] = lambda _: None,
    ) -> list[RunningProgram]:
        gate_read, gate_write = os.pipe()
        with open(gate_read, "rb"), open(gate_write, "wb", buffering=0) as gate, killed_on_error() as running:
            running.extend(self._start_trampoline(program, inherited, gate_read) for program in programs)
            before_running([program.process.pid for program in running])
            gate.write(b"." * len(programs))
        return running

    def _start_trampoline(self, program: Program, inherited: Sequence[int], gate: int) -> RunningProgram:
        import subprocess

        pid_read, pid_write = os.pipe()
        for descriptor in (pid_write, gate, *inherited):
            os.set_inheritable(descriptor, True)
        script = [sys.executable, "-I", "-S", trampoline.__file__, f"{pid_write},{gate}"]
        with open(pid_read, "rb", buffering=0) as pid_pipe:
            with open(pid_write, "wb"), self._pinned_to(program.cores), self._process_group(program) as group:
                command = [*program.wrapper, *script, *program.command]
                process = subprocess.Popen(command, env=program.env, close_fds=False, **group)
            pid = pid_pipe.read(20)
        if not pid:
            process.wait()
            cause = "bubblewrap could not set up the sandbox" if program.wrapper else "gputui's Python launcher failed"
            raise GputuiError(f"the program was not started: {cause}")
        return RunningProgram(process, int(pid))

    def wait_for_programs(
        self,
        running: Sequence[RunningProgram],
        intercept: Callable[[int], bool] = lambda _: False,
        on_wake: Callable[[], None] = lambda: None,
    ) -> int:
        while alive := [program for program in running if not _has_exited(program.process)]:
            received = signal.sigtimedwait({*FORWARDED_SIGNALS, signal.SIGCHLD}, 0.5)
            self.reap_orphans({program.process.pid for program in running})  # unreaped zombies would seem alive
            on_wake()
            if received is None or received.si_signo not in FORWARDED_SIGNALS:
                continue
            self.got_termination_signal |= received.si_signo in self.termination_signals and not _is_ignored(
                received.si_signo
            )
            if received.si_code == SENT_BY_KERNEL and received.si_signo != signal.SIGHUP:
                continue  # the terminal sends Ctrl-C to the programs itself
            for program in () if intercept(received.si_signo) else alive:
                with suppress(ProcessLookupError):
                    os.kill(program.pid, received.si_signo)
        return super().wait_for_programs(running, intercept)


def _has_exited(process: "subprocess.Popen[bytes]") -> bool:
    """Return whether the child has exited. `poll` alone would take a child whose threads are held for a dead one."""
    with suppress(ChildProcessError):
        found = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if process.returncode is None and (not found or found.si_code == os.CLD_TRAPPED):
            return False
    return process.poll() is not None


def _is_ignored(number: int) -> bool:
    """Return whether this process ignores the signal, as it ignores SIGHUP under nohup."""
    return signal.getsignal(number) == signal.SIG_IGN
