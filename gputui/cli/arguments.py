"""The parser class that all commands use, and the parsers of their flags' values."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from gputui.base import units
from gputui.base.errors import BAD_INPUT, RUN_FAILED, GputuiError

GPUS = (
    "the cards, separated by commas: indices, ranges, PCI addresses, UUIDs, labels, "
    "nvidia, amd, intel, cpu, display, headless, free or all"
)
WHEN = "such as 03:00, 'yesterday 3am', 2026-01-31T18:00, or 7d for a week ago"


def checked(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wrap a function that parses a flag's value, so that argparse reports a GputuiError as a usage error."""

    def parse_argument(text: str) -> Any:
        try:
            return parse(text)
        except GputuiError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_argument


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # argparse creates a formatter for every flag. Without a given width, that imports shutil, which takes 2 ms.
        formatter = partial(argparse.RawDescriptionHelpFormatter, width=80)
        super().__init__(allow_abbrev=False, formatter_class=formatter, **options)
        self.color = False  # Python 3.14 would put escape sequences in the usage text, which `parse` searches
        self._add = self.add_argument

    def format_help(self) -> str:
        self.formatter_class = argparse.RawDescriptionHelpFormatter  # the help fits the terminal
        return super().format_help()

    def section(self, title: str) -> None:
        """Put the flags that are added from now on under this heading of the help."""
        self._add = self.add_argument_group(title).add_argument

    def error(self, message: str) -> NoReturn:
        self.exit(RUN_FAILED if self.prog == "gputui run" else BAD_INPUT, f"{self.prog}: {message} (see --help)\n")

    def flag(self, name: str, help: str, action: str = "store_true", **options: Any) -> None:
        self._add(name, help=help, action=action, **options)

    def value(self, name: str, metavar: str, help: str, parse: Callable[[str], Any] = str, **options: Any) -> None:
        self._add(name, metavar=metavar, help=help, type=checked(parse), **options)

    def numbering(self, default: str) -> None:
        help = f"name cards by index or by UUID in variables such as CUDA_VISIBLE_DEVICES (default: {default})"
        self._add("--numbering", type=str.lower, choices=("index", "uuid"), help=help)

    def gpus(self) -> None:
        self._add("-g", "--gpu", dest="gpus", metavar="GPUS", action=JoinGpus, help=GPUS)

    def pids(self) -> None:
        help = "a process, which stands for its descendants too; a process of a job stands for the whole job"
        self._add("pids", metavar="PID", nargs="+", type=checked(units.parse_count), help=help)

    def period(self) -> None:
        self.value("--since", "WHEN", f"start at this time, {WHEN} (default: the first record)")
        self.value("--until", "WHEN", "end at this time, or at the end of this day (default: now)")
        self.flag("--own", "leave out history that was imported from other hosts")

    def hosts(self, handler: str) -> None:
        """Add the --host flag. With --host, the function named by `handler` runs instead of the command's usual one."""
        help = "run on host H over SSH instead of locally; H may be a group from the config"
        self.value("--host", "H", help, action="append", default=argparse.SUPPRESS)
        self.set_defaults(hosts_handler=handler)

    def sampling(self, *, interval: bool = True, opencl: bool = True, default: Any = argparse.SUPPRESS) -> None:
        if interval:
            self.value("--interval", "S", "seconds between readings (default: 1)", _interval, default=default)
        if opencl:
            self.flag(
                "--no-opencl",
                "do not load OpenCL drivers, which can wake a sleeping card",
                dest="opencl",
                action="store_false",
                default=default,
            )


class JoinGpus(argparse.Action):
    """Joins repeated -g flags, so that `-g 0 -g 1` means `-g 0,1`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        namespace.gpus = values if namespace.gpus is None else f"{namespace.gpus},{values}"


def line_count(text: str) -> int:
    return 0 if text.strip() == "0" else units.parse_count(text)


def celsius(text: str) -> float:
    digits = text.strip().lower().removesuffix("c").removesuffix("°").strip()
    if not digits.replace(".", "", 1).isdecimal() or not 0 < float(digits) < 1000:
        raise GputuiError(f"expected a temperature in °C such as 80, not {text[:40]!r}")
    return float(digits)


def _interval(text: str) -> float:
    from gputui.store.config import parse_interval_s

    return parse_interval_s(text)
