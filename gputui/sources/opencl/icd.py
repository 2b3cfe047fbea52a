"""Which OpenCL drivers are installed, and how to load only some of them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from gputui.sources import sysfs
from gputui.store import storage
from gputui.system import SYSTEM

VENDORS_FOLDER = "/etc/OpenCL/vendors"
LOADER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")
# A first guess at the vendors that a library serves, from its name. A probe's result overrides the guess.
NAME_HINTS = {"nvidia": ("nvidia",), "amdocl": ("amd",), "igdrcl": ("intel",), "rusticl": ("amd", "intel", "nvidia")}
NAME_HINTS |= {"mesaopencl": ("amd",)}


class Driver(NamedTuple):
    library: str | None  # None where the system keeps no list, and all drivers load together
    origin: str  # its .icd file, or the variable that names it

    @property
    def name(self) -> str:
        return os.path.basename(self.library or "OpenCL")

    @property
    def vendors(self) -> tuple[str, ...]:
        return next((vendors for hint, vendors in NAME_HINTS.items() if hint in self.name.lower()), ())

    @property
    def is_rusticl(self) -> bool:
        return "rusticl" in self.name.lower()


def installed(env: Mapping[str, str]) -> list[Driver]:
    """Return every driver that any OpenCL loader might load. Loaders differ in the variables and folders they read."""
    if not SYSTEM.has_device_files:
        return [Driver(None, "the system")]
    named = [Driver(name, "OCL_ICD_FILENAMES") for name in env.get("OCL_ICD_FILENAMES", "").split(":") if name]
    location = env.get("OCL_ICD_VENDORS") or env.get("OPENCL_VENDOR_PATH") or VENDORS_FOLDER
    if os.path.isdir(location):
        from_files = [
            _from_file(os.path.join(location, name))
            for name in sorted(sysfs.entries(location))
            if name.endswith(".icd")
        ]
    elif location.endswith(".icd"):
        from_files = [_from_file(location if "/" in location else f"{VENDORS_FOLDER}/{location}")]
    else:
        from_files = [Driver(location, "OCL_ICD_VENDORS")] if ".so" in location else []
    unique: dict[str, Driver] = {}
    for driver in from_files + named:
        unique.setdefault(driver.library or driver.origin, driver)
    return list(unique.values())


def _from_file(path: str) -> Driver:
    return Driver((sysfs.read_text(path) or "").partition("\n")[0].strip(), path)


def restricted_environment(env: Mapping[str, str], drivers: Iterable[Driver], folder: str) -> dict[str, str]:
    """Write .icd files into `folder`, and return an environment in which any loader loads only these drivers."""
    for number, driver in enumerate(drivers):
        if driver.library is None:
            return dict(env)
        storage.write_atomically(Path(folder, f"{number}.icd"), f"{driver.library}\n", flush=False)
    kept = {name: value for name, value in env.items() if name not in LOADER_VARIABLES}
    return kept | {"OCL_ICD_VENDORS": f"{folder}/"}  # ROCm's loader adds no slash of its own
