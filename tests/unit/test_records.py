"""The base classes of gputui's frozen dataclasses."""

import dataclasses
import pickle

import pytest

from gputui.base.records import Record


class Point(Record):
    x: int
    y: int = 2
    tags: list[str] = dataclasses.field(default_factory=list)


def test_a_record_is_a_dataclass():
    point = Point(1, tags=["a"])
    assert dataclasses.asdict(point) == {"x": 1, "y": 2, "tags": ["a"]}
    assert dataclasses.replace(point, y=3) == Point(1, 3, ["a"]) != point == pickle.loads(pickle.dumps(point))
    assert Point(1).tags is not Point(1).tags
    with pytest.raises(dataclasses.FrozenInstanceError):
        point.x = 5


@pytest.mark.parametrize(("values", "named"), [((), {}), ((1,), {"z": 1}), ((1, 2, [], 4), {})])
def test_missing_and_unknown_fields_are_errors(values, named):
    with pytest.raises(TypeError):
        Point(*values, **named)
