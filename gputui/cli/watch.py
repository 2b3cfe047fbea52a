"""The `watch` command."""

import signal
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import closing, suppress
from itertools import islice
from math import inf

from gputui.base.errors import INCONCLUSIVE, SUCCESS
from gputui.base.text import as_flags
from gputui.cli import output
from gputui.export import csv_rows
from gputui.history.job_events import JobEventFollower
from gputui.model import codec
from gputui.model.snapshot import Snapshot
from gputui.monitor.alert_command import AlertCommand
from gputui.monitor.alert_command import check as check_alert_command
from gputui.monitor.alerts import Alerts
from gputui.monitor.local import STREAM_TIMEOUT_S, Monitor
from gputui.store import config
from gputui.store.config import Settings


def local_snapshots(settings: Settings, count: int | None) -> Generator[Snapshot, None, None]:
    with Monitor(settings, depth="full") as monitor:
        snapshots = monitor.stream(inf if count == 1 else STREAM_TIMEOUT_S)
        alerts, job_events = Alerts(settings), JobEventFollower()
        for snapshot in islice(snapshots, count):
            yield job_events.annotate(alerts.annotate(snapshot))


def settings_with_alerts(arguments: Namespace, **more: object) -> Settings:
    command = None if arguments.on_alert is None else config.parse_command(arguments.on_alert)
    settings = output.settings_from(arguments, alert_command=command, **more)
    check_alert_command(settings.alert_command)
    return settings


def main(arguments: Namespace) -> int:
    settings = settings_with_alerts(arguments)
    alert_command = AlertCommand(
        settings, output.print_message, sys.stderr
    )  # stdout carries the snapshots, so the command's output goes to stderr
    also, unreachable_hosts = output.extra_fields(arguments), set[str]()
    if arguments.host:
        from gputui.feeds import remote, ssh

        flags = as_flags(commands=arguments.commands)
        snapshots = remote.follow(ssh.expand_hosts(arguments.host, settings), settings, flags, arguments.count)
    else:
        snapshots = local_snapshots(settings, arguments.count)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(snapshots), suppress(KeyboardInterrupt):  # Ctrl-C is the usual way to end `watch`
        output.stream(csv_rows.as_text([csv_rows.HEADER]) if arguments.csv else "")
        for snapshot in snapshots:
            alert_command.submit(snapshot)
            if not snapshot.unreachable:
                unreachable_hosts.discard(snapshot.host)
            elif snapshot.host not in unreachable_hosts:
                unreachable_hosts.add(snapshot.host)
                output.print_message(f"{snapshot.host}: {snapshot.unreachable}")
            if not snapshot.is_repeat or (snapshot.events and snapshot.devices):  # record the loss of a host
                output.stream(csv_rows.rows(snapshot) if arguments.csv else f"{codec.to_line(snapshot, also)}\n")
    alert_command.drain()
    return INCONCLUSIVE if unreachable_hosts else SUCCESS
