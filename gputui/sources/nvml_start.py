"""Starts NVML, which takes a tenth of a second. This module imports little, so that it can run before the others."""

import os
import sys
import threading
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from gputui.process import threads
from gputui.sources import pci_state, sysfs

PROC_GPUS = "/proc/driver/nvidia/gpus"
CONTROL_NODE = "/dev/nvidiactl"
LIBRARY = "libnvidia-ml.so.1"
BINDING_ERRORS = ImportError, AttributeError, SyntaxError  # from an old or foreign module that is named pynvml
UNUSED_MODULE = "ctypes.util"
_starting = threading.Lock()
_started = False


def start() -> None:
    """Initialize NVML, once for each process. Raise NVMLError if that fails."""
    import pynvml as nvml

    global _started
    with _starting:
        if not _started:
            nvml.nvmlInit()
            _started = True


def start_in_background() -> None:
    """Start NVML in a background thread, unless a card is asleep or lost.

    Starting NVML opens every card, and only a card's own reader may decide to open a sleeping or lost one.
    """
    paths = [f"{sysfs.ROOT}/bus/pci/devices/{address}" for address in sysfs.entries(PROC_GPUS)]
    if not os.path.exists(CONTROL_NODE) or any(pci_state.is_asleep(p) or pci_state.is_off_the_bus(p) for p in paths):
        return
    import ctypes

    def try_to_start() -> None:
        """Initialize NVML through ctypes, so that pynvml can be imported meanwhile. Any later start is then quick."""
        with suppress(OSError, AttributeError):  # each reader will meet the same failure, and report it
            with _starting:
                failure = (library := ctypes.CDLL(LIBRARY)).nvmlInitWithFlags(0)
            # Getting the first handle is slow too. With several cards, their own threads do that in parallel.
            if not failure and len(paths) <= 1:
                library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(ctypes.c_void_p()))

    threads.start("starting NVML", try_to_start)
    with suppress(*BINDING_ERRORS):  # each reader will meet the same error, and report it
        _import_binding()


def _import_binding() -> None:
    """Import pynvml without ctypes.util, which it imports but never uses. That saves 6 ms and 2 MiB."""
    stand_in = ModuleType(UNUSED_MODULE)
    vars(stand_in)["find_library"] = lambda name: import_module(UNUSED_MODULE).find_library(name)
    sys.modules.setdefault(UNUSED_MODULE, stand_in)
    try:
        import pynvml  # noqa: F401
    finally:
        if sys.modules[UNUSED_MODULE] is stand_in:
            del sys.modules[UNUSED_MODULE]
