"""Nights on which a comparison can't be made. None may be green, or lose what a later night should find."""

import json
import shutil
from dataclasses import replace

import pytest

from bot.system.git import Git
from tests.bot.nightly.test_nightly import found


def night(world, *options):
    """The exit code, and the run."""
    result = world.perfbot("nightly", "--format", "json", *options)
    return result.exit_code, json.loads(result.stdout)


def culprits(run):
    return [(attribution["culprit"]["sha"], attribution["symptoms"][0]["rows"]) for attribution in run["found"]]


def spoil(world, commit, **faults):
    """As when a dependency has moved on: the commit is the same, but no longer works. Gives the way back."""
    truth = world.truths[commit]
    world.truths[commit] = replace(truth, **faults)
    return lambda: world.truths.update({commit: truth})


def shallow_clone(world, folder):
    world.git.run("clone", "--quiet", "--depth=1", world.git.root.as_uri(), folder)
    return Git(folder)


def test_a_fresh_shallow_clone_fetches_its_base_and_the_commits_between(world, tmp_path):
    assert night(world)[0] == 0
    culprit = world.commit(a=1.6)
    world.commits(2)
    world.clone = shallow_clone(world, tmp_path / "clone")

    code, run = night(world)

    assert (code, culprits(run)) == (1, [(culprit, ["a"])])


def test_a_shallow_clone_that_cannot_fetch_is_an_error(world, tmp_path):
    world.night()
    world.commit(a=1.6)
    world.clone = shallow_clone(world, tmp_path / "clone")
    shutil.rmtree(world.git.root)

    result = world.perfbot("nightly")

    assert (result.exit_code, "this clone is shallow" in result.stderr) == (3, True)


def test_a_base_that_is_gone_is_an_error_until_the_anchor_is_moved(world):
    world.night()
    anchor, _ = world.commits(2)
    for path in world.history.path.glob("runs/*"):
        path.write_text(path.read_text().replace(world.first, "f" * 40))

    for _ in range(2):
        code, run = night(world)
        assert (code, run["gaps"]) == (3, ["a", "b"])
        assert "fffffff is no longer in the repository" in run["errors"][0] and "--anchor" in run["errors"][0]
    code, run = night(world, "--anchor", anchor)
    assert (code, {point["base"] for point in run["points"]}) == (0, {anchor})


@pytest.mark.parametrize("other", [["x"], ["b"]])
def test_a_night_with_another_suite_loses_no_baseline(world, other):
    world.night()
    culprit = world.commit(a=1.6)
    world.suite, world.rows = "other", other
    assert night(world)[0] == 0
    world.suite, world.rows = None, ["a", "b"]
    world.commit()

    assert culprits(night(world)[1]) == [(culprit, ["a"])]


def test_another_suites_row_of_the_same_name_neither_moves_a_baseline_nor_recovers(world):
    def other_night():
        world.suite, world.threads = "other", 2
        restore = spoil(world, world.head, times={})  # with two threads, nothing is slower
        assert world.night().recovered == {}
        restore()
        world.suite, world.threads = None, 1

    world.night()
    culprit = world.commit(a=1.6)
    other_night()
    assert found(world.night()) == [(culprit, ["slower:a"])]
    world.commit()
    other_night()


@pytest.mark.parametrize("between", ["nothing", "a lost night", "another suite", "a crash"])
def test_a_renamed_row_keeps_its_baseline(world, between):
    world.night()
    culprit = world.commit(a=1.6, renamed=1.6)
    if between == "a lost night":
        world.rows, world.is_down = ["renamed", "b"], lambda request: True
    elif between == "another suite":
        world.suite, world.rows = "other", ["x"]
    elif between == "a crash":
        world.commit(crashing="a")
    if between != "nothing":
        world.night()
    world.suite, world.rows, world.is_down = None, ["renamed", "b"], lambda request: False
    world.commit(crashing="")

    assert culprits(night(world)[1]) == [(culprit, ["renamed"])]


def test_a_renamed_row_keeps_its_drift(world):
    world.night()
    for name in ("a", "a", "a", "renamed"):
        world.rows = [name, "b"]
        world.commit(a=1.01, renamed=1.01)
        run = world.night()

    assert found(run) == [(None, ["drift:renamed"])]


@pytest.mark.parametrize("fault", [{"builds": False}, {"crashing": frozenset("ab")}, {"crashing": frozenset("a")}])
def test_an_anchor_that_stops_working_is_in_the_verdict_with_the_way_out(world, fault):
    world.night()
    later = world.commit()
    world.night()
    spoil(world, world.first, **fault)
    world.commit()

    for _ in range(2):  # the second has no new commit
        code, run = night(world)
        assert (code, run["verdict"], run["points"][0]["drift"]["change"]) == (3, "error", None)
        assert f"Drift is unknown, as {world.first[:7]} failed" in run["errors"][0] and "--anchor" in run["errors"][0]
    assert night(world, "--anchor", later)[0] == 0


@pytest.mark.parametrize("fault", [{"builds": False}, {"crashing": frozenset("ab")}])
def test_an_anchor_that_never_worked_is_an_error(world, fault):
    spoil(world, world.first, **fault)
    world.commit(crashing="", a=1.6)

    assert night(world, "--anchor", world.first)[1]["gaps"] == ["a", "b"]


@pytest.mark.parametrize("sides", ["both", "base", "the base's build"])
def test_a_row_that_fails_for_a_night_stays_due(world, sides):
    world.night()
    culprit = world.commit(a=1.6)
    fault = {"builds": False} if sides == "the base's build" else {"crashing": frozenset("a")}
    restorers = [spoil(world, commit, **fault) for commit in [world.first, culprit][: 1 + (sides == "both")]]

    code, run = night(world)
    assert (code, "a" in run["gaps"]) == (3, True)
    for restore in restorers:
        restore()
    assert culprits(night(world)[1]) == [(culprit, ["a"])]


def test_a_row_that_has_never_run_is_named_and_is_no_failure(world):
    world.commit(crashing="a")
    world.night()
    world.commit()
    result = world.perfbot("nightly")
    assert (result.exit_code, "1 row did not run" in result.stdout) == (0, True)

    world.commit(crashing="")
    assert [(point.speed, point.settled) for point in world.night().points] == [("new", True), ("unchanged", True)]


def test_a_night_on_which_no_row_runs_has_failed_also_when_it_is_repeated(world):
    world.commit(crashing="ab")

    assert [night(world)[0] for _ in range(2)] == [3, 3]
    assert len(world.state().failures) == 2


def test_a_first_night_does_not_claim_to_have_compared(world, tmp_path):
    assert "nothing to compare with yet" in world.perfbot("nightly").stdout
    world.perfbot("dashboard", "--out", str(tmp_path / "site"))

    page = (tmp_path / "site/index.html").read_text()
    assert ("not compared yet" in page, "steady" in page) == (True, False)


def test_an_unclear_row_is_raced_again_without_a_new_commit(world):
    world.night()
    culprit, quiet = world.commit(a=1.04), world.noise
    world.noise = replace(quiet, ratios=100 * quiet.ratios)
    assert night(world)[1]["verdict"] == "inconclusive"
    world.noise = quiet

    assert culprits(night(world)[1]) == [(culprit, ["a"])]


def test_a_wrong_answer_has_not_recovered_when_the_last_good_commit_gives_it_too(world):
    world.night()
    culprit = world.commit(wrong="a")
    world.night()
    spoil(world, world.first, wrong=frozenset("a"))
    world.commit()

    assert (world.night().recovered, list(world.state().open)) == ({}, [culprit])
