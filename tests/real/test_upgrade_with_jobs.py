"""An upgrade from the real earlier releases, while their queue is running jobs."""

import json
import os
import shutil
import subprocess

import psutil
import pytest
from support import ROOT, eventually, gputui, includes, releases, write
from support.queue import ONE, TWO, batch, job, jobs, lines, log, log_order, schedulers, until_exists

from gputui.store import paths

WAIT = until_exists("go")[2]


@pytest.fixture(autouse=True)
def installed():
    for version in releases.COMMITS:
        releases.install(version)


def old(*words, version="1.1.0", **env):
    command = [releases.programs(version) / "gputui", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


def old_jobs():
    return json.loads(old("jobs", "--json").stdout)["jobs"]


@TWO
def test_every_job_is_migrated_without_loss_and_the_queue_continues(here):
    old("run", "--retries", 1, "--summary", "--batch", batch("echo accuracy", "false"))
    old("jobs", "wait")
    old("run", "--detach", "-g", 0, "--", "sleep", 600)
    old("jobs", "stop", 3)
    sweep = log_order("a", f"{WAIT}; exit 3"), "sleep 600", "printenv WORD", "echo > '>' stays an argument"
    old("run", "--batch", batch(*sweep), WORD="kept")
    eventually(lambda: [one["state"] for one in old_jobs()[3:]] == ["running"] * 2 + ["waiting"] * 2)
    before, (old_scheduler,) = old_jobs(), schedulers()
    for was, now in zip(before, jobs(), strict=True):
        assert includes(now | {"waits_for": was["waits_for"]}, was)
    assert job(1)["run_s"] is not None and job(2)["run_s"] is None  # only the last attempt of a job was timed
    assert "accuracy" in log(1) and old_scheduler not in schedulers()
    assert old("run", "--detach", "--", "true").returncode == 125
    write("go", "")
    gputui("jobs", "wait", "6-7")
    gputui("jobs", "stop", 5)
    assert [(one["outcome"], one["status"]) for one in jobs("4-5")] == [("failed", 3), ("stopped", 143)]
    assert log(6).endswith("kept\n") and log(7).endswith("> > stays an argument\n") and lines("order") == ["a"]
    assert gputui("run", "--detach", "--", "true").stdout == "8\n"
    assert {path.suffix for path in (paths.state_dir() / "jobs").iterdir() if path.is_file()} <= {".log", ""}


@pytest.mark.parametrize("status", [0, 3])
@ONE
def test_queued_jobs_survive_an_upgrade_that_replaces_the_installed_files(here, status):
    """The old scheduler cannot start a job from the new files, and fails it. That job must run all the same."""
    shutil.copytree(next(releases.programs("1.1.0").parent.glob("lib/*/site-packages/gputui")), "lib/gputui")
    sweep = batch(log_order("first", f"{WAIT}; exit {status}"), log_order("second"))
    old("run", "--batch", sweep, PYTHONPATH=str(here / "lib"))
    eventually(lambda: lines("order"))  # the job is recorded as running a moment before its program starts
    shutil.rmtree("lib/gputui")
    shutil.copytree(ROOT / "gputui", "lib/gputui")
    write("go", "")
    eventually(lambda: not schedulers())
    assert [one["status"] for one in old_jobs()] == [status, 125]
    assert job(1)["status"] == status  # listing the jobs is enough to continue the queue
    eventually(lambda: lines("order") == ["first", "second"])


@pytest.mark.parametrize("is_migrated_first", [True, False])
@ONE
def test_a_retry_survives_an_upgrade_that_replaces_the_installed_files(here, is_migrated_first):
    """The old supervisor cannot import what it needs for the retry, and records status 125."""
    shutil.copytree(next(releases.programs("1.1.0").parent.glob("lib/*/site-packages/gputui")), "lib/gputui")
    old("run", "--retries", 1, "--batch", batch(log_order("try", f"{WAIT}; exit 4")), PYTHONPATH=str(here / "lib"))
    eventually(lambda: lines("order"))
    shutil.rmtree("lib/gputui")
    shutil.copytree(ROOT / "gputui", "lib/gputui")
    if is_migrated_first:
        jobs()
    write("go", "")
    if not is_migrated_first:
        eventually(lambda: old_jobs()[0]["status"] == 125)
        jobs()
    eventually(lambda: lines("order") == ["try", "try"])
    gputui("jobs", "wait", 1, status=None)
    (shown,) = json.loads(gputui("jobs", "show", 1, "--json").stdout)["jobs"]
    assert [attempt["status"] for attempt in shown["history"]] == [4, 4]


@ONE
def test_a_job_that_is_running_keeps_its_retry_and_others_can_wait_for_it(here):
    line = log_order("try", f"{WAIT}; test -e once || {{ touch once; exit 1; }}")
    old("run", "--retries", 1, "--batch", batch(line))
    eventually(lambda: lines("order"))
    gputui("run", "--after", 1, "--", "sh", "-c", "echo after >> order")
    write("go", "")
    eventually(lambda: lines("order") == ["try", "try", "after"])
    assert (job(1)["outcome"], job(1)["attempts"]) == ("done", 2)


@pytest.mark.parametrize("version", releases.COMMITS)
@ONE
def test_a_job_that_was_running_at_the_upgrade_raises_its_alerts(here, version):
    old("run", "--detach", "--", "sh", "-c", f"{WAIT}; exit 4", version=version)
    gputui("jobs", GPUTUI_ALERTS_COMMAND=f'echo "$GPUTUI_EVENT_CODE" >> {here}/alerts')
    write("go", "")
    eventually(lambda: lines("alerts") == ["job-failed", "jobs-finished"])
    eventually(lambda: not schedulers())


@ONE
def test_running_waiting_and_killed_jobs_of_the_first_release_are_migrated(here):
    first = {"version": "1.0.0"}
    old("run", "--detach", "--", "sleep", 600, **first)
    old("run", "--detach", "--count", 1, "--", *until_exists("go"), **first)
    old("run", "--detach", "--wait", "--", "printenv", "WORD", WORD="old", **first)
    supervisor = psutil.Process(json.loads(old("jobs", "--json", **first).stdout)["jobs"][0]["pid"])
    for process in [supervisor, *supervisor.children(recursive=True)]:
        process.kill()
    eventually(lambda: [one["state"] for one in jobs()] == ["vanished", "running", "waiting"])
    write("go", "")
    gputui("jobs", "wait", "2-3")
    assert "with this shell's" in gputui("jobs", "retry", 3, WORD="new").stderr
    gputui("jobs", "wait", 3)
    assert [line for line in log(3).splitlines() if " " not in line] == ["old", "new"]


@ONE
def test_a_damaged_record_is_kept_and_its_job_is_neither_run_nor_called_a_success(here):
    old("run", "--batch", batch("true", log_order("once")))
    old("jobs", "wait")
    eventually(lambda: not schedulers())
    (record := paths.state_dir() / "jobs/2.json").write_text("{")
    gputui("run", "--batch", batch("true"))
    gputui("jobs", "wait", "1-3", status=1)
    assert str(record) in job(2)["reason"]["message"] and record.read_text() == "{" and lines("order") == ["once"]
