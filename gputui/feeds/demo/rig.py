"""The demo's simulated machine, which changes with time and with the user's actions."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from math import inf

from gputui.base import clock
from gputui.base.records import replace
from gputui.base.units import GIB
from gputui.feeds.demo import cards
from gputui.feeds.demo.cards import MODELS, DemoProgram
from gputui.model import health, judgement
from gputui.model.device import Claim, Device, Verdict
from gputui.model.mask import Mask
from gputui.model.problem import Problem
from gputui.model.readings import Process, faulty_readings
from gputui.model.snapshot import Snapshot
from gputui.monitor.history import SeriesKey
from gputui.monitor.time_series import Backfill

FAILING_CARD, CYCLE_S = 5, 90  # in each cycle this card overheats, hangs, falls off the bus and returns
HANGS_AT_S, FALLS_AT_S = 40, 55
LEAD_IN_READINGS = 7
IDLE_SINCE_S = -9000
HEAT_LAGS_S = (0, 2, 4, 7, 10, 14, 19)


class Rig:
    """The simulated machine's state. Other threads change it, so its collections are replaced, never mutated."""

    def __init__(self, began_s: float | None = None) -> None:
        self.began_s, self._began_at = time.time() if began_s is None else began_s, time.monotonic()
        self.programs = tuple(cards.PROGRAMS)
        self.ended_s: dict[int, float] = {}  # by PID
        self.claims = {pid: Claim("job", cards.USER, job=job) for pid, job in cards.JOBS_BY_PID.items()}
        self.paused_s: dict[int, float] = {}  # by PID, when the pause began
        self.reservations: dict[str, Claim] = {}
        self._pids = count(52000)
        self.masks: dict[str, Mask] = {}
        self.labels: dict[str, str] = {}
        self.verdicts: dict[str, Verdict] = {}

    def elapsed_s(self) -> float:
        return time.monotonic() - self._began_at

    def start(
        self, indices: Sequence[int], command: str, memory_gib: float, load: Callable[[float], float], claim: Claim
    ) -> DemoProgram:
        pid, now_s = next(self._pids), self.elapsed_s()
        copies = [
            DemoProgram(pid, at, cards.USER, command, cards.JOB_ORIGIN, now_s, memory_gib, load) for at in indices
        ]
        self.claims = self.claims | {pid: claim}
        self.programs += tuple(copies)
        return copies[0]

    def end(self, pid: int) -> None:
        self.ended_s = {pid: self.elapsed_s()} | self.ended_s

    def set_paused(self, pid: int, *, paused: bool) -> None:
        others = {other: since_s for other, since_s in self.paused_s.items() if other != pid}
        self.paused_s = others | ({pid: self.elapsed_s()} if paused else {})

    def _alive(self, at_s: float) -> list[DemoProgram]:
        return [program for program in self.programs if program.started_s <= at_s < self.ended_s.get(program.pid, inf)]

    def running(self, at_s: float) -> list[DemoProgram]:
        return [program for program in self._alive(at_s) if at_s < self.paused_s.get(program.pid, inf)]

    def _paused_process(self, program: DemoProgram, at_s: float) -> Process:
        since, ram_bytes = clock.timestamp(self.began_s + self.paused_s[program.pid]), round(program.memory_gib * GIB)
        idle = replace(self._process(program, at_s), memory_bytes=0, utilization_percent=0, cpu_percent=0)
        return replace(idle, paused_since=since, host_memory_bytes=ram_bytes)

    def figures(self, index: int, at_s: float, span_s: float = 0) -> dict[str, float]:
        """Return a card's graph values at `at_s`. For a long `span_s`, return the means over that span."""
        programs = [program for program in self.running(at_s) if program.card == index]
        lags_s = [lag_s * max(1, span_s / HEAT_LAGS_S[-1]) for lag_s in HEAT_LAGS_S]
        loads = [
            min(100, sum(p.load(at_s - lag_s) for p in programs if p.started_s <= at_s - lag_s)) for lag_s in lags_s
        ]
        recent = sum(loads) / len(loads)
        load, held_gib = recent if span_s > 10 else loads[0], sum(program.memory_gib for program in programs)
        return cards.figures(MODELS[index], load, recent, held_gib, programs[0].work if programs else cards.PLAIN_WORK)

    def _usage(self, program: DemoProgram, at_s: float) -> dict[str, float] | None:
        if at_s < program.started_s:
            return None
        load = program.load(at_s)
        ram_gib = 1 + program.memory_gib / 3
        return {"load": load, "memory": program.memory_gib * GIB, "cpu": program.work.cpu * load, "ram": ram_gib * GIB}

    def _process(self, program: DemoProgram, at_s: float) -> Process:
        usage = self._usage(program, at_s) or {}
        return Process(
            program.pid,
            program.command.partition(" ")[0],
            program.user,
            round(usage["memory"]),
            round(usage["load"]),
            cpu_percent=round(usage["cpu"]),
            host_memory_bytes=round(usage["ram"]),
            started=clock.timestamp(self.began_s + program.started_s),
            idle_s=0 if usage["load"] else at_s - IDLE_SINCE_S,
            origin=program.origin,
            command=program.command,
            started_s=self.began_s + program.started_s,
        )

    def _card(self, index: int, at_s: float) -> Device:
        programs = [program for program in self.running(at_s) if program.card == index]
        card = cards.read(index, self.figures(index, at_s))
        card = replace(card, processes=tuple(self._process(program, at_s) for program in programs))
        paused = (one for one in self._alive(at_s) if one.card == index and one not in programs)
        card = replace(card, paused_processes=tuple(self._paused_process(program, at_s) for program in paused))
        card = _failing(card, at_s % CYCLE_S) if index == FAILING_CARD and programs and at_s >= 0 else card
        mask, verdict = self.masks.get(card.id), self.verdicts.get(card.id)
        if mask and mask.hard:
            card = replace(
                cards.identity(index),
                problems=faulty_readings("hard-masked", "gputui does not open or read it").problems,
            )
        card = replace(card, mask=mask, masked=mask is not None, label=self.labels.get(card.id), last_stress=verdict)
        failures = [health.stress_failure_problem(verdict)] if verdict and verdict.verdict == "fail" else []
        claims = [*(self.claims.get(program.pid) for program in programs), self.reservations.get(card.id)]
        return judgement.judge_device(card, failures, list(filter(None, claims)))

    def snapshot(self, at_s: float) -> Snapshot:
        return Snapshot(
            host="demo",
            time=clock.timestamp(self.began_s + at_s),
            devices=tuple(self._card(index, at_s) for index in range(len(MODELS))),
            cpu_percent=round(31 + 9 * cards.wave(at_s, 31)),
            memory_used_bytes=41 * GIB,
            memory_total_bytes=128 * GIB,
        )

    def lead_in(self, until_s: float, interval_s: float) -> list[Snapshot]:
        """Return a few snapshots from just before `until_s`, so that the Why page has a diagnosis from the start."""
        return [self.snapshot(until_s - interval_s * before) for before in range(LEAD_IN_READINGS, 0, -1)]

    def earlier_values(self) -> dict[SeriesKey, Backfill]:
        """Return, for each card and program, a function that gives its graph values from before the demo started."""

        def card_figures(index: int, end_s: float, span_s: float) -> dict[str, float]:
            return self.figures(index, end_s - self.began_s, span_s)

        def program_figures(program: DemoProgram, end_s: float, _: float) -> dict[str, float] | None:
            return self._usage(program, end_s - self.began_s)

        earlier_values: dict[SeriesKey, Backfill] = {
            (cards.identity(at).id, None): partial(card_figures, at) for at in range(len(MODELS))
        }
        return earlier_values | {
            (cards.identity(program.card).id, program.pid): partial(program_figures, program)
            for program in self.programs
        }


def _failing(card: Device, at_s: float) -> Device:
    if at_s > FALLS_AT_S:
        problem = Problem.of("off-the-bus", "it no longer answers on the PCI bus")
        return replace(cards.identity(card.index), state="lost", problems=(problem,))
    temperature_c = min(94, round(74 + 1.5 * at_s))
    throttle = ("thermal",) if temperature_c >= 88 else ()
    card = replace(card, temperature_c=temperature_c, fan_percent=0, fan_rpm=0, throttle=throttle)
    if at_s <= HANGS_AT_S:
        return card
    problem = Problem.of("no-answer", "a call to its driver hangs")
    return replace(card, state="stale", problems=(problem,), age_s=at_s - HANGS_AT_S + 3)
