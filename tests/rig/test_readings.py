"""Every card has its row and its readings, whatever the others do."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import AMD, NVIDIA, as_json, devices, eventually, gputui, rig, rig_of, running, set_nvml, write

KEYS = """index id pci_address uuid label name driver kind vendor state masked display mask age_s temperature_c
hotspot_c memory_temperature_c utilization_percent memory_used_bytes memory_total_bytes power_w power_limit_w
core_clock_mhz memory_clock_mhz fan_percent fan_rpm temperature_limit_c hotspot_limit_c memory_temperature_limit_c
throttle errors link bridges numa_node opencl processes"""


def until(stream, condition):
    for _, line in zip(range(400), stream.stdout, strict=False):
        if condition(found := {device["id"]: device for device in json.loads(line)["devices"]}):
            return found
    raise AssertionError("no snapshot showed it")


@rig("mixed")
def test_every_device_is_one_row_with_every_key():
    document = as_json("list")
    rows = document["devices"]
    assert document["schema"] == 1
    assert all(set(KEYS.split()) <= row.keys() for row in rows)
    assert [row["kind"] for row in rows] == ["gpu"] * 5 + ["console", "cpu"]
    assert [row["temperature_c"] for row in rows] == [51, 47, 38, 42, 44, None, None]
    assert [len(row["opencl"]) for row in rows] == [1, 2, 1, 1, 2, 0, 1]
    assert [row["display"] for row in rows[:2]] == [True, False]
    assert (rows[2]["temperature_limit_c"], rows[1]["hotspot_c"], rows[1]["hotspot_limit_c"]) == (92, 55, 110)
    assert rows[2]["opencl"][0]["compute_units"] == 128
    assert 5 < rows[3]["power_w"] < 60


@rig("mixed")
def test_the_link_is_read_at_the_slot_not_at_the_cards_own_bridge():
    rows = devices("--no-opencl")
    assert rows["0000:0c:00.0"]["link"] == {"generation": 3, "width": 1, "max_generation": 4, "max_width": 16}
    assert rows["0000:83:00.0"]["link"] == {"generation": 4, "width": 16, "max_generation": 4, "max_width": 16}


@rig("mixed")
def test_ids_agree_with_clinfo():
    rows = as_json("ids")["devices"]
    assert [(row["nvml"], row["cuda_fastest_first"], row["rocm"], row["level_zero"]) for row in rows[:5]] == [
        (0, 1, None, None),
        (None, None, 1, None),
        (1, 0, None, None),
        (None, None, None, 0),
        (None, None, 0, None),
    ]
    place = "{platform_index}:{device_index}".format(**rows[0]["opencl"][0])
    assert "GTX 1070" in subprocess.run(["clinfo", "-l", "-d", place], capture_output=True, text=True).stdout


@rig("wedged")
def test_topo_names_the_other_gpu_on_the_same_board():
    assert "same board as 3" in next(line for line in gputui("topo").stdout.splitlines() if "0b:00.0" in line)


@rig("hostile")
def test_every_faulty_card_keeps_its_row():
    document = as_json("list", GPUTUI_TIMEOUTS_PROBE="6")
    rows = document["devices"]
    states = ["ok", "ok", "lost", "stale", "stale", "ok", "asleep", "passthrough", "no-driver"]
    assert [row["state"] for row in rows] == states
    assert [row["temperature_c"] for row in rows[:2]] == [41, 43]
    assert rows[0]["opencl"] and rows[1]["opencl"]
    assert (rows[5]["temperature_c"], rows[5]["utilization_percent"]) == (None, None)
    assert rows[5]["problem"].startswith("sensor fault")
    assert rows[3]["age_s"] > 1
    notices = " ".join(document["notices"])
    assert "libhang-opencl.so hangs" in notices and "libcrash-opencl.so crashes" in notices


@pytest.mark.parametrize("code", [15, 999])
@rig_of(*["rtx4090"] * 4)
def test_a_failed_nvml_handle_affects_only_its_own_row(code):
    set_nvml("0000:04:00.0", "all", f"error {code}")
    assert [row["state"] for row in devices("--no-opencl").values()] == ["ok", "ok", "ok", "lost"]


@pytest.mark.parametrize(("failure", "state"), [("block", "stale"), ("crash", "lost"), ("error 15", "lost")])
@rig_of("rtx4090", "gtx1070")
def test_a_card_fails_and_recovers_while_the_other_stays_live(failure, state):
    with running("watch", "--interval", "0.2", "--no-opencl") as stream:
        until(stream, lambda rows: rows[NVIDIA]["temperature_c"])
        set_nvml(NVIDIA, "all", failure)
        until(stream, lambda rows: rows[NVIDIA]["state"] == state)
        set_nvml(AMD, "temperature", 77)
        until(stream, lambda rows: rows[AMD]["temperature_c"] == 77)
        assert sum(child.num_threads() for child in psutil.Process(stream.pid).children()) <= 6
        os.unlink(f"/sys/rig/{NVIDIA}/all")
        until(stream, lambda rows: rows[NVIDIA]["state"] == "ok")


@rig_of("rtx4090", "fiji")
def test_a_card_that_vanishes_or_appears_is_noticed(tmp_path):
    entry = Path("/sys/bus/pci/devices", AMD)
    target = entry.readlink()
    entry.unlink()
    with running("watch", "--interval", "0.1", "--no-opencl") as stream:
        until(stream, lambda rows: list(rows) == [NVIDIA])
        entry.symlink_to(target)
        until(stream, lambda rows: rows.get(AMD, {}).get("temperature_c") == 40)
        entry.unlink()
        until(stream, lambda rows: rows[AMD]["state"] == "lost")


@rig_of({"model": "rtx4090", "memory_mib": 1024, "nvml": {"memory_reserved": 308 << 20, "reasons": 0x24}})
def test_reserved_memory_is_not_used_memory():
    row = devices("--no-opencl")[NVIDIA]
    assert (row["memory_used_bytes"], row["throttle"]) == (0, ["power", "thermal"])


@rig_of("rtx4090", nvidia_module="570.86.10")
def test_a_version_mismatch_gives_both_versions():
    assert "570.86.10, library 580.178.04; reboot" in gputui("list").stdout


@rig_of("rtx4090", nvidia_module="570.86.10")
def test_a_version_mismatch_is_not_taken_for_no_card_where_there_is_no_sysfs():
    for folder in ("/sys/bus/pci", "/sys/class"):
        shutil.rmtree(folder)
    assert "library 580.178.04; reboot" in gputui("list", "--no-opencl").stdout


@rig_of({"model": "fiji", "files": {"hwmon/temp1_input": "", "hwmon/power1_average": "", "product_name": "\x01\x02"}})
def test_empty_sensors_are_unknown_and_a_garbled_name_is_skipped():
    row = devices()[NVIDIA]
    assert (row["temperature_c"], row["power_w"]) == (None, None)
    assert "Fury" in row["name"]
    assert "sudo" not in gputui("list").stdout


@pytest.mark.parametrize("slow_start_s", [0, 2])  # after a slow start, what the sampler read ahead is too old to send
@rig_of({"model": "fiji", "files": {"power/control": "auto", "power/autosuspend_delay_ms": 60_000}})
def test_an_idle_card_is_left_to_fall_asleep(slow_start_s, tmp_path):
    delay = f"event == 'import' and facts[0] == 'gputui.monitor.local' and time.sleep({slow_start_s})"
    write(tmp_path / "sitecustomize.py", f"import sys, time\nsys.addaudithook(lambda event, facts: {delay})")
    lines = gputui("watch", "--count", 4, "--no-opencl", PYTHONPATH=str(tmp_path)).stdout.splitlines()
    assert json.loads(lines[-1])["devices"][0]["age_s"] > 2.5


@rig_of("rtx4090")
def test_odd_command_lines_are_sanitized_and_pids_of_other_namespaces_are_marked():
    words = [b"line\nbreak \x1b[31m[bold] \xe6\xbc\xa2 \xff\xfe"]
    with subprocess.Popen([sys.executable.encode(), b"-c", b"input()", *words], stdin=subprocess.PIPE) as process:
        write(f"/sys/rig/{NVIDIA}/procs/{process.pid}", 1 << 20)
        write(f"/sys/rig/{NVIDIA}/procs/9999999", 2 << 20)
        plain = {p["pid"]: p for p in devices("--no-opencl")[NVIDIA]["processes"]}
        full = {p["pid"]: p for p in devices("--no-opencl", "--commands")[NVIDIA]["processes"]}
    assert "command" not in plain[process.pid]
    assert full[process.pid]["command"].endswith("line break ?[31m[bold] 漢 ??")
    assert (plain[9999999]["outside"], plain[9999999]["memory_bytes"]) == (True, 2 << 20)


@rig_of("rtx4090")
def test_a_user_without_an_account_is_shown_as_a_number():
    write("/etc/passwd", "nobody:x:65534:65534::/:/bin/false")
    write("/etc/nsswitch.conf", "passwd: files")
    write(f"/sys/rig/{NVIDIA}/procs/{os.getpid()}", 1)
    assert devices("--no-opencl")[NVIDIA]["processes"][0]["user"] == "0"


@rig_of("rtx4090")
def test_a_blocked_command_line_loses_only_the_command(tmp_path):
    os.mkfifo(tmp_path / "blocked")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        subprocess.run(["mount", "--bind", tmp_path / "blocked", f"/proc/{process.pid}/cmdline"], check=True)
        write(f"/sys/rig/{NVIDIA}/procs/{process.pid}", 1)
        row = devices("--no-opencl", "--commands")[NVIDIA]
    assert (row["state"], row["processes"][0]["name"], row["processes"][0]["command"]) == ("ok", "cat", None)


@rig_of("rtx4090", icds=["amd", "nvidia"])
def test_a_platform_with_no_devices_does_not_end_the_search():
    assert devices()[NVIDIA]["opencl"][0]["platform"] == "NVIDIA CUDA"


@rig_of("rtx4090", icds=["pocl"], env={"OCL_ICD_FILENAMES": "libcpu-opencl.so:libnvidia-opencl.so.1"})
def test_a_driver_named_only_in_a_variable_is_matched_to_its_card():
    assert [len(row["opencl"]) for row in devices().values()] == [1, 1]


@rig_of("rtx4090", "fiji", icds=["nvidia", "amd", "pocl"])
def test_without_sysfs_the_cards_come_from_nvml_and_opencl():
    for folder in ("/sys/bus/pci", "/sys/class"):
        shutil.rmtree(folder)
    rows = list(devices().values())
    assert [(row["vendor"], row["temperature_c"], len(row["opencl"])) for row in rows[:2]] == [
        ("nvidia", 40, 1),
        ("amd", None, 1),
    ]
    assert as_json("ids")["devices"][0]["nvml"] == 0
    assert "Fury" not in (seen := gputui("run", "-g", 0, "--", "clinfo", "-l").stdout) and "4090" in seen
    assert "may be in use" in gputui("stress", "-g", "0,1", status=2).stderr
    assert as_json("stress", "-g", "0,1", "--force", "--duration", 1, "--tests", "compute")["verdict"] == "pass"


@rig_of(icds=["pocl"])
def test_with_no_gpu_it_shows_the_cpu_and_says_where_it_looked():
    done = gputui("list")
    assert " cpu " in done.stdout and "PCI bus" in done.stderr


@rig_of("rtx4090", icds=[])
def test_without_nvml_or_opencl_it_says_what_is_missing():
    for library in Path("/sys/rig/lib").glob("libnvidia-ml*"):
        library.unlink()
    assert "libnvidia-ml.so.1 is not installed" in gputui("list").stdout


@rig("mixed")
def test_the_python_api_takes_a_snapshot_and_selects_a_card():
    import gputui as package

    assert package.snapshot(opencl=False).devices[2].name == "NVIDIA GeForce RTX 4090"
    seen = subprocess.run(["clinfo", "-l"], env=os.environ | package.environment([2]), capture_output=True, text=True)
    assert "4090" in seen.stdout and "1070" not in seen.stdout
    eventually(lambda: not psutil.Process().children())


STAND_IN_LIBRARY = """
class Gpu:
    name, path, pci_slot, memory_info = "Radeon from the library", "/dev/dri/renderD128", None, {"vram_size": 1}
    def query_temperature(self): return 99
    def query_load(self): return 0.25
    def __getattr__(self, name): raise RuntimeError
    query_power = query_sclk = query_mclk = query_vram_usage = lambda self: self.missing
open(__file__ + ".loaded", "w").close()
def detect_gpus(): return 1
def get_gpu(index): return Gpu()
"""


@rig_of({"model": "fiji", "files": {"gpu_busy_percent": "@absent"}}, "fiji")
def test_pyamdgpuinfo_fills_gaps_and_is_kept_from_a_hard_masked_card(tmp_path):
    write(tmp_path / "pyamdgpuinfo.py", STAND_IN_LIBRARY)
    row = devices(PYTHONPATH=str(tmp_path))[NVIDIA]
    assert (row["utilization_percent"], row["temperature_c"]) == (25, 40)
    (tmp_path / "pyamdgpuinfo.py.loaded").unlink()
    gputui("mask", "--hard", 1)
    assert devices(PYTHONPATH=str(tmp_path))[NVIDIA]["utilization_percent"] is None
    assert not (tmp_path / "pyamdgpuinfo.py.loaded").exists()


@rig_of("rtx4090", "fiji")
def test_a_reading_that_stops_becomes_unknown():
    with running("watch", "--interval", "0.1", "--no-opencl") as stream:
        until(stream, lambda rows: all(row["temperature_c"] for row in rows.values()))
        set_nvml(NVIDIA, "temperature", "error 3")
        write(next(Path("/sys/bus/pci/devices", AMD).glob("hwmon/*/temp1_input")), "")
        until(
            stream, lambda rows: [(row["state"], row["temperature_c"]) for row in rows.values()] == [("ok", None)] * 2
        )


@rig_of({"model": "rtx4090", "nvml": {"utilization": 0}})
def test_a_link_that_rested_is_read_again_as_soon_as_the_card_is_busy():
    with running("watch", "--interval", "0.1", "--no-opencl") as stream:
        for _ in range(4):  # the link is also read with every fifth reading, which could hide a fault
            set_nvml(NVIDIA, "utilization", 0)
            set_nvml(NVIDIA, "link_generation", 1)
            until(
                stream, lambda rows: (rows[NVIDIA]["utilization_percent"], rows[NVIDIA]["link"]["generation"]) == (0, 1)
            )
            set_nvml(NVIDIA, "link_generation", 4)
            set_nvml(NVIDIA, "utilization", 100)
            rows = until(stream, lambda rows: rows[NVIDIA]["utilization_percent"] == 100)
            assert rows[NVIDIA]["link"]["generation"] == 4
