"""The dashboard: static pages with relative links, which need no server and no network."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import jinja2

from bot.compare.progress import counting
from bot.core.errors import InputError
from bot.judge.results import Verdict
from bot.nightly import wording
from bot.nightly.dashboard.charts import overview, row_view
from bot.nightly.dashboard.table import history_table, write_csv
from bot.nightly.records import Commit, Point, Run
from bot.nightly.state import State
from bot.nightly.storage import Folder
from bot.report import figures
from bot.report.comparison import comparison_page
from bot.report.html import render_line
from bot.report.page import Page
from bot.report.peers import PEER_TITLES
from bot.system.files import write_whole
from bot.system.janitor import scratch_directory

_SIGNATURE = '<meta name="generator" content="perfbot">'
_ASSETS = (
    ("templates", "dashboard/site.css"),
    ("templates", "dashboard/site.js"),
    ("plotly", "package_data/plotly.min.js"),
)


@dataclass(frozen=True)
class _Listed:
    id: str
    recorded: datetime
    commit: Commit
    verdict: Verdict
    headline: str


def write_site(history: Folder, out: Path) -> list[str]:
    """Gives a line for each damaged file. The pages that are there stay until all the new ones are written."""
    index = out / "index.html"
    if out.is_file() or (index.exists() and _SIGNATURE.encode() not in index.read_bytes()):
        raise InputError(f"{out} holds something other than a dashboard; name another folder, so that nothing is lost")
    with scratch_directory(out) as scratch:
        for folder in ("models", "runs", "assets"):
            (scratch.path / folder).mkdir()
            (out / folder).mkdir(exist_ok=True)
        damaged = _draw(history, scratch.path)
        for page in [path for path in scratch.path.rglob("*") if path.is_file() and path != scratch.path / index.name]:
            page.replace(out / page.relative_to(scratch.path))
        write_whole(index, (scratch.path / index.name).read_bytes())  # last, so that its links work
    return damaged


def page_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("templates", "dashboard"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def _draw(history: Folder, out: Path) -> list[str]:
    for package, asset in _ASSETS:
        (out / "assets" / Path(asset).name).write_bytes(files(package).joinpath(asset).read_bytes())
    site = _Site(out)
    table = history_table(site.with_run_pages(history.runs(site.damaged.append)))
    views = []
    for name, lines in counting(list(table.groupby("row", sort=False)), "rows drawn", history.tell):
        views.append(view := row_view(str(name), lines))
        site.write("model.html", f"models/{view.name}.html", row=view, point=site.latest.get(view.name))
    current = site.last.suite_rows if site.last else []
    site.write(
        "index.html",
        "index.html",
        rows=[view for view in views if not current or view.name in current],
        retired=[view.name for view in views if current and view.name not in current],
        overview=overview(table),
    )
    site.write("runs.html", "runs.html", runs=site.listed[::-1])
    site.write("badge.svg", "badge.svg")
    with (out / "history.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(table, file)
    return site.damaged


class _Site:
    def __init__(self, out: Path) -> None:
        self.state, self.damaged, self.listed = State(), list[str](), list[_Listed]()
        self.last: Run | None = None
        self.latest: dict[str, Point] = {}  # each row's, with a rate
        self.culprits: dict[tuple[str, str], list[Commit]] = {}  # by run and row
        self.repository_url: str | None = None
        self._out = out
        self._environment = page_environment()
        self._environment.filters["line"] = render_line
        self._environment.globals |= {
            "site": self,
            "figures": figures,
            "wording": wording,
            "peer_titles": PEER_TITLES,
            "signature": _SIGNATURE,
        }

    def write(self, template: str, path: str, **content: object) -> None:
        page = self._environment.get_template(f"{template}.j2").render(content, root="../" * path.count("/"))
        (self._out / path).write_text(page, encoding="utf-8")

    def with_run_pages(self, runs: Iterator[Run]) -> Iterator[Run]:
        """Writes each run's page as it passes, so that no report is kept."""
        for run in runs:
            self.state.add(run)
            if run.is_idle:
                yield run  # it has no page, but may accept drift
                continue
            self.repository_url = run.repository_url or self.repository_url
            if not run.past:
                self.last = run
                self.latest |= {point.name: point for point in run.points if point.rate}
            for found in run.found:
                for row in {row for symptom in found.symptoms for row in symptom.rows}:
                    self.culprits.setdefault((run.id, row), []).extend([found.culprit] if found.culprit else [])
            self.listed.append(_Listed(run.id, run.recorded, run.commit, run.verdict, wording.night_headline(run)))
            races: list[tuple[str, Page]] = [(race.purpose, comparison_page(race.report)) for race in run.races]
            races += [("culprit", comparison_page(found.evidence)) for found in run.found if found.evidence]
            self.write("run.html", f"runs/{run.id}.html", run=run, races=races)
            yield run
