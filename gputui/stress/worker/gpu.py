"""Builds kernels for one OpenCL device, and keeps it busy with short launches.

The kernels count finished work-groups and errors in a buffer called the tally, which is checked after each batch.
"""

import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from gputui.base.text import count, join_and
from gputui.process import wire
from gputui.stress.messages import Flaws, Measured, Stage
from gputui.stress.record import MemoryFlaw
from gputui.stress.worker.faults import CardFaultError, UnsupportedError
from gputui.stress.worker.supervisor_link import SupervisorLink

KERNELS = Path(__file__).parent.parent / "kernels"
MAX_GROUP_SIZE = 256  # larger work-groups run out of registers
CELL_BYTES, CELLS_EACH, COUNTER_WORDS, KEPT_FLAWS, UNIT_WORDS = 16, 4, 512, 8, 16
TALLY = np.dtype(
    [
        ("finished", "u4", COUNTER_WORDS),
        ("wrong_results", "u4"),
        ("memory_errors", "u4"),
        ("bits", "u4", 32),
        ("wrong_units", "u4", UNIT_WORDS),
        ("flaws", "u4", (KEPT_FLAWS, 5)),
    ]
)
MAX_NAMED_UNITS = 4
BATCHES_IN_FLIGHT = 3
QUEUE_S = 0.09  # how much work is queued at any time, which also limits the length of a launch
MAX_GROWTH = 8
SAMPLE_S = 0.3
STALL_S = 1  # batches normally finish ten times as often, so a longer wait means that the card was not working
MIN_POLL_S, MAX_POLL_S = 0.0002, 0.004
Enqueue = Callable[[int], float]  # queues the given number of work-groups, and returns their bytes or operations


class Batch(NamedTuple):
    """Queued kernel launches, followed by a copy of their counters to the host. `done` is that copy's OpenCL event."""

    done: Any
    tally: Any
    groups_due: int
    queued_at: float
    size: int = 0
    amount: float = 0


def new_seed() -> Any:
    return np.uint32(random.getrandbits(32))


class Gpu:
    def __init__(self, device: Any, supervisor: SupervisorLink) -> None:
        self.device, self.supervisor = device, supervisor
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        self.group: int = min(MAX_GROUP_SIZE, 1 << device.max_work_group_size.bit_length() - 1)
        self.block_bytes = self.group * CELLS_EACH * CELL_BYTES
        self._tally = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, TALLY.itemsize)
        self._copies = deque(self.pinned(TALLY.itemsize * BATCHES_IN_FLIGHT).view(TALLY).reshape(-1, 1))
        self._sizes: dict[object, int] = {}
        self.clear_tally()

    def pinned(self, size_bytes: int) -> Any:
        """Return an array of pinned host memory.

        A copy to unpinned memory would block, and NVIDIA's driver spins on a CPU while it waits.
        """
        buffer = cl.Buffer(self.context, cl.mem_flags.ALLOC_HOST_PTR, size_bytes)
        flags = cl.map_flags.READ | cl.map_flags.WRITE
        return cl.enqueue_map_buffer(self.queue, buffer, flags, 0, size_bytes, np.uint8)[0]

    def build(self, files: Sequence[str], patch: Callable[[bytes], bytes] | None = None, **defines: object) -> Any:
        defines |= {"GROUP": self.group, "CELLS_EACH": CELLS_EACH, "COUNTER_WORDS": COUNTER_WORDS}
        defines |= {"KEPT_FLAWS": KEPT_FLAWS, "UNIT_WORDS": UNIT_WORDS}
        defines |= {"NAMES_UNITS": 1} if "cl_nv_compiler_options" in self.device.extensions else {}
        header = "".join(f"#define {name} {value}\n" for name, value in defines.items())
        source = header + "".join((KERNELS / f"{name}.cl").read_text() for name in ("common", *files))
        wire.send(Stage("building"))
        try:
            program = cl.Program(self.context, source).build(cache_dir=False)
            if patch:
                program = cl.Program(self.context, [self.device], [patch(program.binaries[0])]).build()
        except cl.Error as error:
            message = next((line for line in str(error).splitlines() if "error" in line), str(error))
            raise UnsupportedError(f"the driver cannot build the kernel ({message.strip()[:160]})") from None
        finally:
            wire.send(Stage("running"))
        return program

    def launch(self, kernel: Any, groups: int, *arguments: Any) -> None:
        for place, argument in enumerate((self._tally, *arguments)):
            kernel.set_arg(place, argument)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (groups * self.group,), (self.group,))
        self._groups_due += groups

    def finish(self) -> None:
        """Wait for all queued work, and raise CardFaultError if the kernels counted any errors."""
        _raise_on_errors(self._wait(self._end_batch()))

    def check(self) -> None:
        """Wait for all queued work and check it for errors, then tell the supervisor that the card has not hung."""
        self.finish()
        wire.send(Stage("running"))

    def prove(self, counter: str, work: Callable[[bool], None]) -> None:
        """Verify that a kernel's error detection works, by injecting an error.

        `work(False)` must count no error. `work(True)` injects one error, which the counter named `counter` must show.
        """
        work(False)
        self.check()
        work(True)
        tally = self._wait(self._end_batch())
        if not tally[counter]:
            raise CardFaultError(
                "wrong-results", "the card missed a deliberate error, so its results cannot be trusted"
            )
        tally[counter] -= 1
        _raise_on_errors(tally)
        self.clear_tally()

    def drive(self, measure: str, enqueue: Enqueue, keep_going: Callable[[], bool], variant: object = None) -> None:
        """Keep the card busy with `enqueue` while `keep_going()` is true, and report the rate as `measure`.

        Batches start at one work-group, and grow until QUEUE_S seconds of work are queued. The batch size is remembered
        for each pair of `measure` and `variant`. An empty `measure` reports working time but no rate.
        """
        key, pending = (measure, variant), deque[Batch]()
        amount = stalled_s = 0.0
        began_at = returned_at = time.perf_counter()  # on Windows, monotonic() moves in steps of 16 ms
        while (more := keep_going()) or pending:
            if more:
                size = self._sizes.setdefault(key, 1)
                pending.append(self._end_batch(size, time.perf_counter(), enqueue(size)))
                if len(pending) < BATCHES_IN_FLIGHT:
                    continue
            _raise_on_errors(self._wait(batch := pending.popleft()))
            now = time.perf_counter()
            # The time since a batch was queued is never less than its run time, so noise cannot make launches too long.
            growth = min(MAX_GROWTH, QUEUE_S / max(now - batch.queued_at, 1e-6))
            is_last = not (more or pending)
            if not is_last:  # the work may have run out before the last batch was full, so its time says nothing
                self._sizes[key] = max(self._sizes[key], int(batch.size * growth))
            amount += batch.amount
            stalled_s += now - returned_at - QUEUE_S if now - returned_at > STALL_S else 0
            returned_at = now
            if now - began_at >= SAMPLE_S or is_last:
                wire.send(Measured(measure, amount, now - began_at, stalled_s))
                amount, stalled_s, began_at = 0, 0, now

    def _end_batch(self, size: int = 0, queued_at: float | None = None, amount: float = 0) -> Batch:
        self._copies.rotate()
        done = cl.enqueue_copy(self.queue, self._copies[0], self._tally, is_blocking=False)
        self.queue.flush()
        return Batch(done, self._copies[0], self._groups_due, queued_at or time.perf_counter(), size, amount)

    def _wait(self, batch: Batch) -> Any:
        self.supervisor.check_alive()
        while (status := batch.done.command_execution_status) > cl.command_execution_status.COMPLETE:
            time.sleep(min(MAX_POLL_S, max(MIN_POLL_S, (time.perf_counter() - batch.queued_at) / 8)))
        if status == cl.status_code.OUT_OF_HOST_MEMORY:
            raise MemoryError
        if status < 0:
            raise CardFaultError("crashed", f"the driver ended a launch with {cl.status_code.to_string(status, '%d')}")
        tally = batch.tally.copy()[0]
        if missing := (batch.groups_due - int(tally["finished"].sum(dtype=np.uint64))) % 2**32:
            raise CardFaultError("no-work", f"the driver reported success, but {missing:,} work-groups never ran")
        return tally

    def clear_tally(self) -> None:
        cl.enqueue_copy(self.queue, self._tally, np.zeros(1, TALLY))
        self._groups_due = 0


def _raise_on_errors(tally: Any) -> None:
    if errors := int(tally["memory_errors"]):
        flaws = tuple(
            MemoryFlaw(high << 32 | low, expected, found, second_read)
            for low, high, expected, found, second_read in tally["flaws"][:errors].tolist()
        )
        first = "at {address:#x}, expected {expected:#010x}, found {found:#010x}, and {second_read:#010x} on rereading"
        explanation = f"memory gave back wrong data: {first.format(**vars(flaws[0]))}"
        raise CardFaultError("memory-errors", explanation, Flaws(errors, flaws, tuple(tally["bits"].tolist())))
    if errors := int(tally["wrong_results"]):
        units = tuple(np.flatnonzero(np.unpackbits(tally["wrong_units"].view("u1"), bitorder="little")).tolist())
        where = f" in {count(len(units), 'unit')}" if units[MAX_NAMED_UNITS:] else ""
        where = where or (f" in SM {join_and(map(str, units))}" if units else "")
        raise CardFaultError("wrong-results", f"its arithmetic gave wrong answers{where}", Flaws(errors, units=units))
