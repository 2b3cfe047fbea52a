"""Draws the PCI tree that leads to the cards."""

from collections.abc import Sequence
from itertools import groupby

from gputui.base.text import join_and
from gputui.model.device import Device
from gputui.render import card_text
from gputui.render.lines import Line, heading, joined, line_width, optional

Entry = tuple[Line, Line]  # one line of the tree, and the description to its right


def tree(devices: Sequence[Device], width: int | None) -> list[Line]:
    on_bus = sorted((d for d in devices if d.pci_address), key=lambda d: (d.numa_node or 0, *d.bridges, d.id))
    entries: list[Entry] = []
    for node, group in groupby(on_bus, key=lambda device: device.numa_node):
        entries.append((heading("PCI root" if node is None else f"NUMA node {node}"), []))
        entries += _branch(list(group), 0, "", on_bus, 30 if (width or 200) >= 110 else 12)
    column = max((line_width(left) for left, _ in entries), default=0) + 2
    lines = [[*left, (" " * (column - line_width(left)), ""), *right] for left, right in entries]
    elsewhere = [
        [(f"{d.index} {d.name}", ""), (" has no PCI address", "muted")]
        for d in devices
        if not d.pci_address and d.is_card
    ]
    return lines + elsewhere + _fabric(devices) or [[("No GPU is on the PCI bus.", "muted")]]


def _fabric(devices: Sequence[Device]) -> list[Line]:
    lines: list[Line] = []
    for device in devices:
        if fabric := device.fabric:
            peers = [str(other.index) for other in devices if device.is_joined_to(other)]
            way = f" through {fabric.group}" if fabric.kind == "nvlink" and fabric.group else ""
            reach = optional(peers, f"to {join_and(peers or [''])}{way}", "accent")
            lines.append(
                [(f"{device.index:>2} ", card_text.index_style(device)), *joined([card_text.fabric(device), reach])]
            )
    return [[], heading("Between cards"), *lines] if lines else []


def _branch(devices: list[Device], depth: int, indent: str, all_devices: list[Device], name_width: int) -> list[Entry]:
    groups = [(port, list(group)) for port, group in groupby(devices, key=lambda d: (*d.bridges, d.id)[depth])]
    entries: list[Entry] = []
    for at, (address, group) in enumerate(groups, 1):
        connector = (f"{indent}{'└─' if at == len(groups) else '├─'}", "faint")
        device = group[0]
        if depth == len(device.bridges):
            name = [
                (f" {device.index} ", card_text.index_style(device)),
                (card_text.short_name(device.name, name_width), "bold"),
            ]
            entries.append(([connector, (address, ""), *name], _describe(device, all_devices)))
            continue
        link = device.bridge_links.get(address)
        kind = " switch" if depth else " root port"
        entries.append(
            ([connector, (address + kind, "muted")], [(card_text.link_with_maximum(link), "muted")] if link else [])
        )
        entries += _branch(group, depth + 1, indent + ("  " if at == len(groups) else "│ "), all_devices, name_width)
    return entries


def _describe(device: Device, all_devices: list[Device]) -> Line:
    others = [other for other in all_devices if other is not device and other.is_card]
    on_board = [str(o.index) for o in others if device.board and o.board == device.board]
    on_switch = [str(o.index) for o in others if device.bridges and o.bridges[:1] == device.bridges[:1]]
    on_switch = [index for index in on_switch if index not in on_board]
    return joined(
        [
            [(card_text.link_with_maximum(device.link), "warning" if device.has("link-narrow") else "")],
            optional(device.has("link-narrow"), "narrow", "warning bold"),
            optional(device.display, "display", "accent"),
            optional(card_text.state(device) != card_text.OK_SPAN, *card_text.state(device)),
            card_text.use(device)[:1] if card_text.is_set_aside(device) else [],
            [(f"same board as {join_and(on_board)}", "muted")] if on_board else [],
            [(f"same switch as {join_and(on_switch)}", "muted")] if on_switch else [],
        ]
    )
