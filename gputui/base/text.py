"""Text from users, processes, drivers and other hosts, made harmless."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """One line with no control character, direction override or undecodable byte."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def valid_name(text: str | None) -> str | None:
    """A name from firmware or a driver, or None if it is empty or garbage."""
    name = (text or "").strip(" \t\r\n\0")
    if not name.isprintable() or "\ufffd" in name or not any(char.isalnum() for char in name):
        return None
    return " ".join(name.split())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(words: Iterable[str]) -> str:
    """`a`, `a and b`, `a, b and c`."""
    *rest, last = words
    return f"{', '.join(rest)} and {last}" if rest else last


def listed_briefly(words: list[str]) -> str:
    """`a, b, c and 2 more`."""
    return listed([*words[:3], f"{len(words) - 3:,} more"] if words[3:] else words)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    for number in sorted(numbers):
        found.append((found.pop()[0] if found and found[-1][1] == number - 1 else number, number))
    return found


def no_such(word: str, known: list[str], what: str) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word[:100].lower(), known, n=1)
    return f"no such {what}; " + (f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}")
