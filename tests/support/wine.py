"""A Windows machine under Wine: conda-forge's Python, a virtual environment, and Intel's OpenCL driver for the CPU.

It needs Wine's preloader. Without it, one start in a few thousand fails: its heap takes an address that Windows needs.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import tomli
from packaging.requirements import Requirement

from support import ROOT, eventually, write

HOME = ROOT / ".tools/wine"
DRIVE = HOME / "prefix/drive_c"
PACKAGES = DRIVE / "venv/Lib/site-packages"
PYTHON, VERSION = r"C:\venv\Scripts\python.exe", "3.12"
GPUTUI = (PYTHON, "-m", "gputui")
TIMEOUT_S = 180
WINE = {
    "WINEPREFIX": str(HOME / "prefix"),
    "WINEDEBUG": "-all",
    # Wine's own OpenCL loader would forward to the host's, and its C library lacks functions that numpy calls.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;opencl,ucrtbase=n,b",
    "WINEPATH": r"C:\python;C:\python\Library\bin;C:\opencl\Library\bin",
    "LANG": "C.UTF-8",
    "DISPLAY": "",
    "PYTHONDONTWRITEBYTECODE": "",  # or each process would compile all that it imports
    "PYTHONUNBUFFERED": "",
}
# No GPU driver runs under Wine. This code makes the CPU appear as an Intel GPU that only OpenCL lists.
SITE_CUSTOMIZE = """
import os
if os.environ.get("CPU_AS_GPU"):
    from gputui.sources.opencl import raw
    raw.TYPE_CPU, raw.TYPE_GPU = raw.TYPE_GPU, raw.TYPE_CPU
"""


def _call(*command):
    """Run a command with pipes as its streams, since Windows Python does not start with host files as streams."""
    done = subprocess.run(command, env=os.environ | WINE, input="", capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"


def switch_on():
    """Start Wine's server and services. They keep running, so they must not inherit a pipe that is read to its end."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    for command in (["wineserver", "--persistent"], ["wine", "winecfg", "-v", "win10"]):
        subprocess.run(command, env=os.environ | WINE, timeout=TIMEOUT_S, check=True, **quiet)


def switch_off():
    """End every process of this Wine prefix, and no other."""
    for flag in ("--kill", "--wait"):
        subprocess.run(["wineserver", flag], env=os.environ | WINE, timeout=TIMEOUT_S)


def _pip_install(folder, *words):
    target = ["--target", folder, "--platform=win_amd64", f"--python-version={VERSION}", "--only-binary=:all:"]
    _call(sys.executable, "-m", "pip", "install", "--upgrade", "--no-compile", *target, *words)


def _for_windows(dependencies):
    """Leave out what Windows does not need. pip would judge each marker by the system that it runs on."""
    markers = {text: Requirement(text).marker for text in dependencies}
    return [text for text, marker in markers.items() if not marker or marker.evaluate({"sys_platform": "win32"})]


def _build(dependencies):
    assert shutil.which("micromamba"), "micromamba is needed, to fetch Windows Python from conda-forge"
    channel = ["--override-channels", "--channel=conda-forge", "--platform=win-64"]
    _call("micromamba", "create", "--yes", "--always-copy", "--prefix", DRIVE / "python", *channel, f"python={VERSION}")
    (DRIVE / "python/DLLs/_wmi.pyd").unlink()  # it calls a function that Wine lacks, and Python does without it
    _call("wine", r"C:\python\python.exe", "-m", "venv", "--without-pip", r"C:\venv")
    _pip_install(PACKAGES, *_for_windows(dependencies))
    _pip_install(DRIVE / "opencl", "intel-opencl-rt")
    shutil.copy(DRIVE / "opencl/Library/bin/OpenCL.dll", DRIVE / "windows/system32/opencl.dll")
    driver = ["/v", r"C:\opencl\Library\bin\intelocl64.dll", "/t", "REG_DWORD", "/d", "0"]
    _call("wine", "reg", "add", r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors", "/f", *driver)
    (HOME / "prefix/dosdevices/z:").unlink()  # or gputui would find the host's /sys and /proc


@contextmanager
def machine():
    """Run the Wine machine during the block. It is built once, and gets the working tree's gputui each time."""
    dependencies = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    recipe, built = json.dumps([VERSION, dependencies]), HOME / "built"
    if HOME.exists():
        switch_off()  # after a run that was killed
    if not (is_built := built.exists() and built.read_text() == recipe):
        shutil.rmtree(HOME, ignore_errors=True)
        (HOME / "prefix").mkdir(parents=True)
    try:
        switch_on()
        if not is_built:
            _build(dependencies)
            built.write_text(recipe)
        _pip_install(PACKAGES, "--no-deps", ROOT)
        write(PACKAGES / "sitecustomize.py", SITE_CUSTOMIZE)
        yield
    finally:
        switch_off()


def _output_until_exit(process):
    """Read output until the process exits. Its pipes may stay open, as Wine gives stderr even to detached children."""
    read = {process.stdout: b"", process.stderr: b""}
    for pipe in read:
        os.set_blocking(pipe.fileno(), False)

    def has_ended():
        status = process.poll()
        for pipe in read:
            read[pipe] += pipe.buffer.read() or b""
        return status is not None

    eventually(has_ended, TIMEOUT_S)
    return [data.decode("cp1252").replace("\r\n", "\n") for data in read.values()]


class User:
    """A Windows user with a separate working folder and separate gputui folders."""

    def __init__(self, name):
        self.folder, self.windows_folder = DRIVE / "tests" / name, rf"C:\tests\{name}"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.state = self.folder / "gputui"
        deadlines = (f'{name} = "120s"' for name in ("probe", "driver_start", "worker_silence"))  # for a loaded machine
        write(self.state / "config.toml", "\n".join(["[timeouts]", *deadlines]))
        self.env = os.environ | WINE | {"WIN_PD_OVERRIDE_LOCAL_APPDATA": self.windows_folder}

    @contextmanager
    def start(self, *command, **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = ["wine", *map(str, command)]
        with subprocess.Popen(words, cwd=self.folder, env=self.env | env, encoding="cp1252", **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *command, status=0, **env):
        with self.start(*command, **env) as process:
            out, err = _output_until_exit(process)
        assert "Traceback" not in err, err
        assert status is None or process.returncode == status, f"status {process.returncode}: {out}{err}"
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def python(self, source, *words, **options):
        return self.run(PYTHON, "-c", source, *words, **options)

    def gputui(self, *words, **options):
        return self.run(*GPUTUI, *words, **options)

    def as_json(self, *words, **options):
        return json.loads(self.gputui(*words, "--json", **options).stdout)

    def stored(self, name):
        path = self.state / name
        return json.loads(path.read_text()) if path.exists() else {}
