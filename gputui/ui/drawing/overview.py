"""Dividing the screen's height among the overview's panels."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gputui.ui.drawing import cards, graphs
from gputui.ui.drawing.graphs import MIN_GRAPH_HEIGHT, Tile
from gputui.ui.drawing.sizes import BORDER_COLUMNS, BORDER_ROWS, MIN_BOXED_WIDTH
from gputui.ui.state import DashboardState

MIN_LIST_HEIGHT = 4
USUAL_LIST_ROWS = 8  # a list gets this many rows before there is any graph
MIN_USEFUL_GRAPHS_HEIGHT = 6


class Heights(NamedTuple):
    """The height of each panel, including its border. A panel of height 0 is hidden."""

    cards: int
    stress: int
    job: int
    graphs: int
    processes: int


@lru_cache(maxsize=1)  # both the arrangement and the drawing of each state need it
def graph_rows(state: DashboardState, width: int, height: int) -> tuple[list[Sequence[Tile]], int]:
    """Return the rows of graphs, which show the stress tests if there are any, and their greatest useful height."""
    if not state.work.runs:
        return graphs.overview_rows(state, width, height)
    from gputui.ui.drawing import stress

    return stress.overview_rows(state, width, height)


def _list_height(row_count: int, room: int, border: int) -> int:
    return min(room, row_count + 1 + border) if row_count and room >= MIN_LIST_HEIGHT else 0


def arrange(state: DashboardState, width: int, height: int) -> Heights:
    """Return the height of each panel.

    The cards, stress tests and a job that was just launched come first. Then the processes get a usual number of rows,
    and the graphs and the jobs share the rest. The lists take what the graphs cannot use.
    """
    border, inner_width = (BORDER_ROWS, width - BORDER_COLUMNS) if width >= MIN_BOXED_WIDTH else (0, width)
    free_rows, for_stress, for_job = height - len(state.cards) - 1 - border, 0, 0
    if state.work.runs:
        from gputui.ui.drawing import stress

        for_stress = min(len(stress.progress(state, inner_width).lines) + border, max(4, free_rows))
    if state.launched_job:
        for_job = min(max(1, len(state.work.log.lines)) + border, max(3, min(height // 4, free_rows - for_stress)))
    max_cards = max(min(height, 2 + border), height - for_stress - for_job)
    for_cards = cards.wanted_height(state, inner_width, max_cards - border) + border
    for_stress = min(for_stress, height - for_cards)
    for_job = min(for_job, height - for_cards - for_stress)
    room = height - for_cards - for_stress - for_job
    process_count, job_count = len(state.processes), 0 if for_job else len(state.active_jobs)
    usual_rows = 2 if state.work.runs else max(USUAL_LIST_ROWS, room // 4)
    for_processes = _list_height(min(process_count, usual_rows), room, border)
    room -= for_processes
    if room >= 3 * USUAL_LIST_ROWS or (not for_processes and not state.work.runs):
        for_jobs = _list_height(min(job_count, USUAL_LIST_ROWS if for_processes else usual_rows), room, border)
        for_job, room = for_job or for_jobs, room - for_jobs
    min_graphs = MIN_GRAPH_HEIGHT if process_count <= usual_rows else MIN_USEFUL_GRAPHS_HEIGHT
    rows, max_graphs = graph_rows(state, width, room) if room >= min_graphs else ([], 0)
    for_graphs = min(max_graphs, room) if rows else 0
    room -= for_graphs
    if not for_job and process_count <= usual_rows:
        room -= (for_job := _list_height(job_count, room, border))
    if for_processes:
        for_processes += room
    elif for_job and not state.launched_job:
        for_job += room
    return Heights(for_cards, for_stress, for_job, for_graphs, for_processes)
