"""Runs one gputui command on many hosts in parallel over ssh, and returns each host's JSON output or error."""

import json
import re
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from queue import Empty
from typing import Any, Generic, NamedTuple, TypeVar

from gputui.base import units
from gputui.base.errors import BAD_INPUT, INCONCLUSIVE, UnknownError, cause_of
from gputui.feeds import ssh, stream
from gputui.process import threads
from gputui.process.inbox import Inbox
from gputui.store.config import Settings

T = TypeVar("T")
MAX_PARALLEL_HOSTS = 100  # each connection takes two or three open files, and macOS allows 256
MAX_REPLY_BYTES = 16 * 2**20
TICK_S = 0.1


@dataclass(frozen=True)
class RemoteCommand(Generic[T]):
    words: Sequence[str]  # a command and its flags
    read: Callable[[Any], T]  # decodes the host's untrusted JSON, or raises ValueError
    work_s: float = 0  # how long the command may take, on top of `timeouts.host`
    holds_stdin: bool = False  # keep the command's stdin open until the connection ends


@dataclass(frozen=True)
class HostReply(Generic[T]):
    host: str
    document: T | None
    failure: str | None = None


class _Reply(NamedTuple):
    status: int
    text: bytes
    last_error: str


class _Call(Generic[T]):
    """One run of a `RemoteCommand` on one host."""

    def __init__(self, host: str, request: RemoteCommand[T], settings: Settings) -> None:
        self.host, self._request, self._programs = host, request, ssh.programs(settings)
        self._connector = ssh.HostConnector(host)

    def answer(self) -> HostReply[T]:
        try:
            return HostReply(self.host, self._request.read(self._document()))
        except OSError as error:
            return HostReply(self.host, None, f"cannot run ssh: {cause_of(error)}")
        except stream.OtherSchemaError as error:
            return HostReply(self.host, None, f"another version of gputui: {error}")
        except ValueError as error:
            return HostReply(self.host, None, f"garbage: {error}")
        except UnknownError as error:
            return HostReply(self.host, None, str(error))

    def _document(self) -> Any:
        words = self._request.words
        for program in self._programs:
            if (reply := self._run(program, words)).status != ssh.COMMAND_NOT_FOUND:
                break
        else:
            raise UnknownError(ssh.NOT_INSTALLED)
        if start := re.search(rb'\{\s*"schema"', reply.text):  # a login script may print before it, or after
            try:
                document, _ = json.JSONDecoder().raw_decode(reply.text[start.start() :].decode(errors="replace"))
            except (ValueError, RecursionError):
                raise ValueError("its answer is cut short, or is not JSON") from None
            stream.check_schema(document)
            return document
        if reply.status == BAD_INPUT and self._run(program, [words[0], "--help"]).status == BAD_INPUT:
            raise UnknownError(f"its gputui is older and has no `{words[0]}` command; upgrade gputui on that host")
        if reply.status in (BAD_INPUT, INCONCLUSIVE) and reply.last_error:
            raise UnknownError(reply.last_error)
        if not reply.status and reply.text.strip():
            raise ValueError(f"it prints {reply.text.strip()[:60].decode(errors='replace')!r} instead of an answer")
        raise UnknownError(f"down: {reply.last_error or 'the connection ended'}")

    def _run(self, program: str, words: Sequence[str]) -> _Reply:
        command = f"{program} {ssh.quote_words(words)}"
        connection = self._connector.connect(command, holds_stdin=self._request.holds_stdin)
        if len(text := connection.stdout.read(MAX_REPLY_BYTES)) == MAX_REPLY_BYTES:
            connection.finish(0)
            raise ValueError(f"it sent more than {units.size(MAX_REPLY_BYTES)}")
        return _Reply(connection.finish(ssh.CONNECT_S), text, connection.last_error)

    def cancel(self) -> None:
        self._connector.close()


def run_on_hosts(
    hosts: Sequence[str], request: RemoteCommand[T], settings: Settings, progress: Callable[[list[str]], None]
) -> Generator[HostReply[T], None, None]:
    """Run the command on every host, and yield the replies as they arrive.

    `progress` is called repeatedly with the hosts that have not replied yet.
    """
    ssh.quote_words(request.words)  # reject a bad argument once, instead of once for each host
    timeout_s, inbox = settings.host_s + request.work_s, Inbox[HostReply[T]]()
    waiting, calls = list(hosts), dict[str, tuple[_Call[T], float]]()

    def fail(host: str, reason: str) -> None:
        inbox.put(HostReply(host, None, reason))

    def put(call: _Call[T]) -> None:
        inbox.put(call.answer())

    try:
        while waiting or calls:
            while waiting and len(calls) < MAX_PARALLEL_HOSTS:
                call = _Call(host := waiting.pop(0), request, settings)
                calls[host] = call, time.monotonic() + timeout_s
                threads.start("asking a host", partial(put, call), partial(fail, host))
            progress([*calls, *waiting])
            try:
                answer = inbox.get(TICK_S)
            except Empty:
                for host in (host for host, (_, ends_at) in calls.items() if ends_at < time.monotonic()):
                    fail(host, f"slow: no answer in {units.duration(timeout_s)}; raise timeouts.host to wait longer")
                continue
            if answer.host in calls:  # ignore a reply that arrives after its host has timed out
                calls.pop(answer.host)[0].cancel()
                yield answer
    finally:
        for call, _ in calls.values():
            call.cancel()
