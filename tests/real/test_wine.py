"""Every command on Windows Python, under Wine, with a real OpenCL driver."""

import csv
import json
import os
import re
import signal
from functools import partial
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
import support
from support import is_gone, wine, write
from support.terminal import Terminal
from support.wine import GPUTUI, PYTHON, TIMEOUT_S

pytestmark = pytest.mark.xdist_group("wine")
eventually = partial(support.eventually, timeout_s=TIMEOUT_S)
GPU = {"CPU_AS_GPU": "1"}
ENDLESS_TEST = ("stress", "--duration", "1h", "--tests", "pcie", "--detach")
# This job starts a child without gputui's variables. Both print to the job's log once a file `ping` exists.
ECHOES = """
import os, subprocess, sys, time
if sys.argv[1:] != ["child"]:
    subprocess.Popen([sys.executable, __file__, "child"], env={"SYSTEMROOT": os.environ["SYSTEMROOT"]}, stdout=1)
print("started", flush=True)
while not os.path.exists("ping"):
    time.sleep(0.1)
print("pong", flush=True)
time.sleep(3600)
"""
IN_JOB_OBJECT = """
import ctypes, struct, subprocess, sys
kernel = ctypes.windll.kernel32
job, limits = kernel.CreateJobObjectW(None, None), struct.pack("16xI124x", int(sys.argv[1]))
assert kernel.SetInformationJobObject(job, 9, limits, len(limits))
assert kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
subprocess.check_call(sys.argv[2:])
"""
SSHD_JOB_LIMITS = 0x2800  # KILL_ON_JOB_CLOSE and BREAKAWAY_OK


@pytest.fixture(scope="module")
def windows():
    with wine.machine():
        yield


@pytest.fixture
def user(windows, request):
    yield (user := wine.User(request.node.name))
    assert not (log := user.state / "errors.log").exists(), log.read_text()


def processes(user, word):
    """Return the host processes behind this user's Windows processes that have `word` in their command."""
    found = psutil.process_iter(["cwd", "cmdline"])
    return [p for p in found if p.info["cwd"] == str(user.folder) and word in " ".join(p.info["cmdline"] or ())]


def job_log(user):
    path = user.state / "jobs/1.log"
    return path.read_text().split() if path.exists() else []


def wait_for_load(user):
    eventually(lambda: user.stored("stress/1.json")["run"]["devices"][0]["tests"]["pcie"]["rates"])


def test_the_read_only_commands_work(user):
    (cpu,) = user.as_json("list")["devices"]
    assert (cpu["id"], cpu["opencl"][0]["platform"]) == ("cpu", "Intel(R) OpenCL")
    assert re.search(r"opencl0 .* 0:0 Intel\(R\) OpenCL", user.gputui("ids", **GPU).stdout)
    assert "opencl0" in user.gputui(**GPU).stdout
    assert "No GPU is on the PCI bus" in user.gputui("topo").stdout
    assert rf"{user.windows_folder}\gputui\config.toml" in user.gputui("paths").stdout
    assert "stress" in user.gputui("completion", "bash").stdout
    assert "gputui_snapshot_timestamp_seconds" in user.gputui("export", "--once").stdout
    assert next(csv.reader(user.gputui("watch", "--csv", "--count", 1).stdout.splitlines()))[:2] == ["time", "host"]
    assert user.python("import gputui; print(gputui.snapshot().devices[0].kind)", **GPU).stdout == "gpu\n"


def test_an_opencl_only_card_gets_an_unknown_cause_and_a_summary_of_time_only(user):
    (card,) = user.as_json("why", "--duration", 1, **GPU)["devices"]
    assert (card["id"], card["cause"]) == ("opencl0", "unknown") and "does not report its load" in card["summary"]
    done = user.gputui("run", "-g", 0, "--summary", "--", "cmd", "/c", "exit", 7, status=7, **GPU)
    assert re.fullmatch(r"gputui: time [\d.]+s\n", done.stderr)


def test_the_exporter_serves_metrics(user):
    with user.start(*GPUTUI, "export", "--listen", "127.0.0.1:0") as exporter:
        address = re.search(r"http://127.0.0.1:\S+", exporter.stderr.readline())[0]
        with build_opener(ProxyHandler({})).open(address, timeout=TIMEOUT_S) as answer:
            assert b"gputui_snapshot_timestamp_seconds" in answer.read()


def test_what_needs_linux_is_refused(user):
    assert "needs Linux" in user.gputui("quarantine", 0, status=2).stderr
    assert "need Linux" in user.gputui("mask", 0, "--hard", status=2, **GPU).stderr
    assert "need Linux" in user.gputui("run", "--isolate", "--", "cmd", "/c", "exit", status=125).stderr


def test_nul_is_not_treated_as_a_terminal(user):
    call = "from subprocess import *; import sys; sys.exit(call(sys.argv[1:], stdin=DEVNULL, stdout=DEVNULL))"
    assert user.python(call, *GPUTUI, "list", **GPU).stderr == ""
    assert user.python(call, *GPUTUI, "--demo").stderr == ""  # as a dashboard, it would never end


@pytest.mark.parametrize("command", ["watch", "export --once", "paths"], ids=["watch", "export", "paths"])
def test_a_closed_output_pipe_is_not_an_error(user, command):
    call = (
        "import os, subprocess, sys; r, w = os.pipe(); os.close(r); sys.exit(subprocess.call(sys.argv[1:], stdout=w))"
    )
    assert user.python(call, *GPUTUI, *command.split()).stderr == ""


def test_an_opencl_only_card_can_be_masked_and_labelled(user):
    user.gputui("label", 0, "iris", **GPU)
    user.gputui("mask", "iris", "--reason", "fan", **GPU)
    assert re.fullmatch(r"0 .*\(opencl0\) is soft-masked .*: fan\n", user.gputui("mask", **GPU).stdout)
    assert user.gputui("mask").stdout.startswith("absent: ")
    assert "is unmasked" in user.gputui("unmask", "iris", **GPU).stdout


def test_an_opencl_only_card_is_visible_once_chosen(user):
    write(user.folder / "choose.bat", user.gputui("env", "-g", 0, **GPU).stdout + "set")
    variables = dict(re.findall(r"^(\w+)=(.*)$", user.run("cmd", "/q", "/c", "choose.bat").stdout, re.MULTILINE))
    assert "GPUTUI_INHERITED" in variables
    assert variables.get("ZE_AFFINITY_MASK", "0") == "0"


def test_the_doctor_passes_only_what_it_checked(user):
    (card,) = user.as_json("doctor", **GPU)["cards"]
    assert card["checks"]["kernel"] == "ok"
    assert {card["checks"][name] for name in ("pci", "nodes", "access")} == {"unknown"}
    text = user.gputui("doctor", **GPU).stdout
    assert re.search(r"opencl0 +\? ", text) and "? could not be checked" in text


def test_a_batch_file_runs_with_its_arguments_as_given(user):
    script = f'@{PYTHON} -c "import sys; print(sys.argv[1:])" %*\r\n@exit /b 7'
    write(user.folder / "my tools/hello.cmd", script)
    path = {"WINEPATH": rf"{wine.WINE['WINEPATH']};{user.windows_folder}\my tools"}
    words = ["a b", "c&d", "", r"C:\e"]
    assert user.gputui("run", "--", "hello", *words, status=7, **path).stdout == f"{words}\n"
    assert "cmd.exe" in user.gputui("run", "--", "hello", "%PATH%", status=126, **path).stderr
    assert "cannot run 'hello'" in user.gputui("run", "--", "hello", status=127).stderr


def test_a_crashed_program_keeps_its_status_and_verify_reports_unknown(user):
    crash = "import ctypes, os; ctypes.windll.kernel32.ExitProcess(0xC0000005 + int(os.environ['GPUTUI_GPUS']))"
    call = "import subprocess, sys; print(hex(subprocess.call(sys.argv[1:])))"  # the host would see only 8 bits
    done = user.python(call, *GPUTUI, "run", "-g", 0, "--verify", "--", PYTHON, "-c", crash, **GPU)
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("0xc0000005\n", "opencl0 unknown")


def test_a_job_outlives_its_console_and_stop_ends_all_its_processes(user, monkeypatch):
    write(user.folder / "echoes.py", ECHOES)
    monkeypatch.chdir(user.folder)
    shell = "import subprocess, sys; subprocess.call(sys.argv[1:]); open('back', 'w'); input()"
    job = (*GPUTUI, "run", "--detach", "--", PYTHON, "echoes.py")
    with Terminal("wine", PYTHON, "-c", shell, *job, **user.env) as console:
        eventually(lambda: console.pump(0.1) or ((user.folder / "back").exists() and len(job_log(user)) == 2))
        os.killpg(console.pid, signal.SIGHUP)
        console.hang_up()
        console.exit_status(reading=False)
    write(user.folder / "ping", "")
    eventually(lambda: job_log(user).count("pong") == 2 or not processes(user, "echoes.py"))
    assert user.gputui("jobs", "log", 1).stdout.count("pong") == 2
    assert user.as_json("jobs")["jobs"][0]["state"] == "running"
    user.gputui("jobs", "stop", 1)
    assert re.search(r"1 +stopped", user.gputui("jobs").stdout)
    eventually(lambda: not processes(user, "echoes.py"))


def test_a_job_outlives_an_ssh_session_and_its_own_supervisor(user):
    write(user.folder / "echoes.py", ECHOES)
    user.python(IN_JOB_OBJECT, SSHD_JOB_LIMITS, *GPUTUI, "run", "--detach", "--", r"C:\python\python.exe", "echoes.py")
    assert user.as_json("jobs")["jobs"][0]["state"] == "running"
    eventually(lambda: len(job_log(user)) == 2)
    user.python("import os, sys; os.kill(int(sys.argv[1]), 9)", user.as_json("jobs")["jobs"][0]["pid"])
    assert user.as_json("jobs")["jobs"][0]["state"] == "running"
    user.gputui("jobs", "stop", 1)
    eventually(lambda: not processes(user, "echoes.py"))


def test_gputui_works_in_a_job_object_that_forbids_breakaway(user):
    command = (r"C:\python\python.exe", "-m", "gputui", "topo")  # a venv's launcher would add its own job object
    assert "No GPU" in user.python(IN_JOB_OBJECT, 0, *command, PYTHONPATH=r"C:\venv\Lib\site-packages").stdout


def test_a_file_is_replaced_while_others_read_and_write_it(user):
    source = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from gputui.store import storage

path = Path("count.json")
storage.save(path, "count", 0)

def count(_):
    with storage.locked(path):
        storage.save(path, "count", storage.load(path, int, "count") + 1)

def refused(event, facts, tries=[]):
    if event == "os.rename":
        tries.append(1)
        if len(tries) == 2:
            reader.close()

reader = path.open()
sys.addaudithook(refused)
with ThreadPoolExecutor(3) as pool:
    counts = [pool.submit(count, None) for _ in range(30)]
    while not all(one.done() for one in counts):
        assert storage.load(path, int, "count") is not None
        time.sleep(0.01)
    [one.result() for one in counts]
print(storage.load(path, int, "count"), reader.closed)
"""
    assert user.python(source).stdout == "30 True\n"


def test_the_scheduler_ends_cleanly_while_its_pid_file_is_being_read(user):
    source = """
import os, time
from pathlib import Path

(pid_file,) = Path("gputui/queue").glob("*.scheduler")
with pid_file.open():
    open("ping", "w").close()
    while "pong" not in Path("gputui/jobs/1.log").read_text():
        time.sleep(0.1)
    time.sleep(3)
"""
    write(
        user.folder / "echoes.py", "import os, time\nwhile not os.path.exists('ping'): time.sleep(0.1)\nprint('pong')"
    )
    user.gputui("run", "--detach", "--", PYTHON, "echoes.py")
    user.python(source)
    eventually(lambda: not processes(user, "jobs.scheduler") and not list(user.state.glob("queue/*.scheduler")))


def test_a_write_to_a_full_pipe_does_not_block(user):
    source = """
import os
from gputui.system import SYSTEM
reading, writing = os.pipe()
data = os.urandom(2**20)
sent = SYSTEM.write_what_fits(writing, data)
print(0 < sent < len(data), SYSTEM.write_what_fits(writing, data), os.read(reading, len(data)) == data[:sent])
"""
    assert user.python(source).stdout == "True 0 True\n"


def test_every_kernel_gives_right_results(user):
    (card,) = user.as_json("stress", "--duration", 3, "--report", "report.html", status=None)["devices"]
    # The driver compiles at a kernel's first launch, which on a slow machine takes most of so short a test.
    assert card["verdict"] == "pass" or "held up" in card["explanation"]
    statuses = {name: test["status"] for name, test in card["tests"].items()}
    assert statuses == dict.fromkeys(["power", "memory", "compute", "pcie"], "passed") | {"tensor": "skipped"}
    assert card["name"] in (user.folder / "report.html").read_text()
    assert "no recorded fault" in user.gputui("clear", "cpu").stderr


def test_bench_measures_an_fp32_rate(user):
    (cpu,) = user.as_json("bench", status=None)["devices"]
    assert (cpu["fp32_flop_per_s"] or 0) > 1e8 or "held up" in cpu["explanation"]


def test_a_card_of_unknown_use_is_tested_only_by_force_and_the_test_is_stopped(user):
    assert "--force" in user.gputui(*ENDLESS_TEST, "-g", 0, status=2, **GPU).stderr
    user.gputui(*ENDLESS_TEST, "-g", 0, "--force", **GPU)
    wait_for_load(user)
    user.gputui("stress", "--stop")
    eventually(lambda: user.stored("stress/1.json")["run"]["ended"])
    assert "it was stopped" in user.as_json("stress", "--show", status=3)["devices"][0]["explanation"]


def test_killing_the_supervisor_ends_its_worker_and_is_distinguished_from_a_machine_crash(user):
    user.gputui(*ENDLESS_TEST)
    wait_for_load(user)
    workers = processes(user, "stress.worker")
    assert workers
    kill = """
import psutil, sys
supervisor = psutil.Process(int(sys.argv[1]))
for child in supervisor.children(recursive=True):
    if "stress.worker" in " ".join(child.cmdline()) and not child.children():  # not its launcher
        child.suspend()  # as if stuck in a driver, it cannot end by itself
supervisor.kill()
"""
    user.python(kill, user.stored("stress/1.json")["run"]["supervisor"]["pid"])
    eventually(lambda: all(map(is_gone, workers)))
    assert "the stress run was killed" in user.gputui("stress", "--show", status=3).stdout
    record = user.stored("stress/1.json")
    record["run"]["supervisor"]["created_s"] = psutil.boot_time() - 86400  # Wine's boot is the host's
    write(user.state / "stress/1.json", json.dumps(record))
    assert "the machine went down in the pcie test" in user.gputui("list", "--no-opencl").stderr


def test_the_dashboard_obeys_keys(user, monkeypatch):
    """Wine's console garbles the picture, so the keys are judged by what they store."""
    monkeypatch.chdir(user.folder)
    write(user.folder / "tools/hello.cmd", "@echo hello %1")

    def until(condition):
        eventually(lambda: console.pump(0.1) or condition())

    with Terminal("wine", *GPUTUI, **user.env | GPU) as console:
        until(lambda: b"1 GPU" in re.sub(rb"[\r\n]", b"", console.output))
        console.type("xtools\\hello you\r")
        until(lambda: job_log(user) == ["hello", "you"])
        console.type("m")
        until(lambda: user.stored("masks.json").get("cards"))
        console.type("pteJS?q")
        until(lambda: not processes(user, "-m gputui"))
        assert console.exit_status() == 0


def test_a_history_is_recorded_and_read(user):
    user.gputui("record", "--detach")
    eventually(lambda: user.as_json("record", "--status")["histories"][0]["last"])
    user.gputui("record", "--stop")
    assert user.as_json("usage")["covered_percent"] < 100 and user.as_json("events")["events"] == []
    assert user.as_json("list", "--at", "now")["host"]
