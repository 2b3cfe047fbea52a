"""The dashboard under `textual serve`, with a websocket in place of the browser."""

import asyncio
import socket
import subprocess
import sys

import aiohttp
from support import GPUTUI, eventually, rig_of


def visit_served(flags, steps):
    """Serve the dashboard. In each step, wait for a text and then press a key."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    async def visit():
        async with aiohttp.ClientSession() as session:
            link = await session.ws_connect(f"http://127.0.0.1:{port}/ws?width=120&height=40")
            for text, key in steps:
                while text not in await link.receive_bytes():
                    pass
                await link.send_json(["stdin", key])
            async for _ in link:
                pass
            assert link.closed

    serve = f"from textual_serve.server import Server; Server('{GPUTUI} {flags}', '127.0.0.1', {port}).serve()"
    with subprocess.Popen([sys.executable, "-c", serve], stdout=subprocess.DEVNULL) as server:
        try:
            eventually(is_listening)
            asyncio.run(asyncio.wait_for(visit(), 120))
        finally:
            server.terminate()


def test_the_dashboard_is_served_and_accepts_keys():
    visit_served("--demo", [(b"RTX 5090", "t"), (b"root port", "q")])


@rig_of("rtx4090")
def test_a_visitor_cannot_act_on_real_cards():
    visit_served("--no-opencl", [(b"RTX 4090", "m"), (b"disabled in a browser", "q")])
