"""`gputui run`, from the request to the program's exit status."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from gputui.base import units
from gputui.base.errors import TIMED_OUT, GputuiError
from gputui.base.records import replace
from gputui.base.text import printable
from gputui.launch.choosing import Chooser, Say, Taken
from gputui.launch.request import Request
from gputui.masking import plan
from gputui.masking.plan import Choice
from gputui.model.availability import may_be_settling
from gputui.model.snapshot import Snapshot
from gputui.monitor.local import Monitor
from gputui.process import sandbox
from gputui.runtimes import environment
from gputui.store import claims
from gputui.store.config import Settings
from gputui.system import SYSTEM
from gputui.system.portable import Program, Running

if TYPE_CHECKING:
    from gputui.launch.watching import Watcher
    from gputui.why.summary import Summary

REAPING_S = 0.2


def _let_sampler_end() -> None:
    """Or the program would inherit its corpse, and its listener would take signals that are meant to be held."""
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(REAPING_S)


def _warnings(choice: Choice, request: Request) -> list[str]:
    if not choice.cards and any(device.is_card for device in choice.devices):
        return ["warning: no GPU is left for the program"]
    fenced = choice.fenced(isolate=request.isolate)
    closed = [d for d in choice.devices if d.driver == "amdgpu" and not d.accessible and d not in fenced]
    if any(os.path.exists(node) for d in closed for node in d.nodes) and any(
        c.driver == "amdgpu" for c in choice.cards
    ):
        return [f"warning: ROCm lists no card while {closed[0].id} is closed to you; --isolate gets round that"]
    return []


class Launch:
    """Subclasses hear of its progress."""

    def __init__(self, request: Request, settings: Settings, say: Say, job: int | None = None) -> None:
        self._job_id = job
        self.program_pids: list[int] = []
        self.inherited: list[int] = []  # descriptors whose locks must last as long as the program, even if this dies
        self._holding: list[int] = []  # and those that hold its cards
        self._strangers: set[int] | None = None  # children from before the first attempt, as a shell's `>(tee log)`
        self.request, self.settings, self.say = request, settings, say
        self.since_s, self.attempts, self.retries_left = time.time(), 0, request.retries

    def on_waiting(self) -> None:
        pass

    def is_behind_own_jobs(self) -> bool:
        return False

    def on_starting(self, choice: Choice) -> None:
        """The last moment before its programs start."""

    def on_started(self) -> None:
        pass

    def on_summary(self, summary: "Summary") -> None:
        from gputui.why.report import summary_lines

        for line in summary_lines(summary):
            self.say(printable(line))

    def run(self, source: Monitor | Taken, *, may_replace_process: bool = True) -> int:
        """It chooses with the monitor, and closes it; or it starts on cards that were taken for it."""
        request = self.request
        if (
            not SYSTEM.has_mask_variables
            and (request.verify or request.isolate or request.gpus)
            and not request.fastest
        ):
            raise GputuiError("macOS has no way to hide a GPU or to see who uses it; --fastest names the one to choose")
        taken = self._choose(source) if isinstance(source, Monitor) else source
        while (
            (status := self._attempt(taken, may_replace_process)) and self.retries_left and not SYSTEM.was_told_to_end
        ):
            self.retries_left -= 1
            retry = request.retries - self.retries_left
            self.say(f"it ended with status {status}; choosing cards for retry {retry} of {request.retries}")
            SYSTEM.release_signals()
            try:
                taken = self._choose(Monitor(self.settings, depth=request.depth), is_retry=True)
            except GputuiError as error:
                self.say(f"it cannot be tried again: {error}")
                break
        return status

    def _attempt(self, taken: Taken, may_replace_process: bool) -> int:
        request, choice = self.request, taken.choice
        self._hold(taken)
        held = [] if taken.locks else choice.held_by_others()
        for remark in choice.remarks + choice.warnings() + held + _warnings(choice, request):
            self.say(remark)
        if request.each and not choice.cards:
            raise GputuiError("--each has no card to run on")
        programs = [self._program(one) for one in (choice.one_by_one() if request.each else [choice])]
        _let_sampler_end()
        is_watched = request.verify or request.summary or request.retries
        needs_company = is_watched or request.each or request.time_limit_s or programs[0].wrapper
        if may_replace_process and not (self.inherited or self._holding or needs_company):
            return SYSTEM.become(programs[0])
        if (request.retries or request.time_limit_s) and self._strangers is None:
            from gputui.launch import limits

            self._strangers = limits.children()
        SYSTEM.hold_signals()
        try:
            status = self._run_watched(programs, choice) if is_watched else self._supervise(programs, choice, None)
            if status and not SYSTEM.was_told_to_end:
                self._end_leftovers()
            return status
        finally:
            while self._holding:
                os.close(self._holding.pop())

    def _end_leftovers(self) -> None:
        """What a failed program leaves running would keep its cards from its next try, or from the next job."""
        if self.retries_left or self.request.time_limit_s or (self._job_id and self.request.wait):
            from gputui.launch import limits

            limits.end_descendants(self._strangers or ())

    def _hold(self, taken: Taken) -> None:
        self._holding = taken.locks + taken.notes
        if taken.locks:
            os.environ[claims.HOLDER_VARIABLE] = str(os.getpid())
        for card in taken.choice.cards if taken.locks or self.request.fastest else ():
            offers = (f"; choose OpenCL platform {e.platform!r}, device {e.name!r}" for e in card.opencl[:1])
            self.say(f"picked {card.title}{'' if SYSTEM.has_device_files else ''.join(offers)}")

    def _supervise(self, programs: list[Program], choice: Choice, watcher: "Watcher | None") -> int:
        running: list[Running] = []
        if number := SYSTEM.held_ending_signal():  # no program was there to be told by the terminal
            SYSTEM.was_told_to_end = True
            return 128 + number
        self.attempts += 1
        self.on_starting(choice)
        if limit_s := self.request.time_limit_s:
            SYSTEM.adopt_orphans()
        try:
            running.extend(SYSTEM.start_program(program, self.inherited + self._holding) for program in programs)
        except BaseException:
            for one in running:  # all copies run, or none does
                one.process.kill()
            raise
        self.program_pids = [one.pid for one in running]
        if watcher:
            watcher.start()
        self.on_started()
        if not limit_s:
            return SYSTEM.wait_for_programs(running)
        from gputui.launch.limits import TimeLimit

        limit = TimeLimit(limit_s, lambda: {*(self._strangers or ()), *(watcher.sampler_pids if watcher else ())})
        status = SYSTEM.wait_for_programs(running)
        limit.finish()
        if limit.was_reached:
            self.say(f"it was stopped at its time limit of {units.duration(limit_s)}")
        return TIMED_OUT if limit.was_reached else status

    def _choose(self, monitor: Monitor, *, is_retry: bool = False) -> Taken:
        chooser = Chooser(self.request, os.environ, is_retry=is_retry)
        with monitor:
            snapshot = chooser.look(monitor, self.say)
            if chooser.picks(snapshot):
                return self._pick(monitor, chooser, snapshot, waits=self.request.wait or is_retry)
            return Taken(chooser.unpicked(snapshot), [], [])

    def _pick(self, monitor: Monitor, chooser: Chooser, first: Snapshot, *, waits: bool) -> Taken:
        from gputui.launch.picking import AllBusyError
        from gputui.launch.waiting import Waiter, Want

        want = Want(chooser, self.since_s if waits else None, jobs=[self._job_id] if self._job_id else ())
        told: type[GputuiError] | None = None
        settled_at, read = time.monotonic() + plan.SETTLING_S, lambda: first
        if waits and self.is_behind_own_jobs():
            chooser.require_possible(first)
            self.on_waiting()
        with Waiter() as waiter:
            while not (turn := waiter.take(read, [want])):
                error, read = waiter.refusals[want.need], monitor.fresh
                if not (told or isinstance(error, AllBusyError)):
                    raise error  # once it waits, though, whatever comes up may also pass
                if waits and type(error) is not told:
                    self.say(f"waiting: {error}")
                    self.on_waiting()
                    told = type(error)
                if not told and (time.monotonic() > settled_at or not any(map(may_be_settling, first.cards))):
                    raise GputuiError(f"{error}\n--wait waits for them")
                waiter.pause(self.settings.interval_s if told else plan.SETTLING_STEP_S)
        return turn[1]

    def _cores(self, choice: Choice) -> frozenset[int]:
        from gputui.launch import limits

        if not (cores := limits.near_cores(choice.cards)):
            self.say("warning: it is not bound, since no CPU that it may use is known to be near its cards")
        return cores

    def _program(self, choice: Choice) -> Program:
        fenced = choice.fenced(isolate=self.request.isolate)
        if self.request.isolate and (reason := sandbox.obstacle()):
            raise GputuiError(f"cannot isolate the program: {reason}")
        wrapper = sandbox.for_program(fenced, die_with_parent=self._job_id is None)
        absent = fenced if wrapper else []
        # Without the marker, a gputui inside the job takes these for an inherited mask and can only narrow it.
        inherited = environment.inherited(os.environ)
        choice = replace(choice, probe_s=self.settings.probe_s).named_by(self.request.numbering, inherited, absent)
        env = inherited | choice.variables(inherited, absent)
        for leak in choice.leaks(inherited, absent):
            self.say(leak)
        env["GPUTUI_GPUS"] = ",".join(str(card.index) for card in choice.cards)
        if self.request.good_drivers or self.request.without_drivers:
            from gputui.launch import drivers
            from gputui.sources.opencl import icd

            kept = drivers.without(self.request.without_drivers, icd.installed(env))
            if self.request.good_drivers:
                kept = drivers.good(kept, env, wrapper, self.settings.probe_s, self.say)
            env = drivers.environment(kept, env)
        cores = self._cores(choice) if self.request.bind else frozenset()
        return Program(list(self.request.command), env, wrapper, cores, has_own_group=self._job_id is not None)

    def _run_watched(self, programs: list[Program], choice: Choice) -> int:
        from gputui.launch.watching import Watcher

        watcher = Watcher(self.settings, self.request, {card.id for card in choice.cards})
        try:
            status = self._supervise(programs, choice, watcher)
        finally:
            watcher.finish()
        for card in watcher.sickened:
            self.say(f"{card.title} went bad while it ran: {card.problems[0].detail}")
        if self.request.summary:
            self.on_summary(watcher.summary())
        if self.request.verify:
            self._tell_uses(watcher.words(), choice)
        return status

    def _tell_uses(self, watched: Mapping[str, str], choice: Choice) -> None:
        chosen = {card.id for card in choice.cards}
        words = {**watched, **{c.id: "unknown" for c in choice.cards if c.id not in watched}}  # only OpenCL knows those
        for card in choice.devices:
            if card.id not in chosen and words.get(card.id) in ("worked", "allocated"):
                self.say(f"warning: the program used GPU {card.index}, {card.name}, which was not chosen")
        with suppress(OSError):
            for id, word in words.items():
                print(id, word, file=sys.stderr, flush=True)
