"""Uses an installed gputui, inside the mixed rig: the dashboard with a theme, and a stress test."""

import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from support.terminal import Terminal

program = sys.argv[1]
with Terminal(program, "--theme", "light", COLORTERM="truecolor") as terminal:
    terminal.wait_for(r"(?s)RTX 4090.*38°C.* cpu ")  # only OpenCL lists the CPU
    assert terminal.screen.buffer[0][0].bg == "fafafc"
    terminal.type("q")
    assert terminal.exit_status() == 0
subprocess.run([program, "stress", "-g", "2", "--duration", "1"], check=True, stdout=subprocess.DEVNULL)
