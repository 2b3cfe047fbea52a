"""The kinds of arithmetic. Each is a .cl file with `begin`, `advance` and `is_right`."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import pyopencl as cl

from gputui.stress.worker.faults import UnsupportedError
from gputui.stress.worker.gpu import Gpu

NVIDIA = 0x10DE
HOPPER = (9, 0)
CHAIN_FACTOR, CHAIN_OFFSET, CHAIN_STEPS = 1664525, 1013904223, 1024


class Engine(NamedTuple):
    name: str
    measure: str
    files: tuple[str, ...]
    defines: dict[str, object]
    work_a_step: int  # operations or bytes, for each work-item
    steps: int  # when it runs by itself
    mixed_steps: int = 0  # to each block of memory: the first guess at what draws most
    patch: Callable[[bytes], bytes] | None = None

    def build(self, gpu: Gpu, file: str, kernel: str, **defines: Any) -> Any:
        return cl.Kernel(gpu.build([*self.files, file], self.patch, **self.defines, **defines), kernel)


def _chain_defines() -> dict[str, object]:
    factor, offset = 1, 0
    for _ in range(CHAIN_STEPS):
        factor, offset = factor * CHAIN_FACTOR % 2**32, (offset * CHAIN_FACTOR + CHAIN_OFFSET) % 2**32
    numbers = {"FACTOR": CHAIN_FACTOR, "OFFSET": CHAIN_OFFSET, "JUMP_FACTOR": factor, "JUMP_OFFSET": offset}
    return {name: f"{number}u" for name, number in numbers.items()} | {"CHAINS": 8}


def _real(name: str, real: str, bits: int, rows: int, columns: int, steps: int) -> Engine:
    defines = {"REAL": real, "BITS": bits, "ROWS": rows, "COLUMNS": columns}
    return Engine(name.upper(), f"{name}_flop_per_s", ("real",), defines, 4 * rows * columns, steps, 32)


def _mma(depth: int) -> Engine:
    defines: dict[str, object] = {"DEPTH": depth, "ROWS": 2, "COLUMNS": 4}
    return Engine(f"mma.sync m16n8k{depth}", "tensor_flop_per_s", ("halves", "mma"), defines, 128 * depth, 1024, 4)


def _for_sm_90a(ptx: bytes) -> bytes:
    return re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx).replace(b"//sm_90a ", b"")


# One column: with more, NVIDIA's register banks collide, and a third of the speed is lost.
FP32 = _real("fp32", "float", 11, 16, 1, 1024)
FP64 = _real("fp64", "double", 22, 8, 1, 512)
INTEGER = Engine("integer", "integer_op_per_s", ("integer",), _chain_defines(), 3 * 8, CHAIN_STEPS)
LOCAL = Engine("local memory", "local_bytes_per_s", ("local",), {}, 32, 512)
WGMMA = Engine("wgmma m64n128k16", "tensor_flop_per_s", ("halves", "wgmma"), {}, 4096, 2048, patch=_for_sm_90a)


def tensor_engines(gpu: Gpu) -> list[Engine]:
    """Fastest first. Whether one builds has the last word."""
    if gpu.device.vendor_id != NVIDIA:
        raise UnsupportedError("only NVIDIA's tensor cores can be reached from OpenCL")
    with suppress(cl.Error):
        if (gpu.device.compute_capability_major_nv, gpu.device.compute_capability_minor_nv) == HOPPER:
            return [WGMMA, _mma(16)]
    return [_mma(16), _mma(8)]
