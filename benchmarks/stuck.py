"""Whether gputui finds stuck and stalled jobs, names their lines, and explains deaths, on the first NVIDIA card.

    python benchmarks/stuck.py familiar|unseen|PROGRAM... > answers.jsonl
    python benchmarks/stuck.py deaths|cost|slowdown

It needs PyTorch, JAX and CuPy. Scores go to stderr, and the answers of `gputui why` to stdout.
"""

import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil
import workloads
from programs import HEALTHY, LABELS, STUCK, deaths, signal_file

STALLED_AFTER_S, STALL_TIMEOUT_S, READY_TIMEOUT_S = 3, 10, 40
STARTED_AHEAD = 3
COST_S, JOB_COUNT = 20, 8


def gputui(*words, **variables):
    return subprocess.run(
        ["gputui", *map(str, words)], capture_output=True, text=True, env=os.environ | variables
    ).stdout


def report(text):
    print(text, file=sys.stderr, flush=True)


def submit(*command):
    return gputui("run", "--detach", "-g", "nvidia", "--", *command, PYTHONPATH=os.pathsep.join(sys.path)).strip()


def job(id):
    return json.loads(gputui("jobs", "show", id, "--json"))["jobs"][0]


def wait_until(condition, timeout_s):
    ends_at = time.monotonic() + timeout_s
    while not (result := condition()) and time.monotonic() < ends_at:
        time.sleep(0.1)
    return result


def marked_lines(name):
    module, function = name.split(".")
    lines, first = inspect.getsourcelines(getattr(import_module(f"programs.{module}"), function))
    return {first + at for at, line in enumerate(lines) if line.rstrip().endswith("# here")}


def examine(name, id):
    """Return the answers of `why` with counters on and off, and whether the job was called stalled meanwhile."""
    command, is_stalled = ["gputui", "why", "-g", "nvidia", "--json"], lambda: job(id)["history"][-1]["stall"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    watchers = [subprocess.Popen(command, env=os.environ | {"GPUTUI_COUNTERS": on}, **options) for on in ("on", "off")]
    time.sleep(1)
    stall = wait_until(lambda: is_stalled() or all(watcher.poll() is not None for watcher in watchers), 60)
    answers = [json.loads(watcher.communicate()[0])["devices"][0] for watcher in watchers]
    return answers, stall if stall is not True else wait_until(is_stalled, STALL_TIMEOUT_S * (LABELS[name] != HEALTHY))


def score_programs(names):
    ids, totals = {}, dict.fromkeys(("programs", "why with counters", "why without", "stalled", "line"), 0)
    for at, name in enumerate(names):
        for later in names[at : at + STARTED_AHEAD]:
            ids[later] = ids.get(later) or submit(sys.executable, "-m", "programs", later)
        signal_file(name, "go").touch()
        is_ready = signal_file(name, "ready").exists
        wait_until(lambda: is_ready() or job(ids[name])["ended"], READY_TIMEOUT_S)  # noqa: B023  # it is called at once
        began_s, (answers, stall) = time.time(), examine(name, ids[name]) if is_ready() else ([], None)
        if not answers or job(ids[name])["ended"]:
            report(f"{name:<48}did not run: {gputui('jobs', 'log', ids[name], '--tail', 4)}")
        else:
            print(json.dumps({"program": name, "began_s": began_s, "answers": answers, "stall": stall}), flush=True)
            lines, causes = (
                marked_lines(name),
                [(one["cause"] == "stuck") == (LABELS[name] == STUCK) for one in answers],
            )
            named = next((where["line"] for where in answers[0]["where"] if "programs" in where["file"]), None)
            checks = dict(
                zip(totals, [True, *causes, bool(stall) == (LABELS[name] != HEALTHY), named in lines], strict=True)
            )
            totals = {key: totals[key] + checks[key] for key in totals}
            wrong = ", ".join(key for key, is_right in checks.items() if not is_right)
            report(f"{name:<48}{LABELS[name]:<9}{answers[0]['cause']:<16}{f'WRONG: {wrong}' if wrong else 'right'}")
        gputui("jobs", "stop", ids[name])
    report(f"right: {totals}")


def score_deaths():
    ids = {name: submit(sys.executable, "-c", code) for name, (_, code) in deaths.PROGRAMS.items()}
    gputui("jobs", "wait", ",".join(ids.values()))
    for name, id in ids.items():
        reason, expected = job(id)["reason"] or {}, deaths.PROGRAMS[name][0]
        report(f"{name:<28}{'right' if reason.get('code') == expected else 'WRONG':<7}{reason.get('message')}")
        print(json.dumps({"program": name, "reason": reason, "log": gputui("jobs", "log", id)}), flush=True)


def own_processes():
    """Return the processes that watch jobs: the scheduler, its reader of the cards, and each job's stack reader."""
    names = ("gputui-queue", "gputui-sampler", "gputui-stacks")
    named = (process for process in psutil.process_iter(["name", "environ"]) if process.info["name"] in names)
    return [one for one in named if (one.info["environ"] or {}).get("PROGRAM_FOLDER") == os.environ["PROGRAM_FOLDER"]]


def own_cost():
    """Return the memory (PSS) of those processes in MiB, and their CPU use in percent of a core."""

    def cpu_s(processes):
        files = (file for process in processes for file in Path(f"/proc/{process.pid}/task").glob("*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    before_s = cpu_s(processes := set(own_processes()))
    time.sleep(COST_S)
    used_s = cpu_s(processes) - before_s
    return sum(process.memory_full_info().pss for process in processes) / 2**20, 100 * used_s / COST_S


def measure_cost_per_job():
    """Compare one job with many. The jobs sleep, so their counters and stacks are read, which is the costly case."""
    costs = []
    for count in (1, JOB_COUNT):
        for _ in range(count):
            submit(sys.executable, "-c", "import time; time.sleep(600)")
        time.sleep(20)
        costs.append(own_cost())
    gputui("jobs", "stop", "all")
    memory_mib, cpu_percent = ((many - one) / JOB_COUNT for one, many in zip(*costs, strict=True))
    report(f"gputui with one job: {costs[0][0]:.0f} MiB and {costs[0][1]:.2f} % of a core")
    report(f"each further job: {memory_mib:.1f} MiB and {cpu_percent:.3f} % of a core")


def measure_slowdown(name="torch.transformer_in_bf16", seconds=3):
    def alone():
        return float(subprocess.check_output(workloads.command(name, seconds)).split()[-1])

    def as_job():
        gputui("jobs", "wait", id := submit(*workloads.command(name, seconds)))
        return float(gputui("jobs", "log", id).split()[-1])

    rates = [alone(), as_job(), as_job(), alone()]
    report(f"{name} as a watched job, against its speed alone: {sum(rates[1:3]) / (rates[0] + rates[3]):.3f}")


MEASUREMENTS = {"deaths": score_deaths, "cost": measure_cost_per_job, "slowdown": measure_slowdown}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"XDG_STATE_HOME": folder, "PROGRAM_FOLDER": folder}
        try:
            if sys.argv[1] in MEASUREMENTS:
                MEASUREMENTS[sys.argv[1]]()
            else:
                os.environ["GPUTUI_ALERTS_STALLED"] = str(STALLED_AFTER_S)
                for word in sys.argv[1:]:
                    import_module(f"programs.{word.partition('.')[0]}")
                score_programs([name for name in LABELS if {name, name.partition(".")[0]} & {*sys.argv[1:]}])
        finally:
            gputui("jobs", "stop", "all")
            with suppress(psutil.Error):
                psutil.wait_procs(own_processes(), timeout=3)
