"""Checks each card in steps (layers), from the PCI bus up to a test kernel, and reports the first step that fails."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from gputui.base import clock
from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.base.text import sentence
from gputui.doctor import drivers, hardware, health, listing, nodes, nvml, vulkan
from gputui.doctor.evidence import MachineEvidence
from gputui.doctor.findings import (
    HANG_CODES,
    LAYERS,
    CardLayers,
    Diagnosis,
    DiagnosisCode,
    LayerResult,
    Report,
    join_lines,
    merge_findings,
)
from gputui.doctor.probes import Probes
from gputui.model import selector
from gputui.model.availability import is_used_by_another_user
from gputui.model.device import Device
from gputui.model.problem import Code
from gputui.model.snapshot import Snapshot
from gputui.monitor import presence
from gputui.monitor.local import Monitor
from gputui.process import sent_code, threads
from gputui.sources import access, kernel_log
from gputui.store import faults
from gputui.store.config import Settings
from gputui.store.fault_records import Fault, FaultCode
from gputui.stress import runs
from gputui.system import SYSTEM

CHECKS: dict[str, Callable[[MachineEvidence, Device], Diagnosis | None]] = {
    "pci": hardware.check_bus,
    "driver": hardware.check_driver,
    "nodes": nodes.check_existence,
    "access": nodes.check_access,
    "loader": drivers.check_loader,
    "icd": drivers.check_icd,
    "environment": listing.check_environment,
    "enumeration": listing.check_enumeration,
    "kernel": listing.check_kernel,
}
LINUX_LAYERS = ("pci", "nodes", "access")
OPENCL_LAYERS = ("loader", "icd", "environment", "enumeration", "kernel")
# These problems are not known to be the card's fault.
UNEXPLAINED_PROBLEMS: tuple[Code, ...] = (
    "no-readings",
    "unreadable",
    "beside-hard-mask",
)
RECORDED_FAULTS: dict[DiagnosisCode, tuple[FaultCode, str]] = {
    "gpu-hangs": ("gpu-hangs", "hangs its driver"),
    "gpu-crashes": ("gpu-crashes", "crashes its driver"),
    "kernel-fails": ("kernel-fails", "gives wrong answers"),
}
NO_MONITOR = "Having no monitor is not the cause: Linux needs none."


def examine(settings: Settings, gpus: str | None, progress: Callable[[str], None]) -> Report:
    """Diagnose the cards that `gpus` selects, or all cards. No test kernel runs on a card that others are using."""
    progress("Reading the cards")
    with Monitor(settings, depth="single", thorough=True) as monitor:
        before = monitor.wait_for_readings()
        if not before.cards or not SYSTEM.has_device_files:  # only OpenCL may be able to find the cards
            monitor.want_opencl()
            before = monitor.wait_for_readings()
        devices = _with_cpu(before.devices)
        chosen = None if gpus is None else {device.id for device in selector.select(gpus, devices, parts=True).devices}
        used_by_others = {card.id for card in before.cards if is_used_by_another_user(card, SYSTEM.user_name())}
        unchosen = {card.id for card in before.cards if chosen is not None and card.id not in chosen}
        return examine_from(monitor, before, chosen, progress, list_only=used_by_others | unchosen)


def _with_cpu(devices: Sequence[Device]) -> list[Device]:
    has_cpu = any(device.kind == "cpu" for device in devices)
    return [*devices, *([] if has_cpu else [Device(id="cpu", kind="cpu", name="CPU", index=len(devices))])]


def examine_from(
    monitor: Monitor,
    before: Snapshot,
    chosen: set[str] | None,
    progress: Callable[[str], None],
    *,
    list_only: Collection[str] = (),
    probes_opencl: bool = True,
) -> Report:
    """Diagnose the `chosen` cards (None means all), starting from the snapshot `before`.

    No kernel is run on the `list_only` cards. If `probes_opencl` is false, no driver but NVML is loaded, and the checks
    stop at the device nodes.
    """
    probes, now, vulkan_listing = Probes(_with_cpu(before.devices), monitor.settings, progress, list_only), before, None
    if probes_opencl:
        vulkan_task = threads.run_in_background(partial(vulkan.list_devices, before.devices, monitor.settings))
        probes.run()
        now, vulkan_listing = monitor.read_again(), vulkan_task.result()
    else:
        probes.skip_reason = "the OpenCL checks were skipped"
    progress("Looking for the causes")
    machine = MachineEvidence(now.devices, {device.id: device for device in before.devices}, probes, kernel_log.lines())
    card_layers, findings = [], list[Diagnosis]()
    for card in (card for card in now.cards if chosen is None or card.id in chosen):
        checks, found = _check_layers(machine, card)
        if not card.withheld_by:
            found += health.check_card(machine, card)
        if vulkan_listing:
            checks["vulkan"], finding = vulkan.check(vulkan_listing, card, now.devices)
            found += filter(None, [finding])
        card_layers.append(CardLayers(card.id, card.index, card.name, checks))
        findings += [replace(finding, devices=(card.id,)) for finding in found]
    for card in (card for card in now.cards if chosen is not None and card.id not in chosen):
        # A card that hangs its driver stops programs on the chosen cards too.
        if finding := listing.check_hang(machine, card, in_kernel=False):
            findings.append(replace(finding, devices=(card.id,)))
    shadowed = list(nvml.findings(machine))
    explained = {id for finding in shadowed for id in finding.devices}
    findings = [one for one in findings if one.code != "no-readings" or explained.isdisjoint(one.devices)]
    findings += [
        *drivers.check_machine(machine),
        *shadowed,
        *health.harmless_findings(machine),
        *_check_history(now.devices),
    ]
    if not now.cards:
        evidence = "gputui looked on the PCI bus, in NVML and in every OpenCL driver."
        findings.append(
            Diagnosis(
                "no-gpu",
                "note",
                "This machine shows no GPU.",
                evidence,
                "# If a GPU is fitted, check its seating and power, and that the VM or container is given the GPU.",
            )
        )
    unread = _list_unread(machine, [card for card in now.cards if chosen is None or card.id in chosen])
    if limit := SYSTEM.tight_limit():
        findings = [
            _downgrade_to_likely(finding, limit) if finding.code in HANG_CODES else finding for finding in findings
        ]
    findings += _recorded_diagnoses(now.cards, card_layers, findings)
    try:
        _record_faults(machine, card_layers, findings)
    except GputuiError as error:
        unread.append(f"the list of faulty cards, which is not up to date: {error}")
    reported = [
        f
        for f in merge_findings(findings)
        if chosen is None or not f.devices or chosen & set(f.devices) or f.code in HANG_CODES
    ]
    return Report(time=clock.timestamp(), cards=card_layers, findings=reported, unread=unread, unmerged=findings)


def _list_unread(machine: MachineEvidence, cards: Sequence[Device]) -> list[str]:
    """Return a phrase for each check that `gputui doctor` could not make, such as reading the kernel log."""
    unread = ["the kernel log, which this user may not read"] if machine.log is None and SYSTEM.has_device_files else []
    if machine.probes.skip_reason:
        unread.append(f"OpenCL, since {machine.probes.skip_reason}")
    elif sent_code.IS_ACTIVE:
        unread.append("whether a test kernel runs on the cards, which needs gputui installed on this host")
    for card in cards:
        if card.id in machine.probes.list_only and machine.drivers_offering(card):
            unread.append(f"whether a test kernel runs on {card.id}, which is in use or reserved")
        if fault := card.has(*UNEXPLAINED_PROBLEMS):
            unread.append(f"the sensors of {card.id}: {fault.detail}")
    return list(dict.fromkeys(unread))


def _downgrade_to_likely(finding: Diagnosis, limit: str) -> Diagnosis:
    """Mark a hang or crash finding as unconfirmed, because this process's resource `limit` may have caused it."""
    return replace(
        finding,
        confidence="likely",
        evidence=join_lines(finding.evidence, f"The doctor ran under {limit}, which may be the cause."),
    )


def _record_faults(machine: MachineEvidence, card_layers: Sequence[CardLayers], findings: Sequence[Diagnosis]) -> None:
    """Save confirmed hangs, crashes and wrong results as faults of their cards, for later commands to see.

    A card that passed the test kernel has its saved fault cleared. A card that was not tested keeps its saved fault.
    """
    found: dict[str, Fault | None] = {layers.id: None for layers in card_layers if layers.checks["kernel"] == "ok"}
    for finding in findings:
        if finding.code in RECORDED_FAULTS and (finding.severity, finding.confidence) == ("error", "confirmed"):
            code, description = RECORDED_FAULTS[finding.code]
            fault = Fault(code, f"the doctor found that it {description}", clock.timestamp())
            found |= dict.fromkeys(finding.devices, fault)
    if not sent_code.IS_ACTIVE:
        faults.record_diagnoses(found, machine.devices)


def _recorded_diagnoses(
    cards: Sequence[Device], card_layers: Sequence[CardLayers], found: Sequence[Diagnosis]
) -> list[Diagnosis]:
    """Return a finding for each card that failed an earlier run of `gputui doctor` and was not retested in this run.

    The finding is only a note if the card is hard-masked, because a hard mask is the suggested fix.
    """
    untried = {layers.id for layers in card_layers if layers.checks["kernel"] != "ok"}
    untried -= {id for finding in found if finding.code in RECORDED_FAULTS for id in finding.devices}
    summary, fix = (
        "The doctor has found a fault in this card before.",
        "# To retest the card, run `gputui doctor` when it is unmasked and nobody else is using it.",
    )
    return [
        Diagnosis(
            "past-fault",
            "note" if card.hard_masked else "error",
            summary,
            f"{card.id}: {problem.detail}.",
            fix,
            devices=(card.id,),
        )
        for card in cards
        if card.id in untried and (problem := card.has(*faults.DOCTOR_CODES))
    ]


def _check_layers(machine: MachineEvidence, card: Device) -> tuple[dict[str, LayerResult], list[Diagnosis]]:
    """Check the card in steps (layers), from the PCI bus upwards, and return each step's result and the findings.

    The first finding ends the checks, unless it is a warning and OpenCL still lists the card.
    """
    checks: dict[str, LayerResult] = dict.fromkeys(LAYERS, "skipped")
    found = []
    if card.withheld_by:
        return checks | {"pci": "ok", "driver": "ok"}, [nodes.diagnose_withheld(machine, card)]
    for layer, check in CHECKS.items():
        if layer in LINUX_LAYERS and not SYSTEM.has_device_files and card.state != "lost":
            checks[layer] = "unknown"
            continue
        if layer in OPENCL_LAYERS and machine.probes.skip_reason:
            checks[layer] = "unknown"
            continue
        if layer == "kernel" and card.id in machine.probes.list_only:
            break
        if (finding := check(machine, card)) is None:
            is_untried = layer == "kernel" and not any(
                card.id in probe.kernels for probe in machine.drivers_offering(card)
            )
            checks[layer] = "unknown" if is_untried or (layer == "driver" and card.has(*UNEXPLAINED_PROBLEMS)) else "ok"
            continue
        if card.driver is None and any(d.withheld_by for d in machine.devices) and not machine.are_all_cards_hidden:
            # A job or container that was given only some cards is not responsible for the rest.
            finding = replace(finding, severity="note")
        checks[layer] = "skipped" if finding.severity == "note" else "failed"
        if (
            finding.severity == "error"
            and not card.display
            and not machine.drivers_offering(card)
            and layer not in ("pci", "driver")
        ):
            finding = replace(finding, evidence=join_lines(finding.evidence, NO_MONITOR))
        if layer in ("pci", "driver") and finding.severity == "error" and access.in_container():
            finding = replace(
                finding, fix=join_lines("# This is a container. The fix must be made on its host.", finding.fix)
            )
        found.append(finding)
        if finding.severity != "warning" or not machine.drivers_offering(card):
            break
    return checks, found


def _check_history(devices: Sequence[Device]) -> Iterator[Diagnosis]:
    """Yield findings about unreadable fault records, cards that have gone missing, and interrupted stress tests."""
    absent, fix = [], "# Repair that file, or remove it."
    for detail in dict.fromkeys(problem.detail for card in devices if (problem := card.has("past-unknown"))):
        yield Diagnosis("past-unknown", "warning", "It is not known whether a card has failed.", sentence(detail), fix)
    try:
        absent = presence.absent_since_last_time(devices)
    except GputuiError as error:
        yield Diagnosis(
            "past-unknown", "warning", "It is not known whether a card has gone missing.", sentence(str(error)), fix
        )
    for card, day in absent:
        fix = join_lines(
            "# If the card was taken out, unplugged or switched off:",
            "gputui doctor --forget",
            "# If not:",
            hardware.RESEAT,
        )
        evidence = f"{card.name} was at {card.id} on {day}."
        yield Diagnosis(
            "gpu-lost", "error", "A card that was here last time is not on the bus.", evidence, fix, devices=(card.id,)
        )
    for ids, description in runs.describe_cut_off_runs(runs.recent()):
        fix = "# If the power failed, suspect the power supply. This test strains it most:\ngputui stress --tests pulse"
        yield Diagnosis(
            "stress-cut-off",
            "warning",
            "A stress test was cut off before it finished.",
            sentence(description),
            fix,
            devices=tuple(ids),
        )
