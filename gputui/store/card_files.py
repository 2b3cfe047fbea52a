"""Files that store masks, labels and test results per card. Cards are matched by UUID or slot, never by index."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from gputui.base.errors import GputuiError
from gputui.model.mask import Mask
from gputui.store import fallback, paths, storage
from gputui.store.card_identity import CardIdentity
from gputui.store.mask_files import MASKS, QUARANTINE_PREFIX
from gputui.system import SYSTEM

if TYPE_CHECKING:
    from gputui.model.device import Device

T = TypeVar("T")
QUARANTINE_SIGNATURE = "# gputui quarantine v1 of"


def all_by_device(entries: Sequence[tuple[CardIdentity, T]], devices: Sequence["Device"]) -> dict[str, list[T]]:
    found: dict[str, list[T]] = {}
    for card, value in entries:
        if device := card.find(devices):
            found.setdefault(device.id, []).append(value)
    return found


def by_device(entries: Sequence[tuple[CardIdentity, T]], devices: Sequence["Device"]) -> dict[str, T]:
    return {id: values[-1] for id, values in all_by_device(entries, devices).items()}


class CardFile(Generic[T]):
    """A JSON file that stores values, such as masks or labels, for individual cards.

    If a card has several values, the last is the current one. `fallback_mode` says when a backup is written to a
    shared folder such as /run/lock: never, only if saving fails, or on every save.
    """

    def __init__(
        self, path: Path, kind: type[T], *, fallback_mode: Literal["never", "on-failure", "always"] = "never"
    ) -> None:
        self.path, self._kind, self._fallback_mode = path, kind, fallback_mode
        self._loaded_stat: tuple[int, int, int] | None = None
        self._has_tried_restore = False
        self._entries: list[tuple[CardIdentity, T]] = []

    def _source(self) -> Path:
        if self._fallback_mode == "always":
            fallback.check_disk(self.path)
        return fallback.newest(self.path) if self._fallback_mode == "on-failure" else self.path

    def entries(self) -> list[tuple[CardIdentity, T]]:
        """Return each stored card with its value. The file is parsed again only if it has changed, so this is cheap."""
        with storage.reading(source := self._source()):
            status = os.stat(source)
            if self._loaded_stat != (file_stat := (status.st_ino, status.st_mtime_ns, status.st_size)):
                self._entries, self._loaded_stat = self._load(source), file_stat
                if source != self.path and not self._has_tried_restore:
                    self._has_tried_restore = True
                    with suppress(GputuiError), self.editing():
                        pass  # an empty edit restores the fallback copy, if the disk is writable again
            return self._entries
        return []

    def fallback_copy(self) -> "CardFile[T] | None":
        """Return this file's backup in a shared folder such as /run/lock, or None if there is no backup."""
        return CardFile(path, self._kind) if (path := fallback.find(self.path)) else None

    def _load(self, path: Path) -> list[tuple[CardIdentity, T]]:
        class Entry(NamedTuple):
            card: CardIdentity
            value: self._kind  # type: ignore[name-defined]

        return [(entry.card, entry.value) for entry in storage.load(path, list[Entry], "cards") or []]

    def all_by_device(self, devices: Sequence["Device"]) -> dict[str, list[T]]:
        return all_by_device(self.entries(), devices)

    def by_device(self, devices: Sequence["Device"]) -> dict[str, T]:
        return by_device(self.entries(), devices)

    @contextmanager
    def editing(self) -> Iterator[list[tuple[CardIdentity, T]]]:
        """Lock the file and yield its list of entries to be changed in place. Save the list when the block ends."""
        with ExitStack() as stack:
            lock_error = None
            try:
                stack.enter_context(storage.locked(self.path))
            except GputuiError as error:
                if self._fallback_mode != "on-failure":
                    raise
                lock_error = error
            entries = self._load(self._source())
            yield entries
            document = [{"card": card, "value": value} for card, value in entries]
            if lock_error:
                fallback.save(self.path, "cards", document)
                raise lock_error
            (fallback.save_or_fall_back if self._fallback_mode == "on-failure" else storage.save)(
                self.path, "cards", document
            )
            if self._fallback_mode == "always":
                fallback.save(self.path, "cards", document)
                fallback.record_disk(self.path, is_in_use=bool(entries))

    def update(
        self, ids: Collection[str], devices: Sequence["Device"], change: Callable[["Device", list[T]], list[T]]
    ) -> None:
        """Replace the values of each card in `ids` with the result of `change`, while the file is locked."""
        with self.editing() as entries:
            owners = [card.find(devices) for card, _ in entries]
            owned = list(zip(owners, entries, strict=True))
            entries[:] = [entry for owner, entry in owned if not (owner and owner.id in ids)]
            for device in (device for device in devices if device.id in ids):
                old = [entry for owner, entry in owned if owner is device]
                identity = CardIdentity.of(device, devices)
                if old and device.uuid is None:  # a hung card may not report its UUID, so keep the stored one
                    identity = identity._replace(uuid=old[-1][0].uuid)
                entries += [(identity, value) for value in change(device, [value for _, value in old])]

    def put(self, values: Mapping[str, T | None], devices: Sequence["Device"]) -> None:
        """Set the value of each given device ID. A value of None removes the card's entry."""
        self.update(values, devices, lambda device, _: [] if (value := values[device.id]) is None else [value])


def masks(*, system: bool = False) -> CardFile[Mask]:
    if system:
        return CardFile(paths.SYSTEM_DIR / MASKS, Mask)
    return CardFile(paths.state_dir() / MASKS, Mask, fallback_mode="always")


def salvage_hard_masks(path: Path, devices: Sequence["Device"]) -> set[str]:
    """Return the IDs of the hard-masked cards that can still be recognized in the text of a damaged mask file."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | SYSTEM.safe_open_flags), errors="replace") as file:
        entries = [entry for entry in file.read(storage.MAX_FILE_BYTES).split('"card"') if '"hard"' in entry]
        names = {name for entry in entries for name in re.findall(r'"(?:id|uuid)":\s*"([^"]*)"', entry)}
        return {device.id for device in devices if names & {device.id, device.uuid}}
    return set()


def labels() -> CardFile[str]:
    return CardFile(paths.state_dir() / "labels.json", str)


def benchmarks() -> CardFile[dict[str, float]]:
    return CardFile(paths.state_dir() / "bench.json", dict[str, float])


def last_seen(host: str) -> CardFile[str]:
    """Return the file that stores the date on which each card was last seen on the PCI bus.

    Each host has its own file, because the nodes of a cluster share one home folder.
    """
    return CardFile(paths.state_dir() / "seen" / f"{host.replace('/', '-')}.json", str)


def quarantine_rule(address: str) -> Path:
    # The name must sort before 80-drivers.rules, which loads the driver.
    return paths.UDEV_RULES / f"{QUARANTINE_PREFIX}{address.replace(':', '-')}.rules"


def quarantined() -> list[CardIdentity]:
    """Return the cards that gputui's udev rules quarantine. The rule files are the only record of a quarantine."""
    cards = []
    is_unreadable = os.path.isdir(paths.UDEV_RULES) and not os.access(paths.UDEV_RULES, os.R_OK)
    # An unreadable folder is no error: once a quarantine is in force, its card still shows up as having no driver.
    names = [] if is_unreadable else storage.names_in(paths.UDEV_RULES)
    for path in (paths.UDEV_RULES / n for n in names if n.startswith(QUARANTINE_PREFIX) and n.endswith(".rules")):
        try:
            header = re.search(rf"{QUARANTINE_SIGNATURE} (\S+) (\S+)", path.read_text(errors="replace"))
        except OSError as error:
            raise GputuiError(f"cannot read {path}: {error.strerror}") from None
        if header is None:
            raise GputuiError(f"{path} lacks the comment line that names its card; fix the file or move it away")
        cards.append(CardIdentity(header[1], model=header[2]))
    return cards
