"""Other hosts, through the system's ssh and a real sshd."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from support import (
    AMD,
    GPUTUI,
    NVIDIA,
    as_json,
    descendants,
    devices,
    eventually,
    gputui,
    is_gone,
    rig_of,
    running,
    write,
)
from support.programs import in_background
from support.servers import serving
from support.sshd import install, sshd_command
from support.terminal import Terminal

from gputui.store import config

ONE_CARD = rig_of("rtx4090")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="sshd changes to its own user, which needs root")
DASHBOARD = (GPUTUI, "--no-opencl", "--interval", "0.2", "--host", "far")


@as_root
@ONE_CARD
def test_a_host_is_marked_when_it_dies_and_recovers_by_itself(tmp_path):
    sshd = sshd_command(tmp_path)
    install(tmp_path, f'printf "Welcome!\\nno newline"; exec {GPUTUI} "$@"')
    live = r"far +1 GPU.*\n.*4090 +ok +free +40°C"
    with Terminal(*DASHBOARD) as terminal:
        terminal.wait_for("far +down")
        with serving(*sshd) as server:
            terminal.wait_for(live)
            terminal.type("jjm")
            terminal.wait_for("read-only")
            next(p for p in server.children(recursive=True) if str(GPUTUI) in p.cmdline()).kill()
            terminal.wait_for("far +down")
            terminal.wait_for(live)
        terminal.wait_for(r"far +down.*\n.*stale")
        with serving(*sshd):
            terminal.wait_for(live)
            terminal.type("o")
            terminal.wait_for(r"gputui +\S+ · 1 GPU")
            terminal.pump(2)
            terminal.type("q")
            terminal.wait_for(live)
            terminal.type("q")
            assert terminal.exit_status() == 0


@as_root
@ONE_CARD
def test_each_kind_of_host_failure_has_its_own_message(tmp_path):
    write(config.config_file(), '[hosts]\nlab = ["far"]\n[timeouts]\nhost = 15')

    def row():
        return gputui("--no-opencl", "--host", "lab").stdout.partition("\nfar")[2]

    with serving(*sshd_command(tmp_path, python=None)):
        assert "not installed" in row()
        for script, expected in {
            "yes 'junk\033]0;x\a'": "garbage",
            "cat /dev/zero": "over 4 MiB",
            """echo '{"schema": 2, "devices": []}'""": "another version",
            "sleep 600": "slow",
            "echo 'gputui: no such setting' >&2; sleep 1; echo 'quota: 93%'; exit 2": "no such setting",
        }.items():
            install(tmp_path, script)
            assert expected in (text := row()) and "\x1b" not in text
        Path(tmp_path / "known").write_text("")
        assert "Host key verification failed" in row()


@as_root
@ONE_CARD
def test_a_remote_check_ends_when_the_local_command_is_killed(tmp_path):
    sshd = sshd_command(tmp_path)
    install(tmp_path, f'exec {GPUTUI} "$@"')

    def is_held():
        return as_json("list", "--no-opencl", "--host", "far")["devices"][0]["availability"] == "held"

    assert "far: down" in gputui("list", "--host", "far", status=3).stderr
    with serving(*sshd), running("check", "--level", "long", "--host", "far") as check:
        eventually(is_held)
        check.kill()
        eventually(lambda: not is_held())


START_UP_FILES = {
    "bash": (".bashrc", "printf 'Welcome {'; sleep 600 &"),
    "zsh": (".zshenv", "printf 'Welcome {'; sleep 600 &"),
    "fish": (".config/fish/config.fish", "printf 'Welcome {'; sleep 600 & ; disown"),
    "bsd-csh": (".cshrc", "echo -n 'Welcome {'\nsleep 600 &\n"),
    "tcsh": (".tcshrc", "echo -n 'Welcome {'\nsleep 600 &\n"),
}


@as_root
@pytest.mark.parametrize("shell", START_UP_FILES)
@ONE_CARD
def test_any_login_shell_may_print_and_leave_a_process_behind(tmp_path, shell):
    name, text = START_UP_FILES[shell]
    write(tmp_path / name, text)
    write(config.config_file(), "[timeouts]\nhost = 300")  # a wait for the leftover process would fail the test
    with serving(*sshd_command(tmp_path, f"/usr/bin/{shell}")):
        for is_installed in (False, True):
            if is_installed:
                install(tmp_path, f'echo >> {tmp_path}/used; exec {GPUTUI} "$@"')
            for command in (["list"], ["watch", "--count", 1]):
                assert "4090" in as_json(*command, "--no-opencl", "--host", "far")["devices"][0]["name"]
            assert "no device matches \"a'b'$c;*\"" in gputui("ps", "-g", "a'b'$c;*", "--host", "far", status=3).stderr
        assert len((tmp_path / "used").read_text()) == 4  # the error makes gputui ask whether the host knows `ps`
        write(config.config_file(), 'remote_command = "missing-program"')
        (tmp_path / name).write_text("")
        assert as_json("list", "--no-opencl", "--host", "far")["devices"]


def files_in(*folders):
    return {path: path.read_bytes() for folder in folders for path in Path(folder).rglob("*") if path.is_file()}


@as_root
@rig_of("rtx4090", "fiji")
def test_a_host_with_only_python_is_read_and_keeps_only_a_cache(tmp_path):
    home, far = tmp_path / "home", ("--host", "far")
    home.mkdir()
    write(f"/sys/rig/{NVIDIA}/procs/{os.getpid()}", 2**26)
    write(home / ".config/gputui/config.toml", "[alerts]\nhold = 1")
    write(home / "json.py", "raise SystemExit('a file in the home folder was imported')")
    with serving(*sshd_command(home)), in_background(["sleep", "600"]) as on_amd:
        write(f"/sys/rig/{AMD}/procs/{on_amd.pid}", 2**26)
        eventually(lambda: devices("--no-opencl")[AMD]["processes"])
        write(f"/sys/rig/{NVIDIA}/xid", 79)  # an install would store this fault
        before = files_in(home, "/run/lock", "/var/tmp", "/dev/shm/gputui")
        watched = json.loads(gputui("watch", "--count", 3, *far).stdout.splitlines()[-1])
        for cards in (watched["devices"], as_json("list", *far)["devices"]):
            pids = {card["vendor"]: [one["pid"] for one in card["processes"]] for card in cards[:2]}
            assert pids == {"nvidia": [os.getpid()], "amd": [on_amd.pid]}
        assert all(card["opencl"] for card in cards)
        assert "pytest" in gputui("ps", *far).stdout
        assert len(as_json("why", "--duration", 1, *far)["devices"]) == 2
        done = gputui("doctor", "--json", *far, status=None)
        checks = json.loads(done.stdout)["cards"][1]["checks"]
        assert (checks["enumeration"], checks["kernel"]) == ("ok", "unknown") and done.returncode
        assert "pipx install" in done.stderr
        for command in (["check"], ["jobs"], ["usage"], ["list", "--at", "1h"]):
            assert re.search("needs gputui.* pipx install", gputui(*command, *far, status=3).stderr)
        after = files_in(home, "/run/lock", "/var/tmp", "/dev/shm/gputui")
        archive = after.pop(cache := home / ".cache/gputui/sent-code.zip")
        assert after == before and not (home / ".local").exists() and cache.stat().st_mode & 0o777 == 0o600

        cache.write_bytes(archive[:-1] + b"!")
        assert as_json("list", "--no-opencl", *far)["devices"] and cache.read_bytes() == archive


@as_root
@rig_of("rtx4090", "rtx4090")
def test_sent_code_respects_the_hard_masks_that_are_stored_on_the_host(tmp_path):
    gputui("mask", "--hard", "--system", 1)
    with serving(*sshd_command(tmp_path)):
        working, masked = as_json("list", "--host", "far")["devices"][:2]
    assert working["temperature_c"] and working["opencl"], working["problem"]
    assert masked["temperature_c"] is None and not masked["opencl"]


@as_root
@ONE_CARD
def test_sent_code_takes_idle_times_from_the_history_that_another_install_records(tmp_path):
    def idle_s(*words):
        return as_json("ps", *words)["processes"][0]["idle_s"] or 0

    write(f"/sys/rig/{NVIDIA}/procs/{os.getpid()}", 2**26)
    with serving(*sshd_command(tmp_path)), running("record", "--system"):
        eventually(lambda: idle_s() > 3)
        assert idle_s("--host", "far") > 3
        assert len(as_json("why", "--duration", 1, "--host", "far")["devices"]) == 1


@as_root
@ONE_CARD
def test_why_ends_on_the_host_when_the_connection_does(tmp_path):
    with serving(*sshd_command(tmp_path)) as server, running("why", "--duration", "1h", "--host", "far") as why:
        sampler = eventually(lambda: descendants(server.pid, "gputui-sampler"))[0]
        why.send_signal(signal.SIGINT)
        eventually(lambda: is_gone(sampler))


@as_root
@ONE_CARD
def test_the_dashboard_shows_a_host_with_only_python(tmp_path):
    with serving(*sshd_command(tmp_path)), Terminal(*DASHBOARD) as terminal:
        terminal.wait_for(r"far +1 GPU.*\n.*4090 +ok +free +40°C")
        terminal.type("jjo")
        terminal.wait_for("its own dashboard needs gputui")
