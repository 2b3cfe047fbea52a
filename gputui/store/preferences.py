"""The dashboard's saved view settings, such as its sort order, columns and theme."""

from pathlib import Path
from typing import NamedTuple

from gputui.base.records import Record, field, replace
from gputui.store import paths, storage


class SortOrder(NamedTuple):
    column: str
    is_reversed: bool = False


class Preferences(Record):
    """The dashboard's saved view settings. Unknown column and graph names are preserved, but have no effect."""

    card_order: SortOrder = SortOrder("index")
    process_order: SortOrder = SortOrder("gpu")
    card_columns: dict[str, bool] = field(default_factory=dict)  # shown or hidden; unlisted columns show if they fit
    process_columns: dict[str, bool] = field(default_factory=dict)
    groups_by_user: bool = False
    graph: str = "load"
    range_s: int | None = None  # the graphs' time range; None means that it grows as readings arrive
    theme: str | None = None
    configured_theme: str | None = None  # the config's theme when `theme` was chosen; a change there overrides `theme`


def path() -> Path:
    return paths.state_dir() / "dashboard.json"


def load() -> Preferences:
    return storage.load(path(), Preferences, "preferences") or Preferences()


def save_change(before: Preferences, after: Preferences) -> None:
    """Save only the fields that differ between `before` and `after`, since another dashboard may change the rest."""
    changes = {name: value for name, value in vars(after).items() if value != getattr(before, name)}
    if "theme" in changes:
        changes["configured_theme"] = after.configured_theme
    storage.save(path(), "preferences", replace(load(), **changes))
