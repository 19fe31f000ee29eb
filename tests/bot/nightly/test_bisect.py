import pytest

from bot.core.errors import InputError
from bot.nightly.bisect import bisect
from bot.nightly.wording import bisect_page
from bot.report.markdown import render_markdown


def named(result):
    return [
        (attribution.culprit and attribution.culprit.sha, [symptom.name for symptom in attribution.symptoms])
        for attribution in result.changes
    ]


def page(result):
    return render_markdown(bisect_page(result.overall, result.changes, result.culprit))


@pytest.mark.parametrize("place", [0, 1, 6, 11])
def test_it_names_a_slowdown_wherever_it_is(world, place):
    line = [world.commit(a=1.05 if index == place else 1) for index in range(12)]

    result = world.bisect()

    assert (result.outcome, result.commit) == ("found", line[place])
    assert (world.races[-1].base, world.races[-1].head) == ([world.first, *line][place], line[place])
    assert len(world.races) <= 6


def test_it_tells_a_slowdown_from_an_accuracy_break_and_skips_what_does_not_build(world):
    world.commits(2)
    wrong = world.commit(wrong="a")
    world.commit()
    unbuildable = world.commits(2, builds=False)
    world.commit()
    slower = world.commit(a=1.05, b=1.08)
    world.commits(2)

    result = world.bisect()

    assert named(result) == [(slower, ["slower:b", "slower:a"]), (wrong, ["broken:a"])]
    assert set(unbuildable) & {race.head for race in world.races}
    assert (result.commit, world.bisect("accuracy").commit) == (slower, wrong)


def test_a_culprit_behind_an_unbuildable_commit_is_not_guessed(world):
    world.commit()
    suspects = [world.commit(builds=False, a=1.1), world.commit()]
    world.commit()

    result = world.bisect()

    assert (result.commit, [each.sha for each in result.changes[0].candidates]) == (None, suspects)
    assert "only the last of these gave a result" in page(result)


@pytest.mark.parametrize(("place", "most_races"), [(5, 15), (60, 40), (115, 15)])
def test_a_long_stretch_that_does_not_build_is_not_built_commit_by_commit(world, place, most_races):
    line = [world.commit(a=1.1 if index == place else 1, builds=not 10 <= index < 110) for index in range(120)]

    [attribution] = world.bisect().changes

    suspects = [each.sha for each in attribution.candidates or [attribution.culprit]]
    assert suspects == (line[10:111] if place == 60 else [line[place]])
    assert len(world.races) <= most_races


def test_a_slope_has_no_single_commit(world):
    world.commits(12, a=1.006)

    result = world.bisect()

    assert (result.outcome, result.changes[0].outcome) == ("no-single-commit", "spread")
    assert "No single commit" in page(result)


def test_two_steps_are_both_named_and_neither_is_the_commit(world):
    first, _, second, _ = (world.commit(a=factor) for factor in (1.05, 1, 1.2, 1))

    result = world.bisect()

    assert (result.commit, named(result)) == (None, [(first, ["slower:a"]), (second, ["slower:a"])])


def test_it_looks_inside_a_merge(world):
    main = world.commit()
    world.commit("Branch off", onto=world.first)
    culprit = world.commit(a=1.1)
    world.commit(onto=main, merging=world.commit())
    world.commit()

    assert world.bisect().commit == culprit


@pytest.mark.parametrize("change", [{"a": 0.9}, {"crashing": "a"}, {"a": 1.012, "b": 1.012}])
def test_it_follows_other_changes_too(world, change):
    world.commits(2)
    culprit = world.commit(**change)
    world.commits(2)

    assert world.bisect().commit == culprit


def test_it_samples_more_where_a_commit_is_near_the_dividing_line(world):
    halfway = world.commit(a=1.0246)
    world.commit(a=1.0246)

    world.bisect()

    first, second, *_ = (race.resolution for race in world.races if race.head == halfway)
    assert second == first / 2


def test_no_change_and_swapped_revisions(world):
    world.commits(3)

    assert (world.bisect().outcome, len(world.races)) == ("no-change", 1)
    with pytest.raises(InputError, match="name the older commit first"):
        bisect(world.racer, world.head, world.first, None)
