"""Finds the processes that keep a card's memory although its driver does not list them.

When a program dies, a worker that it forked keeps the device file open, and with it all of the program's GPU memory.
"""

from collections.abc import Sequence

from gputui.model.availability import has_unexplained_memory
from gputui.model.device import Device
from gputui.model.readings import Process
from gputui.system import SYSTEM

MAX_HOLDERS = 100
MONITORS = ("gputui", "nvidia-", "nv-", "nvtop", "nvitop", "gpustat", "btop", "dcgm", "rocm-smi", "amd-smi")
SHARED_NODES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-modeset", "/dev/kfd")


def hidden_holders(cards: Sequence[Device]) -> dict[str, list[Process]]:
    """Return, by card id, the visible processes that have a card open whose memory no listed process explains.

    A program opens every card that it can see. So the processes that a driver lists on any card are left out, and so
    are their descendants.
    """
    if not (SYSTEM.has_device_files and (unexplained := list(filter(has_unexplained_memory, cards)))):
        return {}
    from gputui.monitor.sampler.processes import ProcessDescriber
    from gputui.sources import process_activity, sysfs

    stats, listed = (
        SYSTEM.process_stats(),
        {process.pid for card in cards for process in card.all_processes},
    )
    explained = {member for pid in listed for member in stats.family(pid, MAX_HOLDERS)}
    pids: dict[str, list[int]] = {}
    for pid in (int(name) for name in sysfs.entries("/proc") if name.isdecimal() and int(name) not in explained):
        files = process_activity.open_files(pid)
        for card in unexplained:
            if any(node in files and not node.startswith(SHARED_NODES) for node in card.nodes):
                name = SYSTEM.process_title(pid) or ""
                if not name.startswith(MONITORS):
                    pids.setdefault(card.id, []).append(pid)
    wanted = sorted({pid for own in pids.values() for pid in own[:MAX_HOLDERS]})
    described = {process.pid: process for process in ProcessDescriber().describe(wanted).changed}
    return {id: [described[pid] for pid in own if pid in described] for id, own in pids.items()}
