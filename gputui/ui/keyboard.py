"""Delivering keys one at a time, so that the user can type ahead.

Textual dispatches a key without waiting for the previous key's effect. A command typed straight after `x` would then
act as dashboard keys, because the launch dialog is not open yet. Here each key waits for the previous one.
"""

import asyncio
import re
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from textual import events
from textual.app import App
from textual.dom import DOMNode

TIMEOUT_S = 1
MAX_PASSES = 6
KeyOrPaste = events.Key | events.Paste
CONTINUATION = re.compile(r"(?:\\|(?<=&&)|(?<=\|))[ \t]*\n")  # a line of a shell command that goes on below


class Keyboard:
    """A queue of keys and pastes that are delivered one at a time."""

    def __init__(self, app: App[None], finish_work: Callable[[], Awaitable[bool]]) -> None:
        """Create an empty queue.

        `finish_work` waits briefly for the work that the last key started, and returns whether there was any.
        """
        self._app, self._finish_work = app, finish_work
        self._waiting: deque[KeyOrPaste] = deque()
        self._arrived, self.is_idle = asyncio.Event(), asyncio.Event()

    def add(self, event: KeyOrPaste) -> None:
        if isinstance(event, events.Paste):
            lines = CONTINUATION.sub("", "\n".join(event.text.splitlines())).split("\n")
            event = events.Paste("\n".join(filter(str.strip, lines)))
        elif event.key == "ctrl+j":  # Enter arrives as Ctrl-J if it was typed before the terminal was in raw mode
            event = events.Key("enter", "\r")
        self._waiting.append(event)
        self._arrived.set()
        self.is_idle.clear()

    def requeue(self, event: events.Key) -> None:
        """Put a key back at the front of the queue, so that a key that closed a dialog also acts on the page below."""
        self._waiting.appendleft(events.Key(event.key, event.character))

    async def run(self, deliver: Callable[[KeyOrPaste], Awaitable[None]]) -> None:
        while True:
            while self._waiting:
                event = self._waiting.popleft()
                if isinstance(event, events.Key) and event.key == "enter":
                    await self._finish_search()
                await deliver(event)
                await self._settle()
            self._arrived.clear()
            self.is_idle.set()
            await self._arrived.wait()

    async def _finish_search(self) -> None:
        """Wait for the command palette's search worker, so that Enter picks from the complete results."""
        searches = [worker.wait() for worker in self._app.workers if worker.node is self._app.screen]
        await asyncio.gather(*searches, return_exceptions=True)

    def _focus_path(self) -> list[DOMNode]:
        return (self._app.focused or self._app.screen).ancestors_with_self

    async def _settle(self) -> None:
        """Wait until the last key has had its effect.

        A key bubbles from the focused widget up to the app, and may cause further messages or open another screen. The
        message queues along that path are therefore drained at least twice, until the focus stays put and no work is
        left.
        """
        for passes in range(MAX_PASSES):
            path = self._focus_path()
            for node in path:
                await _drain(node)
            if not await self._finish_work() and passes and path == self._focus_path():
                return


async def _drain(node: DOMNode) -> None:
    """Wait, for at most TIMEOUT_S, until `node` has handled the messages now in its queue."""
    reached = asyncio.Event()
    if node.call_later(reached.set):
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(reached.wait(), TIMEOUT_S)
