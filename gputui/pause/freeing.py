"""Decides whether the GPU memory of a process tree can be moved into RAM, and brought back safely."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.base import units
from gputui.model.availability import has_unexplained_memory
from gputui.model.device import Device
from gputui.monitor.holders import SHARED_NODES
from gputui.process.pauses import CardUse
from gputui.sources import nccl, process_activity
from gputui.sources.ram import Headroom

# An H200 restored a process with 15 MiB to spare. Beside other programs, the margin also lets those grow a little.
MARGIN_BYTES, SHARED_MARGIN_BYTES, MAX_MARGIN_SHARE = 64 * 2**20, 512 * 2**20, 1 / 32
MIN_RAM_MARGIN_BYTES = 512 * 2**20
RANK_COUNT_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
USUAL_UVM_BYTES = 2 * 2**20  # every CUDA context maps this much of /dev/nvidia-uvm
MAPPING = re.compile(r"(?m)^([0-9a-f]+)-([0-9a-f]+) (?:\S+ +){4}(/.*)$")

SEVERAL_PROCESSES = "several of its processes use GPUs, and a restore could break the links between them"
SEVERAL_RANKS = "it may be one of several ranks, and a restore could break the links between them"
UNSUPPORTED_MEMORY = "it uses managed or shared GPU memory, which the driver cannot move"
OLD_DRIVER = "only NVIDIA's driver 570 and later can move GPU memory into RAM"
NOT_CUDA = "it does not use CUDA, and the driver cannot move the memory of OpenCL or graphics programs"
CANNOT_HOLD = (
    "gputui may not hold its threads still, and they could crash it while its memory moves. On Ubuntu, "
    "kernel.yama.ptrace_scope allows this only for jobs. `gputui pause --force PID` takes the risk"
)
WOULD_CRASH = "gputui may not hold its threads still, and one of JAX's threads would crash it while its memory moves"
UNREADABLE = "gputui cannot read what is on the card, and `gputui list` says why"
UNLISTED = "the driver does not say which memory is its own, as often happens in a container"


class Traits(NamedTuple):
    """What /proc shows of how a process uses CUDA."""

    mapped_bytes: Mapping[str, int]  # by file
    rank_count: int | None = None  # from its launcher's environment variables
    has_started_nccl: bool = False

    @property
    def uses_jax(self) -> bool:
        return any(path.endswith("/xla_cuda_plugin.so") for path in self.mapped_bytes)


def parse_mappings(maps: str) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for start, end, path in MAPPING.findall(maps):
        sizes[path] = sizes.get(path, 0) + int(end, 16) - int(start, 16)
    return sizes


def read_traits(pid: int) -> Traits:
    """Return the process's traits. This can block if the process is stuck in a driver."""
    counts = [process_activity.variable(pid, name) or "" for name in RANK_COUNT_VARIABLES]
    rank_count = max((int(one[:9]) for one in counts if one.isdecimal()), default=None)
    has_started_nccl = nccl.has_status_port(pid) or process_activity.find_thread(pid, "pt_nccl") is not None
    with suppress(OSError):
        return Traits(
            parse_mappings(Path(f"/proc/{pid}/maps").read_text(errors="replace")), rank_count, has_started_nccl
        )
    return Traits({})


def margin_bytes(card: Device, *, is_shared: bool) -> int:
    """Return how much must be free on the card, beyond the process's own memory, before a restore."""
    return min(
        SHARED_MARGIN_BYTES if is_shared else MARGIN_BYTES, round(MAX_MARGIN_SHARE * (card.memory_total_bytes or 0))
    )


def uses_of(pids: Collection[int], cards: Sequence[Device]) -> tuple[CardUse, ...]:
    listed = ((card, process) for card in cards for process in card.processes)
    return tuple(CardUse(card.id, one.pid, one.memory_bytes) for card, one in listed if one.pid in pids)


def unlisted_use(open_files: Collection[str], claimed: Collection[str], cards: Sequence[Device]) -> str | None:
    """Return why processes may have memory that no driver lists, or None. `claimed` has the ids of their cards."""
    opened = [card for card in cards if any(n in open_files and not n.startswith(SHARED_NODES) for n in card.nodes)]
    own = [*opened, *(card for card in cards if card.id in claimed)]
    if any(card.hard_masked or card.state not in ("ok", "asleep") for card in own):
        return UNREADABLE
    if any(card.state != "ok" or not card.processes_readable or has_unexplained_memory(card) for card in opened):
        return UNLISTED
    return None


def _card_obstacle(card: Device, use: CardUse) -> str | None:
    if card.driver != "nvidia":
        return "only NVIDIA's driver can move GPU memory into RAM"
    if card.memory_shared:
        return "the card's memory is the host's RAM already"
    if card.partitions:
        return "gputui does not move the memory of a MIG instance"
    if card.state != "ok":
        return UNREADABLE
    if use.memory_bytes is None or card.memory_free_bytes is None:
        return UNLISTED
    if any(one.pid == use.pid and one.kind == "graphics" for one in card.processes):
        return NOT_CUDA
    # The other programs may leave, but a desktop will not.
    leaving_bytes = sum(one.memory_bytes or 0 for one in card.processes if one.kind == "compute" and one.pid != use.pid)
    if card.memory_free_bytes + leaving_bytes < (spare_bytes := margin_bytes(card, is_shared=False)):
        return f"it fills the card, and a safe restore needs {units.size(spare_bytes)} to spare"
    return None


def obstacle(uses: Sequence[CardUse], cards: Sequence[Device], traits: Traits) -> str | None:
    """Return why the memory in `uses` must stay on the cards, or None if the driver may be asked to move it."""
    by_id, files = {card.id: card for card in cards}, traits.mapped_bytes
    if found := next(filter(None, (_card_obstacle(by_id[use.card], use) for use in uses)), None):
        return found
    if len({use.pid for use in uses}) > 1:
        return SEVERAL_PROCESSES
    may_have_peers = traits.has_started_nccl and (traits.rank_count is None or len(uses) > 1)
    if may_have_peers or (traits.rank_count or 0) > 1 or any(path.startswith("/dev/shm/nccl-") for path in files):
        return SEVERAL_RANKS
    has_managed = files.get("/dev/nvidia-uvm", 0) > USUAL_UVM_BYTES * len(uses)
    if has_managed or any(path.startswith("/dev/shm/cuda.shm.") for path in files):
        return UNSUPPORTED_MEMORY
    if any(re.search(r"/libnvidia-e?glcore\.", path) for path in files):
        return "it also uses OpenGL or Vulkan, whose memory the driver cannot move"
    return None


def ram_shortage(size_bytes: int, room: Headroom) -> str | None:
    """Return why RAM cannot take this much GPU memory, or None if it can with a margin."""
    needed_bytes = size_bytes + max(size_bytes // 20, min(size_bytes, MIN_RAM_MARGIN_BYTES))
    if room.size_bytes >= needed_bytes:
        return None
    limit = f"the memory limit of its cgroup ({room.cgroup}) leaves" if room.cgroup else "the machine has"
    return (
        f"its {units.size(size_bytes)} of GPU memory would need {units.size(needed_bytes)} of RAM, "
        f"but {limit} only {units.size(room.size_bytes)} available"
    )
