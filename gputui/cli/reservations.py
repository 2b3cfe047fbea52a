"""The `reserve` and `unreserve` commands."""

import time
from argparse import Namespace
from collections.abc import Sequence

from gputui.base import clock
from gputui.base.errors import SUCCESS, GputuiError
from gputui.cli import output
from gputui.cli.identifying import devices_for
from gputui.launch import reserving
from gputui.model import selector
from gputui.model.device import Device
from gputui.model.snapshot import SCHEMA
from gputui.render.card_text import short_name
from gputui.render.lines import DASH, aligned
from gputui.store import reservations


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
    pairs = [(one, one.card.find(devices)) for one in found]
    if arguments.json:
        entries = [
            {"id": card.id if card else one.card.id, "index": card and card.index, "name": one.card.name}
            | {"user": one.owner, "maker": one.maker, "until": one.claim.until, "reason": one.reason}
            for one, card in pairs
        ]
        output.print_json({"schema": SCHEMA, "reservations": entries})
    elif found:
        rows = [
            [
                (f"{card.index} {short_name(card.name, 20)}" if card else f"{one.card.id} (absent)", "bold"),
                (one.owner, "accent"),
                (clock.to_the_minute(one.claim.until or ""), ""),
                (one.maker, "muted"),
                (one.reason or DASH, ""),
            ]
            for one, card in sorted(pairs, key=lambda pair: pair[0].card.id)
        ]
        output.print_table(aligned(["GPU", "FOR", "UNTIL", "BY", "REASON"], rows), output.settings_from(arguments))
    else:
        output.print_message("no card is reserved")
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
