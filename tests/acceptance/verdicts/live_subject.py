"""A copy of the compiler at one revision, with small models, in which the live benchmarks make commits."""

import subprocess
import sys
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from bot.system.git import Git

# The edits are written against this revision, and the documented figures come from it.
REVISION = "6620aa1f0cb4fb1018fee393b3d4d48107a85f08"
_CONFIG = 'build = "uv pip install --constraint constraints.txt ."\nsuite = "suite.toml"\n'
_ZOO = {"mobilenet": "mobilenetv2", "resnet50": "resnet50", "inceptionv3": "inceptionv3"}

Edit = tuple[str, str, str]  # a file, some text that is in it once, and what takes its place


class Subject:
    def __init__(self, folder: Path, revision: str) -> None:
        self.folder, self.git = folder, Git(folder / "repository")
        self.git.root.mkdir(parents=True, exist_ok=True)
        self.git.run("init", "--quiet")
        if not self.git.commit("base"):
            self._fill(revision)

    def commit(self, name: str, edits: Sequence[Edit]) -> str:
        """A tag on top of the base."""
        if not self.git.commit(name):
            self.git.run("checkout", "--quiet", "--force", "--detach", "base")
            for file, old, new in edits:
                text = (self.git.root / file).read_text()
                if text.count(old) != 1:
                    sys.exit(f"{name}: {old!r} is in {file} {text.count(old)} times")
                (self.git.root / file).write_text(text.replace(old, new))
            self._tag(name)
        return name

    def compare(self, base: str, head: str, models: Sequence[str], save: Path) -> None:
        # -P, or the copy's own bot would be the one that runs.
        perfbot = [sys.executable, "-P", "-c", "from bot.cli.main import main; main()"]
        arguments = ["compare", base, head, "--models", ",".join(models), "--save", str(save)]
        subprocess.run([*perfbot, *arguments], cwd=self.git.root, check=False)

    def _fill(self, revision: str) -> None:
        root, archive = self.git.root, self.folder / "source.tar"
        Git.containing(Path.cwd()).run("archive", "--output", archive, revision)
        with tarfile.open(archive) as source:
            source.extractall(root, filter="data")
        sources = {name: f"zoo:{model}" for name, model in _ZOO.items()}
        for name, model in _generated_models().items():
            onnx.save(model, self.folder / f"{name}.onnx")
            sources[name] = str(self.folder / f"{name}.onnx")
        rows = (f'[[model]]\nname = "{name}"\nsource = "{source}"\n' for name, source in sources.items())
        (root / "suite.toml").write_text("\n".join(rows))
        (root / ".github/perfbot.toml").write_text(_CONFIG)
        self._tag("base")

    def _tag(self, name: str) -> None:
        self.git.run("add", "--all")
        self.git.run("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "commit", "-m", name)
        self.git.run("tag", name)


def _generated_models() -> dict[str, onnx.ModelProto]:
    convs = """
        a = Conv<pads=[1,1,1,1]>(x, w1) b = Relu(a) c = Conv<group=32, pads=[1,1,1,1]>(b, w2) d = Relu(c)
        e = Conv(d, w3) y = Add(e, x)"""
    conv_weights = {"w1": [32, 32, 3, 3], "w2": [32, 1, 3, 3], "w3": [32, 32, 1, 1]}
    dense, dense_weights = "a = MatMul(x, w1) b = Tanh(a) y = MatMul(b, w2)", {"w1": [256, 512], "w2": [512, 256]}
    return {
        **{f"dense-{rows}": _model([rows, 256], dense, dense_weights) for rows in (16, 32, 64)},
        **{f"convs-{size}": _model([1, 32, size, size], convs, conv_weights) for size in (20, 28, 40)},
        **{f"encoder-{width}": _encoder(tokens=32, width=width, layers=2) for width in (64, 96)},
        "encoder": _encoder(tokens=43, width=768, layers=2),
    }


def _encoder(tokens: int, width: int, layers: int) -> onnx.ModelProto:
    """Transformer layers with one head, spelled out as exporters do."""
    layer = """
        q0_{n} = MatMul({x}, wq{n}) q1_{n} = Add(q0_{n}, bq{n}) q{n} = Mul(q1_{n}, scale)
        k{n} = MatMul({x}, wk{n}) kt{n} = Transpose(k{n}) v{n} = MatMul({x}, wv{n})
        s{n} = MatMul(q{n}, kt{n}) p{n} = Softmax(s{n}) c{n} = MatMul(p{n}, v{n})
        r{n} = Add(c{n}, {x}) n{n} = LayerNormalization(r{n}, g{n})
        u{n} = MatMul(n{n}, wu{n}) e{n} = Erf(u{n}) h{n} = Mul(u{n}, e{n})
        d{n} = MatMul(h{n}, wd{n}) t{n} = Add(d{n}, n{n}) {y} = LayerNormalization(t{n}, g{n})"""
    ends = ["x", *(f"x{n}" for n in range(1, layers)), "y"]
    body = f"scale = Constant<value_float={width**-0.5}>()"
    shapes = {}
    for n in range(layers):
        body += layer.format(n=n, x=ends[n], y=ends[n + 1])
        shapes |= {f"w{kind}{n}": [width, width] for kind in "qkv"} | {f"bq{n}": [width], f"g{n}": [width]}
        shapes |= {f"wu{n}": [width, 4 * width], f"wd{n}": [4 * width, width]}
    return _model([tokens, width], body, shapes)


def _model(shape: list[int], body: str, weights: Mapping[str, list[int]]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20]> graph (float{shape} x) => (float{shape} y) {{{body}}}'
    )
    for node in model.graph.node:
        node.name = f"{node.op_type}_{node.output[0]}"
    random = np.random.default_rng(0)
    for name, dims in weights.items():
        fan_in = {1: 1, 2: dims[0]}.get(len(dims), np.prod(dims[1:]))
        values = random.standard_normal(dims) / np.sqrt(fan_in)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    return model
