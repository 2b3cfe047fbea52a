"""Follows the pauses of a program from the process that started it, to release its cards and to stop its clock."""

import time
from contextlib import suppress

from gputui.launch.choosing import TakenCards
from gputui.process import pauses
from gputui.process.identity import ProcessId
from gputui.process.pauses import Pause
from gputui.process.thread_holder import ThreadHolder
from gputui.store import claims
from gputui.system import SYSTEM


class PauseFollower:
    """Makes the program's locks and claims match its pause record, and holds its threads still if that asks for it.

    The program has inherited the descriptors, so closing them here would release nothing. Instead, the locks are
    unlocked and the claims hidden, which takes effect for every copy.
    """

    def __init__(self, taken: TakenCards, *, shares_cards: bool) -> None:
        self._taken, self._shares_cards = taken, shares_cards
        self._identity = ProcessId.this_process()
        self._holder = ThreadHolder()
        self._unlocked: list[int] = []
        self._has_released = False
        self._clock: tuple[float, float | None] = 0, None  # the length of past pauses, and the start of the current one

    @property
    def is_paused(self) -> bool:
        return self._clock[1] is not None

    def paused_s(self) -> float:
        """Return how long the program has been paused in all. Any thread may call this."""
        past_s, paused_at = self._clock
        return past_s if paused_at is None else past_s + time.monotonic() - paused_at

    def poll(self) -> None:
        with suppress(OSError):  # as at the limit on open files; the next call tries again
            self._follow(next((one for one in pauses.own() if one.supervisor == self._identity), None))

    def _follow(self, record: Pause | None) -> None:
        self._holder.follow(record)
        if self.is_paused != (record is not None):
            self._clock = self.paused_s(), time.monotonic() if record else None
        if (releases := bool(record and record.has_given_up_cards)) != self._has_released:
            self._has_released = releases
            if releases:
                self._unlocked = list(self._taken.locks)
                for lock in self._unlocked:
                    SYSTEM.unlock(lock)
            for descriptor in self._taken.claim_files:
                claims.set_hidden(descriptor, releases)
        if not releases:  # the resume holds the locks until it has finished
            self._unlocked = [lock for lock in self._unlocked if not self._lock(lock)]

    def _lock(self, descriptor: int) -> bool:
        return SYSTEM.lock_shared(descriptor) if self._shares_cards else SYSTEM.lock(descriptor, wait=False)

    def finish(self) -> None:
        self._holder.follow(None)
        for descriptor in self._taken.claim_files if self._has_released else ():
            claims.delete(descriptor)
