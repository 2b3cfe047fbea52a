"""The `run` command."""

import sys
from argparse import Namespace

from gputui.base.errors import SUCCESS, GputuiError
from gputui.base.records import replace
from gputui.cli import output
from gputui.launch.request import SWITCHES, Request
from gputui.model.codec import Verbatim
from gputui.monitor.local import Monitor
from gputui.store.config import Settings
from gputui.system import SYSTEM


def main(arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if arguments.batch is not None and command:
        raise GputuiError("--batch reads the commands from a file, so leave out the command")
    if arguments.batch is None and not (command and command[0]):
        raise GputuiError("say what to run, as in `gputui run -g 0 -- clinfo`")
    settings, request = output.settings_from(arguments), _request(command, arguments)
    if request.wants_free_cards and not request.isolate and command:
        from gputui.runtimes import overrides

        if objection := overrides.describe_override(" ".join([*command, ""])):
            raise GputuiError(f"the command was not run, since {objection}")
    if arguments.batch is not None or arguments.detach or arguments.after is not None:
        if settings.alert_command:
            _warn_of_alert_command(settings)
        return _submit(request, settings, arguments)
    if arguments.name is not None or arguments.first:
        raise GputuiError("--name and --first are for jobs; add --detach, or use --batch")
    monitor = Monitor(settings, depth=request.depth)
    from gputui.launch.run import Launch  # this is imported while the sampler reads the cards

    return Launch(request, settings, output.print_message).run(monitor)


def _warn_of_alert_command(settings: Settings) -> None:
    from gputui.monitor import alert_command

    try:
        alert_command.check(settings.alert_command)
    except GputuiError as error:
        output.print_message(f"warning: {error}")


def _submit(request: Request, settings: Settings, arguments: Namespace) -> int:
    from gputui.jobs import selection, submit
    from gputui.jobs.catalog import Catalog
    from gputui.jobs.state import Command

    if arguments.name is not None:
        selection.check_name(arguments.name)
    after = [] if arguments.after is None else _dependencies(",".join(arguments.after))
    if arguments.batch is None:
        if not after:  # with --after, an earlier job may still build the program
            submit.require_program(request.command[0])
        commands = [Command(request.command)]
    else:
        from gputui.jobs import batch

        commands = batch.read(arguments.batch, check_programs=not after)
    ids = submit.submit(
        request, commands, submit.Options(arguments.name, arguments.first, after), settings, output.print_message
    )
    numbers = f"{ids[0]}-{ids[-1]}" if ids[1:] else str(ids[0])
    output.write(numbers if sys.stdout.isatty() else "\n".join(map(str, ids)))
    if arguments.batch is None:
        job = (catalog := Catalog()).get(ids[0])
        for remark in job.remarks:
            output.print_message(remark)
        state = f"is {job.state.value}" if job.is_active else "has ended"
        output.print_message(f"job {job.id} {state}; its log is {catalog.own.log(job.id)}")
    else:
        source = "stdin" if arguments.batch == "-" else arguments.batch
        output.print_message(
            f"queued {len(ids):,} from {source}; run `gputui jobs wait {numbers}` to wait for the jobs"
        )
    output.warn_of_logout()
    return SUCCESS


def _dependencies(text: str) -> list[int]:
    from gputui.jobs import selection
    from gputui.jobs.catalog import Catalog

    chosen = selection.select(Catalog(), text)
    if chosen.removed_count:
        raise GputuiError(f"--after: some of the jobs {text[:40]} have been removed, so their results are unknown")
    if not chosen.ids:
        raise GputuiError(f"--after: no job matches {text[:40]}")
    return chosen.ids


def _request(command: list[Verbatim], arguments: Namespace) -> Request:
    if arguments.memory is not None and (arguments.each or (arguments.count or 1) > 1 or not arguments.memory):
        raise GputuiError(
            "--memory needs a size above 0 and a single card, so it cannot be used with --each or a --count above 1"
        )
    if arguments.stall_limit and not SYSTEM.has_device_files:
        raise GputuiError("--stall-limit works only on Linux; --time-limit works everywhere")
    request = Request(
        tuple(command),
        arguments.gpus,
        arguments.count,
        arguments.min_free_memory,
        numbering=arguments.numbering,
        without_drivers=tuple(arguments.without_driver),
        retries=arguments.retries,
        time_limit_s=arguments.time_limit,
        stall_limit_s=arguments.stall_limit,
        memory_bytes=arguments.memory,
        **{name: getattr(arguments, name) for name in SWITCHES},
    )
    if arguments.batch is not None:
        return replace(request, wait=True, count=request.count or (None if request.each else 1))
    needs_cards = (arguments.gpus or "").strip().lower() != "cpu"
    return replace(request, wait=True) if (arguments.first or arguments.after) and needs_cards else request
