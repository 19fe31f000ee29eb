"""Full disks and kills, for what the history, the dashboard, `init` and the service store. It mounts a tmpfs, so:

unshare --map-root-user --mount .venv/bin/pytest tests/acceptance/robustness/disks_and_kills.py -q -s -p tests.conftest
"""

import contextlib
import random
import shutil
import subprocess
import sys
import time

import pytest

from bot.core.errors import DISK_FULL
from bot.nightly.storage import Folder
from tests.bot.github.project import ANOTHER, HARMLESS, PIN
from tests.bot.nightly.simulated import World
from tests.bot.service.harness import STAND_IN, toy_installation, wait_for
from tests.conftest import PROJECT, Repository

KILLS = 20
WRITERS = {
    "history": "history.append(run.model_copy(update={'recorded': datetime.now(UTC)}))",
    "dashboard": "write_site(history, Path('../site'))",
    "init": f"list(install(Path.cwd(), {PIN!r}, backend='b', build='true'))",
}
# Each child writes until it is killed, two at a time. They are forked, as importing would take most of the time.
KILLER = """
import os, random, time
from datetime import UTC, datetime
from pathlib import Path
from bot.actions.init import install
from bot.nightly.dashboard.site import write_site
from bot.nightly.storage import Folder
history = Folder(Path('../history'))
run = next(history.runs(print))
def start():
    if pid := os.fork():
        return pid
    while True:
        {write}
while input():
    children = [start(), start()]
    time.sleep(random.uniform(0.02, 0.6))
    for child in children:
        os.kill(child, 9)
    print([os.waitpid(child, 0)[1] for child in children], flush=True)
"""


@contextlib.contextmanager
def small_disk(folder, size="40m"):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(folder):
    subprocess.run(["dd", "if=/dev/zero", f"of={folder}/filler", "bs=4k"], capture_output=True)
    yield
    (folder / "filler").unlink()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_commands_on_a_full_disk(make_repository, matmul_model, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        repository, history = make_repository("disk/my repository"), ("--history", disk / "history")
        repository.environment = {name: text for name, text in repository.environment.items() if "GITHUB" not in name}
        repository.configure(build="false", nightly_suite="suite.toml")
        repository.write_suite({"toy": {"source": matmul_model}})
        repository.commit()
        commands = [("nightly", *history), ("dashboard", *history, "--out", disk / "site")]
        commands.append(("init", "--no-check", "--source", PIN))
        assert [repository.perfbot(*command).returncode for command in commands] == [3, 0, 0]
        before = contents(disk)
        with filled(disk):
            for run in (repository.perfbot(*command) for command in commands):
                print(f"\n{run.stderr.splitlines()[-1]}", end="")
                assert run.returncode == 3 and DISK_FULL in run.stderr and "Traceback" not in run.stderr
        assert contents(disk) == before


@pytest.mark.parametrize("writer", WRITERS)
def test_kills_while_two_write(tmp_path, bot_environment, writer):
    world = World(tmp_path)
    world.night()
    repository = Repository(world.git.root, bot_environment)
    repository.perfbot("init", "--no-check", "--source", PIN, "--backend", "b", "--build", "true")
    repository.perfbot("dashboard", "--history", world.history.path, "--out", tmp_path / "site")
    folders = (tmp_path / "site", world.git.root / ".github", world.history.path)
    before = [contents(folder) for folder in folders]
    command = [sys.executable, "-c", KILLER.format(write=WRITERS[writer])]
    with subprocess.Popen(command, cwd=world.git.root, stdin=-1, stdout=-1, text=True) as killer:
        for _ in range(KILLS):
            print("again", file=killer.stdin, flush=True)
            assert killer.stdout.readline() == "[9, 9]\n"
            for folder, files in zip(folders, before, strict=True):
                assert all((folder / name).read_bytes() == data for name, data in files.items())
        print(file=killer.stdin)
    print(f"\n{writer}: {len(list(Folder(world.history.path).runs(pytest.fail)))} runs", end="")
    wait_for(lambda: not [path for folder in folders for path in folder.rglob("[0-9a-f]" * 16)], 10)


def test_the_service_on_a_full_disk(make_repository, matmul_model, tmp_path):
    with (
        small_disk(tmp_path / "server") as disk,
        toy_installation(make_repository(), matmul_model, PYTHONPATH=str(PROJECT)) as app,
    ):
        server = app.serve(program=STAND_IN).ready()
        first = app.open(HARMLESS)
        wait_for(lambda: app.checks(first.sha))
        second = app.open(ANOTHER, draft=True)
        with filled(disk):
            with pytest.raises(Exception, match="503"):
                for _ in range(1000):  # until SQLite's own files have no room left
                    app.say(second, "/benchmark help")
            refused = app.said
            time.sleep(3)
        assert app.ended(first.sha, seconds=40)["conclusion"] == "success" or DISK_FULL in app.report(first)
        print(f"\n{app.checks(first.sha)[-1]['output']['summary'][:200]}")
        app.say(second, "/benchmark")
        assert app.ended(second.sha)["conclusion"] == "success"
        server.kill()
        with filled(disk):
            start = len(server.log)
            server.start()
            wait_for(lambda: "disk is full" in server.log[start:], 40)
        server.ready()
        wait_for(lambda: app.comments(second, f"reply-{refused.id} "), 40)


def test_the_service_killed_while_it_makes_its_database(make_repository, matmul_model):
    chance = random.Random(0)
    with toy_installation(make_repository(), matmul_model, PYTHONPATH=str(PROJECT)) as app:
        server = app.serve(program=STAND_IN)
        for index in range(8):
            wait_for((server.data / "queue.sqlite").exists)
            time.sleep(chance.uniform(0, 0.4))
            server.kill()
            server.start().ready()
            assert app.ended(app.open({f"{index}.txt": ""}).sha)["conclusion"] == "success"
            server.kill()
            shutil.rmtree(server.data)
            server.start()
