"""Programs that use the rig's stand-in for CUDA, for the tests of pausing."""

import sys
from pathlib import Path

import psutil

from support import NVIDIA, eventually, write

PROGRAM = """
import ctypes, os, pathlib, signal, sys, threading, time
name, mib, card, *traits = sys.argv[1:]
own = pathlib.Path(f"/dev/shm/cuda/{os.getpid()}")
if "opencl" not in traits:
    os.umask(0)
    own.mkdir(parents=True)
    for trait, _, value in (one.partition("=") for one in ["state=0", *traits]):
        (own / trait).write_text(value)
    name_thread = lambda: (ctypes.CDLL(None).prctl(15, b"cuda00001400006"), time.sleep(3600))
    (thread := threading.Thread(target=name_thread, daemon=True)).start()
    (own / "thread").write_text(str(thread.native_id))

def poll_the_card():
    while "quiet" in traits or not (own / "away").exists():
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGSEGV)

threading.Thread(target=poll_the_card, daemon=True).start()
pathlib.Path(f"/sys/rig/{card}/procs/{os.getpid()}").write_text(str(int(mib) << 20))

def use_the_card():
    while own.exists() and (own / "state").read_text() != "0":
        time.sleep(0.01)

def save(*_):
    use_the_card()
    pathlib.Path(f"{name}.saved").touch()
    sys.exit(1)

signal.signal(signal.SIGTERM, save)
if "worker" in traits and not os.fork():
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    while not os.path.exists(f"{name}.end"):
        time.sleep(0.05)
    os._exit(0)
with open(f"{name}.steps", "ab", buffering=0) as steps:
    pathlib.Path(f"{name}.pid").write_text(str(os.getpid()))
    while not os.path.exists(f"{name}.end"):
        use_the_card()
        steps.write(b".")
        time.sleep(0.02)
"""


class Program:
    """A program that holds memory on a card and counts its steps. `checkpoint.c` lists the traits.

    Like JAX, it crashes if its threads run while its memory is away, unless it has the trait `quiet`.
    """

    def __init__(self, name, mib, *traits, card=NVIDIA):
        self._path = Path(name).absolute()
        if not (source := Path("cuda_program.py").absolute()).exists():
            write(source, PROGRAM)
        self.command = [sys.executable, str(source), str(self._path), str(mib), card, *traits]

    def _file(self, suffix):
        return self._path.with_suffix(suffix)

    @property
    def pid(self):
        return int(eventually(lambda: self._file(".pid").exists() and self._file(".pid").read_text()))

    @property
    def own_folder(self):
        return Path(f"/dev/shm/cuda/{self.pid}")

    @property
    def has_started(self):
        return self._file(".pid").exists()

    @property
    def has_saved(self):
        return self._file(".saved").exists()

    @property
    def is_stopped(self):
        return psutil.Process(self.pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)

    @property
    def is_in_ram(self):
        return (self.own_folder / "state").read_text() == "2"

    @property
    def is_lost(self):
        return (self.own_folder / "lost").exists()

    def steps(self):
        return self.pid and self._file(".steps").stat().st_size

    def wait_for_work(self):
        before = self.steps()
        eventually(lambda: self.steps() > before + 1)

    def end(self):
        self._file(".end").touch()
