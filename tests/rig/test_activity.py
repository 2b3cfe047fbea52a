"""Activity, `why` and `run --summary` on simulated cards."""

import csv
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support import AMD, NVIDIA, WORKING, as_json, devices, eventually, gputui, rig_of, write

MIB = 2**20
SPINNING = {"utilization": 100, "power": 123_000, "gpm_1": 100, "gpm_2": 1, "pcie_rx": 300, "pcie_tx": 20}
COPYING = {"utilization": 99, "power": 132_000, "memory_utilization": 3, "pcie_rx": 50_000, "pcie_tx": 3000}
SPINS_IN_A_GRANDCHILD = """
import os, time
parent = os.getpid()
if os.fork(): time.sleep(99)
if os.fork(): os.wait(); os._exit(0)
while os.path.exists(f"/proc/{parent}"): pass
"""


def h100(**nvml):
    return {"model": "h100", "nvml": nvml}


def watched(count=3, **env):
    lines = gputui("watch", "--count", count, "--interval", 0.3, "--no-opencl", **env).stdout.splitlines()
    return [json.loads(line)["devices"][0] for line in lines]


@contextmanager
def on_card(address, code):
    with subprocess.Popen([sys.executable, "-c", code]) as program:
        write(f"/sys/rig/{address}/procs/{program.pid}", 64 * MIB)
        try:
            yield program.pid
        finally:
            program.kill()


@rig_of(h100(**SPINNING, gpm_5=7, gpm_10=9, gpm_12=11, encoder=30, decoder=0, past_load=61, rate_74=250_000_000))
def test_the_counters_reach_json_csv_and_metrics():
    first, *_, last = watched()
    assert (first["utilization_percent"], first["activity"]["compute_percent"]) == (100, None)
    assert last["utilization_percent"] == 61 and last["energy_j"] > first["energy_j"]
    known = {key: value for key, value in last["activity"].items() if value is not None}
    assert known == {
        "compute_percent": 1,
        "tensor_percent": 7,
        "memory_percent": 9,
        "arithmetic_percent": 11,
        "kernel_percent": 100,
        "encoder_percent": 30,
        "decoder_percent": 0,
        "estimated": [],
        "pcie_rx_bytes_per_s": 300 * MIB,
        "pcie_tx_bytes_per_s": 20 * MIB,
        "power_throttled_percent": pytest.approx(25, abs=10),
    }
    rows = list(csv.DictReader(gputui("watch", "--csv", "--count", 2, "--interval", 0.3).stdout.splitlines()))
    assert [row["activity_tensor_percent"] for row in rows if row["id"] == NVIDIA] == ["", "7.0"]
    listed = devices()[NVIDIA]
    assert listed["activity"]["compute_percent"] is None and listed["energy_j"] and listed["utilization_percent"] == 100
    assert "gputui_gpu_energy_joules_total{" in gputui("export", "--once").stdout


@pytest.mark.parametrize(
    "env",
    [
        pytest.param({}, marks=rig_of(h100(**COPYING)), id="no counters"),
        pytest.param({}, marks=rig_of(h100(**COPYING, gpm_1="error 4")), id="counters that are refused"),
        pytest.param({"GPUTUI_COUNTERS": "off"}, marks=rig_of(h100(**COPYING, gpm_1="crash")), id="turned off"),
    ],
)
def test_without_counters_traffic_is_estimated_from_counters_that_wrap(env):
    samples = [card["activity"] for card in watched(8, **env) if card["activity"]["pcie_rx_bytes_per_s"]]
    assert samples and all(one["pcie_rx_bytes_per_s"] == pytest.approx(50_000 * MIB, rel=0.01) for one in samples)
    assert samples[0]["compute_percent"] is None and "pcie_rx_bytes_per_s" in samples[0]["estimated"]
    (explained,) = as_json("why", "--duration", 2, **env)["devices"]
    assert (explained["cause"], explained["confidence"]) == ("transfer-bound", "likely")


@rig_of(h100(utilization=100, past_load=100, power=650_000, memory_utilization=30, gpm_1=0))
def test_counters_that_are_stuck_at_zero_are_unknown():
    last = watched()[-1]
    assert (last["utilization_percent"], last["activity"]["compute_percent"]) == (100, None)


@rig_of({"model": "h100", "mig": ["3g.40gb", "1g.10gb"], "nvml": {"gpm_1": 40, "instance_0": 90, "instance_1": 5}})
def test_mig_instances_have_loads():
    assert [part["utilization_percent"] for part in watched()[-1]["partitions"]] == [90, 5]


@rig_of({"model": "rx7900xtx", "files": {"mem_busy_percent": 37, "vcn_busy_percent": 12}})
def test_a_radeon_reports_estimated_memory_and_video_activity():
    activity = devices()[NVIDIA]["activity"]
    assert (activity["memory_percent"], activity["encoder_percent"], activity["compute_percent"]) == (37, 12, None)
    assert activity["estimated"] == ["memory_percent", "encoder_percent", "decoder_percent"]


@rig_of(
    h100(field_91=2, nvlink_0="0000:04:00.0", nvlink_1="down", field_163=6, rate_139=2**20),
    h100(field_91=2, nvlink_0="down", nvlink_1="down"),
    h100(),
    h100(field_91=2, nvlink_0=NVIDIA, nvlink_1="down"),
)
def test_nvlink_is_shown_and_preferred():
    topo = gputui("topo").stdout
    assert "0 NVLink 1 up, 1 down, 6 errors · to 3\n 1 NVLink not connected\n 3 NVLink 1 up, 1 down · to 0" in topo
    assert gputui("run", "--count", 2, "--", "printenv", "GPUTUI_GPUS").stdout == "0,3\n"
    assert watched()[-1]["activity"]["peer_rx_bytes_per_s"] == pytest.approx(2**30, rel=0.4)


@rig_of(*({"model": "rx7900xtx", "files": {"xgmi_hive_info/xgmi_hive_id": hive}} for hive in (7, 8, 0, 8)))
def test_cards_of_one_xgmi_hive_are_picked_together():
    assert " 1 XGMI · to 3" in gputui("topo").stdout
    assert gputui("run", "--count", 2, "--", "printenv", "GPUTUI_GPUS").stdout == "1,3\n"


@rig_of(h100(utilization=5, gpm_1=5, gpm_2=4), h100(utilization=0, gpm_1=0), h100(), h100(temperature="block"))
def test_why_reports_each_cards_cause():
    with on_card(NVIDIA, "import time; time.sleep(99)"), on_card(AMD, "import time; time.sleep(99)") as holder:
        explained = as_json("why", "--duration", 3)["devices"]
        assert [one["cause"] for one in explained] == ["waiting", "idle-holder", "idle", "unknown"]
        assert explained[0]["evidence"]["compute_percent"] == 4 and "idle 95% of the time" in explained[0]["summary"]
        assert "no readings" in explained[3]["summary"]
        for choice in (["--pid", holder], ["-g", 1]):
            assert [one["id"] for one in as_json("why", "--duration", 0.5, *choice)["devices"]] == [AMD]
        text = gputui("why", "--duration", 1, "--pid", os.getpid()).stdout
        assert "GPU 1 " in text and "Try " in text and "GPU 2" not in text
    assert "no process 99999999999" in gputui("why", "--pid", 99999999999, status=2).stderr


@rig_of(h100(utilization=5, gpm_1=5, gpm_2=4) | {"numa": 1, "files": {"local_cpulist": "9000-9015"}})
def test_why_sees_the_cpu_of_a_process_and_of_its_children():
    with on_card(NVIDIA, SPINS_IN_A_GRANDCHILD):
        (explained,) = as_json("why", "--duration", 2)["devices"]
    evidence = explained["evidence"]  # on a loaded machine, the grandchild gets only a small share of a core
    assert evidence["helpers_cpu_percent"] > evidence["cpu_percent"]
    assert explained["remarks"] == ["wrong-numa-node"]


@rig_of("rtx4090", "rtx4090")
def test_a_summary_is_printed_when_a_job_ends_and_is_stored():
    done = gputui("run", "-g", 0, "--summary", "--verify", "--", "sh", "-c", '"$@"; exit 7', "-", *WORKING, status=7)
    assert done.stdout == "" and done.stderr.endswith(f"{NVIDIA} worked\n{AMD} unused\n")
    assert all(word in done.stderr for word in ("time ", "GPU 0", "mean load", "peak memory", " J)"))
    gputui("run", "-g", 1, "--summary", "--detach", "--", "sleep", 2)
    (job,) = eventually(lambda: [job for job in as_json("jobs")["jobs"] if job["state"] == "ended"])
    ((card,), seconds) = job["summary"]["devices"], job["summary"]["duration_s"]
    assert (card["explanation"]["id"], card["explanation"]["cause"]) == (AMD, "idle")
    assert card["energy_j"] == pytest.approx(45 * seconds, rel=0.5) and not card["is_energy_estimated"]
    assert "peak memory" in gputui("jobs", "log", 1).stdout and "idle" in gputui("jobs").stdout
