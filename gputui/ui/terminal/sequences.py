"""Puts the terminal's escape sequences together again after a slow link has split them.

Textual gives up on a sequence after a tenth of a second, and takes its characters for keys. The last character of a
mouse click is an m, which would mask a card.
"""

import re
from collections.abc import Callable

ESC, PASTE_START, PASTE_END = "\x1b", "\x1b[200~", "\x1b[201~"
# An old-style mouse report, a function key of the Linux console, a control sequence, an SS3 key, or a terminal's reply.
WHOLE = re.compile(r"(?s)\x1b(?:\[M...|\[\[.|\[(?![M\[])[0-?]*[ -/]*[@-~]|O\d*[@-~]|(?:\]\d|P[>01]).*?(?:\x07|\x1b\\))")
UNFINISHED = re.compile(r"(?s)\x1b(?:\[M.{0,2}|\[\[|\[[0-?]*[ -/]*|O\d*|[\]P]|(?:\]\d|P[>01]).*)?\Z")
MAX_SEQUENCE_LENGTH = 4096
KEY_TIMEOUT_S, AFTER_MOUSE_TIMEOUT_S = 0.05, 2


class SequenceJoiner:
    """Passes on typed text and whole sequences, and drops the sequences for which `is_known` returns False."""

    def __init__(self, is_known: Callable[[str], bool]) -> None:
        self._is_known = is_known
        self._pending = ""  # the start of a sequence
        self._taken_for_keys = ""  # what was passed on last, if that may have been the start of a sequence after all
        self._is_pasting = self._follows_mouse = False

    @property
    def timeout_s(self) -> float | None:
        """Return after how long to call `give_up`, or None to wait for more input however long that takes."""
        if self._is_pasting or self._pending not in (ESC, f"{ESC}]", f"{ESC}P"):
            return None
        return AFTER_MOUSE_TIMEOUT_S if self._follows_mouse else KEY_TIMEOUT_S

    def give_up(self) -> str:
        """Return what is pending, which must have been Esc or a key with Alt."""
        self._taken_for_keys, self._pending = self._pending, ""
        return self._taken_for_keys

    def feed(self, text: str) -> str:
        if self._taken_for_keys == ESC and text == "[":  # a key of its own, or the next piece
            self._taken_for_keys += text
            return text
        is_rest = re.match(
            r"(?s)\x1b(?:\[[\d<?]|\[M...|(?:\[\[?[A-Z]|O[A-S])(?:\x1b|\Z))", self._taken_for_keys + text
        ) and (text[1:] or text == "<")
        text, self._taken_for_keys = (self._taken_for_keys if is_rest else "") + self._pending + text, ""
        passed, self._follows_mouse = [], False
        while (start := text.find(ESC)) >= 0:
            passed.append(text[:start])
            if whole := WHOLE.match(text := text[start:]):
                self._follows_mouse = whole[0].startswith((f"{ESC}[<", f"{ESC}[M"))
                self._is_pasting = whole[0] == PASTE_START or (self._is_pasting and whole[0] != PASTE_END)
                is_passed = whole[0] in (PASTE_START, PASTE_END) or (not self._is_pasting and self._is_known(whole[0]))
                passed.append(whole[0] * is_passed)
                text = text[whole.end() :]
            elif UNFINISHED.match(text) and len(text) < MAX_SEQUENCE_LENGTH:
                self._pending = text
                return "".join(passed)
            elif broken := re.match(r"\x1b\[[0-?]*[ -/]*", text):
                text = text[broken.end() :]
            else:
                passed.append(ESC)
                text = text[1:]
        self._pending = ""
        return "".join(passed) + text
