"""Progress messages, progress bars and report files for `doctor`, `stress` and `check`."""

import signal
import sys
import time
from pathlib import Path

from gputui.cli import output
from gputui.store import storage
from gputui.stress import control, runs
from gputui.stress.record import Run
from gputui.system import SYSTEM

POLL_S = 0.1


def show_step(step: str) -> None:
    if sys.stderr.isatty():
        output.print_message(f"{step[0].lower()}{step[1:]}...")


def report_path(text: str | None) -> Path | None:
    return None if text is None else storage.report_path(text)


def write_report(path: Path, page: str, status: int) -> None:
    """Write the report. If that fails, the command still exits with `status`, which is the result of the test."""
    storage.write_report(path, page, status)
    output.print_message(f"wrote {path}")


def follow(run: Run, *, owned: bool) -> Run:
    """Show progress bars until the stress test ends, and return its final state. If `owned`, Ctrl-C stops the test."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if owned:  # this comes before the slow imports, so that an early Ctrl-C also gives a result
        signal.signal(signal.SIGINT, lambda *_: control.ask_to_stop(run))
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(24), TaskProgressColumn()
    console, is_paused = Console(stderr=True), False
    doing = TextColumn("{task.fields[doing]}", markup=False)
    with Progress(
        *columns, doing, console=console, transient=True, auto_refresh=False, disable=not sys.stderr.isatty()
    ) as bars:
        tasks = [bars.add_task(f"{card.number} {card.name}", doing="") for card in run.devices]
        while not (now := runs.current(run.id)).verdict:
            for task, card in zip(tasks, now.devices, strict=True):
                readings = [
                    f"{t[-1]:.0f}{u}" for t, u in ((card.temperatures_c, "°C"), (card.powers_w, " W")) if t and t[-1]
                ]
                state = [card.verdict, card.reason or ""] if card.verdict else [*readings, card.activity]
                bars.update(task, completed=card.progress_percent, doing="  ".join(state))
            bars.refresh()
            if now.supervisor and SYSTEM.is_paused(now.supervisor.pid) != is_paused and (is_paused := not is_paused):
                output.print_message(
                    f"the load has stopped, because the test's process (PID {now.supervisor.pid}) is suspended"
                )
            time.sleep(POLL_S)
    if all(card.reason != "interrupted" for card in now.devices):  # after one Ctrl-C, a second must not lose the result
        signal.signal(signal.SIGINT, previous_handler)
    return now
