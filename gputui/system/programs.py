"""The part of the operating system interface that starts the user's programs, signals them and waits for them."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from gputui.base.errors import NOT_EXECUTABLE, NOT_FOUND, GputuiError

if TYPE_CHECKING:
    import subprocess  # slow to import, and every command imports this module first

PROGRAMS_POLL_S = 0.1
_held_signals: list[int] = []
_original_handlers: dict[int, Any] = {}


class Program(NamedTuple):
    command: list[str]
    env: dict[str, str]
    wrapper: list[str]  # a command prefix that puts the program in a sandbox
    cores: frozenset[int] = frozenset()  # the CPU affinity; empty means any core
    has_own_group: bool = False  # a new process group keeps Ctrl-C from the program, and its `kill 0` from gputui


class RunningProgram(NamedTuple):
    process: "subprocess.Popen[bytes]"
    pid: int  # the program's PID, which differs from `process.pid` under a wrapper


def shell_status(exit_code: int) -> int:
    """Convert Python's exit code to a shell's: a fatal signal N becomes 128 + N instead of -N."""
    return 128 - exit_code if exit_code < 0 else exit_code


@contextmanager
def killed_on_error() -> Iterator[list[RunningProgram]]:
    """Yield a list for started programs, and kill all of them if the block raises an exception."""
    running: list[RunningProgram] = []
    try:
        yield running
    except BaseException:
        for program in running:
            program.process.kill()
        raise


class ProgramRunner:
    has_job_control = False
    default_shell = "sh"
    has_posix_shell = False
    termination_signals: tuple[int, ...] = ()
    user_signals: tuple[int, ...] = ()  # signals that mean something only to the user's programs
    never_ran_status: int | None = None  # the exit status of a program whose parent died before letting it run
    got_termination_signal = False  # whether a termination signal arrived while the programs ran

    def usable_cores(self) -> set[int]:
        """Return the cores that this process may run on, or an empty set if the system has no CPU affinity."""
        return set()

    def find_program(self, name: str) -> str | None:
        import shutil

        return shutil.which(name)

    def shell_command(self, line: str) -> list[str]:
        """Return the command that runs the line in a shell."""
        raise NotImplementedError

    def line_buffering_variables(self) -> dict[str, str]:
        """Return the environment variables that make a C program's output line-buffered."""
        return {}

    def command_line(self, command: Sequence[str]) -> Sequence[str]:
        """Return the `args` that make Popen run the command with its arguments intact. Raises OSError if none can."""
        return command

    def exec_program(self, program: Program) -> int:
        """Replace this process with the program. Where that is impossible, run it and return its exit status."""
        self.hold_signals()
        return self.wait_for_programs(self.start_programs([program], ()))

    def hold_signals(self) -> None:
        """Start queueing signals for later forwarding to the user's programs. Call this before starting any thread."""
        for number in (*self.termination_signals, *self.user_signals):
            if signal.getsignal(number) != signal.SIG_IGN:  # under nohup, the programs must inherit an ignored SIGHUP
                original = signal.signal(number, lambda number, _: _held_signals.append(number))
                _original_handlers.setdefault(number, original)

    def held_termination_signal(self) -> int | None:
        return next((number for number in _held_signals if number in self.termination_signals), None)

    def release_signals(self) -> None:
        """Undo `hold_signals`, so that this process handles signals itself until it starts the next program."""
        while _original_handlers:
            signal.signal(*_original_handlers.popitem())

    def forward_signal(self, number: int, program: RunningProgram) -> None:
        raise NotImplementedError

    def _group_options(self, group: int) -> dict[str, Any]:
        raise NotImplementedError

    @contextmanager
    def _process_group(self, program: Program) -> Iterator[dict[str, Any]]:
        """Yield the options with which Popen puts the program in a new process group, if it needs one of its own.

        A short-lived shell leads the group. If the program led it, setsid() would fail and setsid(1) would fork.
        """
        import subprocess

        if not (program.has_own_group and self.has_job_control):
            yield {}
            return
        with subprocess.Popen(["/bin/sh"], stdin=subprocess.PIPE, env={}, **self._group_options(0)) as leader:
            try:
                yield self._group_options(leader.pid)
            finally:
                leader.kill()

    def start_programs(
        self,
        programs: Sequence[Program],
        inherited: Sequence[int],
        before_running: Callable[[Sequence[int]], None] = lambda _: None,
    ) -> list[RunningProgram]:
        """Start all of the programs, or none.

        No program runs until `before_running` has returned. That callback receives the PIDs, if they are known yet.
        """
        before_running(())
        with killed_on_error() as running:
            running.extend(self._start_program(program, inherited) for program in programs)
        return running

    def _start_program(self, program: Program, inherited: Sequence[int]) -> RunningProgram:
        import subprocess

        try:
            with self._process_group(program) as group:
                command = self.command_line(program.command)
                process = subprocess.Popen(command, env=program.env, pass_fds=inherited, **group)
        except OSError as error:
            status = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
            raise GputuiError(f"cannot run {program.command[0]!r}: {error.strerror}", status) from None
        return RunningProgram(process, process.pid)

    def wait_for_programs(
        self,
        running: Sequence[RunningProgram],
        intercept: Callable[[int], bool] = lambda _: False,
        on_wake: Callable[[], None] = lambda: None,
    ) -> int:
        """Wait for all the programs, and return the first nonzero exit status, or 0.

        Signals are forwarded to the programs, unless `intercept` returns True for the signal. Where programs can be
        paused, `on_wake` is called at least twice a second.
        """
        while alive := [program for program in running if program.process.poll() is None]:
            if not _held_signals:
                time.sleep(PROGRAMS_POLL_S)
                continue
            number = _held_signals.pop(0)
            self.got_termination_signal |= number in self.termination_signals
            for program in () if intercept(number) else alive:
                self.forward_signal(number, program)
        self.got_termination_signal |= self.held_termination_signal() is not None
        statuses = [program.process.wait() for program in running]
        return next((shell_status(status) for status in statuses if status), 0)
