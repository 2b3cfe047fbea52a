"""How each compute runtime counts cards, and which of them an inherited variable lets it see."""

import binascii
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from gputui.model import Device
from gputui.sources import kfd

MARKER = "GPUTUI_INHERITED"
MASK_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
)
ORDER_VARIABLES = ("CUDA_DEVICE_ORDER", "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "ZE_FLAT_DEVICE_HIERARCHY")
GOVERNED = (*MASK_VARIABLES, *ORDER_VARIABLES, "RUSTICL_ENABLE")  # the marker lists them in this order
COUNTS_BY = {
    "CUDA_VISIBLE_DEVICES": ["CUDA_DEVICE_ORDER"],
    "HIP_VISIBLE_DEVICES": ["ROCR_VISIBLE_DEVICES"],
    "GPU_DEVICE_ORDINAL": ["ROCR_VISIBLE_DEVICES"],
    "ZE_AFFINITY_MASK": ["ZE_ENABLE_PCI_ID_DEVICE_ORDER", "ZE_FLAT_DEVICE_HIERARCHY"],
}
GALLIUM_DRIVERS = {"radeonsi": ("amdgpu", "radeon"), "iris": ("i915", "xe"), "nouveau": ("nouveau",)}
Env = Mapping[str, str]


class Unit(NamedTuple):
    """What a runtime takes for one device: a card, or a partition, instance or tile of one."""

    card: Device
    name: str | None = None


def unmasked(env: Env) -> dict[str, str]:
    return {name: value for name, value in inherited(env).items() if name not in MASK_VARIABLES + ORDER_VARIABLES}


def inherited(env: Env) -> dict[str, str]:
    """The environment as it was before gputui's own settings were evaluated in it."""
    restored = dict(env)
    entries = {
        name: e.partition(":") for name, e in zip(GOVERNED, restored.pop(MARKER, "").split(","), strict=False) if e
    }
    intact = {name for name, (checksum, _, _) in entries.items() if name in env and checksum == _checksum(env[name])}
    # Indices that someone has set since count in the order that gputui's own settings give, so those stay.
    stay = {
        base for name, bases in COUNTS_BY.items() if name in env and name in entries.keys() - intact for base in bases
    }
    for name in intact - stay:
        del restored[name]
        with suppress(ValueError):
            restored |= {name: os.fsdecode(bytes.fromhex(entries[name][2]))} if entries[name][1] else {}
    return restored


def marker(variables: Env, before: Env) -> str:
    """For each variable a checksum of its new value, and its old one. Hexadecimal needs no quoting anywhere."""
    originals = {name: f":{os.fsencode(before[name]).hex()}" for name in GOVERNED if name in before}
    return ",".join(_checksum(variables[n]) + originals.get(n, "") if n in variables else "" for n in GOVERNED)


def _checksum(value: str) -> str:
    return f"{binascii.crc32(os.fsencode(value)):08x}"


def _present(devices: Sequence[Device], absent: Collection[str], *drivers: str) -> list[Device]:
    return [d for d in devices if d.driver in drivers and d.accessible and d.state != "lost" and d.id not in absent]


def _listed(units: list[Unit], text: str, on_repeat: Callable[[list[Unit]], list[Unit] | None]) -> list[Unit]:
    """CUDA's and ROCm's rule: the list orders the devices, and its first bad entry ends it."""
    kept: list[Unit] = []
    for entry in (part.strip().lower() for part in text.split(",")):
        if re.fullmatch("[0-9]{1,9}", entry):
            matches = units[int(entry) : int(entry) + 1]
        else:
            matches = [unit for unit in units if len(entry) > 4 and (unit.name or "").lower().startswith(entry)]
        if len(matches) != 1:
            break
        if not any(matches[0] is unit for unit in kept):
            kept += matches
        elif (final := on_repeat(kept)) is not None:
            return final
    return kept


def cuda_order(devices: Sequence[Device], *, by_bus: bool, absent: Collection[str] = ()) -> list[Device]:
    """CUDA's default is fastest first. NVIDIA's OpenCL shows that order; without it the power limit is the guess."""
    cards = _present(devices, absent, "nvidia")
    if by_bus or len({card.pci_id for card in cards}) <= 1:
        return cards
    seen = {card.id: entry.position for card in cards for entry in card.opencl if "CUDA" in entry.platform}
    return sorted(cards, key=lambda card: (seen.get(card.id, len(cards)), -(card.power_limit_w or 0)))


def cuda_visible(devices: Sequence[Device], env: Env) -> list[Unit]:
    cards = cuda_order(devices, by_bus=env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID")
    units = [Unit(card, card.uuid) for card in cards]
    if (text := env.get("CUDA_VISIBLE_DEVICES")) is None:
        return units
    if "MIG-" in text:
        return [Unit(card, uuid) for card in cards for uuid in card.instances if uuid.lower() in text.lower()]
    visible = _listed(units, text, lambda _: [])
    # A hard-masked card cannot be asked where it ranks, so an index counts only if it would at every rank.
    if env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" and len({card.pci_id for card in cards}) > 1:
        unranked, ranked = [u for u in units if u.card.hard_masked], [u for u in units if not u.card.hard_masked]
        for rank in range(len(ranked) + 1 if unranked else 0):
            possible = _listed(ranked[:rank] + unranked + ranked[rank:], text, lambda _: [])
            visible = [unit for unit in visible if unit in possible]
    return visible


def rocm_order(devices: Sequence[Device], absent: Collection[str] = ()) -> list[Unit]:
    """KFD's nodes that can be opened. A unit is named by its UUID only where that selects it alone."""
    cards = {card.id: card for card in _present(devices, absent, "amdgpu")}
    nodes = [node for node in kfd.nodes() if node.address in cards] if cards else []
    uuids = [node.uuid for node in nodes]
    return [
        Unit(cards[node.address], node.uuid if node.uuid and uuids.count(node.uuid) == 1 else node.render_node)
        for node in nodes
        if os.access(node.render_node, os.R_OK | os.W_OK)
    ]


def rocm_visible(devices: Sequence[Device], env: Env) -> dict[str, list[Unit]]:
    """What is left after each variable that is set. The later ones count within what ROCR's leaves."""
    units, left = rocm_order(devices), {}
    if "ROCR_VISIBLE_DEVICES" in env:
        units = left["ROCR_VISIBLE_DEVICES"] = _listed(units, env["ROCR_VISIBLE_DEVICES"], lambda kept: kept)
    # HIP falls back on CUDA's variable; where there are NVIDIA cards, it was meant for those.
    for_hip = "HIP_VISIBLE_DEVICES" in env or any(device.vendor == "nvidia" for device in devices)
    for name in ("GPU_DEVICE_ORDINAL", "HIP_VISIBLE_DEVICES" if for_hip else "CUDA_VISIBLE_DEVICES"):
        if name in env:
            left[name] = _listed(units, env[name], lambda _: None)
    return left


def legacy_amd_order(devices: Sequence[Device], absent: Collection[str] = ()) -> list[Device]:
    """Cards that fglrx, Orca or PAL serve, in the order that a probe showed."""
    offered = [(e, d) for d in devices for e in d.opencl if e.platform.startswith("AMD Accel") and d.is_card]
    in_kfd = {node.address for node in kfd.nodes()} if offered else set()
    legacy = {e.library for e, d in offered if d.id not in in_kfd or "orca" in (e.library or "")}
    ordered = sorted(((e.position, d) for e, d in offered if e.library in legacy), key=lambda pair: pair[0])
    return [device for _, device in ordered if device.id not in absent]


def legacy_amd_visible(devices: Sequence[Device], env: Env) -> list[Device]:
    units = [Unit(card) for card in legacy_amd_order(devices)]
    if "GPU_DEVICE_ORDINAL" in env:
        units = _listed(units, env["GPU_DEVICE_ORDINAL"], lambda _: None)
    return [unit.card for unit in units]


def is_integrated_intel(device: Device) -> bool:
    return device.vendor == "intel" and (device.pci_address or "").endswith(":00:02.0")


def intel_order(devices: Sequence[Device], *, by_bus: bool, absent: Collection[str] = ()) -> list[Device]:
    cards = _present(devices, absent, "i915", "xe")
    return cards if by_bus else sorted(cards, key=is_integrated_intel)


def intel_visible(devices: Sequence[Device], env: Env) -> list[Unit]:
    """A unit's name is `.TILE` where the mask picks one tile. Unlike the others, an empty mask hides nothing."""
    cards = intel_order(devices, by_bus=env.get("ZE_ENABLE_PCI_ID_DEVICE_ORDER") == "1")
    if env.get("ZE_AFFINITY_MASK", "") in ("", "default"):
        return [Unit(card) for card in cards]
    entries = re.findall(r"(?:^|,)\s*([0-9]{1,9})(\.[0-9]+)?", env["ZE_AFFINITY_MASK"])
    return [Unit(cards[int(index)], tile or None) for index, tile in entries if int(index) < len(cards)]


def rusticl_order(devices: Sequence[Device], gallium: str, absent: Collection[str] = ()) -> list[Device]:
    """By the number of the render node."""
    cards = _present(devices, absent, *GALLIUM_DRIVERS[gallium])
    minors = {d.id: min(int(n) for n in re.findall(r"renderD(\d+)", " ".join(d.nodes)) or [999]) for d in cards}
    return sorted(cards, key=lambda card: minors[card.id])


def rusticl_enabled(text: str) -> dict[str, set[int] | None]:
    """`radeonsi:0,2,iris` by driver; None stands for all of a driver's devices."""
    enabled: dict[str, set[int] | None] = {}
    indices: set[int] | None = None
    for entry in filter(None, text.split(",")):
        name, colon, index = entry.partition(":")
        if not entry.isdecimal():
            indices = enabled[name] = set() if colon else None
        if indices is not None and re.fullmatch("[0-9]{1,3}", number := index or entry):
            indices.add(int(number))
    return enabled


def hiding_variables(devices: Sequence[Device], env: Env) -> dict[str, str]:
    """For each card that the environment hides, the variable that does it."""
    hidden: dict[str, str] = {}

    def compare(name: str, everything: Sequence[Device], visible: Sequence[Device]) -> None:
        for card in {card.id for card in everything} - {card.id for card in visible}:
            hidden.setdefault(card, name)

    if any(name in env for name in MASK_VARIABLES):
        compare("CUDA_VISIBLE_DEVICES", cuda_order(devices, by_bus=True), [u.card for u in cuda_visible(devices, env)])
        for name, units in rocm_visible(devices, env).items():
            compare(name, [unit.card for unit in rocm_order(devices)], [unit.card for unit in units])
        compare("GPU_DEVICE_ORDINAL", legacy_amd_order(devices), legacy_amd_visible(devices, env))
        compare("ZE_AFFINITY_MASK", intel_order(devices, by_bus=True), [u.card for u in intel_visible(devices, env)])
    return hidden
