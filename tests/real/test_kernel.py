"""gputui on a real Linux kernel, with real device nodes, udev, cgroups and systemd.

A boot takes a minute, so the tests share one guest, which boots four times. Each fixture builds on the previous one,
and the tests are listed in that order. Any test can also be run alone.
"""

import json
import os
import re

import pytest
from guest.qemu import CONSOLE, DRIVERLESS, DUAL_A, DUAL_B, FAR, SOLO, Guest
from support import ROOT, card

from gputui.masking import shells
from gputui.masking.plan import Choice

pytestmark = [
    pytest.mark.xdist_group("kernel"),
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can build the guest"),
]
CARDS = {DUAL_A, DUAL_B, SOLO, FAR}
CONFIG = """count_as_gpus = ["1af4"]
[timeouts]
first_reading = "5m"
driver_start = "5m"
probe = "5m"
worker_silence = "10m"
"""
# Prints the address behind each render node that opens.
LIST_OPENABLE = """for node in /dev/dri/renderD*; do
    if (: <>$node) 2>/dev/null; then basename $(realpath /sys/class/drm/${node##*/}/device); fi
done"""
WITH_CLOSED_POLICY = "systemd-run --quiet --wait --pipe -p User=alice -p DevicePolicy=closed"
LOG_IN = "ssh alice@localhost"


def rows(guest, under="", user=None):
    text = guest.sh(f"{under} gputui list --no-opencl --json", user=user).stdout
    return {row["id"]: row for row in json.loads(text)["devices"]}


def codes(row):
    return [problem["code"] for problem in row["problems"]]


def findings(guest, address, under="", user=None):
    """Return the doctor's findings for a card. OpenCL drivers are hidden: PoCL loads slowly here and lists no GPU."""
    text = guest.sh(
        f"{under} env OCL_ICD_VENDORS=/mnt gputui doctor -g {address} --json", user=user, status=None
    ).stdout
    return [finding for finding in json.loads(text)["findings"] if address in finding["devices"]]


def render_node(guest, address):
    return guest.sh(f"realpath -e /dev/dri/by-path/pci-{address}-render").stdout.strip()


def save_unit(guest, name, settings, script):
    guest.write(f"/usr/local/bin/{name}", script)
    guest.write(f"/etc/systemd/system/{name}.service.d/gpus.conf", settings)
    service = (
        f"Type=oneshot\nRemainAfterExit=yes\nExecStart=bash /usr/local/bin/{name}\nStandardOutput=file:/run/{name}"
    )
    guest.write(f"/etc/systemd/system/{name}.service", f"[Service]\n{service}\n[Install]\nWantedBy=multi-user.target")
    guest.sh(f"systemctl enable {name}")


def output_of_unit(guest, name):
    """Start the unit, or wait for it if the boot has started it, and return the words that it printed."""
    return guest.sh(f"systemctl start {name}; cat /run/{name}").stdout.split()


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("guest"))
    try:
        guest.boot()
        guest.write("/root/.config/gputui/config.toml", CONFIG)
        for user in ("alice", "bob"):
            guest.sh(f"mkdir -p .config/gputui; cat >.config/gputui/config.toml <<'END'\n{CONFIG}END", user=user)
        yield guest
    finally:
        guest.power_off()


def test_cards_are_listed_with_their_kind_bridges_and_numa_node(guest):
    found = rows(guest, user="alice")
    assert {id for id, row in found.items() if row["kind"] == "gpu" and row["health"] == "ok"} == CARDS
    assert found[CONSOLE]["kind"] == "console" and codes(found[DRIVERLESS]) == ["no-driver"]
    assert found[DUAL_A]["bridges"][:2] == found[SOLO]["bridges"][:2] and found[FAR]["numa_node"] == 1


def test_a_hard_mask_takes_the_real_nodes_away_and_leaves_ssh_working(guest):
    guest.write("/etc/ssh/ssh_config.d/site.conf", "Include /etc/ssh/deeper")
    guest.write("/etc/ssh/deeper", "Port 2222")
    try:
        guest.sh(f"gputui mask --hard {DUAL_A}", user="alice")
        assert set(guest.sh(f"gputui run -- bash -c '{LIST_OPENABLE}'", user="alice").stdout.split()) == CARDS - {
            DUAL_A
        }
        assert "port 2222" in guest.sh("gputui run -- ssh -G localhost", user="alice").stdout
    finally:
        guest.sh("rm /etc/ssh/ssh_config.d/site.conf /home/alice/.local/state/gputui/masks*")
    assert guest.sh(f"gputui run -g {SOLO} --isolate -- bash -c '{LIST_OPENABLE}'", user="alice").stdout.split() == [
        SOLO
    ]


RANKS = """import os, time
if not os.fork():
    open("rank.pid", "w").write(str(os.getpid()))
    time.sleep(9999)
os.wait()
"""
READ_STACK = """import sys
from gputui.sources.stacks import client, motion
pid = int(sys.argv[1])
with client.StackClient() as reader:
    stacks = reader.read(pid)
print(stacks.error or stacks.main[-1].line, client.has_returned(motion.MotionRequest(pid, pid, 0.1)))
"""


def test_under_yama_a_jobs_forked_rank_is_readable_by_its_owner_alone(guest):
    guest.sh("echo 1 > /proc/sys/kernel/yama/ptrace_scope")
    guest.write("/tmp/ranks.py", RANKS)
    guest.write("/tmp/read_stack.py", READ_STACK)

    def start(prefix):
        guest.sh(f"rm -f rank.pid; {prefix} python3 /tmp/ranks.py >/dev/null 2>&1 &", user="alice")
        guest.wait_until("test -s /home/alice/rank.pid")
        return int(guest.sh("cat /home/alice/rank.pid").stdout)

    def read(pid, user):
        return guest.sh(f"$(sed -n '1s/#!//p' $(which gputui)) /tmp/read_stack.py {pid}", user=user).stdout.split()

    own_start = start("setsid")
    try:
        assert read(own_start, "alice") == ["denied", "None"] and read(own_start, None) == ["4", "False"]
        in_job = start("GPUTUI_JOBS_ALLOW_LOGOUT_KILL=1 gputui run --detach --")
        assert read(in_job, "alice") == ["4", "False"] and read(in_job, "bob") == ["denied", "None"]
    finally:
        guest.sh(f"kill {own_start}; gputui jobs stop all; gputui jobs remove all", user="alice")


HOLD_THREADS = """import sys
import psutil
from gputui.pause import holding
from gputui.process import pauses
from gputui.process.identity import ProcessId
rank = psutil.Process(int(sys.argv[1]))
supervisor = next((ProcessId.of(one.pid) for one in rank.parents() if one.name() == "gputui-job"), None)
member, free_thread = ProcessId.of(rank.pid), rank.threads()[-1].id
record = pauses.Pause("a" * 16, 1.0, 1.0, "", (member,), checkpointed=member, driver_thread=free_thread)
try:
    record = holding.hold(record._replace(supervisor=supervisor))
    print(rank.status(), psutil.Process(free_thread).status())
    holding.release(record)
except holding.CannotHoldError:
    print("denied")
pauses.remove(record)
print(rank.status() in ("stopped", "tracing-stop"))
"""


def test_under_yama_only_a_supervisor_can_hold_threads_for_a_pause(guest):
    guest.sh("echo 1 > /proc/sys/kernel/yama/ptrace_scope")
    guest.write("/tmp/hold_threads.py", HOLD_THREADS)
    guest.write(
        "/tmp/threads.py",
        "import os, threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()\n"
        "print(os.getpid(), file=open('threads.pid', 'w'), flush=True)\n",
    )

    def hold(prefix):
        guest.sh(f"rm -f threads.pid; {prefix} sh -c 'python3 /tmp/threads.py; true' >/dev/null 2>&1 &", user="alice")
        guest.wait_until("test -s /home/alice/threads.pid")
        script = "$(sed -n '1s/#!//p' $(which gputui)) /tmp/hold_threads.py $(cat threads.pid); kill $(cat threads.pid)"
        return guest.sh(script, user="alice").stdout.split()

    assert hold("setsid") == ["denied", "False"]
    assert hold("GPUTUI_JOBS_ALLOW_LOGOUT_KILL=1 gputui run --detach --") == ["tracing-stop", "sleeping", "False"]
    guest.sh("gputui jobs wait; gputui jobs remove all", user="alice")


@pytest.mark.parametrize(
    ("user", "words"), [("root", "out of RAM: the kernel killed"), ("alice", "probably out of RAM")]
)
def test_a_job_that_the_kernel_kills_for_ram_is_told_from_one_that_is_only_killed(guest, user, words):
    limited = "echo $$ > /sys/fs/cgroup/small/cgroup.procs"
    guest.sh(
        "mkdir -p /sys/fs/cgroup/small; echo 300M > /sys/fs/cgroup/small/memory.max; sysctl kernel.dmesg_restrict=1"
    )
    script = """export GPUTUI_JOBS_ALLOW_LOGOUT_KILL=1
        gputui jobs wait $(gputui run --detach -- python3 -c 'b"x" * 2**29') >&2
        gputui jobs wait $(gputui run --detach -- sh -c 'kill -9 $$') >&2
        gputui jobs --json; gputui jobs remove all >&2"""
    guest.write("/tmp/deaths.sh", script)
    listed = guest.sh(
        f"{limited}; exec runuser -u {user} -- env -C / HOME=$(eval echo ~{user}) sh /tmp/deaths.sh"
    ).stdout
    for_ram, only_killed = (job["reason"] for job in json.loads(listed)["jobs"])
    assert for_ram["code"] == "host-out-of-memory" and for_ram["message"].startswith(words)
    assert only_killed == {"code": "signal", "message": "killed by SIGKILL"}


def test_doctor_advises_a_user_outside_the_render_group_to_join_it(guest):
    assert any(re.search("usermod.*render", finding["fix"]) for finding in findings(guest, SOLO, user="bob"))


def test_a_card_denied_by_a_device_cgroup_is_withheld_not_faulty(guest):
    node = render_node(guest, SOLO)
    allowed = f"{WITH_CLOSED_POLICY} -p 'DeviceAllow={render_node(guest, FAR)} rw'"
    guest.sh(f"chown root:root {node}; chmod 666 {node}")
    try:
        found, reported = rows(guest, allowed), findings(guest, SOLO, allowed)
    finally:
        guest.sh(f"chown root:render {node}; chmod 660 {node}")
    assert {id for id in CARDS if found[id]["availability"] == "withheld"} == CARDS - {FAR}
    assert all(problem["severity"] == "note" for problem in found[SOLO]["problems"])
    assert {finding["severity"] for finding in reported} == {"note"}
    assert "cgroup" in str(reported) and "chmod" not in str(reported)


def test_a_units_device_rules_apply_to_nvidia_nodes_that_it_creates(guest):
    """No driver has these numbers here, so a node that is allowed gives ENXIO, and one that is denied EPERM."""
    cards = [card(minor, driver="nvidia", nodes=(f"/dev/nvidia{minor}",)) for minor in (0, 1)]
    settings = shells.settings_text(Choice(cards[1:], cards), "systemd", {}, isolate=True)
    script = "for n in 0 1 255; do (mknod /dev/n$n c 195 $n && : </dev/n$n) 2>&1 | grep -o 'permitted\\|address'; done"
    save_unit(guest, "nvidia", settings, script)
    assert output_of_unit(guest, "nvidia") == ["permitted", "address", "address"]


def log_out_after(guest, command):
    """Run a command over SSH, and wait until logind has ended the session and every process left in it."""
    done = guest.sh(f"{LOG_IN} '{command}; echo $XDG_SESSION_ID'")
    session = done.stdout.split()[-1]
    guest.wait_until(f"[ ! -e /sys/fs/cgroup/user.slice/user-$(id -u alice).slice/session-{session}.scope ]")
    return done


def job_states(guest):
    return [job["state"] for job in json.loads(guest.sh("gputui jobs --json", user="alice").stdout)["jobs"]]


def test_a_job_that_a_logout_would_kill_is_refused_unless_that_is_allowed(guest):
    command, before = "gputui run --detach -- sleep infinity", job_states(guest)
    assert "enable-linger alice" in log_out_after(guest, command).stderr and job_states(guest) == before
    assert "warning" in log_out_after(guest, f"GPUTUI_JOBS_ALLOW_LOGOUT_KILL=1 {command}").stderr
    assert job_states(guest)[-1] == "vanished"


@pytest.fixture
def lingering(guest):
    guest.sh("loginctl enable-linger alice; systemctl start user@$(id -u alice)")
    yield
    guest.sh("loginctl disable-linger alice; systemctl stop user@$(id -u alice)")


def test_detached_work_outlives_a_logout(guest, lingering):
    stress = "gputui stress -g cpu --force --detach --duration 1h --tests memory"
    assert "log out" not in log_out_after(guest, f"gputui run --detach -- sleep infinity && {stress}").stderr
    assert job_states(guest)[-1] == "running"
    assert "stopped the test" in guest.sh("gputui stress --stop", user="alice").stderr


def test_work_in_a_service_keeps_that_services_limits(guest, lingering):
    service = "systemd-run -u batch -p User=alice -p RemainAfterExit=yes -E XDG_RUNTIME_DIR=/run/user/$(id -u alice)"
    guest.sh(f"{service} gputui run --detach -- sleep 86399")
    try:
        guest.wait_until("pgrep -fx 'sleep 86399'")
        assert "batch.service" in guest.sh("cat /proc/$(pgrep -fx 'sleep 86399')/cgroup").stdout
    finally:
        guest.sh("systemctl stop batch")


def test_watch_reports_pcie_errors_and_an_unplugged_card(guest):
    def last_row(address, test):
        guest.wait_until(f"tail -n 1 /run/watched | grep -q '{test}'")
        snapshot = json.loads(guest.sh("grep '}$' /run/watched | tail -n 1").stdout)
        return next(row for row in snapshot["devices"] if row["id"] == address)

    watch = "env GPUTUI_COUNT_AS_GPUS=1af4,1234 gputui watch --json --no-opencl --interval 2"
    guest.sh(f"systemd-run --quiet -u watch -p User=alice -p StandardOutput=file:/run/watched {watch}")
    try:
        assert last_row(FAR, FAR)["errors"]["pcie_uncorrectable"] == 0
        assert "OK" in guest.monitor("pcie_aer_inject_error far 0x4000")
        assert codes(last_row(FAR, "link-errors")) == ["link-errors"]
        guest.wait_until("grep -q '1 more uncorrectable' /run/watched")

        guest.monitor("device_add secondary-vga,id=plug,bus=spare")  # virtio-gpu cannot be plugged in
        assert last_row("0000:06:00.0", "0000:06:00.0")["kind"] == "gpu"
        guest.monitor("device_del plug")
        assert last_row("0000:06:00.0", '"gone"')["state"] == "lost"
        guest.wait_until("""grep -q '"device":"0000:06:00.0","code":"lost"' /run/watched""")
    finally:
        guest.sh("systemctl stop watch")


def log_as_the_kernel(guest, line):
    guest.sh(f"echo '<3>{line}' > /dev/kmsg")


def test_a_fault_in_the_kernel_log_counts_for_a_user_who_may_not_read_that_log(guest):
    guest.sh("sysctl -q kernel.dmesg_restrict=1")
    log_as_the_kernel(guest, f"NVRM: Xid (PCI:{SOLO[:-2]}): 79, pid=7, name=secret, GPU has fallen off the bus.")
    log_as_the_kernel(guest, f"NVRM: Xid (PCI:{FAR[:-2]}): 31, pid=7, name=secret, MMU Fault")
    log_as_the_kernel(guest, f"amdgpu {DUAL_B}: amdgpu: GPU reset(1) failed")
    try:
        assert "xid" not in codes(rows(guest, user="alice")[SOLO])
        assert "xid" in codes(rows(guest)[SOLO])
        seen = rows(guest, user="alice")
        assert [seen[address]["health"] == "bad" for address in (SOLO, FAR, DUAL_B)] == [True, False, True]
        assert seen[SOLO]["problems"][0]["user"] == "root"
        guest.sh("! grep -r secret /var/tmp/gputui /run/lock/gputui")
    finally:
        guest.sh("gputui clear all", user="bob")
    assert all(row["health"] != "bad" for row in rows(guest).values())  # although the lines are still in the log
    log_as_the_kernel(guest, f"xe {SOLO}: [drm] GT0: reset done")
    assert "gpu-reset" in codes(rows(guest)[SOLO])
    guest.sh("gputui clear all")


def test_the_exporters_unit_reads_the_shared_fault_records(guest):
    unit = (ROOT / "contrib/gputui-export.service").read_text()
    once = re.sub(r"(?m)^ExecStart=.*", "ExecStart=/usr/bin/env gputui list --json --no-opencl", unit)
    settings = "Type=oneshot\nRestart=no\nStandardOutput=file:/run/exported\nEnvironment=GPUTUI_COUNT_AS_GPUS=1af4"
    guest.write("/etc/systemd/system/exporter.service", f"{once}\n[Service]\n{settings}")
    log_as_the_kernel(guest, f"NVRM: Xid (PCI:{SOLO[:-2]}): 48, pid=7, name=secret")
    try:
        rows(guest)
        guest.sh("rm -r /run/lock/gputui/faults")  # as a restart does
        listed = json.loads(guest.sh("systemctl start exporter; cat /run/exported").stdout)
        assert "xid" in codes(next(row for row in listed["devices"] if row["id"] == SOLO))
    finally:
        guest.sh("gputui clear all")


def assert_quarantine_reported(guest, code, text, *, is_masked=True):
    """Assert that `list`, `mask` and `doctor` all report the quarantine, and that none calls it a fault."""
    row = rows(guest, user="alice")[DUAL_A]
    assert code in codes(row) and all(problem["severity"] == "note" for problem in row["problems"])
    assert row["masked"] == is_masked
    assert text in guest.sh("gputui mask", user="alice").stdout
    reported = findings(guest, DUAL_A, user="alice")
    assert [finding["severity"] for finding in reported if text in finding["summary"]] == ["note"]
    assert not {"no-driver", "gpu-lost"} & {finding["code"] for finding in reported}


def has_driver(guest, address):
    return guest.sh(f"test -e /sys/bus/pci/devices/{address}/driver", status=None).returncode == 0


@pytest.fixture(scope="module")
def node_before_reboot(guest):
    """Save a unit for one card, quarantine another, and return the render node of the unit's card."""
    save_unit(guest, "saved", guest.sh(f"gputui env -g {DUAL_B} --shell systemd --isolate").stdout, LIST_OPENABLE)
    guest.sh(f"gputui quarantine {DUAL_A} --apply")
    return render_node(guest, DUAL_B)


def test_an_isolated_unit_opens_only_its_card(guest, node_before_reboot):
    assert output_of_unit(guest, "saved") == [DUAL_B]


def test_a_new_quarantine_is_pending_until_the_next_boot(guest, node_before_reboot):
    assert has_driver(guest, DUAL_A)
    assert_quarantine_reported(guest, "quarantine-pending", "not in force until")


@pytest.fixture(scope="module")
def in_force(guest, node_before_reboot):
    guest.rebuild_initramfs()
    guest.boot()


def test_a_quarantine_keeps_the_driver_off_only_one_gpu_of_a_dual_card(guest, in_force):
    assert not has_driver(guest, DUAL_A) and set(guest.sh(LIST_OPENABLE, user="alice").stdout.split()) == CARDS - {
        DUAL_A
    }
    assert_quarantine_reported(guest, "quarantined", "is in force")


def test_a_saved_unit_keeps_its_card_when_the_nodes_are_renumbered(guest, node_before_reboot, in_force):
    assert render_node(guest, DUAL_B) != node_before_reboot
    assert output_of_unit(guest, "saved") == [DUAL_B]


@pytest.fixture(scope="module")
def switched_off(guest, in_force):
    guest.boot("gputui.quarantine=off")


def test_a_kernel_argument_lifts_a_quarantine_for_one_boot(guest, switched_off):
    assert_quarantine_reported(guest, "quarantine-off", "off for this boot", is_masked=False)
    assert guest.sh(f"gputui run -g {DUAL_A} --isolate -- bash -c '{LIST_OPENABLE}'", user="alice").stdout.split() == [
        DUAL_A
    ]


@pytest.fixture(scope="module")
def undone(guest, switched_off):
    guest.sh(f"gputui quarantine {DUAL_A} --undo")
    guest.boot()


def test_an_undone_quarantine_persists_until_the_initramfs_is_rebuilt(guest, undone):
    assert not has_driver(guest, DUAL_A) and not guest.sh("find /etc -name '*gputui-quarantine*'").stdout
    assert_quarantine_reported(guest, "quarantine-undone", "is undone")
