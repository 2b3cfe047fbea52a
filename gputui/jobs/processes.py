"""Finds a job's processes from outside the job, as when its supervising process is dead."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from gputui.jobs import logs
from gputui.jobs.state import Job
from gputui.process import tree
from gputui.store.claims import JOB_VARIABLE
from gputui.system import SYSTEM


def _has_mark(process: psutil.Process, mark: str) -> bool:
    # Reading the environment of a process that is stuck in a driver would block.
    return process.status() != psutil.STATUS_DISK_SLEEP and process.environ().get(JOB_VARIABLE) == mark


class ProcessFinder:
    """A callable that returns all live processes of a job.

    These are the job's programs, the members of its Unix session, processes with its GPUTUI_JOB value in their
    environment, and all their descendants. A process that was found once is found again, even if it then leaves its
    parent and clears its environment.
    """

    def __init__(self, job: Job, log: Path) -> None:
        self._job, self._log, self._known = job, log, set[psutil.Process]()

    def _session(self) -> int | None:
        """Return the job's Unix session id, or None if that id may now belong to another process.

        The id is the PID of the session's leader, and is not reused while the session has members.
        """
        leader = self._job.session or self._job.supervisor
        if leader and leader.is_from_this_boot:
            is_unused = not psutil.pid_exists(leader.pid) and logs.is_in_use(self._log)
            return leader.pid if is_unused or leader.is_alive() else None
        return None

    def __call__(self) -> set[psutil.Process]:
        job, session, found = self._job, self._session(), set[psutil.Process]()
        programs = {program.pid for program in job.programs if program.is_alive()}
        excluded, roots = {os.getpid()}, set[int]()
        if job.supervisor and job.supervisor.is_alive():
            # In a Windows virtual environment, the supervisor's parent is a launcher. Ending it would end both.
            roots = {job.supervisor.pid}
            excluded |= {*roots, *(parent.pid for parent in tree.ancestors(job.supervisor.pid)[:1])}
        for pid in set(psutil.pids()) - excluded:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                is_member = pid in programs or process in self._known or (session and SYSTEM.session_of(pid) == session)
                if (is_member or _has_mark(process, job.mark)) and process.status() != psutil.STATUS_ZOMBIE:
                    found.add(process)
        daemons = {process for process in found if tree.is_daemon(process)}
        found -= daemons | tree.descendants(process.pid for process in daemons)
        self._known = found | tree.descendants(roots | {process.pid for process in found}, excluded)
        return self._known
