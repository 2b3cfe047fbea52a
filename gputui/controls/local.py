"""The dashboard's actions on this machine. They share the command line's code, which is imported on first use."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from gputui.base.records import replace
from gputui.controls.base import CheckRequest, Controls, Preview, QuarantinePlan, ReservationRequest
from gputui.controls.local_jobs import LocalJobs
from gputui.model.device import Device
from gputui.model.mask import Mask
from gputui.model.readings import Process
from gputui.model.snapshot import Snapshot
from gputui.monitor import presence
from gputui.monitor.local import Monitor
from gputui.monitor.stored import Stored
from gputui.store import paths, storage
from gputui.system import SYSTEM

if TYPE_CHECKING:
    from pathlib import Path
    from signal import Signals

    from gputui.check.findings import CheckResult
    from gputui.doctor.findings import Report
    from gputui.masking.plan import Choice
    from gputui.model.inspection import Stacks
    from gputui.runtimes.numbering import Numbers
    from gputui.sources.process_tree import Relative
    from gputui.stress.record import Run
    from gputui.why.explanation import Explanation


class LocalControls(Controls):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._settings = monitor, monitor.settings
        self.stress_duration_s = self._settings.stress_duration_s
        self.jobs = LocalJobs(self._settings)
        self._stress_folder, self._watch = paths.state_dir() / "stress", storage.ChangeWatch()

    def refresh(self) -> None:
        self._monitor.poke()

    def ask_opencl(self) -> None:
        self._monitor.want_opencl()

    def want_details(self, *, wanted: bool) -> None:
        self._monitor.wants_amd_details = wanted and self._settings.opencl

    def missing_card_notices(self, devices: Sequence[Device]) -> list[str]:
        """Return a notice for each card that was seen earlier and is now gone."""
        return presence.notices(devices)

    def numbers(self, devices: Sequence[Device], *, asks_loaders: bool) -> list[Numbers]:
        from gputui.runtimes import numbering

        return numbering.ask_loaders(devices, self._settings)[0] if asks_loaders else numbering.numbers(devices, {}, {})

    def examine(self, progress: Callable[[str], None]) -> Report:
        from gputui.doctor.examination import examine

        return examine(self._settings, None, progress)

    def masks(self, devices: Sequence[Device]) -> dict[str, Mask]:
        return Stored().masks(devices)

    def mask(self, cards: Sequence[Device], devices: Sequence[Device], *, hard: bool, reason: str | None) -> None:
        from gputui.masking import masks

        masks.mask(cards, devices, hard=hard, reason=reason)

    def unmask(self, cards: Sequence[Device], devices: Sequence[Device]) -> None:
        from gputui.masking import masks

        masks.unmask(cards, devices)

    def mask_caution(self, cards: Sequence[Device], devices: Sequence[Device], *, hard: bool) -> str | None:
        """Return a warning if Vulkan would ignore a soft mask, or if a hard mask would block all launches, or None."""
        from gputui.process import sandbox
        from gputui.runtimes import vulkan

        if not hard:
            return vulkan.mask_warning(cards, devices, os.environ)
        return (obstacle := sandbox.obstacle()) and f"nothing can be launched, since {obstacle}"

    def plan_quarantine(self, cards: Sequence[Device]) -> QuarantinePlan:
        import shlex

        from gputui.masking import quarantine

        command = shlex.join(["sudo", "gputui", "quarantine", "--apply", ",".join(card.id for card in cards)])
        files = [str(file.path) for card in cards for file in quarantine.files(card)]
        return QuarantinePlan(command, files, quarantine.rebuild_step(), quarantine.warnings(cards))

    def label(self, cards: Sequence[Device], devices: Sequence[Device], name: str) -> None:
        from gputui.masking import masks

        masks.label(cards, devices, name)

    def reserve(self, cards: Sequence[Device], devices: Sequence[Device], request: ReservationRequest) -> list[str]:
        from gputui.launch import reserving

        return reserving.reserve(cards, devices, request.owner, request.until_s, request.reason)

    def release(self, cards: Sequence[Device], devices: Sequence[Device]) -> list[str]:
        from gputui.launch import reserving

        return reserving.release(cards, devices, {card.id for card in cards}).ended

    def clear_faults(self, cards: Sequence[Device], devices: Sequence[Device]) -> None:
        from gputui.store import faults

        faults.clear({card.id for card in cards}, devices)

    def choose(self, cards: Sequence[Device], snapshot: Snapshot) -> Choice:
        """Select these cards as if the user had named each of them with -g."""
        from gputui.masking import plan

        devices, _ = Stored().judge(snapshot.devices)  # the snapshot may predate the latest change of a mask
        gpus = ",".join(card.id for card in cards)
        return plan.choose(replace(snapshot, devices=tuple(devices)), gpus, os.environ, mask_hint="; m unmasks it")

    def preview(self, choice: Choice, *, isolate: bool) -> Preview:
        fenced = choice.fenced(isolate=isolate)
        variables = choice.with_naming(None, os.environ, fenced).variables(os.environ, fenced)
        warnings = [*choice.warnings(), *choice.held_card_warnings(), *filter(None, [SYSTEM.detachment().warning])]
        return Preview(variables, warnings, fenced, list(choice.vulkan_view(os.environ, fenced).reachable))

    def settings_line(self, choice: Choice) -> str:
        from gputui.masking import shells

        return shells.settings_line(choice, os.environ)

    def start_stress(self, choice: Choice, *, force: bool) -> Run:
        from gputui.stress import control, schedule

        return control.start(choice, self.stress_duration_s, schedule.DEFAULT_TESTS, force=force)

    def stop_stress(self, run: Run) -> None:
        from gputui.stress import control

        control.ask_to_stop(run)

    def have_runs_changed(self) -> bool:
        return self._watch.has_changed(self._stress_folder)

    def runs(self) -> list[Run]:
        from gputui.stress import runs

        return runs.recent()

    def check(self, cards: Sequence[Device], progress: Callable[[str], None], request: CheckRequest) -> CheckResult:
        from gputui.check.procedure import Check, CheckOptions
        from gputui.stress import control

        options = CheckOptions(",".join(card.id for card in cards), request.level, request.expected, request.force)
        return Check(self._settings, options, progress, control.wait_for_end).run()

    def write_report(self, result: CheckResult, path: Path) -> None:
        from gputui.check import report

        storage.write_report(path, report.page(result))

    def family(self, process: Process) -> list[Relative]:
        from gputui.sources import process_tree

        return process_tree.family(process)

    def stacks(self, process: Process) -> Stacks:
        from gputui.sources.stacks.client import StackClient

        with StackClient() as client:
            return client.read(process.pid)

    def explain(self, is_wanted: Callable[[], bool]) -> list[Explanation]:
        """Watch the cards and their processes as `gputui why` does, or until `is_wanted` returns False."""
        from gputui.monitor import examination
        from gputui.monitor.profiler import Profiler

        settings = replace(self._settings, interval_s=examination.INTERVAL_S, opencl=False)
        with Monitor(settings, depth="full") as monitor, Profiler(examination.DEFAULT_DURATION_S) as profiler:
            first = monitor.wait_for_readings()
            watched = examination.Examination(first, {card.id for card in first.cards}, None, profiler)
            watched.watch(takewhile(lambda _: is_wanted(), monitor.snapshots()), None, lambda: None)
            return watched.explanations()

    def set_paused(self, process: Process, report: Callable[[str], None], *, paused: bool) -> None:
        from gputui.controls.pausing import reporting
        from gputui.launch import signals

        signals.send(process, None)
        with reporting(self._settings, report) as control:
            if paused:
                control.pause_processes([process.pid])
            else:
                control.resume_processes([process.pid], waits=False)

    def signal(self, process: Process, number: Signals) -> None:
        from gputui.launch import signals

        signals.send(process, number)
