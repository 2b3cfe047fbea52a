"""Locks that mark a card as held for all users, and that end with the processes that hold them.

The lock is an flock on the card's sysfs folder, which every user can open and which leaves no file behind. A separate
claim file tells other users who holds the card.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from gputui.base.errors import GputuiError, cause_of
from gputui.model.device import Claim, ClaimKind, Device
from gputui.sources import pci
from gputui.store import claims
from gputui.system import SYSTEM

ALL_CARDS = ""  # in place of a card's id, names a separate lock for the whole machine


def open_lock(card_id: str) -> int:
    if not SYSTEM.has_inherited_locks:
        raise GputuiError("picking free cards needs file locks that Windows lacks; name cards with -g")
    path = f"{pci.devices_folder()}/{card_id}"
    try:
        if not os.path.isdir(path):  # a sandbox without sysfs
            with suppress(FileExistsError):
                os.mkdir(path := f"/tmp/gputui-lock-{card_id}")
                os.chmod(path, 0o755)
        return os.open(path, os.O_RDONLY)
    except OSError as error:
        raise GputuiError(f"cannot lock {path}: {cause_of(error)}") from None


def lock_holder(card_id: str) -> int | None:
    return SYSTEM.lock_holder(f"{pci.devices_folder()}/{card_id}")


def try_lock(card: Device, *, shared: bool = False) -> int | None:
    """Lock the card and return the descriptor, or None if another process holds the lock.

    The lock lasts for as long as any process has the descriptor open.
    """
    descriptor = open_lock(card.id)
    if SYSTEM.lock_shared(descriptor) if shared else SYSTEM.lock(descriptor, wait=False):
        return descriptor
    os.close(descriptor)
    return None


def describe_lock_holder(card: Device) -> str:
    """Return a message for a locked card whose holder is unpublished, such as a job in a container or from 1.0.0."""
    pid = lock_holder(card.id)
    return "is held by another job" + (f" (PID {pid})" if pid else "")


def post_claim(card: Device, kind: ClaimKind, job: int | None = None, memory_bytes: int | None = None) -> list[int]:
    """Write the file that tells other users who holds the card. Return its descriptor in a list, or [] on failure."""
    user = SYSTEM.user_label()
    claim_file = claims.publish(card.id, Claim(kind, user, os.getpid(), job, memory_bytes))
    return [] if claim_file is None else [claim_file]


def take(card: Device, kind: ClaimKind, *, force: bool) -> list[int]:
    """Lock a card for a test, and publish who holds it. Return the descriptors to close when the test ends."""
    if not SYSTEM.has_inherited_locks:
        return []
    lock = try_lock(card)
    if lock is None and not (force or any(map(claims.is_own, card.claims))):
        raise GputuiError(f"{card.title} is held by another job or test; --force tests it anyway")
    return post_claim(card, kind) + ([] if lock is None else [lock])


def release(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
