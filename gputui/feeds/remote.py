"""Streams another machine's snapshots, by running `gputui watch` there through the system's ssh."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Generator, Sequence
from math import inf

from gputui.base import clock
from gputui.base.errors import BAD_INPUT, INCONCLUSIVE, NOT_FOUND, SUCCESS, GputuiError, UnknownError
from gputui.base.records import replace
from gputui.base.text import printable
from gputui.feeds import launcher, pacing, ssh
from gputui.feeds.feed import Feed, Update
from gputui.feeds.link_timing import LinkTiming
from gputui.feeds.ssh import CONNECT_S, Connection
from gputui.feeds.stream import MAX_LINE_BYTES, OtherSchemaError, parse_line
from gputui.model.snapshot import Snapshot, aged_snapshot, stale_snapshot
from gputui.monitor.alerts import Alerts
from gputui.process import threads
from gputui.store.config import Settings

FIRST_RETRY_S, MAX_RETRY_S = 1.0, 60.0
MAX_STRAY_LINES = 500
RESUMING = "connecting again, since gputui or this machine was suspended"


class RemoteFeed(Feed):
    def __init__(self, host: str, settings: Settings, flags: Sequence[str] = ()) -> None:
        """Prepare to stream snapshots from `host`, without connecting. `flags` are passed to `gputui watch` there."""
        super().__init__()
        self.host, self._settings = host, settings
        self._flags = [*flags, *([] if settings.opencl else ["--no-opencl"])]
        self._alerts, self._alerts_lock = Alerts(settings), threading.Lock()
        self._last = Snapshot(host=host, time=clock.timestamp(), devices=())
        self._timing = LinkTiming()
        self._connector = ssh.HostConnector(host, settings, self._await_first_readings)
        self._connection: Connection | None = None
        self._asks_for_pacing = True  # 1.x does not know the flag
        self._arrived_at = -inf
        self._stray = ""  # the latest output that was no snapshot, since the latest snapshot
        self._watcher: threading.Thread | None = None

    def dashboard_command(self) -> list[str]:
        """Return the command that opens the host's own dashboard. Raise GputuiError if the host has no gputui."""
        if self._connection and self._connection.runs_sent_code:
            raise GputuiError(f"{self.host}: {launcher.not_installed(self.host, 'its own dashboard')}")
        command = launcher.dashboard_command(self._connector.program, ["--readonly"] if self._settings.readonly else [])
        return ["ssh", "-t", "-oLogLevel=ERROR", *ssh.ONLY_OUR_COMMAND, "--", self.host, command]

    def run(self) -> None:
        self.deliver(Update(self, replace(self._last, unreachable="connecting", is_connecting=True)))
        if not (self._watcher and self._watcher.is_alive()):
            self._watcher = threads.start("watching ssh", self._watch_for_silence)
        retry_s = FIRST_RETRY_S
        while not self.closed.is_set():
            began_at = time.monotonic()
            if (reason := self._follow()) is None or self.closed.is_set():
                continue
            retry_s = FIRST_RETRY_S if self._arrived_at - began_at > CONNECT_S or self._timing.is_resuming else retry_s
            self._report(reason)
            self.closed.wait(retry_s)
            retry_s = min(MAX_RETRY_S, 2 * retry_s)

    def _await_first_readings(self) -> None:
        self._timing.await_readings(self._settings.host_s - self._settings.stale_after_s)

    def _stale(self, reason: str) -> Snapshot:
        return stale_snapshot(replace(self._last, time=clock.timestamp()), self._timing.age_s, printable(reason))

    def _report(self, reason: str) -> None:
        """Deliver the host's last snapshot again, marked as unreachable. Just after a suspension, raise no alert."""
        if self._timing.is_resuming:
            self.deliver(Update(self, replace(self._stale(RESUMING), is_connecting=True)))
        else:
            self._deliver_with_alerts(self._stale(reason))

    def _deliver_with_alerts(self, snapshot: Snapshot) -> None:
        with self._alerts_lock:  # silence is reported from another thread
            snapshot = self._alerts.annotate(snapshot)
        self.deliver(Update(self, snapshot))

    def _follow(self) -> str | None:
        """Connect, and deliver snapshots until the connection ends. Return why it ended, or None to retry at once."""
        words = ["watch", "--json", "--interval", f"{self._settings.interval_s:f}", *self._flags]
        self._timing.forget_host_clock()
        self._await_first_readings()
        began_at, timeout_s = time.monotonic(), 0
        try:
            words += [pacing.FLAG] if self._asks_for_pacing else []
            connection = self._connection = self._connector.connect(words, may_send_code=True)
        except OSError as error:
            return f"cannot run ssh: {error.strerror}"
        try:
            reason = self._read(connection)
            timeout_s = 0 if reason else 1
        finally:
            status = connection.finish(timeout_s)
        if self._arrived_at < began_at and self._connector.try_another_way(connection, status):
            return None
        if status == SUCCESS and time.monotonic() - began_at > pacing.MAX_UNASKED_S:
            return None  # the host gave up waiting for a request
        was_paced, self._asks_for_pacing = self._asks_for_pacing, status != BAD_INPUT or not self._asks_for_pacing
        if status == NOT_FOUND:
            return launcher.NO_PYTHON
        if status == BAD_INPUT:
            other_version = f"another version of gputui, or a bad config on that host: {connection.last_error}"
            return None if was_paced else other_version
        if status == INCONCLUSIVE and connection.last_error:
            return connection.last_error
        if self._stray and self._arrived_at < began_at and not (status and connection.last_error):
            return reason or f"garbage: {self._stray}"
        return reason or f"down: {connection.last_error or 'the connection ended'}"

    def _read(self, connection: Connection) -> str | None:
        stray_lines, is_paced, self._stray = 0, False, ""
        for line in connection.lines(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES:
                return "garbage: it sent a line of over 4 MiB"
            if line.strip() == pacing.READY.encode():
                is_paced = True
                connection.send_line(pacing.request())
                continue
            try:  # a banner without a final newline runs into the first snapshot
                snapshot = parse_line(line[max(0, start := line.find(b'{"schema"')) :])
            except OtherSchemaError as error:
                return f"another version of gputui: {error}"
            except ValueError as error:
                stray_lines += 1
                self._stray = (
                    f"it prints {line[:60].decode(errors='replace').strip()!r} instead of a snapshot ({error})"
                )
                if stray_lines > MAX_STRAY_LINES:
                    return f"garbage: {self._stray}"
            else:
                stray_lines, connection.last_error, self._stray = 0, "", ""
                if reason := self._take(snapshot):
                    return reason
            if is_paced and start >= 0:  # also after a snapshot that another process's output has garbled
                connection.send_line(pacing.request())
        return None

    def _take(self, snapshot: Snapshot) -> str | None:
        """Deliver a snapshot with its true age. Return a reason if the connection must end, to drop a backlog."""
        timing, delay_s = self._timing, self._timing.delay_s(snapshot)
        is_late = delay_s > self._settings.stale_after_s
        if is_late and timing.is_resuming:
            return None
        timing.record_arrival(delay_s, is_fresh=not is_late)
        timing.await_readings(inf)  # a reader of gputui's output that is slow must not make the host look silent
        # Replace the name and time that the host sent. A false name could pose as another host, and a wrong clock
        # would break the timing of alerts.
        self._last = replace(snapshot, host=self.host, time=clock.timestamp(), notices=snapshot.notices[:10])
        if time.monotonic() - self._arrived_at < self._settings.interval_s / 4:
            self.closed.wait(self._settings.interval_s / 4)  # keeps a flood of lines from using up the CPU
        self._arrived_at, slow_link = time.monotonic(), f"slow: its readings arrive {delay_s:.0f} s late"
        if is_late and snapshot.receiver_time_s is None:
            return slow_link
        late = replace(self._stale(slow_link), is_late=True) if is_late else None
        self._deliver_with_alerts(late or aged_snapshot(self._last, delay_s))
        timing.await_readings()
        return None

    def _watch_for_silence(self) -> None:
        slow_s, timing = self._settings.stale_after_s, self._timing
        while not self.closed.wait(1):
            silent_s, connection = timing.silent_s, self._connection
            if not (connection and connection.is_open):
                continue
            # A connection seldom survives a laptop's sleep, and ssh is slow to notice that.
            if silent_s > slow_s + (0 if timing.is_resuming else 2 * CONNECT_S):
                connection.last_error = connection.last_error or "it has stopped answering"
                connection.hang_up()
            elif silent_s > slow_s or (timing.is_resuming and timing.age_s > slow_s):
                self._report(
                    f"slow: no readings for {timing.age_s:.0f} s. {connection.last_error or self._stray}".strip()
                )

    def close(self) -> None:
        super().close()
        self._connector.close()


def follow(
    hosts: Sequence[str], settings: Settings, flags: Sequence[str], count: int | None
) -> Generator[Snapshot, None, None]:
    """Yield the snapshots of all hosts as they arrive.

    If `count` is given, stop following a host after that many snapshots, or as soon as it is unreachable.
    """
    inbox = queue.Queue[Update](len(hosts))  # bounded, so the feeds block if the caller is slow
    feeds = {host: RemoteFeed(host, settings, flags) for host in hosts}
    seen = Counter[str]()
    try:
        for feed in feeds.values():
            feed.start(inbox.put)
        while feeds:
            try:
                snapshot = inbox.get(timeout=1).snapshot
            except queue.Empty:
                if failed := next((feed for feed in feeds.values() if feed.failure), None):
                    raise UnknownError(f"no readings come from {failed.host}: {failed.failure}") from None
                continue
            if snapshot.host in feeds and not snapshot.is_connecting:
                seen[snapshot.host] += 1
                if count and (snapshot.is_repeat or seen[snapshot.host] == count):
                    feeds.pop(snapshot.host).close()
                yield snapshot
    finally:
        for feed in feeds.values():
            feed.close()
