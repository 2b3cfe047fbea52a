"""Decides whether a card that looks busy is stuck, and says what its job waits for."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from gputui.base.text import count, join_truncated
from gputui.model.inspection import NcclStatus
from gputui.why import progress
from gputui.why.judgement import PEER_BYTES_PER_S, pcie_bytes_per_s
from gputui.why.observation import Observation
from gputui.why.progress import Sign
from gputui.why.signals import Signals

# A healthy kernel that runs long on few compute units looks like a stuck one. Only time tells them apart.
LIKELY_AFTER_S = 20
RANK_WAIT_S = 10  # by default, how long a rank gets to catch up before NCCL's report is believed
# Constant launches cause over 100 MB/s of PCIe traffic. Without performance counters the traffic is a short sample, in
# which another monitor's queries to the driver have read as up to 21 MB/s.
MAX_BACKGROUND_BYTES_PER_S = 50e6
MAX_POLLING_BYTES_PER_S = 300e6  # a waiting NCCL kernel polls the host's memory, at about 100 MB/s

Suspicion = Literal["ranks-disagree", "motionless", "unreadable"]  # the last: only its stack could show progress


class JobEvidence(NamedTuple):
    """What was seen of all processes of the job on a card, including those on its other cards."""

    processes: Sequence[Observation]
    spinning: Collection[int] = ()  # the PIDs on cards that are loaded without doing any work
    works_elsewhere: bool = False  # another card of the job does real work
    nccl: Sequence[NcclStatus] = ()  # the first and the latest of NCCL's answers

    @property
    def seconds(self) -> float:
        return min((process.seconds for process in self.processes), default=0)


def _has_advanced(job: JobEvidence) -> bool:
    for process in job.processes:
        sign = progress.sign_between(process.before, process.after, process.seconds, job.spinning)
        if process.has_moved or sign is Sign.STRONG:
            return True
        if sign is Sign.WEAK and progress.may_work_in_side_threads(process.samples[-1:]):
            return True
    return job.works_elsewhere or len(set(job.nccl)) > 1


def suspect(signals: Signals, job: JobEvidence) -> Suspicion | None:
    """Return why the card seems to be stuck so far, or None if anything has advanced."""
    if not (job.processes and progress.looks_spinning(signals)) or _has_advanced(job):
        return None
    # A rank on another machine may be behind because it is busy, for example with a checkpoint.
    behind = {count.pid for count in job.nccl[-1].behind} if len(job.nccl) > 1 else set()
    if behind and behind <= {process.pid for process in job.processes}:
        return "ranks-disagree"
    # Launches and exchanges show as traffic, even if the CPU is always seen on the same line.
    max_bytes_per_s = MAX_POLLING_BYTES_PER_S if job.nccl else MAX_BACKGROUND_BYTES_PER_S
    has_traffic = pcie_bytes_per_s(signals) >= max_bytes_per_s or (signals.peer_bytes_per_s or 0) >= PEER_BYTES_PER_S
    returns = {process.has_returned for process in job.processes if process.pid in job.spinning}
    if has_traffic or True in returns or not progress.spins_without_gaps(signals):
        return None
    return "unreadable" if None in returns else "motionless"


def describe_ranks(status: NcclStatus, places: dict[int, str | None]) -> str:
    """Return a clause that names the ranks that are behind. `places` has the line of each known PID."""
    behind = {one.rank: one for one in status.behind}
    if not behind:
        ahead = sorted({one.rank for one in status.counts})
        return f"the other ranks have launched fewer operations than rank {join_truncated(list(map(str, ahead)))}"
    first = next(iter(behind.values()))
    names = [
        f"rank {one.rank} (PID {one.pid}{f', at {places[one.pid]}' if places.get(one.pid) else ''})"
        for one in behind.values()
    ]
    if len({one.operation for one in status.behind}) > 1 and len(behind) > 1:
        return f"{join_truncated(names)} have called different collective operations"
    launched = count(first.launched, f"{first.operation} operation")
    verb = "have" if names[1:] else "has"
    return f"{join_truncated(names)} {verb} launched {launched}, while another rank has launched {first.most:,}"
