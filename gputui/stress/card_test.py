"""Runs one card's stress test, and judges the card from its sensors and the worker process's messages.

The clock and the worker launcher are passed in, so that unit tests can replace them.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from gputui.base import units
from gputui.base.errors import GputuiError
from gputui.base.text import printable
from gputui.model.device import Device
from gputui.model.xids import FELL_OFF_THE_BUS
from gputui.process.child import Child
from gputui.process.starvation import MAX_STARVATION_S, TOO_BUSY
from gputui.store.config import Settings
from gputui.stress import blame
from gputui.stress.heat import HeatGuard
from gputui.stress.messages import (
    Absent,
    DeviceFound,
    Ended,
    Hello,
    Measured,
    MemoryCovered,
    PartialRate,
    Remark,
    RunningTest,
    Stage,
    Tick,
    UnprovedKernel,
)
from gputui.stress.record import MEASURES, CardRun, Run, StopReason, TestStatus
from gputui.stress.sensor_log import SensorLog
from gputui.stress.speed import Conditions, RateSample, Speeds
from gputui.stress.worker_launcher import WorkerLauncher

HOST_BUSY_PERCENT = 80
MAX_REPORT_GAP_S = 0.4  # a worker whose card is working reports more often than this
MAX_PAUSE_S = 60
TOLERATED_STALL_S = 5  # or half of the run, if that is longer


class CardTest:
    def __init__(
        self,
        run: Run,
        record: CardRun,
        card: Device,
        launcher: WorkerLauncher,
        settings: Settings,
        now: Callable[[], float],
    ) -> None:
        self._run, self.record, self.card, self._settings = run, record, card, settings
        self._launcher, self._now = launcher, now
        self._heat, self._sensors = HeatGuard(card, run.max_temp_c), SensorLog(record, settings.check_replays)
        self.speeds = Speeds()
        self.worker: Child | None = None
        self.stage: Literal["starting", "opening", "building", "running", "ready"] = "starting"
        self._totals: dict[tuple[str, str], Counter[str]] = {}
        self._worker_pid: int | None = None
        self._found: DeviceFound | None = None
        self._unproved_engine: str | None = None
        self._host_busy = self._has_worked = self._was_silent_through_reset = self._was_just_paused = False
        self._received_at, self._stalled_s, self._paused_s = now(), 0.0, 0.0
        self._began_at: float | None = None
        self._unreadable_since: float | None = None
        self._pending_stop: StopReason | None = None  # the worker's result; the next reading may override it
        self._no_driver_stop = StopReason("no-opencl", "no OpenCL driver offers it; `gputui doctor` says why")
        if mode := card.has("compute-mode"):
            self.conclude(StopReason("compute-mode", mode.detail))
        else:
            self._start_worker()

    @property
    def is_over(self) -> bool:
        return self.worker is None and self._pending_stop is None

    def _start_worker(self) -> None:
        self._end_worker()
        self.stage, self._received_at, self._worker_pid = "starting", self._now(), None
        try:
            self.worker = self._launcher.next_worker(tuple(self.record.tests), self._run)
            self._pending_stop = None if self.worker else self._no_driver_stop
        except GputuiError as error:
            self._pending_stop = StopReason("host", str(error))

    def _end_worker(self) -> None:
        if self.worker:
            self.worker.kill()
        self.worker = None

    def _circumstances(self) -> blame.Circumstances:
        return blame.Circumstances(self.stage == "building", self._has_worked, self._launcher.tight_limit())

    def _worker_stopped(self, stop: StopReason) -> None:
        """Keep why the worker stopped for the next sensor reading to judge.

        If the worker never found the card, start another worker under the next OpenCL driver instead.
        """
        self._end_worker()
        if self._was_silent_through_reset and stop.reason in ("crashed", "no-work"):
            stop = StopReason("hung", f"it stopped answering, and its driver reset it: {stop.explanation}")
        if self.stage != "starting":
            self._pending_stop = stop
            return
        if driver := self._launcher.serving_driver:
            # With other cards in view, the driver may have hung on one of those.
            reason = "no-opencl" if stop.is_failure and not self._launcher.is_isolated else stop.reason
            self._no_driver_stop = StopReason(reason, f"{stop.explanation}, while {driver} was starting")
        elif stop.reason == "host":
            self._no_driver_stop = stop
        self._start_worker()

    def receive(self, message: object) -> None:
        """Handle one message from the worker. None means that the worker has exited."""
        assert self.worker
        record, worker = self.record, self.worker
        self._received_at = self._now()
        match message:
            case None:
                exit_facts = worker.status or 0, worker.fatal_signal, worker.exit_summary
                self._worker_stopped(blame.explain_exit(*exit_facts, self._circumstances()))
            case Measured():
                self._record_sample(message)
            case PartialRate(measure, amount, seconds):
                self._add_to_rate(measure, amount, seconds)
            case UnprovedKernel(engine):
                self._unproved_engine = engine
            case Stage(stage):
                if self.stage == "building":
                    worker.output.clear()  # keeps compiler warnings out of the explanation of a later crash
                self.stage, self._has_worked = stage, self._has_worked or stage == "ready"
            case Hello(pid):
                self._worker_pid = pid
            case DeviceFound(platform):
                self._found, record.platform, self.stage = message, platform, "opening"
                record.compute_units = message.compute_units
            case Absent():
                self._start_worker()
            case RunningTest(test):
                self._mark_test("passed")
                record.test = test
                if record.tests[test].status != "skipped":
                    record.tests[test].status = "running"
            case Remark(text, skips, left_out) if record.test:
                record.tests[record.test].remark, record.tests[record.test].left_out = text, list(left_out)
                if skips:
                    self._mark_test("skipped")
            case MemoryCovered(size_bytes):
                record.memory_tested_bytes = size_bytes
            case Ended(stop, flaws):
                record.errors, record.wrong_units = flaws.errors, list(flaws.units)
                record.memory_errors, record.bit_errors = list(flaws.memory_errors), list(flaws.bit_errors)
                self._worker_stopped(blame.excuse_resource_limit(stop, self._circumstances()))

    def _mark_test(self, status: TestStatus) -> None:
        if self.record.test and self.record.tests[self.record.test].status == "running":
            self.record.tests[self.record.test].status = status

    def _record_sample(self, sample: Measured) -> None:
        record, card, (measure, amount, seconds, stalled_s) = self.record, self.card, sample
        self._has_worked, self._was_silent_through_reset = True, False
        was_paused, self._was_just_paused = self._was_just_paused, False  # a pause excuses only the sample that it hit
        self._stalled_s += stalled_s
        record.worked_s = round((record.worked_s or 0) + seconds - stalled_s, 3)
        if measure not in MEASURES or not seconds or not record.test:
            return
        record.measure = measure
        self._add_to_rate(measure, amount, seconds)
        disturbance = blame.describe_disturbance(card, self._worker_pid, was_paused=was_paused)
        conditions = Conditions.of(card, was_disturbed=bool(disturbance), is_proved=not self._unproved_engine)
        excuse = disturbance or blame.describe_throttling(card)
        self.speeds.add(
            RateSample(self._now(), seconds, amount / seconds, excuse, self._host_busy, measure, conditions)
        )

    def _add_to_rate(self, measure: str, amount: float, seconds: float) -> None:
        """Add a sample to the current test's mean rate.

        The first sample is slow, because kernel launches start small. The second sample therefore replaces the first,
        if it lasts at least half as long.
        """
        if seconds > 0 and (test := self.record.test):
            totals = self._totals.setdefault((test, measure), Counter())
            if totals["samples"] == 1 and seconds >= totals["seconds"] / 2:
                totals.subtract({"amount": totals["amount"], "seconds": totals["seconds"]})
            totals.update({"amount": amount, "seconds": seconds, "samples": 1})
            self.record.tests[test].rates[measure] = round(totals["amount"] / totals["seconds"])

    def observe(self, card: Device, host_cpu_percent: float | None) -> None:
        """Process a new sensor reading, and end the test if the card or its worker has stopped or failed.

        A fault in the readings takes priority over the worker's result, because a lost card also crashes its worker.
        """
        self._host_busy = (host_cpu_percent or 0) >= HOST_BUSY_PERCENT
        damage = self._sensors.record_errors(card.errors)
        if card.state in ("lost", "no-driver") or FELL_OFF_THE_BUS in self.record.xids:
            self.conclude(StopReason("lost", f"the card was lost ({card.problem or 'it fell off the bus'})"))
            return
        is_newly_masked = card.hard_masked and not self.card.hard_masked  # an older mask was overridden by --force
        masked = StopReason("interrupted", "the card was hard-masked") if is_newly_masked else None
        self.card = card
        self._sensors.record_readings(card)
        if self._began_at:
            self.record.progress_percent = round(
                min(99, 100 * (self._now() - self._began_at) / self._run.duration_s), 1
            )
        heat = self._stop_for_heat(card)
        self.record.temperature_limit_c = self._heat.limit_c or self.record.temperature_limit_c
        stops = list(
            filter(None, [self._pending_stop if self.record.errors else None, damage, heat, self._pending_stop, masked])
        )
        if stops:
            self.conclude(next((stop for stop in stops if stop.is_failure), stops[0]))
        elif self.stage != "ready":
            self._check_silence()

    def _stop_for_heat(self, card: Device) -> StopReason | None:
        """Return why the card's stress test must stop (overheating or an unreadable temperature), or None.

        An unreadable sensor is tolerated while the worker is silent, since a silent worker adds no load. A Radeon's
        sensors fail while the driver resets the card after a hang, and that should be reported as a hang.
        """
        stop = self._heat.reason_to_stop(card)
        self._unreadable_since = (self._unreadable_since or self._now()) if self._heat.has_missed_reading else None
        is_silent = self._unreadable_since is not None and self._received_at < self._unreadable_since + MAX_REPORT_GAP_S
        if stop and stop.reason == "sensor-lost" and is_silent and self.worker and self._began_at:
            self._was_silent_through_reset = True
            return None
        return stop

    def _check_silence(self) -> None:
        """Stop a worker that has been silent too long. A pause, or a wait for a CPU or a disk, is not a hang."""
        assert self.worker
        silent_s = self._now() - self._received_at
        timeout_s = self._settings.worker_silence_s if self.stage == "running" else self._settings.driver_start_s
        if silent_s > 1 and self._worker_pid and self._launcher.is_paused(self._worker_pid):
            self._received_at, self._paused_s, self._was_just_paused = self._now(), self._paused_s + silent_s, True
            if self._paused_s > MAX_PAUSE_S:
                self.conclude(StopReason("host", f"the test process was paused for over {MAX_PAUSE_S} s"))
        elif silent_s - self.worker.starved_s(silent_s) > timeout_s:
            self._worker_stopped(blame.explain_silence(silent_s, self._circumstances()))
        elif silent_s > timeout_s + MAX_STARVATION_S:
            self.conclude(StopReason("host", f"{TOO_BUSY}: the test process waited for over {MAX_STARVATION_S} s"))

    def send_tick(self, go_at: float | None) -> None:
        """Send the worker the card's latest readings. If the worker is ready, also send when to start the load."""
        if go_at and self.stage == "ready":
            self.stage = "running"
            self._received_at = self._began_at = self._now()
        if self.worker:
            card = self.card
            self.worker.send(
                Tick(go_at if self._began_at else None, card.power_w, card.power_limit_w, card.memory_free_bytes)
            )

    def interrupt(self, stop: StopReason) -> None:
        """End the test early. If the worker has already reported a result, that result is used instead of `stop`."""
        self.conclude(self._pending_stop or stop)

    def conclude(self, stop: StopReason) -> None:
        """Kill the worker and record why the test ended. If `stop` has no reason, `judge` gives the verdict later."""
        self._end_worker()
        record, self._pending_stop = self.record, None
        stop = blame.excuse_unproved_kernel(
            stop, self._unproved_engine, has_damage="ecc_uncorrected" in record.counter_growth
        )
        record.steady = self.speeds.steady()
        record.remarks += self._sensors.remarks()
        if stop.reason is None:
            self._mark_test("passed")
            record.progress_percent = 100
            return
        self._decide(
            stop._replace(explanation=f"{stop.explanation}, in the {record.test} test") if record.test else stop
        )
        self._mark_test("failed" if stop.is_failure else "stopped")

    def _decide(self, stop: StopReason) -> None:
        record = self.record
        record.verdict = "fail" if stop.is_failure else "inconclusive"
        record.reason, record.explanation = stop.reason, printable(stop.explanation)

    def judge(self, others: Sequence["CardTest"]) -> None:
        """Give a verdict to a card that finished without errors, based on its speed and on how much was tested.

        Call this after every card has finished, because the speed is compared with other cards of the same model.
        """
        record, card = self.record, self.card
        if record.verdict:
            return
        peers = [o.speeds for o in others if o is not self and (o.card.pci_id, o.card.name) == (card.pci_id, card.name)]
        slowness = (
            (self.speeds.compare_with_peers(peers) or self.speeds.compare_with_own_start()) if card.is_card else None
        )
        if slowness and not slowness.excuse and self._run.purpose == "stress":
            record.test = next(name for name, test in record.tests.items() if slowness.measure in test.rates)
            record.tests[record.test].status = "failed"
            self._decide(StopReason("slow", slowness.explanation))
            return
        if slowness:
            record.remarks.append(slowness.explanation + (f", but {slowness.excuse}" if slowness.excuse else ""))
        if shortfall := self._check_completeness():
            self._decide(shortfall)
            return
        facts = [f"every result was right for {self._describe_work_time()}"]
        if record.memory_tested_bytes:
            facts.append(f"{units.size(record.memory_tested_bytes)} of memory tested")
        if record.peak_temperature_c is not None:
            facts.append(f"at most {record.peak_temperature_c:.0f}°C")
        record.verdict, record.explanation = "pass", ", ".join(facts)

    def _describe_work_time(self) -> str:
        worked_s = self.record.worked_s or 0
        return f"{worked_s:.1f}s" if worked_s < 10 else units.duration(worked_s)

    def _check_completeness(self) -> StopReason | None:
        """Return a reason not to pass the card if it worked too briefly or too little memory was tested."""
        record, run = self.record, self._run
        if max(self._stalled_s, self._paused_s) > max(TOLERATED_STALL_S, run.duration_s / 2):
            return StopReason(
                "host", f"the test process was held up, and the card worked for only {self._describe_work_time()}"
            )
        covering = record.tests.keys() & {"memory", "patterns"}
        if not covering or run.purpose != "stress" or self._found is None:
            return None
        if stop := blame.check_memory_coverage(self.card, self._found, record.memory_tested_bytes):
            for name in covering:
                record.tests[name].status = "stopped"
        return stop
