"""The pages. All but the overview are imported when first opened, which keeps start-up fast."""

from collections.abc import Callable
from typing import Any

from textual.screen import Screen


def _details() -> Screen[None]:
    from gputui.ui.screens.details import Details

    return Details()


def _processes() -> Screen[None]:
    from gputui.ui.screens.processes import Processes

    return Processes()


def _process() -> Screen[None]:
    from gputui.ui.screens.processes import OneProcess

    return OneProcess()


def _jobs() -> Screen[None]:
    from gputui.ui.screens.jobs import Jobs

    return Jobs()


def _job() -> Screen[None]:
    from gputui.ui.screens.jobs import OneJob

    return OneJob()


def _stress() -> Screen[None]:
    from gputui.ui.screens.stress import StressResults

    return StressResults()


def _check() -> Screen[None]:
    from gputui.ui.screens.stress import CheckResultPage

    return CheckResultPage()


def _doctor() -> Screen[None]:
    from gputui.ui.screens.doctor import Doctor

    return Doctor()


def _topology() -> Screen[None]:
    from gputui.ui.screens.texts import Topology

    return Topology()


def _why() -> Screen[None]:
    from gputui.ui.screens.texts import Why

    return Why()


def _events() -> Screen[None]:
    from gputui.ui.screens.history import EventsPage

    return EventsPage()


def _usage() -> Screen[None]:
    from gputui.ui.screens.history import UsagePage

    return UsagePage()


def _help() -> Screen[None]:
    from gputui.ui.screens.texts import Help

    return Help()


BY_NAME: dict[str, Callable[[], Screen[Any]]] = {
    "details": _details,
    "processes": _processes,
    "process": _process,
    "jobs": _jobs,
    "job": _job,
    "stress": _stress,
    "check": _check,
    "doctor": _doctor,
    "topology": _topology,
    "why": _why,
    "events": _events,
    "usage": _usage,
    "help": _help,
}
