"""Runs one of gputui's modules in a child process, so that a driver that hangs or crashes cannot affect the parent."""

import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from gputui.base.errors import UnknownError, cause_of
from gputui.base.text import printable
from gputui.process import forking, sent_code, threads, wire
from gputui.process.starvation import Starvation
from gputui.system import SYSTEM

if TYPE_CHECKING:
    import subprocess

Listener = Callable[["Child", object], None]  # the message is None once the child has ended
# A faulty card can crash the driver's library with these. Other signals come from a user or a resource limit.
CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE")
MAX_OUTPUT_LINES = 2000  # room for a crash dump of a hundred threads
SAFE_PATH = ("-P",) if sys.version_info >= (3, 11) else ()  # newer Pythons import modules before they run -c's code


def python_command(module: str) -> list[str]:
    """Return the command that runs the module's `main`, and imports nothing from the working folder."""
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    prelude = f"import sys; sys.path[:] = [*filter(None, sys.path), {root!r}]"  # "" is the working folder
    if sent_code.IS_ACTIVE:
        prelude += f"; from {sent_code.__name__} import prepare_process; prepare_process()"
    flags = sent_code.PYTHON_FLAGS if sent_code.IS_ACTIVE else SAFE_PATH
    return [sys.executable, *flags, "-c", f"{prelude}; from {module} import main; main()"]


def spawn(
    command: list[str], env: Mapping[str, str] | None = None, kept: Sequence[int] = ()
) -> "subprocess.Popen[bytes]":
    """Start a process in a new session, with piped stdin and output. The process inherits the descriptors in `kept`."""
    import subprocess  # a slow import, and most commands need only the child that was forked at start-up

    pipe, kept = subprocess.PIPE, (*kept, *sent_code.DESCRIPTORS)
    return SYSTEM.start_session(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=env, pass_fds=kept)


class Child:
    def __init__(
        self,
        module: str,
        kinds: wire.Kinds,
        listener: Listener,
        *,
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
        kept: Sequence[int] = (),
        start: Callable[[], "subprocess.Popen[bytes] | forking.Fork"] | None = None,
    ) -> None:
        """Run the module in a child process, or call `start` to create the child. Raises UnknownError on failure.

        The child inherits the descriptors in `kept`.
        """
        self.output: deque[str] = deque(maxlen=MAX_OUTPUT_LINES)  # what drivers and tracebacks printed
        self._kinds, self._listener, self._unsent = kinds, listener, b""
        try:
            forked = None if wrapper else forking.take_over(module, env)
            self._process = start() if start else forked or spawn([*wrapper, *python_command(module)], env, kept)
        except OSError as error:
            raise UnknownError(f"cannot start a process: {cause_of(error)}") from None
        assert self._process.stdin
        self._input, self.pid = self._process.stdin, self._process.pid
        self._starvation = Starvation(lambda: SYSTEM.process_stats().thread_times(self.pid), time.monotonic)
        try:
            threads.start("listening to a child", self._listen)
        except UnknownError:
            self.kill()
            self._process.wait()
            raise

    @property
    def status(self) -> int | None:
        return self._process.returncode

    @property
    def fatal_signal(self) -> signal.Signals | None:
        """Return the signal that killed the child, or None. bubblewrap reports a signal as 128 plus its number."""
        status = self.status or 0
        with suppress(ValueError):
            return signal.Signals(-status if status < 0 else status - 128)
        return None

    @property
    def exit_reason(self) -> str:
        return self.fatal_signal.name if self.fatal_signal else f"exit status {self.status or 0}"

    @property
    def exit_summary(self) -> str:
        """Return the child's exit status or fatal signal, followed by the last line that it printed."""
        return f"{self.exit_reason}: {printable(self.output[-1][:160])}" if self.output else self.exit_reason

    def starved_s(self, last_s: float) -> float:
        """Return how many of the last `last_s` seconds the child waited for a CPU or a disk. Timeouts exclude them."""
        return self._starvation.starved_s(last_s)

    def send_first_message(self, message: NamedTuple) -> None:
        """Send a newly started child its first message. The message may have any size, so this can block."""
        with suppress(OSError, ValueError):
            wire.write_all(self._input.fileno(), wire.pack(message))

    def send(self, message: NamedTuple) -> None:
        """Send a message without blocking.

        If the pipe is full, the whole message is dropped, so the child never receives half of a message.
        """
        with suppress(OSError, ValueError):
            pipe = self._input.fileno()
            if self._unsent:
                self._unsent = self._unsent[SYSTEM.write_what_fits(pipe, self._unsent) :]
            if not self._unsent:
                data = wire.pack(message)
                self._unsent = data[SYSTEM.write_what_fits(pipe, data) :]

    def close_input(self) -> None:
        """Close the child's stdin, so that the child exits once it has handled the messages that were sent."""
        self._input.close()

    def kill(self) -> None:
        if self.status is None:
            SYSTEM.kill_session(self.pid)
            with suppress(OSError):
                os.kill(self.pid, signal.SIGTERM)  # a fork may not have its own session yet

    def _listen(self) -> None:
        assert self._process.stdout
        try:
            # Use os.read: with buffered reads, this daemon thread would hold the buffer's lock at interpreter exit.
            with self._process.stdout as pipe:
                pending = b""
                while chunk := os.read(pipe.fileno(), 65536):
                    *lines, pending = (pending + chunk).split(b"\n")
                    for line in lines:
                        self._handle_line(line)
                self._handle_line(pending)
        except Exception:
            self.kill()
            raise
        finally:
            self._process.wait()
            self._input.close()
            self._listener(self, None)

    def _handle_line(self, line: bytes) -> None:
        printed, marked, payload = line.partition(wire.MARK)
        if printed.strip():
            self.output.append(printed.decode(errors="replace").strip())
        if marked:
            try:
                message = wire.unpack(payload, self._kinds)
            except ValueError:  # a crash truncated the message
                return
            self._listener(self, message)
