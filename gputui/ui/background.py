"""Running blocking work outside the UI thread, and passing its results back to that thread."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from gputui.process import threads
from gputui.store import log

T = TypeVar("T")
TYPE_AHEAD_TIMEOUT_S = 0.5  # the longest that a key waits for the previous key's work


class Background:
    """The app's tasks and worker threads. Create this object in the app's own asyncio task.

    Textual's thread workers are not used, because each of them delays the exit until it has finished.
    """

    def __init__(self, report_error: Callable[[str], None], show_message: Callable[[str], None]) -> None:
        self._report_error, self._show_message = report_error, show_message
        self._loop, self._context = asyncio.get_running_loop(), contextvars.copy_context()
        self._disk: threads.SerialExecutor | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._key_tasks: set[asyncio.Task[None]] = set()
        self.has_ended = False

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Catch any exception in the block, and show it to the user instead of crashing the app."""
        try:
            yield
        except Exception as error:
            if not self.has_ended:
                self._report_error(log.explain("the action", error))

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Schedule `callback` in the UI thread. This may be called from any thread."""
        with suppress(RuntimeError):  # the event loop has closed
            self._loop.call_soon_threadsafe(self._apply, callback, context=self._context)

    def call_later(self, delay_s: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        """Schedule `callback` after a delay. Unlike a Textual timer, the handle is cheap to cancel and replace."""
        return self._loop.call_later(delay_s, self._apply, callback, context=self._context)

    def _apply(self, callback: Callable[[], object]) -> None:
        if not self.has_ended:
            with self.reporting_errors():
                callback()

    def spawn(self, work: Awaitable[object]) -> asyncio.Task[None]:
        """Run `work` as an asyncio task, and show any error to the user."""

        async def reported() -> None:
            with self.reporting_errors():
                await work

        self._tasks.add(task := self._context.copy().run(self._loop.create_task, reported()))
        task.add_done_callback(self._tasks.discard)
        return task

    def spawn_for_key(self, work: Awaitable[object]) -> None:
        """Run `work`, which a key press started, as a task that must finish before the next key is handled.

        The wait is limited to TYPE_AHEAD_TIMEOUT_S, so that a slow disk cannot block the keyboard.
        """
        self._key_tasks.add(self.spawn(work))

    async def wait_for_key_tasks(self) -> bool:
        """Wait briefly for the tasks that the last key started, and return whether there were any."""
        tasks, self._key_tasks = self._key_tasks, set()
        if tasks:
            await asyncio.wait(tasks, timeout=TYPE_AHEAD_TIMEOUT_S)
        return bool(tasks)

    async def in_thread(self, work: Callable[[], T], *, blocks_exit: bool = False) -> T:
        """Run `work` in a new thread and return its result.

        The program waits for the thread at exit only if `blocks_exit` is set, because a probe can take half a minute.
        """
        return await asyncio.wrap_future(threads.run_in_background(work, blocks_exit=blocks_exit))

    async def in_disk_thread(self, work: Callable[[], T]) -> T:
        """Run work that may block on a lock or a disk, and return its result.

        All such work shares one thread, so it is done in the order in which the keys were pressed.
        """
        self._disk = self._disk or threads.SerialExecutor("the dashboard's files")
        result = asyncio.wrap_future(self._disk.add(work))
        if not (await asyncio.wait([result], timeout=TYPE_AHEAD_TIMEOUT_S))[0]:
            self._show_message("Still working: the disk is slow, or another gputui holds a lock.")
        return await result

    async def finish_disk_work(self) -> None:
        """Wait until all work already queued for the disk thread is done."""
        await self.in_disk_thread(lambda: None)

    @property
    def has_unsaved_work(self) -> bool:
        return self._disk is not None and not self._disk.is_idle
