"""A test marked `rig` is run by a second pytest, inside that simulated machine."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import tomli

pytest.register_assert_rewrite("support")

# A run in the background or under nohup ignores these signals, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

RIGS = Path(__file__).parent / "rig"
INSIDE = "INSIDE_RIG"

if INSIDE not in os.environ:  # no test in a rig uses hypothesis, which is slow to import
    from hypothesis import HealthCheck, settings

    untimed = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}  # the machine may be busy
    settings.register_profile("seeded", derandomize=True, database=None, max_examples=200, **untimed)
    settings.load_profile("seeded")


def pytest_configure(config):
    """Share one kernel cache among all rigs of a run, since compiling takes longer than most tests do."""
    if "POCL_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="rig-kernels-", ignore_cleanup_errors=True)
        config.add_cleanup(cache.cleanup)
        os.chmod(cache.name, 0o755)  # PoCL lists no device for a user who cannot enter it
        os.environ["POCL_CACHE_DIR"] = cache.name


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not (mark := pyfuncitem.get_closest_marker("rig")) or INSIDE in os.environ:
        return None
    text = mark.args[0] if "\n" in mark.args[0] else (RIGS / "rigs" / f"{mark.args[0]}.toml").read_text()
    if tomli.loads(text).get("user") and os.geteuid():
        pytest.skip("only root can become another user")
    if "capture =" in text and "GPUTUI_CAPTURES" not in os.environ:
        pytest.skip("GPUTUI_CAPTURES does not name a folder of real cards' snapshots")
    file = pyfuncitem.funcargs["private_home"] / "rig.toml"
    file.write_text(text)
    inner = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp=/dev/shm/tests"]
    env = os.environ | {INSIDE: "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, RIGS / "rig", file, "--", *inner, pyfuncitem.nodeid]
    done = subprocess.run(command, cwd=RIGS.parents[1], env=env, capture_output=True, text=True, timeout=900)
    if done.returncode or "1 passed" not in done.stdout:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    return True


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """Keep the developer's own settings, masks, faults and GPU variables out of the tests."""
    if INSIDE not in os.environ:
        for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
            monkeypatch.setenv(name, str(tmp_path / name))
        monkeypatch.setattr("gputui.store.shared.places", lambda name: [tmp_path / "shared" / name])
        prefixes = ("GPUTUI_", "CUDA_", "ROCR_", "HIP_", "GPU_DEVICE", "ZE_", "RUSTICL_", "OCL_ICD")
        for name in [name for name in os.environ if name.startswith(prefixes) and name != "GPUTUI_CAPTURES"]:
            monkeypatch.delenv(name)
    return tmp_path


@pytest.fixture
def here(monkeypatch):
    """Change to a working folder that every user can write in."""
    folder = Path("/dev/shm/work")
    if os.path.exists("/sys/rig"):  # pytest also sets this fixture up in the outer run, outside the rig
        folder.mkdir()
        folder.chmod(0o777)
        monkeypatch.chdir(folder)
    return folder
