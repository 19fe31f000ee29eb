"""Results that GitHub refused. Each is tried again, less and less often, for as long as its run is kept."""

from bot.github.api.events import Changed
from bot.service.context import Context
from bot.service.deliveries import Delivery
from bot.service.runs.monitor import finishing_turn
from bot.service.runs.start import turn_for

_MOST_ROUNDS_APART = 32


class Republisher:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._rounds: dict[int, int] = {}  # for which each run has been waiting

    def make_round(self) -> None:
        store, queues = self._context.store, self._context.queues
        runs = [run for run in store.unreported_runs() if self._context.settings.listed(run.repository)]
        self._rounds = {run.id: self._rounds.get(run.id, 0) + 1 for run in runs}
        for run in runs:
            rounds = self._rounds[run.id]
            if rounds.bit_count() > 1 and rounds % _MOST_ROUNDS_APART:  # rounds 1, 2, 4 and so on
                continue
            if run.plan:
                queues.add_unless_open(finishing_turn(run))
            else:  # it had nothing to measure, and is planned again
                event = Changed(run.pull, (run.subject or "").partition(" ")[0])
                delivery = Delivery(key=run.key, repository=run.repository, received=run.received, event=event)
                queues.add_unless_open(turn_for(delivery))
