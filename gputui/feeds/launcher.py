"""Builds the command lines that start gputui on another host, whatever its login shell is."""

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from gputui.base.errors import NOT_FOUND, GputuiError
from gputui.process.sent_code import PYTHON_FLAGS

SENT_COMMANDS = ("list", "ps", "watch", "why", "doctor")  # the commands that work without an install
NEEDS_CODE, EXITED = "gputui:needs-code", "gputui:exit "  # lines that the commands below print
NO_PYTHON = (
    "gputui is not installed on that host, and its code cannot be sent, which needs Linux and Python 3.10 or later. "
    "Install such a Python there, or set remote_command in the config to gputui's path"
)
SOURCE_FILES, SOURCE_FOLDER = "pyproject.toml README.md LICENSE docs/man gputui", ".local/src/gputui"
PYTHONS = ("python3", *(f"python3.{minor}" for minor in range(15, 9, -1)))
# This reads the length of a script from stdin, and then the script.
RECEIVER = (
    f'import sys; print(); print("{NEEDS_CODE}", flush=True); i = sys.stdin.buffer; exec(i.read(int(i.readline())))'
)
# Login shells agree on little but single quotes, so all the logic is in one script for sh. The script prints the exit
# status, because ssh does not end while a process that a start-up file left behind holds the output open.
SCRIPT = "; ".join(
    [
        f'end() {{ echo; echo "{EXITED}$1"; exit $1; }}',
        f'run() {{ if command -v "$1" >/dev/null; then "$@"; s=$?; [ $s = {NOT_FOUND} ] || end $s; fi; }}',
        "receiver=$1",
        "shift",
        'run gputui "$@"',
        'run "$HOME/.local/bin/gputui" "$@"',  # where pipx and uv put it, which ssh often leaves off the PATH
        f'[ -n "$receiver" ] && for p in {" ".join(PYTHONS)}',
        'do $p -I -S -c "import sys; sys.exit(sys.version_info < (3, 10))" 2>/dev/null'
        f' && run $p {" ".join(PYTHON_FLAGS)} -c "$receiver" "$@" && break',
        "done",
        f"end {NOT_FOUND}",
    ]
)
DASHBOARD_SCRIPT = 'command -v gputui >/dev/null && exec gputui "$@"; exec "$HOME/.local/bin/gputui" "$@"'


def quote_words(words: Sequence[str]) -> str:
    """Join the words into a command line for the host's login shell.

    Backslashes, "!" and control characters are refused, because sh, fish and csh treat them differently even between
    single quotes.
    """
    for word in words:
        if not word.isprintable() or {"\\", "!"} & set(word):
            raise GputuiError(f"{word[:80]!r} cannot be sent over ssh: it has a \\, a ! or a control character")
    return shlex.join(words)


def command(program: str | None, words: Sequence[str], *, may_send_code: bool) -> str:
    """Return a command that runs gputui as `program`. If that is None, it looks for gputui, or asks for the code."""
    if program is None:
        return quote_words(["sh", "-c", SCRIPT, "sh", RECEIVER if may_send_code else "", *words])
    return f"{program} {quote_words(words)}"


def dashboard_command(program: str | None, flags: Sequence[str]) -> str:
    return f"{program or quote_words(['sh', '-c', DASHBOARD_SCRIPT, 'sh'])} {quote_words(flags)}".strip()


def install_command(host: str) -> str:
    """Return a command that installs gputui on the host, from the source that this gputui was installed from."""
    from importlib import metadata
    from urllib.request import url2pathname

    origin = {}
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("gputui").read_text("direct_url.json") or "{}")  # see PEP 610
    url, ssh = urlsplit(origin.get("url", "gputui")), f"ssh {shlex.quote(host)}"
    if url.scheme != "file":
        source = f"git+{url.geturl()}" if "vcs_info" in origin else url.geturl()
        return f"{ssh} {shlex.quote(shlex.join(['pipx', 'install', source]))}"
    path = url2pathname(url.path)
    if "archive_info" in origin:
        return (
            f"scp {shlex.join([path, f'{host}:'])} && {ssh} pipx install {shlex.quote(f'./{os.path.basename(path)}')}"
        )
    unpack = f"mkdir -p {SOURCE_FOLDER} && tar -x -C {SOURCE_FOLDER} && pipx install ./{SOURCE_FOLDER}"
    return f"tar -c -C {shlex.quote(path)} {SOURCE_FILES} | {ssh} {shlex.quote(unpack)}"


def not_installed(host: str, what: str) -> str:
    """Return the message for a feature that the sent code cannot provide."""
    return (
        f"{what} needs gputui, which was not found on that host. If it is installed, check remote_command in the "
        f"config. If not, and the host has pipx, run `{install_command(host)}`"
    )
