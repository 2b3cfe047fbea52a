"""Says what a pause has done."""

from collections.abc import Mapping

from gputui.base import units
from gputui.base.text import join_and, join_truncated
from gputui.process.pauses import Pause
from gputui.sources import process_activity
from gputui.system import SYSTEM

STOPPED_IN_TERMINAL = (
    "its shell sees it as stopped, as after Ctrl-Z. The shell goes on to its next command, and ends the program at "
    "logout, even under nohup. After the resume, `fg` brings it back to the foreground"
)


def describe(title: str, pause: Pause, indices: Mapping[str, int]) -> list[str]:
    """Return the messages about a finished pause. `indices` has each card's index by its id."""
    if pause.restore_error:
        return [f"{title} stays paused, and its GPU state is lost: {pause.restore_error}"]
    cards = f"GPU {join_and(str(indices.get(id, id)) for id in pause.cards)}" if pause.cards else "its GPU"
    has_several, text = len(pause.cards) > 1, f"{title} is paused"
    if pause.checkpointed:
        text += f", and its {units.size(pause.moved_bytes)} on {cards} moved into RAM"
    elif not pause.obstacle:
        text += "; it had no GPU memory"
    if pause.obstacle:
        text += f", but {cards} {'stay' if has_several else 'stays'} held: {pause.obstacle}"
    elif pause.holding.cards:
        text += f". {cards} can now go to another job"
    living = pause.living_pids()
    if running := [f"PID {pid}" for pid in living if not SYSTEM.is_paused(pid)]:
        spared = f"{join_truncated(running)} cannot be stopped safely in its terminal"
        return [text, f"{spared}, and goes on until it needs the GPU or a paused process"]
    if not pause.checkpointed and any(map(process_activity.job_control, living)):
        return [text, STOPPED_IN_TERMINAL]
    return [text]


def describe_resume(title: str, pause: Pause | None) -> str:
    if pause and pause.holding.cards and not (pause.obstacle or (pause.supervisor and pause.supervisor.is_alive())):
        return f"{title} is resumed, but no longer has a claim on its card, since its supervisor has died"
    return f"{title} is resumed"
