"""The commands that read the history: `events`, `usage` and `list --at`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gputui.base import clock, times
from gputui.base.errors import INCONCLUSIVE, SUCCESS, GputuiError
from gputui.base.records import replace
from gputui.base.text import as_flags
from gputui.cli import output
from gputui.export import csv_rows
from gputui.feeds.remote_command import RemoteCommand
from gputui.history import usage as accounts
from gputui.history.archive import Archive, Period
from gputui.history.usage import Usage
from gputui.model.snapshot import SCHEMA, Event, Snapshot
from gputui.render import history
from gputui.store.config import Settings
from gputui.system import SYSTEM

KEYS = {"user": ["user"], "gpu": ["host", "id", "index", "name"], "host": ["host"]}
AMOUNTS = ["gpu_hours", "busy_gpu_hours", "energy_kwh"]


@dataclass(frozen=True, kw_only=True)
class EventList:
    schema: int = SCHEMA
    host: str
    events: list[Event]
    left_out: tuple[str, ...] = ()  # why the list is known to be partial


def _period_s(arguments: Namespace, *, is_closed: bool = False) -> tuple[float | None, float | None]:
    """Return the times of --since and --until. With `is_closed`, the second is the period's last millisecond."""
    since, until = (None if text is None else times.parse_past(text) for text in (arguments.since, arguments.until))
    since_s = None if since is None else since.start_s
    until_s = None if until is None else until.last_s if is_closed else until.end_s
    if since_s is not None and until_s is not None and since_s >= until_s:
        raise GputuiError(
            f"--since ({clock.readable_epoch(since_s)}) is not before --until ({clock.readable_epoch(until_s)}). "
            "A time without a day means the most recent one, so you may need to add the day, as in 'today 17:00'"
        )
    return since_s, until_s


def _period_flags(period_s: tuple[float | None, float | None]) -> list[str]:
    """Return the --since, --until and --own flags to pass to gputui on a remote host.

    The times are absolute, since time zones may differ. --own keeps imported history from being counted twice.
    """
    since, until = (None if at_s is None else clock.timestamp(at_s) for at_s in period_s)
    return as_flags(own=True, since=since, until=until)


def _report_left_out(reasons: Sequence[str]) -> int:
    """Print why a result is partial, and return the exit status for that result."""
    for reason in reasons:
        output.print_message(f"part of the history was left out: {reason}")
    return INCONCLUSIVE if reasons else SUCCESS


def _report_hosts(documents: Mapping[str, EventList | Usage]) -> int:
    return _report_left_out([f"{host}: {reason}" for host, own in documents.items() for reason in own.left_out[:10]])


def snapshot_at(when: str) -> Snapshot:
    from gputui.feeds.history_playback import HistoryPlayback

    playback = HistoryPlayback(Archive(), times.parse_at_s(when))
    _report_left_out(playback.archive.left_out(None))
    gap = "nothing was recorded at that time; showing the last earlier snapshot: " if playback.is_in_a_gap else ""
    output.print_message(f"{gap}{playback.host} as it was at {clock.readable(playback.start_frame.snapshot.time)}")
    return playback.start_frame.snapshot


def _print_events(found: list[Event], settings: Settings, since_s: float | None, until_s: float | None) -> None:
    if found:
        has_hosts = any(event.host != SYSTEM.host_name() for event in found)
        lines = (history.event_lines(event, output.terminal_width(), has_hosts=has_hosts) for event in found)
        output.print_lines((line for own in lines for line in own), settings)
    else:
        limits = {"since": since_s, "until": until_s}  # they show which day a bare time was taken to mean
        period = "".join(f" {word} {clock.readable_epoch(at_s)}" for word, at_s in limits.items() if at_s is not None)
        output.print_message(f"no event was recorded{period}")


def events(arguments: Namespace) -> int:
    settings, archive = output.settings_from(arguments), Archive()
    since_s, until_s = _period_s(arguments, is_closed=True)
    found = archive.events(
        Period(round(1000 * (since_s or 0)), Period().end_ms if until_s is None else round(1000 * until_s))
    )
    found = [event for event in found if event.host == SYSTEM.host_name() or not arguments.own]
    left_out = archive.left_out(since_s)
    if arguments.json:
        output.print_json(EventList(host=SYSTEM.host_name(), events=found, left_out=left_out))
    elif found or not left_out:
        _print_events(found, settings, since_s, until_s)
    return _report_left_out(left_out)


def _print_usage(used: Usage, arguments: Namespace, settings: Settings) -> None:
    if arguments.csv:
        names = [*KEYS[used.by], *AMOUNTS]
        rows = ([*(getattr(row, name) for name in names), used.covered_percent] for row in used.rows)
        output.stream(csv_rows.as_text([[*names, "covered_percent"], *rows]))
    else:
        output.print_lines(history.usage_lines(used, output.prose_width()), settings)


def usage(arguments: Namespace) -> int:
    settings, archive = output.settings_from(arguments), Archive()
    used = accounts.summarize(
        archive, *_period_s(arguments), arguments.by, SYSTEM.host_name() if arguments.own else None
    )
    if arguments.json:
        output.print_json(used)
    else:
        _print_usage(used, arguments, settings)
    return _report_left_out(used.left_out)


def events_of_hosts(arguments: Namespace) -> int:
    from gputui.cli import hosts

    def read(data: object) -> EventList:
        document = hosts.reader(EventList)(data)
        return replace(document, events=[replace(event, time=_to_local_time(event.time)) for event in document.events])

    settings, period_s = output.settings_from(arguments), _period_s(arguments, is_closed=True)
    question = RemoteCommand(["events", "--json", *_period_flags(period_s)], read)
    answers = hosts.gather(arguments, settings, question, hosts.print_document if arguments.json else None)
    if answers.documents and not arguments.json:
        found = [replace(event, host=host) for host, document in answers.documents.items() for event in document.events]
        _print_events(sorted(found, key=lambda event: clock.epoch_s(event.time)), settings, *period_s)
    return answers.status(_report_hosts(answers.documents))


def _to_local_time(stamp: str) -> str:
    try:
        return clock.timestamp(clock.epoch_s(stamp))
    except (OverflowError, OSError):
        raise ValueError(f"{stamp[:40]!r} is not a time") from None


def usage_of_hosts(arguments: Namespace) -> int:
    from gputui.cli import hosts

    def read(data: object) -> Usage:
        document = hosts.reader(Usage)(data)
        return replace(document, since=_to_local_time(document.since), until=_to_local_time(document.until))

    words = ["usage", "--json", f"--by={arguments.by}", *_period_flags(_period_s(arguments))]
    settings = output.settings_from(arguments)
    answers = hosts.gather(
        arguments, settings, RemoteCommand(words, read), hosts.print_document if arguments.json else None
    )
    if answers.documents and not arguments.json:
        _print_usage(accounts.merge_hosts(answers.documents, arguments.by), arguments, settings)
    return answers.status(_report_hosts(answers.documents))
