"""Combines the cards of many hosts in one table."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gputui.base.text import join_and
from gputui.model.device import Device
from gputui.render import table
from gputui.render.lines import DASH, Line, Span, aligned, clipped, line_width

MAX_HOST_WIDTH, MAX_VERSION_WIDTH, MAX_NAMED_HOSTS = 24, 18, 6
DIFFERS = "!"


def list_names(hosts: Sequence[str]) -> str:
    """Return the host names as a list in prose, shortened if there are many."""
    if len(hosts) > MAX_NAMED_HOSTS:
        return f"{', '.join(hosts[: MAX_NAMED_HOSTS - 1])} and {len(hosts) - MAX_NAMED_HOSTS + 1} more"
    return join_and(hosts)


def cell(name: str) -> Span:
    return clipped(name, MAX_HOST_WIDTH), "accent"


def column(hosts: Sequence[str]) -> list[Line]:
    """Return a HOST column to put to the left of a table. Every row names its host, so that grep can select rows."""
    return aligned(["HOST", ""], [[cell(host), ("", "")] for host in hosts])


def prepend_column(lead: Sequence[Line], lines: Sequence[Line]) -> list[Line]:
    """Return `lines` with the lines of `lead` put to their left. Extra lines, such as a legend, are unchanged."""
    return [[*left, *right] for left, right in zip(lead, lines, strict=False)] + list(lines[len(lead) :])


def odd_versions(cards_of: Mapping[str, Sequence[Device]]) -> set[tuple[str | None, str]]:
    """Return the (driver, version) pairs that stand out, because another version is on at least as many hosts."""
    counts = defaultdict[str | None, Counter[str]](Counter)
    for cards in cards_of.values():
        for driver, version in {(card.driver, card.driver_version) for card in cards if card.driver_version}:
            counts[driver][version] += 1
    return {
        (driver, version)
        for driver, own in counts.items()
        for version, count in own.items()
        if any(other != version and others >= count for other, others in own.items())
    }


def cards(
    devices_of: Mapping[str, Sequence[Device]], odd: set[tuple[str | None, str]], width: int | None
) -> list[Line]:
    """Return the table of every host's cards, marking the driver versions that are in `odd`."""
    rows: list[list[Span]] = []
    for host, devices in devices_of.items():
        for device in devices:
            version = clipped(device.driver_version or DASH, MAX_VERSION_WIDTH)
            is_odd = (device.driver, device.driver_version) in odd
            driver = (f"{version} {DIFFERS}", "warning bold") if is_odd else (version, "muted")
            rows += [[cell(host), driver, ("", "")], *[[cell(host), ("", ""), ("", "")]] * len(device.partitions)]
    lead = aligned(["HOST", "DRIVER", ""], rows)
    every = [device for devices in devices_of.values() for device in devices]
    lines = prepend_column(lead, table.plain(every, width and max(1, width - line_width(lead[0]))))
    if any((device.driver, device.driver_version) in odd for device in every):
        lines.append([(f"{DIFFERS} differs from the version on other hosts", "muted")])
    return lines
