"""Measures the size of a year of history, the time of queries, and the recorder's cost compared with `watch`.

Run it as `tests/rig/rig server -- python benchmarks/history.py [year cost memory kills]`. On a real card, `energy`
compares `usage` with the driver's counter; it needs PyTorch.
"""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import psutil

from gputui.base import clock
from gputui.base.records import replace
from gputui.feeds.stream import parse_line
from gputui.history import database, files, pruning, writing
from gputui.history.slices import Slicer
from gputui.model.readings import Process

GPUTUI = [sys.executable, "-m", "gputui"]
DAY_S, COST_S, JOB_S = 86400, 60, 20


def call(*arguments):
    return subprocess.run([*GPUTUI, *arguments], capture_output=True, text=True, check=True).stdout


def busy(card, at_s):
    """Return the card with random busy readings, and two processes that are replaced every three hours."""
    jobs = [random.Random(int(at_s // 10800) * 100 + card.index * 2 + at) for at in range(2)]
    processes = tuple(
        Process(
            job.randrange(2**22),
            "python",
            f"user{job.randrange(12)}",
            job.randrange(1, 40_000) << 20,
            random.randrange(50),
            cpu_percent=round(random.uniform(0, 400), 1),
            host_memory_bytes=random.randrange(2**23) << 12,
            started=clock.timestamp(at_s // 10800 * 10800 + job.random()),
            idle_s=0,
        )
        for job in jobs
    )
    activity = {f"{name}_percent": round(random.uniform(0, 100), 1) for name in ("compute", "tensor", "memory")}
    return replace(
        card,
        utilization_percent=random.randrange(60, 101),
        temperature_c=random.randrange(55, 85),
        power_w=round(random.uniform(300, 700), 3),
        core_clock_mhz=random.randrange(100, 132) * 15,
        memory_used_bytes=sum(process.memory_bytes for process in processes),
        energy_j=round(500 * (at_s - 1.7e9) + random.random(), 3),
        activity=replace(card.activity, **activity),
        processes=processes,
    )


def generate(path):
    """Write a year of history. Each period goes only to the tiers that would still hold it."""
    rig, now_s = parse_line(call("watch", "--count", "1", "--no-opencl").encode()), int(time.time())
    files.prepare(path)
    for place, first_day, last_day in ((3, 365, 60), (2, 60, 7), (1, 7, 1), (0, 1, 0)):
        tiers = database.TIERS[place:]
        step_s, slicer = tiers[0].step_ms // 1000, Slicer([tiers[0].step_ms] * 5)
        for day in range(first_day, last_day, -1):
            start_s = now_s - day * DAY_S
            times_s = range(start_s, start_s + DAY_S + 1, step_s)
            snapshots = (
                replace(rig, time=clock.timestamp(at_s), devices=tuple(busy(card, at_s) for card in rig.cards))
                for at_s in times_s
            )
            with mock.patch.object(writing, "TIERS", tiers), database.transaction(path, writes=True) as file:
                writing.add(file, (piece for one in snapshots for piece in slicer.add(one)), frozenset(), ())
    with database.transaction(path, writes=True) as file:
        pruning.prune(file, 2**40)


def year():
    generate(path := files.own_file())
    print(f"a year of {len(json.loads(call('usage', '--by=gpu', '--json'))['rows'])} busy cards: ", end="")
    print(f"{path.stat().st_size / 2**20:.1f} MiB")
    ages = [f"{random.uniform(0.01, 364):.3f}d" for _ in range(10)]
    for title, commands in {
        "usage": [["usage"], *(["usage", "--since", age] for age in ages)],
        "list --at": [["list", "--at", age] for age in ages],
        "gputui --at, which reads its graphs too": [["--at", age] for age in ages],
    }.items():
        times_s = []
        for arguments in commands:
            began_at = time.monotonic()
            call(*arguments)
            times_s.append(time.monotonic() - began_at)
        print(f"{title}: the slowest of {len(times_s)} took {max(times_s):.2f} s")


def cost():
    """Compare the CPU use of `record` and `watch`. They run at once, under the same machine load."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    roots = {name: psutil.Popen([*GPUTUI, *name.split()], **quiet) for name in ("record", "watch --no-opencl")}

    def used(root):
        return sum(sum(process.cpu_times()[:2]) for process in (root, *root.children(recursive=True)))

    time.sleep(10)
    before_s = {name: used(root) for name, root in roots.items()}
    time.sleep(COST_S)
    percents = {name: 100 * (used(root) - before_s[name]) / COST_S for name, root in roots.items()}
    print("CPU, % of a core:", percents, f"ratio {percents['record'] / percents['watch --no-opencl']:.2f}")
    for root in roots.values():
        root.terminate()
        root.wait()


def memory():
    quick, sizes_mib = psutil.Popen([*GPUTUI, "record", "--interval", "0.01"], stdout=subprocess.DEVNULL), []
    for _ in range(10):
        time.sleep(60)
        sizes_mib.append(round(quick.memory_info().rss / 2**20, 1))
    quick.terminate()
    quick.wait()
    print("the recorder's RSS at the shortest interval, each minute, MiB:", sizes_mib)


def kills():
    """Kill the recorder 100 times and check the file. Each kill waits for the journal, so that it hits a write."""
    path, in_a_write = files.own_file(), 0
    journal = Path(f"{path}-journal")
    for _ in range(100):
        with subprocess.Popen([*GPUTUI, "record", "--interval", "0.05"], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            while not journal.exists():
                pass
            time.sleep(random.uniform(0, 0.001))
            process.kill()
        in_a_write += journal.exists()
        with closing(sqlite3.connect(path)) as file:
            assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        journal.unlink(missing_ok=True)  # SQLite ignores a journal that was never synced, and leaves it behind
    set_aside = len(list(path.parent.glob("*.damaged-*")))
    print(f"100 kills, {in_a_write} of them in a write: the file is sound, and {set_aside} were set aside")


def energy():
    def counter_j():
        return json.loads(call("list", "--json", "--no-opencl"))["devices"][0]["energy_j"]

    call("record", "--detach")
    time.sleep(5)
    before_j, since = counter_j(), clock.timestamp()
    load = "import time, torch\nx = torch.randn(8192, 8192, device='cuda').half()\nend = time.time() + %d\n"
    subprocess.run([sys.executable, "-c", load % JOB_S + "while time.time() < end: (x @ x).sum().item()"], check=True)
    after_j, until = counter_j(), clock.timestamp()
    time.sleep(2)
    call("record", "--stop")
    row = json.loads(call("usage", "--by=gpu", "--since", since, "--until", until, "--json"))["rows"][0]
    used_j = row["energy_kwh"] * 3.6e6
    print(f"usage {used_j:.0f} J, the driver {after_j - before_j:.0f} J, ratio {used_j / (after_j - before_j):.3f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("year", "cost", "memory", "kills"):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_STATE_HOME"] = folder
            globals()[name]()
