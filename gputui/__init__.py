"""gputui's Python interface. Only the names in `__all__` are stable; every other module is internal."""

from __future__ import annotations

__version__ = "2.0.0"
__all__ = [
    "Device",
    "Errors",
    "Event",
    "GputuiError",
    "Link",
    "Mask",
    "OpenCLDevice",
    "Process",
    "Snapshot",
    "environment",
    "snapshot",
]

TYPE_CHECKING = False  # every child process imports this file, so all imports are deferred until a name is used
if TYPE_CHECKING:
    from gputui.api import environment, snapshot
    from gputui.base.errors import GputuiError
    from gputui.model.device import Device, OpenCLDevice
    from gputui.model.mask import Mask
    from gputui.model.readings import Errors, Link, Process
    from gputui.model.snapshot import Event, Snapshot


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'gputui' has no attribute {name!r}")
    from importlib import import_module

    modules = {"environment": "api", "snapshot": "api", "GputuiError": "base.errors", "Mask": "model.mask"}
    modules |= dict.fromkeys(("Event", "Snapshot"), "model.snapshot")
    modules |= dict.fromkeys(("Errors", "Link", "Process"), "model.readings")
    return getattr(import_module(f"gputui.{modules.get(name, 'model.device')}"), name)
