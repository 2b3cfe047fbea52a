"""gputui's readings of activity against known figures, and what they cost a job. It needs PyTorch, and a card with GPM.

python benchmarks/accuracy.py [load] [pcie] [energy] [speed] [profiler]
"""

import json
import os
import re
import subprocess
import sys
from statistics import mean, median

import pynvml as nvml
from ptycost import Program
from workloads import command, running

READINGS, JOB_S, ROUNDS = 12, 6, 2


def readings(counters):
    """Yield the first card's readings as they arrive. The first line is skipped because it has no averages."""
    arguments, env = ["gputui", "watch", "--count", str(READINGS + 1)], os.environ | {"GPUTUI_COUNTERS": counters}
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=env) as watcher:
        watcher.stdout.readline()
        yield from (json.loads(line)["devices"][0] for line in watcher.stdout)


def busy_percents():
    """Yield None, and then GPM's mean utilization since the previous value."""
    request = nvml.c_nvmlGpmMetricsGet_t(version=nvml.NVML_GPM_METRICS_GET_VERSION, numMetrics=1)
    request.metrics[0].metricId = nvml.NVML_GPM_METRIC_GRAPHICS_UTIL
    earlier = nvml.nvmlGpmSampleGet(CARD, nvml.nvmlGpmSampleAlloc())
    yield None
    while True:
        request.sample1 = earlier
        request.sample2 = earlier = nvml.nvmlGpmSampleGet(CARD, nvml.nvmlGpmSampleAlloc())
        yield nvml.nvmlGpmMetricsGet(request).metrics[0].value


def load():
    with running("torch.products_with_pauses"):
        for counters in ("on", "off"):
            _, *pairs = zip(readings(counters), busy_percents(), strict=False)
            gaps = [abs(card["utilization_percent"] - busy) for card, busy in pairs]
            print(f"load, counters {counters}: {mean(gaps):.1f} points from GPM on average, {max(gaps):.1f} at most")


def pcie():
    from workloads.with_torch import COPY_BYTES

    for name in ("torch.pinned_copies", "torch.pageable_copies"):
        with running(name, READINGS + 4) as job:
            pairs = list(zip(readings("on"), readings("off"), strict=True))
            copied = float(job.stdout.readline()) * COPY_BYTES
        for counters, cards in zip(("on", "off"), zip(*pairs, strict=True), strict=True):
            reported = mean(card["activity"]["pcie_rx_bytes_per_s"] for card in cards)
            print(f"PCIe in, {name}, counters {counters}: {reported / copied:.3f} of {copied / 1e9:.1f} GB/s")


def energy():
    before_mj = nvml.nvmlDeviceGetTotalEnergyConsumption(CARD)
    arguments = ["gputui", "run", "-g", "0", "--summary", "--", *command("torch.products", JOB_S)]
    summary = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    counted_j = (nvml.nvmlDeviceGetTotalEnergyConsumption(CARD) - before_mj) / 1000
    reported_j = int(re.search(r"\((\d+) J\)", summary)[1])
    print(f"a job's energy: {reported_j / counted_j:.3f} of the {counted_j:.0f} J that the driver counted")


def steps_per_s(name, *, beside_dashboard):
    with running(name, JOB_S) as job:
        if beside_dashboard:
            with Program(["gputui"]) as dashboard:
                dashboard.drain(JOB_S)
        return float(job.stdout.readline())


def speed(name="torch.transformer_in_bf16"):
    rounds = [[steps_per_s(name, beside_dashboard=flag) for flag in (False, True)] for _ in range(ROUNDS)]
    alone, beside = zip(*rounds, strict=True)
    ratio, spread = median(beside) / median(alone), max(alone) / min(alone) - 1
    print(f"{name} beside the dashboard: {ratio:.3f} of its speed alone, which varies by {spread:.1%}")


def profiler():
    steps_per_s("torch.products_under_a_profiler", beside_dashboard=True)
    print("PyTorch's profiler saw the kernels of every step beside the dashboard")


PARTS = {part.__name__: part for part in (load, pcie, energy, speed, profiler)}

if __name__ == "__main__":
    nvml.nvmlInit()
    CARD = nvml.nvmlDeviceGetHandleByIndex(0)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
