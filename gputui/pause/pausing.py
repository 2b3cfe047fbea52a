"""Pauses a process tree: all of it, or none of it."""

import time
from collections.abc import Collection
from concurrent import futures
from contextlib import suppress
from functools import partial

from gputui.base.errors import GputuiError, UnknownError
from gputui.model.device import Device
from gputui.monitor.local import Monitor
from gputui.pause import driver, freeing, holding, machine_lock, members, recovery, supervision
from gputui.pause.driver import CallError, Driver, State
from gputui.pause.holding import CannotHoldError
from gputui.pause.members import RefusedError, Target
from gputui.pause.progress import OnActivity
from gputui.process import pauses, threads
from gputui.process.identity import ProcessId
from gputui.process.pauses import CardUse, Holding, Pause, Step
from gputui.sources import process_activity, ram
from gputui.sources.cuda_checkpoint import NO_SUCH_CALL
from gputui.store import shared_files
from gputui.system import SYSTEM

TRAITS_TIMEOUT_S = 5
MAX_STOP_ROUNDS = 20  # each round stops the processes that were started during the one before
OBSTACLES_BY_CODE = {NO_SUCH_CALL: freeing.OLD_DRIVER, driver.NOT_INITIALIZED: freeing.NOT_CUDA}


def _new_record(target: Target, found: list[ProcessId], cards: list[Device]) -> Pause:
    own_pid = target.supervisor and target.supervisor.pid
    claimed = {card.id: claim for card in cards for claim in card.claims if own_pid and claim.pid == own_pid}
    share_bytes = next((claim.memory_bytes for claim in claimed.values()), None)
    is_exclusive = bool(claimed) and target.has_exclusive_claims and not share_bytes
    uses = freeing.uses_of({member.pid for member in found}, cards)
    own_cards = (card for card in cards if card.id in claimed or any(use.card == card.id for use in uses))
    neighbors = {claim.pid for card in own_cards for claim in card.claims if claim.reason != pauses.RESUMING}
    # A neighbor that is paused now has no claim, but its own record says that it shared a card with these processes.
    others = (file.value for file in pauses.of_all_users())
    neighbors |= {other.supervisor.pid for other in others if other.supervisor and own_pid in other.neighbors}
    return Pause(
        shared_files.new_name(),
        time.time(),
        time.monotonic(),
        pauses.namespace(),
        tuple(found),
        uses=uses,
        supervisor=target.supervisor,
        job=target.job,
        holding=Holding(tuple(claimed), is_exclusive, share_bytes),
        neighbors=tuple(sorted(filter(None, neighbors))),
    )


class _Pauser:
    """The steps of one pause. The machine's pause lock must be held."""

    def __init__(self, target: Target, monitor: Monitor, lock: int, on_activity: OnActivity, record: Pause) -> None:
        self._target, self._monitor, self._lock, self._on_activity = target, monitor, lock, on_activity
        self._record, self._cards = record, monitor.snapshot().cards
        self._stopped_before = [member for member in record.members if SYSTEM.is_paused(member.pid)]

    def _save(self, record: Pause) -> None:
        self._record = pauses.save(record)
        supervision.notify(record)

    def _read_uses(self) -> tuple[CardUse, ...]:
        self._cards = self._monitor.read_fresh().cards
        return freeing.uses_of(set(self._record.living_pids()), self._cards)

    def _traits(self, pid: int) -> freeing.Traits:
        try:
            return threads.run_in_background(partial(freeing.read_traits, pid)).result(TRAITS_TIMEOUT_S)
        except futures.TimeoutError:
            raise RefusedError(self._target, f"PID {pid} is stuck in the kernel") from None

    def _prepare_checkpoint(self, pid: int) -> str | None:
        """Get the locked process ready for its checkpoint and return None, or return why its memory must not move.

        Only now has the process stopped allocating, so its memory and its traits are read again.
        """
        if not (uses := self._read_uses()):
            return freeing.UNLISTED
        traits = self._traits(pid)
        if obstacle := freeing.obstacle(uses, self._cards, traits):
            return obstacle
        self._require_ram(uses)
        self._save(self._record._replace(uses=uses))
        return self._hold_threads(uses_jax=traits.uses_jax)

    def _hold_threads(self, *, uses_jax: bool) -> str | None:
        """Have the process's threads held still and return None, or return why its memory must not move."""
        try:
            self._record = holding.hold(self._record._replace(is_forced=self._record.is_forced and not uses_jax))
        except CannotHoldError:
            return freeing.WOULD_CRASH if uses_jax else freeing.CANNOT_HOLD
        return None

    def _require_ram(self, uses: tuple[CardUse, ...]) -> None:
        if shortage := freeing.ram_shortage(sum(use.memory_bytes or 0 for use in uses), ram.headroom(uses[0].pid)):
            raise RefusedError(self._target, shortage)

    def _stop(self, spared: Collection[int] = (), *, spares_terminal: bool = False, must_stop: bool = True) -> None:
        """Stop the processes, including those that they start meanwhile. Each is recorded before it is stopped."""
        handled: set[ProcessId] = set()
        for round in range(MAX_STOP_ROUNDS):
            found = members.find(self._target) if round else self._record.members
            if not (new := [member for member in found if member not in handled]):
                return
            handled.update(new)
            self._save(self._record._replace(members=tuple(dict.fromkeys((*self._record.members, *new)))))
            stoppable = [one for one in new if one.pid not in spared]
            stoppable = [one for one in stoppable if not (spares_terminal and members.needs_sparing(one, handled))]
            if (running := members.stop(stoppable)) and must_stop:
                cause = "does not stop: it is stuck in the kernel, or its parent, such as tmux, continues it"
                raise RefusedError(self._target, f"{members.title_of(running[0])} {cause}")
            supervision.notify(self._record)
            if round and not stoppable:
                return
        if must_stop:
            raise RefusedError(self._target, "it keeps starting new processes")

    def _move_to_ram(self, pid: int) -> str | None:
        """Take the process off its cards and return None, or leave it running there and return why."""
        with Driver(pid, self._cards, [self._lock], self._on_activity) as calls:
            SYSTEM.resume(pid)
            try:
                state, thread = calls.state(), calls.thread()
            except CallError as error:
                return OBSTACLES_BY_CODE.get(error.code, str(error))
            if state is not State.RUNNING:
                raise RefusedError(self._target, f"another program is checkpointing PID {pid}")
            self._require_ram(self._record.uses)
            self._stop([pid], spares_terminal=True)
            self._save(self._record._replace(checkpointed=ProcessId.of(pid), driver_thread=thread))
            try:
                calls.lock()
                if not (obstacle := self._prepare_checkpoint(pid)):
                    calls.checkpoint(self._record.moved_bytes)
                    return None
            except CallError as error:
                if error.code == driver.NOT_READY:
                    cause = f"its GPU work did not finish within {driver.LOCK_TIMEOUT_S} s; it may be stuck"
                    raise RefusedError(self._target, cause) from None
                if error.code != driver.NOT_SUPPORTED:
                    raise RefusedError(self._target, str(error)) from None
                obstacle = freeing.UNSUPPORTED_MEMORY
            self._record = holding.release(pauses.latest(self._record) or self._record)
            if calls.state() is not State.RUNNING:
                calls.unlock()
            self._save(self._record._replace(checkpointed=None))
            return obstacle

    def run(self) -> Pause:
        try:
            obstacle = None
            if uses := self._record.uses:
                pid = uses[0].pid
                obstacle = freeing.obstacle(uses, self._cards, self._traits(pid)) or self._move_to_ram(pid)
            if not self._record.checkpointed:
                self._stop()
        except GputuiError as error:
            self._undo(error)
            raise
        return self.finish(obstacle)

    def _undo(self, error: GputuiError) -> None:
        with suppress(GputuiError):
            # After a call has hung, the next one would too.
            may_ask = isinstance(error, RefusedError) or not self._record.checkpointed_pid
            if may_ask and recovery.let_run_unless_in_ram(self._record, self._cards, self._lock, self._on_activity):
                members.stop(self._stopped_before)
                return
        cause = error.cause if isinstance(error, RefusedError) else error
        raise UnknownError(f"{self._target.title} is only partly paused: {cause}. Pause or resume it again") from None

    def _remaining_use(self) -> str | None:
        """Return why the stopped processes still have a card, or may have, or None if they surely have none."""
        if uses := self._read_uses():
            self._record = self._record._replace(uses=self._record.uses or uses)
            return "some of its memory is still there"
        if self._record.checkpointed:  # the workers that it forked keep its device files open, but not its memory
            return None
        open_files = {file for pid in self._record.living_pids() for file in process_activity.open_files(pid)}
        return freeing.unlisted_use(open_files, self._record.holding.cards, self._cards)

    def finish(self, obstacle: str | None = None) -> Pause:
        """Stop what still runs, find out whether the cards are free, and hand them back to the queue if they are."""
        if self._record.checkpointed:
            with suppress(RefusedError):
                self._stop(spares_terminal=True, must_stop=False)
        obstacle, record = obstacle or self._remaining_use(), self._record
        is_busy = not all(SYSTEM.is_paused(pid) for pid in record.living_pids() if pid != record.checkpointed_pid)
        if not obstacle and record.holding.cards and is_busy:
            obstacle = "some of its processes keep running, and could start new work there"
        if not obstacle and record.holding.cards and not (record.supervisor and record.supervisor.is_alive()):
            obstacle = "its supervisor has died, so nothing can release its claim"
        pids = {use.pid for use in record.uses} or record.living_pids()
        self._save(record._replace(step=Step.PAUSED, obstacle=obstacle, ram_bytes=sum(map(driver.ram_bytes, pids))))
        if not obstacle and not supervision.wait_for_claims(self._record, are_held=False):
            self._save(self._record._replace(obstacle="its supervisor does not answer"))
        return self._record


def _earlier_record(target: Target, found: list[ProcessId]) -> Pause | None:
    for record in pauses.own():
        if found[0] in record.members and (not target.job or record.job == target.job):
            return record
        if shared := next((member for member in found if member in record.members), None):
            raise RefusedError(target, f"{members.title_of(shared)} is paused by itself; resume that first")
    return None


def pause(target: Target, monitor: Monitor, on_activity: OnActivity, *, is_forced: bool = False) -> Pause:
    """Pause the target, or finish an interrupted pause of it, and return its record.

    With `is_forced`, the GPU memory moves even if the threads of its process cannot be held still.
    """
    with machine_lock.held(on_activity) as lock:
        if not (found := members.find(target)):
            raise RefusedError(target, "it has ended")
        monitor.wait_for_readings()
        if record := _earlier_record(target, found):
            is_stopped = record.checkpointed or all(map(SYSTEM.is_paused, record.living_pids()))
            if record.step is Step.PAUSED and is_stopped and not (is_forced and record.obstacle == freeing.CANNOT_HOLD):
                return record
            if not recovery.let_run_unless_in_ram(record, monitor.snapshot().cards, lock, on_activity):
                return _Pauser(target, monitor, lock, on_activity, pauses.latest(record) or record).finish()
        record = _new_record(target, found, monitor.read_fresh().cards)._replace(is_forced=is_forced)
        return _Pauser(target, monitor, lock, on_activity, record).run()
