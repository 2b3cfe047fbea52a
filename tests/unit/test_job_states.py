"""The state machine of a job, and the store that applies it."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.jobs import context, files, logs, orphans, pending, reason, selection, state, submit, tables
from gputui.jobs.catalog import Catalog
from gputui.jobs.state import Attempt, Command, Now, Result, State, Submission
from gputui.launch.request import Request
from gputui.process.identity import ProcessId
from gputui.store import machine, paths, shared
from gputui.system import SYSTEM
from gputui.system.context import Context

NOW, TIME = Now(1_800_000_000, 50), "2027-01-15T08:00:00.000+00:00"
ONE, OTHER = ProcessId(1, 1, "boot"), ProcessId(2, 2, "boot")
FAULT = reason.card_fault("GPU 0", "Xid 79")


def submission(retries=0, **fields):
    return context.with_keys(
        Submission(Request((), count=1, wait=True, retries=retries), "/", TIME, Context(), **fields), {}
    )


def waiting(id=1, retries=0):
    return state.new(id, Command(("true",)), submission(retries), 10, waits=True)


def started(job, supervisor=ONE):
    return state.start(job, job, Attempt(TIME, ("a", "b"), monotonic_s=46), supervisor, ())


def finished(job, status, supervisor=ONE):
    return state.finish(job, supervisor, status, reason.from_status(status), NOW)


EVENTS = st.one_of(
    st.tuples(st.sampled_from(["dispatch", "start", "undo"]), st.integers(0, 2)),
    st.tuples(st.just("finish"), st.integers(0, 2), st.sampled_from([0, 1, 1, 143, None])),
    st.tuples(st.sampled_from(["stop", "retry", "pause", "resume", "first", "refuse", "blame", "give up"])),
)


def check_invariants(job):
    is_ended = job.state is State.ENDED
    assert (job.result is not None) == (job.ended is not None) == is_ended
    assert (job.status is not None) == (is_ended and job.result is not Result.VANISHED)
    assert (job.result is Result.DONE) <= (job.status == 0 and job.reason is None)
    assert (job.result is Result.FAILED) <= bool(job.status and job.reason)
    assert job.paused <= (job.state is State.WAITING)
    assert job.stop_requested <= (job.state is State.RUNNING)
    assert (job.state is State.RUNNING) <= bool(job.supervisor and job.attempts and job.latest.status is None)
    assert 0 <= job.retries_left <= job.submission.request.retries


@given(st.integers(0, 3), st.booleans(), st.lists(EVENTS, min_size=20, max_size=120))
def test_no_order_of_events_runs_a_job_twice_at_once_or_against_its_users_wish(retries, waits, events):
    """Three supervisors act on views of the job that may be stale, as they do when schedulers are killed."""
    job = state.new(1, Command(("true",)), submission(retries), 10, waits=waits)
    views, running, allowed_runs, was_stopped = {}, None, 1 + retries, False
    for number, (event, *values) in enumerate(events):
        before, slot = job, next(iter(values), None)
        supervisor, seen = views.get(slot, (None, None))
        match event:
            case "dispatch" if job.is_startable and (running is None or running != supervisor):
                views[slot] = ProcessId(number, 0, "boot"), job
            case "start" if seen and (job := state.start(job, seen, Attempt(TIME), supervisor, ())) is not before:
                assert running is None and allowed_runs and not was_stopped and not before.paused
                assert len(before.attempts) == len(seen.attempts)
                running, allowed_runs = supervisor, allowed_runs - 1
            case "finish":
                job = state.finish(job, supervisor, values[1], reason.from_status(values[1] or 0), NOW)
                assert (job is not before) == (running is not None and running == supervisor)
                if job is not before:
                    running, has_retry = None, bool(values[1] and allowed_runs and not was_stopped)
                    assert (job.state is State.WAITING) == has_retry and job.latest.status == values[1]
                    assert (job.result is Result.DONE) == (values[1] == 0 and not was_stopped)
                    assert (job.result is Result.STOPPED) == was_stopped
            case "undo" if (job := state.undo_start(job, supervisor, NOW)) is not before:
                assert running == supervisor
                running, allowed_runs = None, allowed_runs + 1
            case "stop":
                job, was_stopped = state.stop(job, NOW), was_stopped or job.is_active
            case "retry" if (job := state.retry(job, 20)) is not before:
                assert before.state is State.ENDED and job.attempts == before.attempts
                allowed_runs, was_stopped = 1 + retries, False
            case "pause" | "resume":
                job = state.set_paused(job, paused=event == "pause")
            case "first":
                job = state.move(job, 5, -1)
            case "refuse":
                job = state.refuse(job, 125, reason.dependency(9), NOW)
            case "blame":
                job = state.blame_card(job, max(0, len(job.attempts) - 1), FAULT)
            case "give up":
                job = state.give_up(job, NOW)
        check_invariants(job)
        assert (job.state is State.RUNNING) == (running is not None)
        if event not in ("retry", "first"):
            assert (job.since_s, job.position) == (before.since_s, before.position)
        if before.state is State.ENDED and event != "retry":
            assert (job.result, job.status) == (before.result, before.status)


def test_a_stale_supervisor_cannot_start_the_retry_of_a_job():
    seen = waiting(retries=1)
    again = finished(started(seen), 1)
    assert again.is_startable and state.start(again, seen, Attempt(TIME), OTHER, ()) is again


def test_the_time_on_the_cards_counts_every_attempt_and_card():
    job = waiting(retries=2)
    for _ in range(3):
        job = finished(started(job), 1)
    assert (job.result, tables.card_s(job)) == (Result.FAILED, 3 * 4 * 2)


def test_only_a_cards_fault_makes_a_retry_give_up():
    again = finished(started(waiting(retries=1)), 5)
    assert state.give_up(again, NOW) is again
    failed = state.give_up(state.blame_card(again, 0, FAULT), NOW)
    assert (failed.result, failed.status, failed.reason) == (Result.FAILED, 5, FAULT)


@pytest.mark.parametrize(
    ("status", "code"), [(1, "exit"), (127, "not-found"), (137, "signal"), (128, "exit"), (255, "exit")]
)
def test_an_exit_status_maps_to_a_reason_code(status, code):
    assert reason.from_status(status).code == code


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    monkeypatch.setattr(shared, "places", lambda name: [tmp_path / "shared" / name])
    (catalog := Catalog()).own.create()
    return catalog


def add(catalog, ids, after=(), env=None, **fields):
    with catalog.own.write() as database:
        added = database.add_submission(submission(after=tuple((id, id) for id in after), **fields), env or {}, after)
        for id in ids:
            database.put(state.new(id, Command(("true",)), added, ids[0], waits=True))


def end(catalog, id, status):
    catalog.own.write_or_defer(lambda database: database.apply(id, lambda job: finished(started(job), status)))


@pytest.mark.parametrize(
    ("typed", "expected", "removed_count"),
    [
        ("3,5-9", [3, 5, 7], 1),
        (" 3 , 7 – 5 ", [3, 5, 7], 1),
        ("FAILED", [5], 0),
        ("waiting,3", [3, 7], 0),
        ("1-999999999999", [3, 5, 7], 4),
        ("LR-2 #3", [3, 7], 0),
    ],
)
def test_jobs_are_selected_by_number_range_state_or_name(catalog, typed, expected, removed_count):
    add(catalog, [3, 5])
    add(catalog, [7], name="lr-2")
    end(catalog, 3, 0)
    end(catalog, 5, 1)
    chosen = selection.select(catalog, typed)
    assert (chosen.ids, chosen.removed_count) == (expected, removed_count)


@pytest.mark.parametrize("name", ["", "7", "3-5", "3–5", "#3", "Failed", "log", "a b", "a,b", "-x", "a\x1b", "x" * 101])
def test_a_name_that_could_not_select_its_jobs_is_refused(name):
    with pytest.raises(GputuiError, match="name"):
        selection.check_name(name)


def test_a_failure_passes_down_a_long_chain_and_a_success_frees_only_the_next(catalog):
    add(catalog, [1])
    with catalog.own.write() as database:
        for id in range(2, 1500):
            added = database.add_submission(submission(after=((id - 1, id - 1),)), {}, [id - 1])
            database.put(state.new(id, Command(("true",)), added, id, waits=True))
    end(catalog, 1, 0)
    with catalog.own.read() as database:
        assert [head.id for head in database.lane_heads() if not head.is_blocked] == [2]
    end(catalog, 2, 1)
    assert {job.reason.code for job in catalog.load(range(3, 1500))} == {"dependency"}


def steps_of(catalog, action):
    """Count the instructions that SQLite runs, which unlike a time does not depend on the machine."""
    steps = []
    with catalog.own.write() as database:
        database._database.set_progress_handler(lambda: steps.append(1), 1)
        action(database)
    return len(steps)


def test_a_start_and_a_submission_read_no_more_rows_when_there_are_many_jobs(catalog):
    def start_and_submit(database):
        (head,) = database.lane_heads()
        database.with_supervisors(), submit.next_since_s(database), database.highest_id()
        database.apply(head.id, started)
        database.apply(head.id, partial(finished, status=1))

    add(catalog, range(1, 11))
    few = steps_of(catalog, start_and_submit)
    add(catalog, range(11, 5000))
    assert steps_of(catalog, start_and_submit) < 1.2 * few


def test_a_bare_wait_leaves_out_what_is_old_or_was_reported(catalog, monkeypatch):
    for id in (1, 2, 3):
        add(catalog, [id])
        end(catalog, id, id % 3)
    monkeypatch.setattr("time.time", lambda: NOW.epoch_s + 60)
    assert selection.current_work(catalog).ids == [1, 2, 3]
    with catalog.own.write() as database:
        database.mark_reported([1])
    assert selection.current_work(catalog).ids == [2, 3]
    monkeypatch.setattr("time.time", lambda: NOW.epoch_s + 7 * 86400)
    assert selection.current_work(catalog).ids == [3]


def test_an_environment_is_erased_with_the_last_of_its_jobs(catalog):
    add(catalog, [1, 2], env={"HF_TOKEN": "hunter2" * 2000})
    add(catalog, [3])
    for id, is_kept in ((1, True), (2, False)):
        with catalog.own.write() as database:
            database.delete([database.get(id)])
        assert (b"hunter2" in catalog.own.path.read_bytes()) == is_kept


def test_a_pending_result_overrides_a_request_to_stop(catalog):
    add(catalog, [1])
    with catalog.own.write() as database:
        running = database.apply(1, started)
        database.apply(1, partial(state.stop, now=NOW))
    assert pending.save(catalog.own.path, [finished(running, 0)])
    assert catalog.get(1).result is Result.DONE
    assert catalog.own.can_write() and not catalog.own.has_pending_changes() and catalog.get(1).result is Result.DONE


def test_a_stale_pending_change_is_dropped(catalog):
    add(catalog, [1])
    stopped = replace(state.stop(catalog.get(1), NOW), revision=1)
    with catalog.own.write() as database:
        database.apply(1, started)
    pending.save(catalog.own.path, [stopped])
    assert catalog.own.get(1).state is State.RUNNING


def test_a_job_number_is_never_reused(catalog):
    assert files.take_numbers(3, 0, lambda: 0) == range(1, 4)
    files.release_numbers(files.take_numbers(1, 0, lambda: 0))
    assert files.take_numbers(1, 0, lambda: 0) == range(4, 5)
    catalog.own.log(9).touch()
    shutil.rmtree(files.queue_folder())
    assert files.take_numbers(1, 0, lambda: 0) == range(10, 11)


def test_a_machine_keeps_its_name_when_it_is_renamed_or_restarted(monkeypatch):
    def name_as(host, boot, hardware=""):
        monkeypatch.setattr(SYSTEM, "hardware_id", lambda: hardware)
        monkeypatch.setattr(SYSTEM, "host_name", lambda: host)
        monkeypatch.setattr(SYSTEM, "boot_id", lambda: boot)
        machine.register()
        return machine.name()

    steps = [("rig", "1"), ("renamed", "1"), ("renamed", "2"), ("node2", "3"), ("container", "2"), ("rig", "4")]
    assert [name_as(*step) for step in steps] == ["rig", "rig", "rig", "node2", "rig", "rig"]
    steps = [("rig", "5", "a"), ("container", "5"), ("new", "6", "a"), ("node3", "7", "b")]
    assert [name_as(*step) for step in steps] == ["rig", "rig", "rig", "node3"]


LIMITS = {"RLIMIT_AS": (-1, -1), "RLIMIT_NPROC": (900, 900)}
ON_HOST = Context(1000, (1000, 44), 0, (0, 1), LIMITS, (), "host", "rig", "boot", 0.1)
SANDBOXED = ON_HOST._replace(sandbox=("mnt namespace",), namespaces="box")


@pytest.mark.parametrize(
    ("wanted", "own", "obstacle"),
    [
        (ON_HOST, ON_HOST._replace(boot="next", cores=(0,)), None),
        (ON_HOST._replace(nice=10), ON_HOST, None),
        (Context(uid=1000), SANDBOXED, None),
        (ON_HOST, ON_HOST._replace(boot="next", limits=LIMITS | {"RLIMIT_NPROC": (899, 899)}), None),
        (ON_HOST, ON_HOST._replace(limits=LIMITS | {"RLIMIT_AS": (4096, 4096)}), "RLIMIT_AS"),
        (SANDBOXED, SANDBOXED._replace(namespaces="recreated", init_started_s=99), "sandbox"),
        (ON_HOST, ON_HOST._replace(uid=0), "another user"),
        (ON_HOST, ON_HOST._replace(groups=(1000,)), "other Unix groups"),
        (ON_HOST, ON_HOST._replace(nice=10), "nice"),
        (SANDBOXED, ON_HOST._replace(boot="next"), "sandbox"),
        (ON_HOST, SANDBOXED, "sandbox"),
        (SANDBOXED, SANDBOXED._replace(namespaces="another"), "sandbox"),
    ],
)
def test_a_scheduler_starts_only_from_a_compatible_context(wanted, own, obstacle):
    found = context.obstacle(wanted, own)
    assert obstacle in found if obstacle else found is None


def test_a_newer_container_takes_over_only_the_jobs_that_it_is_asked_for():
    for newer in ({"init_started_s": 99}, {"host": "3f2a"}):
        assert (
            context.obstacle(SANDBOXED, SANDBOXED._replace(namespaces="recreated", **newer), is_explicit_retry=True)
            is None
        )
    assert context.obstacle(SANDBOXED, SANDBOXED._replace(namespaces="another"), is_explicit_retry=True)


def test_stopping_a_batch_fails_the_batch_after_it_in_linear_time(catalog):
    def steps_for(first, count):
        ids = range(first, first + count)
        add(catalog, ids)
        add(catalog, range(ids.stop, ids.stop + count), after=ids)
        return steps_of(catalog, lambda database: [database.apply(id, partial(state.stop, now=NOW)) for id in ids])

    assert steps_for(1000, 400) < 5 * steps_for(1, 100)


@given(st.lists(st.sampled_from([b"\n", b"a", b"bcdefghij"]), max_size=30).map(b"".join), st.integers(0, 6))
def test_the_tail_of_a_log_is_its_last_lines(tmp_path_factory, content, count):
    (path := Path(tmp_path_factory.getbasetemp(), "log")).write_bytes(content)
    with pytest.MonkeyPatch.context() as patch, path.open("rb") as log:
        patch.setattr(logs, "CHUNK_BYTES", 4)
        start = logs.start_of_tail(log, count)
    assert content[start:] == b"".join(content.splitlines(keepends=True)[-count:] if count else [])


@pytest.mark.parametrize("status", [0, 1, None])
def test_a_stopped_job_is_neither_done_nor_retried_whatever_its_status(status):
    stopping = state.stop(started(waiting(retries=1)), NOW)
    job = state.finish(stopping, ONE, status, None, NOW)
    assert (job.state, job.result, job.reason.code) == (State.ENDED, Result.STOPPED, "stopped")


def test_a_paused_job_cannot_start():
    paused = state.set_paused(waiting(), paused=True)
    assert started(paused) is paused
    assert started(state.set_paused(paused, paused=False)).state is State.RUNNING


def test_only_its_own_supervisor_can_end_an_attempt():
    running = started(waiting())
    assert finished(running, 0, OTHER) is running and state.undo_start(running, OTHER, NOW) is running


def test_a_job_that_is_stopped_before_its_program_runs_does_not_go_back_to_the_queue():
    running = started(waiting())
    assert state.undo_start(running, ONE, NOW).is_startable
    assert state.undo_start(state.stop(running, NOW), ONE, NOW).result is Result.STOPPED


def test_a_card_is_not_blamed_for_a_job_that_was_stopped():
    stopped = finished(state.stop(started(waiting()), NOW), 143)
    assert state.blame_card(stopped, 0, FAULT) is stopped


@pytest.mark.parametrize(
    ("flags", "expected"), [({}, False), ({"wait": True}, True), ({"time_limit_s": 60}, True), ({"retries": 1}, True)]
)
def test_leftover_processes_are_ended_only_for_a_queued_timed_or_retried_job(flags, expected):
    job = state.new(1, Command(("true",)), Submission(Request((), **flags), "/", TIME, Context()), 10, waits=False)
    assert state.ends_leftovers(job) == expected


def test_a_pending_result_does_not_apply_to_another_job_with_the_same_number(catalog):
    add(catalog, [1])
    other_job = replace(waiting(), submission=submission()._replace(time="2026-01-01T00:00:00.000+00:00"), revision=9)
    assert pending.save(catalog.own.path, [finished(started(other_job), 0)])
    assert catalog.own.get(1).state is State.WAITING


def test_only_a_running_job_can_be_an_orphan():
    running = started(waiting())  # its supervisor is from another boot
    assert [orphans.is_orphan(job) for job in (waiting(), running, finished(running, 0))] == [False, True, False]


@pytest.mark.parametrize(("boot", "code"), [("boot", "lost"), ("a later boot", "shutdown")])
def test_an_orphan_has_vanished_and_its_reason_says_whether_the_machine_restarted(catalog, monkeypatch, boot, code):
    monkeypatch.setattr(SYSTEM, "boot_id", lambda: boot)
    monkeypatch.setattr(ProcessId, "is_alive", lambda _: False)
    add(catalog, [1])
    with catalog.own.write() as database:
        running = database.apply(1, started)
    orphans.reconcile(catalog.own, running)
    job = catalog.own.get(1)
    assert (job.result, job.reason.code) == (Result.VANISHED, code)


@pytest.mark.parametrize(("was_told_to_end", "result"), [(False, Result.DONE), (True, Result.STOPPED)])
def test_a_job_that_an_earlier_release_stopped_is_not_done_despite_status_0(was_told_to_end, result):
    record = {"id": 1, "request": {"command": ["true"]}, "folder": "/", "started": TIME, "state": "ended", "status": 0}
    stored = {"version": 1, "job": record | {"was_told_to_end": was_told_to_end}}
    write(paths.state_dir() / "jobs/1.json", json.dumps(stored))
    assert Catalog().get(1).result is result
