"""Lists the processes on the cards with their jobs, for `gputui ps`."""

import re
from collections.abc import Sequence

from gputui.base.records import Frozen
from gputui.model.availability import has_unexplained_memory
from gputui.model.device import Device
from gputui.model.readings import Process
from gputui.model.snapshot import SCHEMA
from gputui.monitor.holders import hidden_holders
from gputui.process import pauses, threads
from gputui.sources import process_activity
from gputui.store.claims import JOB_VARIABLE
from gputui.system import SYSTEM

ENVIRONMENT_TIMEOUT_S = 0.3
JOB_MARK = r"(\d{1,18})@"


class ProcessOnCard(Process, kw_only=True):
    gpu: str | None  # the card's id; None only for a paused process that used no card
    gpu_index: int | None
    job: int | None = None
    paused: bool = False
    listed_by_driver: bool = True  # false for a process that only has the card's device file open, or has left it


class ProcessList(Frozen, kw_only=True):
    schema: int = SCHEMA
    host: str
    processes: list[ProcessOnCard]
    notices: tuple[str, ...] = ()  # why the list may be incomplete


def _job_numbers(pids: Sequence[int], cards: Sequence[Device]) -> dict[int, int]:
    """Return the job of each process that has one, by PID.

    Any user's job is known from its claim on a card. A job that has no claim is known only to its owner and to root.
    """
    claimed = {claim.pid: claim.job for card in cards for claim in card.claims if claim.job}
    for pause in (file.value for file in pauses.of_all_users()):  # a paused job has withdrawn its claim
        if pause.supervisor and (match := re.match(JOB_MARK, pause.job or "")):
            claimed[pause.supervisor.pid] = int(match[1])
    found = {
        pid: claimed[above] for pid in pids if claimed for above in process_activity.lineage(pid) if above in claimed
    }

    def read_environments() -> None:
        for pid in pids:
            if pid not in found and (match := re.match(JOB_MARK, process_activity.variable(pid, JOB_VARIABLE) or "")):
                found[pid] = int(match[1])

    threads.start("finding jobs", read_environments).join(ENVIRONMENT_TIMEOUT_S)
    return dict(found)


def _notice(card: Device, holders: Sequence[Process]) -> str | None:
    if card.state not in ("ok", "asleep") or (card.state == "ok" and not card.processes_readable):
        return f"the processes of {card.title} are unknown" + (f": {card.problem}" if card.problem else "")
    if has_unexplained_memory(card) and not (holders or card.processes):
        return f"{card.title} has memory in use by a process that you cannot see; root may be able to"
    return None


def list_processes(cards: Sequence[Device], chosen: Sequence[Device], others: Sequence[Process] = ()) -> ProcessList:
    """Return the processes on the `chosen` ones of the machine's cards, by card and then by memory.

    `others` are paused processes that belong to no card.
    """
    holders = hidden_holders(cards)
    pairs: list[tuple[Device | None, Process]] = []
    for card in chosen:
        listed = sorted(card.processes, key=lambda one: -(one.memory_bytes or 0))
        pairs += [(card, process) for process in (*listed, *holders.get(card.id, ()), *card.paused_processes)]
    pairs += [(None, process) for process in others]
    jobs = _job_numbers(sorted({process.pid for _, process in pairs if not process.outside}), cards)
    processes = [
        ProcessOnCard(
            **vars(process),
            gpu=card.id if card else None,
            gpu_index=card.index if card else None,
            job=jobs.get(process.pid),
            paused=bool(process.paused_since) or (not process.outside and SYSTEM.is_paused(process.pid)),
            listed_by_driver=card is not None and any(process is one for one in card.processes),
        )
        for card, process in pairs
    ]
    notices = filter(None, (_notice(card, holders.get(card.id, ())) for card in chosen))
    return ProcessList(host=SYSTEM.host_name(), processes=processes, notices=tuple(notices))
