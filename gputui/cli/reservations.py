"""The `reserve` and `unreserve` commands."""

import time
from argparse import Namespace
from collections.abc import Sequence

from gputui.base.errors import SUCCESS, GputuiError
from gputui.cli import output
from gputui.cli.identifying import devices_for
from gputui.launch import reserving
from gputui.model import selector
from gputui.model.device import Device
from gputui.model.snapshot import SCHEMA
from gputui.render.reservations import ListedReservation, table
from gputui.store import reservations

NONE_RESERVED = "no card is reserved"


def _end_s(arguments: Namespace) -> float | None:
    if arguments.until is None:
        return time.time() + arguments.duration if arguments.duration else None
    return reserving.parse_end_s(arguments.until)


def reserve(arguments: Namespace) -> int:
    if arguments.gpus is None:
        if (arguments.owner, arguments.until, arguments.duration, arguments.reason) != (None,) * 4:
            raise GputuiError("say which cards, as in `gputui reserve 0,1 --duration 8h`")
        return _list(arguments)
    if arguments.list:
        raise GputuiError("--list only lists the reservations; leave it out to reserve those cards")
    until_s, devices = _end_s(arguments), devices_for(arguments)
    cards = [card for card in selector.select(arguments.gpus, devices).devices if card.is_maskable]
    if not cards:
        raise GputuiError(f"{arguments.gpus!r} names no card that can be reserved")
    messages = reserving.reserve(cards, devices, arguments.owner, until_s, arguments.reason)
    if arguments.json:
        return _list(arguments, devices)
    output.write("\n".join(messages))
    return SUCCESS


def _list(arguments: Namespace, devices: Sequence[Device] = ()) -> int:
    if found := [one.value for one in reservations.current()]:
        devices = devices or devices_for(arguments)
    listed = [
        ListedReservation(
            card.id if card else one.card.id,
            card.index if card else None,
            one.card.name,
            one.owner,
            one.maker,
            one.claim.until,
            one.reason,
        )
        for one in sorted(found, key=lambda one: one.card.id)
        for card in [one.card.find(devices)]
    ]
    if arguments.json:
        output.print_json({"schema": SCHEMA, "reservations": listed})
    elif found:
        output.print_table(table(listed), output.settings_from(arguments))
    else:
        output.print_message(NONE_RESERVED)
    return SUCCESS


def unreserve(arguments: Namespace) -> int:
    selection = selector.select(arguments.gpus, devices := devices_for(arguments))
    ended, refusals = reserving.release(selection.devices, devices, selection.named)
    for refusal in refusals:
        output.print_message(refusal)
    if ended:
        output.write("\n".join(ended))
    else:
        output.print_message("none of those cards is reserved")
    return SUCCESS
