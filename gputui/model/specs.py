"""Metadata for each kind of reading: its title, unit, valid range, graph and Prometheus metric."""

from typing import Any, NamedTuple

from gputui.base.records import Frozen, field, fields


class Gauge(NamedTuple):
    """A Prometheus metric, in base units. Readings that share a metric are distinguished by `label`."""

    name: str
    help: str
    scale: float = 1
    label: tuple[str, str] | None = None


class Series(NamedTuple):
    """The name of a reading's curve, and the dashboard graph that shows it."""

    name: str
    graph: str


class Spec(NamedTuple):
    title: str
    unit: str = ""
    plausible: tuple[float, float] | None = None  # the range of real values; a value outside it is discarded
    gauge: Gauge | None = None
    column: str | None = None  # the column's title, if the reading has its own column in the table of cards
    limit_of: str | None = None  # for a limit, the name of the reading that it is shown beside
    series: Series | None = None


def reading(spec: Spec) -> Any:
    """Return a record's field for a reading. The field defaults to None, and has `spec` in its metadata."""
    return field(default=None, metadata={"spec": spec})


def graphed(definition: Any, name: str, graph: str | None = None) -> Any:
    """Return a copy of the field `definition`, marked to be plotted as the curve `name` in `graph`.

    `graph` defaults to `name`.
    """
    return reading(definition.metadata["spec"]._replace(series=Series(name, graph or name)))


def specs_of(kind: Any) -> dict[str, Spec]:
    """Return the `Spec` metadata of a record's fields, by field name.

    The fields of a nested record get dotted names, for `attrgetter`.
    """
    found = {}
    for name, member in fields(kind).items():
        if "spec" in member.metadata:
            found[name] = member.metadata["spec"]
        elif Frozen in getattr(member.type, "__mro__", ()):
            found |= {f"{name}.{inner}": spec for inner, spec in specs_of(member.type).items()}
    return found
