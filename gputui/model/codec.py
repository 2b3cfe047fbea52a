"""Converts records, dataclasses and named tuples to and from JSON. Decoding checks types and makes text safe to print.

msgspec would do much of this, but importing it would add a tenth to the start of every command.
"""

import json
from collections.abc import Callable
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, NewType, TypeVar, Union, cast, get_args, get_origin

from gputui.base.records import MISSING, fields
from gputui.base.text import printable

T = TypeVar("T")
Decoder = Callable[[Any], Any]
Verbatim = NewType("Verbatim", str)  # text that must survive unchanged, such as a program's arguments
Lines = Annotated[str, "lines"]  # text that keeps its line breaks
Changes = NewType("Changes", dict[str, Any])  # made by `changes`, and decoded by `changed_fields`
PRIVATE = {"private": True}  # for fields that JSON leaves out: bulky, secret, or meaningless on another host
MAX_TEXT_LENGTH = 4096
MAX_NUMBER = 2**80


class OrElse(NamedTuple):
    """Annotates a Literal type with a fallback, which `decode(lenient=True)` uses in place of an unknown value."""

    word: str


ALL_FIELDS = frozenset(["*"])  # pass as `private_fields` to include every private field


class _Field(NamedTuple):
    kind: Any
    default: Callable[[], Any] | None
    private: bool = False


@cache
def _fields(kind: Any) -> dict[str, _Field]:
    def constant(value: Any) -> Callable[[], Any] | None:
        return None if value is MISSING else lambda: value

    if hasattr(kind, "_field_defaults"):  # a named tuple
        return {
            n: _Field(kind.__annotations__[n], constant(kind._field_defaults.get(n, MISSING))) for n in kind._fields
        }
    own_first = sorted(fields(kind).items(), key=lambda item: item[0] not in kind.__annotations__)
    return {
        name: _Field(field.type, field.default_factory or constant(field.default), "private" in field.metadata)
        for name, field in own_first
    }


@cache
def _encoded_names(kind: Any, private_fields: frozenset[str]) -> list[str]:
    return [name for name, field in _fields(kind).items() if not field.private or name in private_fields]


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(name, field.default() if field.default else MISSING) for name, field in _fields(kind).items()]


def encode(value: Any, private_fields: frozenset[str] = frozenset()) -> Any:
    """Convert a value to plain data for `json`. Private fields are left out unless named in `private_fields`."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if type(value) in (tuple, list):
        return [encode(item, private_fields) for item in value]
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, dict):
        return {key: encode(item, private_fields) for key, item in value.items()}
    if private_fields is ALL_FIELDS:  # the receiving process has the same defaults, so omit them
        values = ((name, getattr(value, name), default) for name, default in _defaults(value.__class__))
        return {name: encode(item, private_fields) for name, item, default in values if item is not default}
    return {
        name: encode(getattr(value, name), private_fields) for name in _encoded_names(value.__class__, private_fields)
    }


def to_line(value: Any, private_fields: frozenset[str] = frozenset()) -> str:
    return json.dumps(encode(value, private_fields), separators=(",", ":"))


def decode(kind: type[T], data: Any, *, lenient: bool = False) -> T:
    """Build a `kind` from plain data, or raise ValueError.

    Unknown keys are ignored, because a newer release may have written the data. For the same reason, `lenient` replaces
    an unknown value of a Literal with its `OrElse` value.
    """
    return cast(T, _decoder(cast(Any, kind), lenient)(data))


def changes(old: T, new: T) -> Changes:
    """Return the fields of `new` that differ from `old`.

    Sending only the changes saves a third of the CPU time, because most readings stay the same.
    """
    before = vars(old)
    return Changes({name: now for name, now in vars(new).items() if now is not before[name] and now != before[name]})


def changed_fields(kind: type, data: Changes) -> dict[str, Any]:
    """Decode the result of `changes` into keyword arguments for `records.replace`."""
    return {name: _field_decoder(kind, name)(value) for name, value in data.items()}


@cache  # keyed by name, since hashing a field's type takes longer than decoding its value
def _field_decoder(kind: Any, name: str) -> Decoder:
    return _decoder(_fields(kind)[name].kind, False)


def _excerpt(data: Any) -> str:
    return printable(json.dumps(data, default=str)[:40])


def _checked(expected: str, accepts: Callable[[Any], bool], convert: Decoder | None = None) -> Decoder:
    def decoder(data: Any) -> Any:
        if not accepts(data):
            raise ValueError(f"expected {expected}, not {_excerpt(data)}")
        return convert(data) if convert else data

    return decoder


def _is_number(data: Any) -> bool:
    return type(data) in (int, float) and -MAX_NUMBER < data < MAX_NUMBER  # false for NaN


def _is_text(data: Any) -> bool:
    return type(data) is str


def _is_object(data: Any) -> bool:
    return type(data) is dict


_SCALARS: dict[Any, Decoder] = {
    str: _checked("text", _is_text, lambda text: printable(text[:MAX_TEXT_LENGTH])),
    Lines: _checked("text", _is_text, lambda text: "\n".join(map(printable, text[:MAX_TEXT_LENGTH].split("\n")))),
    Verbatim: _checked("text", _is_text),
    Changes: _checked("an object", _is_object),
    bool: _checked("true or false", lambda data: type(data) is bool),
    int: _checked("a number", _is_number, round),
    float: _checked("a number", _is_number),
}


@cache
def _decoder(kind: Any, lenient: bool) -> Decoder:
    if kind in _SCALARS:
        return _SCALARS[kind]
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        known, other = get_args(arguments[0]), arguments[1].word
        if lenient:
            return _checked("text", _is_text, lambda word: word if word in known else other)
        return _decoder(arguments[0], lenient)
    if origin is Literal:
        return _checked(f"one of {', '.join(arguments)}", lambda data: data in arguments)
    if origin in (UnionType, Union):
        present = _decoder(arguments[0], lenient)
        if str in arguments[1:]:
            return lambda data: None if data is None else _SCALARS[str](data) if _is_text(data) else present(data)
        return lambda data: None if data is None else present(data)
    if origin in (tuple, list):
        item = _decoder(arguments[0], lenient)
        return _checked("a list", lambda data: type(data) in (list, tuple), lambda data: origin(map(item, data)))
    if origin is dict:
        key, value = (_decoder(argument, lenient) for argument in arguments)
        return _checked("an object", _is_object, lambda data: {key(k): value(data[k]) for k in data})
    if issubclass(kind, Enum):
        return _checked("text", _is_text, kind)
    return _checked("an object", _is_object, _record_decoder(kind, lenient))


def _record_decoder(kind: Any, lenient: bool) -> Decoder:
    known = _fields(kind)
    required = {name for name, field in known.items() if field.default is None}
    null_is_default = {
        name
        for name, field in known.items()
        if field.default and (field.default() is None or NoneType not in get_args(field.kind))
    }

    decoders: dict[str, Decoder] = {}  # built on demand, since most commands decode few kinds of field

    def record(data: dict[str, Any]) -> Any:
        values = {}
        for name, value in data.items():
            if name in known and (value is not None or name not in null_is_default):
                if name not in decoders:
                    decoders[name] = _decoder(known[name].kind, lenient)
                try:
                    values[name] = decoders[name](value)
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
        if not required <= values.keys():
            raise ValueError(f"{min(required - values.keys())} is missing")
        return kind(**values)

    return record
