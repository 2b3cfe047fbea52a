"""Asks a job's NCCL or RCCL library which ranks are behind, through the status port that it has since version 2.24."""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import suppress

from gputui.model.inspection import NcclStatus, RankCount
from gputui.sources import process_activity

DEFAULT_ADDRESS = "localhost:28028"
TIMEOUT_S = 2
MAX_ANSWER_BYTES = 2**20
SECTION = re.compile(r"Communicator ranks have different (\w+) operation counts")
COUNT = re.compile(r"ha(?:s|ve) (?:launched up to operation (\d{1,18})|not launched any operations)")
RANK = re.compile(r"Rank (\d{1,9}) .*managed by process (\d{1,9}) ")


def parse(answer: str) -> Iterator[RankCount]:
    """Yield the operation counts in NCCL's report.

    A count is either on a rank's own line, or on a line above the ranks that share the count.
    """
    _, *parts = SECTION.split(answer)
    for operation, text in zip(parts[::2], parts[1::2], strict=True):
        counts, ranks = [0], []
        for line in re.split(r"\n(?!\s+(?:\d|Rank))", text)[0].splitlines():
            if count := COUNT.search(line):
                counts.append(int(count[1] or 0))
            if rank := RANK.search(line):
                ranks.append((int(rank[1]), int(rank[2]), counts[-1]))
        yield from (RankCount(operation, *rank, most=max(counts)) for rank in ranks)


def _ask(host: str, port: int) -> str:
    answer, ends_at = b"", time.monotonic() + TIMEOUT_S
    with socket.create_connection((host, port), TIMEOUT_S) as connection, suppress(TimeoutError):
        connection.sendall(b"VERBOSE STATUS\n")
        while len(answer) < MAX_ANSWER_BYTES and time.monotonic() < ends_at and (piece := connection.recv(2**16)):
            answer += piece
    return answer.decode(errors="replace")


def _address(pid: int) -> tuple[str, str]:
    host, _, port = (process_activity.variable(pid, "NCCL_RAS_ADDR") or DEFAULT_ADDRESS).rpartition(":")
    return host, port


def has_status_port(pid: int) -> bool:
    ports = process_activity.listening_ports(pid) - {0}
    return bool(ports) and _address(pid)[1] in map(str, ports)


def status(pid: int) -> NcclStatus | None:
    """Return NCCL's status if this process listens on the status port, or else None.

    The port is the same for the whole machine, so another job may have it. Only a local address is ever contacted.
    """
    if has_status_port(pid):
        host, port = _address(pid)
        with suppress(OSError, ValueError):
            answer = _ask(host if re.fullmatch(r"127(\.\d+){3}", host) else "localhost", int(port))
            return NcclStatus(pid, tuple(parse(answer))) if answer else None
    return None
