"""Pausing and resuming processes and jobs, on the rig's stand-in for CUDA's checkpoint calls."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import pytest
from support import AMD, NVIDIA, as_json, devices, eventually, gputui, is_gone, rig_of, running, set_nvml, write
from support.cuda import Program
from support.programs import in_background
from support.queue import BIN, DAEMON, ONE, User, job, jobs, lines, log, log_order, processes_named, until_exists

from gputui.system import linux_threads

MIB = 2**20
ALONE = {"start_new_session": True}  # so that the program has no terminal, even if the tests have one


@contextmanager
def started(*programs, under=()):
    with ExitStack() as stack:
        for program in programs:
            stack.enter_context(in_background([*under, *program.command], **ALONE))
            program.wait_for_work()
        yield


def submit(program, *flags):
    id = int(gputui("run", "--detach", *(flags or ["--wait"]), "--", *program.command).stdout)
    program.wait_for_work()
    return id


def listed():
    return {one["pid"]: one for one in as_json("ps")["processes"]}


def availability():
    return devices("--no-opencl")[NVIDIA]["availability"]


def tree_of(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def stopped(processes):
    return [process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP) for process in processes]


@ONE
def test_a_pause_frees_the_memory_and_stops_the_tree(here):
    with started(train := Program("train", 80, "worker")):
        assert "80 MiB on GPU 0 moved into RAM" in gputui("pause", train.pid).stderr
        assert train.is_in_ram and stopped(tree_of(train.pid)) == [True, True] and availability() == "free"
        one = listed()[train.pid]
        assert (one["paused"], one["gpu"], one["memory_bytes"], one["user"]) == (True, NVIDIA, 0, "root")
        assert one["paused_since"] and one["host_memory_bytes"] > MIB
        assert "paused" in (table := gputui("ps").stdout) and "of RAM" in table and "cuda_program.py" in table
        gputui("pause", train.pid)
        assert listed()[train.pid]["paused_since"] == one["paused_since"]

        assert "is resumed" in gputui("resume", tree_of(train.pid)[1].pid).stderr
        train.wait_for_work()
        assert stopped(tree_of(train.pid)) == [False, False]
        assert (listed()[train.pid]["paused"], listed()[train.pid]["memory_bytes"]) == (False, 80 * MIB)
        assert "is not paused" in gputui("resume", train.pid).stderr
        assert not os.listdir("/run/lock/gputui/pauses")


@ONE
def test_a_resume_needs_room_with_a_margin_and_can_wait_for_it(here):
    with started(train := Program("train", 80)):
        gputui("pause", train.pid)
        with started(other := Program("other", 46)):  # this leaves 82 MiB, and the margin is 4
            refusal = gputui("resume", train.pid, status=1).stderr
            assert f"PID {other.pid} (root" in refusal and "82 MiB free of the 84 MiB" in refusal
            assert train.is_in_ram and train.is_stopped
            with running("resume", "--wait", train.pid) as waiting:
                assert "waiting, since GPU 0 has" in waiting.stderr.readline()
                other.end()
                assert waiting.wait(60) == 0
        train.wait_for_work()


@ONE
@pytest.mark.parametrize(("mib", "resumed_count"), [(80, 1), (50, 2)])
def test_two_resumes_at_once_do_not_count_the_same_room(here, mib, resumed_count):
    programs = [Program(name, mib, "move_ms=700") for name in "ab"]
    with ExitStack() as stack:
        for program in programs:
            stack.enter_context(started(program))
            gputui("pause", program.pid)
        resumes = [stack.enter_context(running("resume", program.pid)) for program in programs]
        assert sorted(resume.wait(60) for resume in resumes) == [0] * resumed_count + [1] * (2 - resumed_count)
        assert not any(program.is_lost for program in programs)
        assert sum(not program.is_in_ram for program in programs) == resumed_count


@ONE
def test_a_restore_that_outlives_its_resume_still_counts(here):
    first, second = Program("first", 80), Program("second", 80)
    with ExitStack() as stack:
        for program in (first, second):
            stack.enter_context(started(program))
            gputui("pause", program.pid)
        write(first.own_folder / "move_ms", 8000)
        with running("resume", first.pid):
            both = eventually(lambda: len(found := processes_named("gputui-pause")) == 2 and found)
        min(both, key=lambda process: process.pid).kill()  # the caller; the other stands for the target's thread
        assert "being restored" in gputui("resume", second.pid, status=1).stderr
        assert "held" in gputui("run", "--count", 1, "--", "true", status=125).stderr
        gputui("resume", first.pid)
        first.wait_for_work()


@ONE
def test_a_failed_restore_is_reported_as_a_loss(here):
    id = submit(train := Program("train", 80))
    gputui("jobs", "pause", id)
    write(train.own_folder / "move_ms", 1500)
    with running("resume", train.pid) as resume:
        eventually(lambda: len(processes_named("gputui-pause")) == 2)
        write(f"/sys/rig/{NVIDIA}/procs/{os.getpid()}", 100 * MIB)
        assert resume.wait(60) == 1 and "GPU state is lost" in (message := resume.stderr.read())
    assert "error 2 (out of memory)" in message and train.is_lost and train.is_stopped
    assert (
        "restore failed" in gputui("jobs").stdout
        and listed()[train.pid]["restore_failed"]
        and "could not be restored" in log(id)
    )
    os.unlink(f"/sys/rig/{NVIDIA}/procs/{os.getpid()}")
    eventually(lambda: availability() == "free")
    assert "error 2 (out of memory)" in gputui("jobs", "resume", id, status=1).stderr
    gputui("jobs", "stop", id)
    assert job(id)["outcome"] == "stopped"


@rig_of("rtx4090", "fiji")
@pytest.mark.parametrize(
    ("traits", "card", "under", "cause"),
    [
        (["opencl"], AMD, [], "only NVIDIA's driver"),
        (["opencl"], NVIDIA, [], "does not use CUDA"),
        (["managed"], NVIDIA, [], "managed or shared"),
        ([], NVIDIA, ["env", "WORLD_SIZE=2"], "several ranks"),
    ],
)
def test_memory_that_cannot_move_keeps_its_card(here, traits, card, under, cause):
    train = Program("train", 80, *traits, card=card)
    gputui("run", "--detach", "--wait", "-g", card, "--", *under, *train.command)
    train.wait_for_work()
    eventually(lambda: listed().get(train.pid, {}).get("memory_bytes"))  # an AMD card's files follow a moment later
    message = gputui("jobs", "pause", 1).stderr
    assert "stays held" in message and cause in message and cause in gputui("jobs").stdout
    assert train.is_stopped and devices("--no-opencl")[card]["availability"] == "held"
    assert (listed()[train.pid]["paused"], listed()[train.pid]["memory_bytes"]) == (True, 80 * MIB)
    gputui("jobs", "resume", 1)
    train.wait_for_work()


@pytest.mark.parametrize("is_masked", [True, False], ids=["hard-masked", "lost"])
@ONE
def test_a_card_that_cannot_be_read_is_not_called_empty(here, is_masked):
    submit(Program("train", 80))
    if is_masked:
        gputui("mask", "--hard", 0)
    else:
        set_nvml(NVIDIA, "all", "error 15")
    message = gputui("jobs", "pause", 1).stderr
    assert "GPU 0 stays held: gputui cannot read" in message and "no GPU memory" not in message


@ONE
def test_an_old_driver_and_several_gpu_processes_are_only_stopped(here):
    os.mkdir("old")
    os.symlink("/sys/rig/lib/libamdhip64.so.6", "old/libcuda.so.1")  # this has no checkpoint calls
    first, second = Program("first", 40), Program("second", 40)
    with started(first):
        assert "570 and later" in gputui("pause", first.pid, LD_LIBRARY_PATH=str(here / "old")).stderr
        assert first.is_stopped and not first.is_in_ram
        os.kill(first.pid, signal.SIGCONT)
        assert not listed()[first.pid]["paused"]
    third = Program("third", 40)
    with in_background(["sh", "-c", f"{' '.join(second.command)} & {' '.join(third.command)}; wait"], **ALONE) as shell:
        second.wait_for_work(), third.wait_for_work()
        assert "several of its processes" in gputui("pause", shell.pid).stderr
        assert all(stopped(tree_of(shell.pid))) and not (second.is_in_ram or third.is_in_ram)


@ONE
def test_if_one_member_cannot_be_paused_all_go_on(here):
    with started(train := Program("train", 80, "worker", "stuck")):
        assert "did not finish within 10 s" in gputui("pause", train.pid, status=1).stderr
        train.wait_for_work()
        assert not any(stopped(tree_of(train.pid))) and not listed()[train.pid]["paused"]


@ONE
def test_a_driver_that_hangs_changes_nothing(here):
    with started(train := Program("train", 80, "worker", "hang")):
        assert "did not answer" in gputui("pause", train.pid, status=3).stderr
        train.wait_for_work()
        assert not any(stopped(tree_of(train.pid))) and not listed()[train.pid]["paused"]
        eventually(lambda: not processes_named("gputui-pause"))


@rig_of({"model": "rtx4090", "memory_mib": 2**24})
def test_memory_that_ram_cannot_hold_is_refused(here):
    with started(train := Program("train", 2**23, "worker")):
        assert "of RAM, but" in gputui("pause", train.pid, status=1).stderr
        train.wait_for_work()
        assert not any(stopped(tree_of(train.pid)))


@ONE
def test_only_the_owner_pauses_but_everyone_sees(here):
    owner, other = User(DAEMON), User(BIN)
    train = Program("train", 80)
    owner("run", "--detach", "--wait", "--", *train.command)
    train.wait_for_work()
    assert "belongs to daemon" in other("pause", train.pid, status=2).stderr
    assert "sudo -u daemon" in gputui("pause", train.pid, status=2).stderr
    assert "jobs pause 1" in owner("pause", 1, status=2).stderr
    assert "no process" in owner("pause", 2**22 + 1, status=2).stderr
    assert "belongs to job 1" in owner("pause", train.pid).stderr
    (seen,) = other.json("ps")["processes"]
    assert (seen["pid"], seen["user"], seen["job"], seen["paused"]) == (train.pid, "daemon", 1, True)
    other("resume", train.pid, status=2)
    other("run", "--count", 1, "--", "true")
    other("reserve", 0)
    assert "reserved for bin" in owner("resume", train.pid, status=1).stderr
    other("unreserve", 0)
    (record,) = Path("/run/lock/gputui/pauses").iterdir()
    text = record.read_text()
    owner("resume", train.pid)
    train.wait_for_work()

    record.write_text(text)  # another user cannot pause the job with a forged record
    os.chown(record, BIN, BIN)
    time.sleep(1)
    assert (
        availability() == "held" and not listed()[train.pid]["paused"] and not owner.json("jobs")["jobs"][0]["paused"]
    )


@ONE
def test_a_command_does_not_pause_itself(here):
    assert "runs inside it" in gputui("pause", os.getpid(), status=1).stderr


@ONE
def test_an_urgent_job_runs_and_the_paused_job_is_next(here):
    submit(long := Program("long", 100))
    urgent = Program("urgent", 100)
    gputui("run", "--batch", write("later.txt", log_order("later")))
    gputui("run", "--detach", "--first", "--", "sh", "-c", f"{until_exists('allocate')[2]}; {' '.join(urgent.command)}")
    assert "GPU 0 can now go to another job" in gputui("jobs", "pause", 1).stderr
    eventually(lambda: job(3)["state"] == "running")
    assert [(one["id"], one["state"], one["paused"]) for one in jobs("paused")] == [(1, "running", True)]
    assert job(1)["paused_since"] and job(1)["host_memory_bytes"] > MIB and "1 paused" in gputui("jobs").stdout

    # The card is still empty, but the urgent job has claimed it.
    assert "held by job 3" in gputui("resume", long.pid, status=1).stderr
    assert "first in your queue" in gputui("jobs", "resume", 1).stderr
    assert (job(1)["waits_for"], job(1)["place"]) == ("room on GPU 0", 1)
    seen_by_others = User(BIN).json("jobs", "--all-users")["jobs"]
    assert [(one["id"], one["place"]) for one in seen_by_others if one["waits_for"] == "room on GPU 0"] == [(1, 1)]
    write("allocate", "")
    urgent.wait_for_work()
    urgent.end()
    long.wait_for_work()
    eventually(lambda: not job(1)["paused"])
    eventually(lambda: not processes_named("gputui-resume"))
    assert [claim["job"] for claim in devices()[NVIDIA]["claims"]] == [1]
    assert lines("order") == [] and "held" in gputui("run", "--count", 1, "--", "true", status=125).stderr
    long.end()
    gputui("jobs", "wait")
    assert lines("order") == ["later"] and "was paused" in log(1) and "was resumed" in log(1)


@ONE
def test_pausing_again_calls_off_a_waiting_resume(here):
    submit(train := Program("train", 100))
    gputui("jobs", "pause", 1)
    with started(Program("other", 100)):
        gputui("jobs", "resume", 1)
        gputui("jobs", "pause", 1)
        eventually(lambda: not processes_named("gputui-resume"))
    assert train.is_in_ram and job(1)["waits_for"] == "to be resumed"


@ONE
def test_jobs_that_share_a_card_pause_and_resume_by_themselves(here):
    first, second, third = (Program(name, 40) for name in ("first", "second", "third"))
    submit(first, "--memory", "60MiB", "--wait"), submit(second, "--memory", "60MiB", "--wait")
    gputui("jobs", "pause", 1)
    gputui("jobs", "resume", 1)
    first.wait_for_work()
    gputui("jobs", "pause", 1)
    submit(third, "--memory", "60MiB", "--wait")
    assert "first in your queue" in gputui("jobs", "resume", 1).stderr  # there is room now, but all of it is promised
    second.end()
    first.wait_for_work()


@ONE
@pytest.mark.parametrize("kills_supervisor", [False, True])
def test_the_limits_stop_while_a_job_is_paused(here, kills_supervisor):
    submit(train := Program("train", 80), "--wait", "--time-limit", "6s", "--stall-limit", "3s")
    gputui("jobs", "pause", 1)
    if kills_supervisor:
        os.kill(job(1)["pid"], signal.SIGKILL)
    time.sleep(7)
    assert (job(1)["state"], job(1)["paused"], job(1)["stalled_s"]) == ("running", True, 0) and train.is_stopped
    gputui("jobs", "resume", 1)
    gputui("jobs", "wait", status=1)
    (attempt,) = jobs("show", 1)[0]["history"]
    assert attempt["reason"]["code"] == "time-limit" and train.has_saved
    assert attempt["duration_s"] < time.time() - psutil.Process().create_time() - 7


@ONE
def test_a_paused_job_survives_the_death_of_every_gputui_process(here):
    submit(train := Program("train", 80, "worker"))
    gputui("jobs", "pause", 1)
    for name in ("gputui-queue", "gputui-stacks", "gputui-job"):
        for process in processes_named(name):
            process.kill()
            eventually(lambda process=process: is_gone(process))
    assert job(1)["paused"] and train.is_stopped
    gputui("jobs", "resume", 1)
    train.wait_for_work()


@ONE
def test_a_job_without_its_supervisor_frees_its_memory_but_keeps_its_claim(here):
    submit(train := Program("train", 80))
    os.kill(job(1)["pid"], signal.SIGKILL)
    assert "supervisor has died" in gputui("jobs", "pause", 1).stderr and train.is_in_ram and availability() == "held"
    gputui("jobs", "resume", 1)
    train.wait_for_work()


@ONE
def test_a_stopped_job_saves_its_work_only_if_there_is_room(here):
    first, second, third = (Program(name, 80) for name in ("first", "second", "third"))
    for program in (first, second):
        gputui("jobs", "pause", submit(program))
    submit(third)
    processes = tree_of(first.pid)
    assert "could not be resumed to save its work, since GPU 0 has 48 MiB free" in gputui("jobs", "stop", 1).stderr
    assert not first.has_saved and not first.is_lost and all(map(is_gone, processes))
    gputui("run", "--detach", "--wait", "--", *until_exists("never"))
    gputui("jobs", "stop", "2,3")
    gputui("jobs", "stop", 4)
    assert second.has_saved and third.has_saved and [one["outcome"] for one in jobs()] == ["stopped"] * 4
    assert not listed() and not os.listdir("/run/lock/gputui/claims")


@ONE
def test_a_stopped_job_saves_its_work_beside_a_newer_job(here):
    gputui("jobs", "pause", submit(old := Program("old", 40)))
    submit(new := Program("new", 40))
    gputui("jobs", "stop", 1)
    assert old.has_saved
    new.wait_for_work()


@ONE
def test_a_foreground_run_gives_up_its_card_and_stops_its_clock(here):
    train = Program("train", 80)
    with running("run", "--count", 1, "--time-limit", "5s", "--", *train.command, **ALONE) as run:
        train.wait_for_work()
        assert "can now go to another job" in gputui("pause", train.pid).stderr
        gputui("run", "--count", 1, "--", "sleep", 5)
        gputui("resume", run.pid)
        train.wait_for_work()
        assert availability() == "held"
        train.end()
        assert run.wait(60) == 0


@ONE
def test_a_program_in_a_terminal_is_not_stopped_under_its_shell(here):
    train, tmux = Program("train", 80, "worker"), ["tmux", "-S", "socket"]
    subprocess.run([*tmux, "new-session", "-d", "bash --norc"], check=True)
    subprocess.run([*tmux, "send-keys", f"{' '.join(train.command)}; touch next", "Enter"], check=True)
    train.wait_for_work()
    assert "moved into RAM" in gputui("pause", train.pid).stderr
    assert stopped(tree_of(train.pid)) == [True, True]
    assert train.is_in_ram and listed()[train.pid]["paused"] and not os.path.exists("next")
    gputui("resume", train.pid)
    train.wait_for_work()
    assert not os.path.exists("next")


@ONE
def test_threads_stay_still_after_a_stray_sigcont_and_after_their_holder_dies(here):
    with started(train := Program("train", 80, "move_ms=100")):
        gputui("pause", train.pid)
        os.kill(train.pid, signal.SIGCONT)
        eventually(lambda: "SigPnd:\t0000000000040000" in Path(f"/proc/{train.pid}/status").read_text())
        (holder,) = processes_named("gputui-hold")
        holder.kill()
        eventually(lambda: psutil.Process(train.pid).status() == psutil.STATUS_STOPPED)
        gputui("resume", train.pid)
        train.wait_for_work()
        eventually(lambda: not processes_named("gputui-hold"))
        gputui("pause", train.pid)
        os.kill(train.pid, signal.SIGKILL)
        eventually(lambda: not processes_named("gputui-hold"))


# Traces a thread of the process without stopping it, as strace does. No thread can have a second tracer.
TRACER = """
import ctypes, os, sys
ptrace, thread = ctypes.CDLL(None).ptrace, max(map(int, os.listdir(f"/proc/{sys.argv[1]}/task")))
print(ptrace(0x4206, thread, None, None), flush=True)
while True:
    status = os.waitpid(thread, 0)[1]
    is_stop = status >> 16 and os.WSTOPSIG(status) != 5
    ptrace(0x4208 if is_stop else 7, thread, None, 0 if status >> 16 else os.WSTOPSIG(status))
"""


@contextmanager
def traced(program):
    with in_background([sys.executable, "-c", TRACER, str(program.pid)], stdout=subprocess.PIPE, text=True) as tracer:
        assert tracer.stdout.readline() == "0\n"
        yield


@ONE
def test_memory_moves_without_a_hold_only_by_force(here):
    with started(train := Program("train", 80, "quiet")):
        with traced(train):
            assert "may not hold its threads still" in gputui("pause", train.pid).stderr
            assert train.is_stopped and not train.is_in_ram
            assert "moved into RAM" in gputui("pause", "--force", train.pid).stderr and train.is_stopped
            gputui("resume", train.pid)
            train.wait_for_work()
        gputui("pause", train.pid)
        processes_named("gputui-hold")[0].kill()
        eventually(lambda: psutil.Process(train.pid).status() == psutil.STATUS_STOPPED)
        with traced(train):
            assert "resume --force" in gputui("resume", train.pid, status=1).stderr and train.is_in_ram
            gputui("resume", "--force", train.pid)
            train.wait_for_work()


@ONE
def test_a_disowned_program_survives_a_logout_while_it_is_paused(here):
    train, tmux = Program("train", 80, "worker"), ["tmux", "-S", "socket"]
    subprocess.run([*tmux, "new-session", "-d", "bash --norc"], check=True)
    subprocess.run([*tmux, "send-keys", f"{' '.join(train.command)} & disown", "Enter"], check=True)
    train.wait_for_work()
    shell = psutil.Process(train.pid).parent()
    gputui("pause", train.pid)
    subprocess.run([*tmux, "send-keys", "exit", "Enter"], check=True)
    eventually(lambda: is_gone(shell))
    gputui("resume", train.pid)
    train.wait_for_work()


@ONE
def test_a_job_that_was_paused_earlier_is_no_neighbor(here):
    gputui("jobs", "pause", submit(alone := Program("alone", 40)))
    gputui("jobs", "pause", submit(sharing := Program("sharing", 40), "--memory", "50MiB", "--wait"))
    gputui("resume", alone.pid)
    assert "held by job 1" in gputui("resume", sharing.pid, status=1).stderr


@ONE
def test_a_process_that_outlives_its_job_can_be_resumed(here):
    train = Program("train", 80)
    gputui("run", "--detach", "-g", 0, "--", "sh", "-c", f"{' '.join(train.command)}; echo done")
    train.wait_for_work()
    gputui("jobs", "pause", 1)
    psutil.Process(train.pid).parent().kill()
    gputui("jobs", "wait", status=1)
    assert "no longer has a claim" in eventually(
        lambda: not processes_named("gputui-job") and gputui("resume", train.pid).stderr
    )
    train.wait_for_work()


@ONE
def test_a_waiting_resume_says_that_the_program_has_ended(here):
    with started(train := Program("train", 80)):
        gputui("pause", train.pid)
        with started(Program("other", 80)), running("resume", "--wait", train.pid) as waiting:
            waiting.stderr.readline()
            os.kill(train.pid, signal.SIGKILL)
            assert waiting.wait(60) == 1 and "has ended" in waiting.stderr.read()


@ONE
def test_a_process_without_a_card_is_listed_and_a_lost_record_is_admitted(here):
    with in_background(["sleep", "600"], **ALONE) as sleep:
        assert "had no GPU memory" in gputui("pause", sleep.pid).stderr
        assert (listed()[sleep.pid]["gpu"], listed()[sleep.pid]["name"]) == (None, "sleep")
        gputui("resume", sleep.pid)
        sleep.send_signal(signal.SIGSTOP)
        gputui("resume", sleep.pid)
        assert stopped(tree_of(sleep.pid)) == [False]
    with started(train := Program("train", 80)):
        os.kill(train.pid, signal.SIGSTOP)
        gputui("resume", train.pid)
        train.wait_for_work()
        gputui("pause", train.pid)
        next(Path("/run/lock/gputui/pauses").iterdir()).unlink()
        eventually(lambda: not processes_named("gputui-hold"))
        assert "no record" in gputui("resume", train.pid, status=1).stderr
        assert train.is_in_ram and eventually(lambda: train.is_stopped)


@ONE
def test_a_resume_is_not_reported_while_a_suspended_supervisor_holds_the_threads(here):
    gputui("jobs", "pause", submit(train := Program("train", 80)))
    os.kill(supervisor := job(1)["pid"], signal.SIGSTOP)
    assert "may be suspended" in gputui("resume", train.pid, status=3).stderr and job(1)["paused"]
    os.kill(supervisor, signal.SIGCONT)
    gputui("resume", train.pid)
    train.wait_for_work()


# The second thread waits for a lock that the main thread gives up as soon as it runs again.
DEADLOCKING = """
import os, threading, time
(lock := threading.Lock()).acquire()
(thread := threading.Thread(target=lambda: lock.acquire() and os._exit(7))).start()
print(thread.native_id, flush=True)
while not os.path.exists("held"):
    time.sleep(0.001)
lock.release()
"""


@ONE
def test_a_hold_gives_way_for_a_moment_if_the_free_thread_needs_a_lock(here, monkeypatch):
    monkeypatch.setattr(linux_threads, "DEADLOCK_S", 0.3)
    with in_background([sys.executable, "-c", DEADLOCKING], stdout=subprocess.PIPE) as process:
        hold = linux_threads.LinuxThreadHold(process.pid, int(process.stdout.readline()))
        hold.begin()
        write("held", "")

        def has_exited():
            with suppress(OSError):
                hold.renew()
            return psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE

        assert not has_exited()
        eventually(has_exited)


@ONE
def test_why_suggests_a_pause_for_an_idle_holder(here):
    with in_background(["sleep", "600"], **ALONE) as sleep:
        write(f"/sys/rig/{NVIDIA}/procs/{sleep.pid}", 64 * MIB)
        assert f"gputui pause {sleep.pid}" in gputui("why", "--duration", 1).stdout
        gputui("pause", sleep.pid)
        assert f"gputui resume --wait {sleep.pid}" in (text := gputui("why", "--duration", 1).stdout)
        assert "gputui pause" not in text


# Runs gputui, and sends it a signal just before its Nth step: a signal, a change to a shared file, or a driver call.
INTERRUPTING = """
import os, signal, sys, threading, time
from gputui.cli.main import main
from gputui.process.child import Child

left, number, pid = int(sys.argv.pop(1)), int(sys.argv.pop(1)), os.getpid()
def step():
    global left
    if os.getpid() == pid and threading.current_thread() is threading.main_thread() and not (left := left - 1):
        os.kill(pid, number)
def spy(event, facts):
    is_signal = event == "os.kill" and facts[1] in (signal.SIGSTOP, signal.SIGCONT)
    if is_signal or (event in ("os.rename", "os.remove") and "/pauses/" in str(facts[0])):
        step()
def send(self, message, send=Child.send):
    send(self, message)
    if type(message).__name__ == "Call" and message.name != "GetState":
        step()  # while the call is under way
Child.send = send
sys.addaudithook(spy)
main()
"""


@ONE
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("action", ["pause", "resume"])
def test_an_interruption_at_any_step_leaves_the_job_running_or_paused(here, action, number):
    submit(train := Program("train", 80, "worker", "move_ms=100"))
    for step in count(1):
        if action == "resume":
            gputui("pause", train.pid)
        command = [sys.executable, "-c", INTERRUPTING, str(step), str(int(number)), "jobs", action, "1"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        if done.returncode == 0:
            break
        if listed()[train.pid]["paused"]:
            assert job(1)["paused"], step
            if step % 2:
                assert "can now go to another job" in gputui("pause", train.pid).stderr and train.is_in_ram, step
            gputui("resume", train.pid)
        train.wait_for_work()
        assert not any(stopped(tree_of(train.pid))) and not job(1)["paused"] and availability() == "held", step
    assert step > 6 and train.is_in_ram == (action == "pause")
