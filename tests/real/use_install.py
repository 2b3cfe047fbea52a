"""Uses an installed gputui, inside the mixed rig: the dashboard with a theme, a stress test, a job and the recorder."""

import json
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from support import eventually
from support.terminal import Terminal

program = sys.argv[1]


def gputui(*words, statuses=(0,)):
    """Run the installed program and return its output. Fail if it shows a traceback or one of Python's warnings."""
    done = subprocess.run([program, *words], capture_output=True, text=True, timeout=240)
    output = done.stdout + done.stderr
    assert done.returncode in statuses and "Traceback" not in output and "Warning: " not in output, (words, output)
    return done.stdout


def use_dashboard():
    with Terminal(program, "--theme", "light", COLORTERM="truecolor") as terminal:
        terminal.wait_for(r"(?s)RTX 4090.*38°C.* cpu ")  # only OpenCL lists the CPU
        assert terminal.screen.buffer[0][0].bg == "fafafc"
        terminal.type("q")
        assert terminal.exit_status() == 0
        assert b"Warning: " not in terminal.output, terminal.text


def run_job():
    gputui("run", "--detach", "--count", "1", "--", "sh", "-c", "echo the job ran")
    gputui("jobs", "wait", "1")
    assert "the job ran" in gputui("jobs", "log", "1").splitlines()


def record():
    gputui("record", "--detach")
    eventually(lambda: "RTX 4090" in gputui("list", "--at", "now", statuses=(0, 2, 3)))
    gputui("record", "--stop")
    assert json.loads(gputui("usage", "--json"))


use_dashboard()
gputui("stress", "-g", "2", "--duration", "1")
run_job()
record()
error_log = Path(dict(line.split(maxsplit=1) for line in gputui("paths").splitlines())["log"])
assert not error_log.exists(), error_log.read_text()
