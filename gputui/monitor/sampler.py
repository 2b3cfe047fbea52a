"""The sampler process: it finds cards and gives each a thread. Its parent says when to read which."""

import faulthandler
import os
import sys

from gputui import wire
from gputui.monitor.poller import Poller, identity
from gputui.sources import pci
from gputui.sources.pci import Card

NVIDIA_NODES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvhost-ctrl-gpu")


def _cards_without_sysfs(on_the_bus: list[Card]) -> list[Card]:
    if any((card.pci_id or "").startswith("10de") for card in on_the_bus):
        return []
    if sys.platform == "linux" and not any(map(os.path.exists, NVIDIA_NODES)):
        return []
    from gputui.sources.drivers import nvidia

    return nvidia.cards_without_sysfs()


def _follow(cards: list[Card], pollers: dict[str, Poller]) -> None:
    """Gives new cards, and those with another driver than before, a new thread."""
    for poller in [poller for poller in pollers.values() if poller.card not in cards]:
        pollers.pop(poller.card.id).retire()
    new = [Poller(card) for card in cards if card.id not in pollers]
    pollers |= {poller.card.id: poller for poller in new}
    wire.send(present=list(pollers), new=[identity(poller.card) for poller in new])
    for poller in new:
        poller.start()


def _host_load() -> pci.Values:
    import psutil

    memory = psutil.virtual_memory()
    used_bytes = memory.total - memory.available
    return {"cpu_percent": psutil.cpu_percent(), "memory_used_bytes": used_bytes, "memory_total_bytes": memory.total}


def main() -> None:
    faulthandler.enable()  # it names the thread that crashed, and so the card
    wire.prctl(wire.PR_SET_NAME, b"gputui-sampler")
    requests = wire.messages()
    only = next(requests)["only"]
    bus = pci.Bus()
    elsewhere = _cards_without_sysfs(bus.scan())
    pollers: dict[str, Poller] = {}

    def scan() -> list[Card]:
        return [card for card in bus.scan() + elsewhere if only in (None, card.id)]

    _follow(cards := scan(), pollers)
    has_baseline = False
    for request in requests:
        if request["scan"] and (found := scan()) != cards:
            _follow(cards := found, pollers)
        if request["host"]:
            load = _host_load()
            wire.send(host=load if has_baseline else load | {"cpu_percent": None})
            has_baseline = True
        for address in request["read"]:
            if address in pollers:
                pollers[address].requests.put(request)
    os._exit(0)  # a thread may be stuck in a driver
