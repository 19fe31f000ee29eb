"""Seeded stories of a pull request, with GitHub failing and workflow runs finishing in any order."""

import random

from tests.bot.github.fake_server import impatient
from tests.bot.github.project import BROKEN_BUILD, HARMLESS, slowed

FAULT_RATE = 0.15


def same_repository(project, meanwhile):
    return project.open(HARMLESS), "success"


def fork(project, meanwhile):
    return project.open(slowed(4), fork=True), "failure"


def failed_build(project, meanwhile):
    return project.open(BROKEN_BUILD), "failure"


def conflict(project, meanwhile):
    pull = project.open(HARMLESS)
    project.push_to("main", {"notes.txt": "something else\n"})
    return pull, "error"


def push_during_a_run(project, meanwhile):
    pull = project.open(HARMLESS)
    meanwhile()
    project.push(pull, slowed(4))
    return pull, "failure"


def closed(project, meanwhile):
    pull = project.open(HARMLESS)
    project.run.advance()
    project.change(pull, "closed", state="closed")
    return pull, "error"


def benchmark(project, meanwhile):
    pull = project.open(HARMLESS)
    meanwhile()
    project.say(pull, "/benchmark")
    return pull, "success"


def non_gating_help_and_mistake(project, meanwhile):
    pull = project.open(slowed(4))
    for words in (f"TOY base={pull.sha} head.armed=false", "help", "suite=nothing"):
        project.say(pull, f"/benchmark {words}")
        meanwhile()
    project.actions.finish()
    assert len(project.comments(pull, "reply-")) == 3
    return pull, "failure"


def cancel(project, meanwhile):
    pull = project.open(HARMLESS)
    project.run.advance()
    project.actions.finish("workflow_run")
    project.say(pull, "/benchmark cancel").finish()
    return pull, "error"


def accept_and_queue(project, meanwhile):
    pull = project.open(slowed(4))
    project.actions.finish()
    project.ask(pull, "/benchmark accept it is worth it")
    entry = project.enqueue(pull)
    project.actions.finish()
    assert project.state(entry.sha) == "success"
    return pull, "success"


FLOWS = (same_repository, fork, failed_build, conflict, push_during_a_run, closed)
FLOWS += (benchmark, non_gating_help_and_mistake, cancel, accept_and_queue)
_REALLY_MEASURED = (same_repository, failed_build, conflict, benchmark)


@impatient
def play(project, seed):
    """What went wrong, if anything."""
    order = random.Random(seed)
    project.server.inject(random.Random(f"faults {seed}"), FAULT_RATE)

    def meanwhile():
        for _ in range(order.randrange(5)):
            if runs := project.actions.unfinished():
                order.choice(runs).advance()

    flow = FLOWS[seed % len(FLOWS)]
    if flow not in _REALLY_MEASURED:
        project.make_up_samples()
    pull, expected = flow(project, meanwhile)
    while project.actions.unfinished():
        meanwhile()
    faults = project.leftovers()
    if project.state(pull.sha) != expected:
        faults.append(f"the status is {project.state(pull.sha)}, not {expected}")
    if len(project.comments(pull, "report ")) != (pull.state == "open"):
        faults.append("the report is missing")
    return [f"{flow.__name__}, seed {seed}: {fault}" for fault in faults]
