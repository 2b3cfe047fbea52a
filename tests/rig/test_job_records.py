"""A job's record matches its program, whichever process is killed."""

import os
import re
import signal
import time

import psutil
import pytest
from support import NVIDIA, as_json, descendants, devices, eventually, gputui, is_gone, rig_of, running, set_nvml

from gputui.system import SYSTEM

ONE_CARD = rig_of("rtx4090")


def job():
    return as_json("jobs")["jobs"][0]


def started(script, *flags):
    gputui("run", "--detach", *flags, "--", "bash", "-c", script)
    return eventually(lambda: descendants(job()["pid"], "sleep"))[0]


@ONE_CARD
def test_a_program_that_outlives_its_supervisor_is_running_and_can_be_stopped():
    program = started("exec sleep 600", "--count", 1)
    os.kill(job()["pid"], signal.SIGKILL)
    assert job()["state"] == "running" and devices("--no-opencl")[NVIDIA]["availability"] == "held"
    gputui("jobs", "stop", 1)
    assert is_gone(program) and job()["outcome"] == "stopped"
    assert devices("--no-opencl")[NVIDIA]["availability"] == "free"


@ONE_CARD
def test_killing_the_submitting_command_leaves_a_correct_record():
    with running("run", "--detach", "--", "sh", "-c", "exit 7") as submitter:
        eventually(lambda: as_json("jobs")["jobs"] or submitter.poll() is not None)
    assert eventually(lambda: job()["status"]) == 7


@pytest.mark.parametrize(("script", "status"), [("kill -9 0", 137), ("trap 'kill 0' EXIT; exit 7", 143)])
@ONE_CARD
def test_a_program_that_signals_its_own_group_is_retried_and_keeps_its_status(script, status):
    gputui("run", "--detach", "--retries", 1, "--", "sh", "-c", script)
    gputui("jobs", "wait", 1, status=1)
    assert (job()["state"], job()["status"], job()["attempts"]) == ("ended", status, 2)


@ONE_CARD
def test_a_program_that_leaves_its_session_keeps_its_status():
    gputui("run", "--detach", "--", "setsid", "sh", "-c", "exit 7")
    assert eventually(lambda: job()["ended"]) and job()["status"] == 7


@ONE_CARD
def test_stopping_ends_what_a_signal_handler_starts(tmp_path):
    started(f"trap 'sleep 600 & echo $! > {tmp_path}/late; wait' TERM; sleep 600 & wait")
    gputui("jobs", "stop", 1)
    assert not psutil.pid_exists(late := int((tmp_path / "late").read_text())) or is_gone(psutil.Process(late))


@rig_of("rtx4090", "rtx4090")
def test_a_claim_is_listed_and_keeps_stress_tests_and_other_jobs_off_the_card():
    started("exec sleep 600", "--count", 1)
    (claim,) = devices("--no-opencl")[NVIDIA]["claims"]
    assert (claim["kind"], claim["job"], claim["user"]) == ("job", 1, SYSTEM.user_name())
    assert re.search(r"ok +\w+ job 1 ", gputui("list", "--no-opencl").stdout)
    assert "--force" in gputui("stress", "-g", 0, status=2).stderr
    gputui("stress", "-g", 1, "--detach")
    assert "a stress test" in gputui("run", "--count", 1, "--", "true", status=125).stderr


@ONE_CARD
def test_waiting_outlasts_a_card_that_hangs_for_a_while():
    started("exec sleep 600", "--count", 1)
    with running("run", "--wait", "--", "echo", "ran") as waiter:
        assert "waiting" in waiter.stderr.readline()
        set_nvml(NVIDIA, "all", "block")
        time.sleep(4)
        os.unlink(f"/sys/rig/{NVIDIA}/all")
        gputui("jobs", "stop", 1)
        assert waiter.stdout.readline() == "ran\n"


@ONE_CARD
def test_a_signal_to_the_programs_own_group_loses_no_status():
    gputui("run", "--detach", "--", "bash", "-c", "trap '' ALRM; kill -ALRM 0; sleep 0.5; exit 7")
    assert eventually(lambda: job()["state"] != "running" and job())["status"] == 7


@rig_of("rtx4090", "rtx4090")
def test_a_sandboxed_program_that_closed_its_files_outlives_its_supervisor_too():
    gputui("mask", "--hard", 1)
    program = started('for fd in /proc/$$/fd/*; do eval "exec ${fd##*/}>&-"; done; exec sleep 600')
    os.kill(job()["pid"], signal.SIGKILL)
    assert job()["state"] == "running" and not is_gone(program)
    gputui("jobs", "stop", 1)
    assert is_gone(program)
