"""Snapshots of real cards."""

import shutil

import pytest
from support import captures, devices, rig_of

from gputui.sources import fdinfo, gpu_metrics, kfd, sysfs

# Edge temperature, its limit, load, watts and core MHz. An Intel card's load and watts need moving counters.
CARDS = {
    "amd-hd7870": (27, 120, None, None, 300),
    "amd-phoenix": (25, None, 0, 3.103, 800),
    "amd-r7-240": (52, 120, None, None, 400),
    "amd-rx580": (44, 94, 11, 41.045, 798),
    "amd-rx6600": (28, 100, 0, 3, 20),
    "amd-rx7600s": (53, 100, 0, 1, 0),
    "amd-rx7800xt": (24, 100, 2, 32, 2011),
    "amd-rx7900xtx": (53, 100, 3, 68, 31),
    "amd-rx9070": (48, 110, 25, 49, 900),
    "amd-strixpoint": (38, None, 3, 9.087, 848),
    "amd-vega56": (38, 85, 0, 8, 26),
    "intel-a380-i915": (55, None, None, None, 600),
    "intel-a380-xe": (56, None, None, None, 0),
    "intel-b580": (54, 100, None, None, 0),
    "intel-cometlake": (None, None, None, None, 300),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=rig_of({"capture": f"lact/{name}"})) for name in CARDS])
def test_a_real_cards_files(name):
    (row,) = devices("--no-opencl").values()
    keys = ("temperature_c", "temperature_limit_c", "utilization_percent", "power_w", "core_clock_mhz")
    assert tuple(row[key] for key in keys) == CARDS[name]
    assert (row["state"], row["problem"], row["throttle"]) == ("ok", None, [])


def test_every_captured_card_is_listed_above():
    assert {path.name for path in (captures() / "lact").iterdir() if path.is_dir()} == set(CARDS)


@pytest.mark.parametrize(("name", "nodes"), [("mi210-x8", 8), ("mi308", 32)])
def test_kfd_nodes_belong_to_eight_cards(name, nodes, tmp_path, monkeypatch):
    shutil.copytree(next((captures() / "rocm-kfd" / name).rglob("nodes")), tmp_path / "class/kfd/kfd/topology/nodes")
    monkeypatch.setattr(sysfs, "ROOT", str(tmp_path))
    assert (len(kfd.nodes()), len({node.address for node in kfd.nodes()})) == (nodes, 8)


@pytest.mark.parametrize(
    ("name", "memory_kib", "engine", "busy"),
    [("i915-dg2", 19848, "render", 371387589), ("xe-dgpu", 23992, "rcs", 28257900)],
)
def test_fdinfo(name, memory_kib, engine, busy):
    client = fdinfo.parse((captures() / "fdinfo" / name / "fdinfo.txt").read_text())
    assert (client.memory_bytes, client.busy[engine]) == (1024 * memory_kib, busy)


def test_gpu_metrics():
    apu, card = (
        gpu_metrics.parse(next((captures() / "gpu_metrics" / name).iterdir()).read_bytes()) for name in ("apu", "dgpu")
    )
    assert (apu["temperature_c"], apu["power_w"]) == (81.75, 18.844)
    assert gpu_metrics.throttle_reasons(apu["throttle"], None, None) == ["power"]
    assert [card[name] for name in ("temperature_c", "hotspot_c", "utilization_percent", "power_w")] == [36, 49, 64, 33]
