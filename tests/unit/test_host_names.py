"""What is taken as a host's name."""

import pytest
from support import gputui, write

from gputui.store import config


@pytest.mark.parametrize("name", ["-oProxyCommand=x", "a b", "a;b", "me@-x", ""])
def test_a_host_name_cannot_be_an_option_or_a_command(name):
    assert "not a host name" in gputui(f"--host={name}", status=2).stderr


def test_an_empty_group_is_refused_only_where_it_is_used():
    write(config.config_file(), '[hosts]\nlab = [\n# "a",\n]')
    assert config.load().host_groups == {"lab": ()}
    assert "'lab' in the config has no hosts" in gputui("check", "--host", "lab", status=2).stderr
