"""Compares a host that has only Python 3.10 with one that has gputui, through a real sshd on loopback.

Run it as root, after `tests/run real` has fetched sshd and that Python:

    tests/rig/rig server -- python benchmarks/bare_hosts.py
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from cost import medians_ms

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import GPUTUI
from support.servers import serving
from support.sshd import install, sshd_command


def first_readings_s(host_count=1):
    hosts, began_at = ",".join(f"far{number}" for number in range(host_count)), time.monotonic()
    subprocess.run([GPUTUI, "watch", "--count", "1", "--no-opencl", "--host", hosts], capture_output=True, check=True)
    return time.monotonic() - began_at


def cost_s(host_count):
    """Return the time until every host's first readings, and the CPU time of the watching gputui and its ssh."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall_s = first_readings_s(host_count)
    return wall_s, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


with tempfile.TemporaryDirectory() as name, serving(*sshd_command(home := Path(name))):

    def installed():
        install(home, f'exec {GPUTUI} "$@"')
        seconds = first_readings_s()
        shutil.rmtree(home / ".local/bin")
        return seconds

    def bare_without_cache():
        shutil.rmtree(home / ".cache", ignore_errors=True)
        return first_readings_s()

    times_ms = medians_ms({"installed": installed, "bare, first time": bare_without_cache, "bare": first_readings_s})
    for title, time_ms in times_ms.items():
        print(f"first readings, {title:<18}{time_ms:6.0f} ms   {time_ms - times_ms['installed']:+5.0f} ms")
    print(f"the code that is sent: {(home / '.cache/gputui/sent-code.zip').stat().st_size / 1000:.0f} kB")
    rounds = [(*cost_s(1), *cost_s(10)) for _ in range(3)]
    wall_1, cpu_1, wall_10, cpu_10 = map(median, zip(*rounds, strict=True))
    print(
        f"ten bare hosts against one: {wall_10 / wall_1:.1f} times the time, {cpu_10 / cpu_1:.1f} times the local CPU"
    )
