"""Tests of the source code's structural rules."""

import ast
import re

import pytest
from support import ROOT
from textual.app import App
from textual.screen import Screen
from textual.scroll_view import ScrollView
from textual.widgets import Input

from gputui.ui import keys, screens
from gputui.ui.app import Dashboard
from gputui.ui.screens.jobs import Jobs, OneJob
from gputui.ui.screens.overview import Overview
from gputui.ui.widgets.log import LogPanel
from gputui.ui.widgets.sheet import Sheet
from gputui.ui.widgets.tables import Table


def test_only_the_back_ends_know_which_system_this_is():
    for path in set((ROOT / "gputui").rglob("*.py")) - set((ROOT / "gputui/system").glob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        assert not modules & {"fcntl", "termios", "pwd", "grp", "pty", "resource", "msvcrt"}, path
        attributes = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
        assert not attributes & {"sys.platform", "os.name"}, path


@pytest.mark.parametrize("key", keys.KEYS, ids=lambda key: key.action)
def test_every_key_has_its_action(key):
    owners = {"app": [Dashboard], "page": [Overview], "overview": [Overview], "list": [Table, Sheet, LogPanel]}
    owners["log"] = [Jobs, OneJob]
    own = owners.get(key.owner) or [type(screens.BY_NAME[key.owner]())]
    for owner in own + (owners["page"] if key.is_everywhere else []):
        assert callable(getattr(owner, f"action_{key.action.partition('(')[0]}"))


def test_only_one_module_uses_textuals_private_names():
    private_names = {
        name for kind in (App(), Screen(), ScrollView(), Input) for name in dir(kind) if re.match("_[a-z]", name)
    }
    for path in set((ROOT / "gputui/ui").rglob("*.py")) - {ROOT / "gputui/ui/terminal/cells.py"}:
        nodes = list(ast.walk(ast.parse(text := path.read_text())))
        used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        used |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
        has_widget = re.search(r"class \w+\(.*(Screen|Panel|Widget|Page|Table|Question|Prompt|App)", text)
        assert not (has_widget and used & private_names) and not re.search(r"textual[\w.]*\._", text), path


def test_the_released_public_names_are_still_exported():
    import gputui

    released = {"snapshot", "environment", "Snapshot", "Device", "Errors", "Event", "Link", "Mask", "OpenCLDevice"}
    assert released | {"Process", "GputuiError"} <= set(gputui.__all__)
    assert all(callable(getattr(gputui, name)) for name in gputui.__all__)
