"""Naming, ordering, pausing, showing and removing jobs."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import GPUTUI, NVIDIA, as_json, devices, eventually, gputui, running, write
from support.queue import (
    DAEMON,
    ONE,
    TWO,
    User,
    batch,
    hold_the_card,
    job,
    jobs,
    lines,
    log,
    log_order,
    scheduler_has_seen_queue,
    schedulers,
    until_exists,
)

from gputui.store import paths


@ONE
def test_a_batch_runs_in_its_own_folder_and_environment(here):
    line = "SEED=1 sh -c 'echo $SEED $WORD $PWD; umask; exit 3' 2>&1 | tee out"
    assert subprocess.run([GPUTUI, "run", "--batch", "-"], input=b"true\n", capture_output=True).stdout == b"1\n"
    gputui("run", "--batch", batch(line), WORD="kept", under=["sh", "-c", 'umask 027; exec "$@"', "-"])
    os.chdir("/")
    gputui("jobs", "wait", 2, status=1)
    assert log(2).endswith(f"1 kept {here}\n0027\n") and lines(here / "out")[0] == "1"
    assert (job(2)["command_line"], job(2)["status"], job(2)["reason"]["code"]) == (line, 3, "exit")


@ONE
def test_a_bad_line_or_an_override_queues_nothing(here):
    assert "line 2: syntax error" in gputui("run", "--batch", batch("true", "echo 'open"), status=125).stderr
    for way in (["--wait"], ["--count", 1, "--detach"]):
        assert "not given" in gputui("run", *way, "--", "env", "CUDA_VISIBLE_DEVICES=1", "true", status=125).stderr
    gputui("run", "--detach", "--wait", "--without-driver", "no-such", "--", "true", status=125)
    gputui("run", "-g", 9, "--detach", "--", "true", status=125)
    assert jobs() == [] and gputui("run", "--detach", "--", "true").stdout == "1\n"


@ONE
def test_first_and_pause_change_only_the_order(here):
    hold_the_card()
    gputui("run", "--name", "sweep", "--batch", batch(*(log_order(id) for id in range(2, 7))))
    gputui("jobs", "first", "4-5")
    gputui("run", "--first", "--detach", "--", "sh", "-c", "echo 7 >> order")
    gputui("jobs", "pause", 2)
    assert [one["id"] for one in jobs("paused")] == [2] and "still running" in gputui(
        "jobs", "retry", 1, status=2
    ).stderr
    assert [(one["place"], one["paused"]) for one in jobs("SWEEP")][:3] == [(4, True), (5, False), (2, False)]
    write("go", "")
    gputui("jobs", "wait", "3-7")
    assert lines("order") == list("74536") and job(2)["state"] == "waiting"
    eventually(lambda: not schedulers())
    gputui("jobs", "resume", "sweep")
    gputui("jobs", "wait", "sweep")
    assert lines("order")[-1] == "2"


@ONE
def test_first_does_not_move_a_job_ahead_of_another_users(here):
    write("order", "").chmod(0o666)
    gputui("run", "--batch", batch(log_order("a1", until_exists("go")[2]), log_order("a2"), log_order("a3")))
    eventually(lambda: lines("order"))
    (other := User(DAEMON))("run", "--batch", batch(log_order("b1"), log_order("b2"), name="b"))
    gputui("jobs", "first", 3)
    eventually(scheduler_has_seen_queue)
    write("go", "")
    other("jobs", "wait")
    gputui("jobs", "wait")
    assert lines("order") == ["a1", "b1", "a3", "b2", "a2"]


@TWO
def test_a_job_runs_after_others_and_holds_no_card_meanwhile(here):
    gputui("run", "--name", "train", "--batch", batch(log_order("train", f"{until_exists('go')[2]}; test -e fixed")))
    gputui("run", "--after", "train", "--count", 2, "--", "./built-later")
    gputui("run", "--after", 2, "--count", 1, "--", "true")
    assert (job(2)["after"], job(2)["waits_for"]) == ([1], "job 1 to succeed")
    gputui("run", "--count", 1, "--", "true")
    write("go", "")
    gputui("jobs", "wait", status=1)
    assert [(one["outcome"], one["reason"]["code"]) for one in jobs("2-3")] == [("failed", "dependency")] * 2
    assert "retry both" in gputui("jobs", "retry", 2, status=2).stderr
    assert "has not succeeded" in gputui("run", "--after", 1, "--", "true", status=125).stderr
    gputui(
        "jobs", "wait", other := int(gputui("run", "--detach", "--", "sh", "-c", "echo Typo; exit 2").stdout), status=1
    )
    assert "last output: Typo" in gputui("jobs").stdout
    assert "job 2 must run after job 1" in gputui("jobs", "retry", 2, 3, other, status=2).stderr
    gputui("jobs", "wait", other, status=1)
    assert [one["attempts"] for one in jobs(f"2,3,{other}")] == [0, 0, 2]
    gputui("jobs", "remove", other)
    write("fixed", "")
    write("built-later", "#!/bin/sh\necho evaluate >> order").chmod(0o755)
    assert "`gputui jobs retry 2`" in gputui("jobs", "retry", "train").stderr
    gputui("jobs", "retry", "failed")
    gputui("jobs", "wait")
    assert lines("order") == ["train", "train", "evaluate"]


@ONE
def test_show_and_log_print_the_command_attempts_and_output(here):
    train = "sh -c 'seq 3; exit 1' --config configs/large.yaml"
    gputui("run", "--retries", 1, "--batch", batch(*(f"{train} --lr {lr}" for lr in (1, 2))))
    gputui("jobs", "wait", status=1)
    assert re.search(r"(?m)^ +2  exit \d+ .* 0 +2  … --lr 2  last output: 3$", gputui("jobs").stdout)
    shown = gputui("jobs", "show", 2).stdout
    assert all(text in shown for text in (f"{train} --lr 2", str(here), "--retries 1", "\n3\n"))
    assert len(re.findall(r"(?m)^ +[12]  20.* 0 +the job ended", shown)) == 2
    assert [one["devices"] for one in as_json("jobs", "show", 2)["jobs"][0]["history"]] == [[NVIDIA]] * 2
    assert re.sub(r": exit \d+", "", gputui("jobs", "log", "failed", "--tail", 2).stdout).split("\n\n") == [
        "==> job 1 <==\n2\n3",
        "==> job 2 <==\n2\n3\n",
    ]


@ONE
def test_following_several_logs_misses_nothing(here):
    gputui("run", "--batch", batch(f"echo first; {until_exists('go')[2]}; printf second", "echo third"))
    with running("jobs", "log", "all", "-f") as follower:
        next(line for line in follower.stdout if line == "first\n")
        write("go", "")
        assert re.fullmatch(r"second\n\n==> job 2: \w+ <==\n.*\nthird\n", follower.stdout.read())


@ONE
def test_only_remove_deletes_a_job_and_it_deletes_the_log_and_environment_too(here):
    gputui("run", "--batch", batch("echo accuracy", "false"), HF_TOKEN="hunter2")
    gputui("jobs", "wait", status=1)
    gputui("run", "--batch", batch(*["sleep 600"] * 300))
    table = gputui("jobs").stdout.splitlines()
    assert len(table) < 30 and re.match(r"2\d\d more not shown", table[-3]) and table[-2].startswith("302 jobs")
    assert "only a job that has ended" in gputui("jobs", "remove", 302, status=2).stderr
    gputui("jobs", "stop", "all")
    assert "accuracy" in log(1) and len(jobs()) == 302
    secrets = lambda: [p for p in paths.state_dir().rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]  # noqa: E731
    assert [path.stat().st_mode & 0o077 for path in secrets()] == [0]
    gputui("jobs", "remove", 2)
    assert "unknown" in gputui("jobs", "wait", "1-2", status=1).stderr
    gputui("jobs", "remove", "all")
    assert not secrets() and not list(paths.state_dir().rglob("*.log"))
    assert gputui("run", "--detach", "--", "true").stdout == "303\n"


@ONE
def test_deleting_the_logs_by_hand_runs_nothing_again(here):
    gputui("run", "--batch", batch(log_order("once")))
    gputui("jobs", "wait")
    shutil.rmtree(Path(job(1)["log"]).parent)
    gputui("run", "--batch", batch("true"))
    gputui("jobs", "wait")
    assert lines("order") == ["once"] and "is gone" in gputui("jobs", "log", 1, status=2).stderr


@ONE
def test_output_reaches_the_log_at_once_and_survives_a_kill(here):
    os.environ.pop("PYTHONUNBUFFERED", None)
    write("train.py", "import os, time\nprint('epoch', os.getpid())\ntime.sleep(600)")
    gputui("run", "--batch", batch(f"{sys.executable} train.py 2>&1 | tee out"))
    os.kill(int(eventually(lambda: re.search(r"epoch (\d+)", log(1)))[1]), 9)
    gputui("jobs", "wait", status=1)
    assert "epoch" in log(1) and (job(1)["status"], job(1)["reason"]["code"]) == (137, "signal")


@ONE
def test_writing_to_dev_stderr_erases_nothing(here):
    gputui("run", "--batch", batch("echo first; echo second > /dev/stderr; echo third | tee /dev/stderr > /dev/null"))
    gputui("jobs", "wait")
    assert log(1).endswith("first\nsecond\nthird\n")
    gputui("jobs", "remove", 1)


@TWO
def test_a_job_claims_the_card_that_it_names_but_another_run_may_share_it(here):
    gputui("run", "-g", 0, "--detach", "--", "sh", "-c", f"{GPUTUI} run --count 1 -- touch nested; sleep 600")
    eventually(lambda: os.path.exists("nested"))
    assert gputui("run", "--count", 1, "--", "printenv", "GPUTUI_GPUS").stdout == "1\n"
    assert "is held by another job (job 1" in gputui("run", "-g", 0, "--", "true").stderr
    gputui("run", "-g", 0, "--batch", batch("true"))
    eventually(lambda: job(2)["waits_for"] == "GPU 0")


@ONE
def test_whatever_holds_a_card_is_named_to_every_user(here):
    other = User(DAEMON)
    for way in ([], ["--detach"]):
        gputui("run", "--wait", *way, "--", "sh", "-c", "setsid sleep 600 > /dev/null 2>&1 & echo $! > left")
        gputui("jobs", "wait")
        for caller in (gputui, other):
            assert (
                f"PID {lines('left')[0]}, left running" in caller("run", "--count", 1, "--", "true", status=125).stderr
            )
        if way:
            assert "left a process running" in gputui("jobs", "remove", 1, status=2).stderr
            gputui("jobs", "stop", 1)
        else:
            os.kill(int(lines("left")[0]), 9)
        eventually(lambda: devices("--no-opencl")[NVIDIA]["availability"] == "free")


@ONE
def test_a_lock_without_a_claim_is_named_too():
    fcntl.flock(os.open(f"/sys/bus/pci/devices/{NVIDIA}", os.O_RDONLY), fcntl.LOCK_EX)
    assert f"(PID {os.getpid()})" in gputui("run", "--count", 1, "--", "true", status=125).stderr


@ONE
def test_all_users_never_acts_on_the_callers_own_job(here):
    hold_the_card()
    assert "only lists" in gputui("jobs", "stop", 1, "--all-users", status=2).stderr
    assert job(1)["state"] == "running"
