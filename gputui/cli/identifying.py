"""For the commands that only need to know which cards are meant."""

from argparse import Namespace
from collections.abc import Sequence

from gputui.cli import output
from gputui.masking import masks, plan
from gputui.model import selector
from gputui.model.device import Device
from gputui.monitor.local import Monitor


def devices_for(arguments: Namespace, *, with_readings: bool = False) -> Sequence[Device]:
    """It loads OpenCL only for a device that nothing else knows: the card to be masked may hang it."""
    with Monitor(output.settings_from(arguments)) as monitor:
        snapshot = monitor.settled() if with_readings else monitor.identified()
        if not _is_known(arguments.gpus, snapshot.devices):
            snapshot = monitor.settled()  # a reading may yet give the UUID that is meant
            if plan.needs_opencl(snapshot.devices, arguments.gpus):
                monitor.want_opencl()
                snapshot = monitor.settled()
                for notice in snapshot.notices:
                    output.say(notice)
    return snapshot.devices


def _is_known(gpus: str | None, devices: Sequence[Device]) -> bool:
    """With no selector, it is the masked cards that are meant."""
    if gpus is None:
        return not any(masks.all_absent(devices))
    try:
        selection = selector.select(gpus, devices)
    except selector.NoMatchError:
        return False
    is_all_named = len(selection.named) == len(selection.devices)
    needs_readings = {"display", "headless"} & set(selector.items(gpus))
    return is_all_named or not (needs_readings or plan.needs_opencl(devices, gpus))
