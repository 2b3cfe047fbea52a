"""Parses the command line, and prints the overview of the commands."""

import argparse
from itertools import pairwise

from gputui import __version__
from gputui.base.text import describe_unknown, sentence
from gputui.cli.arguments import WHEN, Parser
from gputui.cli.commands import COMMANDS
from gputui.jobs.actions import JOB_ACTIONS

SECTIONS = {
    "Everyday commands": ("list", "ps", "run", "jobs", "pause", "resume", "why", "doctor"),
    "Test cards": ("check", "stress", "bench", "clear"),
    "Choose and share cards": ("mask", "unmask", "label", "reserve", "unreserve", "env", "ids", "topo", "quarantine"),
    "History and monitoring": ("record", "events", "usage", "watch", "export"),
    "Setup": ("paths", "completion"),
}
OVERVIEW_START = """usage: gputui [COMMAND] [FLAGS]

With no command, gputui opens the dashboard. Press ? there to see its keys.
"""
OVERVIEW_END = """`gputui help COMMAND` lists a command's flags, and `gputui help dashboard`
lists the dashboard's. `gputui --version` prints the version."""
EXAMPLES = """examples:
  gputui                            open the dashboard
  gputui --host rig1 --host rig2    also show the cards of two other machines
  gputui doctor                     find out why a card is missing, hanging or slow
  gputui mask --hard 0b:00.0        hide a failing card from programs
  gputui run -g 0-3 -- ./train      run a program on cards 0 to 3
  gputui stress -g 1 --duration 10m --report card.html"""


def overview() -> str:
    """Return the text of `gputui --help`, which has one command on each line."""
    sections = [
        "".join([f"{title}:\n", *(f"  {name:<12}{COMMANDS[name].help}\n" for name in names)])
        for title, names in SECTIONS.items()
    ]
    return "\n".join([OVERVIEW_START, *sections, OVERVIEW_END])


def build(only: str | None = None) -> Parser:
    """Build the argument parser, by default with all subcommands, which takes 10 ms.

    If `only` names a subcommand, just that one is added. If `only` is "", no subcommand is added.
    """
    top = Parser(prog="gputui", description="A GPU dashboard that still works when a GPU does not.", epilog=EXAMPLES)
    top.set_defaults(handler="dashboard", parser=top)
    top.add_argument("--version", action="version", version=f"gputui {__version__}")
    top.sampling(default=None)
    top.value("--theme", "T", "the colours: dark, light, high-contrast, colorblind, terminal or your own theme")
    top.flag("--ascii", "draw with ASCII only", default=None)
    top.flag(
        "--no-mouse",
        "ignore the mouse, so that the terminal can select text",
        dest="mouse",
        action="store_false",
        default=None,
    )
    top.flag("--readonly", "turn off the keys that change anything", default=None)
    top.flag("--demo", "show a simulated rig")
    top.value("--replay", "FILE", "play a recording made by `watch --json`")
    top.value("--at", "WHEN", f"open the history at this time, {WHEN}")
    top.value(
        "--host", "H", "also show host H, over SSH; H may be a group from the config", action="append", default=[]
    )
    if only == "":
        return top
    commands = top.add_subparsers(title="commands", metavar="COMMAND", prog="gputui")
    for name in [only] if only in COMMANDS else COMMANDS:
        handler, help, examples, add_flags = COMMANDS[name]
        epilog = "\n  gputui ".join(["examples:", *examples]) if examples else None
        parser = commands.add_parser(name, help=help, description=sentence(help), epilog=epilog)
        parser.set_defaults(handler=handler, parser=parser)
        add_flags(parser)
    return top


def parse(words: list[str]) -> argparse.Namespace:
    if words == ["help"] or words[:1] in (["-h"], ["--help"]):
        print(overview())
        raise SystemExit
    if words[:2] == ["help", "dashboard"]:
        build("").parse_args(["--help"])
    words = [words[1], "--help"] if words[:1] == ["help"] else words
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        meant = "resume" if words[0] == "unpause" else words[0]
        build("").error(f"{words[0][:40]!r}: {describe_unknown(meant, list(COMMANDS), 'command')}")
    if words[:1] in (["-g"], ["--gpus"]):
        build("").error("-g goes after a command, as in `gputui list -g 0`; in the dashboard, / filters the cards")
    pairs = pairwise(words) if words[:1] == ["jobs"] else ()
    plain = [word for before, word in pairs if not word.startswith("-") and before not in ("--host", "--tail")]
    if plain and plain[0].lower() not in JOB_ACTIONS and (len(plain) == 1 or plain[0][:1].isdigit()):
        words = ["jobs", "list", *words[1:]]  # as in `jobs failed` or `jobs 3 5`
    arguments, unknown = build(words[0] if words else "").parse_known_args(words)
    if arguments.handler == "jobs" and not any(word.startswith("-") for word in unknown):
        arguments.jobs, unknown = [*arguments.jobs, *unknown], []  # argparse rejects job numbers after a flag
    if unknown:
        usage = arguments.parser.format_usage()
        hint = "; separate cards with commas, as in 2,3" if "GPUS" in usage else ""
        if "[-g" in usage and not getattr(arguments, "gpus", None):
            hint = "; cards go after -g"
        elif hint and unknown[0] == "-g":
            hint = "; this command takes its cards without -g"
        hint = "; put a model's name in quotes" if getattr(arguments, "expect", None) else hint
        is_cards = unknown[0] == "-g" or not unknown[0].startswith("-")
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)[:200]!r}{hint if is_cards else ''}")
    if arguments.handler != "dashboard" and (arguments.demo or arguments.replay):
        arguments.parser.error("--demo and --replay work only with the dashboard")
    if arguments.handler not in ("dashboard", "listing") and arguments.at is not None:
        arguments.parser.error("--at works only with the dashboard and with `list`")
    if arguments.handler != "dashboard" and arguments.host:
        if "hosts_handler" not in arguments:
            arguments.parser.error("this command takes no --host; run it on that machine")
        arguments.handler = arguments.hosts_handler
    return arguments
