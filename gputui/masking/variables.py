"""The variables that leave exactly the chosen cards visible to every runtime at once."""

import sys
from collections.abc import Collection, Sequence

from gputui.model import Device
from gputui.sources import runtimes
from gputui.sources.runtimes import Env

NOTHING = "-1"  # an empty value would hide nothing from Intel's runtime


def _joined(entries: Sequence[object]) -> str:
    return ",".join(map(str, entries)) or NOTHING


def variables(chosen: Sequence[Device], devices: Sequence[Device], absent: Collection[str], env: Env) -> dict[str, str]:
    """`absent` are the cards whose nodes the program will not have: the rest are numbered without them.

    Whatever `env` hides stays hidden, down to a partition or a tile.
    """
    order = {card.id: place for place, card in enumerate(chosen)}
    # Where rows come from the bus, a vendor with no card gets no variables: vLLM and others refuse stray ones.
    vendors: set[str] = (
        {d.vendor for d in devices if d.is_card} if any(d.bridges or d.nodes for d in devices) else {*SETTERS}
    )
    found: dict[str, str] = {}
    for vendor, setter in SETTERS.items():
        found |= setter(order, devices, absent, env) if vendor in vendors else {}
    if "nvidia" not in vendors and "HIP_VISIBLE_DEVICES" in found:
        found["CUDA_VISIBLE_DEVICES"] = found["HIP_VISIBLE_DEVICES"]  # on ROCm the two mean the same
    return found | _rusticl(order, devices, absent, env)


def _nvidia(order: dict[str, int], devices: Sequence[Device], absent: Collection[str], env: Env) -> dict[str, str]:
    by_bus = [card.id for card in runtimes.cuda_order(devices, by_bus=True, absent=absent)]
    units = sorted(
        (u for u in runtimes.cuda_visible(devices, env) if u.card.id in order), key=lambda u: order[u.card.id]
    )
    by_uuid = all(unit.name for unit in units)
    entries = [unit.name if by_uuid else by_bus.index(unit.card.id) for unit in units]
    return {"CUDA_VISIBLE_DEVICES": _joined(entries), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _amd(order: dict[str, int], devices: Sequence[Device], absent: Collection[str], env: Env) -> dict[str, str]:
    in_view = runtimes.rocm_order(devices, absent)
    allowed = runtimes.rocm_visible(devices, env).values()
    units = [unit for unit in in_view if unit.card.id in order and all(unit in left for left in allowed)]
    units.sort(key=lambda unit: order[unit.card.id])
    entries = [unit.name if (unit.name or "").startswith("GPU-") else in_view.index(unit) for unit in units]
    # These two count within what ROCR's variable leaves. HIP's must be set, or HIP would read CUDA's.
    found = dict.fromkeys(("HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"), _joined(range(len(units))))
    if legacy := [card.id for card in runtimes.legacy_amd_order(devices, absent)]:
        found["GPU_DEVICE_ORDINAL"] = _joined([legacy.index(id) for id in order if id in legacy])
        if sys.platform != "linux":
            return {
                "GPU_DEVICE_ORDINAL": found["GPU_DEVICE_ORDINAL"],
                "HIP_VISIBLE_DEVICES": found["GPU_DEVICE_ORDINAL"],
            }
    return {"ROCR_VISIBLE_DEVICES": _joined(entries)} | found


def _intel(order: dict[str, int], devices: Sequence[Device], absent: Collection[str], env: Env) -> dict[str, str]:
    # The runtime does not count an integrated GPU that is too old for it, so such a one must come last.
    by_bus = not any(map(runtimes.is_integrated_intel, devices))
    in_view = [card.id for card in runtimes.intel_order(devices, by_bus=by_bus, absent=absent)]
    units = [unit for unit in runtimes.intel_visible(devices, env) if unit.card.id in order]
    found = {
        "ZE_AFFINITY_MASK": _joined(list(dict.fromkeys(f"{in_view.index(u.card.id)}{u.name or ''}" for u in units))),
        "ZE_ENABLE_PCI_ID_DEVICE_ORDER": str(int(by_bus)),
    }
    return found | ({"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"} if in_view else {})


def _rusticl(order: dict[str, int], devices: Sequence[Device], absent: Collection[str], env: Env) -> dict[str, str]:
    """Rusticl ignores the others' variables. Naming a driver switches it on, so only those already on are named."""
    if "RUSTICL_ENABLE" in env:
        enabled = runtimes.rusticl_enabled(env["RUSTICL_ENABLE"])
    else:  # the distribution's default, as a probe showed it
        offered = {device.driver for device in devices if any(e.platform == "rusticl" for e in device.opencl)}
        enabled = {name: None for name, drivers in runtimes.GALLIUM_DRIVERS.items() if offered & set(drivers)}
        if not enabled:
            return {}
    entries = []
    for name, indices in enabled.items():
        if name not in runtimes.GALLIUM_DRIVERS:
            # zink reaches any card through Vulkan, in an order that cannot be known.
            if name != "zink" or all(device.id in order for device in devices if device.is_card):
                entries.append(name if indices is None else f"{name}:{_joined(sorted(indices))}")
            continue
        allowed = {
            d.id for at, d in enumerate(runtimes.rusticl_order(devices, name)) if indices is None or at in indices
        }
        in_view = runtimes.rusticl_order(devices, name, absent)
        if kept := [at for at, card in enumerate(in_view) if card.id in order and card.id in allowed]:
            entries.append(f"{name}:{_joined(kept)}")
    return {"RUSTICL_ENABLE": ",".join(entries)}


SETTERS = {"nvidia": _nvidia, "amd": _amd, "intel": _intel}
