"""The command and flags that the user gave to `gputui run`."""

from gputui.base.records import Frozen
from gputui.model.activity import Depth
from gputui.model.codec import Verbatim
from gputui.runtimes.counting import Naming

SWITCHES = ("wait", "fastest", "each", "isolate", "verify", "summary", "force", "good_drivers", "bind")


class Request(Frozen):
    """The command and flags of `gputui run`. A detached job saves this to disk, so do not rename the fields."""

    command: tuple[Verbatim, ...]
    gpus: str | None = None
    count: int | None = None
    min_free_bytes: int | None = None
    wait: bool = False
    fastest: bool = False
    each: bool = False
    isolate: bool = False
    verify: bool = False
    force: bool = False
    good_drivers: bool = False
    without_drivers: tuple[str, ...] = ()
    numbering: Naming | None = None
    summary: bool = False
    retries: int = 0
    time_limit_s: float | None = None
    memory_bytes: int | None = None  # the job's share of one card
    bind: bool = False
    stall_limit_s: float | None = None

    @property
    def has_limit(self) -> bool:
        return bool(self.time_limit_s or self.stall_limit_s)

    @property
    def depth(self) -> Depth:
        """Return the level of detail at which to read the cards. Only `--count` above 1 needs NVLink or XGMI data."""
        return "single" if (self.count or 0) > 1 else "none"

    @property
    def requirements(self) -> tuple[object, ...]:
        """Return the flags that decide which cards the request can have."""
        return (
            self.gpus,
            self.count,
            self.min_free_bytes,
            self.memory_bytes,
            self.wait,
            self.fastest,
            self.each,
            self.force,
        )

    @property
    def setup_options(self) -> tuple[object, ...]:
        """Return the flags that can make the start fail after the cards have been chosen."""
        return self.isolate, self.good_drivers, self.without_drivers, self.numbering

    @property
    def names_cards(self) -> bool:
        return bool(self.gpus or self.fastest or self.each)

    @property
    def wants_free_cards(self) -> bool:
        return self.wait or (self.count, self.min_free_bytes, self.memory_bytes) != (None, None, None)
