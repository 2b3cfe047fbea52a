"""What is stored about cards: masks, labels and results. Each follows its card, never its index."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from gputui import paths, storage
from gputui.errors import GputuiError
from gputui.model import Device, Mask, Verdict

T = TypeVar("T")


@dataclass(frozen=True)
class Identity:
    """What a card is recognised by."""

    id: str
    uuid: str | None = None
    model: str | None = None
    name: str | None = None
    slot: str | None = None
    like_ids: tuple[str, ...] = ()  # every card of this model at the time; shows later whether buses were renumbered

    @classmethod
    def of(cls, device: Device, devices: Sequence[Device]) -> "Identity":
        like = tuple(other.id for other in devices if other.pci_id == device.pci_id)
        unique = sum(other.uuid == device.uuid for other in devices) == 1
        return cls(device.id, device.uuid if unique else None, device.pci_id, device.name, _slot(device), like)

    def find(self, devices: Sequence[Device]) -> Device | None:
        """By UUID, else by slot and model."""
        if self.uuid and (same := [device for device in devices if device.uuid == self.uuid]):
            return next((device for device in same if device.id == self.id), same[0])
        like = [device for device in devices if device.pci_id == self.model]
        then, now = set(self.like_ids), {device.id for device in like}
        candidates = [device for device in like if not (self.uuid and device.uuid)]
        renumbered = not (then <= now or now <= then)
        in_slot = [device for device in candidates if renumbered and self.slot and _slot(device) == self.slot]
        return next(iter(in_slot or [device for device in candidates if device.id == self.id]), None)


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
    try:
        names = [name for name in os.listdir(paths.UDEV_RULES) if name.startswith("10-gputui-quarantine-")]
        headers = [(paths.UDEV_RULES / name).read_text(errors="replace").split(maxsplit=7) for name in sorted(names)]
    except OSError:
        return []
    return [Identity(words[5], model=words[6]) for words in headers if words[1:3] == ["gputui", "quarantine"]]
