"""Tests that a child's wait for a CPU or a disk does not count as a hang, with fake times and with the real kernel."""

import os
import subprocess

import pytest
from support import Clock, write

from gputui.base.errors import UnknownError
from gputui.process import probe
from gputui.process.starvation import Starvation
from gputui.system.process_stats import ThreadTimes
from gputui.why.progress import describe_wait

# The competing `yes` process must not be a descendant, or its CPU time would count as the child's.
# It runs in the child's session, so it ends with that session.
STARVED = """
import os, subprocess, time
def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    subprocess.run(["sh", "-c", "timeout --foreground 60 yes >/dev/null 2>&1 &"])
    os.nice(15)
    while True:
        pass
"""
# The child's memory has to be read from the disk again and again, as on a host that is short of RAM.
PAGING = """
import mmap, os, time
def main():
    with open(f"{__file__}.data", "w+b") as file:
        file.write(os.urandom(4096))
        file.flush()
        os.fsync(file.fileno())
        while True:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            with mmap.mmap(file.fileno(), 0) as pages:
                pages[0]
            time.sleep(0.02)
"""


class Child:
    def __init__(self):
        self.clock, self.threads, self.read_count = Clock(), {}, 0
        self.starvation = Starvation(self._read, self.clock)

    def _read(self):
        self.read_count += 1
        return dict(self.threads)

    def advance(self, seconds, *, running, waiting, threads=(1,), faults=0, blocked=False):
        """Advance the clock. `running` and `waiting` are the fractions of that time that each thread runs and waits."""
        self.clock.advance(seconds)
        before = {id: self.threads.get(id, ThreadTimes(0, 0)) for id in threads}
        self.threads = {
            id: ThreadTimes(
                old.ran_s + running * seconds, old.waited_s + waiting * seconds, old.major_faults + faults, blocked
            )
            for id, old in before.items()
        }

    def starved_s_after_silence(self, seconds, *, since_s=0, **shares):
        for step in range(1, 4 * seconds + 1):
            self.advance(0.25, **shares)
            starved_s = self.starvation.starved_s(since_s + step / 4)
        return starved_s


@pytest.mark.parametrize(
    ("shares", "starved_s"),
    [
        ({"running": 0, "waiting": 0}, 0),
        ({"running": 1, "waiting": 0}, 0),
        ({"running": 0.25, "waiting": 0.75, "threads": range(8)}, 0),
        ({"running": 0.1, "waiting": 0.9}, 9),
        ({"running": 0.1, "waiting": 0.9, "threads": range(2)}, 8),
        ({"running": 0.1, "waiting": 0.4}, 4),
        ({"running": 0.2, "waiting": 0, "blocked": True}, 8),
        ({"running": 1, "waiting": 0, "faults": 1}, 0),
    ],
)
def test_waiting_counts_as_starvation_only_up_to_one_full_core(shares, starved_s):
    assert Child().starved_s_after_silence(10, **shares) == pytest.approx(starved_s)


@pytest.mark.parametrize("sign", [{"faults": 1}, {"blocked": True}])
def test_waiting_for_a_disk_counts_once_and_only_while_it_lasts(sign):
    child = Child()
    assert child.starved_s_after_silence(6, running=0, waiting=0.5, threads=[1, 2], **sign) == pytest.approx(6)
    child = Child()
    child.starved_s_after_silence(6, running=0, waiting=0, threads=[1, 2], **sign)
    assert child.starved_s_after_silence(4, since_s=6, running=0, waiting=0, threads=[1]) == pytest.approx(6)


def test_earlier_starvation_does_not_excuse_a_later_hang():
    child = Child()
    child.advance(3600, running=0.1, waiting=0.9)
    assert child.starved_s_after_silence(10, running=0, waiting=0) == 0


def test_the_wait_of_a_compiler_that_has_ended_still_counts():
    child = Child()
    child.starved_s_after_silence(6, running=0, waiting=1, threads=[2])
    assert child.starved_s_after_silence(4, since_s=6, running=0, waiting=0) == pytest.approx(6)


def test_starvation_is_estimated_from_a_single_reading():
    child = Child()
    child.advance(3, running=0.05, waiting=0.95)
    assert child.starvation.starved_s(2) == pytest.approx(1.9)


def test_thread_times_are_not_read_for_a_prompt_answer():
    child = Child()
    child.advance(5, running=0, waiting=1)
    assert (child.starvation.starved_s(0.1), child.read_count) == (0, 0)


def wait_for(source, deadline_s, folder, wrapper=()):
    write(folder / "stand_in.py", source)
    with probe.Probe("stand_in", (), os.environ | {"PYTHONPATH": str(folder)}, wrapper) as child:
        child.next_message(child.now(), deadline_s)


@pytest.mark.parametrize("hang", ["__import__('time').sleep(600)", "while True: pass"])
def test_a_probe_that_sleeps_or_spins_times_out(hang, tmp_path):
    with pytest.raises(TimeoutError):
        wait_for(f"def main():\n    {hang}", 0.5, tmp_path)


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="this kernel does not count waits")
@pytest.mark.parametrize("wrapper", [(), ("sh", "-c", '"$@"; exit', "sh")])
def test_a_starved_probe_is_blamed_on_the_host(wrapper, tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "MAX_STARVATION_S", 0.5)
    with pytest.raises(UnknownError, match="too busy"):
        wait_for(STARVED, 2, tmp_path, wrapper)


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="this kernel does not count waits")
def test_a_probe_that_waits_for_its_pages_is_blamed_on_the_host(tmp_path, monkeypatch):
    if subprocess.getoutput(f"stat -f -c %T {tmp_path}") == "tmpfs":
        pytest.skip("the temporary folder is not on a disk")
    monkeypatch.setattr(probe, "MAX_STARVATION_S", 2)
    with pytest.raises(UnknownError, match="too busy"):
        wait_for(PAGING, 2, tmp_path)


@pytest.mark.parametrize(
    ("channel", "meaning"),
    [
        ("folio_wait_bit_common", "a disk"),
        ("rpc_wait_bit_killable", "a network file system"),
        ("request_wait_answer", "a network file system"),
        ("i915_request_wait_timeout", "the GPU's driver"),
        ("nvkm_gsp_rpc_push", "the GPU's driver"),
    ],
)
def test_a_wait_for_a_gpu_is_not_mistaken_for_a_wait_for_a_file(channel, meaning):
    assert describe_wait(channel) == f"waits for {meaning} ({channel})"
