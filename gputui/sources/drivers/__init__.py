"""One module for each kernel driver, named after it, with a `Reader`. A driver without one gets `base.Reader`."""

from importlib import import_module
from importlib.util import find_spec

from gputui.sources.drivers import base
from gputui.sources.pci import Card


def reader_for(card: Card) -> base.Reader:
    module = f"{__name__}.{(card.driver or 'base').replace('-', '_').replace('.', '_')}"
    reader: type[base.Reader] = import_module(module).Reader if find_spec(module) else base.Reader
    return reader(card)
