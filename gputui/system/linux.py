"""Linux."""

import sys

assert sys.platform == "linux"

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from gputui.base.errors import GputuiError
from gputui.system import trampoline
from gputui.system.census import Census
from gputui.system.portable import Detachment, Program, Running
from gputui.system.posix import Posix

PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 1, 15, 36
PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
UNHEEDED = {signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGIO}  # a program may send these to its group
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
    shared_folders = ("/run/lock/gputui", "/var/tmp/gputui")  # on Fedora and Arch only root may write the first

    def boot_id(self) -> str:
        return _proc_text("sys/kernel/random/boot_id") or ""

    def name_process(self, name: str) -> None:
        _prctl(PR_SET_NAME, name.encode())

    def return_free_memory(self) -> None:
        import ctypes

        with suppress(AttributeError):  # only glibc keeps it, and has this
            ctypes.CDLL(None).malloc_trim(0)

    def die_with_parent(self) -> None:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # the kernel sees to it even while a hung driver holds Python's lock

    def adopt_orphans(self) -> None:
        _prctl(PR_SET_CHILD_SUBREAPER, 1)

    def fork(self, work: Callable[[], object], own_input: int, own_output: int) -> int:
        if pid := os.fork():
            return pid
        try:
            os.setsid()
            for source, standard in ((own_input, 0), (own_output, 1), (own_output, 2)):
                os.dup2(source, standard)
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))
            sys.stdin = open(0, closefd=False)  # noqa: SIM115 - the old one may think that it is a terminal
            work()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)

    def detachment(self) -> Detachment:
        from gputui.system import logind

        return logind.detachment(_proc_text("self/cgroup") or "", os.geteuid())

    def started_after_boot_s(self, pid: int) -> float | None:
        facts = (_proc_text(f"{pid}/stat") or "").rpartition(")")[2].split()
        if not facts or facts[0] in "ZX":
            return None
        return round(int(facts[19]) / os.sysconf("SC_CLK_TCK"), 2)

    def created_s(self, pid: int) -> None:
        """Linux notes only the time since the boot."""

    def census(self) -> Census:
        from gputui.system.linux_census import LinuxCensus

        return LinuxCensus()

    def process_title(self, pid: int) -> str | None:
        return _proc_text(f"{pid}/comm")

    def hold_signals(self) -> None:
        """bubblewrap inherits this, and so survives Ctrl-C with its program."""
        signal.pthread_sigmask(signal.SIG_BLOCK, {*PASSED_ON, *UNHEEDED, signal.SIGCHLD})

    def held_ending_signal(self) -> int | None:
        return next((n for n in signal.sigpending() if n in self.ending_signals and not _is_ignored(n)), None)

    def release_signals(self) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)

    def usable_cores(self) -> set[int]:
        return os.sched_getaffinity(0)

    @contextmanager
    def _bound(self, cores: frozenset[int]) -> Iterator[None]:
        """What this thread starts meanwhile inherits them."""
        if not cores:
            yield
            return
        usual = self.usable_cores()
        os.sched_setaffinity(0, cores)
        try:
            yield
        finally:
            os.sched_setaffinity(0, usual)

    def become(self, program: Program) -> int:
        with self._bound(program.cores):
            return super().become(program)

    def start_program(self, program: Program, inherited: Sequence[int]) -> Running:
        import subprocess

        reading, writing = os.pipe()
        for descriptor in (writing, *inherited):
            os.set_inheritable(descriptor, True)
        command = [*program.wrapper, sys.executable, "-I", "-S", trampoline.__file__, str(writing), *program.command]
        with open(reading, "rb", buffering=0) as told:
            with open(writing, "wb"), self._bound(program.cores), self._group_for(program) as group:
                process = subprocess.Popen(command, env=program.env, close_fds=False, process_group=group)
            pid = told.read(20)
        if not pid:
            process.wait()
            cause = "bubblewrap could not set up its view" if program.wrapper else "Python did not start"
            raise GputuiError(f"the program was not started: {cause}")
        return Running(process, int(pid))

    def wait_for_programs(self, running: Sequence[Running]) -> int:
        while left := [one for one in running if one.process.poll() is None]:
            received = signal.sigtimedwait({*PASSED_ON, signal.SIGCHLD}, 0.5)
            _reap_orphans({one.process.pid for one in running})
            if received is None or received.si_signo not in PASSED_ON:
                continue
            self.was_told_to_end |= received.si_signo in self.ending_signals and not _is_ignored(received.si_signo)
            if received.si_code == SENT_BY_KERNEL and received.si_signo != signal.SIGHUP:
                continue  # the terminal sends Ctrl-C to the programs itself
            for one in left:
                with suppress(ProcessLookupError):
                    os.kill(one.pid, received.si_signo)
        return super().wait_for_programs(running)


def _is_ignored(number: int) -> bool:
    """As SIGHUP is under nohup."""
    return signal.getsignal(number) == signal.SIG_IGN


def _reap_orphans(own_pids: set[int]) -> None:
    """A program's orphans come to this process, and would stay zombies that seem alive."""
    with suppress(ChildProcessError):
        while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid not in own_pids:
            os.waitpid(ended.si_pid, 0)
