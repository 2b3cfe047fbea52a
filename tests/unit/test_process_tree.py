"""Ending a tree of processes."""

import itertools
import subprocess

import psutil
from support import eventually

from gputui.process import tree
from gputui.system import SYSTEM


def test_parents_get_sigterm_before_their_children(monkeypatch):
    signalled = []
    monkeypatch.setattr(SYSTEM, "request_exit", signalled.append)
    with subprocess.Popen(["sh", "-c", "sh -c 'cat; true'; true"], stdin=subprocess.PIPE) as shell:
        top = psutil.Process(shell.pid)
        eventually(lambda: len(top.children(recursive=True)) == 2)
        family = [top, *top.children(recursive=True)]
        for order in itertools.permutations(family):
            tree.terminate(order)
    assert signalled == [process.pid for process in family] * 6
