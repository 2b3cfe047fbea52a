"""The `gputui` command with no subcommand, which opens the dashboard."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import TYPE_CHECKING

from gputui.base.errors import SUCCESS, GputuiError, UnknownError
from gputui.cli import output
from gputui.feeds.feed import Feed, Update
from gputui.feeds.local import LocalFeed
from gputui.model.snapshot import Snapshot
from gputui.process.inbox import Inbox
from gputui.store.config import Settings
from gputui.system import SYSTEM
from gputui.ui.update_queue import UpdateQueue

if TYPE_CHECKING:
    from argparse import Namespace


def _feeds(arguments: "Namespace", settings: Settings) -> list[Feed]:
    if sum([arguments.demo, arguments.replay is not None, arguments.at is not None, bool(arguments.host)]) > 1:
        raise GputuiError("use only one of --demo, --replay, --at and --host")
    if arguments.demo:
        from gputui.feeds.demo.feed import DemoFeed

        return [DemoFeed(settings)]
    if arguments.replay is not None:
        from gputui.feeds.recording import Recording
        from gputui.feeds.replay import ReplayFeed

        return [ReplayFeed(Recording(Path(arguments.replay)))]
    if arguments.at is not None:
        from gputui.base import times
        from gputui.feeds.history_playback import HistoryFeed, HistoryPlayback
        from gputui.history.archive import Archive

        return [HistoryFeed(HistoryPlayback(Archive(), times.parse_at_s(arguments.at)))]
    if not arguments.host:
        return [LocalFeed(settings)]
    from gputui.feeds import remote, ssh

    hosts = ssh.expand_hosts(arguments.host, settings)
    return [LocalFeed(settings), *(remote.RemoteFeed(host, settings) for host in hosts)]


def main(arguments: "Namespace") -> int:
    settings = output.settings_from(arguments)
    feeds = _feeds(arguments, settings)
    try:
        if not _has_screen():
            _print_once(feeds, settings)
            return SUCCESS
        updates = UpdateQueue(feeds, settings)  # this starts reading the cards while the UI is imported
        from gputui.ui.setup import Setup
        from gputui.ui.start import run

        return run(Setup(feeds, settings, has_theme_flag=arguments.theme is not None, is_served=_is_served()), updates)
    finally:
        for feed in feeds:
            feed.close()


def _is_served() -> bool:
    """Return whether the dashboard runs under `textual serve`."""
    return os.environ.get("TEXTUAL_DRIVER", "").endswith("WebDriver")


def _has_screen() -> bool:
    if _is_served():
        return True
    return all(map(SYSTEM.is_terminal, (sys.stdin, sys.stdout))) and os.environ.get("TERM") != "dumb"


def _print_once(feeds: list[Feed], settings: Settings) -> None:
    from gputui.cli.listing import print_table
    from gputui.render.palette import Palette

    Palette.for_terminal(settings)  # this raises for a broken theme, as the dashboard would

    inboxes: list[Inbox[Update]] = [Inbox() for _ in feeds]
    for feed, inbox in zip(feeds, inboxes, strict=True):
        if not isinstance(feed, LocalFeed):
            feed.start(inbox.put)
    for feed, inbox in zip(feeds, inboxes, strict=True):
        snapshot = feed.monitor.full_snapshot() if isinstance(feed, LocalFeed) else _first_answer(feed, inbox)
        if heading := feed.caption() or (snapshot.host if len(feeds) > 1 else ""):
            output.write(": ".join(filter(None, [heading, snapshot.unreachable])))
        print_table(snapshot, settings)
        if not snapshot.cards and len(feeds) == 1:
            output.print_message("no GPU was found on the PCI bus, in NVML or in OpenCL")


def _first_answer(feed: Feed, inbox: Inbox[Update]) -> Snapshot:
    while not feed.failure:
        with suppress(Empty):
            if not (snapshot := inbox.get(timeout_s=1).snapshot).is_connecting:
                return snapshot
    raise UnknownError(f"cannot read the cards: {feed.failure}")
