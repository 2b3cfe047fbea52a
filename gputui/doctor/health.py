"""Turns the problems of a working card into findings with fixes, and explains oddities that are harmless."""

from collections.abc import Iterator

from gputui.base.text import join_and
from gputui.doctor import quarantines
from gputui.doctor.evidence import MachineEvidence
from gputui.doctor.findings import IF_UNINTENDED, REBOOT, Diagnosis, join_lines
from gputui.doctor.hardware import RESEAT, reset_steps
from gputui.doctor.listing import check_nvidia_modes
from gputui.model import link
from gputui.model.device import Device
from gputui.model.health import FULL_SPEED_LEVELS
from gputui.model.problem import Code, Severity
from gputui.model.readings import ERROR_COUNTERS

SLOW_START_S = 2
LINK_FIX = "# Reseat the card, change its riser, and check how the firmware shares lanes. An x1 riser may be intended."


def check_card(machine: MachineEvidence, card: Device) -> Iterator[Diagnosis]:
    if card.state == "ok" and not card.hard_masked:
        for check in (
            _check_sensors,
            _check_link,
            _check_fabric,
            _check_throttling,
            _check_memory,
            _check_start_time,
            _check_modes,
        ):
            yield from check(machine, card)
    if is_off := card.has("quarantine-off"):
        yield quarantines.diagnose(card, is_off)
    if card.mask and not card.mask.hard:
        yield Diagnosis(
            "masked",
            "note",
            "The card is masked, so `gputui run` hides it.",
            f"{card.id}: {card.mask.reason or 'no reason was given'}.",
            f"sudo gputui unmask --system {card.id}" if card.mask.scope == "system" else f"gputui unmask {card.id}",
        )
    if evidence := _problem_details(card, "stress-failed"):
        tests = f" --tests {card.last_stress.test}" if card.last_stress and card.last_stress.test else ""
        fix = join_lines(
            f"gputui stress -g {card.id}{tests}", "# Or, if the card has been repaired:", f"gputui clear {card.id}"
        )
        yield Diagnosis(
            "stress-failed",
            "error",
            "The card has failed a stress test, and not passed that test since.",
            evidence,
            fix,
        )
    retest = join_lines("# If this test passes, the fault is cleared for every user:", f"gputui stress -g {card.id}")
    if card.state != "lost" and (evidence := _problem_details(card, "xid")):  # `gpu-lost` quotes the Xid of a lost card
        remedy = "# Follow the remedy above. A reboot clears the fault. If you only reset the card, test it afterwards."
        yield Diagnosis("xid", "error", "The card's driver has reported a fault.", evidence, join_lines(remedy, retest))
    if evidence := _problem_details(card, "reset-failed"):
        yield Diagnosis("gpu-reset", "error", "The card hung, and its driver could not reset it.", evidence, REBOOT)
    if evidence := _problem_details(card, "gpu-reset"):
        summary = "The card hung, and its driver had to reset it. A faulty program can also cause that."
        yield Diagnosis("gpu-reset", "warning", summary, evidence, retest)


def _problem_details(card: Device, *codes: Code) -> str:
    """Return a line of evidence for each of the card's problems that has one of the codes."""
    return join_lines(*(f"{card.id}: {problem.detail}." for problem in card.problems if problem.code in codes))


def _error_growth(machine: MachineEvidence, card: Device) -> dict[str, int]:
    """Return how much each of the card's error counters has risen since this diagnosis began."""
    return card.errors.growth_since(machine.earlier.get(card.id, card).errors)


def _check_sensors(machine: MachineEvidence, card: Device) -> Iterator[Diagnosis]:
    is_silent = card.driver == "amdgpu" and card.main_temperature[0] is None and card.temperature_limit_c
    if card.has("sensor-fault") or is_silent:
        summary = "The card's sensor readings are impossible or missing, as after a GPU hang or with a bad riser."
        evidence = _problem_details(card, "sensor-fault") or f"{card.id}: no temperature can be read."
        yield Diagnosis(
            "sensor-fault", "warning", summary, evidence, join_lines(REBOOT, "# If the problem comes back:", RESEAT)
        )
    elif evidence := _problem_details(card, "inforom-corrupt"):
        fix = join_lines(REBOOT, "# If the problem comes back, the card's maker must rewrite its InfoROM.")
        yield Diagnosis("inforom-corrupt", "warning", "The card's own record of its errors is damaged.", evidence, fix)
    elif fault := card.has("no-nvml"):
        yield Diagnosis(
            "no-readings",
            "warning",
            "NVML is not usable, so there are no readings.",
            f"{fault.detail}.",
            "# Install the driver's libnvidia-ml; in a container, add the `utility` capability.",
        )


def _check_link(machine: MachineEvidence, card: Device) -> Iterator[Diagnosis]:
    # The doctor's own small kernel does not count as load, so the card must also have been busy before the probes.
    is_busy = link.is_busy(card) and link.is_busy(machine.earlier.get(card.id, card))
    under_load = f"gputui stress -g {card.id} --tests pcie --duration 10"
    match link.shortfall(card.link, card.vendor, is_loaded=is_busy):
        case "narrow":
            summary, evidence = (
                "The card's PCIe link is narrower than it could be.",
                _problem_details(card, "link-narrow"),
            )
            fix = join_lines(LINK_FIX, "# This reads the link under load:", under_load)
            yield Diagnosis("link-narrow", "warning", summary, evidence, fix, "confirmed" if is_busy else "likely")
        case "slow":
            yield Diagnosis(
                "link-slow",
                "warning",
                "The card's PCIe link is slow under load.",
                _problem_details(card, "link-slow"),
                LINK_FIX,
            )
        case "resting":
            now = card.link
            evidence = (
                f"{card.id} runs at generation {now.generation} x{now.width}, of {now.max_generation} x{now.max_width}."
            )
            summary = "The card's PCIe link has slowed down to save power. That is normal at idle."
            yield Diagnosis(
                "link-idle",
                "note",
                summary,
                evidence,
                join_lines("# To check the link under load:", under_load),
                "likely",
            )
    rising = (name for name in _error_growth(machine, card) if name.startswith("pcie"))
    if evidence := join_lines(
        _problem_details(card, "link-errors"), *(f"{card.id}: its {ERROR_COUNTERS[n]} are rising." for n in rising)
    ):
        yield Diagnosis("link-errors", "warning", "The card's PCIe link has transmission errors.", evidence, LINK_FIX)


def _check_fabric(machine: MachineEvidence, card: Device) -> Iterator[Diagnosis]:
    if evidence := _problem_details(card, "fabric-down"):
        fix = join_lines("# Check that the fabric manager runs, or reseat the bridge. If the links stay down:", REBOOT)
        yield Diagnosis("fabric-down", "warning", "Some of the card's links to other cards are down.", evidence, fix)
    if evidence := _problem_details(card, "fabric-errors"):
        fix = "# Reseat the card or its bridge. If the errors go on rising, have the card replaced."
        yield Diagnosis(
            "fabric-errors", "warning", "The card's links to other cards have transmission errors.", evidence, fix
        )


def _check_throttling(machine: MachineEvidence, card: Device) -> Iterator[Diagnosis]:
    if evidence := _problem_details(card, "too-hot", "thermal-throttle", "slowdown", "fan-stopped"):
        summary = "The card is slowed by heat or by its power supply."
        severity: Severity = "error" if card.has("too-hot") else "warning"
        yield Diagnosis("throttling", severity, summary, evidence, "# Check the card's airflow, fans and power leads.")
    if evidence := _problem_details(card, "power-limit"):
        default_w = round(card.power_default_limit_w or 0)
        cap = f"echo {default_w}000000 | sudo tee /sys/bus/pci/devices/{card.id}/hwmon/hwmon*/power1_cap"
        fix = join_lines(
            IF_UNINTENDED,
            f"sudo nvidia-smi -i {card.id} -pl {default_w}" if card.driver == "nvidia" else cap,
        )
        yield Diagnosis("throttling", "warning", "The card's power limit has been lowered.", evidence, fix)
    if (level := card.performance_level) not in (*FULL_SPEED_LEVELS, "manual"):  # manual clocks may be high
        fix = join_lines(
            IF_UNINTENDED, f"echo auto | sudo tee /sys/bus/pci/devices/{card.id}/power_dpm_force_performance_level"
        )
        yield Diagnosis(
            "throttling",
            "warning",
            "The card's clocks are pinned low.",
            f"{card.id} has the performance level {level}.",
            fix,
        )


def _check_memory(machine: MachineEvidence, card: Device) -> Iterator[Diagnosis]:
    rising = (
        f"{card.id}: its corrected memory errors are rising."
        if "ecc_corrected" in _error_growth(machine, card)
        else None
    )
    if evidence := join_lines(
        _problem_details(card, "memory-failing", "remap-failed", "remap-pending", "memory-worn"), rising
    ):
        fix = join_lines(
            "# Remove any overclock, and reboot to retire bad memory. Replace the card if this test finds errors:",
            f"gputui stress -g {card.id} --tests memory --duration 10m",
        )
        severity: Severity = "error" if card.has("memory-failing", "remap-failed") else "warning"
        yield Diagnosis("memory-failing", severity, "The card's memory is failing.", evidence, fix)
    if evidence := _problem_details(card, "reset-advised"):
        fix = REBOOT if card.memory_health.recovery == "reboot" else reset_steps(card)
        yield Diagnosis(
            "reset-advised",
            "error",
            "The driver says that the card needs a reset or a reboot before further use.",
            evidence,
            fix,
        )


def _check_start_time(machine: MachineEvidence, card: Device) -> Iterator[Diagnosis]:
    slow_probes = [probe for probe in machine.drivers_offering(card) if probe.started_slowly]
    if card.persistence_mode is False and not card.display:
        start_s = max((probe.alone.elapsed_s for probe in machine.drivers_offering(card)), default=0)
        evidence = f"Persistence mode is off. OpenCL took {'too long' if slow_probes else f'{start_s:.1f} s'} to start."
        summary = "Without persistence mode every program must start the card afresh. That is slow, but not a hang."
        yield Diagnosis(
            "slow-start",
            "warning" if slow_probes or start_s > SLOW_START_S else "note",
            summary,
            evidence,
            "sudo systemctl enable --now nvidia-persistenced",
        )
    elif slow_probes:
        evidence = (
            f"{slow_probes[0].driver.name} gave {slow_probes[0].alone.detail} at first, and answered when given longer."
        )
        yield Diagnosis(
            "slow-start",
            "warning",
            "The card's OpenCL driver is slow to start, but does not hang.",
            evidence,
            "# Raise timeouts.probe in gputui's config.",
        )


def _check_modes(machine: MachineEvidence, card: Device) -> Iterator[Diagnosis]:
    if finding := check_nvidia_modes(card):
        yield finding


def harmless_findings(machine: MachineEvidence) -> Iterator[Diagnosis]:
    """Yield notes on devices that several OpenCL platforms list, and on cards that cannot share buffers with OpenGL."""
    platforms: dict[str, list[str]] = {}
    for probe in machine.probes.drivers:
        cpus = {entry.platform for entry in probe.alone.listed_devices if entry.kind == "cpu"}
        for id in probe.offered - {"cpu"}:
            platforms.setdefault(id, []).extend(probe.alone.platforms[:1] or [probe.driver.name])
        platforms.setdefault("cpu", []).extend(f"{name} ({probe.driver.name})" for name in cpus)
    for id, names in platforms.items():
        if len(names) > 1:
            subject = "The CPU" if id == "cpu" else "One card"
            summary = f"{subject} is listed under several OpenCL platforms. It is still one device."
            yield Diagnosis(
                "duplicate-platform",
                "note",
                summary,
                f"{id}: {join_and(names)}.",
                "# Nothing is wrong; use the device through only one of the platforms.",
                devices=(id,),
            )
    screens = [device for device in machine.devices if device.display and device.is_card]
    other_vendor_ids = [
        d.id
        for d in machine.devices
        if screens and machine.drivers_offering(d) and d.is_card and all(d.vendor != s.vendor for s in screens)
    ]
    if other_vendor_ids:
        summary = "The display is on another vendor's card, so OpenGL interop fails on these cards. Compute works."
        evidence = f"{join_and(screen.title for screen in screens)} drives the display."
        yield Diagnosis(
            "display-elsewhere",
            "note",
            summary,
            evidence,
            "# For OpenGL interop use the display's card:\ngputui run -g display -- PROGRAM",
            devices=tuple(other_vendor_ids),
        )
