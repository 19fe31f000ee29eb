"""The steps of the nightly workflow. The first job plans the night, and hands the plan to the others as an artifact."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from bot.actions import runner
from bot.actions.history import open_history, warn
from bot.builds.revisions import resolve_head
from bot.compare.progress import Progress
from bot.compare.request import Request
from bot.core.documents import parse_document, read_document
from bot.core.errors import InputError
from bot.github.commits import fetch_lfs
from bot.judge.results import Verdict
from bot.nightly import commits, wording
from bot.nightly.night import join, record
from bot.nightly.plan import Night, fetch_needed, plan_night, unplanned_night
from bot.nightly.racer import RACE_ERRORS, Racer
from bot.nightly.races import measure_night
from bot.nightly.records import Results, Run
from bot.nightly.state import State
from bot.nightly.storage import Folder, read_file
from bot.report.comparison import comparison_page
from bot.system.git import Git


def plan(out: Path, progress: Progress) -> None:
    git = Git.containing(Path.cwd())
    try:
        racer = _racer(progress)
        with open_history(None, None, progress.step) as history:
            state = _state(git, history)
        if _is_overtaken(git, state):
            night = Night(commit=commits.describe(git, "HEAD"))
        else:
            night = plan_night(racer, state, "HEAD")
    except RACE_ERRORS as error:  # the last job records it
        _write_plan(unplanned_night(git, "HEAD", error), out)
        raise
    _write_plan(night, out)
    runner.set_outputs(
        shards=json.dumps(night.shards) if night.shards else "",
        runner=racer.config.runner,
        peers="true" if racer.config.race_peers else "",
        pages="true" if racer.config.pages else "",
    )


def fetch_commits(planned: Path, progress: Progress) -> None:
    git, night = Git.containing(Path.cwd()), _read_plan(planned)
    raced = night.tips | {watch.good for watch in night.watches}
    with open_history(None, None, progress.step) as history:  # which brings the commits that only it has kept
        fetch_needed(git, history, raced)
        fetch_lfs(git, history.credentials, [sha for sha in raced if git.commit(sha)])


def measure(planned: Path, shard: int, out: Path, progress: Progress) -> None:
    night = _read_plan(planned).shard(shard)
    results = measure_night(_racer(progress), night)
    out.mkdir(parents=True, exist_ok=True)
    (out / f"shard-{shard}.json").write_text(results.model_dump_json(), encoding="utf-8")


def store(planned: Path, results: Path, progress: Progress) -> Run:
    git, shards, errors = Git.containing(Path.cwd()), [], []
    for path in sorted(results.glob("shard-*.json")):
        try:
            shards.append(read_file(path, Results))
        except InputError as error:
            errors.append(str(error))
    try:
        night = _read_plan(planned)
    except InputError as error:
        night = unplanned_night(git, "HEAD", f"the night was not planned: {error}")
    with open_history(None, None, progress.step) as history:
        state = _state(git, history)
        recorded = night.recorded_rows(state)
        run = Run(commit=night.commit) if _is_overtaken(git, state) else join(git, night, shards, errors, recorded)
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


def _write_plan(night: Night, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(night.model_dump_json(), encoding="utf-8")
    runner.set_outputs(sha256=hashlib.sha256(path.read_bytes()).hexdigest())


def _read_plan(path: Path) -> Night:
    data = read_document(path, path.name)
    if hashlib.sha256(data).hexdigest() != runner.setting("PERFBOT_PLAN_SHA256"):
        raise InputError(f"{path.name} is not the file that the Plan job wrote")
    return parse_document(data, Night, path.name, "is damaged")


def _state(git: Git, history: Folder) -> State:
    state = State.after(history.runs(warn))
    fetch_needed(git, history, state.needed_commits())
    return state


def _is_overtaken(git: Git, state: State) -> bool:
    """A re-run keeps its commit. Raced against a later one, it would pass for the recovery of all that came since."""
    if runner.setting("GITHUB_RUN_ATTEMPT") == "1" or not state.head:
        return False
    return state.head != git.commit("HEAD") and commits.is_ancestor(git, "HEAD", state.head)


def _racer(progress: Progress) -> Racer:
    return Racer.under("HEAD", Request(Path.cwd()), progress, nightly=True)
