"""The base classes of gputui's records."""

import dataclasses
import importlib
import pickle
import pkgutil
import sys

import pytest

import gputui
from gputui import Device, Mask
from gputui.base import records


def test_a_record_passes_for_a_frozen_dataclass():
    mask = Mask("hard", reason="hangs")
    assert dataclasses.asdict(mask) == {"strength": "hard", "scope": "user", "reason": "hangs", "since": None}
    assert dataclasses.replace(mask, reason=None) == Mask("hard") != mask == pickle.loads(pickle.dumps(mask))
    assert Device(id="a").details is not Device(id="a").details
    assert mask.__replace__(reason=None) == Mask("hard")  # `copy.replace`, from Python 3.13 on
    assert "__dataclass_fields__" in vars(Mask)  # where orjson looks


@pytest.mark.parametrize("name", ["reason", "misspelt"])
def test_a_record_cannot_be_changed(name):
    mask = Mask("hard", reason="hangs")
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(mask, name, None)
    with pytest.raises(dataclasses.FrozenInstanceError):
        delattr(mask, name)


def test_no_class_declares_a_field_with_the_wrong_field_function():
    """Such a field would silently have its declaration as its default."""
    for module in pkgutil.walk_packages(gputui.__path__, "gputui."):
        if not module.name.startswith(("gputui.system.", "gputui.__main__")):
            importlib.import_module(module.name)
    modules = [module for name, module in sys.modules.items() if name.startswith("gputui.")]
    kinds = {one for module in modules for one in vars(module).values() if isinstance(one, type)}
    defaults = [one.default for kind in filter(dataclasses.is_dataclass, kinds) for one in dataclasses.fields(kind)]
    assert len(defaults) > 300 and not [one for one in defaults if isinstance(one, dataclasses.Field | records.Field)]


def test_a_user_can_extend_a_record():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class PricedDevice(Device):
        tags: list[str] = dataclasses.field(default_factory=list)

    assert (PricedDevice(id="a").id, PricedDevice(id="a").tags) == ("a", [])


@pytest.mark.parametrize(
    ("values", "named"),
    [((), {}), (("hard",), {"colour": 1}), (("hard", "user", "", "", 5), {}), (("hard",), {"strength": "soft"})],
)
def test_missing_unknown_and_repeated_fields_are_errors(values, named):
    with pytest.raises(TypeError):
        Mask(*values, **named)
