"""The queue, with real processes, locks and users."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from support import (
    AMD,
    GPUTUI,
    HOLDING,
    NVIDIA,
    as_json,
    devices,
    eventually,
    gputui,
    is_gone,
    rig,
    rig_of,
    running,
    write,
)
from support.queue import (
    BIN,
    DAEMON,
    NOBODY,
    ONE,
    TWO,
    User,
    batch,
    fill,
    jobs,
    lines,
    log_order,
    processes_named,
    scheduler_has_seen_queue,
    schedulers,
    small_disk,
    until_exists,
)


@ONE
def test_jobs_start_in_order_under_one_scheduler_that_exits_afterwards(here):
    gputui("run", "--detach", "--count", 1, "--", *until_exists("go"))
    with ExitStack() as stack:
        for number in range(6):
            words = ["run", "--wait", "--", "sh", "-c", f"echo {number} >> order"]
            if number % 3 == 1:
                assert "waiting" in stack.enter_context(running(*words)).stderr.readline()
            else:
                assert "is waiting" in gputui(words[0], "--detach", *words[1:]).stderr
        eventually(scheduler_has_seen_queue)
        waiting = jobs("list", "waiting")
        assert [(job["place"], job["pid"]) for job in waiting] == [(1, None), (3, None), (4, None), (6, None)]
        assert waiting[0]["waits_for"] == "1 free card" and len(schedulers()) == 1
        write("go", "")
        gputui("jobs", "wait")
    assert lines("order") == list("012345")
    eventually(lambda: not schedulers())
    assert gputui("jobs").stdout.splitlines()[-1].startswith("5 jobs: 5 done")


@ONE
def test_users_take_turns(here):
    first, second = User(DAEMON), User(BIN)
    gputui("run", "--detach", "--count", 1, "--", *until_exists("go"))
    write("order", "").chmod(0o666)
    first("run", "--batch", batch(*(log_order(f"a{n}") for n in range(5)), name="a"))
    second("run", "--batch", batch(*(log_order(f"b{n}") for n in range(2)), name="b"), SECRET="hunter2")
    eventually(lambda: [job["place"] for job in second.json("jobs")["jobs"]] == [2, 4])
    everyone = eventually(lambda: (found := jobs("--all-users"))[7:] and found)
    assert sorted(job["user"] for job in everyone if job["command"] is None) == ["bin"] * 2 + ["daemon"] * 5
    shared = b"".join(path.read_bytes() for path in Path("/run/lock/gputui").rglob("*") if path.is_file())
    assert b"daemon" in shared and b"echo" not in shared and b"hunter2" not in shared
    write("go", "")
    first("jobs", "wait")
    assert lines("order") == ["a0", "b0", "a1", "b1", "a2", "a3", "a4"]


@TWO
def test_a_large_job_is_not_overtaken_while_it_waits_for_other_jobs(here):
    gputui("run", "--detach", "--count", 1, "--", *until_exists("go"))
    gputui("run", "--detach", "--wait", "--count", 2, "--", "sh", "-c", "echo large >> order")
    gputui("run", "--batch", batch(log_order("small")))
    eventually(scheduler_has_seen_queue)
    assert "waited longer" in gputui("run", "--count", 1, "--", "true", status=125).stderr
    write("go", "")
    gputui("jobs", "wait")
    assert lines("order") == ["large", "small"]


@TWO
def test_small_jobs_go_ahead_while_another_program_holds_a_card(here):
    with running("run", "-g", 0, "--", *HOLDING) as other_program:
        other_program.stdout.readline()
        eventually(lambda: devices("--no-opencl")[NVIDIA]["availability"] == "busy")
        gputui("run", "--detach", "--wait", "--count", 2, "--", "sh", "-c", "echo large >> order")
        gputui("run", "--batch", batch(log_order("small"), log_order("small")))
        gputui("jobs", "wait", "2-3")
        assert "other programs" in jobs("list", 1)[0]["waits_for"] and {job["devices"][0] for job in jobs()[1:]} == {
            AMD
        }
    gputui("jobs", "wait")
    assert lines("order") == ["small", "small", "large"]


@ONE
def test_a_suspended_waiting_run_blocks_no_other(here):
    gputui("run", "--detach", "--count", 1, "--", *until_exists("go"))
    with running("run", "--wait", "--", "true") as waiter:
        waiter.stderr.readline()
        waiter.send_signal(signal.SIGSTOP)
        write("go", "")
        gputui("run", "--wait", "--", "true")


CARD_FAULTS = {
    "xid": "echo 48 > /sys/rig/$CARD/xid",
    "ecc": "echo 1 > /sys/rig/$CARD/ecc_uncorrected",
    "bus": "echo error 15 > /sys/rig/$CARD/all",
}


@pytest.mark.parametrize("way", [[], ["--detach", "--wait"]], ids=["foreground", "queued"])
@pytest.mark.parametrize("fault", CARD_FAULTS)
@rig_of(*[{"model": "rtx4090", "nvml": {"ecc_uncorrected": 0}}] * 2)
def test_a_retry_leaves_a_card_that_went_bad(here, fault, way):
    script = f"echo $GPUTUI_GPUS >> order; [ $GPUTUI_GPUS = 1 ] || {{ {CARD_FAULTS[fault]}; exit 1; }}"
    done = gputui("run", *way, "--count", 1, "--retries", 3, "--", "sh", "-c", script, CARD=NVIDIA)
    gputui("jobs", "wait")
    assert lines("order") == ["0", "1"]
    assert [card["health"] for card in devices("--no-opencl").values()] == ["bad", "ok"]
    assert "went bad" in (gputui("jobs", "log", 1).stdout if way else done.stderr)
    assert [job["attempts"] for job in jobs()] == ([2] if way else [])


@ONE
def test_a_programs_own_failure_is_retried_and_blames_no_card(here):
    script = f"echo try >> order; echo 13 > /sys/rig/{NVIDIA}/xid; sleep 600 > /dev/null 2>&1 & exit 9"
    gputui("run", "--count", 1, "--retries", 2, "--", "sh", "-c", script, status=9)
    assert len(lines("order")) == 3 and devices("--no-opencl")[NVIDIA]["health"] == "ok"


@ONE
def test_a_job_is_not_retried_when_its_only_card_went_bad(here):
    done = gputui("run", "--retries", 2, "--", "sh", "-c", f"{CARD_FAULTS['xid']}; exit 5", status=5, CARD=NVIDIA)
    assert "cannot be tried again" in done.stderr


@TWO
def test_the_rest_of_a_batch_avoids_a_card_that_went_bad(here):
    gputui("run", "-g", 1, "--detach", "--count", 1, "--", *until_exists("go"))
    gputui("run", "--batch", batch(log_order("sick", f"{CARD_FAULTS['xid']}; exit 1"), "true", "true"), CARD=NVIDIA)
    gputui("jobs", "wait", 2, status=1)
    write("go", "")
    gputui("jobs", "wait", "3-4")
    assert [job["devices"] for job in jobs()[1:]] == [[NVIDIA], [AMD], [AMD]]


@ONE
def test_a_stopped_job_is_not_retried(here):
    with running("run", "--retries", 5, "--", "sh", "-c", "echo try >> order; echo ready; exec sleep 600") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 143
    gputui("run", "--detach", "--retries", 5, "--", "sleep", 600)
    gputui("jobs", "stop", 1)
    assert lines("order") == ["try"] and [(job["status"], job["attempts"]) for job in jobs()] == [(143, 1)]


@TWO
def test_jobs_share_a_card_by_what_they_declare(here):
    gputui("run", "-g", 0, "--memory", "50MiB", "--batch", batch(*[f"sh -c '{until_exists('go')[2]}'"] * 3))
    eventually(
        lambda: [job["state"] for job in jobs()] == ["running", "running", "waiting"] and scheduler_has_seen_queue()
    )
    assert [claim["memory_bytes"] for claim in devices("--no-opencl")[NVIDIA]["claims"]] == [50 << 20] * 2
    assert gputui("run", "--count", 1, "--", "printenv", "GPUTUI_GPUS").stdout == "1\n"
    assert "too few are that large" in gputui("run", "--memory", "1GiB", "--wait", "--", "true", status=125).stderr
    write("go", "")
    gputui("jobs", "wait")


@ONE
def test_a_time_limit_ends_the_whole_job(here):
    script = "trap '' TERM; setsid sleep 600 & echo $! > child; wait"
    assert "time limit" in gputui("run", "--time-limit", 1, "--", "sh", "-c", script, status=124).stderr
    assert not psutil.pid_exists(child := int(lines("child")[0])) or is_gone(psutil.Process(child))
    gputui("run", "--time-limit", "1h", "--", "sh", "-c", "exit 3", status=3)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two cores")
@rig_of(
    {"model": "rtx4090", "files": {"local_cpulist": max(os.sched_getaffinity(0))}},
    {"model": "fiji", "files": {"local_cpulist": 9999}},
)
def test_bind_keeps_a_program_near_its_card():
    print_cpus = [sys.executable, "-c", "import os; print(*os.sched_getaffinity(0))"]
    for way in ([], ["--count", 1]):
        assert gputui("run", "-g", 0, *way, "--bind", "--", *print_cpus).stdout == f"{max(os.sched_getaffinity(0))}\n"
    assert "--bind has no effect" in gputui("run", "-g", 1, "--bind", "--", *print_cpus).stderr


@ONE
def test_many_jobs_are_stopped_and_tried_again(here):
    gputui("run", "--batch", batch("true", "test -e mended", "sleep 600", *["true"] * 3))
    eventually(lambda: jobs()[2]["state"] == "running")
    assert "3-6" in gputui("jobs", "stop", "3,", "waiting").stderr
    assert [job["status"] for job in jobs()] == [0, 1, 143, 143, 143, 143]
    gputui("jobs", "wait", status=1)
    write("mended", "")
    gputui("jobs", "retry", "2,4-6")
    gputui("jobs", "wait", "1-2", "4-6")
    assert [job["attempts"] for job in jobs()] == [1, 2, 1, 1, 1, 1]
    assert [job["id"] for job in jobs("list", "stopped")] == [3]
    assert not jobs("list", "failed")
    assert "no job 9" in gputui("jobs", "stop", "1,9", status=2).stderr


@ONE
def test_after_the_scheduler_is_killed_jobs_says_how_to_go_on(here):
    gputui("run", "--batch", batch(f"sh -c '{until_exists('go')[2]}'", log_order("second")))
    eventually(lambda: jobs()[0]["state"] == "running")
    os.kill(as_json("jobs")["runner_pid"], signal.SIGKILL)
    write("go", "")
    assert "`gputui jobs retry waiting`" in eventually(lambda: gputui("jobs").stderr)
    gputui("jobs", "retry", "waiting")
    eventually(lambda: [job["status"] for job in jobs()] == [0, 0])
    assert lines("order") == ["second"]


@rig("server")
def test_three_users_with_random_kills_run_each_job_once_and_alone(here):
    """A job whose supervisor and scheduler have both been killed has no known status, but still runs just once."""
    users, each = [User(uid) for uid in (DAEMON, BIN, NOBODY)], 24
    write("order", "").chmod(0o666)
    script = "for g in $(echo $GPUTUI_GPUS | tr , ' '); do mkdir on$g || echo clash >> order; done; echo $1 >> order; "
    write("job.sh", script + "sleep 1; for g in $(echo $GPUTUI_GPUS | tr , ' '); do rmdir on$g; done")
    for cards, user in zip((1, 1, 3), users, strict=True):
        commands = (f"sh job.sh {user.uid}-{number}" for number in range(each))
        user("run", "--count", cards, "--batch", batch(*commands, name=f"sweep-{user.uid}"))
    rng, kills = random.Random(15), Counter()
    while len(lines("order")) < 3 * each and kills.total() < 40:
        time.sleep(rng.uniform(0.05, 0.4))
        user, name = rng.choice(users), rng.choice(["gputui-queue", "gputui-job"])
        for process in processes_named(name):
            with suppress(psutil.NoSuchProcess):
                if process.uids().real == user.uid:
                    process.kill()
                    kills[name] += 1
        user("jobs", "retry", "waiting")
    outcomes = Counter(
        job["outcome"]
        for user in users
        for job in json.loads(user("jobs", "wait", "all", "--json", status=None).stdout)["jobs"]
    )
    assert kills["gputui-queue"] and kills["gputui-job"] and outcomes.keys() <= {"done", "vanished"}
    assert sorted(lines("order")) == sorted(f"{user.uid}-{number}" for user in users for number in range(each))


@ONE
def test_junk_in_the_shared_folders_blocks_no_job_and_no_symlink_is_followed(here):
    user, root = User(DAEMON), Path("/run/lock/gputui")
    gputui("run", "--wait", "--", "true")
    gputui("reserve", 0, "--for", "daemon")
    target = write("precious", "kept")
    target.chmod(0o666)
    with ExitStack() as stack:
        for folder in (root / "queue", root / "claims", root / "turns", Path("/var/tmp/gputui/reservations")):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o1777)
            os.mkfifo(folder / "pipe.json")
            (folder / "link.json").symlink_to(target.absolute())
            (folder / "folder.json").mkdir()
            for at, junk in enumerate(
                (b"", b"\xff" * 10**6, b"[" * 10**5, b'{"version": 1, "tickets": 3, "turn": []}')
            ):
                held = stack.enter_context(write(folder / f"junk{at}.json", junk).open())
                subprocess.run(["flock", str(held.fileno())], pass_fds=[held.fileno()], check=True)
        user("run", "--batch", batch("true", "true"))
        user("jobs", "wait")
        user("jobs", "--all-users")
    assert target.read_text() == "kept\n"


@TWO
def test_a_reserved_card_is_refused_to_everyone_but_its_owner(here):
    owner, maker, other_user = User(DAEMON), User(BIN), User(NOBODY)
    assert (
        "reserved for daemon"
        in maker("reserve", 0, "--for", "daemon", "--until", "tomorrow 9am", "--reason", "paper").stdout
    )
    card = devices("--no-opencl")[NVIDIA]
    (claim,) = card["claims"]
    assert (card["availability"], claim["kind"], claim["user"], claim["until"][11:16]) == (
        "reserved",
        "reservation",
        "daemon",
        "09:00",
    )
    for other in (maker, other_user, gputui):
        refusal = other("run", "-g", 0, "--", "true", status=125).stderr
        assert "daemon" in refusal and claim["until"][:10] in refusal and "paper" in refusal
    assert gputui("run", "--", "printenv", "GPUTUI_GPUS").stdout == "1\n"
    assert "daemon" in gputui("run", "--count", 2, "--", "true", status=125).stderr
    assert "daemon" in gputui("stress", "-g", 0, status=2).stderr
    gputui("run", "-g", 0, "--force", "--", "true")
    assert owner("run", "--count", 2, "--", "printenv", "GPUTUI_GPUS").stdout == "0,1\n"
    assert "daemon" in other_user("reserve", 0, status=2).stderr
    assert "only daemon" in other_user("unreserve", 0, status=2).stderr
    for canceller in (owner, maker, gputui):
        assert [one["user"] for one in other_user.json("reserve")["reservations"]] == ["daemon"]
        canceller("unreserve", 0)
        assert devices("--no-opencl")[NVIDIA]["availability"] == "free"
        maker("reserve", 0, "--for", "daemon")


@ONE
def test_a_reservation_ends_by_itself_and_within_thirty_days():
    for words in (
        ["--duration", "31d"],
        ["--until", "2099-01-01"],
        ["--until", "yesterday"],
        ["--for", "no-such-user"],
    ):
        gputui("reserve", 0, *words, status=2)
    assert "17:00 or 17h" in gputui("reserve", 0, "--until", "17", status=2).stderr
    gputui("reserve", 0, "--list", status=2)
    assert [one["index"] for one in as_json("reserve", 0, "--duration", 2)["reservations"]] == [0]
    eventually(lambda: devices("--no-opencl")[NVIDIA]["availability"] == "free")


@ONE
def test_a_symlinked_shared_folder_does_not_make_a_user_delete_their_files(here):
    user, victim = User(DAEMON), write("data/0123456789abcdef.json", "kept")
    for path in (victim, victim.parent):
        os.chown(path, DAEMON, DAEMON)
    os.mkdir("/var/tmp/gputui")
    for name in ("turns", "claims", "queue"):
        Path("/var/tmp/gputui", name).symlink_to(victim.parent.absolute())
    user("run", "--count", 1, "--", "true")
    assert victim.exists()


@TWO
def test_stopping_a_job_does_not_kill_the_scheduler_that_it_started(here):
    gputui("run", "--detach", "--", "sh", "-c", f"echo sleep 600 | {GPUTUI} run --batch -; exec sleep 600")
    eventually(lambda: [job["state"] for job in jobs()] == ["running"] * 2)
    gputui("jobs", "stop", 1)
    assert jobs()[1]["state"] == "running" and schedulers()


@ONE
def test_a_retry_does_not_kill_the_shells_process_substitution(here):
    script = "echo try; test -e once || { touch once; exit 1; }"
    subprocess.run(["bash", "-c", f"exec {GPUTUI} run --retries 1 -- sh -c '{script}' > >(cat > log)"], check=True)
    eventually(lambda: lines("log") == ["try"] * 2)


@TWO
def test_what_an_ended_job_left_running_keeps_no_other_card_idle(here):
    gputui("run", "--detach", "--count", 1, "--", "sh", "-c", "sleep 600 > /dev/null 2>&1 &")
    gputui("jobs", "wait")
    gputui("run", "--detach", "--wait", "--count", 2, "--", "true")
    gputui("run", "--wait", "--count", 1, "--", "true")


@ONE
def test_what_a_failed_job_left_running_does_not_stall_its_sweep(here):
    gputui("run", "--batch", batch("sh -c 'sleep 600 & echo $! > child; exit 1'", "true"))
    gputui("jobs", "wait", 2)
    assert not psutil.pid_exists(child := int(lines("child")[0])) or is_gone(psutil.Process(child))
    assert [job["id"] for job in jobs("done")] == [2]


@ONE
def test_a_waiting_job_names_the_process_that_a_successful_job_left_running(here):
    gputui("run", "--batch", batch("sh -c 'sleep 600 &'", "true"))
    eventually(lambda: "an ended job left running" in (jobs()[1]["waits_for"] or ""))
    gputui("jobs", "stop", 1)
    gputui("jobs", "wait", 2)


@ONE
def test_a_failed_jobs_log_says_that_its_card_went_bad(here):
    gputui("run", "--batch", batch(f"sh -c 'echo 79 > /sys/rig/{NVIDIA}/xid; sleep 2; exit 1'"))
    gputui("jobs", "wait", status=1)
    eventually(lambda: "is in bad health now" in gputui("jobs", "log", 1).stdout)


@ONE
def test_a_launch_on_a_held_card_warns_unless_the_claim_is_its_own(here):
    assert "held" not in gputui("run", "--count", 1, "--", GPUTUI, "run", "-g", 0, "--", "true").stderr
    gputui("run", "--detach", "--wait", "--", *until_exists("end"))
    for way in ([], ["--detach"]):
        assert "is held by another job (job 1" in gputui("run", "-g", 0, *way, "--", "false", status=None).stderr
    gputui("jobs", "wait", 2, status=1)
    assert "does not wait" in gputui("jobs", "retry", 2).stderr


@ONE
def test_reserving_again_keeps_what_was_not_given():
    def reserved(*flags):
        (one,) = as_json("reserve", 0, *flags)["reservations"]
        return one["until"], one["reason"]

    until, _ = reserved("--duration", "5d", "--reason", "first")
    assert reserved("--reason", "second") == (until, "second")
    sooner, reason = reserved("--duration", "1h")
    assert sooner < until and reason == "second"
    assert reserved("--reason", "third") == (sooner, "third")
    assert reserved()[0] > sooner
    assert "--for root to change the reservation" in gputui("reserve", 0, "--for", "nobody", status=2).stderr


@ONE
def test_a_successful_job_is_retried_only_by_its_own_number():
    gputui("run", "--detach", "--", "true")
    gputui("jobs", "wait")
    assert "none of those jobs is running" in gputui("jobs", "stop", "all").stderr
    assert "is not running" in gputui("jobs", "stop", 1, status=2).stderr
    assert "give its own number" in gputui("jobs", "retry", "1-1").stderr


@ONE
def test_a_script_with_windows_line_ends_is_not_called_missing(here):
    write("crlf.sh", b"#!/bin/sh\r\ntrue\r\n").chmod(0o755)
    assert "CRLF" in gputui("run", "--", "./crlf.sh", status=127).stderr


@ONE
def test_a_syntax_error_in_the_config_fails_no_waiting_job(here):
    gputui("run", "--batch", batch(f"sh -c '{until_exists('go')[2]}'", "true"))
    write(Path(os.environ["XDG_CONFIG_HOME"], "gputui/config.toml"), "interval = [")
    write("go", "")
    eventually(lambda: [job["status"] for job in jobs()] == [0, 0])


@rig_of("rtx4090")
def test_a_full_disk_is_named_and_the_queue_goes_on(here):
    os.environ["XDG_STATE_HOME"] = str(state := small_disk("state"))
    gputui("run", "--batch", batch(f"sh -c '{until_exists('go')[2]}'", "true"))
    eventually(lambda: "running" in gputui("jobs").stdout)
    filler = fill(state)
    assert "needs room on the disk" in gputui("jobs").stdout
    write("go", "")
    filler.unlink()
    gputui("jobs", "wait")


@ONE
def test_a_batch_that_a_nearly_full_disk_refuses_is_not_queued(here):
    os.environ["XDG_STATE_HOME"] = str(state := small_disk("state"))
    gputui("run", "--batch", batch("true"))
    eventually(lambda: not schedulers())
    for free_pages in range(4):
        known, filler = len(jobs()), fill(state, free_pages)
        done = gputui("run", "--batch", batch("true"), status=None)
        filler.unlink()
        assert len(jobs()) - known == len(done.stdout.split()) == (done.returncode == 0), done.stderr
        gputui("jobs", "wait")
        eventually(lambda: not schedulers())


@ONE
def test_a_full_disk_takes_no_retry_from_a_job(here):
    os.environ["XDG_STATE_HOME"] = str(state := small_disk("state"))
    gputui("run", "--retries", 1, "--batch", batch(log_order("first", f"{until_exists('go')[2]}; false"), "true"))
    eventually(lambda: lines("order"))
    gputui("run", "--detach", "-g", 0, "--", *HOLDING)  # so that the retry must wait
    eventually(lambda: len(devices()[NVIDIA]["processes"]) == 1)
    filler = fill(state)
    write("go", "")
    eventually(lambda: jobs(1)[0]["state"] != "running")
    filler.unlink()
    gputui("jobs", "stop", 3)
    gputui("jobs", "wait", "1-2", status=1)
    assert lines("order") == ["first", "first"]


@TWO
def test_cards_are_reserved_together_or_not_at_all():
    fill(small_disk("/var/tmp/gputui/reservations"), free_pages=1)
    assert "No space" in gputui("reserve", "0,1", status=2).stderr
    assert as_json("reserve")["reservations"] == []


@TWO
def test_a_stopped_job_has_not_succeeded_whatever_its_exit_status(here):
    traps = ('trap "exit 0" TERM', 'trap "exit 3" TERM')
    commands = [f"sh -c '{trap}; echo up >> order; while :; do sleep 0.1; done'" for trap in traps]
    gputui("run", "--batch", batch(*commands))
    eventually(lambda: len(lines("order")) == 2)
    gputui("jobs", "stop", "all")
    assert [(job["status"], job["outcome"]) for job in jobs("stopped")] == [(0, "stopped"), (3, "stopped")]
    assert jobs("done,failed") == [] and len(jobs(1, 2)) == 2
    gputui("jobs", "wait", 1, status=1)


@ONE
def test_a_job_that_could_never_start_is_refused_at_once(here):
    assert "131,072 bytes" in gputui("run", "--batch", batch("echo " + "日" * 60_000), status=125).stderr
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir("../gone")
    assert "current folder has been deleted" in gputui("run", "--detach", "--", "true", status=125).stderr
