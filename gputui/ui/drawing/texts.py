"""Drawing the pages that only show text: help, topology, why and the doctor's report."""

from gputui import __version__
from gputui.render.lines import Line, column_width, flowed, heading, wrapped
from gputui.render.pci_tree import tree
from gputui.ui import keys
from gputui.ui.drawing import attention
from gputui.ui.drawing.drawn import Drawn, row_area
from gputui.ui.state import DashboardState

KEY_COLUMN = 15
LEGEND = (
    "The keys for cards act on the selected cards, or else on the one under the cursor, and only where you can see it.",
    "Click a row to go to it, and twice to open it. Click a column title to sort, and again to reverse. The wheel "
    "scrolls, and over a graph it zooms. Most terminals select text while Shift is held.",
    "! marks a temperature within 5°C of the card's own limit, or a PCIe link with fewer lanes than it could have. "
    "A dash is a reading that is unknown. CL says whether an OpenCL driver offers the card.",
    "LOAD is the share of time in which anything ran, and WORK the share of compute units that were active. The load "
    "bar is solid up to WORK, and low and dim for the rest. ~ marks an estimate.",
)


def help(state: DashboardState, width: int) -> Drawn:
    sections: list[list[Line]] = []
    for title, group in keys.GROUPS.items():
        if usable := [key for key in group if key.mode in (None, *state.modes)]:
            sections.append(lines := [heading(title)])
            for key in usable:
                names = " ".join(map(keys.display_name, key.keys)) or "in the menu"
                lines += wrapped(key.help, column_width(width), "", (f"  {names:<{KEY_COLUMN}}", "bold"))
            lines.append([])
    legend = [line for text in LEGEND for line in wrapped(text, width, "muted")]
    return Drawn(flowed(sections, width) + legend, f"Help · gputui {__version__}")


def topology(state: DashboardState, width: int) -> Drawn:
    snapshot = state.current.snapshot if state.current else state.fleet.snapshots[0]
    return Drawn(tree(snapshot.devices, width), f"Topology · {snapshot.host}") if snapshot else Drawn(title="Topology")


def why(state: DashboardState, width: int) -> Drawn:
    """Draw what limits the work on each card of the cursor's host, starting with the card under the cursor."""
    from gputui.render.explanations import explanation_lines
    from gputui.why.recent import KEPT_READINGS

    if (row := state.current) is None or not row.snapshot.cards:
        return Drawn([[("There is no GPU here.", "muted")]], "Why")
    watched = () if row.host else state.work.explanations
    found = watched or state.fleet.histories[row.host].recent.explanations(row.snapshot.cards)
    lines = explanation_lines(sorted(found, key=lambda one: one.id != row.key[1]), width)
    footer = "based on the readings played so far; Space plays more" if "past" in state.modes else ""
    if "here" in state.modes and not row.host:
        footer = "from watching the cards and their processes" if watched else "looking at the processes…"
        lines = [*(line for line, _ in attention.stalled_jobs(state, width)), *lines]
    return Drawn(lines, f"Why · {row.snapshot.host}", footer or f"from the last {KEPT_READINGS} readings")


def doctor(state: DashboardState, width: int) -> Drawn:
    from gputui.render.diagnosis import report_lines

    report, progress = state.work.diagnosis, state.work.doctor_progress
    if report is None:
        text = f"{progress}…" if progress else "The doctor could not finish. Press r to try again."
        return Drawn(wrapped(text, width, "accent"), "Doctor")
    lines = report_lines(report, width, first=state.current.key[1] if state.current else None, wrap_commands=True)
    if not (report.cards_to_mask and "act" in state.modes):
        return Drawn(lines, "Doctor")
    offer = wrapped(
        f"hard-masks {', '.join(report.cards_to_mask)}, as suggested below", width, "", ("m ", "accent bold")
    )
    return Drawn([*offer, [], *lines], "Doctor", click_areas=lambda: [row_area(0, "apply_fix")])
