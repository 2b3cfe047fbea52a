"""Stress tests on cards that work, and on cards that do not."""

import json
import os
import signal
import time
from html.parser import HTMLParser

import psutil
import pytest
from support import AMD, HOLDING, NVIDIA, as_json, eventually, gputui, rig, rig_of, running, set_nvml, write
from support import devices as listed

from gputui.store import paths
from gputui.stress import runs

LONG = ("stress", "--json", "--duration", "10m", "--tests", "compute")


def reasons(result):
    return [device["reason"] for device in result["devices"]]


def under_way():
    return eventually(lambda: next((run for run in runs.recent() if all(card.rates for card in run.devices)), None))


def workers():
    return [
        p
        for p in psutil.process_iter(["name", "status"])
        if p.info["name"] == "gputui-stress"
        and p.info["status"] != "zombie"
        and os.path.exists(f"/sys/rig/{NVIDIA}/procs/{p.pid}")
    ]


@rig("faulty")
def test_each_faulty_card_fails_for_its_own_reason(tmp_path):
    gputui("label", 1, "<script>")
    # PoCL compiles at a kernel's first launch, and on a busy host that would take over half of a shorter run.
    result = as_json("stress", "--duration", 20, "--report", tmp_path / "report.html", status=1)
    assert reasons(result) == [None, "memory-errors", "wrong-results", "no-work", "hung", "crashed", "too-hot"]
    healthy, stuck, *_, hot = result["devices"]
    assert healthy["memory_tested_bytes"] > 0.97 * 2**30
    assert {name: test["status"] for name, test in healthy["tests"].items()} == dict.fromkeys(
        ("power", "memory", "compute", "pcie"), "passed"
    ) | {"tensor": "skipped"}
    flaw = stuck["memory_errors"][0]
    assert flaw["found"] == flaw["second_read"] == flaw["expected"] | 1 << 20 and stuck["bit_errors"][20] == 1
    assert 95 <= hot["peak_temperature_c"] < 100  # it shuts down at 100
    assert listed("--no-opencl")[AMD]["last_stress"]["reason"] == "memory-errors"
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(page := (tmp_path / "report.html").read_text())
    assert tags.count("svg") == 14 and not {"script", "src", "href"} & set(tags) and f"{flaw['found']:#010x}" in page


@pytest.mark.parametrize(
    ("name", "value", "reason", "status"),
    [
        ("all", "error 15", "lost", 1),
        ("xid", 79, "lost", 1),
        ("xid", 48, "driver-errors", 1),
        ("ecc_uncorrected", 1, "driver-errors", 1),
        ("temperature", 92, "too-hot", 1),
        ("memory_temperature", 110, "too-hot", 1),
        ("temperature", "error 3", "sensor-lost", 3),
        ("temperature", "block", "sensor-lost", 3),
    ],
)
@rig_of({"model": "rtx4090", "nvml": {"ecc_uncorrected": 0}})
def test_an_error_or_overheating_that_the_card_reports_ends_its_test(name, value, reason, status):
    with running(*LONG) as process:
        under_way()
        set_nvml(NVIDIA, name, value)
        assert (reasons(json.load(process.stdout)), process.wait()) == ([reason], status)
    eventually(lambda: not workers())


@rig_of({"model": "rtx4090", "load_temp_c": 80}, {"model": "fiji", "load_temp_c": 44})
def test_max_temp_stops_one_card_and_the_other_goes_on():
    result = as_json("stress", "--duration", 6, "--max-temp", 50, "--tests", "compute", status=3)
    assert (result["verdict"], reasons(result)) == ("inconclusive", ["max-temp", None])


@rig_of("rtx4090", icds=["pocl"])
def test_a_card_without_opencl_is_inconclusive():
    assert reasons(as_json("stress", "--duration", 1, status=3)) == ["no-opencl"]


@rig_of("fiji")
def test_a_run_in_which_every_test_is_skipped_is_inconclusive():
    assert as_json("stress", "--tests", "tensor", status=3)["devices"][0]["tests"]["tensor"]["status"] == "skipped"


@rig_of(*[{"model": "h100", "nvml": {"pace_us": pace_us}} for pace_us in (20_000, 20_000, 90_000)])
def test_a_card_much_slower_than_others_of_its_model_fails():
    assert reasons(as_json("stress", "--duration", 12, "--tests", "compute", status=1)) == [None, None, "slow"]


def first_gpu():
    """Open the first card as a worker does, with a supervisor that sends nothing."""
    import pyopencl as cl

    from gputui.stress.worker import gpu

    return gpu.Gpu(cl.get_platforms()[0].get_devices()[0], gpu.SupervisorLink(iter(lambda: time.sleep(60), 0)))


@rig_of("rtx4090")
def test_a_check_that_misses_the_planted_fault_cannot_pass(tmp_path, monkeypatch):
    from gputui.stress.worker import engines, gpu, tests
    from gputui.stress.worker.faults import CardFaultError

    for source in gpu.KERNELS.iterdir():
        write(tmp_path / source.name, source.read_text().replace("return right;", "return true;"))
    monkeypatch.setattr(gpu, "KERNELS", tmp_path)
    device = first_gpu()
    with pytest.raises(CardFaultError, match="deliberate error"):
        tests.Spinner(device, engines.FP32)


@rig_of("rtx4090")
def test_batches_stop_growing_when_one_holds_all_the_work():
    from gputui.stress.worker import gpu
    from gputui.stress.worker.arena import KernelPass, LaunchSizer

    device, sizes = first_gpu(), []
    for _ in range(500):  # a long `patterns` test has thousands of short rounds
        work = LaunchSizer(iter([KernelPass(100, lambda _, groups: groups)]))
        device.drive("", lambda size, work=work: sizes.append(size) or work.enqueue(size), work.has_more)
    assert 100 <= max(sizes) <= 100 * gpu.MAX_GROWTH


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda n: n.name)
@rig_of("rtx4090", "fiji")
def test_any_signal_ends_the_load(number):
    with running(*LONG) as process:
        run = under_way()
        assert workers()
        process.send_signal(number)
        eventually(lambda: not workers())
        assert [card.reason for card in eventually(lambda: runs.load(run.id).ended and runs.load(run.id)).devices] == [
            "interrupted"
        ] * 2
        assert process.wait() == (3 if number == signal.SIGINT else -number)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=lambda n: n.name)
@rig_of("rtx4090")
def test_a_worker_does_not_go_on_without_its_supervisor(number):
    gputui(*LONG, "--detach")
    os.kill(under_way().supervisor.pid, number)
    eventually(lambda: not workers())


@rig_of("rtx4090")
def test_after_a_power_cut_it_says_what_was_running():
    gputui(*LONG, "--detach")
    run = under_way()
    os.kill(run.supervisor.pid, signal.SIGKILL)
    eventually(lambda: not workers())
    run.path.write_text(run.path.read_text().replace(run.supervisor.boot, "an earlier boot"))
    assert f"GPU 0 ({NVIDIA}): the machine went down in the compute test" in gputui("list").stderr
    assert "stress-cut-off" in gputui("doctor").stdout


@rig_of("rtx4090")
def test_a_detached_run_is_stopped_and_shown_later():
    gputui(*LONG, "--detach")
    under_way()
    assert "already" in gputui("stress", "--force", status=2).stderr
    gputui("stress", "--stop")
    assert reasons(as_json("stress", "--show", status=3)) == ["interrupted"]


@rig_of({"model": "gtx1070", "display": True}, {"model": "fiji", "files": {"hwmon/temp1_input": "@absent"}}, "rtx4090")
def test_display_sensorless_and_busy_cards_are_tested_only_on_request():
    quick = ("stress", "--duration", 1, "--tests", "memory")
    done = gputui(*quick, "--json")
    assert [device["index"] for device in json.loads(done.stdout)["devices"]] == [2]
    assert "drives a display" in done.stderr and "no temperature sensor" in done.stderr
    with running("run", "-g", 2, "--", *HOLDING) as holder:
        holder.stdout.readline()
        assert "in use" in gputui(*quick, "-g", 2, status=2).stderr
        named = as_json(*quick, "-g", "0,1,2", "--force")["devices"]
    assert 0.75 < named[0]["memory_tested_bytes"] / (128 << 20) <= 0.8


@rig_of("gtx1070", "rtx4090")
def test_the_load_runs_on_the_selected_card():
    with running(*LONG, "-g", 0):
        under_way()
        assert [row["utilization_percent"] for row in listed("--no-opencl").values()] == [100, 0]


@rig("wedged")
def test_a_healthy_card_is_tested_beside_one_that_hangs():
    assert as_json("stress", "-g", 3, "--duration", 2, "--tests", "pulse")["verdict"] == "pass"


@rig_of(icds=["pocl"])
def test_with_no_gpu_it_takes_the_cpu_and_a_modest_share_of_memory():
    (cpu,) = as_json("stress", "--duration", 1, "--tests", "memory")["devices"]
    assert cpu["id"] == "cpu" and 0 < cpu["memory_tested_bytes"] <= 2 << 30


@rig_of("rtx4090")
def test_bench_stores_its_rates():
    (device,) = as_json("bench")["devices"]
    assert all(
        device[name] > 0 for name in ("fp32_flop_per_s", "fp64_flop_per_s", "memory_bytes_per_s", "pcie_bytes_per_s")
    )
    assert device["tensor_flop_per_s"] is None
    assert str(device["fp32_flop_per_s"]) in (paths.state_dir() / "bench.json").read_text()


@rig_of({"model": "rtx4090", "temp_c": 85, "load_temp_c": 120})
def test_a_forced_card_is_monitored_and_its_failure_outlasts_an_inconclusive_run():
    gputui("mask", "--hard", 0)
    assert reasons(as_json(*LONG, "-g", 0, "--force", status=1)) == ["too-hot"]
    set_nvml(NVIDIA, "temperature", 50)
    assert reasons(as_json(*LONG, "-g", 0, "--force", "--max-temp", 40, status=3)) == ["max-temp"]
    assert listed("--no-opencl")[NVIDIA]["last_stress"]["reason"] == "too-hot"


@rig_of("rtx4090")
def test_a_counter_that_appears_late_still_counts():
    with running(*LONG) as process:
        under_way()
        for errors in (0, 5):
            set_nvml(NVIDIA, "ecc_uncorrected", errors)
            time.sleep(2)
        assert reasons(json.load(process.stdout)) == ["driver-errors"]


@rig_of("rtx4090", {"model": "rtx4090", "nvml": {"all": "block"}})
def test_a_hung_neighbour_does_not_stop_a_test():
    gputui("stress", "-g", 0, "--tests", "memory", "--duration", 1, GPUTUI_TIMEOUTS_DRIVER_START="8")


@rig_of("rtx4090", "fiji")
def test_stop_ends_only_the_runs_of_the_named_cards():
    for index in (0, 1):
        gputui(*LONG, "--detach", "-g", index)
    gputui("stress", "--stop", "-g", 1)
    assert [run.devices[0].id for run in runs.active()] == [NVIDIA]


@rig_of("rtx4090", "fiji")
def test_a_hard_mask_ends_the_test_of_that_card_alone():
    gputui(*LONG, "--detach")
    under_way()
    gputui("mask", "--hard", 0)
    eventually(lambda: runs.cards_under_test() == {AMD} and not workers())
    gputui("stress", "--stop")
    masked, other = as_json("stress", "--show", status=3)["devices"]
    assert "hard-masked" in masked["explanation"] and "it was stopped" in other["explanation"]


@rig_of("rtx4090")
def test_a_card_that_was_hard_masked_before_is_tested_by_force():
    gputui("mask", "--hard", 0)
    assert as_json("stress", "-g", 0, "--force", "--tests", "memory", "--duration", 1)["verdict"] == "pass"
