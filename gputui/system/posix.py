"""The part of the operating system interface that Linux, macOS and the BSDs share."""

import sys

assert sys.platform != "win32"

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from gputui.base.text import printable
from gputui.system import trampoline
from gputui.system.portable import System
from gputui.system.programs import Program, RunningProgram

if TYPE_CHECKING:
    from gputui.system.context import Context

MIN_PROCESS_LIMIT, MIN_FILE_LIMIT = 1024, 256


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


class Posix(System):
    has_inherited_locks = True
    has_job_control = True
    has_posix_shell = True
    shared_folders: tuple[str, ...] = ("/var/tmp/gputui",)
    termination_signals = (signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
    user_signals = (signal.SIGUSR1, signal.SIGUSR2)
    safe_open_flags = os.O_NONBLOCK

    def host_name(self) -> str:
        return printable(os.uname().nodename)

    def user_id(self) -> int:
        return os.geteuid()

    def user_name(self) -> str | None:
        import pwd

        with suppress(KeyError):
            return pwd.getpwuid(os.getuid()).pw_name
        return super().user_name()

    def user_name_of(self, uid: int) -> str:
        import pwd

        with suppress(KeyError):
            return printable(pwd.getpwuid(uid).pw_name)
        return str(uid)

    def user_id_of(self, name: str) -> int | None:
        import pwd

        with suppress(KeyError, ValueError):
            return pwd.getpwnam(name).pw_uid
        return None

    def group_ids(self) -> list[int]:
        return [os.getegid(), *os.getgroups()]

    def group(self, gid: int) -> tuple[str, list[str]]:
        import grp

        with suppress(KeyError):
            entry = grp.getgrgid(gid)
            return entry.gr_name, entry.gr_mem
        return super().group(gid)

    def tight_limit(self) -> str | None:
        import resource

        for kind, enough, description in (
            (resource.RLIMIT_AS, None, "address space (ulimit -v)"),
            (resource.RLIMIT_DATA, None, "memory (ulimit -d)"),
            (resource.RLIMIT_FSIZE, None, "file size (ulimit -f)"),
            (resource.RLIMIT_NPROC, MIN_PROCESS_LIMIT, "processes (ulimit -u)"),
            (resource.RLIMIT_NOFILE, MIN_FILE_LIMIT, "open files (ulimit -n)"),
        ):
            limit = resource.getrlimit(kind)[0]
            if limit != resource.RLIM_INFINITY and (enough is None or limit < enough):
                return f"a limit on {description}"
        return None

    def context(self) -> "Context":
        import resource

        names = sorted(name for name in dir(resource) if name.startswith("RLIMIT_") and name != "RLIMIT_OFILE")
        return (
            super()
            .context()
            ._replace(
                uid=self.user_id(),
                groups=(os.getegid(), *sorted(set(os.getgroups()) - {os.getegid()})),
                nice=os.getpriority(os.PRIO_PROCESS, 0),
                limits={name: resource.getrlimit(getattr(resource, name)) for name in names},
            )
        )

    def enter_context(self, context: "Context") -> None:
        import resource

        if context.nice is not None:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, 0, context.nice)
        for name, (soft, hard) in (context.limits or {}).items():
            with suppress(AttributeError, OSError, ValueError):
                kind = getattr(resource, name)
                try:
                    resource.setrlimit(kind, (soft, hard))
                except ValueError:  # the hard limit is lower now; some depend on the machine's memory size
                    highest = resource.getrlimit(kind)[1]
                    resource.setrlimit(kind, (soft if 0 <= soft < highest else highest, highest))

    def lock(self, descriptor: int, *, wait: bool) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def lock_shared(self, descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(self, descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def is_locked(self, descriptor: int) -> bool:
        return not self.lock_shared(descriptor)  # test with a shared lock, so that two tests do not block each other

    def make_world_readable(self, descriptor: int) -> None:
        os.fchmod(descriptor, 0o644)

    def sync_folder(self, folder: os.PathLike[str]) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def give_to_folder_owner(self, path: os.PathLike[str]) -> None:
        if os.geteuid() == 0 and (folder := os.stat(os.path.dirname(path))).st_uid:
            with suppress(OSError):  # NFS may map root to the user nobody
                os.lchown(path, folder.st_uid, folder.st_gid)

    def write_what_fits(self, pipe: int, data: bytes) -> int:
        os.set_blocking(pipe, False)
        return os.write(pipe, data)

    def keep_exit_statuses(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if SIGCHLD is ignored, the kernel discards exit statuses

    def reset_signals(self) -> None:
        for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Python needs those two ignored
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    def kill_session(self, pid: int) -> None:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)

    def has_process(self, pid: int) -> bool:
        try:
            os.kill(abs(pid), 0)
        except PermissionError:
            return True
        except (ProcessLookupError, OverflowError):
            return False
        return True

    def session_of(self, pid: int) -> int | None:
        with suppress(OSError):
            return os.getsid(pid)
        return None

    def suspend(self, pid: int) -> None:
        os.kill(pid, signal.SIGSTOP)

    def resume(self, pid: int) -> None:
        with suppress(OSError):
            os.kill(pid, signal.SIGCONT)

    def shell_command(self, line: str) -> list[str]:
        """Return the command that runs the line in bash, or else in sh.

        With pipefail, a program that fails before `| tee` fails the whole line. Without --norc, bash would read
        ~/.bashrc under sshd.
        """
        if bash := self.find_program("bash") or self.find_program("/bin/bash"):
            return [bash, "--norc", "-o", "pipefail", "-c", line]
        return ["/bin/sh", "-c", f"(set -o pipefail) 2> /dev/null && set -o pipefail; {line}"]

    def exec_program(self, program: Program) -> int:
        return trampoline.exec_program(program.command, program.env)

    def forward_signal(self, number: int, program: RunningProgram) -> None:
        # The sender is unknown. In the foreground, assume that it is the terminal, which signals the program too.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _is_in_foreground():
            program.process.send_signal(number)

    def take_terminal(self) -> Any:
        import termios

        original, modes = termios.tcgetattr(0), termios.tcgetattr(0)
        modes[0] &= ~(termios.ICRNL | termios.IXON)
        modes[3] &= ~(termios.ECHO | termios.ICANON | termios.ISIG)
        termios.tcsetattr(0, termios.TCSANOW, modes)
        return original

    def restore_terminal(self, modes: Any) -> None:
        import termios

        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, modes)

    def _group_options(self, group: int) -> dict[str, Any]:
        if sys.version_info >= (3, 11):
            return {"process_group": group}
        return {"preexec_fn": lambda: os.setpgid(0, group)}

    def suspend_process_group(self) -> None:
        original = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.killpg(0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, original)

    @contextmanager
    def deferring_ctrl_z(self) -> Iterator[None]:
        earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier)

    def wait_for_hang_up(self) -> bool:
        import select

        watcher = select.poll()
        watcher.register(0, select.POLLHUP)
        return bool(watcher.poll()[0][1] & (select.POLLHUP | select.POLLERR))
