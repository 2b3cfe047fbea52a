"""Tests of the reason that is given for a job's death. The messages follow the wording of each library."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import card

from gputui.jobs import deaths, reason
from gputui.jobs.deaths import Evidence
from gputui.model.readings import Process

GIB, ABORTED, KILLED = 2**30, 134, 137
TORCH_LACK = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 GiB. GPU 0 has a total capacity of 79 GiB"
)
TORCHRUN = (
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\ntrain.py FAILED\n----\n  rank : 1"
)
TRAINING = "".join(f"step {step}\n" for step in range(30))


def raised(text, prefix=""):
    lines = [
        "Traceback (most recent call last):",
        '  File "train.py", line 9, in <module>',
        "    step()",
        *text.split("\n"),
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def explained(log, status=1, **evidence):
    return deaths.explain(Evidence(status, log.splitlines(), **evidence))


@pytest.mark.parametrize(
    ("log", "status", "asked"),
    [
        (raised(TORCH_LACK), 1, "20.0 GiB"),
        (" 12%|##   | 3/25 [00:01<00:09]" + raised(TORCH_LACK), 1, "20.0 GiB"),
        (
            raised("RuntimeError: HIP out of memory. Tried to allocate 512.00 MiB (GPU 0; 15.98 GiB total)"),
            1,
            "512 MiB",
        ),
        (raised("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), 1, None),
        (
            raised("cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 2,147,483,648 bytes (so far: 0)."),
            1,
            "2.0 GiB",
        ),
        (
            raised(
                "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4.00GiB.\n"
                + TRAINING
            ),
            1,
            "4.0 GiB",
        ),
        (
            raised("ResourceExhaustedError: Graph execution error:\n\nOOM when allocating tensor on /device:GPU:0"),
            1,
            None,
        ),
        (
            "alloc_buffer: allocating 8192.00 MiB on device 0: cudaMalloc failed: out of memory\nmain: no model",
            1,
            "8.0 GiB",
        ),
        (
            "CUDA error: out of memory\n  current device: 0\nggml-cuda.cu:75: CUDA error\n"
            + "#1 0x7f in ggml_abort ()\n" * 40,
            ABORTED,
            None,
        ),
        ("main.cpp:40: hipErrorOutOfMemory", 2, None),
        (
            raised(TORCH_LACK, "[rank1]: ")
            + raised("RuntimeError: Connection reset by peer", "[rank0]: ")
            + raised(TORCHRUN),
            1,
            "20.0 GiB",
        ),
        (
            raised(TORCH_LACK)
            + "\nThe above exception was the direct cause of the following exception:\n\n"
            + raised("StepError: 4"),
            1,
            "20.0 GiB",
        ),
        (raised(TORCH_LACK, "    | ") + "    +------------------------------------", 1, "20.0 GiB"),
    ],
)
def test_a_lack_of_gpu_memory_is_recognised_with_the_size_that_was_asked_for(log, status, asked):
    assert explained(log, status) == (
        "gpu-out-of-memory",
        "out of GPU memory" + (f": it asked for {asked}" if asked else ""),
    )


@pytest.mark.parametrize(
    ("log", "status", "code", "words"),
    [
        (
            raised("torch.AcceleratorError: CUDA error: device-side assert triggered\nFor debugging, pass a flag"),
            1,
            "gpu-error",
            "assert",
        ),
        (
            "Memory access fault by GPU node-1 (Agent handle: 0x55) on address 0x7f. Reason: Page not present",
            ABORTED,
            "gpu-error",
            "fault",
        ),
        (
            "terminate called after throwing\n  what():  CUDA error: an illegal memory access was encountered",
            ABORTED,
            "gpu-error",
            "illegal",
        ),
        (raised("RuntimeError: CUDA error: uncorrectable ECC error encountered"), 1, "card-fault", "ECC"),
        (
            raised("RuntimeError: CUDA error: no kernel image is available for execution"),
            1,
            "exception",
            "no kernel image",
        ),
        (raised("MemoryError"), 1, "host-out-of-memory", "MemoryError"),
        (raised("ValueError: lower --batch to avoid CUDA out of memory. Sorry"), 1, "exception", "ValueError: lower"),
        (raised(TORCH_LACK) + "retrying\n" + raised("KeyError: 'loss'"), 1, "exception", "KeyError: 'loss'"),
        (raised("ValueError: bad", "[rank1]: ") + raised(TORCHRUN), 1, "exception", "ValueError: bad"),
        ('  File "train.py", line 3\n    x = (\n        ^\nSyntaxError: never closed', 1, "exception", "SyntaxError"),
        (raised(TORCHRUN + "\n  traceback : Signal 11 (SIGSEGV) received by PID 7"), 1, "signal", "SIGSEGV"),
        (raised(TORCH_LACK) + TRAINING, 1, "exit", "status 1"),
        (raised("KeyError: 1") + "Exception ignored in: __del__\n" + raised("OSError"), 1, "exception", "KeyError"),
        ("Exception in thread Thread-1:\n" + raised("OSError") + "loss is NaN", 1, "exit", "status 1"),
        (raised("ImportError: \n\nInstall einops"), 1, "exception", "ImportError: Install einops"),
        (raised("RuntimeError: Error(s) in loading Net:\n\tMissing key(s): fc"), 1, "exception", "Net: Missing key(s)"),
        ("", 156, "exit", "status 156"),
        (raised(TORCH_LACK) + "[INFO] step\n" * 30, 139, "signal", "SIGSEGV"),
        (raised("JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory") + TRAINING * 9, 1, "exit", "status 1"),
        (raised(TORCH_LACK) + TRAINING + raised("KeyError: 1") + raised(TORCHRUN), 1, "exception", "KeyError"),
        (raised(TORCH_LACK) + "retrying\nno data\n", 3, "exit", "status 3"),
        ("skipped: CUDA out of memory. Tried to allocate 2.00 GiB\nstep 1\nstep 2", 1, "exit", "status 1"),
        (raised(TORCH_LACK), KILLED, "signal", "killed by SIGKILL"),
        (raised("ValueError: caught"), 139, "signal", "SIGSEGV (segmentation fault)"),
    ],
)
def test_only_the_final_error_is_the_reason(log, status, code, words):
    found = explained(log, status)
    assert found.code == code and words in found.message


@pytest.mark.parametrize(
    ("log", "status", "evidence", "start"),
    [
        ("", KILLED, {}, "killed by SIGKILL"),
        ("", KILLED, {"pids": [7], "killed_pids": [7], "since_kill_s": 40}, "out of RAM: the kernel killed PID 7"),
        (
            "bash: line 1: 8 Killed  python",
            KILLED,
            {"pids": [7], "killed_pids": [8]},
            "out of RAM: the kernel killed PID 8",
        ),
        ("", KILLED, {"since_kill_s": 1}, "probably out of RAM"),
        ("", KILLED, {"pids": [7], "killed_pids": [9], "since_kill_s": 600}, "killed by SIGKILL"),
        (
            raised("RuntimeError: worker (pid 8) is killed by signal: Killed."),
            1,
            {"since_kill_s": 1},
            "probably out of RAM",
        ),
        (raised("ValueError: 8"), 1, {"killed_pids": [8], "since_kill_s": 1}, "ValueError"),
    ],
)
def test_ram_is_blamed_only_on_the_kernels_evidence(log, status, evidence, start):
    assert explained(log, status, **evidence).message.startswith(start)


def test_the_other_processes_on_the_card_are_named_and_an_unknown_is_not_called_empty():
    def message(**facts):
        cards = [card(memory_total_bytes=80 * GIB, **{"processes_readable": True} | facts)]
        return explained(raised(TORCH_LACK), read_cards=lambda: cards).message.partition("; ")[2]

    neighbour = Process(41, "python", "alice", 60 * GIB)
    assert (
        message(processes=(neighbour,), memory_used_bytes=60 * GIB)
        == "GPU 0 also had PID 41 (alice, python) with 60.0 GiB"
    )
    assert message(memory_used_bytes=0).startswith("no other process")
    assert message(memory_used_bytes=60 * GIB) == message(processes_readable=False) == ""


PIECES = [
    *raised(TORCH_LACK).splitlines(),
    *TORCHRUN.splitlines(),
    "what():",
    "Signal 9 (SIGWHAT)",
    "allocating 9,,, bytes",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(), max_size=12), st.integers(1, 255))
def test_any_log_gives_a_short_reason(lines, status):
    found = deaths.explain(Evidence(status, lines))
    assert 0 < len(found.message) < 400 and found.code in (*reason.LABELS, "exit")
