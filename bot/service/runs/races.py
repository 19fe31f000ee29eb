"""The races of a bisect or a night. Each is a part for any worker, so a pull request waits for one at most."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from bench_suite.cache import content_key
from bench_suite.errors import SuiteError
from bot.compare.request import Peer, Progress, Request
from bot.core.errors import RunError
from bot.core.plan import Role
from bot.core.samples import Samples
from bot.nightly.racer import Racer
from bot.service.context import Context, part_prefix
from bot.service.db.queues import Priority
from bot.service.db.runs import StoredRun
from bot.service.tasks import Task

_POLL_SECONDS = 0.5


class Stopped(Exception):
    """Not one of the errors that a night notes before it goes on."""


def on_workers(
    racer: Racer, context: Context, run: StoredRun, part: str, owner_of: Callable[[object], str], priority: Priority
) -> Racer:
    """`owner_of` says whose code a side is. After a restart, the same races in the same order find their results."""
    store, count = context.store, itertools.count(1)  # a race that is asked for twice must be measured twice

    def measure(request: Request, _: Progress) -> Samples:
        owners: dict[Role, str] = {"base": owner_of(request.base), "head": owner_of(request.head)}
        task = Task.of(request, run.repository, owners).model_dump_json()
        name = f"{part.removeprefix(part_prefix(run.id))}.{next(count):03}.{content_key(task)[:8]}"
        race = context.add_part("measure", run.id, name, priority, task)
        while context.queues.open_parts(race):
            time.sleep(_POLL_SECONDS)
        if store.run(run.id).stopped:
            raise Stopped
        if (ended := store.part(race)).failure:
            raise (SuiteError if ended.is_suite_error else RunError)(ended.failure)
        return Samples.model_validate_json(store.result(race))

    def measure_peers(request: Request, peers: Sequence[str], progress: Progress) -> list[Samples]:
        return [measure(replace(request, base=Peer(peer)), progress) for peer in peers]

    return replace(racer, measure=measure, measure_peers=measure_peers)
