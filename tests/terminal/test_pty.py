"""The dashboard in a real pty."""

import os
import re
import signal
import sys
import termios

import psutil
import pytest
from support import GPUTUI, NVIDIA, as_json, eventually, gputui, is_gone, recording, rig, rig_of, set_nvml, write
from support.terminal import Terminal

from gputui.feeds.demo.rig import Rig
from gputui.store import card_files, config, paths, storage
from gputui.stress import runs

DEMO = (GPUTUI, "--demo")
DIALOGS = [("tm", "undoes it"), ("C", "whichever fit"), ("\r\x10zoo", "Zoom in"), ("\r/rtx", "/ rtx")]
TEXTUAL_HAS_STARTED = b"\x1b[?2004h"


def wait_for_textual(terminal):
    eventually(lambda: terminal.pump(0.1) or TEXTUAL_HAS_STARTED in terminal.output)
    terminal.pump(0.5)


@rig("hostile")
def test_faulty_cards_do_not_freeze_the_dashboard():
    with Terminal(GPUTUI) as terminal:
        terminal.wait_for(r"(?s)41°C.*43°C.*lost.*stale.*stale.*sensor fault.*asleep.*passthrough.*no-driver")
        set_nvml(NVIDIA, "temperature", 66)
        terminal.wait_for("66°C")
        terminal.wait_for("libcrash-opencl.so crashes")
        children = psutil.Process(terminal.pid).children(recursive=True)
        terminal.type("?")
        terminal.wait_for("Mask or unmask")
        terminal.type("q")
        assert terminal.exit_status() == 0
    eventually(lambda: all(map(is_gone, children)))


@rig_of("rtx4090")
def test_the_details_unfold_what_the_opencl_driver_says():
    with Terminal(GPUTUI, columns=200, rows=100) as terminal:
        terminal.wait_for("✓")
        terminal.type("\rf")
        terminal.wait_for("platform version +OpenCL")


@pytest.mark.parametrize("is_on", [True, False])
@rig_of("rtx4090")
def test_the_bell_rings_for_an_alert_unless_it_is_off(is_on):
    with Terminal(GPUTUI, "--no-opencl", GPUTUI_ALERTS_BELL=str(is_on)) as terminal:
        wait_for_textual(terminal)
        assert terminal.bells == 0
        set_nvml(NVIDIA, "all", "error 15")
        terminal.wait_for("new event")
        terminal.pump(0.5)
        assert terminal.bells == is_on


@rig_of("rtx4090")
def test_a_held_lock_freezes_neither_the_readings_nor_the_keys():
    with storage.locked(card_files.masks().path), Terminal(GPUTUI, "--no-opencl") as terminal:
        terminal.wait_for("40°C")
        terminal.type("m")
        terminal.wait_for("holds a lock")
        set_nvml(NVIDIA, "temperature", 77)
        terminal.wait_for("77°C")
        terminal.type("q")
        assert terminal.exit_status() == 0 and b"may not have been saved" in terminal.output


@rig("mixed")
def test_keys_typed_before_the_first_frame_are_not_lost():
    with Terminal(GPUTUI) as terminal:
        terminal.wait_for("38°C")
        terminal.type("jmjxclinfo -l\r")
        terminal.wait_for("Device #0: NVIDIA GeForce RTX 4090")
        assert terminal.output.count(b"\x1b[?1049h") == 1 and b"\x1b[2J" not in terminal.output
        terminal.type("c")
        terminal.wait_for("CUDA_VISIBLE_DEVICES=GPU-3d8af4db")
        assert b"\x1b]52;c;" in terminal.output
    assert "0000:0c:00.0" in gputui("mask").stdout


@pytest.mark.parametrize("ending", ["q", "hang up", "stall", "SIGTERM", "SIGKILL"])
@rig_of("rtx4090", "fiji")
def test_exiting_stops_the_stress_test_but_not_the_job(ending):
    with Terminal(GPUTUI, "--interval", "0.05") as terminal:
        terminal.wait_for("40°C")
        terminal.type("xsleep 600\rjs")
        terminal.wait_for("power: mixed")
        terminal.wait_for("Job 1.*running")
        if ending == "stall":
            termios.tcflow(os.open(f"/proc/{terminal.pid}/fd/1", os.O_RDWR | os.O_NOCTTY), termios.TCOOFF)
            terminal.pump(4)
        if ending == "q":
            terminal.type("q")
        elif ending == "hang up":
            terminal.hang_up()
        else:
            os.kill(terminal.pid, signal.SIGKILL if ending == "SIGKILL" else signal.SIGTERM)
        terminal.exit_status()
    assert eventually(lambda: runs.load(1).ended and runs.load(1)).devices[0].reason == "interrupted"
    assert as_json("jobs")["jobs"][0]["state"] == "running"


@rig_of({"model": "rtx4090", "load_temp_c": 120, "temp_c": 70})
def test_heat_still_stops_the_test_while_the_terminal_is_stalled():
    with Terminal(GPUTUI, "--interval", "0.05") as terminal:
        terminal.wait_for("70°C")
        terminal.type("s")
        terminal.wait_for("testing")
        termios.tcflow(os.open(f"/proc/{terminal.pid}/fd/1", os.O_RDWR | os.O_NOCTTY), termios.TCOOFF)
        assert eventually(lambda: runs.load(1).devices[0].reason) == "too-hot"


@pytest.mark.parametrize("ending", ["q", "\x03", signal.SIGTERM])
def test_the_terminal_is_left_as_it_was(ending):
    with Terminal(*DEMO) as terminal:
        wait_for_textual(terminal)
        terminal.type(ending) if isinstance(ending, str) else os.kill(terminal.pid, ending)
        terminal.exit_status()
        assert termios.tcgetattr(terminal.master)[3] & termios.ECHO and b"\x1b[?1049l" in terminal.output
    assert not paths.state_dir().exists()


@pytest.mark.parametrize(
    ("arguments", "env", "forbidden"),
    [
        (["--ascii"], {}, rb"[\x80-\xff]"),
        ([], {"LC_ALL": "C"}, rb"[\x80-\xff]"),
        ([], {"PYTHONIOENCODING": "latin-1"}, rb"[\x80-\xff]|\\u2"),
        ([], {"NO_COLOR": "1"}, rb"[\[;](3[0-8]|4[0-8]|9[0-7])(;[\d;]*)?m"),
        ([], {"TERM": "linux"}, rb"[34]8;[25];|\xe2"),
    ],
)
def test_limited_terminals_get_only_characters_and_colours_that_they_support(arguments, env, forbidden):
    with Terminal(*DEMO, *arguments, **env) as terminal:
        wait_for_textual(terminal)
        for keys, text in (("", r"RTX 5090.*\d\d°?C"), ("\r", "temperature"), ("t", "root port"), *DIALOGS):
            terminal.type(keys)
            terminal.wait_for(text)
        assert not re.search(forbidden, terminal.output)


def test_the_real_mouse_works_unless_it_is_off():
    with Terminal(*DEMO) as terminal:
        wait_for_textual(terminal)
        terminal.type("\x1b[<0;10;6M\x1b[<0;10;6m\x1b[<65;10;6M")
        terminal.wait_for("▸ 3")
        assert b"\x1b[?1000h" in terminal.output and b"\x1b[?1003h" not in terminal.output
    for arguments, env in ((["--no-mouse"], {}), ([], {"GPUTUI_MOUSE": "false"})):
        with Terminal(*DEMO, *arguments, **env) as terminal:
            wait_for_textual(terminal)
            assert not re.search(rb"\x1b\[\?100[0-36]h", terminal.output)


@pytest.mark.parametrize("how", ["\x1a", signal.SIGTSTP, signal.SIGSTOP])
def test_the_dashboard_suspends_and_redraws_fully_on_resume(how):
    with Terminal("bash", "--norc", "-i", PS1="ready> ") as terminal:
        terminal.type(f"{GPUTUI} --demo\r")
        wait_for_textual(terminal)
        terminal.type(how) if isinstance(how, str) else psutil.Process(terminal.pid).children()[0].send_signal(how)
        terminal.wait_for("Stopped")
        terminal.type("clear; echo $((6 * 7))x\r")
        terminal.wait_for("42x")
        terminal.type("fg\r")
        terminal.wait_for(r"(?s)^ gputui.*╭─ GPUs.*Processes.*q quit")
        terminal.type("t")
        terminal.wait_for("root port")
        terminal.type("q")
        eventually(lambda: terminal.pump(0.1) or not psutil.Process(terminal.pid).children())
        terminal.type("clear; stty -a | grep -o ' icanon'\r")
        terminal.wait_for("(?m)^ icanon")


def test_with_no_shell_to_go_back_to_ctrl_z_does_not_hang_it():
    with Terminal(*DEMO) as terminal:
        wait_for_textual(terminal)
        terminal.type("\x1a")
        eventually(lambda: terminal.pump(0.1) or terminal.output.count(TEXTUAL_HAS_STARTED) == 2)
        terminal.type("t")
        terminal.wait_for("root port")


def patched(change, *arguments):
    return sys.executable, "-c", f"{change}\nfrom gputui.cli.main import main; main()", *arguments


@pytest.mark.parametrize("by_timer", [False, True])
def test_stray_text_is_erased_by_a_repaint(by_timer):
    with Terminal(*patched(f"import gputui.ui.app as a; a.REPAINT_S = {3 if by_timer else 600}", "--demo")) as terminal:
        wait_for_textual(terminal)
        with open(f"/proc/{terminal.pid}/fd/1", "w") as screen:
            screen.write("\x1b[40;1H\r\nSTRAY\r\n\r\n")
        terminal.wait_for("STRAY")
        terminal.type("" if by_timer else "\x0c")
        terminal.wait_for("STRAY", gone=True)
        terminal.wait_for("^ gputui")


def cells_of(terminal):
    cells = [terminal.screen.buffer[y][x] for y in range(terminal.screen.lines) for x in range(terminal.screen.columns)]
    return [(cell.data, cell.bg, cell.data.strip() and cell.fg) for cell in cells]


@pytest.mark.parametrize(
    ("keys", "size"),
    [("", (120, 40)), ("p", (80, 24)), ("\rjjj", (80, 24)), ("C", (120, 40)), ("m", (80, 12)), ("", (19, 9))],
    ids=["overview", "processes", "scrolled details", "under a dialog", "under a message", "too small"],
)
def test_rows_that_bypass_the_compositor_give_the_same_screen_as_textual(tmp_path, keys, size):
    rig, seen = Rig(1.8e9), []
    path = recording(tmp_path / "some.jsonl", [rig.snapshot(second) for second in range(5, 9)])
    long_notifications = "import gputui.ui.app as a; a.Dashboard.NOTIFICATION_TIMEOUT = 600"
    for change in (long_notifications, f"{long_notifications}; a.Dashboard.painter_for = lambda *_: None"):
        with Terminal(*patched(change, "--replay", path)) as terminal:
            wait_for_textual(terminal)
            terminal.type(keys)
            terminal.resize(*size)
            terminal.pump(5)
            seen.append(cells_of(terminal))
            terminal.type("\x0c")
            terminal.pump(1)
            seen.append(cells_of(terminal))
    assert seen[:2] == seen[2:]


def test_a_stale_size_in_the_environment_is_ignored():
    with Terminal(*DEMO, COLUMNS="150", LINES="50") as terminal:
        wait_for_textual(terminal)
        terminal.wait_for(r"(?s)^ gputui.*\n╭[^\n]*╮\n.*q quit $")


def test_if_textuals_internals_change_the_fallback_draws_the_same_in_more_bytes(tmp_path):
    path, seen = recording(tmp_path / "one.jsonl", [Rig(1.8e9).snapshot(5)]), []
    for change in ("", "import gputui.ui.terminal.cells as c; c._pieces = lambda update: update.renamed"):
        with Terminal(*patched(change, "--replay", path)) as terminal:
            wait_for_textual(terminal)
            terminal.type("t?\t/nvidia\r?j")
            terminal.wait_for(r"(?s)filter: nvidia.*▸ 1")
            terminal.pump(1)
            seen.append((cells_of(terminal), len(terminal.output)))
    assert seen[0][0] == seen[1][0] and 2 * seen[0][1] < seen[1][1]
    assert "draws by itself" in paths.log_file().read_text()


def test_the_alert_command_runs_for_a_host_that_is_down(tmp_path):
    ssh = write(tmp_path / "bin/ssh", "#!/bin/sh\necho 'No route to host' >&2; exit 255")
    ssh.chmod(0o755)
    command = f"sh -c 'echo NOISE; echo $GPUTUI_EVENT_HOST $GPUTUI_EVENT_CODE >> {tmp_path}/sent'"
    env = {"PATH": f"{ssh.parent}:{os.environ['PATH']}", "GPUTUI_ALERTS_COMMAND": command}
    with Terminal(GPUTUI, "--no-opencl", "--host", "far", **env) as terminal:
        terminal.wait_for("far +down")
        eventually(lambda: terminal.pump(0.1) or (tmp_path / "sent").exists())
        terminal.pump(0.3)
        assert (tmp_path / "sent").read_text() == "far host\n" and b"NOISE" not in terminal.output


def test_invalid_utf8_input_is_ignored_and_a_lone_escape_still_works():
    with Terminal(*DEMO) as terminal:
        wait_for_textual(terminal)
        terminal.type("\udce9\udcfft")
        terminal.wait_for("Topology")
        terminal.type("\x1b")
        terminal.wait_for("NAME")


def test_resizing():
    with Terminal(*DEMO) as terminal:
        wait_for_textual(terminal)
        for size, text in (((20, 5), "too small"), ((40, 10), r"5090.*°C"), ((200, 60), "HOTSPOT")):
            terminal.resize(*size)
            terminal.wait_for(text)


def test_with_no_terminal_it_prints_one_table():
    assert re.match(r"SIMULATED\n# NAME.*\n0 NVIDIA", gputui("--demo").stdout)
    with Terminal(*DEMO, TERM="dumb") as terminal:
        assert terminal.exit_status() == 0 and b"\x1b" not in terminal.output and b"5090" in terminal.output


def test_a_broken_theme_is_reported_before_the_screen_is_taken():
    path = write(config.config_file().parent / "themes/mine.toml", "[colors\n")
    with Terminal(*DEMO, "--theme", "mine", columns=300) as terminal:
        assert terminal.exit_status() == 2 and f"{path}:1" in terminal.text
