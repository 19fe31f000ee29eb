"""Work that asks for race after race: a bisect, or a shard of a night. Its logic runs on the server."""

import logging

from bot.compare.progress import TextProgress
from bot.compare.request import Request
from bot.core.errors import InputError
from bot.github.outcomes import cause_of
from bot.nightly import commands
from bot.nightly.racer import Racer
from bot.report.page import one_line
from bot.service.clones import updated_clone
from bot.service.context import Context
from bot.service.db.queues import Priority
from bot.service.db.runs import NIGHT, StoredRun
from bot.service.runs.nights import measure_shard
from bot.service.runs.races import Stopped, on_workers
from bot.service.runs.trust import owner_of_head

_log = logging.getLogger(__name__)


def search(context: Context, part: str) -> None:
    store, machine = context.store, context.machine.name
    stored = store.run(store.part(part).run)
    store.claim_part(part, machine)
    try:
        result = measure_shard(context, stored, part) if stored.pull == NIGHT else _bisect(context, stored, part)
        store.update_part(part, machine, done=True, result=result.model_dump_json())
    except Stopped:
        pass
    except Exception as error:
        store.update_part(part, machine, done=True, error=one_line(cause_of(error)))


def _bisect(context: Context, stored: StoredRun, part: str) -> commands.Bisection:
    job = stored.job
    git = updated_clone(context, stored.repository, job.base, job.head)
    # The base is checked out here, outside the sandbox, for its config.
    if not git.run("for-each-ref", "--count=1", "--contains", job.base, "refs/remotes", "refs/tags"):
        raise InputError(f"the base of a bisect must be on a branch or a tag, and {job.base[:7]} is not")
    request = Request(git.root, suite=job.suite, models=job.models, resolution=job.resolution)
    racer = Racer.under(job.base, request, TextProgress(_log.debug), nightly=False)
    racer = on_workers(racer, context, stored, part, lambda _: owner_of_head(job), Priority.BISECT)
    return commands.bisect(racer, git.run("merge-base", job.base, job.head), job.head, None)
