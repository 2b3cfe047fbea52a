"""CPU and memory statistics of the host and its processes, through psutil. Methods raise OSError if they fail."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import psutil

# Patterns for the Linux kernel functions in which a thread sleeps.
# The first also matches waits for swap and for free memory.
DISK_WAITS = (
    r"io_schedule|folio_wait|folio_lock|wait_on_page|_lock_page|wait_on_buffer|lock_buffer|jbd2|balance_dirty"
    r"|submit_bio|rq_qos_wait|blk_mq_get_tag|reclaim_throttle|congestion_wait|over_high"
)
NETWORK_FILE_WAITS = r"^_*(?:nfs|rpc_|fuse_|ptlrpc|request_wait_answer)"


class ProcessUsage(NamedTuple):
    cpu_s: float
    memory_bytes: int  # resident
    parent_pid: int | None = None
    core: int | None = None  # the core on which the process last ran


class ThreadTimes(NamedTuple):
    ran_s: float
    waited_s: float  # time spent runnable but waiting for a CPU
    major_faults: int = 0  # the number of pages that had to be fetched from a file or from swap
    waits_for_disk: bool = False  # at this moment; a network file system counts as a disk


@contextmanager
def _process(pid: int) -> Iterator["psutil.Process"]:
    import psutil

    try:
        yield psutil.Process(pid)
    except psutil.Error as error:
        raise OSError(str(error)) from None


class ProcessStats:
    def host_times(self) -> tuple[float, float]:
        """Return the idle time and the total time of all cores together. Both have the same, unspecified unit."""
        import psutil

        times = psutil.cpu_times()
        return times.idle, times.user + times.system + times.idle + getattr(times, "nice", 0)

    def host_memory_bytes(self) -> tuple[int, int]:
        """Return the available memory and the total memory."""
        import psutil

        memory = psutil.virtual_memory()
        return memory.available, memory.total

    def usage(self, pid: int) -> ProcessUsage:
        """Return the process's CPU time and memory, from counters that can be read even while the process hangs."""
        with _process(pid) as process:
            return ProcessUsage(sum(process.cpu_times()[:2]), process.memory_info().rss)

    def descendants_cpu_s(self, pid: int, excluded: Collection[int]) -> float | None:
        """Return the CPU time of the process's living and ended descendants, except for the `excluded` PIDs.

        Only Linux provides this cheaply enough, so other systems return None.
        """
        return None

    def ancestors(self, pid: int) -> list[int]:
        """Return the PIDs of the process's ancestors, starting with its parent, or none if the process has ended."""
        with suppress(OSError), _process(pid) as process:
            return [parent.pid for parent in process.parents()]
        return []

    def family(self, pid: int, limit: int) -> list[int]:
        """Return the PID and those of the process's descendants, up to `limit` in all. Only Linux lists descendants."""
        return [pid]

    def thread_times(self, pid: int) -> dict[int, ThreadTimes]:
        """Return how long each thread of the process and its descendants has run and waited for a CPU, by thread ID.

        Threads whose times cannot be read are left out. On systems other than Linux, the result is empty.
        """
        return {}

    def started_s(self, pid: int) -> float:
        with _process(pid) as process:
            return process.create_time()

    def user(self, pid: int) -> str:
        with _process(pid) as process:
            return process.username()

    def command(self, pid: int, max_characters: int) -> str:
        with _process(pid) as process:
            return " ".join(process.cmdline())[:max_characters]
