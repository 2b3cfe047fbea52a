"""The record that hides a card. This module is separate so that masks can be loaded before any driver is called."""

from typing import Annotated, Literal

from gputui.base.records import Record
from gputui.model.codec import OrElse

Strength = Annotated[Literal["soft", "hard", "quarantine"], OrElse("soft")]


class Mask(Record):
    """A stored request to hide a card from programs: how strongly, for whom, why and since when."""

    strength: Strength
    scope: Annotated[Literal["user", "system"], OrElse("system")] = "user"
    reason: str | None = None
    since: str | None = None

    @property
    def hard(self) -> bool:
        """Return whether this is a hard mask or a quarantine, under which gputui must not open the card."""
        return self.strength != "soft"
