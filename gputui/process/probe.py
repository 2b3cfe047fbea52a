"""A child that loads a driver and is waited for. What the host does to it is never laid on the driver."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import Empty
from typing import Self

from gputui.base.clock import AttendedClock
from gputui.base.errors import UnknownError
from gputui.process import wire
from gputui.process.child import CRASH_SIGNALS, Child
from gputui.process.inbox import Inbox
from gputui.system import SYSTEM

POLL_S = 0.25


def own_caches(env: Mapping[str, str]) -> dict[str, str]:
    """Drivers keep caches in the home. Under sudo that may be a user's, who could then no longer write there."""
    with suppress(OSError, KeyError):
        if SYSTEM.user_id() == 0 and os.stat(env["HOME"]).st_uid:
            home = os.path.expanduser("~root")
            return {**env, "HOME": home, "XDG_CACHE_HOME": f"{home}/.cache"}
    return dict(env)


class Probe:
    def __init__(self, module: str, kinds: wire.Kinds, env: Mapping[str, str], wrapper: Sequence[str]) -> None:
        self.now = AttendedClock()
        self._inbox: Inbox[object] = Inbox()
        self.child = Child(
            module, kinds, lambda _, message: self._inbox.put(message), env=own_caches(env), wrapper=wrapper
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()

    def next_message(self, ends_at: float) -> object:
        """None if it has crashed. Raises TimeoutError if it hangs, and UnknownError if it was killed or paused."""
        while self.now() < ends_at or not self._inbox.empty():
            with suppress(Empty):
                message = self._inbox.get(POLL_S)
                if message is None and (fatal := self.child.fatal_signal) and fatal.name not in CRASH_SIGNALS:
                    raise UnknownError(f"a probe was ended from outside, or ran out of memory ({fatal.name})")
                return message
        if SYSTEM.is_paused(self.child.pid):
            raise UnknownError("a probe was paused from outside")
        raise TimeoutError
