"""Tests of who uses a card, how long it has been idle, and where its processes come from."""

import subprocess
import sys

import psutil
import pytest
from support import card

from gputui.model import judgement
from gputui.model.device import Claim
from gputui.model.readings import Origin, Process
from gputui.monitor.process_directory import ProcessDirectory
from gputui.render import numbers, table
from gputui.runtimes.numbering import Numbers, OpenCLNumber
from gputui.sources import cgroups, process_tree

ID = "3f9c2a71be04" + "0" * 52
POD = "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"0::/system.slice/docker-{ID}.scope", ("docker", ID[:12])),
        (f"12:devices:/docker/{ID}\n0::/system.slice/containerd.service", ("docker", ID[:12])),
        (f"0::/user.slice/user@1000.service/user.slice/libpod-{ID}.scope/container", ("podman", ID[:12])),
        (
            f"0::/kubepods.slice/kubepods-burstable-pod{POD.replace('-', '_')}.slice/docker-{ID}.scope",
            ("kubernetes", POD),
        ),
        ("0::/system.slice/slurmstepd.scope/job_48211/step_0/user/task_0", ("slurm", "48211")),
        ("0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0", ("slurm", "s5K1KKYAYG5D00")),
        ("4:devices:/slurm/uid_1000/job_7/step_batch", ("slurm", "7")),
        ("0::/system.slice/ollama.service", ("systemd", "ollama.service")),
        ("0::/user.slice/user@1000.service/app.slice/train.service", ("systemd", "train.service")),
        ("0::/user.slice/user@1000.service/app.slice/tmux-spawn-1.scope", None),
        ("0::/user.slice/user-1000.slice/session-3.scope", None),
    ],
)
def test_the_origin_of_a_process_is_parsed_from_its_cgroup(text, expected):
    assert cgroups.parse(text) == (expected and Origin(*expected))


def test_idle_time_runs_from_the_last_load():
    directory = ProcessDirectory()

    def idle_s(at_s, own, whole=50):
        return directory.complete(
            card(utilization_percent=whole, processes=(Process(7, utilization_percent=own),)), at_s
        )[0].idle_s

    assert [idle_s(10, 0), idle_s(10, 0), idle_s(15, 0), idle_s(16, 9), idle_s(76, 0)] == [None, None, 5, 0, 60]
    assert [idle_s(80, None), idle_s(90, None, 0), idle_s(91, None, None)] == [0, 10, None]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, "free"),
        ({"utilization_percent": 90}, "unseen"),
        (
            {"processes": (Process(7, user="root", memory_bytes=1), Process(8, user="nobody", memory_bytes=2))},
            "nobody +1",
        ),
        ({"processes": (Process(7, user="nobody", idle_s=780),)}, "nobody idle 13m"),
    ],
)
def test_a_row_of_eighty_columns_names_its_user(facts, expected):
    _, row = table.plain([card(**{"utilization_percent": 0} | facts)], 74)
    assert f" {expected} " in "".join(text for text, _ in row)


def test_a_reserved_row_names_its_owner_once_and_gives_the_reason():
    claim = Claim("reservation", "alice", until="2027-01-05T12:00:00+00:00", reason="paper")
    reserved = judgement.judge_device(card(utilization_percent=0), claims=[claim])
    row = "".join(text for text, _ in table.plain([reserved], None)[1])
    assert (row.count("alice"), row.count("reserv"), row.count("paper")) == (1, 1, 1)


@pytest.mark.parametrize("width", [70, 80, 120, 200])
def test_ids_fit_the_terminal_and_keep_every_number(width):
    platforms = (OpenCLNumber("AMD Accelerated Parallel Processing", 0, 1), OpenCLNumber("rusticl", 2, 1))
    row = Numbers(
        1, "0000:0c:00.0", "Radeon RX 7900 XTX", None, "GPU-" + "a" * 36, *[None] * 3, 7, None, None, platforms, ()
    )
    header, line, *_ = ("".join(text for text, _ in line) for line in numbers.table([row], width))
    assert len(line) <= width and all(number in line for number in (" 7 ", "0:1", "2:1"))
    assert ("UUID" in header) == (width == 200)


def test_a_tree_gives_our_helpers_by_name_and_other_processes_by_command():
    helper = "from gputui.system import SYSTEM; SYSTEM.name_process('gputui-job'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", helper], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        *_, parent, own = process_tree.family(Process(child.pid, started_s=psutil.Process(child.pid).create_time()))
        child.communicate(b"\n")
    assert own.command == "gputui-job" and parent.command.startswith(psutil.Process().cmdline()[0])
