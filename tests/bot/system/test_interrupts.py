"""However the bot ends, it leaves no process and no half-written build."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "gone"


def ended(pids):
    return all(state(pid) in ("gone", "Z") for pid in pids)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_while_measuring(toy_repository, tmp_path, number):
    record = tmp_path / "pids"
    record.touch()
    options = [word for role in ("base", "head") for word in (f"--{role}-option", f"pids={record}")]
    with toy_repository.start(
        "compare", *options, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as bot:
        wait_until(lambda: len(record.read_text().split()) >= 4)
        wait_until(lambda: "T" in map(state, record.read_text().split()[1::2]))  # the idle side's child is stopped too
        bot.send_signal(number)
        _, stderr = bot.communicate()

    assert bot.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in stderr
    wait_until(lambda: ended(record.read_text().split()))
    wait_until(lambda: not list(Path(toy_repository.environment["XDG_CACHE_HOME"]).glob("perfbot/workers/*")))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_while_building(toy_repository, tmp_path, number):
    record = tmp_path / "build"
    record.touch()
    toy_repository.configure(build=f"sleep 600 & echo $VIRTUAL_ENV $$ $! > {record}; wait")
    with toy_repository.start("compare") as bot:
        wait_until(record.read_text)
        bot.send_signal(number)
        bot.communicate()

    environment, *pids = record.read_text().split()
    wait_until(lambda: ended(pids) and not Path(environment).parent.exists())
    cache = Path(toy_repository.environment["XDG_CACHE_HOME"])
    assert not any(
        environment.removesuffix("/env") in path.read_text() for path in cache.glob("perfbot/builds/*/*.json")
    )


def test_before_the_janitor_hears_of_a_command(tmp_path):
    bot = """
import os, signal
from pathlib import Path
from bot.system import janitor, processes

def die(pid):
    print(pid, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

janitor.watch_group = die
processes.ProcessGroup(["touch", "started"], cwd=Path.cwd(), environment=os.environ)
"""
    pid = subprocess.run([sys.executable, "-c", bot], cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout.strip()
    wait_until(lambda: ended([int(pid)]))
    assert not (tmp_path / "started").exists()
