"""Selects jobs by number, range, name or state."""

import re
import time
from functools import partial
from typing import NamedTuple

from gputui.base.errors import GputuiError
from gputui.base.text import describe_unknown
from gputui.jobs import files
from gputui.jobs.actions import JOB_ACTIONS
from gputui.jobs.catalog import Catalog, no_such_job
from gputui.jobs.tables import Tables

GROUPS = {
    "all": ("running", "waiting", "done", "failed", "stopped", "vanished"),
    "waiting": ("waiting",),
    "paused": (),  # some of the waiting and running jobs, which have their own query
    "running": ("running",),
    "stalled": (),  # the same for some of the running jobs
    "done": ("done",),
    "failed": ("failed", "vanished"),
    "stopped": ("stopped",),
    "vanished": ("vanished",),
}
NUMBERS = re.compile(r"#?([0-9]+)(?:-([0-9]+))?")
MAX_NAME_LENGTH = 100
RECENT_S = 86400


class JobSelection(NamedTuple):
    ids: list[int]
    numbered: frozenset[int] = frozenset()  # the jobs that were named by a single number
    removed_count: int = 0  # how many numbers in the ranges belong to removed jobs
    has_only_numbers: bool = False


def check_name(name: str) -> None:
    """Raise GputuiError unless `gputui jobs` could select a job by this name."""
    if not re.fullmatch(rf"[^\s,#-][^\s,]{{0,{MAX_NAME_LENGTH - 1}}}", name) or not name.isprintable():
        raise GputuiError(
            f"a job's name must have 1 to {MAX_NAME_LENGTH} characters, no space or comma, and no - or # at its start"
        )
    if NUMBERS.fullmatch(name.replace("–", "-")) or name.casefold() in (*GROUPS, *JOB_ACTIONS):
        raise GputuiError(f"{name!r} cannot be a job's name, since `gputui jobs` reads it as a number or keyword")


def _items(text: str) -> list[str]:
    joined = re.sub(r"(?<![^\s,])(#?[0-9]+)\s*[-–]\s*([0-9]+)(?![^\s,])", r"\1-\2", text)
    return re.split(r"[,\s]+", joined.strip(", \t\r\n").casefold())


def select(catalog: Catalog, text: str) -> JobSelection:
    """Return the jobs that a list such as `3,5-9,failed,sweep` selects."""
    ids, numbered, removed_count, items = set[int](), set[int](), 0, _items(text)
    for item in items:
        if item in ("paused", "stalled"):
            ids.update(catalog.collect(Tables.ids_paused if item == "paused" else Tables.ids_stalled))
        elif item in GROUPS:
            ids.update(*(catalog.collect(partial(Tables.ids_of_kind, kind=kind)) for kind in GROUPS[item]))
        elif match := NUMBERS.fullmatch(item):
            low, high = sorted(min(int(digits[:20]), 10**18) for digits in (match[1], match[2] or match[1]))
            if not (found := set(catalog.collect(partial(Tables.ids_between, low=low, high=high)))):
                raise no_such_job(item[:40])
            ids |= found
            if match[2]:
                removed_count += min(high, max(files.last_number() or 0, *found)) - max(low, 1) + 1 - len(found)
            else:
                numbered |= found
        elif named := catalog.collect(partial(Tables.ids_named, name=item.encode(errors="replace").decode())):
            ids.update(named)
        else:
            known = [*GROUPS, *catalog.collect(Tables.names)[-20:]]
            raise GputuiError(f"{item[:40]!r}: {describe_unknown(item, known, 'job name or state')}")
    has_only_numbers = all(item.lstrip("#").isdecimal() for item in items)
    return JobSelection(sorted(ids), frozenset(numbered), removed_count, has_only_numbers)


def current_work(catalog: Catalog) -> JobSelection:
    """Return the jobs that `gputui jobs wait` waits for when it has no arguments.

    These are all jobs of each submission that has an active job, or a recent result that `jobs wait` has not shown. If
    there are none, they are the jobs of the latest submission, so that running the command twice gives the same answer.
    """
    ids = catalog.collect(partial(Tables.ids_unreported, ended_after_s=time.time() - RECENT_S))
    return JobSelection(
        sorted(set(ids or catalog.collect(partial(Tables.ids_submitted_with, id=catalog.highest_id()))))
    )
