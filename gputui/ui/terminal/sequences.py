"""Puts the terminal's escape sequences together again after a slow link has split them.

Textual gives up on a sequence after a tenth of a second, and takes its characters for keys. The last character of a
mouse click is an m, which would mask a card.
"""

import re
import time
from collections.abc import Callable

ESC, PASTE_START, PASTE_END = "\x1b", "\x1b[200~", "\x1b[201~"
# An old-style mouse report, a function key of the Linux console, a control sequence, an SS3 key, or a terminal's reply.
WHOLE = re.compile(r"(?s)\x1b(?:\[M...|\[\[.|\[(?![M\[])[0-?]*[ -/]*[@-~]|O\d*[@-~]|(?:\]\d|P[>01]).*?(?:\x07|\x1b\\))")
UNFINISHED = re.compile(r"(?s)\x1b(?:\[M.{0,2}|\[\[|\[[0-?]*[ -/]*|O\d*|[\]P]|(?:\]\d|P[>01]).*)?\Z")
# What follows an Esc that was taken for a key, if the Esc began a sequence after all.
SURE_REST = re.compile(r"\[[\d<?]")
POSSIBLE_REST = re.compile(r"[\[O]")
MAX_SEQUENCE_LENGTH = 4096
KEY_TIMEOUT_S, STALL_S = 0.05, 3  # STALL_S is how long a link may stall where waiting forever could block real keys


class SequenceJoiner:
    """Passes on typed text and whole sequences, and drops the sequences for which `is_known` returns False."""

    def __init__(self, is_known: Callable[[str], bool], now: Callable[[], float] = time.monotonic) -> None:
        self._is_known, self._now = is_known, now
        self._pending = ""  # the start of a sequence
        self._escape_at: float | None = None  # when Esc was passed on as a key, if nothing has arrived since
        self._is_pasting = self._follows_mouse = False

    @property
    def timeout_s(self) -> float | None:
        """Return after how long to call `give_up`, or None to wait for more input however long that takes."""
        if self._is_pasting or self._pending[:2] not in (ESC, f"{ESC}]", f"{ESC}P"):
            return None
        return STALL_S if self._follows_mouse or self._pending[2:] else KEY_TIMEOUT_S

    def give_up(self) -> str:
        """Return what is pending if that is Esc or a key with Alt, or else drop it."""
        pending, self._pending = self._pending, ""
        self._escape_at = self._now() if pending == ESC else None
        return "" if pending[2:] else pending

    def feed(self, text: str) -> str:
        if self._escape_at is not None and text:
            rest = POSSIBLE_REST if self._now() - self._escape_at < STALL_S else SURE_REST
            self._pending, self._escape_at = ESC if rest.match(text) else "", None
        text, self._pending, self._follows_mouse, passed = self._pending + text, "", False, []
        while (start := text.find(ESC)) >= 0:
            passed.append(text[:start])
            part, text = (self._in_paste if self._is_pasting else self._sequence)(text[start:])
            passed.append(part)
        return "".join(passed) + text

    def _in_paste(self, text: str) -> tuple[str, str]:
        """Take an Esc inside a paste from the text. Return what to pass on, and the rest of the text."""
        if text.startswith(PASTE_END):
            self._is_pasting = False
            return PASTE_END, text.removeprefix(PASTE_END)
        if PASTE_END.startswith(text):
            self._pending = text
            return "", ""
        return "", text[1:]

    def _sequence(self, text: str) -> tuple[str, str]:
        """Take a sequence from the start of the text. Return what to pass on, and the rest of the text."""
        if whole := WHOLE.match(text):
            self._follows_mouse = whole[0].startswith((f"{ESC}[<", f"{ESC}[M"))
            self._is_pasting = whole[0] == PASTE_START
            return whole[0] if self._is_pasting or self._is_known(whole[0]) else "", text[whole.end() :]
        if UNFINISHED.match(text) and len(text) < MAX_SEQUENCE_LENGTH:
            self._pending = text
            return "", ""
        broken = re.match(r"\x1b\[[0-?]*[ -/]*", text)
        return ("", text[broken.end() :]) if broken else (ESC, text[1:])
