"""`run`."""

from argparse import Namespace

from gputui.cli import output
from gputui.errors import WELL, GputuiError
from gputui.launch.request import Request
from gputui.launch.run import Launch

SWITCHES = ("wait", "fastest", "each", "isolate", "verify", "force", "good_drivers")


def main(arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        raise GputuiError("say what to run, as in `gputui run -g 0 -- clinfo`")
    request = Request(
        tuple(command),
        arguments.gpus,
        arguments.count,
        arguments.min_free_memory,
        without_drivers=tuple(arguments.without_driver),
        **{name: getattr(arguments, name) for name in SWITCHES},
    )
    settings = output.settings_from(arguments)
    if not arguments.detach:
        return Launch(request, settings, output.say).run()
    from gputui.launch import jobs

    job = jobs.start(request)
    print(job.id)
    output.say(f"job {job.id} is {job.state}; its log is {job.log}")
    return WELL
