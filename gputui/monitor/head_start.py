"""Starts reading the cards while a command is still being imported. Starting NVML alone takes a tenth of a second."""

from functools import partial

from gputui.monitor.sampler import SAMPLER
from gputui.process import forking
from gputui.store import mask_files

has_read_ahead = False


def begin(*, reads: bool) -> None:
    """Fork the sampler, the child process that calls the GPU drivers, before the command is imported.

    With `reads`, the sampler also starts reading the cards, unless a card is hard-masked or quarantined.
    """
    global has_read_ahead
    reads = reads and not mask_files.may_forbid_a_card()
    has_read_ahead = bool(forking.head_start(SAMPLER, partial(_sample, reads=reads))) and reads


def _sample(*, reads: bool) -> None:
    if reads:
        from gputui.sources import nvml_start

        nvml_start.start_in_background()
    from gputui.monitor.sampler import main

    main.main(reads_ahead=reads)
