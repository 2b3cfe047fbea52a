"""What is stored about cards: masks, labels and results. Each follows its card, never its index."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from gputui import paths, storage
from gputui.errors import GputuiError
from gputui.model import Device, Mask, Verdict

T = TypeVar("T")
QUARANTINE_SIGNATURE = "# gputui quarantine v1 of"


@dataclass(frozen=True)
class Identity:
    """What a card is recognised by."""

    id: str
    uuid: str | None = None
    model: str | None = None
    name: str | None = None
    slot: str | None = None
    like_slots: dict[str, str] = field(default_factory=dict)  # of every card of this model at the time, by address

    @classmethod
    def of(cls, device: Device, devices: Sequence[Device]) -> "Identity":
        like = _slots([other for other in devices if other.pci_id == device.pci_id])
        unique = sum(other.uuid == device.uuid for other in devices) == 1
        return cls(device.id, device.uuid if unique else None, device.pci_id, device.name, _slot(device), like)

    def find(self, devices: Sequence[Device]) -> Device | None:
        """By UUID, else by slot and model."""
        if self.uuid and (same := [device for device in devices if device.uuid == self.uuid]):
            return next((device for device in same if device.id == self.id), same[0])
        like = [device for device in devices if device.pci_id == self.model]
        now = _slots(like)
        candidates = [device for device in like if not (self.uuid and device.uuid)]
        at_address = [device for device in candidates if device.id == self.id]
        if not (self.slot and _were_buses_renumbered(self.like_slots, now)):
            return next(iter(at_address), None)
        in_slot = [device for device in candidates if now[device.id] == self.slot]
        moved = [device for device in at_address if now[device.id] not in self.like_slots.values()]
        return next(iter(in_slot or moved), None)


def _slots(devices: Sequence[Device]) -> dict[str, str]:
    return {device.id: _slot(device) or "" for device in devices}


def _were_buses_renumbered(then: dict[str, str], now: dict[str, str]) -> bool:
    """True if the slots are to be believed over the addresses, where the two disagree.

    Adding a card pushes up the buses of those in later slots, and removing one pulls them down. If every shift fits
    that, or the addresses are new ones, the cards have stayed in their slots. Otherwise it is the ports that changed.
    """
    old_address = {slot: address for address, slot in then.items()}

    def fits(address: str, slot: str) -> bool:
        newcomers = sum(other < slot for other in now.values()) - sum(other < slot for other in then.values())
        return address == old_address[slot] or (newcomers > 0 if address > old_address[slot] else newcomers < 0)

    has_new_addresses = not (then.keys() <= now.keys() or now.keys() <= then.keys())
    return has_new_addresses or all(fits(address, slot) for address, slot in now.items() if slot in old_address)


def _slot(device: Device) -> str | None:
    """The way from the root port to the card, without the bus numbers that shift when another card is added."""
    if not device.bridges:
        return None
    root, *below = (*device.bridges, device.id)
    return "/".join([root, *(address.rpartition(":")[2] for address in below)])


class CardFile(Generic[T]):
    """One value for each card."""

    def __init__(self, path: Path, kind: type[T]) -> None:
        self.path, self._kind = path, kind
        self._seen: tuple[int, int, int] | None = None
        self._entries: list[tuple[Identity, T]] = []

    def entries(self) -> list[tuple[Identity, T]]:
        """Cheap to call often: the file is parsed again only when it has changed."""
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise GputuiError(f"cannot read {self.path}: {error.strerror}") from None
        if self._seen != (seen := (status.st_ino, status.st_mtime_ns, status.st_size)):
            self._entries, self._seen = self._load(), seen
        return self._entries

    def _load(self) -> list[tuple[Identity, T]]:
        @dataclass
        class Entry:
            card: Identity
            value: self._kind  # type: ignore[name-defined]

        return [(entry.card, entry.value) for entry in storage.load(self.path, list[Entry], "cards") or []]

    def by_device(self, devices: Sequence[Device]) -> dict[str, T]:
        return {device.id: value for card, value in self.entries() if (device := card.find(devices))}

    @contextmanager
    def editing(self) -> Iterator[list[tuple[Identity, T]]]:
        with storage.locked(self.path):
            entries = self._load()
            yield entries
            storage.save(self.path, "cards", [{"card": card, "value": value} for card, value in entries])

    def put(self, values: dict[str, T | None], devices: Sequence[Device]) -> None:
        """Sets the value of each device id given; None removes it."""
        with self.editing() as entries:
            entries[:] = [entry for entry in entries if not ((d := entry[0].find(devices)) and d.id in values)]
            for device in devices:
                if (value := values.get(device.id)) is not None:
                    entries.append((Identity.of(device, devices), value))


def masks(*, system: bool = False) -> CardFile[Mask]:
    return CardFile((paths.SYSTEM if system else paths.state_dir()) / "masks.json", Mask)


def labels() -> CardFile[str]:
    return CardFile(paths.state_dir() / "labels.json", str)


def verdicts() -> CardFile[Verdict]:
    return CardFile(paths.state_dir() / "verdicts.json", Verdict)


def benchmarks() -> CardFile[dict[str, float]]:
    return CardFile(paths.state_dir() / "bench.json", dict[str, float])


def last_seen(host: str) -> CardFile[str]:
    """The day on which each card was last on the bus. By host, since a cluster's nodes share one home."""
    return CardFile(paths.state_dir() / "seen" / f"{host.replace('/', '-')}.json", str)


def quarantine_rule(address: str) -> Path:
    # Before 80-drivers.rules, which loads the driver.
    return paths.UDEV_RULES / f"10-gputui-quarantine-{address.replace(':', '-')}.rules"


def quarantined() -> list[Identity]:
    """The rule files are the record: what they match is what is quarantined."""
    cards = []
    for path in sorted(paths.UDEV_RULES.glob("10-gputui-quarantine-*.rules")):
        try:
            header = re.search(rf"{QUARANTINE_SIGNATURE} (\S+) (\S+)", path.read_text(errors="replace"))
        except OSError as error:
            raise GputuiError(f"cannot read {path}: {error.strerror}") from None
        if header is None:
            raise GputuiError(f"{path} has lost the line that names its card: mend it or move it away")
        cards.append(Identity(header[1], model=header[2]))
    return cards
