"""The mouse, the palette and the keys that act, on the demo's cards."""

import time

from support import card, snapshot, write
from support.pilot import piloted, use
from textual import events

from gputui.feeds.demo.feed import DemoFeed
from gputui.feeds.feed import Feed, Update
from gputui.model.readings import Process
from gputui.store import config, paths, preferences
from gputui.store.preferences import Preferences
from gputui.ui import screens

on_demo = piloted(DemoFeed)


async def turn_wheel(user, pattern, kind):
    x, y = await user.place_of(pattern)
    user.app.post_message(kind(None, x, y, 0, 0, 0, False, False, False))
    await user.pilot.pause()


@on_demo
async def test_clicks_move_sort_open_and_answer(user):
    await user.click("Arc A770")
    await user.sees("▸ 3")
    await user.click("MEMORY")
    await user.sees(r"▼MEMORY.*\n.* 6 .*A6000")
    await user.click("MEMORY")
    await user.sees(r"▲MEMORY.*\n.* 4 .*1070")
    await user.click("RX 7900", times=2)
    await user.sees("GPU 2 · AMD")
    await user.click("back")
    await user.click("x launch")
    await user.click("options")
    await user.sees("detached, verify")
    await user.click("close")
    await user.sees("Launch on", gone=True)
    await user.click("llama-server", times=2)
    await user.sees("Process 2871")


@on_demo
async def test_the_wheel_moves_scrolls_and_zooms(user):
    await turn_wheel(user, "NAME", events.MouseScrollDown)
    await user.sees("▸ 1")
    await user.press(*"Z" * 7, "z")
    await user.sees("-2m")
    await turn_wheel(user, "now", events.MouseScrollDown)
    await user.sees("-4m")
    await user.press(*"z" * 12, "enter")
    await user.sees("(?s)Health ok.*-360d")
    await turn_wheel(user, "Readings", events.MouseScrollDown)
    await user.sees("Health ok", gone=True)


@on_demo
async def test_the_palette_finds_an_action_even_when_typed_ahead(user):
    await user.press("ctrl+p", *"topol", "enter")
    await user.sees("root port")
    await user.press("escape", "ctrl+p", *"processes by cpu", "enter")
    await user.sees("▼CPU")


@on_demo
async def test_htops_keys_and_tab(user):
    await user.press("f1")
    await user.sees("Mask or unmask")
    await user.press("f1", "tab", "j", "f9")
    await user.sees("Signal PID 2871")
    await user.press("y")
    await user.sees("llama-server --port", gone=True)
    await user.press("f10")
    assert user.app.return_code == 0


@on_demo
async def test_keys_act_on_the_demo_cards_and_write_no_state(user):
    await user.press("m", "j", "l", *"left", "enter")
    await user.sees(r"5090 .*masked.*\n.*5080 +left")
    await user.press("j", "j", "j", "x", *"./train", "enter")
    await user.sees(r"(?s)1070 +ok +demo job 13.*simulated step")
    await user.press("J", "K", "y")
    await user.sees("Job 13 is stopped")
    await user.press("escape", "s")
    await user.sees("testing")
    await user.press("s")
    await user.sees("interrupted")
    await user.press("d", "m")
    await user.sees("580 +hard-masked")
    await user.press("M", "u")
    await user.sees("Quarantine is not available")
    assert not paths.state_dir().exists()


@piloted(DemoFeed, size=(200, 90))
async def test_the_demo_has_no_empty_field(user):
    for keys in ([], ["enter"], *[["right"]] * 4, ["t"], ["p", "enter"]):
        await user.press(*keys)
        assert "–" not in user.text


@on_demo
async def test_no_page_breaks_at_any_size(user):
    await user.press("x", "a", "enter", "J")
    await user.pilot.resize_terminal(24, 5)
    await user.press("j", "K", "escape")
    await user.sees("too small")
    for page in ("overview", *screens.BY_NAME):
        user.app.show_page(page)
        for size in ((1, 1), (26, 6), (43, 9), (80, 24), (250, 70)):
            await user.pilot.resize_terminal(*size)
            await user.press("end", "k")
            assert [strip.cell_length for strip in user.strips] == [size[0]] * size[1]
    assert not paths.log_file().exists()


class StaticFeed(Feed):
    """A feed of two unchanging cards, one of them with 2,000 processes."""

    def __init__(self, _):
        super().__init__()

    def run(self):
        many = tuple(Process(pid, f"[red]job-{pid}", "lab", pid * 2**20) for pid in range(1, 2001))
        while not self.closed.is_set():
            self.deliver(Update(self, snapshot(card(temperature_c=40, processes=many), card(1, temperature_c=50))))
            time.sleep(0.2)


@piloted(StaticFeed)
async def test_two_thousand_processes_are_paged_sorted_and_searched(user):
    await user.press("p", "end")
    await user.sees(r"▸.*\[red\]job-2000")
    await user.press("home", *">" * 5)
    await user.sees(r"▸.*job-1 ")
    await user.press("home")
    await user.sees(r"▼MEMORY.*\n.*▸.*job-2000")
    await user.press("/", *"job-1234", "enter")
    await user.sees(r"(?s)filter: job-1234.*▸[^\n]*job-1234")
    assert len(user.app.state.processes) == 1


def test_a_dashboard_keeps_preferences_that_another_has_saved():
    async def change(user):
        preferences.save_change(Preferences(), Preferences(theme="light"))
        await user.press("g")

    use(change, StaticFeed)
    assert preferences.load().theme == "light" and preferences.load().graph != Preferences().graph


def test_the_view_is_remembered_unless_the_config_overrides_it():
    async def change(user):
        await user.press(*">>>gT", "C", "down", "down", "down", "space", "escape")
        await user.sees("USER +▼?TEMP", gone=True)

    async def look(user):
        return user.app.palette.theme.name, user.text

    use(change, StaticFeed)
    name, text = use(look, StaticFeed)
    assert name == "high-contrast" and "STATE" in text and "▼TEMP" in text and "temperature 40°C" in text
    assert "USER" not in text.splitlines()[2]
    assert use(look, StaticFeed, theme="dark")[0] == "dark"
    write(config.config_file(), 'theme = "light"')
    assert use(look, StaticFeed)[0] == "light"


def test_a_damaged_preferences_file_is_reported_and_kept():
    async def change(user):
        await user.press(">")
        await user.sees("view settings will not be saved")

    path = write(preferences.path(), "{")
    use(change, StaticFeed)
    assert path.read_text() == "{\n"


@on_demo
async def test_one_key_checks_a_card(user):
    await user.press("down", "down", "down", "down", "A")
    if "under full load" in user.text:
        await user.press("y")
    await user.sees("(?s)Check.*Stress-testing the cards")
    await user.press("s")
    await user.sees("(?s)INCONCLUSIVE.*cores +1,920 +1,920.*interrupted")
    await user.press("A")
    await user.sees("INCONCLUSIVE  standard", gone=True)
    await user.press("A")
    await user.sees("INCONCLUSIVE  standard")


@on_demo
async def test_many_jobs_are_stopped_and_tried_again(user):
    for _ in range(2):
        await user.press("x", *"train", "enter")
    await user.press("J")
    await user.sees("14 jobs · 3 running")
    await user.press("home", "j", "j", "space", "j", "space", "K")
    await user.sees("Stop 2 jobs")
    await user.press("y")
    await user.sees("14 jobs · 1 running.* 2 stopped")
    await user.press("r", "y")
    await user.sees("(?s)2 running.* 1 stopped.*TRIES")
