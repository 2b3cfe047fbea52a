"""A line of a batch means what it means in a terminal, or is refused with its number."""

import os
import select
import subprocess

import pytest
from support import write

from gputui.base.errors import GputuiError
from gputui.jobs import batch, differences
from gputui.jobs.state import Command
from gputui.launch import buffering
from gputui.monitor import alert_command
from gputui.system import SYSTEM


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    write("sub/settings.sh", "export WORD=sourced")
    write("override.sh", "export CUDA_VISIBLE_DEVICES=0")


def read(content):
    return batch.read(str(write("sweep.txt", content)))


def run(content):
    (command,) = read(content)
    done = subprocess.run(command.arguments, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60)
    return done.returncode, done.stdout.strip()


@pytest.mark.parametrize(
    ("line", "status", "output"),
    [
        ("SEED=1 printenv SEED", 0, "1"),
        ("cd sub && ls", 0, "settings.sh"),
        (". sub/settings.sh && printenv WORD", 0, "sourced"),
        ("source ~/sub/settings.sh; echo $WORD > out; cat out", 0, "sourced"),
        ("echo a \\\n   b \\  \n c", 0, "a b c"),
        ("true &&\n\n  # why\n  echo a |\n  cat", 0, "a"),
        ("echo seed{1,2} 'a  b' c#d  # it's a comment &&", 0, "seed1 seed2 a  b c#d"),
        ("sh -c 'echo a; exit 3' 2>&1 | tee log", 3, "a"),
        ("yes | head -1", 0, "y"),
        ("sh -c 'sleep 0.2; exit 4' > /dev/null 2>&1 &  # in the background", 4, ""),
        ("sh -c 'exit 5' & sleep 0.2 &", 5, ""),
        ("for status in 0 6 0; do (exit $status) & done", 6, ""),
        ("nohup sh -c 'sleep 0.2; exit 3' & echo $! > pid", 3, ""),
        ("sh -c 'sleep 0.2; exit 3' & disown", 3, ""),
        ("sh -c 'exit 3' & true & wait; echo wait", 3, "wait"),
        ("sleep 600 & echo served; kill $!; wait", 0, "served"),
        ("sleep 600 > /dev/null 2>&1 & printenv CUDA_VISIBLE_DEVICES; kill $!", 0, "3"),
        ("(cd sub; ls) && echo $((1 << 2))", 0, "settings.sh\n4"),
        ("greet() { echo hello; }; greet", 0, "hello"),
        ("no-such-program 2> /dev/null || echo fallback", 0, "fallback"),
        ("echo a\xa0b 'c\xa0“d”'\xa0# note", 0, "a b c\xa0“d”"),
        ("\ufeff# a sweep\r\n\r\n  echo ü\r\n".encode(), 0, "ü"),
        ("echo CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES  # not CUDA_VISIBLE_DEVICES=0", 0, "CUDA_VISIBLE_DEVICES=3"),
        ("CUDA_DEVICE_ORDER=PCI_BUS_ID env -u LANG printenv CUDA_VISIBLE_DEVICES", 0, "3"),
        (". sub/settings.sh && CUDA_VISIBLE_DEVICES= printenv CUDA_VISIBLE_DEVICES", 0, ""),
        ("source override.sh; printenv CUDA_VISIBLE_DEVICES", 0, "3"),
    ],
)
def test_a_line_does_what_it_does_in_a_terminal(line, status, output):
    assert run(line) == (status, output)


def test_conda_activate_works_without_a_start_up_file(monkeypatch):
    write("conda", "#!/bin/sh\necho 'conda() { export ACTIVE=$2; }'").chmod(0o755)
    monkeypatch.setenv("CONDA_EXE", os.path.abspath("conda"))
    assert run("conda activate torch && printenv ACTIVE") == (0, "torch")


def test_without_bash_a_line_runs_in_sh(monkeypatch):
    monkeypatch.setattr(SYSTEM, "find_program", lambda _: None)
    assert run("SEED=1 printenv SEED | cat") == (0, "1")
    with pytest.raises(GputuiError, match=r"line 2: [Ss]yntax"):
        read("true\necho 'open")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("echo 'open", "syntax error"),
        ("echo $(date", "syntax error"),
        ("echo a)", "syntax error"),
        ("touch ran; }; touch ran; {", "syntax error"),
        ("for lr in 1 2; do", "make the loop print the commands"),
        ("true &&", "syntax error"),
        ("echo a \\", "no line follows"),
        ("SEED=1 no-such-program", "cannot run 'no-such-program'"),
        ("./override.sh", "not executable"),
        ("(sleep 1 &)", "the job cannot wait for"),
        ("echo a \\\n # b \\\n c", "a comment follows"),
        ("cat << END", "here-document"),
        ("echo --name “second try”", "curly quote"),
        ("echo –lr 1", "long dash"),
        ("echo " + "日" * 60_000, "131,072 bytes"),
        *((line, "runs no program") for line in ("export X=1", "cd sub", "wait", "X=1", "set -e", "conda activate a")),
        ("cd sub && source settings.sh", "runs no program"),
        ("CUDA_VISIBLE_DEVICES=0 true", "sets CUDA_VISIBLE_DEVICES"),
        ("env CUDA_VISIBLE_DEVICES=0 true", "sets CUDA_VISIBLE_DEVICES"),
        ("export HIP_VISIBLE_DEVICES=$((1 % 2)) && true", "sets HIP_VISIBLE_DEVICES"),
        ("CUDA_VISIBLE_DEVICES+=,0 true", "sets CUDA_VISIBLE_DEVICES"),
        ("CUDA_VISIBLE_DEVICES=$(echo 0) true", "sets CUDA_VISIBLE_DEVICES"),
        ('CUDA_VISIBLE_DEVICES=" 0" true', "sets CUDA_VISIBLE_DEVICES"),
        ("CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES,0 true", "sets CUDA_VISIBLE_DEVICES"),
        ("sh -c 'ROCR_VISIBLE_DEVICES=1 true'", "sets ROCR_VISIBLE_DEVICES"),
        ("CUDA_DEVICE_ORDER=FASTEST_FIRST true", "sets CUDA_DEVICE_ORDER"),
        ("""python3 -c "import os; os.environ['CUDA_VISIBLE_DEVICES'] = '0'" """, "sets CUDA_VISIBLE_DEVICES"),
        ("unset LANG CUDA_VISIBLE_DEVICES; true", "changes CUDA_VISIBLE_DEVICES"),
        ("env -u ZE_AFFINITY_MASK true", "changes ZE_AFFINITY_MASK"),
        ("env -i true", "clears the environment"),
    ],
    ids=lambda value: value[:40],
)
def test_a_line_that_would_not_do_what_it_seems_to_is_named_and_never_run(line, message):
    with pytest.raises(GputuiError, match=f"(?s)errors:\n  line 3: .*{message}"):
        read(f"touch ran\n\n{line}")
    assert not os.path.exists("ran")


def test_errors_on_later_lines_are_reported_too():
    with pytest.raises(GputuiError, match=r"(?s)line 1: .*line 3: .*line 5: .*and 2 more"):
        read("echo $(a\ntrue\necho `b\ntrue\n" + "echo (\n" * 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("true\n".encode("utf-16"), "(?s)line 1: the line is not UTF-8.*Save the file as UTF-8"),
        (b"# nothing\n", "no commands"),
        (b"true\n" * 10**6, "more than 50,000"),
        (b"#" * (batch.MAX_FILE_BYTES + 1), "larger than"),
    ],
    ids=["utf-16", "empty", "many", "huge"],
)
def test_an_invalid_batch_file_is_refused(content, message):
    with pytest.raises(GputuiError, match=message):
        read(content)


TRAIN = "python train.py --config configs/large.yaml"


@pytest.mark.parametrize(
    ("lines", "shown"),
    [
        ([f"{TRAIN} --lr 0.1", f"{TRAIN} --lr 0.2"], ["… --lr 0.1", "… --lr 0.2"]),
        ([f"SEED={n} {TRAIN} | tee {n}.log" for n in (1, 2)], ["SEED=1 … 1.log", "SEED=2 … 2.log"]),
        ([f"{TRAIN} --a 1 --b 2", f"{TRAIN} --a 2 --b 1"], ["… --a 1 --b 2", "… --a 2 --b 1"]),
        ([f"{TRAIN} 1", f"{TRAIN} 2", "./evaluate"], ["… 1", "… 2", None]),
        ([TRAIN, f"{TRAIN} --amp"], [None, "… --amp"]),
        ([TRAIN, TRAIN], [None, None]),
        (["python3 train.py 1", "python3 train.py 2"], [None, None]),
        (["sleep 40", "sleep 41"], [None, None]),
    ],
)
def test_similar_commands_are_shortened_to_the_part_that_differs(lines, shown):
    commands = differences.with_differences([Command((), line) for line in lines])
    assert [command.difference for command in commands] == shown


def test_a_c_program_before_a_pipe_writes_each_line_at_once():
    pipe = subprocess.PIPE
    with subprocess.Popen(["cut", "-c1-"], stdin=pipe, stdout=pipe, env=buffering.unbuffered(os.environ)) as process:
        process.stdin.write(b"epoch 1\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0] and process.stdout.readline() == b"epoch 1\n"


@pytest.mark.parametrize("command", ["no-such-program a", "echo 'open", ("no-such-program",), "~/missing"])
def test_an_alert_command_that_cannot_work_is_refused(command):
    with pytest.raises(GputuiError, match="the alert command cannot work"):
        alert_command.check(command)
