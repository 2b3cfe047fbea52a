"""When a pause may free GPU memory, when a resume may restore it, and how a job counts its pauses."""

import json
import os

import pytest
from support import ROOT, card, includes, snapshot, write

from gputui.base.records import replace
from gputui.jobs import state
from gputui.jobs.state import Attempt, Command, Now, RunningPause, State
from gputui.launch.picking import AllBusyError
from gputui.model import codec
from gputui.model.availability import pause_command
from gputui.model.device import Claim
from gputui.model.readings import Partition, Process
from gputui.monitor import paused
from gputui.pause import freeing, room
from gputui.pause.freeing import Traits
from gputui.process import pauses
from gputui.process.identity import ProcessId
from gputui.process.pauses import CardUse, Holding, Pause, Step
from gputui.sources import ram
from gputui.sources.ram import Headroom
from gputui.store import shared, storage
from gputui.system import SYSTEM

MIB, GIB, ID = 2**20, 2**30, "0000:01:00.0"
SELF, SUPERVISOR = ProcessId.this_process(), ProcessId(77, 1, "boot")
USUAL = {"/dev/nvidia-uvm": 2 * MIB}


def gpu(*processes, used_bytes=None, **facts):
    used_bytes = sum(one.memory_bytes or 0 for one in processes) if used_bytes is None else used_bytes
    usual = {"driver": "nvidia", "memory_total_bytes": 24 * GIB, "processes_readable": True}
    return card(**usual | {"processes": processes, "memory_used_bytes": used_bytes} | facts)


def obstacle(device, traits):
    return freeing.obstacle(freeing.uses_of({5, 6}, [device]), [device], traits)


@pytest.mark.parametrize(
    ("traits", "expected"),
    [
        (Traits(USUAL), None),
        (Traits(USUAL, rank_count=1, has_started_nccl=True), None),
        (Traits(USUAL, has_started_nccl=True), freeing.SEVERAL_RANKS),
        (Traits(USUAL, rank_count=2), freeing.SEVERAL_RANKS),
        (Traits(USUAL | {"/dev/shm/nccl-28zth8 (deleted)": 1}, rank_count=1), freeing.SEVERAL_RANKS),
        (Traits({"/dev/nvidia-uvm": 4 * MIB}), freeing.UNSUPPORTED_MEMORY),
        (Traits(USUAL | {"/dev/shm/cuda.shm.0.50c.1": 1}), freeing.UNSUPPORTED_MEMORY),
    ],
)
def test_how_a_process_uses_cuda_decides_whether_its_memory_moves(traits, expected):
    assert obstacle(gpu(Process(5, memory_bytes=GIB)), traits) == expected


@pytest.mark.parametrize(
    ("device", "words"),
    [
        (gpu(Process(5, memory_bytes=GIB), driver="amdgpu"), "only NVIDIA's"),
        (gpu(Process(5, memory_bytes=GIB), memory_shared=True), "RAM already"),
        (gpu(Process(5, memory_bytes=GIB), partitions=(Partition("MIG-1", "1g", kind="mig"),)), "MIG"),
        (gpu(Process(5)), "does not say"),
        (gpu(Process(5, memory_bytes=GIB, kind="graphics")), "does not use CUDA"),
        (gpu(Process(5, memory_bytes=GIB), Process(6, memory_bytes=GIB)), "several of its processes"),
        (gpu(Process(5, memory_bytes=24 * GIB - 63 * MIB)), "fills the card"),
        (gpu(Process(5, memory_bytes=23 * GIB), Process(9, memory_bytes=GIB, kind="graphics")), "fills the card"),
    ],
)
def test_the_card_decides_whether_memory_moves(device, words):
    assert words in obstacle(device, Traits(USUAL))


def test_a_card_that_other_programs_fill_is_no_obstacle():
    assert obstacle(gpu(Process(5, memory_bytes=4 * GIB), Process(9, memory_bytes=20 * GIB)), Traits(USUAL)) is None


def test_mappings_are_summed_by_file():
    maps = (
        "205400000-205600000 rw-s 205400000 00:06 511                             /dev/nvidia-uvm\n"
        "7f0000000000-7f0000001000 rw-p 00000000 00:00 0 \n"
        "7f1e5e000000-7f1e5e200000 rw-s 7f1e5e000000 00:06 511                    /dev/nvidia-uvm\n"
    )
    assert freeing.parse_mappings(maps) == {"/dev/nvidia-uvm": 4 * MIB}


def test_ram_must_hold_the_memory_with_a_margin():
    assert freeing.ram_shortage(20 * GIB, Headroom(21 * GIB)) is None
    assert "the machine has only" in freeing.ram_shortage(20 * GIB, Headroom(21 * GIB - 1))
    assert "its cgroup (/lab)" in freeing.ram_shortage(2 * GIB, Headroom(2 * GIB + 511 * MIB, "/lab"))


def test_every_cgroup_above_a_process_limits_it_and_cached_files_do_not(tmp_path):
    files = {
        "a/memory.max": 900,
        "a/memory.current": 500,
        "a/memory.stat": "anon 300\ninactive_file 150\nactive_file 50",
    }
    files |= {"a/b/memory.max": "max", "a/b/memory.high": 700, "a/b/memory.current": 800, "a/b/c/memory.max": "max"}
    files |= {"memory/job/memory.limit_in_bytes": 100, "memory/job/memory.usage_in_bytes": 30}
    for name, value in files.items():
        write(tmp_path / name, value)
    assert list(ram.cgroup_headrooms("0::/a/b/c", str(tmp_path))) == [(0, "/a/b"), (600, "/a")]
    assert list(ram.cgroup_headrooms("3:cpu:/a\n4:memory:/job", str(tmp_path))) == [(70, "/job")]


def record(gib=10, **fields):
    uses = (CardUse(ID, SELF.pid, round(gib * GIB)),)
    usual = {"step": Step.PAUSED, "uses": uses, "checkpointed": SELF, "supervisor": SUPERVISOR}
    return Pause("0123456789abcdef.json", 1_700_000_000, 5, pauses.namespace(), (SELF,), **usual | fields)


def has_room(device, pause=None):
    return room.obstacle(pause or record(), device) is None


def test_a_restore_needs_a_larger_margin_beside_other_programs():
    assert has_room(gpu(Process(9, memory_bytes=14 * GIB - 512 * MIB)))
    assert not has_room(gpu(Process(9, memory_bytes=14 * GIB - 511 * MIB)))
    assert not has_room(gpu(used_bytes=14 * GIB - 511 * MIB))  # the program is in another container
    assert has_room(gpu(), record(24 - 1 / 16)) and not has_room(gpu(), record(24 - 1 / 17))


def test_either_of_two_readings_can_deny_the_room():
    assert not has_room(gpu(Process(9, memory_bytes=20 * GIB), used_bytes=0))
    assert not has_room(gpu(Process(9, memory_bytes=GIB), used_bytes=20 * GIB))


@pytest.mark.parametrize(
    "device",
    [
        replace(gpu(), state="stale"),
        replace(gpu(), memory_used_bytes=None),
        gpu(Process(9, memory_bytes=GIB), compute_mode="exclusive process"),
        replace(gpu(), claims=(Claim("stress", pid=9),)),
        replace(gpu(), claims=(Claim("reservation", "someone else", until="2030-01-01T00:00"),)),
    ],
)
def test_an_unknown_or_taken_card_has_no_room(device):
    assert not has_room(device)


def test_only_claims_from_before_the_pause_may_stay():
    claimed = replace(gpu(), claims=(Claim("job", pid=9, job=2),))
    assert not has_room(claimed) and has_room(claimed, record(neighbors=(9,)))
    assert has_room(
        replace(gpu(), claims=(Claim("job", pid=SUPERVISOR.pid), Claim("job", pid=8, reason=pauses.RESUMING)))
    )
    assert has_room(replace(gpu(), claims=(Claim("reservation", SYSTEM.user_name(), until="2030-01-01T00:00"),)))


def test_a_waiting_resume_keeps_its_cards_unless_they_would_stand_idle():
    def kept(*cards):
        with pytest.raises(AllBusyError) as refusal:
            room.require(record(holding=Holding(tuple(one.id for one in cards))), snapshot(*cards))
        return len(refusal.value.obtainable)

    full, claimed = gpu(Process(9, memory_bytes=20 * GIB)), replace(gpu(), claims=(Claim("job", pid=9),))
    assert (kept(full), kept(claimed, card(1)), kept(full, card(1))) == (1, 2, 0)


def test_a_pause_is_suggested_only_where_it_frees_memory():
    process = Process(5, memory_bytes=GIB)
    assert pause_command(gpu(driver_version="570.86"), process) == "gputui pause 5"
    assert not pause_command(gpu(driver_version="565.1"), process)
    assert not pause_command(gpu(driver_version="580.1", driver="amdgpu"), process)
    assert not pause_command(gpu(driver_version="580.1"), replace(process, outside=True))


@pytest.mark.parametrize(
    "change", [{"since_s": 1e20}, {"checkpointed": None}, {"members": (SUPERVISOR,), "checkpointed": SUPERVISOR}]
)
def test_a_record_counts_only_while_its_processes_are_paused(change):
    pauses.save(record())
    assert [tree.main_pids for tree in paused.read()] == [{ID: [os.getpid()]}]
    pauses.save(record()._replace(**change))
    assert paused.read() == pauses.own() == []
    pauses.remove_outdated()
    assert not os.listdir(shared.places(pauses.FOLDER)[0])


def test_the_record_of_another_pid_namespace_is_left_alone():
    pauses.save(record(checkpointed=None)._replace(namespace="pid:[1]"))
    pauses.remove_outdated()
    assert os.listdir(shared.places(pauses.FOLDER)[0])


def test_the_stored_pause_record_loses_nothing():
    path = ROOT / "tests/stored/pauses-v1/pause.json"
    assert includes(codec.encode(storage.load(path, Pause, "pause")), json.loads(path.read_text())["pause"])


def test_a_job_leaves_its_pauses_out_of_its_duration():
    job = state.new(1, Command(("true",)), state.NO_SUBMISSION, 10, waits=True)
    job = state.start(replace(job, retries_left=1), job, Attempt(monotonic_s=100), SUPERVISOR, ())
    job = state.set_running_pause(job, RunningPause(0, 110), 111)
    job = state.set_running_pause(job, RunningPause(0, 110, is_complete=True), 115)
    assert job.paused and job.paused_s(120) == 10
    job = state.set_running_pause(job, None, 130)
    assert not job.paused and job.paused_s(500) == 20
    job = state.finish(state.set_running_pause(job, RunningPause(0, 140), 141), SUPERVISOR, 137, None, Now(0, 200))
    assert (job.latest.duration_s, job.state, job.paused, job.pause) == (20, State.WAITING, False, None)
