"""Settings, themes and usage."""

import pytest
from support import gputui, write

from gputui.base.errors import GputuiError
from gputui.render import theme
from gputui.store import config


def test_flags_override_the_environment_which_overrides_the_file(monkeypatch):
    write(config.config_file(), 'interval = 5\ntheme = "light"\nascii = true')
    monkeypatch.setenv("GPUTUI_INTERVAL", "3")
    monkeypatch.setenv("GPUTUI_THEME", "terminal")
    settings = config.load(interval_s=2)
    assert (settings.interval_s, settings.theme, settings.ascii, settings.probe_s) == (2, "terminal", True, 10)


def test_a_config_saved_on_windows_is_read():
    write(config.config_file(), b'\xef\xbb\xbfinterval = "2s"\r\n[alerts]\r\nhold = 0\r\n')
    assert (config.load().interval_s, config.load().alert_hold_s) == (2, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ninterval = ", ":2:"),
        ("\n\nintervall = 1", ":3: intervall: no such setting; did you mean interval"),
        ("[alerts]\nhold = true", ":2: alerts.hold"),
        ("[alerts]\ninterval = 2", ":2: alerts.interval: interval belongs above the first [section]"),
        ("theme = “light”", ':1: Invalid value (at line 1, column 9); text goes in "straight quotes"'),
        ('[hosts]\nlab = ["a"]\ntheme = "light"', ":3: hosts.theme: theme belongs above the first [section]"),
        ('[hosts]\ncount_as_gpus = ["1af4"]', ":2: hosts.count_as_gpus: count_as_gpus belongs above"),
        ('[hosts]\nlab = ["a"]\nother = "b"', ":3: hosts.other: expected a list"),
        ("[check]\nreject_under_percent = 0.75", ":2: check.reject_under_percent: 0.75 is less than 1 percent; for 75"),
        ("version = 2", ":1: version"),
        (b"\n\xff", ":2: not UTF-8"),
    ],
)
def test_a_broken_config_gives_its_file_and_line(text, message):
    path = write(config.config_file(), text)
    assert f"{path}{message}" in gputui("list", status=2).stderr


def test_the_shipped_themes_have_every_colour():
    roles = [set(theme.load(name).colours) for name in ("dark", "light", "high-contrast", "colorblind", "terminal")]
    assert all(own == roles[0] and len(own) == 16 for own in roles)


def test_a_users_theme_builds_on_a_shipped_one():
    write(theme.user_folder() / "mine.toml", 'base = "light"\n[colors]\naccent = "#F00"')
    assert theme.load("mine").colours == theme.load("light").colours | {"accent": (255, 0, 0)}


@pytest.mark.parametrize("line", ['accent = "reddish"', 'acent = "red"', "accent = #ff0000"])
def test_a_broken_theme_gives_its_file_and_line(line):
    path = write(theme.user_folder() / "mine.toml", f"[colors]\n{line}")
    with pytest.raises(GputuiError, match=f"{path}:2:"):
        theme.load("mine")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_is_valid_for_its_shell(shell):
    import subprocess

    script = gputui("completion", shell).stdout
    assert "min-free-memory" in script
    subprocess.run([shell, "-n"], input=script, text=True, check=True)


@pytest.mark.parametrize(
    "arguments", ["frobnicate", "--interval 0", "stress --duration soon", "watch --count 0", "--theme nope"]
)
def test_bad_usage_is_status_2(arguments):
    assert arguments.split()[-1] in gputui(*arguments.split(), status=2).stderr
