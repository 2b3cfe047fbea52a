"""Escape sequences that arrive in pieces."""

from itertools import combinations, count, pairwise

import pytest

from gputui.ui.terminal.sequences import SequenceJoiner

SEQUENCES = ["\x1b[<0;20;4m", "\x1b[<65;110;40M", "\x1b[M m!", "\x1b[1;5A", "\x1b[15~", "\x1bOP", "\x1b[A", "\x1b[[A"]


def deliveries(pieces, is_known=lambda _: True, now=lambda: 0):
    """Return what is passed on at each step, if every pause between the pieces is longer than any timeout."""
    joiner, passed = SequenceJoiner(is_known, now), []
    for piece in pieces:
        passed.append(joiner.feed(piece))
        passed.append("" if joiner.timeout_s is None else joiner.give_up())
    return list(filter(None, passed))


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_a_sequence_is_passed_on_whole_wherever_it_is_cut(sequence):
    for cut_count in (1, 2, 3):
        for cuts in combinations(range(1, len(sequence)), cut_count):
            pieces = [sequence[start:end] for start, end in pairwise([0, *cuts, len(sequence)])]
            assert deliveries([*pieces, "q"]) == ["\x1b"] * (cuts[0] == 1) + [sequence, "q"], pieces


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_the_rest_after_a_lone_escape_is_not_taken_for_keys(sequence):
    assert deliveries(["\x1b", f"{sequence[1:]}j"]) == ["\x1b", f"{sequence}j"]


def test_a_click_that_arrives_byte_by_byte_presses_no_letter():
    assert deliveries(SEQUENCES[0]) == ["\x1b", SEQUENCES[0]]


def test_real_keys_pass():
    keys = ["\x1b", "m", "\x1b", "[", "j", "\x1bx"]
    assert deliveries(keys, now=count(step=10).__next__) == keys


@pytest.mark.parametrize("reply", ["\x1b[?64;1m", "\x1b]11;rgb:00/00/00\x07", "\x1bP>|xterm(390)\x1b\\"])
def test_an_unknown_sequence_is_dropped(reply):
    joiner = SequenceJoiner(lambda _: False)
    assert (joiner.feed(f"a{reply[:5]}"), joiner.feed(f"{reply[5:]}b")) == ("a", "b")


@pytest.mark.parametrize("start", ["\x1bP1", "\x1b[200~\x1b]0;title\x1b[201~", "\x1b[200~\x1b[M\x1b[201~"])
def test_an_unfinished_sequence_does_not_block_the_keyboard(start):
    assert deliveries([start, "q"])[-1] == "q"


def test_a_paste_survives_a_cut_in_its_end():
    assert "".join(deliveries(["\x1b[200~make\x1b", "[201~q"], lambda _: False)) == "\x1b[200~make\x1b[201~q"
