"""The cards or the process that an action applies to."""

from functools import partial
from typing import TYPE_CHECKING

from gputui.base.errors import GputuiError
from gputui.model.device import Device
from gputui.ui.base_app import BaseApp
from gputui.ui.drawing.sizes import MIN_HEIGHT, MIN_WIDTH
from gputui.ui.rows import CardRow, ProcessRow, process_rows

if TYPE_CHECKING:
    from gputui.masking.plan import Choice

REMOTE_IS_READ_ONLY = "A remote host's cards are read-only here. Press o to open that host's own dashboard."


def rows(app: BaseApp) -> list[CardRow]:
    """Return the rows that a key acts on. Raise GputuiError unless the page shows them, so that a slip does no harm."""
    if app.page_name not in ("overview", "details"):
        raise GputuiError("That key acts on a card, and this page shows none to choose. Press Esc to go back first.")
    if app.size.width < MIN_WIDTH or app.size.height < MIN_HEIGHT:
        raise GputuiError("The terminal is too small to show the cards.")
    return app.state.targets if app.page_name == "overview" else list(filter(None, [app.state.current]))


def process(app: BaseApp) -> ProcessRow | None:
    """Return the process whose page is open, or else the one under the process table's cursor."""
    if app.page_name == "process":
        return next(iter(process_rows(app.state.fleet.snapshots, app.view.process)), None)
    return app.state.current_process


def cards(app: BaseApp) -> list[Device]:
    """Return the selected cards, or else the card under the cursor. Raise GputuiError for none or a remote card."""
    chosen = rows(app)
    if any(row.host for row in chosen):
        raise GputuiError(REMOTE_IS_READ_ONLY)
    if not (found := [row.device for row in chosen if row.device]):
        raise GputuiError("There is no card under the cursor.")
    return found


async def choice(app: BaseApp, chosen: list[Device]) -> "Choice":
    """Return the `chosen` cards as a `Choice`, the form that launching a program or a stress test needs."""
    snapshot = app.fleet.snapshots[0]
    assert snapshot
    return await app.background.in_disk_thread(partial(app.controls(to_act=False).choose, chosen, snapshot))


def names(devices: list[Device]) -> str:
    if len(devices) == 1:
        return f"GPU {devices[0].index}, {devices[0].name}"
    return f"GPUs {', '.join(str(device.index) for device in devices)}"
