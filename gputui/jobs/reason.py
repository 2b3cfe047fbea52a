"""Why a job did not succeed."""

import signal
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from gputui.base import units
from gputui.base.errors import NOT_FOUND
from gputui.model.codec import Lines

Code = Literal[
    "exit", "signal", "not-found", "time-limit", "card-fault", "dependency", "stopped", "shutdown",
    "not-started", "lost", "gpu-out-of-memory", "host-out-of-memory", "gpu-error", "exception", "stalled",
]  # fmt: skip
# Each label follows a number of failed jobs, as in "3 out of RAM".
LABELS: dict[str, str] = {
    "gpu-out-of-memory": "out of GPU memory",
    "host-out-of-memory": "out of RAM",
    "gpu-error": "with a GPU error",
    "card-fault": "on a faulty card",
    "exception": "with an exception",
    "signal": "killed by a signal",
    "stalled": "stalled",
    "time-limit": "timed out",
    "not-found": "with a missing program",
    "not-started": "not started",
    "dependency": "not run since another job did not succeed",
    "shutdown": "ended from outside",
    "lost": "with an unknown result",
}
HARMLESS_SIGNALS = ("SIGCHLD", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGURG", "SIGWINCH")
UNEXPLAINED = "with only an exit status"


class Reason(NamedTuple):
    code: Code
    message: Lines


STOPPED = Reason("stopped", "the job was stopped by `gputui jobs stop` or the dashboard")
SHUTDOWN = Reason("shutdown", "the job was ended from outside gputui, for example by a shutdown or a logout")
RESTART = Reason("shutdown", "the machine restarted while the job ran")
LOST = Reason("lost", "gputui was killed while the job ran, so the job's exit status is unknown")


def signal_of(status: int) -> str | None:
    """Return the name of the signal for which a shell gives this exit status, or None."""
    with suppress(ValueError):
        name = signal.Signals(status - 128).name
        return None if name in HARMLESS_SIGNALS else name
    return None


def describe_signal(name: str) -> str:
    meaning = signal.strsignal(signal.Signals[name]) if name not in ("SIGKILL", "SIGTERM") else None
    return f"{name} ({meaning.lower()})" if meaning else name


def count_by_code(counts: Mapping[str, int]) -> str:
    """Return text such as "3 out of RAM, 1 timed out", given the number of jobs for each reason code."""
    labelled = Counter[str]()
    for code, number in counts.items():
        labelled[LABELS.get(code, UNEXPLAINED)] += number
    return ", ".join(f"{number:,} {label}" for label, number in labelled.most_common())


def from_status(status: int) -> Reason | None:
    """Return the reason that an exit status implies, or None for status 0."""
    if status == NOT_FOUND:
        return Reason("not-found", f"a program was not found (exit status {status})")
    if name := signal_of(status):
        return Reason("signal", f"killed by {describe_signal(name)}")
    return Reason("exit", f"the job ended with exit status {status}") if status else None


def time_limit(limit_s: float) -> Reason:
    return Reason("time-limit", f"the job reached its time limit of {units.duration(limit_s)}")


def stalled(limit_s: float, summary: str) -> Reason:
    return Reason("stalled", f"no progress for {units.duration(limit_s)}{f': {summary}' if summary else ''}")


def card_fault(title: str, detail: str) -> Reason:
    return Reason("card-fault", f"{title} went bad while the job ran, and is in bad health now: {detail}")


def dependency(job_id: int) -> Reason:
    return Reason("dependency", f"the job was to run after job {job_id}, which did not succeed")
