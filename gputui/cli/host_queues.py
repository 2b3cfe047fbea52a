"""Lists the jobs and reservations of other hosts, for --host."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from gputui.base.errors import GputuiError
from gputui.base.text import as_flags
from gputui.cli import hosts, output
from gputui.cli.reservations import NONE_RESERVED
from gputui.feeds.remote_command import RemoteCommand
from gputui.render import host_jobs
from gputui.render import hosts as tables
from gputui.render import reservations as reservation_table
from gputui.render.reservations import ListedReservation

T = TypeVar("T")


class HostReservations(NamedTuple):
    reservations: tuple[ListedReservation, ...]


def _reader(kind: type[T]) -> Callable[[Any], tuple[T, Any]]:
    """Return a function that checks a host's JSON, and also returns it whole, since --json must lose no key."""
    return lambda data: (hosts.reader(kind)(data), data)


def _print_json(host: str, answer: tuple[object, Any]) -> None:
    hosts.print_document(host, answer[1])


def jobs(arguments: Namespace) -> int:
    if arguments.action != "list" or arguments.follow or arguments.force or arguments.tail is not None:
        raise GputuiError("--host only lists jobs; to act on them or read their logs, run the command on that machine")
    settings = output.settings_from(arguments)
    words = ["jobs", "list", *arguments.jobs, "--json", *as_flags(all_users=arguments.all_users)]
    brief = as_flags(brief=arguments.brief or not arguments.json)
    command = RemoteCommand(words, _reader(host_jobs.HostJobs), newer_flags=brief)
    answers = hosts.gather(arguments, settings, command, _print_json if arguments.json else None)
    listings = {host: listing for host, (listing, _) in answers.documents.items()}
    if any(listing.jobs for listing in listings.values()) and not arguments.json:
        output.print_table(host_jobs.table(listings, output.terminal_width(), with_users=arguments.all_users), settings)
    elif listings and not arguments.json:
        output.print_message(
            f"there are no {'such ' if arguments.jobs else ''}jobs on {tables.list_names([*listings])}"
        )
    return answers.status()


def reservations(arguments: Namespace) -> int:
    if (arguments.gpus, arguments.owner, arguments.until, arguments.duration, arguments.reason) != (None,) * 5:
        raise GputuiError("--host only lists reservations; to reserve a card, run the command on its machine")
    settings = output.settings_from(arguments)
    command = RemoteCommand(["reserve", "--json"], _reader(HostReservations))
    answers = hosts.gather(arguments, settings, command, _print_json if arguments.json else None)
    pairs = [(host, one) for host, (listing, _) in answers.documents.items() for one in listing.reservations]
    if pairs and not arguments.json:
        lines = reservation_table.table([one for _, one in pairs])
        output.print_table(tables.prepend_column(tables.column([host for host, _ in pairs]), lines), settings)
    elif answers.documents and not arguments.json:
        output.print_message(f"{NONE_RESERVED} on {tables.list_names([*answers.documents])}")
    return answers.status()
