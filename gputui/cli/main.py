"""The entry point of the `gputui` command."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from gputui.base.errors import (
    BAD_INPUT,
    INCONCLUSIVE,
    RUN_FAILED,
    SUCCESS,
    GputuiError,
    UnknownError,
    cause_of,
    describe_resource_limit,
)
from gputui.base.text import printable
from gputui.system import SYSTEM

if TYPE_CHECKING:
    from argparse import Namespace

INTERRUPTED = 130
NO_CARD_WORDS = {"jobs", "paths", "completion", "help", "-h", "--help", "--version", "--demo", "--replay"}
NO_CARD_WORDS |= {"record", "events", "usage", "--at"}  # the recorder reads cards, but need not start quickly
IDENTIFY_ONLY_WORDS = {"mask", "unmask", "label", "clear", "reserve", "unreserve", "--detach", "--show", "--stop"}
GC_THRESHOLD = 50_000  # at Python's default of 700, garbage collection takes a tenth of the start-up time


def _prepare_streams() -> None:
    """Open the null device for each closed standard stream, and make the others tolerate unencodable text.

    Otherwise Python prints messages for a closed stderr to stdout, and a later file takes the closed descriptor.
    """
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if (stream := getattr(sys, name)) is None:
            os.open(os.devnull, os.O_RDWR)  # it gets the lowest free number, which is this one
            setattr(sys, name, open(descriptor, "w" if descriptor else "r", errors="replace", closefd=False))  # noqa: SIM115
        elif descriptor and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def _report(error: Exception) -> int:
    """Print the error to stderr, and return the usual exit status for that kind of error."""
    limit = describe_resource_limit(error)
    if isinstance(error, GputuiError) or (isinstance(error, OSError) and not limit):
        message, status = str(error), INCONCLUSIVE if isinstance(error, UnknownError) else BAD_INPUT
    else:
        message, status = limit or f"a resource limit was reached: {cause_of(error)}", INCONCLUSIVE
        with suppress(Exception):  # at a resource limit, even this import may fail
            from gputui.store import log

            message = limit or log.explain("the command", error)
    with suppress(OSError):
        print("gputui:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)
    return status


def parsed(words: list[str]) -> "Namespace":
    if not words:  # importing the parser would add 5 % to the dashboard's start-up time
        unset = dict.fromkeys(("interval", "opencl", "theme", "ascii", "mouse", "readonly", "replay", "at"))
        return cast("Namespace", SimpleNamespace(handler="dashboard", demo=False, host=[], **unset))
    from gputui.cli.parser import parse

    return parse(words)


def _run(arguments: "Namespace") -> int:
    from gputui.cli import output

    module, _, function = arguments.handler.partition(":")
    status: int = getattr(import_module(f"gputui.cli.{module}"), function or "main")(arguments)
    if output.write_errors:
        raise GputuiError(f"cannot write the result: {output.write_errors[0]}", status)
    return status


def _reads_cards(words: list[str]) -> bool:
    """Guess from the command line, without importing the parser, whether the command will read the local GPUs.

    A wrong guess only makes start-up slower.
    """
    if words[:2] in (["jobs", "pause"], ["jobs", "resume"]):
        return True
    asks_hosts = "--host" in words and "--" not in words and not words[0].startswith("-")
    return not (asks_hosts or NO_CARD_WORDS.intersection(words))


def main() -> None:
    # Exit directly after all other clean-up. Python would next end the threads, which aborts if no file can be opened.
    statuses: list[int] = []
    atexit.register(lambda: statuses and os._exit(statuses[0]))
    _prepare_streams()
    SYSTEM.keep_exit_statuses()
    gc.set_threshold(GC_THRESHOLD)
    try:
        if _reads_cards([word.partition("=")[0] for word in sys.argv[1:]]):
            from gputui.monitor import head_start

            head_start.begin(reads=not IDENTIFY_ONLY_WORDS.intersection(sys.argv[1:]))
        arguments = parsed(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    try:
        status = _run(arguments)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:  # the reader of stdout has exited, as `head` does
        status = SUCCESS
    except Exception as error:
        usual = _report(error)
        status = getattr(error, "status", None) or (RUN_FAILED if arguments.handler == "run" else usual)
    for descriptor in (1, 2):  # otherwise Python flushes them again at exit, which can fail again
        with suppress(OSError):
            os.close(descriptor)
            os.open(os.devnull, os.O_WRONLY)
    statuses.append(status - 2**32 if status >= 2**31 else status)  # a Windows program's status may not fit a C int
    sys.exit(statuses[0])
