"""The steps of the nightly workflow. Each job works the same plan out again, from the history and the commit."""

import json
from dataclasses import replace
from pathlib import Path

from bot.actions import runner
from bot.actions.history import open_history, warn
from bot.builds.revisions import resolve_head
from bot.compare.request import Progress, Request
from bot.core.errors import InputError
from bot.github.fetch import fetch_lfs
from bot.judge.results import Verdict
from bot.nightly import commits, wording
from bot.nightly.plan import Night, fetch_needed, plan_night
from bot.nightly.racer import Racer
from bot.nightly.records import Results, Run
from bot.nightly.results import join_shards, record
from bot.nightly.run import measure_night
from bot.nightly.state import State
from bot.nightly.storage import Folder, read_file
from bot.report.comparison import comparison_page
from bot.system.git import Git


def plan(out: Path, progress: Progress) -> None:
    racer = _racer(progress)
    with open_history(None, None, progress.step) as history:
        state = _state(racer.git, history)
        night = plan_night(racer, state, "HEAD")
        if _is_overtaken(racer.git, state):
            night = night.model_copy(update={"tasks": []})
        if night.tasks:
            raced = night.tips | {watch.good for watch in night.watches}
            fetch_lfs(racer.git, history.credentials, [sha for sha in raced if racer.git.commit(sha)])
    out.write_text(night.model_dump_json(), encoding="utf-8")
    runner.set_outputs(
        shards=json.dumps(night.shards) if night.shards else "",
        runner=racer.config.runner,
        peers="true" if racer.config.race_peers else "",
        pages="true" if racer.config.pages else "",
    )


def measure(planned: Path, shard: int, out: Path, progress: Progress) -> None:
    night = Night.model_validate_json(planned.read_bytes()).shard(shard)
    results = measure_night(_racer(progress), night)
    out.mkdir(parents=True, exist_ok=True)
    (out / f"shard-{shard}.json").write_text(results.model_dump_json(), encoding="utf-8")


def store(results: Path, progress: Progress) -> Run:
    git, shards, errors = Git.containing(Path.cwd()), [], []
    for path in sorted(results.glob("shard-*.json")):
        try:
            shards.append(read_file(path, Results))
        except InputError as error:
            errors.append(str(error))
    with open_history(None, None, progress.step) as history:
        state = _state(git, history)
        if _is_overtaken(git, state):
            run = Run(commit=commits.describe(git, "HEAD"))
        else:
            run = join_shards(lambda _: _racer(progress), git, "HEAD", state, shards, errors)
        record(run, state, history, git, runner.connect())
    runner.summarise(wording.night_page(run, state))
    return run


def compare_releases(base: str, head: str, progress: Progress) -> Verdict:
    if not (base and head):
        raise InputError("name both tags to compare releases, or neither for a nightly run")
    racer = _racer(progress)
    old, new = (resolve_head(racer.git, name).commit for name in (base, head))
    report = racer.race(old, new, racer.rows, explain=True)
    page = comparison_page(report)
    runner.summarise(replace(page, headline=wording.reason(page)))
    return report.verdict


def _state(git: Git, history: Folder) -> State:
    state = State.after(history.runs(warn))
    fetch_needed(git, history, state.needed_commits())
    return state


def _is_overtaken(git: Git, state: State) -> bool:
    """A re-run keeps its commit. Raced against a later one, it would pass for the recovery of all that came since."""
    is_rerun = runner.setting("GITHUB_RUN_ATTEMPT") != "1"
    return (
        is_rerun and state.head not in (None, git.commit("HEAD")) and commits.is_ancestor(git, "HEAD", str(state.head))
    )


def _racer(progress: Progress) -> Racer:
    return Racer.under("HEAD", Request(Path.cwd()), progress, nightly=True)
