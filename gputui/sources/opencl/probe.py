"""A child process that lists OpenCL devices. It reports each step, so that its parent knows where it hung."""

import ctypes
import os
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

from gputui.base.records import replace
from gputui.process import sent_code, wire
from gputui.sources.opencl.messages import (
    Checked,
    Checking,
    Done,
    FoundPlatform,
    KernelFailure,
    ListedAll,
    ProbeRequest,
)
from gputui.sources.opencl.raw import Loader
from gputui.system import SYSTEM

CHECK_ITEMS = 256


def _facts(device: Any) -> dict[str, str]:
    import pyopencl as cl

    facts = {"platform version": device.platform.version}
    vendor_suffixes = {"_NV": "cl_nv_", "_AMD": "cl_amd_", "_INTEL": "cl_intel_", "_QCOM": "cl_qcom_"}
    unsupported_suffixes = tuple(
        suffix for suffix, prefix in vendor_suffixes.items() if prefix not in device.extensions
    )
    for query in dir(cl.device_info):
        if query.isupper() and not query.endswith(unsupported_suffixes):
            with suppress(Exception):  # every driver refuses some queries, with errors of many types
                value = device.get_info(getattr(cl.device_info, query))
                if isinstance(value, str | int) or (value and all(isinstance(item, int) for item in value)):
                    facts[query.lower().replace("_", " ")] = value
    return {name: str(value).strip() for name, value in facts.items() if value != ""}


def _kernel_failure(device: Any) -> KernelFailure | None:
    """Run a small kernel whose results are known. Return how it failed, or None if it passed."""
    import numpy as np
    import pyopencl as cl

    try:
        context = cl.Context([device])
        queue = cl.CommandQueue(context)
        with open(os.path.join(os.path.dirname(__file__), "check.cl")) as source:
            program = cl.Program(context, source.read()).build(cache_dir=False)
        results = np.full(CHECK_ITEMS, np.nan, np.float32)
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=results)
        program.check(queue, results.shape, None, buffer)
        cl.enqueue_copy(queue, results, buffer)
    except cl.Error as error:
        return KernelFailure(str(error).strip().splitlines()[0])
    wrong = np.count_nonzero(results != np.arange(CHECK_ITEMS) ** 2 + 7)
    return KernelFailure(f"{wrong} of {CHECK_ITEMS} results were wrong", gave_wrong_results=True) if wrong else None


def _list(request: ProbeRequest) -> None:
    library = request.loader or (SYSTEM.opencl_loader if sent_code.IS_ACTIVE else None)  # sent code has no pyopencl
    loader = Loader(library) if library else Loader.from_pyopencl()
    platforms = loader.platforms()
    if not platforms and request.library:
        ctypes.CDLL(request.library)  # loaders silently skip a broken library; loading it here raises the reason
    handles = []
    for platform_index, platform in enumerate(platforms):
        wire.send(FoundPlatform(name := loader.platform_name(platform)))
        for position, handle in enumerate(loader.devices(platform)):
            listed = loader.listed_device(handle, name, platform_index, position)
            entry = loader.entry(handle, listed, request.library)
            if request.wants_facts:
                entry = replace(entry, facts=_facts(_pyopencl_device(handle)))
            wire.send(listed._replace(entry=entry))
            handles.append((handle, listed.kind))
    wire.send(ListedAll())
    for device_index, (handle, kind) in enumerate(handles):
        if (
            request.check_from is not None
            and device_index >= request.check_from
            and kind != "cpu"
            and device_index not in request.skipped
        ):
            import_module("pyopencl")  # before the kernel's deadline starts, so a slow disk is not blamed on the card
            wire.send(Checking(device_index))
            wire.send(Checked(device_index, _kernel_failure(_pyopencl_device(handle))))


def _pyopencl_device(handle: int) -> Any:
    import pyopencl as cl

    return cl.Device.from_int_ptr(handle)


def main() -> None:
    SYSTEM.die_with_parent()
    SYSTEM.name_process("gputui-probe")
    warnings.simplefilter("ignore")
    try:
        _list(wire.first_message(ProbeRequest))
        wire.send(Done())
    except Exception as error:  # reported as an error, because a crash would be blamed on a card
        wire.send(Done(str(error)))
    os._exit(0)  # drivers also hang and crash while unloading
