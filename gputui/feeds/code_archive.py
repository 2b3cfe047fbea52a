"""Packs gputui's reading code, to be sent to a host that has no install. `process/sent_code.py` runs it there."""

import hashlib
import io
import threading
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from gputui.process import sent_code

LIBRARIES = ("pynvml", "tomli")  # pure Python, or compiled but installed with its sources
UNUSED_FOLDERS = {"check", "controls", "launch", "pause", "ui", "worker", "demo"}
_packing = threading.Lock()


class Code(NamedTuple):
    starter: bytes  # a script that gets the archive, from the host's cache or from the sender, and runs it
    archive: bytes


def _sources() -> Iterator[tuple[str, Path]]:
    """Yield each source file with its name in the archive."""
    for name in ("gputui", *LIBRARIES):
        spec = find_spec(name)
        assert spec and spec.origin
        if not spec.submodule_search_locations:
            yield f"{name}.py", Path(spec.origin)
            continue
        folder = Path(spec.origin).parent
        for path in sorted(folder.rglob("*.py")):
            if UNUSED_FOLDERS.isdisjoint((relative := path.relative_to(folder)).parts):
                yield f"{name}/{relative.as_posix()}", path


@cache
def _pack() -> Code:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        for name, path in _sources():  # ZipInfo has a fixed date, so the same code always has the same hash
            file.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    archive = buffer.getvalue()
    call = f"receive_and_run({hashlib.sha256(archive).hexdigest()!r}, {len(archive)})"
    return Code(Path(sent_code.__file__).read_bytes() + call.encode(), archive)


def packed() -> Code:
    """Return the code. It is packed only once, however many hosts ask for it at the same time."""
    with _packing:
        return _pack()
