"""`--host` after a command."""

import csv
import json
import os
import signal
import subprocess
import time
from itertools import takewhile

from support import (
    GPUTUI,
    NVIDIA,
    as_json,
    card,
    devices,
    eventually,
    gputui,
    rig_of,
    running,
    set_nvml,
    snapshot,
    write,
)
from support.hosts import stand_in
from support.terminal import Terminal

from gputui.model import codec
from gputui.store import config
from gputui.stress import runs

PAIR = rig_of("rtx4090", "fiji")
REAL = f'exec {GPUTUI} "$@"'


def script_that_prints(document):
    return f"cat <<'END'\n{json.dumps(codec.encode(document), indent=2)}\nEND"


def by_host(done):
    return {document["host"]: document for document in map(json.loads, done.stdout.splitlines())}


@PAIR
def test_one_table_marks_the_odd_driver_and_finds_a_free_card(tmp_path):
    def box(version, *loads):
        cards = (card(at, driver="nvidia", driver_version=version, utilization_percent=n) for at, n in enumerate(loads))
        return script_that_prints(snapshot(*cards))

    stand_in(tmp_path, a=box("580.1", 99, 99), b=box("580.1", 99, 0), c=f"printf Welcome; {box('575.2', 99)}\necho Bye")
    write(config.config_file(), '[hosts]\nlab = ["a", "b", "c"]')
    rows = [line.split()[:3] for line in gputui("list", "--host", "lab").stdout.splitlines()[1:6]]
    assert rows == [*([host, "580.1", index] for host in "ab" for index in "01"), ["c", "575.2", "!"]]
    free = by_host(gputui("list", "-g", "free", "--host", "lab", "--json"))
    assert {host: [d["index"] for d in one["devices"]] for host, one in free.items()} == {"a": [], "b": [1], "c": []}
    assert "no host has" in gputui("list", "-g", "amd", "--host", "lab", status=2).stderr


@PAIR
def test_each_failing_host_gets_its_own_error_and_delays_no_other(tmp_path):
    write(config.config_file(), "[timeouts]\nhost = 8")
    bad = {
        "slow": ("exec sleep 600", "slow: no answer"),
        "flood": ("exec cat /dev/zero", "more than 16"),
        "junk": ("printf 'junk\\033]0;x\\a'", "garbage"),
        "cut": ("""echo '{"schema": 1, "dev'""", "cut short"),
        "wrong": ("""echo '{"schema": 1, "devices": 3}'""", "garbage"),
        "newer": ("""echo '{"schema": 2}'""", "another version"),
    }
    flag = stand_in(
        tmp_path, **{host: script for host, (script, _) in bad.items()}, good=script_that_prints(snapshot(card()))
    )
    with running("list", "--json", *flag, "--host", "gone") as process:
        assert json.loads(process.stdout.readline())["host"] == "good"
        assert process.poll() is None
        rest, stderr = process.communicate()
    assert (process.returncode, rest) == (3, "") and "\x1b" not in stderr
    errors = dict(line.split(": ", 2)[1:] for line in stderr.splitlines())
    assert "No route" in errors.pop("gone")
    assert {host: expected in errors[host] for host, (_, expected) in bad.items()} == dict.fromkeys(bad, True)


@PAIR
def test_an_error_that_arrives_in_pieces_is_reported_whole(tmp_path):
    def in_pieces(status, *pieces):
        return "".join(f"printf '{piece}' >&2; sleep 0.2; " for piece in pieces) + f"exit {status}"

    flag = stand_in(
        tmp_path,
        refuses=in_pieces(3, "gputui:", " no device", " matches\\n", "   0  a card\\n"),
        drops=in_pieces(255, "gputui: a remark\\n", "Connection", " reset\\n"),
    )
    errors = dict(line.split(": ", 2)[1:] for line in gputui("list", "--json", *flag, status=3).stderr.splitlines())
    assert errors == {"refuses": "no device matches", "drops": "down: Connection reset"}


@rig_of("rtx4090", {"model": "fiji", "driver": "none"})
def test_the_doctor_prints_a_finding_shared_by_several_hosts_once(tmp_path):
    flag, own = stand_in(tmp_path, a=REAL, b=REAL), as_json("doctor", status=1)
    assert by_host(gputui("doctor", "--json", *flag, status=1))["b"]["findings"] == own["findings"]
    text = gputui("doctor", *flag, "--host", "gone", status=1).stdout
    assert text.count("on a and b · no-driver") == 1 and text.count("RTX 4090") == 2
    assert "cannot be used with" in gputui("doctor", "--forget", *flag, status=2).stderr


@PAIR
def test_why_passes_its_flags_on_as_text(tmp_path):
    flag = stand_in(tmp_path, a=REAL)
    gputui("label", 1, label := f"x; touch {tmp_path.name}'$(y)")
    (answer,) = by_host(gputui("why", "-g", label, "--duration", 1, "--json", *flag)).values()
    assert [(one["index"], one["cause"]) for one in answer["devices"]] == [(1, "idle")]
    assert gputui("why", "--duration", 1, *flag).stdout.splitlines()[1].split()[-2:] == ["4090", "idle"]
    assert "a: no device matches '7'" in gputui("why", "-g", 7, *flag, status=3).stderr
    assert "cannot be sent" in gputui("why", "-g", "a\\", *flag, status=2).stderr
    assert "takes no --host" in gputui(*flag, "mask", 0, status=2).stderr


@PAIR
def test_ps_lists_the_processes_of_every_host(tmp_path):
    flag = stand_in(tmp_path, a=REAL, b=REAL)
    write(f"/sys/rig/0000:01:00.0/procs/{os.getpid()}", 2**26)
    rows = gputui("ps", *flag).stdout.splitlines()[1:]
    assert [row.split()[:3] for row in rows] == [[host, "0", str(os.getpid())] for host in "ab"] and "pytest" in rows[0]
    (process,) = by_host(gputui("ps", "--json", *flag))["b"]["processes"]
    assert (process["gpu"], process["pid"]) == ("0000:01:00.0", os.getpid()) and "command" not in process


@PAIR
def test_watch_follows_all_and_alerts_for_one_that_is_down(tmp_path):
    flag = (*stand_in(tmp_path, a=REAL, b=REAL), "--no-opencl", "--interval", 0.2)
    alert = f"sh -c 'echo $GPUTUI_EVENT_HOST $GPUTUI_EVENT_CODE > {tmp_path}/alert'"
    done = gputui("watch", "--count", 2, *flag, "--host", "gone", "--on-alert", alert, status=3)
    assert sorted(json.loads(line)["host"] for line in done.stdout.splitlines()) == ["a", "a", "b", "b"]
    assert "gone: down" in done.stderr and (tmp_path / "alert").read_text() == "gone host\n"
    rows = csv.DictReader(gputui("watch", "--count", 1, "--csv", *flag).stdout.splitlines())
    assert sorted((row["host"], row["index"]) for row in rows) == [(host, i) for host in "ab" for i in "01"]


@rig_of({"model": "rtx4090", "nvml": {"memory_total": 24 << 30, "replays": 85000}})
def test_check_gives_one_verdict_for_all(tmp_path):
    quick = ("check", "--level", "quick", *stand_in(tmp_path, a=REAL, b=REAL))
    text = gputui(*quick).stdout
    assert "WARN  quick check of 2 cards on 2 hosts" in text and "GPU 0 on a and b, link" in text
    gputui(*quick, "--strict", status=1)
    assert "INCONCLUSIVE" in gputui(*quick, "--host", "gone", status=3).stdout
    results = by_host(gputui(*quick, "--expect", "RTX 3060 12GB", "--json", "--host", "gone", status=1))
    assert {host: result["verdict"] for host, result in results.items()} == {"a": "reject", "b": "reject"}
    assert "one host" in gputui(*quick, "--report", tmp_path / "page.html", status=2).stderr


@rig_of({"model": "rtx4090", "nvml": {"memory_total": 24 << 30}})
def test_a_check_stops_its_load_when_its_connection_is_cut():
    def verdict():
        done = gputui("stress", "--show", "--json", status=None)
        return json.loads(done.stdout)["devices"][0]["reason"]

    with running("check", "--level", "long", "--attached", "--json", stdin=subprocess.PIPE) as check:
        eventually(lambda: any(run.devices[0].rates for run in runs.recent()))
        check.stdin.close()
        assert check.wait(60) in (1, 3)
    assert verdict() == "interrupted"


@PAIR
def test_ctrl_c_ends_ssh(tmp_path):
    with running("doctor", *stand_in(tmp_path, a=f"echo $$ > {tmp_path}/pid; exec sleep 600")) as process:
        pid = eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text().strip())
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    eventually(lambda: not os.path.exists(f"/proc/{pid}/cwd"))


@PAIR
def test_ctrl_c_ends_an_ssh_that_has_only_just_started(tmp_path):
    slow_start = """
import subprocess, time
start = subprocess.Popen.__init__
def slowly(self, command, **options):
    start(self, command, **options)
    time.sleep(2 if command[0] == "ssh" else 0)
subprocess.Popen.__init__ = slowly
"""
    write(tmp_path / "sitecustomize.py", slow_start)
    for command in ("doctor", "watch"):
        pid_file = tmp_path / command
        hosts = stand_in(tmp_path, a=f"echo $$ > {pid_file}; exec sleep 600")
        with running(command, *hosts, env=os.environ | {"PYTHONPATH": str(tmp_path)}) as process:
            pid = eventually(lambda pid_file=pid_file: pid_file.exists() and pid_file.read_text().strip())
            process.send_signal(signal.SIGINT)
            process.wait(60)
        eventually(lambda pid=pid: not os.path.exists(f"/proc/{pid}/cwd"), timeout_s=10)


@PAIR
def test_jobs_and_reservations_are_listed_for_each_host(tmp_path):
    empty = f"XDG_STATE_HOME={tmp_path}/empty {REAL}"
    flag = stand_in(tmp_path, a=REAL, b=empty)
    assert "no card is reserved on a and b" in gputui("reserve", *flag).stderr
    gputui(
        "jobs", "wait", gputui("run", "--detach", "--name", "日本", "--", "sh", "-c", "kill -SEGV $$").stdout, status=1
    )
    gputui("run", "-g", 1, "--batch", write(tmp_path / "batch", "sleep 600\n" * 30))
    eventually(lambda: as_json("jobs", 2)["jobs"][0]["state"] == "running")
    gputui("reserve", 0, "--reason", "deadline")

    header, failed, running_job, waiting, *_, totals, none = gputui("jobs", *flag).stdout.splitlines()
    assert header.split() == ["HOST", "JOB", "NAME", "STATE", "STARTED", "TIME", "GPUS", "COMMAND", "REASON"]
    assert failed.split()[:5] == ["a", "1", "日本", "exit", "139"] and "SIGSEGV" in failed
    assert running_job.split()[-3:] == ["1", "sleep", "600"] and "waiting #1" in waiting
    assert (totals, none) == ("a: 1 running, 29 waiting, 1 failed; 9 not shown", "b: you have no jobs there")
    listed = by_host(gputui("jobs", "failed", "--json", *flag))
    assert (listed["a"]["jobs"], listed["b"]["jobs"]) == (as_json("jobs", "failed")["jobs"], [])
    assert [line.split()[::-1][0] for line in gputui("reserve", *flag).stdout.splitlines()] == [
        "REASON",
        *["deadline"] * 2,
    ]
    assert by_host(gputui("reserve", "--json", *flag))["a"]["reservations"] == as_json("reserve")["reservations"]
    for command in (["jobs", "stop", 2], ["reserve", 1]):
        assert "--host only lists" in gputui(*command, *flag, status=2).stderr
    with Terminal(GPUTUI, "--no-opencl", *flag) as terminal:
        terminal.wait_for(r"a +2 GPUs.*Queue 1 running · 29 waiting · 1 failed")
        terminal.wait_for(r"Queue on \S+: 1 running")
    gputui("jobs", "stop", "all")


@PAIR
def test_a_host_that_lacks_the_newer_flags_is_asked_without_them(tmp_path):
    refuses = 'case "$*" in *--paced*|*--brief*) echo "gputui: unrecognized arguments" >&2; exit 2;; esac'
    flag = stand_in(tmp_path, old=f"{refuses}; {REAL}")
    assert len(gputui("watch", "--count", 2, "--interval", 0.2, "--no-opencl", *flag).stdout.splitlines()) == 2
    assert "no jobs on old" in gputui("jobs", *flag).stderr


@PAIR
def test_a_host_without_sh_is_asked_for_plain_gputui(tmp_path):
    flag = stand_in(tmp_path, windows=REAL)
    ssh = tmp_path / "bin/ssh"
    ssh.write_text(ssh.read_text().replace("PATH=", 'case "$3" in "sh "*) exit 1;; esac\nPATH='))
    for command in (["list"], ["watch", "--count", 1]):
        assert as_json(*command, "--no-opencl", *flag)["host"] == "windows"


@PAIR
def test_a_link_that_stalls_gets_one_old_snapshot_and_then_the_current_one(tmp_path):
    gate = write(tmp_path / "open", "")
    link = f'while IFS= read -r line; do while [ ! -e {gate} ]; do sleep 0.1; done; printf "%s\\n" "$line"; done'
    flag = stand_in(tmp_path, a=f'{GPUTUI} "$@" | {link}')
    with running("watch", "--interval", 0.1, "--no-opencl", *flag) as watch:
        watch.stdout.readline()
        gate.unlink()
        time.sleep(2)
        set_nvml(NVIDIA, "temperature", 77)
        eventually(lambda: devices("--no-opencl")[NVIDIA]["temperature_c"] == 77)
        gate.touch()
        cards = (json.loads(line)["devices"][0] for line in watch.stdout)
        ages_s = [card["age_s"] for card in takewhile(lambda card: card["temperature_c"] != 77, cards)]
    assert 1 <= sum(age_s >= 1 for age_s in ages_s) < 5  # without pacing, ten or more would be that old


@PAIR
def test_a_configured_command_that_fails_is_reported_and_not_replaced(tmp_path):
    flag = stand_in(tmp_path, a=REAL)
    write(config.config_file(), 'remote_command = "echo a password is required >&2; false"')
    assert "a: down: a password is required" in gputui("list", *flag, status=3).stderr
