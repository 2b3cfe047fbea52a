"""The table of reservations."""

from collections.abc import Sequence

from gputui.base import clock
from gputui.base.records import Frozen
from gputui.render.card_text import short_name
from gputui.render.lines import DASH, Line, aligned


class ListedReservation(Frozen):
    """One reservation, as `gputui reserve --json` prints it."""

    id: str
    index: int | None  # None if the card is absent
    name: str | None
    user: str
    maker: str
    until: str | None
    reason: str | None


def table(reservations: Sequence[ListedReservation]) -> list[Line]:
    rows = [
        [
            (f"{one.id} (absent)" if one.index is None else f"{one.index} {short_name(one.name, 20)}", "bold"),
            (one.user, "accent"),
            (clock.to_the_minute(one.until or ""), ""),
            (one.maker, "muted"),
            (one.reason or DASH, ""),
        ]
        for one in reservations
    ]
    return aligned(["GPU", "FOR", "UNTIL", "BY", "REASON"], rows)
