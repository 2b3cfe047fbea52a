"""Reuses the card table's columns and cells, since mostly only an idle card's power changes between readings."""

from collections.abc import Mapping
from itertools import chain

from gputui.render import columns, table
from gputui.render.card_cells import RowData, has_worked_lately
from gputui.render.columns import Column
from gputui.render.lines import Line
from gputui.ui.rows import CardKey

POWER_COLUMNS = ("power", "power bar")


def _appearance(data: RowData) -> object:
    """Return a value that changes whenever one of the card's cells does, apart from those of POWER_COLUMNS."""
    device = data.device
    if device.state == "stale" or has_worked_lately(data):  # the row shows its age, or a load graph that moves
        return object()
    ignored = {"age_s": device.age_s is None, "power_w": device.power_w is None, "energy_j": None}
    return vars(device) | ignored, data.test, data.finding, data.limit, data.is_stalled


class RowCache:
    def __init__(self) -> None:
        self._appearances: dict[CardKey, object] = {}
        self._space: object = None
        self._layout: list[Column] = []
        self._cells: dict[CardKey, dict[str, Line]] = {}

    def draw(
        self, rows: Mapping[CardKey, RowData], width: int, choices: Mapping[str, bool]
    ) -> tuple[list[Column], dict[CardKey, Line]]:
        """Return the columns that fit in `width`, and each card's line."""
        appearances, layout = {key: _appearance(data) for key, data in rows.items()}, self._layout
        kept = {key: cells for key, cells in self._cells.items() if appearances.get(key) == self._appearances[key]}
        if not len(kept) == len(rows) == len(self._cells) or (width, choices) != self._space:
            layout = columns.layout(list(rows.values()), width, choices)
        if layout != self._layout:
            kept = {}
        power_columns = [column for column in layout if column.key in POWER_COLUMNS]
        for key, cells in kept.items():
            cells |= {column.key: table.cell(rows[key], column) for column in power_columns if column.key in cells}
        self._cells = {key: kept.get(key) or table.cells(data, layout) for key, data in rows.items()}
        self._appearances, self._space, self._layout = appearances, (width, choices), layout
        return layout, {key: list(chain.from_iterable(cells.values())) for key, cells in self._cells.items()}
