"""The entry point."""

import io
import os
import sys
from importlib import import_module

from gputui.cli.parser import parse
from gputui.errors import BAD_INPUT, RUN_FAILED, WELL, GputuiError
from gputui.text import printable

INTERRUPTED = 130


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    arguments = parse(sys.argv[1:])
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
    sys.exit(status)
