"""Where gputui keeps its files."""

from pathlib import Path

from gputui.store import mask_files
from gputui.system import SYSTEM

SYSTEM_DIR = Path(mask_files.SYSTEM_FOLDER)
UDEV_RULES = Path(mask_files.UDEV_RULES)
NO_HOME = Path("/nonexistent/gputui")  # a placeholder for users without a home; reads find nothing, and writes fail


def _in_home(folder: str) -> Path:
    # A container with an arbitrary uid may have neither HOME nor an account.
    return NO_HOME if folder.startswith("~") else Path(folder)


def config_dir() -> Path:
    return _in_home(SYSTEM.user_folder("config"))


def state_dir() -> Path:
    return _in_home(SYSTEM.user_folder("state"))


def log_file() -> Path:
    return state_dir() / "errors.log"
