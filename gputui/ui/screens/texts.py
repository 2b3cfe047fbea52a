"""The pages that only show text: help, topology and why."""

import asyncio
from functools import partial

from textual.app import ComposeResult

from gputui.controls.base import Controls
from gputui.ui.drawing import texts
from gputui.ui.screens.page import Page
from gputui.ui.widgets.sheet import Sheet

REST_S = 1


class Help(Page):
    NAME = "help"

    def panels(self) -> ComposeResult:
        yield Sheet(texts.help)


class Topology(Page):
    NAME = "topology"

    def panels(self) -> ComposeResult:
        yield Sheet(texts.topology)


class Why(Page):
    NAME = "why"
    _is_watching = False

    def panels(self) -> ComposeResult:
        yield Sheet(texts.why)

    def on_screen_resume(self) -> None:
        if (controls := self.app.setup.controls) and self.app.fleet.local_devices and not self._is_watching:
            self._is_watching = True
            self.app.background.spawn(self._watch_processes(controls))

    async def _watch_processes(self, controls: Controls) -> None:
        """Find the lines of code that take the time, again and again while the page is open."""
        app = self.app

        def is_wanted() -> bool:
            return app.page_name == self.NAME and not (app.playback_feed or app.background.has_ended)

        try:
            while is_wanted():
                found = await app.background.in_thread(partial(controls.explain, is_wanted))
                app.work = app.work._replace(explanations=found)
                await asyncio.sleep(REST_S * is_wanted())
        finally:
            self._is_watching, app.work = False, app.work._replace(explanations=())
