"""The Windows implementation of the operating system interface."""

import sys

assert sys.platform == "win32"

import _thread
import errno
import msvcrt
import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from subprocess import CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, Popen
from typing import IO, Any, TypeVar

from gputui.base.text import printable
from gputui.system import win32
from gputui.system.portable import System
from gputui.system.programs import RunningProgram

T = TypeVar("T")
LOCK_POLL_S, SHARING_POLL_S, SHARING_TIMEOUT_S = 0.02, 0.007, 5
PIPE_CHUNK_BYTES = 512
BATCH_SUFFIXES = (".bat", ".cmd")
PROGRAM_SUFFIXES = (".com", ".exe", *BATCH_SUFFIXES)
CMD_FLAGS = ("/d", "/v:off", "/s", "/c")
TERMINATED = 128 + signal.SIGTERM


def _exit_event_name(pid: int) -> str:
    return rf"Global\gputui-end-{pid}"  # global, so that an SSH login can stop a desktop login's process


def _quote_for_cmd(word: str) -> str:
    if re.search(r'["%\r\n]', word):
        raise OSError(errno.EINVAL, 'cmd.exe cannot safely pass ", % or a line break to a batch file')
    return word if re.fullmatch(r"[\w.:\\/+@-]+", word) else f'"{word}"'


class Windows(System):
    has_true_colour = True
    default_shell = "cmd"
    opencl_loader = "OpenCL.dll"
    termination_signals = (signal.SIGTERM, signal.SIGINT)

    def host_name(self) -> str:
        return printable(os.environ.get("COMPUTERNAME", "localhost"))

    def lock(self, descriptor: int, *, wait: bool) -> bool:
        while True:
            with suppress(PermissionError):
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                return True
            if not wait:
                return False
            time.sleep(LOCK_POLL_S)

    def is_locked(self, descriptor: int) -> bool:
        """Return whether any process has the file open for writing, which gputui treats as a lock on Windows.

        On Windows children do not inherit locks, but they do inherit open files.
        """
        return win32.is_open_for_writing(descriptor)

    def retry_on_sharing_violation(self, action: Callable[[], T]) -> T:
        ends_at = time.monotonic() + SHARING_TIMEOUT_S
        while time.monotonic() < ends_at:
            with suppress(PermissionError):
                return action()
            time.sleep(SHARING_POLL_S)
        return action()

    def write_what_fits(self, pipe: int, data: bytes) -> int:
        """Write to the pipe without blocking, and return the number of bytes written.

        The data goes in chunks, because a pipe holds only 4 KiB and rejects a whole write that does not fit.
        """
        win32.set_nonblocking(pipe)
        sent = 0
        with suppress(OSError):
            while sent < len(data) and (taken := os.write(pipe, data[sent : sent + PIPE_CHUNK_BYTES])):
                sent += taken
        return sent

    def is_reader_gone(self, error: OSError) -> bool:
        return error.errno in (errno.EPIPE, errno.EINVAL)

    def die_with_parent(self) -> None:
        import psutil

        with suppress(psutil.Error):
            parent = psutil.Process().parent()
            if parent and sys.prefix != sys.base_prefix:  # a virtual environment's python.exe starts the real one
                parent = parent.parent()
            if parent:
                win32.die_with(parent.pid)

    def start_session(self, command: Sequence[str], **options: Any) -> Popen[bytes]:
        """Start a child with a hidden console of its own.

        If allowed, the child also leaves the job object through which sshd kills a session's processes.
        """
        with suppress(PermissionError):
            return Popen(command, creationflags=CREATE_NO_WINDOW | CREATE_BREAKAWAY_FROM_JOB, **options)
        return Popen(command, creationflags=CREATE_NO_WINDOW, **options)

    def kill_session(self, pid: int) -> None:
        import psutil

        with suppress(psutil.Error):
            for member in [leader := psutil.Process(pid), *leader.children(recursive=True)]:
                with suppress(OSError):
                    os.kill(member.pid, TERMINATED)

    def handle_exit_requests(self) -> None:
        def listen(event: int) -> None:
            while win32.wait_for(event):
                _thread.interrupt_main(signal.SIGTERM)

        if event := win32.new_event(_exit_event_name(os.getpid())):
            _thread.start_new_thread(listen, (event,))

    def request_exit(self, pid: int) -> None:
        if not win32.set_event(_exit_event_name(pid)):
            try:
                os.kill(pid, TERMINATED)
            except PermissionError:
                raise
            except OSError:
                raise ProcessLookupError from None

    def find_program(self, name: str) -> str | None:
        """Return the path of an executable or batch file with this name, or None.

        `shutil.which` alone also finds files that only Explorer can open, and before Python 3.12 it adds no suffix to a
        path.
        """
        found = map(super().find_program, (name + suffix for suffix in ("", *PROGRAM_SUFFIXES)))
        return next((path for path in found if path and path.lower().endswith(PROGRAM_SUFFIXES)), None)

    def shell_command(self, line: str) -> list[str]:
        return [os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe"), *CMD_FLAGS, line]

    def command_line(self, command: Sequence[str]) -> Sequence[str]:
        """Return the `args` that make Popen run the command with its arguments intact.

        Windows itself looks only for .exe files, and would pass a batch file's arguments to cmd.exe unquoted.
        """
        if list(command) == self.shell_command(command[-1]):  # cmd.exe does not understand Popen's quoting
            return f'"{command[0]}" {" ".join(CMD_FLAGS)} "{command[-1]}"'
        words = [self.find_program(command[0]) or command[0], *command[1:]]
        if not (words[0].lower().endswith(BATCH_SUFFIXES) and os.path.isfile(words[0])):
            return words
        words[0] = os.path.abspath(words[0])  # cmd.exe would take a slash for a switch
        return self.command_line(self.shell_command(" ".join(map(_quote_for_cmd, words))))

    def forward_signal(self, number: int, program: RunningProgram) -> None:
        """Kill the program on SIGTERM, because Windows has no way to ask a program to exit.

        SIGINT is not forwarded, because the console sends Ctrl-C to the program itself.
        """
        if number == signal.SIGTERM:
            self.kill_session(program.pid)

    def is_terminal(self, stream: IO[Any]) -> bool:
        return stream.isatty() and win32.is_console(stream.fileno())  # NUL is a "tty" too
