"""Builds each card's explanation: its performance bottleneck, the measurements that show it, and what to try."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

from gputui.base.records import Record, field, replace
from gputui.base.text import sentence
from gputui.model.codec import OrElse
from gputui.model.device import Device
from gputui.model.snapshot import SCHEMA
from gputui.why import judgement, wording
from gputui.why.gathering import job_key, main_process
from gputui.why.judgement import Cause, Judgement, Remark
from gputui.why.signals import Signals, Tally

MIN_READINGS = 2


class Note(NamedTuple):
    """A sentence about a card's process, and a command that shows more."""

    text: str
    command: str | None = None


class Where(NamedTuple):
    """A line of the user's own code, and the share of a process's time that was spent there."""

    pid: int
    file: str
    line: int
    function: str
    percent: float
    call: str | None = None  # the library function that the line was most often in


class Explanation(Record):
    id: str
    index: int
    name: str | None
    cause: Annotated[Cause, OrElse("unknown")]
    confidence: Literal["measured", "likely"]
    summary: str
    advice: str
    remarks: tuple[Remark, ...] = ()
    evidence: dict[str, float] = field(default_factory=dict)
    where: tuple[Where, ...] = ()  # the most frequent first
    notes: tuple[Note, ...] = ()


class Explanations(Record, kw_only=True):
    schema: int = SCHEMA
    host: str
    devices: list[Explanation]


def explain(card: Device, result: Judgement, signals: Signals) -> Explanation:
    summary, advice = wording.describe(result, signals, card.numa_node)
    confidence: Literal["measured", "likely"] = "measured" if result.is_measured else "likely"
    return Explanation(
        card.id, card.index, card.name, result.cause, confidence, summary, advice, result.remarks, signals.known()
    )


def _job_of(card: Device, pids: Collection[int] | None) -> Hashable:
    """Return a key that is equal for the cards of one job. The processes in `pids` count as one job."""
    if (process := main_process(card, pids)) is None:
        return card.id
    if pids is not None:
        return "the chosen processes"
    return job_key(process)


def _stragglers(cards: Iterable[Device], means: Mapping[str, Signals], pids: Collection[int] | None) -> set[str | None]:
    """Return the ids of the cards that keep their job's other cards waiting. The set may also contain None."""
    jobs: dict[Hashable, dict[str, Signals]] = {}
    for card in cards:
        if card.id in means:
            jobs.setdefault(_job_of(card, pids), {})[card.id] = means[card.id]
    return set(map(judgement.straggler, jobs.values()))


def explain_all(
    cards: Sequence[Device], tallies: Mapping[str, Tally], pids: Collection[int] | None = None
) -> list[Explanation]:
    """Return an explanation of each card's performance bottleneck.

    `cards` are the latest readings, and `tallies` has each card's mean measurements by card id. If `pids` is given,
    those processes are treated as one job.
    """
    enough = (card for card in cards if card.id in tallies and tallies[card.id].count >= MIN_READINGS)
    means = {card.id: tallies[card.id].means for card in enough if is_read(card)}
    stragglers, found = _stragglers(cards, means, pids), []
    for card in cards:
        if card.id not in means:
            found.append(_explain_unread(card))
            continue
        result = judgement.judge(means[card.id])
        if card.id in stragglers:
            result = result._replace(remarks=("straggler", *result.remarks))
        found.append(explain(card, result, means[card.id]))
    return found


def is_read(card: Device) -> bool:
    """Return whether the card has current readings that can be trusted."""
    return card.state == "ok" and card.fault is None and card.age_s is not None


def _explain_unread(card: Device) -> Explanation:
    if card.state == "asleep":
        return replace(explain(card, Judgement("idle", is_measured=True), Signals()), summary="The card is asleep.")
    is_only_in_opencl = bool(card.opencl) and card.driver is None and card.age_s is None
    unread = explain(card, Judgement("no-load" if is_only_in_opencl else "unread"), Signals())
    if is_read(card) or not card.problem:
        return unread
    reason = "the card's readings cannot be trusted" if card.has("sensor-fault") else "the card gives no readings"
    return replace(unread, summary=sentence(f"{reason}: {card.problem}"), advice="Run `gputui doctor`.")
