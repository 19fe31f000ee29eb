"""Races between the commits of one repository, all under one commit's config and suite."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bench_suite.errors import SuiteError
from bench_suite.suites import load_suite, select_rows
from bot.builds.checkout import check_out
from bot.builds.revisions import resolve_head
from bot.compare import pipeline
from bot.compare.pipeline import race_peers
from bot.compare.progress import Progress
from bot.compare.request import Request
from bot.core.config import Config, read_config
from bot.core.errors import InputError, RunError
from bot.core.plan import Goal
from bot.core.samples import Samples
from bot.judge.results import Report
from bot.judge.verdicts import judge
from bot.system.git import Git

RACE_ERRORS = (InputError, SuiteError, RunError, OSError)


@dataclass(frozen=True)
class Racer:
    git: Git
    request: Request
    config: Config
    suite_rows: Sequence[str]
    rows: Sequence[str]  # those that were asked for
    progress: Progress
    measure: Callable[[Request, Progress], Samples] = pipeline.measure
    measure_peers: Callable[[Request, Sequence[str], Progress], list[Samples]] = race_peers

    @classmethod
    def under(cls, revision: str, request: Request, progress: Progress, *, nightly: bool) -> "Racer":
        git = Git.containing(request.repository)
        with check_out(git, resolve_head(git, revision)) as checkout:
            config = read_config(checkout.source, checkout.commit[:7]) or Config()
            suite = request.suite or (config.nightly_suite if nightly else config.suite)
            rows = load_suite(suite, request.suite_root or checkout.source)
        chosen = [row.name for row in select_rows(rows, request.models)]
        request = replace(request, config_from=checkout.commit, suite=suite)
        return cls(git, request, config, [row.name for row in rows], chosen, progress)

    @property
    def suite(self) -> str:
        return self.request.suite or self.config.nightly_suite

    @property
    def resolution(self) -> float:
        return self.request.resolution or self.config.resolution

    def samples(self, base: str, head: str, rows: Sequence[str]) -> Samples:
        """With the causes of changes, and every row's kernels."""
        return self._measure(replace(self.request, base=base, head=head, models=rows, profile=True))

    def race(
        self,
        base: str,
        head: str,
        rows: Sequence[str],
        resolution: float | None = None,
        *,
        goal: Goal = "verdict",
        explain: bool = False,
    ) -> Report:
        request = replace(self.request, base=base, head=head, models=rows, goal=goal, explain=explain)
        return judge([self._measure(replace(request, resolution=max(0.001, resolution or self.resolution)))])

    def _measure(self, request: Request) -> Samples:
        self.progress.step(f"Racing {str(request.head)[:7]} against {str(request.base)[:7]}")
        return self.measure(request, self.progress)
