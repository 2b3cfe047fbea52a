"""The tables of a job database, and the queries on them.

A job's row holds its whole record as JSON. The other columns repeat the fields that queries need, so that starting or
submitting a job reads only a few rows.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from gputui.base import clock
from gputui.base.errors import RUN_FAILED
from gputui.base.records import replace
from gputui.jobs import context, reason, state
from gputui.jobs.state import Job, Now, Result, State, Submission
from gputui.model import codec
from gputui.store import sqlite

T = TypeVar("T")
SCHEMA = (
    "CREATE TABLE submissions (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, record TEXT NOT NULL,"
    " environment TEXT)",
    "CREATE INDEX submissions_by_name ON submissions (name) WHERE name IS NOT NULL",
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, submission INTEGER NOT NULL, kind TEXT NOT NULL, lane TEXT,"
    " since_s REAL NOT NULL, position INTEGER NOT NULL, ended_s REAL, card_s REAL NOT NULL,"
    " is_reported INTEGER NOT NULL DEFAULT 0, record TEXT NOT NULL)",
    "CREATE INDEX jobs_by_kind ON jobs (kind, since_s, position, card_s)",
    "CREATE INDEX jobs_by_lane ON jobs (lane, since_s, position) WHERE lane IS NOT NULL",
    "CREATE INDEX jobs_by_end ON jobs (ended_s) WHERE ended_s IS NOT NULL",
    "CREATE INDEX jobs_by_submission ON jobs (submission)",
    # The jobs that must still succeed before those of a submission may start.
    "CREATE TABLE unmet (job INTEGER, submission INTEGER, PRIMARY KEY (job, submission)) WITHOUT ROWID",
    "CREATE INDEX unmet_by_submission ON unmet (submission)",
)
FORMAT = sqlite.DatabaseFormat(
    "job database", application_id=0x4750554A, version=1, schema=SCHEMA, busy_timeout_s=30
)  # "GPUJ"
SEARCHED = (  # the text that a filter is matched against
    "printf('%d %s %s %s %s %s', id, kind, CASE WHEN kind = 'waiting' AND lane IS NULL THEN 'paused' END,"
    " (SELECT name FROM submissions WHERE id = submission), json_extract(record, '$.reason.message'),"
    " coalesce(json_extract(record, '$.command.line'),"
    " (SELECT group_concat(value, ' ') FROM json_each(record, '$.command.arguments'))))"
)


class Totals(NamedTuple):
    counts: dict[str, int]  # by `Job.kind`
    card_s: float  # GPU-seconds: each attempt's duration times its number of cards
    failures: dict[str, int]  # the failed jobs, by the code of their reason


class Ending(NamedTuple):
    submission_id: int
    id: int
    kind: str
    ended_s: float


class LaneHead(NamedTuple):
    """The first of a series of waiting jobs that must start in order (see `lane_of`).

    These tuples sort in queue order.
    """

    since_s: float
    position: int
    id: int
    lane: str
    is_blocked: bool  # the job waits for other jobs to succeed

    @property
    def context_key(self) -> str:
        return self.lane.partition(":")[0]


def lane_of(job: Job) -> str:
    """Return a key that is equal for waiting jobs with identical needs. Such a series of jobs is called a lane.

    A lane's jobs start in order, so a scheduler reads just the first. The key has three parts, which stand for the
    user, limits and sandbox; the card requirements; and the folder, dependencies and launch options.
    """
    submission = job.submission
    need = f"job{job.id}" if job.state is State.STARTING else submission.need
    rest = submission.folder, submission.after and submission.id, submission.request.setup_options
    return f"{submission.context_key}:{need}:{context.digest(*rest)}"


def group_of(lane: str) -> str:
    """Return the part of a `lane_of` key that is equal for all jobs which compete for the same cards."""
    return lane[: lane.rindex(":") + 1]


def card_s(job: Job) -> float:
    """Return the GPU-seconds of the job's finished attempts: each duration times its number of cards."""
    return sum((attempt.duration_s or 0) * len(attempt.devices) for attempt in job.attempts)


def _record_of(submission: Submission) -> str:
    return codec.to_line(submission._replace(id=0, machine=""))


def _decoded(kind: type[T], text: str) -> T:
    try:
        return codec.decode(kind, json.loads(text))
    except (ValueError, TypeError) as error:
        raise sqlite3.DataError(f"a record cannot be read: {error}") from None


class Tables:
    """The queries and changes of one transaction on a job database."""

    def __init__(self, database: sqlite3.Connection, machine: str) -> None:
        self._database, self._machine = database, machine
        self._submissions: dict[int, Submission] = {}
        self._failed_submissions: set[int] = set()  # so that stopping a batch fails its dependents only once
        self.saved: dict[int, Job] = {}

    def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._database.execute(query, values)]

    def _jobs(self, conditions: str, *values: object) -> list[Job]:
        rows = self._database.execute(f"SELECT submission, record FROM jobs {conditions}", values).fetchall()
        return [replace(_decoded(Job, record), submission=self.submission(id)) for id, record in rows]

    # Reading

    def submission(self, id: int) -> Submission:
        if id not in self._submissions:
            record = next(iter(self._column("SELECT record FROM submissions WHERE id = ?", id)), "")
            self._submissions[id] = _decoded(Submission, record)._replace(id=id, machine=self._machine)
        return self._submissions[id]

    def active_submissions(self) -> list[Submission]:
        query = "SELECT DISTINCT submission FROM jobs WHERE kind IN ('running', 'waiting')"
        return list(map(self.submission, self._column(query)))

    def environment(self, submission: Submission) -> dict[str, str] | None:
        """Return the submitter's environment, or None for a job of release 1.0.0, which stored none."""
        for text in filter(None, self._column("SELECT environment FROM submissions WHERE id = ?", submission.id)):
            return {str(name): str(value) for name, value in json.loads(text).items()}
        return None

    def get(self, id: int) -> Job | None:
        return next(iter(self._jobs("WHERE id = ?", id)), None)

    def get_many(self, ids: Iterable[int]) -> list[Job]:
        return list(filter(None, map(self.get, ids)))

    def get_changed(self, ids: Iterable[int], known: dict[int, tuple[str, Job]]) -> list[Job]:
        """Return the jobs like `get_many`, but decode only those whose record differs from the one kept in `known`."""
        query, jobs = "SELECT id, submission, record FROM jobs WHERE id IN (SELECT value FROM json_each(?))", []
        for id, submission, record in self._database.execute(query, [json.dumps(list(ids))]).fetchall():
            if id not in known or (known[id][0], known[id][1].submission) != (record, self.submission(submission)):
                known[id] = record, replace(_decoded(Job, record), submission=self.submission(submission))
            jobs.append(known[id][1])
        return jobs

    def ids_matching(self, words: Sequence[str], limit: int) -> list[int]:
        """Return the newest jobs that have every word in their number, kind, name, command or reason."""
        # SQLite's own lower() is faster, but knows only ASCII.
        self._database.create_function("fold", 1, lambda data: data.decode(errors="replace").casefold())
        folded = (f"lower({SEARCHED})" if word.isascii() else f"fold(CAST({SEARCHED} AS BLOB))" for word in words)
        conditions = " AND ".join(f"instr({text}, ?)" for text in folded)
        return self._column(f"SELECT id FROM jobs WHERE {conditions} ORDER BY id DESC LIMIT ?", *words, limit)

    def ids_failed_last(self, limit: int) -> list[int]:
        query = "SELECT id FROM jobs WHERE kind IN ('failed', 'vanished') ORDER BY since_s DESC, position DESC LIMIT ?"
        return self._column(query, limit)

    def ids_between(self, low: int, high: int) -> list[int]:
        return self._column("SELECT id FROM jobs WHERE id BETWEEN ? AND ?", low, high)

    def ids_of_kind(self, kind: str, limit: int = -1) -> list[int]:
        """Return the numbers of the jobs that have this `Job.kind`, in queue order."""
        return self._column("SELECT id FROM jobs WHERE kind = ? ORDER BY since_s, position LIMIT ?", kind, limit)

    def ids_named(self, name: str) -> list[int]:
        query = "SELECT id FROM jobs WHERE submission IN (SELECT id FROM submissions WHERE name = ?)"
        return self._column(query, name.casefold())

    def names(self) -> list[str]:
        return self._column("SELECT DISTINCT name FROM submissions WHERE name IS NOT NULL")

    def ids_ended_last(self, limit: int) -> list[int]:
        return self._column(
            "SELECT id FROM jobs WHERE ended_s IS NOT NULL ORDER BY ended_s DESC, id DESC LIMIT ?", limit
        )

    def ids_unreported(self, ended_after_s: float) -> list[int]:
        """Return all jobs of each submission with an active job, or a recent result not yet shown by `jobs wait`."""
        return self._column(
            "SELECT id FROM jobs WHERE submission IN (SELECT submission FROM jobs WHERE kind IN ('running', 'waiting')"
            " UNION SELECT submission FROM jobs WHERE ended_s > ? AND NOT is_reported)",
            ended_after_s,
        )

    def ids_unannounced(self) -> list[int]:
        """Return the failed jobs that neither an alert nor `jobs wait` has reported, in the order that they ended."""
        return self._column(
            "SELECT id FROM jobs WHERE kind IN ('failed', 'vanished') AND NOT is_reported"
            " AND json_extract(record, '$.announced_end') IS NOT json_extract(record, '$.ended') ORDER BY +ended_s"
        )

    def ids_submitted_with(self, id: int) -> list[int]:
        return self._column("SELECT id FROM jobs WHERE submission = (SELECT submission FROM jobs WHERE id = ?)", id)

    def highest_id(self) -> int:
        return sqlite.query_number(self._database, "SELECT max(id) FROM jobs") or 0

    def totals(self) -> Totals:
        rows = self._database.execute("SELECT kind, count(*), sum(card_s) FROM jobs GROUP BY kind").fetchall()
        query = "SELECT json_extract(record, '$.reason.code'), count(*) FROM jobs WHERE kind = 'failed' GROUP BY 1"
        failures = dict(self._database.execute(query))
        return Totals({kind: count for kind, count, _ in rows}, sum(seconds for _, _, seconds in rows), failures)

    def endings_after(self, time_s: float, context_key: str) -> set[Ending]:
        """Return the jobs of one scheduler that ended after this time."""
        rows = self._database.execute("SELECT submission, id, kind, ended_s FROM jobs WHERE ended_s > ?", [time_s])
        return {Ending(*row) for row in rows.fetchall() if self.submission(row[0]).context_key == context_key}

    def count_by_kind(self, submission_ids: Iterable[int]) -> Counter[str]:
        query = "SELECT kind FROM jobs WHERE submission = ?"
        return Counter(kind for id in submission_ids for (kind,) in self._database.execute(query, [id]))

    def ids_stalled(self) -> list[int]:
        return [job.id for job in self.with_supervisors() if job.is_stalled]

    def with_supervisors(self) -> list[Job]:
        """Return the jobs that are running, and any of release 1.0.0 that wait in a process of their own."""
        # Only a job of release 1.0.0 waits in a process. The + keeps SQLite from searching all waiting jobs.
        waiting = self._jobs("WHERE lane = '' AND +kind = 'waiting'")
        return [job for job in self._jobs("WHERE kind = 'running'") if not job.is_queued] + waiting

    def lane_heads(self, context_key: str = "") -> list[LaneHead]:
        """Return the first of each series of waiting jobs with identical needs (see `lane_of`), in queue order.

        A `context_key` limits the result to one scheduler's jobs. Each job that is returned costs one index search.
        """
        query = (
            "SELECT since_s, position, id, lane, EXISTS (SELECT 1 FROM unmet WHERE submission = jobs.submission)"
            " FROM jobs WHERE lane > ? AND lane < ? ORDER BY lane, since_s, position LIMIT 1"
        )
        heads, lane = [], context_key
        while row := self._database.execute(query, (lane, f"{context_key}~")).fetchone():
            heads.append(LaneHead(*row))
            lane = heads[-1].lane
        return sorted(heads)

    def lanes_by_id(self, prefix: str) -> dict[int, str]:
        """Return the `lane_of` key of each waiting job whose key begins with `prefix`, by job number."""
        return dict(
            self._database.execute("SELECT id, lane FROM jobs WHERE lane BETWEEN ? AND ?", (prefix, f"{prefix}~"))
        )

    def count_ahead(self, job: Job) -> int:
        query = "SELECT count(*) FROM jobs WHERE kind = 'waiting' AND (since_s, position) < (?, ?)"
        return sqlite.query_number(self._database, query, job.since_s, job.position) or 0

    def latest_since_s(self) -> float:
        return float(self._column("SELECT max(since_s) FROM jobs WHERE kind = 'waiting'")[0] or 0)

    def unmet(self, submission: Submission, limit: int = -1) -> list[int]:
        """Return the jobs that must still succeed before the submission's jobs may start."""
        query = "SELECT job FROM unmet WHERE submission = ? ORDER BY job LIMIT ?"
        return self._column(query, submission.id, limit) if submission.after else []

    def failed_dependents(self, ids: Iterable[int]) -> list[int]:
        """Return the failed jobs that still need one of the jobs in `ids` to succeed."""
        waiters = {one for id in ids for one in self._column("SELECT submission FROM unmet WHERE job = ?", id)}
        query = "SELECT id FROM jobs WHERE submission = ? AND +kind = 'failed'"
        return sorted(id for submission in waiters for id in self._column(query, submission))

    def ids_paused(self) -> list[int]:
        running = [job.id for job in self.with_supervisors() if job.paused]
        return running + self._column("SELECT id FROM jobs WHERE kind = 'waiting' AND lane IS NULL")

    # Writing

    def add_submission(
        self, submission: Submission, environment: Mapping[str, str] | None, unmet: Iterable[int] = ()
    ) -> Submission:
        name = submission.name and submission.name.casefold()
        row = name, _record_of(submission), None if environment is None else json.dumps(environment)
        id = self._database.execute("INSERT INTO submissions VALUES (NULL, ?, ?, ?)", row).lastrowid or 0
        self._database.executemany("INSERT INTO unmet VALUES (?, ?)", ((job, id) for job in unmet))
        return submission._replace(id=id, machine=self._machine)

    def hand_over(self, submission: Submission, context_key: str) -> Submission:
        """Assign the submission's jobs to the scheduler that `context_key` identifies.

        The jobs still run with the user, limits and CPUs that they were submitted with.
        """
        self._submissions[submission.id] = new = submission._replace(context_key=context_key)
        self._database.execute("UPDATE submissions SET record = ? WHERE id = ?", (_record_of(new), new.id))
        query = "UPDATE jobs SET lane = ? || substr(lane, instr(lane, ':')) WHERE submission = ? AND lane != ''"
        self._database.execute(query, (context_key, new.id))
        return new

    def put(self, job: Job) -> None:
        """Write the job's row. Fields that have their default value are left out of its record."""
        lane = lane_of(job) if job.is_startable else "" if job.has_old_supervisor else None
        ended_s = clock.epoch_s(job.ended) if job.ended else None
        record = codec.to_line(replace(job, submission=state.NO_SUBMISSION), codec.ALL_FIELDS)
        row = job.id, job.submission.id, job.kind, lane, job.since_s, job.position, ended_s, card_s(job), record
        self._database.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?)", row)

    def save(self, job: Job) -> Job:
        """Write a changed job. If it has ended, unblock or fail the jobs that were to run after it."""
        changed = [job := replace(job, revision=job.revision + 1)]
        while changed:
            self.put(one := changed.pop())
            self.saved[one.id] = one
            if one.result is Result.DONE:
                self._database.execute("DELETE FROM unmet WHERE job = ?", (one.id,))
            elif one.ended:
                cause, now = reason.dependency(one.id), Now(clock.epoch_s(one.ended))
                for dependent in self._newly_failing(one.id):
                    failed = replace(state.refuse(dependent, RUN_FAILED, cause, now), revision=dependent.revision + 1)
                    self.put(failed)  # at once, so that this job is not found waiting and failed again
                    changed.append(failed)
        return job

    def _newly_failing(self, failed_id: int) -> Iterator[Job]:
        for id in set(self._column("SELECT submission FROM unmet WHERE job = ?", failed_id)) - self._failed_submissions:
            self._failed_submissions.add(id)
            yield from self._jobs("WHERE submission = ? AND +kind = 'waiting'", id)

    def apply(self, id: int, transition: Callable[[Job], Job]) -> Job | None:
        """Save and return `transition(job)` for the job numbered `id`.

        Return None if the job is missing or unchanged.
        """
        job = self.get(id)
        return self.save(new) if job and (new := transition(job)) is not job else None

    def touch(self) -> None:
        """Write to the database without changing anything, to test that writing works."""
        self._database.execute(f"PRAGMA user_version = {FORMAT.version}")

    def mark_reported(self, ids: Iterable[int]) -> None:
        query = "UPDATE jobs SET is_reported = 1 WHERE id = ? AND ended_s IS NOT NULL AND NOT is_reported"
        self._database.executemany(query, ((id,) for id in ids))

    def mark_announced(self, jobs: Iterable[Job]) -> None:
        query = "UPDATE jobs SET record = json_set(record, '$.announced_end', ?) WHERE id = ?"
        self._database.executemany(query, ((job.ended, job.id) for job in jobs))

    def delete(self, jobs: Sequence[Job]) -> None:
        """Delete the jobs. Once a batch has no jobs left, delete it and its saved environment variables too."""
        for query in ("DELETE FROM jobs WHERE id = ?", "DELETE FROM unmet WHERE job = ?"):
            self._database.executemany(query, ((job.id,) for job in jobs))
        self.drop_unused({job.submission.id for job in jobs})

    def drop_unused(self, submission_ids: Iterable[int]) -> None:
        for id in submission_ids:
            if not self._column("SELECT 1 FROM jobs WHERE submission = ? LIMIT 1", id):
                self._database.execute("DELETE FROM submissions WHERE id = ?", (id,))
                self._database.execute("DELETE FROM unmet WHERE submission = ?", (id,))
