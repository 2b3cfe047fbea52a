"""Decides whether a program makes progress. A false alarm is worse than a miss, so any doubt counts as progress."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum

from gputui.model.inspection import Counters, Stacks, Waits
from gputui.system.process_stats import DISK_WAITS, NETWORK_FILE_WAITS
from gputui.why import frames
from gputui.why.judgement import power_share
from gputui.why.signals import Signals

GAPLESS_PERCENT = 99  # for a kernel that never ends, NVIDIA's driver reports 99 or 100 at random
NO_MEMORY_PERCENT, NO_ARITHMETIC_PERCENT = 1, 0.3  # four blocks of real arithmetic read 0.7
POLLING_ARITHMETIC_SHARE = 0.05  # of the active compute units' time; real arithmetic on few units takes over 0.2
SPINNING_POWER_SHARE, RESTING_POWER_SHARE = 0.33, 0.1  # the second applies if the memory traffic is unknown

BUSY_CPU_SHARE, MAIN_CPU_SHARE = 0.1, 0.03  # of a core; a loop that sleeps and polls stays below these
BULK_BYTES_PER_S = 100_000  # far more than a heartbeat or a metrics logger moves
# These processes run beside a job, and go on working while it hangs.
BYSTANDERS = re.compile(r"wandb|gpu_stats|nvidia-smi|rocm-smi|amd-smi|tensorboard|gputui")
FILTERS = ("cat", "tee", "grep", "sed", "awk", "gawk", "mawk", "ts", "tr", "cut")  # they pass a heartbeat on too
DAEMON_CLIENTS = ("docker", "docker-compose", "nerdctl", "ctr")  # their work is done by processes that are not theirs
LAUNCHERS = re.compile(r"mpirun|mpiexec|orte|prte|srun|hydra")  # they listen for their own ranks, and are no servers

WAITS = {
    r"futex": "waits for a lock or for another thread",
    r"pipe_read|pipe_wait": "waits for input from a pipe",
    r"pipe_write": "waits for the reader of a full pipe",
    r"nanosleep": "sleeps",
    r"do_wait|kernel_wait": "waits for a child process",
    r"accept": "waits for a connection",
    r"poll|select": "waits for a socket or a pipe",
    r"sk_wait|skb_wait|unix_stream|wait_woken|tty_read": "waits for input from a socket or a terminal",
    NETWORK_FILE_WAITS: "waits for a network file system",
    DISK_WAITS: "waits for a disk",
    r"lock_inode|fcntl_setlk": "waits for a file lock",
    r"signal_stop|ptrace_stop": "is suspended",
    r"^(?:os_|nv|uvm_|kfd_|amdgpu|i915_|xe_|dma_fence)": "waits for the GPU's driver",
}
REQUEST_WAITS = re.compile(r"accept|poll|select|skb_wait")
SERVING_FUNCTIONS = ("accept", "serve_forever", "run_forever", "wait_for_termination")
# These libraries listen on a socket for their own purposes, inside programs that are not servers.
NOT_SERVERS = re.compile(r"(?:torch|multiprocessing|wandb|prometheus_client|debugpy|tensorboard|ray)\b")


class Sign(IntEnum):
    """How strongly a program's counters show progress."""

    NONE = 0
    WAKEUP = 1  # a main thread woke up, which it also does when it polls
    WEAK = 2  # only a side thread or a filter such as `tee` moved a few bytes, which may be a heartbeat
    STRONG = 3


def looks_spinning(signals: Signals) -> bool:
    """Return whether the card is fully loaded, but neither computes nor moves memory."""
    memory = signals.memory_time_percent if signals.memory_percent is None else signals.memory_percent
    if (signals.load_percent or 0) < 95 or (memory or 0) > NO_MEMORY_PERCENT:
        return False
    arithmetic, power = max(signals.arithmetic_percent or 0, signals.tensor_percent or 0), power_share(signals)
    if arithmetic >= max(NO_ARITHMETIC_PERCENT, POLLING_ARITHMETIC_SHARE * (signals.compute_percent or 0)):
        return False
    return power is not None and power < (RESTING_POWER_SHARE if memory is None else SPINNING_POWER_SHARE)


def spins_without_gaps(signals: Signals) -> bool:
    """Return whether kernels that do no measurable work occupy the card all the time. It may be one kernel or many."""
    return looks_spinning(signals) and (signals.load_percent or 0) >= GAPLESS_PERCENT


def sign_between(
    before: Mapping[int, Counters], after: Mapping[int, Counters], seconds: float, spinning: Collection[int] = ()
) -> Sign:
    """Compare the counters of a program's processes, by PID, over a period.

    The CPU use of the `spinning` processes is ignored, since waiting for a kernel keeps a core busy.
    """
    own = {pid: now for pid, now in after.items() if not BYSTANDERS.match(now.name)}
    if all(now.io_bytes is None for now in own.values()) or any(now.is_suspended for now in own.values()):
        return Sign.STRONG
    if any(now.name in DAEMON_CLIENTS for now in own.values()):
        return Sign.STRONG
    sign, cpu_s, io_bytes = Sign.NONE, 0.0, 0
    for pid, now in own.items():
        earlier = before.get(pid, Counters())
        moved_bytes = max(0, (now.io_bytes or 0) - (earlier.io_bytes or 0))
        is_main = now.main_io_bytes != earlier.main_io_bytes or now.thread_count == 1
        if now.main_wakeups != earlier.main_wakeups and not (now.name in FILTERS or LAUNCHERS.match(now.name)):
            sign = max(sign, Sign.WAKEUP)
        if moved_bytes:
            sign = max(sign, Sign.STRONG if is_main and now.name not in FILTERS else Sign.WEAK)
        if pid not in spinning:
            cpu_s += max(0, now.cpu_s - earlier.cpu_s)
            sign = Sign.STRONG if now.main_cpu_s - earlier.main_cpu_s >= MAIN_CPU_SHARE * seconds else sign
        io_bytes += moved_bytes
    return Sign.STRONG if cpu_s >= BUSY_CPU_SHARE * seconds or io_bytes >= BULK_BYTES_PER_S * seconds else sign


def may_work_in_side_threads(stacks: Sequence[Stacks]) -> bool:
    """Return whether a weak sign counts as progress, because the main thread may have handed its work to others."""
    return not stacks or any(one.error or frames.main_task(one) == "waiting-for-workers" for one in stacks)


def is_receiving(stacks: Stacks, waits: Waits) -> bool:
    """Return whether the main thread reads from a socket. The kernel does not count those bytes as I/O."""
    is_in_socket_code = bool(stacks.main) and frames.module_of(stacks.main[-1]) in ("socket", "ssl")
    return is_in_socket_code or bool(re.search("sk_wait|wait_woken|unix_stream", waits.channels.get(stacks.pid, "")))


def thread_waiting_for_card(stacks: Stacks, channels: Mapping[int, str]) -> int | None:
    """Return the thread that would move on if a kernel ended, or None if it polls, and so runs code in any case."""
    id, own = stacks.pid, stacks.main
    if frames.main_task(stacks) == "waiting-for-workers":
        running = (thread for thread in stacks.threads[1:] if channels.get(thread.id) == "")
        id, own = next((thread for thread in running if frames.place_of(thread.frames)), (id, own))
    is_polling = own and frames.POLLING_MODULES.match(frames.module_of(own[-1]) or "")
    return None if is_polling or "nanosleep" in channels.get(id, "") else id


def is_serving(stacks: Stacks, waits: Waits) -> bool:
    """Return whether the process listens on a socket and has a thread that waits for requests."""
    if not waits.ports:
        return False
    if stacks.error:
        return any(map(REQUEST_WAITS.search, waits.channels.values()))
    for thread in stacks.threads:
        if not any(NOT_SERVERS.match(frames.module_of(frame) or "") for frame in thread.frames):
            is_in_a_server = any(frame.function in SERVING_FUNCTIONS for frame in thread.frames)
            if is_in_a_server or REQUEST_WAITS.search(waits.channels.get(thread.id, "")):
                return True
    return False


def describe_wait(channel: str) -> str | None:
    """Say what a thread waits for, given the kernel function that it sleeps in. Return None for a running thread."""
    meaning = next((text for pattern, text in WAITS.items() if re.search(pattern, channel)), "waits in the kernel")
    return f"{meaning} ({channel})" if channel else None
