"""The table of commands, with each one's flags and help."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

from gputui.base import units
from gputui.cli.arguments import GPUS, WHEN, Parser, celsius, checked, line_count
from gputui.jobs.actions import JOB_ACTIONS
from gputui.system import SYSTEM

SHELLS = ("sh", "fish", "cmd", "powershell", "systemd", "docker")
SHELL_ALIASES = {"bash": "sh", "zsh": "sh", "pwsh": "powershell"}
FORCE = "use the cards named with -g even if they are masked or reserved"
FORCE_TEST = "also test cards that are in use, and masked cards that are named with -g"
AS_JSON = "print the result as JSON"
REPORT = "write a report with graphs, as one HTML page"
ON_ALERT = "run this shell command for each alert, with the details in GPUTUI_EVENT_* variables"
AddFlags = Callable[[Parser], None]


class Subcommand(NamedTuple):
    handler: str  # "module" or "module:function" in this package; the default function is `main`
    help: str
    examples: tuple[str, ...]
    add_flags: AddFlags


COMMANDS: dict[str, Subcommand] = {}


def command(name: str, handler: str, help: str, *examples: str) -> Callable[[AddFlags], AddFlags]:
    """Return a decorator that registers a command, given the function that adds its flags."""
    return lambda add_flags: COMMANDS.setdefault(name, Subcommand(handler, help, examples, add_flags)).add_flags


@command(
    "list", "listing", "print every card and its readings once", "list -g nvidia --json", "list -g free --host lab"
)
def _list(parser: Parser) -> None:
    parser.gpus()
    parser.hosts("hosts:listing")
    parser.value("--at", "WHEN", f"show the cards as they were at this time, {WHEN}", default=argparse.SUPPRESS)
    parser.flag("--json", AS_JSON)
    parser.flag("--commands", "include command lines in the JSON; they may contain secrets")
    parser.sampling(interval=False)


@command("ps", "ps", "list the processes on the cards", "ps -g 0 --json", "ps --host lab")
def _ps(parser: Parser) -> None:
    parser.gpus()
    parser.hosts("ps:of_hosts")
    parser.flag("--json", AS_JSON)
    parser.flag("--commands", "include command lines in the JSON; they may contain secrets")


@command("ids", "numbering:ids", "show each card's number in CUDA, ROCm, OpenCL and others")
def _ids(parser: Parser) -> None:
    parser.gpus()
    parser.flag("--json", AS_JSON)
    parser.sampling(interval=False)


@command("topo", "numbering:topo", "draw the PCI tree and the links between cards")
def _topo(_: Parser) -> None:
    pass


@command("why", "why", "explain why the work on each card is slow or stuck", "why", "why --pid 4121 --duration 30s")
def _why(parser: Parser) -> None:
    parser.gpus()
    parser.hosts("hosts:why")
    parser.value("--pid", "PID", "look only at the cards of this process and its descendants", units.parse_count)
    parser.value(
        "--duration", "TIME", "how long to watch (default: 5s, or 20s if a card seems stuck)", units.parse_time_s
    )
    parser.flag("--json", AS_JSON)


@command("doctor", "doctor", "find out why a card is missing, hanging or slow", "doctor", "doctor --bug-report")
def _doctor(parser: Parser) -> None:
    parser.gpus()
    parser.hosts("hosts:doctor")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help=AS_JSON)
    bug_report = "print a report without user names, host names or serial numbers"
    form.add_argument("--bug-report", action="store_true", help=bug_report)
    form.add_argument("--forget", action="store_true", help="stop reporting removed cards as missing")


@command("label", "masks:label", "give cards a name that -g accepts", "label 0-3 training", "label 2 ''")
def _label(parser: Parser) -> None:
    parser.add_argument("gpus", metavar="GPUS", help=GPUS)
    parser.add_argument("name", metavar="NAME", help="the label; an empty name removes it")


@command(
    "mask", "masks:mask", "hide cards from the programs that gputui starts", "mask 2 --hard --reason 'hangs'", "mask"
)
def _mask(parser: Parser) -> None:
    parser.add_argument("gpus", metavar="GPUS", nargs="?", help=f"{GPUS}; without GPUS, list the masks")
    parser.flag("--hard", "also hide the cards' device nodes, with bubblewrap")
    parser.value("--reason", "TEXT", "a note that is shown to anyone who tries to use the card")
    parser.flag("--system", "mask the cards for every user; needs root")
    parser.flag("--list", "list the masks, including those of removed cards")
    parser.flag("--json", "print every mask as JSON")


@command("unmask", "masks:unmask", "remove masks", "unmask 2", "unmask absent")
def _unmask(parser: Parser) -> None:
    parser.add_argument("gpus", metavar="GPUS", help=f"{GPUS}; absent selects cards that are no longer installed")
    parser.flag("--system", "remove a mask that was set with --system; needs root")


@command("quarantine", "quarantine", "stop any driver from binding to a card after a reboot", "quarantine 0b:00.0")
def _quarantine(parser: Parser) -> None:
    parser.add_argument("gpus", metavar="GPUS", help=GPUS)
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--apply", action="store_true", help="write the files instead of only showing them")
    step.add_argument("--undo", action="store_true", help="remove the quarantine")


@command("env", "env", "print variables that leave only some cards visible", "env -g 0,2 --shell fish")
def _env(parser: Parser) -> None:
    parser.gpus()
    parser.add_argument(
        "--shell",
        type=lambda name: SHELL_ALIASES.get(name.lower(), name.lower()),
        choices=SHELLS,
        default=SYSTEM.default_shell,
        help="the syntax to print",
    )
    parser.flag("--isolate", "for systemd and docker, add rules that allow only these cards' devices")
    parser.numbering("uuid, which stays valid if cards are renumbered")
    parser.flag("--force", FORCE)


@command(
    "run",
    "run",
    "run or queue a program on chosen cards",
    "run -g 0-3 --verify -- ./train",
    "run --count 2 --wait --detach -- ./train",
    "run --batch sweep.txt --name sweep --retries 2",
    "run --after sweep --count 1 -- ./evaluate",
    "run --each -- ./miner",
)
def _run(parser: Parser) -> None:
    parser.add_argument(
        "command", metavar="-- CMD", nargs=argparse.REMAINDER, help="the program and its arguments, run without a shell"
    )
    size = units.parse_size_bytes
    parser.section("choosing cards")
    parser.gpus()
    parser.value(
        "--count", "N", "pick N free, closely connected cards, and keep other jobs off them", units.parse_count
    )
    parser.value("--min-free-memory", "SIZE", "pick cards with this much free memory, such as 20GiB", size)
    parser.value("--memory", "SIZE", "set aside this much of a card's memory; other --memory jobs may share it", size)
    parser.flag("--fastest", "pick the fastest card, by the rates from `gputui bench` if there are any")
    parser.flag("--each", "run one copy of the program on each card")
    parser.section("queueing")
    parser.flag("--wait", "wait in the queue until cards are free")
    parser.flag("--detach", "run as a background job with a log; see `gputui jobs`")
    parser.value("--batch", "FILE", "queue each line of FILE as a bash command; - reads stdin")
    parser.value("--name", "NAME", "name the job or the batch, for `gputui jobs`")
    parser.value("--after", "JOBS", "queue a job that starts once these jobs have succeeded", action="append")
    parser.flag("--first", "put the job or the batch before your other waiting jobs")
    parser.section("limits and reports")
    parser.value(
        "--retries", "N", "after a failure, retry up to N times, avoiding bad cards", units.parse_retries, default=0
    )
    parser.value("--time-limit", "TIME", "stop the program after this long, with status 124", units.parse_time_s)
    parser.value(
        "--stall-limit", "TIME", "stop it after this long without progress, with status 124", units.parse_time_s
    )
    parser.flag("--verify", "report afterwards which cards the program really used")
    parser.flag("--summary", "report afterwards the run time, load, bottleneck, peak memory and energy")
    parser.section("rarely needed")
    parser.flag("--isolate", "hide the device nodes of the other cards, with bubblewrap")
    parser.flag("--bind", "keep the program on the CPUs that are nearest to its cards")
    parser.flag("--force", FORCE)
    parser.numbering("index, unless an index could name the wrong card")
    parser.flag("--good-drivers", "leave out OpenCL drivers that fail alone or break other drivers")
    parser.value("--without-driver", "NAME", "do not load this OpenCL driver", action="append", default=[])


@command(
    "jobs",
    "jobs",
    "list, inspect, pause, stop and retry your jobs",
    "jobs",
    "jobs show 3",
    "jobs log failed --tail 5",
    "jobs stop 3,5-9",
    "jobs retry failed",
    "jobs remove done",
)
def _jobs(parser: Parser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        type=str.lower,
        choices=JOB_ACTIONS,
        default="list",
        metavar="ACTION",
        help=f"{', '.join(JOB_ACTIONS)}; the default is list",
    )
    parser.add_argument(
        "jobs",
        metavar="JOBS",
        nargs="*",
        help="numbers such as 3,5-9, a name, or all, waiting, paused, running, stalled, done, failed, stopped "
        "or vanished",
    )
    parser.flag("--json", AS_JSON)
    parser.add_argument("-f", "--follow", action="store_true", help="keep showing the logs until the jobs end")
    parser.value("--tail", "N", "show only the last N lines of each log", line_count)
    parser.flag("--force", "retry or remove a job even if it came from another machine, user or sandbox")
    parser.flag("--all-users", "also list other users' running and waiting jobs")
    parser.flag("--brief", "list only this machine's jobs, and in JSON only those that the table would show")
    parser.hosts("host_queues:jobs")


@command("pause", "pause", "pause your processes, and free their GPU memory where possible", "pause 4121")
def _pause(parser: Parser) -> None:
    parser.pids()
    parser.flag("--force", "move the GPU memory even if the program's threads cannot be held still")


@command("resume", "pause:resume", "resume paused processes if their cards have room", "resume --wait 4121")
def _resume(parser: Parser) -> None:
    parser.pids()
    parser.flag("--wait", "wait in the queue until there is room")
    parser.flag("--force", "restore the GPU memory even if the program's threads cannot be held still")


@command(
    "reserve",
    "reservations:reserve",
    "reserve cards for one user until a given time",
    "reserve 0,1 --until 'fri 17:00' --reason deadline",
    "reserve",
)
def _reserve(parser: Parser) -> None:
    parser.add_argument("gpus", metavar="GPUS", nargs="?", help=f"{GPUS}; without GPUS, list the reservations")
    parser.value("--for", "USER", "the user who gets the cards (default: you)", dest="owner")
    end = parser.add_mutually_exclusive_group()
    end.add_argument("--until", metavar="WHEN", help="the end, such as 17:00, 'tomorrow 9am' or 2027-01-31T18:00")
    end.add_argument(
        "--duration", metavar="TIME", type=checked(units.parse_time_s), help="its length (default: 24h; at most 30d)"
    )
    parser.value("--reason", "TEXT", "a note that is shown to anyone who tries to use the card")
    parser.flag("--list", "list the reservations")
    parser.flag("--json", "print every reservation as JSON")
    parser.hosts("host_queues:reservations")


@command("unreserve", "reservations:unreserve", "end reservations early", "unreserve 0,1")
def _unreserve(parser: Parser) -> None:
    parser.add_argument("gpus", metavar="GPUS", help=GPUS)


@command(
    "stress",
    "stress",
    "run a stress test, and check for wrong results",
    "stress",
    "stress -g 1 --duration 2h --detach",
    "stress --tests memory --report card.html",
)
def _stress(parser: Parser) -> None:
    parser.gpus()
    parser.value("--duration", "TIME", "how long to test, such as 90s, 10m or 2h (default: 1m)", units.parse_time_s)
    tests = "the tests to run (default: power,memory,compute,tensor,pcie); also patterns, caches, sweep, pulse or all"
    parser.value("--tests", "LIST", tests)
    parser.value("--max-temp", "C", "stop at this temperature, if it is below the card's own limit", celsius)
    parser.value("--report", "FILE", REPORT)
    parser.flag("--json", AS_JSON)
    parser.flag("--force", FORCE_TEST)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--detach", action="store_true", help="run in the background, also after you log out")
    mode.add_argument("--show", action="store_true", help="follow the latest run, or show its result")
    mode.add_argument("--stop", action="store_true", help="stop the tests that are running")


@command(
    "check",
    "check",
    "accept or reject a card that you have bought or rented",
    "check --expect 'RTX 4090' --report card.html",
    "check --level quick --strict",
)
def _check(parser: Parser) -> None:
    parser.gpus()
    parser.hosts("hosts:check")
    levels = "quick puts no load on the card; standard takes up to 2 minutes (the default); long takes half an hour"
    parser.add_argument(
        "--level", type=str.lower, choices=("quick", "standard", "long"), default="standard", help=levels
    )
    parser.value("--expect", "MODEL", "reject a card that is not this model, such as 'H100 SXM' or 'RTX 3060 12GB'")
    parser.flag("--attached", "stop when stdin closes, as it does when an SSH connection breaks")
    parser.flag("--strict", "exit with status 1 for a warning too")
    parser.flag("--force", FORCE_TEST)
    parser.flag("--json", AS_JSON)
    parser.value("--report", "FILE", REPORT)


@command("bench", "stress:bench", "measure compute, memory and PCIe speeds")
def _bench(parser: Parser) -> None:
    parser.gpus()
    parser.flag("--json", AS_JSON)
    parser.flag("--force", FORCE_TEST)


@command("clear", "clear", "clear the recorded faults of a repaired card", "clear 2")
def _clear(parser: Parser) -> None:
    parser.add_argument("gpus", metavar="GPUS", help=GPUS)


@command(
    "watch",
    "watch",
    "stream readings, and run a command for each alert",
    "watch --json >> rig.jsonl",
    "watch --csv --interval 10",
    "watch --on-alert ./notify",
)
def _watch(parser: Parser) -> None:
    parser.hosts("watch")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a line of JSON for each snapshot (the default)")
    form.add_argument("--csv", action="store_true", help="print a row of CSV for each device")
    parser.sampling()
    parser.value("--count", "N", "stop after N snapshots", units.parse_count)
    parser.flag("--commands", "include command lines in the JSON; they may contain secrets")
    parser.value("--on-alert", "CMD", ON_ALERT)
    parser.flag("--paced", argparse.SUPPRESS, "store_const", dest="handler", const="paced_watch")  # used by --host


@command(
    "record",
    "record",
    "keep a history of readings, events and users",
    "record --detach",
    "record --status",
    "record --import rig.jsonl",
)
def _record(parser: Parser) -> None:
    parser.flag("--system", "use the history that all users can read; writing it needs root")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--detach", action="store_true", help="run in the background, also after you log out")
    mode.add_argument("--stop", action="store_true", help="stop the recorder")
    mode.add_argument("--status", action="store_true", help="show what is stored; exit status 3 means not recording")
    mode.add_argument("--import", dest="recording", metavar="FILE", help="add a file that `watch --json` wrote")
    mode.add_argument("--test-alert", action="store_true", help="run the alert command once, as a test")
    parser.sampling(opencl=False)
    parser.flag("--commands", "store command lines too; they may contain secrets")
    parser.value("--on-alert", "CMD", ON_ALERT)
    parser.flag("--json", "print --status as JSON")


@command("events", "history_commands:events", "list past alerts and events", "events --since 'yesterday 6pm'")
def _events(parser: Parser) -> None:
    parser.period()
    parser.hosts("history_commands:events_of_hosts")
    parser.flag("--json", AS_JSON)


@command("usage", "history_commands:usage", "add up GPU-hours and energy by user or card", "usage --since 7d --by gpu")
def _usage(parser: Parser) -> None:
    parser.period()
    parser.add_argument(
        "--by", type=str.lower, choices=("user", "gpu", "host"), default="user", help="what to group the totals by"
    )
    parser.hosts("history_commands:usage_of_hosts")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help=AS_JSON)
    form.add_argument("--csv", action="store_true", help="print the result as CSV")


@command("export", "export", "serve Prometheus metrics", "export --listen 0.0.0.0:9847", "export --once")
def _export(parser: Parser) -> None:
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--listen", metavar="HOST:PORT", default="127.0.0.1:9847", help="the address (default: %(default)s)"
    )
    place.add_argument("--once", action="store_true", help="print the metrics once, for a textfile collector")
    parser.flag("--users", "add metrics for each user, which reveals their names")
    parser.sampling(opencl=False)


@command("paths", "setup:paths", "show where the config, themes, state and log are stored")
def _paths(_: Parser) -> None:
    pass


@command("completion", "setup:completion", "print a shell's completion script", "completion bash >> ~/.bashrc")
def _completion(parser: Parser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
