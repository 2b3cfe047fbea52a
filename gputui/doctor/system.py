"""Reads facts about the operating system that help to explain a card's problems."""

import glob
import os
import re
import subprocess
from contextlib import suppress

from gputui.model.device import Device
from gputui.sources import sysfs
from gputui.system import SYSTEM

TOOL_TIMEOUT_S = 3
IORESOURCE_MEM, IORESOURCE_UNSET = 0x200, 0x20000000


def _output(*command: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=TOOL_TIMEOUT_S
        ).stdout
    return ""


def linker_paths(library: str) -> list[str]:
    """Return the path of each distinct copy of the library in the dynamic linker's cache."""
    paths = re.findall(rf"{re.escape(library)} \(libc6,[^)]*\) => (.*)", _output("/sbin/ldconfig", "-p"))
    return list({os.path.realpath(path): path for path in paths}.values())


def loaders() -> list[str]:
    """Return every OpenCL loader in the dynamic linker's cache. By default, programs use the first."""
    return linker_paths("libOpenCL.so.1")


def is_jetson(card: Device) -> bool:
    marks = ("/etc/nv_tegra_release", "/dev/nvhost-ctrl-gpu", "/dev/nvgpu")
    return card.driver == "nvidia" and (card.pci_id is None or not card.bridges) and any(map(os.path.exists, marks))


def scheduler() -> str | None:
    """Return the name of the cluster scheduler that started this process, if any."""
    names = {"SLURM_JOB_ID": "Slurm", "PBS_JOBID": "PBS", "LSB_JOBID": "LSF", "SGE_JOB_SPOOL_DIR": "Grid Engine"}
    names |= {"KUBERNETES_SERVICE_HOST": "Kubernetes", "_CONDOR_SCRATCH_DIR": "HTCondor", "FLUX_JOB_ID": "Flux"}
    names |= {"OAR_JOB_ID": "OAR", "NOMAD_ALLOC_ID": "Nomad"}
    return next((name for variable, name in names.items() if variable in os.environ), None)


def blocking_argument(module: str) -> str | None:
    """Return the kernel command-line argument that keeps the module from loading, if any."""
    arguments = (sysfs.read_text("/proc/cmdline") or "").split()
    pattern = rf"nomodeset|{module}\.modeset=0|\S*blacklist=(\S*,)?{module}(,\S*)?"
    return next(
        (word for word in arguments if re.fullmatch(pattern, word) and (word, module) != ("nomodeset", "nvidia")), None
    )


def blacklisting_file(module: str) -> str | None:
    files = sorted(glob.glob("/etc/modprobe.d/*.conf"))
    pattern = re.compile(rf"^\s*blacklist\s+{module}\s*$", re.MULTILINE)
    return next((path for path in files if pattern.search(sysfs.read_text(path, 2**16) or "")), None)


def lacks_module(module: str) -> bool:
    """Return whether the module is neither loaded nor built for the running kernel.

    The result is False if the kernel's list of modules cannot be read, as in a container.
    """
    if os.path.isdir(f"{sysfs.ROOT}/module/{module}"):
        return False
    index = sysfs.read_text(f"/lib/modules/{sysfs.read_text('/proc/sys/kernel/osrelease')}/modules.dep", 2**23)
    return index is not None and not re.search(rf"/{module}(-current)?(-open)?\.ko", index)


def secure_boot() -> bool:
    variables = glob.glob(f"{sysfs.ROOT}/firmware/efi/efivars/SecureBoot-*")
    return any((sysfs.read_bytes(path) or b"").endswith(b"\x01") for path in variables)


def has_been_suspended() -> bool:
    return bool(sysfs.read_int(f"{sysfs.ROOT}/power/suspend_stats/success"))


def unassigned_bars(address: str) -> list[int]:
    """Return the numbers of the PCI device's memory BARs that have no address."""
    lines = (sysfs.read_text(f"{sysfs.ROOT}/bus/pci/devices/{address}/resource") or "").splitlines()[:6]
    bars = [[int(word, 16) for word in re.findall(r"0x([0-9a-f]+)", line)] for line in lines]
    return [
        at
        for at, bar in enumerate(bars)
        if bar[2:] and bar[2] & IORESOURCE_MEM and (not bar[0] or bar[2] & IORESOURCE_UNSET)
    ]


def lacks_fabric_manager() -> bool:
    if not sysfs.entries("/proc/driver/nvidia-nvswitch/devices"):
        return False
    names = (SYSTEM.process_title(int(pid)) or "" for pid in sysfs.entries("/proc") if pid.isdecimal())
    return not any(name.startswith("nv-fabricmanage") for name in names)
