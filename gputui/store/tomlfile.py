"""Reads hand-edited TOML files, and names the file and line in every error message."""

import re
from pathlib import Path
from typing import Any

from gputui.base.errors import GputuiError

MAX_FILE_BYTES = 2**20
MAX_DOTS_PER_LINE = 100  # tomli's time and memory grow with the square of a dotted key's length
_STRINGS_AND_COMMENTS = r""""(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|#.*"""


def _has_too_many_dots(line: str) -> bool:
    return line.count(".") > MAX_DOTS_PER_LINE


def _hint(line: str, message: str) -> str:
    if "\N{NO-BREAK SPACE}" in line:
        return "; that line has a no-break space"
    return (
        '; text goes in "straight quotes", and an on/off setting is true or false' if "Invalid value" in message else ""
    )


class TomlFile:
    def __init__(self, path: Path) -> None:
        import tomli  # most runs have no config file, and this import takes milliseconds

        self.path = path
        try:
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise GputuiError(f"{path} is larger than the limit of 1 MiB")
            self._text = data.decode("utf-8-sig")
            for number, text in enumerate(self._text.split("\n"), 1):
                if _has_too_many_dots(text) and _has_too_many_dots(re.sub(_STRINGS_AND_COMMENTS, "", text)):
                    raise GputuiError(f"{path}:{number}: a key has more than the limit of {MAX_DOTS_PER_LINE} parts")
            self.values: dict[str, Any] = tomli.loads(self._text)
        except OSError as error:
            raise GputuiError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise GputuiError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
        except (ValueError, RecursionError) as error:
            match, lines = re.search(r"at line (\d+)", str(error)), self._text.removesuffix("\n").split("\n")
            number = min(len(lines), int(match[1])) if match else len(lines)
            raise GputuiError(f"{path}:{number}: {error}{_hint(lines[number - 1], str(error))}") from None

    def error(self, keys: list[str], message: str) -> GputuiError:
        """Return an error that names the file and line of the value at `keys`, such as ["alerts", "hold"]."""
        lines, at = self._text.split("\n"), 0
        for key in keys:
            pattern = re.compile(rf"""^[^#]*?(?<![\w-])["']?{re.escape(key)}["']?\s*[=\].]""")
            at = next((number for number in range(at, len(lines)) if pattern.match(lines[number])), at)
        return GputuiError(f"{self.path}:{at + 1}: {'.'.join(keys)}: {message}")
