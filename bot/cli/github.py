"""`perfbot github`: one command for each step of the workflows."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="The steps of the workflows that `perfbot init` writes.", no_args_is_help=True)

RepositoryOption = Annotated[Path, typer.Option(help="Where the job's commits are kept.")]


@app.command()
def plan() -> None:
    """Turn the event into a job, or answer a command that needs none."""
    from bot.actions import steps

    steps.plan()


@app.command()
def fetch(repository: RepositoryOption) -> None:
    """Fetch the job's commits."""
    from bot.actions import runner
    from bot.github import fetch as running
    from bot.system.git import Git

    job, url, token = runner.given_job(), runner.repository_url(), runner.setting("GITHUB_TOKEN")
    running.fetch(job.commits, url, token, repository)
    with running.git_credentials(url, token) as credentials:
        running.fetch_lfs(Git(repository), credentials, job.commits)


@app.command()
def measure(
    repository: RepositoryOption,
    shard: Annotated[int, typer.Option(min=1, help="Which of the job's shards.")],
    out: Annotated[Path, typer.Option(help="The folder for the samples.")],
) -> None:
    """Build and race one shard. This runs the pull request's code, so give it no token."""
    from bot.actions import runner
    from bot.actions.artifacts import ERROR_FILE, SAMPLES_FILE
    from bot.compare import pipeline
    from bot.compare.progress import console_progress
    from bot.github.fetch import request_for
    from bot.github.merges import with_merges
    from bot.github.results import outcome_of
    from bot.judge.added_rows import judge_with_added_rows
    from bot.system.environment import scrub
    from bot.system.files import write_samples

    job = runner.given_job()
    out.mkdir(parents=True, exist_ok=True)
    try:
        with console_progress() as progress:
            samples = pipeline.measure(with_merges(request_for(job, shard, repository)), progress)
    except Exception as error:
        (out / ERROR_FILE).write_text(scrub(str(error) or type(error).__name__), encoding="utf-8", errors="replace")
        raise
    write_samples(samples, out / SAMPLES_FILE)
    # The pull request that adds the workflows gets only this, as the one that reports isn't on the default branch yet.
    runner.summarise(outcome_of(job, judge_with_added_rows([samples], one_shard=True)).page)


@app.command()
def report() -> None:
    """Mark a run as started, or judge its samples and post the comment and the status."""
    from bot.actions import steps

    if os.environ.get("GITHUB_EVENT_NAME") == "issue_comment":
        steps.report_command()
    else:
        steps.report_workflow_run()


@app.command()
def warm() -> None:
    """Fill the caches with this commit's models, reference outputs and build."""
    from bench_suite.cache import content_key
    from bot.actions import runner
    from bot.compare import pipeline
    from bot.compare.progress import console_progress

    with console_progress() as progress:
        cases = pipeline.warm(Path.cwd(), progress)
    runner.set_outputs(models_key=content_key(sorted(case.digest for case in cases)))


@app.command()
def nightly_plan(out: Annotated[Path, typer.Option(help="The file for the plan.")]) -> None:
    """Fetch the history, and work out which rows are due tonight."""
    from bot.actions import nightly_steps
    from bot.compare.progress import console_progress

    with console_progress() as progress:
        nightly_steps.plan(out, progress)


@app.command()
def nightly_measure(
    plan: Annotated[Path, typer.Option(help="The file that nightly-plan wrote.")],
    shard: Annotated[int, typer.Option(min=1, help="Which of the night's shards.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
) -> None:
    """Race, confirm and bisect one shard. This builds the compiler, so give it no token."""
    from bot.actions import nightly_steps
    from bot.compare.progress import console_progress

    with console_progress() as progress:
        nightly_steps.measure(plan, shard, out, progress)


@app.command()
def nightly_record(results: Annotated[Path, typer.Option(help="The folder with the shards' results.")]) -> None:
    """Store the night, and open and close issues. It fails if the night did, but not for a regression."""
    from bot.actions import nightly_steps
    from bot.cli.output import EXIT_CODES
    from bot.compare.progress import console_progress

    with console_progress() as progress:
        run = nightly_steps.store(results, progress)
    raise typer.Exit(EXIT_CODES["error" if run.failed else "ok"])


@app.command()
def releases(base: str, head: str) -> None:
    """Race two tags on the nightly suite, for the job's summary. The exit code is that of `compare`."""
    from bot.actions import nightly_steps
    from bot.cli.output import EXIT_CODES
    from bot.compare.progress import console_progress

    with console_progress() as progress:
        verdict = nightly_steps.compare_releases(base, head, progress)
    raise typer.Exit(EXIT_CODES[verdict])
