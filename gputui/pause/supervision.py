"""Keeps the gputui process that supervises a program up to date with the program's pause."""

from gputui.process import daemon
from gputui.process.pauses import Pause
from gputui.store import claims
from gputui.system import SYSTEM

TIMEOUT_S = 3


def notify(pause: Pause) -> None:
    """Make the supervisor read the records now, and not at its next regular check."""
    if pause.supervisor and pause.supervisor.is_alive():
        SYSTEM.wake_waiting_parent(pause.supervisor.pid)


def wait_for_claims(pause: Pause, *, are_held: bool) -> bool:
    """Wait until the supervisor holds its claims, or has given them up. Return False if it does not react."""
    if not (pause.holding.cards and (supervisor := pause.supervisor) and supervisor.is_alive()):
        return True

    def has_reacted() -> bool:
        found = claims.by_card()
        return all(any(c.pid == supervisor.pid for c in found.get(id, ())) == are_held for id in pause.holding.cards)

    notify(pause)
    return daemon.wait_until(has_reacted, TIMEOUT_S, poll_s=0.005)
