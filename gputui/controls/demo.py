"""Simulated controls for the demo. Nothing here starts a program, sends a signal or touches a file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from signal import Signals
from typing import TypeVar

from gputui.base import clock
from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.base.text import printable
from gputui.check.findings import CheckResult
from gputui.controls import demo_stress
from gputui.controls.base import CheckRequest, Controls, Preview, QuarantinePlan, ReservationRequest
from gputui.controls.demo_jobs import DemoJobs, working_stacks
from gputui.controls.demo_stress import DURATION_S, SimulatedRun
from gputui.doctor.findings import LAYERS, CardLayers, Diagnosis, LayerResult, Report
from gputui.feeds.demo import cards as demo_cards
from gputui.feeds.demo.cards import MODELS, RUNTIMES, STUCK_PID, USER
from gputui.feeds.demo.feed import DemoFeed
from gputui.feeds.demo.rig import FAILING_CARD
from gputui.masking import plan
from gputui.masking.plan import Choice
from gputui.model.availability import describe_reservation
from gputui.model.device import Claim, Device
from gputui.model.inspection import Stacks
from gputui.model.mask import Mask
from gputui.model.readings import Process
from gputui.model.snapshot import Snapshot
from gputui.monitor.history import History
from gputui.runtimes.numbering import Numbers, OpenCLNumber
from gputui.sources.process_tree import Relative
from gputui.stress.record import Run
from gputui.why.explanation import Explanation, Where

T = TypeVar("T")
VARIABLES = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "ROCR_VISIBLE_DEVICES", "intel": "ZE_AFFINITY_MASK"}


def _vendor_index(card: Device) -> int:
    """Return the card's index among the cards of the same vendor."""
    return sum(model.vendor == card.vendor for model in MODELS[: card.index])


def _with_place(one: Explanation, pid: int | None) -> Explanation:
    """Return the explanation with the line that the training program with this PID spends its time in."""
    if pid != STUCK_PID:
        return replace(one, where=(Where(pid, "train.py", 61, "train_epoch", 64, "torch.backward"),)) if pid else one
    return replace(
        one,
        cause="stuck",
        summary="The card looks busy, but rank 1 has launched fewer all-reduce operations than rank 0.",
        advice="Look for a branch that only some ranks take. Stop the job, since it will not go on by itself.",
        where=(Where(pid, "train.py", 68, "train_epoch", 100, "torch.distributed.all_reduce"),),
    )


def _without(by_card: dict[str, T], cards: Sequence[Device]) -> dict[str, T]:
    return {id: value for id, value in by_card.items() if all(id != card.id for card in cards)}


class DemoControls(Controls):
    def __init__(self, feed: DemoFeed) -> None:
        self._feed, self._rig = feed, feed.rig
        self.stress_duration_s = DURATION_S
        self.jobs = DemoJobs(feed)
        self._runs: list[SimulatedRun] = []

    def refresh(self) -> None:
        self._feed.poke()

    def ask_opencl(self) -> None:
        self.refresh()

    def want_details(self, *, wanted: bool) -> None:
        """Do nothing, since the demo's cards always report all of their readings."""

    def missing_card_notices(self, devices: Sequence[Device]) -> list[str]:
        return []

    def numbers(self, devices: Sequence[Device], *, asks_loaders: bool) -> list[Numbers]:
        rows = []
        for card in devices:
            cuda, rocm, level_zero = (_vendor_index(card) if card.vendor == vendor else None for vendor in RUNTIMES)
            opencl = (OpenCLNumber(card.opencl[0].platform, list(RUNTIMES).index(card.vendor), _vendor_index(card)),)
            identity = card.index, card.id, card.name, card.pci_address, card.uuid
            rows.append(Numbers(*identity, cuda, cuda, cuda, rocm, level_zero, card.index, opencl, ()))
        return rows

    def examine(self, progress: Callable[[str], None]) -> Report:
        devices = self._rig.snapshot(self._rig.elapsed_s()).devices
        faulty = devices[FAILING_CARD]
        passed: dict[str, LayerResult] = dict.fromkeys(LAYERS, "ok")
        own: dict[str, LayerResult] = {"kernel": "skipped" if faulty.hard_masked else "failed"}
        layer_results = [CardLayers(d.id, d.index, d.name, passed | own if d is faulty else passed) for d in devices]
        evidence = "In this simulation, a small test kernel never finishes on this card."
        hang = Diagnosis("gpu-hangs", "error", "A GPU hangs its driver.", evidence, f"gputui mask --hard {faulty.id}")
        findings = [] if faulty.hard_masked else [replace(hang, devices=(faulty.id,))]
        return Report(time=clock.timestamp(), cards=layer_results, findings=findings, unread=[])

    def masks(self, devices: Sequence[Device]) -> dict[str, Mask]:
        return self._rig.masks

    def mask(self, cards: Sequence[Device], devices: Sequence[Device], *, hard: bool, reason: str | None) -> None:
        mask = Mask("hard" if hard else "soft", "user", printable(reason or "") or None, clock.timestamp())
        kept = {id: earlier for id, earlier in self._rig.masks.items() if earlier.hard and not hard}
        self._rig.masks = self._rig.masks | {card.id: mask for card in cards} | kept

    def unmask(self, cards: Sequence[Device], devices: Sequence[Device]) -> None:
        self._rig.masks = _without(self._rig.masks, cards)

    def mask_caution(self, cards: Sequence[Device], devices: Sequence[Device], *, hard: bool) -> str | None:
        return None

    def plan_quarantine(self, cards: Sequence[Device]) -> QuarantinePlan:
        raise GputuiError("Quarantine is not available in the demo, because the command would act on a real card.")

    def label(self, cards: Sequence[Device], devices: Sequence[Device], name: str) -> None:
        labels = self._rig.labels | {card.id: name for card in cards}
        self._rig.labels = {id: label for id, label in labels.items() if label}

    def reserve(self, cards: Sequence[Device], devices: Sequence[Device], request: ReservationRequest) -> list[str]:
        until = clock.timestamp(request.until_s)
        claim = Claim("reservation", printable(request.owner or USER), until=until, reason=request.reason)
        self._rig.reservations = self._rig.reservations | {card.id: claim for card in cards}
        return [f"{card.title} is {describe_reservation(claim)}" for card in cards]

    def release(self, cards: Sequence[Device], devices: Sequence[Device]) -> list[str]:
        ended = [card for card in cards if card.id in self._rig.reservations]
        self._rig.reservations = _without(self._rig.reservations, cards)
        return [f"{card.title} is no longer reserved" for card in ended]

    def clear_faults(self, cards: Sequence[Device], devices: Sequence[Device]) -> None:
        self._rig.verdicts = _without(self._rig.verdicts, cards)

    def choose(self, cards: Sequence[Device], snapshot: Snapshot) -> Choice:
        now = self._rig.snapshot(self._rig.elapsed_s())
        return plan.choose(now, ",".join(card.id for card in cards), {}, mask_hint="; m unmasks it")

    def preview(self, choice: Choice, *, isolate: bool) -> Preview:
        ranks = {
            vendor: [str(_vendor_index(card)) for card in choice.cards if card.vendor == vendor] for vendor in VARIABLES
        }
        variables = {name: ",".join(ranks[vendor]) for vendor, name in VARIABLES.items()}
        return Preview(
            variables, ["This is the demo, so the program is only simulated."], choice.fenced(isolate=isolate), []
        )

    def settings_line(self, choice: Choice) -> str:
        return " ".join(f"{name}={value}" for name, value in self.preview(choice, isolate=False).variables.items())

    def _end(self, pid: int) -> None:
        self._rig.end(pid)
        self.refresh()

    def start_stress(self, choice: Choice, *, force: bool) -> Run:
        claim = Claim("stress", USER)
        workers = {
            card.id: self._rig.start([card.index], "gputui-stress", 1.5, demo_cards.steady(97), claim)
            for card in choice.cards
        }
        self.refresh()
        self._runs = [run := SimulatedRun(len(self._runs) + 1, self._rig, workers), *self._runs]
        return run.record()

    def stop_stress(self, run: Run) -> None:
        for worker in next(one for one in self._runs if one.id == run.id).workers.values():
            self._end(worker.pid)

    def have_runs_changed(self) -> bool:
        return bool(self._runs)

    def runs(self) -> list[Run]:
        return [run.record() for run in self._runs]

    def check(self, cards: Sequence[Device], progress: Callable[[str], None], request: CheckRequest) -> CheckResult:
        progress("Stress-testing the cards")
        self.start_stress(Choice(list(cards), cards), force=request.force)
        return demo_stress.wait_for_check(self._runs[0], cards)

    def write_report(self, result: CheckResult, path: Path) -> None:
        raise GputuiError("The demo writes no report, since it touches no file.")

    def family(self, process: Process) -> list[Relative]:
        command = process.command or ""
        workers = [Relative(process.pid + at, 3, command) for at in (1, 2) if command.startswith("python")]
        return [
            Relative(1, 0, "/sbin/init"),
            Relative(process.pid - 9, 1, "bash"),
            Relative(process.pid, 2, command),
            *workers,
        ]

    def stacks(self, process: Process) -> Stacks:
        if "train.py" not in (process.command or ""):
            return Stacks(process.pid, error="denied" if process.name == "python" else "not-python")
        return working_stacks(process.pid)

    def explain(self, is_wanted: Callable[[], bool]) -> list[Explanation]:
        history, snapshots = History(1), self._rig.lead_in(self._rig.elapsed_s(), 1)
        for snapshot in snapshots:
            history.add(snapshot, fills_gap=False)
        trainers = {
            card.id: one.pid
            for card in snapshots[-1].cards
            for one in card.processes
            if "train.py" in (one.command or "")
        }
        return [_with_place(one, trainers.get(one.id)) for one in history.recent.explanations(snapshots[-1].cards)]

    def set_paused(self, process: Process, report: Callable[[str], None], *, paused: bool) -> None:
        self._rig.set_paused(process.pid, paused=paused)
        self.refresh()
        report(f"PID {process.pid} is {'paused, and its GPU memory moved into RAM' if paused else 'resumed'}")

    def signal(self, process: Process, number: Signals) -> None:
        self._end(process.pid)
