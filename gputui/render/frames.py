"""Shows the frames of a Python stack."""

from gputui.model.inspection import Frame
from gputui.render.lines import Span
from gputui.why.frames import module_of


def frame_span(frame: Frame) -> Span:
    """Return the frame's file, line and function. The user's own code stands out."""
    return f"{frame.file}:{frame.line} in {frame.function}", "bold" if module_of(frame) is None else "muted"
