"""Immutable records that are declared like dataclasses, but are much quicker to define, to create and to copy.

Importing `dataclasses` and running its decorator would take a tenth of the time of a command such as `gputui ps`.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

MISSING: Any = object()


class Field(NamedTuple):
    default: Any = MISSING
    default_factory: Callable[[], Any] | None = None
    metadata: Mapping[str, Any] = {}
    type: Any = None
    kw_only: bool = False


if TYPE_CHECKING:
    from dataclasses import field as field

    from typing_extensions import dataclass_transform
else:
    field = Field

    def dataclass_transform(**_):  # only type checkers need it, and Python 3.10 lacks it
        return lambda kind: kind


class _DataclassAttribute:
    """An attribute that makes the functions of `dataclasses`, such as `asdict`, accept a record."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, _: object, kind: type) -> Any:
        return getattr(_as_dataclass(kind), self._name)


@cache
def _as_dataclass(kind: "type[Frozen]") -> type:
    import dataclasses

    def converted(own: Field) -> Any:
        default = {"default_factory": own.default_factory} if own.default_factory else {"default": own.default}
        given: dict[str, Any] = {name: value for name, value in default.items() if value is not MISSING}
        return dataclasses.field(metadata=own.metadata, kw_only=own.kw_only, **given)

    members = [(name, own.type, converted(own)) for name, own in kind._members.items()]
    return dataclasses.make_dataclass(kind.__name__, members, frozen=True)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """A base class for records that are compared by identity."""

    _members: ClassVar[dict[str, Field]] = {}
    _defaults: ClassVar[dict[str, Any]]  # MISSING for a field that is required or has a factory
    _factories: ClassVar[dict[str, Callable[[], Any] | None]]  # for those fields; None if the field is required

    def __init_subclass__(cls, *, kw_only: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("gputui."):  # a user's subclass may have its own `dataclass` decorator
            return
        cls._members = members = dict(cls._members)
        for name, kind in cls.__annotations__.items():
            given = getattr(cls, name, MISSING)
            declared = given if isinstance(given, Field) else Field(given)
            members[name] = Field(declared.default, declared.default_factory, declared.metadata, kind, kw_only)
            if declared.default is not MISSING:
                setattr(cls, name, declared.default)
            elif given is declared:
                delattr(cls, name)
        cls._defaults = {name: member.default for name, member in members.items()}
        cls._factories = {name: member.default_factory for name, member in members.items() if member.default is MISSING}
        positional = tuple(name for name, member in members.items() if not member.kw_only)
        setattr(cls, "__match_args__", positional)  # noqa: B010  (mypy forbids the assignment)
        for name in ("__dataclass_fields__", "__dataclass_params__"):  # orjson does not look for them in base classes
            setattr(cls, name, _DataclassAttribute(name))

    def __init__(self, /, *values: Any, **named: Any) -> None:
        own = vars(self)
        own.update(self._defaults)
        if values:
            own.update(positional := dict(zip(self._defaults, values, strict=False)))
            if repeated := positional.keys() & named.keys():
                raise TypeError(f"{type(self).__name__} got two values for {', '.join(repeated)}")
        own.update(named)
        if len(own) > len(self._defaults) or len(values) > len(own):
            raise TypeError(f"{type(self).__name__} has no field {', '.join(own.keys() - self._defaults.keys())}")
        for name, factory in self._factories.items():
            if own[name] is MISSING:
                if factory is None:
                    raise TypeError(f"{type(self).__name__} needs the field {name}")
                own[name] = factory()

    def _refuse_change(self, name: str) -> None:
        """Raise an error unless `name` is an attribute that a user's subclass has added."""
        if name in self._members or "_members" in vars(type(self)):
            from dataclasses import FrozenInstanceError

            raise FrozenInstanceError(f"cannot change {name!r}, since a {type(self).__name__} is immutable")

    if not TYPE_CHECKING:  # with these methods, mypy would accept a change to any name

        def __setattr__(self, name, value):
            self._refuse_change(name)
            super().__setattr__(name, value)

        def __delattr__(self, name):
            self._refuse_change(name)
            super().__delattr__(name)

        def __replace__(self, /, **changes):  # `copy.replace` calls this
            import dataclasses

            return dataclasses.replace(self, **changes)


def fields(kind: type) -> Mapping[str, Field]:
    """Return the fields of a record or a dataclass, by name."""
    if issubclass(kind, Frozen) and kind.__module__.startswith("gputui."):
        return kind._members
    import dataclasses

    def known(value: Any, otherwise: Any) -> Any:
        return otherwise if value is dataclasses.MISSING else value

    return {
        one.name: Field(known(one.default, MISSING), known(one.default_factory, None), one.metadata, one.type)
        for one in dataclasses.fields(kind)
    }


class Record(Frozen):
    """A base class for records that are compared by value."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


if TYPE_CHECKING:
    from dataclasses import replace as replace  # so that mypy checks each field's name and type
else:

    def replace(record, /, **changes):
        """Return a copy of the record with the given fields changed.

        On a Device this is twenty times faster than `dataclasses.replace`, which would take half the time of a
        snapshot.
        """
        copy = object.__new__(type(record))
        vars(copy).update(vars(record), **changes)
        return copy
