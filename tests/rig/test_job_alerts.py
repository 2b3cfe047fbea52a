"""Alerts about jobs and idle processes, with no dashboard open."""

import json
import os
import time
from pathlib import Path

import pytest
from support import NVIDIA, as_json, eventually, gputui, running, set_nvml, write
from support.programs import in_background, script
from support.queue import BIN, ONE, TWO, User, batch, jobs, schedulers


@pytest.fixture(autouse=True)
def _alert_command(here):
    command = json.dumps(f'printf "%s\\t%s\\n" "$GPUTUI_EVENT_CODE" "$GPUTUI_EVENT_MESSAGE" >> {here}/sent')
    config = f"[alerts]\nhold = 1\nstalled = 2\nidle = 2\ncommand = {command}"
    write(f"{os.environ['XDG_CONFIG_HOME']}/gputui/config.toml", config)


def sent(code=None):
    rows = [line.split("\t") for line in Path("sent").read_text().splitlines()] if Path("sent").exists() else []
    return [message for own, message in rows if code in (None, own)]


def recorded(code):
    return [event["message"] for event in as_json("events")["events"] if event["code"] == code]


@TWO
def test_a_failing_sweep_sends_a_few_messages_that_count_every_job():
    gputui("run", "--batch", batch("true", *["exit 3"] * 60))
    eventually(lambda: sent("jobs-finished"))
    assert sent("jobs-finished") == ["all your jobs have ended: 1 done, 60 failed"]
    counts = [1 if text.startswith("job ") else int(text.split()[0]) for text in sent("job-failed")]
    assert len(counts) <= 3 and sum(counts) == 60
    eventually(lambda: not schedulers())
    assert recorded("job-failed") == sent("job-failed") and recorded("jobs-finished") == sent("jobs-finished")


@ONE
def test_log_text_stays_text_and_private_and_is_sent_once_beside_a_recorder_and_a_watch():
    gputui("record", "--system", "--detach")
    with running("watch", "--no-opencl", "--count", 60) as watch:
        watch.stdout.readline()
        gputui("run", "--detach", "--", *script("raise KeyError('secret $(touch ran) `touch ran`')"))
        events = (event for line in watch.stdout for event in json.loads(line)["events"])
        assert [next(events)["code"], next(events)["code"]] == ["job-failed", "jobs-finished"]
    eventually(lambda: sent("jobs-finished") and not schedulers())
    time.sleep(2)
    gputui("record", "--system", "--stop")
    assert sent("job-failed") == ["job 1 failed: KeyError: 'secret $(touch ran) `touch ran`'"] == recorded("job-failed")
    assert len(sent()) == 2 and not Path("ran").exists()
    assert "secret" not in User(BIN)("events").stdout
    assert b"secret" not in Path("/var/lib/gputui/history.sqlite").read_bytes()


@pytest.mark.parametrize("wrapper", [[], ["nice"]])  # a job with another nice value has a scheduler of its own
@ONE
def test_failures_that_a_killed_scheduler_had_not_reported_are_reported_once_by_the_next(wrapper):
    gputui("run", "--detach", "--", "sh", "-c", "until [ -e go ]; do sleep 0.1; done; exit 5")
    gputui("run", "--detach", "--", "sh", "-c", "exit 3")
    eventually(lambda: sent("job-failed"))
    gputui("run", "--detach", "--", "sh", "-c", "exit 4")  # its alert is held back for a minute
    eventually(lambda: len(jobs("list", "failed")) == 2)
    schedulers()[0].kill()
    eventually(lambda: not schedulers())
    write("go", "")  # this job fails while there is no scheduler
    eventually(lambda: len(jobs("list", "failed")) == 3)
    for _ in range(2):
        gputui("run", "--detach", "--", "true", under=wrapper)
        eventually(lambda: not schedulers())
    assert [text.partition(":")[0] for text in sent("job-failed")] == ["job 2 failed", "2 jobs failed (1 and 3)"]


@ONE
def test_stopping_a_retried_job_does_not_announce_its_batch_again():
    gputui("run", "--batch", batch("exit 1", "test -e go && sleep 600"))
    eventually(lambda: sent("jobs-finished") and not schedulers())
    write("go", "")
    gputui("jobs", "retry", 2)
    eventually(lambda: jobs("list", "running"))
    gputui("jobs", "stop", 2)
    eventually(lambda: not schedulers())
    assert sent("jobs-finished") == ["all your jobs have ended: 2 failed"]


@ONE
def test_the_last_alert_counts_a_whole_batch_although_its_scheduler_was_killed():
    gputui("run", "--batch", batch("exit 1", "until [ -e go ]; do sleep 0.1; done", "true"))
    eventually(lambda: sent("job-failed") and jobs("list", "running"))
    schedulers()[0].kill()
    eventually(lambda: not schedulers())
    gputui("jobs", "retry", "waiting")
    write("go", "")
    assert eventually(lambda: sent("jobs-finished")) == ["all your jobs have ended: 2 done, 1 failed"]


@ONE
def test_submitting_a_job_warns_of_an_alert_command_that_cannot_work():
    assert "nosuchprogram" in gputui("run", "--detach", "--", "true", GPUTUI_ALERTS_COMMAND="nosuchprogram hi").stderr


@ONE
def test_a_stalled_job_is_announced_once_and_a_stopped_one_is_not_a_failure():
    gputui("run", "--detach", "--name", "night", "--", *script("take(); time.sleep(600)"))
    (message,) = eventually(lambda: sent("job-stalled"))
    assert message.startswith("job 1 (night) has made no progress for") and "train.py:" in message
    time.sleep(3)
    gputui("jobs", "stop", 1)
    eventually(lambda: not schedulers())
    assert sent() == [message]


@ONE
def test_a_condition_is_sent_once_by_several_processes_and_again_when_it_comes_back(monkeypatch):
    monkeypatch.setenv("GPUTUI_ALERTS_CLEAR", "1")
    gputui("record", "--detach")
    with in_background(["sleep", "600"]) as holder:
        write(f"/sys/rig/{NVIDIA}/procs/{holder.pid}", 2**26)
        (message,) = eventually(lambda: sent("idle-holder"))
        assert f"PID {holder.pid} (root, sleep) has held 64 MiB" in message
        with running("watch", "--no-opencl", "--count", 60) as watch:
            codes = (event["code"] for line in watch.stdout for event in json.loads(line)["events"])
            assert next(codes) == "idle-holder"
            set_nvml(NVIDIA, "utilization", 50)
            assert next(codes) == "cleared"
            eventually(lambda: sent("cleared"))
            set_nvml(NVIDIA, "utilization", 0)
            assert next(codes) == "idle-holder"
            time.sleep(2)
    gputui("record", "--stop")
    assert (len(sent("idle-holder")), len(sent("cleared"))) == (2, 1)
