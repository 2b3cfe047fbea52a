"""What can be learnt about a running program without stopping it: its Python stacks, its counters and NCCL's status."""

from typing import Literal, NamedTuple

StackError = Literal["not-python", "denied", "no-reader", "unreadable"]


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class ThreadStack(NamedTuple):
    id: int
    frames: tuple[Frame, ...]  # the outermost first


class Stacks(NamedTuple):
    """The Python stacks of one process at one time."""

    pid: int
    threads: tuple[ThreadStack, ...] = ()  # the main thread first
    error: StackError | None = None

    @property
    def main(self) -> tuple[Frame, ...]:
        return self.threads[0].frames if self.threads else ()


class Stall(NamedTuple):
    """What a program was doing when it was found to make no progress."""

    summary: str  # a clause such as "PID 4121 is at train.py:68, in torch.save", or "" if nothing is known
    stacks: tuple[Stacks, ...] = ()


class Counters(NamedTuple):
    """How much a process has done since it started. The totals include its children that have ended."""

    name: str = ""
    cpu_s: float = 0
    main_cpu_s: float = 0  # of the main thread
    io_bytes: int | None = 0  # None if this user may not read the counter
    main_io_bytes: int = 0
    main_wakeups: int = 0
    thread_count: int = 1
    is_suspended: bool = False


class Waits(NamedTuple):
    """What a process is blocked on."""

    channels: dict[int, str]  # by thread ID, the kernel function in which the thread sleeps, or "" if it runs
    ports: frozenset[int] = frozenset()  # the ports that it listens on; 0 stands for a Unix socket


class RankCount(NamedTuple):
    """How many operations of one kind a rank has launched, according to NCCL."""

    operation: str  # such as AllReduce; NCCL before 2.26 does not tell the kinds apart
    rank: int
    pid: int
    launched: int
    most: int  # the highest count of any rank


class NcclStatus(NamedTuple):
    pid: int  # the process that answered
    counts: tuple[RankCount, ...] = ()  # NCCL lists counts only where the ranks disagree

    @property
    def behind(self) -> list[RankCount]:
        return [count for count in self.counts if count.launched < count.most]
