"""The `ps` command."""

from argparse import Namespace

from gputui.base.errors import SUCCESS
from gputui.base.text import as_flags
from gputui.cli import output
from gputui.history.idle_times import RecordedIdleTimes
from gputui.model import selector
from gputui.monitor.local import Monitor
from gputui.monitor.process_list import ProcessList, list_processes
from gputui.render import process_text
from gputui.render.lines import line_width

NO_PROCESS = "no process was found on the cards"


def main(arguments: Namespace) -> int:
    settings = output.settings_from(arguments, opencl=False)
    with Monitor(settings) as monitor:
        if not arguments.json:
            output.prepare_lines(settings)  # load the theme while the sampler reads the cards
        snapshot = RecordedIdleTimes().apply(monitor.full_snapshot())
        others = monitor.paused_without_card() if arguments.gpus is None else []
    chosen = snapshot.devices if arguments.gpus is None else selector.select(arguments.gpus, snapshot.devices).devices
    ids = {device.id for device in chosen}
    found = list_processes(snapshot.cards, [card for card in snapshot.cards if card.id in ids], others)
    if arguments.json:
        output.print_json(found, output.extra_fields(arguments))
    elif found.processes:
        output.print_table(process_text.table(found.processes, output.terminal_width()), settings)
    else:
        output.print_message(NO_PROCESS if snapshot.cards else "no GPU was found")
    for notice in found.notices:
        output.print_message(notice)
    return SUCCESS


def of_hosts(arguments: Namespace) -> int:
    from gputui.cli import hosts
    from gputui.feeds.remote_command import RemoteCommand
    from gputui.render import hosts as tables

    def take(host: str, document: ProcessList) -> None:
        for notice in document.notices[:10]:
            output.print_message(f"{host}: {notice}")
        if arguments.json:
            hosts.print_document(host, document, output.extra_fields(arguments))

    settings = output.settings_from(arguments)
    words = ["ps", "--json", *as_flags(gpu=arguments.gpus, commands=arguments.commands or not arguments.json)]
    answers = hosts.gather(arguments, settings, RemoteCommand(words, hosts.reader(ProcessList)), take)
    rows = [(host, process) for host, document in answers.documents.items() for process in document.processes]
    if rows and not arguments.json:
        lead, width = tables.column([host for host, _ in rows]), output.terminal_width()
        lines = process_text.table([process for _, process in rows], width and max(1, width - line_width(lead[0])))
        output.print_table(tables.prepend_column(lead, lines), settings)
    elif answers.documents and not arguments.json:
        output.print_message(NO_PROCESS)
    return answers.status()
