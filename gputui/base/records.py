"""Frozen dataclasses that are quick to define, to create and to copy."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):  # only type checkers need it, and Python 3.10 lacks it
        return lambda kind: kind


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """A base class that makes gputui's subclasses frozen dataclasses, whose instances are compared by identity.

    `dataclass` would compile several methods for every class, which slows the start of every command.
    """

    _defaults: ClassVar[dict[str, Any]]  # MISSING for a field that is required or has a factory
    _factories: ClassVar[dict[str, Callable[[], Any] | None]]  # for those fields; None if the field is required

    def __init_subclass__(cls, *, kw_only: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("gputui."):  # a user's subclass may have its own `dataclass` decorator
            return
        cls.__doc__ = cls.__doc__ or cls.__name__  # otherwise `dataclass` slowly derives one from the signature
        members = fields(dataclass(frozen=True, init=False, eq=False, repr=False, kw_only=kw_only)(cls))  # type: ignore[arg-type]
        cls._defaults = {member.name: member.default for member in members}
        cls._factories = {
            member.name: None if member.default_factory is MISSING else member.default_factory
            for member in members
            if member.default is MISSING
        }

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


class Record(Frozen):
    """A base class for frozen dataclasses that are compared by value."""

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
