"""Finds the error that ended a program, in the last lines of its output.

A program may print an error, recover from it and fail later for another cause. So an error counts only if little
ordinary output follows it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

Kind = Literal["gpu-out-of-memory", "host-out-of-memory", "card-fault", "gpu-error", "exception"]
MAX_LINE_LENGTH, MAX_TEXT_LENGTH = 2000, 300
MAX_LINES, MAX_EXCEPTIONS = 2000, 50
# How many lines of ordinary output may follow each kind of error.
MAX_AFTER_EXCEPTION, MAX_AFTER_LONG_MESSAGE, MAX_AFTER_NATIVE_ERROR, MAX_AFTER_PRINTED_ERROR = 12, 100, 10, 1

# What launchers and exception groups put before each line.
PREFIX = re.compile(
    r"^(?:\[(?:rank|default)\d+\]: ?|\((?:Worker|Engine|APIServer|Vllm)[^)]*\) (?:ERROR [^\]]*\] )?| +\| )+"
)
LOG_PREFIX = re.compile(r"^\s*what\(\):|^.{0,150}?(?:\.cc:\d+\]|aborting with error :)")
FRAME = re.compile(r'  File ".*", line \d+')
EXCEPTION = re.compile(r"(?:[\w.]+\.<locals>\.)?(?:\w+\.)*(?P<type>[A-Za-z_]\w*)(?::(?P<message>(?: .*)?))?")
# These exceptions say only that another process failed. Its own error is printed before them.
WRAPPER = re.compile(r"ChildFailedError|ProcessExitedException|RuntimeError: Engine core initialization failed")
SURVIVED = re.compile(r"Exception (?:ignored|in thread)")  # Python prints these tracebacks, and goes on
DIRECT_CAUSE = "The above exception was the direct cause"
# Backtraces, warnings and hints follow a fatal error, and are no sign that the program went on.
NOT_ORDINARY = re.compile(
    r"$|\s|(?:frame )?#\d|[-=+*]{4}|/|0x|\[?[WEF]\d{3,4} |\d{4}-\d\d-\d\d \S+ [WEF] |wandb:|gputui:|Aborted"
    r"|\[(?:New LWP|Thread|Inferior)|.*torch\.distributed\.elastic|.*[Ww]arning:"
    r"|.*(?:[Dd]ebuginfod|libthread_db)|\d+ +in "  # llama.cpp runs gdb on itself
)

CUDA_ERROR = r"(?:(?:CUDA|HIP|ROCm|Cuda) (?:runtime )?(?:error|failure)\b|Triton Error \[\w+\]).{0,40}?"
PATTERNS: dict[Kind, str] = {
    "card-fault": rf"{CUDA_ERROR}uncorrectable (?:ECC|NVLink) error|(?:CUDA_ERROR_|cudaError|hipError)"
    r"(?:ECC|NVLINK|Nvlink)_?(?:UNCORRECTABLE|Uncorrectable|NotCorrectable)|GPU is lost|has fallen off the bus",
    "gpu-out-of-memory": rf"{CUDA_ERROR}out of memory|(?:cuda|hip)Malloc\w* failed: out of memory"
    r"|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|hipErrorOutOfMemory|(?:CU|HIP)(?:BLAS|DNN|SOLVER|SPARSE)"
    r"_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED|ErrorOutOfDeviceMemory|ggml_vulkan: Device memory allocation of size"
    r"|RESOURCE_EXHAUSTED: (?:Out of memory|Failed to allocate|Error (?:loading program|allocating device))"
    r"|OOM when allocating tensor.*(?:device:GPU|GPU_\d+_bfc)|Dst tensor is not initialized"
    r"|CL_MEM_OBJECT_ALLOCATION_FAILURE|Free memory on device .* on startup is less than desired",
    "gpu-error": rf"{CUDA_ERROR}(?:an illegal (?:memory access|instruction)|device-side assert|misaligned address"
    r"|unspecified launch failure|the launch timed out|invalid program counter|hardware stack error"
    r"|invalid configuration argument|too many resources requested)"
    r"|CUDA_ERROR_(?:ILLEGAL_ADDRESS|ILLEGAL_INSTRUCTION|MISALIGNED_ADDRESS|LAUNCH_FAILED|ASSERT)"
    r"|(?:cuda|hip)Error(?:IllegalAddress|IllegalInstruction|MisalignedAddress|LaunchFailure|Assert)"
    r"|Memory access fault by GPU node|HSA_STATUS_ERROR_(?:MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|EXCEPTION)"
    r"|an illegal memory access was encountered",
    "host-out-of-memory": r"DefaultCPUAllocator: (?:can't allocate|not enough) memory|std::bad_alloc"
    r"|^(?:_Array)?MemoryError\b|OOM when allocating tensor.*device:CPU|unable to allocate CPU buffer",
}
# Programs often catch these and print them, so outside a traceback they count only as the very last words.
LIBRARY_OUT_OF_MEMORY = re.compile(
    r"(?:^|: +)(?:(?:CUDA|HIP|XPU|MPS backend) out of memory(?:\.| \(| on device)"
    r"|Out of memory allocating [\d,]+ bytes)"
)
SIZE = re.compile(
    r"(?:[Tt]r(?:ied|ying) to allocate|allocating|allocate request for|allocation of size) "
    r"(?P<number>\d[\d,]{0,24}(?:\.\d{1,6})?) ?(?P<unit>[KMGT]iB|bytes|B\b|failed)"
)
UNIT_BYTES = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}


class LastError(NamedTuple):
    kind: Kind
    text: str  # the error's own words, as one line
    asked_bytes: int | None = None


class _Exception(NamedTuple):
    start: int  # the index of its first line, which has its type
    end: int
    title: str  # such as "ValueError: bad shape"


def _exceptions(lines: Sequence[str]) -> Iterator[_Exception]:
    """Yield the exception at the end of each Python traceback. Each extends to the next traceback."""
    starts, is_in_frames, is_survived = [], False, False
    for at, line in enumerate(lines):
        if line.endswith("Traceback (most recent call last):"):
            is_survived = at > 0 and bool(SURVIVED.match(lines[at - 1]))
        if is_in_frames and not is_survived and (match := EXCEPTION.fullmatch(line.rstrip())):
            starts.append((at, match))
        is_in_frames = bool(FRAME.match(line)) or (is_in_frames and line.startswith(" "))
    for (start, match), (end, _) in zip(starts, [*starts[1:], (len(lines), None)], strict=False):
        own = [] if match["message"] is None else [match["message"], *lines[start + 1 : end][:3]]
        texts = [line.strip() for line in own if line.strip()]
        is_introduction = bool(texts) and texts[0].endswith(":")  # the cause is then on the next line
        message = " ".join(texts[: 2 if is_introduction else 1])
        yield _Exception(start, end, f"{match['type']}: {message}" if message else match["type"])


def _ordinary_count(lines: Sequence[str]) -> int:
    return sum(not NOT_ORDINARY.match(line) for line in lines)


def _asked_bytes(lines: Sequence[str]) -> int | None:
    for match in filter(None, map(SIZE.search, lines)):
        return round(float(match["number"].replace(",", "")) * UNIT_BYTES.get(match["unit"], 1))
    return None


def _kind(line: str) -> Kind | None:
    return next((kind for kind, pattern in PATTERNS.items() if re.search(pattern, line)), None)


def _from_exception(exception: _Exception, lines: Sequence[str]) -> LastError:
    title, own = exception.title, [exception.title, *lines[exception.start + 1 : exception.end]]
    kind = "gpu-out-of-memory" if LIBRARY_OUT_OF_MEMORY.search(title) else _kind(title)
    # TensorFlow's and JAX's messages have many lines, and the cause may be on any of them.
    if not kind and re.match(r"ResourceExhaustedError|InternalError|(?:Xla|Jax)RuntimeError|DistBackendError", title):
        kind, title = next(((found, line) for line in own if (found := _kind(line))), (None, title))
    if not kind and title.startswith("ResourceExhaustedError") and re.search("allocate memory|OOM", " ".join(own)):
        kind = "gpu-out-of-memory" if any(re.search(r"device:GPU|GPU_\d+_bfc", line) for line in lines) else None
    if kind == "gpu-out-of-memory":
        return LastError(kind, title.strip(), _asked_bytes(own) or _asked_bytes(lines[: exception.start][::-1]))
    return LastError(kind or "exception", title.strip())


def _is_final(exception: _Exception, lines: Sequence[str], status: int) -> bool:
    """Return whether so little follows the exception, up to the next one, that the program cannot have gone on."""
    is_long = re.match(r"ResourceExhaustedError|(?:Xla|Jax)RuntimeError", exception.title)
    # Python exits with 1 after an uncaught exception. With another status, the program may have caught it.
    max_after = MAX_AFTER_PRINTED_ERROR if status != 1 else MAX_AFTER_LONG_MESSAGE if is_long else MAX_AFTER_EXCEPTION
    return _ordinary_count(lines[exception.start + 1 : exception.end]) <= max_after


def _last_exception(lines: Sequence[str], status: int) -> LastError | None:
    recent = list(_exceptions(lines))[-MAX_EXCEPTIONS:]
    if not (exceptions := list(takewhile(lambda one: _is_final(one, lines, status), reversed(recent)))[::-1]):
        return None
    last, error = exceptions[-1], _from_exception(exceptions[-1], lines)
    if WRAPPER.match(last.title):
        # When one rank dies, the others soon fail too, with errors that say less.
        errors = [_from_exception(one, lines) for one in exceptions if not WRAPPER.match(one.title)]
        native = _native_error(lines[: last.start])
        specific = (one for one in (*errors, native) if one and one.kind != "exception")
        return next(specific, errors[0] if errors else None)
    if error.kind == "exception" and exceptions[1:]:
        cause = _from_exception(earlier := exceptions[-2], lines)
        if cause.kind != "exception" and any(DIRECT_CAUSE in line for line in lines[earlier.start : last.start]):
            error = cause
    return error


def _native_error(lines: Sequence[str]) -> LastError | None:
    """Return the last error that a program printed itself, such as llama.cpp or a C++ exception handler."""
    after = 0
    for at in range(len(lines) - 1, -1, -1):
        line = lines[at]
        is_final = after <= MAX_AFTER_PRINTED_ERROR or "what():" in line
        if kind := "gpu-out-of-memory" if is_final and LIBRARY_OUT_OF_MEMORY.search(line) else _kind(line):
            asked_bytes = _asked_bytes(lines[max(0, at - 3) : at + 1][::-1]) if kind == "gpu-out-of-memory" else None
            return LastError(kind, LOG_PREFIX.sub("", line).strip(), asked_bytes)
        if message := line.partition("what():")[2].strip():
            return LastError("exception", message)
        if (after := after + _ordinary_count([line])) > MAX_AFTER_NATIVE_ERROR:
            break
    return None


def find(output: Sequence[str], status: int) -> LastError | None:
    """Return the error that ended a program with this exit status, or None if its output does not show one."""
    lines = [PREFIX.sub("", line[:MAX_LINE_LENGTH]) for line in output[-MAX_LINES:]]
    if not (error := _last_exception(lines, status)):
        ends = [one.start + 1 for one in _exceptions(lines)]
        error = _native_error(lines[ends[-1] if ends else 0 :])
    return error and error._replace(text=error.text[:MAX_TEXT_LENGTH])
