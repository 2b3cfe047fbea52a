"""What any driver offers: hwmon and DRM statistics. That is all there is for radeon and nouveau."""

import os

from gputui.sources import fdinfo, pci, sysfs
from gputui.sources.hwmon import Hwmon
from gputui.sources.pci import Card, Values


class UnreadableError(Exception):
    """The card cannot be read for now. `values` say why; it is opened again later."""

    def __init__(self, state: str, problem: str, **values: object) -> None:
        self.values: Values = {"state": state, "problem": problem, **values}


class Reader:
    """Reads one card, always from the same thread. Any method may block for ever."""

    lists_processes = False  # whether the driver is known to report its clients
    starts_slowly = False  # whether `open` may take seconds on a healthy card

    def __init__(self, card: Card) -> None:
        self.card = card
        self.path = card.path or ""
        self.nodes: list[str] = pci.identity(card).get("nodes", [])

    def identify(self) -> Values:
        """Name, UUID and device nodes, without touching the card: it may be asleep or hard-masked."""
        return {}

    def open(self) -> None:
        self.hwmon = Hwmon(self.path)
        self.clients = fdinfo.Clients(self.card.id, self.nodes)

    def read_slow(self) -> Values:
        """Limits, counters and whatever else is costly or rarely changes."""
        self.hwmon = Hwmon(self.path)  # sensors come and go with a reset
        version = sysfs.read_text(f"{sysfs.ROOT}/module/{self.card.driver}/version")
        return self.hwmon.limits() | {
            "processes_readable": self.lists_processes and fdinfo.is_offered(self.nodes),
            "details": {"Driver version": version},
        }

    def read(self) -> Values:
        return self.hwmon.readings() | {"processes": self.clients.processes()}

    def is_accessible(self) -> bool:
        """Never by opening a node, which would start the card."""
        compute_nodes = [node for node in self.nodes if "/card" not in node]
        return not compute_nodes or any(os.access(node, os.R_OK | os.W_OK) for node in compute_nodes)
