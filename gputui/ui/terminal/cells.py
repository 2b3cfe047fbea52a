"""Reduces Textual's terminal output to the changed cells. This is the only module that uses Textual's internals.

Textual sends every changed row in full, which is 9 to 60 times more output than the changed cells need. This module
passes Textual's updates through `Painter`, which knows what the terminal shows and sends only the differences. Rows
that nothing covers need no compositing, and go straight to `Painter`. If the internals are not as expected, plain
Textual draws instead.
"""

import asyncio
import codecs
import os
import re
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from select import select
from typing import Any

from rich.color import Color, ColorSystem
from rich.style import Style
from textual import events
from textual.app import App
from textual.constants import ESCAPE_DELAY
from textual.driver import Driver
from textual.geometry import Size
from textual.screen import Screen
from textual.strip import Strip

from gputui.render.painter import PLAIN, RESET, Painter
from gputui.render.palette import CellStyle
from gputui.render.theme import Colour
from gputui.store import log
from gputui.ui.terminal.modes import ALTERNATE_SCREEN, Terminal
from gputui.ui.terminal.sequences import SequenceJoiner

# Only drags are reported: nothing reacts to hovering, and every mouse move would be sent over SSH.
ALL_MOTION, DRAGS_ONLY = "\x1b[?1003h", "\x1b[?1002h"
COLOR_SYSTEMS = {"standard": ColorSystem.STANDARD, "256": ColorSystem.EIGHT_BIT}


class CellFilteredApp(App[None], inherit_bindings=False):
    """A Textual app that sends only the changed cells to the terminal."""

    def __init__(self, terminal: Terminal | None) -> None:
        self.terminal = terminal if terminal and terminal.is_taken else None
        self._painted_size = Size(*self.terminal.size()) if self.terminal else None
        self._has_been_sized = self._is_sending_due = False
        self._uncovered_screen: Screen[Any] | None = None  # the screen last painted, if no notification covered it
        super().__init__(ansi_color=True)  # otherwise Textual converts the terminal's ANSI colours to RGB

    def get_driver_class(self) -> type[Driver]:
        default_driver = super().get_driver_class()
        return _takeover_driver(default_driver, self.terminal) if self.terminal else default_driver

    def repaint(self) -> None:
        """Redraw every cell, whatever the terminal is believed to show."""
        if self.terminal:
            self.terminal.painter.invalidate()
        self.refresh()

    def on_resize(self, _: events.Resize) -> None:
        """Repaint after every resize but the first. Textual also sends this event when it resumes from suspension."""
        if self._has_been_sized:
            self.repaint()
        self._has_been_sized = True

    def painter_for(self, screen: Screen[Any]) -> Painter | None:
        """Return the `Painter` that writes directly to the terminal, or None if `screen` is hidden or partly covered.

        Whatever the caller paints is sent to the terminal on the next iteration of the event loop.
        """
        if not self.terminal or screen is not self._uncovered_screen or screen is not self.screen:
            return None
        if not self._is_sending_due:
            self._is_sending_due = True
            asyncio.get_running_loop().call_soon(self._send_painted, self.terminal)
        return self.terminal.painter

    def _send_painted(self, terminal: Terminal) -> None:
        self._is_sending_due = False
        if self._running and self._driver and (codes := terminal.painter.take()):
            self._driver.write(codes)

    def _display(self, screen: Screen[Any], renderable: Any, *more: Any, **options: Any) -> None:
        """Send only the changed cells of Textual's update. Fall back to plain Textual if its internals have changed."""
        if self.terminal and renderable is not None:
            try:
                self._paint(self.terminal, screen, renderable)
            except (AttributeError, TypeError, ValueError, LookupError) as error:
                log.write(
                    "this Textual version has unexpected internals, so Textual draws by itself, with more output", error
                )
                self.terminal = None
                self.refresh()
            return
        super()._display(screen, renderable, *more, **options)

    def _paint(self, terminal: Terminal, screen: Screen[Any], update: Any) -> None:
        if self._batch_count or self._closed or not (self._running and self._driver):
            return
        if screen.outer_size != self._painted_size:
            self._painted_size = screen.outer_size
            self.repaint()
        painter, system = terminal.painter, self.console.color_system
        for row, column, strip in _pieces(update):
            painter.put(row, column, [(text, _cell_style(style, system)) for text, style, _ in strip])
        self._uncovered_screen = None if self._notifications else screen
        if codes := painter.take():
            x, y = self.cursor_position  # an input method opens its window there
            self._driver.write(f"{codes}\x1b[{y + 1};{x + 1}H" if screen.is_modal else codes)


def _pieces(update: Any) -> Iterator[tuple[int, int, Strip]]:
    """Yield the row, column and strip of each part of a full or partial update from Textual's compositor."""
    if hasattr(update, "strips"):
        for row, strips in enumerate(update.strips, update.region.y):
            yield row, update.region.x, Strip.join(strips)
        return
    for row, start, end in update.spans:
        for (column, strip), strip_end in zip(update.chops[row].items(), update.chop_ends[row], strict=True):
            if strip is not None and column < end and strip_end > start:
                yield row, column, strip


@lru_cache(maxsize=1024)
def _cell_style(style: Style | None, system: str | None) -> CellStyle:
    def colour(given: Color | None) -> Colour:
        if given is None or given.is_default:
            return None
        shown = given.downgrade(COLOR_SYSTEMS.get(system or "", ColorSystem.TRUECOLOR))
        return (
            shown.triplet and (shown.triplet.red, shown.triplet.green, shown.triplet.blue)
            if shown.number is None
            else shown.number
        )

    return (
        CellStyle(colour(style.color), colour(style.bgcolor), bool(style.bold), bool(style.reverse)) if style else PLAIN
    )


def _takeover_driver(default_driver: Any, terminal: Terminal) -> type[Driver]:
    """Return a subclass of Textual's driver that takes over a terminal which gputui has already set up."""

    class TakeoverDriver(default_driver):  # type: ignore[misc]
        """A Textual driver that keeps what gputui has already drawn, and restores the terminal's modes on exit."""

        has_started = False

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            self._file = sys.__stdout__  # Textual draws to stderr, which `2> log` would redirect
            self._wake_read_fd, self._wake_write_fd = os.pipe()

        def write(self, data: str) -> None:
            if data != ALTERNATE_SCREEN or not terminal.is_taken:  # a second switch would clear the screen
                super().write(DRAGS_ONLY if data == ALL_MOTION else data)

        def start_application_mode(self) -> None:
            if self.has_started:  # after SIGSTOP, Textual resumes without having been suspended
                self.suspend_application_mode()
            super().start_application_mode()
            self.attrs_before, terminal.is_taken, self.has_started = terminal.original_modes, False, True

        def stop_application_mode(self) -> None:
            self.has_started = False
            self.write(f"{RESET}\x1b[?1002l")
            super().stop_application_mode()

        def disable_input(self) -> None:
            os.write(self._wake_write_fd, b"!")
            super().disable_input()
            os.read(self._wake_read_fd, 1)

        def run_input_thread(self) -> None:
            """Read and parse input, sleeping while there is none.

            Textual's own loop wakes ten times a second, which costs a tenth of the dashboard's CPU time, and fails on
            invalid UTF-8.
            """
            try:
                from textual._xterm_parser import XTermParser

                parser, keys = XTermParser(), self.fileno
                feed, tick = parser.feed, parser.tick
            except (ImportError, AttributeError, TypeError):
                super().run_input_thread()
                return

            def is_known(sequence: str) -> bool:
                """Return whether Textual understands the sequence. It would take any other for typed characters."""
                return len(list(XTermParser().feed(sequence))) == 1

            decode, joiner = codecs.getincrementaldecoder("utf-8")("replace").decode, SequenceJoiner(is_known)
            while self._wake_read_fd not in (ready := select([keys, self._wake_read_fd], [], [], joiner.timeout_s)[0]):
                text = joiner.feed(decode(os.read(keys, 4096))) if ready else joiner.give_up()
                found = list(feed(text)) if text else []
                if re.search(r"\x1b[^\[O]?\Z", text):  # the parser waits for more after Esc, until its own timeout
                    time.sleep(ESCAPE_DELAY * 1.1)
                    found += tick()
                for event in found:
                    self.process_message(event)

    return TakeoverDriver
