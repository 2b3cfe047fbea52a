"""The problems that a card can have, and how each one affects its health and state."""

from typing import Annotated, Literal, NamedTuple

from gputui.base.records import Record
from gputui.model.codec import OrElse

Severity = Annotated[Literal["error", "warning", "note"], OrElse("warning")]
Health = Annotated[Literal["ok", "warning", "bad", "unknown"], OrElse("unknown")]
# A state is `unknown` only if it was read from a later release's snapshot.
State = Annotated[Literal["ok", "asleep", "stale", "lost", "no-driver", "passthrough", "unknown"], OrElse("unknown")]
Code = Annotated[
    Literal[
        "off-the-bus", "gone", "lost", "driver-error", "driver-crash", "no-answer", "unreadable", "no-readings",
        "no-driver", "driver-mismatch", "passthrough", "no-nvml", "no-access", "hard-masked", "beside-hard-mask",
        "sensor-fault", "too-hot", "thermal-throttle", "slowdown", "fan-stopped", "power-limit", "link-narrow",
        "link-errors", "memory-failing", "memory-worn", "xid", "program-xid", "stress-failed", "gpu-hangs",
        "gpu-crashes", "compute-mode", "masks-unknown", "past-unknown", "withheld", "not-in-nvml", "needs-reset",
        "no-instances", "remap-failed", "remap-pending", "past-errors", "reset-advised", "kernel-fails", "other",
        "quarantined", "quarantine-undone", "quarantine-pending", "quarantine-late", "quarantine-off",
        "link-slow", "fabric-down", "fabric-errors", "gpu-reset", "reset-failed", "inforom-corrupt",
    ],
    OrElse("other"),
]  # fmt: skip


class Meaning(NamedTuple):
    """The label, severity and effects of one problem code."""

    label: str  # short enough for the table
    severity: Severity
    health: Health  # the best health that a card with this problem can have
    state: State | None = None  # set only for a fault: a problem that prevents some or all readings


MEANINGS: dict[Code, Meaning] = {
    "off-the-bus": Meaning("off the bus", "error", "bad", "lost"),
    "gone": Meaning("gone", "error", "bad", "lost"),
    "lost": Meaning("lost", "error", "bad", "lost"),
    "driver-error": Meaning("lost", "error", "bad", "lost"),
    "needs-reset": Meaning("needs a reset", "error", "bad", "lost"),
    "driver-crash": Meaning("driver crash", "error", "bad", "lost"),
    "no-answer": Meaning("no answer", "error", "unknown", "stale"),
    "unreadable": Meaning("unreadable", "error", "unknown", "stale"),
    "no-readings": Meaning("no readings", "error", "unknown", "stale"),  # the cause is in gputui or the host
    "no-driver": Meaning("no driver", "error", "unknown", "no-driver"),
    "driver-mismatch": Meaning("driver mismatch", "error", "unknown", "no-driver"),
    "passthrough": Meaning("passed through", "note", "unknown", "passthrough"),
    "quarantined": Meaning("quarantined", "note", "unknown", "no-driver"),
    "quarantine-undone": Meaning("quarantine undone", "note", "unknown", "no-driver"),
    "quarantine-pending": Meaning("quarantine pending", "note", "ok"),
    "quarantine-late": Meaning("quarantine too late", "warning", "ok"),
    "quarantine-off": Meaning("quarantine off", "note", "ok"),
    "no-nvml": Meaning("no NVML", "warning", "unknown", "ok"),
    "no-access": Meaning("no access", "warning", "unknown", "ok"),
    "withheld": Meaning("withheld", "note", "unknown", "ok"),
    "not-in-nvml": Meaning("not in NVML", "warning", "unknown", "ok"),
    "hard-masked": Meaning("hard-masked", "note", "unknown", "ok"),
    "beside-hard-mask": Meaning("not read", "warning", "unknown", "ok"),
    "sensor-fault": Meaning("sensor fault", "warning", "warning", "ok"),
    "too-hot": Meaning("too hot", "error", "bad"),
    "thermal-throttle": Meaning("thermal throttling", "warning", "warning"),
    "slowdown": Meaning("slowed down", "warning", "warning"),
    "fan-stopped": Meaning("fan stopped", "warning", "warning"),
    "power-limit": Meaning("power limit", "note", "ok"),
    "link-narrow": Meaning("narrow link", "warning", "warning"),
    "link-errors": Meaning("link errors", "warning", "warning"),
    "link-slow": Meaning("slow link", "warning", "warning"),
    "fabric-down": Meaning("links down", "warning", "warning"),
    "fabric-errors": Meaning("peer link errors", "warning", "warning"),
    "inforom-corrupt": Meaning("InfoROM corrupt", "warning", "unknown", "ok"),
    "gpu-reset": Meaning("was reset", "warning", "warning"),
    "reset-failed": Meaning("reset failed", "error", "bad"),
    "memory-failing": Meaning("ECC errors", "error", "bad"),
    "memory-worn": Meaning("worn memory", "warning", "warning"),
    "remap-failed": Meaning("remap failed", "error", "bad"),
    "remap-pending": Meaning("remap pending", "warning", "warning"),
    "past-errors": Meaning("past ECC errors", "note", "ok"),
    "reset-advised": Meaning("wants a reset", "error", "bad"),
    "xid": Meaning("Xid", "error", "bad"),
    "program-xid": Meaning("Xid", "note", "ok"),
    "stress-failed": Meaning("failed", "error", "bad"),
    "gpu-hangs": Meaning("hangs", "error", "bad"),
    "gpu-crashes": Meaning("crashes", "error", "bad"),
    "kernel-fails": Meaning("wrong answers", "error", "bad"),
    "compute-mode": Meaning("prohibited", "warning", "ok"),
    "no-instances": Meaning("MIG is empty", "warning", "ok"),
    "masks-unknown": Meaning("mask unknown", "warning", "ok"),
    "past-unknown": Meaning("past unknown", "warning", "unknown"),
    "other": Meaning("problem", "warning", "warning"),  # from another version of gputui
}


class Problem(Record):
    """Something wrong with a card. Programs should test `code`; `detail` is text for people."""

    code: Code
    severity: Severity
    detail: str
    user: str | None = None  # for a stored fault, the user who was running gputui when it was recorded

    @classmethod
    def of(cls, code: Code, detail: str) -> "Problem":
        return cls(code, MEANINGS[code].severity, detail)

    def seen_by(self, user: str | None) -> "Problem":
        return Problem(self.code, self.severity, f"{self.detail} (seen by {user})", user) if user else self

    @property
    def anonymous(self) -> "Problem":
        """Return a copy with no user name and no path in a user's home, for a report that is shared with others."""
        if self.code in ("past-unknown", "masks-unknown"):
            return Problem(self.code, self.severity, "one of gputui's files cannot be read; `gputui list` shows which")
        return Problem(self.code, self.severity, self.detail.removesuffix(f" (seen by {self.user})"))

    @property
    def meaning(self) -> Meaning:
        return MEANINGS[self.code]

    @property
    def description(self) -> str:
        return f"{self.meaning.label}: {self.detail}"


# The problems that are saved to disk, and still reported after the readings no longer show them.
REMEMBERED: tuple[Code, ...] = (
    "stress-failed", "xid", "gpu-reset", "reset-failed", "gpu-hangs", "gpu-crashes", "kernel-fails",
)  # fmt: skip
GONE = Problem.of("gone", "it has left the PCI bus")
