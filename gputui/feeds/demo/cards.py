"""The demo's cards, and the programs on them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gputui.base.records import replace
from gputui.base.units import GIB
from gputui.model.activity import Activity
from gputui.model.device import Device, OpenCLDevice, Vendor
from gputui.model.readings import Errors, Link, Origin
from gputui.model.series import ACTIVITY_SERIES

RUNTIMES = {
    "nvidia": ("nvidia", "580.95.05", "NVIDIA CUDA"),
    "amd": ("amdgpu", "6.14.14", "AMD Accelerated Parallel Processing"),
    "intel": ("i915", "1.6.0", "Intel(R) OpenCL Graphics"),
}


class DemoModel(NamedTuple):
    name: str
    vendor: Vendor
    pci_id: str
    memory_gib: int
    limit_w: int
    top_mhz: int
    units: int
    has_counters: bool = False


class DemoWorkload(NamedTuple):
    """The activity that a program causes for each percent of GPU load."""

    compute: float
    tensor: float
    memory: float
    pcie_bytes_per_s: float
    cpu: float


PLAIN_WORK = DemoWorkload(0.96, 0, 0.2, 2e4, 2.4)


class DemoProgram(NamedTuple):
    pid: int
    card: int
    user: str
    command: str
    origin: Origin
    started_s: float  # from the demo's own start
    memory_gib: float
    load: Callable[[float], float]  # gives the load in percent at a time in seconds
    work: DemoWorkload = PLAIN_WORK


MODELS = [
    DemoModel("NVIDIA GeForce RTX 5090", "nvidia", "10de:2b85", 32, 575, 2407, 170, has_counters=True),
    DemoModel("NVIDIA GeForce RTX 5080", "nvidia", "10de:2c02", 16, 360, 2617, 84, has_counters=True),
    DemoModel("AMD Radeon RX 7900 XTX", "amd", "1002:744c", 24, 339, 2371, 96),
    DemoModel("Intel(R) Arc(TM) A770 Graphics", "intel", "8086:56a0", 16, 190, 2400, 512),
    DemoModel("NVIDIA GeForce GTX 1070", "nvidia", "10de:1b81", 8, 150, 1683, 15),
    DemoModel("AMD Radeon RX 580", "amd", "1002:67df", 8, 155, 1340, 36),
    *[DemoModel("NVIDIA RTX A6000", "nvidia", "10de:2230", 48, 300, 1800, 84)] * 2,
]
USER = "demo"
QUEUE_CARDS = (6, 7)  # the cards that have enough memory for the demo's sweep


def wave(at_s: float, period_s: float) -> float:
    return math.sin(2 * math.pi * at_s / period_s)


def steady(percent: float) -> Callable[[float], float]:
    return lambda at_s: percent and percent + 2 * wave(at_s, 13) + wave(at_s, 5.3)


def _training(at_s: float) -> float:
    is_validating = (at_s + 20) % 80 > 66
    return (42 if is_validating else 90) + 4 * wave(at_s, 17) + 4 * wave(at_s, 5400)


def _serving(at_s: float) -> float:
    return 76 + 8 * wave(at_s, 95) + 4 * wave(at_s, 31) + 2 * wave(at_s, 16000)


def sweeping(at_s: float) -> float:
    return 35 if at_s % 24 > 20 else 88 + 5 * wave(at_s, 9)


def _rendering(at_s: float) -> float:
    return min(97, 22 + 4.5 * (at_s % 55))


TRAINING = "python train.py --config configs/vit-large.yaml --epochs 40 --batch-size 256 --output runs/vit-large-384"
TENSORS, SMALL_KERNELS = DemoWorkload(0.95, 0.6, 0.3, 3e6, 2.4), DemoWorkload(0.22, 0.02, 0.05, 2e6, 1.3)
SPINNING = DemoWorkload(0.02, 0, 0, 1e4, 1)
SWEEP_COMMAND = "python train.py --config configs/resnet50.yaml --lr {} --seed {}"
JOB_ORIGIN = Origin("systemd", "gputui.scope")
STUCK_PID, SWEEP_PID = 47310, 47968
JOBS_BY_PID = {STUCK_PID: 4, SWEEP_PID: 5}
PROGRAMS = [
    DemoProgram(41022, 0, "research", TRAINING, Origin("slurm", "48211"), -19000, 26.6, _training, TENSORS),
    DemoProgram(
        2871,
        1,
        "serving",
        "llama-server --port 8080",
        Origin("docker", "3f9c2a71be04"),
        -5e5,
        6.8,
        _serving,
        SMALL_KERNELS,
    ),
    DemoProgram(3012, 1, "serving", "python embed.py", Origin("kubernetes", "7c1e52d0"), -5e5, 2.4, steady(9)),
    DemoProgram(
        38650, 2, "studio", "blender -b scene.blend -a", Origin("systemd", "render.service"), -52000, 9.7, _rendering
    ),
    DemoProgram(
        17744, 3, "student", "python -m ipykernel_launcher", Origin("podman", "b81d44e09a6f"), -2e5, 11.2, steady(0)
    ),
    DemoProgram(40119, 5, "research", "gpuowl -prp 136279841", Origin("slurm", "48190"), -90000, 1.9, steady(96)),
    DemoProgram(SWEEP_PID, 6, USER, SWEEP_COMMAND.format("1e-3", 2), JOB_ORIGIN, -3990, 31.5, sweeping),
    DemoProgram(STUCK_PID, 7, USER, SWEEP_COMMAND.format("1e-3", 1), JOB_ORIGIN, -5430, 31.5, lambda _: 100, SPINNING),
]


def figures(model: DemoModel, load: float, recent_load: float, used_gib: float, work: DemoWorkload) -> dict[str, float]:
    """Return a simulated card's readings by series name, such as "power". The temperature follows `recent_load`."""
    temperature_c = 33 + 0.44 * work.compute * recent_load
    counted = {"work": work.compute * load, "tensor": work.tensor * load} if model.has_counters else {}
    return counted | {
        "DRAM": work.memory * load,
        "PCIe in": work.pcie_bytes_per_s * load,
        "PCIe out": work.pcie_bytes_per_s * load / 6,
        "load": load,
        "memory": (0.2 + used_gib) * GIB,
        "temperature": temperature_c,
        "power": model.limit_w * (0.08 + 0.0094 * work.compute * load),
        "clock": model.top_mhz - 3 * load if load else 300,
    }


def identity(index: int) -> Device:
    model, address = MODELS[index], f"0000:{1 + 16 * index:02x}:00.0"
    driver, _, platform = RUNTIMES[model.vendor]
    facts = {"version": "OpenCL 3.0", "max work group size": "1024", "extensions": "cl_khr_fp64 cl_khr_pci_bus_info"}
    return Device(
        index=index,
        id=address,
        pci_address=address,
        pci_id=model.pci_id,
        uuid=f"GPU-0000000{index}-5111-4111-8111-000000000000",
        name=model.name,
        vendor=model.vendor,
        driver=driver,
        nodes=(f"/dev/nvidia{index}" if driver == "nvidia" else f"/dev/dri/renderD{128 + index}",),
        numa_node=index // 3,
        bridges=(f"0000:00:{1 + index:02x}.0",),
        bridge_links={f"0000:00:{1 + index:02x}.0": Link(4, 16, 4, 16)},
        opencl=(OpenCLDevice(platform, model.name, model.units, model.top_mhz, model.memory_gib * GIB, facts=facts),),
    )


def _activity(now: dict[str, float]) -> Activity:
    known: dict[str, Any] = {key: round(now[name], 1) for name, key in ACTIVITY_SERIES.items() if name in now}
    kernel_percent = round(now["load"]) if "work" in now else None
    return Activity(kernel_percent=kernel_percent, encoder_percent=0, decoder_percent=0, **known)


def read(index: int, now: dict[str, float]) -> Device:
    model, temperature_c = MODELS[index], round(now["temperature"])
    return replace(
        identity(index),
        age_s=0,
        temperature_c=temperature_c,
        temperature_limit_c=90,
        hotspot_c=temperature_c + 9,
        hotspot_limit_c=110,
        memory_temperature_c=temperature_c + 4,
        memory_temperature_limit_c=105,
        utilization_percent=round(now["load"]),
        memory_used_bytes=round(now["memory"]),
        memory_total_bytes=model.memory_gib * GIB,
        memory_reserved_bytes=GIB // 4,
        power_w=round(now["power"], 1),
        power_limit_w=model.limit_w,
        power_default_limit_w=model.limit_w,
        core_clock_mhz=round(now["clock"]),
        memory_clock_mhz=5001,
        fan_percent=temperature_c - 12,
        fan_rpm=32 * (temperature_c - 12),
        energy_j=2e5 * model.limit_w,
        activity=_activity(now),
        driver_version=RUNTIMES[model.vendor][1],
        vbios="95.02.18.80",
        errors=Errors(0, 0, 0, 0, 0),
        link=Link(4 if now["load"] else 1, 16, 4, 16),
        processes_readable=True,
    )
