"""A row as files that a worker can run: the model, input sets and reference outputs."""

import ast
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from bench_suite.cache import cached_entry, content_key, file_sha256
from bench_suite.errors import SuiteError
from bench_suite.random_outputs import Spread
from bench_suite.sources import Source, locate_source
from bench_suite.suites import Row

# The modules that decide a case's bytes. Their code is part of its cache key, so no edit leaves a stale case in use.
RECIPE = (
    "case_files.py",
    "cases.py",
    "inputs.py",
    "onnx_files.py",
    "random_outputs.py",
    "reference.py",
    "scales.py",
    "shapes.py",
    "skeleton.py",
    "unsigned_weights.py",
    "variants.py",
)


@dataclass(frozen=True)
class Case:
    """`inputs[i]` gives `references[i]`. Each is an .npz of `arr_0, arr_1…`, in graph order."""

    model: Path
    inputs: list[Path]
    references: list[Path]
    output_names: list[str]
    digest: str  # of what a worker runs, so it outlasts changes to perfbot and its libraries that leave that alone
    spreads: list[dict[int, Spread]]  # for each input set, of the outputs that are random, by their index


class _Manifest(BaseModel):
    generated: str
    input_sets: int
    output_names: list[str]
    spreads: list[dict[int, Spread]]


def build_case(row: Row) -> Case:
    """The row's case, from the cache if it has been built before."""
    try:
        source = locate_source(row)
        given = _given_key(row, source)
        folder = cached_entry(
            "cases", content_key(given, _recipe_key()), lambda folder: _write_case(row, source, folder)
        )
        manifest = _Manifest.model_validate_json((folder / "case.json").read_bytes())
    except (SuiteError, OSError) as error:
        raise SuiteError(f"{row.name}: {error}") from error
    return Case(
        model=folder / "model.onnx",
        inputs=[folder / f"inputs-{index}.npz" for index in range(manifest.input_sets)],
        references=[folder / f"references-{index}.npz" for index in range(manifest.input_sets)],
        output_names=manifest.output_names,
        digest=content_key(given, manifest.generated),
        spreads=manifest.spreads,
    )


def read_arrays(path: Path) -> list[NDArray[Any]]:
    """One of a case's input sets or references, in graph order."""
    with np.load(path) as archive:
        return [archive[f"arr_{index}"] for index in range(len(archive))]


def _given_key(row: Row, source: Source) -> str:
    files = [source.path, *source.external_data, *map(Path, row.inputs)]
    variant = row.precision if source.is_skeleton else None
    return content_key([file_sha256(file) for file in files], row.batch, row.dims, variant)


@cache
def _recipe_key() -> str:
    code = [_code_of((Path(__file__).parent / name).read_bytes()) for name in RECIPE]
    return content_key(code, version("numpy"), version("onnxruntime"))


def _code_of(source: bytes) -> str:
    """Without its comments, docstrings and layout."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree)


def _write_case(row: Row, source: Source, folder: Path) -> None:
    from bench_suite.case_files import write_model_and_run

    run = write_model_and_run(row, source, folder / "model.onnx")
    for index, (inputs, references) in enumerate(zip(run.input_sets, run.references, strict=True)):
        np.savez(folder / f"inputs-{index}.npz", *inputs)
        np.savez(folder / f"references-{index}.npz", *references)
    manifest = _Manifest(
        generated=run.generated, input_sets=len(run.input_sets), output_names=run.output_names, spreads=run.spreads
    )
    (folder / "case.json").write_text(manifest.model_dump_json(), encoding="utf-8")
