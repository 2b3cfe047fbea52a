"""Jobs survive changes around them: other contexts, disks, folders, upgrades, reservations, kills and shutdowns."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import ROOT, as_json, descendants, eventually, gputui, is_gone, running, write
from support.queue import (
    DAEMON,
    ONE,
    TWO,
    User,
    batch,
    fill,
    hold_the_card,
    job,
    jobs,
    lines,
    log,
    log_order,
    schedulers,
    small_disk,
    until_exists,
)

SAVES_ON_SIGTERM = """
import os, signal, sys, time
def save(*_):
    time.sleep(1.5); print("saving"); open("checkpoint", "w").close(); sys.exit()
signal.signal(signal.SIGTERM, save); open("pid", "w").write(str(os.getpid())); time.sleep(600)
"""
PRINT_CONTEXT = (
    "sh -c 'echo $(id -u) $(nice) $(ulimit -n) $(grep -E \"NoNewPrivs|SigIgn|Cpus_allowed:\" /proc/self/status)'"
)


def behind_a_running_job(*commands, flags=()):
    """Queue job 1, which runs until the file `go` exists, and then `commands` behind it."""
    gputui("run", *flags, "--batch", batch(f"sh -c '{until_exists(Path('go').absolute())[2]}'", *commands))
    eventually(lambda: job(1)["state"] == "running")


@ONE
def test_each_job_runs_as_it_was_submitted_also_after_a_restart(here):
    contexts = [
        ["nohup", "nice", "-n", "10", "taskset", "-c", str(min(os.sched_getaffinity(0))), "prlimit", "--nofile=500"],
        [],
        ["setpriv", "--no-new-privs"],
    ]
    hold_the_card()
    for under in contexts:
        gputui("run", "--batch", batch(PRINT_CONTEXT), under=under)
    for scheduler in schedulers():
        scheduler.kill()
    write("go", "")
    assert "in another sandbox" in gputui("jobs", "retry", "waiting", status=2).stderr
    gputui("jobs", "wait", "2-3")
    assert job(4)["state"] == "waiting"
    gputui("jobs", "wait", 4, under=contexts[2])
    for id, under in enumerate(contexts, 2):
        without_nohup = [word for word in under if word != "nohup"]
        assert log(id).endswith(
            subprocess.check_output(["env", "--default-signal", *without_nohup, "sh", "-c", PRINT_CONTEXT], text=True)
        )


@ONE
def test_a_scheduler_started_for_a_retry_does_not_run_new_jobs_from_another_context(here):
    limited = ["prlimit", "--nofile=200:200"]
    gputui("run", "--batch", batch("false"))
    gputui("jobs", "wait", status=1)
    eventually(lambda: not schedulers())
    assert "RLIMIT_NOFILE" in gputui("jobs", "retry", 1, status=2, under=limited).stderr
    gputui("run", "--batch", batch(f"test -e once || {{ touch once; exit 1; }}; {until_exists('go')[2]}"))
    gputui("jobs", "wait", 2, status=1)
    eventually(lambda: not schedulers())
    gputui("jobs", "retry", 2, under=["choom", "-n", "900", "--"])
    gputui("run", "--batch", batch("cat /proc/self/oom_score_adj"))
    write("go", "")
    gputui("jobs", "wait", "2-3")
    assert log(3).endswith(Path("/proc/self/oom_score_adj").read_text())


@ONE
def test_a_job_that_prints_on_a_full_disk_goes_on(here):
    os.environ["XDG_STATE_HOME"] = str(state := small_disk("state"))
    gputui("run", "--batch", batch(f"{until_exists('go')[2]}; head -c 9000 /dev/zero && touch printed"))
    eventually(lambda: job(1)["state"] == "running")
    fill(state)
    write("go", "")
    gputui("jobs", "wait", 1)
    assert os.path.exists("printed")


@ONE
def test_a_job_submitted_under_sudo_does_not_make_other_jobs_run_as_root(here):
    user = User(DAEMON)
    user("run", "--detach", "--count", 1, "--", *until_exists("go"))
    gputui("run", "--batch", batch("id -u"), **user.env)
    user("run", "--batch", batch("id -u", name="own"))
    write("go", "")
    user("jobs", "wait")
    assert [user("jobs", "log", id).stdout.split()[-1] for id in (2, 3)] == ["0", "1"]
    assert "as another user" in gputui("jobs", "retry", 3, status=2, **user.env).stderr


@pytest.mark.parametrize("disk_state", ["full", "read-only"])
@ONE
def test_a_disk_that_cannot_be_written_loses_no_result_and_keeps_the_order(here, disk_state):
    os.environ["XDG_STATE_HOME"] = str(state := small_disk("state"))
    behind_a_running_job(*map(log_order, range(2, 6)))
    if disk_state == "full":
        filler = fill(state)
    else:
        subprocess.run(f"mount --bind {state} {state} && mount -o remount,ro,bind {state}", shell=True, check=True)
    write("go", "")
    gputui("jobs", "wait", 1)
    gputui("jobs", "stop", 4)
    with running("jobs", "wait", 2) as waiter:
        assert {"full": "room on the disk", "read-only": "read-only"}[disk_state] in waiter.stderr.readline()
    assert not lines("order") and "disk" in job(2)["waits_for"]
    filler.unlink() if disk_state == "full" else subprocess.run(["mount", "-o", "remount,rw,bind", state], check=True)
    gputui("jobs", "wait", 5)
    eventually(lambda: not schedulers())
    shutil.rmtree(next(Path("/run/lock/gputui").glob("jobs-*")))  # as a restart would
    assert lines("order") == ["2", "3", "5"]
    assert [one["outcome"] for one in jobs()] == ["done", "done", "done", "stopped", "done"]


@ONE
def test_a_job_waits_for_its_folder_and_holds_up_no_other(here):
    hold_the_card()
    os.mkdir("work")
    gputui("run", "--batch", here / batch(log_order("inside")), under=["env", "-C", "work"])
    gputui("run", "--batch", batch("true"))
    os.rename("work", "away")
    write("go", "")
    gputui("jobs", "wait", 3)
    assert "folder" in job(2)["waits_for"] and f"{here}/work" in log(2)
    os.rename("away", "work")
    gputui("jobs", "wait", 2)
    assert lines("work/order") == ["inside"] and job(2)["attempts"] == 1


@pytest.mark.parametrize("then", ["it is replaced", "another install is used"])
@ONE
def test_jobs_wait_while_their_install_is_gone(here, then):
    shutil.copytree(ROOT / "gputui", "lib/gputui", dirs_exist_ok=True)
    gputui("run", "--batch", batch(f"sh -c '{until_exists('go')[2]}'", "sleep 600"), PYTHONPATH=str(here / "lib"))
    eventually(lambda: job(1)["state"] == "running")
    old_pid = as_json("jobs")["runner_pid"]
    os.rename("lib/gputui", "removed")  # in one step, since the scheduler may be writing bytecode there
    write("go", "")
    eventually(lambda: "upgraded" in (job(2)["waits_for"] or ""))
    if then == "it is replaced":
        shutil.copytree(ROOT / "gputui", "lib/gputui", copy_function=shutil.copyfile, dirs_exist_ok=True)
    else:
        gputui("jobs", "wait", gputui("run", "--detach", "--", "true").stdout)
    eventually(lambda: job(2)["state"] == "running" and as_json("jobs")["runner_pid"] != old_pid)
    assert job(1)["outcome"] == "done"


@ONE
def test_a_reservation_makes_new_jobs_and_retries_wait(here):
    gputui("run", "--retries", 1, "--batch", batch(log_order("try", f"{until_exists('go')[2]}; false")))
    eventually(lambda: lines("order"))
    gputui("reserve", 0, "--for", "nobody")
    gputui("run", "--detach", "--wait", "--min-free-memory", "1MiB", "--", "sh", "-c", "echo new >> order")
    write("go", "")
    eventually(lambda: all("reservation" in (one["waits_for"] or "") for one in jobs()))
    gputui("unreserve", 0)
    gputui("jobs", "wait", status=1)
    assert lines("order") == ["try", "try", "new"]


@ONE
def test_a_shutdown_lets_a_job_save_and_leaves_it_to_be_retried(here):
    write("train.py", SAVES_ON_SIGTERM)
    gputui("run", "--retries", 3, "--batch", batch(f"{sys.executable} train.py; true", "true"))
    eventually(lambda: lines("pid"))
    (scheduler,) = schedulers()
    for process in [scheduler, *scheduler.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):  # a child may end with its parent
            process.terminate()
    ended = eventually(lambda: job(1)["ended"] and job(1))
    assert (ended["state"], ended["status"], ended["reason"]["code"]) == ("vanished", None, "shutdown")
    assert os.path.exists("checkpoint") and "jobs 1-2 are in the queue" in gputui("jobs", "retry", "all").stderr


@pytest.mark.parametrize("way", ["| tee out", "in a script", "suspended", "time limit"])
@ONE
def test_every_process_gets_its_grace_period(here, way):
    write("train.py", SAVES_ON_SIGTERM)
    write("run.sh", f"trap 'sleep 0.5 && touch trapped' TERM\n{sys.executable} train.py")
    line = "bash run.sh" if way == "in a script" else f"{sys.executable} train.py | tee out"
    gputui("run", *(["--time-limit", 4] if way == "time limit" else []), "--batch", batch(line))
    pid = int(eventually(lambda: lines("pid"))[0])
    if way == "suspended":
        os.kill(pid, signal.SIGSTOP)
    gputui("jobs", "wait", status=1) if way == "time limit" else gputui("jobs", "stop", 1)
    assert os.path.exists("checkpoint") and "saving" in log(1) and (way != "in a script" or os.path.exists("trapped"))


@ONE
def test_a_job_keeps_its_time_limit_retries_and_status_when_its_supervisor_is_killed(here):
    line = "test -e once || { touch once; sleep 600; }; " + until_exists("go")[2] + "; exit 7"
    gputui("run", "--time-limit", 5, "--retries", 1, "--batch", batch(line))
    sleeper = eventually(lambda: job(1)["pid"] and descendants(job(1)["pid"], "sleep"))[0]
    os.kill(job(1)["pid"], signal.SIGKILL)
    os.kill(eventually(lambda: (now := job(1))["attempts"] == 2 and now["pid"]), signal.SIGKILL)
    write("go", "")
    gputui("jobs", "wait", status=1)
    assert is_gone(sleeper) and [one["status"] for one in as_json("jobs", "show", 1)["jobs"][0]["history"]] == [124, 7]


@ONE
def test_a_job_whose_processes_were_all_killed_has_vanished(here):
    behind_a_running_job()
    (scheduler,) = schedulers()
    for process in [scheduler, *scheduler.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert eventually(lambda: job(1)["outcome"]) == "vanished" and "`gputui jobs retry 1`" in gputui("jobs").stderr


@ONE
def test_a_suspended_scheduler_is_named_and_its_advice_works(here):
    behind_a_running_job("true")
    schedulers()[0].suspend()
    write("go", "")
    assert "suspended by a signal" in gputui("jobs").stderr
    gputui("jobs", "retry", "waiting")
    gputui("jobs", "wait")


def as_machine(host, boot=None):
    boot_file = write(f"boot-{host}", boot or Path("/proc/sys/kernel/random/boot_id").read_text().strip()).absolute()
    script = f'hostname {host}; mount --bind {boot_file} /proc/sys/kernel/random/boot_id; exec "$@"'
    return {"under": ["unshare", "-um", "sh", "-c", script, "-"]}


@TWO
def test_another_machines_jobs_are_listed_but_moved_only_by_force(here):
    if os.geteuid():
        pytest.skip("only root can change the host name")
    gputui("run", "-g", 0, "--batch", batch(log_order("first", "sleep 600"), "sh -c 'hostname >> order'"))
    eventually(lambda: lines("order"))
    node2 = as_machine("node2", boot="00000000-0000-4000-8000-000000000000")
    assert [one["state"] for one in as_json("jobs", **node2)["jobs"]] == ["running", "waiting"]
    assert "belongs to" in gputui("jobs", "stop", 1, status=2, **node2).stderr
    assert "--force 2" in gputui("jobs", "retry", 2, status=2, **node2).stderr
    gputui("jobs", "retry", "--force", 2, **node2)
    assert [one["host"] for one in jobs()] == [os.uname().nodename, "node2"]
    gputui("jobs", "stop", 1, **as_machine("renamed"))
    gputui("jobs", "wait", 2, **node2)
    assert lines("order") == ["first", "node2"]


@ONE
def test_a_damaged_database_is_named_and_kept(here):
    gputui("run", "--detach", "--", "true")
    gputui("jobs", "wait")
    eventually(lambda: not schedulers())
    (path,) = Path(os.environ["XDG_STATE_HOME"]).rglob("queue/*.sqlite")
    path.write_bytes(b"damaged" * 1000)
    assert str(path) in gputui("jobs", "wait", status=3).stderr
    gputui("run", "--detach", "--", "true", status=125)
    path.rename(path.with_suffix(".old"))
    assert gputui("run", "--detach", "--", "true").stdout == "2\n"
