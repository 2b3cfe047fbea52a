"""Taking a card that a job releases while the cards are being read."""

from types import SimpleNamespace

from support import card, snapshot

from gputui.launch import waiting
from gputui.model.device import Claim


def test_a_card_that_is_released_during_a_reading_is_read_again_and_not_kept(monkeypatch):
    held, readings = {card().id: [Claim("job", "root", 1, 1)]}, []
    monkeypatch.setattr(waiting.claims, "by_card", lambda: dict(held))

    def read():
        held.clear()
        readings.append(snapshot(card(utilization_percent=0)))
        return readings[-1]

    taker = SimpleNamespace(take=lambda _, queue, __: SimpleNamespace(locks=[], kept=queue.kept))
    with waiting.Waiter() as waiter:
        _, taken = waiter.take(read, [waiting.CardRequest(taker, None)])
    assert not taken.kept and len(readings) == 2
