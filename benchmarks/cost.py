"""Compares gputui's costs with those of nvitop, and of nvtop if it is on the path.

python benchmarks/cost.py [keys] [jobs] [start] [commands] [busy] [idle]

The peers hang on the `hostile` rig, so measure only `keys` there.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import nan
from pathlib import Path
from statistics import median

from ptycost import Program

REPEATS, SETTLING_S, BUSY_S = 9, 5, 15
JOB_COUNT, LOG_BYTES = 50_000, 10 * 2**30  # the log is a sparse file
IDLE_S = 120  # long enough for one of gputui's repaints, which are half of its output when idle
RESTING_S = 20  # a graph starts with the driver's last 14 s of load, and earlier work there would move across it
TEMPERATURE = rb"\d\d(\xc2\xb0|f)?C"  # f is the degree sign among a terminal's line-drawing characters
TEXTUAL_STARTS = b"\x1b[?2004h"  # it turns bracketed paste on just before its first frame
MONITORS = {"gputui": ["gputui"], "nvitop": ["nvitop", "--interval", "1"], "nvtop": ["nvtop", "-d", "10"]}
BARE_APP = """
import os
reading, writing = os.pipe()
if not os.fork():
    import pynvml
    pynvml.nvmlInit()
    os.write(writing, b"%dC" % pynvml.nvmlDeviceGetTemperature(pynvml.nvmlDeviceGetHandleByIndex(0), 0))
    os._exit(0)
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static(os.read(reading, 9).decode())
Bare().run()
"""


def start_s(command, after=b""):
    with Program(command) as program:
        return program.time_until(TEMPERATURE, after=after)


def command_s(command):
    began_at = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - began_at


def medians_ms(jobs):
    """Return each job's median time. The runs are interleaved, so changes in the machine's load affect all equally."""
    rounds = [{name: job() for name, job in jobs.items()} for _ in range(REPEATS)]
    return {name: 1000 * median(times[name] for times in rounds) for name in jobs}


def report(title, figures):
    own, *_ = figures.values()
    peers = (f"{name} {value:.2f} (ratio {own / (value or nan):.2f})" for name, value in list(figures.items())[1:])
    print(f"{title:<34}{own:9.2f}   {', '.join(peers)}", flush=True)


def steady(program, seconds):
    with program:
        program.drain(SETTLING_S)
        return program.steady(seconds)


def monitors():
    return {name: command for name, command in MONITORS.items() if shutil.which(name)}


def report_keys(title, program, presses):
    times_ms = [1000 * program.key_s(*press) for press in presses]
    print(f"{f'{title}, ms':<34}{median(times_ms):9.2f}   slowest of {len(times_ms)}: {max(times_ms):.2f}", flush=True)


def keys():
    with Program(["gputui"]) as program:
        program.drain(3)
        report_keys("key to screen", program, [(b"t", rb"Topology"), (b"t", rb"NAME")] * 10)


def jobs():
    """Measure keys and CPU use with JOB_COUNT jobs in the queue. The running one has a log of LOG_BYTES."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"XDG_STATE_HOME": folder}
        Path(folder, "batch").write_text("".join(f"sleep 3600 0.{number}\n" for number in range(JOB_COUNT)))
        run = partial(subprocess.run, env=os.environ | env, capture_output=True, check=True)
        run(["gputui", "run", "-g", "0", "--batch", Path(folder, "batch")])
        try:
            time.sleep(3)
            os.truncate(log := Path(folder, "gputui/jobs/1.log"), LOG_BYTES)
            with log.open("a") as file:
                file.writelines(f"\nstep {step} " + f"{step % 10}" * 40 for step in range(5000))
            with Program(["gputui"], env) as program, Program(MONITORS["nvitop"]) as peer, ThreadPoolExecutor() as pool:
                list(pool.map(lambda one: one.drain(SETTLING_S), (program, peer)))
                costs = pool.map(lambda one: one.steady(4 * BUSY_S), (program, peer))
                report_costs("many jobs", dict(zip(("gputui", "nvitop"), costs, strict=True)))
                report_keys("many jobs: open page", program, [(b"J", rb"LATEST"), (b"J", rb"TEMP")] * 10)
                report_keys("many jobs: first log", program, [(b"J", rb"step 4999")])
                report_keys("many jobs: move", program, [(b"j", "▸".encode()), (b"k", "▸".encode())] * 20)
                program.key_s(b"\t", rb"searches")
                report_keys("many jobs: scroll log", program, [(b"k", rb"(\d)\1{30}")] * 20)
        finally:
            run(["gputui", "jobs", "stop", "all"])


def start():
    report("start to readings, ms", medians_ms({name: lambda c=c: start_s(c) for name, c in monitors().items()}))
    apps = {"gputui": ["gputui"], "bare app": [sys.executable, "-c", BARE_APP]}
    frames = {name: lambda c=c: start_s(c, TEXTUAL_STARTS) for name, c in apps.items()}
    report("start to Textual's frame, ms", medians_ms(frames))


def commands():
    for arguments in ("list --no-opencl", "ps", "run -g 0 -- true", "list"):
        pair = {"gputui": ["gputui", *arguments.split()], "nvitop -1": ["nvitop", "-1"]}
        report(f"{arguments}, ms", medians_ms({name: lambda c=c: command_s(c) for name, c in pair.items()}))


def report_costs(label, costs):
    for title in costs["gputui"]:
        report(f"{label}: {title}", {name: cost[title] for name, cost in costs.items()})


def idle():
    """Measure the monitors on an idle card. They run at once, so that they show the same readings."""
    time.sleep(RESTING_S)
    programs = {name: Program(command) for name, command in monitors().items()}
    with ThreadPoolExecutor() as pool:
        costs = pool.map(lambda program: steady(program, IDLE_S), programs.values())
        report_costs("idle", dict(zip(programs, costs, strict=True)))


def busy():
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("varying_load.py")], stdout=subprocess.PIPE
    ) as load:
        try:
            load.stdout.readline()
            report_costs("busy", {name: steady(Program(command), BUSY_S) for name, command in monitors().items()})
            if load.poll() is not None:
                sys.exit("the load ended early, so the busy figures are wrong")
        finally:
            load.terminate()


# Idle comes first, since a card that has just worked goes on cooling.
PARTS = {part.__name__: part for part in (idle, keys, jobs, start, commands, busy)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
