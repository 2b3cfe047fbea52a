"""The demo's queue: a sweep in which one job has died and another is stuck. Nothing here runs or touches a file."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from itertools import product
from math import exp
from typing import BinaryIO

from gputui.base import clock
from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.base.text import printable
from gputui.base.units import GIB
from gputui.controls.jobs import JobControls, JobList, JobQuery, Report, count_by_kind, in_display_order, matches
from gputui.feeds.demo import cards
from gputui.feeds.demo.cards import JOBS_BY_PID, QUEUE_CARDS, STUCK_PID, USER
from gputui.feeds.demo.feed import DemoFeed
from gputui.jobs import differences, state
from gputui.jobs.queue_status import PAUSED, OtherUsersJobs, QueuePosition
from gputui.jobs.reason import Reason
from gputui.jobs.state import Attempt, Command, Job, Now, Progress, RunningPause, State, Submission
from gputui.launch.request import Request
from gputui.model.codec import Verbatim
from gputui.model.device import Claim
from gputui.model.inspection import Frame, Stacks, Stall, ThreadStack
from gputui.process.identity import ProcessId
from gputui.system.context import Context

SUPERVISOR = ProcessId(0, 0, "simulated")
SWEEP_REQUEST = Request((), count=1, min_free_bytes=32 * GIB, wait=True)
STALLED_S, JOB_LENGTH_S = 14 * 60 + 10, 90  # a job that starts during the demo ends after JOB_LENGTH_S
SWEEP_AGE_S = 15000
STUCK_FRAMES = (
    Frame("train.py", 142, "<module>"),
    Frame("train.py", 68, "train_epoch"),
    Frame("/usr/lib/python3/site-packages/torch/distributed/distributed_c10d.py", 2806, "all_reduce"),
)
WORKING_FRAMES = (
    *STUCK_FRAMES[:1],
    Frame("train.py", 61, "train_epoch"),
    Frame("/usr/lib/python3/site-packages/torch/_tensor.py", 647, "backward"),
)
STUCK_STACKS = Stacks(STUCK_PID, (ThreadStack(STUCK_PID, STUCK_FRAMES),))
STALL = Stall(f"PID {STUCK_PID} is at train.py:68, in torch.distributed.all_reduce", (STUCK_STACKS,))
OUT_OF_MEMORY = Reason("gpu-out-of-memory", "out of GPU memory: it asked for 6.1 GiB more")
TRACEBACK = """Traceback (most recent call last):
  File "train.py", line 61, in train_epoch
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 6.12 GiB
"""


def _commands(rates: Sequence[str]) -> list[Command]:
    return [Command((), Verbatim(cards.SWEEP_COMMAND.format(*pair))) for pair in product(rates, (1, 2, 3))]


def working_stacks(pid: int) -> Stacks:
    return STUCK_STACKS if pid == STUCK_PID else Stacks(pid, (ThreadStack(pid, WORKING_FRAMES),))


def _step_line(step: int) -> str:
    return f"simulated step {step:>5}  loss {0.4 + 2 * exp(-step / 3000) + 0.02 * cards.wave(step, 7.3):.4f}"


def _waits_for(job: Job) -> str:
    if job.submission.request.min_free_bytes:
        return f"1 free card among {','.join(map(str, QUEUE_CARDS))}"
    return "1 free card"


class DemoJobs(JobControls):
    def __init__(self, feed: DemoFeed) -> None:
        self._feed, self._rig, self._lock = feed, feed.rig, threading.RLock()
        self._jobs, self._pids = dict[int, Job](), {job: pid for pid, job in JOBS_BY_PID.items()}
        self._add(SWEEP_REQUEST, _commands(("3e-4", "1e-3", "3e-3", "1e-2")), "sweep", SWEEP_AGE_S)
        for id, status, reason in ((1, 0, None), (2, 0, None), (3, 1, OUT_OF_MEMORY)):
            started = self._started(self._jobs[id], [QUEUE_CARDS[id % 2]], -SWEEP_AGE_S + 2000 * id)
            ended_s = -SWEEP_AGE_S + 2000 * id + (310 if status else 4830)
            self._jobs[id] = state.finish(started, SUPERVISOR, status, reason, Now(time.time() + ended_s, ended_s))
        for program in (program for program in self._rig.programs if program.pid in JOBS_BY_PID):
            job = self._started(self._jobs[JOBS_BY_PID[program.pid]], [program.card], program.started_s)
            progress = Progress(time.time() - STALLED_S, STALL) if program.pid == STUCK_PID else Progress()
            self._jobs[job.id] = state.set_progress(job, SUPERVISOR, progress)

    def _add(self, request: Request, commands: Sequence[Command], name: str | None, age_s: float = 0) -> range:
        submitted = clock.timestamp(time.time() - age_s)
        submission = Submission(request, Verbatim("/home/demo"), submitted, Context(), name=name, machine="demo")
        first = max([*self._jobs, *self._pids] if self._jobs else [0]) + 1
        for id, command in enumerate(differences.with_differences(commands), first):
            self._jobs[id] = state.new(id, command, submission, time.time(), waits=True)
        return range(first, first + len(commands))

    def _started(self, job: Job, indices: Sequence[int], at_s: float) -> Job:
        started = clock.timestamp(time.time() + at_s - self._rig.elapsed_s())
        attempt = Attempt(started, tuple(cards.identity(index).id for index in indices), at_s)
        return state.start(job, job, attempt, SUPERVISOR, ())

    def _cards_for(self, request: Request) -> list[int]:
        """Return the indices of the cards on which a job can start now, or none if it must wait."""
        devices = self._rig.snapshot(self._rig.elapsed_s()).devices
        named = [card for card in devices if not request.gpus or card.id in request.gpus.split(",")]
        if not request.wait:
            return [card.index for card in named]
        free = [card for card in named if card.availability == "free" and card.health == "ok"]
        indices = [card.index for card in free if (card.memory_free_bytes or 0) >= (request.min_free_bytes or 0)]
        return indices[: request.count or 1] if len(indices) >= (request.count or 1) else []

    def _advance(self) -> None:
        """Bring the jobs up to date with their programs, and start waiting jobs on free cards."""
        rig, now = self._rig, Now(time.time(), now_s := self._rig.elapsed_s())
        for job in [job for job in self._jobs.values() if job.state is State.RUNNING]:
            pid, started_s = self._pids[job.id], job.latest.monotonic_s or 0
            since_s = rig.paused_s.get(pid)
            pause = None if since_s is None else RunningPause(rig.began_s + since_s, since_s, True, 31 * GIB)
            job = state.set_running_pause(job, pause, now_s)
            if pid in rig.ended_s:
                job = state.finish(state.stop(job, now), SUPERVISOR, None, None, now)
            elif (
                started_s > 0 and job.submission.request.wait and now_s - started_s - job.paused_s(now_s) > JOB_LENGTH_S
            ):
                rig.end(pid)
                job = state.finish(job, SUPERVISOR, 0, None, now)
            self._jobs[job.id] = job
        refused = set[Request]()
        for job in in_display_order(job for job in self._jobs.values() if job.is_startable):
            if (request := job.submission.request) not in refused and (indices := self._cards_for(request)):
                size_gib, load = (31.5, cards.sweeping) if request.min_free_bytes else (1.5, cards.steady(68))
                program = rig.start(
                    indices, printable(job.command.line or ""), size_gib, load, Claim("job", USER, job=job.id)
                )
                self._jobs[job.id], self._pids[job.id] = self._started(job, indices, program.started_s), program.pid
                self._feed.poke()
            else:
                refused.add(request)

    def listing(self, query: JobQuery) -> JobList:
        with self._lock:
            self._advance()
            jobs = in_display_order(self._jobs.values())
        positions = {
            job.id: QueuePosition(place, PAUSED if job.paused else _waits_for(job), job.paused)
            for place, job in enumerate((job for job in jobs if job.is_queued), 1)
        }
        counts = count_by_kind(Counter(job.kind for job in jobs), jobs)
        last_lines = {job.id: "".join(self._output(job, 1).splitlines()[-1:]) for job in jobs}
        others = [OtherUsersJobs("research", "waiting", 2, ((18, 19),), (), "2 free cards", len(positions) + 1)]
        shown = [job for job in jobs if matches(job, query)]
        return JobList(shown, positions, counts, last_lines, others, "demo", query=query)

    def _output(self, job: Job, line_count: int) -> str:
        if not job.attempts:
            return ""
        now_s, attempt = self._rig.elapsed_s(), job.latest
        run_s = (
            now_s - (attempt.monotonic_s or 0) - job.paused_s(now_s)
            if attempt.duration_s is None
            else attempt.duration_s
        )
        steps = 4580 if attempt.progress.stall else int(run_s)
        text = "".join(f"{_step_line(step)}\n" for step in range(max(0, steps + 1 - line_count), steps + 1))
        return text + (TRACEBACK if attempt.reason == OUT_OF_MEMORY else "")

    def open_log(self, job: Job) -> BinaryIO:
        return BytesIO(self._output(job, 10**6).encode())

    def stacks(self, job: Job) -> list[Stacks]:
        return [working_stacks(self._pids[job.id])]

    def earlier_commands(self) -> list[Command]:
        return [job.command for job in reversed(list(self._jobs.values()))]

    def command(self, line: str) -> Command:
        return Command((), Verbatim(line.strip()))

    def batch(self, path: str) -> list[Command]:
        """Return a made-up sweep, whatever the file is."""
        return _commands(("1e-4", "3e-5"))

    def submit(self, request: Request, commands: Sequence[Command], name: str | None = None) -> range:
        with self._lock:
            ids = self._add(request, commands, name)
            self._advance()
        return ids

    def _change(
        self, jobs: Sequence[Job], waiting: Callable[[Job], Job], running: Callable[[int], None] | None
    ) -> None:
        """Apply `running` to the PID of each running job, and `waiting` to each of the other jobs."""
        with self._lock:
            for job in (self._jobs[job.id] for job in jobs):
                if job.state is not State.RUNNING:
                    self._jobs[job.id] = waiting(job)
                elif running:
                    running(self._pids[job.id])
            self._advance()
        self._feed.poke()

    def stop(self, jobs: Sequence[Job], report: Report) -> None:
        self._change(jobs, partial(state.stop, now=Now(time.time())), self._rig.end)

    def retry(self, jobs: Sequence[Job], report: Report) -> None:
        self._change(jobs, partial(state.retry, since_s=time.time()), None)

    def put_first(self, jobs: Sequence[Job], report: Report) -> None:
        since_s = min(job.since_s for job in self._jobs.values()) - 1
        self._change(jobs, lambda job: state.move(job, since_s, job.id), None)

    def pause(self, jobs: Sequence[Job], report: Report) -> None:
        self._change(jobs, partial(state.set_paused, paused=True), partial(self._rig.set_paused, paused=True))

    def resume(self, jobs: Sequence[Job], report: Report) -> None:
        for job in (job for job in jobs if job.pause):
            if not self._cards_for(replace(job.submission.request, gpus=",".join(job.latest.devices))):
                raise GputuiError(f"job {job.id} stays paused, since another job has its card")
        self._change(jobs, partial(state.set_paused, paused=False), partial(self._rig.set_paused, paused=False))

    def remove(self, jobs: Sequence[Job], report: Report) -> None:
        with self._lock:
            for job in jobs:
                self._jobs.pop(job.id, None)
