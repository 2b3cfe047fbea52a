"""The entries of the command palette: every key's action, and each sort order, graph and theme."""

from collections.abc import Iterator
from functools import partial

from textual.app import SystemCommand
from textual.markup import escape

from gputui.base.text import printable
from gputui.model.series import GRAPHS
from gputui.ui import keys
from gputui.ui.arrangements import CARDS, PROCESSES
from gputui.ui.screens.page import Page

OMITTED_ACTIONS = ("command_palette", "select")


def page_commands(page: Page) -> Iterator[SystemCommand]:
    app = page.app
    for key in keys.offered(app.state.modes, page.NAME):
        if not key.keys:
            yield SystemCommand(key.help, "", partial(app.run_action, key.action, page))
        elif key.action not in OMITTED_ACTIONS:
            names = key.names if "{}" in key.action else [key.help]
            for name, (pressed, action) in zip(names, key.actions.items(), strict=False):
                run = partial(app.run_action, action, app if key.owner == "app" else page)
                yield SystemCommand(escape(f"{name}  ({keys.display_name(pressed)})"), "", run)
    for table in (CARDS, PROCESSES):
        for column in table.sort_columns:
            yield SystemCommand(f"Sort the {table.subject} by {column}", "", partial(table.sort_by, app, column), False)
    for name in GRAPHS:
        yield SystemCommand(f"Graph the {name}", "", partial(page.action_graph, name), False)
    for name in app.theme_names:
        use = partial(_use_theme, page, name)
        yield SystemCommand(escape(f"Theme {printable(name)}"), "", use, False)


def _use_theme(page: Page, name: str) -> None:
    page.app.background.spawn_for_key(page.use_theme(name))
