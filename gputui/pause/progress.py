"""How a pause or a resume tells its caller what it is waiting for."""

from collections.abc import Callable
from typing import NamedTuple


class Activity(NamedTuple):
    text: str
    fraction: float | None = None  # how much of it is done, if that is known


OnActivity = Callable[[Activity], None]  # called several times a second during anything slow


def ignore(_: Activity) -> None:
    pass
