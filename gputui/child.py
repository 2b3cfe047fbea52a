"""Runs one of gputui's modules in a process of its own, where a driver may hang or crash. Nothing here waits for it."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from gputui.wire import MARK, Message

Listener = Callable[["Child", Message | None], None]  # None: the child has ended
KEPT_OUTPUT_LINES = 2000  # room for a crash dump of a hundred threads


def python_command(module: str) -> list[str]:
    """-P keeps a stray `json.py` in the working folder from being imported."""
    root = os.path.dirname(os.path.dirname(__file__))
    return [sys.executable, "-P", "-c", f"import sys; sys.path.append({root!r}); from {module} import main; main()"]


class Child:
    def __init__(
        self, module: str, listener: Listener, *, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()
    ) -> None:
        self.output: deque[str] = deque(maxlen=KEPT_OUTPUT_LINES)  # what drivers and tracebacks printed
        self._process = subprocess.Popen(
            [*wrapper, *python_command(module)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=env,
            start_new_session=True,
        )
        assert self._process.stdin
        self._input = self._process.stdin
        self.pid = self._process.pid
        if sys.platform != "win32":
            os.set_blocking(self._input.fileno(), False)
        threading.Thread(target=self._listen, args=(listener,), daemon=True).start()

    @property
    def status(self) -> int | None:
        return self._process.returncode

    @property
    def ending(self) -> str:
        """How it ended, in words. bubblewrap reports a signal as 128 plus its number."""
        status = self.status or 0
        with suppress(ValueError):
            return signal.Signals(-status if status < 0 else status - 128).name
        return f"exit status {status}"

    def send(self, **message: Any) -> None:
        with suppress(OSError, ValueError):
            os.write(self._input.fileno(), json.dumps(message).encode() + b"\n")

    def kill(self) -> None:
        if self.status is None:
            with suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self.pid, signal.SIGKILL)

    def _listen(self, listener: Listener) -> None:
        assert self._process.stdout
        # Unbuffered below, or this daemon thread would hold a buffer's lock when the interpreter exits.
        with self._process.stdout as pipe:
            pending = b""
            while chunk := os.read(pipe.fileno(), 65536):
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    self._take(line, listener)
            self._take(pending, listener)
        self._process.wait()
        self._input.close()
        listener(self, None)

    def _take(self, line: bytes, listener: Listener) -> None:
        printed, marked, payload = line.partition(MARK)
        if printed.strip():
            self.output.append(printed.decode(errors="replace").strip())
        if marked:
            try:
                message = json.loads(payload)
            except ValueError:  # cut short by a crash
                return
            listener(self, message)
