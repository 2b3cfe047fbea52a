"""The base classes of gputui's frozen dataclasses."""

import dataclasses
import pickle

import pytest

from gputui import Device, Mask


def test_a_record_is_a_frozen_dataclass():
    mask = Mask("hard", reason="hangs")
    assert dataclasses.asdict(mask) == {"strength": "hard", "scope": "user", "reason": "hangs", "since": None}
    assert dataclasses.replace(mask, reason=None) == Mask("hard") != mask == pickle.loads(pickle.dumps(mask))
    assert Device(id="a").details is not Device(id="a").details
    with pytest.raises(dataclasses.FrozenInstanceError):
        mask.reason = None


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
