"""Several races of one build: against each peer, or against itself."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

from bot.builds.environments import own_build
from bot.compare.pipeline import line_up
from bot.compare.request import Itself, Peer, Progress, Request
from bot.core.plan import ROLES, Side
from bot.core.samples import BuildRecord, Samples
from bot.measure.race import CompileCaches, race
from bot.report.peers import PEER_TITLES


def installed_peers() -> list[str]:
    return [peer for peer in PEER_TITLES if find_spec(peer)]


def race_peers(request: Request, peers: Sequence[str], progress: Progress) -> list[Samples]:
    """The head is built and compiled once."""
    start, races = time.monotonic(), []
    with line_up(replace(request, base=Peer(peers[0])), progress) as grid, CompileCaches() as caches:
        for peer in peers:
            base = own_build(peer, grid.builds["base"].environment)
            plan = grid.samples.plan.model_copy(update={"base": Side(backend=peer)})
            records = grid.samples.builds | {"base": BuildRecord(dependencies=dict(base.dependencies))}
            samples = grid.samples.model_copy(update={"plan": plan, "builds": records})
            against = replace(grid, samples=samples, builds={**grid.builds, "base": base})
            samples = race(against, progress.measuring, caches, keep=() if peer == peers[-1] else ("head",))
            for name in grid.entries:
                caches.drop(name, "base")
            races.append(samples.model_copy(update={"seconds": time.monotonic() - start}))
            start = time.monotonic()
    return races


def race_itself(request: Request, seconds: float, progress: Progress) -> list[Samples]:
    """Unchanged, and slowed by the resolution, by turns: once each, and then until the time is up."""
    races: list[Samples] = []
    with line_up(replace(request, base=Itself()), progress) as grid, CompileCaches() as caches:
        plan, end = grid.samples.plan, time.monotonic() + seconds
        slowed = plan.model_copy(update={"head": plan.head.model_copy(update={"planted": plan.resolution})})
        for chosen in itertools.cycle((plan, slowed)):
            if len(races) >= 2 and (
                time.monotonic() > end or all(row.failures or row.skipped for row in races[0].rows)
            ):
                break
            progress.step(f"Race {len(races) + 1}: {'a planted slowdown' if chosen is slowed else 'unchanged'}")
            samples = grid.samples.model_copy(update={"plan": chosen})
            races.append(race(replace(grid, samples=samples), progress.measuring, caches, keep=ROLES))
    return races
