"""Lists the devices of OpenCL drivers, using a child process with a deadline."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

from gputui.base.text import printable
from gputui.model.device import Device
from gputui.process.probe import Probe
from gputui.sources.opencl import icd
from gputui.sources.opencl.messages import (
    FROM_PROBE,
    Checked,
    Checking,
    Done,
    FoundPlatform,
    KernelFailure,
    ListedAll,
    ListedDevice,
    ProbeRequest,
)

PROBE = "gputui.sources.opencl.probe"
# numpy's BLAS would start a spinning thread for each core, and pyopencl would keep a cache of its own.
QUIET_PYOPENCL = {"OPENBLAS_NUM_THREADS": "1", "PYOPENCL_NO_CACHE": "1"}


class Survey:
    """The result of querying OpenCL once in a child process: the devices listed, and any hang, crash or error."""

    def __init__(self, drivers: Sequence[icd.Driver]) -> None:
        self.drivers = tuple(drivers)  # empty: whatever the loader finds
        self.outcome: Literal["ok", "broken", "hung", "crashed"] = "hung"
        self.listed = False  # whether the probe got as far as listing every device
        self.detail = ""  # the loader's error, or how the child ended
        self.platforms: list[str] = []
        self.listed_devices: list[ListedDevice] = []
        self.checking: int | None = None  # the index of the device on which the test kernel was last started
        self.kernel_failures: dict[int, KernelFailure | None] = {}  # by device index; None is a pass
        self.output: list[str] = []
        self.elapsed_s = 0.0

    @property
    def error_message(self) -> str | None:
        names = " and ".join(driver.name for driver in self.drivers)
        verb = {"hung": "hangs", "crashed": "crashes", "broken": "does not load"}.get(self.outcome)
        return verb and f"{f'OpenCL driver {names}' if names else 'the OpenCL loader'} {verb} ({self.detail})"

    def record_message(self, message: object) -> None:
        match message:
            case FoundPlatform(name):
                self.platforms.append(name)
            case ListedDevice():
                self.listed_devices.append(message)
            case ListedAll():
                self.listed = True
            case Checking(device_index):
                self.checking = device_index
            case Checked(device_index, failure):
                self.kernel_failures[device_index] = failure
            case Done(error):
                self.outcome, self.detail = ("ok", "") if error is None else ("broken", error)


def survey(
    drivers: Sequence[icd.Driver],
    env: Mapping[str, str],
    deadline_s: float,
    *,
    wrapper: Sequence[str] = (),
    loader: str | None = None,
    facts: bool = False,
    check_from: int | None = None,
    skipped: tuple[int, ...] = (),
) -> Survey:
    """List the devices of `drivers` in a child process, and run a test kernel on them if `check_from` is given.

    The listing and each kernel get `deadline_s` apiece. If `loader` is None, pyopencl's loader is used.
    """
    import tempfile

    result = Survey(drivers)
    if any(driver.library == "" for driver in drivers):
        result.record_message(Done("its .icd file is empty or unreadable"))
        return result
    with tempfile.TemporaryDirectory(prefix="gputui-icd-", ignore_cleanup_errors=True) as folder:
        env = icd.restricted_environment(env, drivers, folder) if drivers else dict(env)
        if check_from is None:  # PoCL leaves an empty file in its cache each time that it is loaded
            env |= {"POCL_CACHE_DIR": folder}
        with Probe(PROBE, FROM_PROBE, env | QUIET_PYOPENCL, wrapper) as probe:
            probe.child.send(
                ProbeRequest(drivers[0].library if len(drivers) == 1 else None, loader, facts, check_from, skipped)
            )
            began_at = step_began_at = probe.now()
            try:
                while result.outcome == "hung":
                    if (message := probe.next_message(step_began_at, deadline_s)) is None:
                        result.outcome, result.detail = "crashed", probe.child.exit_reason
                    result.record_message(message)
                    if isinstance(message, ListedAll | Checking):
                        step_began_at = probe.now()
                    if isinstance(message, ListedAll):
                        result.elapsed_s = probe.now() - began_at
            except TimeoutError:
                result.detail = f"no answer in {deadline_s:g} s"
    result.output = [printable(line[:300]) for line in list(probe.child.output)[-5:]]
    return result


def owners(listed_devices: Sequence[ListedDevice], devices: Sequence[Device]) -> list[Device | None]:
    """Return the entry of `devices` that matches each device that OpenCL listed, or None where there is no match."""
    found: list[Device | None] = []
    for listed_device in listed_devices:
        candidates = _candidates(listed_device, devices)
        if len(candidates) > 1:  # the same address in two PCI domains; ROCm lists such cards in KFD's order
            from gputui.sources import kfd

            taken = {
                d.id for s, d in zip(listed_devices, found, strict=False) if d and s.platform == listed_device.platform
            }
            order = {node.address: at for at, node in enumerate(kfd.nodes()) if os.path.exists(node.render_node)}
            candidates = sorted((d for d in candidates if d.id not in taken), key=lambda d: order.get(d.id, len(order)))
        found.append(candidates[0] if candidates else None)
    return found


def _candidates(listed_device: ListedDevice, devices: Sequence[Device]) -> list[Device]:
    if listed_device.kind == "cpu":
        return [device for device in devices if device.kind == "cpu"]
    cards = [device for device in devices if device.kind != "cpu"]
    if listed_device.uuid and (same := [d for d in cards if (d.uuid or "")[4:].replace("-", "") == listed_device.uuid]):
        return same
    if listed_device.address and (
        same := [d for d in cards for p in d.partitions if f":{p.pci_address}".endswith(f":{listed_device.address}")]
    ):
        return same
    own = [device for device in cards if device.vendor == listed_device.vendor]
    if listed_device.address:
        for address in (
            listed_device.address,
            f"{listed_device.address[:-1]}0",
        ):  # a partition is numbered as a function
            pool = cards if address.count(":") == 2 else own
            if same := [d for d in pool if f":{d.pci_address}".endswith(f":{address}")]:
                return same
        return []
    named = [device for device in own if device.pci_address is None and device.name == listed_device.name]
    bound = [device for device in own if device.pci_address and device.driver and device.is_card]
    return named or (bound if len(bound) == 1 else [])
