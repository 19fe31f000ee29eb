"""Generated git repositories, and the real `perfbot` command to run in them."""

import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from uv import find_uv_bin

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime before `bench_suite` has set it

PROJECT = Path(__file__).parent.parent
GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
}
# A build that does nothing but spare each worker the 0.7 s that this one version takes to import.
QUICK_BUILD = "uv pip install --quiet 'ml_dtypes!=0.7.0'"


def pytest_collection_modifyitems(items):
    # The longest files go first, so that no core is left waiting for one at the end.
    longest = ("test_end_to_end.py", "test_zoo_models.py", "test_onnx_nodes.py", "test_machines.py")
    items.sort(key=lambda item: item.path.name not in longest)
    gc.freeze()  # or every full collection would walk all the imported libraries again


class Run(subprocess.CompletedProcess):
    """A finished `perfbot` command. `report` and `rows` need `--format json`."""

    @property
    def report(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def rows(self):
        return {row["name"]: row for row in self.report["rows"]}


class Repository:
    def __init__(self, root, environment):
        self.root = root
        self.environment = dict(environment)

    def git(self, *arguments):
        command = ["git", *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.root, env=self.environment, text=True).strip()

    def write(self, files):
        """`files` maps paths to text, bytes or an ONNX model."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, onnx.ModelProto):
                content = content.SerializeToString()
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def copy_from_project(self, *names):
        for name in names:
            if (PROJECT / name).is_dir():
                shutil.copytree(PROJECT / name, self.root / name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                self.write({name: (PROJECT / name).read_bytes()})

    def replace(self, name, old, new):
        text = (self.root / name).read_text()
        assert text.count(old) == 1, f"{old!r} is in {name} {text.count(old)} times"
        self.write({name: text.replace(old, new)})

    def configure(self, **settings):
        """Set keys in .github/perfbot.toml, keeping the others."""
        path = self.root / ".github/perfbot.toml"
        lines = path.read_text().splitlines() if path.exists() else []
        lines = [line for line in lines if line.partition(" = ")[0] not in settings]
        self.write({path: "\n".join([*lines, *_toml_lines(settings), ""])})

    def write_suite(self, rows):
        """`rows` maps a name to its keys. An ONNX model under `source` is saved beside the suite."""
        lines = []
        for name, keys in rows.items():
            if isinstance(keys["source"], onnx.ModelProto):
                self.write({f"{name}.onnx": keys["source"]})
                keys = {**keys, "source": f"{name}.onnx"}
            lines += ["[[model]]", *_toml_lines({"name": name, **keys})]
        self.write({"suite.toml": "\n".join(lines)})
        self.configure(suite="suite.toml")

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        return self.git("rev-parse", "HEAD")

    def start(self, *arguments, **options):
        command = [Path(sys.executable).with_name("perfbot"), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, **{"cwd": self.root, "env": self.environment, **pipes, **options})

    def perfbot(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=300)
            finally:
                process.kill()
        return Run(process.args, process.returncode, stdout, stderr)

    def compare(self, *arguments):
        return self.perfbot("compare", *arguments, "--format", "json")


def _toml_lines(table):
    def value(item):
        return "{" + ", ".join(_toml_lines(item)) + "}" if isinstance(item, dict) else json.dumps(item)

    return [f"{key} = {value(item)}" for key, item in table.items()]


@pytest.fixture(scope="session")
def bot_environment(tmp_path_factory):
    """One perfbot cache for the session, so equal sources are built once. uv keeps its own cache of downloads."""
    uv_cache = subprocess.check_output([find_uv_bin(), "cache", "dir", "--color=never"], text=True).strip()
    cache = tmp_path_factory.mktemp("cache")
    uv = {"UV_CACHE_DIR": uv_cache, "UV_LINK_MODE": "hardlink"}  # quicker than copies
    yield {**os.environ, **GIT_ENVIRONMENT, **uv, "XDG_CACHE_HOME": str(cache)}
    shutil.rmtree(cache)


@pytest.fixture
def make_repository(tmp_path, bot_environment):
    """Makes an empty repository on the branch main, or a clone with the given arguments."""

    def make(name="repository", clone=()):
        repository = Repository(tmp_path / name, bot_environment)
        repository.root.mkdir()
        repository.git(*(("clone", "--quiet", *clone, ".") if clone else ("init", "--quiet", "--initial-branch=main")))
        return repository

    return make


@pytest.fixture
def compiler_repository(make_repository):
    """A copy of this project, not yet committed. Give it a suite with `write_suite`."""
    repository = make_repository()
    repository.copy_from_project("bench_suite", "bot", "compiler", "templates", ".github/perfbot.toml", ".gitignore")
    repository.copy_from_project("pyproject.toml", "constraints.txt", "README.md")
    return repository


@pytest.fixture(scope="session")
def matmul_model():
    return one_matmul()


def one_matmul():
    """y = x @ w, with 8 features."""
    weights = onnx.numpy_helper.from_array(np.random.default_rng(0).standard_normal((8, 8), np.float32), "w")
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 8]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], "matmul", [x], [y], [weights])
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 17)])
