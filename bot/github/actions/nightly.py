"""The steps of the nightly workflow. Each job works the same plan out again, from the history and the commit."""

import json
from dataclasses import replace
from pathlib import Path

from bot.builds.git import Git
from bot.builds.revisions import resolve_head
from bot.errors import InputError
from bot.github.actions import context
from bot.history import wording
from bot.history.locating import open_history, warn
from bot.history.night import measure_night
from bot.history.planning import Night, plan_night
from bot.history.racer import Racer
from bot.history.recording import join_shards, record
from bot.history.records import Results, Run
from bot.history.state import State
from bot.history.store import read_file
from bot.report.comparison import comparison_page
from bot.request import Progress, Request


def plan(out: Path, progress: Progress) -> None:
    racer = _racer(progress)
    with open_history(None, None, progress.step) as history:
        night = plan_night(racer, State.after(history.runs(warn)), "HEAD")
    out.write_text(night.model_dump_json(), encoding="utf-8")
    context.set_outputs(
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
        state = State.after(history.runs(warn))
        run = join_shards(lambda _: _racer(progress), git, "HEAD", state, shards, errors)
        record(run, state, history, git, context.connect())
    context.summarise(wording.night_page(run, state))
    return run


def compare_releases(base: str, head: str, progress: Progress) -> None:
    if not (base and head):
        raise InputError("name both tags to compare releases, or neither for a nightly run")
    racer = _racer(progress)
    old, new = (resolve_head(racer.git, name).commit for name in (base, head))
    page = comparison_page(racer.race(old, new, racer.rows, explain=True))
    context.summarise(replace(page, headline=wording.reason(page)))


def _racer(progress: Progress) -> Racer:
    return Racer.under("HEAD", Request(Path.cwd()), progress, nightly=True)
