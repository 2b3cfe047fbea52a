"""The dashboard under Textual's pilot."""

import asyncio
import re
import time

from gputui.feeds.local import LocalFeed
from gputui.store import config
from gputui.ui.app import Dashboard
from gputui.ui.setup import Setup
from gputui.ui.update_queue import UpdateQueue

TIMEOUT_S = 60


class User:
    def __init__(self, pilot):
        self.app, self.pilot = pilot.app, pilot

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.until(lambda: self.app.keyboard.is_idle.is_set() or self.app.return_code is not None)
        await self.pilot.pause()

    async def until(self, condition):
        ends_at = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < ends_at, f"waited in vain:\n{self.text}"
            await asyncio.sleep(0.01)

    @property
    def strips(self):
        screen = self.app.screen
        update = screen._compositor.render_update(full=True, screen_stack=self.app._background_screens, simplify=True)
        return [row[0] for row in update.strips]

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips)

    async def sees(self, pattern, *, gone=False):
        ends_at = time.monotonic() + TIMEOUT_S
        await self.pilot.pause()
        while bool(found := re.search(pattern, self.text)) == gone:
            assert time.monotonic() < ends_at, f"waited in vain for {pattern!r}:\n{self.text}"
            await self.pilot.pause(0.05)
        return found

    async def place_of(self, pattern):
        found = await self.sees(pattern)
        before = found.string[: found.start()]
        return len(before.rpartition("\n")[2]), before.count("\n")

    async def click(self, pattern, times=1):
        await self.pilot.click(offset=await self.place_of(pattern), times=times)
        await self.pilot.pause()


def use(test, feed=LocalFeed, size=(130, 44), **flags):
    async def run():
        settings = config.load(**{"interval_s": 0.2} | flags)
        feeds = [feed(settings)]
        setup = Setup(feeds, settings, has_theme_flag="theme" in flags)
        try:
            async with Dashboard(setup, UpdateQueue(feeds, settings)).run_test(size=size, notifications=True) as pilot:
                await (user := User(pilot)).sees("°C")
                return await test(user)
        finally:
            feeds[0].close()

    return asyncio.run(run())


def piloted(feed=LocalFeed, **options):
    def decorate(test):
        def as_a_plain_test():
            use(test, feed, **options)

        return as_a_plain_test

    return decorate
