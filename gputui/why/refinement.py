"""Improves a card's explanation with what was seen of its processes: their lines, their waits and their progress."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from gputui.base import units
from gputui.base.records import replace
from gputui.base.text import join_truncated
from gputui.model.availability import compute_processes, pause_command
from gputui.model.device import Device
from gputui.model.readings import Process
from gputui.why import frames, progress, stuck, wording
from gputui.why.explanation import Explanation, Note
from gputui.why.frames import Task
from gputui.why.observation import Observation
from gputui.why.progress import Sign
from gputui.why.signals import Signals
from gputui.why.stuck import JobEvidence

MAIN_LINE_PERCENT = 30  # a line with less of the time is not worth advice of its own
HOST_CAUSES = ("host-bound", "waiting")
HOST_TASKS = ("saving", "loading", "compiling")  # their copies and small kernels can suggest another cause
BLOCKED_CAUSES = (*HOST_CAUSES, "idle-holder", "stuck")
MAX_DESCRIBED = 4
TASK_ADVICE: dict[Task | None, str] = {
    "saving": "Saving at {line} takes {share} of the time. Save less often, in the background or to a faster disk.",
    "loading": "Loading data at {line} takes {share} of the time. Use more loader workers, or prepare the data ahead "
    "of time.",
    "compiling": "The program is compiling at {line}. If that does not end, look for shapes that change and so cause "
    "recompilation.",
    "waiting-for-workers": "The program waits for its threads or child processes at {line}, so look at what those do.",
}
LINE_ADVICE = {
    "host-bound": "Start with {line}, which takes {share} of the time. Speed it up, run it less often, or move it to "
    "the card or to a background worker.",
    "waiting": "The program waits at {line} for {share} of the time. Shorten that wait, or overlap it with GPU work.",
}


class CardEvidence(NamedTuple):
    signals: Signals
    processes: Sequence[Observation]  # those on this card, the busiest first
    job: JobEvidence
    holders: Sequence[Process] = ()  # they have the card open, although the driver does not list them


def _as_stuck(explanation: Explanation, evidence: CardEvidence) -> Explanation:
    job, watched = evidence.job, units.duration(round(evidence.job.seconds))
    suspicion = stuck.suspect(evidence.signals, job)
    places = {one.pid: one.describe_place() for one in job.processes}
    ranks = stuck.describe_ranks(job.nccl[-1], places) if job.nccl and job.nccl[-1].counts else None
    if suspicion == "ranks-disagree":
        return replace(
            explanation,
            cause="stuck",
            confidence="measured",
            summary=f"The card waits in NCCL, and nothing advanced in {watched}: {ranks}.",
            advice="Every rank must call the same collective operations in the same order. Look for a branch, an "
            "exception or a shorter data set that affects only some ranks.",
            remarks=(),
        )
    if suspicion == "unreadable":
        advice = "The program shows no sign of progress, so it may be stuck. Only its stack can tell."
        return replace(explanation, advice=advice)
    if suspicion and job.seconds >= stuck.LIKELY_AFTER_S - 1:
        return replace(
            explanation,
            cause="stuck",
            confidence="likely",
            summary=f"The card looks busy, but does no measurable work, and its program did not advance in {watched}."
            + (f" NCCL says that {ranks}." if ranks else ""),
            advice="Unless one small kernel is meant to run this long, it waits for something that will not come, "
            "such as another rank. End the program. With `gputui run --stall-limit`, gputui does that for you.",
            remarks=(),
        )
    if suspicion:
        advice = f"Nothing advanced in {watched}, so the program may be stuck. Run `gputui why --duration 30s` to tell."
        return replace(explanation, advice=advice)
    return explanation


def _with_advice_for_line(explanation: Explanation, process: Observation) -> Explanation:
    if explanation.cause in ("idle-holder", "waiting") and progress.is_serving(process.samples[-1], process.waits):
        return replace(explanation, advice="The process is a server that is waiting for requests.")
    for where, task in process.lines()[:1]:
        causes = (*HOST_CAUSES, "small-kernels", "transfer-bound") if task in HOST_TASKS else HOST_CAUSES
        # A loader can be so slow that the card and the CPU both look idle.
        is_slow = (
            task == "loading" and progress.sign_between(process.before, process.after, process.seconds) is Sign.STRONG
        )
        if (
            explanation.cause in causes or (explanation.cause == "idle-holder" and is_slow)
        ) and where.percent >= MAIN_LINE_PERCENT:
            template = TASK_ADVICE.get(task) or LINE_ADVICE[explanation.cause]
            advice = template.format(
                line=frames.describe_place(where.file, where.line, None), share=f"{where.percent}%"
            )
            return replace(explanation, advice=wording.replace_advice(explanation.advice, advice))
    return explanation


def _notes(process: Observation, cause: str, sudo_why: str) -> Iterator[Note]:
    """Yield what the process waits for, and how to see its stack if gputui could not."""
    pid, error = process.pid, process.samples[-1].error
    wait = progress.describe_wait(process.waits.channels.get(process.busy_thread or pid, ""))
    if wait and (error or cause in BLOCKED_CAUSES) and cause != "host-bound":
        yield Note(f"PID {pid} {wait}.")
    if error == "denied":
        yield Note(f"Only root may read the stack of PID {pid}. To see its line, run:", f"{sudo_why} --pid {pid}")
    elif error == "no-reader":
        yield Note(
            f"The line of PID {pid} is unknown, since reading it needs gputui and pystack installed on this host."
        )
    elif error == "not-python" and cause in BLOCKED_CAUSES:
        gdb = f"sudo gdb -p {pid} -batch -ex 'thread apply all bt'"
        yield Note(f"PID {pid} is not a Python program. gdb shows its stack, but pauses it for a moment:", gdb)
    elif not error and not process.lines() and process.samples[-1].main and cause in BLOCKED_CAUSES:
        frame = process.samples[-1].main[-1]
        yield Note(f"PID {pid} runs only library code, and was last seen at {frame.file}:{frame.line}.")


def refine(explanation: Explanation, evidence: CardEvidence, sudo_why: str) -> Explanation:
    """Return the explanation with what the processes showed. `sudo_why` is the command that runs `why` as root."""
    explanation = _as_stuck(explanation, evidence)
    for process in evidence.processes[:1]:
        explanation = _with_advice_for_line(explanation, process)
    described = evidence.processes[:MAX_DESCRIBED]
    notes = [note for process in described for note in _notes(process, explanation.cause, sudo_why)]
    if evidence.holders:
        names = join_truncated([one.title for one in evidence.holders])
        notes.insert(0, Note(f"The driver lists no running process for this memory. The card is kept open by {names}."))
    lines = [where for process in evidence.processes for where, _ in process.lines()]
    return replace(explanation, where=tuple(sorted(lines, key=lambda where: -where.percent)), notes=tuple(notes))


def with_idle_jobs(explanation: Explanation, card: Device) -> Explanation:
    """Return the explanation with a note on each job that holds the idle card, such as one that hangs at its start."""
    ids = [claim.job for claim in card.claims if claim.job and explanation.cause == "idle"][:MAX_DESCRIBED]
    text = "Job {} holds the card without using it. Its owner can look into that with:"
    notes = (Note(text.format(id), f"gputui jobs show {id}") for id in ids)
    return replace(explanation, notes=(*explanation.notes, *notes))


def with_pauses(explanation: Explanation, card: Device, pids: Collection[int] | None) -> Explanation:
    """Return the explanation with notes on the card's paused processes, and on a pause that would free its memory."""
    paused = [one for one in card.all_processes if one.paused_since]
    notes = [
        Note(f"{one.title} is paused, and has lost its GPU state in a failed restore.")
        if one.restore_failed
        else Note(f"{one.title} is paused. Its owner can resume it with:", f"gputui resume --wait {one.pid}")
        for one in paused[:MAX_DESCRIBED]
    ]
    holders = (one for one in compute_processes(card) if pids is None or one.pid in pids)
    holder = max(holders, key=lambda one: one.memory_bytes or 0, default=None)
    if holder and explanation.cause == "idle-holder" and (command := pause_command(card, holder)):
        notes.append(Note(f"The owner of PID {holder.pid} can free its GPU memory without ending it:", command))
    if holder and holder.paused_since and explanation.cause == "idle-holder":
        explanation = replace(explanation, advice="Resume the process, or end it. Its pause could not free its memory.")
    return replace(explanation, notes=(*explanation.notes, *notes))
