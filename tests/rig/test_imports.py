"""Which modules the commands import."""

import subprocess
import sys

from support import as_json, rig, write

import gputui

COMMANDS = ["list", "ids", "topo", "label 0 a", "mask 1", "unmask 1", "quarantine 1", "env", "run -g 0 -- true", "jobs"]
COMMANDS += [
    "stress -g 2 --duration 1 --tests pcie",
    "doctor",
    "reserve",
    "record --test-alert --on-alert true",
    "check --level quick -g 3 --force",
    "watch --count 1",
    "export --once",
    "--help",
    "paths",
    "",
]


def imports_of(command):
    """Return the modules that the command's own process imports, with FORK where it forks."""
    # One write for each name, since threads import at the same time and `print` would mix their words.
    script = (
        "import os, sys\n"
        "def spy(event, facts, pid=os.getpid()):\n"
        "    if event in ('import', 'os.fork') and os.getpid() == pid:\n"
        "        os.write(2, f'\\nIMPORTED {facts[0] if facts else \"FORK\"}\\n'.encode())\n"
        "sys.addaudithook(spy)\n"
        "from gputui.cli.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script, *command.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.split()[1] for line in done.stderr.splitlines() if line.startswith("IMPORTED")]


@rig("mixed")
def test_no_command_loads_textual_or_a_driver():
    for command in COMMANDS:
        imported = set(imports_of(command))
        assert "argparse" in imported
        assert not imported & {"textual", "pyopencl", "pynvml", "pyamdgpuinfo"}, command


@rig("mixed")
def test_only_the_raw_facts_of_opencl_need_pyopencl(tmp_path):
    write(tmp_path / "numpy.py", "raise ImportError")  # pyopencl imports it
    listed = [entry for row in as_json("list", PYTHONPATH=str(tmp_path))["devices"] for entry in row["opencl"]]
    facts = [entry.facts for device in gputui.snapshot().devices for entry in device.opencl]
    queries = {
        "compute_units": "max compute units",
        "max_clock_mhz": "max clock frequency",
        "global_memory_bytes": "global mem size",
        "local_memory_bytes": "local mem size",
        "constant_memory_bytes": "max constant buffer size",
    }
    assert len(listed) == 8
    for name, query in queries.items():
        # The last entry is the CPU, whose clock and memory are the host's and may change between two readings.
        assert [entry[name] for entry in listed[:-1]] == [int(known[query]) for known in facts[:-1]], name


SLOW_MODULES = {"asyncio", "logging", "numpy", "platformdirs", "psutil", "rich", "sqlite3", "subprocess", "tempfile"}
SLOW_MODULES |= {"dataclasses", "inspect"}
CORE_PACKAGES = {"base", "cli", "jobs", "model", "monitor", "process", "runtimes", "sources", "store", "system"}
# Each quick command's further packages and slow modules, and the most modules of gputui's that it may import.
QUICK_COMMANDS = {
    "list --no-opencl": ({"render"}, 108),
    "list": ({"render", "tempfile"}, 119),
    "ps": ({"history", "render"}, 112),
    "run -g 0 -- true": ({"launch", "masking"}, 111),
}


@rig("server")
def test_the_quick_commands_import_little_and_start_the_driver_first():
    for command, (allowed, max_count) in QUICK_COMMANDS.items():
        imported = imports_of(command)
        own = {name for name in imported if name.startswith("gputui.")}
        assert ({name.split(".")[1] for name in own} - CORE_PACKAGES) | (SLOW_MODULES & set(imported)) == allowed, (
            command
        )
        assert len(own) <= max_count, command
        before_fork = set(imported[: imported.index("FORK")])
        assert not before_fork & {"argparse", "dataclasses", "json", "pathlib", "gputui.model"}, command
