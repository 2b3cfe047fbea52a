"""The background process that waits in the queue for a paused job's cards, and then resumes the job."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from gputui.base.errors import GputuiError
from gputui.jobs import logs, pausing
from gputui.jobs.store import Store
from gputui.monitor.local import Monitor
from gputui.pause import progress
from gputui.process.identity import ProcessId
from gputui.store import config, log
from gputui.system import SYSTEM


def _run(store: Store, id: int) -> None:
    def is_wanted() -> bool:
        with suppress(GputuiError):  # the database may be unreadable for a while
            return (job := store.get(id)) is not None and job.resumer == identity and not job.stop_requested
        return True

    identity = ProcessId.this_process()
    with store.locked():
        job = store.get(id)
    if job and is_wanted():
        turn = pausing.first_turn(store, job)._replace(waits=True, is_wanted=is_wanted)
        with Monitor(config.load_or_default(log.write), thorough=True) as monitor:
            pausing.resume(store, job, monitor, progress.ignore, turn)


def main() -> None:
    SYSTEM.name_process("gputui-resume")
    SYSTEM.reset_signals()
    with suppress(OSError):
        os.chdir("/")
    store, id = Store(Path(sys.argv[1])), int(sys.argv[2])
    try:
        _run(store, id)
    except Exception as error:
        logs.append(store.log(id), log.explain("resuming the job", error))
