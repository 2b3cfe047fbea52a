"""The panels, drawn with no terminal."""

import re
import subprocess
import sys
import time
from dataclasses import replace
from random import Random

import pyte
import pytest
from support import card, snapshot

from gputui.base import clock
from gputui.feeds.demo.rig import Rig
from gputui.feeds.feed import Feed, Update
from gputui.model.device import Claim
from gputui.model.judgement import judge_device
from gputui.model.mask import Mask
from gputui.model.readings import Process
from gputui.render import job_table, meters, theme
from gputui.render.lines import clipped_at_word, fitted, line_width, wrapped
from gputui.render.painter import Painter
from gputui.render.palette import Palette
from gputui.store.preferences import Preferences, SortOrder
from gputui.stress.record import CardRun, Run
from gputui.ui import rows
from gputui.ui.drawing import cards, details, facts, graphs, overview, processes, stress
from gputui.ui.drawing.row_cache import RowCache
from gputui.ui.start import first_frame
from gputui.ui.state import BackgroundWork, DashboardState, Fleet, View

ODD = card(
    6, label="漢字[bold]e\u0301", processes=(Process(1, "漢" * 90, "名前", 1),), mask=Mask("soft", reason="🔥" * 40)
)


def state_of(one, view=None, earlier=None, **preferences):
    fleet = Fleet.of(1, 1).with_update(0, Update(Feed(), one, earlier=earlier))
    return DashboardState(fleet, view or View(), Preferences(**preferences), BackgroundWork(), frozenset())


def demo(at_s=5, *more, **options):
    rig = Rig(1.8e9)
    one = rig.snapshot(at_s)
    return state_of(replace(one, devices=(*one.devices, *more)), earlier=rig.earlier_values(), **options)


def text_of(lines):
    return "\n".join("".join(text for text, _ in line) for line in lines)


def table(state, width, height=12):
    return text_of(cards.draw(state, width, height).lines)


@pytest.mark.parametrize("graph", graphs.GRAPHS)
def test_the_panels_fit_the_screen_and_the_graphs_fill_their_area(graph):
    for state in (demo(45, ODD, graph=graph), demo(graph=graph, view=View(filter="nvidia")), state_of(snapshot(ODD))):
        for width in (1, 25, 26, 43, 44, 61, 80, 133, 250):
            for height in (0, 3, 5, 7, 11, 22, 38, 70):
                heights = overview.arrange(state, width, height)
                assert sum(heights) <= height and min(heights) >= 0
                lines = graphs.grid(overview.graph_rows(state, width, heights.graphs)[0], width, heights.graphs).lines
                assert [line_width(line) for line in lines] == [width] * heights.graphs


@pytest.mark.parametrize("width", range(26, 200, 3))
def test_a_row_keeps_the_model_number_and_the_temperature_at_any_width(width):
    names = {"NVIDIA GeForce RTX 4090": "4090", "NVIDIA H100 80GB HBM3": "H100", "AMD Radeon RX 7900 XTX": "7900"}
    names |= {"Intel(R) Arc(TM) A770 Graphics": "A770", "NVIDIA A100-SXM4-80GB": "A100", "AMD Radeon R9 295X2": "295X2"}
    text = table(state_of(snapshot(*(card(at, name=name, temperature_c=57) for at, name in enumerate(names)))), width)
    assert all(re.search(f"{number}.*57°C", text) for number in names.values())


@pytest.mark.parametrize(
    ("width", "owner", "hours", "expected"),
    [
        (80, "ada", 2, "reserved"),
        (80, "bob", 2, "reserved"),
        (120, "ada", 2, r"reserved until \d\d:\d\d"),
        (160, "bob", 2, r"reserved for bob until \d\d:\d\d"),
        (120, "ada", 24, r"reserved until \w{3} \d\d:\d\d"),
        (160, "ada", 240, r"reserved until \d{4}-\d\d-\d\d \d\d:\d\d"),
    ],
)
def test_a_card_with_a_job_still_shows_its_reservation(width, owner, hours, expected):
    reservation = Claim(kind="reservation", user=owner, until=clock.timestamp(time.time() + 3600 * hours))
    claims = Claim(kind="job", user="ada", job=7), reservation
    held = judge_device(card(name="NVIDIA H100 80GB HBM3", utilization_percent=90, power_w=300), (), claims)
    assert re.search(f"job 7 .*{expected}", table(state_of(snapshot(held, *map(card, range(1, 8)))), width - 4))
    assert re.search(f"Reserved for {owner} until", text_of(details.draw(state_of(snapshot(held)), width - 4).lines))


def test_reused_cells_give_the_same_table_as_new_ones():
    choices = {
        "power_w": [None, 68.2, 71, 690],
        "power_limit_w": [None, 700],
        "temperature_c": [30, 99],
        "age_s": [None, 0.1, 70, 500],
        "state": ["ok", "ok", "stale", "asleep"],
        "utilization_percent": [0, 0, 0, None, 80],
        "label": [None, "left"],
        "processes": [(), (Process(1, "train", "ada"),)],
    }
    random, cache, devices, width = Random(1), RowCache(), [card(at) for at in range(6)], 200
    for _ in range(400):
        at, name = random.randrange(6), random.choice([*choices, *["power_w", "age_s"] * 3])
        devices[at] = replace(devices[at], **{name: random.choice(choices[name])})
        width = random.choice([width] * 30 + [80, 200])
        state = state_of(snapshot(*devices[: random.choice([6] * 30 + [2])]))
        assert cards.draw(state, width, 12, cache).lines == cards.draw(state, width, 12).lines


def test_sixteen_cards_fit_in_80_by_24():
    state = state_of(snapshot(*(card(at, temperature_c=57) for at in range(16))))
    assert text_of(first_frame(state, 80, 24)).count("57°C") == 16


@pytest.mark.parametrize("at_s", [5, 20, 45, 60])
@pytest.mark.parametrize("width", [80, 81, 99, 120, 200])
def test_from_80_columns_each_row_says_who_has_the_card(width, at_s):
    rows = text_of(first_frame(demo(at_s), width, 24))
    assert re.search(r"(?s)research.*serving.*studio.*student.*free.*demo job 5.*GPU 3 idle 2h", rows)


def test_a_healthy_card_is_drawn_without_warning_colours():
    state = demo(view=View(filter="nvidia"))
    lines = [*cards.draw(state, 200, 9).lines, *details.draw(state, 200).lines]
    assert not [span for line in lines for span in line if re.search("warning|critical", span[1])]


@pytest.mark.parametrize("name", ["dark", "light", "high-contrast", "colorblind"])
def test_only_warning_and_critical_are_red_orange_or_yellow(name):
    def is_warm(red, green, blue):
        return red > blue + 50 and red >= green

    colours = theme.load(name).colours
    assert {role for role, colour in colours.items() if is_warm(*colour)} == {"warning", "critical"}


def test_heat_near_the_cards_own_limit_is_marked_without_colour_too():
    shown = [table(state_of(snapshot(card(temperature_c=80, temperature_limit_c=limit_c))), 80) for limit_c in (92, 83)]
    assert ["80°C!" in text for text in shown] == [False, True]


def test_idle_cards_have_no_graph_and_processes_get_the_room():
    state = demo()
    drawn = text_of(graphs.grid(overview.graph_rows(state, 200, 36)[0], 200, 36).lines)
    assert re.findall("╭─ (\\d) ", drawn) == ["0", "1", "2", "5", "6", "7"]
    many = tuple(Process(pid, "p", "u", 1) for pid in range(100))
    idle = overview.arrange(state_of(snapshot(card(utilization_percent=0, processes=many))), 200, 53)
    assert idle.processes > 2 * idle.graphs > 0


def test_a_chosen_column_is_shown_and_a_hidden_one_is_not():
    usual, chosen = table(demo(), 76), table(demo(card_columns={"address": True, "temperature": False}), 76)
    assert "TEMP" in usual and "ADDRESS" not in usual and "ADDRESS" in chosen and "TEMP" not in chosen


def test_fans_take_room_only_where_a_card_has_one():
    fanless = snapshot(card(0), card(1))
    assert "FAN" not in table(state_of(fanless), 200)
    assert "FAN" in table(state_of(fanless, card_columns={"fan": True}), 200)
    assert "FAN" in table(state_of(snapshot(card(0), card(1, fan_rpm=0))), 200)


def test_a_command_loses_its_programs_folder_before_its_arguments():
    whole = "/opt/environments/vision/bin/python /srv/train.py"
    state = state_of(snapshot(card(0, processes=(Process(1, "python", "research", 1, command=whole),))))
    assert whole in text_of(processes.draw(state, 160, 9, has_focus=False).lines)
    _, row, _, below = text_of(processes.draw(state, 90, 9, has_focus=True).lines).splitlines()
    assert " python /srv/train.py" in row and below == f"$ {whole}"


def test_what_is_unknown_sorts_last_both_ways():
    one = snapshot(card(0), card(1, power_w=10), card(2, power_w=20))
    orders = [state_of(one, card_order=SortOrder("power", flag)).cards for flag in (False, True)]
    assert [[row.device.index for row in rows] for rows in orders] == [[2, 1, 0], [1, 2, 0]]


@pytest.mark.parametrize(
    ("wanted", "pids"),
    [("SERVING", [2871, 3012]), ("3012", [3012]), ("--epochs 40", [41022]), ("amd slurm", [40119]), ("nobody", [])],
)
def test_the_filter_finds_processes(wanted, pids):
    assert [row.process.pid for row in demo(view=View(filter=wanted)).processes] == pids


def test_a_users_totals_count_a_process_on_two_cards_once():
    both = (Process(7, "train", "lab", memory_bytes=2**30, cpu_percent=150),)
    state = state_of(snapshot(card(0, processes=both), card(1, processes=both)), groups_by_user=True)
    totals = text_of(processes.draw(state, 120, 9, has_focus=False).lines).splitlines()[1]
    assert re.search(r"lab .* 2\.0 GiB +150% .*1 process on 2 GPUs", totals)


@pytest.mark.parametrize("erases", [False, True])
@pytest.mark.parametrize("ascii", [False, True])
def test_sending_only_the_changes_gives_the_same_screen(ascii, erases):
    def cells(screen):
        rows = (screen.buffer[y] for y in range(40))
        return [[(row[x].data, row[x].bg, row[x].data.strip() and row[x].fg) for x in range(120)] for row in rows]

    def painted(painter, lines):
        for row, line in enumerate(lines):
            painter.put(row, 0, [(palette.text(text), palette.cell_style(style)) for text, style in fitted(line, 120)])
        return painter.take()

    palette, painter = Palette(theme.load("dark"), 2**24, ascii=ascii), Painter(erases_in_colour=erases)
    stream = pyte.Stream(live := pyte.Screen(120, 40))
    for second in range(34, 58, 3):
        state = demo(second, ODD, view=View(card=(0, ODD.id) if second % 2 else None))
        lines = first_frame(state, 120, 20) + list(graphs.grid(overview.graph_rows(state, 120, 20)[0], 120, 20).lines)
        stream.feed(codes := painted(painter, lines))
        pyte.Stream(fresh := pyte.Screen(120, 40)).feed(painted(Painter(), lines))
        assert cells(live) == cells(fresh) and painted(painter, lines) == ""
        assert codes.isascii() or not ascii


def test_a_new_test_of_a_card_hides_its_earlier_pass_but_not_a_failure():
    def run(id, *verdicts):
        cards = [CardRun(f"card {at}", at, verdict=one, explanation=f"run {id}") for at, one in enumerate(verdicts)]
        return Run(id, "rig", "2027-01-01T00:00:00+00:00", 60, verdict="pass", devices=cards)

    work = BackgroundWork(runs=[run(1, "pass", "fail", "pass"), run(2, "pass", "pass")])
    state = DashboardState(Fleet.of(1, 1), View(), Preferences(), work, frozenset())
    shown = re.findall(r"(\d) .*(PASS|FAIL).*run (\d)", text_of(stress.progress(state, 120).lines))
    assert shown == [("1", "FAIL", "1"), ("2", "PASS", "1"), ("0", "PASS", "2"), ("1", "PASS", "2")]


@pytest.mark.parametrize(
    ("change", "expected"), [("pass", "False"), ("os.environ['LC_CTYPE'] = 'de_DE.UTF-8'", "True")]
)
def test_lc_ctype_overrides_a_c_locale_in_utf8_mode(change, expected):
    """The script sets the variable itself, because Python would replace a locale that is not installed."""
    script = f"import os; {change}; from gputui.render import palette; print(palette._supports_utf8())"
    env = {"LANG": "C", "PYTHONUTF8": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip() == expected


def test_wide_characters_are_wrapped_by_their_cells():
    text = "学習" * 30
    lines = wrapped(text, 20)
    assert max(map(line_width, lines)) == 20 and "".join(line[1][0] for line in lines) == text


def test_a_short_filter_word_does_not_match_uuids():
    one = snapshot(card(name="RTX 4090", uuid="GPU-a1005eed-0000"))
    found = [bool(rows.cards([one], wanted, SortOrder("index"), False)) for wanted in ("rtx a100", "rtx a1005e")]
    assert found == [False, True]


def test_a_long_value_moves_below_its_name_instead_of_breaking_a_word():
    names = ["cl_khr_global_int32_extended_atomics", "cl_khr_fp64"] * 2
    lines = facts.section("OpenCL", {"extensions": " ".join(names), "attribute async engine count nv": 3}, 60)
    assert text_of(lines).split()[1:6] == ["extensions", *names] and max(map(line_width, lines)) <= 60


def test_a_stale_card_keeps_its_user_and_its_last_temperature_is_dim():
    stale = card(state="stale", availability="unusable", temperature_c=42, processes=(Process(1, "train", "ada"),))
    spans = [
        (text.strip(), style) for line in cards.draw(state_of(snapshot(stale)), 120, 5).lines for text, style in line
    ]
    assert all(any(text == shown and "muted" in style for text, style in spans) for shown in ("ada", "42°C"))


@pytest.mark.parametrize("verdict", [None, "pass"])
def test_the_graph_of_an_ended_test_is_labelled_as_ended(verdict):
    tested = CardRun("card", 0, verdict=verdict, temperatures_c=[50, 95], powers_w=[9, 267])
    work = BackgroundWork(runs=[Run(1, "rig", "2027-01-01T00:00:00+00:00", 60, devices=[tested])])
    state = DashboardState(Fleet.of(1, 1), View(), Preferences(), work, frozenset())
    text = text_of(stress.results(state, 120).lines)
    assert "95°C" in text and ("ended at 95°C" in text) == bool(verdict)


def test_a_card_that_is_too_hot_shows_the_sensor_that_is():
    hot = card(temperature_c=70, temperature_limit_c=100, hotspot_c=108, hotspot_limit_c=105, utilization_percent=90)
    assert re.search(r"too hot.*108°C!.*hotspot 108°C", table(state_of(snapshot(hot)), 76))
    assert re.search(r"(?s)HOTSPOT.*108°C! +108°C", table(state_of(snapshot(hot)), 160))


@pytest.mark.parametrize("width", range(60, 201))
def test_trouble_comes_before_the_job_the_cause_and_opencl_and_no_word_is_cut(width):
    text = table(demo(), width)
    header = text.splitlines()[0]
    shown = ["fan stopped" in text, "job 5" in text, "NOTES" in header and len(header.partition("NOTES")[2]) >= 10]
    shown.append(" CL " in header)
    assert shown[:2] == sorted(shown[:2], reverse=True) or "fan…" in text
    assert not shown[3] or all(shown)
    assert width < 76 or all(shown[:2])
    assert set(re.findall(r"(\w+)…", text)) <= set(re.findall(r"\w+", table(demo(), 300)))


@pytest.mark.parametrize(("width", "text"), [(14, "job 1 of alice"), (13, "job 1 of…"), (8, "job 1…"), (3, "jo…")])
def test_text_is_cut_after_a_word(width, text):
    assert clipped_at_word("job 1 of alice", width) == text


def test_at_80_by_24_with_eight_cards_processes_come_before_a_graph():
    heights = overview.arrange(demo(), 80, 22)
    assert heights.graphs == 0 and heights.processes == 22 - heights.cards


@pytest.mark.parametrize("colours", [16, 256, 2**24])
@pytest.mark.parametrize("name", ["dark", "light", "high-contrast", "colorblind"])
def test_a_meters_colour_follows_its_level(name, colours):
    palette = Palette(theme.load(name), colours, ascii=False)
    bar = meters.bar(1, 20, "load")
    low, high = (palette.cell_style(style).foreground for _, style in (bar[0], bar[-1]))
    assert low != high and palette.roles["background"] not in (low, high)


def test_a_shortened_stall_keeps_its_line_and_no_dangling_word():
    remark = "PID 4121 is at train.py:68, in torch.distributed.all_reduce"
    assert job_table.shorten_remark(remark, 30) == "at train.py:68…"
