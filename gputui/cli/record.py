"""The `record` command."""

import os
import signal
import sys
from argparse import Namespace
from contextlib import closing, suppress
from pathlib import Path

from gputui.base import clock, units
from gputui.base.errors import FAULT_FOUND, INCONCLUSIVE, SUCCESS, GputuiError, UnknownError
from gputui.base.text import count
from gputui.cli import output, watch
from gputui.history import control, files
from gputui.history.options import Options
from gputui.history.recorder import Recorder, recorder_lock
from gputui.model.snapshot import SCHEMA, Event
from gputui.monitor.alert_command import AlertCommand
from gputui.store import log
from gputui.store.config import Settings
from gputui.system import SYSTEM


def _record(path: Path, settings: Settings, arguments: Namespace) -> int:
    alert_command = AlertCommand(settings, output.print_message, sys.stderr)

    def report(event: Event) -> None:
        output.print_message(event.message)
        if event.code == "history":
            log.write(event.message)
        if event.device is None and event.code not in settings.alerts_ignored:
            alert_command.submit_event(event)

    SYSTEM.name_process("gputui-record")
    SYSTEM.handle_exit_requests()
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with recorder_lock(path), closing(Recorder(path, settings, output.extra_fields(arguments), report)) as recorder:
        output.write(f"Recording to {path}")
        if arguments.system and not all(folder.stat().st_mode & 0o001 for folder in path.resolve().parents):
            output.print_message(f"warning: other users cannot reach {path.resolve()}")
        with closing(watch.local_snapshots(settings, None)) as snapshots, suppress(KeyboardInterrupt):
            for snapshot in snapshots:
                alert_command.submit(snapshot)
                recorder.add(snapshot)
                if recorder.failure:
                    raise UnknownError(recorder.failure)
    alert_command.drain()
    return SUCCESS


def _status(path: Path, *, as_json: bool) -> int:
    statuses = [control.status(one) for one in files.existing() if one == path or path != files.SYSTEM_FILE]
    if as_json:
        output.print_json({"schema": SCHEMA, "histories": statuses})
    for one in () if as_json else statuses:
        doing = f"PID {one.pid} is recording" if one.pid else "not recording"
        extent = f", from {clock.readable(one.first)} to {clock.readable(one.last)}" if one.first and one.last else ""
        output.write("\n  ".join([f"{one.path}: {doing}; {units.size(one.size_bytes)}{extent}", *one.troubles]))
    if not statuses:
        output.print_message(files.describe_missing(path))
    return SUCCESS if any(one.pid for one in statuses) else INCONCLUSIVE


def _import(path: Path, settings: Settings, arguments: Namespace) -> int:
    from gputui.feeds.recording import Recording
    from gputui.history import importing

    with closing(Recording(Path(arguments.recording))) as recording:
        limit_bytes, also = settings.history_limit_bytes, output.extra_fields(arguments)
        found_s, new_s, was_full = importing.import_snapshots(path, recording.snapshots(), limit_bytes, also)
    known = (
        f"; {units.duration(found_s - new_s)} was left out, as it was already in the history" if new_s < found_s else ""
    )
    skipped = f"; skipped {count(len(recording.damaged), 'damaged line')}" if recording.damaged else ""
    output.print_message(f"added {units.duration(new_s)} to {path}{known}{skipped}")
    if was_full:
        output.print_message(
            "the history reached its size limit (history.max_size), so the oldest details were deleted"
        )
    return SUCCESS


def _test_alert(settings: Settings) -> int:
    if not settings.alert_command:
        raise GputuiError("there is no alert command; set alerts.command in the config, or give --on-alert")
    errors: list[str] = []
    event = Event(clock.timestamp(), SYSTEM.host_name(), None, "test", "note", "This is a test of gputui's alerts")
    alert_command = AlertCommand(settings, errors.append, sys.stderr)
    alert_command.submit_event(event)
    alert_command.drain(settings.alert_command_s + 1)
    output.print_message(errors[0] if errors else "the alert command ran successfully")
    return FAULT_FOUND if errors else SUCCESS


def _refuse_unused_flags(arguments: Namespace) -> None:
    """Refuse the flags that would seem to change a recorder, but that the chosen mode does not use."""
    mode = "--stop" if arguments.stop else "--status" if arguments.status else None
    if arguments.on_alert is not None and (mode or arguments.recording is not None):
        raise GputuiError(f"--on-alert does nothing with {mode or '--import'}; give it when you start the recorder")
    if arguments.commands and (mode or arguments.test_alert):
        raise GputuiError(f"--commands does nothing with {mode or '--test-alert'}; give it when you start the recorder")


def main(arguments: Namespace) -> int:
    path = files.SYSTEM_FILE if arguments.system else files.own_file()
    _refuse_unused_flags(arguments)
    if arguments.status:
        return _status(path, as_json=arguments.json)
    if arguments.json:
        output.print_message("warning: --json changes nothing without --status")
    if arguments.stop:
        output.print_message(control.stop(path))
        return SUCCESS
    settings = watch.settings_with_alerts(arguments, opencl=False)
    if arguments.test_alert:
        return _test_alert(settings)
    if arguments.system and not os.access(path.parent if path.parent.exists() else path.parents[1], os.W_OK):
        raise GputuiError(f"cannot write {path}; --system needs root")
    if arguments.recording is not None:
        return _import(path, settings, arguments)
    if not arguments.detach:
        return _record(path, settings, arguments)
    on_alert = None if arguments.on_alert is None else settings.alert_command
    output.print_message(control.start(path, Options(arguments.interval, arguments.commands, on_alert)))
    output.warn_of_logout()
    return SUCCESS
