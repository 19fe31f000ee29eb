"""`perfbot init`: it writes the config, the workflows and a backend adapter, and tries them on a small model."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jinja2
import numpy as np
import onnx

from bot.builds.revisions import default_branch
from bot.compare.pipeline import measure
from bot.compare.progress import Progress
from bot.compare.request import Itself, Request
from bot.core.config import CONFIG_PATH, Config
from bot.core.errors import InputError
from bot.judge.results import RowResult
from bot.judge.verdicts import judge
from bot.report import figures
from bot.report.page import one_line, printable
from bot.system.files import write_whole
from bot.system.git import Git
from bot.system.origin import own_source, without_credentials

WORKFLOWS = ("perfbot.yml", "perfbot-report.yml", "perfbot-command.yml", "perfbot-cache.yml", "perfbot-nightly.yml")
_WRITTEN_BY = "# Written by `perfbot init`"
_SOURCE = re.compile(r"(?:git\+)?((?:https?|ssh|file)://[\w.~:/@%+-]+)@([0-9a-f]{40,64})", re.A)
_NAME_A_SOURCE = "name one with --source https://HOST/OWNER/perfbot@COMMIT, with the commit in full"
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
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("templates", "."),
    variable_start_string="<<",  # Actions has a use for {{ }}
    variable_end_string=">>",
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ADAPTER_TEXT = _TEMPLATES.get_template(f"{ADAPTER}.j2").render(trial_graph=_TRIAL_GRAPH, file=ADAPTER)


def install(directory: Path, source: str | None, *, backend: str, build: str) -> Iterator[str]:
    """Yields a line for the user about each file. The workflows are replaced; a config is kept."""
    git = Git.containing(directory)
    # perfbot's own repository runs the bot of each pull request's base.
    is_perfbot = not source and (git.root / "templates/github/perfbot.yml.j2").is_file()
    pin = None if is_perfbot else _pin(source or own_source())
    branch = default_branch(git) or git.run("branch", "--show-current") or "main"
    files = {Path(".github/workflows", name): render(name, pin, branch) for name in WORKFLOWS}
    for path in files:
        if (git.root / path).exists() and _WRITTEN_BY.encode() not in (git.root / path).read_bytes():
            raise InputError(f"{path} was not written by `perfbot init`; rename it, so that nothing is lost")
    if (git.root / CONFIG_PATH).exists():
        yield f"kept {CONFIG_PATH}"
    else:
        files = {CONFIG_PATH: render(CONFIG_PATH.name, pin, "", backend=backend, build=build)} | files
    for path, text in files.items():
        (git.root / path).parent.mkdir(parents=True, exist_ok=True)
        write_whole(git.root / path, text.encode())
        yield f"wrote {path}"
    yield f"The workflows take {branch} for the default branch"
    if pin:
        yield f"The workflows install {pin}"
    if pin and pin.startswith("git+file:"):
        yield f"GitHub's runners can't reach that address. Push perfbot to one that they can, and {_NAME_A_SOURCE}."


def render(name: str, pin: str | None, branch: str, **strings: str) -> str:
    branch = re.sub(r"[+!]", r"\\\g<0>", branch)  # the filter is a pattern
    quoted = {key: json.dumps(text, ensure_ascii=False) for key, text in strings.items()}
    template = _TEMPLATES.get_template(f"github/{name}.j2")
    return template.render(quoted, pin=pin, default_branch=branch, written_by=_WRITTEN_BY)


def _pin(source: str | None) -> str:
    """By URL and commit, as the bare name may belong to anyone on a package index."""
    if not source:
        raise InputError(f"perfbot was not built from a git clone, so the workflows have no source; {_NAME_A_SOURCE}")
    source = re.sub(r"^[\w.-]+@([\w.-]+):(?!//)", r"https://\1/", source.strip())  # runners have no SSH key
    if not (match := _SOURCE.fullmatch(without_credentials(source).replace("ssh://", "https://", 1))):
        raise InputError(f"the source must be a git URL and a commit: {_NAME_A_SOURCE}")
    return f"git+{match[1]}@{match[2]}"


def choose_connection(root: Path, backend: str | None, build: str | None) -> tuple[str, str]:
    """The backend and the build command for a new config."""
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
    return backend or (default if has_default else ADAPTER.stem), build or next(guesses, "true")


def scaffold_adapter(root: Path, backend: str) -> Iterator[str]:
    if backend == ADAPTER.stem and not (root / ADAPTER).exists():
        write_whole(root / ADAPTER, _ADAPTER_TEXT.encode())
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
    adapter = root / ADAPTER
    if backend == ADAPTER.stem and adapter.is_file() and adapter.read_bytes() == _ADAPTER_TEXT.encode():
        return True, f"{ran} That was a placeholder: fill in {ADAPTER}, and run `perfbot init` again."
    hook = "It has no working profile hook, so reports won't name kernels. " if row.head.costs.kernels is None else ""
    return True, f"{ran} {hook}Next, try `perfbot compare`."


def _run_small_model(root: Path, progress: Progress) -> RowResult:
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
