"""Loads a driver in a child process with a timeout, and distinguishes driver failures from problems of the host."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty

from gputui.base.clock import PauseAwareClock
from gputui.base.errors import UnknownError
from gputui.process import wire
from gputui.process.child import CRASH_SIGNALS, Child
from gputui.process.inbox import Inbox
from gputui.process.starvation import MAX_STARVATION_S, TOO_BUSY
from gputui.system import SYSTEM

POLL_S = 0.25


def with_own_cache_folder(env: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of the environment, with HOME and the cache folder reset to root's if running under sudo.

    Otherwise drivers would leave root-owned cache files in the user's home folder.
    """
    with suppress(OSError, KeyError):
        if SYSTEM.user_id() == 0 and os.stat(env["HOME"]).st_uid:
            home = os.path.expanduser("~root")
            return {**env, "HOME": home, "XDG_CACHE_HOME": f"{home}/.cache"}
    return dict(env)


class Probe:
    def __init__(
        self, module: str, kinds: wire.Kinds, env: Mapping[str, str], wrapper: Sequence[str], kept: Sequence[int] = ()
    ) -> None:
        self.now = PauseAwareClock()
        self._inbox: Inbox[object] = Inbox()
        self.child = Child(
            module,
            kinds,
            lambda _, message: self._inbox.put(message),
            env=with_own_cache_folder(env),
            wrapper=wrapper,
            kept=kept,
        )

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()

    def _has_time(self, began_at: float, deadline_s: float) -> bool:
        taken_s = self.now() - began_at
        if taken_s - self.child.starved_s(taken_s) >= deadline_s:
            return False
        if taken_s > deadline_s + MAX_STARVATION_S:
            raise UnknownError(
                f"{TOO_BUSY}: the process that queries a GPU driver was delayed by over {MAX_STARVATION_S} s"
            )
        return True

    def next_message(self, began_at: float, deadline_s: float, on_wait: Callable[[], None] = lambda: None) -> object:
        """Wait for the child's next message and return it, or return None if the child has exited or crashed.

        Raises TimeoutError if the child hangs, and UnknownError if the host is too busy, or the child was
        suspended or killed from outside gputui. `on_wait` is called several times a second meanwhile.
        """
        while self._has_time(began_at, deadline_s) or not self._inbox.empty():
            with suppress(Empty):
                message = self._inbox.get(POLL_S)
                if message is None and (fatal := self.child.fatal_signal) and fatal.name not in CRASH_SIGNALS:
                    raise UnknownError(
                        f"the process that queries a GPU driver was killed from outside gputui, "
                        f"or ran out of memory ({fatal.name})"
                    )
                return message
            on_wait()
        if SYSTEM.is_paused(self.child.pid):
            raise UnknownError("the process that queries a GPU driver was suspended from outside gputui")
        raise TimeoutError
