"""Reads a file of command lines, each of which becomes a job."""

import re
import sys
from collections.abc import Iterator
from itertools import islice

from gputui.base import units
from gputui.base.errors import GputuiError, cause_of
from gputui.jobs import command_line
from gputui.jobs.state import Command
from gputui.process import shell

MAX_FILE_BYTES, MAX_JOBS = 16 * units.MIB, 50_000
MAX_ERRORS = 5
JOINING_OPERATORS = ("&&", "||", "|", "|&")
BLOCK_WORDS = re.compile(r"(for|while|until|if|case|do|done|then|else|fi|esac)\b")


def _content(name: str) -> bytes:
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise GputuiError(f"cannot read {name}: {cause_of(error)}") from None


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each command with the number of its first line.

    A command continues after a backslash, `&&`, `||` or `|`.
    """
    first, parts, needs_operand = 0, list[str](), False
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", text.rstrip()), 1):
        line = command_line.replace_no_break_spaces(raw).rstrip()
        if line.lstrip()[:1] in ("", "#") and (needs_operand or not parts):
            continue
        first = first if parts else number
        parts.append(line)
        tokens = shell.tokens(line) if len(line) < command_line.MAX_LINE_BYTES else []
        last = next((token for token in reversed(tokens) if token.kind != "comment"), None)
        needs_operand = last is not None and last.text in JOINING_OPERATORS
        if not (needs_operand or (last and last.kind == "continuation")):
            yield first, "\n".join(parts).lstrip()
            parts = []
    if parts:
        yield first, "\n".join(parts).lstrip()


def read(name: str, *, check_programs: bool = True) -> list[Command]:
    """Return the commands of a file, or of stdin for `-`. Raise GputuiError if any line has an error."""
    data, title = _content(name), "the batch" if name == "-" else name
    if len(data) > MAX_FILE_BYTES:
        raise GputuiError(f"{title} is larger than {units.size(MAX_FILE_BYTES)}; submit it in parts")
    numbered = list(islice(numbered_lines(data.decode("utf-8-sig", "surrogateescape")), MAX_JOBS + 1))
    if not numbered:
        raise GputuiError(f"{title} has no commands, so there is nothing to queue")
    if len(numbered) > MAX_JOBS:
        raise GputuiError(f"{title} has more than {MAX_JOBS:,} commands; submit it in parts")
    lines = [line for _, line in numbered]
    if errors := command_line.find_errors(lines, check_programs=check_programs):
        bad = [(number, line) for number, line in numbered if line in errors]
        report = [f"line {number}: {errors[line][:300]}" for number, line in bad[:MAX_ERRORS]]
        report += [f"and {len(bad) - MAX_ERRORS:,} more"] if bad[MAX_ERRORS:] else []
        if command_line.NOT_UTF8 in errors.values():
            report.append("Save the file as UTF-8.")
        if any(BLOCK_WORDS.match(line) for _, line in bad):
            report.append(
                "Each line is a separate job, so make the loop print the commands: for ...; do echo ...; done"
            )
        raise GputuiError("\n  ".join([f"nothing was queued, since {title} has errors:", *report]))
    return command_line.commands(lines)
