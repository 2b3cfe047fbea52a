"""Picks cards that are free, near each other, or fastest."""

from collections.abc import Callable, Collection, Sequence
from math import inf
from typing import NamedTuple

from gputui.base import units
from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.base.text import count, join_and
from gputui.launch import claiming
from gputui.launch.request import Request
from gputui.masking.plan import Choice
from gputui.model.availability import describe_reservation, describe_use, is_used_by_another_user, may_be_settling
from gputui.model.device import Claim, Device
from gputui.store import card_files
from gputui.system import SYSTEM

LANES_PER_UNIT = {"nvidia": 128, "amd": 64, "intel": 8}  # typical; it differs between generations


class AllBusyError(GputuiError):
    """Too few cards are free now, but waiting could help."""

    def __init__(self, message: str, waits_for: str, obtainable: Sequence[str] = ()) -> None:
        """Create the error. `waits_for` is the text that follows "needs" in the output of `gputui jobs`.

        `obtainable` lists the cards that the job can have once other gputui jobs end, if those would be enough.
        """
        super().__init__(message)
        self.waits_for, self.obtainable = waits_for, tuple(obtainable)


class Obstacle(NamedTuple):
    """The reason why a card cannot be picked."""

    text: str  # follows the card's title in a message
    is_temporary: bool
    is_from_queue: bool = False  # the obstacle is a running or waiting job of the queue


class QueueState(NamedTuple):
    """The ids of cards that are affected by waiting or ended jobs, which matters when cards are picked."""

    kept: Collection[str] = ()  # kept for jobs that are ahead in the queue
    abandoned: Collection[str] = ()  # held by processes that an ended job left running
    just_left: Collection[str] = ()  # just released by a job, whose load and memory the driver may still report


NO_QUEUE = QueueState()
KEPT_FOR_EARLIER_JOB = Obstacle("is kept for a job that has waited longer", True, True)


def speeds(choice: Choice, report: Callable[[str], None]) -> dict[str, float]:
    """Return a relative speed for each card that is not in bad health, and report how the speeds were obtained.

    Benchmarks are used only if every card has one, since measured rates and estimates cannot be compared.
    """
    measured = card_files.benchmarks().by_device(choice.devices)
    choice = replace(choice, cards=[card for card in choice.cards if card.health != "bad"])
    unmeasured = [card for card in choice.cards if "fp32_flop_per_s" not in measured.get(card.id, {})]
    hint = "`gputui bench` measures the cards that are not in use"
    if not unmeasured:
        report("ranked by the FP32 rates that `gputui bench` stored")
        return {card.id: measured[card.id]["fp32_flop_per_s"] for card in choice.cards}
    if all(card.opencl and card.opencl[0].compute_units and card.opencl[0].max_clock_mhz for card in choice.cards):
        report(f"speeds are estimated from compute units and clocks; {hint}")
        return {
            card.id: LANES_PER_UNIT.get(card.vendor, 32) * (entry.compute_units or 0) * (entry.max_clock_mhz or 0)
            for card in choice.cards
            for entry in card.opencl[:1]
        }
    report(f"speeds are estimated from power limits; {hint}")
    return {card.id: card.power_limit_w or 0 for card in choice.cards}


def distance(one: Device, other: Device) -> int:
    """Return the PCIe hops between two cards, plus penalties if their NUMA nodes or their vendors differ."""
    if one.is_joined_to(other):
        return -100  # NVLink and XGMI are several times as fast as any PCIe path
    shared = len(set(one.bridges) & set(other.bridges))
    hops = len(one.bridges) + len(other.bridges) - 2 * shared if shared else 20
    return hops + 100 * (one.numa_node != other.numa_node) + 1000 * (one.vendor != other.vendor)


def nearest(cards: Sequence[Device], wanted: int) -> list[Device]:
    """Return the `wanted` cards that are closest together. On a tie, prefer the group around the earliest card."""
    groups = [sorted(cards, key=lambda card: -inf if card is seed else distance(seed, card))[:wanted] for seed in cards]
    return min(groups, key=lambda group: sum(distance(one, other) for one in group for other in group))


def _obstacle(card: Device, request: Request, *, forced: bool) -> Obstacle | None:
    if card.health == "bad":
        is_only_hot = all(problem.code == "too-hot" for problem in card.problems if problem.meaning.health == "bad")
        return Obstacle(f"is in bad health: {card.problems[0].detail}", is_only_hot)
    if unknown_faults := card.has("past-unknown"):
        return Obstacle(f"may have failed before: {unknown_faults.detail}", False)
    if card.availability == "unusable" and not (forced and card.state == "stale"):
        return Obstacle(f"is unusable ({card.problem or card.problems[0].detail})", card.state == "stale")
    if card.reservation:
        return Obstacle(f"is {describe_reservation(card.reservation)}", True)
    if not request.wants_free_cards:
        use = (
            describe_use(card)
            if request.fastest and is_used_by_another_user(card, SYSTEM.user_name(), any_claim=True)
            else None
        )
        return _in_use(card, use) if use else None
    if request.memory_bytes:
        return _sharing_obstacle(card, request.memory_bytes, request.min_free_bytes or 0)
    if request.min_free_bytes is not None and card.availability != "held":
        return _memory_obstacle(card, request.min_free_bytes)
    if (use := describe_use(card)) and not (forced and card.availability == "unknown"):
        return _in_use(card, use)
    return None


def _in_use(card: Device, use: str) -> Obstacle:
    return Obstacle(
        use, card.availability != "unknown", bool(card.claims) and all(c.kind == "job" for c in card.claims)
    )


def declared_bytes(claims: Sequence[Claim]) -> int:
    return sum(claim.memory_bytes or 0 for claim in claims)


def usable_bytes(card: Device) -> int:
    return (card.memory_total_bytes or 0) - (card.memory_reserved_bytes or 0)


def _sharing_obstacle(card: Device, share_bytes: int, min_free_bytes: int) -> Obstacle | None:
    """Return why a job with `--memory` cannot have its share of the card, or None if it can.

    Such a job shares a card only with other jobs that have declared their shares.
    """
    if card.parts or card.memory_total_bytes is None:
        return Obstacle("is split into partitions" if card.parts else "does not report its memory size", False)
    is_shared = bool(card.claims) and all(claim.memory_bytes for claim in card.claims)
    if not is_shared and (use := describe_use(card)):
        return _in_use(card, use)
    if share_bytes > usable_bytes(card):
        return Obstacle(f"has only {units.size(usable_bytes(card))} for programs", card.memory_shared)
    undeclared_bytes = usable_bytes(card) - declared_bytes(card.claims)
    free_bytes = undeclared_bytes if card.memory_free_bytes is None else card.memory_free_bytes
    if undeclared_bytes < share_bytes or free_bytes < max(share_bytes, min_free_bytes):
        return Obstacle(f"has {units.size(max(0, min(undeclared_bytes, free_bytes)))} left", True, is_shared)
    return None


def _memory_obstacle(card: Device, needed_bytes: int) -> Obstacle | None:
    """Return why the card does not meet `--min-free-memory`, or None. A busy card passes if it has enough free."""
    if card.chosen_parts:
        sizes = [card.as_partition(uuid).memory_free_bytes for uuid in card.chosen_parts]
    else:
        sizes = [card.memory_free_bytes]
    if None in sizes:
        return Obstacle("does not report its free memory", False)
    free_bytes = min(size or 0 for size in sizes)
    return Obstacle(f"has {units.size(free_bytes)} free", True) if free_bytes < needed_bytes else None


def _best(cards: list[Device], wanted: int, *, by_speed: bool) -> list[Device]:
    """Return the best `wanted` cards, preferring healthy and idle ones if there are enough."""
    idle = [card for card in cards if card.availability == "free"]
    pools = [
        [card for card in idle if card.health == "ok"],
        idle,
        [card for card in cards if card.health == "ok"],
        cards,
    ]
    pool = next(pool for pool in pools if len(pool) >= wanted)
    return pool[:wanted] if by_speed else nearest(pool, wanted)


def _fullest(cards: list[Device]) -> list[Device]:
    """Return, in a list, the best card for a `--memory` job: the fullest shared card, so that others stay free."""
    return [
        min(
            cards,
            key=lambda card: (not card.claims, card.health != "ok", usable_bytes(card) - declared_bytes(card.claims)),
        )
    ]


def _cards_needed(choice: Choice, request: Request, cards: Sequence[Device]) -> tuple[int, bool]:
    """Return the fewest cards that the request needs, and whether it takes every card that it can get."""
    if request.memory_bytes:
        return 1, False
    takes_all = request.each and not (request.count or request.fastest or (choice.named and request.wants_free_cards))
    min_count = 1 if request.fastest or takes_all else len(cards) if request.each else len(choice.named) or 1
    return request.count or min_count, takes_all


def _obstacles(choice: Choice, request: Request, cards: Sequence[Device], queue: QueueState) -> dict[str, Obstacle]:
    found = {}
    for card in cards:
        obstacle = _obstacle(card, request, forced=request.force and card.id in choice.named)
        if obstacle and card.id in queue.just_left and may_be_settling(card):
            obstacle = obstacle._replace(is_from_queue=obstacle.is_temporary)
        if obstacle and card.id in queue.abandoned:
            obstacle = obstacle._replace(is_from_queue=False)
        if obstacle := obstacle or (
            KEPT_FOR_EARLIER_JOB if card.id in queue.kept and request.wants_free_cards else None
        ):
            found[card.id] = obstacle
    return found


def pick(
    choice: Choice,
    request: Request,
    speed: dict[str, float] | None = None,
    try_lock: Callable[[Device], int | None] = claiming.try_lock,
    queue: QueueState = NO_QUEUE,
) -> tuple[Choice, list[int]]:
    """Pick the request's cards from `choice`, and return them with the file descriptors of their locks.

    This never blocks. If too few cards are available, raise AllBusyError if waiting could help, or else GputuiError.
    """
    cards = [card for card in choice.cards if card.is_card or not (request.wants_free_cards or request.fastest)]
    if speed:
        cards.sort(key=lambda card: -speed.get(card.id, 0))
    obstacles, (min_count, takes_all) = _obstacles(choice, request, cards, queue), _cards_needed(choice, request, cards)
    needed = max(request.min_free_bytes or 0, request.memory_bytes or 0)
    if needed and cards and sum((card.memory_total_bytes or needed) >= needed for card in cards) < min_count:
        sizes = join_and(map(units.size, sorted({card.memory_total_bytes or 0 for card in cards} - {0}) or [0]))
        raise GputuiError(
            f"{count(min_count, 'card')} with {units.size(needed)} of memory wanted, and too few are that large"
            f"; the cards have {sizes}"
        )
    while len(fit := [card for card in cards if card.id not in obstacles]) >= min_count:
        if not request.wants_free_cards:
            healthy_first = sorted(fit, key=lambda card: card.health == "warning")
            return _narrow(choice, fit if takes_all else healthy_first[:min_count], obstacles), []
        best = (
            _fullest(fit) if request.memory_bytes else fit if takes_all else _best(fit, min_count, by_speed=bool(speed))
        )
        picked, locks = sorted(best, key=lambda card: card.index), list[int]()
        for card in picked:  # all processes lock in index order, so one of two competitors gets all its cards
            if (lock := try_lock(card)) is None:
                obstacles[card.id] = Obstacle(claiming.describe_lock_holder(card), True, card.id in queue.just_left)
                claiming.release(locks)
                break
            locks.append(lock)
        else:
            return _narrow(choice, picked, obstacles), locks
    raise _refusal(choice, request, cards, obstacles, min_count, queue.abandoned)


def _refusal(
    choice: Choice,
    request: Request,
    cards: Sequence[Device],
    obstacles: dict[str, Obstacle],
    min_count: int,
    abandoned: Collection[str],
) -> GputuiError:
    """Return the error that explains why too few cards can be picked."""
    lines = {card.id: f"\n  {card.title} {obstacles[card.id].text}" for card in cards if card.id in obstacles}
    fit = [card.id for card in cards if card.id not in obstacles]
    if (possible := len(fit) + sum(obstacle.is_temporary for obstacle in obstacles.values())) < min_count:
        reasons = "".join(line for id, line in lines.items() if not obstacles[id].is_temporary)
        reasons += "".join(f"\n  {remark}" for remark in choice.remarks)
        usable = f"only {possible}" if possible else "none"
        return GputuiError(
            f"{count(min_count, 'card')} wanted, and {usable} can be used{':' if reasons else ''}{reasons}"
        )
    wanted = f"{units.size(request.memory_bytes)} of a card" if request.memory_bytes else count(min_count, "free card")
    message = f"{wanted} wanted, and {len(fit)} free:{''.join(lines.values())}"
    if any(d.is_card and not d.mask and d.id not in fit + list(obstacles) for d in choice.devices):
        indices = [str(card.index) for card in cards]
        is_all = min_count == len(cards) and not request.memory_bytes
        wanted = f"GPU {join_and(indices)}" if is_all else f"{wanted} among {','.join(indices)}"
    if len(obtainable := fit + [id for id, obstacle in obstacles.items() if obstacle.is_from_queue]) < min_count:
        return AllBusyError(message, f"{wanted}, behind {_describe_blocker(cards, obstacles, abandoned)}")
    is_only_behind = len(fit) + sum(obstacle is KEPT_FOR_EARLIER_JOB for obstacle in obstacles.values()) >= min_count
    return AllBusyError(message, "its turn" if is_only_behind else wanted, sorted(obtainable))


def _describe_blocker(cards: Sequence[Device], obstacles: dict[str, Obstacle], abandoned: Collection[str]) -> str:
    """Describe what keeps the cards busy: an ended job's leftover processes, a reservation or other programs."""
    if left := [card for card in cards if card.id in obstacles and card.id in abandoned]:
        pids = [f" (PID {claim.holder_pid})" for card in left for claim in card.claims if claim.holder_pid]
        return f"a process that an ended job left running{''.join(pids[:1])}"
    return "a reservation" if any(card.reservation for card in cards) else "other programs"


def _narrow(choice: Choice, picked: list[Device], obstacles: dict[str, Obstacle]) -> Choice:
    """Return `choice` with only the picked cards, and a message for each card that was unfit but not simply busy."""
    passed_over = (
        card
        for card in choice.cards
        if obstacles.get(card.id, KEPT_FOR_EARLIER_JOB) is not KEPT_FOR_EARLIER_JOB
        and card.availability not in ("busy", "held")
    )
    remarks = [f"left out {card.title}, which {obstacles[card.id].text}" for card in passed_over]
    return replace(choice, cards=picked, remarks=choice.remarks + remarks)
