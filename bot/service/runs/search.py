"""Work that asks for race after race: a bisect, or a shard of a night.

Its logic runs on the server. Each race is a part for any worker, so a pull request waits for one race at most.
"""

import itertools
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bench_suite.cache import content_key
from bench_suite.errors import SuiteError
from bot.compare.progress import Progress
from bot.compare.request import Peer, Request
from bot.core.errors import InputError, RunError
from bot.core.plan import Role
from bot.core.samples import Samples
from bot.github.outcomes import cause_of
from bot.nightly.bisect import Bisection, bisect
from bot.nightly.racer import Racer
from bot.nightly.races import measure_night
from bot.nightly.records import Results
from bot.report.page import one_line
from bot.service.context import Context
from bot.service.db.database import StoredRun
from bot.service.db.queues import Priority
from bot.service.runs.nights import nightly_racer
from bot.service.runs.start import owner_of_head
from bot.service.worker.task import Task
from bot.system.sandbox import TRUSTED

_log = logging.getLogger(__name__)


class _Stopped(Exception):
    """Not one of the errors that a night notes before it goes on."""


def search(context: Context, part: str) -> None:
    stored = context.store.run(context.store.part(part).run)
    try:
        result = _bisect(context, stored, part) if stored.pull else _measure_night(context, stored, part)
        context.update_part(part, done=True, result=result.model_dump_json())
    except _Stopped:
        pass
    except Exception as error:
        context.update_part(part, done=True, error=one_line(cause_of(error)))


def _bisect(context: Context, stored: StoredRun, part: str) -> Bisection:
    job = stored.job
    git = context.updated_clone(stored.repository, job.base, job.head)
    # The base is checked out here, outside the sandbox, for its config.
    if not git.run("for-each-ref", "--count=1", "--contains", job.base, "refs/remotes", "refs/tags"):
        raise InputError(f"the base of a bisect must be on a branch or a tag, and {job.base[:7]} is not")
    racer = Racer.under(job.base, Request(git.root, **job.choices()), Progress(_log.debug), nightly=False)
    racer = _on_workers(racer, context, stored, part, lambda _: owner_of_head(job), Priority.BISECT)
    return bisect(racer, git.run("merge-base", job.base, job.head), job.head, None)


def _measure_night(context: Context, stored: StoredRun, part: str) -> Results:
    night = stored.night.shard(context.store.part(part).shard or 1)

    def owner_of(side: object) -> str:
        """A search for a culprit builds commits from inside merged pull requests, which nobody may have read."""
        return TRUSTED if side in night.tips else f"night-{stored.id}"

    racer = nightly_racer(context.clone(stored.repository), night.commit.sha)
    return measure_night(_on_workers(racer, context, stored, part, owner_of, Priority.NIGHT), night)


def _on_workers(
    racer: Racer, context: Context, run: StoredRun, part: str, owner_of: Callable[[object], str], priority: Priority
) -> Racer:
    """`owner_of` says whose code a side is. After a restart, the same races in the same order find their results."""
    store, count = context.store, itertools.count(1)  # a race that is asked for twice must be measured twice

    def measure(request: Request, _: Progress) -> Samples:
        owners: dict[Role, str] = {"base": owner_of(request.base), "head": owner_of(request.head)}
        task = Task(repository=run.repository, request=replace(request, repository=Path()), owners=owners)
        race = f"{part}.{next(count):03}.{content_key(task.model_dump_json())[:8]}"
        context.add_part("measure", race, run.id, None, priority, task.model_dump_json())
        context.queues.wait_for(race)
        if store.run(run.id).stopped:
            raise _Stopped
        if (ended := store.part(race)).failure:
            raise (SuiteError if ended.error_kind == "suite" else RunError)(ended.failure)
        return Samples.model_validate_json(store.result(race))

    def measure_peers(request: Request, peers: Sequence[str], progress: Progress) -> list[Samples]:
        return [measure(replace(request, base=Peer(peer)), progress) for peer in peers]

    return replace(racer, measure=measure, measure_peers=measure_peers)
