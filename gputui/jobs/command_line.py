"""Turns a shell command line into the command of a job, or explains why that cannot be done."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from gputui.base.errors import GputuiError
from gputui.jobs import background
from gputui.jobs.state import Command
from gputui.model.codec import Verbatim
from gputui.process import shell
from gputui.runtimes import environment, overrides
from gputui.system import SYSTEM

MAX_LINE_BYTES = 2**17  # Linux's limit on the length of one argument
NOT_UTF8 = "the line is not UTF-8 text"
QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
TYPESET = re.compile(r"(^|=)[“„‘]|^[–—]\w")  # what a word processor makes of quotes and of a flag's dashes
SETS_UP_ONLY = re.compile(
    r"(|cd|pushd|popd|export|unset|set|shopt|source|\.|wait|alias|umask|ulimit|declare|trap|(conda|(micro)?mamba)"
    r" (de)?activate|module (load|unload|purge|use))( .*)?",
    re.DOTALL,
)
CONDA_HOOKS = {
    "conda": '"${CONDA_EXE:-conda}" shell.bash hook',
    "mamba": '"${MAMBA_EXE:-mamba}" shell hook --shell bash',
    "micromamba": '"${MAMBA_EXE:-micromamba}" shell hook --shell bash',
}


def replace_no_break_spaces(line: str) -> str:
    """Replace the no-break spaces that come with text from a web page, except inside quotes."""
    return line if line.isascii() else re.sub(rf"({QUOTED})|[\xa0\u202f]", lambda match: match[1] or " ", line)


def _find_error(line: str) -> str | None:
    """Return an error message if the shell line has a common mistake other than bad syntax, or else None."""
    if "\0" in line or re.search("[\udc80-\udcff]", line):
        return NOT_UTF8
    if len(line.encode()) >= MAX_LINE_BYTES or len(_script(line).encode()) >= MAX_LINE_BYTES:
        return f"the line is longer than {MAX_LINE_BYTES:,} bytes"
    if not SYSTEM.has_posix_shell:
        return overrides.describe_override(line)
    tokens = shell.tokens(line)
    if any(one.kind == "continuation" and after.kind == "comment" for one, after in pairwise(tokens)):
        return "a comment follows a line that ends with a backslash, which cuts the command short there"
    if tokens and tokens[-1].kind == "continuation" and tokens[-1].text == "\\":
        return "the line ends with a backslash, but no line follows"
    for token in tokens:
        if token.kind == "word" and not token.text.isascii() and TYPESET.search(re.sub(QUOTED, "_", token.text)):
            return f"{token.text[:20]!r} has a curly quote or a long dash; type a plain one, or quote the word"
        if token.kind == "redirection" and re.fullmatch(r"\d*<<-?", token.text):
            return "a here-document cannot be used, since each line is a separate job; put the command in a script"
    if problem := overrides.describe_override("".join(f"{token.text} " for token in tokens if token.kind != "comment")):
        return problem
    if all(SETS_UP_ONLY.fullmatch(" ".join(shell.without_assignments(words))) for words in shell.simple_commands(line)):
        return (
            "the line runs no program, and would not affect the other lines, since each line is a separate job. "
            "Remove it, or join it to each command with &&. Every job inherits your shell's exported variables"
        )
    return background.find_error(line)


def _script(line: str) -> str:
    """Return the shell script that runs the line as a job, with setup such as the hook for `conda activate`."""
    if not SYSTEM.has_posix_shell:
        return line
    commands = [shell.without_assignments(words) for words in shell.simple_commands(line)]
    programs, setup = {words[0] for words in commands if words}, []
    if "yes" in programs:  # `yes` always ends by SIGPIPE, which would fail the line
        setup.append('yes() { command yes "$@" || true; }')
    for name, hook in CONDA_HOOKS.items():  # in a terminal these are functions that ~/.bashrc has defined
        if any(list(words[:2]) == [name, "activate"] for words in commands):
            setup.append(f'eval "$({hook})"')
    if programs & {"source", ".", "eval"}:  # the code that these commands run cannot be checked beforehand
        names = (name for name in (*environment.MASK_VARIABLES, "CUDA_DEVICE_ORDER") if f"{name}=" not in line)
        setup.append(f"readonly {' '.join(names)}")
    return "; ".join([*setup, background.add_waits(line)])


def find_errors(lines: Sequence[str], *, check_programs: bool = True) -> dict[str, str]:
    """Return an error message for each line that cannot run as a job, keyed by the line."""
    errors = {line: error for line in dict.fromkeys(lines) if (error := _find_error(line))}
    rest = [line for line in lines if line not in errors]
    activating = {line for line in rest if re.match(rf"({'|'.join(CONDA_HOOKS)}) activate\b", line)}
    errors |= shell.find_errors(list(activating), check_programs=False) if activating else {}
    return errors | shell.find_errors([line for line in rest if line not in activating], check_programs=check_programs)


def commands(lines: Sequence[str]) -> list[Command]:
    """Return a `Command` that runs each line in a shell. The lines must have passed `find_errors`."""
    *shell_words, prefix = map(Verbatim, SYSTEM.shell_command(""))
    scripts = {line: os.fsdecode((prefix + _script(line)).encode()) for line in set(lines)}  # UTF-8 in any locale
    return [Command((*shell_words, Verbatim(scripts[line])), Verbatim(line)) for line in lines]


def parse(text: str) -> Command:
    """Return a `Command` that runs the text in a shell. Raise GputuiError if the text has an error."""
    line = replace_no_break_spaces(text).strip()
    if error := find_errors([line]).get(line):
        raise GputuiError(f"The command was not started: {error}.")
    return commands([line])[0]
