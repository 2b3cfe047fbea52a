"""The age of another host's readings, and who is blamed when none come."""

import json
import os
import sys
import time
from importlib import metadata
from types import SimpleNamespace

import pytest
from support import card, eventually, snapshot

from gputui.feeds import launcher, link_timing, pacing
from gputui.feeds.link_timing import LinkTiming
from gputui.feeds.remote import RemoteFeed
from gputui.store.config import Settings

START_S = 1_800_000_000  # the time of `snapshot(at_s=0)`


class Clock:
    def __init__(self, now_s=START_S):
        self.now_s = now_s
        self.timing = LinkTiming(lambda: self.now_s)

    def run(self, seconds):
        for _ in range(seconds):
            self.now_s += 1
            self.timing.check()


@pytest.mark.parametrize("host_clock_s", [-86400, 0, 3600])
def test_a_paced_snapshot_has_its_age_whatever_the_hosts_clock_says(host_clock_s):
    assert Clock().timing.delay_s(snapshot(at_s=host_clock_s, receiver_time_s=START_S - 12)) == 12


@pytest.mark.parametrize("offset_s", [-86400, 0, 3600])
def test_the_backlog_of_an_older_host_is_measured_against_its_quickest_snapshot(offset_s):
    clock, delays = Clock(START_S + offset_s), []
    for at_s in range(4):
        delays.append(clock.timing.delay_s(snapshot(at_s=at_s)))
        clock.run(3)
    assert delays == pytest.approx([0, 2, 4, 6], abs=0.01)


def test_an_older_host_whose_clock_is_set_back_or_drifts_is_not_late():
    clock = Clock()
    for at_s in (0, 1, -3600, -3599, 500, 501):
        assert clock.timing.delay_s(snapshot(at_s=at_s)) == 0
        clock.run(1)
    clock.now_s += 86400 + 30
    assert clock.timing.delay_s(snapshot(at_s=502 + 86400)) == 0


def test_a_suspension_is_no_silence_and_excuses_the_host_for_a_while():
    clock = Clock()
    clock.run(2)
    assert (clock.timing.silent_s, clock.timing.is_resuming) == (2, False)
    clock.now_s += 3600
    assert (clock.timing.silent_s, clock.timing.is_resuming, clock.timing.age_s) == (0, True, 3602)
    clock.run(link_timing.MAX_GRACE_S)
    assert not clock.timing.is_resuming


@pytest.fixture
def feed():
    feed, clock = RemoteFeed("far", Settings(interval_s=0.1)), Clock()
    feed._timing, feed.clock, feed.delivered = clock.timing, clock, []
    feed._on_update = lambda update: feed.delivered.append(update.snapshot)
    return feed


def test_readings_carry_their_delay_and_are_stale_past_the_limit(feed):
    for delay_s in (2, 12):
        feed._take(snapshot(card(age_s=0.5), receiver_time_s=START_S - delay_s))
    live, late = feed.delivered
    assert (live.cards[0].state, live.cards[0].age_s, live.events) == ("ok", 2.5, ())
    assert (late.cards[0].state, late.cards[0].age_s, late.is_repeat) == ("stale", 12, False)
    assert [event.code for event in late.events] == ["host"]


def test_after_a_suspension_old_readings_and_a_dead_connection_raise_no_alert(feed):
    feed._take(snapshot(card(), receiver_time_s=START_S))
    feed.clock.now_s += 600
    feed._take(snapshot(card(), receiver_time_s=START_S + 1))
    feed._report("down: Network is unreachable")
    _, waiting = feed.delivered
    assert waiting.is_connecting and not waiting.events and waiting.cards[0].age_s == 600
    feed._take(snapshot(card(), receiver_time_s=feed.clock.now_s))
    feed._report("down: Connection refused")
    assert [event.code for event in feed.delivered[-1].events] == ["host"]


def test_a_host_drops_the_snapshots_that_nobody_has_asked_for(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(fileno=lambda: reading))
    pacer = pacing.Pacer()

    def snapshots():
        for at_s in range(8):
            if at_s in (2, 6):
                os.write(writing, b"junk\n1000\n") if at_s == 2 else os.close(writing)
                eventually(lambda: not pacer._offsets.empty())
            yield snapshot(cpu_percent=at_s)

    began_at = time.monotonic()
    asked, *unpaced = pacer.asked_for(snapshots(), 0)
    assert asked.cpu_percent == 2 and 1000 <= asked.receiver_time_s <= 1000 + time.monotonic() - began_at
    assert [(one.cpu_percent, one.receiver_time_s) for one in unpaced] == [(6, None), (7, None)]


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        ({"url": "https://example.org/g.git", "vcs_info": {}}, "ssh rig 'pipx install git+https://example.org/g.git'"),
        (
            {"url": "file:///a/g.whl", "archive_info": {}},
            "scp /a/g.whl rig: && ssh rig pipx install ./g.whl",
        ),
        (
            {"url": "file:///my%20clone", "dir_info": {}},
            f"tar -c -C '/my clone' {launcher.SOURCE_FILES} | ssh rig 'mkdir -p .local/src/gputui && "
            "tar -x -C .local/src/gputui && pipx install ./.local/src/gputui'",
        ),
    ],
)
def test_the_install_command_uses_the_source_of_this_install(monkeypatch, origin, command):
    monkeypatch.setattr(metadata, "distribution", lambda _: SimpleNamespace(read_text=lambda _: json.dumps(origin)))
    assert launcher.install_command("rig") == command
