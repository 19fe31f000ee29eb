"""A real git repository whose commits have known speeds. Only the timing is made up: the judging is the real one."""

import math
import os
import subprocess
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np

from bot.compare.request import Request
from bot.core.config import Config
from bot.core.errors import RunError
from bot.core.plan import ROLES, Side
from bot.core.samples import Failure, Launch, Machine, OutputCheck, RowSamples, SideRun
from bot.judge.replay import Recording, replay_launches
from bot.judge.schedule import default_seconds
from bot.nightly.bisect import bisect
from bot.nightly.night import nightly
from bot.nightly.racer import Racer
from bot.nightly.state import State
from bot.nightly.storage import Folder
from bot.system.git import Git
from tests.bot import made_samples as made
from tests.bot.in_process import run_in_process

QUIET = Recording(np.random.default_rng(0).normal(0, 0.002, (100, 2)), 2.0).both_ways_round()
_NO_BUILD = Failure(stage="build", message="the build command exited with status 1")
_RIGHT, _WRONG = (OutputCheck(error=error, output="y") for error in (4e-7, 0.02))


@dataclass(frozen=True)
class Truth:
    times: dict = field(default_factory=dict)  # of a call, as a multiple of the first commit's
    wrong: frozenset = frozenset()
    crashing: frozenset = frozenset()
    flaky: frozenset = frozenset()
    builds: bool = True


class World:
    def __init__(self, folder, rows=("a", "b"), noise=QUIET, seed=0):
        self.git, self.history = Git(folder / "simulated"), Folder(folder / "history")
        self.git.root.mkdir()
        self.git.run("init", "--quiet", "--initial-branch=main")
        self.rows, self.noise, self.random = list(rows), noise, np.random.default_rng(seed)
        self.cpu, self.threads, self.machine_speeds = "Xeon", 1, {}
        self.truths, self.head, self.races, self.is_down = {}, None, [], lambda request: False
        self.suite, self.clone = None, None  # a name other than the config's; where nights run, if not in `git`
        self.clock = 1_700_000_000
        self.first = self.commit("Begin")

    @property
    def racer(self):
        silent = SimpleNamespace(step=lambda text: None)
        git = self.clone or self.git
        return Racer(git, Request(git.root, suite=self.suite), Config(), self.rows, self.rows, silent, self.measure)

    def commit(
        self,
        title="Change",
        *,
        onto=None,
        merging=None,
        builds=True,
        wrong=None,
        crashing=None,
        flaky=None,
        **slowdowns,
    ):
        """Each slowdown multiplies a row's time. All but `builds` lasts into later commits."""
        parent = onto or self.head
        before = self.truths.get(merging or parent, Truth())
        times = before.times | {row: before.times.get(row, 1) * factor for row, factor in slowdowns.items()}
        named = {"wrong": wrong, "crashing": crashing, "flaky": flaky}
        faults = {key: frozenset(rows) for key, rows in named.items() if rows is not None}
        self.clock += 8 * 3600
        script = f"commit refs/heads/main\nmark :1\ncommitter Ada <ada@example.invalid> {self.clock} +0000\n"
        script += f"data {len(title.encode())}\n{title}\n" + (f"from {parent}\n" if parent else "")
        script += (f"merge {merging}\n" if merging else "") + "\nget-mark :1\n"
        command = ["git", "fast-import", "--quiet", "--force"]
        self.head = subprocess.check_output(command, input=script, cwd=self.git.root, text=True).strip()
        self.truths[self.head] = replace(before, times=times, builds=builds, **faults)
        return self.head

    def commits(self, count, **changes):
        return [self.commit(**changes) for _ in range(count)]

    def state(self):
        return State.after(self.history.runs(_fail))

    def night(self, github=None, **options):
        self.races.clear()
        return nightly(self.racer, self.history, self.state(), github, **options)

    def perfbot(self, *arguments):
        """The real command on this history, in this process, so that its races can be made up."""
        words = ["perfbot", *arguments, "--history", str(self.history.path)]
        with (
            mock.patch.object(Racer, "under", return_value=self.racer),
            mock.patch.dict(os.environ, GITHUB_TOKEN=""),
        ):
            return run_in_process(words)

    def bisect(self, metric=None):
        return bisect(self.racer, self.first, self.head, metric)

    def measure(self, request, progress):
        self.races.append(request)
        if self.is_down(request):
            raise RunError("the runner was lost")
        resolution = request.resolution or 0.03
        plan = made.plan(
            request.models,
            **{role: Side(backend="toy", commit=getattr(request, role), source_digest=role) for role in ROLES},
            suite=request.suite or "full",
            goal=request.goal,
            resolution=resolution,
            seconds_per_shard=default_seconds(len(request.models), resolution),
        )
        plan = plan.model_copy(update={"rows": [row.model_copy(update={"threads": self.threads}) for row in plan.rows]})
        truths = {role: self.truths[getattr(request, role)] for role in ROLES}
        base, head = (truths[role].times for role in ROLES)
        recordings = [self.noise.slowed(head.get(name, 1) / base.get(name, 1) - 1) for name in request.models]
        ratios = dict(zip(request.models, replay_launches(recordings, plan, self.random), strict=True))
        rows = [self._row(name, truths, ratios[name], request.profile) for name in request.models]
        return made.samples(*rows, plan=plan, machine=Machine(cpu=self.cpu, cores=2))

    def _row(self, name, truths, ratios, profile):
        failures = {role: made.CRASH for role in ROLES if name in truths[role].crashing}
        failures |= {role: _NO_BUILD for role in ROLES if not truths[role].builds}
        call = 4e7 * truths["base"].times.get(name, 1) / self.machine_speeds.get(name, 1)

        def run(role, typical, total):
            fastest = call * math.exp(-typical)
            turn = [round(fastest), round(4 * call * math.exp(-total) - fastest)]  # sets the two metrics apart
            check = _WRONG if name in truths[role].wrong else _RIGHT
            return SideRun(turns=[turn], check=check, compile_seconds=3, peak_bytes=2**28)

        base = run("base", 0, 0)
        pairs = [{"base": base, "head": run("head", *pair)} for pair in zip(*ratios, strict=True)]
        launches = [
            Launch(runs={role: pair[role] for role in ROLES if role not in failures}, seconds=2) for pair in pairs
        ]
        kernels = made.profile(("conv", "c1", 30), ("matmul", "m1", 8), ("pointwise", "p1", 2)) if profile else None
        inquiry = made.inquiry(kernels, kernels) if profile and not failures else None
        flaky = {role: made.CRASH for role in ROLES if name in truths[role].flaky}
        return RowSamples(
            name=name, model_digest="0" * 32, launches=launches, failures=failures, flaky=flaky, inquiry=inquiry
        )


def _fail(damage):
    raise AssertionError(damage)
