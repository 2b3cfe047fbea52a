"""The overview of the commands, and the man page."""

import re
import subprocess

import pytest
from support import ROOT

from gputui.cli import parser
from gputui.cli.commands import COMMANDS


def help_text(capsys, *arguments):
    with pytest.raises(SystemExit) as ending:
        parser.parse(list(arguments))
    assert not ending.value.code
    return capsys.readouterr().out


@pytest.mark.parametrize("word", ["--help", "-h", "help"])
def test_the_overview_has_each_command_on_its_own_line_within_80_columns(capsys, word):
    overview = help_text(capsys, word)
    assert max(map(len, overview.splitlines())) < 80
    assert sorted(re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE)) == sorted(COMMANDS)


def test_help_takes_a_command(capsys):
    assert "--retries" in help_text(capsys, "help", "run") == help_text(capsys, "run", "--help")


def test_the_hint_about_cards_is_given_on_a_colour_terminal(capsys, monkeypatch):
    monkeypatch.setenv("PYTHON_COLORS", "1")
    with pytest.raises(SystemExit):
        parser.parse(["list", "0"])
    assert "cards go after -g" in capsys.readouterr().err


def test_the_man_page_is_up_to_date_with_the_parser():
    made = subprocess.run(ROOT / "docs/man/make", capture_output=True, text=True, check=True).stdout
    assert made.split() == (ROOT / "docs/man/gputui.1").read_text().split(), "see docs/man/make"
