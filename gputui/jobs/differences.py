"""Finds the part of each command that differs from the other commands of its batch."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from gputui.jobs.state import Command
from gputui.model.codec import Verbatim

# A word, or a flag together with its value. A quoted string is not kept whole, since it often holds the difference.
PART = re.compile(r"(?:--?[A-Za-z][^\s=]*\s+(?!--?[A-Za-z]))?\S+")
MIN_OMISSION_LENGTH = 12  # characters
MAX_WHOLE_LENGTH = 28  # commands up to this length fit in any table, and are clearer whole
MAJORITY_SHARE = 0.6


def text_of(command: Command) -> str:
    """Return the command as one line."""
    return shlex.join(command.arguments) if command.line is None else re.sub(r"\s*\\?\n\s*", " ", command.line)


def _short_form(common: set[str], parts: Sequence[str]) -> Verbatim | None:
    """Join a command's `parts`, with `…` in place of each long run of `common` parts.

    Return None if that would omit nothing, or if every part is common.
    """
    runs = [(is_common, " ".join(run)) for is_common, run in groupby(parts, common.__contains__)]
    shown = ["…" if is_common and len(text) >= MIN_OMISSION_LENGTH else text for is_common, text in runs]
    has_own_part = not all(is_common for is_common, _ in runs)
    return Verbatim(" ".join(shown)) if has_own_part and "…" in shown else None


def with_differences(commands: Sequence[Command]) -> list[Command]:
    """Return the commands with `difference` set to a short form, in which `…` replaces what all of them share.

    One unusual line, such as a final evaluation, may leave nothing that all commands share. Then `…` replaces what most
    commands share, provided that different commands still look different.
    """
    texts = [text_of(command) for command in commands]
    if all(len(text) <= MAX_WHOLE_LENGTH for text in texts):
        return list(commands)
    parts = {text: PART.findall(text) for text in texts}
    counts = Counter(part for own in parts.values() for part in set(own))
    for min_count in (len(parts), max(2, MAJORITY_SHARE * len(parts))):
        common = {part for part, count in counts.items() if count >= min_count}
        short = {text: _short_form(common, own) for text, own in parts.items()}
        if any(short.values()) and len({form or text for text, form in short.items()}) == len(parts):
            return [command._replace(difference=short[text]) for command, text in zip(commands, texts, strict=True)]
    return list(commands)
