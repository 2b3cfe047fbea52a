"""Opening another host's own dashboard over SSH."""

import signal
import subprocess

from gputui.base.errors import GputuiError
from gputui.feeds.remote import RemoteFeed
from gputui.ui.base_app import BaseApp


async def visit(app: BaseApp) -> None:
    """Suspend this dashboard, and run the dashboard of the host under the cursor until the user quits it."""
    row = app.state.current
    if row is None or not isinstance(feed := app.feeds[row.host], RemoteFeed):
        raise GputuiError("Move the cursor to a remote host's row first.")
    command = feed.dashboard_command()
    previous_handler = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for ssh
    with app.suspend():
        try:
            failure = f"status {status}" if (status := subprocess.call(command)) else None
        except OSError as error:
            failure = error.strerror
    signal.signal(signal.SIGINT, previous_handler)
    if failure:
        raise GputuiError(f"ssh to {feed.host} failed: {failure}")
