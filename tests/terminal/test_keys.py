"""The keys, through Textual's pilot."""

import subprocess

from support import AMD, NVIDIA, card, devices, gputui, recording, rig, rig_of, set_nvml, snapshot, write
from support.pilot import piloted

from gputui.base import clock
from gputui.feeds.feed import Feed, Update
from gputui.feeds.recording import Recording
from gputui.feeds.replay import ReplayFeed
from gputui.jobs.catalog import Catalog
from gputui.model.snapshot import Event
from gputui.render import theme
from gputui.store import config
from gputui.stress import runs


@rig("mixed")
@piloted(opencl=False)
async def test_moving_sorting_and_filtering(user):
    def shown():
        return [row.device.index for row in user.app.state.cards]

    await user.press("j", "down", "k")
    await user.sees("▸ 1")
    await user.press(">", ">", ">")
    await user.sees("▼TEMP")
    assert shown() == [0, 1, 4, 3, 2] and "▸ 1" in user.text
    await user.press("/", *"amx", "backspace", "d", "enter")
    assert shown() == [1, 4]
    await user.press("escape", "<", "<", "<", "a")
    assert shown() == [0, 1, 2, 3, 4, 5]


@rig("mixed")
@piloted()
async def test_each_page_opens_with_its_key(user):
    await user.until(lambda: user.app.fleet.local_devices[2].opencl)
    await user.press("j", "j", "enter")
    await user.sees("1:0 NVIDIA CUDA")
    await user.press("end")
    await user.sees("▸ OpenCL: NVIDIA CUDA")
    assert "compute units" not in user.text
    await user.press("f")
    await user.sees("compute units")
    for key, text in (
        ("t", "Gen3 x1 of Gen4 x16"),
        ("?", "Mask or unmask"),
        ("e", "Nothing has"),
        ("p", "No processes are using"),
        ("escape", "NAME"),
    ):
        await user.press(key)
        await user.sees(text)


@rig_of("rtx4090", "fiji")
@piloted(opencl=False)
async def test_masks_and_labels(user):
    def strengths():
        return [row["mask"] and row["mask"]["strength"] for row in devices("--no-opencl").values()]

    await user.press("m")
    assert strengths() == ["soft", None]
    await user.press("space", "j", "space", "m")
    assert strengths() == ["soft", "soft"]
    await user.press("m", "escape", "M", "h", *"qs m", "enter")
    assert strengths() == [None, "hard"]
    await user.sees("not read: qs m")
    await user.press("M", "u")
    await user.sees(f"sudo gputui quarantine --apply {AMD}")
    await user.press("escape", "l", *"all", "enter")
    await user.sees("cannot be a label")
    await user.press("ctrl+u", *"[b]x", "enter")
    await user.sees(r"\[b\]x +hard-masked")


@rig_of("rtx4090", "fiji")
@piloted(opencl=False)
async def test_launching_and_its_history(user):
    await user.press("j", "x")
    await user.sees("CUDA_VISIBLE_DEVICES= ")
    await user.press(*"clnfo", "enter")
    await user.sees("no such program")
    await user.press("ctrl+u", *"clinfo -l", "enter")
    await user.sees("gfx803")
    assert "4090" not in gputui("jobs", "log", 1).stdout
    await user.press("x", "up")
    assert user.app.screen.text == "clinfo -l"
    await user.press("tab", "tab")
    await user.sees(r"0 \(no device nodes")
    await user.press("ctrl+u", *"sleep 600", "enter")
    await user.sees("Job 2")
    await user.press("J", "K", "y")
    await user.sees("stopped  ")


@rig_of("rtx4090", {"model": "gtx1070", "display": True})
@piloted(stress_duration_s=2)
async def test_a_stress_test_starts_at_once_asks_first_for_a_display_card_and_can_be_stopped(user):
    await user.press("s")
    await user.sees("PASS")
    await user.press("j", "s")
    await user.sees("drives a display")
    await user.press("n")
    assert not runs.active()
    await user.press("s", "y", "s")
    await user.sees("interrupted")


@rig_of("rtx4090")
@piloted(opencl=False)
async def test_a_detached_run_is_shown_and_stopped(user):
    gputui("stress", "--detach", "--duration", "10m")
    await user.sees("detached")
    await user.press("s")
    await user.sees("interrupted")


@rig_of("rtx4090", "rtx4090")
@piloted(opencl=False)
async def test_stopping_a_check_leaves_another_cards_test_running(user):
    gputui("stress", "-g", 0, "--detach", "--duration", "10m", "--tests", "pcie")
    await user.sees("detached")
    await user.press("j", "A")
    await user.sees("s stops the stress test")
    await user.press("s")
    await user.sees("Not tested")
    assert [[card.id for card in run.devices] for run in runs.active()] == [[NVIDIA]]


@rig_of("rtx4090", icds=["nvidia", "hang"])
@piloted(opencl=False)
async def test_no_stress_test_starts_under_a_check_that_has_not_loaded_the_card_yet(user):
    await user.sees("free")
    await user.press("A", "escape", "s")
    await user.sees("The check is running")
    assert not runs.active()


@rig_of("rtx4090")
@piloted(opencl=False)
async def test_signalling_asks_first_and_skips_processes_outside_the_container(user):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        write(f"/sys/rig/{NVIDIA}/procs/{process.pid}", 1)
        write(f"/sys/rig/{NVIDIA}/procs/9999999", 1)
        await user.sees("outside this container")
        await user.sees(str(process.pid))
        await user.press("p", "j", "K")
        await user.sees("cannot send it a signal")
        await user.press("k", "K", "escape")
        assert process.poll() is None
        await user.press("K", "y")
        assert process.wait(30) == -15


@rig_of("rtx4090")
@piloted(readonly=True, opencl=False)
async def test_readonly(user):
    await user.press("m", "s", "x", "K", "M", "l")
    await user.sees("That key is disabled")
    assert not user.app.screen.is_modal and not runs.recent() and not devices("--no-opencl")[NVIDIA]["masked"]


@rig_of("fiji", {"model": "fiji", "fault": "wedged"})
@piloted(opencl=False)
async def test_the_doctor_page_masks_the_faulty_card(user):
    await user.press("d")
    await user.sees("gpu-hangs")
    await user.press("m")
    await user.sees("hard-masked")
    assert [row["masked"] for row in devices("--no-opencl").values()] == [False, True]


@rig_of("rtx4090")
@piloted(opencl=False)
async def test_a_theme_is_loaded_again_when_it_is_saved(user):
    path = write(theme.user_folder() / "mine.toml", '[colors]\naccent = "#010203"')
    await user.press(*"T" * 4)
    assert user.app.palette.theme.colours["accent"] == (1, 2, 3)
    write(path, '[colors]\naccent = "#ff0000"')
    await user.until(lambda: user.app.current_theme.primary == "#ff0000")
    write(path, "[colors]\naccent = 7")
    await user.sees("mine.toml:2")


@rig_of("rtx4090")
@piloted(opencl=False)
async def test_a_test_from_the_command_line_has_its_result_shown(user):
    gputui("stress", "--duration", "2", "--tests", "memory")
    await user.press("S")
    await user.sees(r"(?s)Run 1.*PASS.*temperature")


@rig_of({"model": "rtx4090", "nvml": {"past_load": 80}})
@piloted(opencl=False)
async def test_the_graph_starts_with_the_drivers_own_samples(user):
    await user.sees("(?s)50% █{40}.*-10s")


@rig_of({"model": "h100", "nvml": {"utilization": 100, "gpm_1": 100, "gpm_2": 1}})
@piloted(opencl=False, interval_s=0.2)
async def test_a_load_with_little_real_work_shows_in_the_bar_the_notes_and_the_why_page(user):
    await user.sees(r"(?s)100% +1% .*small-kernels.*load ▃{10}")
    await user.press("w")
    await user.sees("only 1% of its compute units are active")
    await user.press("w")
    for name in ("gpm_1", "utilization"):
        set_nvml(NVIDIA, name, 0)
    await user.sees(r" 0% +0% (?!.*small-kernels)")


@rig_of("rtx4090")
@piloted(opencl=False)
async def test_a_process_opens_with_its_whole_command_its_tree_and_its_graphs(user):
    with subprocess.Popen(["sh", "-c", f"cat; : {'word ' * 450} the-very-end"], stdin=subprocess.PIPE) as process:
        write(f"/sys/rig/{NVIDIA}/procs/{process.pid}", 1)
        await user.sees("sh -c cat")
        await user.press("tab", "enter")
        await user.sees("the-very-end")
        await user.press("end")
        await user.sees(rf"(?s)pytest.*{process.pid} sh -c.*└ \d+ cat.*on GPU 0.*CPU \d+%")
    await user.sees("no longer seen")


def an_hour(settings):
    event = Event("2027-01-15T08:40:00+00:00", "rig", NVIDIA, "xid", "error", "Xid 79")
    frames = (
        snapshot(card(temperature_c=50, power_w=at), at_s=at, events=(event,) * (at == 2400)) for at in range(3600)
    )
    return ReplayFeed(Recording(recording(write(config.config_file().with_name("hour.jsonl"), ""), frames)))


@piloted(an_hour)
async def test_the_replays_controls(user):
    await user.press("space", "[")
    await user.sees(" 0s/59m59s paused")
    for keys, text in (("..", " 2s/"), (",", " 1s/"), (["right"], "1m01s/"), ("n", "40m00s/"), ("e", "Xid 79")):
        await user.press(*keys)
        await user.sees(text)
    await user.press("m")
    await user.sees("That key is disabled")
    await user.press(*"+" * 9, "space")
    await user.sees("59m59s/59m59s end")
    await user.press("escape", "@", *clock.time_of_day(clock.timestamp(1_800_000_600)), "enter")
    await user.sees(" 10m00s/")


class Dying(Feed):
    def __init__(self, _):
        super().__init__()

    def run(self):
        if not self.failure:
            self.deliver(Update(self, snapshot(card(temperature_c=40))))
        raise MemoryError


@piloted(Dying)
async def test_the_readings_of_a_dead_feed_are_shown_as_stale(user):
    await user.sees("the readings have stopped: out of memory")
    assert "stale" in user.text and " ok " not in user.text


def with_a_damaged_middle(_):
    path = recording(write(config.config_file().with_name("damaged.jsonl"), ""), [snapshot(card())])
    path.write_text(path.read_text() + "junk\n" * 200 + path.read_text())
    return ReplayFeed(Recording(path))


@piloted(with_a_damaged_middle)
async def test_a_replay_reports_damage_instead_of_ending(user):
    await user.sees("damaged from here")


@rig_of("rtx4090")
@piloted(opencl=False)
async def test_a_damaged_job_database_is_not_shown_as_empty(user):
    gputui("run", "-g", 0, "--detach", "--", "true")
    gputui("jobs", "wait", 1)
    write(Catalog().own.path, "no database")
    await user.press("J")
    await user.sees("damaged")
    assert "No jobs yet" not in user.text


@rig_of("rtx4090")
@piloted(opencl=False)
async def test_a_job_that_ends_while_the_question_is_open_is_not_said_to_be_stopped(user):
    gputui("run", "-g", 0, "--detach", "--", "sleep", 60)
    await user.press("J")
    await user.sees("running")
    await user.press("K")
    await user.sees("Stop job 1")
    gputui("jobs", "stop", 1)
    await user.press("y")
    await user.sees("job 1 has changed meanwhile")


@rig_of("rtx4090")
@piloted(opencl=False)
async def test_text_that_follows_a_refused_key_is_not_taken_for_keys(user):
    gputui("mask", "--hard", 0, "--reason", "dying")
    await user.sees("hard-masked")
    for key, why in (("x", "is hard-masked"), ("@", "no history")):
        await user.press(key, *"make -q", "enter")
        await user.sees(why)
        assert user.app.return_code is None and "dying" in gputui("mask").stdout
        await user.press("escape")
        assert not user.app.screen.is_modal
    await user.press("p")
    await user.sees("hard-masked cards are not checked")
