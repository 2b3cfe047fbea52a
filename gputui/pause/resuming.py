"""Resumes a paused process tree, and restores its GPU memory only onto cards that surely have room."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from gputui.base.errors import FAULT_FOUND, GputuiError, UnknownError
from gputui.launch import claiming
from gputui.launch.choosing import TakenCards
from gputui.launch.picking import AllBusyError
from gputui.launch.waiting import CardRequest, Waiter
from gputui.model.device import Device
from gputui.monitor.local import Monitor
from gputui.pause import driver, holding, machine_lock, members, recovery, room, supervision
from gputui.pause.driver import CallError, Driver, State
from gputui.pause.members import Target
from gputui.pause.progress import Activity, OnActivity
from gputui.process import pauses
from gputui.process.pauses import Pause, Step
from gputui.sources import process_activity
from gputui.store import claims
from gputui.system import SYSTEM

RETRY_S = 0.5
DRIVER_THREAD_PREFIX = "cuda0"  # as in cuda00001400006


class Turn(NamedTuple):
    """How a resume takes part in the queue for cards."""

    since_s: float | None = None  # its place in the queue; without one, it comes after all waiting jobs
    waits: bool = False
    is_wanted: Callable[[], bool] = lambda: True  # the resume is called off once this returns False
    key: str = ""  # identifies its queue entry
    job: int | None = None
    only_to_save: bool = False  # the processes will be asked to end as soon as they run


class NoRoomError(GputuiError):
    def __init__(self, title: str, cause: str) -> None:
        super().__init__(f"{title} stays paused, since {cause}", FAULT_FOUND)
        self.cause = cause


def _restore(title: str, pause: Pause, cards: Sequence[Device], locks: Sequence[int], on_activity: OnActivity) -> None:
    pause = pauses.save(holding.hold(pause)._replace(step=Step.RESTORING))
    supervision.notify(pause)
    if pid := pause.checkpointed_pid:
        with Driver(pid, cards, locks, on_activity) as calls:
            try:
                if (state := calls.state(pause.moved_bytes)) in (State.CHECKPOINTED, State.FAILED):
                    calls.restore(pause.moved_bytes)
                holding.release(pause)  # a held thread may have a lock that Unlock needs
                if state is not State.RUNNING:
                    calls.unlock()
            except UnknownError as error:
                if isinstance(error, CallError) and error.call == "Restore":
                    _record_failure(title, pause, error)
                raise UnknownError(f"{title} is still listed as paused: {error}. Resume it again") from None
    recovery.let_run(pause)


def _record_failure(title: str, pause: Pause, error: CallError) -> None:
    if not (pause.checkpointed and pause.checkpointed_pid):
        recovery.let_run(pause)
        raise GputuiError(f"the GPU process of {title} ended during its restore", FAULT_FOUND)
    taken = ", so another program must have taken the room at that moment" if error.code == driver.OUT_OF_MEMORY else ""
    cause = pause.restore_error or f"{error}{taken}"
    if not members.needs_sparing(pause.checkpointed, pause.members):
        members.stop([pause.checkpointed])
    supervision.notify(pauses.save(pause._replace(step=Step.PAUSED, restore_error=cause)))
    raise GputuiError(
        f"{title} could not be restored: {cause}. The driver does not recover from a failed restore, so the GPU state "
        "is lost. The processes stay paused; end them, and restart the program from the files that it has saved",
        FAULT_FOUND,
    )


def _resume_on(
    taken: TakenCards, title: str, pause: Pause, monitor: Monitor, on_activity: OnActivity, turn: Turn
) -> None:
    """Resume on the claimed cards. Raise AllBusyError if new readings show that they have no room after all."""
    try:
        with machine_lock.held(on_activity) as lock:
            if current := pauses.latest(pause):
                snapshot = monitor.read_fresh()
                room.require(current, snapshot, only_to_save=turn.only_to_save, is_final=True)
                _restore(title, current, snapshot.cards, [lock, *taken.locks, *taken.claim_files], on_activity)
                supervision.wait_for_claims(current, are_held=True)
    finally:
        claiming.release(taken.locks)
        supervision.notify(pause)  # it can lock the cards only now
        claims.release(taken.claim_files)


def _resume_without_cards(pause: Pause, monitor: Monitor, on_activity: OnActivity) -> bool:
    """Resume the processes if they never left their cards or are back already, and return whether they run."""
    if pause.step is Step.PAUSED and (pause.checkpointed_pid or (pause.has_given_up_cards and pause.holding.cards)):
        return False
    with machine_lock.held(on_activity) as lock:
        if (current := pauses.latest(pause)) != pause:
            return current is None
        cards = monitor.wait_for_readings().cards if pause.checkpointed_pid else []
        return recovery.let_run_unless_in_ram(pause, cards, lock, on_activity)


def force(pause: Pause, on_activity: OnActivity) -> None:
    """Record that the user accepts a restore during which the threads of the GPU process run."""
    with machine_lock.held(on_activity):
        if current := pauses.latest(pause):
            pauses.save(current._replace(is_forced=True))


def resume(title: str, pause: Pause, monitor: Monitor, on_activity: OnActivity, turn: Turn) -> None:
    """Resume the processes. Raise NoRoomError if a card has no room and `turn` does not wait."""
    checked = None
    with Waiter() as waiter:
        while (current := pauses.latest(pause)) and turn.is_wanted():
            if current != checked and _resume_without_cards(checked := current, monitor, on_activity):
                return
            monitor.wait_for_readings(only=current.cards)
            claimer = room.Claimer(current, only_to_save=turn.only_to_save)
            request = CardRequest(claimer, turn.since_s, turn.key, turn.job)
            if granted := waiter.take(monitor.read_again, [request]):
                try:
                    _resume_on(granted[1], title, current, monitor, on_activity, turn)
                    return
                except AllBusyError as error:
                    cause = str(error)
            else:
                cause = str(waiter.refusals[turn.key])
            if not turn.waits:
                raise NoRoomError(title, cause)
            on_activity(Activity(f"waiting, since {cause}"))
            if granted:  # releasing the claim would end the waiter's pause at once
                time.sleep(RETRY_S)
            else:
                waiter.pause(RETRY_S)
    if not (pause.checkpointed or pause.members[0]).is_alive():
        raise GputuiError(f"{title} has ended while it was paused", FAULT_FOUND)


def _has_checkpoint(pid: int, monitor: Monitor, lock: int, on_activity: OnActivity) -> bool:
    """Ask the driver about a process. If it is stopped, only the driver's own thread runs meanwhile, where possible."""
    if not (thread := process_activity.find_thread(pid, DRIVER_THREAD_PREFIX)):
        return False
    cards = monitor.wait_for_readings().cards
    with ExitStack() as stack, suppress(UnknownError):
        if SYSTEM.is_paused(pid):
            stack.callback((hold := SYSTEM.thread_hold(pid, thread)).end)
            try:
                hold.begin()
            except OSError:
                SYSTEM.resume(pid)
        return stack.enter_context(Driver(pid, cards, [lock], on_activity)).state() is not State.RUNNING
    return False


def continue_unrecorded(target: Target, monitor: Monitor, on_activity: OnActivity) -> bool:
    """Continue the target's processes that something else has stopped, and return whether there were any."""
    with machine_lock.held(on_activity) as lock:
        recorded = {member for pause in pauses.own() for member in pause.members}
        found = [member for member in members.living(target) if member not in recorded]
        stopped = [member for member in found if SYSTEM.is_paused(member.pid)]
        for member in (member for member in found if _has_checkpoint(member.pid, monitor, lock, on_activity)):
            raise GputuiError(
                f"PID {member.pid} has a checkpoint that gputui has no record of, so the room that it needs is "
                "unknown. Make sure that its card is empty, and restore it with NVIDIA's cuda-checkpoint",
                FAULT_FOUND,
            )
        members.resume(stopped)
    return bool(stopped)
