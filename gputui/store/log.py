"""A small log of errors that gputui did not expect."""

from collections import deque
from contextlib import suppress

from gputui import __version__
from gputui.base.errors import GputuiError, cause_of, describe_resource_limit
from gputui.store import paths, storage
from gputui.system import SYSTEM

MAX_FILE_BYTES = 128 * 2**10  # one earlier file is kept beside it
_logged: deque[tuple[str, str]] = deque(maxlen=20)


def write(text: str, error: BaseException | None = None) -> None:
    """Append the text and the error's traceback to the log.

    Never raise, since the disk or memory may be what failed.
    """
    with suppress(Exception):
        import logging
        from logging.handlers import RotatingFileHandler

        logging.raiseExceptions = False
        storage.make_folder((path := paths.log_file()).parent)
        handler = RotatingFileHandler(path, maxBytes=MAX_FILE_BYTES, backupCount=1, encoding="utf-8", errors="replace")
        handler.setFormatter(logging.Formatter(f"%(asctime)s gputui {__version__}: %(message)s"))
        details = (type(error), error, error.__traceback__) if error else None
        handler.emit(logging.makeLogRecord({"msg": text, "exc_info": details}))
        handler.close()
        SYSTEM.give_to_folder_owner(path)


def explain(what: str, error: BaseException) -> str:
    """Return the message to show the user for an error, and log the error unless it is a GputuiError."""
    if isinstance(error, GputuiError):
        return str(error)
    if (repeated := (what, cause_of(error))) not in _logged:  # an error at every redraw would otherwise flood the log
        _logged.append(repeated)
        write(f"{what} failed", error)
    return f"{what} failed: {describe_resource_limit(error) or cause_of(error)} (see {paths.log_file()} for details)"


def last_lines(limit: int) -> list[str]:
    with suppress(OSError):
        return paths.log_file().read_text("utf-8", "replace").splitlines()[-limit:]
    return []
