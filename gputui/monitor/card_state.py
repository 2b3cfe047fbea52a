"""The monitor's state for one card: its latest readings, and the timing of any pending request for more."""

from gputui.base.records import replace
from gputui.model import codec
from gputui.model.device import Device
from gputui.model.problem import GONE, Code, Problem, State
from gputui.model.readings import Readings, faulty_readings
from gputui.monitor.sampler.messages import Identified, Read, Recall
from gputui.monitor.samplers import Sampler
from gputui.process.starvation import MAX_STARVATION_S
from gputui.store.config import Settings

FIRST_RETRY_S, MAX_RETRY_S = 5.0, 60.0


class CardState:
    def __init__(self, identity: Device, settings: Settings, now: float) -> None:
        self.identity = self.device = identity  # `identity` outlasts the readings, so a lost card keeps its mask
        self._settings = settings
        self.sampler: Sampler | None = None  # the sampler that reads this card; answers from others are ignored
        self.listing_sampler: Sampler | None = None  # identifies the card before `sampler` is assigned
        self.bus_state: State = "ok"
        self.is_quarantined = False
        self.is_present = self.has_nodes = True
        self.is_identified = self.has_crashed = self.was_opened = self.is_starting = self._has_requested_samples = False
        self.asked_at: float | None = now  # when the pending request was first sent
        self.delivered_at: float | None = now  # when the pending request reached the card's thread
        self.read_at: float | None = None
        self._hung_since: float | None = None
        self.retry_s, self.retry_at = FIRST_RETRY_S, 0.0

    @property
    def id(self) -> str:
        return self.identity.id

    @property
    def shares_nvml(self) -> bool:
        return self.identity.driver == "nvidia"

    def detach(self) -> None:
        """Forget the exited process that was reading this card, so that the missing reply does not count as a hang."""
        self.sampler, self.delivered_at, self.is_starting = None, None, False

    def request_earlier_samples(self) -> None:
        """Request the driver's buffer of past load and power samples, once, after the card has first been read."""
        if self.sampler and self.read_at and self.asked_at is None and not self._has_requested_samples:
            self._has_requested_samples = True
            self.sampler.process.send(Recall(self.id))

    def take_identity(self, message: Identified, *, sees_all: bool) -> None:
        """Record the card's name, UUID and device nodes from a sampler process's message.

        `sees_all` is false if the sampler may be in a sandbox, where some device nodes are hidden.
        """
        self.has_nodes = message.accessible if sees_all else self.has_nodes
        self._remember(message.name, message.uuid, message.nodes)
        self.bus_state = message.bus_state
        self.is_quarantined = message.is_quarantined
        if not self.is_identified:
            self.device, self.is_identified = self.identity, True
            self.asked_at = self.delivered_at = None

    def take_reading(self, message: Read, now: float) -> None:
        self.asked_at = self.delivered_at = None
        self.retry_at, self.is_starting, self.has_crashed = 0, False, False
        if message.changes is None:
            return
        self.read_at = now
        if not (message.changes or message.is_first):
            return
        device = self.identity if message.is_first else self.device
        device = replace(device, **codec.changed_fields(Readings, message.changes))
        known = self.identity
        if (device.name, device.uuid, device.nodes) != (known.name, known.uuid, known.nodes):
            known = self._remember(device.name, device.uuid, device.nodes)
            device = replace(device, name=known.name, uuid=known.uuid, nodes=known.nodes)
        self.device = device

    def _remember(self, name: str | None, uuid: str | None, nodes: tuple[str, ...]) -> Device:
        old = self.identity
        nodes = tuple(dict.fromkeys((*nodes, *old.nodes)))
        self.identity = replace(old, name=name or old.name, uuid=uuid or old.uuid, nodes=nodes)
        return self.identity

    def _timeout_s(self) -> float:
        settings = self._settings
        if self.read_at is None:
            return settings.first_reading_s
        # Subtract one interval, which passed between the last reading and this request.
        return max((settings.stale_intervals - 1) * settings.interval_s, settings.first_reading_s)

    def is_hung(self, now: float) -> bool:
        """Return whether a call to the card's driver has timed out, not counting waits for a CPU or a disk.

        Those waits are only an estimate, which can change, so a true result is kept until the card answers.
        """
        if self.delivered_at is None:
            return False
        if self._hung_since != self.delivered_at:
            timeout_s = self._settings.driver_start_s if self.is_starting else self._timeout_s()
            silent_s, sampler = now - self.delivered_at, self.sampler or self.listing_sampler
            starved_s = min(MAX_STARVATION_S, sampler.process.starved_s(silent_s)) if sampler else 0
            self._hung_since = self.delivered_at if silent_s - starved_s > timeout_s else None
        return self._hung_since is not None

    def is_overdue(self, now: float) -> bool:
        """Return whether a requested reading is late, because of either the card or the process that reads it."""
        if self.asked_at is None:
            return False
        if self.read_at is not None:
            return now - self.asked_at > self._timeout_s()
        return self.is_hung(now) if self.delivered_at else now - self.asked_at > self._settings.driver_start_s

    def without_readings(self, code: Code, detail: str) -> Device:
        """Return the device with only its identity, its error counters and a problem made from `code` and `detail`."""
        fault = faulty_readings(code, detail)
        return replace(self.identity, state=fault.state, problems=fault.problems, errors=self.device.errors)

    def current_device(self, now: float, sampler_failure: str | None) -> Device:
        """Return the device as last read, marked as gone, crashed or stale if that applies."""
        if not self.is_present:
            return replace(self.without_readings(GONE.code, GONE.detail), accessible=False)
        if self.has_crashed:
            return self.without_readings("driver-crash", "reading it crashes the driver's library")
        if not (self.is_overdue(now) or sampler_failure):
            return self.device
        if self.is_hung(now) and not sampler_failure:
            problem = Problem.of("no-answer", "a call to its driver hangs")
        else:
            delay = "its driver is starting" if self.is_starting else "gputui's GPU reader process does not answer"
            problem = Problem.of("no-readings", sampler_failure or delay)
        return replace(self.device, state="stale", problems=(problem,))

    def age_s(self, now: float) -> float | None:
        since = self.read_at or (self.asked_at if self.is_overdue(now) else None)
        return round(now - since, 2) if since and self.is_present and not self.has_crashed else None
