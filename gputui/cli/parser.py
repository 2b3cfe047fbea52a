"""Reads the command line."""

import argparse

from gputui import __version__
from gputui.base.text import no_such, sentence
from gputui.cli.arguments import WHEN, Parser
from gputui.cli.commands import COMMANDS, JOB_ACTIONS

OVERVIEW = """usage: gputui [COMMAND] [FLAGS]      `gputui help COMMAND` gives its flags

What are my GPUs doing?
  (no command)           the dashboard; ? shows its keys
  list, topo             print one snapshot; draw the links between the cards
  why                    say what limits the work on each card
  watch, export          stream snapshots and alerts; serve Prometheus metrics
  record, events, usage  keep a history; list what happened; say who used what
Are they sound?
  doctor                 say why a card is missing, hanging or slow
  check                  accept or reject cards: identity, speed, memory, links
  stress, bench, clear   load them for a verdict; measure; forget mended faults
Who gets them?
  run, jobs              launch or queue a program on chosen cards; follow it
  env, ids, label        print the settings; each API's numbers; name cards
  mask, unmask           hide cards from what gputui starts
  quarantine             keep every driver off a card from the next boot
  reserve, unreserve     keep cards for one user until some time

Setting up: paths, completion, --version
The dashboard's flags, which `gputui help dashboard` explains:
  --host H  --at MOMENT  --replay FILE  --demo  --interval S  --theme T
  --ascii  --no-mouse  --no-opencl  --readonly
"""
EXAMPLES = """examples:
  gputui                            the dashboard; ? shows its keys
  gputui --host rig1 --host rig2    with other machines' cards
  gputui doctor                     why is a card missing, hanging or slow?
  gputui mask --hard 0b:00.0        fence off a dying GPU
  gputui run -g 0-3 -- ./train      launch on chosen cards
  gputui stress -g 1 --duration 10m --report card.html"""


def build(only: str | None = None) -> Parser:
    """With `only`, just that command, or none if it is empty: building all of them takes 10 ms."""
    top = Parser(prog="gputui", description="A GPU dashboard that still works when a GPU does not.", epilog=EXAMPLES)
    top.set_defaults(handler="dashboard", parser=top)
    top.add_argument("--version", action="version", version=f"gputui {__version__}")
    top.sampling(default=None)
    top.value("--theme", "T", "dark, light, high-contrast, colorblind, terminal, or one of your own")
    top.flag("--ascii", "draw with ASCII only", default=None)
    top.flag("--no-mouse", "leave the mouse to the terminal", dest="mouse", action="store_false", default=None)
    top.flag("--readonly", "turn off the keys that change anything", default=None)
    top.flag("--demo", "show a simulated rig")
    top.value("--replay", "FILE", "play a recording made by `watch --json`")
    top.value("--at", "MOMENT", f"open the history at this moment: {WHEN}")
    top.value("--host", "H", "add a machine, or a group from the config, through ssh", action="append", default=[])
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
        print(OVERVIEW, end="")
        raise SystemExit
    if words[:2] == ["help", "dashboard"]:
        build("").parse_args(["--help"])
    words = [words[1], "--help"] if words[:1] == ["help"] else words
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        build("").error(f"{words[0][:40]!r}: {no_such(words[0], list(COMMANDS), 'command')}")
    if words[:1] in (["-g"], ["--gpus"]):
        build("").error("-g goes after a command, as in `gputui list -g 0`; in the dashboard, / filters the cards")
    plain = [word for word in words[1:] if not word.startswith("-")] if words[:1] == ["jobs"] else []
    if plain and plain[0].lower() not in JOB_ACTIONS and (len(plain) == 1 or plain[0][:1].isdigit()):
        words = ["jobs", "list", *words[1:]]  # as in `jobs failed` or `jobs 3 5`
    arguments, unknown = build(words[0] if words else "").parse_known_args(words)
    if arguments.handler == "jobs" and not any(word.startswith("-") for word in unknown):
        arguments.jobs, unknown = [*arguments.jobs, *unknown], []  # argparse takes none that follow a flag
    if unknown:
        usage = arguments.parser.format_usage()
        hint = "; cards are one list, as in 2,3" if "GPUS" in usage else ""
        if "[-g" in usage and not getattr(arguments, "gpus", None):
            hint = "; cards go after -g"
        elif hint and unknown[0] == "-g":
            hint = "; this command takes its cards without -g"
        hint = "; put a model's name in quotes" if getattr(arguments, "expect", None) else hint
        is_cards = unknown[0] == "-g" or not unknown[0].startswith("-")
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)[:200]!r}{hint if is_cards else ''}")
    if arguments.handler != "dashboard" and (arguments.demo or arguments.replay):
        arguments.parser.error("--demo and --replay are for the dashboard alone")
    if arguments.handler not in ("dashboard", "listing") and arguments.at is not None:
        arguments.parser.error("--at is for the dashboard and for list")
    if arguments.handler != "dashboard" and arguments.host:
        if "hosts_handler" not in arguments:
            arguments.parser.error("it takes no --host; run it on that machine")
        arguments.handler = arguments.hosts_handler
    return arguments
