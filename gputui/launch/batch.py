"""A file of commands, one to a line."""

import io
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from gputui.base import units
from gputui.base.errors import GputuiError, cause_of
from gputui.base.text import count
from gputui.launch.submitting import require_program
from gputui.model.codec import Verbatim

LARGEST_BYTES, MOST_JOBS = 4 * units.MIB, 50_000
LONGEST_LINE_BYTES = 2**17  # Linux takes no longer argument
MOST_TOLD = 5
QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\$`])*\"""")  # double quotes do not stop $ and `
FOR_A_SHELL = re.compile(r"^~|[|&;<>*$`]")
TYPESET = re.compile(r"(^|=)[“„‘]|^[–—]\w")  # what a word processor makes of quotes and of a flag's dashes


def _words(line: str) -> Iterator[tuple[str, bool]]:
    """Each with whether a shell would have acted on it. As there, only a # that starts a word starts a comment."""
    stream = io.StringIO(line)
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.whitespace += "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
    while not re.compile(r"\s*(#|$)").match(line, start := stream.tell()):
        word = lexer.get_token() or ""
        unquoted = QUOTED.sub("_", line[start : stream.tell()].strip())
        if TYPESET.search(unquoted):
            raise ValueError(f"{word[:20]!r} has a curly quote or a long dash; type a plain one, or quote the word")
        yield word, bool(FOR_A_SHELL.search(unquoted))


def meant_for_a_shell(line: str) -> str | None:
    """The first such word."""
    with suppress(ValueError):
        return next((word for word, is_for_shell in _words(line) if is_for_shell), None)
    return None


def _content(name: str) -> bytes:
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            return file.read(LARGEST_BYTES + 1)
    except OSError as error:
        raise GputuiError(f"cannot read {name}: {cause_of(error)}") from None


def read(name: str, say: Callable[[str], None]) -> list[tuple[Verbatim, ...]]:
    """Raises unless every line is good."""
    data, title = _content(name), "the batch" if name == "-" else name
    if len(data) > LARGEST_BYTES:
        raise GputuiError(f"{title} is larger than {units.size(LARGEST_BYTES)}; submit it in parts")
    lines = re.split(r"\r\n|\r|\n", data.decode("utf-8-sig", "surrogateescape"))
    numbered = [(at, line.strip()) for at, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")]
    if not 0 < len(numbered) <= MOST_JOBS:
        raise GputuiError(f"{title} has {len(numbered):,} commands, and a batch has from 1 to {MOST_JOBS:,}")
    commands, complaints, shell_lines, find = [], [], [], cache(require_program)
    for at, line in numbered:
        try:
            if "\0" in line or re.search("[\udc80-\udcff]", line):
                raise ValueError("it is not UTF-8 text")
            if len(os.fsencode(line)) > LONGEST_LINE_BYTES:
                raise ValueError(f"it is longer than {LONGEST_LINE_BYTES:,} bytes")
            if (len(line) - len(line.rstrip("\\"))) % 2 and "#" not in line:
                raise ValueError("it ends with a backslash, but a command cannot go on in the next line")
            words = list(_words(line))
            if words[0][0] in ("cd", "source", "export", "."):
                raise ValueError(f"only a shell knows `{words[0][0]}`; put the line in sh -c '...'")
            if re.match(r"\w+=", words[0][0]):
                raise ValueError("no shell sets variables here; put `env` before them")
            find(words[0][0])
        except (ValueError, GputuiError) as error:
            complaints.append(f"line {at}: {str(error)[:1].lower()}{str(error)[1:200]}")
            if complaints[MOST_TOLD:]:
                complaints[MOST_TOLD:] = ["and more"]
                break
            continue
        commands.append(tuple(Verbatim(word) for word, _ in words))
        shell_lines += [(at, word) for word, is_for_shell in words if is_for_shell][:1]
    if complaints:
        raise GputuiError("\n  ".join([f"nothing was started, since {title} has a bad line:", *complaints]))
    for at, word in shell_lines[:1]:
        more = f", as is such text in {count(len(shell_lines) - 1, 'more line')}" if shell_lines[1:] else ""
        say(
            f"warning: no shell runs these, so {word[:20]!r} in line {at} is a plain argument{more}"
            "; sh -c '...' gives one"
        )
    return commands
