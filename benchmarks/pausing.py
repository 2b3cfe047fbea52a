"""Whether paused jobs end with the same results, and what gputui adds to the driver's time, on the first NVIDIA card.

    python benchmarks/pausing.py [identical|urgent|full|overhead]...

It needs PyTorch, JAX, CuPy, driver 570 or later, and 20 GiB of free RAM. The exit status is 1 if a check fails.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PAUSE_COUNT, REPEATS, BALLAST_GIB = 10, 3, 4
LONG_PAUSE_S = 6  # a thread of JAX asks about the card every 5 s
ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join(sys.path),
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # PyTorch's deterministic mode needs this
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "XLA_FLAGS": "--xla_gpu_autotune_level=0",  # tuning may pick different kernels in two runs
}


def gputui(*words):
    return subprocess.run(["gputui", *map(str, words)], capture_output=True, text=True, env=os.environ | ENVIRONMENT)


def timed(*words):
    began_at = time.monotonic()
    if (done := gputui(*words)).returncode or "stays held" in done.stderr:
        sys.exit(done.stderr)
    return time.monotonic() - began_at


def wait_until(condition):
    ends_at = time.monotonic() + 90
    while not condition():
        if time.monotonic() > ends_at:
            sys.exit(gputui("jobs", "log", "all", "--tail", 8).stdout or "timed out")
        time.sleep(0.05)


class Program:
    def __init__(self, name, *arguments, flags=("--wait",), is_slow=True):
        """Start one of `programs.pausable` as a job with these flags or, if they are None, outside the queue."""
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["XDG_STATE_HOME"]))
        if is_slow:
            (self.folder / "slowly").touch()
        command = [sys.executable, "-m", "programs.pausable", name, str(self.folder), *map(str, arguments)]
        if flags is None:
            self.process = subprocess.Popen(command, env=os.environ | ENVIRONMENT, stdout=subprocess.DEVNULL)
        else:
            self.id = int(gputui("run", "--detach", "-g", "nvidia", *flags, "--", *command).stdout)

    def ready(self):
        wait_until((self.folder / "ready").exists)
        return self

    def job(self):
        return json.loads(gputui("jobs", self.id, "--json").stdout)["jobs"][0]

    def pid(self):
        return next(
            one["pid"] for one in json.loads(gputui("ps", "--json").stdout)["processes"] if one["job"] == self.id
        )

    def result(self):
        (self.folder / "slowly").unlink(missing_ok=True)
        wait_until((self.folder / "result").exists)
        return (self.folder / "result").read_text()


def report(text, is_right):
    print(f"{text}: {'right' if is_right else 'WRONG'}", flush=True)
    return is_right


def identical():
    def is_identical(name):
        plain, paused = Program(name, flags=(), is_slow=False), Program(name, flags=()).ready()
        for number in range(PAUSE_COUNT):
            timed("jobs", "pause", paused.id)
            time.sleep(LONG_PAUSE_S * (number == 0))
            timed("jobs", "resume", paused.id)
            time.sleep(0.2)
        return report(f"{name} after {PAUSE_COUNT} pauses, against a run without", plain.result() == paused.result())

    return is_identical("torch_training") & is_identical("jax_training")


def urgent():
    expected = Program("torch_training", 2 * BALLAST_GIB, flags=(), is_slow=False).result()
    long = Program("torch_training", 2 * BALLAST_GIB).ready()
    hurried = Program("filler", -1, flags=("--wait", "--first"))
    timed("jobs", "pause", long.id)
    hurried.ready()
    timed("jobs", "resume", long.id)
    has_waited = long.job()["paused"]
    hurried.result()
    is_right = has_waited and long.result() == expected and gputui("jobs", "wait", long.id, hurried.id).returncode == 0
    held = gputui("jobs", "log", hurried.id, "--tail", 1).stdout.strip()
    return report(f"an urgent job {held} while a long job was paused, and the long job then finished", is_right)


def full():
    expected = Program("torch_training", BALLAST_GIB, flags=(), is_slow=False).result()
    long = Program("torch_training", BALLAST_GIB).ready()
    timed("pause", pid := long.pid())
    filler = Program("filler", -2, flags=None).ready()
    print((refusal := gputui("resume", pid)).stderr, end="")
    filler.result()
    filler.process.wait()
    timed("resume", pid)
    return report("a resume onto a full card, and again later", refusal.returncode == 1 and long.result() == expected)


def driver_s(pid, *names):
    library, began_at = ctypes.CDLL("libcuda.so.1"), time.monotonic()
    for name in names:
        if code := getattr(library, f"cuCheckpointProcess{name}")(pid, (ctypes.c_uint32 * 16)()):
            sys.exit(f"{name} gave error {code}")
    return time.monotonic() - began_at


def overhead():
    program = Program("torch_training", BALLAST_GIB).ready()
    pid, rows = program.pid(), []
    for _ in range(REPEATS):
        alone_s = driver_s(pid, "Lock", "Checkpoint"), driver_s(pid, "Restore", "Unlock")
        rows.append((*alone_s, timed("jobs", "pause", program.id), timed("jobs", "resume", program.id)))
    program.result()
    medians_s = [statistics.median(column) for column in zip(*rows, strict=True)]
    results = [
        report(
            f"{name}: {ours_s:.2f} s, the driver alone {alone_s:.2f} s, ratio {ours_s / alone_s:.2f}",
            ours_s - alone_s < 1,
        )
        for name, alone_s, ours_s in zip(("pause", "resume"), medians_s[:2], medians_s[2:], strict=True)
    ]
    return all(results)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (identical, urgent, full, overhead)}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state:
        os.environ["XDG_STATE_HOME"] = state
        try:
            results = [checks[name]() for name in sys.argv[1:] or checks]
        finally:
            gputui("jobs", "stop", "all")
    sys.exit(not all(results))
