"""Adapts styles and characters to what the terminal can show."""

import os
import re
import sys
from typing import NamedTuple

from gputui.render import theme
from gputui.render.lines import width_of
from gputui.render.theme import Colour, Theme
from gputui.store.config import Settings
from gputui.system import SYSTEM

CUBE = (0, 95, 135, 175, 215, 255)
# A shade is a number of steps from a role's colour towards the background. A graph's area would glare without some.
METER_STEPS, FILL_STEPS, STEPS_PER_CUBE_STEP = 8, 5, 4
PLAIN_GLYPHS = str.maketrans("╭╮╰╯├┤┬└─│╌▁▂▃▄▅▆▇█▐▌▔●○▸▾■✓✗▲▼…–·↑↓←→≤", "+++++++`-|.__.::###[]-*o>v*+x^v.--^v<><")


class CellStyle(NamedTuple):
    foreground: Colour
    background: Colour
    bold: bool = False
    reverse: bool = False


def colour_count() -> int:
    """Return how many colours the terminal has. This follows the rules of Rich, which draws on the same screen."""
    if os.environ.get("NO_COLOR"):
        return 0
    declared = os.environ.get("TEXTUAL_COLOR_SYSTEM") or os.environ.get("COLORTERM", "")
    if declared.lower() in ("truecolor", "24bit") or SYSTEM.has_true_colour:
        return 2**24
    return 256 if os.environ.get("TERM", "").endswith(("256color", "kitty")) else 16


def _supports_utf8() -> bool:
    """Return whether the terminal can show UTF-8. Assume so if no locale is set, as in many containers."""
    locale = os.environ.get("LC_ALL") or os.environ.get("LC_CTYPE") or os.environ.get("LANG") or "utf8"
    # Python replaces a C locale with one of these in LC_CTYPE, and turns on UTF-8 mode. From 3.15, it is always on.
    is_replacement = locale == os.environ.get("LC_CTYPE") and locale in ("C.UTF-8", "C.utf8", "UTF-8")
    was_c = os.environ.get("LANG") in ("C", "POSIX") and sys.flags.utf8_mode and is_replacement
    names = (locale, sys.stdout.encoding or "utf8")
    return not was_c and all("utf8" in name.lower().replace("-", "") for name in names)


class Palette:
    def __init__(self, chosen: Theme, colours: int, *, ascii: bool, console: bool = False) -> None:
        self.theme, self.colours, self.ascii = chosen, colours, ascii
        self._console = console
        self._cell_styles: dict[str, CellStyle] = {}
        needs_more = colours < 256 and any(isinstance(colour, tuple) for colour in chosen.colours.values())
        self._exact = theme.load(theme.SIXTEEN_COLOURS).colours if needs_more else chosen.colours
        self.roles = {role: self._supported_colour(colour) for role, colour in self._exact.items()}

    def _supported_colour(self, colour: Colour) -> Colour:
        if self.colours == 256 and isinstance(colour, tuple):
            return _nearest_of_256(colour)
        return colour if self.colours else None

    @property
    def has_few_glyphs(self) -> bool:
        return self.ascii or self._console

    @classmethod
    def for_terminal(cls, settings: Settings, name: str | None = None, *, coloured: bool = True) -> "Palette":
        colours = colour_count() if coloured else 0
        chosen = theme.load(name or settings.theme or (theme.DEFAULT if colours >= 256 else theme.SIXTEEN_COLOURS))
        return cls(
            chosen, colours, ascii=settings.ascii or not _supports_utf8(), console=os.environ.get("TERM") == "linux"
        )

    def with_theme(self, name: str) -> "Palette":
        return Palette(theme.load(name), self.colours, ascii=self.ascii, console=self._console)

    def text(self, text: str) -> str:
        """Return the text in characters that the terminal can show, with the same width in cells."""
        if text.isascii() or not self.has_few_glyphs:
            return text
        text = text.translate(PLAIN_GLYPHS)
        if not self.ascii:
            return text
        return re.sub(r"[^ -~]", lambda char: "?" * width_of(char[0]), re.sub(r"(\d*)°C", r" \1C", text))

    def _colour(self, name: str) -> Colour:
        """Return the colour of a role such as "load", or of a shade of it from `shade`."""
        role, _, steps = name.partition("/")
        exact, colour, back = self._exact[role], self.roles[role], self._exact["background"]
        if not steps or colour is None:
            return colour
        if not isinstance(exact, tuple):  # the terminal has each colour in a normal and a bright form
            return exact and exact % 8 + 8 * (int(steps) < METER_STEPS / 2)
        # Moving all three parts by the same amount keeps the hue, even among the 256 colours.
        shift = int(steps) * (1 if isinstance(back, tuple) and sum(back) > 3 * 128 else -1)
        if self.colours == 256:
            middle = sorted(map(_cube_step, exact))[1]  # the hue would change if this reached either end of the cube
            cube_shift = min(2, max(0, 4 - middle), max(min(0, 1 - middle), round(shift / STEPS_PER_CUBE_STEP)))
            red, green, blue = (min(5, max(0, _cube_step(part) + cube_shift)) for part in exact)
            return 16 + 36 * red + 6 * green + blue
        red, green, blue = (min(255, max(0, part + shift * 42 // STEPS_PER_CUBE_STEP)) for part in exact)
        return red, green, blue

    def cell_style(self, style: str) -> CellStyle:
        """Return the colours and attributes for a style such as "warning bold on surface"."""
        if style not in self._cell_styles:
            front, _, back = style.partition(" on ")
            back = "" if self.has_few_glyphs and "/" in back else back  # there, a graph's area is made of characters
            role = next((word for word in front.split() if word not in ("bold", "reverse")), "text")
            # If there is no colour to highlight the cursor's row, make the row bold.
            bold = "bold" in front or (back == "surface" and self.roles["surface"] is None)
            self._cell_styles[style] = CellStyle(
                self._colour(role), self._colour(back or "background"), bold, "reverse" in front
            )
        return self._cell_styles[style]


def shade(role: str, share: float, *, is_fill: bool = False) -> str:
    """Return the style of a meter or of a graph's area at a level from 0 to 1. Low levels fade to the background."""
    return f"{role}/{round(METER_STEPS * (1 - share)) + FILL_STEPS * is_fill}"


def _cube_step(part: int) -> int:
    return min(range(len(CUBE)), key=lambda step: abs(CUBE[step] - part))


def _nearest_of_256(colour: tuple[int, int, int]) -> int:
    red, green, blue = map(_cube_step, colour)
    grey = min(23, max(0, round((sum(colour) / 3 - 8) / 10)))
    if max(colour) - min(colour) < 40:
        return 232 + grey if 4 < sum(colour) / 3 < 244 else 231 if grey else 16
    return 16 + 36 * red + 6 * green + blue
