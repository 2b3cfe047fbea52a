"""`run`."""

import os
import sys
from argparse import Namespace

from gputui.base.errors import WELL, GputuiError
from gputui.base.records import replace
from gputui.cli import output
from gputui.launch.request import Request
from gputui.model.codec import Verbatim
from gputui.monitor.local import Monitor
from gputui.store.config import Settings

SWITCHES = ("wait", "fastest", "each", "isolate", "verify", "summary", "force", "good_drivers", "bind")


def main(arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if arguments.batch is not None and command:
        raise GputuiError("--batch takes its commands from the file, so none may follow")
    if arguments.batch is None and not (command and command[0]):
        raise GputuiError("say what to run, as in `gputui run -g 0 -- clinfo`")
    settings, request = output.settings_from(arguments), _request(command, arguments)
    if arguments.batch is not None:
        return _submit_batch(arguments.batch, request, settings)
    if arguments.detach:
        from gputui.launch import submitting

        job = submitting.start(request, output.say)
        output.write(str(job.id))
        output.say(f"job {job.id} {'is' if job.is_alive else 'has'} {job.state}; its log is {job.log}")
        output.warn_of_logout()
        return WELL
    monitor = Monitor(settings, depth=request.depth)
    monitor.begin()  # the cards are read while the rest is imported
    from gputui.launch.run import Launch

    return Launch(request, settings, output.say).run(monitor)


def _submit_batch(name: str, request: Request, settings: Settings) -> int:
    from gputui.launch import batch, submitting
    from gputui.launch.choosing import Chooser
    from gputui.system import SYSTEM

    if not SYSTEM.has_inherited_locks:
        raise GputuiError("the queue needs file locks that Windows lacks")
    commands = batch.read(name, output.say)
    request = replace(request, wait=True, count=request.count or (None if request.each else 1))
    with Monitor(settings) as monitor:
        chooser = Chooser(request, os.environ)
        chooser.require_possible(chooser.look(monitor, output.say))
    ids = submitting.submit_batch(request, commands)
    named = f"{ids[0]}-{ids[-1]}" if ids[1:] else str(ids[0])
    output.write(named if sys.stdout.isatty() else "\n".join(map(str, ids)))
    output.say(
        f"queued {len(ids):,} from {'stdin' if name == '-' else name}; `gputui jobs wait {named}` waits for them"
    )
    output.warn_of_logout()
    return WELL


def _request(command: list[Verbatim], arguments: Namespace) -> Request:
    if arguments.memory is not None and (arguments.each or (arguments.count or 1) > 1 or not arguments.memory):
        raise GputuiError("--memory is a share, above 0, of one card; it does not go with --each or a --count above 1")
    return Request(
        tuple(command),
        arguments.gpus,
        arguments.count,
        arguments.min_free_memory,
        numbering=arguments.numbering,
        without_drivers=tuple(arguments.without_driver),
        retries=arguments.retries,
        time_limit_s=arguments.time_limit,
        memory_bytes=arguments.memory,
        **{name: getattr(arguments, name) for name in SWITCHES},
    )
