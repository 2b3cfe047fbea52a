"""Tests of how the dashboard limits its NVML queries."""

from types import SimpleNamespace

from support import Clock

from gputui.model.readings import Process, Readings
from gputui.sources.drivers import nvml_activity
from gputui.sources.drivers.nvml_card import CounterValue
from gputui.sources.drivers.nvml_processes import NvmlClients


class Card:
    def __init__(self):
        self.unsupported, self.hot_ns, self.asked = {"Samples"}, 0, []

    def ask(self, name, *_):
        self.asked.append(name)

    def counts(self, numbers, scope=0):
        self.asked += numbers
        return {number: CounterValue(self.hot_ns, 0) for number in numbers if number == 269}


def metered(monkeypatch):
    monkeypatch.setattr(nvml_activity.time, "monotonic", clock := Clock())
    meter = nvml_activity.ActivityMeter(card := Card())

    def read_next_second(**facts):
        clock.advance(1)
        card.hot_ns += 10**9 * ("thermal" in facts.get("throttle", ()))
        return meter.read(Readings(**facts), 0, "frugal", uses_counters=False).activity

    return card, read_next_second


def test_throttled_time_follows_a_change_at_once(monkeypatch):
    _, read_next_second = metered(monkeypatch)
    busy = {"utilization_percent": 99, "processes": (Process(1),), "driver_version": "580.1"}
    for throttle, percent in (((), 0), (("thermal",), 100), ((), 0)):
        assert [read_next_second(throttle=throttle, **busy).thermal_throttled_percent for _ in range(40)] == [None] + [
            percent
        ] * 39
    older = busy | {"driver_version": "575.51", "throttle": ("thermal",)}
    assert [read_next_second(**older).thermal_throttled_percent for _ in range(3)] == [None] * 3


def test_an_unused_card_is_not_queried_for_a_minute(monkeypatch):
    card, read_next_second = metered(monkeypatch)
    read_next_second(utilization_percent=0, memory_used_bytes=0)
    card.asked.clear()
    for _ in range(58):
        read_next_second(utilization_percent=0, memory_used_bytes=0)
    assert card.asked == []
    read_next_second(utilization_percent=0, memory_used_bytes=2**30)
    assert "EncoderUtilization" in card.asked


def test_graphics_processes_are_listed_again_only_when_unexplained_memory_changes():
    def asked_for_graphics(used_mib, compute_mib):
        card.asked.clear()
        card.compute = [SimpleNamespace(pid=7, usedGpuMemory=compute_mib << 20)]
        assert clients.read(used_mib << 20)[0].memory_bytes == compute_mib << 20
        return "GraphicsRunningProcesses" in card.asked

    class CardWithProcesses(Card):
        def ask(self, name, *_):
            super().ask(name)
            return self.compute if name == "ComputeRunningProcesses" else []

    clients = NvmlClients(card := CardWithProcesses())
    assert [asked_for_graphics(*sizes) for sizes in ((110, 100), (510, 500), (530, 500))] == [True, False, True]
