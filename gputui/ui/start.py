"""The dashboard's entry point, which draws the first readings while Textual is still being imported."""

import gc
import sys

from gputui.feeds.feed import Update
from gputui.render.lines import Line, box_edge, fitted, heading
from gputui.ui.drawing import bars, cards
from gputui.ui.drawing.sizes import BORDER_COLUMNS, BORDER_ROWS, MIN_BOXED_WIDTH, MIN_HEIGHT
from gputui.ui.setup import Setup
from gputui.ui.state import DashboardState
from gputui.ui.terminal.modes import Terminal
from gputui.ui.update_queue import UpdateQueue

FIRST_READINGS_TIMEOUT_S = 0.06  # how long the slow import of Textual waits for the first readings
# With Python's default thread switch interval of 5 ms, the import would delay each step of the first reading.
STARTUP_SWITCH_INTERVAL_S = 0.0005


def first_frame(state: DashboardState, width: int, height: int) -> list[Line]:
    """Draw the overview's bars and card table without Textual, exactly where Textual will later put them."""
    if width < MIN_BOXED_WIDTH or height < MIN_HEIGHT:
        return []
    inner_width = width - BORDER_COLUMNS
    table = cards.draw(state, inner_width, cards.wanted_height(state, inner_width, height - 2 - BORDER_ROWS))
    rows = [[("│ ", "faint"), *fitted(line, inner_width), (" │", "faint")] for line in table.lines]
    top, bottom = box_edge("╭╮", heading(table.title), [], width, "faint"), box_edge("╰╯", [], [], width, "faint")
    lines = [*bars.title_bar(state, "overview", width).lines, top, *rows, bottom]
    lines += [*[[]] * (height - 1 - len(lines)), *bars.key_bar(state.modes, "overview", width).lines]
    return [fitted(line, width) for line in lines]


def run(setup: Setup, updates: UpdateQueue) -> int:
    """Run the dashboard until the user quits, and return the exit status."""

    def draw_early(update: Update) -> None:
        setup.fleet = setup.fleet.with_update(0, update)
        for row, line in enumerate(first_frame(setup.state, *terminal.size())):
            terminal.painter.put_line(row, 0, line, setup.palette)
        terminal.write(terminal.painter.take())

    gc.disable()  # until the first frame; start-up leaves little garbage, and a collection takes 5 ms
    original_switch_s = sys.getswitchinterval()
    sys.setswitchinterval(STARTUP_SWITCH_INTERVAL_S)
    with Terminal(setup.feeds) as terminal:
        if terminal.is_taken:
            updates.divert(draw_early)
            updates.has_delivered.wait(FIRST_READINGS_TIMEOUT_S)
        try:
            # Keep asyncio from importing ssl, which is optional and costs 3 MiB.
            sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]
            from gputui.ui.app import Dashboard

            app = Dashboard(setup, updates, terminal)
            sys.setswitchinterval(original_switch_s)
            app.run(mouse=setup.settings.mouse)
        finally:
            updates.divert(None)
    if setup.feeds[0].is_real and app.work.check_progress:
        _print_notice("quitting stopped the check before it finished; `gputui check` runs one without the dashboard")
    elif setup.feeds[0].is_real and any(not (run.verdict or run.detached) for run in app.work.runs):
        _print_notice("quitting stopped the stress test; use `gputui stress --detach` for a test that keeps running")
    if app.background.has_unsaved_work:
        _print_notice("your last change may not have been saved, since the disk was slow or a file was locked")
    return app.return_code or 0


def _print_notice(text: str) -> None:
    print(f"gputui: {text}", file=sys.stderr)
