"""The names of the files that hold masks, and a quick look at them.

Drivers are started at the very beginning of a command if no card is off limits. So this module imports almost nothing.
"""

import os

from gputui.system import SYSTEM

SYSTEM_FOLDER, UDEV_RULES = "/etc/gputui", "/etc/udev/rules.d"
MASKS, QUARANTINE_PREFIX = "masks.json", "10-gputui-quarantine-"
MAX_BYTES = 2**20


def fallback_folder_name() -> str:
    return f"user-{SYSTEM.user_id()}"


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _may_have_hard_mask(path: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | SYSTEM.safe_open_flags)
    except FileNotFoundError:
        return False  # if its disk is not mounted, the fallback copy tells
    with open(descriptor, "rb", buffering=0) as file:
        data = file.read(MAX_BYTES) or b""
    return b"hard" in data or b"\0" in data or len(data) == MAX_BYTES


def may_forbid_a_card() -> bool:
    """Return False only if it is certain that no card is hard-masked or quarantined."""
    try:
        copies = [
            f"{folder}/{name}"
            for folder in (f"{root}/{fallback_folder_name()}" for root in SYSTEM.shared_folders)
            for name in _names(folder)
            if name.endswith(MASKS)
        ]
        paths = (f"{SYSTEM_FOLDER}/{MASKS}", f"{SYSTEM.user_folder('state')}/{MASKS}", *copies)
        has_rule = any(name.startswith(QUARANTINE_PREFIX) for name in _names(UDEV_RULES))
        return has_rule or any(map(_may_have_hard_mask, paths))
    except OSError:
        return True
