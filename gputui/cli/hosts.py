"""Runs commands on other hosts, for --host, and has the handlers of `list`, `doctor`, `why` and `check`."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Generic, TypeVar

from gputui.base import clock, times
from gputui.base.errors import FAULT_FOUND, INCONCLUSIVE, SUCCESS, GputuiError
from gputui.base.records import Frozen, replace
from gputui.base.text import as_flags
from gputui.cli import output
from gputui.feeds import launcher, remote_command, ssh, stream
from gputui.feeds.remote_command import RemoteCommand
from gputui.model import codec, selector
from gputui.model.device import Device
from gputui.model.snapshot import Snapshot
from gputui.render import hosts as tables
from gputui.store.config import Settings

T = TypeVar("T")
DOCTOR_S = 30  # `gputui doctor` takes 20 s if a card hangs
MAX_INSTALL_HINTS = 2


class HostResults(Frozen, Generic[T]):
    documents: dict[str, T]  # by host, in the order in which they were named
    has_all: bool
    bare_hosts: list[str]  # those that have no gputui, and ran the code that was sent

    def print_install_hints(self, what: str) -> None:
        for host in self.bare_hosts[:MAX_INSTALL_HINTS]:
            output.print_message(f"{host}: {launcher.not_installed(host, what)}")
        if others := self.bare_hosts[MAX_INSTALL_HINTS:]:
            output.print_message(f"the same holds for {tables.list_names(others)}")

    def status(self, *statuses: int) -> int:
        if FAULT_FOUND in statuses:
            return FAULT_FOUND
        return max([SUCCESS if self.has_all else INCONCLUSIVE, *statuses])


@contextmanager
def _progress(host_count: int) -> Iterator[Callable[[list[str]], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(16), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    is_shown = sys.stderr.isatty()
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        disable=not is_shown,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=host_count)
        yield lambda left: bar.update(task, completed=host_count - len(left), description=tables.list_names(left))


def gather(
    arguments: Namespace, settings: Settings, command: RemoteCommand[T], each: Callable[[str, T], None] | None = None
) -> HostResults[T]:
    """Run a command on every host, and return their JSON documents.

    `each` is called with every document as it arrives, so that a slow host does not delay the output of the others.
    """
    hosts, documents = ssh.expand_hosts(arguments.host, settings), dict[str, T]()
    bare_hosts = []
    with (
        _progress(len(hosts)) as progress,
        closing(remote_command.run_on_hosts(hosts, command, settings, progress)) as answers,
    ):
        for answer in answers:
            if answer.document is None:
                output.print_message(f"{answer.host}: {answer.failure}")
            else:
                documents[answer.host] = answer.document
                bare_hosts += [answer.host] if answer.is_from_sent_code else []
                if each:
                    each(answer.host, answer.document)
    return HostResults(
        {host: documents[host] for host in hosts if host in documents}, len(documents) == len(hosts), bare_hosts
    )


def print_document(host: str, document: object, also: frozenset[str] = frozenset()) -> None:
    """Print a host's result as one line of JSON, labelled with its name from --host, since host names may repeat."""
    data = codec.encode(document, also)
    output.write(json.dumps({"schema": data["schema"], "host": host} | data | {"host": host}, separators=(",", ":")))


def reader(kind: type[T]) -> Callable[[Any], T]:
    return lambda data: codec.decode(kind, data, lenient=True)


def _matching(items: Sequence[str], devices: Sequence[Device]) -> tuple[Device, ...]:
    """Return the devices that match any item of a -g list. Finding none is no error, as another host may match."""
    ids = set[str]()
    for item in items:
        with suppress(selector.NoMatchError):
            ids |= {device.id for device in selector.match(item, devices)}
    return tuple(device for device in devices if device.id in ids)


def listing(arguments: Namespace) -> int:
    settings = output.settings_from(arguments)
    items = None if arguments.gpus is None else selector.items(arguments.gpus)
    chosen: dict[str, Sequence[Device]] = {}

    def take(host: str, snapshot: Snapshot) -> None:
        for notice in snapshot.notices[:10]:
            output.print_message(f"{host}: {notice}")
        if not snapshot.cards:
            output.print_message(f"{host}: no GPU was found")
        if arguments.at is not None:  # the snapshot may be much older, or imported from a third host
            then = clock.readable(snapshot.time)
            output.print_message(f"{host}: {snapshot.host} as it was at {then}")
        if items:
            snapshot = replace(snapshot, devices=_matching(items, snapshot.devices))
        chosen[host] = [device for device in snapshot.devices if items or device.kind != "cpu"]
        if arguments.json:
            print_document(host, snapshot, output.extra_fields(arguments))

    at = None if arguments.at is None else clock.timestamp(times.parse_at_s(arguments.at))  # time zones may differ
    words = ["list", "--json", *as_flags(at=at, commands=arguments.commands, no_opencl=not settings.opencl)]
    command = RemoteCommand(words, stream.snapshot_from)
    answers = gather(arguments, settings, command, take)
    if items and answers.documents and not any(chosen.values()):
        raise GputuiError(f"no host has a device that matches {arguments.gpus[:80]!r}", answers.status() or None)
    if any(chosen.values()) and not arguments.json:
        odd = tables.odd_versions({host: snapshot.devices for host, snapshot in answers.documents.items()})
        in_order = {host: chosen[host] for host in answers.documents}
        output.print_lines(tables.cards(in_order, odd, output.terminal_width()), settings)
    return answers.status()


def doctor(arguments: Namespace) -> int:
    from gputui.cli.doctor import status_of
    from gputui.doctor.findings import Report
    from gputui.render import diagnosis

    if arguments.forget or arguments.bug_report:
        raise GputuiError("--forget and --bug-report cannot be used with --host; run them on that machine")
    settings = output.settings_from(arguments)
    command = RemoteCommand(["doctor", "--json", *as_flags(gpu=arguments.gpus)], reader(Report), DOCTOR_S)
    answers = gather(arguments, settings, command, print_document if arguments.json else None)
    if answers.documents and not arguments.json:
        output.print_lines(diagnosis.lines_for_hosts(answers.documents, output.prose_width()), settings)
    answers.print_install_hints("the test kernel")
    return answers.status(*map(status_of, answers.documents.values()))


def why(arguments: Namespace) -> int:
    from gputui.render import explanations
    from gputui.why.explanation import Explanations
    from gputui.why.stuck import LIKELY_AFTER_S

    settings = output.settings_from(arguments)
    duration = arguments.duration and f"{arguments.duration:f}"
    words = ["why", "--json", *as_flags(gpu=arguments.gpus, pid=arguments.pid, duration=duration)]
    command = RemoteCommand(words, reader(Explanations), arguments.duration or LIKELY_AFTER_S)
    answers = gather(arguments, settings, command, print_document if arguments.json else None)
    for host in (host for host, document in answers.documents.items() if not document.devices):
        output.print_message(
            f"{host}: {'the process was not seen on any card' if arguments.pid else 'no GPU was found'}"
        )
    if not arguments.json and (found := {host: d.devices for host, d in answers.documents.items() if d.devices}):
        output.print_lines(explanations.lines_for_hosts(found, output.prose_width()), settings)
    if any(
        one.cause != "idle" and not one.where for host in answers.bare_hosts for one in answers.documents[host].devices
    ):
        answers.print_install_hints("naming a program's line")
    return answers.status()


def check(arguments: Namespace) -> int:
    from gputui.check import across_hosts, expectation, procedure, report
    from gputui.check.findings import CheckResult
    from gputui.cli import progress
    from gputui.cli.check import status_of
    from gputui.render import check_result

    def read(data: Any) -> CheckResult:
        if not (result := reader(CheckResult)(data)).devices:
            raise ValueError("the check result lists no card")
        return result

    settings, path = output.settings_from(arguments), progress.report_path(arguments.report)
    if path and ssh.expand_hosts(arguments.host, settings)[1:]:
        raise GputuiError("--report works with one host at a time; use --json for several")
    expected = None if arguments.expect is None else expectation.parse(arguments.expect)
    given = as_flags(gpu=arguments.gpus, level=arguments.level, expect=expected, force=arguments.force)
    work_s = procedure.max_duration_s(arguments.level, settings)
    answers = gather(arguments, settings, RemoteCommand(["check", "--json", "--attached", *given], read, work_s))
    results = across_hosts.compare_hosts([replace(one, host=host) for host, one in answers.documents.items()], settings)
    if arguments.json:
        for result in results:
            print_document(result.host, result)
    elif results:
        output.print_lines(
            check_result.lines_for_hosts(results, output.prose_width(), has_all=answers.has_all), settings
        )
    status = answers.status(*(status_of(result, strict=arguments.strict) for result in results))
    if path and results:
        progress.write_report(path, report.page(results[0]), status)
    return status
