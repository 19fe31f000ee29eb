"""GitHub never sends an event again by itself. What was missed is worked out from how the repository stands."""

import time
from datetime import UTC, datetime

from bot.github.api.events import Changed, Commented
from bot.github.command_parser import find_commands
from bot.service.context import Context
from bot.service.db.runs import NIGHT, subject_of
from bot.service.deliveries import Delivery, Event, Touched
from bot.service.runs.start import turn_for

_OVERLAP_SECONDS = 600  # GitHub's clock is not ours, and its lists lag


def catch_up(context: Context, repository: str) -> None:
    store, github, now = context.store, context.app.client(repository), time.time()
    listed, caught_up = store.marks(repository)
    # Older commands may have been obeyed under Actions.
    since = datetime.fromtimestamp(int(max(listed, caught_up - _OVERLAP_SECONDS)), UTC)
    measured = {run.pull for run in store.active_runs() if run.repository == repository} - {NIGHT}
    events: list[Event] = [Touched(pull) for pull in measured]
    for pull in github.changed_since(since):
        if store.last_subject(repository, pull.number) != subject_of(pull.sha, pull):
            events.append(Changed(pull.number, pull.sha))
    commands = [comment for comment in github.commented_since(since) if find_commands(comment.body)]
    for event in (*events, *github.merge_queue(), *commands):
        if delivery := Delivery.of(repository, event, f"{type(event).__name__}-{now}"):
            if isinstance(event, Commented):
                delivery = delivery.model_copy(update={"received": event.created.timestamp()})
            # Its first turn may have been spent on a refusal. Turns are added one at a time, to keep their order.
            if not (run := store.run_for(delivery.key)) or run.state == "planning":
                context.queues.add_once([turn_for(delivery, attempt=f"@{now}")])
    store.mark_caught_up(repository, now)
