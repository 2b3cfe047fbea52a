"""What is remembered against a card: failed tests, grave Xids, and what the doctor confirmed."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from gputui.base import clock
from gputui.model.device import Device, Verdict
from gputui.model.problem import Problem
from gputui.model.xids import xid_text
from gputui.store import paths
from gputui.store.card_files import CardFile
from gputui.system import SYSTEM

FaultCode = Literal["xid", "gpu-hangs", "gpu-crashes", "kernel-fails"]


class Fault(NamedTuple):
    code: FaultCode
    detail: str
    time: str
    boot: str | None = None  # it counts only during this boot

    @property
    def problem(self) -> Problem:
        return Problem.of(self.code, f"{self.detail}, at {clock.readable(self.time)}")

    @property
    def is_current(self) -> bool:
        return self.boot is None or self.boot == SYSTEM.boot_id()


def verdicts() -> CardFile[Verdict]:
    """For each card, either its failures that still stand or its last other verdict."""
    return CardFile(paths.state_dir() / "verdicts.json", Verdict, spare="on-failure")


def faults() -> CardFile[Fault]:
    return CardFile(paths.state_dir() / "faults.json", Fault, spare="on-failure")


def after_verdict(kept: Sequence[Verdict], new: Verdict, passed_tests: Collection[str]) -> list[Verdict]:
    """A failure stands until the test that found it passes. One that names no test stands until any does."""
    failures = [old for old in kept if old.verdict == "fail"]
    if new.verdict == "fail":
        return [*(old for old in failures if old.test != new.test), new]
    if new.verdict == "pass":
        failures = [old for old in failures if old.test is not None and old.test not in passed_tests]
    return failures or [new]


def keep_verdict(id: str, devices: Sequence[Device], verdict: Verdict, passed_tests: Collection[str]) -> None:
    verdicts().update([id], devices, lambda _, kept: after_verdict(kept, verdict, passed_tests))


def xid_fault(xid: int) -> Fault:
    return Fault("xid", xid_text(xid), clock.timestamp(), SYSTEM.boot_id())


def keep_xid(id: str, devices: Sequence[Device], fault: Fault) -> None:
    faults().update([id], devices, lambda _, kept: [*(old for old in kept if old.code != "xid"), fault])


def keep_diagnoses(found: Mapping[str, Fault | None], devices: Sequence[Device]) -> None:
    """None says that the doctor tried that card, and its kernel ran well."""
    file = faults()

    def change(device: Device, kept: list[Fault]) -> list[Fault]:
        return [*(old for old in kept if old.code == "xid"), *filter(None, [found[device.id]])]

    kept = file.all_by_device(devices)
    if changed := [id for id, fault in found.items() if fault or any(old.code != "xid" for old in kept.get(id, ()))]:
        file.update(changed, devices, change)


def forget(ids: Collection[str], devices: Sequence[Device]) -> None:
    if verdicts().entries():
        verdicts().update(ids, devices, lambda _, kept: [old for old in kept if old.verdict != "fail"])
    if faults().entries():
        faults().update(ids, devices, lambda *_: [])
