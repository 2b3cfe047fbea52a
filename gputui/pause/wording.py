"""Says what a pause has done."""

from collections.abc import Mapping

from gputui.base import units
from gputui.base.text import join_and
from gputui.pause import recovery
from gputui.process.pauses import Pause
from gputui.sources import process_activity
from gputui.system import SYSTEM


def describe(title: str, pause: Pause, indices: Mapping[str, int]) -> list[str]:
    """Return the messages about a finished pause. `indices` has each card's index by its id."""
    cards = f"GPU {join_and(str(indices.get(id, id)) for id in pause.cards)}" if pause.cards else "its GPU"
    has_several, text = len(pause.cards) > 1, f"{title} is paused"
    if pause.checkpointed:
        text += f", and its {units.size(recovery.moved_bytes(pause))} on {cards} moved into RAM"
    elif not pause.obstacle:
        text += "; it had no GPU memory"
    if pause.obstacle:
        text += f", but {cards} {'stay' if has_several else 'stays'} held: {pause.obstacle}"
    elif pause.holding.cards:
        text += f". {cards} {'are' if has_several else 'is'} back in the queue"
    in_terminal = [pid for pid in pause.living_pids() if process_activity.has_terminal(pid)]
    if not in_terminal:
        return [text]
    if any(map(SYSTEM.is_paused, in_terminal)):
        return [text, "it is stopped as if by Ctrl-Z, so closing its terminal or its shell ends it"]
    return [text, "since it runs in a terminal, its CPU threads go on until they next use the GPU"]
