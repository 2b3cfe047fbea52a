"""Decides whether a card is free to use. Every screen and command uses these rules."""

import os
from collections.abc import Callable, Sequence

from gputui.base import clock, units
from gputui.base.text import join_and, join_truncated
from gputui.base.units import GIB
from gputui.model.device import Availability, Claim, Device
from gputui.model.readings import Process

UNUSABLE_STATES = ("lost", "stale", "no-driver", "passthrough", "unknown")
# Other users' and containers' processes are often invisible. A load or memory use above these thresholds reveals
# them, since neither a desktop nor the driver itself needs so much.
HEADLESS_BUSY_PERCENT, DISPLAY_BUSY_PERCENT = 20, 80
HEADLESS_BUSY_BYTES, DISPLAY_BUSY_BYTES, BUSY_MEMORY_SHARE = GIB, 2 * GIB, 0.5
FIRST_CHECKPOINT_DRIVER = 570


def availability_of(card: Device, claims: Sequence[Claim] = ()) -> Availability:
    if card.mask:
        return "masked"
    if card.hidden_by or card.withheld_by:
        return "withheld"
    if (
        card.kind == "console"
        or card.state in UNUSABLE_STATES
        or not card.accessible
        or card.compute_mode == "prohibited"
        or (card.is_split and not card.parts)
    ):
        return "unusable"
    if card.masked is None:
        return "unknown"
    if claims:
        return "reserved" if all(claim.kind == "reservation" for claim in claims) else "held"
    if card.kind == "cpu" or card.state == "asleep":
        return "free"
    if compute_processes(card) or _shows_unseen_work(card):
        return "busy"
    is_known = card.processes_readable or card.utilization_percent is not None or card.memory_used_bytes is not None
    return "free" if is_known else "unknown"


def compute_processes(card: Device) -> list[Process]:
    """Return the card's compute processes, except an idle MPS server."""
    return [process for process in card.processes if process.kind == "compute" and not _is_idle_mps_server(process)]


def _is_idle_mps_server(process: Process) -> bool:
    """Return whether the process is NVIDIA's MPS server and has no work.

    The server stays on a card after its clients exit. The driver may list a client's load and memory under the server.
    """
    is_idle = not process.utilization_percent and (process.memory_bytes or 0) < HEADLESS_BUSY_BYTES
    return is_idle and os.path.basename(process.name or "").startswith("nvidia-cuda-mps")


def users_of(card: Device) -> list[str]:
    """Return the users with a job, stress test or reservation on the card, then those who compute on it.

    The users of compute processes are sorted by GPU memory, largest first.
    """
    working = sorted(compute_processes(card), key=lambda process: -(process.memory_bytes or 0))
    return list(dict.fromkeys(filter(None, [*(claim.user for claim in card.claims), *(p.user for p in working)])))


def is_used_by_another_user(card: Device, user: str | None, *, any_claim: bool = False) -> bool:
    """Return whether anyone but `user` has a job, stress test, reservation or compute process on the card.

    With `any_claim`, also return True if `user` has a job or stress test on the card.
    """
    is_claimed = any(claim.user != user or (any_claim and claim.kind != "reservation") for claim in card.claims)
    return is_claimed or any(process.user not in (user, None) for process in compute_processes(card))


def pause_command(card: Device, process: Process) -> str | None:
    """Return the command that would move the process's memory off the card, or None if a pause would not free it."""
    major = (card.driver_version or "").partition(".")[0]
    has_calls = card.driver == "nvidia" and major.isdecimal() and int(major[:9]) >= FIRST_CHECKPOINT_DRIVER
    is_movable = process.memory_bytes and not (card.partitions or card.memory_shared or process.outside)
    return f"gputui pause {process.pid}" if has_calls and is_movable and not process.paused_since else None


def idle_s(card: Device) -> float | None:
    """Return how long all of the card's compute processes have been idle, or None if that is unknown."""
    times_s = [process.idle_s for process in compute_processes(card)]
    return min(time_s or 0 for time_s in times_s) if times_s and None not in times_s else None


def may_be_settling(card: Device) -> bool:
    """Return whether the card may look busy only because a program has just ended.

    A driver keeps reporting a program's load, memory and PID for about a second after the program exits.
    """
    return card.availability == "busy" and all(process.outside for process in compute_processes(card))


def _shows_unseen_work(card: Device) -> bool:
    """Return whether the card's load or memory use suggests a process that the driver does not list."""
    if (card.utilization_percent or 0) >= (DISPLAY_BUSY_PERCENT if card.display else HEADLESS_BUSY_PERCENT):
        return True
    return _has_memory_beyond(card, card.processes)


def has_unexplained_memory(card: Device) -> bool:
    """Return whether the card has memory in use that belongs to no listed process that is still running here."""
    running = [process for process in card.processes if not process.outside]
    return any(process.outside for process in card.processes) or _has_memory_beyond(card, running)


def _has_memory_beyond(card: Device, processes: Sequence[Process]) -> bool:
    if card.memory_used_bytes is None or card.memory_total_bytes is None or card.memory_shared:
        return False
    unexplained_bytes = card.memory_used_bytes - sum(process.memory_bytes or 0 for process in processes)
    share_bytes = BUSY_MEMORY_SHARE * card.memory_total_bytes
    if card.display:
        return unexplained_bytes >= max(share_bytes, DISPLAY_BUSY_BYTES)
    return unexplained_bytes >= min(share_bytes, HEADLESS_BUSY_BYTES)


def describe_holder(claim: Claim) -> str:
    """Describe the job, stress test or reservation that occupies a card, for example "job 7 of alice"."""
    if claim.kind == "reservation":
        return f"a reservation for {claim.user} {describe_reservation_term(claim)}"
    what = {"job": f"job {claim.job}" if claim.job else f"PID {claim.pid}", "stress": "a stress test"}
    name = what[claim.kind] + (f" of {claim.user}" if claim.user else "")
    return f"PID {claim.holder_pid}, left running by {name}" if claim.holder_pid else name


def describe_reservation_term(claim: Claim, format_time: Callable[[str], str] = clock.to_the_minute) -> str:
    """Return "until TIME", followed by the reservation's reason if it has one."""
    return f"until {format_time(claim.until or '')}" + (f" ({claim.reason})" if claim.reason else "")


def describe_reservation(claim: Claim) -> str:
    return f"reserved for {claim.user} {describe_reservation_term(claim)}"


def describe_use(card: Device) -> str | None:
    """Describe who is or may be using the card, as text to follow its name: "is held by …".

    Return None if the card is free, masked, withheld or unusable.
    """
    if card.availability == "reserved" and card.reservation:
        return f"is {describe_reservation(card.reservation)}"
    if card.availability == "held":
        holders = [
            f"another job ({describe_holder(c)})" if c.kind == "job" else describe_holder(c) for c in card.claims
        ]
        return f"is held by {join_and(holders or ['another job'])}"
    if card.availability == "unknown" and card.masked is None:
        return "may be masked, since a mask file cannot be read"
    if card.availability == "unknown":
        return "may be in use, since its processes, load and memory use cannot be read"
    if card.availability != "busy":
        return None
    if users := compute_processes(card):
        named = [f"{process.name or 'a process'} (PID {process.pid})" for process in users]
        return f"is in use by {join_truncated(named)}"
    evidence = [f"{card.utilization_percent:.0f}% load"] if card.utilization_percent else []
    evidence += [f"{units.size(card.memory_used_bytes)} of memory"] if card.memory_used_bytes else []
    return f"is in use, with {join_and(evidence)} and no visible compute process"
