import pytest

from bot.core.errors import InputError
from bot.nightly.dashboard.table import history_table
from bot.nightly.night import join, record
from bot.nightly.plan import plan_night
from bot.nightly.races import measure_night


def found(run):
    return [
        (attribution.culprit and attribution.culprit.sha, [each.name for each in attribution.symptoms])
        for attribution in run.found
    ]


def table(world):
    return history_table(world.history.runs(pytest.fail))


def test_a_step_is_confirmed_bisected_reported_once_and_recovers(world):
    assert world.night().verdict == "ok"
    world.commit()
    culprit = world.commit(a=1.04)
    world.commit()

    run = world.night()
    assert (run.verdict, found(run)) == ("regression", [(culprit, ["slower:a"])])
    assert [(race.purpose, len(race.report.rows)) for race in run.races] == [("step", 2), ("confirmation", 1)]

    world.commit()
    assert (world.night().verdict, list(world.state().open)) == ("ok", [culprit])
    world.commit(a=1 / 1.04)
    assert (world.night().recovered, world.state().open) == ({culprit: ["slower:a"]}, {})


def test_with_nothing_new_nothing_runs_and_nothing_is_stored(world):
    world.night()

    assert (world.night().is_idle, world.races, len(table(world))) == (True, [], 2)


def test_a_fluke_is_not_reported(world):
    world.night()
    head, slow = world.commit(), world.commit(a=1.1)
    world.git.run("update-ref", "refs/heads/main", head)
    truths = iter([world.truths[slow], *[world.truths[head]] * 9])
    world.is_down = lambda request: world.truths.update({head: next(truths)})

    run = world.night()

    assert (run.verdict, len(run.races), run.points[0].stepped) == ("ok", 3, False)


def test_a_lost_shard_is_a_gap_and_only_its_rows_are_retried(world):
    world.night()
    culprit = world.commit(b=1.05)
    night = plan_night(world.racer, state := world.state(), "HEAD")
    only_a = measure_night(world.racer, night.model_copy(update={"rows": night.rows[:1]}))
    run = record(join(world.git, night, [only_a]), state, world.history, world.git, None)
    assert (run.verdict, run.gaps) == ("error", ["b"])

    assert found(world.night()) == [(culprit, ["slower:b"])]
    assert {tuple(race.models) for race in world.races} == {("b",)}
    assert table(world).query("row == 'b'").speed.tolist() == ["new", "gap", "slower"]


@pytest.mark.parametrize("fault", ["runner", "build", "bisect"])
def test_a_regression_on_a_failed_night_is_found_by_the_next(world, fault):
    world.night()
    culprit = world.commit(a=1.05)
    world.commit(builds=fault != "build")
    world.is_down = lambda request: fault == "runner" or (fault == "bisect" and request.head == culprit)
    assert world.night().verdict == "error"
    world.is_down = lambda request: False
    world.commit()

    assert found(world.night()) == [(culprit, ["slower:a"])]


def test_a_first_night_that_does_not_build_leaves_no_trouble_behind(world):
    world.commit(builds=False)
    world.night()
    world.commit()
    world.night()
    world.commit()

    run = world.night()

    assert (run.verdict, run.errors, run.points[0].drift.change) == ("ok", [], pytest.approx(0, abs=0.005))


def test_a_new_row_is_not_blamed_for_what_came_before_it(world):
    world.night()
    world.commit(c=2)
    world.rows.append("c")
    world.is_down = lambda request: True
    world.night()
    world.is_down = lambda request: False
    culprit = world.commit(c=1.1)

    assert found(world.night()) == [(culprit, ["slower:c"])]


def test_a_crash_is_reported_once_and_hides_no_slowdown(world):
    world.night()
    crash = world.commit(crashing="a")
    assert found(world.night()) == [(crash, ["failed:a"])]
    world.commit(a=1.1)
    assert found(world.night()) == []
    world.commit(crashing="")

    run = world.night()

    assert (run.recovered, found(run)) == ({crash: ["failed:a"]}, [(None, ["slower:a"])])


def test_a_crash_that_turns_flaky_has_not_recovered(world):
    world.night()
    crash = world.commit(crashing="a")
    world.night()
    world.commit(crashing="", flaky="a")
    assert (world.night().recovered, list(world.state().open)) == ({}, [crash])

    world.commit(flaky="")
    assert world.night().recovered == {crash: ["failed:a"]}


def test_a_shard_that_is_run_again_adds_only_the_rows_that_are_still_due(world):
    world.night()
    world.commit(a=1.1, b=1.1)
    night = plan_night(world.racer, world.state(), "HEAD")
    partly = measure_night(world.racer, night.model_copy(update={"rows": night.rows[:1]}))
    whole = measure_night(world.racer, night)

    def recorded(shard):
        state = world.state()
        run = join(world.git, night, [shard], recorded=night.recorded_rows(state))
        record(run, state, world.history, world.git, None)
        found = [symptom.rows for attribution in run.found for symptom in attribution.symptoms]
        return [point.name for point in run.points], run.gaps, found

    assert [recorded(partly), recorded(whole), recorded(whole)] == [
        (["a"], ["b"], [("a",)]),
        (["b"], [], [("b",)]),
        ([], [], []),
    ]


def test_another_cpu_or_thread_count_is_recorded_and_is_no_regression(world):
    world.night()
    world.cpu, world.machine_speeds = "EPYC", {"a": 0.5}
    world.commit()
    assert world.night().verdict == "ok"
    world.threads = 2
    world.commit()
    assert world.night().verdict == "ok"

    lines = table(world).query("row == 'a'")
    assert lines.new_setup.tolist() == [False, True, True]
    assert lines.rate.tolist() == pytest.approx([25, 12.5, 12.5], rel=0.01)
    assert lines.level.tolist() == pytest.approx([1, 1, 1], rel=0.01)


def test_drift_is_seen_through_steps_up_and_down_and_accepting_it_starts_afresh(world):
    world.night()
    reported = []
    for step in (1, 1.2, 0.5, 1, 1, 1):
        world.commit(a=1.0055)
        world.commit(a=1.0055 if step == 1 else step)
        reported.append([symptom.kind for attribution in world.night().found for symptom in attribution.symptoms])
    assert reported == [[], ["slower"], [], [], ["drift"], []]

    world.night(accept=["drift"])
    world.commit()
    run = world.night()
    assert (run.verdict, world.state().open) == ("ok", {})
    assert run.points[0].drift.change == pytest.approx(0, abs=0.005)
    with pytest.raises(InputError, match="those are: none"):
        world.night(accept=["drift"])


def test_the_anchor_can_be_set_and_outlives_a_force_push(world):
    anchor = world.commit()
    world.commit()
    world.night(anchor=anchor)
    world.commit("Rewritten", onto=world.first)
    culprit = world.commit(a=1.1)
    world.git.run("reflog", "expire", "--expire=now", "--all")
    world.git.run("gc", "--quiet", "--prune=now")

    run = world.night()

    assert (run.anchor, world.git.commit("refs/perfbot/anchor")) == (anchor, anchor)
    assert (found(run), run.errors) == ([(culprit, ["slower:a"])], [])
    world.commit()
    assert world.night(anchor=culprit).points[1].drift.reference == culprit


def test_since_fills_in_an_empty_history(world):
    line = [world.first, world.commit(), world.commit(a=1.25), world.commit()]

    world.night(since=world.first)

    lines = table(world).query("row == 'a'")
    assert (lines.commit.tolist(), list(world.state().open)) == (line, [line[2]])
    assert lines.level.tolist() == pytest.approx([1, 1, 0.8, 0.8], rel=0.01)


def test_since_fills_in_behind_later_runs_and_changes_nothing_else(world):
    line = [world.first, world.commit(a=1.25), world.commit(), world.commit()]
    world.night()

    world.night(since="2023-01-01")

    lines, state = table(world).query("row == 'a'"), world.state()
    assert (lines.commit.tolist(), state.open, state.rows["a"].base) == (line, {}, world.head)
    assert lines.level.tolist() == pytest.approx([1, 0.8, 0.8, 0.8], rel=0.01)
    assert (world.night(since="2023-01-01").is_idle, world.races) == (True, [])
