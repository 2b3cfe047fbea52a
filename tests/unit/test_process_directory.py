"""Tests of when a command may stop waiting for the details of the processes on the cards."""

import pytest
from support import card

from gputui.model.readings import Process
from gputui.monitor.process_directory import ProcessDirectory
from gputui.monitor.sampler.messages import Described


@pytest.mark.parametrize("last_answer", [Described((Process(8, user="bob"),), ()), Described((), (8,))])
def test_the_answer_about_one_cards_processes_does_not_end_the_wait_for_the_next_cards(last_answer):
    directory, cards = ProcessDirectory(), [card(0, processes=(Process(7),)), card(1, processes=(Process(8),))]
    assert directory.pids_to_describe(cards[:1], 0, only_if_new=True) == (7,)
    assert directory.pids_to_describe(cards, 0, only_if_new=True) == (7, 8)
    directory.take(Described((Process(7, user="alice"),), ()))
    assert directory.is_waiting(0)
    directory.take(last_answer)
    assert not directory.is_waiting(0)
