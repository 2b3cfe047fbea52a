"""The history of readings, and the graphs of it."""

import tracemalloc
from itertools import pairwise
from math import ceil, isnan, nan

import pytest
from support import card, snapshot

from gputui.model.readings import Process, Sample
from gputui.monitor.history import History, from_samples
from gputui.monitor.time_series import Window
from gputui.render import chart
from gputui.render.chart import Chart, Curve
from gputui.render.plot import plot as plot_rows
from gputui.store.preferences import Preferences
from gputui.ui.drawing import graphs
from gputui.ui.state import BackgroundWork, DashboardState, Fleet, View

ID, START_S = card().id, 1_800_000_000
STATE = DashboardState(Fleet.of(1, 1), View(), Preferences(), BackgroundWork(), frozenset())


def history_of(loads_by_second, **options):
    history = History(1)
    for second, load in loads_by_second:
        history.add(snapshot(card(utilization_percent=load), at_s=second), **options)
    return history


def loads(history, range_s=60):
    return [None if isnan(value) else round(value) for value in history.time_series(ID).window("load", range_s).values]


def plot(values, width=14, height=4, **options):
    curve = Curve(Window(values, 1, len(values)), 0, 100, "load", "{:.0f}".format)
    lines = chart.draw(Chart([curve], len(values), [], [], **options), width, height)
    return ["".join(text for text, _ in line) for line in lines]


def test_an_area_has_its_scale_and_a_gap_is_not_a_zero():
    assert plot([0, nan, 100, 75, 25])[1:3] == ["│  100   █▄  │", "│    0 ▁ ██▅ │"]


def test_a_second_curve_is_a_line_in_front_of_the_area():
    top, bottom = plot_rows((((15, 15, 0, 0), "load"), ((12, 4, 4, 12), "memory")), 4, 2)
    assert ["".join(text for text, _ in row) for row in (top, bottom)] == ["─╮ ╭", "█╰─╯"]
    assert [" on " in style for _, style in bottom] == [False, True, False]


@pytest.mark.parametrize("seconds", [2, 3, 7, 14, 29, 61, 200])
@pytest.mark.parametrize("load", [0, 80])
def test_a_graph_fills_its_box_from_the_first_seconds(seconds, load):
    series = history_of((second, load) for second in range(seconds)).time_series(ID)
    built = graphs.card_graph(STATE, "load", card(), series, graphs.time_range_s(STATE, [series]), named=True)(50)
    assert " " not in "".join(text for text, _ in chart.draw(built, 50, 8)[-2])[7:-2]


def test_a_limit_is_drawn_at_its_height_and_the_axis_counts_back():
    lines = plot([10] * 120, 60, 12, limit=70)
    assert "limit 70" in lines[4] and [word for word in lines[-1].strip("╰╯").split("─") if word] == [
        "-2m",
        "-90s",
        "-1m",
        "-30s",
        "now",
    ]


@pytest.mark.parametrize(("range_s", "labels"), [(300, "-5m -4m -3m -2m -1m now"), (4 * 3600, "-4h -3h -2h -1h now")])
def test_a_wide_axis_is_labelled_in_whole_minutes_or_hours(range_s, labels):
    assert plot([10] * range_s, 120, 12)[-1].strip("╰╯").replace("─", " ").split() == labels.split()


def test_a_graph_scrolls_by_whole_cells_so_older_points_keep_their_shape():
    values = [at * 37 % 100 for at in range(400)]
    frames = [chart.points(Window(values[:end], 1, end), 300, 60) for end in range(371, 400)]
    assert {tuple(frame[:-1]) for frame in frames[:5]} == {tuple(frames[0][:-1])}
    assert frames[5][:-2] == frames[0][1:-1]


def test_a_pause_is_a_gap_and_a_late_reading_is_not():
    assert loads(history_of([(0, 1), (2, 2), (7, 3)])) == [1, 2, 2, None, None, None, None, 3]
    assert None not in loads(history_of([(0, 1), (7, 3)], fills_gap=True))


def test_updates_between_ticks_and_a_clock_set_back_do_not_distort_the_time_axis():
    assert loads(history_of([(10, 1), (10, 2), (11, 3), (5, 4)])) == [2, 3, 4]


@pytest.mark.parametrize("pause_s", [1000, 7200, 10 * 86400, 50 * 365 * 86400])
def test_older_readings_keep_their_place_in_time_across_a_pause(pause_s):
    history = history_of([*((second, 80) for second in range(600)), *((600 + pause_s + at, 20) for at in range(300))])
    window = history.time_series(ID).window("load", 12 * 3600)
    ages_s = [(len(window.values) - at) * window.step_s for at, value in enumerate(window.values) if value == 80]
    assert loads(history)[-300:] == [20] * 300
    assert ages_s == [] if pause_s > 86400 else abs(min(ages_s) - pause_s - 300) <= 3 * window.step_s


def test_a_long_range_shows_averages():
    history = history_of((second, 100 * (second % 2)) for second in range(1500))
    assert set(loads(history, 900)[:-1]) == {50} and set(loads(history, 300)) == {0, 100}


def test_the_memory_use_of_the_history_is_bounded():
    history, frames = History(60), [snapshot(card(processes=(Process(at),)), at_s=60 * at) for at in range(4000)]
    for frame in frames[:2000]:
        history.add(frame)
    tracemalloc.start()
    for frame in frames[2000:]:
        history.add(frame)
    grown_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown_bytes < 30_000


def test_the_drivers_own_samples_go_before_the_first_reading_and_nothing_is_made_up():
    history = history_of([(0, 7)])
    samples = [Sample(START_S - 3.9 + at / 5, 90 if at < 10 else 30) for at in range(20)]
    history.backfill({(ID, None): from_samples({"load": samples})})
    assert loads(history) == [90, 90, 30, 7] and history.time_series(ID).has_worked(60)
    assert all(map(isnan, history.time_series(ID).window("power", 60).values))


@pytest.mark.parametrize("first_second", range(10))
def test_a_new_graph_of_an_idle_card_never_loses_points(first_second):
    drawn = []
    for seconds in range(1, 25):
        history = history_of((first_second + second, 0) for second in range(seconds))
        built = graphs.card_graph(STATE, "load", card(utilization_percent=0), history.time_series(ID), 60, named=True)(
            60
        )
        drawn.append(len(built.curves[0].window.values))
    assert drawn == sorted(drawn) and drawn[:3] == [1, 2, 3] and drawn[-1] > 14


@pytest.mark.parametrize("first_second", range(100, 108))
@pytest.mark.parametrize("before", ["the driver's loads alone", "a long gap"])
def test_a_graph_shows_its_first_readings_at_once_whatever_went_before(first_second, before):
    history, windows = History(1), []
    if before == "a long gap":
        history.add(snapshot(card(utilization_percent=0, power_w=50), at_s=0))
    for second in range(first_second, first_second + 20):
        history.add(snapshot(card(utilization_percent=0, power_w=78), at_s=second))
        if second == first_second and before != "a long gap":
            samples = [Sample(START_S + second - age_s, 0) for age_s in range(14)]
            history.backfill({(ID, None): from_samples({"load": samples})})
        window = graphs.card_graph(STATE, "power", card(), history.time_series(ID), 60, named=True)(60).curves[0].window
        assert window.values[-1] == 78
        windows.append(window)
    # After its first values, an idle graph stands still for all but one of every IDLE_PACE readings, or for as many
    # as a short graph may lag behind.
    ends, length = [window.end for window in windows], len(windows[graphs.FIRST_VALUES - 1].values)
    scrolls_per_period = max(1, graphs.IDLE_PACE - length // graphs.MIN_VALUES_PER_DEFERRED)
    periods = ceil((len(ends) - graphs.FIRST_VALUES) / graphs.IDLE_PACE)
    assert ends == sorted(ends) and len(set(ends)) <= graphs.FIRST_VALUES + periods * scrolls_per_period


@pytest.mark.parametrize("working_s", range(8, 16))
@pytest.mark.parametrize("pace", [graphs.PACE, graphs.SIDE_PACE])
def test_the_graph_of_a_card_that_goes_idle_scrolls_less_often_and_never_backwards(working_s, pace):
    history, ends = History(1), []
    for second in range(-100, 50):
        history.add(snapshot(card(utilization_percent=90 * (second < working_s)), at_s=second))
        built = graphs.card_graph(STATE, "load", card(), history.time_series(ID), 60, named=True, pace=pace)(60)
        ends.append(built.curves[0].window.end)
    moves = [later - earlier for earlier, later in pairwise(ends[100:])]
    assert min(moves) == 0
    assert set(moves[working_s : working_s + 6]) == {0, pace}
    assert set(moves[working_s + 16 :]) == {0, graphs.IDLE_PACE}


def test_a_paused_process_keeps_its_graphs_after_its_memory_has_left_the_card():
    history = History(1)
    running = Process(7, memory_bytes=512, cpu_percent=100, host_memory_bytes=128)
    paused = Process(7, memory_bytes=0, cpu_percent=0, host_memory_bytes=640)
    history.add(snapshot(card(processes=(running,)), at_s=0))
    history.add(snapshot(card(paused_processes=(paused,)), at_s=1))
    values = {name: list(history.time_series(ID, 7).window(name, 60).values) for name in ("memory", "cpu", "ram")}
    assert values == {"memory": [512, 0], "cpu": [100, 0], "ram": [128, 640]}


def test_the_graph_of_a_stale_card_has_its_reading_and_age_in_the_title():
    built = graphs.card_graph(
        STATE, "clock", card(state="stale", age_s=9), history_of([(0, 5)]).time_series(ID), 60, named=False
    )(40)
    assert "".join(text for text, _ in built.title) == "clock stale 9s"


@pytest.mark.parametrize("end", range(1, 12))
def test_a_graph_with_one_reading_does_not_say_that_it_has_none(end):
    def text(value):
        curve = Curve(Window([value], 1, end), 0, 100, "load", "{:.0f}".format)
        return "".join(text for line in chart.draw(Chart([curve], 60, [], []), 77, 8) for text, _ in line)

    assert "no readings" in text(nan) and "no readings" not in text(5)


def test_the_bottleneck_is_cleared_when_the_load_ends():
    history, busy = History(1), card(utilization_percent=99, power_w=100, power_limit_w=450, processes=(Process(1),))
    for second in range(10):
        history.add(snapshot(busy, at_s=second))
    assert history.bottleneck_of(busy).cause == "small-kernels"
    assert history.bottleneck_of(card(utilization_percent=0, processes=(Process(1),))) is None
