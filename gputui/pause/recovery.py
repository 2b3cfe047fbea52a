"""Finds out where an interrupted pause or resume has left its processes, and lets them run again."""

from collections.abc import Sequence

from gputui.model.device import Device
from gputui.pause import holding, members, supervision
from gputui.pause.driver import Driver, State
from gputui.pause.progress import OnActivity
from gputui.process import pauses
from gputui.process.pauses import Pause
from gputui.system import SYSTEM


def let_run(pause: Pause) -> None:
    """Continue the processes, whose GPU memory must be in place, and delete their record."""
    members.resume(pause.members)
    pauses.remove(pause)
    supervision.notify(pause)


def let_run_unless_in_ram(pause: Pause, cards: Sequence[Device], lock: int, on_activity: OnActivity) -> bool:
    """Let the processes run and return True, or return False if their GPU memory is in RAM."""
    if pid := pause.checkpointed_pid:
        if not pause.holder:  # the memory has not left the cards yet, or is back already
            SYSTEM.resume(pid)
        elif SYSTEM.is_paused(pid):
            pause = holding.hold(pause)
        with Driver(pid, cards, [lock], on_activity) as driver:
            if (state := driver.state(pause.moved_bytes)) in (State.CHECKPOINTED, State.FAILED):
                return False
            holding.release(pause)
            if state is State.LOCKED:
                driver.unlock()
    let_run(pause)
    return True
