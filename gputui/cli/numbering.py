"""The `ids` and `topo` commands."""

from argparse import Namespace

from gputui.base.errors import SUCCESS
from gputui.cli import output
from gputui.cli.listing import only_selected
from gputui.model.snapshot import SCHEMA
from gputui.monitor.local import take_snapshot


def ids(arguments: Namespace) -> int:
    from gputui.render import numbers
    from gputui.runtimes import numbering

    settings = output.settings_from(arguments)
    snapshot = take_snapshot(settings)
    wanted = {device.id for device in only_selected(snapshot, arguments.gpus).devices}
    rows, errors = numbering.numbers(snapshot.devices, {}, {}), list[str]()
    if settings.opencl:
        rows, errors = numbering.ask_loaders(snapshot.devices, settings)
    rows = [row for row in rows if row.id in wanted]
    if variables := sorted({device.hidden_by for device in snapshot.devices if device.hidden_by}):
        output.print_message(
            f"{' and '.join(variables)} hides cards in this shell; only the OpenCL numbers below reflect that"
        )
    for error in errors:
        output.print_message(error)
    if arguments.json:
        output.print_json({"schema": SCHEMA, "devices": rows})
        return SUCCESS
    output.print_lines(numbers.table(rows, output.terminal_width()), settings)
    return SUCCESS


def topo(arguments: Namespace) -> int:
    from gputui.render import pci_tree

    settings = output.settings_from(arguments, opencl=False)
    output.print_lines(pci_tree.tree(take_snapshot(settings).devices, output.terminal_width()), settings)
    return SUCCESS
