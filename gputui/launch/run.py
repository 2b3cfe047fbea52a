"""Carries out `gputui run`, from the request to the program's exit status."""

import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

from gputui.base import units
from gputui.base.errors import TIMED_OUT, GputuiError
from gputui.base.records import replace
from gputui.base.text import printable
from gputui.launch.choosing import Chooser, Reporter, TakenCards
from gputui.launch.pausing import PauseFollower
from gputui.launch.request import Request
from gputui.masking import plan
from gputui.masking.plan import Choice
from gputui.model.availability import may_be_settling
from gputui.model.device import Device
from gputui.model.snapshot import Snapshot
from gputui.monitor.local import Monitor
from gputui.process import sandbox
from gputui.runtimes import environment
from gputui.store import claims
from gputui.store.config import Settings
from gputui.system import SYSTEM
from gputui.system.programs import Program

if TYPE_CHECKING:
    from gputui.launch.watching import Watcher
    from gputui.why.summary import Summary

THREAD_JOIN_TIMEOUT_S = 0.2
PROCESS_NAME = "gputui-run"  # by this name, `gputui pause` finds the process that holds a foreground program's cards


def _wait_for_sampler() -> None:
    """Wait briefly for the other threads, which end when the child process that reads the cards has exited.

    Otherwise the program inherits a zombie child, and a leftover thread receives the signals that we block.
    """
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(THREAD_JOIN_TIMEOUT_S)


def _warnings(choice: Choice, request: Request) -> list[str]:
    fenced = choice.fenced(isolate=request.isolate)
    closed = [d for d in choice.devices if d.driver == "amdgpu" and not d.accessible and d not in fenced]
    if any(os.path.exists(node) for d in closed for node in d.nodes) and any(
        c.driver == "amdgpu" for c in choice.cards
    ):
        return [f"warning: ROCm lists no card while you lack access to {closed[0].id}; use --isolate to avoid this"]
    return []


class Launch:
    """Chooses cards for a request and runs its program. Detached jobs use a subclass that records progress."""

    def __init__(self, request: Request, settings: Settings, report: Reporter, job: int | None = None) -> None:
        self.request, self.settings, self.report, self._job_id = request, settings, report, job
        self.inherited: list[int] = []  # descriptors whose locks must last as long as the program, even if gputui dies
        self.reached_time_limit = False
        self.cards_gone_bad: list[Device] = []  # chosen cards whose health became bad in the latest attempt
        self._holding: list[int] = []  # the descriptors that hold the chosen cards
        self._earlier_children: set[int] | None = None  # from before the first attempt, such as a shell's `>(tee log)`
        self._watcher: Watcher | None = None
        self._since_s = time.time()
        self._stall_limit_s = None if job else request.stall_limit_s  # the scheduler watches a detached job

    def before_running(self, choice: Choice, pids: Sequence[int]) -> None:
        """Let a subclass act just before the programs run. Raising an exception here cancels them."""

    def on_running(self, pids: Sequence[int]) -> None:
        pass

    def intercept_signal(self, number: int) -> bool:
        """Return True to keep a signal from being passed on to the programs."""
        return False

    def on_summary(self, summary: "Summary") -> None:
        from gputui.why.report import summary_lines

        for line in summary_lines(summary):
            self.report(printable(line))

    def run(self, monitor: Monitor) -> int:
        """Run the program in the foreground, with any retries, and return its exit status. This closes the monitor."""
        request, taken = self.request, self.choose(monitor)
        for retry in count(1):
            try:
                status = self.attempt(taken, watches_health=bool(request.retries), may_replace_process=True)
                has_retry = retry <= request.retries
                if status and not SYSTEM.got_termination_signal and (has_retry or request.has_limit):
                    self.end_descendants()
            finally:
                self.release_cards()
            if not (status and has_retry) or SYSTEM.got_termination_signal:
                break
            self.report(
                f"the program ended with status {status}; choosing cards for retry {retry} of {request.retries}"
            )
            SYSTEM.release_signals()
            try:
                taken = self.choose(Monitor(self.settings, depth=request.depth), is_retry=True)
            except GputuiError as error:
                self.report(f"the program cannot be tried again: {error}")
                break
        return status

    def attempt(self, taken: TakenCards, *, watches_health: bool, may_replace_process: bool = False) -> int:
        """Run the program once, and return its status. The cards stay held until `release_cards`."""
        request, choice = self.request, taken.choice
        self._hold(taken)
        held = [] if taken.locks else choice.held_card_warnings()
        for remark in choice.remarks + choice.warnings() + held + _warnings(choice, request):
            self.report(remark)
        if request.each and not choice.cards:
            raise GputuiError("--each has no card to run on")
        programs = [self._program(one) for one in (choice.one_by_one() if request.each else [choice])]
        _wait_for_sampler()
        is_watched = request.verify or request.summary or watches_health or self._stall_limit_s
        needs_parent = is_watched or request.each or request.time_limit_s or programs[0].wrapper
        if may_replace_process and not (self._holding or needs_parent):
            return SYSTEM.exec_program(programs[0])
        if (request.retries or request.has_limit) and self._earlier_children is None and not self._job_id:
            from gputui.process import tree

            self._earlier_children = tree.children()
        SYSTEM.hold_signals()
        if not self._job_id:
            SYSTEM.name_process(PROCESS_NAME)
        pauses = PauseFollower(taken, shares_cards=bool(request.memory_bytes))
        return (self._run_watched if is_watched else self._supervise)(programs, choice, pauses)

    def excluded_pids(self) -> set[int]:
        """Return the children of this process that are not part of the program."""
        return {*(self._earlier_children or ()), *(self._watcher.sampler_pids if self._watcher else ())}

    def end_descendants(self) -> None:
        """End the processes that the program left running, so that a retry or the next job can use the cards."""
        from gputui.launch import limits

        limits.end_descendants(self.excluded_pids())

    def release_cards(self) -> None:
        holding, self._holding = self._holding, []
        claims.release(holding)

    def _hold(self, taken: TakenCards) -> None:
        self._holding = taken.locks + taken.claim_files
        if self._holding:
            os.environ[claims.HOLDER_VARIABLE] = str(os.getpid())
        for card in taken.choice.cards if taken.locks or self.request.fastest else ():
            offers = (f"; choose OpenCL platform {e.platform!r}, device {e.name!r}" for e in card.opencl[:1])
            self.report(f"picked {card.title}{'' if SYSTEM.has_device_files else ''.join(offers)}")

    def _supervise(self, programs: list[Program], choice: Choice, pauses: PauseFollower) -> int:
        if number := SYSTEM.held_termination_signal():  # the signal came before there was a program to receive it
            SYSTEM.got_termination_signal = True
            return 128 + number
        if limit_s := self.request.time_limit_s:
            SYSTEM.adopt_orphans()
        running = SYSTEM.start_programs(programs, self.inherited + self._holding, partial(self.before_running, choice))
        if self._watcher:
            self._watcher.start()
        self.on_running([one.process.pid for one in running])
        if limit_s:
            from gputui.launch.limits import TimeLimit

            limit = TimeLimit(limit_s, self.excluded_pids, pauses.paused_s)
        status = SYSTEM.wait_for_programs(running, self.intercept_signal, pauses.poll)
        pauses.finish()
        if not limit_s:
            return status
        limit.finish()
        self.reached_time_limit = limit.was_reached
        if limit.was_reached:
            self.report(f"the program was stopped at its time limit of {units.duration(limit_s)}")
        return TIMED_OUT if limit.was_reached else status

    def choose(self, monitor: Monitor, *, is_retry: bool = False) -> TakenCards:
        """Choose the cards, and close the monitor."""
        request = self.request
        if not (SYSTEM.has_mask_variables or request.fastest) and (request.verify or request.isolate or request.gpus):
            raise GputuiError(
                "macOS has no way to hide a GPU or to see who uses it; use --fastest to learn which GPU to choose"
            )
        chooser = Chooser(request, os.environ, is_retry=is_retry)
        with monitor:
            snapshot = chooser.read_cards(monitor, self.report)
            if chooser.must_pick(snapshot):
                return self._pick(monitor, chooser, snapshot, waits=(request.wait or is_retry) and not self._job_id)
            return TakenCards(chooser.choose_without_picking(snapshot), [], [])

    def _pick(self, monitor: Monitor, chooser: Chooser, first: Snapshot, *, waits: bool) -> TakenCards:
        from gputui.launch.picking import AllBusyError
        from gputui.launch.waiting import CardRequest, Waiter

        request = CardRequest(chooser, self._since_s if waits else None, job=self._job_id)
        reported_type: type[GputuiError] | None = None
        settled_at, read = time.monotonic() + plan.SETTLING_S, lambda: first
        with Waiter() as waiter:
            while not (granted := waiter.take(read, [request])):
                error, read = waiter.refusals[request.key], monitor.read_again
                if not (reported_type or isinstance(error, AllBusyError)):
                    raise error  # once waiting has begun, any error is treated as temporary
                if waits and type(error) is not reported_type:
                    self.report(f"waiting: {error}")
                    reported_type = type(error)
                if not reported_type and (time.monotonic() > settled_at or not any(map(may_be_settling, first.cards))):
                    raise GputuiError(f"{error}\nadd --wait to wait until enough cards are free")
                waiter.pause(self.settings.interval_s if reported_type else plan.SETTLING_STEP_S)
        return granted[1]

    def _cores(self, choice: Choice) -> frozenset[int]:
        from gputui.launch import limits

        if not (cores := limits.near_cores(choice.cards)):
            self.report("warning: --bind has no effect, since no usable CPU is known to be near the chosen cards")
        return cores

    def _program(self, choice: Choice) -> Program:
        fenced = choice.fenced(isolate=self.request.isolate)
        if self.request.isolate and (reason := sandbox.obstacle()):
            raise GputuiError(f"cannot isolate the program: {reason}")
        wrapper = sandbox.program_wrapper(fenced, die_with_parent=self._job_id is None)
        absent = fenced if wrapper else []
        # Without `environment.MARKER`, a gputui inside the job can hide more cards, but cannot show hidden ones.
        inherited = environment.inherited(os.environ)
        choice = replace(choice, probe_s=self.settings.probe_s).with_naming(self.request.numbering, inherited, absent)
        env = inherited | choice.variables(inherited, absent)
        for leak in choice.vulkan_warnings(inherited, absent):
            self.report(leak)
        env["GPUTUI_GPUS"] = ",".join(str(card.index) for card in choice.cards)
        if self.request.good_drivers or self.request.without_drivers:
            from gputui.launch import drivers
            from gputui.sources.opencl import icd

            kept = drivers.exclude_named(self.request.without_drivers, icd.installed(env))
            if self.request.good_drivers:
                kept = drivers.select_working(kept, env, wrapper, self.settings.probe_s, self.report)
            env = drivers.environment(kept, env)
        if self._stall_limit_s:  # output that stays in a buffer is no sign of progress
            from gputui.launch import buffering

            env = buffering.unbuffered(env)
        cores = self._cores(choice) if self.request.bind else frozenset()
        return Program(list(self.request.command), env, wrapper, cores, has_own_group=self._job_id is not None)

    def _run_watched(self, programs: list[Program], choice: Choice, pauses: PauseFollower) -> int:
        from gputui.launch.watching import Watcher

        chosen = {card.id for card in choice.cards}
        self._watcher = watcher = Watcher(
            self.settings, self.request, chosen, self._stall_limit_s, self.end_descendants, lambda: pauses.is_paused
        )
        try:
            status = self._supervise(programs, choice, pauses)
        finally:
            watcher.finish()
        if (stall := watcher.stall) and self._stall_limit_s:
            where = f": {stall.summary}" if stall.summary else ""
            self.report(f"the program was stopped after {units.duration(self._stall_limit_s)} without progress{where}")
            status = TIMED_OUT
        self.cards_gone_bad = watcher.cards_gone_bad
        for card in watcher.cards_gone_bad:
            self.report(f"{card.title} went bad while the program ran: {card.problems[0].detail}")
        if self.request.summary:
            self.on_summary(watcher.summary())
        if self.request.verify:
            self._report_uses(watcher.use_verdicts(), choice)
        return status

    def _report_uses(self, watched: Mapping[str, str], choice: Choice) -> None:
        """Print how the program used each card, for `--verify`, and warn if it used a card that was not chosen."""
        chosen = {card.id for card in choice.cards}
        # A chosen card that only OpenCL lists was not watched.
        verdicts = {
            **watched,
            **{c.id: "unknown" for c in choice.cards if c.id not in watched},
        }
        for card in choice.devices:
            if card.id not in chosen and verdicts.get(card.id) in ("worked", "allocated"):
                self.report(f"warning: the program used GPU {card.index}, {card.name}, which was not chosen")
        with suppress(OSError):
            for id, verdict in verdicts.items():
                print(id, verdict, file=sys.stderr, flush=True)
