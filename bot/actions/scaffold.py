"""The part of `perfbot init` that connects a compiler: a backend, a build line, and a small model to try them."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2

from bot.compare.pipeline import measure
from bot.compare.request import Itself, Progress, Request
from bot.core.config import CONFIG_PATH, Config
from bot.core.errors import InputError
from bot.judge.results import RowResult
from bot.judge.verdicts import judge
from bot.report import figures
from bot.report.page import one_line, printable
from bot.system.files import write_whole
from bot.system.git import Git

ADAPTER = Path("perfbot_backend.py")
_TRIAL_GRAPH = "perfbot_trial"
_BUILDS = {
    "pyproject.toml": "uv pip install .",
    "setup.py": "uv pip install .",
    "CMakeLists.txt": "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build --parallel $(nproc)",
    "Cargo.toml": "cargo build --release",
    "Makefile": "make -j $(nproc)",
    "requirements.txt": "uv pip install -r requirements.txt",
}


@dataclass(frozen=True)
class Connection:
    """The first lines of a new config."""

    backend: str
    build: str


def choose_connection(root: Path, backend: str | None, build: str | None) -> Connection:
    if (root / CONFIG_PATH).exists() and (backend or build):
        raise InputError(f"{CONFIG_PATH} is kept as it is, so set the backend and the build there")
    default = Config().backend
    has_default = (root / f"{default.replace('.', '/')}.py").is_file()
    # A pyproject.toml may hold nothing but a linter's settings.
    guesses = (
        command
        for file, command in _BUILDS.items()
        if (root / file).is_file() and (file != "pyproject.toml" or b"[project]" in (root / file).read_bytes())
    )
    return Connection(backend or (default if has_default else ADAPTER.stem), build or next(guesses, "true"))


def scaffold_adapter(root: Path, backend: str) -> Iterator[str]:
    if backend == ADAPTER.stem and not (root / ADAPTER).exists():
        write_whole(root / ADAPTER, _adapter_text().encode())
        yield f"wrote {ADAPTER}"


def try_backend(root: Path, backend: str, progress: Progress) -> tuple[bool, str]:
    """Whether all is well so far, and what to tell the user."""
    if not Git(root).commit("HEAD"):
        return True, "Make a first commit, and run `perfbot init` again to try the backend."
    row = _run_small_model(root, progress)
    if failure := row.head.failure or row.head.flaky:
        log = "".join(f"\n  │ {line}" for line in printable(failure.log).splitlines())
        return False, f"The backend failed to {failure.stage}: {one_line(failure.message)}{log}"
    assert row.head.check and row.head.costs
    error = figures.error(row.head.check.error)
    if row.accuracy != "pass":
        return False, f"The backend's Relu(x @ w + b) is wrong, or varies from call to call: the error is {error}."
    ran = f"Ran Relu(x @ w + b) through {one_line(backend)}, with an error of {error}."
    if (
        backend == ADAPTER.stem
        and (root / ADAPTER).is_file()
        and (root / ADAPTER).read_bytes() == _adapter_text().encode()
    ):
        return True, f"{ran} That was a placeholder: fill in {ADAPTER}, and run `perfbot init` again."
    hook = "It has no working profile hook, so reports won't name kernels. " if row.head.costs.kernels is None else ""
    return True, f"{ran} {hook}Next, try `perfbot compare`."


def _adapter_text() -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("templates", "."), keep_trailing_newline=True)
    return environment.get_template(f"{ADAPTER}.j2").render(trial_graph=_TRIAL_GRAPH, file=ADAPTER)


def _run_small_model(root: Path, progress: Progress) -> RowResult:
    import numpy as np
    import onnx

    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> {_TRIAL_GRAPH} (float[4,16] x) => (float[4,16] y)'
        " {product = MatMul(x, w) biased = Add(product, b) y = Relu(biased)}"
    )
    random = np.random.default_rng(0)
    for name, shape in (("w", (16, 16)), ("b", (16,))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
    for node in model.graph.node:
        node.name = node.op_type
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "small.onnx"))
        Path(folder, "suite.toml").write_text('[[model]]\nname = "small"\nsource = "small.onnx"\n')
        request = Request(root, base=Itself(), suite="suite.toml", suite_root=Path(folder), head_alone=True)
        return judge([measure(request, progress)]).rows[0]
