"""Identifies a Linux machine by its network cards. Serial numbers would be better, but only root may read them."""

from contextlib import suppress
from pathlib import Path

LOCALLY_ADMINISTERED = 0x02  # the bit in an address's first byte that says that no maker has assigned it


def factory_addresses(folder: str) -> str:
    """Return the Ethernet addresses that makers gave to the machine's built-in network cards, joined by spaces.

    Other addresses may repeat between machines: those of most virtual machines, and those of the USB adapters through
    which servers reach their management controllers.
    """
    found = set[str]()
    for device in Path(folder).glob("*/device"):
        with suppress(OSError, ValueError):
            address, origin = ((device.parent / name).read_text().strip() for name in ("address", "addr_assign_type"))
            is_own = origin == "0" and not any(part.startswith("usb") for part in device.resolve().parts)
            octets = bytes.fromhex(address.replace(":", ""))
            if is_own and len(octets) == 6 and any(octets) and not octets[0] & LOCALLY_ADMINISTERED:
                found.add(address)
    return " ".join(sorted(found))
