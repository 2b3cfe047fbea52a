"""The functions that `import gputui` offers."""

import os
from collections.abc import Iterable

from gputui.masking import plan
from gputui.model.snapshot import Snapshot
from gputui.monitor.local import take_snapshot
from gputui.store import config


def snapshot(*, opencl: bool = True) -> Snapshot:
    """Every device of this machine, now. No card can make it wait past the configured deadlines."""
    return take_snapshot(config.load(opencl=None if opencl else False), opencl_facts=True)


def environment(gpus: str | int | Iterable[str | int] = "all") -> dict[str, str]:
    """Variables for `os.environ.update` that leave only `gpus` visible, chosen as with `-g`.

    Set them before any GPU library is loaded. Raises GputuiError for a card that is masked, unusable or not there.
    """
    text = str(gpus) if isinstance(gpus, str | int) else ",".join(map(str, gpus))
    return plan.for_shell(plan.choose_now(config.load(), text, os.environ), os.environ)
