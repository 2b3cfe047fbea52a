"""The line where a program's time goes, stuck cards, stalled jobs and the reasons for deaths, on simulated cards."""

import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
from support import AMD, NVIDIA, as_json, eventually, gputui, rig_of, set_nvml, write
from support.programs import FIRST_LINE, NCCL_REPORT, SPINNING, in_background, script
from support.queue import BIN, DAEMON, ONE, TWO, User, job, jobs, lines, log, processes_named, schedulers

SPINNING_H100 = rig_of({"model": "h100", "nvml": SPINNING})
DEADLOCK = "lock = threading.Lock(); lock.acquire()\nlock.acquire()"
SPIN = "import hashlib; hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"  # native code that keeps a core busy


@pytest.fixture(autouse=True)
def _stalls_soon(here, monkeypatch):
    monkeypatch.setenv("GPUTUI_ALERTS_STALLED", "3")
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


def detach(command, *flags):
    return int(gputui("run", "--detach", *flags, "--", *command).stdout)


def pids_on_card():
    return [int(name) for name in os.listdir(f"/sys/rig/{NVIDIA}/procs") if name.isdecimal()]


def wait_for_card():
    return eventually(pids_on_card)[0]


def why(*words):
    return as_json("why", "-g", 0, *words)["devices"][0]


def is_stalled(id):
    return id in [one["id"] for one in jobs("stalled")]


@rig_of({"model": "h100", "nvml": {"utilization": 8}})
def test_why_names_the_users_line_and_the_library_call_beneath_it():
    library = "import time\ndef save():\n    end = time.time() + 0.2\n    while time.time() < end: pass"
    write("site-packages/torch/serialization.py", library)
    body = "sys.path.append('site-packages'); from torch.serialization import save; take()\nwhile True:\n    save()"
    detach(script(body))
    pid, answer = wait_for_card(), why("--duration", 2)
    first = answer["where"][0]
    assert (first["pid"], first["line"], first["function"], first["call"]) == (
        pid,
        FIRST_LINE + 2,
        "<module>",
        "torch.save",
    )
    assert first["file"].endswith("/train.py") and first["percent"] > 80
    assert "Save less often" in answer["advice"] and "workers" not in answer["advice"]
    assert f"% in train.py:{FIRST_LINE + 2}, in torch.save" in gputui("why", "--duration", 1).stdout


@ONE
def test_why_gives_the_sudo_command_for_another_users_process_and_the_wait_of_a_native_one():
    with in_background(["sleep", "600"]) as native, in_background(script(f"take()\n{DEADLOCK}")) as python:
        wait_for_card()
        write(f"/sys/rig/{NVIDIA}/procs/{native.pid}", 2**26)
        own, others = gputui("why", "--duration", 1).stdout, User(DAEMON)("why", "--duration", 1).stdout
    assert f"sudo gdb -p {native.pid}" in own and f"PID {native.pid} sleeps" in own and "waits for a lock" in own
    assert f"gputui why --pid {python.pid}" in others and "sudo " in others and "train.py" not in others


@SPINNING_H100
def test_a_kernel_that_never_ends_is_likely_stuck_and_its_job_is_stalled():
    id = detach(script(f"take(); threading.Thread(target=beat).start()\n{SPIN}"))
    wait_for_card()
    short = why("--duration", 2)
    assert short["cause"] != "stuck" and "may be stuck" in short["advice"]
    answer = why()
    assert (answer["cause"], answer["confidence"], answer["where"][0]["line"]) == ("stuck", "likely", FIRST_LINE + 1)
    eventually(lambda: is_stalled(id))


LONG_CALLS = "import hashlib\ndef loop():\n    while True: hashlib.pbkdf2_hmac('sha256', b'', b'', 20_000)\n"


@pytest.mark.parametrize(
    "body",
    [
        "while True:\n    time.sleep(0.3)\n    time.sleep(0.3)",
        f"{LONG_CALLS}loop()",
        f"{LONG_CALLS}worker = threading.Thread(target=loop); worker.start(); worker.join()",
    ],
    ids=["two-lines", "one-line", "one-line-in-a-thread"],
)
@SPINNING_H100
def test_a_program_that_advances_is_neither_stuck_nor_stalled_on_a_card_that_looks_the_same(body):
    id = detach(script(f"take()\n{body}"), "--stall-limit", 2)
    wait_for_card()
    answer = why("--duration", 9)
    assert "stuck" not in answer["cause"] + answer["advice"] and job(id)["state"] == "running"


@SPINNING_H100
def test_nccl_names_the_rank_that_is_behind(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        monkeypatch.setenv("NCCL_RAS_ADDR", f"127.0.0.1:{(port := probe.getsockname()[1])}")
    body = f"""if not (child := os.fork()):
    take(); time.sleep(600)
import socket; server = socket.create_server(("127.0.0.1", {port}))
def serve():
    while True:
        with server.accept()[0] as link:
            link.recv(99); link.sendall({NCCL_REPORT!r}.format(os.getpid(), child).encode())
threading.Thread(target=serve).start(); open("behind", "w").write(str(child)); take()
{SPIN}"""
    id = detach(script(body))
    behind = eventually(lambda: lines("behind"))[0]
    eventually(lambda: len(pids_on_card()) == 2)
    expected, answer = f"rank 1 (PID {behind}, at train.py:{FIRST_LINE + 1}) has launched 5 AllReduce", why()
    assert (answer["cause"], answer["confidence"]) == ("stuck", "measured") and expected in answer["summary"]
    eventually(lambda: is_stalled(id))
    assert expected in gputui("jobs").stdout


@ONE
def test_a_heartbeat_hides_no_hang_and_the_stack_is_saved_but_the_job_runs_on():
    id = detach(script(f"take(); threading.Thread(target=beat).start()\n{DEADLOCK}"))
    eventually(lambda: is_stalled(id))
    assert "stalled " in gputui("jobs").stdout and f"train.py:{FIRST_LINE + 2}" in gputui("jobs").stdout
    assert job(id)["state"] == "running" and job(id)["stalled_s"] >= 3
    gputui("jobs", "stop", id)
    assert f"train.py:{FIRST_LINE + 2} in <module>" in gputui("jobs", "show", id).stdout
    assert job(id)["stalled_s"] is None


HEALTHY = {
    "printing": "while True: print('step'); time.sleep(1)",
    "writing": "while True: open('state', 'w').write('x'); time.sleep(1)",
    "computing": SPIN,
    "compiling": "import subprocess; subprocess.run(['sh', '-c', 'while :; do :; done'])",
    "serving": "import http.server as h; h.HTTPServer(('127.0.0.1', 0), h.BaseHTTPRequestHandler).serve_forever()",
    "threads": "worker = threading.Thread(target=beat); worker.start(); worker.join()",
    "receiving": "import socket; a, b = socket.socketpair()\n"
    "def send():\n    while True: a.send(b'x'); time.sleep(0.5)\n"
    "threading.Thread(target=send).start()\nwhile True: b.recv(9)",
    "buffering": "os.execvp('perl', ['perl', '-e', 'while (1) { print 1; sleep 1 }'])",
    "suspended": "os.kill(os.getpid(), 19)",
}


@ONE
def test_healthy_jobs_are_not_stalled_while_a_blocked_one_is():
    for name, body in HEALTHY.items():
        detach(script(f"take()\n{body}", f"{name}.py"), "--stall-limit", 5, "--name", name)
    blocked = detach(["sleep", "600"])
    eventually(lambda: job(blocked)["stalled_s"] > 9)
    assert [one["id"] for one in jobs("stalled")] == [blocked]
    assert "(sleep) sleeps" in gputui("jobs").stdout
    assert [one["name"] for one in jobs("running")] == [*HEALTHY, None]


@ONE
def test_work_on_the_card_is_progress_and_a_job_can_stop_being_stalled():
    id = detach(script("take(); time.sleep(600)"))
    eventually(lambda: is_stalled(id))
    set_nvml(NVIDIA, "utilization", 60)
    eventually(lambda: not is_stalled(id))
    assert job(id)["stalled_s"] == 0


@ONE
def test_the_stall_limit_ends_an_attempt_with_124_and_it_is_retried():
    body = f"take(); os.path.exists('again') and sys.exit(); open('again', 'w').close()\n{DEADLOCK}"
    retried = detach(script(body), "--stall-limit", 2, "--retries", 1)
    failed = detach(["sh", "-c", "trap 'exit 0' TERM; sleep 600"], "--stall-limit", 2)
    gputui("jobs", "wait", status=1)
    first, second = jobs("show", retried)[0]["history"]
    assert (first["status"], first["reason"]["code"], second["status"]) == (124, "stalled", 0)
    assert f"train.py:{FIRST_LINE + 2}" in first["reason"]["message"] and first["stall"]["stacks"]
    assert (job(failed)["status"], job(failed)["outcome"]) == (124, "failed") and "no progress for 2s" in log(failed)


@ONE
def test_the_stall_limit_works_in_the_foreground():
    done = gputui("run", "--stall-limit", 2, "--", *script(f"take()\n{DEADLOCK}"), status=124)
    assert "without progress: PID" in done.stderr and f"train.py:{FIRST_LINE + 2}" in done.stderr
    gputui("run", "--stall-limit", 2, "--", *script("for step in range(12): print(step); time.sleep(0.5)"))


@ONE
def test_a_job_outlives_its_stack_reader_and_keeps_its_result():
    id = detach(["sh", "-c", "until [ -e go ]; do sleep 0.1; done; exit 7"])
    (reader,) = eventually(lambda: processes_named("gputui-stacks"))
    reader.send_signal(signal.SIGSEGV)
    write("go", "")
    gputui("jobs", "wait", status=1)
    assert job(id)["status"] == 7
    eventually(lambda: not schedulers())


@ONE
def test_a_job_is_not_called_stalled_once_nobody_watches_it():
    id = detach(["sleep", "600"])
    eventually(lambda: is_stalled(id))
    schedulers()[0].kill()
    eventually(lambda: not is_stalled(id))
    assert job(id)["stalled_s"] is None


@ONE
def test_jobs_says_why_each_job_died_and_counts_the_reasons():
    lack = "CUDA out of memory. Tried to allocate 20.00 GiB. GPU 0 has a total capacity of 23.52 GiB"
    programs = [
        script(f"take(); raise RuntimeError({lack!r})", "a.py"),
        script("raise ValueError('bad \\x1b[2J\\x07[bold]shape')", "b.py"),
        script("import ctypes; ctypes.string_at(0)", "c.py"),
        script("os.kill(os.getpid(), 9)", "d.py"),
        ["sh", "-c", "exit 3"],
    ]
    with in_background(["sleep", "600"]) as neighbour:
        write(f"/sys/rig/{NVIDIA}/procs/{neighbour.pid}", 100 * 2**20)
        for command in programs:
            gputui("jobs", "wait", detach(command), status=1)
    assert [one["reason"]["code"] for one in jobs()] == ["gpu-out-of-memory", "exception", "signal", "signal", "exit"]
    table = gputui("jobs").stdout.splitlines()
    assert f"it asked for 20.0 GiB; GPU 0 also had PID {neighbour.pid} (root, sleep) with 100 MiB" in table[1]
    assert table[2].endswith("ValueError: bad ?[bold]shape") and "SIGSEGV" in table[3] and "RAM" not in table[4]
    assert (
        table[-1]
        == "Failed: 2 killed by a signal, 1 with an exception, 1 with only an exit status, 1 out of GPU memory"
    )


@ONE
def test_a_retry_is_not_blamed_for_the_error_of_the_attempt_before():
    id = detach(script("os.path.exists('again') and os._exit(1); open('again', 'w').close(); 1 / 0"), "--retries", 1)
    gputui("jobs", "wait", status=1)
    assert [one["reason"]["code"] for one in jobs("show", id)[0]["history"]] == ["exception", "exit"]


@TWO
def test_a_card_that_goes_bad_under_a_job_that_named_it_is_the_reason():
    id = detach(["sh", "-c", "until [ -e go ]; do sleep 0.1; done; exit 1"], "-g", 0)
    time.sleep(1)
    set_nvml(NVIDIA, "all", "error 15")
    write("go", "")
    eventually(lambda: (job(id)["reason"] or {}).get("code") == "card-fault")


@TWO
def test_jobs_says_when_a_job_works_on_a_card_that_it_was_not_given():
    id = detach(script("take(); time.sleep(600)"), "-g", 1)
    eventually(lambda: job(id)["other_devices"] == [NVIDIA])
    assert (
        job(id)["devices"] == [AMD] and "used GPU 0 (01:00.0), but was given GPU 1 (02:00.0)" in gputui("jobs").stdout
    )
    eventually(lambda: "which it was not given" in log(id))


@TWO
def test_ps_lists_each_process_with_its_job_for_any_user_and_loads_no_opencl():
    claimed, unclaimed = (
        detach(script("take(); time.sleep(600)"), "-g", 0),
        detach(script("take(); time.sleep(600)", "b.py", AMD)),
    )
    eventually(lambda: len(as_json("ps")["processes"]) == 2)
    first, second = as_json("ps")["processes"]
    assert (first["gpu"], first["job"], first["paused"], first["memory_bytes"]) == (NVIDIA, claimed, False, 2**26)
    assert (second["gpu"], second["job"]) == (AMD, unclaimed) and "command" not in first
    assert first.keys() >= as_json("list")["devices"][0]["processes"][0].keys()
    assert [one["job"] for one in User(BIN).json("ps")["processes"]] == [claimed, None]
    os.kill(first["pid"], signal.SIGSTOP)
    (paused,) = as_json("ps", "-g", 0, "--commands")["processes"]
    assert paused["paused"] and paused["command"].endswith("train.py")
    header, row, _ = gputui("ps").stdout.splitlines()
    assert header.split() == ["GPU", "PID", "USER", "JOB", "MEMORY", "LOAD", "IDLE", "COMMAND"]
    assert row.split()[:6] == ["0", str(first["pid"]), "root", str(claimed), "64", "MiB"]
    assert "opencl" not in gputui("ps", PYTHONPROFILEIMPORTTIME="1").stderr.replace("opencl.icd", "")


@TWO
def test_a_process_that_only_holds_a_card_open_is_named_when_its_memory_is_unexplained():
    with Path("/dev/nvidia1").open() as node, in_background(["sleep", "600"], stdin=node) as orphan:
        node.close()
        assert as_json("ps")["processes"] == []
        set_nvml(AMD, "memory_used", 100_000_000)
        found, table = as_json("ps")["processes"], gputui("ps").stdout
        explained = gputui("why", "-g", 1, "--duration", 1).stdout
        assert "cannot see" in User(BIN)("ps").stderr
    assert [(one["pid"], one["gpu"], one["listed_by_driver"]) for one in found] == [(orphan.pid, AMD, False)]
    assert "has the card open" in table and f"PID {orphan.pid}" in explained


@ONE
def test_list_and_ps_give_the_idle_time_that_the_recorder_has_seen():
    with in_background([sys.executable, "-c", "import time; time.sleep(600)"]) as holder:
        write(f"/sys/rig/{NVIDIA}/procs/{holder.pid}", 2**26)
        assert as_json("ps")["processes"][0]["idle_s"] is None
        gputui("record", "--detach")
        eventually(lambda: (as_json("ps")["processes"][0]["idle_s"] or 0) >= 5)
        assert as_json("list")["devices"][0]["processes"][0]["idle_s"] >= 5
        gputui("record", "--stop")


@TWO
def test_why_points_to_a_job_that_holds_a_card_without_opening_it():
    id = detach(["sleep", "600"], "-g", 0)
    held, free = as_json("why", "--duration", 1)["devices"]
    assert [note["command"] for note in held["notes"]] == [f"gputui jobs show {id}"] and not free["notes"]
