import ast
import subprocess
import sys

import pytest
from support import ROOT, rig

from gputui.view import keys

# A package may import only those before it.
LAYERS = ["", "sources", "monitor", "masking", "launch", "stress", "doctor", "export", "view", "ui", "cli"]
DOORS = ("api.py", "__init__.py", "__main__.py")
COMMANDS = ["list", "ids", "topo", "label 0 a", "mask 1", "unmask 1", "quarantine 1", "env", "run -g 0 -- true", "jobs"]
COMMANDS += [
    "stress -g 2 --duration 1 --tests pcie",
    "doctor",
    "watch --count 1",
    "export --once",
    "--help",
    "paths",
    "",
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def layer_of(parts):
    return LAYERS.index(parts[0]) if parts and parts[0] in LAYERS else 0


def test_imports_point_one_way():
    files = [path for path in (ROOT / "gputui").rglob("*.py") if path.parent.name != "gputui" or path.name not in DOORS]
    assert len(files) > 100
    for path in files:
        own = layer_of(path.relative_to(ROOT / "gputui").parts)
        for name in imports_of(path):
            package, *parts = name.split(".")
            assert package != "gputui" or layer_of(parts) <= own, f"{path} imports {name}"
            assert package != "textual" or LAYERS[own] == "ui", f"{path} imports Textual"


@rig("mixed")
def test_no_command_loads_textual_or_a_driver():
    script = (
        "import os, sys\n"
        "def spy(event, facts, pid=os.getpid()):\n"
        "    if event == 'import' and os.getpid() == pid: print('IMPORTED', facts[0], file=sys.stderr)\n"
        "sys.addaudithook(spy)\n"
        "from gputui.cli.main import main; main()"
    )
    for command in COMMANDS:
        done = subprocess.run([sys.executable, "-c", script, *command.split()], capture_output=True, text=True)
        imported = {line.split()[1] for line in done.stderr.splitlines() if line.startswith("IMPORTED")}
        assert done.returncode == 0, done.stderr
        assert "argparse" in imported
        assert not imported & {"textual", "pyopencl", "pynvml", "pyamdgpuinfo"}, command


def test_nothing_for_linux_alone_is_imported_at_the_top_of_a_module():
    for path in (ROOT / "gputui").rglob("*.py"):
        names = {
            a.name for node in ast.parse(path.read_text()).body if isinstance(node, ast.Import) for a in node.names
        }
        assert not names & {"fcntl", "termios", "pwd", "grp", "pty", "resource"}, path


@pytest.mark.parametrize("key", keys.KEYS, ids=lambda key: key.action)
def test_every_key_has_its_function(key):
    module, name = key.action.split(".")
    assert callable(getattr(__import__(f"gputui.ui.actions.{module}", fromlist=[name]), name))


def test_the_released_names_are_all_there():
    import gputui

    released = {"snapshot", "environment", "Snapshot", "Device", "Errors", "Event", "Link", "Mask", "OpenCLDevice"}
    assert released | {"Process", "GputuiError"} <= set(gputui.__all__)
    assert all(callable(getattr(gputui, name)) for name in gputui.__all__)
