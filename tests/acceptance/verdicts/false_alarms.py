"""Show that sound runtimes raise no alarm over accuracy, memory or isolation.

`python -m tests.acceptance.verdicts.false_alarms`.
"""

import json
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

import compiler
from bench_suite.accuracy import tolerance
from bench_suite.cases import build_case, read_arrays
from bench_suite.reference import name_inputs, open_session
from bench_suite.suites import Row, load_suite, select_rows
from bot.core.values import parse_models
from bot.judge.accuracy import judge_accuracy
from bot.measure.outputs import Call, Checker, Returned
from tests.conftest import GIT_ENVIRONMENT, Repository

app = typer.Typer(add_completion=False)
Suites = Annotated[str, typer.Option(help="Bundled suites or files, separated by commas.")]


def rows_of(suites: str, models: str) -> list[Row]:
    rows = {row.name: row for suite in suites.split(",") for row in load_suite(suite, Path.cwd())}
    return select_rows(list(rows.values()), parse_models(models))


@app.command()
def accuracy(suites: Suites = "pr,full", models: str = "", onnx86: bool = False) -> None:
    """Check the outputs of optimised ONNX Runtime, or of onnx86, on every input set of every row."""
    alarms = []
    print("| Row | Error | Share of the tolerance | Accuracy |\n|---|--:|--:|---|")
    for row in rows_of(suites, models):
        case, limit = build_case(row), tolerance(row)
        inputs = map(read_arrays, case.inputs)
        if onnx86:
            outputs = map(compiler.compile(case.model).run, inputs)
        else:
            session = open_session(case.model, optimise=True)
            outputs = [session.run(None, name_inputs(session, arrays)) for arrays in inputs]
        calls = [Call(index, [array.copy() for array in arrays]) for index, arrays in enumerate(outputs)]
        check = Checker(case, limit).check(Returned(calls, []))
        found = judge_accuracy(None, check, limit)
        print(f"| {row.name} | {check.error:.1e} | {check.error / limit:.1%} | {found} |", flush=True)
        alarms += [row.name] * (found == "broken")
    sys.exit(f"False alarms: {', '.join(alarms)}" if alarms else 0)


@app.command()
def race(suite: str = "pr", models: str = "", onnx86: bool = False) -> None:
    """Run `perfbot compare` on a change of one comment, beside optimised ONNX Runtime or in onnx86."""
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder), {**os.environ, **GIT_ENVIRONMENT})
        repository.git("init", "--quiet")
        if onnx86:
            repository.copy_from_project("bench_suite", "bot", "compiler", "templates", ".github/perfbot.toml")
            repository.copy_from_project("pyproject.toml", "constraints.txt", "README.md")
        else:
            repository.write({"requirements.txt": f"onnxruntime=={version('onnxruntime')}\n"})
            repository.configure(backend="onnxruntime", build="uv pip install -r requirements.txt")
        repository.configure(resolution="50%", time_budget=1)  # four launches a row: speed is not in question
        repository.commit()
        edited = repository.root / ("compiler/model.py" if onnx86 else "requirements.txt")
        edited.write_text(edited.read_text() + "# A comment.\n")
        suite = str(Path(suite).resolve()) if Path(suite).is_file() else suite
        with repository.start("compare", "--suite", suite, "--models", models, "--format", "json", stderr=None) as bot:
            report = json.load(bot.stdout)
    alarms = [report["error"]] if "error" in report else []
    print("| Row | Accuracy | Running memory, MB | Leaked a call, bytes | Alarms |\n|---|---|--:|--:|---|")
    for row in report["rows"]:
        sides = [row["base"], row["head"]]
        found = row["risen_costs"] + [
            side[key]["message"] for side in sides for key in ("failure", "flaky") if side[key]
        ]
        found += [row["accuracy"]] * (row["accuracy"] not in ("pass", "plausible"))
        running, leaked = (
            " → ".join(f"{side['costs'][key] / unit:.0f}" for side in sides if side["costs"])
            for key, unit in (("running_bytes", 2**20), ("leaked_bytes", 1))
        )
        print(f"| {row['name']} | {row['accuracy']} | {running} | {leaked} | {', '.join(found) or 'none'} |")
        alarms += [f"{row['name']}: {each}" for each in found]
    sys.exit(f"False alarms: {'; '.join(alarms)}" if alarms else 0)


if __name__ == "__main__":
    app()
