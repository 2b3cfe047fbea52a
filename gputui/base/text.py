"""Helpers that sanitize untrusted text and format counts, lists, sentences and flags."""

import re
from collections.abc import Iterable


def printable(text: str) -> str:
    """Return the text as one line, with control characters, direction overrides and undecodable bytes replaced."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def terminal_line(line: str) -> str:
    """Return one line of a program's output as a terminal would leave it, without colours."""
    return printable(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", line.rstrip("\r").rpartition("\r")[2]).expandtabs())


def valid_name(text: str | None) -> str | None:
    """Return a name from firmware or a driver with its whitespace normalized, or None if it is empty or garbage."""
    name = (text or "").strip(" \t\r\n\0")
    if not name.isprintable() or "\ufffd" in name or not any(char.isalnum() for char in name):
        return None
    return " ".join(name.split())


def count(number: int, noun: str) -> str:
    """Return the number with the noun in the singular or plural, as in `1 card` or `2 cards`."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def join_and(words: Iterable[str]) -> str:
    """Join the words as `a`, `a and b` or `a, b and c`."""
    *rest, last = words
    return f"{', '.join(rest)} and {last}" if rest else last


def join_truncated(words: list[str]) -> str:
    """Join the first three words and count the rest, as in `a, b, c and 2 more`."""
    return join_and([*words[:3], f"{len(words) - 3:,} more"] if words[3:] else words)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and last number of each run of consecutive numbers."""
    found: list[tuple[int, int]] = []
    for number in sorted(numbers):
        found.append((found.pop()[0] if found and found[-1][1] == number - 1 else number, number))
    return found


def describe_unknown(word: str, known: list[str], what: str) -> str:
    """Return the error message for an unknown name, with the closest known name or else a list of all known names."""
    from difflib import get_close_matches

    close = get_close_matches(word[:100].lower(), known, n=1)
    return f"no such {what}; " + (f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}")


def as_flags(**values: object) -> list[str]:
    """Return the values as command-line flags for a gputui subprocess, leaving out those that are None or False."""
    given = {f"--{name.replace('_', '-')}": v for name, v in values.items() if v is not None and v is not False}
    return [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
