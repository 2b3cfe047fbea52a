"""Makes the pictures in this folder from the running program: python screenshots/make.py [stills] [keys]"""

import sys
import time
from pathlib import Path

from picture import Pane, captioned, save

HERE = Path(__file__).parent
DEMO = ["gputui", "--demo"]


def on(rig):
    return [HERE.parent / "tests/rig/rig", rig, "--", "gputui"]


# Each tour is a command, a terminal size and steps. A step is keys to press, seconds to wait, and a picture's name.
TOURS = [
    (DEMO, (140, 44), [([], 8, "dashboard"), (["w"], 1, "why"), (["Enter"], 1, "details")]),
    (DEMO, (132, 32), [([], 3, None), (["J", "j", "j"], 1, "jobs")]),
    ([*DEMO, "--theme", "light"], (80, 24), [([], 3, "light-80x24")]),
    ([*DEMO, "--ascii", "--theme", "terminal"], (80, 24), [([], 3, "ascii-80x24")]),
    (on("hostile"), (120, 30), [([], 30, "hostile")]),
    (on("wedged"), (110, 28), [([], 2, None), (["t"], 1, "topology"), (["d"], 26, "doctor")]),
    (on("mixed"), (120, 34), [([], 4, None), (["j", "m", "j", "x", "clinfo -l"], 1, "launch")]),
    (on("faulty"), (132, 40), [([], 3, None), (["Space", "j"] * 6 + ["Space", "s", "y"], 85, "stress")]),
]
# Each step of the animation is keys to press, the key and caption to show, and a number of one-second frames.
KEYS = [
    ([], "gputui --demo", "every card, who has it, and what it is doing", 3),
    (["J"], "J", "see where a job is stuck", 3),
    (["j", "j"], "↓", "and why another one died", 3),
    (["x"], "x", "queue a sweep", 3),
    (["Escape"], "", "", 0),
    (["Escape"], "", "", 0),
    (["w"], "w", "say what limits each card's work, and on which line", 4),
    (["Escape"], "", "", 0),
    (["."], ".", "list everything that you can do with a card", 3),
    (["Escape"], "", "", 0),
    (["d"], "d", "ask why a card is missing, hanging or slow", 4),
    (["Escape"], "", "", 0),
    (["End", "Up", "Up", "m"], "m", "hide a card from what gputui starts", 3),
    (["Up", "x", "./train"], "x", "launch a program on the chosen cards", 3),
    (["Escape"], "", "", 0),
    (["s"], "s", "stress-test them", 7),
]


def stills():
    for number, (command, size, steps) in enumerate(TOURS):
        with Pane(number, command, *size) as pane:
            for keys, seconds, name in steps:
                if keys:
                    pane.press(*keys)
                time.sleep(seconds)
                if name:
                    pane.save(HERE / f"{name}.png")


def keys():
    frames = []
    with Pane("keys", DEMO, 120, 40) as pane:
        time.sleep(6)
        for pressed, key, text, frame_count in KEYS:
            if pressed:
                pane.press(*pressed)
            time.sleep(0.5)
            for _ in range(frame_count):
                frames.append(captioned(pane.image(), key, text))
                time.sleep(0.8)
    save(frames, HERE / "keys.gif", duration=1000, loop=0)


for name in sys.argv[1:] or ("stills", "keys"):
    {"stills": stills, "keys": keys}[name]()
