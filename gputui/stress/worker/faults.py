"""The ways in which a test ends early."""

from typing import Any


class CardFaultError(Exception):
    """`reason` is one of the verdict's; `facts` are fields of the card's record."""

    def __init__(self, reason: str, explanation: str, **facts: Any) -> None:
        super().__init__(explanation)
        self.reason, self.facts = reason, facts


class UnsupportedError(Exception):
    """This card or driver cannot run it."""
