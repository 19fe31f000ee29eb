"""`perfbot serve` with made-up timings in place of the sandbox, so that its other parts can be tested quickly.

A commit takes as long as its backend.py says. A run doesn't end while its head has a file named `hold`, or there is
one beside the data folder. The last task is written there too.
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from bot.cli.main import main
from bot.service.worker.task import Message
from bot.system.git import Git
from tests.bot.github.project import slowdown_in
from tests.bot.nightly.simulated import Truth, World


def _run(sandbox, order, scratch, cache):
    git, request = Git(order.task.request.repository), order.task.request
    sandbox._settings.data.with_name("last-task.json").write_text(order.task.model_dump_json())
    while (
        git.ask("cat-file", "-e", f"{request.head}:hold") is not None
        or sandbox._settings.data.with_name("hold").exists()
    ):
        yield Message(progress="Holding | @octocat")
        time.sleep(0.1)
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), rows=["toy"])
    for commit in (request.base, request.head):
        world.truths[commit] = Truth(times={"toy": slowdown_in(git.run("show", f"{commit}:backend.py"))})
    samples = world.measure(replace(request, models=["toy"]), None)
    plan = samples.plan.model_copy(update={"suite": request.suite, "merged": list(request.merged)})
    yield Message(end="done", samples=samples.model_copy(update={"plan": plan}))


if __name__ == "__main__":
    with (
        mock.patch.multiple("bot.service.worker.sandbox.OuterSandbox", run=_run, check=mock.Mock()),
        mock.patch("bot.service.worker.measure._MACHINE_LOCK", f"\0perfbot-test-{os.getpid()}"),
        mock.patch("bot.service.app.RETRY_SECONDS", 0.2),
        mock.patch("bot.github.api.retries.FIRST_PAUSE", 0.001),
        mock.patch("bot.service.app._ROUND_SECONDS", 0.1),
        mock.patch("bot.service.worker.measure._ASK_SECONDS", 0.1),
        mock.patch.dict("bot.service.db.queues._POLL_SECONDS", turns=0.05, searches=0.05, measuring=0.05),
    ):
        main()
