"""Real programs under the real supervisor."""

import os
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest

from fleet.records.series import Rates
from fleet.records.steps import StartSignal, Window
from fleet.workers.command import load as load_module
from fleet.workers.command.load import CommandLoad
from fleet.workers.messages import Finished
from tests.workers.tasks import task_of

# It leaves its session and its parent, and then only SIGKILL ends it.
DAEMON = """(setsid sh -c 'trap "" TERM; echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 300' &)
until [ -e pid ]; do sleep 0.02; done
"""
MEEK_DAEMON = DAEMON.replace('trap "" TERM; ', "")


@pytest.fixture
def start(tmp_path):
    def start(words, keep_running=lambda: True, seconds=60, windows=None, **keys):
        words = ["sh", "-c", words] if isinstance(words, str) else words
        params = {"run": shlex.join(words), "directory": str(tmp_path)} | keys
        load = CommandLoad(task_of("command", params, seconds=seconds, windows=windows, uuid="GPU-7"))
        wait_for(load.ready)
        return load.measure(StartSignal(at=time.monotonic(), origin=0.0), keep_running)

    return start


def result(messages):
    return next(message.results[0] for message in messages if isinstance(message, Finished))


def wait_for(reached, meanwhile=lambda: time.sleep(0.02)):
    deadline = time.monotonic() + 60
    while not reached():
        assert time.monotonic() < deadline
        meanwhile()


def is_gone(folder):
    try:
        return psutil.Process(int((folder / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_program_gets_its_gpu_its_directory_and_its_words_as_they_are(start, tmp_path):
    script = 'echo "$CUDA_VISIBLE_DEVICES $FLEET_GPU_INDEX $(pwd -P)"; printf "[%s]" "$@"; cat; echo'
    row = result(start(["sh", "-c", script, "sh", "$HOME; *", "", "a 'b'"]))
    assert row.output.split("\n") == [f"GPU-7 0 {tmp_path.resolve()}", "[$HOME; *][][a 'b']"]
    assert (row.status, row.unit, row.better, row.value) == (
        "ok",
        "s",
        None,
        pytest.approx(row.end - row.start),
    )


def test_its_rate_is_passed_on_while_it_runs_and_its_checksum_at_its_end(start):
    script = "echo rate 1,234.5 >&2; sleep 0.6; echo sum ab"
    messages = list(start(script, value=r"rate (\S+)", unit="tokens/s", checksum=r"sum (\w+)"))
    row = result(messages)
    assert [one.value.tolist() for one in messages if isinstance(one, Rates)] == [[1234.5]]
    assert (row.value, row.unit, row.better, row.checksum) == (1234.5, "tokens/s", "higher", "ab")


@pytest.mark.parametrize(
    ("words", "keys", "reason"),
    [
        ("echo sum 1; exit 3", {"checksum": "sum (.)"}, "exited with status 3"),
        ("kill -KILL 0", {}, "ended by signal 9"),
        ("echo sum 1; sleep 300", {"seconds": 0.2, "checksum": "sum (.)"}, "did not end within 0.2 s"),
        (["no-such-program"], {}, "'no-such-program' could not be started: it, or the interpreter"),
        (["true"], {"directory": "/no/such"}, "the directory /no/such cannot be entered on this node"),
        ("echo rate 5", {"value": "rate (.)", "checksum": "sum (.)"}, "matches the pattern of 'checksum'"),
        ("echo rate 5; echo rate nan", {"value": "rate (.+)"}, "printed 'nan' as its last rate"),
    ],
)
def test_a_failure_says_why_and_keeps_no_figure(start, words, keys, reason):
    row = result(start(words, **keys))
    assert (row.status, row.trouble, row.value, row.checksum) == ("error", "command-failed", None, None)
    assert reason in row.reason


def test_a_daemon_that_ignores_sigterm_ends_with_the_program(start, tmp_path):
    assert result(start(DAEMON)).status == "ok"
    assert is_gone(tmp_path)


def test_a_stopped_program_proves_nothing_and_keeps_its_output(start, tmp_path):
    row = result(start(f"echo began; {MEEK_DAEMON} sleep 300", lambda: not (tmp_path / "pid").exists()))
    assert (row.status, row.trouble, row.output.split()[0]) == ("skipped", "stopped", "began")
    assert is_gone(tmp_path)


def test_the_program_ends_when_a_frozen_workers_lease_does(start, tmp_path, monkeypatch):
    monkeypatch.setattr(load_module, "LEASE_S", 1.5)
    messages = start(f"{MEEK_DAEMON} sleep 300")
    wait_for((tmp_path / "pid").exists, lambda: next(messages))
    wait_for(lambda: is_gone(tmp_path))
    assert result(messages).trouble == "stopped"


@pytest.mark.parametrize("victim", ["the worker's child", "the program's parent"])
def test_the_program_ends_when_either_half_of_its_supervisor_is_killed(start, tmp_path, victim):
    messages = start(f"echo $PPID > parent; {MEEK_DAEMON} sleep 300")
    wait_for((tmp_path / "pid").exists, lambda: next(messages))
    parent = psutil.Process(int((tmp_path / "parent").read_text()))
    os.kill(parent.pid if victim == "the program's parent" else parent.ppid(), signal.SIGKILL)
    assert result(messages).status != "ok"
    assert is_gone(tmp_path)


def test_the_program_ends_when_its_worker_is_killed(tmp_path):
    params = {"run": shlex.join(["sh", "-c", f"{MEEK_DAEMON} sleep 300"]), "directory": str(tmp_path)}
    worker = f"""if True:
        import time
        from fleet.records.steps import StartSignal, Task, Window
        from fleet.workers.command.load import CommandLoad
        task = Task(step="", attempt=1, node="", index=0, uuid="", workload="command", params={params!r},
                    schedule="", windows=(Window(0, 300),))
        list(CommandLoad(task).measure(StartSignal(at=time.monotonic(), origin=0), lambda: True))"""
    with subprocess.Popen([sys.executable, "-c", worker]) as process:
        try:
            wait_for((tmp_path / "pid").exists)
        finally:
            process.kill()
    wait_for(lambda: is_gone(tmp_path))


def test_a_program_waits_for_its_first_window_and_is_paused_between_two(start, tmp_path):
    script = "echo $$ > pid.tmp; mv pid.tmp pid; until [ -e go ]; do sleep 0.05; done; echo rate 5"
    messages = start(script, windows=(Window(0.2, 1.2), Window(2.2, 60)), value="rate (.)")
    wait_for((tmp_path / "pid").exists, lambda: next(messages))
    program = psutil.Process(int((tmp_path / "pid").read_text()))
    wait_for(lambda: program.status() == psutil.STATUS_STOPPED, lambda: next(messages))
    (tmp_path / "go").touch()
    row = result(messages)
    assert (row.status, row.value, row.better) == ("ok", 5, None)
    assert row.start >= 0.2 and row.end >= 2.2
