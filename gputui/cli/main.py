"""The entry point."""

import gc
import io
import os
import sys
from importlib import import_module

from gputui import child
from gputui.cli.parser import parse
from gputui.errors import BAD_INPUT, RUN_FAILED, WELL, GputuiError
from gputui.text import printable

INTERRUPTED = 130
NO_CARDS = ("jobs", "setup:paths", "setup:completion")
RARE_COLLECTIONS = 20_000  # at Python's usual 700, collecting takes a tenth of the start


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    gc.set_threshold(RARE_COLLECTIONS)
    arguments = parse(sys.argv[1:])
    if arguments.handler not in NO_CARDS and not arguments.demo and arguments.replay is None:
        child.head_start("gputui.monitor.sampler")  # it loads NVML's binding while this process loads the rest
    module, _, function = arguments.handler.partition(":")
    try:
        status = getattr(import_module(f"gputui.cli.{module}"), function or "main")(arguments)
        sys.stdout.flush()
    except GputuiError as error:
        print("gputui:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        status = RUN_FAILED if module == "run" else BAD_INPUT
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the exit would flush again, and complain
        status = WELL
    gc.freeze()  # or the exit would spend 10 ms looking for cycles
    sys.exit(status)
