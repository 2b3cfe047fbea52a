"""A real sshd on loopback, inside a rig. Every host name that starts with `far` leads to it."""

import os
import shutil
import subprocess
from pathlib import Path

from support import write
from support.servers import TOOLS, free_port

TOOL_FOLDER = Path("/run/far-bin")
BARE_PYTHON = TOOLS.parent / "python3.10/bin/python3.10"  # `tests/run real` installs it, without any package


def sshd_command(folder, shell="/bin/sh", python=BARE_PYTHON):
    """Set up the host `far` in the rig's own /etc and /run, and return the arguments for `serving`.

    `folder` is the home folder there. The PATH has a few tools, and no Python but `python`.
    """
    subprocess.run(["mount", "-t", "tmpfs", "rig", "/run"], check=True)
    os.mkdir("/run/sshd")
    write("/etc/passwd", f"root:x:0:0::{folder}:{shell}\nsshd:x:999:65534::/run/sshd:/bin/false")
    write("/etc/shadow", "root:*:::::::")
    TOOL_FOLDER.mkdir()
    for tool in ("sh", "bwrap", "cat", "sleep", "yes"):
        (TOOL_FOLDER / tool).symlink_to(shutil.which(tool))
    if python:
        (TOOL_FOLDER / "python3").symlink_to(python)
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    port = free_port()
    write(folder / "known", f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    client = f"HostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nUserKnownHostsFile {folder}/known"
    write("/etc/ssh/ssh_config", f"Host far*\n{client}")
    server = f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
    server += f"StrictModes no\nMaxStartups 100\nSetEnv PATH={TOOL_FOLDER}"
    return port, TOOLS / "sbin/sshd", "-D", "-f", write(folder / "sshd_config", server)


def install(folder, script):
    """Install a script as `gputui` where pipx would, which is not on the PATH of a shell that ssh starts."""
    write(folder / ".local/bin/gputui", f"#!/bin/sh\n{script}").chmod(0o755)
