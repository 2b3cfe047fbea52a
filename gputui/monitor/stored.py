"""Adds the saved state to each device (hidden, labelled, faulty, held), and computes its health and availability."""

from __future__ import annotations  # or `judge` would evaluate those of its inner functions for every snapshot

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.model import judgement, link
from gputui.model.device import Claim, Device
from gputui.model.mask import Mask
from gputui.model.problem import Code, Problem
from gputui.monitor import quarantines
from gputui.store import card_files, claims, reservations
from gputui.store.card_identity import CardIdentity
from gputui.store.fault_records import Fault
from gputui.store.faults import FaultReader, RecordedFaults

T = TypeVar("T")
STRENGTHS = ("soft", "hard", "quarantine")


class MaskFiles(NamedTuple):
    """The contents of the mask files and the quarantine rules, as read at one time."""

    entries: Sequence[Sequence[tuple[CardIdentity, Mask]]] = ()
    rules: Sequence[CardIdentity] = ()

    def by_device(self, devices: Sequence[Device]) -> dict[str, Mask]:
        """Return each masked device's mask, by its id.

        Several masks on one card are merged: the strongest wins, and the result is a system mask if any of them is.
        """
        found = [pair for own in self.entries for pair in card_files.by_device(own, devices).items()]
        statuses = quarantines.statuses(self.rules, devices).items()
        found += [(id, Mask("quarantine", "system")) for id, problem in statuses if problem.code != "quarantine-off"]
        masks: dict[str, Mask] = {}
        for id, mask in found:
            earlier = masks.setdefault(id, mask)
            masks[id] = Mask(
                max(earlier.strength, mask.strength, key=STRENGTHS.index),
                "system" if "system" in (earlier.scope, mask.scope) else "user",
                earlier.reason or mask.reason,
                earlier.since or mask.since,
            )
        return masks

    def hard_masked(self, devices: Sequence[Device]) -> set[str]:
        return {id for id, mask in self.by_device(devices).items() if mask.hard}


class Stored:
    """Reads what is stored about the cards: masks, labels, faults, reservations, and the locks of jobs and tests."""

    def __init__(self) -> None:
        self._user_masks, self._system_masks = card_files.masks(), card_files.masks(system=True)
        self._labels, self._faults = card_files.labels(), FaultReader()
        self._hard_masked: set[str] = set()
        self._last_mask_files: MaskFiles | None = None

    def _mask_files(self) -> MaskFiles:
        return MaskFiles((self._system_masks.entries(), self._user_masks.entries()), card_files.quarantined())

    def masks(self, devices: Sequence[Device]) -> dict[str, Mask]:
        return self._mask_files().by_device(devices)

    def hard_masked(self, devices: Sequence[Device]) -> set[str]:
        """Return the ids of the hard-masked devices.

        While a mask file is unreadable, a card stays hard-masked if it was hard-masked when that file was last read or
        written.
        """
        try:
            self._last_mask_files = self._mask_files()
            self._hard_masked = self._last_mask_files.hard_masked(devices)
        except GputuiError:
            self._last_mask_files = None
            for file in (self._user_masks, self._system_masks):
                self._hard_masked |= card_files.salvage_hard_masks(file.path, devices)
            for file in filter(None, (self._user_masks, self._system_masks, self._user_masks.fallback_copy())):
                with suppress(GputuiError):
                    self._hard_masked |= MaskFiles([file.entries()]).hard_masked(devices)
            with suppress(GputuiError):
                self._hard_masked |= MaskFiles(rules=card_files.quarantined()).hard_masked(devices)
        return self._hard_masked

    def judge(
        self,
        devices: Sequence[Device],
        unsaved: Sequence[tuple[str, Fault]] = (),
        restores: Mapping[str, Claim] = {},
        *,
        reuses_masks: bool = False,
    ) -> tuple[list[Device], list[str]]:
        """Add stored masks, labels, faults and locks to the devices, and compute their health and availability.

        Return the devices, and a message for each unreadable file. `unsaved` are faults that are not on disk yet, and
        `restores` has a claim for each card to which a paused process may be returning. With `reuses_masks`, use the
        masks from the last call of `hard_masked` instead of reading the files again.
        """
        notices: list[str] = []
        unknowns: list[Problem] = []

        def attempt(read: Callable[[Sequence[Device]], dict[str, T]], what: str, code: Code | None) -> dict[str, T]:
            try:
                return read(devices)
            except GputuiError as error:
                notices.append(f"{what} are unknown: {error}")
                unknowns.extend([Problem.of(code, str(error))] if code else [])
                return {}

        files = self._last_mask_files if reuses_masks else None

        def read_masks(devices: Sequence[Device]) -> dict[str, Mask]:
            nonlocal files
            return (files := files or self._mask_files()).by_device(devices)

        masks = attempt(read_masks, "masks", "masks-unknown")
        statuses = quarantines.statuses(files.rules, devices) if files else {}
        labels = attempt(self._labels.by_device, "labels", None)
        recorded, errors = self._faults.read(devices, unsaved)
        notices += [f"past faults are unknown: {error}" for error in errors]
        unknowns += [Problem.of("past-unknown", error) for error in errors]
        held = {id: [claim] for id, claim in restores.items()} | claims.by_card()
        for id, (first, *_) in reservations.by_card(devices).items():
            held.setdefault(id, []).append(first.value.claim)
        judged = []
        for device in devices:
            problems, last = recorded.get(device.id) or RecordedFaults([], None)
            remembered = [*problems, *link.fabric_problems(device, devices)]
            if status := statuses.get(device.id):
                device, remembered = quarantines.apply_status(device, status, remembered)
            mask, label = masks.get(device.id), labels.get(device.id)
            masked = mask is not None if files else None
            if (device.mask, device.masked, device.label, device.last_stress) != (mask, masked, label, last):
                device = replace(device, mask=mask, masked=masked, label=label, last_stress=last)
            judged.append(judgement.judge_device(device, remembered + unknowns, held.get(device.id, ())))
        return judged, notices
