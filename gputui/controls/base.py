"""The interface through which the dashboard acts on a machine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gputui.controls.jobs import JobControls
from gputui.model.device import Device
from gputui.model.mask import Mask
from gputui.model.readings import Process
from gputui.model.snapshot import Snapshot

if TYPE_CHECKING:
    from pathlib import Path
    from signal import Signals

    from gputui.check.findings import CheckResult, Level
    from gputui.doctor.findings import Report
    from gputui.masking.plan import Choice
    from gputui.model.inspection import Stacks
    from gputui.runtimes.numbering import Numbers
    from gputui.sources.process_tree import Relative
    from gputui.stress.record import Run
    from gputui.why.explanation import Explanation


class Preview(NamedTuple):
    """The environment and restrictions that a program would get if it were launched."""

    variables: dict[str, str]
    warnings: list[str]
    fenced: list[Device]  # cards whose device nodes the sandbox would hide
    reachable: list[Device]  # cards that are not chosen, but that Vulkan would still list


class QuarantinePlan(NamedTuple):
    command: str
    files: list[str]
    rebuild_command: str
    warnings: list[str]


class CheckRequest(NamedTuple):
    level: Level = "standard"
    expected: str | None = None
    report: Path | None = None
    force: bool = False


class ReservationRequest(NamedTuple):
    until_s: float
    reason: str | None = None
    owner: str | None = None  # by default, this user


class Controls(Protocol):
    """The actions that the dashboard can take on a machine.

    The first four methods return at once. The others may wait for a disk or a driver, so must not run in the UI thread.
    """

    stress_duration_s: float
    jobs: JobControls

    def refresh(self) -> None: ...
    def ask_opencl(self) -> None: ...
    def want_details(self, *, wanted: bool) -> None: ...
    def stop_stress(self, run: Run) -> None: ...

    def missing_card_notices(self, devices: Sequence[Device]) -> list[str]: ...
    def numbers(self, devices: Sequence[Device], *, asks_loaders: bool) -> list[Numbers]: ...
    def examine(self, progress: Callable[[str], None]) -> Report: ...

    def masks(self, devices: Sequence[Device]) -> dict[str, Mask]: ...
    def mask(self, cards: Sequence[Device], devices: Sequence[Device], *, hard: bool, reason: str | None) -> None: ...
    def unmask(self, cards: Sequence[Device], devices: Sequence[Device]) -> None: ...
    def mask_caution(self, cards: Sequence[Device], devices: Sequence[Device], *, hard: bool) -> str | None: ...
    def plan_quarantine(self, cards: Sequence[Device]) -> QuarantinePlan: ...
    def label(self, cards: Sequence[Device], devices: Sequence[Device], name: str) -> None: ...
    def reserve(self, cards: Sequence[Device], devices: Sequence[Device], request: ReservationRequest) -> list[str]: ...
    def release(self, cards: Sequence[Device], devices: Sequence[Device]) -> list[str]: ...
    def clear_faults(self, cards: Sequence[Device], devices: Sequence[Device]) -> None: ...

    def choose(self, cards: Sequence[Device], snapshot: Snapshot) -> Choice: ...
    def preview(self, choice: Choice, *, isolate: bool) -> Preview: ...
    def settings_line(self, choice: Choice) -> str: ...

    def start_stress(self, choice: Choice, *, force: bool) -> Run: ...
    def have_runs_changed(self) -> bool: ...
    def runs(self) -> list[Run]: ...
    def check(self, cards: Sequence[Device], progress: Callable[[str], None], request: CheckRequest) -> CheckResult: ...
    def write_report(self, result: CheckResult, path: Path) -> None: ...

    def family(self, process: Process) -> list[Relative]: ...
    def stacks(self, process: Process) -> Stacks: ...
    def explain(self, is_wanted: Callable[[], bool]) -> list[Explanation]: ...
    def set_paused(self, process: Process, report: Callable[[str], None], *, paused: bool) -> None: ...
    def signal(self, process: Process, number: Signals) -> None: ...
