"""The `why` command."""

from argparse import Namespace
from contextlib import suppress
from itertools import takewhile

from gputui.base.errors import SUCCESS, GputuiError
from gputui.cli import output
from gputui.masking.plan import needs_opencl
from gputui.model import selector
from gputui.monitor.examination import DEFAULT_DURATION_S, INTERVAL_S, Examination
from gputui.monitor.local import STREAM_TIMEOUT_S, Monitor
from gputui.monitor.profiler import Profiler
from gputui.render.explanations import explanation_lines
from gputui.sources.descendants import Descendants
from gputui.system import SYSTEM
from gputui.why.explanation import Explanations, is_read
from gputui.why.stuck import LIKELY_AFTER_S

MAX_PID = 2**31


def _announce_longer_watch() -> None:
    output.print_message(f"a card may be stuck, so it is watched for up to {LIKELY_AFTER_S} s")


def main(arguments: Namespace) -> int:
    settings = output.settings_from(arguments, interval_s=INTERVAL_S)
    tree = None if arguments.pid is None else Descendants(arguments.pid)
    with Monitor(settings, depth="full") as monitor:
        first = monitor.wait_for_readings(STREAM_TIMEOUT_S)
        first = first if any(map(is_read, first.cards)) else monitor.wait_for_readings()  # wait for a slow driver
        if settings.opencl and needs_opencl(first.devices, arguments.gpus):
            monitor.want_opencl()
            first = monitor.wait_for_readings()
        chosen = first.cards if arguments.gpus is None else selector.select(arguments.gpus, first.devices).devices
        if tree and not (tree.pids_on(first.cards) or (arguments.pid < MAX_PID and tree.has_root)):
            raise GputuiError(f"there is no process {arguments.pid}")
        if others := [device for device in chosen if not device.is_card and arguments.gpus]:
            output.print_message(f"left out {others[0].title}, which is not a GPU")
        with Profiler(arguments.duration or DEFAULT_DURATION_S) as profiler:
            examination = Examination(first, {device.id for device in chosen}, tree, profiler)
            with suppress(KeyboardInterrupt):  # Ctrl-C reports the samples so far
                # No signal comes when an SSH connection breaks.
                snapshots = takewhile(lambda _: not SYSTEM.has_lost_reader(1), monitor.snapshots())
                examination.watch(snapshots if first.cards else (), arguments.duration, _announce_longer_watch)
            explanations = examination.explanations()
    if not explanations:
        output.print_message(
            f"process {arguments.pid} was not seen on any of these cards" if tree else "no GPU was found"
        )
        if any(one.pid == arguments.pid for card in first.cards for one in card.paused_processes):
            output.print_message(f"it is paused; `gputui resume {arguments.pid}` brings it back")
        if tree and any(process.outside for card in first.cards for process in card.processes):
            output.print_message("the driver reports host PIDs, not this container's; use -g instead of --pid")
    if arguments.json:
        output.print_json(Explanations(host=first.host, devices=explanations))
    elif explanations:
        output.print_lines(explanation_lines(explanations, output.prose_width()), settings)
    return SUCCESS
