import io
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from bot.actions.history import open_history
from bot.core.errors import InputError
from bot.nightly import commits
from bot.nightly.dashboard.site import write_site
from bot.nightly.dashboard.table import history_table, write_csv
from bot.nightly.records import Run
from bot.nightly.state import State
from bot.nightly.storage import Folder, on_branch
from bot.system.git import Git


@pytest.fixture
def remote(world, tmp_path):
    world.git.run("clone", "--quiet", "--bare", ".", tmp_path / "remote.git")
    world.git.run("remote", "add", "origin", tmp_path / "remote.git")
    return Git(tmp_path / "remote.git")


def test_a_damaged_file_is_named_and_hides_nothing_else(world):
    runs = [(world.commit(), world.night())[1] for _ in range(4)]
    cut, later, marked, _ = (world.history.path / f"runs/{run.id}.json" for run in runs)
    cut.write_bytes(cut.read_bytes()[:100])
    later.write_text(later.read_text().replace('"version":1', '"version":2'))
    marked.write_text("\ufeff" + marked.read_text().replace("{", '{"added_later":1,', 1))

    read = list(world.history.runs((damage := []).append))

    assert [run.id for run in read] == [run.id for run in runs[2:]]
    assert [line.split(":")[0] for line in damage] == [
        f"{cut.name} is damaged",
        f"{later.name} is from a later release of perfbot",
    ]


def test_a_history_of_which_nothing_can_be_read_is_not_started_afresh(world):
    (world.history.path / f"runs/{world.night().id}.json").write_bytes(b"\xff")

    with pytest.raises(InputError, match=r"no run of the history can be read.* not UTF-8"):
        State.after(world.history.runs(print))


def test_a_copy_of_a_file_is_not_another_run(world):
    path = world.history.path / f"runs/{world.night().id}.json"
    shutil.copy(path, path.with_stem(f"{path.stem} (copy)"))
    path.with_name(f"._{path.name}").write_bytes(b"\0")  # as macOS leaves them

    assert len(list(world.history.runs(pytest.fail))) == 1


def test_of_two_nights_at_once_the_second_waits_and_has_nothing_to_do(world):
    world.night()
    world.commit(a=1.1)
    is_waiting = threading.Event()

    def night():
        with open_history(world.history.path, None, lambda _: is_waiting.set(), to_write=True):
            return world.night()

    with ThreadPoolExecutor(1) as pool, open_history(world.history.path, None, print, to_write=True):
        second = pool.submit(night)
        assert is_waiting.wait(60) and world.night().verdict == "regression"
    assert second.result().is_idle


def test_a_dashboard_that_breaks_off_leaves_the_last_one(world, tmp_path):
    def pages():
        return {path: path.read_bytes() for path in (tmp_path / "site").rglob("*") if path.is_file()}

    world.night()
    write_site(world.history, tmp_path / "site")
    before = pages()
    world.commit()
    world.night()

    with mock.patch("bot.nightly.dashboard.site.write_csv", side_effect=OSError), pytest.raises(OSError):
        write_site(world.history, tmp_path / "site")
    assert pages() == before


def test_a_run_stored_by_the_first_release_still_opens(tmp_path):
    (tmp_path / "runs").mkdir()
    shutil.copy(Path(__file__).with_name("version-1.json"), tmp_path / "runs")

    [regression] = State.after(Folder(tmp_path).runs(pytest.fail)).open.values()

    assert [symptom.name for symptom in regression.symptoms] == ["slower:a"]
    assert write_site(Folder(tmp_path), tmp_path / "site") == []


def test_csv_keeps_the_numbers_and_defuses_formulas(world):
    world.night()
    world.commit('=HYPERLINK("x"), ok', a=1.25)
    world.night()

    write_csv(history_table(world.history.runs(pytest.fail)), file := io.StringIO())

    line = pd.read_csv(io.StringIO(file.getvalue())).iloc[2]
    assert (line.row, line.title, line.change) == ("a", '\'=HYPERLINK("x"), ok', pytest.approx(-0.2, abs=0.005))


def test_a_rejected_push_is_retried_and_keeps_both_runs(world, remote):
    ours, theirs = (Run(commit=commits.describe(world.git, "HEAD")) for _ in range(2))
    run_git, rivals = Git.run, [theirs]

    def beaten_to_it(git, *arguments):
        if "push" in arguments and rivals:
            with on_branch(world.git, "history") as rival:
                rival.append(rivals.pop())
        return run_git(git, *arguments)

    with (
        on_branch(world.git, "history") as branch,
        mock.patch.object(Git, "run", beaten_to_it),
        mock.patch("bot.github.api.retries.FIRST_PAUSE", 0),
    ):
        branch.append(ours)
        branch.keep(world.git, world.first, [])

    assert remote.run("ls-tree", "-r", "--name-only", "history").split() == [
        f"runs/{run.id}.json" for run in (ours, theirs)
    ]
    assert remote.commit("refs/perfbot-kept/history^") == world.first
    assert len(world.git.run("worktree", "list").splitlines()) == 1


def test_a_branch_of_code_is_not_taken_for_a_history(make_repository):
    origin = make_repository()
    origin.commit({"code.py": ""})
    clone = make_repository("clone", [origin.root])

    with pytest.raises(InputError, match="something other than a history"), on_branch(Git(clone.root), "main"):
        pass


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://me:hunter2@example.invalid/me/it.git", "https://example.invalid/me/it"),
        ("git@example.invalid:me/it.git", "https://example.invalid/me/it"),
        ("ssh://git@example.invalid:22/me/it", "https://example.invalid/me/it"),
        ("/srv/it.git", None),
    ],
)
def test_links_to_commits_hold_no_credentials(world, url, address):
    world.git.run("remote", "add", "origin", url)

    assert commits.web_address(world.git) == address
