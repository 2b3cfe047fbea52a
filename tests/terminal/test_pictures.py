"""The pages, cell by cell. `UPDATE_PICTURES=1 tests/run terminal -k pictures` accepts a change; `cat` shows one."""

import os
import time
from pathlib import Path

import pytest
from support.pilot import use

from gputui.feeds.demo.feed import DemoFeed
from gputui.feeds.demo.rig import Rig
from gputui.feeds.feed import Update

PICTURES = Path(__file__).parent / "pictures"
TRIES = 25
SCENES = {
    "overview-80x24": ((80, 24), []),
    "overview-120x40": ((120, 40), []),
    "overview-200x55": ((200, 55), []),
    "details": ((120, 40), ["enter"]),
    "processes-by-user": ((120, 30), ["p", "u", "j"]),
    "why": ((120, 40), ["w"]),
    "activity-graphs": ((120, 40), ["g"] * 4),
    "jobs": ((100, 24), ["J", "j", "j"]),
    "mask-dialog": ((80, 24), ["M"]),
}


class Frozen(DemoFeed):
    def __init__(self, settings):
        super().__init__(settings)
        self.rig.elapsed_s = lambda: 12

    def run(self):
        rig = Rig(1.8e9)
        lead_in, earlier_values = rig.lead_in(12, 1), rig.earlier_values()
        while not self.closed.is_set():
            self.deliver(Update(self, rig.snapshot(12), lead_in, earlier_values))
            lead_in, earlier_values = None, {}
            self.closed.wait(1)


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("name", SCENES)
def test_the_page_matches_its_stored_picture(name):
    async def look(user):
        await user.sees("stalled 14m")
        await user.press(*SCENES[name][1])
        if name == "why":
            await user.sees("from watching")
        if name == "details":
            await user.press("end")
            await user.sees("Number in each API")
            await user.press("home")
        for _ in range(TRIES):  # a page may still be reading what it shows
            await user.pilot.pause(0.2)
            picture = "".join(f"{strip.render(user.app.console)}\n" for strip in user.strips)
            if path.exists() and picture == path.read_text("utf-8"):
                break
        return picture

    path = PICTURES / f"{name}.ans"
    picture = use(look, Frozen, SCENES[name][0], interval_s=1)
    if os.environ.get("UPDATE_PICTURES"):
        path.write_text(picture, "utf-8")
    assert picture.splitlines() == path.read_text("utf-8").splitlines()
