"""The `list` command."""

import os
from argparse import Namespace
from importlib import import_module

from gputui.base.errors import SUCCESS
from gputui.base.records import replace
from gputui.cli import output
from gputui.model import selector
from gputui.model.snapshot import Snapshot
from gputui.store import paths
from gputui.store.config import Settings


def only_selected(snapshot: Snapshot, gpus: str | None) -> Snapshot:
    if gpus is None:
        return snapshot
    return replace(
        snapshot,
        devices=tuple(sorted(selector.select(gpus, snapshot.devices, parts=True).devices, key=lambda d: d.index)),
    )


def print_table(snapshot: Snapshot, settings: Settings) -> None:
    from gputui.render import table

    if snapshot.devices:
        output.print_lines(table.plain(snapshot.devices, output.terminal_width()), settings)
    for notice in snapshot.notices:
        output.print_message(notice)


def _with_recorded_idle_times(snapshot: Snapshot) -> Snapshot:
    if not any(card.processes for card in snapshot.cards):
        return snapshot
    from gputui.history.idle_times import RecordedIdleTimes

    return RecordedIdleTimes().apply(snapshot)


def _read_now(arguments: Namespace, settings: Settings) -> Snapshot:
    discovery = None
    if settings.opencl:
        from gputui.monitor.discovery import OpenCLDiscovery

        discovery = OpenCLDiscovery.start_ahead(settings.probe_s)
    from gputui.monitor import presence  # these are imported while the drivers load
    from gputui.monitor.local import Monitor

    with Monitor(settings, depth="single" if arguments.json else "none") as monitor:
        if discovery:
            monitor.adopt_opencl(discovery)
        if not arguments.json:  # load the theme and the table's code while the sampler reads the cards
            output.prepare_lines(settings)
            import_module("gputui.render.table")
        snapshot = _with_recorded_idle_times(monitor.full_snapshot())
    for notice in presence.notices(snapshot.devices):
        output.print_message(notice)
    if os.path.exists(paths.state_dir() / "stress"):
        from gputui.stress import runs

        for _, message in runs.describe_cut_off_runs(runs.recent()):
            output.print_message(message)
    if not snapshot.cards:
        output.print_message(f"no GPU was found on the PCI bus, in NVML{' or in OpenCL' if settings.opencl else ''}")
    return snapshot


def main(arguments: Namespace) -> int:
    settings = output.settings_from(arguments)
    if arguments.at is None:
        snapshot = _read_now(arguments, settings)
    else:
        from gputui.cli.history_commands import snapshot_at

        snapshot = snapshot_at(arguments.at)
    snapshot = only_selected(snapshot, arguments.gpus)
    if arguments.json:
        output.print_json(snapshot, output.extra_fields(arguments))
    else:
        print_table(snapshot, settings)
    return SUCCESS
