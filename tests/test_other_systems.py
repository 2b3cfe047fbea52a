"""What gputui says where a thing cannot work. These only pretend: no test runs on those systems."""

import sys

import pytest
from support import card

from gputui import config, isolation
from gputui.errors import GputuiError
from gputui.launch.request import Request
from gputui.launch.run import Launch
from gputui.masking import masks


@pytest.mark.parametrize(
    ("platform", "hard", "words"), [("darwin", False, "macOS has no way"), ("win32", True, "need Linux")]
)
def test_a_mask_that_cannot_work_is_refused(platform, hard, words, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(GputuiError, match=words):
        masks.mask([card()], [card()], hard=hard)
    assert isolation.obstacle.__wrapped__() == "hard masks need Linux"


def test_macos_cannot_verify(monkeypatch):
    launch = Launch(Request(("true",), verify=True), config.load(), print)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(GputuiError, match="--fastest"):
        launch.run(monitor=None)
