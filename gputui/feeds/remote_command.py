"""Runs one gputui command on many hosts in parallel over ssh, and returns each host's JSON output or error."""

import json
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any, Generic, NamedTuple, TypeVar

from gputui.base import clock, units
from gputui.base.errors import BAD_INPUT, INCONCLUSIVE, NOT_FOUND, UnknownError, cause_of
from gputui.base.records import Frozen
from gputui.feeds import launcher, ssh, stream
from gputui.process import threads
from gputui.process.inbox import Inbox
from gputui.store.config import Settings

T = TypeVar("T")
MAX_PARALLEL_HOSTS = 64  # each connection takes three open files, and macOS allows 256
MAX_REPLY_BYTES = 16 * 2**20
TICK_S = 0.1
DOCUMENT_START = re.compile(rb'\{\s*"schema"')


class RemoteCommand(Frozen, Generic[T]):
    words: Sequence[str]  # a command and its flags
    read: Callable[[Any], T]  # decodes the host's untrusted JSON, or raises ValueError
    work_s: float = 0  # how long the command may take, on top of `timeouts.host`
    newer_flags: Sequence[str] = ()  # these are left out for a host whose gputui is too old to know them

    @property
    def needs_install_for(self) -> str | None:
        """Return the command's name for messages if it needs gputui installed on the host, or else None."""
        if any(word.startswith("--at=") for word in self.words):
            return "the history"
        return None if self.words[0] in launcher.SENT_COMMANDS else f"`{self.words[0]}`"


class HostReply(Frozen, Generic[T]):
    host: str
    document: T | None
    failure: str | None = None
    is_from_sent_code: bool = False


class _Reply(NamedTuple):
    status: int
    text: bytes
    document: Any
    last_error: str


def _document_in(text: bytearray) -> Any:
    """Return the JSON document in a host's output, or None if there is no complete one. Other text may surround it."""
    if start := DOCUMENT_START.search(text):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(text[start.start() :].decode(errors="replace"))[0]
    return None


class _Call(Generic[T]):
    """One run of a `RemoteCommand` on one host."""

    def __init__(self, host: str, request: RemoteCommand[T], settings: Settings) -> None:
        self.host, self._request, self.ran_sent_code = host, request, False
        self._connector = ssh.HostConnector(host, settings, self._restart_timeout)
        self.waited_s = 0.0

    def _restart_timeout(self) -> None:
        self.waited_s = 0

    def answer(self) -> HostReply[T]:
        try:
            return HostReply(self.host, self._request.read(self._document()), is_from_sent_code=self.ran_sent_code)
        except OSError as error:
            return HostReply(self.host, None, f"cannot run ssh: {cause_of(error)}")
        except stream.OtherSchemaError as error:
            return HostReply(self.host, None, f"another version of gputui: {error}")
        except ValueError as error:
            return HostReply(self.host, None, f"garbage: {error}")
        except UnknownError as error:
            return HostReply(self.host, None, str(error))

    def _document(self) -> Any:
        words, newer_flags = self._request.words, self._request.newer_flags
        if (reply := self._run([*words, *newer_flags])).status == BAD_INPUT and newer_flags:
            reply = self._run(words)
        if reply.document is not None:
            stream.check_schema(reply.document)
            return reply.document
        if reply.status == NOT_FOUND:
            what = self._request.needs_install_for
            raise UnknownError(launcher.not_installed(self.host, what) if what else launcher.NO_PYTHON)
        if reply.status == BAD_INPUT and self._run([words[0], "--help"]).status == BAD_INPUT:
            raise UnknownError(f"its gputui is older and has no `{words[0]}` command; upgrade gputui on that host")
        if reply.status in (BAD_INPUT, INCONCLUSIVE) and reply.last_error:
            raise UnknownError(reply.last_error)
        if DOCUMENT_START.search(reply.text):
            raise ValueError("its answer is cut short, or is not JSON")
        if not reply.status and reply.text.strip():
            raise ValueError(f"it prints {reply.text.strip()[:60].decode(errors='replace')!r} instead of an answer")
        raise UnknownError(f"down: {reply.last_error or 'the connection ended'}")

    def _run(self, words: Sequence[str]) -> _Reply:
        connection = self._connector.connect(words, may_send_code=not self._request.needs_install_for)
        text, document, timeout_s = bytearray(), None, 0.0
        try:
            for line in connection.lines(MAX_REPLY_BYTES):
                text += line
                if len(text) >= MAX_REPLY_BYTES:
                    raise ValueError(f"it sent more than {units.size(MAX_REPLY_BYTES)}")
                # Stop at the document's end, since a process that a start-up file left may hold the output open.
                if (line.startswith(b"}") or DOCUMENT_START.search(line)) and (document := _document_in(text)):
                    break
            timeout_s = ssh.LAST_ERROR_S if document else ssh.CONNECT_S
        finally:
            status = connection.finish(timeout_s)
        if document is None and self._connector.try_another_way(connection, status):
            return self._run(words)
        self.ran_sent_code = connection.runs_sent_code
        return _Reply(status, bytes(text), document, connection.last_error)

    def cancel(self) -> None:
        self._connector.close()


def run_on_hosts(
    hosts: Sequence[str], request: RemoteCommand[T], settings: Settings, progress: Callable[[list[str]], None]
) -> Generator[HostReply[T], None, None]:
    """Run the command on every host, and yield the replies as they arrive.

    `progress` is called repeatedly with the hosts that have not replied yet.
    """
    launcher.quote_words(request.words)  # reject a bad argument once, instead of once for each host
    timeout_s, inbox = settings.host_s + request.work_s, Inbox[HostReply[T]]()
    waiting, calls = list(hosts), dict[str, _Call[T]]()
    now = clock.PauseAwareClock()  # the time for which this process was suspended counts against no host
    checked_at = now()

    def fail(host: str, reason: str) -> None:
        inbox.put(HostReply(host, None, reason))

    def put(call: _Call[T]) -> None:
        inbox.put(call.answer())

    try:
        while waiting or calls:
            while waiting and len(calls) < MAX_PARALLEL_HOSTS:
                host = waiting.pop(0)
                call = calls[host] = _Call(host, request, settings)
                threads.start("asking a host", partial(put, call), partial(fail, host))
            progress([*calls, *waiting])
            try:
                answer = inbox.get(TICK_S)
            except Empty:
                passed_s = now() - checked_at
                checked_at += passed_s
                for host, call in calls.items():
                    call.waited_s += passed_s
                    if call.waited_s > timeout_s:
                        fail(
                            host, f"slow: no answer in {units.duration(timeout_s)}; raise timeouts.host to wait longer"
                        )
                continue
            if answer.host in calls:  # ignore a reply that arrives after its host has timed out
                calls.pop(answer.host).cancel()
                yield answer
    finally:
        for call in calls.values():
            call.cancel()
