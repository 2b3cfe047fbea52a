"""Keeps a machine's history in one piece when its host name changes.

The machine's own rows are stored under its first host name, and are read under its current one. Rows that were
imported from other hosts keep their names.
"""

import sqlite3
from collections.abc import Sequence

from gputui.history.database import TIERS

TABLES = ("cards", "covered", "events", "running", *(tier.table("frames") for tier in TIERS))


def stored_name(host: str, own_names: Sequence[str]) -> str:
    """Return the name under which a host's rows are stored. `own_names` are this machine's names, oldest first."""
    return own_names[0] if host in own_names else host


def show_as(database: sqlite3.Connection, own_names: Sequence[str], current: str) -> None:
    """Make this connection's queries see the machine's rows under the name `current`. The file is not changed.

    A temporary view takes precedence over a table of the same name.
    """
    if not (earlier := [name for name in own_names if name != current]):
        return
    host = f"CASE WHEN host IN ({', '.join(map(_literal, earlier))}) THEN {_literal(current)} ELSE host END AS host"
    for table in TABLES:
        columns = [column[0] for column in database.execute(f"SELECT * FROM {table} LIMIT 0").description]
        shown = ", ".join(host if name == "host" else name for name in columns)
        database.execute(f"CREATE TEMP VIEW {table} AS SELECT {shown} FROM main.{table}")


def _literal(text: str) -> str:
    """Return the text as an SQL expression, since a view cannot have parameters."""
    return f"CAST(X'{text.encode(errors='replace').hex()}' AS TEXT)"
