"""Turns what a tmux pane shows into a PNG. Needs pyte, Pillow and the DejaVu fonts."""

import subprocess

import pyte
from PIL import Image, ImageDraw, ImageFont

CELL_WIDTH, CELL_HEIGHT, FONT_SIZE, MARGIN = 9, 19, 15, 8
FONTS = {bold: ImageFont.truetype(f"DejaVuSansMono{'-Bold' * bold}.ttf", FONT_SIZE) for bold in (False, True)}
NAMED = {"black": "1c1c1c", "red": "e05561", "green": "8cc265", "brown": "d5b35a", "blue": "4aa5f0", "white": "d7dae0"}
NAMED |= {
    "magenta": "c162de",
    "cyan": "42b3c2",
    "brightblack": "666c78",
    "brightcyan": "6fe0ee",
    "brightmagenta": "de94f5",
}
EIGHTHS = "▁▂▃▄▅▆▇█"
# Box characters are drawn as lines so that they join, as in a terminal.
# Each value lists the directions (left, right, up, down) and then the thickness.
STROKES = {"─": "lr1", "│": "ud1", "├": "udr1", "└": "ur1"}


def _colour(name, default):
    return "#" + (default if name == "default" else NAMED.get(name, NAMED.get(name.removeprefix("bright"), name)))


def _draw_cell(draw, left, top, char):
    foreground, background = _colour(char.fg, "d7dae0"), _colour(char.bg, "16181d")
    foreground, background = (background, foreground) if char.reverse else (foreground, background)
    right, bottom = left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1
    x, y = left + CELL_WIDTH // 2, top + CELL_HEIGHT // 2
    draw.rectangle((left, top, right, bottom), background)
    if char.data and char.data in EIGHTHS:
        draw.rectangle(
            (left, bottom + 1 - round(CELL_HEIGHT * (EIGHTHS.index(char.data) + 1) / 8), right, bottom), foreground
        )
    elif strokes := STROKES.get(char.data):
        for side in strokes[:-1]:
            end = {"l": (left, y), "r": (right, y), "u": (x, top), "d": (x, bottom)}[side]
            draw.line(((x, y), end), foreground, int(strokes[-1]))
    elif char.data and char.data in "╭╮╰╯":
        across, down = (1 if char.data in "╭╰" else -1), (1 if char.data in "╭╮" else -1)
        bend = [(x + 4 * across, y), (x + 3 * across, y), (x + across, y + down), (x, y + 3 * down)]
        draw.line([*bend, (x, bottom if down > 0 else top)], foreground)
    else:
        draw.text((left, top), char.data, foreground, FONTS[char.bold])


def render(capture, columns, rows):
    """Return an image of `capture`, the output of `tmux capture-pane -epN`."""
    screen = pyte.Screen(columns, rows)
    pyte.Stream(screen).feed(capture.removesuffix("\n").replace("\n", "\r\n"))
    size = (columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, _colour(screen.buffer[0][0].bg, "16181d"))
    draw = ImageDraw.Draw(image)
    for row in range(rows):
        for column in range(columns) if screen.buffer[row] else ():  # tmux captures an erased row without its colour
            _draw_cell(draw, MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT, screen.buffer[row][column])
    return image


def captioned(image, key, text):
    """Return the image with a caption below it that says which key was pressed."""
    whole = Image.new("RGB", (image.width, image.height + 2 * CELL_HEIGHT), "#000000")
    whole.paste(image)
    draw, top = ImageDraw.Draw(whole), image.height + CELL_HEIGHT // 2
    draw.text((2 * MARGIN, top), key, "#ffd75f", FONTS[True])
    draw.text((2 * MARGIN + (len(key) + 2) * CELL_WIDTH, top), text, "#ffffff", FONTS[False])
    return whole


def save(images, path, **options):
    """Save one image as a still, or several as an animation."""
    first, *rest = (image.quantize(255, dither=Image.Dither.NONE) for image in images)
    first.save(path, optimize=True, save_all=bool(rest), append_images=rest, **options)


class Pane:
    """A program in a tmux server of its own, with the 256 colours that it would have over SSH."""

    def __init__(self, name, command, columns=120, rows=36):
        self._tmux, self._size = ["tmux", "-u", "-L", f"gputui-picture-{name}", "-f", "/dev/null"], (columns, rows)
        terminal = ["env", "-u", "COLORTERM", "LANG=C.UTF-8", "TERM=tmux-256color"]
        self._run_tmux("new-session", "-d", "-x", str(columns), "-y", str(rows), *terminal, *map(str, command))

    def _run_tmux(self, *arguments):
        return subprocess.run([*self._tmux, *arguments], check=True, capture_output=True, encoding="utf-8").stdout

    def press(self, *keys):
        self._run_tmux("send-keys", *keys)

    def image(self):
        return render(self._run_tmux("capture-pane", "-epN"), *self._size)

    def save(self, path):
        save([self.image()], path)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run_tmux("kill-server")
