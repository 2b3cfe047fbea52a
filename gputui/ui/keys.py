"""The table of actions, from which the bindings, the key bar, the menus, the palette and the help page are made."""

from collections.abc import Collection
from typing import NamedTuple


class Key(NamedTuple):
    keys: tuple[str, ...]  # an action without a key is offered only in a menu and in the command palette
    action: str  # a Textual action; if it contains {}, the two keys fill in -1 and 1
    help: str
    label: str = ""  # the short text in the key bar, by which BARS names the key
    mode: str | None = None  # the key is offered only while `DashboardState.modes` contains this
    owner: str = "page"  # what binds the key: "app", every "page", every "list", a job's "log", or a page by its name
    names: tuple[str, ...] = ()  # the names in the command palette of an action that has two keys
    is_everywhere: bool = False  # pages other than the owner offer the action too, without a key
    pages: tuple[str, ...] = ()  # if given, the action works only on these pages, which show its effect

    def as_offered(self, modes: Collection[str], page: str) -> "Key | None":
        """Return the action as the page offers it, or None if the page does not."""
        if (self.mode is not None and self.mode not in modes) or (self.pages and page not in self.pages):
            return None
        if self.owner in ("app", "page", "list", page, *(("jobs", "log") if page == "job" else ())):
            return self
        return self._replace(keys=(), label="", owner="page") if self.is_everywhere else None

    @property
    def actions(self) -> dict[str, str]:
        """Map each key to its action, with -1 or 1 filled in if the action has a direction."""
        return {key: self.action.format(2 * at - 1) for at, key in enumerate(self.keys)}


TABLES = ("overview", "processes")
GRAPHS = ("overview", "details")
GROUPS = {
    "Move": [
        Key(("up", "down"), "move({})", "Move", owner="list"),
        Key(("k", "j"), "move({})", "Move", owner="list"),
        Key(("pageup", "pagedown"), "move_by_page({})", "Move by a page", owner="list"),
        Key(("home", "end"), "move_to_end({})", "Move to the first or last", owner="list"),
        Key(("shift+tab", "tab"), "move_focus({})", "Move to the next panel"),
        Key(("enter",), "open", "Details of the card, process or job", "details"),
        Key(("escape",), "back", "Go back, or clear the filter, selection and results", "back"),
        Key(("left", "right"), "move_card({})", "In the details: another card", "card", owner="details"),
        Key(("space",), "select", "Select, so that keys act on several rows", "select"),
        Key((".",), "menu", "Menu of all actions for this row", "actions", "here"),
    ],
    "Pages": [
        Key(("J",), "page('jobs')", "Jobs, the queue and logs", "jobs", "here"),
        Key(("p",), "page('processes')", "Processes", "processes"),
        Key(("w",), "page('why')", "Why: what limits the work, and on which line", "why"),
        Key(("d",), "diagnose", "Doctor: why a card is missing, hanging or slow", "doctor", "here"),
        Key(("t",), "page('topology')", "Topology"),
        Key(("e",), "page('events')", "Event log"),
        Key(("S",), "page('stress')", "Stress test results", mode="here"),
        Key(("?", "h", "f1"), "page('help')", "Help"),
    ],
    "Cards": [
        Key(("x",), "launch", "Launch a program", "launch", "act"),
        Key(("m",), "mask", "Mask or unmask, without asking", "mask", "act"),
        Key(("M",), "mask_menu", "Mask with a reason, hard-mask, or plan a quarantine", mode="act"),
        Key(("s",), "stress", "Start or stop a stress test", "stress", "act"),
        Key(("A",), "check", "Check: a two-minute acceptance test", "check", "act"),
        Key((), "check_with_options", "Check the card, choosing a level, an expected model or a report", mode="act"),
        Key((), "reserve", "Reserve the card", mode="act"),
        Key((), "release", "Release the card's reservation", mode="act"),
        Key((), "clear_faults", "Clear the card's recorded faults", mode="act"),
        Key(("c",), "copy_settings", "Copy the variables that select these cards", mode="here"),
        Key(("l",), "label", "Label", mode="act"),
        Key(("m",), "apply_fix", "On the doctor's page: apply the mask that it suggests", mode="act", owner="doctor"),
        Key(("o",), "visit_host", "Open a remote host's own dashboard", "open host", "hosts"),
    ],
    "Processes": [
        Key(("K", "f9"), "signal", "Kill or signal a process", "kill", "act"),
        Key((), "pause_process", "Pause or resume a process", mode="act", pages=(*TABLES, "details", "process")),
    ],
    "Jobs, on their page": [
        Key(("x",), "queue", "Queue a command or a batch file (a sweep)", "queue", "act", "jobs", is_everywhere=True),
        Key(("enter", "w"), "open", "Details, with why the job failed or where it is", "details", "here", "jobs"),
        Key(("f",), "put_first", "Move to the front of the queue", "front", "act", "jobs"),
        Key(("P",), "pause_jobs", "Pause or resume", "pause", "act", "jobs"),
        Key(("r",), "retry", "Retry", "retry", "act", "jobs"),
        Key(("K", "f9"), "signal", "Stop", "stop", "act", "jobs"),
        Key(("D", "delete"), "remove", "Remove, with the log", "remove", "act", "jobs"),
        Key(("a",), "select_same_state", "Select all in the same state", "same state", "here", "jobs"),
        Key(("/",), "search", "In the log, after Tab: search", "search", "here", "log"),
        Key(("n", "N"), "next_match({})", "In the log: the match before or after", "match", "here", "log"),
    ],
    "View": [
        Key(("/", "f3", "f4"), "filter", "Filter by name, state, command and more", "filter"),
        Key(("<", ">"), "sort({})", "Sort by another column", "sort", pages=TABLES),
        Key(("R",), "reverse", "Reverse the order", pages=TABLES),
        Key(("C", "f2"), "choose_columns", "Choose the columns", "columns", pages=TABLES),
        Key(("u",), "group", "Group the processes by user", "by user", pages=(*TABLES, "usage")),
        Key(("g",), "graph", "Graph another reading", "graph", pages=GRAPHS),
        Key(
            ("Z", "z"),
            "zoom({})",
            "Shorten or lengthen the time range",
            "zoom",
            names=("Zoom in", "Zoom out"),
            pages=(*GRAPHS, "process", "usage"),
        ),
        Key(("f",), "unfold", "In the details: show or hide the OpenCL properties", "unfold", owner="details"),
        Key(("a",), "show_all", "Show or hide display-only chips", pages=("overview",)),
        Key(("T",), "next_theme", "Next theme"),
        Key(("r",), "retry", "Rerun this page's test, or detect OpenCL again", "again", "here"),
    ],
    "History": [
        Key(("escape",), "back", "In the history: return to now", "now", "past", "overview"),
        Key(("@",), "go_to_time", "Go to a time", "go to", "history"),
        Key(("enter",), "open", "In the event log: go to the event's time", "go to event", owner="events"),
        Key(("U",), "page('usage')", "Usage: GPU-hours by user or card", mode="history"),
        Key(("u",), "group", "On the usage page: group by user or by card", "by user or card", owner="usage"),
        Key(("H",), "record", "Start recording the history", "record", "history"),
        Key((), "stop_recording", "Stop the recorder of the history", mode="history"),
    ],
    "Replay": [
        Key(("space",), "pause", "Pause or play", "pause", "replay"),
        Key((",", "."), "step({})", "Step back or forward", "step", "replay", names=("Step back", "Step forward")),
        Key(("-", "+"), "speed({})", "Slower or faster", "speed", "replay", names=("Slower", "Faster")),
        Key(("left", "right"), "seek({})", "Seek by a minute", "seek", "replay", names=("Seek back", "Seek forward")),
        Key(("[", "]"), "seek_tenth({})", "Seek by a tenth", mode="replay", names=("Jump back", "Jump forward")),
        Key(("n",), "next_event", "Jump to the next event", "next event", "replay"),
    ],
    "Anywhere": [
        Key(("ctrl+p",), "command_palette", "Find any action by its name", owner="app"),
        Key(("ctrl+l",), "repaint", "Draw the whole screen again", owner="app"),
        Key(("ctrl+z",), "suspend_process", "Suspend", owner="app"),
        Key(("q", "f10", "ctrl+c"), "quit", "Quit", owner="app"),
    ],
}
KEYS = [key for group in GROUPS.values() for key in group]
# The labels in each page's key bar. If not all fit, the first ones are shown.
BARS = {
    "overview": "now, pause, step, speed, seek, next event, open host, jobs, actions, details, why, launch, processes, "
    "mask, stress, doctor, filter, sort, graph, zoom",
    "details": "back, pause, step, speed, next event, card, actions, why, launch, mask, stress, doctor, zoom, unfold",
    "processes": "back, details, actions, kill, filter, sort, columns, by user",
    "process": "back, actions, kill, zoom",
    "jobs": "back, queue, details, actions, retry, stop, pause, front, filter, remove, select, same state",
    "job": "back, search, match, actions, retry, stop, pause, front, remove",
    "stress": "back, stress",
    "doctor": "back, again",
    "check": "back, again",
    "events": "back, go to event, go to",
    "usage": "back, by user or card, zoom, go to, record",
}
NAMES = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}


def display_name(key: str) -> str:
    return NAMES.get(key) or (key if len(key) == 1 else key.title().replace("+", "-"))


def offered(modes: Collection[str], page: str) -> list[Key]:
    """Return the actions that a page offers, without any whose key or action the page has taken over."""
    found = list(filter(None, (key.as_offered(modes, page) for key in KEYS)))
    own = [key for key in found if key.owner not in ("app", "page", "list")]
    taken = {one for key in own for one in (key.action, *key.keys)}
    return [key for key in found if key in own or taken.isdisjoint((key.action, *key.keys[:1]))]


def in_bar(modes: Collection[str], page: str) -> list[Key]:
    by_label = {key.label: key for key in offered(modes, page)}
    return [by_label[label] for label in BARS.get(page, "back").split(", ") if label in by_label]


def bindings(owner: str) -> list[tuple[str, str, str]]:
    """Return Textual bindings for the keys whose `Key.owner` is `owner`, such as "app" or the name of a page.

    A comma is spelled out, since Textual splits keys on commas.
    """
    # Of two bindings for one key, the first that is available wins. Those of a replay are unavailable outside it.
    owned = sorted((key for key in KEYS if key.owner == owner), key=lambda key: key.mode != "replay")
    prefix = "screen." if owner == "log" else ""
    return [
        (name.replace(",", "comma"), prefix + action, key.help) for key in owned for name, action in key.actions.items()
    ]
