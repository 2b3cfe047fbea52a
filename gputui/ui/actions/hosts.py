"""Visiting another host's own dashboard."""

import subprocess

from gputui.errors import GputuiError
from gputui.monitor.remote import RemoteFeed
from gputui.ui.app import Dashboard


def visit(app: Dashboard) -> None:
    row = app.board.current()
    if row is None or not isinstance(feed := app.feeds[row.host], RemoteFeed):
        raise GputuiError("Move to another host's row first.")
    with app.suspend():
        try:
            ending = f"status {status}" if (status := subprocess.call(feed.dashboard_command())) else None
        except OSError as error:
            ending = error.strerror
    app.canvas.redraw(None)
    if ending:
        raise GputuiError(f"ssh to {feed.host} failed: {ending}")
