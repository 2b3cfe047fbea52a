"""A day's work with jobs and cards, done in the dashboard alone."""

import os
from pathlib import Path

import pytest
from support import NVIDIA, as_json, devices, gputui, rig_of, set_nvml, write
from support.cuda import Program
from support.pilot import piloted
from support.programs import in_background
from support.queue import BIN, ONE, User, job, jobs
from textual.events import Paste

from gputui.feeds.demo.feed import DemoFeed

pytestmark = pytest.mark.usefixtures("here")
on_rig = piloted(opencl=False)


async def choose(user, entry):
    """Choose an entry in the menu of actions."""
    await user.press(".")
    await user.click(entry)


@ONE
@on_rig
async def test_a_sweep_is_queued_steered_and_removed(user):
    write("sweep.txt", "echo oh no; exit 3\nsleep 600 0.1\nsleep 600 0.2\nsleep 600 0.3\nsleep 600 0.4")
    await user.press("J", "x", "tab", *"sweep.txt", "tab", *"lr", "tab", "tab", *"many", "enter")
    await user.sees("Retries: expected a whole number")
    await user.press(*["backspace"] * 4, "1", "tab", *"8h", "enter")
    await user.sees(r"(?s)2 +lr +running.* 1 +lr +exit 3 [^\n]*oh no.*3 +lr +waiting #1")
    assert len(jobs("show", 1)[0]["history"]) == 2 and "--time-limit 8h" in gputui("jobs", "show", 5).stdout

    await user.press("/", *"0.4", "enter", "f")
    await user.sees("5 +lr +waiting #1")
    assert "0.3" not in user.text and job(5)["place"] == 1
    await user.press("P")
    await user.until(lambda: job(5)["paused"])
    await user.press("P", "escape", "escape")
    await user.sees("Queue 1 running · 3 waiting · 1 failed")
    await user.sees("ok +root job 2")

    await user.press("J", "home", "D")
    await user.sees("Only a job that has ended")
    await user.press("j", *"DBG=1y", "D", "enter")
    assert len(jobs()) == 5  # neither stray text nor Enter confirms something that cannot be undone
    await user.press("y")
    await user.sees(r"4 jobs(?s:.*)▸ +5 ")
    assert [one["id"] for one in jobs()] == [2, 3, 4, 5]


@ONE
@on_rig
async def test_the_filter_finds_a_job_among_more_than_are_listed(user):
    gputui("run", "--batch", write("many.txt", "\n".join(f"sleep 600 0.{at:04}" for at in range(900))))
    await user.press("J")
    await user.sees("899 waiting")
    await user.press("/", *"0.0777", "enter")
    await user.sees("778 +waiting #777")
    gputui("run", "--detach", "--wait", "--", "echo", "Übung")
    gputui("jobs", "pause", 901)
    await user.press("escape", "/", *"übung paused", "enter")
    await user.sees("▸ +901 ")
    gputui("jobs", "resume", 901)  # it no longer matches, but a key must not act on another job now
    await user.sees("▸ +901 +waiting")


@ONE
@on_rig
async def test_the_log_follows_scrolls_and_is_searched_however_large_it_is(user):
    gputui("run", "-g", 0, "--detach", "--", "sh", "-c", "echo first words; sleep 600")
    await user.press("J")
    await user.sees(r"(?s)Log of job 1.*\n│ first words")
    os.truncate(path := Path(job(1)["log"]), 10 * 2**30)
    with path.open("a") as log:
        log.writelines(f"\nstep {at:04}{' Loss is NaN' * (at in (70, 300))}" for at in range(1000))
    await user.sees("│ step 0999")
    await user.press("tab", "up")
    await user.sees("End follows")
    with path.open("a") as log:
        log.write("\nthe latest\n")
    await user.sees("sleep 600'? +the latest")
    assert "│ step 0998" in user.text and "│ step 0999" not in user.text
    await user.press("/", *"nan", "enter")
    await user.sees(r"│ step 0299 +│\n│ step 0300 Loss(?s:.*)/ search")
    await user.press("n")
    await user.sees("│ step 0070 Loss")
    top = (await user.sees(r"'\s+│\n│ step 00\d\d"))[0][-9:]
    await user.press("pagedown", "pageup")
    await user.sees(rf"'\s+│\n│ {top}")
    await user.press("N", "N")
    await user.sees("no later match")
    await user.press("home")
    await user.sees("│ first words")
    await user.press("end")
    await user.sees("(?s)│ the latest.*following")
    with path.open("a") as log:
        log.write(f"the start {'of a long line ' * 22}the finish\n")
    await user.sees("the finish")
    await user.press("/", *"finish", "enter")
    await user.sees("(?s)search: finish.*│ the start")
    await user.press("escape")
    await user.sees("Log of job 1 ─")


@ONE
@on_rig
async def test_escape_ends_a_search_before_it_leaves_a_jobs_page(user):
    gputui("run", "-g", 0, "--detach", "--", "sh", "-c", "echo first words; sleep 600")
    await user.press("J")
    await user.sees("│ first words")
    await user.press("enter")
    await user.sees("(?s)Submitted.*│ first words")
    await user.press("/", *"words", "enter")
    await user.until(lambda: user.app.view.log.search == "words")
    await user.press("escape")
    assert (user.app.page_name, user.app.view.log.search) == ("job", "")
    await user.press("escape")
    await user.sees("(?s)LATEST.*following")


@ONE
@on_rig
async def test_a_log_of_progress_bars_scrolls_line_by_line(user):
    gputui("run", "-g", 0, "--detach", "--", "sleep", 600)
    with Path(job(1)["log"]).open("a") as log:
        log.writelines("\rworking" * 30_000 + f"\repoch {at:02}\n" for at in range(99))
    await user.press("J", "tab", "home")
    for key, first in (("j", 1), ("j", 2), ("k", 1)):
        await user.press(key)
        await user.sees(rf"600\s+│\n│ epoch 0{first}")
    await user.press("end", *["pageup"] * 12)
    await user.sees("│ epoch 00")


@ONE
@on_rig
async def test_another_users_place_is_shown_without_the_command(user):
    gputui("run", "--detach", "--wait", "--", "sleep", 600)
    User(BIN)("run", "--detach", "--wait", "--", "echo", "secret")
    await user.sees("others: 1 waiting")
    await user.press("J")
    await user.sees(r"bin: 1 waiting \(job 1\), next at #1")
    assert "secret" not in user.text


@ONE
@on_rig
async def test_a_process_shows_its_stack_and_is_paused_from_the_menu(user):
    with in_background((train := Program("train", 80)).command, start_new_session=True):
        train.wait_for_work()
        await user.sees("cuda_program")
        await user.press("w")
        await user.sees(r"% in \S*cuda_program.py:\d+")
        await user.press("p", "enter")
        await user.sees(r"cuda_program.py:\d+ in <module>")
        await choose(user, "Pause or resume")
        await user.press("y")
        await user.sees("(?s)paused since.*moved into RAM")
        assert train.is_in_ram
        await choose(user, "Pause or resume")
        await user.press("y")
        await user.sees("is resumed")
        train.wait_for_work()


@ONE
@on_rig
async def test_a_running_job_is_paused_after_a_question(user):
    gputui("run", "--detach", "--wait", "--", *(train := Program("train", 80)).command)
    train.wait_for_work()
    await user.press("J")
    await user.sees("running")
    await user.press("w")
    await user.sees(r"(?s)Where it is now.*cuda_program.py:\d+")
    await user.press("P", "y")
    await user.sees("can now go to another job")
    assert train.is_in_ram
    await user.press("P")
    await user.sees("is resumed")
    train.wait_for_work()


@ONE
@on_rig
async def test_a_card_is_reserved_and_released(user):
    await choose(user, "Reserve the card")
    await user.press(*"2h", "tab", *"demo day", "tab", *"nobody", "enter")
    await user.sees("ok +nobody reserved")
    assert [(one["user"], one["reason"]) for one in as_json("reserve")["reservations"]] == [("nobody", "demo day")]
    await user.press("ctrl+p", *"release", "enter")
    await user.sees("End the reservation")
    await user.press("y")
    await user.sees("ok +free")


@ONE
@on_rig
async def test_a_fault_is_cleared_and_the_recorder_is_stopped(user):
    set_nvml(NVIDIA, "xid", 79)
    await user.sees("in trouble")
    await choose(user, "Clear the card")
    await user.press("y")
    await user.until(lambda: devices("--no-opencl")[NVIDIA]["health"] == "ok")
    await user.press("H")
    await user.sees("is recording")
    await choose(user, "Stop the recorder")
    await user.press("y")
    await user.sees("Stopped the recorder")
    gputui("record", "--status", status=3)


@rig_of("rtx4090")
@piloted()
async def test_a_quick_check_with_an_expected_model_writes_a_report(user):
    await choose(user, "Check the card, choosing")
    await user.press(*"quick", "tab", *"H100", "tab", *"report.html", "enter")
    await user.sees("verdict is reject, and the report is in report.html")
    assert "H100" in Path("report.html").read_text()


@piloted(DemoFeed)
async def test_keys_for_cards_work_only_where_the_card_is_shown(user):
    await user.press("j", "j", "j", "j")  # the free card, for which no key would ask first
    for page in "Jptewh":
        for key in "mAs":
            await user.press(page, key)
            await user.sees("this page shows none")
            await user.press("escape")
    await user.press("S", "s")
    await user.sees("this page shows none")
    assert not (user.app.feeds[0].rig.masks or user.app.work.runs or user.app.work.check_progress)
    await user.press("escape", "space", "j", "enter", "m")
    assert list(user.app.feeds[0].rig.masks) == [user.app.fleet.local_devices[5].id]


@piloted(DemoFeed, size=(80, 24))
async def test_the_demo_says_where_one_job_is_stuck_and_why_another_died(user):
    await user.sees("(?s)7 waiting · 1 stalled · 1 failed.*job 4 stalled 14m.*train.py:68.*J jobs")
    await user.click("job 4 stalled")
    await user.press("enter")
    await user.sees("train.py:68 in train_epoch")
    await user.press("escape", "j", "j")
    await user.sees("(?s)out of GPU memory: it asked for.*OutOfMemoryError")
    await user.press("h")
    await user.sees(r"Help[^\n]*\n│ Move")


@piloted(DemoFeed)
async def test_selecting_the_stalled_jobs_leaves_out_the_healthy_ones(user):
    await user.press("J", "home", "a")
    assert user.app.view.selected_jobs == {4}


@piloted(DemoFeed)
async def test_the_filter_goes_to_a_number_and_finds_where_a_job_stalled(user):
    await user.press("J", "/", "2", "enter")
    await user.sees("▸ +2 ")
    await user.press("escape", "/", *"all_reduce", "enter")
    assert [job.id for job in user.app.work.jobs] == [4]


@piloted(DemoFeed)
async def test_keys_do_not_change_a_view_that_is_not_shown(user):
    before = user.app.preferences
    await user.press("J", *"<RCugz", "ctrl+p", *"pause", "enter")
    await user.sees(r"Pause job 4")
    assert user.app.preferences == before


@piloted(DemoFeed)
async def test_a_paste_is_one_command_or_is_refused(user):
    await user.press("J", "x")
    user.app.post_message(Paste("python a.py\rpython b.py\r"))
    await user.sees("This field takes one line")
    user.app.post_message(Paste("python a.py \\\r--lr 1 &&\r  echo done\r"))
    await user.sees("Command +python a.py --lr 1 &&  echo done ")
