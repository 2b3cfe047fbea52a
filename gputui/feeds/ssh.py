"""Runs gputui on another machine through the system's ssh."""

import errno
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, TYPE_CHECKING

from gputui.base.errors import NOT_FOUND, GputuiError
from gputui.base.text import printable
from gputui.feeds import launcher
from gputui.process import sent_code, threads, wire
from gputui.store.config import Settings
from gputui.system import SYSTEM

if TYPE_CHECKING:
    from gputui.feeds.code_archive import Code

CONNECT_S = 10
LAST_ERROR_S = 0.5  # stderr can arrive after the line on stdout that says that gputui has exited
MAX_HOSTS = 1000
SSH_FAILED = 255
KEPT_STDERR_BYTES = 8192  # an error message may be followed by a list of all the cards
# The user's config says how to reach a host. Its session options are meant for their own logins, so override them.
ONLY_OUR_COMMAND = (
    "-oIgnoreUnknown=*",  # an older ssh lacks some of these, and a list here would replace the user's own
    "-oRemoteCommand=none",
    "-oSessionType=default",
    "-oStdinNull=no",
    "-oForkAfterAuthentication=no",
    "-oPermitLocalCommand=no",
    "-oClearAllForwardings=yes",
    "-oForwardAgent=no",
    "-oForwardX11=no",
    "-oControlMaster=no",  # use a shared connection but never own one: hanging up would end the user's other sessions
)
# Nobody can answer a prompt from behind the dashboard. Host keys are still checked.
SSH_OPTIONS = ("-T", *ONLY_OUR_COMMAND, "-oBatchMode=yes", f"-oConnectTimeout={CONNECT_S}", "-oServerAliveInterval=5")


def expand_hosts(given: Iterable[str], settings: Settings) -> list[str]:
    names = [name.strip() for item in given for name in item.split(",")]
    if empty := [name for name in names if settings.host_groups.get(name) == ()]:
        raise GputuiError(f"the group {empty[0]!r} in the config has no hosts")
    hosts = list(dict.fromkeys(host for name in names for host in settings.host_groups.get(name, (name,))))
    for host in hosts:
        if not re.fullmatch(r"[\w\[][\w.@:%+/\[\]-]{0,254}", host) or "@-" in host:
            raise GputuiError(f"{host[:80]!r} is not a host name; write it as for ssh, like rig1 or me@10.0.0.5")
    if len(hosts) > MAX_HOSTS:
        raise GputuiError(f"more than {MAX_HOSTS} hosts; use `gputui export` and Prometheus for a fleet")
    return hosts


class Connection:
    """An ssh process that runs one command on one host, and sends gputui's code if the host asks for it."""

    def __init__(self, host: str, command: str, on_progress: Callable[[], None]) -> None:
        """Start ssh, or raise OSError. `on_progress` is called now and then while the code is being sent."""
        pipe = subprocess.PIPE
        self._ssh = SYSTEM.start_session(
            ["ssh", *SSH_OPTIONS, "--", host, command], stdin=pipe, stdout=pipe, stderr=pipe
        )
        assert self._ssh.stdin and self._ssh.stdout and self._ssh.stderr
        self._stdin, self._stdout, stderr = self._ssh.stdin, self._ssh.stdout, self._ssh.stderr
        self._on_progress = on_progress
        self.last_error = ""  # the latest error from the remote gputui, or else from ssh
        self._last_line = ""
        self.runs_sent_code = False
        self.script_status: int | None = None  # the exit status that `launcher.SCRIPT` printed
        self._sender: threading.Thread | None = None
        try:
            self._listener = threads.start("listening to ssh", lambda: self._read_stderr(stderr))
        except GputuiError:
            self.hang_up()
            raise

    def lines(self, max_bytes: int) -> Iterator[bytes]:
        """Yield the lines that gputui and the host's start-up files print, until gputui exits."""
        while line := self._stdout.readline(max_bytes):
            text = line.strip().decode(errors="replace") if line.startswith(b"gputui:") else ""
            if found := re.fullmatch(rf"{launcher.EXITED}(\d{{1,3}})", text, re.ASCII):
                self.script_status = int(found[1])
                return
            if text == launcher.NEEDS_CODE and not self.runs_sent_code:
                self.runs_sent_code, starter = True, _code().starter
                self._write(b"%d\n%s" % (len(starter), starter))
            elif text == sent_code.NEEDS_ARCHIVE and self.runs_sent_code and not self._sender:
                self._sender = threads.start("sending the code", partial(self._write, _code().archive))
            elif text == sent_code.RECEIVING and self._sender:
                self._on_progress()
            elif line.strip():
                yield line

    def _write(self, data: bytes) -> None:
        with suppress(OSError):  # the connection has ended, which the reader reports
            wire.write_all(self._stdin.fileno(), data)

    def send_line(self, text: str) -> None:
        """Send a short line to the command's stdin, or drop it if the command has stopped reading."""
        with suppress(OSError):
            if self._sender:
                self._sender.join(CONNECT_S)  # the host has the whole archive by now
            SYSTEM.write_what_fits(self._stdin.fileno(), f"{text}\n".encode())

    def _read_stderr(self, pipe: IO[bytes]) -> None:
        stderr = b""
        with pipe:
            while chunk := os.read(pipe.fileno(), 4096):
                stderr = (
                    stderr[-KEPT_STDERR_BYTES:] if self.last_error else b""
                ) + chunk  # one message may come in pieces
                if lines := stderr.decode(errors="replace").strip().splitlines():
                    own = next((line for line in reversed(lines) if line.startswith("gputui")), lines[-1])
                    self.last_error = printable(own.removeprefix("gputui: ")[:200])
                    self._last_line = printable(lines[-1][:200])
                time.sleep(0.01)  # keeps a flood of output from using up the CPU

    @property
    def is_open(self) -> bool:
        return self._ssh.returncode is None

    def hang_up(self) -> None:
        if self.is_open:
            SYSTEM.kill_session(self._ssh.pid)

    def finish(self, timeout_s: float) -> int:
        """Wait up to `timeout_s` for ssh to exit, kill it if it has not, and return the command's exit status."""
        with suppress(subprocess.TimeoutExpired):
            self._ssh.wait(timeout_s if self.script_status is None else min(timeout_s, LAST_ERROR_S))
        self.hang_up()
        status = self._ssh.wait()
        for thread in filter(None, (self._listener, self._sender)):
            thread.join(1)
        if status == SSH_FAILED and self.last_error:  # ssh itself failed, so gputui's earlier error is not the cause
            self.last_error = self._last_line or self.last_error
        self._stdout.close()
        self._stdin.close()
        return status if self.script_status is None else self.script_status


def _code() -> "Code":
    from gputui.feeds import code_archive  # most hosts never ask for it

    return code_archive.packed()


class HostConnector:
    """Opens connections to one host, one after another. One thread connects, but any thread may close it."""

    def __init__(self, host: str, settings: Settings, on_progress: Callable[[], None]) -> None:
        self._host, self._on_progress, self._is_closed = host, on_progress, False
        # The command that the login shell runs, or None to have `launcher.SCRIPT` look for gputui.
        self._first_program = self.program = None if settings.remote_command == "gputui" else settings.remote_command
        self._tried: list[str | None] = []
        self._latest: Connection | None = None
        self._connecting = threading.RLock()  # reentrant, because a signal handler may also call `close`

    def connect(self, words: Sequence[str], *, may_send_code: bool) -> Connection:
        """Run gputui on the host. Raise OSError if ssh cannot be started, or if `close` has been called."""
        with self._connecting:
            if self._is_closed:
                raise OSError(errno.ECONNABORTED, "the connection was cancelled")
            command = launcher.command(self.program, words, may_send_code=may_send_code)
            self._latest = Connection(self._host, command, self._on_progress)
            return self._latest

    def try_another_way(self, connection: Connection, status: int) -> bool:
        """After a connection that gave no answer, return whether gputui may be found by another command.

        If so, the next connection uses that command. A host that lacks the configured command may have gputui in the
        usual places. Windows has no sh, and is asked for plain `gputui`.
        """
        self._tried.append(self.program)
        # For a missing command, csh and the shells of Windows give status 1 instead of 127. But a configured command
        # that fails for another reason, as sudo may, must not be replaced silently.
        may_give_1 = self.program is None or connection.last_error.endswith("Command not found.")
        is_missing = connection.script_status is None and (status == NOT_FOUND or (status == 1 and may_give_1))
        untried = [one for one in (None, "gputui") if one not in self._tried] if is_missing else []
        self.program, self._tried = (untried[0], self._tried) if untried else (self._first_program, [])
        return bool(untried)

    def close(self) -> None:
        """End the current connection and refuse new ones.

        This waits for an ssh that is just starting, which would otherwise outlive this process.
        """
        with self._connecting:
            self._is_closed = True
            if self._latest:
                self._latest.hang_up()
